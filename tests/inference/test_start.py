"""Starting values where constraints tie whole numbers together."""

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.compiler.planner import make_plan
from ppl.infer.start import Starter
from ppl.ir.evaluate import Evaluator
from ppl.model.graph import log_density

COUNTS = """keep ~ Beta(1, 1)
    for i in 1:R {
        n[i, 1] ~ Poisson(5 * size)
        for t in 2:T {
            old[i, t] ~ Bin(n[i, t - 1], keep); new[i, t] ~ Poisson(1.5 * size); n[i, t] = old[i, t] + new[i, t]
        }
        for t in 1:T { y[i, t] ~ Bin(n[i, t], 0.7) }
    }"""
DEATHS = """keep ~ Beta(1, 1)
    for i in 1:R {
        n[i, 1] ~ Poisson(5 * size)
        for t in 2:T {
            dead[i, t] ~ Bin(n[i, t - 1], 1 - keep); new[i, t] ~ Poisson(1.5 * size)
            n[i, t] = n[i, t - 1] - dead[i, t] + new[i, t]
        }
        for t in 1:T { y[i, t] ~ Bin(n[i, t], 0.7) }
    }"""
DECLINE = """keep ~ Beta(1, 1)
    for i in 1:R {
        n[i, 1] ~ Poisson(5 * size)
        for t in 2:T { n[i, t] ~ Bin(n[i, t - 1], keep) }
        for t in 1:T { y[i, t] ~ Bin(n[i, t], 0.7) }
    }"""
HISTORIES = """stay ~ Uniform(0, 1)
    for i in 1:R {
        here[i, 1] ~ Bernoulli(0.3)
        for t in 2:T { here[i, t] ~ Bernoulli(stay * here[i, t - 1] + 0.3 * prod(1 - here[i, 1:(t - 1)])) }
        for t in 1:T { y[i, t] ~ Bernoulli(0.6 * here[i, t]) }
    }"""
TOTALS = """r ~ Gamma(1, 1); for i in 1:R { for t in 1:T { n[i, t] ~ Poisson(r); y[i, t] ~ Bin(n[i, t], 0.7) }
    total[i] ~ Exactly(sum(n[i, :])) }"""


def counts(sites, occasions, size=1):
    y = np.random.default_rng(0).poisson(4 * size, (sites, occasions))
    return {"R": sites, "T": occasions, "size": size, "y": y}


def captures(animals, occasions):
    return {
        "R": animals,
        "T": occasions,
        "y": np.random.default_rng(0).binomial(1, 0.25, (animals, occasions)),
    }


CASES = {
    "open population": (COUNTS, counts(200, 10)),
    "thousands": (COUNTS, counts(10, 6, 1000)),
    "one long series": (COUNTS, counts(1, 200)),
    "a recurrence": (DEATHS, counts(30, 10)),
    "no recruits": (DECLINE, counts(50, 10, 20)),
    "histories": (HISTORIES, captures(200, 10)),
    "totals": (TOTALS, counts(30, 6) | {"total": counts(30, 6)["y"].sum(axis=1) + 1}),
}


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=pytest.mark.slow) if c == "histories" else c for c in CASES]
)
def test_a_start_is_found(case):
    (problem,) = make_plan(ppl.compile(*CASES[case]).bound).sampled
    density = log_density(problem.terms)

    def score(point):
        return Evaluator({variable: value[None] for variable, value in point.items()}).array(density).item()

    assert np.isfinite(score(Starter(problem).find(np.random.default_rng(1), score)))


def test_the_search_keeps_the_values_that_were_given():
    (problem,) = make_plan(ppl.compile(COUNTS, counts(20, 5)).bound).sampled
    density, first = log_density(problem.terms), next(u.variable for u in problem.unknowns if u.name == "old")

    def score(point):
        return Evaluator({variable: value[None] for variable, value in point.items()}).array(density).item()

    point = Starter(problem).find(np.random.default_rng(1), score, {first: np.full(first.shape, 30.0)})
    assert np.isfinite(score(point)) and (point[first] == 30).all()


def test_open_population_counts_agree_with_the_forward_algorithm():
    data, n, grid = counts(12, 4), np.arange(45), np.linspace(0.005, 0.995, 100)

    def likelihood(keep):
        step = stats.binom.pmf(n, n[:, None], keep) @ stats.poisson.pmf(n - n[:, None], 1.5)
        seen = stats.binom.pmf(data["y"].T[..., None], n, 0.7)
        forward = stats.poisson.pmf(n, 5) * seen[0]
        for occasion in seen[1:]:
            forward = forward @ step * occasion
        return forward.sum(axis=1).prod()

    summary = ppl.compile(COUNTS, data).run(seed=1).summary()
    row = list(summary.names).index("keep")
    assert (
        abs(summary.mean[row] - np.average(grid, weights=list(map(likelihood, grid)))) < 4 * summary.mcse[row]
    )
