"""Limits on a model's size, far above real use. `values.py` has those on one array."""

from __future__ import annotations

from collections.abc import Iterable

from ppl.errors import PplError, Span
from ppl.ir.expr import Expr, walk

MAX_STATEMENTS = 5_000
MAX_OPERATIONS = 100_000  # in one statement, with the definitions that it uses written out
MAX_SORTED = 10_000  # latent elements, each of which is compared with every other
MAX_COMPONENTS = 1_000  # of a Mixture
MAX_ORDER = 5_000  # of a matrix that is factorised
MAX_PRODUCTS = 20_000_000_000  # multiplications in one matrix product


def check_limit(size: float, most: int, what: str, span: Span, fix: str | None = None) -> None:
    if not size <= most:
        shown = f"{size:,.0f}" if size < 1e10 else f"{size:.3g}"
        raise PplError("too-large", f"this has {shown} {what}; the limit is {most:,}", span, fix)


def check_order(order: int, span: Span) -> None:
    fix = (
        "write the model in terms of conditionals, such as `x[t] ~ Normal(x[t - 1], s)`, or use fewer points"
    )
    check_limit(order, MAX_ORDER, "rows in a matrix that must be factorised", span, fix)


class Operations:
    """Counts the nodes of expressions as trees. Each definition that uses the last one twice doubles that."""

    def __init__(self) -> None:
        self._counts: dict[Expr, int] = {}

    def check(self, expressions: Iterable[Expr], span: Span) -> None:
        counts = self._counts
        for expr in expressions:
            for node in walk(expr, enter=lambda node: node not in counts):
                counts[node] = 1 + sum(counts[arg] for arg in node.args)
            fix = "write a chain of definitions as a plate, such as `for t in 2:T { x[t] = … }`"
            what = "operations, with its definitions written out"
            check_limit(counts[expr], MAX_OPERATIONS, what, span, fix)
