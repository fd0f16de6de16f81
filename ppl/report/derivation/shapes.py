"""A symbol for each name, and its sizes as expressions."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from ppl.errors import PplError
from ppl.frontend import tree
from ppl.ir import formula as f
from ppl.ir.expr import ONE, Axis, Expr, const
from ppl.model.elaborate import is_levels
from ppl.model.functions import REDUCTIONS
from ppl.model.lazy import CircularError, once
from ppl.model.order import names_read
from ppl.model.site import Site
from ppl.report.derivation.assumptions import Outline
from ppl.report.derivation.symbols import POSITIVE, Symbol, value_of

Size = Expr | None  # None where only the data say

_REORDERING = ("sort", "rank", "order")


def broadcast(shapes: Iterable[Sequence[Size]]) -> list[Size]:
    found: list[Size] = []
    for shape in shapes:
        found = [None] * (len(shape) - len(found)) + found
        for back in range(-len(shape), 0):
            found[back] = shape[back] if found[back] in (None, ONE) else found[back]
    return found


def _calls(node: tree.Node, name: str) -> bool:
    return isinstance(node, tree.Call) and node.function.name == name


def crosses(index: tree.Node) -> bool:
    return isinstance(index, tree.Range | tree.Whole) or is_levels(index) or _calls(index, "each")


class Shapes(ABC):
    """A vector draw needs a real axis. Where nothing gives its length, it takes `blank` and sets `guessed`."""

    def __init__(self, outline: Outline, blank: int) -> None:
        self.outline, self.blank, self.guessed = outline, blank, False
        self.ranks = outline.ranks() | {name: column.values.ndim for name, column in outline.data.items()}
        self.taken = {*outline.defining, *outline.inputs, *outline.indices}
        self.sizes: dict[Symbol, tuple[str, str]] = {}  # each with what it counts, and of which name

    @abstractmethod
    def whole_number(self, node: tree.Node) -> Expr:
        """The value of a size that is written outside any plate."""

    @abstractmethod
    def drawn_shape(self, site: Site) -> list[Size]: ...

    def free_name(self, *choices: str) -> str:
        free = next((name for name in choices if name not in self.taken), None)
        free = free or self.free_name(*(f"{choices[-1]}{n}" for n in range(2, len(self.taken) + 3)))
        self.taken.add(free)
        return free

    def _size(self, names: Sequence[str], meaning: str, name: str, count: int | None) -> Expr:
        size = Symbol(
            f.name(self.free_name(*names)), (), POSITIVE, None if count is None else np.array(count)
        )
        size.integer, self.sizes[size] = True, (meaning, name)
        return size()

    @once
    def length(self, name: str, dimension: int) -> Expr:
        column, observed = self.outline.data.get(name), self.outline.observed
        names = ["m", "d", "r"] if dimension else ["n"] * (observed == [name] or not observed) + [f"n_{name}"]
        meaning = (
            "the length of" if self.ranks.get(name, 1) == 1 else f"the size of dimension {dimension + 1} of"
        )
        return self._size(names, meaning, name, column.values.shape[dimension] if column else None)

    @once
    def level_count(self, name: str) -> Expr:
        column = self.outline.data.get(name)
        count = len(np.unique(column.values[~np.isnan(column.values)])) if column else None
        return self._size(["J", "K", f"J_{name}"], "the number of levels of", name, count)

    def count(self, size: Size) -> int | None:
        value = None if size is None else value_of(size)
        return None if value is None or not math.isfinite(value) else max(int(value), 0)

    def axis(self, size: Size) -> Axis:
        count = self.count(size)
        self.guessed |= count is None
        return Axis(count or self.blank, "k")

    def extent(self, over: tree.Node) -> Size:
        """The last index that a range, or `levels`, reaches."""
        if not self.outline.indices.isdisjoint(names_read(over)):
            return None
        if isinstance(over, tree.Call) and is_levels(over) and len(over.arguments) == 1:
            return self.level_count(over.arguments[0].span.text)
        return self.whole_number(over.last) if isinstance(over, tree.Range) else None

    def shape(self, name: str) -> list[Size]:
        try:
            return self._shape(name)
        except CircularError:
            own = self.outline.defining[name]
            return [None] * self.ranks.get(name, len(own[0].target.indices))

    def sized(self, name: str) -> list[Expr]:
        return [size or self.length(name, d) for d, size in enumerate(self.shape(name))]

    @once
    def _shape(self, name: str) -> list[Size]:
        sites = self.outline.defining.get(name, [])
        stated = [[self._stated(site, index) for index in site.target.indices] for site in sites]
        constants = [
            index for site in sites for index in site.target.indices if isinstance(index, tree.Number)
        ]
        for site in sites:
            right = self.drawn_shape(site)
            if not site.target.indices:
                stated.append(right)
            elif any(isinstance(index, tree.Whole) for index in site.target.indices):
                spans = [d for d, index in enumerate(site.target.indices) if crosses(index)]
                sizes = dict(zip(reversed(spans), reversed(right)))
                stated.append([sizes.get(d) for d in range(len(site.target.indices))])
        found = broadcast([[None] * self.ranks.get(name, 0), *stated])
        if found == [None] and constants and len(constants) == len(sites):
            found = [const(max(index.value for index in constants))]
        if column := self.outline.data.get(name):
            pairs = zip(found[len(found) - column.values.ndim :], column.values.shape)
            return [size if self.count(size) == real else None for size, real in pairs]
        return found

    def _stated(self, site: Site, index: tree.Node) -> Size:
        plates = {plate.index.name: plate.over for plate in site.plates}
        return self.extent(plates.get(index.name, index) if isinstance(index, tree.Name) else index)

    def dims(self, node: tree.Node) -> list[Size]:
        match node:
            case tree.Name(name=name) if name in self.outline.defining or name in self.outline.inputs:
                return self.shape(name)
            case tree.Vector(items=items):
                return [const(len(items)), *broadcast(map(self.dims, items))]
            case tree.Range(first=first):
                last = self.extent(node)
                return [last and last - self.whole_number(first) + 1]
            case tree.Index():
                return self.selected(self.dims(node.base), node.indices, node)
            case tree.Operation(operator="@", operands=(left, right)):
                return self.dims(left)[:-1] + self.dims(right)[1:]
            case tree.Call(function=tree.Name(name=name), arguments=(first, *others)):
                shape = self.dims(first)
                if name == "dot" and others:
                    return shape[:-1] + self.dims(others[0])[1:]
                if name == "outer" and others:
                    return shape + self.dims(others[0])
                if name == "interpolate" or (
                    name in (*_REORDERING, "concat") and len(shape) == 1 and not others
                ):
                    return shape
                if name in (*_REORDERING, "concat", "repeat", "dim"):
                    return [None]
                if name in ("length", "logdet") or (name in REDUCTIONS and not others):
                    return []
                if name == "identity":
                    return [self.whole_number(first)] * 2
                special = {"transpose": shape[::-1], "diag": shape * 2 if len(shape) == 1 else shape[:1]}
                if name in special or name == "levels":
                    return special.get(name, [self.extent(node)])
        return broadcast(map(self.dims, node.children()))

    def known_dims(self, node: tree.Node) -> list[Size]:
        """With a symbol for each size that only the data say, where a name can be found for it."""
        found = self.dims(node)
        if isinstance(node, tree.Name):
            return list(self.sized(node.name)) if found else []
        if all(found):
            return found
        if isinstance(node, tree.Index) and isinstance(node.base, tree.Name):
            return self.selected(self.known_dims(node.base), node.indices, node, known=True)
        inner = (self.known_dims(child) for child in node.children() if len(self.dims(child)) == len(found))
        return broadcast([found, next(inner, [])])

    def selected(
        self,
        shape: Sequence[Size],
        indices: Sequence[tree.Node],
        node: tree.Node | tree.Target,
        known: bool = False,
    ) -> list[Size]:
        """Arrays pair up, and ranges cross."""
        if len(shape) != len(indices):
            cause = f"`{node.span.text}` has {len(indices)} indices, where {len(shape)} are used elsewhere"
            raise PplError("wrong-indices", cause, node.span)
        dims = self.known_dims if known else self.dims
        paired, found = broadcast(dims(index) for index in indices if not crosses(index)), []
        for size, index in zip(shape, indices):
            if crosses(index):
                found += [size] if isinstance(index, tree.Whole) else self.dims(index)
            elif self.dims(index):
                found, paired = found + paired, []
        return found
