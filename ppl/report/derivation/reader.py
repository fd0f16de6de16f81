"""The language's expressions, element by element, in symbols."""

from __future__ import annotations

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ppl.errors import PplError
from ppl.frontend import tree
from ppl.ir import formula as f
from ppl.ir import tensor
from ppl.ir.build import apply, equal, exp, log, where
from ppl.ir.compose import pick
from ppl.ir.expr import ONE, Axes, Expr, Floats, Interval, axes_for, const, positions
from ppl.ir.tensor import Tensor
from ppl.model.elaborate import Elaborator, is_levels
from ppl.model.functions import ELEMENTWISE, FUNCTIONS, INVERSE_LINKS, OPERATORS
from ppl.model.lazy import once
from ppl.model.site import Site
from ppl.report.derivation.shapes import Shapes, Size, crosses
from ppl.report.derivation.symbols import (
    POSITIVE,
    Abbreviation,
    Counter,
    Literal,
    Range,
    Symbol,
    named,
    reduced,
)

_FOLDS = {"sum": "sum", "prod": "product", "max": "greatest"}
_WRITTEN_BY_NAME = ("softmax", "cumsum", "sd", "var", "logsumexp", "identity", "diag", "cholesky")
_ARGUMENT_COUNTS = {"ifelse": (3,), "levels": (1,), "identity": (1,), "repeat": (2,)}
_OPAQUE = ("concat", "repeat", "interpolate", "sort", "rank", "order", "dim")


@dataclass(frozen=True)
class Scope:
    indices: Mapping[str, Expr] = field(default_factory=dict)
    as_written: bool = False  # names that `=` defines are left as names
    folding: bool = False  # numbers are plain numbers, as an index or an exponent needs


class Reader(Shapes):
    @abstractmethod
    def constrain(self, symbol: Symbol) -> None:
        """Give a random variable's symbol its support."""

    def symbol(self, name: str) -> Symbol:
        symbol, constrained = self._symbol(name), self.__dict__.setdefault("_constrained", set())
        if name not in constrained:
            constrained.add(name)
            if name in self.outline.random:
                self.constrain(symbol)
            elif name in self.outline.defining:  # it stands for a function of the random variables above it
                above = self.outline.ancestors(name).intersection(self.outline.random)
                symbol.variables = symbol.variables.union(map(self._symbol, above))
        return symbol

    @once
    def _symbol(self, name: str) -> Symbol:
        if column := self.outline.data.get(name):
            return Symbol(f.name(name), column.values.shape, _sign_of(column.values), column.values)
        symbol = Symbol(f.name(name), tuple(self.count(size) or self.blank for size in self.shape(name)))
        symbol.interval = POSITIVE if name in self.positive else symbol.interval
        return symbol

    @functools.cached_property
    def positive(self) -> set[str]:
        return self.outline.positive()

    def whole_number(self, node: tree.Node) -> Expr:
        return self.element(node, (), Scope(folding=True))

    def range_to(self, size: Size, letter: str, node: tree.Node) -> Range:
        size = size or self.length(node.span.text, 0)
        of = self.sizes.get(size.data, ("", ""))
        levels = self.symbol(of[1]) if "levels" in of[0] and of[1] in self.ranks else None
        return Range(Counter(letter, levels), ONE, size)

    def range_over(self, node: tree.Node, letter: str, scope: Scope) -> tuple[Range, Expr]:
        """The rows of a plate or of a slice, and its index in each."""
        if isinstance(node, tree.Range):
            ends = (self.element(end, (), replace(scope, folding=True)) for end in (node.first, node.last))
            each = Range(Counter(letter), *ends)
            return each, each.counter.index
        if len(dims := self.known_dims(node)) != 1:
            cause = f"a plate runs over a range or a vector, which `{node.span.text}` is not"
            raise PplError("bad-plate", cause, node.span, f"write `1:{node.span.text}`")
        each = self.range_to(dims[0], letter, node)
        return each, self.element(node, (each.position,), scope)

    def array(self, node: tree.Node, at: Sequence[Expr], axes: Axes, scope: Scope) -> Tensor:
        return Tensor(axes, self.element(node, (*at, *positions(axes)), scope))

    def element(self, node: tree.Node, at: Sequence[Expr], scope: Scope) -> Expr:
        """The value at the positions `at`, of which it takes the last, as broadcasting does."""
        rank = len(self.dims(node))
        if rank > len(at):
            cause = f"`{node.span.text}` has {rank} dimension{'s' * (rank > 1)}, which is more than fits here"
            raise PplError("shape-mismatch", cause, node.span, "index it, as in `alpha[group]`")
        at = tuple(at[len(at) - rank :])
        match node:
            case tree.Number(value=value):
                plain = scope.folding or value in (0, 1, math.inf)
                return const(value) if plain else self._literal(node)()
            case tree.Text():
                return self._label(node.value)()
            case tree.Name(name=name):
                return scope.indices[name] if name in scope.indices else self._named(node, at, scope)
            case tree.Vector(items=items):
                if (
                    _numbers(node) is not None
                    and len(items) > 1
                    and at[0].op != "const"
                    and not scope.folding
                ):
                    return self._literal(node)(*at)
                return pick(at[0], [self.element(item, at[1:], scope) for item in items])
            case tree.Range(first=first):
                return self.element(first, (), replace(scope, folding=True)) + at[0]
            case tree.Index():
                return self.element(node.base, self.places(node.indices, at, scope), scope)
            case tree.Operation(operator="@", operands=(left, right)):
                return self._product(left, right, at, scope)
            case tree.Operation(operator="^", operands=(left, right)):
                return self.element(left, at, scope) ** self.element(right, at, replace(scope, folding=True))
            case tree.Operation():
                return OPERATORS[node.operator](*(self.element(each, at, scope) for each in node.operands))
            case tree.Call():
                return self._call(node, at, scope)
        raise PplError("misplaced-colon", "a bare `:` can stand only among indices", node.span)

    @once
    def _literal(self, node: tree.Node) -> Literal:
        return Literal(np.array(_numbers(node), dtype=np.float64))

    @once
    def _identity(self, order: int | None) -> Symbol:
        return Symbol(f.word("I"), (order or self.blank,) * 2, values=np.eye(order) if order else None)

    @once
    def _label(self, label: str) -> Symbol:
        columns = [column.labels for column in self.outline.data.values() if label in (column.labels or ())]
        code = np.array((columns[0] or ()).index(label) + 1.0) if len(set(columns)) == 1 else None
        return Symbol(f.phrase(f"'{label}'"), values=code)

    def places(self, indices: Sequence[tree.Node], at: Sequence[Expr], scope: Scope) -> list[Expr]:
        left, paired, found = list(at), list[Expr](), []
        width = max((len(self.dims(index)) for index in indices if not crosses(index)), default=0)
        for index in indices:
            if not crosses(index) and self.dims(index) and not paired:
                paired, left = left[:width], left[width:]
            own = [left.pop(0)] if crosses(index) else paired
            whole = isinstance(index, tree.Whole)
            found.append(own[0] if whole else self.element(index, own, replace(scope, folding=True)) - 1)
        return found

    def _named(self, node: tree.Name, at: Sequence[Expr], scope: Scope) -> Expr:
        outline, name = self.outline, node.name
        if name not in outline.defining and name not in outline.inputs:
            if name == "Inf":
                return const(math.inf)
            raise PplError("unknown-name", f"`{name}` is an index, and this is outside its plate", node.span)
        sites = outline.defining.get(name, [])
        looped = bool(sites) and any(name in outline.ancestors(n) | {n} for n in outline.network.pred[name])
        if sites and name not in outline.random and not scope.as_written and not looped:
            cases = [self._defined(site, at, scope) for site in sites]
            if all(cases):
                *others, (_, value) = filter(None, cases)
                for holds, defined in reversed(others):
                    value = where(holds, defined, value)
                return value
        return self.symbol(name)(*at)

    def _defined(self, site: Site, at: Sequence[Expr], scope: Scope) -> tuple[Expr, Expr] | None:
        """When a statement defines the element, and as what; or None if its indices cannot be solved for."""
        plates = {plate.index.name: plate.over for plate in site.plates}
        indices, rest, holds = dict[str, Expr](), [] if site.target.indices else list(at), ONE
        for index, place in zip(site.target.indices, at):
            over = (
                plates.get(index.name) if isinstance(index, tree.Name) else index if crosses(index) else None
            )
            inner, first = Scope(indices, folding=True), ONE
            if isinstance(over, tree.Range) and self.extent(over.first) is None:
                if any(isinstance(n, tree.Name) and n.name in plates.keys() - indices for n in over.walk()):
                    return None
                first, last = (self.element(end, (), inner) for end in (over.first, over.last))
                holds &= (first <= place + 1) & (place + 1 <= last)
            if isinstance(index, tree.Name) and over:
                indices[index.name] = place + 1
            elif over:
                rest.append(place + 1 - first)
            elif isinstance(index, tree.Number):
                holds &= equal(place + 1, index.value)
            else:
                return None
        if indices.keys() != plates.keys():
            return None
        return holds, self.assigned(site, rest, replace(scope, indices=indices))

    def assigned(self, site: Site, at: Sequence[Expr], scope: Scope) -> Expr:
        value, link = self.element(site.right, at, scope), getattr(site.node, "link", None)
        if link and link.name not in INVERSE_LINKS:
            fix = f"the links are {', '.join(INVERSE_LINKS)}"
            raise PplError("unknown-link", f"`{link.name}` is not a link", link.span, fix)
        return ELEMENTWISE[INVERSE_LINKS[link.name]](value) if link and not scope.as_written else value

    def _whole(self, node: tree.Node, scope: Scope) -> Tensor:
        """For printing by name, so its axes' sizes do not matter."""
        return self.array(node, (), axes_for([self.blank] * len(self.dims(node))), scope)

    def _product(self, left: tree.Node, right: tree.Node, at: Sequence[Expr], scope: Scope) -> Expr:
        rows, inner = len(self.dims(left)) - 1, self.dims(right)
        if rows < 0 or not inner:
            raise PplError("shape-mismatch", "`@` needs a vector or a matrix on each side", left.span)
        if scope.as_written and len(at) == 2:
            sides = (self._whole(left, scope), self._whole(right, scope))
            return _element_of(f.product, sides, at)
        each = self.range_to(inner[0] or self.known_dims(left)[-1], "k", right)
        k = each.position
        return reduced(
            [each], self.element(left, (*at[:rows], k), scope) * self.element(right, (k, *at[rows:]), scope)
        )

    def _call(self, node: tree.Call, at: Sequence[Expr], scope: Scope) -> Expr:
        name, given = node.function.name, node.arguments
        if node.keywords or len(given) not in _ARGUMENT_COUNTS.get(name, FUNCTIONS.get(name, [()])[0]):
            Elaborator(self, {})(node)  # type: ignore[arg-type]  # raises, before it reads any name
        if name == "each" or (name == "concat" and not given[1:] and len(self.dims(given[0])) < 2):
            return self.element(given[0], at, scope)
        if name == "outer" and len(at) == 2:
            return self.element(given[0], at[:1], scope) * self.element(given[1], at[1:], scope)
        if name in (*_OPAQUE, "outer"):
            return _element_of(lambda shown: f.call(name, *shown), [self._whole(x, scope) for x in given], at)
        if name == "pow":
            return self.element(tree.Operation(node.span, "^", given), at, scope)
        if name == "dot":
            return self._product(given[0], given[1], at, scope)
        if name in ELEMENTWISE or len(given) > 1:
            values = [self.element(each, at, scope) for each in given]
            function = {"ifelse": where}.get(name) or ELEMENTWISE.get(name) or functools.partial(apply, name)
            return function(*values)
        if is_levels(node):
            return at[0] + 1
        if name == "length":
            declared = not isinstance(given[0], tree.Name) or given[0].name not in self.ranks
            first = self.known_dims(given[0])[:1] if declared else [self.length(given[0].span.text, 0)]
            return (first[0] or self.length(given[0].span.text, 0)) if first else ONE
        found = (
            None
            if scope.as_written and name in _WRITTEN_BY_NAME
            else self._of_array(name, given[0], at, scope)
        )
        return found or _element_of(lambda shown: f.call(name, *shown), [self._whole(given[0], scope)], at)

    def _of_array(self, name: str, node: tree.Node, at: Sequence[Expr], scope: Scope) -> Expr | None:
        if name == "transpose":
            return self.element(node, at[::-1], scope)
        if name == "identity":
            return self._identity(self.count(self.whole_number(node)))(*at)
        if name == "diag":
            return (
                equal(*at) * self.element(node, at[:1], scope)
                if at[1:]
                else self.element(node, [*at, *at], scope)
            )
        if name in ("inverse", "cholesky", "logdet") and len(sizes := self.known_dims(node)) == 2:
            matrix = self.array(node, (), tuple(map(self.axis, sizes)), scope)
            return tensor.logdet(matrix) if name == "logdet" else getattr(tensor, name)(matrix)(*at)
        if name == "mean" and isinstance(node, tree.Name) and node.name in self.ranks:
            return self._mean(node.name, node)()
        ranges, x = self._elements(node, scope)
        if name == "cumsum" and ranges:
            return reduced([replace(ranges[0], last=at[0] + 1)], x)
        if name == "softmax" and ranges:
            beside = self.element(node, (*at[:-1], ranges[-1].position), scope)
            return exp(self.element(node, at, scope)) / reduced(ranges[-1:], exp(beside))
        count = math.prod((each.last for each in ranges), start=ONE)
        if name in ("var", "sd"):
            mean = self._of_array("mean", node, (), scope)
            assert mean is not None
            return (reduced(ranges, (x - mean) ** 2) / (count - 1)) ** (1 if name == "var" else 0.5)
        rules: dict[str, Callable[[], Expr]] = {
            "mean": lambda: reduced(ranges, x) / count,
            "min": lambda: -reduced(ranges, -x, "greatest"),
            "logsumexp": lambda: log(reduced(ranges, exp(x))),
        }
        return (
            reduced(ranges, x, _FOLDS[name]) if name in _FOLDS else rules[name]() if name in rules else None
        )

    def _elements(self, node: tree.Node, scope: Scope) -> tuple[list[Range], Expr]:
        """Ranges over all of an array, and its element there."""
        sizes, slices = self.known_dims(node), [n for n in node.walk() if isinstance(n, tree.Range)]
        if sizes == [None] and slices:  # its length varies from row to row
            along, _ = self.range_over(slices[0], "k", scope)
            sizes = [along.last - along.first + 1]
        ranges = [self.range_to(size, "k", node) for size in sizes]
        return ranges, self.element(node, [each.position for each in ranges], scope)

    def _mean(self, name: str, node: tree.Node) -> Abbreviation:
        means = self.__dict__.setdefault("means", dict[str, Abbreviation]())
        if name not in means:
            ranges, x = self._elements(node, Scope())
            mean = reduced(ranges, x) / math.prod((each.last for each in ranges), start=ONE)
            means[name] = Abbreviation(f.marked(f.name(name), "bar"), mean)
        found: Abbreviation = means[name]
        return found


def _element_of(
    arrange: Callable[[list[f.Formula]], f.Formula], arrays: Sequence[Tensor], at: Sequence[Expr]
) -> Expr:
    whole = named(arrange, *arrays)
    return Expr.make("element", (whole, *at), "of") if at else whole


def _numbers(node: tree.Node) -> Any:
    """A number, or nested lists of them, if that is all that the node is."""
    match node:
        case tree.Number(value=value):
            return value
        case tree.Operation(operator="-", operands=(tree.Number(value=value),)):
            return -value
        case tree.Vector(items=items):
            inner = [_numbers(item) for item in items]
            return inner if None not in inner and len({np.shape(item) for item in inner}) == 1 else None
    return None


def _sign_of(values: Floats) -> Interval:
    """No more than their sign, and whether they are probabilities, so that the result does not rest on them."""
    given = values[~np.isnan(values)]
    if not given.size or given.min() < 0:
        return Interval()
    return Interval(0, 1 if 0 < given.min() <= given.max() < 1 else math.inf, bool(given.min() > 0), True)
