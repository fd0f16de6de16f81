"""The default settings on random models with known posteriors, and the checks of that measure itself."""

import os
from collections import Counter

import numpy as np
import pytest
from scipy import integrate, stats

from tests.reliability import laws
from tests.reliability.generate import case, form
from tests.reliability.grid import Continuous, Grid
from tests.reliability.harness import DRAWS, assess, line, trials
from tests.reliability.templates import TEMPLATES

CASES = 500


@pytest.mark.slow
def test_the_defaults_give_a_right_answer_or_say_that_they_cannot():
    judged = list(trials(range(CASES), workers=os.cpu_count()))
    tally = Counter(judgement.verdict for _, judgement in judged)
    report = "\n".join(line(own, judgement) for own, judgement in judged if judgement.verdict != "right")
    assert tally["wrong"] == 0, report
    assert tally["warned"] + tally["refused"] <= 0.02 * CASES, report
    assert tally["false alarm"] <= 0.01 * CASES, report


@pytest.mark.parametrize(
    "number", [k if k < 5 else pytest.param(k, marks=pytest.mark.slow) for k in range(100)]
)
def test_a_finer_grid_moves_the_truth_by_under_half_a_monte_carlo_error(number):
    coarse, fine = case(number), case(number, fineness=1.7)
    assert (coarse.text, coarse.data, coarse.queries) == (fine.text, fine.data, fine.queries)
    assert coarse.truth != fine.truth
    for query, (mean, sd) in fine.truth.items():
        assert abs(coarse.truth[query][0] - mean) < 0.5 * sd / np.sqrt(DRAWS), query


def test_the_first_hundred_cases_have_every_form():
    assert {form(number) for number in range(100)} == set(TEMPLATES)


def test_the_grid_weighs_two_narrow_modes_far_out_in_the_prior():
    centres, sd, prior = np.array([-30, 31]), 0.05, stats.norm(0, 10)
    grid = Grid(
        [Continuous(prior)], lambda x: np.logaddexp(*(stats.norm.logpdf(x, own, sd) for own in centres))
    )
    weights = stats.norm.pdf(centres, 0, np.hypot(10, sd))
    assert grid.marginal(lambda x: x).above(0) == pytest.approx(weights[1] / weights.sum(), abs=1e-3)


@pytest.mark.parametrize("law", [laws.NORMAL, laws.CAUCHY, *laws.NOT_NORMAL], ids=lambda law: law.opening)
def test_the_laws_agree_with_scipy(law):
    z = np.array([-9, -1.3, 0, 0.4, 6])
    assert law.log(2 * z, 2) == pytest.approx(law.scipy.logpdf(z) - np.log(2))
    assert law.cdf(z) == pytest.approx(law.scipy.cdf(z))
    sums = integrate.quad_vec(
        lambda u: law.scipy.pdf(z - u) * stats.logistic.pdf(u, 0, 0.5), -40, 40, epsrel=1e-5
    )
    assert laws.convolution(law, laws.LOGISTIC, 0.5, 1)(z) == pytest.approx(np.log(sums[0]), abs=0.01)


@pytest.mark.parametrize(
    ("mean", "ess", "codes", "reliable", "verdict"),
    [
        (0.53, 4000, [], True, "right"),
        (0.55, 4000, [], True, "wrong"),
        (0.55, None, [], True, "wrong"),
        (0.53, 10**6, [], True, "right"),
        (0.62, 4, [], True, "right"),
        (0.63, 4, [], True, "wrong"),
        (None, 4000, [], True, "wrong"),
        (0.9, 4000, ["prior-conflict"], True, "wrong"),
        (0.9, 4000, ["high-r-hat"], True, "warned"),
        (0.9, 4000, [], False, "warned"),
        (0.5, 4000, ["divergences"], True, "false alarm"),
    ],
)
def test_verdicts(mean, ess, codes, reliable, verdict):
    result = {"variables": {"x > 0": {"mean": mean, "ess_bulk": ess}}, "plan": [], "reliable": reliable}
    result["warnings"] = [{"code": code} for code in codes]
    assert assess({"x > 0": (0.5, 0.5)}, result).verdict == verdict
