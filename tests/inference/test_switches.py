"""Inclusion probabilities, against a sum over every model of its evidence by quadrature."""

import functools
import itertools

import numpy as np
import pytest
from scipy import optimize, special, stats

import ppl
from ppl.compiler.planner import make_plan

rng = np.random.default_rng(3)
X = 0.5 * rng.normal(size=(60, 4)) + rng.normal(size=(60, 1))  # alike, so that one can stand in for another
SIGNAL = X @ [0.6, 0.3, 0, 0]
X += [2, 0, -1, 1]  # so that the intercept must move with each coefficient
OUTCOMES = {
    "Poisson(exp(%s))": (rng.poisson(np.exp(SIGNAL)), lambda y, eta: y * eta - np.exp(eta)),
    "Bin(6, inv_logit(%s))": (
        rng.binomial(6, special.expit(SIGNAL)),
        lambda y, eta: y * eta - 6 * np.logaddexp(0, eta),
    ),
    "StudentT(5, %s, 0.8)": (
        SIGNAL + 0.8 * rng.standard_t(5, 60),
        lambda y, eta: -3 * np.log1p(((y - eta) / 0.8) ** 2 / 5),
    ),
}
POISSON, LOGISTIC, STUDENT = OUTCOMES
PRIORS = {
    "spread": "z[1:4] ~ Bernoulli(w); b ~ Normal(0, ifelse(z, 5, 1e-6))",
    "product": "z[1:4] ~ Bernoulli(w); c[1:4] ~ Normal(0, 5); b = z * c",
    "point mass": "b[1:4] ~ Mixture([1 - w, w], [Exactly(0), Normal(0, 5)])",
    "two normals": "b[1:4] ~ Mixture([1 - w, w], Normal(0, [1e-6, 5]))",
}


@functools.cache
def inclusion(outcome):
    """Gauss-Hermite quadrature about each model's mode."""
    y, log_likelihood = OUTCOMES[outcome]
    models, (nodes, weights) = (
        np.array(list(itertools.product([0, 1], repeat=4))),
        special.roots_hermitenorm(6),
    )

    def log_evidence(included):
        design = np.column_stack([np.ones(len(X)), X[:, included == 1]])

        def log_joint(b):
            return log_likelihood(y, b @ design.T).sum(axis=-1) + stats.norm.logpdf(b, 0, 5).sum(axis=-1)

        mode = optimize.minimize(lambda b: -log_joint(b), np.zeros(design.shape[1]))
        below, at, above = (log_likelihood(y, design @ mode.x + h) for h in (-1e-3, 0, 1e-3))
        curvature = (2 * at - below - above) / 1e-6
        root = np.linalg.cholesky(np.linalg.inv(design.T * curvature @ design + np.eye(len(mode.x)) / 25))
        grid = np.array(list(itertools.product(range(6), repeat=len(root))))
        logs = log_joint(mode.x + nodes[grid] @ root.T) + (np.log(weights) + nodes**2 / 2)[grid].sum(axis=1)
        return special.logsumexp(logs) + np.log(root.diagonal()).sum()

    sizes = models.sum(axis=1)
    return special.softmax(list(map(log_evidence, models)) + special.betaln(2 + sizes, 6 - sizes)) @ models


@pytest.mark.parametrize(
    ("prior", "outcome"),
    [("spread", POISSON), ("product", LOGISTIC), ("point mass", STUDENT), ("two normals", POISSON)],
)
def test_inclusion_probabilities(prior, outcome):
    text = f"w ~ Beta(2, 2); a ~ Normal(0, 5); {PRIORS[prior]}; y ~ {outcome % 'a + X @ b'}"
    posterior = ppl.compile(text, {"X": X, "y": OUTCOMES[outcome][0]}).run(seed=1, query="abs(b) > 1e-5")
    summary = posterior.summary()
    own = np.char.startswith(summary.names, "(abs")
    assert not posterior.warnings and np.nanmin(summary.ess_bulk) > 400
    assert (abs(summary.mean[own] - inclusion(outcome)) < 4 * np.fmax(summary.mcse[own], 1e-3)).all()


def test_a_mixture_prior_with_no_other_unknown():
    y, grid = np.array([0, 1, 3, 4, 9]), np.linspace(-12, 12, 4001)
    text = "b[1:5] ~ Mixture([0.5, 0.5], Normal(0, [1e-6, 2])); y ~ Poisson(exp(b))"
    summary = ppl.compile(text, {"y": y}).run(seed=1, query="abs(b) > 1e-5").summary()
    slab = np.trapezoid(stats.poisson.pmf(y[:, None], np.exp(grid)) * stats.norm.pdf(grid, 0, 2), grid)
    wanted = slab / (slab + stats.poisson.pmf(y, 1))
    assert (abs(summary.mean[5:] - wanted) < 4 * np.fmax(summary.mcse[5:], 1e-3)).all()


@pytest.mark.parametrize(
    ("spreads", "paired"), [("[s, 3 * s]", False), ("[s, 100 * s]", True), ("[s, 1]", True)]
)
def test_components_that_overlap_are_left_to_the_usual_samplers(spreads, paired):
    text = f"s ~ HalfNormal(1); b[1:4] ~ Mixture([0.5, 0.5], Normal(0, {spreads})); y ~ Poisson(exp(X @ b))"
    plan = make_plan(ppl.compile(text, {"X": X, "y": OUTCOMES[POISSON][0]}).bound)
    assert ("switch" in [step.method for step in plan.steps]) == paired
