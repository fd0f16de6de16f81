"""The functions that join, repeat, sort and interpolate vectors."""

from __future__ import annotations

import functools
import math
from dataclasses import replace

import numpy as np

from ppl.errors import PplError, Span
from ppl.ir.build import apply, equal, where
from ppl.ir.compose import pick
from ppl.ir.evaluate import known
from ppl.ir.expr import TRUE, ZERO, Data, Expr, Floats, Op
from ppl.ir.tensor import Tensor, stored, summed
from ppl.model.limits import MAX_SORTED, check_limit
from ppl.model.values import Value, as_numbers, new_dim

MAX_IN_NETWORK = 6


def _flat(value: Value) -> Tensor:
    """The elements column by column, as R and JAGS list them."""
    tensor, size = value.tensor, math.prod(value.shape)
    if len(value.dims) < 2:
        return tensor if value.dims else Tensor.of([1], lambda _: tensor.body)
    places = np.unravel_index(np.arange(size), value.shape, order="F")
    return Tensor.of([size], lambda k: tensor(*(Data(along)(k) for along in places)))


def _vector(span: Span, tensor: Tensor) -> Value:
    dim = new_dim(len(tensor), span)
    return Value((dim,), tensor(dim.axis.at), span)


def concat(span: Span, *values: Value) -> Value:
    def join(first: Tensor, second: Tensor) -> Tensor:
        size = len(first)
        return Tensor.of(
            [size + len(second)],
            lambda k: where(k < size, first(apply(Op.MIN, k, size - 1)), second(apply(Op.MAX, k - size, 0))),
        )

    coded, labels = as_numbers(list(values))
    parts = [part for part in map(_flat, coded) if len(part)] or [_flat(coded[0])]
    return replace(_vector(span, functools.reduce(join, parts)), labels=labels)


def repeat(span: Span, value: Value, times: Floats) -> Value:
    """All of it so many times; or, given a count for each element, each in turn."""
    flat, counts = _flat(value), np.ravel(times)
    if counts.size not in (1, len(flat)) or not ((counts >= 0) & (counts % 1 == 0)).all():
        cause = "`repeat` takes one whole number of times, or one for each element"
        raise PplError("wrong-arguments", cause, span)
    dim, own = new_dim(np.broadcast_to(counts, len(flat)).sum(), span), np.arange(len(flat))
    places = np.tile(own, int(counts[0])) if counts.size == 1 else np.repeat(own, counts.astype(int))
    return Value((dim,), flat(Data(places)(dim.axis.at)), span)


def _sortable(value: Value) -> Tensor:
    if not value.body.static:
        check_limit(math.prod(value.shape), MAX_SORTED, "elements to sort that are not data", value.span)
    return _flat(value)


def _ranks(x: Tensor) -> Tensor:
    """From 0. Equal elements keep their order."""
    if x.body.static and x.body.axes == x.axes:
        return Tensor.of(x.shape, Data(known(x.body).argsort(kind="stable").argsort()))
    return Tensor.of(x.shape, lambda i: summed(len(x), lambda j: where(j < i, x(j) <= x(i), x(j) < x(i))))


def _by_rank(x: Tensor, of: Tensor) -> Tensor:
    """The elements of `of`, in the order that sorts x."""
    ranks = _ranks(x)
    if ranks.body.static and ranks.body.axes == ranks.axes:
        return Tensor.of(x.shape, lambda k: of(Data(known(ranks.body).argsort())(k)))
    ranks = ranks.map(stored)
    return Tensor.of(x.shape, lambda k: summed(len(x), lambda i: where(equal(ranks(i), k), of(i), 0)))


def rank(span: Span, value: Value) -> Value:
    return _vector(span, _ranks(_sortable(value)).map(lambda place: place + 1))


def order(span: Span, value: Value) -> Value:
    x = _sortable(value)
    return _vector(span, _by_rank(x, Tensor.of(x.shape, lambda i: i + 1)))


def sort(span: Span, value: Value) -> Value:
    """A short vector goes through exchanges of neighbours, in which the samplers can see that it is continuous."""
    x = _sortable(value)
    if not 0 < len(x) <= MAX_IN_NETWORK:
        return _vector(span, _by_rank(x, x))
    items = [x(k) for k in range(len(x))]
    for sweep in range(len(items)):
        for k in range(sweep % 2, len(items) - 1, 2):
            items[k : k + 2] = [apply(end, *items[k : k + 2]) for end in (Op.MIN, Op.MAX)]
    return _vector(span, Tensor.of(x.shape, lambda k: pick(k, items)))


def interpolate(span: Span, at: Value, xs: Value, ys: Value) -> Value:
    """Straight lines between the points (xs, ys), level beyond the ends: y₁, plus each segment's share of its rise."""
    x, y = _flat(xs), _flat(ys)
    if len(x) != len(y) or not len(x):
        cause = f"the points do not pair up: {xs.describe()}, and {ys.describe()}"
        raise PplError("shape-mismatch", cause, span)

    ordered = Tensor.of([len(x) - 1], lambda k: x(k) <= x(k + 1)).all() if span.source.edition > 1 else TRUE
    if ordered.static and not known(ordered).all():
        raise PplError("invalid-argument", f"`{xs.span.text}` must be in increasing order", xs.span)

    def rise(k: Expr) -> Expr:
        share = apply(Op.MIN, apply(Op.MAX, (at.number - x(k)) / (x(k + 1) - x(k)), 0), 1)
        return (y(k + 1) - y(k)) * where(x(k) < x(k + 1), share, at.number >= x(k))

    return Value(at.dims, where(ordered, y(ZERO) + summed(len(x) - 1, rise), math.nan), span)
