"""Tempered sequential Monte Carlo (Del Moral, Doucet and Jasra 2006).

Particles start from a broad density q and pass through q^(1−β) p^β as β goes from 0 to 1. At each stage they
are weighted, resampled and moved. The mean weights multiply to the evidence, and each mode keeps its share of
the particles though no move crosses between modes. Each chain is a run of its own.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppl.algebra.expr import Floats, Ints
from ppl.compiler.forward import draw_forward
from ppl.compiler.plan import Plan, Problem
from ppl.compiler.structure import ancestors
from ppl.errors import Message, PplError
from ppl.inference.bell import Bell
from ppl.inference.density import Density
from ppl.inference.mode import ascend
from ppl.inference.outcome import Outcome
from ppl.inference.settings import Settings
from ppl.posterior import weights
from ppl.posterior.draws import check_room

_DEGREES = 4.0
_KEPT_SHARE = 0.7  # of the effective sample size, at each stage
_PRIOR_DRAWS = 2000
_FEWEST_PARTICLES = 50
_MOST_STAGES = 2000
_MOST_LEAPS = 16
_MOST_ROUNDS = {True: 12, False: 100}  # of moves in a stage, with and without a gradient
_FORGOTTEN = 0.15  # the correlation with where they were, at which particles have moved enough


@dataclass(frozen=True)
class _Reference:
    """Independent t's that span the prior. Unlike a vague or improper prior, they can always be drawn from."""

    centre: Floats
    scales: Floats

    @classmethod
    def of(cls, plan: Plan, density: Density, rng: np.random.Generator) -> _Reference:
        needed = ancestors(plan.graph.unknowns, {unknown.variable for unknown in density.unknowns})
        unknowns = [unknown for unknown in plan.graph.unknowns if unknown.variable in needed]
        proper = [
            u
            for u in unknowns
            if all(
                p.distribution and p.distribution.normalised
                for p in unknowns
                if p.variable in ancestors(unknowns, {u.variable})
            )
        ]
        values = {u.variable: np.full((_PRIOR_DRAWS, *u.variable.shape), np.nan) for u in unknowns}
        points = density.points(values | draw_forward(proper, {}, _PRIOR_DRAWS, rng))
        points[~np.isfinite(points)] = np.nan
        low, high, drawn = (
            np.zeros(density.size),
            np.zeros(density.size),
            np.isfinite(points).sum(axis=0) >= 20,
        )
        low[drawn], high[drawn] = np.nanquantile(points[:, drawn], [0.01, 0.99], axis=0)
        if not drawn.all():  # there, span the peaks that a few climbs find
            tops = np.array([ascend(density, density.start(rng)) for _ in range(8)])[:, ~drawn]
            margin = 10 + abs(tops).max(axis=0) / 10
            low[~drawn], high[~drawn] = tops.min(axis=0) - margin, tops.max(axis=0) + margin
        return cls((low + high) / 2, np.maximum((high - low) / 5, np.where(density.whole, 0.5, 1e-12)))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return self.centre + self.scales * rng.standard_t(_DEGREES, (count, len(self.centre)))

    def with_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        z = (points - self.centre) / self.scales
        constant = (
            math.lgamma((_DEGREES + 1) / 2) - math.lgamma(_DEGREES / 2) - math.log(_DEGREES * math.pi) / 2
        )
        logs = constant - np.log(self.scales) - (_DEGREES + 1) / 2 * np.log1p(z**2 / _DEGREES)
        return logs.sum(axis=1), -(_DEGREES + 1) * z / (_DEGREES + z**2) / self.scales


@dataclass(frozen=True)
class _Particles:
    """`ratio` is log p − log q, so the tempered log density is `base` + β `ratio`. Slopes are their gradients."""

    points: Floats
    base: Floats
    ratio: Floats
    base_slope: Floats
    ratio_slope: Floats

    def take(self, rows: Ints) -> _Particles:
        return _Particles(*(array[rows] for array in vars(self).values()))

    def accept(self, moved: NDArray[np.bool_], other: _Particles) -> None:
        for own, new in zip(vars(self).values(), vars(other).values()):
            own[moved] = new[moved]


class _Run:
    def __init__(self, density: Density, reference: _Reference, count: int, rng: np.random.Generator) -> None:
        self.density, self.reference, self.count, self.rng = density, reference, count, rng
        self.beta, self.log_evidence, self.variance, self.stages = 0.0, 0.0, 0.0, 0
        self.step = density.size**-0.25 if density.smooth else 2 * density.size**-0.5
        self.particles = self.at(reference.draw(rng, count))

    def at(self, points: Floats) -> _Particles:
        base, base_slope = self.reference.with_gradient(points)
        if not self.density.smooth:
            return _Particles(points, base, self.density(points) - base, base_slope, base_slope.copy())
        log, slope = self.density.with_gradient(points)
        return _Particles(
            points, base, log - base, base_slope, np.nan_to_num(slope, posinf=0, neginf=0) - base_slope
        )

    def reweigh(self) -> None:
        """Raise β as far as the weights allow, and resample. Order is kept, so relatives stay side by side."""
        ratio = self.particles.ratio
        wanted, rise = _KEPT_SHARE * np.isfinite(ratio).sum(), 1 - self.beta
        if weights.weight_ess(rise * ratio) < wanted:
            low, high = -700.0, math.log(rise)
            for _ in range(20):
                middle = (low + high) / 2
                low, high = (
                    (middle, high) if weights.weight_ess(math.exp(middle) * ratio) > wanted else (low, middle)
                )
            rise = math.exp(low)
        estimate, error = weights.log_mean_weight(rise * ratio)
        self.beta = 1.0 if rise == 1 - self.beta else self.beta + rise
        self.log_evidence, self.variance = self.log_evidence + estimate, self.variance + error**2
        running = weights.normalised_weights(rise * ratio).cumsum()
        levels = (np.arange(self.count) + self.rng.random()) / self.count * running[-1]
        self.particles = self.particles.take(np.searchsorted(running, levels, "right"))

    def consider(self, new: _Particles, correction: Floats | float) -> float:
        old = self.particles
        gain = new.base - old.base + self.beta * (new.ratio - old.ratio) + correction
        moved = -self.rng.standard_exponential(self.count) < gain
        old.accept(moved, new)
        return float(moved.mean())

    def local_move(self, bell: Bell) -> None:
        """Hamiltonian, or a random walk. Step sizes vary, since modes may differ in width."""
        steps = self.step * np.exp(0.5 * self.rng.standard_normal((self.count, 1)))
        new, first = self.particles, self.rng.standard_normal(self.particles.points.shape)
        if not self.density.smooth:
            self.step *= math.exp(
                2 * (self.consider(self.at(new.points + bell.stretch(steps * first)), 0) - 0.3)
            )
            return
        momentum = first.copy()
        for _ in range(min(math.ceil(1.3 / self.step), _MOST_LEAPS)):
            momentum += steps / 2 * bell.pull(new.base_slope + self.beta * new.ratio_slope)
            new = self.at(new.points + bell.stretch(steps * momentum))
            momentum += steps / 2 * bell.pull(new.base_slope + self.beta * new.ratio_slope)
        self.step *= math.exp(2 * (self.consider(new, (first**2 - momentum**2).sum(axis=1) / 2) - 0.65))

    def move(self) -> None:
        def traits() -> Floats:
            ranked = self.particles.ratio.argsort().argsort()
            columns = np.column_stack([bell.whiten(self.particles.points), ranked])
            return np.asarray((columns - columns.mean(axis=0)) / columns.std(axis=0))

        bell = Bell.fitted(self.particles.points, _DEGREES)
        before, jumping = traits(), len(bell.centre) ** 2 < self.count
        for _ in range(_MOST_ROUNDS[self.density.smooth]):
            if jumping:  # independent proposals, for as long as some are accepted
                new = self.at(bell.draw(self.rng, self.count))
                correction = bell.log_density(self.particles.points) - bell.log_density(new.points)
                jumping = self.consider(new, correction) > 0.02
            self.local_move(bell)
            memory = (before * traits()).mean(axis=0)
            if max(np.sqrt((memory[:-1] ** 2).mean()), memory[-1]) < _FORGOTTEN:
                break

    def finish(self, problem: Problem) -> None:
        while self.beta < 1:
            self.stages += 1
            if self.stages > _MOST_STAGES or np.isfinite(self.particles.ratio).sum() < 2:
                cause = (
                    "tempering could not reach the posterior: the data are all but impossible under the prior"
                )
                raise PplError("unsuitable-method", cause, problem.unknowns[0].span, "use `--method auto`")
            self.reweigh()
            self.move()


def sample(plan: Plan, settings: Settings, rng: np.random.Generator) -> Outcome:
    if settings.draws < _FEWEST_PARTICLES:
        cause = f"each draw is a particle, and tempering needs at least {_FEWEST_PARTICLES}"
        raise PplError("too-few-draws", cause, fix="use more --draws")
    outcome, total, variance = Outcome(), 0.0, 0.0
    for problem in plan.problems:
        density, names = Density(problem.unknowns, problem.terms), problem.moves[0].names
        check_room(settings.chains * settings.draws, 4 * density.size)
        if not density.size:
            outcome.values |= density.values(nothing := np.zeros((settings.chains * settings.draws, 0)))
            total += float(density(nothing[0]))
            continue
        with np.errstate(all="ignore"):
            reference = _Reference.of(plan, density, rng)
            runs = [_Run(density, reference, settings.draws, own) for own in rng.spawn(settings.chains)]
            for run in runs:
                run.finish(problem)
        outcome.values |= density.values(np.concatenate([run.particles.points for run in runs]))
        # A few runs give a noisy error, and the weights alone give one that assumes perfect moves.
        logs = np.array([run.log_evidence for run in runs])
        estimate, between = weights.log_mean_weight(logs)
        within = math.sqrt(sum(run.variance for run in runs)) / len(runs)
        total, variance = total + estimate, variance + float(np.fmax(between, within)) ** 2
        figures = {"stages": max(run.stages for run in runs)}
        outcome.diagnostics.append({"method": "smc", "variables": names, **figures})
        if np.ptp(logs) > 2:
            cause = (
                f"independent runs differ by {np.ptp(logs):.1f} in log evidence, so none of them is reliable"
            )
            outcome.warnings.append(
                Message("runs-disagree", cause, fix="use more --draws, or narrower priors")
            )
    outcome.log_integral, outcome.error = total, math.sqrt(variance)
    return outcome
