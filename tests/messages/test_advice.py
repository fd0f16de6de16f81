"""The warnings come when they should, and stay away from sound models that look like the mistakes."""

import numpy as np
import pytest
from scipy import stats

import ppl

RNG = np.random.default_rng(5)
TWO_CLUSTERS = np.concatenate([RNG.normal(-4, 1, 12), RNG.normal(4, 1, 12)])
X = np.linspace(1, 5, 12)
Y = 2 * X + RNG.normal(0, 0.5, 12)
AFTER_A_RUN = {"piled-at-bound", "prior-conflict", "label-switching"}


def advice(text, data, **options):
    warnings = ppl.compile(text, data).run(seed=1, **{"warmup": 300, "draws": 300, **options}).warnings
    return [warning.code for warning in warnings if warning.code in AFTER_A_RUN]


@pytest.mark.parametrize(
    "text",
    [
        "b ~ Normal(0, sd = 1e-6); y ~ Normal(b, 1)",
        "b ~ Normal(0, prec = 1e-6); y ~ Normal(b, 1)",
        "b ~ Normal(0, 0.01); y ~ Normal(b, 1)",
        "g ~ Normal(9.81, 0.001); y ~ Normal(g, 0.0001)",
        "tau ~ Gamma(2, 1); y ~ Normal(0, tau)",
        "sigma2 ~ HalfNormal(1); y ~ Normal(0, sigma2)",
        "b ~ Normal(0, 1); y ~ Normal(b, x^2)",
        "mu ~ Normal(0, 1); y ~ Normal(mu, 1); y_new ~ Normal(mu, 1)",
        "b ~ Normal(0, 1); y ~ Normal(b * x, 1); x_new ~ Normal(0, 1); y_new ~ Normal(b * x_new, 1)",
        "b ~ Normal(0, 1); y ~ Normal(b, 1); rival ~ Normal(0, 1); better = b > rival",
        "b ~ Normal(0, 1); y ~ Normal(b, 1); fitted = b * x",
        "b ~ Normal(0, 1); c ~ Normal(0, 1); y ~ Normal(b, 1); factor -(b - c)^2",
        "b ~ Normal(0, 1); factor -b^4",
        "n ~ Poisson(3); y ~ Binomial(n, 1)",
    ],
)
def test_sound_text(text):
    assert repr(ppl.check(text, {"x": [1, 2], "y": [1, 1]})) == "no errors, no warnings"


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("p ~ Uniform(0, 1); y ~ Binomial(200, p)", {"y": 200}),
        ("p ~ Beta(1, 1); y ~ Binomial(1000000, p)", {"y": 1}),
        ("p ~ Beta(0.5, 0.5); y ~ Binomial(100000, p)", {"y": 0}),
        ("rate ~ Gamma(1e-6, 1e-6); y ~ Poisson(rate)", {"y": [2, 1]}),
        ("rate ~ Uniform(0, 100); y ~ Poisson(rate)", {"y": [0, 0, 0]}),
        ("s ~ HalfCauchy(1); y ~ Normal(0, s)", {"y": 1e5 * RNG.normal(size=30)}),
        ("s ~ Uniform(0, 100); z[1:8] ~ Normal(0, 1); y ~ Normal(s * z, 1)", {"y": np.zeros(8)}),
        ("p ~ Truncated(Beta(2, 2), lower = 0.5); y ~ Binomial(12, p)", {"y": 5}),
        ("ill ~ Bernoulli(1e-5); y ~ Normal(10 * ill, 1)", {"y": 10}),
        ("mu ~ Normal(0, 1); y ~ Normal(mu, 0.0001)", {"y": 4}),
        ("z[1:500] ~ Normal(0, 1); y ~ Normal(z, 0.5)", {"y": RNG.normal(0, 1.25**0.5, 500)}),
        ("mu[1:2] ~ Ordered(Normal(0, 5)); y ~ Mixture([1, 1], Normal(mu, 1))", {"y": TWO_CLUSTERS}),
        ("mu[1:2] ~ Normal(4, 1); y ~ Mixture([1, 1], Normal(mu * [-1, 1], 1))", {"y": TWO_CLUSTERS}),
    ],
)
def test_sound_runs(text, data):
    assert advice(text, data) == []


@pytest.mark.parametrize(
    ("code", "text", "data"),
    [
        ("piled-at-bound", "s ~ Uniform(0, 1); y ~ Normal(0, s)", {"y": Y}),
        ("piled-at-bound", "a ~ Flat(); b ~ Uniform(-1, 1.5); y ~ Normal(a + b * x, 0.5)", {"x": X, "y": Y}),
        ("piled-at-bound", "m ~ Truncated(Normal(0, 10), lower = 9); y ~ Normal(m, 3)", {"y": Y}),
        ("piled-at-bound", "n ~ DiscreteUniform(10, 40); y ~ Binomial(n, 0.5)", {"y": [30, 28, 33]}),
        ("piled-at-bound", "m[1:2] ~ Uniform(-5, 5); y ~ Normal(m, 1)", {"y": [0, -8]}),
        ("prior-conflict", "m ~ Normal(0, 0.01); y ~ Normal(m, 1)", {"y": Y + 3}),
        ("prior-conflict", "s ~ HalfNormal(1); y ~ Normal(0, s)", {"y": 30 * Y}),
        ("prior-conflict", "rate ~ Gamma(20, 10); y ~ Poisson(rate)", {"y": [12, 15]}),
        ("prior-conflict", "p ~ Dirichlet([40, 40, 4]); y ~ Multinomial(40, p)", {"y": [2, 3, 35]}),
        ("prior-conflict", "b ~ Normal(0, 0.2); y ~ Laplace(b * x, 0.5)", {"x": X, "y": Y}),
    ],
)
def test_faulty_runs(code, text, data):
    assert advice(text, data) == [code]


@pytest.mark.parametrize(
    "text",
    [
        "a ~ Normal(0, 5); b ~ Normal(0, 5); y ~ Mixture([1, 1], [Normal(a, 1), Normal(b, 1)])",
        "mu[1:2] ~ Normal(0, 5); w[1:2] ~ Dirichlet(2); z[1:24] ~ Categorical(w); y ~ Normal(mu[z], 1)",
    ],
)
def test_label_switching(text):
    assert advice(text, {"y": TWO_CLUSTERS}, chains=16, draws=100) == ["label-switching"]


def test_a_conflict_is_the_prior_predictive_test_for_normal_data():
    limit = stats.norm.isf(0.0005) * np.hypot(2, 1)
    found = [advice("m ~ Normal(5, 2); y ~ Normal(m, 1)", {"y": 5 - share * limit}) for share in (0.99, 1.01)]
    assert found == [[], ["prior-conflict"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "p ~ Beta(2, 5); y[1:3] ~ Binomial(10, p)",
        "rate ~ Gamma(3, 1); y[1:4] ~ Poisson(rate)",
        "m ~ Normal(0, 1); s ~ HalfNormal(1); y[1:6] ~ Normal(m, s)",
        "m ~ Normal(0, 1); y[1:2] ~ Cauchy(m, 0.3)",
        "a ~ Normal(0, 2); b ~ Normal(0, 2); y[1:9] ~ Bernoulli(inv_logit(a + b * (1:9) / 5))",
    ],
)
def test_conflicts_are_rare_when_the_data_come_from_the_prior(text):
    sets = ppl.compile(text).run(seed=2, chains=1, draws=200)["y"][0]
    alarms = sum("prior-conflict" in advice(text, {"y": y}, chains=2) for y in sets)
    assert alarms <= stats.binom.isf(0.001, len(sets), 0.001)
