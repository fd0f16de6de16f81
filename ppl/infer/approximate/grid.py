"""The grid approximation: the density at the middle of each cell of a box that holds nearly all of it."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from ppl.compiler.plan import Plan, SampledComponent
from ppl.errors import Message, PplError
from ppl.infer.approximate.outcome import Outcome, strata
from ppl.infer.optimise.density import Density
from ppl.infer.optimise.mode import maximise_density
from ppl.infer.settings import Settings
from ppl.ir.expr import Floats

_CELLS = (4_000, 300, 60, 26, 15)  # on each axis, by the number of axes
_SCOUTING = (400, 50, 20, 12, 8)
_NEGLIGIBLE = 14.0  # a fall in the log density past which nothing counts
MAX_ROUNDS = 60
_STARTS = 8


class _Grid:
    """On the unconstrained scale, where a whole number is the floor of its coordinate."""

    def __init__(self, density: Density, lower: Floats, upper: Floats, cells: int) -> None:
        whole = density.whole
        self.lower = np.where(whole, np.floor(lower), lower)
        extent = np.where(whole, np.ceil(upper), upper) - self.lower
        self.width = np.where(whole, np.ceil(extent / cells), extent / cells)
        self.shape = tuple(np.rint(np.where(whole, np.ceil(extent / self.width), cells)).astype(int))
        self.logs = density(self.at(np.arange(math.prod(self.shape)), 0.5))

    def at(self, cells: np.ndarray, within: Floats | float) -> Floats:
        return np.asarray(
            self.lower + (np.stack(np.unravel_index(cells, self.shape), axis=-1) + within) * self.width
        )

    def margins(self) -> list[Floats]:
        """For each axis, the probability of each of its cells."""
        shares, axes = special.softmax(self.logs).reshape(self.shape), set(range(len(self.shape)))
        return [shares.sum(axis=tuple(axes - {axis})) for axis in axes]


def _box(density: Density, problem: SampledComponent, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Start around the modes. Widen a side that holds probability, and draw in one that holds none."""
    tops = np.array([density.start(rng) for _ in range(_STARTS)])
    tops = tops if density.whole.any() else np.array([maximise_density(density, top) for top in tops])
    tops = tops[density(tops) > density(tops).max() - _NEGLIGIBLE]
    lower, upper, cells = tops.min(axis=0) - 3, tops.max(axis=0) + 3, _SCOUTING[density.size - 1]
    for _ in range(MAX_ROUNDS):
        grid = _Grid(density, lower, upper, cells)
        peak = max(grid.logs.max(), density(tops).max())
        held = np.flatnonzero(grid.logs > grid.logs.max() - _NEGLIGIBLE)
        held_points = np.concatenate([grid.at(held, 0.5), tops[density(tops) > peak - _NEGLIGIBLE]])
        first, last = held_points.min(axis=0), held_points.max(axis=0)
        extent = upper - lower
        short = np.array([first < lower + grid.width, last > upper - grid.width])
        lower = np.where(short[0], lower - extent, first - 1.5 * grid.width)
        upper = np.where(short[1], upper + extent, last + 1.5 * grid.width)
        if not short.any() and (upper - lower > 0.7 * extent).all():
            return lower, upper
    cause = f"no box holds the posterior of `{problem.unknowns[0].name}`: its tails are too long"
    raise PplError("unsuitable-method", cause, problem.unknowns[0].span, "use `--method auto`")


def sample(plan: Plan, settings: Settings, rng: np.random.Generator) -> Outcome:
    count, outcome, total = settings.chains * settings.draws, Outcome(note="a sum over the grid"), 0.0
    for problem in plan.sampled:
        density, names = Density(problem.unknowns, problem.terms), problem.moves[0].names
        if not 0 < density.size <= len(_CELLS):
            cause = f"{', '.join(names)} have {density.size:,} dimensions; a grid takes 1 to {len(_CELLS)}"
            raise PplError("unsuitable-method", cause, problem.unknowns[0].span, "use `--method auto`")
        grid = _Grid(density, *_box(density, problem, rng), _CELLS[density.size - 1])
        shares = special.softmax(grid.logs)
        cells = np.searchsorted(shares.cumsum(), strata(rng, count, 1)[:, 0] * shares.sum())
        cells = cells.clip(max=np.flatnonzero(shares)[-1])
        points = grid.at(cells, rng.random((count, density.size)))
        points = np.where(np.isfinite(density(points))[:, None], points, grid.at(cells, 0.5))
        outcome.values |= density.values(points)
        total += float(special.logsumexp(grid.logs) + np.log(grid.width).sum())
        outcome.diagnostics.append({"method": "grid", "variables": names, "grid_cells": grid.logs.size})
        # Spread over a cell, a draw gains a variance of width²/12.
        exact = density.whole & (grid.width == 1)
        coarse = any(margin.max() > 0.35 for margin, fine in zip(grid.margins(), exact) if not fine)
        if coarse or 1 / (shares**2).sum() < 2.0 ** (~exact).sum():
            cause = (
                f"the grid over {', '.join(names)} is too coarse: a few cells hold most of the probability"
            )
            outcome.warnings.append(Message("poor-approximation", cause, fix="use `--method auto`"))
    outcome.log_integral = total
    return outcome
