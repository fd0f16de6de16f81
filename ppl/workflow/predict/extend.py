"""A model with new rows appended, which still says of the fitted rows exactly what it said before."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from ppl.errors import PplError
from ppl.frontend import tree
from ppl.io.data import Column, Dataset
from ppl.ir.evaluate import number
from ppl.model.build import build_graph
from ppl.model.model import Graph
from ppl.model.observations import last_of
from ppl.model.order import name_graph, names_read
from ppl.model.prepare import PREPARED
from ppl.model.site import Site, sites_in
from ppl.model.table import Table, find_table, first_axis_ranges, row_plates, summarises
from ppl.model.values import MAX_ELEMENTS
from ppl.workflow.generative import check_no_constraints

_Rule = Callable[[tree.Node], tree.Node | None]
_FITTED = " (as fitted)"  # marks a copy of a column that does not grow
_ROWS = "the number of rows"  # stands for the 6 in `for i in 1:6`


@dataclass(frozen=True)
class Extension:
    graph: Graph  # in which all that is observed in the old rows is missing in the new
    informed: Graph | None  # the same, with the new rows' values of random inputs, if they give any
    targets: list[str]
    table: Table


def _names(*roots: tree.Node) -> set[str]:
    return {node.name for root in roots for node in root.walk() if isinstance(node, tree.Name)}


def _layout(site: Site) -> tuple[tree.Node, ...]:
    left = () if isinstance(site.node, tree.Factor) else site.target.indices
    return *left, *(plate.over for plate in site.plates)


def _rewritten(node: tree.Node, rule: _Rule) -> tree.Node:
    def each(nodes: tuple[tree.Node, ...]) -> tuple[tree.Node, ...]:
        return tuple(_rewritten(inner, rule) for inner in nodes)

    if found := rule(node):
        return found
    match node:
        case tree.Vector():
            return replace(node, items=each(node.items))
        case tree.Range():
            return tree.Range(node.span, *each(node.children()))
        case tree.Index():
            return replace(node, base=_rewritten(node.base, rule), indices=each(node.indices))
        case tree.Operation():
            return replace(node, operands=each(node.operands))
        case tree.Call():
            keywords = tuple((name, _rewritten(value, rule)) for name, value in node.keywords)
            return replace(node, arguments=each(node.arguments), keywords=keywords)
    return node


def _edited(
    statements: tuple[tree.Statement, ...],
    right_side: Callable[[Site], tree.Node | None],
    layout: _Rule,
    plates: tuple[tree.Plate, ...] = (),
) -> tuple[tree.Statement, ...]:
    """With each right side replaced or its statement dropped, and `layout` applied to plates and left sides."""
    kept: list[tree.Statement] = []
    for old in statements:
        if isinstance(old, tree.Plate):
            body = _edited(old.body, right_side, layout, (*plates, old))
            kept += [replace(old, over=_rewritten(old.over, layout), body=body)] if body else []
        elif right := right_side(Site(old, plates)):
            if not isinstance(old, tree.Factor):
                indices = tuple(_rewritten(index, layout) for index in old.target.indices)
                old = replace(old, target=replace(old.target, indices=indices))
            kept.append(
                replace(old, distribution=right) if isinstance(old, tree.Draw) else replace(old, value=right)
            )
    return tuple(kept)


class _Extender:
    def __init__(self, graph: Graph, table: Table, new: Dataset) -> None:
        self.graph, self.new = graph, new
        self.sites = list(sites_in(graph.program.statements))
        observed = {term.origin.name for term in graph.evidence_terms}
        self.needed = self._closure(observed, lambda site: _names(site.right, *_layout(site)))
        layouts = {name for site in self.sites for node in _layout(site) for name in names_read(node)}
        self.sizing = self._closure(layouts, lambda site: set(names_read(site.right)))
        self.data, self.table = dict(graph.data), table
        self.group_counts = self._group_counts()
        self.varied = [name for name in new if self._changes(name)]
        for name in self.varied if not table.single else ():
            old = self.data[name]
            self.data[name] = replace(old, values=np.full((table.count, *old.values.shape), old.values))
        self.data[_ROWS] = Column(np.array(float(table.count)), "the model")
        self.table = replace(table, columns=(*table.columns, *self.varied), sizes=(*table.sizes, _ROWS))

    def _closure(self, names: set[str], reads: Callable[[Site], set[str]]) -> set[str]:
        while more := {name for site in self.sites if site.name in names for name in reads(site)} - names:
            names = names | more
        return names

    def _changes(self, name: str) -> bool:
        """Whether the new data give another value for an input that was the same in every row."""
        old, new = self.data.get(name), self.new[name]
        if old is None or name not in self.needed or name in (*self.table.columns, *self.table.sizes):
            return False
        if name in self.group_counts or (
            old.labels == new.labels and np.array_equal(old.values, new.values, equal_nan=True)
        ):
            return False
        readers = [site for site in self.sites if name in _names(site.right) and site.name in self.needed]
        if old.values.ndim or name in self.sizing or any(s.name not in self.table.arrays for s in readers):
            cause = f"`{name}` is not read row by row, so {new.origin} cannot change it after the fit"
            raise PplError(
                "not-a-row", cause, new.span, "leave it out, or give it to the fit with --data or --set"
            )
        return True

    def _group_counts(self) -> dict[str, float]:
        """J in `alpha[1:J]`, raised to reach any group that the new rows name in `alpha[g]`."""
        counts: dict[str, float] = {}
        for node in (node for site in self.sites for node in site.right.walk()):
            if not isinstance(node, tree.Index) or not isinstance(node.base, tree.Name):
                continue
            index = node.indices[0].base if isinstance(node.indices[0], tree.Index) else node.indices[0]
            if isinstance(index, tree.Name) and index.name in self.new and index.name in self.table.columns:
                spans = [
                    s for site in self.sites if site.name == node.base.name for s in first_axis_ranges(site)
                ]
                for last in (span.last for span in spans if isinstance(span, tree.Range)):
                    if isinstance(last, tree.Name) and last.name in self.data.keys() - set(self.table.sizes):
                        had = counts.get(last.name, self.data[last.name].values.max())
                        counts[last.name] = np.nanmax(self.new[index.name].values, initial=had)
        return counts

    def right_side(self, site: Site) -> tree.Node | None:
        counters, along = {plate.index.name for plate in site.plates}, []
        if site.name not in self.needed:
            return None
        if site.name in self.table.arrays:
            along = [tree.Name(plate.index.span, plate.index.name) for plate in row_plates(site)]

        def as_fitted(node: tree.Node) -> tree.Node | None:
            if isinstance(node, tree.Name) and node.name in (*self.table.columns, *self.table.sizes):
                self.data[node.name + _FITTED] = self.graph.data[node.name]
                return replace(node, name=node.name + _FITTED)
            return None

        def rule(node: tree.Node) -> tree.Node | None:
            if isinstance(node, tree.Name) and node.name in self.varied and along:
                return tree.Index(node.span, node, (along[0],))
            if isinstance(node, tree.Range) or site.name in self.sizing:
                return node
            if isinstance(node, tree.Name) and node.name in self.table.sizes:
                return as_fitted(node)  # as in `t / T`, where it is a number and not a size
            if not isinstance(node, tree.Call) or not summarises(node):
                return None
            if node.function.name in ("levels", "transpose", "softmax"):
                return None
            # A statistic of the data, as in `x - mean(x)`, keeps the value that it had in the fit.
            if counters.isdisjoint(_names(node)):
                with contextlib.suppress(PplError):
                    value = self.graph.query(f"({node.span.text})").value
                    return (
                        tree.Number(node.span, number(value.body))
                        if value.body.static and not value.axes
                        else None
                    )
            return None if _names(node) & _names(*along) else _rewritten(node, as_fitted)

        return _rewritten(site.right, rule)

    def program(self) -> tree.Program:
        program, rows = self.graph.program, [site for site in self.sites if site.name in self.table.arrays]
        ends = {
            span.last for site in rows for span in first_axis_ranges(site) if isinstance(span, tree.Range)
        }

        def grown(node: tree.Node) -> tree.Node | None:
            counts_rows = node in ends and isinstance(node, tree.Number) and node.value == self.table.count
            return tree.Name(node.span, _ROWS) if counts_rows and not self.table.single else None

        return replace(program, statements=_edited(program.statements, self.right_side, grown))

    def dataset(self, count: int, hidden: Collection[str]) -> Dataset:
        counts = {n: replace(self.data[n], values=np.array(size)) for n, size in self.group_counts.items()}
        new = {name: column for name, column in self.new.items() if name not in hidden}
        return self.table.append(self.data | counts, new, count)


def _named(column: Column) -> Column:
    """Values that come from no file need a name by which a message can tell them from the fitted data."""
    return replace(column, origin="the new rows") if column.origin in ("the data", "--set") else column


def _with_prepared_inputs(graph: Graph, new: Dataset, observed: Collection[str]) -> Graph:
    """Columns that `prepare` computed, and that the new rows lack, become statements, and so reach the new rows."""
    program, table = graph.program, find_table(graph, observed)
    links = name_graph(list(sites_in(program.prepared)))
    columns = {
        name
        for name in links
        if graph.data[name].origin == PREPARED and graph.data[name].values.shape[:1] == (table.count,)
    } - {*new, *graph.quantities}
    wanted = columns.intersection(table.columns)
    moved = wanted | columns & {above for name in wanted for above in nx.ancestors(links, name)}
    if not moved:
        return graph

    def is_moved(statement: tree.Statement) -> bool:
        return isinstance(statement, tree.Assign) and statement.target.name.name in moved

    statements = tree.pruned(program.prepared, is_moved) + program.statements
    data = {name: column for name, column in graph.data.items() if name not in moved}
    return build_graph(replace(program, statements=statements, prepared=()), data)


def extend(graph: Graph, new: Dataset, rows: int | None, observed: Collection[str]) -> Extension:
    """The targets are `observed`; or else the outcomes, preferring those that the new rows do not give."""
    new = {name: _named(column) for name, column in new.items()}
    graph = _with_prepared_inputs(graph, new, observed)
    table = find_table(graph, observed)
    check_no_constraints(graph, observed or table.observed)
    extender = _Extender(graph, table, new)
    outcomes = last_of(graph, table.observed)
    absent = [name for name in outcomes if name not in new or np.isnan(new[name].values).all()]
    targets = list(observed) or absent or outcomes
    if lacking := [name for name in table.columns if name not in new and name not in graph.quantities]:
        cause = f"the new rows have no {', '.join(f'`{name}`' for name in lacking)}"
        raise PplError("missing-input", cause, fix="give a file with those columns to `--new`")
    inputs = [name for name in table.columns if name not in graph.quantities]
    for name in (name for name in inputs if not np.isnan(graph.data[name].values).any()):
        if len(gaps := np.argwhere(np.isnan(np.atleast_1d(new[name].values)))):
            cause = f"`{name}` is missing in new row {gaps[0, 0] + 1}, so that row cannot be predicted"
            raise PplError("missing-input", cause, new[name].span, "give it a value, or remove the row")
    # One row of a matrix is a vector, whose length is not a number of rows.
    whole = {
        n: own for n, own in new.items() if n not in inputs or own.values.ndim >= graph.data[n].values.ndim
    }
    lengths = (len(new[name].values) for name in extender.varied if new[name].values.ndim)
    count = next((n for n in (table.count_in(whole), *lengths, rows) if n is not None), 1)
    if not 0 < count <= MAX_ELEMENTS or rows not in (None, count):
        wanted = f"but {rows:,} were asked for" if rows else "which cannot be predicted"
        raise PplError("bad-rows", f"the new data have {count:,} rows, {wanted}")
    program = extender.program()
    blank = build_graph(program, extender.dataset(count, table.observed))
    informs = any(name in new for name in table.observed if name not in targets)
    informed = build_graph(program, extender.dataset(count, targets)) if informs else None
    return Extension(blank, informed, targets, table)
