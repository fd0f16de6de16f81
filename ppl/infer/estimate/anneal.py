"""Simulated annealing (Kirkpatrick, Gelatt and Vecchi 1983): Metropolis on exp(f/T), as T falls."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppl.codegen.routine import INF, Kernel, copy, routine
from ppl.infer.estimate.estimator import Estimator, Restart
from ppl.infer.optimise.density import Density
from ppl.infer.optimise.mode import maximise_density
from ppl.infer.tasks import Picklable, Task
from ppl.ir.expr import Floats, Ints

_COLDEST = 0.01  # where a fall of 0.05 in the log density is taken once in 150 times
_STAGES = 100
_AFRESH = 0.3  # the share of proposals that ignore where the walk is
# The temperature at a share s of the way, from the first temperature t and the step's number k.
COOLING: dict[str, Callable[[float, Floats, Floats], Floats]] = {
    "geometric": lambda t, s, k: t * (_COLDEST / max(t, 1)) ** s,
    "linear": lambda t, s, k: t * (1 - s),
    "logarithmic": lambda t, s, k: t / np.log(math.e + k),
}


@routine
def walk(
    work: Floats,
    evaluate: Kernel,
    point: Floats,
    density: Floats,
    n: int,
    steps: int,
    moved: Ints,
    stays: Floats,
    jumps: Floats,
    slack: Floats,
    current: Floats,
    best: Floats,
) -> None:
    """Move one coordinate at a time, unless that falls by more than the slack. States end with their log densities."""
    copy(point, current, n)
    for step in range(steps):
        point[moved[step]] = stays[step] * point[moved[step]] + jumps[step]
        evaluate(work)
        if density[0] > current[n] - slack[step] and density[0] < INF:
            current[moved[step]], current[n] = point[moved[step]], density[0]
            if density[0] > best[n]:
                copy(best, current, n + 1)
        else:
            point[moved[step]] = current[moved[step]]


@dataclass
class AnnealJob(Picklable):
    estimator: Estimator

    @functools.cached_property
    def density(self) -> Density:
        objective = self.estimator.objective
        return Density(objective.roles.parameters, objective.terms, jacobian=False, routines=[walk])


def _jumps(density: Density, around: Floats, moved: Ints, rng: np.random.Generator) -> Floats:
    """Of every length, from a thousandth of the coordinate's size to ten times it, so that none needs tuning."""
    lengths = (1 + abs(around[moved])) * 10 ** rng.uniform(-3, 1, len(moved))
    lengths = np.where(density.whole[moved], np.ceil(lengths), lengths)
    return np.asarray(lengths * rng.choice([-1, 1], len(moved)))


def _first_temperature(density: Density, point: Floats, rng: np.random.Generator) -> float:
    """Hot enough that most jumps from the start are taken."""
    moved = rng.integers(density.size, size=400)
    tried = np.tile(point, (len(moved), 1))
    tried[np.arange(len(moved)), moved] += _jumps(density, point, moved, rng)
    changes = abs(density(tried) - density(point))
    return max(1.0, float(np.quantile([*changes[np.isfinite(changes)], 0], 0.75)))


def restart(job: AnnealJob, task: Task) -> Restart:
    """The trace has the log density of the walk after each of its stages."""
    density, options, rng = job.density, job.estimator.options, np.random.default_rng(task[1])
    start, n = density.start(rng, job.estimator.chosen(task[0])), density.size
    steps = -(-(options.iterations or max(20_000, 1_000 * n)) // _STAGES)
    hottest = options.temperature or _first_temperature(density, start, rng)
    current, trace = np.append(start, -np.inf), []
    best = current.copy()
    density.run(walk, n, 1, np.zeros(1, np.int64), np.ones(1), np.zeros(1), np.zeros(1), current, best)
    constant = float(density(start)) - current[n]
    for stage in range(_STAGES + 2):  # the last two take no step downhill
        numbers = stage * steps + np.arange(steps, dtype=np.float64)
        heat = COOLING[options.cooling](hottest, numbers / (_STAGES * steps), numbers) * (stage < _STAGES)
        if current[n] < best[n] - heat[0] * (5 + n):  # a hot walk can stray too far to come back
            current[:] = best
        moved = rng.integers(n, size=steps)
        jumps, slack = _jumps(density, best, moved, rng), abs(heat) * rng.standard_exponential(steps)
        # Near a bound the coordinates are flat, and a walk drifts off. A logistic draw is uniform between bounds.
        afresh = (rng.random(steps) < _AFRESH) & ~density.whole[moved]
        jumps = np.where(afresh, rng.logistic(size=steps), jumps)
        density.run(walk, n, steps, moved, 1.0 - afresh, jumps, slack, current, best)
        trace.append(float(current[n] + constant))
    objective = job.estimator.objective
    begin = objective.point(density.values(best[None, :n]))
    values = objective.values(maximise_density(objective.density, begin)[None])
    estimates = [values[u.variable][0] for u in objective.roles.parameters]
    return Restart(estimates, objective.log_density(values), trace)
