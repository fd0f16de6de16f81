"""Shapes that mean one thing in the language, and another or nothing in JAGS. A BUGS model is refused them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ppl.errors import PplError, Span
from ppl.frontend.bugs import is_bugs
from ppl.model import typed


def _is_held_to_jags(span: Span) -> bool:
    return span.source.edition > 1 and is_bugs(span.source)


def stretches(shapes: Sequence[tuple[int, ...]], span: Span) -> bool:
    """Whether a BUGS model repeats a row or a column to fill a matrix. JAGS repeats only single numbers."""
    arrays = [shape for shape in shapes if math.prod(shape) > 1]
    rank = max(map(len, arrays), default=0)
    return len({(1,) * (rank - len(shape)) + shape for shape in arrays}) > 1 and _is_held_to_jags(span)


def check_product(node: typed.Apply, left: tuple[int, ...], right: tuple[int, ...]) -> None:
    """JAGS has no columns, only vectors: it takes a column times a row as an inner product, or refuses."""
    last = node.parts[-1]
    turned = typed.applies(last, "transpose") and len(right) == 1
    outer = turned or (left[1:] == (1,) and right == left[::-1])
    if outer and math.prod(right) > 1 and _is_held_to_jags(node.span):
        cause = f"`%*%` cannot have the row `{last.span.text}` on its right, since JAGS has no outer product"
        fix = "write `C[i, j] <- a[i] * b[j]` in two loops, or `inprod(a, b)` for the inner product"
        raise PplError("shape-mismatch", cause, node.span, fix)
