"""Improper posteriors, and moments that do not exist. Each case follows from the power of its tail."""

import numpy as np
import pytest

import ppl

DATA = {
    "y": [10, -8, 5, -12],
    "two": [0, 3],
    "counts": [0, 20, 3, 45, 1, 12, 7, 30],
    "x": [1, 2, 3, 4, 5, 6],
    "tie": [1, 2, 3, 3, 5, 6],
    "split": [0, 0, 0, 1, 1, 1],
    "mixed": [0, 0, 1, 0, 1, 1],
    "large": [10**7, 10**6, 10**8],
    "half": 5000,
    "ones": [1, 1, 1],
}
AB = "a ~ Flat(); b ~ Flat(); "


def compiled(text):
    words = set("".join(c if c.isalnum() else " " for c in text).split())
    return ppl.compile(text, {name: values for name, values in DATA.items() if name in words})


@pytest.mark.parametrize(
    ("text", "direction"),
    [
        *(
            (f"m ~ Flat(); s ~ LogFlat(); a[1:4] ~ {family}m, s); y ~ Normal(a, 1)", "`s` goes to 0")
            for family in ("Laplace(", "Cauchy(", "StudentT(4, ", "Normal(")
        ),
        ("s ~ LogFlat(); z[1:4] ~ Normal(0, 1); y ~ Cauchy(s * z, 1)", "`s` goes to 0"),
        ("k ~ LogFlat(); r[1:8] ~ Gamma(k, k); counts ~ Poisson(10 * r)", "`k` goes to ∞"),
        ("m ~ Gamma(1, 0.1); r ~ HalfFlat(); counts ~ NegativeBinomial(r, mean = m)", "`r` goes to ∞"),
        ("m ~ Gamma(1, 0.1); r ~ LogFlat(); counts ~ NegativeBinomial(r, mean = m)", "`r` goes to ∞"),
        ("s ~ Exp(1); df ~ HalfFlat(); y ~ StudentT(df, 0, s)", "`df` goes to ∞"),
        ("m ~ Flat(); s ~ HalfFlat(); a[1:2] ~ Normal(m, s); two ~ Normal(a, 1)", "`s` goes to ∞"),
        ("m ~ Flat(); v ~ HalfFlat(); a[1:3] ~ Laplace(m, sqrt(v)); ones ~ Poisson(exp(a))", "`v` goes to ∞"),
        ("m ~ Flat(); s ~ HalfFlat(); two ~ Cauchy(m, s)", "`s` goes to ∞"),
        ("s ~ HalfFlat(); a[1:6] ~ Normal(0, s); mixed ~ Bernoulli(inv_logit(a))", "`s` goes to ∞"),
        (AB + "split ~ Bernoulli(inv_logit(a + b * x))", "`a` goes to -∞ and `b` goes to ∞"),
        (AB + "split ~ Bernoulli(inv_logit(a + b * tie))", "`a` goes to -∞ and `b` goes to ∞"),
        (AB + "split ~ Bernoulli(Phi(a + b * x * 1e9))", "`a` goes to -∞ and `b` goes to ∞"),
        (AB + "split ~ Bernoulli(inv_logit(a + b * (x + 1e6)))", "`a` goes to -∞ and `b` goes to ∞"),
        (AB + "split ~ Poisson(exp(a + b * (x > 3)))", "`a` goes to -∞ and `b` goes to ∞"),
        (AB + "counts ~ Poisson(exp(a + b))", "∞ and `b` goes to"),
        ("a ~ HalfFlat(); b ~ HalfFlat(); p[1:6] ~ Beta(a, b); x ~ Binomial(9, p)", "`b` goes to ∞"),
        ("s ~ LogFlat(); t ~ Exp(1); a[1:4] ~ Normal(0, t); y ~ Normal(a, s)", "meet the data"),
        ("m ~ Flat(); s ~ LogFlat(); a[1:4] ~ Laplace(m - 1e9, s); y ~ Normal(a, 1)", "`s` goes to 0"),
        ("m ~ Exp(1); r ~ LogFlat(); large ~ NegativeBinomial(r, mean = m)", "`r` goes to ∞"),
        ("b[1:6] ~ Flat(); x ~ Categorical(softmax(b))", "`b` goes to ∞"),
        ("m[1:2] ~ Flat(); z[1:4] ~ Categorical([0.5, 0.5]); y ~ Laplace(m[z], 5)", "part of `m`"),
        (AB + "y ~ Cauchy(a * b, 1)", "goes to 0"),
        ("a ~ Flat(); b ~ HalfFlat(); y ~ Laplace(a + b, 1)", "`a` goes to -∞ and `b` goes to ∞"),
        ("b[1:3] ~ Flat(); mixed ~ Cauchy(b[1] + b[2] * x + b[3] * (0.3 * x - 1), 1)", "together"),
        ("m[1:2] ~ Flat(); y ~ Mixture([0.5, 0.5], Normal(m, 5))", "part of `m`"),
    ],
)
def test_an_improper_posterior_is_refused_with_its_direction(text, direction):
    with pytest.raises(ppl.PplError, match="improper-posterior") as refusal:
        compiled(text).plan()
    assert direction in str(refusal.value)


@pytest.mark.parametrize("unit", [1, 1e9, 1e-9])
@pytest.mark.parametrize(
    "text",
    [
        "m ~ Flat(); s ~ LogFlat(); y ~ Cauchy(m, s)",
        "m ~ Flat(); y ~ Cauchy(m, UNIT)",
        "m ~ Flat(); s ~ HalfFlat(); a[1:4] ~ Laplace(m, s); y ~ Normal(a, UNIT)",
        "m ~ Flat(); s ~ HalfFlat(); a[1:3] ~ Normal(m, s); y[1:3] ~ Cauchy(a, UNIT)",
        AB + "s ~ HalfFlat(); y ~ StudentT(3, a + b * [1, 2, 3, 5] * UNIT, s)",
        AB + "y ~ Laplace(a + b * ([1, 2, 3, 5] + 1e9), UNIT)",
        AB + "mixed ~ Bernoulli(inv_logit(a + b * x * UNIT))",
        AB + "mixed ~ Bernoulli(inv_logit(a + b * (x + UNIT)))",
        "a ~ HalfFlat(); b ~ HalfFlat(); y ~ Cauchy(a + b, UNIT)",
        "m ~ Flat(); r ~ Exp(UNIT); counts ~ NegativeBinomial(r, mean = exp(m))",
        "k ~ LogFlat(); r[1:3] ~ Gamma(k, 1); ones ~ Poisson(r)",
        "a ~ HalfFlat(); b ~ HalfFlat(); factor -2.5 * log(a + b); p[1:6] ~ Beta(a, b); x ~ Binomial(9, p)",
        "s ~ HalfFlat(); factor -1.001 * log(1 + s / UNIT)",
        "s ~ HalfFlat(); factor -log(s + UNIT) - 2 * log(log(3 + s / UNIT))",
    ],
)
def test_a_proper_posterior_is_not_refused(text, unit):
    data = {name: DATA[name] for name in ("x", "mixed", "counts", "ones") if f"{name} " in text}
    data |= {"y": unit * np.array(DATA["y"])[: 3 if "y[" in text else 4]} if " y" in text else {}
    assert ppl.compile(text.replace("UNIT", f"{unit:g}"), data).plan().steps


def moments(posterior):
    rows = posterior.summary().to_dict()
    assert all((row["mcse"] is None) == (row["sd"] is None) for row in rows.values() if row["r_hat"])
    return {name: (row["mean"] is not None) + (row["sd"] is not None) for name, row in rows.items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "a ~ Cauchy(0, 1); ones ~ Bernoulli(inv_logit(a)); b = 3 - 2 * a; p = inv_logit(a); up = a > 0\n"
            "root = abs(a)^0.7; size = log(abs(a)); low = min(a, 0); next ~ Normal(a, 1); gap = next - a",
            {"a": 0, "b": 0, "p": 2, "up": 2, "root": 1, "size": 2, "low": 2, "next": 0, "gap": 2},
        ),
        ("a ~ StudentT(2, 0, 1); ones ~ Bernoulli(inv_logit(a))", {"a": 1}),
        ("m ~ Cauchy(0, 1); y ~ Cauchy(m, 1); next[1:30] ~ Cauchy(m, 1)", {"m": 2, "next[30]": 0}),
        ("s ~ HalfCauchy(1); a ~ Normal(0, s); n ~ Poisson(s)", {"a": 0, "n": 0}),
        (
            "m ~ Normal(0, 5); s ~ HalfCauchy(5); a[1:5] ~ Normal(m, s); y ~ Normal(a[1:4], 9)",
            {"m": 2, "s": 2, "a[1]": 2, "a[5]": 2},
        ),
        (
            "m ~ Flat(); s ~ HalfFlat(); a[1:5] ~ Normal(m, s); y ~ Normal(a[1:4], 9)",
            {"m": 1, "s": 1, "a[1]": 2, "a[5]": 1},
        ),
        ("a ~ Cauchy(0, 1); b ~ Cauchy(0, 1); split ~ Bernoulli(inv_logit(a + b * x))", {"a": 1, "b": 1}),
        ("a ~ Cauchy(0, 1); half ~ Binomial(10000, 0.1 + 0.8 * inv_logit(9 * (a - 1)))", {"a": 2}),
        ("r ~ HalfCauchy(1); ones ~ NegativeBinomial(r, mean = 2)", {"r": 0}),
        ("r ~ HalfCauchy(1); counts ~ NegativeBinomial(r, mean = 40)", {"r": 2}),  # the Poisson is 100 down
    ],
)
def test_only_the_moments_that_exist_are_reported(text, expected):
    found = moments(compiled(text).run(seed=1, chains=1, draws=200))
    assert {name: found[name] for name in expected} == expected


def test_a_missing_mean_gives_way_to_the_median_when_saved_and_in_predictions(tmp_path):
    posterior = compiled("a ~ Cauchy(0, 1); ones ~ Bernoulli(inv_logit(a))").run(seed=1, chains=1, draws=200)
    posterior.save(tmp_path / "a.nc")
    reopened = ppl.load_result(tmp_path / "a.nc")
    assert moments(reopened) == {"a": 0}
    assert "median" in repr(reopened.summary()) and "undefined" in repr(reopened.summary())
    line = compiled("b ~ Normal(0, 1); mixed ~ Cauchy(b * x, 1)").run(seed=1, chains=1, draws=200)
    assert moments(line.predict({"x": [7]})) == {"mixed[1]": 0}
