"""Calibration passes for right samplers, and fails for those that are broken on purpose."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.random import SeedSequence

import ppl
from ppl.compiler import coordinates
from ppl.infer.settings import Settings
from ppl.infer.tasks import Runner
from ppl.workflow.criticise.calibrate import LOG_LIKELIHOOD, MAX_RANK, calibrate, uniformity
from ppl.workflow.fitting import Fitter

HIERARCHY = """
mu ~ Normal(0, 1); tau ~ Gamma(6, 6); a[1:4] ~ Normal(mu, tau); y ~ Normal(a[g], 1)
data { g = [1, 1, 2, 2, 3, 3, 4, 4] }
"""
MEAN = "m ~ Normal(0, 1); y[1:5] ~ Normal(m, 1)"


class Deaf(Fitter):
    """Gives the prior back, so the parameters' ranks are uniform all the same."""

    def plan(self, graph):
        return super().plan(replace(graph, observations=[]))


class CountsThrice(Fitter):
    def plan(self, graph):
        return super().plan(replace(graph, observations=graph.observations * 3))


def faults(fitter):
    own = fitter(settings=Settings(1, MAX_RANK))
    found = calibrate(ppl.compile(MEAN).bound, 80, (), own, SeedSequence(1), Runner())
    return {quantity.name: quantity.fault for quantity in found.quantities}


def test_the_test_has_its_stated_level():
    rng = np.random.default_rng(0)
    p_values = np.array([uniformity(rng.integers(MAX_RANK + 1, size=50))[0] for _ in range(2000)])
    assert abs((p_values < 0.05).mean() - 0.05) < 4.5 * (0.05 * 0.95 / 2000) ** 0.5


def test_only_the_log_likelihood_catches_a_sampler_that_ignores_the_data():
    assert faults(Deaf) == {"m": None, LOG_LIKELIHOOD: "draws too low"}


def test_overconfidence_is_named():
    assert faults(CountsThrice)["m"] == "draws too narrow"


def test_labels_and_ties_are_ranked_fairly():
    text = "z ~ Bernoulli(0.2); p[levels(c)] ~ Dirichlet(1); c ~ Categorical(p); k ~ Poisson(1 + z)"
    found = ppl.compile(text, {"c": ["a", "b", "c"], "k": 1}).calibrate(simulations=40, draws=100, seed=1)
    assert found.passed and not found.warnings
    assert list(found.to_dict()["quantities"]) == ["z", "p[a]", "p[b]", "p[c]", LOG_LIKELIHOOD]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "gibbs", "nuts", "mh", "importance", "smc"])
def test_the_samplers_pass_on_a_hierarchical_model(method):
    simulations = 500 if method in ("auto", "gibbs", "nuts") else 100
    assert ppl.compile(HIERARCHY).calibrate(method, simulations=simulations, seed=1).passed


@pytest.mark.slow
def test_nuts_fails_without_the_jacobian_of_its_transform(monkeypatch):
    right = coordinates._interval_map
    monkeypatch.setattr(coordinates, "_interval_map", lambda *ends: (*right(*ends)[:2], lambda u: 0 * u))
    found = ppl.compile(HIERARCHY.replace("Gamma(6, 6)", "Gamma(3, 3)")).calibrate(
        "nuts", simulations=100, seed=1
    )
    assert not found.passed and found.to_dict()["quantities"]["tau"]["fault"] == "draws too low"
