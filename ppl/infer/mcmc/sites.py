"""Moves of one element at a time, made a plate at a time: slice, enumeration and discrete Metropolis.

Elements that share no term are independent given the rest, so they move in lockstep: one pass over
the data gives each its own log conditional. Element c has the colour c % colours, and the place
c // colours among its colour. Where no such colouring is found, each element has a colour of its own.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from ppl.codegen.buckets import choose
from ppl.codegen.program import Workspace
from ppl.codegen.record import Record
from ppl.codegen.routine import INF, Kernel, exp, floor, log, routine, uniform
from ppl.compiler.conditionals import finite
from ppl.compiler.conditionals.base import NoClosedFormError, mentioning
from ppl.compiler.plan import Step
from ppl.infer.mcmc.move import Context, FreeMove
from ppl.ir.arrays import Part, Scatter
from ppl.ir.compose import flat_index
from ppl.ir.evaluate import known_ints
from ppl.ir.expr import Data, Floats, Ints, Variable, positions
from ppl.model.graph import Term, log_density

MAX_COLOURS = 32
MAX_STEPS_OUT = 32
MAX_SHRINKS = 300
_LEFT, _RIGHT, _SHRINK, _DONE = range(4)


def _colours(scopes: list[Ints], size: int) -> int:
    pairs = [(a[a != b] - b[a != b]) for scope in scopes for a, b in itertools.combinations(scope, 2)]
    gaps = np.unique(np.concatenate([np.zeros(0, np.int64), *pairs]))
    return next((m for m in range(1, min(size, MAX_COLOURS)) if (gaps % m).all()), size)


def local_densities(
    variables: list[Variable], terms: Sequence[Term], colour: Variable
) -> tuple[int, Scatter]:
    """The number of colours; and the log conditional of each element of the current one, by place.

    The variables have one shape, and their elements at one place count as one.
    """
    terms, variable = mentioning(terms, variables), variables[0]
    try:
        factors = (
            [(term, reads) for term, reads in finite.factors(terms, variables) if reads]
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


class Sites(Record):
    """`evaluate` sets `logs` to the log conditional of each element of `x` that has the colour `colour[0]`."""

    evaluate: Kernel
    x: Floats
    size: int
    colours: int
    colour: Floats
    logs: Floats
    widths: Floats  # of each element's steps
    sweeps: float


class Slice(Record):
    """One element's search for a point whose log conditional is above `level`."""

    origin: float
    level: float
    left: float
    right: float
    left_steps: float  # that it may still take outward
    right_steps: float
    phase: int
    tried: float


class Jump(Record):
    origin: float
    level: float
    anywhere: bool  # or else a geometric step


@routine
def select_colour(sites: Sites, colour: int) -> int:
    """Turn to a colour. How many elements have it."""
    sites.colour[0] = colour
    return (sites.size - colour + sites.colours - 1) // sites.colours


@routine
def slice_sample(work: Floats, sites: Sites, slices: list[Slice], whole: bool, warming: Floats) -> None:
    """Neal's (2003) stepping out and shrinking. A whole number is the floor of a continuous one."""
    x, logs, widths, colours = sites.x, sites.logs, sites.widths, sites.colours
    for c in range(colours):
        count = select_colour(sites, c)
        sites.evaluate(work)
        for g in range(count):
            i, s = c + g * colours, slices[g]
            s.origin = x[i] + uniform(work) if whole else x[i]
            s.level = logs[g] + log(1.0 - uniform(work))
            s.left = s.origin - widths[i] * uniform(work)
            s.right, s.left_steps = s.left + widths[i], floor(MAX_STEPS_OUT * uniform(work))
            s.right_steps, s.phase, s.tried = MAX_STEPS_OUT - 1 - s.left_steps, _LEFT, s.left
            x[i] = floor(s.tried) if whole else s.tried
        moving, rounds = count, 0
        while moving > 0:
            sites.evaluate(work)
            moving, rounds = 0, rounds + 1
            for g in range(count):
                i, s = c + g * colours, slices[g]
                if s.phase != _DONE:
                    _advance(work, s, logs[g] > s.level and logs[g] < INF, widths[i], rounds > MAX_SHRINKS)
                    x[i] = floor(s.tried) if whole else s.tried
                    moving += s.phase != _DONE
        if warming[0] > 0.0:
            gain = max(0.02, 1.0 / (2.0 + 0.25 * sites.sweeps))
            for g in range(count):
                i, moved = c + g * colours, abs(slices[g].tried - slices[g].origin)
                widths[i] = max(widths[i] + gain * (4.0 * moved - widths[i]), 2.0 if whole else 1e-300)
    sites.sweeps += 1.0


@routine
def _advance(work: Floats, s: Slice, inside: bool, width: float, give_up: bool) -> None:
    """Choose the next point to try, given whether the last was inside the slice."""
    if s.phase == _LEFT:
        if inside and s.left_steps > 0.0:
            s.left, s.left_steps = s.left - width, s.left_steps - 1.0
            s.tried = s.left
        else:
            s.phase, s.tried = _RIGHT, s.right
        return
    if s.phase == _RIGHT and inside and s.right_steps > 0.0:
        s.right, s.right_steps = s.right + width, s.right_steps - 1.0
        s.tried = s.right
        return
    if s.phase == _SHRINK:
        if inside or give_up:
            s.phase, s.tried = _DONE, s.tried if inside else s.origin
            return
        below = s.tried < s.origin
        s.left, s.right = s.tried if below else s.left, s.right if below else s.tried
    s.phase, s.tried = _SHRINK, s.left + (s.right - s.left) * uniform(work)


@routine
def enumerate_values(work: Floats, sites: Sites, table: Floats, lowest: float, values: int) -> None:
    x, logs, colours = sites.x, sites.logs, sites.colours
    for c in range(colours):
        count = select_colour(sites, c)
        for k in range(values):
            for g in range(count):
                x[c + g * colours] = lowest + k
            sites.evaluate(work)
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
def jump(work: Floats, sites: Sites, jumps: list[Jump], lowest: float, values: int, warming: Floats) -> None:
    """Metropolis with a symmetric proposal: a geometric step or, half the time if there are few, any value."""
    x, logs, widths, colours = sites.x, sites.logs, sites.widths, sites.colours
    for c in range(colours):
        count = select_colour(sites, c)
        sites.evaluate(work)
        for g in range(count):
            i, j = c + g * colours, jumps[g]
            j.origin, j.level = x[i], logs[g] + log(1.0 - uniform(work))
            j.anywhere = values > 0 and uniform(work) < 0.5
            length = 1.0 + floor(-widths[i] * log(1.0 - uniform(work)))
            x[i] += length if uniform(work) < 0.5 else -length
            if j.anywhere:
                x[i] = lowest + floor(values * uniform(work))
        sites.evaluate(work)
        for g in range(count):
            i, j = c + g * colours, jumps[g]
            accepted = logs[g] > j.level and logs[g] < INF
            x[i] = x[i] if accepted else j.origin
            if warming[0] > 0.0 and not j.anywhere:
                widths[i] = max(0.5, widths[i] * exp((accepted - 0.4) / (1.0 + 0.02 * sites.sweeps)))
    sites.sweeps += 1.0


class SiteMove(FreeMove):
    def __init__(self, context: Context, step: Step) -> None:
        super().__init__(context, step)
        program, (transform,) = context.program, self.coordinates.transforms
        free, colour = transform.free, Variable("colour", integer=True)
        colours, densities = local_densities([free], self.coordinates.terms, colour)
        logs = Variable("logs", densities.shape)
        evaluate = program.assign((logs, densities))
        values = finite.values_of(transform.unknown.variable) if finite.is_finite(transform.unknown) else 0
        lowest = transform.unknown.variable.interval.lower if values else 0.0
        variables, size = {"x": free, "colour": colour, "logs": logs}, free.size
        self.sites = program.record(Sites, size, evaluate=evaluate, size=size, colours=colours, **variables)
        if step.method == "slice":
            slices = program.record(Slice, 0, logs.size)
            inner = program.invoke(slice_sample, self.sites, slices, free.integer, context.warming)
        elif step.method == "enumeration":
            table = Variable("table", (logs.size, values))
            inner = program.invoke(enumerate_values, self.sites, table, lowest, values)
        else:
            jumps = program.record(Jump, 0, logs.size)
            inner = program.invoke(jump, self.sites, jumps, lowest, values, context.warming)
        self.surround_transforms(inner)
        if self.alone and logs.size == 1:
            self.density = evaluate, logs

    def start(self, space: Workspace) -> None:
        space.view(self.sites).widths[...] = 2.0

    def fix_step(self, space: Workspace, size: float) -> None:
        space.view(self.sites).widths[...] = size
