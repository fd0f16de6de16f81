"""Summaries of draws against ArviZ, NumPy and closed forms."""

import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
from scipy import signal, stats

from ppl.results.diagnostics import summarise_draws
from ppl.results.ranks import normal_scores, sort_rows
from ppl.results.summary import FIGURES

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import arviz

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:ppl", "error::RuntimeWarning:numpy")


def autoregressive(correlation, shape=(4, 1000), seed=1):
    noise = np.random.default_rng(seed).normal(size=shape)
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=1)


def summarise(draws, **options):
    return summarise_draws(["x"], np.asarray(draws)[:, :, None], **options)


SERIES = {
    "independent": autoregressive(0),
    "antithetic": autoregressive(-0.6),
    "correlated": autoregressive(0.9),
    "very slow": autoregressive(0.998),
    "shifted chain": autoregressive(0.3) + np.array([[0], [0], [0], [1]]),
    "wide chain": autoregressive(0.3) * np.array([[1], [1], [1], [3]]),
    "heavy tails": autoregressive(0.5) / autoregressive(0.5, seed=2),
    "counts": np.floor(np.exp(1 + autoregressive(0.7))),
    "rejections": autoregressive(0.5, (4, 250)).repeat(4, axis=1),
    "far from zero": 1e9 + autoregressive(0.5),
    "odd length": autoregressive(0.5, (3, 333)),
    "short": autoregressive(0.2, (2, 20)),
}


@pytest.mark.parametrize("name", SERIES)
def test_agrees_with_arviz_and_numpy(name):
    draws = SERIES[name]
    row = summarise(draws, interval=0.9)["x"]
    assert row["r_hat"] == pytest.approx(float(arviz.rhat(draws)), rel=1e-4)
    assert row["ess_bulk"] == pytest.approx(float(arviz.ess(draws, method="bulk")), rel=2e-3)
    assert row["ess_tail"] == pytest.approx(
        float(arviz.ess(draws, method="tail", prob=(0.05, 0.95))), rel=2e-3
    )
    assert row["mcse"] == pytest.approx(np.asarray(arviz.mcse(draws, method="mean")).item(), rel=2e-3)
    assert row["mean"] == pytest.approx(draws.mean(), rel=1e-12)
    assert row["sd"] == pytest.approx(draws.std(ddof=1), rel=1e-9)
    expected = np.quantile(draws, [0.05, 0.5, 0.95])
    assert [row["lower"], row["median"], row["upper"]] == pytest.approx(expected, rel=1e-12)


def test_two_valued_draws_agree_with_arviz():
    draws = np.where(autoregressive(0.8) > 0.5, 2.5, -1.0)
    row = summarise(draws)["x"]
    assert row["r_hat"] == pytest.approx(float(arviz.rhat(draws)), rel=1e-5)
    assert row["ess_bulk"] == row["ess_tail"] == pytest.approx(float(arviz.ess(draws)), rel=1e-3)
    assert (row["mean"], row["sd"]) == pytest.approx((draws.mean(), draws.std(ddof=1)))
    assert (row["lower"], row["upper"], row["mode"]) == (-1, 2.5, -1)


def test_scores_are_exact_for_ties_neighbouring_floats_and_infinities():
    rng = np.random.default_rng(1)
    values = np.array(
        [1 + rng.integers(50, size=300) * 2.0**-52, rng.choice([-np.inf, -0.0, 0.0, 1, np.inf], size=300)]
    )
    expected = stats.norm.ppf((stats.rankdata(values, axis=1) - 3 / 8) / 300.25)
    assert normal_scores(*sort_rows(values)) == pytest.approx(expected, abs=1e-6)


def test_an_element_does_not_depend_on_its_neighbours():
    draws = autoregressive(0.5, (4, 1000, 620))
    draws[:, :, ::3] = draws[:, :, ::3] > 0
    draws[:, :, 1::7] = np.round(draws[:, :, 1::7])
    draws[0, :5, 2::50] = np.nan
    untouched = draws.copy()
    together = summarise_draws([f"x[{i}]" for i in range(620)], draws)
    np.testing.assert_array_equal(draws, untouched)
    for element in (0, 1, 2, 49, 50, 499, 500, 502, 619):
        alone = summarise(draws[:, :, element])
        for figure in (*FIGURES, "histogram"):
            np.testing.assert_allclose(getattr(together, figure)[element], getattr(alone, figure)[0], 1e-4)


def test_highest_density_interval():
    draws = np.exp(autoregressive(0))
    row = summarise(draws, interval=0.9, hdi=True)["x"]
    assert [row["lower"], row["upper"]] == pytest.approx(arviz.hdi(draws.ravel(), 0.9))


def test_constant():
    row = summarise(np.full((4, 100), 0.1))["x"]
    assert (row["mean"], row["sd"], row["mcse"], row["lower"], row["upper"]) == (0.1, 0, 0, 0.1, 0.1)
    assert row["ess_bulk"] is row["ess_tail"] is row["r_hat"] is None


@pytest.mark.parametrize("stuck_at", [[0, 0, 0, 1], [0.1, 0.2, 0.3, 0.7]])
def test_chains_stuck_apart(stuck_at):
    summary = summarise(np.repeat(np.array(stuck_at)[:, None], 777, axis=1))
    assert summary.r_hat[0] == np.inf
    assert summary.ess_bulk[0] < 10


def test_one_chain_is_compared_with_itself():
    draws = autoregressive(0.5, (1, 2000))
    assert summarise(draws).ess_bulk[0] == pytest.approx(float(arviz.ess(draws)), rel=1e-3)
    assert summarise(draws + np.linspace(0, 5, 2000)).r_hat[0] > 1.3


def test_missing_draws_are_left_out():
    draws = autoregressive(0)
    draws[draws < -1] = np.nan
    draws[3] = np.nan
    row = summarise(draws)["x"]
    expected = np.nanmean(draws), np.nanstd(draws, ddof=1), np.nanmedian(draws)
    assert (row["mean"], row["sd"], row["median"]) == pytest.approx(expected)
    assert row["mcse"] == pytest.approx(stats.sem(draws, axis=None, nan_policy="omit"), rel=0.15)
    assert set(summarise(np.full((2, 10), np.nan))["x"].values()) == {None}


def test_infinite_draws_keep_their_ranks():
    draws = autoregressive(0.5)
    summary = summarise(np.where(draws > 1.5, np.inf, draws))
    assert summary.mean[0] == summary.upper[0] == np.inf
    assert summary.median[0] == pytest.approx(np.median(draws))
    assert summary.ess_bulk[0] == pytest.approx(float(arviz.ess(np.minimum(draws, 1.5))), rel=1e-3)


@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_extreme_scales(scale):
    plain, scaled = summarise(SERIES["correlated"]), summarise(SERIES["correlated"] * scale)
    assert (scaled.sd[0] / scale, scaled.mcse[0] / scale) == pytest.approx((plain.sd[0], plain.mcse[0]), 1e-4)


@pytest.mark.parametrize("chains", [1, 3])
@pytest.mark.parametrize("length", [0, 1, 2, 3, 4, 5, 9])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("hdi", [False, True])
def test_awkward_draws_stay_within_their_range(chains, length, weighted, hdi):
    rng = np.random.default_rng(length)
    pools = [[0, 1], [0.1, 0.2, 7], [np.nan, 1, 2], [np.inf], [-np.inf, np.inf, 0], [1e308, -1e308, 5e-324]]
    draws = np.stack([rng.choice(pool, size=(chains, length)) for pool in pools * 5], axis=2)
    log_weights = rng.choice([0, -1, -np.inf], size=(chains, length)) if weighted else None
    summary = summarise_draws(list(map(str, range(30))), draws, 0.95, hdi, log_weights)
    assert not (summary.lower > summary.upper).any()
    assert not (summary.upper > np.fmax.reduce(draws, axis=(0, 1), initial=-np.inf)).any()
    assert length >= 4 or np.isnan(summary.r_hat).all()
    assert str(summary)


def test_histogram_gives_each_small_integer_a_bin():
    summary = summarise(np.repeat([3, 4, 6], [100, 400, 200])[None])
    assert summary.histogram[0].tolist() == [0.25, 1, 0, 0.5, 0, 0, 0, 0, 0, 0]
    assert summary.mode[0] == 4


def test_histogram_shows_the_body_of_a_heavy_tail():
    heights = summarise(np.random.default_rng(1).standard_cauchy((4, 1000))).histogram[0]
    assert heights.argmax() in (4, 5)
    assert heights.min() > 0.01


@pytest.mark.parametrize("hdi", [False, True])
def test_importance_sample_recovers_its_target(hdi):
    target, proposal = stats.norm(1, 0.5), stats.norm(0, 2)
    draws = proposal.rvs((4, 20000), random_state=1)
    row = summarise(draws, hdi=hdi, log_weights=target.logpdf(draws) - proposal.logpdf(draws) - 900)["x"]
    assert (row["mean"], row["sd"], row["median"]) == pytest.approx((1, 0.5, 1), abs=0.01)
    assert (row["lower"], row["upper"]) == pytest.approx(target.interval(0.95), abs=0.04)

    def weighted_expectation(function):
        return target.expect(lambda x: function(x) * target.pdf(x) / proposal.pdf(x), lb=-5, ub=7)

    assert row["mcse"] ** 2 * 80000 == pytest.approx(weighted_expectation(lambda x: (x - 1) ** 2), rel=0.05)
    assert row["ess_bulk"] == pytest.approx(80000 / weighted_expectation(lambda x: 1), rel=0.03)
    assert row["r_hat"] is row["ess_tail"] is None


def test_missing_and_weightless_draws_do_not_count():
    log_weights = np.array([[0, np.log(3), 0, -np.inf]])
    row = summarise([[1, 2, np.nan, np.inf]], log_weights=log_weights)["x"]
    assert (row["mean"], row["upper"], row["mode"], row["ess_bulk"]) == pytest.approx((1.75, 2, 2, 1.6))


def test_memory_is_bounded():
    draws = np.random.default_rng(1).normal(size=(4, 50000, 12)).cumsum(axis=1)
    tracemalloc.start()
    summarise_draws(list("abcdefghijkl"), draws)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 60e6


def test_slow_libraries_are_not_imported():
    script = (
        "import sys, ppl.results.diagnostics, ppl.report.table, ppl.results.convergence;"
        "assert not {'scipy.stats', 'scipy.fft', 'pandas', 'arviz'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
