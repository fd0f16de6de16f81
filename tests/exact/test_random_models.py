"""Random models, spelt in different ways, against brute force.

The oracle is SciPy's densities on a grid, so it shares nothing with the compiler.
"""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import special, stats

import ppl
from ppl.compiler.conditionals.conjugacy import conjugate
from ppl.ir.evaluate import Evaluator
from ppl.model.graph import log_density

quick = settings(max_examples=50, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
seeds = st.integers(0, 2**32 - 1)


def pick(rng, *options):
    return options[rng.integers(len(options))]


def positive(rng, size=None):
    return np.round(rng.uniform(1.2, 4, size), 2)


def grid(lower, upper, pieces=60):
    """Gauss-Legendre nodes and weights, in pieces that are finer towards both ends."""
    nodes, weights = np.polynomial.legendre.leggauss(10)
    edges = lower + (upper - lower) * special.expit(np.linspace(-22, 22, pieces + 1))
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()


def normal(rng, mean, var):
    return pick(
        rng,
        f"Normal({mean}, sqrt({var}))",
        f"N({mean}, var = {var})",
        f"Normal(prec = 1 / ({var}), mean = {mean})",
        f"Normal({mean}, ({var})^0.5)",
    )


@dataclass
class Child:
    """`law` has {i} after each name that goes by row. `density` has a row for each value of the parent."""

    law: str
    values: np.ndarray
    density: object


def chance_child(rng, x):
    n, k = rng.integers(3, 7), rng.integers(0, 4, len(x))
    return pick(
        rng,
        Child(f"Binomial({n}, t)", k, lambda t: stats.binom.logpmf(k, n, t)),
        Child(f"Bin(p = 1 - t, n = {n})", k, lambda t: stats.binom.logpmf(k, n, 1 - t)),
        Child("Bernoulli(t)", k % 2, lambda t: stats.bernoulli.logpmf(k % 2, t)),
        Child("Categorical([t, 1 - t])", k % 2 + 1, lambda t: stats.bernoulli.logpmf(1 - k % 2, t)),
        Child("Geometric(t)", k, lambda t: stats.geom.logpmf(k + 1, t)),
        Child(f"NegativeBinomial({n}, t)", k, lambda t: stats.nbinom.logpmf(k, n, t)),
    )


def rate_child(rng, x, t="t"):
    k, y = rng.integers(0, 5, len(x)), positive(rng, len(x))
    return pick(
        rng,
        Child(f"Poisson({t} * x{{i}})", k, lambda t: stats.poisson.logpmf(k, t * x)),
        Child(f"Poisson({t} + x{{i}} * {t})", k, lambda t: stats.poisson.logpmf(k, t + t * x)),
        Child(f"Exponential(scale = x{{i}} / {t})", y, lambda t: stats.expon.logpdf(y, scale=x / t)),
        Child(f"Gamma(x{{i}}, {t})", y, lambda t: stats.gamma.logpdf(y, x, scale=1 / t)),
        Child(normal(rng, "x{i}", f"2 / {t}"), y, lambda t: stats.norm.logpdf(y, x, (2 / t) ** 0.5)),
        Child(f"Pareto({t}, 1)", y, lambda t: stats.pareto.logpdf(y, t)),
        Child(
            f"Censored(Exponential({t}), upper = 2.5)",
            y.clip(max=2.5),
            lambda t: np.where(y < 2.5, stats.expon.logpdf(y, scale=1 / t), -2.5 * t),
        ),
    )


def mean_child(rng, x):
    y = positive(rng, len(x))
    return pick(
        rng,
        Child(normal(rng, "t", "x{i}"), y, lambda t: stats.norm.logpdf(y, t, x**0.5)),
        Child(normal(rng, "1 - t * x{i} / 2", 3), y, lambda t: stats.norm.logpdf(y, 1 - t * x / 2, 3**0.5)),
        Child("LogNormal(t, 2)", y, lambda t: stats.lognorm.logpdf(y, 2, scale=np.exp(t))),
    )


def prior_for(rng, child):
    a, b = positive(rng, 2)
    if child is chance_child:
        return f"Beta({a}, {b})", stats.beta(a, b)
    if child is mean_child:
        return normal(rng, a - 2, b), stats.norm(a - 2, b**0.5)
    return pick(rng, f"Gamma({a}, {b})", f"Gamma({a}, scale = 1 / {b})"), stats.gamma(a, scale=1 / b)


def one_parent(seed):
    """A model's text and data, and the joint density on a grid of its one unknown, t."""
    rng = np.random.default_rng(seed)
    kind, x = pick(rng, chance_child, rate_child, mean_child), positive(rng, rng.integers(1, 6))
    (prior, twin), ends = (
        prior_for(rng, kind),
        {chance_child: (0, 1), rate_child: (0, 60), mean_child: (-20, 20)}[kind],
    )
    density, form = twin.pdf, pick(rng, "plain", "truncated", "mixture")
    if form == "truncated":
        ends = twin.ppf([0.3, 0.9]).round(2)
        prior = f"Truncated({prior}, lower = {ends[0]}, upper = {ends[1]})"
        density = lambda t: twin.pdf(t) / np.diff(twin.cdf(ends))  # noqa: E731
    elif form == "mixture":
        second, other = prior_for(rng, kind)
        prior = f"Mixture([1, 3], [{prior}, {second}])"
        density = lambda t: (twin.pdf(t) + 3 * other.pdf(t)) / 4  # noqa: E731
    lines, data, children = [f"t ~ {prior}"], {"x": x}, [kind(rng, x) for _ in range(rng.integers(1, 4))]
    seen = rng.random((len(children), len(x))) > 0.2
    seen[:, 0] = True
    for number, (child, kept) in enumerate(zip(children, seen)):
        data[y := f"y{number}"] = np.where(kept, child.values, np.nan)
        plate = f"for i in 1:length(x) {{ {y}[i] ~ {child.law.format(i='[i]')} }}"
        lines.append(pick(rng, plate, f"{y} ~ {child.law.format(i='')}"))

    def joint(t):
        logs = sum(child.density(t[:, None])[:, kept].sum(axis=1) for child, kept in zip(children, seen))
        return density(t) * np.exp(logs)

    return "\n".join(rng.permutation(lines)), data, joint, ends


def assert_moments(row, values, masses):
    mean = (values * masses).sum()
    assert row["mcse"] == 0
    assert (row["mean"], row["sd"]) == pytest.approx(
        (mean, ((values - mean) ** 2 * masses).sum() ** 0.5), 1e-6, 1e-8
    )


@quick
@given(seeds)
def test_one_parent_of_any_children(seed):
    text, data, joint, ends = one_parent(seed)
    posterior = ppl.compile(text, data).run("exact")
    t, weights = grid(*ends, 300)
    evidence, row = weights @ joint(t), posterior.summary()["t"]
    assert posterior.log_evidence == pytest.approx(np.log(evidence), abs=1e-6)
    assert_moments(row, t, weights * joint(t) / evidence)
    for figure, level in (("lower", 0.025), ("median", 0.5), ("upper", 0.975)):
        below, widths = grid(ends[0], row[figure], 300)
        assert widths @ joint(below) / evidence == pytest.approx(level, abs=1e-6)
    assert joint(np.clip([row["mode"]], t[0], t[-1]))[0] >= joint(t).max() * (1 - 1e-6)


def scaled_normals(seed):
    """Normals whose variances are all multiples of v, with a switch z on the slope."""
    rng = np.random.default_rng(seed)
    n, (a, b, c, d), p = rng.integers(3, 8), positive(rng, 4) + 1, round(rng.uniform(0.2, 0.8), 2)
    x, y, g = rng.normal(size=n), rng.normal(size=n), rng.integers(1, 4, n)
    spread = pick(
        rng,
        f"v ~ InverseGamma({a}, {b})",
        f"v ~ ScaledInvChiSquared({2 * a}, {b / a})",
        f"w ~ Gamma({a}, {b}); v = 1 / w",
    )
    slope = pick(rng, "z * b * x{i}", "ifelse(z == 1, b * x{i}, 0)", "x{i} * (b * z)")
    law = normal(rng, f"u[g{{i}}] + {slope}", "v")
    lines = [
        spread,
        f"z ~ Bernoulli({p})",
        f"m ~ {normal(rng, 1, f'{c} * v')}",
        f"b ~ {normal(rng, 0, f'v / {d}')}",
        pick(rng, f"u[1:3] ~ {normal(rng, 'm', 'v')}", "u ~ MvNormal([m, m, m], v * identity(3))"),
        pick(rng, f"y ~ {law.format(i='')}", f"for i in 1:{n} {{ y[i] ~ {law.format(i='[i]')} }}"),
    ]
    return "\n".join(rng.permutation(lines)), {"x": x, "y": y, "g": g}, (a, b, c, d, p)


@settings(quick, max_examples=15)
@given(seeds)
def test_hierarchies_with_a_shared_variance_and_a_switch(seed):
    text, data, (a, b, c, d, p) = scaled_normals(seed)
    x, y, g = data.values()
    logs, widths = grid(-8, 14, 200)
    v = np.exp(logs)
    masses, means, variances = [], [], []
    for z in (0, 1):  # Given z and v, condition the dense joint normal of (m, b, y).
        cov = c + (g[:, None] == g) + z * np.outer(x, x) / d + np.eye(len(y))
        cross = np.stack([np.full(len(y), c), z * x / d])
        distance = (y - 1) @ np.linalg.solve(cov, y - 1)
        likelihood = np.exp(-distance / v / 2) / np.sqrt(np.linalg.det(2 * np.pi * cov) * v ** len(y))
        masses.append(widths * v * stats.invgamma.pdf(v, a, scale=b) * likelihood * (p if z else 1 - p))
        means.append([1, 0] + cross @ np.linalg.solve(cov, y - 1))
        variances.append(np.outer([c, 1 / d] - np.diag(cross @ np.linalg.solve(cov, cross.T)), v))
    posterior = ppl.compile(text, data).run("exact")
    summary, evidence = posterior.summary(), np.sum(masses)
    masses = np.array(masses) / evidence
    assert posterior.log_evidence == pytest.approx(np.log(evidence), abs=1e-6)
    assert_moments(summary["z"], np.array([[0], [1]]), masses)
    name, scale = ("w", 1 / v) if "w" in summary else ("v", v)
    assert_moments(summary[name], scale, masses)
    for k, name in enumerate("mb"):
        centres, spreads = np.array(means)[:, k, None], np.sqrt(variances)[:, k]
        assert_moments(summary[name], np.stack([centres - spreads, centres + spreads]), masses / 2)
        below = (masses * stats.norm.cdf(summary[name]["lower"], centres, spreads)).sum()
        assert below == pytest.approx(0.025, abs=1e-6)


@settings(quick, max_examples=25)
@given(seeds)
def test_finite_networks(seed):
    rng = np.random.default_rng(seed)
    sizes, lines, data = rng.integers(2, 4, 6), [], {}
    states = np.indices(sizes)
    joint = np.ones(sizes)
    for k, size in enumerate(sizes):
        parents = rng.permutation(k)[: rng.integers(3)]
        data[f"A{k}"] = table = rng.dirichlet(np.ones(size), tuple(sizes[parents]))
        lines.append(f"z{k} ~ Categorical(A{k}[{''.join(f'z{j}, ' for j in parents)}:])")
        joint = joint * table[(*states[parents], states[k])]
        if k and rng.random() < 0.4:
            data[f"z{k}"] = rng.integers(size) + 1
            joint = joint * (states[k] + 1 == data[f"z{k}"])
    posterior = ppl.compile("\n".join(rng.permutation(lines)), data).run("exact")
    assert posterior.log_evidence == pytest.approx(np.log(joint.sum()))
    for name in posterior.summary():
        assert_moments(posterior.summary()[name], states[int(name[1])] + 1, joint / joint.sum())


@quick
@given(seeds, st.booleans())
def test_each_conditional_differs_from_the_log_joint_by_a_constant(seed, hierarchy):
    text, data, *_ = (scaled_normals if hierarchy else one_parent)(seed)
    if "Mixture" in text or "MvNormal" in text:  # these need an indicator, or a block
        return
    graph, rng = ppl.compile(text, data).bound, np.random.default_rng(seed)
    unknowns = [unknown for unknown in graph.unknowns if unknown.name not in data]
    terms = [*graph.evidence_terms, *(term for unknown in unknowns for term in unknown.terms)]

    def values(unknown, count):
        low, high = np.clip(unknown.variable.interval[:2], -4, 9)
        found = rng.uniform(low, high, (count, *unknown.variable.shape))
        return found.round() if unknown.variable.integer else found

    for unknown in (unknown for unknown in unknowns if not unknown.variable.integer):
        found = conjugate(unknown, terms)
        at = Evaluator({u.variable: values(u, 5 if u is unknown else 1) for u in unknowns})
        axes, distribution = found.marginal(unknown)
        own = at(distribution.log_density(unknown.variable(*(axis.at for axis in axes))), axes)
        gap = at(log_density(terms)()) - own.reshape(5, -1).sum(axis=1)
        assert gap == pytest.approx(np.full(5, at(log_density(found.eliminate(terms))())[0]), 1e-8, 1e-8)
