"""What the bootstrap draws with replacement, rows or groups of rows, and how the latents lie among them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

import networkx as nx
import numpy as np

from ppl.algebra.compose import flat_index
from ppl.algebra.evaluate import known_ints
from ppl.algebra.expr import Ints, Variable, count, positions, sizes, walk
from ppl.data import Dataset
from ppl.errors import PplError
from ppl.estimate.roles import Roles
from ppl.graph.model import Graph, Term
from ppl.graph.observations import dependencies
from ppl.graph.table import Table, find_table

# "apart": no latent ties two units together. "shared": none belongs to single units. "tangled": neither.
Layout = Literal["apart", "shared", "tangled"]


@dataclass(frozen=True)
class Units:
    table: Table
    of_row: Ints
    of_term: dict[Term, Ints]  # the unit at each position, for the observations that are resampled

    @staticmethod
    def of(graph: Graph, by: str | None, observed: Collection[str]) -> Units:
        table = find_table(graph, observed)
        table.take(graph.data, np.arange(table.count))  # which refuses a single observation
        of_row = np.arange(table.count) if by is None else _groups(graph, table, by)
        if of_row.max() < 1:
            cause = f"there is only one {'group' if by else 'row'}, so every resample would be the same"
            raise PplError("no-rows", cause, fix="use `--parametric`")
        links = dependencies(graph)
        for name in sorted(table.arrays & set(links)) if by is None else ():
            if any(nx.has_path(links, child, name) for child in links.successors(name)):
                cause = f"each element of `{name}` depends on others, so its rows cannot be shuffled"
                raise PplError("no-rows", cause, fix="use `--parametric`, or `--by` for separate series")
        of_term = {}
        for observation in graph.observations:
            if (name := observation.term.origin.name) in table.observed:
                rows = observation.cells[:, 0] // math.prod(graph.quantities[name].value.shape[1:])
                of_term[observation.term] = of_row[rows].reshape(sizes(observation.term.axes))
        return Units(table, of_row, of_term)

    @property
    def count(self) -> int:
        return int(self.of_row.max()) + 1

    def dataset(self, data: Dataset, times: Ints) -> Dataset:
        return self.table.take(data, np.repeat(np.arange(self.table.count), times[self.of_row]))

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


def _groups(graph: Graph, table: Table, by: str) -> Ints:
    column = graph.data.get(by)
    if column is None or column.values.shape != (table.count,) or np.isnan(column.values).any():
        names = [name for name, own in graph.data.items() if own.values.shape == (table.count,)]
        cause = f"`{by}` is not a column of the data with a value for each of the {table.count:,} rows"
        raise PplError("unknown-name", cause, fix=f"choose from {', '.join(names)}")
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
