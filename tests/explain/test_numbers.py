"""The numbers that a derivation prints, against formulas, quadrature and the posterior's own."""

import re

import numpy as np
import pytest
from scipy import integrate, stats

import ppl

GROUPED = {"y": [1, 2, 9, 11], "g": ["a", "a", "b", "b"]}
SCIPY = {
    "NegativeBinomial": stats.nbinom,
    "Normal": stats.norm,
    "StudentT": stats.t,
    "Bernoulli": stats.bernoulli,
}


def flat(text, data=None):
    return " ".join(str(ppl.derive(text, data)).split()).replace("−", "-")


def test_each_group_has_its_own_predictive():
    """Gamma(2 + Σy, 1 + 2) in each group, so p = 3 / 4."""
    shown = flat("th[levels(g)] ~ Gamma(2, 1); y ~ Poisson(th[g])", GROUPED)
    assert re.findall(r"NegativeBinomial\(r = (\d+), p = ([\d.]+)\)", shown) == [
        ("5", "0.75"),
        ("22", "0.75"),
    ]


@pytest.mark.parametrize(
    ("priors", "law", "y"),
    [
        ("t[1:2] ~ Gamma(2, 1)", "Poisson(t[@])", [1, 2, 9, 11, 4]),
        ("t[levels(g)] ~ Normal(2, 3)", "Normal(t[@], 2)", [1, 2, 9, 11, 4]),
        ("t[1:2] ~ Beta(1, 1)", "Bernoulli(t[@])", [1, 0, 1, 1, 1]),
        ("t[1:2] ~ InverseGamma(2, 3)", "Normal(1, var = t[@])", [1, 2, 9, 11, 4]),
        ("v ~ InverseGamma(2, 2); t[1:2] ~ Normal(2, var = v)", "Normal(t[@], var = v)", [1, 2, 9, 11, 4]),
        (
            "for j in 1:2 { v[j] ~ InverseGamma(2, 2); t[j] ~ Normal(2, var = v[j]) }",
            "Normal(t[@], var = v[@])",
            [1, 2, 9, 11, 4],
        ),
    ],
)
def test_a_grouped_predictive_is_the_posterior_of_a_new_draw(priors, law, y):
    text, data = f"{priors}; y ~ {law.replace('@', 'g')}", {"y": y, "g": [1, 1, 2, 2, 2]}
    shown = flat(text, data)
    printed = re.findall(r"= (\w+)\(([^()]*)\) for a row like y\[(\d)\]", shown)
    assert [row for *_, row in printed] == ["1", "3"] and "g[i] = g[i]" not in shown
    for group, (family, arguments, _) in enumerate(printed, 1):
        posterior = ppl.compile(f"{text}; new ~ {law.replace('@', str(group))}", data).run(seed=1)
        mine = SCIPY[family](*map(float, re.findall(r"= ([-\d.]+)", arguments)))
        assert mine.cdf([0, 3, 6]) == pytest.approx(posterior.distribution("new").cdf([0, 3, 6]), rel=1e-4)


def test_a_chain_predicts_from_the_moves_out_of_each_state():
    """Out of 1: two stays and two moves. Out of 2: one move back."""
    text = "p[1:2, 1:2] ~ Dirichlet(1); for t in 2:6 { s[t] ~ Categorical(p[s[t - 1], :]) }"
    shown = flat(text, {"s": [1, 1, 1, 2, 1, 2]})
    assert "[0.5, 0.5]) for a row like s[2]" in shown and "[0.666667, 0.333333]) for a row like s[5]" in shown


@pytest.mark.parametrize(
    ("law", "power", "likelihood"),
    [
        ("Normal(0, s)", 2, lambda s: stats.norm.pdf([1, -2], 0, s)),
        ("Normal(0, 1 / s)", 2, lambda s: stats.norm.pdf([1, -2], 0, 1 / s)),
        ("Normal(0, var = s^3)", 3, lambda s: stats.norm.pdf([1, -2], 0, s**1.5)),
    ],
)
def test_the_bounds_of_a_power_are_raised_to_it(law, power, likelihood):
    shown = flat(f"s ~ Uniform(0.5, 5); y ~ {law}", {"y": [1, -2]})
    pattern = r"= Truncated\((\w+)\(shape = (\S+), \w+ = (\S+)\), lower = (\S+), upper = ([\d.]+)\)"
    family, *figures = re.search(pattern, shown).groups()
    shape, second, lower, upper = map(float, figures)
    assert (lower, upper) == (0.5**power, 5**power) and "1[s ≤ 5]" in shown
    whole = stats.gamma(shape, scale=1 / second) if family == "Gamma" else stats.invgamma(shape, scale=second)
    below, total = (integrate.quad(lambda s: np.prod(likelihood(s)), 0.5, end)[0] for end in (1.2, 5))
    at = whole.cdf([lower, 1.2**power, upper])
    assert (at[1] - at[0]) / (at[2] - at[0]) == pytest.approx(below / total, rel=1e-5)


def test_a_full_conditional_raises_its_bounds_too():
    shown = flat("m ~ Cauchy(0, 1); s ~ Uniform(0, top); y ~ Normal(m, s)")
    assert re.search(r"s\^2 \| rest ~ Truncated\(InverseGamma\(.*\), upper = top\^2\)", shown)


@pytest.mark.parametrize(("part", "total"), [("x[2:3]", 5), ("x[1:i]", 10 / 3), ("x[:]", 10)])
def test_a_sum_runs_over_its_slice_and_not_the_whole_dimension(part, total):
    text = f"r ~ Gamma(2, 1); for i in 1:3 {{ y[i] ~ Poisson(r * sum({part})) }}"
    assert f"Gamma(shape = 8, rate = {1 + 3 * total:g})" in flat(text, {"x": [1, 2, 3, 4], "y": [1, 2, 3]})


@pytest.mark.parametrize(
    ("levels", "g"), [('["b", "c", "a"]', ["a", "a", "b"]), ("[30, 20, 10]", [10, 10, 30])]
)
def test_declared_levels_keep_their_order_and_their_empty_groups(levels, g):
    text = f"levels(g) = {levels}; r[levels(g)] ~ Gamma(2, 1); y ~ Poisson(r[g])"
    shown = flat(text, {"g": g, "y": [1, 2, 9]})
    assert "Σ_{i: g[i] = j} y[i] = [9, 0, 3]" in shown and "3, the number of levels of g" in shown
