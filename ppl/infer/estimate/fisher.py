"""Fisher information at the estimate, as numbers: observed, −∇²ℓ; and expected, its mean over data."""

from __future__ import annotations

import numpy as np

from ppl.distributions.information import NoInformationError, information_matrix
from ppl.infer.estimate.errors import Errors
from ppl.infer.estimate.fit import Estimate
from ppl.infer.estimate.roles import quoted
from ppl.ir.expr import Floats
from ppl.ir.tensor import whole


def jacobian(errors: Errors) -> Floats:
    """Of the continuous parameters' elements along the axes. Its square is their covariance."""
    slopes = [errors.slopes(whole(unknown.variable)) for unknown in errors.objective.continuous]
    return np.hstack([np.zeros((errors.axes.shape[1], 0)), *slopes]).T


def observed(found: Estimate) -> Floats:
    """Where elements are tied, as in a simplex, it is the information within the tie."""
    if not (found.errors.known and found.optimum.mode.regular.all()):
        raise NoInformationError("the objective has no curvature at the estimate")
    inverse = np.linalg.pinv(jacobian(found.errors), rcond=0)
    return np.asarray(inverse.T @ inverse)


def check_expectable(found: Estimate) -> None:
    graph, latents = found.estimator.graph, found.objective.roles.latents
    if latents:
        raise NoInformationError(f"the data depend on the parameters through {quoted(latents)}")
    if graph.factors or not graph.observations:
        raise NoInformationError("a `factor` has no distribution" if graph.factors else "there are no data")


def expected(found: Estimate) -> Floats:
    check_expectable(found)
    roles, size = found.objective, sum(unknown.variable.size for unknown in found.objective.continuous)
    if roles.discrete:
        raise NoInformationError(f"{quoted(roles.discrete)} can only be a whole number")
    if not found.errors.known:
        raise NoInformationError(f"its {size:,} rows are too many")
    point = {unknown.variable: found.optimum.values[unknown.variable][0] for unknown in roles.continuous}
    with np.errstate(all="ignore"):
        laws = [(o.term.axes, o.distribution) for o in found.estimator.graph.observations]
        matrix = information_matrix(laws, point)
    if not np.isfinite(matrix).all() or found.errors.at_an_edge:
        raise NoInformationError("the estimate is on a boundary, or at infinity")
    return matrix


def expected_errors(found: Estimate) -> Errors:
    axes = 0.01 * np.eye(len(found.optimum.mode.point))
    for _ in range(2):  # the second round has steps of the right size
        slopes = jacobian(Errors(found.objective, found.optimum, axes))
        try:
            axes = axes @ np.linalg.inv(np.linalg.cholesky(slopes.T @ expected(found) @ slopes)).T
        except np.linalg.LinAlgError:
            raise NoInformationError("it is singular, so the data cannot tell the parameters apart") from None
    return Errors(found.objective, found.optimum, axes)


INFORMATION = {"observed": observed, "expected": expected}
