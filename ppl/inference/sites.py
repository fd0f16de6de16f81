"""Moves of one element at a time, made a plate at a time: slice, enumeration and discrete Metropolis.

Elements that share no term are independent given the rest, so they move in lockstep: one pass over
the data gives each its own log conditional. Element c has the colour c % colours, and the place
c // colours among its colour. Where no such colouring is found, each element has a colour of its own.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from ppl.algebra.arrays import Part, Scatter
from ppl.algebra.compose import flat_index
from ppl.algebra.evaluate import known_ints
from ppl.algebra.expr import Data, Floats, Ints, Variable, positions
from ppl.compiler.conditionals import finite
from ppl.compiler.conditionals.base import NoClosedFormError, mentioning
from ppl.compiler.plan import Step
from ppl.graph.model import Term, log_density
from ppl.inference.move import Context, FreeMove
from ppl.native.buckets import choose
from ppl.native.program import Workspace
from ppl.native.routine import INF, Kernel, exp, floor, log, routine, uniform

_MOST_COLOURS = 32
_MOST_STEPS_OUT = 32
_MOST_SHRINKS = 300
_LEFT, _RIGHT, _SHRINK, _DONE = 0.0, 1.0, 2.0, 3.0


def _colours(scopes: list[Ints], size: int) -> int:
    pairs = [(a[a != b] - b[a != b]) for scope in scopes for a, b in itertools.combinations(scope, 2)]
    gaps = np.unique(np.concatenate([np.zeros(0, np.int64), *pairs]))
    return next((m for m in range(1, min(size, _MOST_COLOURS)) if (gaps % m).all()), size)


def local_densities(variable: Variable, terms: Sequence[Term], colour: Variable) -> tuple[int, Scatter]:
    """The number of colours; and the log conditional of each element of the current one, by place."""
    terms = mentioning(terms, [variable])
    try:
        factors = (
            [(term, reads) for term, reads in finite.factors(terms, [variable]) if reads]
            if variable.size > 1
            else []
        )
    except NoClosedFormError:
        factors = []
    cells = [[flat_index(element.args, variable.shape) for element in reads] for _, reads in factors]
    scopes = [
        np.stack([known_ints(cell, term.axes) for cell in own]) for (term, _), own in zip(factors, cells)
    ]
    colours = _colours(scopes, variable.size) if factors else variable.size
    if colours == variable.size:
        return max(colours, 1), Scatter((1,), log_density(terms).parts)
    places, parts = -(-variable.size // colours), []
    for (term, _), own, scope in zip(factors, cells, scopes):
        cell = own[0]
        if colours > 1:  # a row with no element of this colour goes to a spare place
            table = [
                np.where(scope % colours == c, scope // colours, places).min(axis=0) for c in range(colours)
            ]
            cell = Data(table)(colour(), *positions(term.axes))
        parts.append(Part(term.axes, cell, term.body))
    return colours, Scatter((places + 1,), parts)


@routine
def slice_sample(
    work: Floats,
    evaluate: Kernel,
    x: Floats,
    size: int,
    colours: int,
    colour: Floats,
    logs: Floats,
    scratch: Floats,
    whole: bool,
    widths: Floats,
    warming: Floats,
) -> None:
    """Neal's (2003) stepping out and shrinking. A whole number is the floor of a continuous one."""
    for c in range(colours):
        colour[0] = c
        count = (size - c + colours - 1) // colours
        evaluate(work)
        for g in range(count):
            i, s = c + g * colours, scratch[8 * g :]
            origin = x[i] + uniform(work) if whole else x[i]
            s[0], s[1] = origin, logs[g] + log(1.0 - uniform(work))
            s[2] = origin - widths[i] * uniform(work)
            s[3], s[4] = s[2] + widths[i], floor(_MOST_STEPS_OUT * uniform(work))
            s[5], s[6], s[7] = _MOST_STEPS_OUT - 1 - s[4], _LEFT, s[2]
            x[i] = floor(s[7]) if whole else s[7]
        moving, rounds = count, 0
        while moving > 0:
            evaluate(work)
            moving, rounds = 0, rounds + 1
            for g in range(count):
                i, s = c + g * colours, scratch[8 * g :]
                if s[6] != _DONE:
                    _advance(work, s, logs[g] > s[1] and logs[g] < INF, widths[i], rounds > _MOST_SHRINKS)
                    x[i] = floor(s[7]) if whole else s[7]
                    moving += s[6] != _DONE
        if warming[0] > 0.0:
            gain = max(0.02, 1.0 / (2.0 + 0.25 * widths[size]))
            for g in range(count):
                i, s = c + g * colours, scratch[8 * g :]
                widths[i] = max(
                    widths[i] + gain * (4.0 * abs(s[7] - s[0]) - widths[i]), 2.0 if whole else 1e-300
                )
    widths[size] += 1.0


@routine
def _advance(work: Floats, s: Floats, inside: bool, width: float, give_up: bool) -> None:
    """s holds the origin, the level, both ends, the steps left at each end, the phase, and the point to try."""
    if s[6] == _LEFT:
        if inside and s[4] > 0.0:
            s[2], s[4] = s[2] - width, s[4] - 1.0
            s[7] = s[2]
        else:
            s[6], s[7] = _RIGHT, s[3]
        return
    if s[6] == _RIGHT and inside and s[5] > 0.0:
        s[3], s[5] = s[3] + width, s[5] - 1.0
        s[7] = s[3]
        return
    if s[6] == _SHRINK:
        if inside or give_up:
            s[6], s[7] = _DONE, s[7] if inside else s[0]
            return
        s[2 if s[7] < s[0] else 3] = s[7]
    s[6], s[7] = _SHRINK, s[2] + (s[3] - s[2]) * uniform(work)


@routine
def enumerate_values(
    work: Floats,
    evaluate: Kernel,
    x: Floats,
    size: int,
    colours: int,
    colour: Floats,
    logs: Floats,
    table: Floats,
    lowest: float,
    values: int,
) -> None:
    for c in range(colours):
        colour[0] = c
        count = (size - c + colours - 1) // colours
        for k in range(values):
            for g in range(count):
                x[c + g * colours] = lowest + k
            evaluate(work)
            for g in range(count):
                table[g * values + k] = logs[g] if logs[g] > -INF else -INF
        for g in range(count):
            row, greatest, total = table[g * values :], -INF, 0.0
            for k in range(values):
                greatest = max(greatest, row[k])
            for k in range(values):
                row[k] = exp(row[k] - greatest)
                total += row[k]
            x[c + g * colours] = lowest + choose(row, values, 1, total * uniform(work))


@routine
def jump(
    work: Floats,
    evaluate: Kernel,
    x: Floats,
    size: int,
    colours: int,
    colour: Floats,
    logs: Floats,
    scratch: Floats,
    lowest: float,
    values: int,
    widths: Floats,
    warming: Floats,
) -> None:
    """Metropolis with a symmetric proposal: a geometric step or, half the time if there are few, any value."""
    for c in range(colours):
        colour[0] = c
        count = (size - c + colours - 1) // colours
        evaluate(work)
        for g in range(count):
            i, s = c + g * colours, scratch[8 * g :]
            s[0], s[1], s[2] = x[i], logs[g] + log(1.0 - uniform(work)), values > 0 and uniform(work) < 0.5
            length = 1.0 + floor(-widths[i] * log(1.0 - uniform(work)))
            x[i] += length if uniform(work) < 0.5 else -length
            if s[2] > 0.0:
                x[i] = lowest + floor(values * uniform(work))
        evaluate(work)
        for g in range(count):
            i, s = c + g * colours, scratch[8 * g :]
            accepted = logs[g] > s[1] and logs[g] < INF
            x[i] = x[i] if accepted else s[0]
            if warming[0] > 0.0 and s[2] == 0.0:
                widths[i] = max(0.5, widths[i] * exp((accepted - 0.4) / (1.0 + 0.02 * widths[size])))
    widths[size] += 1.0


class SiteMove(FreeMove):
    def __init__(self, context: Context, step: Step) -> None:
        super().__init__(context, step)
        program, (transform,) = context.program, self.coordinates.transforms
        free, colour = transform.free, Variable("colour", integer=True)
        colours, densities = local_densities(free, self.coordinates.terms, colour)
        logs, self.widths = Variable("logs", densities.shape), Variable("widths", (free.size + 1,))
        program.memory.place(self.widths)  # `start` sets them, though enumeration never reads them
        evaluate = program.assign((logs, densities))
        values = finite.values_of(transform.unknown.variable) if finite.is_finite(transform.unknown) else 0
        lowest = transform.unknown.variable.interval.lower if values else 0.0
        scratch = Variable("scratch", (logs.size * (values if step.method == "enumeration" else 8),))
        common = (evaluate, free, free.size, colours, colour, logs, scratch)
        if step.method == "slice":
            inner = program.invoke(slice_sample, *common, free.integer, self.widths, context.warming)
        elif step.method == "enumeration":
            inner = program.invoke(enumerate_values, *common, lowest, values)
        else:
            inner = program.invoke(jump, *common, lowest, values, self.widths, context.warming)
        self.surround_transforms(inner)
        if self.alone and logs.size == 1:
            self.density = evaluate, logs

    def start(self, space: Workspace) -> None:
        space[self.widths][:-1] = 2.0

    def fix_step(self, space: Workspace, size: float) -> None:
        space[self.widths][:-1] = size
