"""Jeffreys and maximum-entropy priors, the information behind the first, and improper posteriors."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import ppl
from ppl.distributions.information import information_matrix
from ppl.ir.evaluate import Evaluator
from ppl.model.graph import log_density

X = np.array([[1, -1.0], [1, 0.3], [1, 0.9], [1, 2.0]])


def log_prior(text, data, points):
    """Of the first unknown, at each point, less its value at the first."""
    unknown = ppl.compile(text, data).bound.unknowns[0]
    values = Evaluator({unknown.variable: np.array(points, float)})(log_density(unknown.terms)())
    return np.broadcast_to(values - values[0], len(points))


def logistic_information(beta):
    p = special.expit(X @ beta)
    return X.T @ (X * (p * (1 - p))[:, None])


@pytest.mark.parametrize(
    ("likelihood", "expected"),
    [
        ("y ~ Bernoulli(t)", lambda t: (t * (1 - t)) ** -0.5),
        ("y ~ Categorical([t, 1 - t])", lambda t: (t * (1 - t)) ** -0.5),
        ("y ~ Poisson(t * [1, 2, 5])", lambda t: t**-0.5),
        ("y ~ Geometric(t)", lambda t: 1 / t / (1 - t) ** 0.5),
        ("y ~ NegativeBinomial(3, mean = t)", lambda t: (t * (t + 3)) ** -0.5),
        ("y ~ Normal(t, s); s ~ Jeffreys()", np.ones_like),
        ("y ~ Normal(m, t); m ~ Jeffreys()", lambda t: 1 / t),
        ("y ~ Normal(0, prec = t)", lambda t: 1 / t),
        ("y ~ Normal(t, var = t)", lambda t: (1 / t + 0.5 / t**2) ** 0.5),
        ("y ~ Cauchy(m, t); m ~ Jeffreys()", lambda t: 1 / t),
        ("y ~ Laplace(t, 2)", np.ones_like),
        ("y ~ Laplace(0, t)", lambda t: 1 / t),
        ("y ~ Weibull(1.5, t)", lambda t: 1 / t),
        ("y ~ Gamma(t, r); r ~ Jeffreys()", lambda t: special.polygamma(1, t) ** 0.5),
        ("y ~ Censored(Exponential(t), upper = 3)", lambda t: (1 - np.exp(-3 * t)) ** 0.5 / t),
        ("y ~ Poisson(t); z ~ Exponential(t)", lambda t: (3 / t + 1 / t**2) ** 0.5),
    ],
)
def test_jeffreys_is_the_root_of_the_information(likelihood, expected):
    points = np.array([0.5, 0.1, 0.35, 0.9])
    found = log_prior(f"t ~ Jeffreys(); {likelihood}", {"y": [1, 1, 1], "z": 2}, points)
    assert found == pytest.approx(np.log(expected(points) / expected(points[:1])), abs=1e-9)


@pytest.mark.parametrize(
    ("chance", "function", "points"),
    [
        ("inv_logit(t)", special.expit, [0, -3, 2]),
        ("Phi(t)", special.ndtr, [0, -3, 2]),
        ("t / (1 + t)", lambda t: t / (1 + t), [1, 0.1, 7]),
        ("exp(-t)", lambda t: np.exp(-t), [1, 0.1, 7]),
        ("t^2", np.square, [0.5, 0.1, 0.8]),
        ("t / 4", lambda t: t / 4, [1, 0.1, 3.5]),
    ],
)
def test_jeffreys_is_invariant_under_reparameterisation(chance, function, points):
    t = np.array(points, float)
    slope = abs(function(t + 1e-6) - function(t - 1e-6))
    expected = stats.beta(0.5, 0.5).logpdf(function(t)) + np.log(slope)
    found = log_prior(f"t ~ Jeffreys(); y ~ Binomial(10, {chance})", {"y": 7}, t)
    assert found == pytest.approx(expected - expected[0], abs=1e-6)


def test_jeffreys_of_a_vector_takes_the_determinant():
    points = [[0, 0], [1, -0.5], [-2, 0.7]]
    expected = np.array([0.5 * np.linalg.slogdet(logistic_information(np.array(b)))[1] for b in points])
    text = "b[1:2] ~ Jeffreys(); y ~ Bernoulli(inv_logit(X @ b))"
    assert log_prior(text, {"X": X, "y": [0, 0, 1, 1]}, points) == pytest.approx(expected - expected[0])


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("t ~ Jeffreys(); y ~ Binomial(5, t)", "t", "Beta(7.5, 13.5)"),
        ("t ~ Jeffreys(); y ~ Poisson(t)", "t", "Gamma(7.5, 4)"),
        ("t[1:2] ~ Jeffreys(); y ~ Poisson(t[[1, 1, 1, 2]])", "t[2]", "Gamma(3.5, 1)"),
        ("p[1:3] ~ Jeffreys(); y ~ Categorical(p)", "p[1]", "Beta(2.5, 3)"),
        ("m ~ Jeffreys(); s ~ Jeffreys(); y ~ Normal(m, s)", "m", "StudentT(3, 1.75, 0.478714)"),
        ("b[1:2] ~ Jeffreys(); v ~ Jeffreys(); y ~ Normal(X @ b, var = v)", "v", "InverseGamma(1, 0.213)"),
        ("m[1:2] ~ Flat(); S[1:2, 1:2] ~ Jeffreys(); W ~ MvNormal(m, S)", "S[1,1]", "InverseGamma(1, 1.375)"),
    ],
)
def test_jeffreys_posteriors_are_exact(text, name, expected):
    y = np.array([1, 1, 2, 3])
    expected = expected.replace("0.213", f"{np.linalg.lstsq(X, y)[1][0] / 2:.6g}")
    posterior = ppl.compile(text, {"y": y, "X": X, "W": np.column_stack([y, X[:, 1]])}).run()
    assert posterior.summary()[name]["distribution"] == expected


def test_only_a_proper_jeffreys_prior_has_evidence():
    coin = ppl.compile("t ~ Jeffreys(); y ~ Binomial(10, t)", {"y": 7}).run()
    assert coin.log_evidence == pytest.approx(stats.betabinom(10, 0.5, 0.5).logpmf(7))
    counts = ppl.compile("t ~ Jeffreys(); y ~ Poisson(t)", {"y": 7}).run().to_dict()
    assert counts["log_evidence"] is None and "improper" in counts["log_evidence_note"]


@pytest.mark.parametrize(
    ("rest", "why"),
    [
        ("y ~ Uniform(0, t)", "not regular"),
        ("y ~ Normal(0, 1)", "no likelihood"),
        ("x ~ Normal(0, t); y ~ Normal(x, 1)", "latent `x`"),
        ("factor -t^2", "factor"),
        ("b ~ Flat(); y ~ Bernoulli(inv_logit(t + b * [1, 2, 3]))", "separate from `b`"),
        ("y ~ Bernoulli(t^2 / 4)", "range"),
        ("y ~ NegativeBinomial(t, 0.5)", "no closed form"),
        ("for i in 2:3 { y[i] ~ Normal(t * y[i - 1], 1) }", "itself random"),
    ],
)
def test_jeffreys_says_why_it_cannot_be_derived(rest, why):
    with pytest.raises(ppl.PplError, match=why):
        ppl.compile(f"t ~ Jeffreys(); {rest}", {"y": [1, 0, 1]})


@pytest.mark.parametrize(
    ("family", "twin"),
    [
        ("Gamma(a, b)", lambda a, b: stats.gamma(a, scale=1 / b)),
        ("Weibull(a, b)", lambda a, b: stats.weibull_min(a, scale=b)),
        ("StudentT(a, 0, b)", lambda a, b: stats.t(a, 0, b)),
        ("Truncated(Normal(a, b), lower = 0)", lambda a, b: stats.truncnorm(-a / b, np.inf, a, b)),
    ],
)
def test_information_is_the_covariance_of_the_score(family, twin):
    graph = ppl.compile(f"a ~ Exp(1); b ~ Exp(1); y ~ {family}", {"y": 1}).bound
    point = {unknown.variable: value for unknown, value in zip(graph.unknowns, (2.5, 3.0))}
    found = information_matrix([(o.term.axes, o.distribution) for o in graph.observations], point)
    z = np.linspace(-7, 7, 561)
    x, h = twin(2.5, 3).ppf(special.ndtr(z)), 1e-5
    scores = [twin(2.5 + a, 3 + b).logpdf(x) - twin(2.5 - a, 3 - b).logpdf(x) for a, b in h * np.eye(2)]
    assert found == pytest.approx(np.cov(scores, aweights=stats.norm.pdf(z), bias=True) / 4 / h**2, rel=1e-5)


def test_information_of_a_regression():
    graph = ppl.compile("b[1:2] ~ Flat(); y ~ Bern(inv_logit(X @ b))", {"X": X, "y": [0, 1, 0, 1]}).bound
    (seen,), beta = graph.observations, np.array([0.3, -1.2])
    found = information_matrix([(seen.term.axes, seen.distribution)], {graph.unknowns[0].variable: beta})
    assert found == pytest.approx(logistic_information(beta))


@pytest.mark.parametrize(
    "given",
    [
        {"lower": 1, "upper": 4},
        {"mean": 1, "var": 4},
        {"lower": 0, "mean": 2},
        {"lower": -3, "mean": 2},
        {"upper": 3, "mean": 2},
        {"lower": 1, "upper": 6, "mean": 4.5},
        {"lower": 0, "mean": 2, "var": 3},
        {"lower": 0, "upper": 1, "mean": 0.3, "var": 0.02},
        {"lower": 0, "upper": 1, "mean": 0.4, "var": 0.2},
        {"lower": 0, "upper": 1, "mean": 0.5, "var": 1 / 12},
    ],
)
def test_maximum_entropy_has_the_moments_and_a_log_density_of_their_degree(given):
    arguments = ", ".join(f"{word} = {value!r}" for word, value in given.items())
    posterior = ppl.compile(f"x ~ MaxEnt({arguments})").run(seed=1)
    found, lower, upper = posterior.distribution("x"), given.get("lower", -300), given.get("upper", 300)
    x = np.linspace(lower, upper, 20_001)
    mass, mean, square = (integrate.simpson(found.pdf(x) * x**k, x=x) for k in range(3))
    variance = square - mean**2
    assert (mass, mean, variance) == pytest.approx((1, given.get("mean", mean), given.get("var", variance)))
    row = posterior.summary()["x"]
    assert (row["mean"], row["sd"] ** 2) == pytest.approx((mean, variance))
    inside, degree = found.ppf(np.linspace(0.05, 0.95, 7)), ("mean" in given) + ("var" in given)
    fitted = np.polyval(np.polyfit(inside, found.logpdf(inside), degree), inside)
    assert fitted == pytest.approx(found.logpdf(inside), abs=1e-8)
    assert abs(posterior["x"].mean() - mean) < 4 * (variance / 4000) ** 0.5


@pytest.mark.parametrize(
    "arguments",
    ["", "mean = 1", "lower = 0", "var = 1", "lower = 0, mean = 1, var = 2", "0, 1, 0.5, 0.25", "0, 1, 2"],
)
def test_maximum_entropy_refuses_where_there_is_none(arguments):
    with pytest.raises(ppl.PplError, match="no-maximum-entropy"):
        ppl.compile(f"x ~ MaxEnt({arguments})")


@pytest.mark.parametrize(
    "text",
    [
        "t ~ Flat()",
        "t ~ LogFlat(); zeros ~ Poisson(t)",
        "m ~ Flat(); s ~ LogFlat(); one ~ Normal(m, s)",
        "m ~ Flat(); s ~ HalfFlat(); two ~ Normal(m, s)",
        "m ~ Flat(); s ~ LogFlat(); zeros ~ Normal(m, s)",
        "a ~ Flat(); b ~ Flat(); two ~ Normal(a + b, 1)",
        "a ~ Flat(); b ~ Flat(); s ~ Exp(1); two ~ Normal(a + b, s)",
        "a[1:3] ~ Flat(); two ~ Normal(a[1:2], 1)",
        "a[1:3] ~ Flat(); two ~ Cauchy(a[1:2], 1)",
        "t ~ Flat(); zeros ~ Bernoulli(inv_logit(t))",
        "t ~ Flat(); zeros ~ Poisson(exp(t))",
        "t ~ HalfFlat(); one ~ Uniform(0, t)",
        "tau ~ LogFlat(); a[1:2] ~ Normal(0, tau); two ~ Normal(a, 1)",
        "t ~ LogFlat(); a[1:3] ~ Normal(0, prec = t); zeros ~ Poisson(exp(a))",
        "b ~ Flat(); a ~ Normal(0, 1); zeros ~ Bernoulli(inv_logit(a + b * [1, 2, 3]))",
        "s ~ HalfFlat(); one ~ Cauchy(0, s)",
    ],
)
def test_an_improper_posterior_is_an_error(text):
    with pytest.raises(ppl.PplError, match="improper-posterior"):
        ppl.compile(text, {"zeros": [0, 0, 0], "one": 1.5, "two": [1, 2.5]}).explain()


@pytest.mark.parametrize(
    "text",
    [
        "t ~ Flat(); both ~ Bernoulli(inv_logit(t))",
        "t ~ Flat(); both ~ Poisson(exp(t))",
        "t ~ Flat(); both ~ Cauchy(t, 1)",
        "t ~ Flat(); factor -abs(t)",
        "s ~ LogFlat(); y ~ Cauchy(0, s)",
        "tau ~ HalfFlat(); m ~ Flat(); a[1:3] ~ Normal(m, tau); y ~ Normal(a, 1)",
        "a ~ Flat(); b ~ Flat(); s ~ Exp(1); y ~ Normal(a + b * [1, 2, 4], s)",
    ],
)
def test_a_proper_posterior_from_an_improper_prior_is_planned(text):
    assert ppl.compile(text, {"both": [0, 1, 0], "y": [1, 2.5, -1]}).plan().steps
