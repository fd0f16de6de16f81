"""What a method that has its own loop hands back."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from ppl.errors import Message
from ppl.ir.expr import Floats, Variable


@dataclass
class Outcome:
    """Draws of (chain × draw, …) for the unknowns that the plan's sampled components move."""

    values: dict[Variable, Floats] = field(default_factory=dict)
    log_integral: float | None = 0.0  # of their terms, if the method gives it
    error: float | None = None  # its Monte Carlo error
    note: str | None = None  # on what kind of figure it is, or why there is none
    log_weights: Floats | None = None  # (chain, draw)
    diagnostics: list[dict[str, object]] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)


def strata(rng: np.random.Generator, count: int, size: int) -> Floats:
    """Uniform draws of (count, size), one in each of `count` equal strata of each column, in random order."""
    levels = (np.arange(count)[:, None] + rng.random((count, size))) / count
    return rng.permuted(levels, axis=0).clip(math.ulp(0), np.nextafter(1, 0))
