"""Functions that can be observed. Their arguments fix their value, so an observation constrains the arguments."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ppl.distributions.family import INCREASING, INFINITY, INTEGER, Family, Parameter, is_whole, support
from ppl.ir.build import apply, log_indicator, where
from ppl.ir.expr import NEVER, ZERO, Expr, Op
from ppl.ir.tensor import Tensor

_VALUE = Parameter("value")


def _between_cuts(x: Expr, value: Expr, cuts: Tensor) -> Expr:
    lower, upper = where(x > 0, cuts(x - 1), NEVER), where(x < len(cuts), cuts(x), INFINITY)
    return log_indicator(lower < value) + log_indicator(value <= upper)


def _rounds_to(x: Expr, value: Expr, digits: Expr, margin: float = 2**-50) -> Expr:
    """A half goes to the even neighbour, so the cell of an even x is a few floats wider than that of an odd one."""
    unit = apply(Op.POW, 10, -digits)
    sign = where(is_whole(apply(Op.ROUND, x / unit) / 2), 1, -1)
    half = unit / 2 + sign * margin * (apply(Op.ABS, x) + unit)
    return log_indicator(x - half <= value) + log_indicator(value < x + half)


def coincide(x: Expr, value: Expr) -> Expr:
    """Equal, but for the rounding in a value such as 0.1 + 0.2."""
    return apply(Op.ABS, x - value) <= 1e-14 * apply(Op.ABS, value)


# How many of the increasing cuts lie below the value.
Interval = Family(
    "Interval",
    (_VALUE, Parameter("cuts", INCREASING, rank=1, repeats=True)),
    support=lambda value, cuts: support(0, len(cuts), integer=True),
    log_density=_between_cuts,
    certain=lambda value, cuts: cuts.map(lambda cut: cut < value).sum(),
    draw=lambda rng, value, cuts: (cuts < value[..., None]).sum(axis=-1),
)

Rounded = Family(
    "Rounded",
    (_VALUE, Parameter("digits", INTEGER)),
    support=lambda value, digits: support(),
    log_density=_rounds_to,
    certain=lambda value, digits: (
        apply(Op.ROUND, value * apply(Op.POW, 10, digits)) / apply(Op.POW, 10, digits)
    ),
    draw=lambda rng, value, digits: np.rint(value * 10**digits) / 10**digits,
)
RoundedHalfUp = replace(Rounded, log_density=partial(_rounds_to, margin=0), public=False)  # in edition 1

Exactly = Family(
    "Exactly",
    (_VALUE,),
    support=lambda value: support(),
    log_density=lambda x, value: log_indicator(apply(Op.ABS, x - value) <= 1e-8),
    certain=lambda value: value,
    draw=lambda rng, value: value,
)

# As a mixture's component, whose density is a probability.
PointMass = Family(
    "Exactly",
    (_VALUE,),
    support=lambda value: support(value, value, closed=True),
    log_density=lambda x, value: log_indicator(coincide(x, value)),
    draw=lambda rng, value: value,
    log_cdf=lambda x, value: log_indicator(x >= value),
    log_sf=lambda x, value: log_indicator(x < value),
    mean=lambda value: value,
    var=lambda value: ZERO,
    public=False,
)
WholePointMass = replace(PointMass, support=lambda value: support(value, value, integer=True))
