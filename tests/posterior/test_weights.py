"""Diagnostics of importance weights against ArviZ and closed forms."""

import warnings

import numpy as np
import pytest
from scipy import stats

from ppl.results.weights import log_mean_weight, pareto_k, weight_ess

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import arviz

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:ppl", "error::RuntimeWarning:numpy")


def arviz_pareto_k(log_weights):
    if arviz.__version__.startswith("0."):
        return float(arviz.psislw(log_weights)[1])
    from arviz_stats.base import array_stats

    # From 1.0 it takes log likelihoods, and negates them.
    return float(array_stats.psislw(-log_weights)[1])


@pytest.mark.parametrize("shape", [-0.3, 0.2, 0.7, 1.5])
@pytest.mark.parametrize("count", [100, 10000])
def test_pareto_k_agrees_with_arviz(shape, count):
    log_weights = np.log(stats.genpareto(shape).rvs(count, random_state=1))
    assert pareto_k(log_weights.reshape(4, -1) - 800) == pytest.approx(arviz_pareto_k(log_weights), abs=1e-6)


def test_impossible_draws_do_not_change_pareto_k():
    log_weights = np.random.default_rng(1).normal(size=200)
    assert pareto_k(np.append(log_weights, np.full(9800, -np.inf))) == pytest.approx(pareto_k(log_weights))


@pytest.mark.parametrize(
    "values", [[0], [0, 1e-14, 2e-14], [0, -1, -5], [0] + [-np.inf] * 99, [0] + [-1] * 999]
)
def test_weights_with_few_values_have_no_tail(values):
    assert pareto_k(np.random.default_rng(1).choice(values, size=4000).astype(float)) < 0.5


@pytest.mark.parametrize("rest", [-np.inf, -1000, -30])
def test_collapsed_weights_are_flagged(rest):
    assert pareto_k(np.append([0, -1], np.full(1000, rest))) > 1
    assert pareto_k(np.random.default_rng(1).normal(0, 500, size=4000)) > 1


def test_weight_ess():
    assert weight_ess(np.log([1, 2, 3]) + 1000) == pytest.approx(36 / 14)
    assert weight_ess(np.array([0, 0, -np.inf, np.nan])) == 2
    assert weight_ess(np.full(3, -np.inf)) == 0


def test_log_mean_weight_of_lognormal_weights():
    estimate, error = log_mean_weight(np.random.default_rng(1).normal(-1000, 0.5, size=(4, 10000)))
    assert error == pytest.approx(np.sqrt(np.expm1(0.25) / 40000), rel=0.03)
    assert estimate == pytest.approx(-1000 + 0.125, abs=4 * error)


def test_log_mean_weight_counts_impossible_draws():
    assert log_mean_weight(np.array([0, -np.inf]))[0] == pytest.approx(np.log(0.5))
    assert log_mean_weight(np.full(5, -np.inf))[0] == -np.inf
    assert log_mean_weight(np.full(5, 3.0)) == (3, 0)
