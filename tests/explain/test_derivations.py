"""Each example's derivation against its file. Rewrite the files with `PPL_UPDATE_EXPECTED=1 pytest tests/explain`."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

import ppl
from ppl.compiler.conditionals.conjugacy import conjugate
from ppl.distributions.family import as_tensor
from ppl.ir.evaluate import over_draws
from ppl.report.derivation.elimination import eliminate
from ppl.report.derivation.model import Symbolic, compiled_terms
from ppl.report.derivation.symbols import reduced, value_of
from ppl.report.derivation.tidy import tidy
from ppl.report.derivation.updates import Worked
from ppl.report.plan import METHOD_NAMES

MODELS = sorted((Path(__file__).parents[2] / "models").glob("*.ppl"))
EXPECTED = Path(__file__).parent / "expected"
COIN = "theta ~ Beta(a, b); y ~ Bin(N, theta)"
each_model = pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)


def flat(explanation):
    return " ".join(str(explanation).split())


def without_data(path):
    return re.sub(r"(?ms)^data\s*\{.*?\}", "", path.read_text(encoding="utf-8"))


@each_model
def test_derivation_is_as_expected(path):
    model = ppl.load(path)
    working, _, plan = str(model.explain()).partition("The plan\n")
    expected = EXPECTED / f"{path.stem}.txt"
    if os.environ.get("PPL_UPDATE_EXPECTED"):
        expected.write_text(working, encoding="utf-8")
    assert working == expected.read_text(encoding="utf-8")
    for step in model.plan().steps:
        assert step.names[0] in plan and METHOD_NAMES.get(step.method, step.method).split()[0] in plan


@each_model
def test_every_example_derives_without_its_data(path):
    text = flat(ppl.derive(without_data(path)))
    assert "∝" in text and not re.search(r"(?<![\d.])(37|41)(?![\d.])", text)


@each_model
def test_each_conditional_in_symbols_is_the_one_that_the_compiler_finds_with_data(path):
    plan = ppl.load(path).plan()
    graph, rng = plan.graph, np.random.default_rng(1)
    model = Symbolic(graph.model, graph.data, 37, plan)
    point = {}
    for unknown in graph.unknowns:
        lower, upper, *_ = unknown.variable.interval
        lower = lower if np.isfinite(lower) else min(upper - 2, -1)
        value = rng.uniform(lower, min(upper, lower + 2), unknown.variable.shape)
        point[unknown.variable] = np.rint(value) if unknown.variable.integer else value
    given = {
        model.symbol(name): over_draws(q.value.body, q.value.axes, {v: x[None] for v, x in point.items()}, 1)[
            0
        ]
        for name, q in graph.quantities.items()
        if name in model.typed.latent
    }
    assert {symbol.name for symbol in model.latent} <= {unknown.name for unknown in graph.unknowns}
    for symbol in model.latent:
        local = model.local(symbol, model.factors)
        own = [unknown for unknown in graph.unknowns if unknown.name == symbol.name]
        if symbol.integer or len(own) > 1 or not (update := local.update()):
            continue
        worked, theirs = Worked(model, local, update), conjugate(own[0], compiled_terms(plan)).match
        mine = worked.member([argument for _, argument in worked.parameters])
        assert mine.family is theirs.member.family
        for printed, compiled in zip(mine.arguments, map(as_tensor, theirs.member.arguments)):
            values = {variable: x[None] for variable, x in point.items()}
            wanted = over_draws(compiled.body, theirs.axes + compiled.axes, values, 1)[0]
            np.testing.assert_allclose(value_of(printed, local.ranges, given), wanted, rtol=1e-9)


def figure(text, pattern):
    return float(re.search(pattern + r"(−?[\d.]+)", text)[1].replace("−", "-"))


@pytest.mark.parametrize(
    ("text", "data", "joint", "ends"),
    [
        (
            "t ~ Beta(2, 3); y ~ Bin(10, t)",
            {"y": 7},
            lambda t: stats.beta.pdf(t, 2, 3) * stats.binom.pmf(7, 10, t),
            (0, 1),
        ),
        (
            "t ~ Gamma(2.5, 0.7); y ~ Poisson(t * h)",
            {"y": [3, np.nan, 1], "h": [1, 2, 0.5]},
            lambda t: stats.gamma.pdf(t, 2.5, scale=1 / 0.7) * stats.poisson.pmf([3, 1], [t, t / 2]).prod(),
            (0, 40),
        ),
        (
            "t ~ Normal(1, var = 9); y ~ Normal(2 * t + 1, 1.5)",
            {"y": [4.2, 5.9]},
            lambda t: stats.norm.pdf(t, 1, 3) * stats.norm.pdf([4.2, 5.9], 2 * t + 1, 1.5).prod(),
            (-9, 12),
        ),
        (
            "t ~ InverseGamma(3, 2); y ~ Normal(5, sqrt(t))",
            {"y": [4.2, 7.0]},
            lambda t: stats.invgamma.pdf(t, 3, scale=2) * stats.norm.pdf([4.2, 7], 5, t**0.5).prod(),
            (0, np.inf),
        ),
    ],
)
def test_printed_numbers_match_the_posterior_and_quadrature(text, data, joint, ends):
    model = ppl.compile(text, data)
    shown = flat(model.explain())
    evidence = integrate.quad(joint, *ends, epsabs=0)[0]
    mean = integrate.quad(lambda t: t * joint(t), *ends, epsabs=0)[0] / evidence
    weight, prior, rest, estimate, total = map(
        float, re.search(r"= (\S+) × (\S+) \+ (\S+) × (\S+) = (\S+) w", shown).groups()
    )
    assert [total, weight * prior + rest * estimate] == pytest.approx([mean, mean], rel=2e-5)
    assert model.run(seed=1).distribution("t").mean() == pytest.approx(total, rel=1e-5)
    assert figure(shown, r"= exp\(") == pytest.approx(np.log(evidence), rel=1e-6)


@each_model
def test_the_printed_evidence_is_that_of_the_run(path):
    model = ppl.load(path)
    logs = re.findall(r"= exp\((−?[\d.]+)\)", flat(model.explain()))
    assert bool(logs) <= bool(model.plan().exact)
    if logs and not model.plan().sampled:
        total = sum(float(log.replace("−", "-")) for log in logs)
        assert total == pytest.approx(model.run(seed=1).log_evidence, rel=1e-6)


@pytest.mark.parametrize(
    ("text", "y"),
    [
        ("t ~ Truncated(Beta(2, 3), lower = 0.5); y ~ Bin(10, t)", 4),
        ("t ~ Pareto(2, 5); y ~ Uniform(0, t)", [4.2, 7.3]),
        ("t ~ Gamma(2, 3); y ~ Censored(Exponential(t), upper = 4)", [1.2, 4, 0.3]),
        ("v ~ InverseGamma(3, 2); m ~ Normal(4, var = v / 0.5); y ~ Normal(m, var = v)", [4.2, 5.9, 3.1]),
        ("p[1:3] ~ Dirichlet([1, 2, 0.5]); y ~ Categorical(p)", [1, 3, 3, 2]),
        ("for i in 1:2 { t[i] ~ Gamma(2, 3); y[i] ~ Poisson(2 * t[i]) }", [1, 4]),
    ],
)
def test_the_formula_for_the_evidence_comes_to_its_number(text, y):
    compiled = ppl.compile(text, {"y": y})
    model = Symbolic(compiled.bound.model, compiled.bound.data, 37, None)
    left = eliminate(model, model.latent, model.factors).left
    total = sum(value_of(tidy(reduced(x.ranges, x.guard * x.log_density))) for x in left)
    assert total == pytest.approx(compiled.run(seed=1).log_evidence, rel=1e-9)


def test_the_predictive_is_the_posterior_of_a_new_draw():
    text, data = (
        "v ~ InverseGamma(3, 2); m ~ Normal(4, var = 2 * v); y ~ Normal(m, var = v)",
        {"y": [4.2, 5.9, 3.1]},
    )
    printed = re.search(
        r"= StudentT\(df = (\S+), loc = (\S+), scale = ([\d.]+)\)", flat(ppl.derive(text, data))
    )
    new = ppl.compile(text + "; new ~ Normal(m, var = v)", data).run(seed=1).distribution("new")
    assert stats.t(*map(float, printed.groups())).cdf([3, 6]) == pytest.approx(new.cdf([3, 6]), rel=1e-4)


def test_the_coin_is_in_symbols_and_then_in_numbers():
    with_data = flat(ppl.compile(COIN, {"a": 2, "b": 3, "N": 10, "y": 7}).explain())
    assert "Beta(a + y, b + N − y) = Beta(9, 6)" in with_data
    assert "BetaBinomial(n = 10, a = 9, b = 6)" in with_data
    for data in (None, {"a": 2, "b": 3, "N": 10}):
        assert "theta | y ~ Beta(a + y, b + N − y) Sufficient" in flat(ppl.derive(COIN, data))


def test_nothing_is_claimed_that_needs_particular_data():
    text = "s ~ Gamma(2, 1); y ~ Poisson(s + background)"
    assert "Not conjugate: the term log(s + background[i])" in flat(ppl.derive(text))
    assert "these particular data" in flat(ppl.derive(text, {"y": [1, 2], "background": [0, 0]}))


def test_a_made_up_length_never_shows():
    text = flat(ppl.derive("S ~ InverseWishart(nu, Psi); y ~ MvNormal(m, cov = S)"))
    assert "df′ = nu + n" in text and not re.search(r"\d\d", text)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("s ~ HalfNormal(1)\ny ~ Normal(0, s)", "from line 1 (its own prior)"),
        ("s ~ HalfNormal(1); y ~ Normal(0, s)", "An InverseGamma prior on s^2 would be conjugate"),
        ("r ~ LogNormal(0, 1); y ~ Poisson(r)", "A Gamma prior on r would be conjugate"),
        (
            "m ~ Normal(0, 2)\ny ~ Normal(m, 1)\nz ~ Poisson(exp(m))",
            "the term exp(m) in the log density, from line 3",
        ),
        ("t ~ Pareto(k, c); y ~ Uniform(0, t)", "Pareto(shape = k + n, minimum = max(c, max_i y[i]))"),
        ("a ~ Exp(1); t[1:J] ~ Gamma(a, 1); y ~ Poisson(t[g])", "shape′[j] = a + Σ_{i: g[i] = j} y[i]"),
    ],
)
def test_conditionals_in_symbols(text, wanted):
    assert wanted in flat(ppl.derive(text))


def test_a_jeffreys_prior_is_updated_like_any_other():
    assert "= Beta(3.5, 7.5)" in flat(ppl.derive("t ~ Jeffreys(); y ~ Bin(10, t)", {"y": 3}))


def test_an_index_is_not_taken_for_a_variable_of_the_same_name():
    text = flat(ppl.derive("z[1:2] ~ Normal(0, 1); y ~ Normal(sum(z), 1); k ~ Poisson(3)", {"y": 1}))
    assert "Nothing observed depends on k" in text


def test_observed_names_the_outcome():
    text = flat(ppl.derive("r ~ Gamma(a, b); y ~ Poisson(r); new ~ Poisson(r)", observed="y"))
    assert "Gamma(shape = a + Σ_i y[i], rate = b + n)" in text and "Nothing observed depends on new" in text


@pytest.mark.parametrize(
    ("text", "data", "code"),
    [
        ("m ~ Nromal(a, 1); y ~ Normal(m, 1)", None, "unknown-distribution"),
        ("m ~ Normal(a); y ~ Normal(m, 1)", None, "wrong-arguments"),
        ("m ~ Normal(a, 1); y ~ Normal(ex(m), 1)", None, "unknown-function"),
        ("m ~ Normal(y, a); y ~ Normal(m, 1)", None, "cycle"),
        ("m ~ Normal(a, 1); m ~ Normal(0, 1); y ~ Normal(m, 1)", None, "defined-twice"),
        ("mean1 ~ Normal(0, 1); y ~ Normal(maen1, 1)", {"y": 1}, "unknown-name"),
    ],
)
def test_a_wrong_model_is_reported(text, data, code):
    with pytest.raises(ppl.PplError) as caught:
        ppl.derive(text, data)
    assert caught.value.message.code == code
