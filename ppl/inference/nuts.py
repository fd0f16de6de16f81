"""NUTS as a move: its warm-up, and what it reports."""

from __future__ import annotations

import math

import numpy as np

from ppl.algebra.expr import Floats, Variable
from ppl.algebra.gradient import NoDerivativeError
from ppl.compiler.centring import children_of, slopes
from ppl.compiler.plan import Step
from ppl.compiler.transform import Transform
from ppl.errors import Message
from ppl.graph.model import log_density
from ppl.inference import metric, trajectory
from ppl.inference.move import Context, FreeMove, History
from ppl.native.program import Workspace

_EARLY_DEPTH = 6  # before there is a metric, long trajectories are mostly wasted
_GUIDE_DRAWS = 10
_PROBE = 1e-6
_LEAST_E_BFMI = 0.3


class _Guiding:
    """Fits one unknown's centring parameters to the slope and curvature of its likelihood."""

    def __init__(self, context: Context, transform: Transform) -> None:
        assert transform.centring is not None
        self.centring, self.variable = transform.centring, transform.unknown.variable
        self.slopes = [Variable("slope", self.variable.shape) for _ in range(2)]
        program, children = context.program, children_of(transform.unknown, context.problem.terms)
        try:
            self.code, self.probes = (
                program.assign(*zip(self.slopes, slopes(transform.unknown, children))),
                False,
            )
        except NoDerivativeError:
            slope = {self.variable: self.slopes[0]}
            self.code, self.probes = (
                program.differentiate(Variable("sum"), log_density(children), slope),
                True,
            )
        program.export(self.code)

    def _probe(self, space: Workspace) -> Floats:
        """The curvature, from how the slope changes over a small step of random signs.

        That is right where the elements do not interact, and right on average where they do (Hutchinson 1990).
        """
        x, slope = space[self.variable], space[self.slopes[0]]
        place, size = x.copy(), abs(x) if self.centring.of_log else abs(x).mean()
        step = _PROBE * size * space.rng.choice([-1.0, 1.0], x.shape)
        x += step
        space.run(self.code)
        x[...], beyond = place, slope.copy()
        space.run(self.code)
        return np.asarray((beyond - slope) / step)

    def look(self, space: Workspace) -> Floats:
        """The place, slope and curvature of each element, on the scale that is recentred."""
        with np.errstate(all="ignore"):
            space.run(self.code)
            second = self._probe(space) if self.probes else space[self.slopes[1]]
            x, first = space[self.variable], space[self.slopes[0]]
            return np.array(
                [np.log(x), x * first, x * first + x * x * second]
                if self.centring.of_log
                else [x, first, second]
            )

    def fit(self, space: Workspace, looks: Floats) -> None:
        with np.errstate(all="ignore"):
            x, first, second = looks.mean(axis=0)
            precision, shift = -second, first - second * x
            usable = np.isfinite(precision + shift) & (precision > 0)
        space[self.centring.precision][...], space[self.centring.shift][...] = np.where(
            usable, [precision, shift], 0
        )


class Nuts(FreeMove):
    adapts = True
    statistics: Variable

    def __init__(self, context: Context, step: Step) -> None:
        super().__init__(context, step)
        program, self.packed = context.program, self.pack()
        point, self.size = self.packed.point, self.packed.size
        self.n = n = point.size
        self.log_density, self.gradient = Variable("density"), Variable("gradient", (n,))
        self.evaluate = program.differentiate(
            self.log_density, log_density(self.packed.terms), {point: self.gradient}
        )
        self.metric = Variable("metric", (1 + 2 * metric.most_rank(self.size), n))
        self.state = Variable("state", (trajectory.state_size(n, context.settings.max_depth),))
        self.history, self.statistics = History(2 * n, context.settings.warmup), Variable("result", (5,))
        arguments = (
            point,
            self.log_density,
            self.gradient,
            self.size,
            n,
            self.metric,
            self.state,
            self.history.variable,
        )
        inner = program.invoke(
            trajectory.transition, self.evaluate, *arguments, not self.alone, context.warming, self.statistics
        )
        self.surround(inner, [(point, self.packed.from_values)], self.packed.to_values())
        program.export(self.evaluate)
        self.density = (self.evaluate, self.log_density) if self.alone else None
        self.guides = [
            _Guiding(context, transform) for transform in self.coordinates.transforms if transform.centring
        ]

    def _refresh(self, space: Workspace) -> None:
        space.run(self.evaluate)
        state, first = space[self.state], trajectory.HEADER
        state[trajectory.LOG_DENSITY] = space[self.log_density]
        state[first : first + 2 * self.n] = np.concatenate([space[self.packed.point], space[self.gradient]])

    def _restart(self, space: Workspace, step: float, coming: int, depth: int) -> None:
        state = space[self.state]
        state[trajectory.STEP], state[trajectory.MOST_DEPTH] = (
            step,
            min(depth, self.context.settings.max_depth),
        )
        state[trajectory.ANCHOR] = state[trajectory.AVERAGE] = math.log(step)
        state[trajectory.COUNT] = state[trajectory.SHORTFALL] = 0
        self.history.restart(space, coming)

    def start(self, space: Workspace) -> None:
        self._refresh(space)
        slopes = np.nan_to_num(abs(space[self.gradient][: self.size]), nan=1.0)
        space[self.metric][0, : self.size] = slopes.clip(1, 1e20) ** -0.5
        space[self.state][trajectory.TARGET] = self.context.settings.target_accept
        if self.guides:
            self.take_care(space)
        self._restart(space, 0.5, 10, _EARLY_DEPTH)

    def take_care(self, space: Workspace) -> None:
        """Where the curvature is known to vary, reject half as often as was asked for."""
        space[self.state][trajectory.TARGET] = (1 + self.context.settings.target_accept) / 2

    def fix_step(self, space: Workspace, size: float) -> None:
        space[self.metric][0, : self.size] = 1.0
        self._restart(space, size, 1, 64)

    def adapt(self, space: Workspace, coming: int) -> None:
        rows, size, stored = self.history.rows(space), self.size, space[self.metric]
        fitted = metric.fit(rows[:, :size], rows[:, self.n : self.n + size], stored[0, :size])
        rank = len(fitted.eigenvalues)
        stored[0, :size] = fitted.scales
        stored[1 : 1 + 2 * rank : 2, :size] = fitted.directions
        stored[2 : 2 + 2 * rank : 2, :size] = fitted.directions * (np.sqrt(fitted.eigenvalues) - 1)[:, None]
        space[self.state][trajectory.RANK] = rank
        # The coordinates must stop changing well before the last metric is fitted to them.
        if self.guides and len(rows) < coming <= self.context.settings.warmup // 6:
            self._guide(space, rows[len(rows) // 2 :, : self.n])
        step = math.exp(space[self.state][trajectory.AVERAGE])
        self._restart(space, max(step, 1e-10), coming, _EARLY_DEPTH if coming <= 20 else 64)

    def _guide(self, space: Workspace, points: Floats) -> None:
        """Average each element's local normal approximation over recent draws, and keep the chain in place."""
        assert self.enter and self.leave
        point, local = space[self.packed.point], [list[Floats]() for _ in self.guides]
        for somewhere in [*points[:: -(-len(points) // _GUIDE_DRAWS)], point.copy()]:
            point[...] = somewhere
            space.run(self.leave)
            for guiding, seen in zip(self.guides, local):
                seen.append(guiding.look(space))
        for guiding, seen in zip(self.guides, local):
            guiding.fit(space, np.array(seen))
        space.run(self.enter)
        self._refresh(space)

    def settle(self, space: Workspace) -> None:
        self._restart(space, math.exp(space[self.state][trajectory.AVERAGE]), 1, 64)

    def diagnose(self, statistics: Floats) -> tuple[dict[str, object], list[Message]]:
        energy, depth = statistics[..., trajectory.ENERGY], statistics[..., trajectory.DEPTH]
        divergences, total = int(statistics[..., trajectory.DIVERGENT].sum()), depth.size
        at_limit = int((depth >= self.context.settings.max_depth).sum())
        e_bfmi = None
        if self.alone and energy.shape[1] >= 100 and energy.var(axis=1).all():
            e_bfmi = float(((np.diff(energy) ** 2).mean(axis=1) / energy.var(axis=1)).min())
        figures: dict[str, object] = {
            "divergences": divergences,
            "mean_tree_depth": float(depth.mean()),
            "max_tree_depth": int(depth.max()),
            "leapfrog_steps": float(statistics[..., trajectory.LEAPS].mean()),
            "acceptance_rate": float(statistics[..., trajectory.ACCEPTANCE].mean()),
            "e_bfmi": e_bfmi,
            "metric": metric.kind(self.size),
        }
        names, warnings = ", ".join(self.step.names), []
        if divergences:
            cause = f"{divergences} of {total:,} NUTS transitions diverged, "
            cause += f"so part of the posterior of {names} may be missed"
            warnings.append(
                Message(
                    "divergences", cause, fix="try `--target-accept 0.95`, or firmer priors on the scales"
                )
            )
        if at_limit > 0.01 * total:
            cause = f"{at_limit} of {total:,} NUTS trajectories were cut off at their longest, so {names} moved slowly"
            warnings.append(
                Message("tree-depth", cause, fix="look for unknowns that the data cannot tell apart")
            )
        if e_bfmi is not None and e_bfmi < _LEAST_E_BFMI:
            cause = f"E-BFMI is {e_bfmi:.2f}: NUTS moves slowly between the centre and the tails of {names}"
            warnings.append(Message("low-e-bfmi", cause, fix="try priors with lighter tails, or more draws"))
        return figures, warnings
