"""Warnings come when chains are unhealthy, and only then."""

import numpy as np
import pytest
from scipy import signal

from ppl.results.convergence import convergence_warnings
from ppl.results.diagnostics import summarise_draws
from ppl.results.summary import Summary


def autoregressive(correlation, elements, draws=1000):
    noise = np.random.default_rng(1).normal(size=(4, draws + 200, elements))
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=1)[:, 200:]


def warnings_for(draws, **options):
    names = [f"x[{element + 1}]" for element in range(draws.shape[2])]
    return convergence_warnings(summarise_draws(names, draws, **options), len(draws))


@pytest.mark.parametrize("correlation", [-0.6, 0, 0.5, 0.7])
def test_a_thousand_healthy_elements_give_no_warning(correlation):
    assert warnings_for(autoregressive(correlation, 1000)) == []


def test_rarely_changing_indicators_give_no_warning():
    draws = autoregressive(0.9, 300) > np.linspace(2.2, 4, 300)
    draws[:, :, 0] = True
    draws[2, 100:125, 0] = False
    assert warnings_for(draws) == []


def test_an_indicator_stuck_in_one_chain_is_named():
    draws = np.zeros((4, 1000, 2))
    draws[0, :, 1] = 1
    [warning] = warnings_for(draws, interval=0.3)
    assert "x[2] (stuck at different values)" in warning.cause


def test_one_stray_element_among_many_is_found():
    draws = autoregressive(0.3, 1000)
    draws[0, :, 41] += 0.8
    [warning] = warnings_for(draws)
    assert warning.code == "high-r-hat"
    assert "x[42]" in warning.cause


def test_the_worst_few_are_named_first():
    draws = autoregressive(0, 5)
    draws[0] += [1, 1.2, 3, 1.5, 2]
    [warning] = warnings_for(draws)
    assert warning.cause.index("x[3]") < warning.cause.index("x[5]") < warning.cause.index("x[4]")
    assert "and 2 more" in warning.cause


def test_slow_chains_ask_for_more_draws():
    [warning] = warnings_for(autoregressive(0.88, 1))
    assert warning.code == "low-ess"
    assert "--draws" in warning.fix


def test_too_few_draws():
    assert [warning.code for warning in warnings_for(autoregressive(0, 2, draws=3))] == ["too-few-draws"]


def test_exact_constant_and_weighted_rows_are_passed_over():
    exact = Summary.blank(["theta"])
    exact.mean[:], exact.mcse[:] = 0.6, 0
    assert convergence_warnings(exact, 4) == convergence_warnings(Summary.blank([]), 4) == []
    assert warnings_for(np.ones((4, 100, 1))) == []
    assert warnings_for(autoregressive(0, 1, draws=10), log_weights=np.zeros((4, 10))) == []
