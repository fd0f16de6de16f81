"""PSIS on correlated draws, against ArviZ and the formulas of Vehtari, Simpson, Gelman, Yao and Gabry (2024)."""

import math

import numpy as np
import pytest
from arviz_stats.base.array import array_stats
from scipy import signal, special, stats

import ppl
from ppl.results.diagnostics import relative_efficiency
from ppl.results.weights import pareto_k

Y = np.array([0.3, 1.2, -0.4, 2.0, 0.9, 3.5])


def test_relative_efficiency_of_an_autoregression():
    """It is (1 − ρ) / (1 + ρ). A constant has none, and counts as independent."""
    noise = np.random.default_rng(0).normal(size=(4, 20_000))
    series = [signal.lfilter([1], [1, -rho], noise) for rho in (0, 0.8, -0.3)]
    found = relative_efficiency(np.stack([*series, np.ones(noise.shape)], axis=2))
    assert found == pytest.approx([1, 0.2 / 1.8, 1.3 / 0.7, 1], rel=0.1)


def test_the_tail_grows_as_efficiency_falls():
    logs = np.random.default_rng(0).normal(0, 2, 3600)  # the tail is a whole number, 3 √(3600 / 0.25)
    assert pareto_k(logs, 0.25) == pytest.approx(array_stats.psislw(-logs, 0.25)[1], abs=1e-6)
    assert pareto_k(logs, 0.25) != pytest.approx(pareto_k(logs), abs=1e-3)


def test_a_random_walk_s_draws():
    posterior = ppl.compile("m ~ Normal(0, 5); y ~ Normal(m, 1)", {"y": Y}).run("mh", seed=1)
    found = ppl.compare(posterior, loo="psis", refits=0, seed=1).models[0]
    for row, y in enumerate(Y):
        logs = stats.norm.logpdf(y, posterior["m"])
        r_eff = array_stats.ess(np.exp(logs), method="mean") / logs.size
        log_weights, k = array_stats.psislw(logs.ravel(), r_eff)
        assert r_eff < 0.5 and found["pareto_k"][row] == pytest.approx(k, abs=1e-6)
        assert found["pointwise"][row] == pytest.approx(special.logsumexp(log_weights + logs.ravel()))
        assert found["n_eff"][row] == pytest.approx(r_eff / np.exp(2 * log_weights).sum(), rel=1e-3)


def test_the_error_allows_for_autocorrelation():
    """For one observation, Var = Σ w² (p − p̄)² / r_eff, and the error of log p̄ is √Var / p̄."""
    posterior = ppl.compile("m ~ Normal(0, 0.2); y ~ Normal(m, 1)", {"y": [1]}).run("mh", draws=5000, seed=1)
    likelihood = stats.norm.pdf(1, posterior["m"])
    r_eff = array_stats.ess(likelihood, method="mean") / likelihood.size
    weights = 1 / likelihood / (1 / likelihood).sum()
    mean = (weights * likelihood).sum()
    error = math.sqrt((weights**2 * (likelihood - mean) ** 2).sum() / r_eff) / mean
    found = ppl.compare(posterior, loo="psis", seed=1).models[0]
    assert r_eff < 0.5 and found["elpd_loo_error"] == pytest.approx(error, rel=0.1)
