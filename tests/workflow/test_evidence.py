"""Estimates of the evidence, SMC and variational inference, against quadrature and closed forms."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import ppl

Y = np.array([4.2, 5.9, 3.1, 6.4, 5.0, 4.4, 7.3])


def by_quadrature(density, lower, upper):
    return math.log(integrate.quad(density, lower, upper, epsabs=0, epsrel=1e-9)[0])


def robust():
    return by_quadrature(lambda m: stats.norm.pdf(m, 0, 5) * stats.t.pdf(Y, 3, m).prod(), -5, 15)


def bounded():
    return by_quadrature(lambda top: stats.gamma.pdf(top, 3, scale=2) * top ** -len(Y), Y.max(), 200)


def hierarchical():
    def density(tau):
        return stats.halfnorm.pdf(tau, 0, 2) * stats.multivariate_normal.pdf(
            Y, cov=25 + (1 + tau**2) * np.eye(7)
        )

    return by_quadrature(density, 0, 20)


def trials():
    n, y = np.arange(8, 200), np.array([[5], [8], [6]])
    likelihood = np.log(special.comb(n, y)).sum(axis=0) + special.betaln(4 + 19, 6 + 3 * n - 19)
    return special.logsumexp(stats.poisson.logpmf(n, 12) + likelihood) - special.betaln(4, 6)


CASES = {
    robust: "m ~ N(0, 5); y ~ StudentT(3, m, 1)",
    bounded: "top ~ Gamma(3, 0.5); y ~ Uniform(0, top)",
    hierarchical: "m ~ N(0, 5); tau ~ HalfNormal(2); a[1:7] ~ N(m, tau); y ~ N(a, 1)",
    trials: "n ~ Poisson(12); p ~ Beta(4, 6); k ~ Bin(n, p); data { k = [5, 8, 6] }",
}


@pytest.mark.parametrize("reference", CASES)
def test_each_estimate_is_within_its_own_error(reference):
    model, truth = ppl.compile(CASES[reference], {"y": Y}), reference()
    for method in ("importance", "bridge", "smc"):
        found = model.evidence(method, seed=1)
        assert found.method == method and abs(found.log - truth) < 4.5 * found.error < 0.15
    if reference is trials:
        with pytest.raises(ppl.PplError, match="whole numbers"):
            model.evidence("vi")
    else:
        bound = model.evidence("vi", seed=1)
        assert truth - 0.3 < bound.log < truth + 4.5 * bound.error


@pytest.mark.slow
@pytest.mark.parametrize("method", ["importance", "bridge", "smc"])
def test_the_errors_are_honest(method):
    model, truth = ppl.compile(CASES[hierarchical], {"y": Y}), hierarchical()
    scores = np.array(
        [((e := model.evidence(method, seed=seed)).log - truth) / e.error for seed in range(60)]
    )
    assert abs(scores.mean()) < 4.5 / 60**0.5 and scores.std() < 1 + 4.5 / 120**0.5


def test_a_normal_posterior_is_met_by_full_rank_and_laplace_and_narrowed_by_mean_field():
    x = np.arange(7.0)
    model = ppl.compile("a ~ N(0, 5); b ~ N(0, 5); y ~ N(a + b * x, 1)", {"x": x, "y": Y})
    design = np.column_stack([np.ones(7), x])
    precision = design.T @ design + np.eye(2) / 25
    truth = stats.multivariate_normal.logpdf(Y, cov=25 * design @ design.T + np.eye(7))
    assert model.evidence().log == pytest.approx(truth)
    assert model.evidence("laplace", seed=1).log == pytest.approx(truth, abs=1e-5)
    assert model.evidence("vi", proposal="full-rank", seed=1).log == pytest.approx(truth, abs=1e-4)
    bound, gap = (
        model.evidence("vi", seed=1),
        math.log(precision.diagonal().prod() / np.linalg.det(precision)) / 2,
    )
    assert abs(bound.log - (truth - gap)) < 4.5 * bound.error
    assert model.run("vi", seed=1).summary().sd == pytest.approx(
        precision.diagonal() ** -0.5, rel=4.5 / 8000**0.5
    )


def test_smc_gives_each_of_two_distant_modes_its_share():
    posterior = ppl.compile("m ~ N(1, 3); y ~ N(m^2, 0.2)", {"y": 16}).run("smc", seed=1, query="m > 0")

    def density(m):
        return stats.norm.pdf(m, 1, 3) * stats.norm.pdf(16, m**2, 0.2)

    left, right = by_quadrature(density, -4.5, -3.5), by_quadrature(density, 3.5, 4.5)
    share, figures = posterior.summary()["m > 0"], posterior.to_dict()
    assert abs(share["mean"] - special.expit(right - left)) < 4.5 * share["mcse"] < 0.15
    assert abs(figures["log_evidence"] - np.logaddexp(left, right)) < 4.5 * figures["log_evidence_error"]


def test_an_improper_prior_has_a_posterior_by_smc_but_no_evidence():
    model = ppl.compile("m ~ Flat(); y ~ N(m, 1)", {"y": Y + 1000})
    posterior = model.run("smc", seed=1)
    m = posterior.summary()["m"]
    assert abs(m["mean"] - 1000 - Y.mean()) < 4.5 * m["mcse"] and posterior.log_evidence is None
    with pytest.raises(ppl.PplError, match="improper"):
        model.evidence()


def test_the_harmonic_mean_misses_a_vague_prior_and_says_so():
    model = ppl.compile("m ~ N(0, 1e6); y ~ N(m, 1)", {"y": Y})
    harmonic = model.evidence("harmonic", seed=1)
    assert harmonic.log > model.evidence().log + 10 and harmonic.warnings[0].code == "unreliable"
