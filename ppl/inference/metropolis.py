"""Samplers that propose whole points: random-walk and independence Metropolis-Hastings, and importance sampling.

All three warm up as a random walk, and fit their proposal to its draws.
"""

from __future__ import annotations

import math

import numpy as np

from ppl.algebra.expr import Floats, Variable
from ppl.compiler.plan import Step
from ppl.errors import Message
from ppl.graph.model import log_density
from ppl.inference.move import Context, FreeMove, History, remember
from ppl.native.program import Workspace
from ppl.native.routine import INF, Kernel, copy, exp, gamma, log, normal, routine, sqrt, uniform

_DEGREES = 4.0  # of the t proposal, whose tails must outlast the posterior's
_WIDENING = 1.1
_MOST_DENSE = 200  # dimensions, past which only variances are fitted

# The state opens with these numbers; then come the current point, the proposal's centre, and scratch.
_LOG_DENSITY, _LOG_SCALE, _COUNT, _TARGET, _LOG_CONSTANT, _HEADER = 0, 1, 2, 3, 4, 8
_WALK, _INDEPENDENT, _IMPORTANCE = 0, 1, 2


@routine
def _propose(
    work: Floats,
    n: int,
    dense: bool,
    factor: Floats,
    centre: Floats,
    scale: float,
    noise: Floats,
    point: Floats,
) -> None:
    for i in range(n):
        noise[i] = normal(work)
        step = 0.0
        for j in range(0 if dense else i, i + 1):
            step += factor[i * n + j if dense else i] * noise[j]
        point[i] = centre[i] + scale * step


@routine
def _log_proposal(n: int, dense: bool, factor: Floats, state: Floats, point: Floats) -> float:
    centre, whitened, distance = state[_HEADER + n :], state[_HEADER + 2 * n :], 0.0
    for i in range(n):
        gap = point[i] - centre[i]
        for j in range(0 if dense else i, i):
            gap -= factor[i * n + j] * whitened[j]
        whitened[i] = gap / factor[i * n + i if dense else i]
        distance += whitened[i] * whitened[i]
    return float(state[_LOG_CONSTANT]) - 0.5 * (_DEGREES + n) * log(1.0 + distance / _DEGREES)


@routine
def propose(
    work: Floats,
    evaluate: Kernel,
    point: Floats,
    density: Floats,
    n: int,
    dense: bool,
    factor: Floats,
    state: Floats,
    history: Floats,
    kind: int,
    stale: bool,
    warm_steps: int,
    warming: Floats,
    result: Floats,
) -> None:
    """`result` is whether the proposal was accepted or, for importance sampling, its log weight."""
    current, centre, noise = state[_HEADER:], state[_HEADER + n :], state[_HEADER + 2 * n :]
    warm = warming[0] > 0.0
    if stale:
        evaluate(work)
        state[_LOG_DENSITY] = density[0]
        copy(current, point, n)
    for _ in range(warm_steps if warm else 1):
        correction = 0.0
        if warm or kind == _WALK:
            _propose(work, n, dense, factor, current, exp(state[_LOG_SCALE]), noise, point)
        else:
            _propose(
                work,
                n,
                dense,
                factor,
                centre,
                sqrt(0.5 * _DEGREES / gamma(work, 0.5 * _DEGREES)),
                noise,
                point,
            )
            correction = -_log_proposal(n, dense, factor, state, point)
        evaluate(work)
        proposed = density[0] if density[0] < INF else -INF
        if not warm and kind == _IMPORTANCE:
            result[0] = proposed + correction
            if proposed == -INF:  # it counts for nothing, but what is drawn from it must still be valid
                copy(point, current, n)
            return
        if not warm and kind == _INDEPENDENT:
            correction += _log_proposal(n, dense, factor, state, current)
        chance = min(1.0, exp(proposed - state[_LOG_DENSITY] + correction))
        result[0] = uniform(work) < chance
        if result[0] > 0.0:
            state[_LOG_DENSITY] = proposed
            copy(current, point, n)
        if warm:  # Robbins and Monro
            state[_COUNT] += 1.0
            state[_LOG_SCALE] += 2.0 * (chance - state[_TARGET]) / sqrt(state[_COUNT])
    copy(point, current, n)
    if warm:
        copy(history[remember(history, n) :], current, n)


class Proposing(FreeMove):
    adapts = True

    def __init__(self, context: Context, step: Step) -> None:
        super().__init__(context, step)
        program, self.packed = context.program, self.pack()
        self.n = n = self.packed.size
        self.kind = (
            _IMPORTANCE if step.method == "importance" else int(context.settings.proposal == "independent")
        )
        self.dense = n <= _MOST_DENSE
        self.factor, self.state = (
            Variable("factor", (n, n) if self.dense else (n,)),
            Variable("state", (_HEADER + 3 * n,)),
        )
        self.history, self.statistics, density = (
            History(max(n, 1), context.settings.warmup),
            Variable("result", (1,)),
            Variable("density"),
        )
        evaluate = program.assign((density, log_density(self.packed.terms)))
        # A proposal that must cover the whole posterior needs a longer look at it.
        warm_steps = 1 if self.kind == _WALK else min(5 * n, 100)
        arguments = (
            self.packed.point,
            density,
            n,
            self.dense,
            self.factor,
            self.state,
            self.history.variable,
            self.kind,
        )
        inner = program.invoke(
            propose, evaluate, *arguments, not self.alone, warm_steps, context.warming, self.statistics
        )
        self.surround(inner, [(self.packed.point, self.packed.from_values)], self.packed.to_values())
        self._evaluate = evaluate, density
        self.density = self._evaluate if self.alone else None
        program.export(evaluate)

    def start(self, space: Workspace) -> None:
        state, n = space[self.state], self.n
        space.run(self._evaluate[0])
        state[_LOG_DENSITY], state[_TARGET] = space[self._evaluate[1]], 0.234 + 0.206 / max(n, 1)
        state[_HEADER : _HEADER + 2 * n] = np.tile(space[self.packed.point][:n], 2)
        space[self.factor][...] = np.eye(n) if self.dense else 1.0
        self.history.restart(space, 10)

    def fix_step(self, space: Workspace, size: float) -> None:
        space[self.state][_LOG_SCALE] = math.log(size)

    def adapt(self, space: Workspace, coming: int) -> None:
        """The window's covariance, drawn toward what the tuned scale implies, as if that were a few more draws."""
        state, factor, n = space[self.state], space[self.factor], self.n
        draws, best_scale = self.history.rows(space)[:, :n], 2.38 / math.sqrt(max(n, 1))
        implied = factor * math.exp(state[_LOG_SCALE]) / best_scale
        centred, trust = draws - draws.mean(axis=0), 5.0 + n * (self.kind == _WALK) * 5
        if self.dense:
            stacked = np.concatenate([centred, math.sqrt(trust) * implied.T]) / math.sqrt(len(draws) + trust)
            lower = np.asarray(np.linalg.qr(stacked, mode="r")).T
            factor[...] = lower * np.where(lower.diagonal() < 0, -1, 1)
        else:
            factor[...] = np.sqrt(((centred**2).sum(axis=0) + trust * implied**2) / (len(draws) + trust))
        state[_HEADER + n : _HEADER + 2 * n] = draws.mean(axis=0)
        state[_LOG_SCALE], state[_COUNT] = math.log(best_scale), min(state[_COUNT], 20.0)
        self.history.restart(space, coming)

    def settle(self, space: Workspace) -> None:
        if self.kind != _WALK:
            factor, n = space[self.factor], self.n
            factor *= _WIDENING
            log_volume = np.log(factor.diagonal() if self.dense else factor).sum() + n / 2 * math.log(
                _DEGREES * math.pi
            )
            space[self.state][_LOG_CONSTANT] = (
                math.lgamma((_DEGREES + n) / 2) - math.lgamma(_DEGREES / 2) - log_volume
            )

    def diagnose(self, statistics: Floats) -> tuple[dict[str, object], list[Message]]:
        return ({} if self.kind == _IMPORTANCE else {"acceptance_rate": float(statistics.mean())}), []
