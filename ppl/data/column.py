"""One named array of data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ppl.errors import PplError, Span


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers of any shape, with NaN where one is missing.

    Text is held as 1-based codes into `labels`, its distinct values in sorted order.
    """

    values: NDArray[np.float64]
    origin: str  # for messages: a file's name, "--set" or "the data block"
    labels: tuple[str, ...] | None = None
    span: Span | None = None
    # Text among numbers. Such a column serves as labels; this is the error for using it as numbers.
    stray: PplError | None = None


Dataset: TypeAlias = dict[str, Column]
