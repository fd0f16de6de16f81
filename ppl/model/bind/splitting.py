"""A statement whose vectors differ in length from row to row becomes one statement for each kind of row."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ppl.errors import Span
from ppl.ir.expr import Floats
from ppl.model import typed
from ppl.model.typed import Apply, Constant, Node, Site, selection

HIDDEN_INDEX = "`"  # no model can name it; each plate that picks out rows has an index that starts so


class SplitError(Exception):
    """`site` cannot be bound as one statement, but `parts` can."""

    def __init__(self, site: Site, parts: Sequence[Site]) -> None:
        self.site, self.parts = site, parts


def _only_where(left: Node, right: float, site: Site) -> Site:
    """Inside `for _ in 1:(left == right)`, which runs once or not at all."""
    span = left.span
    ends = Constant(span, 1.0), Apply(span, "==", parts=(left, Constant(span, float(right))))
    index = typed.PlateIndex(span, f"{HIDDEN_INDEX}{len(site.plates)}")
    plate = typed.Loop(index, typed.Sequence(span, parts=ends))
    return replace(site, plates=(*site.plates, plate))


def _numbers(span: Span, values: Iterable[float]) -> typed.Stack:
    return typed.Stack(span, parts=tuple(Constant(span, float(value)) for value in values))


def by_length(site: Site, ragged: Node, lengths: Floats) -> SplitError:
    length = Apply(ragged.span, "length", parts=(ragged,))
    return SplitError(site, [_only_where(length, n, site) for n in np.unique(lengths).tolist()])


def by_zeros(site: Site, along: int, weights: Floats) -> SplitError:
    """A Dirichlet's element whose weight is 0 is itself 0, and the others are a Dirichlet of their own.

    `weights` has a row for each draw, and `along` says which index on the left runs along a draw.
    """
    (alpha,), span = site.right.parts, site.target.span
    indices, zero = site.indices or (typed.Whole(span),), Constant(span, 0.0)

    def some(chosen: Floats) -> Node:
        own, index = _numbers(span, np.flatnonzero(chosen) + 1.0), indices[along]
        index = own if isinstance(index, typed.Whole) else selection(index, own)
        return typed.Select(span, parts=(site.array, *indices[:along], index, *indices[along + 1 :]))

    parts = []
    for live in np.unique(weights != 0, axis=0):
        kept = replace(site.right, parts=(selection(alpha, _numbers(span, np.flatnonzero(live) + 1.0)),))
        body = [replace(site, target=some(live), right=kept)]
        body += [] if live.all() else [replace(site, kind="=", target=some(~live), right=zero)]
        differs = Apply(span, "!=", parts=(Apply(span, "!=", parts=(alpha, zero)), _numbers(span, live)))
        parts += [_only_where(Apply(span, "sum", parts=(differs,)), 0, own) for own in body]
    return SplitError(site, parts)
