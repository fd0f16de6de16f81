"""A statement whose vectors differ in length from row to row becomes one statement for each kind of row."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ppl.errors import Span
from ppl.frontend import tree
from ppl.ir.expr import Floats

HIDDEN_INDEX = "`"  # no model can name it; each plate that picks out rows has an index that starts so


class SplitError(Exception):
    """The graph must be built again, with `parts` in the place of `statement`."""

    def __init__(self, statement: tree.Statement, parts: Sequence[tree.Statement]) -> None:
        self.statement, self.parts = statement, parts

    def applied(self, statements: Sequence[tree.Statement]) -> Iterator[tree.Statement]:
        for statement in statements:
            if statement is self.statement:
                yield from self.parts
            elif isinstance(statement, tree.Plate):
                yield replace(statement, body=tuple(self.applied(statement.body)))
            else:
                yield statement


def _only_where(left: tree.Node, right: float, depth: int, body: Sequence[tree.Statement]) -> tree.Plate:
    """`for _ in 1:(left == right)`, which runs once or not at all."""
    span = left.span
    holds = tree.Operation(span, "==", (left, tree.Number(span, right)))
    index = tree.Name(span, f"{HIDDEN_INDEX}{depth}")
    return tree.Plate(span, index, tree.Range(span, tree.Number(span, 1), holds), tuple(body))


def _numbers(span: Span, values: Iterable[float]) -> tree.Vector:
    return tree.Vector(span, tuple(tree.Number(span, float(value)) for value in values))


def by_length(statement: tree.Statement, ragged: tree.Range, lengths: Floats, depth: int) -> SplitError:
    length = tree.Call(ragged.span, tree.Name(ragged.span, "length"), (ragged,))
    parts = [_only_where(length, n, depth, [replace(statement)]) for n in np.unique(lengths).tolist()]
    return SplitError(statement, parts)


def by_zeros(draw: tree.Draw, along: int, weights: Floats, depth: int) -> SplitError:
    """A Dirichlet's element whose weight is 0 is itself 0, and the others are a Dirichlet of their own.

    `weights` has a row for each draw, and `along` says which index on the left runs along a draw.
    """
    call, span = draw.distribution, draw.target.span
    assert isinstance(call, tree.Call)
    (alpha,), indices = call.children(), draw.target.indices or (tree.Whole(span),)

    def some(chosen: Floats) -> tree.Target:
        own, index = _numbers(span, np.flatnonzero(chosen) + 1.0), indices[along]
        index = own if isinstance(index, tree.Whole) else tree.Index(index.span, index, (own,))
        return replace(draw.target, indices=(*indices[:along], index, *indices[along + 1 :]))

    parts = []
    for live in np.unique(weights != 0, axis=0):
        kept = tree.Index(alpha.span, alpha, (_numbers(span, np.flatnonzero(live) + 1.0),))
        body: list[tree.Statement] = [
            tree.Draw(draw.span, some(live), tree.Call(call.span, call.function, (kept,)))
        ]
        if not live.all():
            body.append(tree.Assign(draw.span, some(~live), tree.Number(span, 0)))
        nonzero = tree.Operation(span, "!=", (alpha, tree.Number(span, 0)))
        differs = tree.Operation(span, "!=", (nonzero, _numbers(span, live)))
        parts.append(_only_where(tree.Call(span, tree.Name(span, "sum"), (differs,)), 0, depth, body))
    return SplitError(draw, parts)
