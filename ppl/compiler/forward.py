"""Drawing unknowns from their own distributions, parents first."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from ppl.algebra.evaluate import Evaluator, in_chunks
from ppl.algebra.expr import Floats, Variable, positions
from ppl.algebra.rows import flatten
from ppl.graph.model import Unknown


def draw_forward(
    unknowns: Sequence[Unknown], values: Mapping[Variable, Floats], draws: int, rng: np.random.Generator
) -> dict[Variable, Floats]:
    """`values` has the draws of their other parents. A draw whose arguments are not valid is NaN.

    Where `values` has one of the unknowns themselves, only its NaN elements are drawn.
    """
    drawn = {
        u.variable: np.full((draws, *u.variable.shape), values.get(u.variable, np.nan)) for u in unknowns
    }
    everything = {**values, **drawn}
    for _, group in itertools.groupby(sorted(unknowns, key=lambda u: u.stage), lambda u: u.stage):
        stage = list(group)
        if stage[0].levels is not None:
            _draw_by_levels(stage, everything, draws, rng)
            continue
        for unknown in stage:
            assert unknown.distribution is not None
            needed = [
                *unknown.distribution.expressions(),
                unknown.variable(*positions(unknown.axes), *[0] * len(unknown.event)),
            ]
            for chunk, at in in_chunks(needed, everything, draws, rng):
                target = drawn[unknown.variable][chunk]
                np.copyto(target, unknown.distribution.draw(at, unknown.axes), where=np.isnan(target))
    return drawn


def _draw_by_levels(
    unknowns: list[Unknown], values: dict[Variable, Floats], draws: int, rng: np.random.Generator
) -> None:
    """Within a recurrence, the rows on one level are drawn together."""
    jobs = []
    for unknown in unknowns:
        assert unknown.levels is not None and unknown.distribution is not None
        flat, levels = flatten(unknown.axes), unknown.levels.ravel()
        distribution, order = unknown.distribution.map(flat.move), levels.argsort(kind="stable")
        target = values[unknown.variable].reshape(draws, len(levels), *unknown.event)
        for rows in np.split(order, np.flatnonzero(np.diff(levels[order])) + 1):
            jobs.append((levels[rows[0]], distribution, flat.axes, rows, target))
    for _, distribution, axes, rows, target in sorted(jobs, key=lambda job: job[0]):
        if (open_ones := np.isnan(target[:, rows])).any():
            fresh = distribution.draw(Evaluator(values, rng, draws, {axes[0]: rows}), axes)
            target[:, rows] = np.where(open_ones, fresh, target[:, rows])
