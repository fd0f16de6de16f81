"""The data as the model sees them: with what its `prepare` block computes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ppl.errors import PplError
from ppl.frontend import tree
from ppl.frontend.bugs import is_bugs
from ppl.io.data import Column, Dataset
from ppl.ir.evaluate import known
from ppl.model.model import Graph
from ppl.model.order import names_read

PREPARED = "the data that the model computes"
_Build = Callable[[tree.Program, Dataset], Graph]


def prepared_data(program: tree.Program, data: Dataset, build: _Build) -> Dataset:
    """A name that the data give in full, or that was computed before, stays as it is."""
    data = data | _vectors_of_one(program, data)
    given = {name for name, own in data.items() if own.origin == PREPARED or not np.isnan(own.values).any()}
    wanted = tree.pruned(
        program.prepared, lambda s: isinstance(s, tree.Assign) and s.target.name.name not in given
    )
    if not wanted:
        return data
    _check_reads(program, wanted, data)
    computed, graph = {}, build(replace(program, statements=wanted), data)
    for name, quantity in graph.quantities.items():
        values = np.array(known(quantity.value.body, quantity.value.axes))
        computed[name] = Column(values, PREPARED, quantity.texts, table=graph.tables.get(name))  # type: ignore[arg-type]
    return data | computed


def check_not_replaced(program: tree.Program, data: Dataset, build: _Build) -> None:
    """The data of a BUGS model may repeat what it computes, or stand in for missing inputs, but not contradict it."""
    if not is_bugs(program.source):
        return
    for name in sorted(_defined(program.prepared) & data.keys()):
        given = data[name]
        if np.isnan(given.values).any():
            continue
        try:
            own = prepared_data(program, {n: data[n] for n in data if n != name}, build).get(name, given)
        except PplError:
            continue
        a, b = given.values.squeeze(), own.values.squeeze()
        if a.shape != b.shape or (abs(a - b) > 1e-14 * abs(b)).any():  # a spreadsheet keeps 15 digits
            span = next(s.span for s, _ in tree.leaves(program.prepared) if name in _defined((s,)))
            cause = f"`{name}` is computed here, but has other values in {given.origin}"
            raise PplError("defined-twice", cause, span, f"remove `{name}` from the data, or else its inputs")


def _defined(statements: tuple[tree.Statement, ...]) -> set[str]:
    return {s.target.name.name for s, _ in tree.leaves(statements) if not isinstance(s, tree.Factor)}


def _check_reads(program: tree.Program, wanted: tuple[tree.Statement, ...], data: Dataset) -> None:
    later = _defined(program.statements) - _defined(wanted) - data.keys()
    for statement, plates in tree.leaves(wanted):
        read = {name for root in tree.expressions(statement) for name in names_read(root)}
        if found := read & later - {plate.index.name for plate in plates}:
            cause = f"this computes data, so it cannot use `{min(found)}`, which is not data"
            fix = "an element may be defined by both `=` and `~` only if the data alone fix the first"
            raise PplError("not-fixed", cause, statement.span, fix)


def _vectors_of_one(program: tree.Program, data: Dataset) -> Dataset:
    """R, and the JSON that it writes, cannot tell a number from a vector of one. A model that indexes it can."""
    indexed, bare = set(), set()
    for statement, plates in tree.leaves(program.prepared + program.statements):
        roots = [*tree.expressions(statement), *(plate.over for plate in plates)]
        if not isinstance(statement, tree.Factor):
            roots.append(tree.Index(statement.span, statement.target.name, statement.target.indices))
        nodes = [node for root in roots for node in root.walk()]
        bases = {node.base for node in nodes if isinstance(node, tree.Index) and len(node.indices) == 1}
        indexed |= {node.name for node in bases if isinstance(node, tree.Name)}
        bare |= {node.name for node in nodes if isinstance(node, tree.Name) and node not in bases}
    lone = (name for name in indexed - bare if name in data and not data[name].values.ndim)
    return {name: replace(data[name], values=data[name].values[None]) for name in lone}
