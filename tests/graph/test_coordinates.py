"""Each transform's Jacobian, and the gradients of densities from which unknowns were integrated out."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import ppl
from ppl.compiler.planner import make_plan
from ppl.infer.optimise.density import Density

Y = np.array([-0.7, 0.9, 1.1, 2.4, 0.2, 1.5])


def free_elements(unknown, value):
    """Those that fix the rest, and so carry the measure that the density is against."""
    structure = unknown.support.structure
    if structure in ("covariance", "correlation"):
        value = value[(..., *np.tril_indices(value.shape[-1], -(structure == "correlation")))]
    return (value[..., :-1] if structure == "simplex" else value).reshape(len(value), -1)


@pytest.mark.parametrize(
    "text",
    [
        "a ~ N(0, 1); b ~ Gamma(2, 1); c ~ Truncated(N(0, 1), upper = 2); d[1:2] ~ Unif([-1, 2], [3, 7])",
        "a ~ Exp(1); b ~ Unif(-a, a^2); c ~ Pareto(2, a)",
        "a[1:2, 1:4] ~ Dir(1)",
        "a[1:3] ~ Ordered(N(0, 1)); b[1:2, 1:2] ~ Ordered(Exp(1)); c[1:3] ~ Ordered(Beta(2, 2))",
        "a[1:3] ~ Ordered(Truncated(N(0, 1), upper = 1))",
        "for k in 1:2 { a[k, 1:3, 1:3] ~ Wishart(5, identity(3)) }",
        "a[1:4, 1:4] ~ LKJ(2)",
    ],
)
def test_jacobians(text):
    unknowns = ppl.compile(text).bound.unknowns
    density = Density(unknowns, [])
    point, steps = np.random.default_rng(0).normal(0, 0.7, (1, density.size)), 1e-6 * np.eye(density.size)

    def constrained(points):
        values = density.values(points)
        return np.hstack([free_elements(unknown, values[unknown.variable]) for unknown in unknowns])

    jacobian = (constrained(point + steps) - constrained(point - steps)) / 2e-6
    logs, slopes = density.with_gradient(point)
    assert_allclose(logs, np.linalg.slogdet(jacobian).logabsdet, atol=1e-6)
    assert_allclose(slopes[0], (density(point + steps) - density(point - steps)) / 2e-6, atol=1e-6)
    assert_allclose(density.points(density.values(point)), point, atol=1e-9)


def walk_with_noise(s, r):
    steps = np.minimum.outer(range(6), range(6))
    cov = 1 + s**2 * steps + r**2 * np.eye(6)
    return stats.halfnorm.logpdf([s, r]).sum() + stats.multivariate_normal(cov=cov).logpdf(Y)


def hidden_chain(s, r):
    paths = np.array(list(itertools.product([0, 1], repeat=6)))
    moves = np.where(np.diff(paths) == 0, np.log(special.expit(s)), np.log(special.expit(-s))).sum(axis=1)
    logs = np.log(0.5) + moves + stats.norm.logpdf(Y, paths, r).sum(axis=1)
    return stats.halfnorm.logpdf([s, r]).sum() + special.logsumexp(logs)


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("u[1] ~ N(0, 1); for t in 2:6 { u[t] ~ N(u[t - 1], s) }; y ~ N(u, r)", walk_with_noise),
        (
            "u[1] ~ Bern(0.5); for t in 2:6 { u[t] ~ Bern(inv_logit(s * (2 * u[t - 1] - 1))) }; y ~ N(u, r)",
            hidden_chain,
        ),
    ],
)
def test_what_is_left_after_integrating_out(text, reference):
    model = ppl.compile(f"s ~ HalfNormal(1); r ~ HalfNormal(1); {text}", {"y": Y})
    plan = make_plan(model.bound)
    (problem,) = plan.sampled
    assert [unknown.name for unknown in problem.unknowns] == ["s", "r"]
    density = Density(problem.unknowns, problem.terms, jacobian=False)
    for point in np.random.default_rng(0).normal(0, 0.7, (3, 2)):
        log, slope = density.with_gradient(point)
        differences = [
            reference(*np.exp(point + h)) - reference(*np.exp(point - h)) for h in 1e-6 * np.eye(2)
        ]
        assert_allclose(log + plan.log_constant, reference(*np.exp(point)), rtol=1e-9)
        assert_allclose(slope, np.array(differences) / 2e-6, rtol=1e-5)
