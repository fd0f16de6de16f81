"""Every method finds the same posterior on each model of the zoo.

The yardstick is a random walk with no pass switched on, which sees only the density that
`test_densities` holds against SciPy.
"""

import numpy as np
import pytest

import ppl
from ppl.compiler.passes import PASS_NAMES
from tests.graph.zoo import CASES

BY_NAME = {case.name: case for case in CASES}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_methods_agree(case):
    plain = case.model.run("mh", seed=0, thin=40, warmup=4000, without=PASS_NAMES).summary()
    for method in ("auto", "gibbs", "nuts", "importance"):
        try:
            posterior = case.model.run(method, seed=1)
        except ppl.PplError as error:
            assert error.message.code == "unsuitable-method" and method != "auto"
            continue
        found = posterior.summary()
        assert list(found) == list(plain)
        if method == "auto" or not posterior.warnings:
            for name in plain:
                ours, theirs = found[name], plain[name]
                error = np.hypot(ours["mcse"] or 0, theirs["mcse"] or 0)
                assert abs(ours["mean"] - theirs["mean"]) <= 5 * error + 1e-4, (method, name)


def test_a_divergence_in_warm_up_does_not_freeze_a_chain():
    """About one chain in ten meets a NaN gradient here."""
    posterior = BY_NAME["ordinal"].model.run("nuts", seed=1, chains=30, draws=20, warmup=300)
    assert (posterior["b"].std(axis=1) > 0.01).all()


def test_enumeration_through_an_opaque_array():
    model = ppl.compile("a[1:201] ~ Bernoulli(0.5); factor 2 * cumsum(a)[1]")
    found = model.run("gibbs", seed=1, chains=2, draws=200, warmup=10).summary()["a[1]"]
    assert abs(found["mean"] - 1 / (1 + np.exp(-2))) < 4 * found["mcse"]
