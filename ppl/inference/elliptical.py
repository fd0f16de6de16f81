"""Elliptical slice sampling around a t distribution (Nishihara, Murray and Adams 2014), with NUTS in reserve.

Where a t fits the posterior well, a nearly independent draw costs one or two densities and no gradient.
NUTS finds the posterior and its shape, a window of the warm-up tries the ellipses, and they stay only
if they cost less. Costs are counts and not times, so a seed fixes the choice.
"""

from __future__ import annotations

import math

import numpy as np

from ppl.algebra.expr import Floats, Variable
from ppl.compiler.plan import Step
from ppl.errors import Message
from ppl.graph.model import log_density
from ppl.inference import trajectory
from ppl.inference.move import Context, remember
from ppl.inference.nuts import Nuts
from ppl.inference.trajectory import DEPTH, LEAPS
from ppl.native.program import Code, Workspace
from ppl.native.routine import INF, Kernel, copy, cos, gamma, log, normal, routine, sin, sqrt, uniform

_TAU = 2 * math.pi
_MOST_SHRINKS = 100
_SINGLE_SHARE, _SINGLE_ANGLE = 0.8, 0.62 * math.pi
_GRADIENT_COST = 4.0  # in densities, with the tree that is built around it
_FEWEST_FITTED = 40  # draws behind the first t
_LEAST_MOVED = 0.8  # a t that fits worse than this may hide a tail that the warm-up has not met
_MOST_MEMORY = 2.0  # kept draws for each effective one; several steps make one draw if need be
_PROBED = (5, -5, 9, -9)  # standard deviations
_STICKY, _NEGLIGIBLE = math.log(20), math.log(1e-5)  # of the density: over the t's, and over its own top

# The state opens with these numbers; then come the t's centre, the whitened point, and scratch.
_STEPS, _DEGREES, _EXCESS, _EVALUATIONS, _MEMORY, _NUTS_COST, _HEADER = 0, 1, 2, 3, 4, 5, 8


@routine
def _place(size: int, factor: Floats, centre: Floats, z: Floats, point: Floats) -> None:
    for i in range(size):
        shift = 0.0
        for j in range(i + 1):
            shift += factor[i * size + j] * z[j]
        point[i] = centre[i] + shift


@routine
def ellipse(
    work: Floats, evaluate: Kernel, point: Floats, density: Floats, size: int, factor: Floats, state: Floats
) -> int:
    """The t is a normal with a random scale. Draw the scale, and slice the posterior's excess over the t.

    Most steps try just one angle, a little past the independent point, and are Metropolis steps. The rest
    shrink the arc until they move, so the chain cannot stick where the t is too thin. Returns the densities used.
    """
    centre, z, other, tried = (
        state[_HEADER:],
        state[_HEADER + size :],
        state[_HEADER + 2 * size :],
        state[_HEADER + 3 * size :],
    )
    degrees, distance = state[_DEGREES], 0.0
    for i in range(size):
        distance += z[i] * z[i]
    scale = sqrt(0.5 * (degrees + distance) / gamma(work, 0.5 * (degrees + size)))
    for i in range(size):
        other[i] = scale * normal(work)
    level, single = state[_EXCESS] + log(1.0 - uniform(work)), uniform(work) < _SINGLE_SHARE
    angle = _SINGLE_ANGLE if single else _TAU * uniform(work)
    lower, upper = angle - _TAU, angle
    for count in range(1, _MOST_SHRINKS):
        along, across, distance = cos(angle), sin(angle), 0.0
        for i in range(size):
            tried[i] = along * z[i] + across * other[i]
            distance += tried[i] * tried[i]
        _place(size, factor, centre, tried, point)
        evaluate(work)
        excess = density[0] + 0.5 * (degrees + size) * log(1.0 + distance / degrees)
        if excess > level and excess < INF:
            state[_EXCESS] = excess
            copy(z, tried, size)
            return count
        if single:
            break
        lower, upper = angle if angle < 0.0 else lower, upper if angle < 0.0 else angle
        angle = lower + (upper - lower) * uniform(work)
    _place(size, factor, centre, z, point)
    return count


@routine
def either(
    work: Floats,
    nuts: Kernel,
    evaluate: Kernel,
    point: Floats,
    density: Floats,
    size: int,
    n: int,
    factor: Floats,
    state: Floats,
    history: Floats,
    warming: Floats,
    result: Floats,
) -> None:
    if state[_STEPS] == 0.0:
        nuts(work)
    else:
        result[DEPTH], result[LEAPS] = -1.0, 0.0
        for _ in range(int(state[_STEPS])):
            result[LEAPS] += ellipse(work, evaluate, point, density, size, factor, state)
        if warming[0] > 0.0:
            copy(history[remember(history, 2 * n) :], point, size)
    state[_EVALUATIONS] += result[LEAPS]


class Elliptical(Nuts):
    def __init__(self, context: Context, step: Step) -> None:
        super().__init__(context, step)
        program, size = context.program, self.size
        self.factor, self.own = Variable("factor", (size, size)), Variable("ellipse", (_HEADER + 4 * size,))
        self.plain: Code = program.assign((self.log_density, log_density(self.packed.terms)))
        program.export(self.plain)
        arguments = (
            self.packed.point,
            self.log_density,
            size,
            self.n,
            self.factor,
            self.own,
            self.history.variable,
        )
        self.sweep = program.invoke(
            either, self.sweep, self.plain, *arguments, context.warming, self.statistics
        )

    def adapt(self, space: Workspace, coming: int) -> None:
        own, rows, size = space[self.own], self.history.rows(space), self.size
        draws, evaluations = rows[:, :size], own[_EVALUATIONS] / space[self.history.variable][0]
        own[_EVALUATIONS] = 0
        if not own[_STEPS]:
            slope = rows[:, self.n : self.n + size].mean(axis=0)
            super().adapt(space, coming)
            if (
                len(rows) >= max(_FEWEST_FITTED, 2.5 * size)
                and len(rows) < coming <= self.context.settings.warmup / 6
            ):
                own[_NUTS_COST], covariance = _GRADIENT_COST * evaluations, self._covariance(space)
                # For a normal, the mean is x + Σ∇log p(x) at every x.
                centre = draws.mean(axis=0) + covariance @ slope
                if not self._has_shelf(space, centre, covariance):
                    self._aim(space, centre, covariance)
            return
        own[_MEMORY] = _memory(draws)
        moved = np.count_nonzero(np.diff(draws[:, 0])) / len(draws)
        if moved + len(draws) ** -0.5 < _LEAST_MOVED or not evaluations * own[_MEMORY] < own[_NUTS_COST]:
            own[_STEPS] = 0
            self.take_care(space)
            self._refresh(space)
        else:
            worth = len(draws) / own[_MEMORY]
            share, factor = worth / (worth + 10 * size * size), space[self.factor]
            centre = share * draws.mean(axis=0) + (1 - share) * own[_HEADER : _HEADER + size]
            spread = (draws - centre).T @ (draws - centre) / len(draws)
            self._aim(space, centre, share * spread + (1 - share) * factor @ factor.T)
        self.history.restart(space, coming)

    def _has_shelf(self, space: Workspace, centre: Floats, covariance: Floats) -> bool:
        """Whether some coordinate has real mass far out, where the t has much less.

        A Gamma(ε, ε) precision often has. The ellipses would go there too seldom, and then stay too long.
        """
        point, degrees = space[self.packed.point][: self.size], _degrees(self.size)
        here, directions = point.copy(), covariance / np.sqrt(covariance.diagonal())[:, None]

        def height(at: Floats) -> float:
            point[...] = at
            space.run(self.plain)
            return float(space[self.log_density])

        top, found = height(centre), False
        for reach in _PROBED:
            of_t = -0.5 * (degrees + self.size) * math.log1p(reach**2 / degrees)
            level = top + max(of_t + _STICKY, _NEGLIGIBLE)
            found = found or any(height(at) > level for at in centre + reach * directions)
        height(here)
        return found

    def _covariance(self, space: Workspace) -> Floats:
        stored, rank = space[self.metric][:, : self.size], int(space[self.state][trajectory.RANK])
        root = stored[0, :, None] * (
            np.eye(self.size) + stored[1 : 2 * rank : 2].T @ stored[2 : 2 * rank + 1 : 2]
        )
        return np.asarray(root @ root.T)

    def _aim(self, space: Workspace, centre: Floats, covariance: Floats) -> None:
        own, size = space[self.own], self.size
        try:
            space[self.factor][...] = factor = np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            return
        z, degrees = np.linalg.solve(factor, space[self.packed.point][:size] - centre), _degrees(size)
        space.run(self.plain)
        own[_HEADER : _HEADER + size], own[_HEADER + size : _HEADER + 2 * size] = centre, z
        own[_EXCESS] = space[self.log_density] + 0.5 * (degrees + size) * math.log1p(z @ z / degrees)
        own[_STEPS], own[_DEGREES] = 1, degrees

    def settle(self, space: Workspace) -> None:
        own = space[self.own]
        if own[_STEPS]:
            own[_STEPS] = math.ceil(own[_MEMORY] / _MOST_MEMORY)
        super().settle(space)

    def diagnose(self, statistics: Floats) -> tuple[dict[str, object], list[Message]]:
        elliptical = statistics[:, 0, DEPTH] < 0
        figures, warnings = (
            ({"divergences": 0}, []) if elliptical.all() else super().diagnose(statistics[~elliptical])
        )
        densities = float(statistics[elliptical, :, LEAPS].mean()) if elliptical.any() else None
        return {
            **figures,
            "elliptical_chains": int(elliptical.sum()),
            "densities_per_draw": densities,
        }, warnings


def _degrees(size: int) -> float:
    return 4.0 + size


def _memory(draws: Floats) -> float:
    """Steps for each effective draw, in the slowest coordinate: what the correlation at lag 1, or 3, implies."""
    centred = draws - draws.mean(axis=0)
    with np.errstate(all="ignore"):
        near, far = (
            (centred[lag:] * centred[:-lag]).sum(axis=0) / (centred * centred).sum(axis=0) for lag in (1, 3)
        )
        # Only a correlation that stands clear of its noise is taken to its root.
        correlation = np.max([near, np.where(far > 3 / math.sqrt(len(draws)), np.cbrt(far), 0)], initial=0)
        return float((1 + correlation) / (1 - correlation))
