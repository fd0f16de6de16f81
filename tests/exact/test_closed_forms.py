"""Textbook posteriors, predictives and queries, against SciPy and dense linear algebra."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from scipy import integrate, linalg, optimize, special, stats

import ppl

rng = np.random.default_rng(3)
X, Y, W = np.column_stack([np.ones(8), rng.normal(size=8)]), rng.normal(size=8), rng.normal(size=(6, 2))
C = np.array([[2, 0.5], [0.5, 1]])


def run(text, query=(), **data):
    return ppl.compile(text, data).run(query=query, seed=1)


def near(values, tolerance):
    """A moment that does not exist is None."""
    return [pytest.approx(x, tolerance, 1e-10) if x is not None and np.isfinite(x) else None for x in values]


def assert_is(posterior, name, twin):
    row = posterior.summary()[name]
    expected = [twin.mean(), twin.std(), *twin.ppf([0.025, 0.5, 0.975])]
    found = [row[figure] for figure in ("mean", "sd", "lower", "median", "upper")]
    assert row["mcse"] == 0
    assert found == near(expected, 1e-7)
    assert posterior.distribution(name).cdf(expected[3]) == pytest.approx(twin.cdf(expected[3]))


@pytest.mark.parametrize(
    ("text", "name", "twin"),
    [
        ("p ~ Beta(2, 3); k ~ Bin(5, p); n ~ Bin(9, p)", "n", stats.betabinom(9, 6, 9)),
        ("p ~ Beta(2, 3); n ~ Bin(9, p)", "n", stats.betabinom(9, 2, 3)),
        ("r ~ Gamma(2, 3); n ~ Poisson(r)", "n", stats.nbinom(2, 0.75)),
        ("r ~ Gamma(2, 3); gap ~ Poisson(r)", "gap[2]", stats.nbinom(6, 5 / 6)),
        ("r ~ Gamma(2, 3); k ~ Exp(r); n ~ Exp(r)", "n", stats.lomax(4, scale=7)),
        ("p ~ Dir([1, 2, 3]); k ~ Cat(p); n ~ Mult(6, p)", "n[3]", stats.betabinom(6, 4, 4)),
        ("m ~ Flat(); s ~ LogFlat(); k ~ N(m, s)", "m", stats.t(1, 2, 1)),
        ("m ~ Flat(); v ~ LogFlat(); k ~ N(m, var = v); n ~ N(m, var = v)", "n", stats.t(1, 2, 3**0.5)),
        (
            "m ~ N(0, 1); k ~ N(m, 1); n ~ LogNormal(m, 1)",
            "n",
            stats.lognorm((4 / 3) ** 0.5, 0, np.exp(4 / 3)),
        ),
        ("t ~ Pareto(0.5, 2); k ~ Uniform(0, t)", "t", stats.pareto(2.5, scale=3)),
        ("v ~ IG(0.5, 1); k ~ N(0, var = v)", "v", stats.invgamma(1.5, scale=6)),
        ("m ~ Uniform(10, 11); k ~ N(m, 2^0.5)", "m", stats.truncnorm(8, 9, 2)),
        ("m ~ HalfFlat(); k ~ N(m, 2^0.5)", "m", stats.truncnorm(-2, np.inf, 2)),
        ("m ~ Uniform(-1e6, 1e7); k ~ N(m, 2^0.5)", "m", stats.norm(2)),
        ("t ~ Truncated(Pareto(2.2, 1), lower = 3)", "t", stats.pareto(2.2, scale=3)),
        ("t ~ Truncated(Pareto(1.5, 1), lower = 3)", "t", stats.pareto(1.5, scale=3)),
        ("t ~ Truncated(Beta(0.2, 0.1), lower = 0)", "t", stats.beta(0.2, 0.1)),
    ],
)
def test_marginals_and_predictives(text, name, twin):
    assert_is(run(text, k=[1, 3], gap=[1, None, 3]), name, twin)


@pytest.mark.parametrize(
    ("prior", "precision"),
    [
        ("b[1:2] ~ Normal(0, sqrt(4 * v))", np.eye(2) / 4),
        ("b ~ MvNormal([0, 0], 8 * v * inverse(transpose(X) @ X))", X.T @ X / 8),
        ("b ~ MvNormal([0, 0], prec = C / v)", C),
    ],
)
def test_regression(prior, precision):
    text = f"v ~ IG(3, 2); {prior}; y ~ Normal(X @ b, var = v); new ~ Normal(b[1] + 2 * b[2], var = v)"
    posterior, seen = run(text, X=X, C=C, y=[*Y[:-1], None]), slice(7)
    cov = np.linalg.inv(precision + X[seen].T @ X[seen])
    mean = cov @ X[seen].T @ Y[seen]
    shape, scale = 3 + 7 / 2, 2 + (Y[seen] @ Y[seen] - mean @ np.linalg.solve(cov, mean)) / 2
    assert_is(posterior, "v", stats.invgamma(shape, scale=scale))
    for name, row, noise in (("b[2]", np.array([0, 1]), 0), ("new", np.array([1, 2]), 1), ("y[8]", X[7], 1)):
        assert_is(
            posterior,
            name,
            stats.t(2 * shape, row @ mean, (scale / shape * (noise + row @ cov @ row)) ** 0.5),
        )
    spread = np.eye(7) + X[seen] @ np.linalg.solve(precision, X[seen].T)
    assert posterior.log_evidence == pytest.approx(
        stats.multivariate_t(None, spread * 2 / 3, 6).logpdf(Y[seen])
    )
    # The draws are joint: given v, the standardised coefficients are independent normals.
    errors = (
        (posterior["b"] - mean) / posterior["v"][..., None] ** 0.5 @ np.linalg.cholesky(np.linalg.inv(cov))
    )
    assert stats.kstest((errors**2).sum(axis=-1).ravel(), stats.chi2(2).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "text",
    [
        "S ~ InverseWishart(5, C); m ~ MVN([1, 0], S / 2); W ~ MVN(m, S); n ~ MVN(m, S)",
        "L ~ Wishart(5, inverse(C)); m ~ MVN([1, 0], prec = 2 * L); W ~ MVN(m, prec = L); n ~ MVN(m, prec = L)",
    ],
)
def test_normal_inverse_wishart(text):
    posterior = run(text, C=C, W=W)
    mean, scale, evidence = np.array([1.0, 0]), C, 0
    for seen, row in enumerate(W):  # one row at a time, each under its predictive
        weight, df = 2 + seen, 4 + seen
        evidence += stats.multivariate_t(mean, scale * (weight + 1) / weight / df, df).logpdf(row)
        scale = scale + np.outer(row - mean, row - mean) * weight / (weight + 1)
        mean = mean + (row - mean) / (weight + 1)
    assert posterior.exact and posterior.log_evidence == pytest.approx(evidence)
    assert_is(posterior, "m[2]", stats.t(10, mean[1], (scale[1, 1] / 80) ** 0.5))
    assert_is(posterior, "n[1]", stats.t(10, mean[0], (scale[0, 0] * 9 / 80) ** 0.5))
    twin = stats.invwishart(11, scale) if text[0] == "S" else stats.wishart(11, np.linalg.inv(scale))
    row, draws = posterior.summary()[f"{text[0]}[1,2]"], twin.rvs(40_000, 1)[:, 0, 1]
    assert (row["mean"], row["sd"] ** 2) == pytest.approx((twin.mean()[0, 1], twin.var()[0, 1]))
    assert abs((draws < row["lower"]).mean() - 0.025) < 4 * (0.025 * 0.975 / len(draws)) ** 0.5


def test_a_chain_of_100_000_steps():
    steps = 100_000
    y = np.where(np.arange(steps) % 7 == 3, np.nan, np.random.default_rng(0).normal(size=steps))
    posterior = run("x[1] ~ N(0, 1); for t in 2:T { x[t] ~ N(0.9 * x[t - 1], 1) }; y ~ N(x, 2)", y=y, T=steps)
    bands = np.stack([np.full(steps, -0.9), 1 + 0.81 * (np.arange(steps) < steps - 1) + np.isfinite(y) / 4])
    mean, unit = linalg.solveh_banded(bands, np.column_stack([np.nan_to_num(y) / 4, np.arange(steps) == 3])).T
    assert posterior.exact and posterior.summary().mean[:steps] == pytest.approx(mean, abs=1e-9)
    assert_is(posterior, "y[4]", stats.norm(mean[3], (4 + unit[3]) ** 0.5))


def test_a_hidden_markov_chain():
    table, means, y = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([0, 1.5]), Y[:6]
    text = "z[1] ~ Cat([1, 1]); for t in 2:6 { z[t] ~ Cat(A[z[t - 1], :]) }; y ~ N(m[z], 1)"
    posterior, paths = run(text, A=table, m=means, y=y), np.array(list(itertools.product((0, 1), repeat=6)))
    joint = table[paths[:, :-1], paths[:, 1:]].prod(axis=1) * stats.norm.pdf(y, means[paths]).prod(axis=1) / 2
    assert posterior.log_evidence == pytest.approx(np.log(joint.sum()))
    assert posterior.summary().mean == pytest.approx(1 + joint @ paths / joint.sum())
    stays = joint @ (paths[:, 2] == paths[:, 3]) / joint.sum()
    assert abs(posterior["z[3] == z[4]"].mean() - stays) < 4 * (stays * (1 - stays) / 4000) ** 0.5


def test_a_change_point():
    y = np.array([4, 5, 3, 1, 0, 1, 0])
    text = "k ~ DiscreteUniform(1, 6); a ~ Exp(1); b ~ Exp(1); for t in 1:7 { y[t] ~ Pois(ifelse(t <= k, a, b)) }"
    posterior, k, before = run(text, y=y), np.arange(1, 7), y.cumsum()[:-1]
    logs = sum(
        special.gammaln(s + 1) - (s + 1) * np.log(n + 1) for s, n in ((before, k), (14 - before, 7 - k))
    )
    row, weights = posterior.summary()["a"], special.softmax(logs)
    assert posterior.summary()["k"]["mean"] == pytest.approx(weights @ k)
    assert weights @ stats.gamma.cdf(row["upper"], before + 1, scale=1 / (k + 1)) == pytest.approx(0.975)


def test_a_costly_elimination_falls_back_and_says_so():
    model = ppl.compile("z[1:40] ~ Bern(0.5); y ~ Normal(sum(z * (1:40)), 1)", {"y": 300})
    assert "There is no closed form for `z`" in " ".join(model.plan().notes)
    with pytest.raises(ppl.PplError, match="no closed form"):
        model.run("exact")


@pytest.mark.parametrize(
    ("text", "twin"),
    [
        ("t ~ Gamma(3, 2)", stats.gamma(3, scale=0.5)),
        ("t ~ Truncated(Normal(1, 1), lower = 0, upper = 9)", stats.truncnorm(-1, 8, 1)),
        ("t ~ Truncated(Normal(0, 1), lower = 1)", stats.truncnorm(1, np.inf)),
    ],
)
def test_the_highest_density_interval(text, twin):
    def width(p):
        return twin.ppf(p + 0.9) - twin.ppf(p)

    best = optimize.minimize_scalar(width, bounds=(0, 0.1), options={"xatol": 1e-12}).x
    row = run(text).summary(0.9, hdi=True)["t"]
    assert (row["lower"], row["upper"]) == pytest.approx(twin.ppf([best, best + 0.9]), abs=1e-6)


def test_a_truncated_posterior_is_written_with_its_own_arguments():
    posterior = run("p ~ Uniform(0.2, 0.6); y ~ Bin(4, p)", y=3)
    assert posterior.summary()["p"]["distribution"] == "Truncated(Beta(4, 2), lower = 0.2, upper = 0.6)"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("t ~ Beta(2, 3); y ~ Bin(4, t)", "Beta prior, Binomial likelihood"),
        (
            "t ~ Uniform(0, 9); y ~ Pois(t)",
            "Uniform prior, Poisson likelihood: the posterior is truncated Gamma",
        ),
    ],
)
def test_reasons_name_the_families(text, reason):
    assert run(text, y=3).to_dict()["plan"][0]["reason"] == reason


@pytest.mark.parametrize(
    ("law", "query", "mean", "sd"),
    [
        ("Beta(9, 6)", "t > 0.5", (p := stats.beta(9, 6).sf(0.5)), (p * (1 - p)) ** 0.5),
        ("Normal(0, 1)", "abs(t - 1) < 2", (p := special.ndtr(3) - special.ndtr(-1)), (p * (1 - p)) ** 0.5),
        ("Beta(9, 6)", "t / (1 - t)", 9 / 5, stats.betaprime(9, 6).std()),
        ("Beta(9, 2)", "1 / (1 - t)", 10, None),
        ("Gamma(3, 2)", "log(t)", special.digamma(3) - np.log(2), special.polygamma(1, 3) ** 0.5),
        ("Gamma(2, 3)", "1 / t", 3, None),
        ("Gamma(1, 3)", "1 / t", None, None),
        ("Gamma(3, 2)", "exp(t)", 8, None),
        ("Normal(1, 2)", "exp(t)", np.exp(3), stats.lognorm(2, scale=np.e).std()),
        ("StudentT(5000, 0, 0.01)", "exp(t)", None, None),
        ("LogNormal(0, 0.01)", "exp(t)", None, None),
        ("InverseGamma(2, 1)", "sqrt(t)", special.gamma(1.5), (1 - np.pi / 4) ** 0.5),
        ("Poisson(2)", "2^t", np.exp(2), (np.exp(6) - np.exp(4)) ** 0.5),
        ("Geometric(0.5)", "2^t", None, None),
        ("Poisson(1)", "exp(t^2 / 1000)", None, None),
        ("Beta(3, 2.05)", "1 / (1 - t)", 4.05 / 1.05, stats.betaprime(3, 2.05).std()),
        ("Gamma(3, 2.02)", "exp(t)", (2.02 / 1.02) ** 3, (101**3 - (2.02 / 1.02) ** 6) ** 0.5),
    ],
)
def test_a_query_is_exact_and_right_or_else_drawn(law, query, mean, sd):
    row = run(f"t ~ {law}", query).summary()[query]
    hard = law in ("Geometric(0.5)", "Poisson(1)", "Poisson(2)", "Beta(3, 2.05)", "Gamma(3, 2.02)")
    assert row["mcse"] == 0 or hard
    if row["mcse"] == 0:
        assert [row["mean"], row["sd"], row["mcse"]] == near([mean, sd, 0], 1e-6)


def test_data_near_a_billion_keep_six_digits():
    y, x = 1e9 + Y, 1e9 + X[:, 1]
    exact = [Fraction(value) for value in y], [Fraction(value) for value in x]
    dy, dx = ([value - sum(column) / 8 for value in column] for column in exact)
    yy, xy, xx = (float(sum(a * b for a, b in zip(*pair))) for pair in ((dy, dy), (dx, dy), (dx, dx)))
    summary = run("m ~ Flat(); v ~ LogFlat(); y ~ N(m, var = v)", y=y).summary()
    assert summary["m"]["sd"] == pytest.approx((yy / 8 / 5) ** 0.5, 1e-6)
    summary = run("v ~ IG(2, 1); m ~ N(1e9, var = v); y ~ N(m, var = v)", y=y).summary()
    scale = 1 + (yy + 8 / 9 * float(sum(exact[0]) / 8 - 10**9) ** 2) / 2
    assert summary["m"]["sd"] == pytest.approx((scale / 5 / 9) ** 0.5, 1e-6)
    for line in ("a ~ Flat(); b[1:1] ~ Flat(); m = a + b[1] * x", "b[1:2] ~ Flat(); m = X @ b"):
        design = np.column_stack([x, np.ones(8)])
        summary = run(f"{line}; v ~ LogFlat(); y ~ N(m, var = v)", y=y, x=x, X=design).summary()
        assert summary["b[1]"]["sd"] == pytest.approx(((yy - xy**2 / xx) / 4 / xx) ** 0.5, 1e-6)


def test_hardy_weinberg_proportions_count_alleles():
    text = "p ~ Beta(1, 1); y ~ Multinomial(40, [p^2, 2 * p * (1 - p), (1 - p)^2])"
    posterior = ppl.compile(text, {"y": [5, 20, 15]}).run()
    evidence = integrate.quad(
        lambda p: stats.multinomial.pmf([5, 20, 15], 40, stats.binom.pmf([2, 1, 0], 2, p)), 0, 1
    )
    assert posterior.summary()["p"]["distribution"] == "Beta(31, 51)"
    assert posterior.log_evidence == pytest.approx(np.log(evidence[0]))


def test_the_exponent_of_a_power_law_on_the_unit_interval():
    posterior = ppl.compile("a ~ Gamma(2, 3); y ~ Beta(a, 1)", {"y": [0.2, 0.5]}).run()
    evidence = integrate.quad(
        lambda a: stats.gamma.pdf(a, 2, scale=1 / 3) * stats.beta.pdf([0.2, 0.5], a, 1).prod(), 0, 50
    )
    assert posterior.exact and posterior.summary()["a"]["mean"] == pytest.approx(4 / (3 - np.log(0.1)))
    assert posterior.log_evidence == pytest.approx(np.log(evidence[0]))
