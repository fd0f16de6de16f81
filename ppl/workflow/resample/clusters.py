"""What the bootstrap draws with replacement, rows or groups of rows, and how the latents lie among them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import networkx as nx
import numpy as np

from ppl.errors import PplError
from ppl.infer.estimate.roles import Roles
from ppl.io.data import Dataset
from ppl.io.data.series import check_same_index
from ppl.ir.compose import flat_index
from ppl.ir.evaluate import known_ints
from ppl.ir.expr import Ints, Variable, count, positions, sizes, walk
from ppl.model.model import Graph, Term
from ppl.model.observations import dependencies, observed_names
from ppl.model.order import names_read
from ppl.model.site import sites_in
from ppl.model.table import Table, find_table, find_tables

# "apart": no latent ties two units together. "shared": none belongs to single units. "tangled": neither.
Layout = Literal["apart", "shared", "tangled"]


@dataclass(frozen=True)
class Units:
    tables: list[Table]  # independent samples, each of which keeps its size
    of_row: Ints  # through the tables in turn
    of_term: dict[Term, Ints]  # the unit at each position, for the observations that are resampled

    @staticmethod
    def of(graph: Graph, by: str | None, observed: Collection[str]) -> Units:
        tables, links = _samples(graph, by, observed), dependencies(graph)
        of_row, of_term = np.zeros(0, np.int64), {}
        for table in tables:
            table.take(graph.data, np.arange(table.count))  # which refuses a single observation
            own = np.arange(table.count) if by is None else _groups(graph, table, by)
            if own.max() < 1:
                cause = f"there is only one {'group' if by else 'row'}, so every resample would be the same"
                raise PplError("no-rows", cause, fix="use `--parametric`")
            for name in sorted(table.arrays & set(links)) if by is None else ():
                if any(nx.has_path(links, child, name) for child in links.successors(name)):
                    cause = f"each element of `{name}` depends on others, so its rows cannot be shuffled"
                    raise PplError("no-rows", cause, fix="use `--parametric`, or `--by` for separate series")
            own = own + len(of_row)
            for observation in graph.observations:
                if (name := observation.term.origin.name) in table.observed:
                    rows = observation.cells[:, 0] // math.prod(graph.quantities[name].value.shape[1:])
                    of_term[observation.term] = own[rows].reshape(sizes(observation.term.axes))
            for term in graph.factors:
                if term.origin.span in table.factors and sizes(term.axes)[:1] == (table.count,):
                    of_term[term] = np.broadcast_to(own, sizes(term.axes)[::-1]).T
            of_row = np.concatenate([of_row, own])
        return Units([_with_spare_columns(graph, table) for table in tables], of_row, of_term)

    @property
    def count(self) -> int:
        return int(self.of_row.max()) + 1

    def _by_table(self) -> list[Ints]:
        return np.split(self.of_row, np.cumsum([table.count for table in self.tables[:-1]], dtype=int))

    def draw(self, rng: np.random.Generator) -> Ints:
        """How many times each unit is drawn."""
        counts = [int(np.ptp(own)) + 1 for own in self._by_table()]
        return np.concatenate([np.bincount(rng.integers(n, size=n), minlength=n) for n in counts])

    def dataset(self, data: Dataset, times: Ints) -> Dataset:
        taken = dict(data)
        for table, own in zip(self.tables, self._by_table()):
            rows = table.take(data, np.repeat(np.arange(table.count), times[own]))
            taken |= {name: rows[name] for name in (*table.columns, *table.sizes)}
        return taken

    def layout(self, roles: Roles) -> Layout:
        """From the graph that joins each row of each term to its unit and to the latent elements that it reads."""
        from scipy import sparse

        if not roles.latents:
            return "shared"
        variables = [unknown.variable for unknown in roles.latents]
        *firsts, size = np.cumsum([self.count, *(variable.size for variable in variables)]).tolist()
        first, edges = dict(zip(variables, firsts)), []
        seen: dict[Variable, list[Ints]] = {}
        for term in (term for term in roles.terms if term.body.mentions(variables)):
            units, rows = self.of_term.get(term), size + np.arange(count(term.axes))
            edges += [] if units is None else [np.stack([rows, units.ravel()])]
            try:
                reads = list(_reads(term, variables))
            except LookupError:
                return "tangled"
            for variable, row, cell in reads:
                edges.append(np.stack([rows[row], first[variable] + cell]))
                if units is not None:
                    seen.setdefault(variable, []).append(np.stack([cell, units.ravel()[row]]))
            size += len(rows)
        ends = np.concatenate(edges, axis=1)
        links = sparse.coo_array((np.ones(ends.shape[1]), (ends[0], ends[1])), (size, size))
        component = sparse.csgraph.connected_components(links, directed=False)[1]
        alien = any(
            t.origin.role in ("likelihood", "factor") and t not in self.of_term and t.body.mentions(variables)
            for t in roles.terms
        )
        if len(np.unique(component[: self.count])) == self.count and not alien:
            return "apart"
        pairs = (np.unique(np.concatenate(own, axis=1), axis=1) for own in seen.values())
        return "tangled" if any(len(np.unique(cells)) == len(cells) for cells, _ in pairs) else "shared"


def _samples(graph: Graph, by: str | None, observed: Collection[str]) -> list[Table]:
    """Samples of equal length may be pairs, and drawing them as pairs is right even if they are not."""
    tables = find_tables(graph, observed)
    if by is not None or len({table.count for table in tables}) == 1:
        return [find_table(graph, observed_names(graph, observed))]
    return tables


def _with_spare_columns(graph: Graph, table: Table) -> Table:
    """A column that no statement reads still goes with its rows, since a query may read it."""
    read = {
        name
        for site in sites_in(graph.program.statements)
        for root in site.roots
        for name in names_read(root)
    }
    spare = (
        name
        for name, column in graph.data.items()
        if column.values.shape[:1] == (table.count,) and name not in read and name not in graph.quantities
    )
    return replace(table, columns=tuple(dict.fromkeys((*table.columns, *spare))))


def _groups(graph: Graph, table: Table, by: str) -> Ints:
    column = graph.data.get(by)
    if column is None or column.values.shape != (table.count,) or np.isnan(column.values).any():
        names = [name for name, own in graph.data.items() if own.values.shape == (table.count,)]
        cause = f"`{by}` is not a column of the data with a value for each of the {table.count:,} rows"
        raise PplError("unknown-name", cause, fix=f"choose from {', '.join(names)}")
    if column.stray and not column.labels:
        raise column.stray
    check_same_index({name: graph.data[name] for name in (*table.observed, by)})
    return np.unique(column.values, return_inverse=True)[1]


def _reads(term: Term, variables: list[Variable]) -> Iterator[tuple[Variable, Ints, Ints]]:
    """Each latent, with rows and the cells that they read. It fails where the data do not fix those."""
    for node in walk(term.body, enter=lambda node: node.mentions(variables)):
        if node.op == "read" and not node.data.variables.isdisjoint(variables):
            if node.data not in variables or not all(index.static for index in node.args):
                raise LookupError
            axes = tuple(dict.fromkeys(term.axes + node.axes))
            row, cell = (
                flat_index(positions(term.axes), sizes(term.axes)),
                flat_index(node.args, node.data.shape),
            )
            yield (
                node.data,
                known_ints(row, axes).ravel(),
                known_ints(cell, axes).ravel().clip(0, node.data.size - 1),
            )
