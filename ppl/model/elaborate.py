"""Syntax to values: shapes, labels and indices are worked out, and no plate is unrolled."""

from __future__ import annotations

import difflib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ppl.distributions import FAMILIES
from ppl.distributions.family import is_whole
from ppl.errors import PplError, Span
from ppl.frontend import tree
from ppl.ir.build import apply, where
from ppl.ir.compose import pick
from ppl.ir.domain import conditions
from ppl.ir.elementary import LOGICAL
from ppl.ir.evaluate import known
from ppl.ir.expr import TRUE, Axes, Data, Expr, Floats, const
from ppl.ir.interval import bounds, decide, is_integer
from ppl.model import functions, jags, vectors
from ppl.model.values import (
    Dim,
    Labels,
    Value,
    as_numbers,
    common_dims,
    elementwise,
    is_text,
    merge,
    mismatch,
    new_dim,
    onto,
    position_among,
    present,
    scalar,
)

if TYPE_CHECKING:
    from ppl.model.laws import Law

OF_A_LAW = ("log_density", "cdf", "quantile")
_SPECIAL = {
    "ifelse": (3,),
    "levels": (1,),
    "identity": (1,),
    "repeat": (2,),
    **dict.fromkeys(OF_A_LAW, (2,)),
}


class Names(Protocol):
    def has(self, name: str) -> bool:
        """Whether the model defines it or the data give it."""

    def whole(self, name: tree.Name) -> Value:
        """All of a named array."""

    def bound(self, name: tree.Name, levels: bool) -> Value | None:
        """What the data give for a name, if anything."""

    def law(self, node: tree.Node, elaborate: Elaborator) -> Law:
        """A distribution that is the argument of a function."""

    def resolve(self, expr: Expr) -> Expr:
        """The expression in terms of data and latent variables alone."""


@dataclass(frozen=True)
class IndexUse:
    """An index, to be checked where `guard` holds once everything is resolved."""

    array: str
    index: Value
    position: Expr  # 1-based
    dim: Dim
    guard: Expr
    span: Span  # of the whole selection


@dataclass(frozen=True)
class NameUse:
    """A read of a named array, whose cells must all have values where `guard` holds."""

    name: tree.Name
    indices: tuple[Expr, ...]
    guard: Expr


def suggestion(word: str, known_words: Iterable[str]) -> str | None:
    folded = {other.lower(): other for other in known_words}
    close = difflib.get_close_matches(word.lower(), folded, n=1, cutoff=0.7)
    return f"did you mean `{folded[close[0]]}`?" if close else None


def is_levels(node: tree.Node) -> bool:
    return isinstance(node, tree.Call) and node.function.name == "levels"


def _crosses(index: tree.Node) -> bool:
    called = index.function.name if isinstance(index, tree.Call) else None
    return isinstance(index, tree.Range | tree.Whole) or called in ("levels", "each")


@dataclass
class Elaborator:
    names: Names
    indices: Mapping[str, Value]  # of the enclosing plates
    uses: list[IndexUse | NameUse] = field(default_factory=list)
    by_chance: bool = False  # whether a latent value may decide if this is used

    def __call__(self, node: tree.Node) -> Value:
        span = node.span
        match node:
            case tree.Number():
                return scalar(node.value, span)
            case tree.Text():
                return Value((), const(1), span, (node.value,))
            case tree.Name() if node.name in self.indices:
                return replace(self.indices[node.name], span=span)
            case tree.Name(name="Inf") if not self.names.has("Inf"):
                return scalar(math.inf, span)
            case tree.Name():
                value = self.names.whole(node)
                self.uses.append(NameUse(node, tuple(axis.at for axis in value.axes), TRUE))
                return value
            case tree.Vector():
                return self._vector([self(item) for item in node.items], span)
            case tree.Range():
                return self._range(node)
            case tree.Index():
                return self._index(node)
            case tree.Operation():
                values = [self(operand) for operand in node.operands]
                if node.operator == "@":
                    jags.check_product(node, *(value.shape for value in values))
                return self._operation(node.operator, values, span)
            case tree.Call():
                return self._call(node)
        raise PplError("misplaced-colon", "a bare `:` can stand only among indices", span)

    def fixed(self, value: Value, role: str, axes: Axes | None = None) -> Floats:
        """The numbers in a value that the data alone must fix."""
        body = self.names.resolve(value.body)
        if not body.static:
            cause = (
                f"{role} must be known from the data, but `{value.span.text}` depends on a random variable"
            )
            raise PplError("not-fixed", cause, value.span)
        if axes is not None and not set(body.axes) <= set(axes):
            raise PplError("not-fixed", f"{role} cannot change inside a plate", value.span)
        return known(body, axes)

    def single(self, node: tree.Node, role: str) -> Value:
        value = self(node)
        if value.dims:
            raise PplError("shape-mismatch", f"{role} must be one number, but {value.describe()}", node.span)
        return value

    def _range(self, node: tree.Range) -> Value:
        ends = [self.single(end, "the end of a range") for end in (node.first, node.last)]
        first, last = (self.names.resolve(end.number) for end in ends)
        for value, end in zip(ends, (first, last)):
            if end.static and decide(is_whole(end)) is not TRUE:
                bad = known(end)[known(is_whole(end)) == 0].flat[0]
                cause = f"the end of a range must be a whole number, but it is {bad:g}"
                raise PplError("bad-range", cause.replace("is nan", "is missing"), value.span)
            if not end.static and not is_integer(end):
                cause = f"the end of a range must be a whole number, but `{value.span.text}` need not be one"
                raise PplError("bad-range", cause, value.span, f"write `round({value.span.text})`")
        length = apply("max", last - first + 1, 0)
        shortest, longest, *_ = bounds(length)
        if math.isinf(longest) and not length.static:
            raise PplError(
                "bad-range", "this range depends on a random variable that has no bound", node.span
            )
        dim = new_dim(longest, node.span)
        dim = dim if shortest == longest else replace(dim, length=length)
        start = const(bounds(first).lower) if first.static and not first.axes else first
        return Value((dim,), dim.axis.at + start, node.span)

    def _vector(self, items: list[Value], span: Span) -> Value:
        if len({item.shape for item in items}) > 1:
            raise mismatch([items[0], next(item for item in items if item.shape != items[0].shape)], span)
        dims, outer = common_dims(items, span), new_dim(len(items), span, name="k")
        items, labels = as_numbers(items)
        bodies = [onto(item.dims, dims)(item.number) for item in items]
        axes = tuple(dim.axis for dim in dims)
        if all(body.static and set(body.axes) <= set(axes) and not conditions(body) for body in bodies):
            body = Data([known(body, axes) for body in bodies])(outer.axis.at, *(axis.at for axis in axes))
        else:
            body = pick(outer.axis.at, bodies)
        return Value((outer, *dims), body, span, labels)

    def _operation(self, operator: str, values: list[Value], span: Span) -> Value:
        if operator == "@":
            return functions.matmul(span, *values)
        for value in values if operator in ("==", "!=") else ():
            value.check_as_labels()
        if operator in ("==", "!=") and all(is_text(value.labels) for value in values):
            first, second = sorted(values, key=lambda value: -len(value.labels or ()))
            assert first.labels and second.labels
            if (
                first.body.op != "const"
                and second.body.op == "const"
                and second.labels[0] not in first.labels
            ):
                cause = f"`{first.span.text}` never has the value {second.labels[0]!r}"
                fix = suggestion(str(second.labels[0]), map(str, first.labels))
                raise PplError("unknown-label", cause, second.span, fix)
            recoded = replace(second, body=position_among(first.labels, second), labels=None)
            values = [replace(first, labels=None), recoded]
        return elementwise(functions.strictly(operator, functions.OPERATORS[operator], span), values, span)

    def _call(self, node: tree.Call) -> Value:
        name, span = node.function.name, node.span
        if name not in functions.FUNCTIONS and name not in _SPECIAL:
            if name in FAMILIES:
                cause = f"`{name}` is a distribution, so it belongs directly after a `~`"
                raise PplError("distribution-as-value", cause, span, f"give it a name first: `x ~ {name}(…)`")
            fix = suggestion(name, [*functions.FUNCTIONS, *_SPECIAL])
            raise PplError("unknown-function", f"there is no function `{name}`", node.function.span, fix)
        counts = _SPECIAL.get(name) or functions.FUNCTIONS[name][0]
        if node.keywords or len(node.arguments) not in counts:
            listed = " or ".join(map(str, counts)) if len(counts) < 3 else f"1 to {counts[-1]:,}"
            wanted = f"{listed} argument{'s' * (counts != (1,))}"
            raise PplError("wrong-arguments", f"`{name}` takes {wanted}, by position", span)
        if name == "ifelse":
            return self._ifelse(node)
        first = node.arguments[0]
        if name in OF_A_LAW:
            return self.names.law(first, self).at(name, self(node.arguments[1]), span)
        if name == "repeat":
            times = self(node.arguments[1])
            return vectors.repeat(span, self(first), self.fixed(times, "a number of times", times.axes))
        if name == "identity":
            order = float(self.fixed(self.single(first, "an order"), "an order", ()))
            if order < 1 or order % 1:
                raise PplError("wrong-arguments", "`identity` takes a whole number, 1 or more", span)
            return functions.identity(span, order)
        if name in ("length", "dim", "levels"):  # they read no cell that might be missing
            value = self.names.bound(first, name == "levels") if isinstance(first, tree.Name) else None
            value = value or Elaborator(self.names, self.indices)(first)
            return (
                self._levels(value, span) if name == "levels" else functions.FUNCTIONS[name][1](span, value)
            )
        return functions.FUNCTIONS[name][1](span, *map(self, node.arguments))

    def _levels(self, value: Value, span: Span) -> Value:
        value.check_as_labels()
        found = np.unique(self.fixed(value, "the argument of `levels`", value.axes))
        found = found[~np.isnan(found)]
        labels: Labels = tuple(found.tolist())
        if value.labels and is_text(value.labels):
            labels = tuple(sorted(str(value.labels[int(code) - 1]) for code in found))
        dim = new_dim(len(labels), span, labels)
        return Value((dim,), dim.axis.at + 1 if is_text(labels) else Data(found)(dim.axis.at), span, labels)

    def _ifelse(self, node: tree.Call) -> Value:
        condition = self(node.arguments[0])
        by_chance = self.by_chance or not condition.body.static
        branches = [Elaborator(self.names, self.indices, by_chance=by_chance) for _ in range(2)]
        values = [branch(argument) for branch, argument in zip(branches, node.arguments[1:])]
        for branch, value, holds in zip(branches, values, (condition.number, ~condition.number)):
            matched = all(map(merge, reversed(condition.dims), reversed(value.dims)))
            guard = onto(condition.dims, value.dims)(holds) if matched else holds
            self.uses += [replace(use, guard=use.guard & guard) for use in branch.uses]
        values, labels = as_numbers(values)
        choice = functions.strictly("ifelse", where, node.span)
        return replace(elementwise(choice, [condition, *values], node.span), labels=labels)

    def _index(self, node: tree.Index) -> Value:
        name = node.base if isinstance(node.base, tree.Name) and node.base.name not in self.indices else None
        base = self.names.whole(name) if name else self(node.base)
        indices = [None if isinstance(index, tree.Whole) else self(index) for index in node.indices]
        dims, places = self.select(base, node.indices, indices, node.span)
        if name:
            self.uses.append(NameUse(name, places, present(dims)))
        body = base.at(*places)
        for place, dim, index in zip(places, base.dims, indices):
            # An index that a latent value puts out of range gives density zero.
            if index is not None and (self.by_chance or not (place.static and present(index.dims).static)):
                inside = (place >= 0) & (place < dim.size) & is_whole(place)
                body = where(decide(inside) if place.static else inside, body, math.nan)
        return replace(base, dims=dims, body=body, span=node.span)

    def select(
        self, base: Value, nodes: Sequence[tree.Node], indices: Sequence[Value | None], span: Span
    ) -> tuple[tuple[Dim, ...], tuple[Expr, ...]]:
        """The dimensions of a selection, and its 0-based places in `base`. Arrays pair up; ranges cross."""
        if len(indices) != len(base.dims):
            rank = len(base.dims)
            cause = f"{base.describe()}, so it takes {rank or 'no'} ind{'ex' if rank == 1 else 'ices'}"
            fix = (
                "write `:` for each dimension that you want whole" if len(indices) < len(base.dims) else None
            )
            raise PplError("wrong-indices", f"{cause}, not {len(indices)}", span, fix)
        crosses = [_crosses(node) for node in nodes]
        paired = common_dims([v for v, cross in zip(indices, crosses) if v and not cross], span)
        dims: list[Dim] = []
        places = []
        for index, dim, cross in zip(indices, base.dims, crosses):
            if index is None:
                dims.append(dim)
                places.append(dim.axis.at)
                continue
            index.check_as_labels()
            position = position_among(dim.labels, index) if dim.labels else self._plain_index(index, base)
            self.uses.append(IndexUse(base.span.text, index, position, dim, present(index.dims), span))
            if cross:
                dims += index.dims
            elif index.dims:
                position = onto(index.dims, paired)(position)
                dims += [d for d in paired if d not in dims]
            places.append(position - 1)
        return tuple(dims), tuple(places)

    def _plain_index(self, index: Value, base: Value) -> Expr:
        if is_text(index.labels) and not index.stray:
            cause = f"`{index.span.text}` is text, but this dimension of `{base.span.text}` is numbered"
            fix = f"define it over the labels: `{base.span.text}[levels({index.span.text})] ~ …`"
            raise PplError("text-as-index", cause, index.span, fix)
        if (index.body.args[0] if index.body.op == "strict" else index.body).op in LOGICAL:
            cause = f"`{index.span.text}` is 0 or 1, and a condition does not select elements"
            fix = f"weigh by it instead, as in `sum({base.span.text} * ({index.span.text}))`"
            raise PplError("condition-as-index", cause, index.span, fix)
        return index.number
