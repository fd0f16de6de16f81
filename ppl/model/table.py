"""The rows of the data: positions on the first axis of an observed variable, and of all that is read with it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from ppl.errors import PplError, Span
from ppl.frontend import tree
from ppl.io.data import Column, Dataset
from ppl.io.data.numerals import is_numeral, read_number
from ppl.ir.expr import Floats, Ints
from ppl.model.functions import ELEMENTWISE, FUNCTIONS
from ppl.model.model import Graph
from ppl.model.observations import observed_names
from ppl.model.reads import SHAPE_ONLY
from ppl.model.site import Site, sites_in
from ppl.model.values import label_text


@dataclass(frozen=True)
class Table:
    """Which of a model's data go row by row. Each method gives a dataset to build the graph on again."""

    count: int
    observed: tuple[str, ...]
    columns: tuple[str, ...]  # the data with a value a row, the observed among them
    sizes: tuple[str, ...]  # numbers in the data that count the rows
    arrays: frozenset[str]  # every name with a value a row, latent and deterministic ones too
    single: bool = False  # the observed variable is one draw, with no axis for rows
    factors: frozenset[Span] = frozenset()  # those that give a term a row, such as a censoring bound

    def take(self, data: Dataset, rows: Ints) -> Dataset:
        """These rows, counted from 0, which may repeat. A label that loses all its rows is still a level."""
        if self.single:
            cause = f"`{self.observed[0]}` is a single observation, so it has no rows to choose among"
            raise PplError("no-rows", cause, fix="give the data one row for each trial or measurement")
        chosen = {name: data[name].with_values(data[name].values[rows]) for name in self.columns}
        return self._resized(data | chosen, len(rows))

    def count_in(self, new: Dataset) -> int | None:
        """How many rows other data have, if they say."""
        for name in self.columns:
            if name in new and new[name].values.ndim and not self.single:
                return len(new[name].values)
        sizes = [new[name].values for name in self.sizes if name in new]
        return next((int(size) for size in sizes if not size.ndim and size >= 0), None)

    def append(self, data: Dataset, new: Dataset, count: int) -> Dataset:
        """With `count` rows more. A column that `new` lacks is missing there, and one value stands for all."""
        joined = {}
        for name in self.columns:
            old = replace(data[name], values=data[name].values[None]) if self.single else data[name]
            joined[name] = _joined(name, old, new.get(name), count)
        return self._resized(data | joined, self.count + count)

    def _resized(self, data: Dataset, count: int) -> Dataset:
        return data | {name: replace(data[name], values=np.array(float(count))) for name in self.sizes}


def as_labels(name: str, new: Column, known: tuple[str, ...]) -> Column:
    """New rows of a column of text. A few rows may look like numbers, so that `01` has been read as 1."""
    if new.labels:
        if new.spoiled and new.stray and not all(map(is_numeral, set(new.labels) - set(known))):
            raise new.stray
        return new
    spellings: dict[float | None, list[str]] = {}
    for label in known:
        spellings.setdefault(read_number(label.replace(",", ".")), []).append(label)
    found, labels = np.unique(new.values[~np.isnan(new.values)]), []
    for number in found.tolist():
        label, *others = spellings.get(number, [label_text(number)])
        if others:
            cause = (
                f"`{name}` is {label_text(number)} in {new.origin}, which may be {label!r} or {others[0]!r}"
            )
            fix = f"give it as text; for a table, add `:labels={name}` to the file's name"
            raise PplError("unknown-label", cause, new.span, fix)
        labels.append(label)
    codes = np.where(np.isnan(new.values), np.nan, np.searchsorted(found, new.values) + 1)
    return replace(new, values=codes, labels=tuple(labels))


def _joined(name: str, old: Column, new: Column | None, count: int) -> Column:
    shape = (count, *old.values.shape[1:])
    if new is None or old.origin == SHAPE_ONLY:
        new = Column(np.full(shape, np.nan), old.origin)
    if new.values.shape not in (shape, shape[1:]):
        cause = (
            f"`{name}` has the shape {new.values.shape} in {new.origin}, but {count:,} new rows need {shape}"
        )
        raise PplError("shape-mismatch", cause, new.span)
    if new.labels and not old.labels:
        cause = f"`{name}` is numbers in {old.origin}, but text, such as {new.labels[0]!r}, in {new.origin}"
        raise new.stray or PplError("text-as-number", cause, new.span)
    parts, labels = [old.values, new.values], None
    if old.labels:
        new = as_labels(name, new, old.labels)
        labels = tuple(sorted({*old.labels, *(new.labels or ())}))
        parts = [recoded(column.values, column.labels or (), labels) for column in (old, new)]
    values = np.concatenate([parts[0], np.broadcast_to(parts[1], shape)])
    return Column(
        values, new.origin, labels, old.span, old.stray or (None if labels else new.stray), table=new.table
    )


def recoded(codes: Floats, labels: Collection[str], wanted: Collection[str]) -> Floats:
    """Codes into `labels`, as codes into `wanted`; NaN where a label is not there."""
    places = {label: place for place, label in enumerate(wanted, 1)}
    table = np.array([np.nan, *(places.get(label, np.nan) for label in labels)])
    return np.asarray(table[np.nan_to_num(codes).astype(np.intp)])


def find_tables(graph: Graph, observed: Collection[str] = ()) -> list[Table]:
    """The rows of the `observed` names, or of all that are observed. Those that share a column go together."""
    wanted, finder = observed_names(graph, observed), _Finder(graph)
    tables = {name: finder.table(name) for name in observed_names(graph)}
    linked = nx.utils.UnionFind(tables)
    for name, table in tables.items():
        linked.union(name, *table.columns, *table.sizes)
    groups = dict.fromkeys(linked[name] for name in wanted)
    return [_merged([own for name, own in tables.items() if linked[name] == group]) for group in groups]


def find_table(graph: Graph, observed: Collection[str] = ()) -> Table:
    """One table. Names that are given as `observed` share their rows, if they have equally many."""
    tables = find_tables(graph, observed)
    return _merged(tables, allowed=len(tables) == 1 or bool(observed))


def _merged(parts: list[Table], allowed: bool = True) -> Table:
    observed = tuple(name for part in parts for name in part.observed)
    if not allowed or len({(part.count, part.single) for part in parts}) > 1:
        names = ", ".join(f"`{name}`" for name in observed)
        cause = f"{names} are each observed on rows of their own, so it is not clear what a row is"
        raise PplError("ambiguous-rows", cause, fix=f"choose one, as in `--observed {observed[0]}`")
    return Table(
        parts[0].count,
        observed,
        tuple(dict.fromkeys(name for part in parts for name in part.columns)),
        tuple(dict.fromkeys(name for part in parts for name in part.sizes)),
        frozenset().union(*(part.arrays for part in parts)),
        parts[0].single,
        frozenset().union(*(part.factors for part in parts)),
    )


def plain_names(node: tree.Node) -> set[str]:
    """The names in an expression, but for those inside an index or a call: in `g[i] + k`, only `k`."""
    if isinstance(node, tree.Name):
        return {node.name}
    inner = () if isinstance(node, tree.Index | tree.Call) else node.children()
    return {name for child in inner for name in plain_names(child)}


def row_plates(site: Site) -> list[tree.Plate]:
    """The plates that run along the first axis of what a statement defines."""
    first = site.target.indices[:1]
    return [plate for plate in site.plates if first and plate.index.name in plain_names(first[0])]


def first_axis_ranges(site: Site) -> list[tree.Node]:
    """Whatever says how far a statement runs along that axis."""
    ranges = [index for index in site.target.indices[:1] if isinstance(index, tree.Range)]
    return [*ranges, *(plate.over for plate in row_plates(site))]


class _Finder:
    """Follows the first axis from an observed name back through the statements."""

    def __init__(self, graph: Graph) -> None:
        self.data = graph.data
        sites = list(sites_in(graph.program.statements))
        self.sites = [site for site in sites if not isinstance(site.node, tree.Factor)]
        self.factors = {
            s.node.span: self._read_by_factor(s)
            for s in sites
            if isinstance(s.node, tree.Factor) and s.plates
        }
        self.shapes = {name: column.values.shape for name, column in graph.data.items()}
        self.shapes |= {name: quantity.value.shape for name, quantity in graph.quantities.items()}
        self.events = {unknown.name: len(unknown.event) for unknown in graph.unknowns}
        self.events |= {o.term.origin.name: len(o.distribution.event) for o in graph.observations}

    def table(self, name: str) -> Table:
        if len(self.shapes[name]) == self.events[name]:
            return Table(1, (name,), (name,), (), frozenset([name]), single=True)
        count, found, sizes = self.shapes[name][0], [name], []
        factors = set()
        for array in found:  # which grows
            for span, names in self.factors.items():
                if array in names:
                    factors.add(span)
                    found += [n for n in names if n not in found and self.shapes.get(n, ())[:1] == (count,)]
            for site in (site for site in self.sites if site.name == array):
                read = list(self._read_by_row(site))
                for node in (node for span in first_axis_ranges(site) for node in span.walk()):
                    if isinstance(node, tree.Name):
                        read.append(node.name)
                        value = self.data[node.name].values if node.name in self.data else np.nan
                        sizes += [node.name] if np.ndim(value) == 0 and value == count else []
                read = [other for other in dict.fromkeys(read) if self.shapes.get(other, ())[:1] == (count,)]
                vectors = [other for other in read if len(self.shapes[other]) == self.events.get(other)]
                found += [other for other in read if other not in found + vectors]
        columns = tuple(array for array in found if array in self.data)
        return Table(
            count, (name,), columns, tuple(dict.fromkeys(sizes)), frozenset(found), False, frozenset(factors)
        )

    @staticmethod
    def _read_by_factor(site: Site) -> list[str]:
        indexed = (node for node in site.right.walk() if isinstance(node, tree.Index))
        by_row = (node for node in indexed if site.plates[0].index.name in plain_names(node.indices[0]))
        return list(dict.fromkeys(name for node in by_row for name in plain_names(node.base)))

    def _read_by_row(self, site: Site) -> Iterator[str]:
        indices = site.target.indices
        if counters := {plate.index.name for plate in row_plates(site)}:
            for node in (
                node for root in (site.right, *(p.over for p in site.plates)) for node in root.walk()
            ):
                if isinstance(node, tree.Index) and counters & plain_names(node.indices[0]):
                    yield from plain_names(node.base)
        elif not indices or isinstance(indices[0], tree.Range | tree.Whole):
            whole = sum(isinstance(index, tree.Range | tree.Whole) for index in indices)
            rank = (whole or len(self.shapes[site.name])) - self.events.get(site.name, 0)
            yield from self._broadcast(site.right, rank) if rank else ()

    def _broadcast(self, node: tree.Node, rank: int) -> Iterator[str]:
        """The names whose first axis is the first of `rank` in the result."""
        children = node.children()
        match node:
            case tree.Name() if len(self.shapes.get(node.name, ())) >= rank:
                yield node.name
            case tree.Index():
                sliced = isinstance(node.indices[0], tree.Range | tree.Whole)
                children = (node.base,) if sliced else node.indices
            case tree.Operation(operator="@") | tree.Call(function=tree.Name(name="dot")):
                children, rank = children[:1], 2
            case tree.Call() if summarises(node):
                children = ()
        for child in children:
            yield from self._broadcast(child, rank)


def summarises(call: tree.Call) -> bool:
    """Whether it is a function of a whole array, and not of each element or of those before it."""
    name = call.function.name
    by_element = name in ELEMENTWISE or name == "cumsum" or len(call.arguments) > 1
    return name == "levels" or (name in FUNCTIONS and not by_element)
