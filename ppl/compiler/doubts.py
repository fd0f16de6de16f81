"""Arguments and indices that the priors allow to be invalid.

Interval arithmetic proves most of them safe. The rest are tried on draws from the prior, so that a
model is warned about only for something that really happens.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ppl.algebra.evaluate import in_chunks
from ppl.algebra.expr import ONE, ZERO, Variable, count
from ppl.algebra.interval import is_nonnegative
from ppl.compiler.forward import draw_forward
from ppl.compiler.structure import ancestors
from ppl.distributions.combinators import Ordered, Truncated
from ppl.distributions.continuous import Cauchy
from ppl.distributions.distribution import Check, Member
from ppl.errors import Message
from ppl.graph.model import Graph, Unknown

_TRIALS = 1000
_MOST_VALUES = 2_000_000


def _drawable(unknown: Unknown) -> Unknown:
    """An improper prior is stood in for by a wide one on the same support."""
    if unknown.distribution and unknown.distribution.normalised:
        return unknown
    wide = Truncated(Member(Cauchy, (ZERO, ONE)), unknown.support.lower, unknown.support.upper)
    if not isinstance(ordered := unknown.distribution, Ordered):
        return replace(unknown, distribution=wide)
    return unknown if ordered.base.normalised else replace(unknown, distribution=replace(ordered, base=wide))


def broken_checks(graph: Graph) -> list[Check]:
    # What cannot be negative reaches zero only by rounding.
    doubts = [
        check
        for check in graph.doubts
        if not check.implied
        and not (
            check.holds.body.op == "lt"
            and is_nonnegative(check.holds.body.args[1] - check.holds.body.args[0])
            and not _can_be_zero(check)
        )
    ]
    doubts += [check for check in graph.doubts if check.implied and check.may_be_undefined]
    if not doubts:
        return []
    needed = ancestors(
        graph.unknowns, {variable for check in doubts for variable in check.holds.body.variables}
    )
    unknowns = [_drawable(unknown) for unknown in graph.unknowns if unknown.variable in needed]
    widest = max(*(variable.size for variable in needed), *(count(check.holds.body.axes) for check in doubts))
    trials = int(np.clip(_MOST_VALUES // widest, 2, _TRIALS))
    values = draw_forward(unknowns, {}, trials, np.random.default_rng(0))
    broken = []
    for check in doubts:
        holds = check.holds.body
        usable = _moderate(values, holds.variables, trials)
        chunks = in_chunks([holds], values, trials)
        if any(((at(holds, holds.axes) == 0).T & usable[chunk]).any() for chunk, at in chunks):
            broken.append(check)
    return broken


def _can_be_zero(check: Check) -> bool:
    return any(variable.integer for variable in check.holds.body.variables)


def _moderate(values: dict[Variable, np.ndarray], variables: frozenset[Variable], trials: int) -> np.ndarray:
    """The draws in which nothing is missing, or so large that overflow could be to blame."""
    usable = np.ones(trials, bool)
    for variable in variables:
        usable &= (abs(values[variable]).reshape(trials, -1) < 1e50).all(axis=1)
    return usable


def warning(check: Check) -> Message:
    cause = (
        f"{check.demand}, but the priors allow `{check.span.text}` to break that; there the density is zero"
    )
    fix = "use priors that keep it in range, such as HalfNormal for a scale or Beta for a probability"
    return Message("may-be-invalid", cause, check.span, fix)
