"""Arrays that a model reads side by side must have the same rows."""

from __future__ import annotations

import networkx as nx

from ppl.frontend import tree
from ppl.io.data.series import check_same_index, indexes_differ
from ppl.ir.expr import Expr, positions, walk_deep
from ppl.model.statements import Statements


def paired_tables(model: Statements) -> dict[str, str | None]:
    """The table of each name whose first axis goes with that of a pandas series. There must be only one.

    Two axes go together if a statement moves along both with the same counter, or reads both at the same index.
    """
    if not indexes_differ(model.data):
        return {}
    linked: nx.utils.UnionFind[tuple[object, object]] = nx.utils.UnionFind()
    for site in (site for site in model.sites if not model.is_empty(site)):
        own = model.definition(site)
        roots = [own.right] if isinstance(own.right, Expr) else list(own.right.expressions())
        reads = [(node.data.name, node.args) for node in walk_deep(*roots, *own.places) if node.op == "read"]
        if not isinstance(site.node, tree.Factor):
            reads.append((site.name, own.places))
        for name, places in reads:
            for axis, place in enumerate(places if model.has(name) else ()):
                if place.axes:
                    counted = not any(node.op == "read" for node in walk_deep(place))
                    linked.union((name, axis), (site, positions(place.axes) if counted else place))
    tables: dict[str, str | None] = {}
    for group in linked.to_sets():
        names = [name for name, axis in group if axis == 0 and isinstance(name, str)]
        table = check_same_index({name: column for name, column in model.data.items() if name in names})
        tables |= dict.fromkeys(names, table)
    return tables
