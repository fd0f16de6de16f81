"""Sound models that a careless probe takes for faulty ones, each beside a faulty one that must still warn."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import ppl


def codes(posterior):
    return [warning.code for warning in posterior.warnings]


@pytest.mark.parametrize(
    ("text", "y"),
    [
        ("t ~ Uniform(0, 50); y ~ Uniform(0, t)", 4),
        ("t ~ Uniform(-9, 0); y ~ Uniform(t, 0)", -2),
        ("t ~ Truncated(Cauchy(0, 1), 5, 9); y ~ StudentT(4, t, 3)", 7),
        ("t ~ HalfCauchy(1); y ~ StudentT(4, t^2, 1)", 9),
        ("t ~ Beta(0.3, 0.3); y ~ Cauchy(t, 5)", 3),
        ("t ~ LogNormal(0, 4); y ~ Cauchy(log(t), 5)", 1),
    ],
)
def test_no_mode_is_missed_outside_the_prior(text, y):
    assert "missed-mode" not in codes(ppl.compile(text, {"y": y}).run(seed=1))


def test_a_mode_within_the_bounds_is_still_missed():
    model = ppl.compile("t ~ Uniform(0, 20); y ~ Normal((t - 10)^2, 1)", {"y": 25})
    assert "missed-mode" in codes(model.run("mh", init={"t": 5}, chains=1, step_size=0.1, seed=1))


STICKS = "a ~ Gamma(2, 2); v[1:(K-1)] ~ Beta(1, a); y ~ Categorical(p); p[1] = v[1]\n"
LAST = "\np[K] = 1 - sum(p[1:(K-1)])"
BREAKS = {
    "product": "for k in 2:(K-1) { p[k] = v[k] * prod(1 - v[1:(k-1)]) }" + LAST,
    "sum": "for k in 2:(K-1) { p[k] = v[k] * (1 - sum(p[1:(k-1)])) }" + LAST,
    "ratio": "for k in 2:(K-1) { p[k] = v[k] * (1 - v[k-1]) * p[k-1] / v[k-1] }" + LAST,
    "rest": "r[1] = 1 - v[1]; for k in 2:(K-1) { p[k] = v[k] * r[k-1]; r[k] = r[k-1] - p[k] }; p[K] = r[K-1]",
}
BUGS = """model {
  a ~ dgamma(2, 2)
  for (k in 1:(K-1)) { v[k] ~ dbeta(1, a) }
  p[1] <- v[1]
  for (k in 2:(K-1)) { p[k] <- v[k] * (1 - v[k-1]) * p[k-1] / v[k-1] }
  used <- sum(p[1:(K-1)])
  p[K] <- 1 - used
  for (i in 1:6) { y[i] ~ dcat(p[]) }
}"""
Y = [1, 1, 2, 1, 3, 2]


@pytest.mark.parametrize("pieces", [5, 60])
@pytest.mark.parametrize("text", [*(STICKS + own for own in BREAKS.values()), BUGS], ids=[*BREAKS, "bugs"])
def test_stick_breaking_is_valid(text, pieces):
    assert repr(ppl.check(text, {"K": pieces, "y": Y})) == "no errors, no warnings"


@pytest.mark.parametrize(
    "text",
    [
        STICKS + "for k in 2:(K-1) { p[k] = v[k] * (1 - v[k-1]) }" + LAST,
        STICKS + BREAKS["product"] + " - 1e-7",
        "s ~ Normal(1e-20, 1e-20); y ~ Normal(K, s)",
    ],
)
def test_a_small_fault_is_not_taken_for_rounding(text):
    assert codes(ppl.check(text, {"K": 20, "y": Y})) == ["may-be-invalid"]


@pytest.mark.parametrize("spelling", ["product", "sum"])
def test_stick_breaking_has_the_right_posterior(spelling):
    """With nₖ draws of k and mₖ beyond it, p(y | a) = Π a B(1 + nₖ, a + mₖ)."""

    def density(a):
        return stats.gamma.pdf(a, 2, scale=0.5) * np.prod(
            a * special.beta([4, 3, 2], a + np.array([3, 1, 0]))
        )

    mean = integrate.quad(lambda a: a * density(a), 0, 50)[0] / integrate.quad(density, 0, 50)[0]
    posterior = ppl.compile(STICKS + BREAKS[spelling], {"K": 12, "y": Y}).run(seed=1)
    row = posterior.summary()["a"]
    assert abs(row["mean"] - mean) < 4.5 * row["mcse"] < 0.15
