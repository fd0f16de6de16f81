"""Statements with their plates, and the shapes of the arrays that they define.

Statements may stand in any order, so each fact is worked out when it is first asked for.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ppl.distributions.distribution import Distribution
from ppl.errors import PplError, Span
from ppl.frontend import tree
from ppl.io.data import Column, Dataset
from ppl.ir import rows
from ppl.ir.evaluate import known, known_ints
from ppl.ir.expr import TRUE, Array, Axes, Data, Expr, Floats, Placeholder, Variable, count, positions
from ppl.ir.rewrite import substitute
from ppl.model import jags, splitting
from ppl.model.elaborate import Elaborator, IndexUse, NameUse, suggestion
from ppl.model.functions import ELEMENTWISE, INVERSE_LINKS
from ppl.model.laws import Law, LawReader
from ppl.model.lazy import CircularError, once
from ppl.model.site import Site, sites_in
from ppl.model.values import (
    Dim,
    Labels,
    Value,
    all_labels,
    check_shape,
    check_size,
    elementwise,
    is_text,
    merge,
    new_dim,
    onto,
    position_among,
    present,
    shape_text,
)


def _without_single_dims(right: Value | Law, room: int) -> Value | Law:
    """A slice that happens to have one element, such as `b[1:K]` when K is 1, can stand for that element."""
    spare = right.dims[: max(len(right.dims) - room, 0)]
    if not spare or any(dim.size != 1 or dim.length is not None for dim in spare):
        return right
    dims, first = right.dims[len(spare) :], {dim.axis: 0 for dim in spare}
    if isinstance(right, Value):
        return replace(right, dims=dims, body=substitute(right.body, first))
    return replace(right, dims=dims, distribution=right.distribution.map(lambda e: substitute(e, first)))


@dataclass(frozen=True)
class Domain:
    """The rows of nested plates. Ragged plates are laid end to end on one axis."""

    axes: Axes
    indices: Mapping[str, Value]


@dataclass(frozen=True, eq=False)
class Layout:
    """A name's shape and labels. Expressions read `array`, which stands in for it until they are resolved."""

    array: Array
    dims: tuple[Labels | None, ...]


@dataclass(frozen=True, eq=False)
class Definition:
    """A statement, with one value or one draw for each position on `axes`."""

    axes: Axes
    event: Axes
    places: tuple[Expr, ...]  # in the named array
    right: Expr | Distribution


class Statements:
    """Needs `resolve`, which in turn needs these facts: the subclass `Resolver` supplies it."""

    def __init__(self, program: tree.Program, data: Dataset) -> None:
        self.data, self.sites = data, list(sites_in(program.statements))
        self.defining: dict[str, list[Site]] = {}
        for site in self.sites:
            if not isinstance(site.node, tree.Factor):
                self.defining.setdefault(site.name, []).append(site)
        self.uses: dict[Site | tree.Plate, list[IndexUse | NameUse]] = {}
        self.stand_ins: dict[Variable, str] = {}
        nodes = (node for site in self.sites for node in site.right.walk())
        self._has_text = any(c.labels for c in data.values()) or any(isinstance(n, tree.Text) for n in nodes)

    def resolve(self, expr: Expr) -> Expr:
        raise NotImplementedError

    def site_at(self, span: Span) -> Site | None:
        """The statement that holds the span, or else the first in the plate that does."""
        holding = (site for site in self.sites if site.node.span.holds(span))
        within = (site for site in self.sites if any(plate.over.span.holds(span) for plate in site.plates))
        return next(holding, None) or next(within, None)

    def _elaborator(self, owner: Site | tree.Plate, domain: Domain) -> Elaborator:
        return Elaborator(self, domain.indices, self.uses.setdefault(owner, []))

    @once
    def domain(self, plates: tuple[tree.Plate, ...]) -> Domain:
        if not plates:
            return Domain((), {})
        outer, plate = self.domain(plates[:-1]), plates[-1]
        index = plate.index.name
        if index in outer.indices or index in self.defining:
            cause = f"`{index}` is already {'an index' if index in outer.indices else 'a variable'}"
            raise PplError("index-shadows", cause, plate.index.span, "give this plate's index another name")
        if not count(outer.axes):
            return outer
        elaborate = self._elaborator(plate, outer)
        over = elaborate(plate.over)
        if len(over.dims) != 1:
            cause = f"a plate runs over a range or a vector, but {over.describe()}"
            raise PplError(
                "bad-plate", cause, over.span, f"write `1:{over.span.text}`" if not over.dims else None
            )
        (dim,) = over.dims
        dim.axis.name = index
        elaborate.fixed(replace(over, body=over.body + (dim.length or 0)), "a plate's range")
        indices = {**outer.indices, index: replace(over, dims=(), body=self.resolve(over.body))}
        if dim.length is None:
            check_shape([*(axis.size for axis in outer.axes), dim.size], over.span)
            return Domain((*outer.axes, dim.axis), indices)
        lengths = known_ints(dim.length, outer.axes).ravel()
        check_size(lengths.sum(), over.span)
        owners = np.repeat(np.arange(len(lengths)), lengths)
        inner = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
        places = [*np.unravel_index(owners, [axis.size for axis in outer.axes]), inner]
        flat = rows.take((*outer.axes, dim.axis), places)
        self.uses[plate] = [replace(use, guard=use.guard & present([dim])) for use in self.uses[plate]]
        return Domain(flat.axes, {name: replace(v, body=flat.move(v.body)) for name, v in indices.items()})

    def is_empty(self, site: Site) -> bool:
        return not count(self.domain(site.plates).axes)

    def active(self, name: str) -> list[Site]:
        return [site for site in self.defining.get(name, ()) if not self.is_empty(site)]

    @once
    def left_indices(self, site: Site) -> list[Value | None]:
        elaborate = self._elaborator(site, self.domain(site.plates))
        found = [None if isinstance(node, tree.Whole) else elaborate(node) for node in site.target.indices]
        for index in filter(None, found):
            elaborate.fixed(replace(index, body=index.body + present(index.dims)), "an index on the left")
        return [index and replace(index, body=self.resolve(index.body)) for index in found]

    def law(self, node: tree.Node, elaborate: Elaborator) -> Law:
        def no_size() -> Dim:
            raise PplError("unknown-size", "nothing says how long a draw of this is", node.span)

        return LawReader(elaborate, no_size)(node)

    @once
    def right_side(self, site: Site) -> Value | Law:
        try:
            return self._read_right(site)
        except PplError as error:
            if error.message.code == "ragged-vector":
                self._split_by_length(site)
            raise

    def _split_by_length(self, site: Site) -> None:
        """Raises if a range in the statement has a length that the data fix, and that varies from row to row."""
        domain = self.domain(site.plates)
        nodes = (node for root in tree.expressions(site.node) for node in root.walk())
        for node in (node for node in nodes if isinstance(node, tree.Range)):
            length = Elaborator(self, domain.indices)(node).dims[0].length
            if length is not None and length.static:
                raise splitting.by_length(site.node, node, known(length), len(site.plates))

    def _read_right(self, site: Site) -> Value | Law:
        node, elaborate = site.node, Elaborator(self, self.domain(site.plates).indices)
        result: Value | Law
        if isinstance(node, tree.Draw):
            result = LawReader(elaborate, lambda: self._last_dim(site))(node.distribution)
        else:
            result = elaborate(node.value)
            if isinstance(node, tree.Assign) and node.link:
                if node.link.name not in INVERSE_LINKS:
                    fix = f"the links are {', '.join(INVERSE_LINKS)}"
                    raise PplError("unknown-link", f"`{node.link.name}` is not a link", node.link.span, fix)
                result = elementwise(ELEMENTWISE[INVERSE_LINKS[node.link.name]], [result], result.span)
        self.uses.setdefault(site, []).extend(elaborate.uses)
        return result

    def _last_dim(self, site: Site) -> Dim:
        sliced = [index for index in self.left_indices(site) if index is None or index.dims]
        if sliced and sliced[-1]:
            return sliced[-1].dims[-1]
        try:
            layout = self.layout(site.name)
        except CircularError:
            layout = None
        if layout is None or not layout.dims or (site.target.indices and not sliced):
            cause = f"nothing says how long `{site.target.span.text}` is"
            fix = f"give its size on the left, as in `{site.name}[1:K]`"
            raise PplError("unknown-size", cause, site.target.span, fix)
        last = max((d for d, index in enumerate(self.left_indices(site)) if index is None), default=-1)
        return new_dim(layout.array.shape[last], site.target.span, layout.dims[last])

    @once
    def layout(self, name: str) -> Layout:
        column = self.data.get(name)
        if name not in self.defining:
            assert column is not None
            return Layout(Data(column.values, name), (None,) * column.values.ndim)
        sites = self.active(name)
        extents = [self._stated_extents(site) for site in sites if site.target.indices]
        if column is None and (not extents or not all(any(dims) for dims in zip(*extents))):
            extents += self._implied_extents(sites)
        rank = (
            column.values.ndim
            if column
            else len(extents[0] if extents else self.defining[name][0].target.indices)
        )
        for site in sites:
            if len(site.target.indices) not in (0, rank):
                known_as = (
                    f"{shape_text(column.values.shape)} in {column.origin}"
                    if column
                    else "indexed otherwise elsewhere"
                )
                used = len(site.target.indices)
                cause = f"`{name}` has {used} ind{'ex' if used == 1 else 'ices'} here, but it is {known_as}"
                raise PplError("wrong-indices", cause, site.target.span)
        stated = [[dims[d] for dims in extents if len(dims) == rank and dims[d]] for d in range(rank)]
        labels = [all_labels([dim.labels for dim in dims if dim and dim.labels]) for dims in stated]
        shape = [
            len(own) if own else max((dim.size for dim in dims if dim), default=0)
            for dims, own in zip(stated, labels)
        ]
        if column:
            if any(own and len(own) != size for own, size in zip(labels, column.values.shape)):
                cause = f"`{name}` is {shape_text(column.values.shape)} in {column.origin}, "
                cause += f"but its labels make it {shape_text(shape)}"
                raise PplError("shape-mismatch", cause, sites[0].target.span)
            shape = list(column.values.shape)
        check_shape(shape, self.defining[name][0].target.span)
        return Layout(self._stand_in(name, tuple(shape)), tuple(labels))

    @once
    def _stand_in(self, name: str, shape: tuple[int, ...]) -> Variable:
        stand_in = Placeholder(name, shape)
        stand_in.computed = any(isinstance(site.node, tree.Assign) for site in self.defining[name])
        self.stand_ins[stand_in] = name
        return stand_in

    @once
    def is_complete(self, name: str) -> bool:
        """Whether the data give every cell."""
        return name in self.data and not np.isnan(self.data[name].values).any()

    def has(self, name: str) -> bool:
        return name in self.defining or name in self.data

    def _usable(self, name: tree.Name) -> Column | None:
        column = self.data.get(name.name)
        if column and column.spoiled and column.stray:
            raise column.stray
        return column

    def bound(self, name: tree.Name, levels: bool) -> Value | None:
        column = self._usable(name)
        if column is None:
            return None
        values = column.levels if levels and column.levels is not None else column.values
        dims = tuple(new_dim(size, name.span) for size in values.shape)
        return Value(
            dims, Data(values)(*(dim.axis.at for dim in dims)), name.span, column.labels, column.stray
        )

    def _stated_extents(self, site: Site) -> list[Dim | None]:
        def extent(index: Value) -> Dim:
            if index.labels:
                return new_dim(len(index.labels), index.span, index.labels)
            values = known(index.body * present(index.dims))
            return new_dim(np.nanmax(values, initial=0) if all(index.shape) else 0, index.span)

        return [extent(index) if index else None for index in self.left_indices(site)]

    def _implied_extents(self, sites: list[Site]) -> list[list[Dim | None]]:
        """Sizes that the left side leaves open come from the right, in any statement that can tell."""
        for site in sites:
            indices = self.left_indices(site)
            if indices and all(indices):
                continue
            try:
                right = self.right_side(site)
            except CircularError:
                continue
            dims = [*right.dims, *(right.event if isinstance(right, Law) and not right.lone else ())]
            if not indices:
                return [list(dims)]
            found: list[Dim | None] = []
            for index in reversed(indices):
                taken = [dims.pop() for _ in range(1 if index is None else len(index.dims)) if dims]
                found.insert(0, taken[0] if index is None and taken else None)
            if all(dim or index for dim, index in zip(found, indices)):
                return [found]
            cause = f"nothing says how long `{site.target.span.text}` is"
            raise PplError(
                "unknown-size", cause, site.target.span, "write a range such as `1:K` in place of `:`"
            )
        if sites:
            raise CircularError
        return []

    @once
    def text_labels(self, name: str) -> Labels | None:
        """What the codes in a name's cells stand for, if it holds text."""
        column = self.data.get(name)
        own = column.labels if column else None
        for site in (
            self.active(name) if self._has_text and (own or not column) and not self.is_complete(name) else ()
        ):
            try:
                labels = self.right_side(site).labels
            except CircularError:
                continue
            if labels and is_text(labels):
                return tuple(sorted({*map(str, labels), *(own or ())}))
        return own

    @once
    def given(self, name: str) -> Floats:
        """The data for a name, with NaN for each cell that they leave open."""
        column, labels = self.data.get(name), self.text_labels(name)
        if column is None:
            return np.broadcast_to(np.nan, self.layout(name).array.shape)
        return column.values if labels == column.labels else _recoded(column, labels or ())

    def whole(self, name: tree.Name) -> Value:
        column = self._usable(name)
        if not self.has(name.name):
            fix = suggestion(name.name, [*self.defining, *self.data]) or (
                f"give it a prior (`{name.name} ~ …`), define it (`{name.name} = …`), or supply it with --data or --set"
            )
            raise PplError(
                "unknown-name", f"`{name.name}` is not defined, and is not in the data", name.span, fix
            )
        try:
            layout = self.layout(name.name)
        except CircularError:  # as in `for i in 1:length(y) { y[i] ~ … }`
            if column is None:
                raise
            layout = Layout(self._stand_in(name.name, column.values.shape), (None,) * column.values.ndim)
        dims = tuple(
            new_dim(n, name.span, own, letter)
            for n, own, letter in zip(layout.array.shape, layout.dims, "ijklmn" * 11)
        )
        try:
            labels = self.text_labels(name.name)
        except CircularError:
            labels = column.labels if column else None
        body = layout.array(*(dim.axis.at for dim in dims))
        return Value(dims, body, name.span, labels, column.stray if column else None)

    @once
    def definition(self, site: Site) -> Definition:
        domain, right = self.domain(site.plates), self.right_side(site)
        if isinstance(site.node, tree.Factor):
            assert isinstance(right, Value)
            return Definition((*domain.axes, *right.tensor.axes), (), (), right.number)
        target, whole = site.target, self.whole(site.target.name)
        dims, places = whole.dims, positions(whole.axes)
        if target.indices:
            elaborate = self._elaborator(site, domain)
            dims, places = elaborate.select(whole, target.indices, self.left_indices(site), target.span)
        event = right.event if isinstance(right, Law) else ()
        if isinstance(right, Law) and not dims and [dim.size for dim in event] == [1]:
            dims = event  # a draw of one element can stand for that element
        batch = dims[: len(dims) - len(event)]
        right = _without_single_dims(right, len(batch))
        if present(dims[len(batch) :]) is not TRUE:
            self._split_by_length(site)
        self._check_fit(site, dims, right, event)
        result: Expr | Distribution
        if isinstance(right, Law):
            result = right.over(batch)
        else:
            coded = position_among(whole.labels, right) if whole.labels else right.number
            result = onto(right.dims, batch)(coded)
        axes = (*domain.axes, *(dim.axis for dim in batch))
        definition = Definition(axes, tuple(dim.axis for dim in dims[len(batch) :]), places, result)
        if present(batch) is TRUE:
            return definition
        kept = rows.select(axes, known(present(batch), axes) != 0)
        result = kept.move(result) if isinstance(result, Expr) else result.map(kept.move)
        return Definition(kept.axes, definition.event, tuple(map(kept.move, places)), result)

    def _check_fit(
        self, site: Site, left: tuple[Dim, ...], right: Value | Law, event: tuple[Dim, ...]
    ) -> None:
        wanted = (*right.dims, *event)
        if (
            len(wanted) <= len(left)
            and all(
                merge(have, want) or (want.size == 1 and back >= len(event))
                for back, (have, want) in enumerate(zip(reversed(left), reversed(wanted)))
            )
            and present(left[len(left) - len(event) :]) is TRUE
            and not jags.stretches(
                [tuple(dim.size for dim in dims) for dims in (left, wanted)], site.node.span
            )
        ):
            return
        shapes = [shape_text([dim.size for dim in dims]) for dims in (left, wanted)]
        cause = f"`{site.target.span.text}` is {shapes[0]}, but the right side gives {shapes[1]}"
        if shapes[0] == shapes[1]:
            cause += " whose labels, or whose length in some row, differ"
        fix = "index each array on the right by the plate's index or by a column of groups, as in `alpha[group]`"
        raise PplError("shape-mismatch", cause, site.node.span, None if event else fix)


def _recoded(column: Column, labels: Labels) -> Floats:
    places = {label: place for place, label in enumerate(labels, 1)}
    codes = np.array([np.nan, *(places[label] for label in column.labels or ())])
    return np.asarray(codes[np.nan_to_num(column.values).astype(np.intp)])
