"""The part of the data that a model reads. No other part is saved, or sent to another process."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from ppl.errors import PplError, Source
from ppl.frontend import parse_expression, tree
from ppl.io.data import Column, Dataset
from ppl.model.model import Graph
from ppl.model.site import sites_in

SHAPE_ONLY = "the saved data, which have only its size"


def _uses(node: tree.Node) -> Iterator[tuple[str, bool]]:
    """Each name, and whether its values are read, and not just its shape."""
    match node:
        case tree.Name():
            yield node.name, True
        case tree.Call(function=tree.Name(name="length" | "dim"), arguments=(tree.Name() as array,)):
            yield array.name, False
        case _:
            for child in node.children():
                yield from _uses(child)


def _program_uses(program: tree.Program) -> Iterator[tuple[str, bool]]:
    for site in sites_in(program.prepared + program.statements):
        indices = {plate.index.name for plate in site.plates}
        yield from (use for root in site.roots for use in _uses(root) if use[0] not in indices)
        if not isinstance(site.node, tree.Factor):
            yield site.name, True


def data_read(
    graph: Graph,
    queries: Iterable[str] = (),
    proposal: tree.Program | None = None,
    columns: Collection[str] = (),
) -> Dataset:
    """What the model, the queries and the proposal name, and the `columns`. It builds the same graph again."""
    uses = {*_program_uses(graph.program), *(_program_uses(proposal) if proposal else ())}
    uses.update((name, True) for name in columns)
    for text in queries:
        uses.update(() if text in graph.quantities else _uses(parse_expression(text, "query")))
    return {
        name: _detached(column, graph.program.source)
        if (name, True) in uses
        else Column(np.full(column.values.shape, np.nan), SHAPE_ONLY, table=column.table)
        for name, column in graph.data.items()
        if (name, True) in uses or (name, False) in uses
    }


def _detached(column: Column, model: Source) -> Column:
    """A span holds the whole text of its file, with every other column."""
    stray = column.stray
    if stray and stray.message.span and stray.message.span.source != model:
        stray = PplError.of([replace(stray.message, span=None)])
    return replace(
        column, span=column.span if column.span and column.span.source == model else None, stray=stray
    )
