"""WinBUGS lets a model define one element twice: `z[i] <- log(y[i])` makes the data for `z[i] ~ dnorm(…)`."""

from __future__ import annotations

from collections.abc import Sequence

from ppl.frontend import tree
from ppl.frontend.printer import format_expression
from ppl.frontend.tree import Assign, Draw, Name, Node, Plate, Statement


def split_transformations(model: Sequence[Statement]) -> tuple[tuple[Statement, ...], tuple[Statement, ...]]:
    """The statements that make data, with the definitions that they need; and the rest of the model."""
    leaves = list(tree.leaves(model))
    drawn = {_elements(s.target, plates) for s, plates in leaves if isinstance(s, Draw)}
    assigns = {s: plates for s, plates in leaves if isinstance(s, Assign)}
    moved = [s for s, plates in assigns.items() if _elements(s.target, plates) in drawn]
    twice, random = set(moved), {name for name, *_ in drawn}
    for statement in moved:  # grows as it goes
        roots = (*tree.expressions(statement), *(plate.over for plate in assigns[statement]))
        read = {node.name for root in roots for node in root.walk() if isinstance(node, Name)}
        moved += [s for s in assigns if s.target.name.name in read - random and s not in moved]
    chosen = twice.union(moved)
    return tree.pruned(model, lambda s: s in chosen), tree.pruned(model, lambda s: s not in chosen)


def _elements(target: tree.Target, plates: Sequence[Plate]) -> tuple[str, ...]:
    """Equal for two left sides that run over the same elements in the same way."""
    ranges = {plate.index.name: plate.over for plate in plates}

    def spelled(node: Node) -> Node:
        return ranges.get(node.name, node) if isinstance(node, Name) else node.map(spelled)

    return target.name.name, *(format_expression(spelled(index)) for index in target.indices)
