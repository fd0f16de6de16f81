"""The classic samplers and approximations, chain diagnostics, and finite Markov chains."""

import numpy as np
import pytest
from scipy import integrate, signal, stats

import ppl
from ppl.resources import models_folder
from ppl.results import stationarity

COIN = ppl.compile("theta ~ Beta(2, 3); y ~ Bin(10, theta)", {"y": 7})
LINKAGE = ppl.load(models_folder() / "linkage.ppl")


def linkage(theta):
    return stats.multinomial.pmf(
        [125, 18, 20, 34], 197, np.array([2 + theta, 1 - theta, 1 - theta, theta]) / 4
    )


def codes(posterior):
    return [warning.code for warning in posterior.warnings]


@pytest.fixture(scope="module")
def truth():
    evidence, first = (
        integrate.quad(lambda t, k=k: t**k * linkage(t), 0, 1, points=[0.6])[0] for k in (0, 1)
    )
    return np.log(evidence), first / evidence


@pytest.mark.parametrize(
    ("method", "proposal"),
    [("grid", None), ("rejection", None)]
    + [(m, "theta ~ Beta(6, 4)") for m in ("rejection", "importance", "mh")],
)
def test_posterior_and_evidence_match_quadrature(truth, method, proposal):
    result = LINKAGE.run(method, proposal=proposal, seed=1).to_dict()
    row = result["variables"]["theta"]
    assert abs(row["mean"] - truth[1]) < 4 * row["mcse"] and not result["warnings"]
    if method != "mh":
        assert abs(result["log_evidence"] - truth[0]) < 4 * (result["log_evidence_error"] or 1e-6)


def test_laplace_is_the_normal_at_the_mode_of_the_logit():
    posterior = COIN.run("laplace", seed=1)
    sd = (15 * 0.6 * 0.4) ** -0.5
    assert stats.kstest(posterior["logit(theta)"].ravel(), stats.norm(np.log(1.5), sd).cdf).statistic < 1e-3
    peak = stats.beta.logpdf(0.6, 2, 3) + stats.binom.logpmf(7, 10, 0.6) + np.log(0.24)
    assert posterior.log_evidence == pytest.approx(peak + np.log(sd * np.sqrt(2 * np.pi)), abs=1e-6)
    peaks = ppl.compile("x ~ Normal(0, 3); y ~ Normal(x^2, 0.3)", {"y": 2})
    assert "poor-approximation" in codes(peaks.run("laplace", init=[{"x": 1}, {"x": -1}], seed=1))


def test_a_grid_over_whole_numbers_and_a_probability():
    model = ppl.compile("n ~ Poisson(20); p ~ Beta(2, 2); y ~ Bin(n, p)", {"y": 6})
    posterior, n = model.run("grid", seed=1, without="conjugate"), np.arange(6, 100)
    joint = stats.poisson.pmf(n, 20) * stats.betabinom.pmf(6, n, 2, 2)
    assert posterior.log_evidence == pytest.approx(np.log(joint.sum()), abs=1e-4)
    assert abs(posterior["n"].mean() - n @ joint / joint.sum()) < 4 * posterior.summary()["n"]["mcse"]


def test_the_envelope():
    (figures,) = COIN.run("rejection", seed=1).to_dict()["diagnostics"]
    top, evidence = stats.binom.pmf(7, 10, 0.7), stats.betabinom.pmf(7, 10, 2, 3)
    assert figures["envelope"] == pytest.approx(top)
    assert figures["acceptance_rate"] == pytest.approx(evidence / top, abs=4 * (0.21 / 20_000) ** 0.5)
    assert codes(COIN.run("rejection", envelope=0.9 * top, seed=1)) == ["envelope-violated"]
    with pytest.raises(ppl.PplError, match="tails"):
        ppl.compile("x ~ Cauchy(0, 1)").run("rejection", proposal="x ~ Normal(0, 3)", seed=1)


def test_proposals_that_are_too_wide_too_narrow_or_wrong():
    row = COIN.run("importance", proposal="theta ~ Normal(0.6, 0.5)", seed=1).summary()["theta"]
    assert abs(row["mean"] - 0.6) < 4 * row["mcse"]
    assert "narrow-proposal" in codes(COIN.run("importance", proposal="theta ~ Uniform(0.5, 1)", seed=1))
    for proposal in ("phi ~ Beta(1, 1)", "theta ~ Poisson(1)", "theta[1:2] ~ Beta(1, 1)", "theta ~ Flat()"):
        with pytest.raises(ppl.PplError, match="bad-proposal"):
            COIN.run("mh", proposal=proposal)


@pytest.mark.parametrize(
    ("text", "peer"),
    [
        ("Gamma(0.5, 2)", stats.gamma(0.5, scale=0.5)),
        ("Truncated(Normal(0, 1), lower = 3)", stats.truncnorm(3, np.inf)),
    ],
)
def test_inversion(text, peer):
    assert (
        stats.kstest(ppl.compile(f"x ~ {text}").run("inversion", seed=1)["x"].ravel(), peer.cdf).pvalue
        > 0.001
    )


def test_monte_carlo_integration():
    row = (
        ppl.compile("u[1:2] ~ Uniform(0, 1); area = 4 * (sum(u^2) < 1)")
        .run("inversion", seed=1)
        .summary()["area"]
    )
    assert abs(row["mean"] - np.pi) < 4 * row["mcse"]
    assert row["mcse"] == pytest.approx((np.pi * (4 - np.pi) / 4000) ** 0.5, rel=0.15)
    row = ppl.load(models_folder() / "monte_carlo.ppl").run("inversion", seed=1).summary()["lasts"]
    assert abs(row["mean"] - (40 / 50) ** 7) < 4 * row["mcse"]  # the Laplace transform of a Gamma(7, 40)
    counts = ppl.compile("k ~ Poisson(3)").run("inversion", seed=1)["k"]
    assert (counts == counts.round()).all() and abs(counts.mean() - 3) < 4 * (3 / 4000) ** 0.5


def test_change_of_variables():
    posterior, at = ppl.compile("x ~ Normal(1, 2); u ~ Uniform(0, 1)").run(), np.array([-1, 0.3, 4])
    assert posterior.density("exp(x)")(at) == pytest.approx(stats.lognorm.pdf(at, 2, scale=np.e))
    assert posterior.density("exp(x)").formulas[1:] == ["x = log(y)", "p(y) = p[x](log(y)) · 1 / y"]
    assert posterior.density("-log(u) / 2")(at) == pytest.approx(stats.expon.pdf(at, scale=0.5))
    assert posterior.density("logit(u)")(at) == pytest.approx(stats.logistic.pdf(at))
    for text in ("x^2", "x + u", "x > 0"):
        with pytest.raises(ppl.PplError, match="invertible"):
            posterior.density(text)


@pytest.mark.parametrize("step", [0.1, 2.4, 50])
def test_a_fixed_step_has_the_known_acceptance_rate(step):
    """For a standard normal it is (2/π) atan(2/step)."""
    result = ppl.compile("x ~ Normal(0, 1)").run("mh", step_size=step, draws=5000, seed=1).to_dict()
    assert result["diagnostics"][0]["acceptance_rate"] == pytest.approx(
        2 / np.pi * np.arctan(2 / step), abs=0.015
    )


def test_each_chain_starts_where_it_is_told_and_geweke_notices():
    starts = [{"x": -10}, {"x": 10}]
    posterior = ppl.compile("x ~ Normal(0, 1)").run("mh", step_size=0.1, warmup=0, init=starts, seed=1)
    assert posterior["x"][:, 0] == pytest.approx([-10, 10, -10, 10], abs=0.5)
    assert (posterior.geweke("x") * [-1, 1, -1, 1] > 2).all()
    for start in ({"theta": 1.5}, {"y": 3}, {"theta": [0.1, 0.2]}):
        with pytest.raises(ppl.PplError, match="bad-init"):
            COIN.run("mh", init=start)


def test_geweke_is_standard_normal_on_a_settled_chain():
    draws = signal.lfilter([1], [1, -0.7], np.random.default_rng(1).normal(size=(400, 5100)))[:, 100:]
    assert stats.kstest(stationarity.geweke(draws), "norm").pvalue > 0.001
    assert stationarity.autocorrelation(draws, 3).mean(axis=0) == pytest.approx(
        0.7 ** np.arange(4), abs=0.005
    )


def test_finite_chains():
    cycle = ppl.MarkovChain(np.roll(np.eye(3), 1, axis=1))
    assert (cycle.irreducible, cycle.period, cycle.detailed_balance) == (True, 3, False)
    assert cycle.after(10**15, 1).tolist() == [0, 1, 0]
    walk = ppl.MarkovChain([[0, 1, 0], [0.25, 0, 0.75], [0, 1, 0]])
    assert (walk.period, walk.detailed_balance) == (2, True)
    assert walk.stationary == pytest.approx([0.125, 0.5, 0.375])
    assert walk.after(5) == pytest.approx(np.linalg.matrix_power(walk.matrix, 5))
    assert ppl.MarkovChain([[0, 1, 0], [0.5, 0, 0.5], [1, 0, 0]]).period == 1  # cycles of 2 and of 3
    ruin = ppl.MarkovChain([[1, 0, 0], [0.5, 0, 0.5], [0, 0, 1]])
    assert (ruin.irreducible, ruin.period, ruin.stationary) == (False, None, None)
    assert [own["closed"] for own in ruin.to_dict()["classes"]] == [True, False, True]
    with pytest.raises(ppl.PplError, match="transpose"):
        ppl.MarkovChain([[0.9, 0.5], [0.1, 0.5]])


def test_a_fitted_chain():
    text = (
        "for s in levels(x) { A[s, levels(x)] ~ Dirichlet(1) }; for t in 2:6 { x[t] ~ Cat(A[x[t - 1], :]) }"
    )
    model = ppl.compile(text, {"x": list("aababa")})
    assert model.markov().states == ["a", "b"]
    assert model.markov().matrix == pytest.approx(np.array([[2 / 5, 3 / 5], [3 / 4, 1 / 4]]))
    assert model.markov("A", method="mle").stationary == pytest.approx([0.6, 0.4], abs=1e-6)
