"""Where names refer to themselves, which elements depend on which."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from ppl.codegen.routine import routine
from ppl.ir.expr import TRUE, Expr, Floats, Ints, Op, Variable

MIN_FOR_SHORTCUT = 10_000


def guarded_reads(
    roots: Sequence[Expr], arrays: Collection[Variable], fixed: Callable[[Expr], Expr | None]
) -> Iterator[tuple[Expr, Expr]]:
    """Each read of the arrays, with the condition on the data under which it counts."""
    pending, seen = [(root, TRUE) for root in roots], set()
    while pending:
        node, guard = item = pending.pop()
        if item in seen or not node.mentions(arrays):
            continue
        seen.add(item)
        if node.op == Op.READ and node.array in arrays:
            yield item
        elif node.op == Op.READ:
            pending += [(inner, TRUE) for inner in node.array.expressions()]
        condition = fixed(node.args[0]) if node.op == Op.WHERE else None
        if condition is None:
            pending += [(arg, guard) for arg in node.args]
        else:
            pending += [(node.args[1], guard & condition), (node.args[2], guard & ~condition)]


@routine
def _peel(count: int, starts: Ints, children: Ints, waiting: Ints, queue: Ints, out: Floats) -> None:
    """Kahn's algorithm. A node that is on a cycle, or below one, keeps the level −1."""
    last = 0
    for node in range(count):
        out[node] = -1.0
        if waiting[node] == 0:
            out[node], queue[last] = 0.0, node
            last += 1
    first = 0
    while first < last:
        node = queue[first]
        first += 1
        for edge in range(starts[node], starts[node + 1]):
            child = children[edge]
            waiting[child] -= 1
            if waiting[child] == 0:
                out[child], queue[last] = out[node] + 1.0, child
                last += 1


def levels(count: int, parents: Ints, children: Ints) -> Ints:
    """For each node, a level above those of its parents; or −1."""
    if count >= MIN_FOR_SHORTCUT and (parents < children).all():
        return np.arange(count)
    order = np.argsort(parents, kind="stable")
    starts = np.searchsorted(parents[order], np.arange(count + 1))
    waiting, out = np.bincount(children, minlength=count), np.empty(count)
    queue = np.empty(count, np.int64)
    _peel.runner(count + len(parents))(count, starts, children[order], waiting, queue, out)
    return out.astype(np.int64)


def node_on_cycle(level: Ints, parents: Ints, children: Ints) -> int:
    """Going back along unplaced parents must come round."""
    parent = np.zeros(len(level), np.int64)
    parent[children[level[parents] < 0]] = parents[level[parents] < 0]
    node = int(np.argmax(level < 0))
    for _ in range(len(level).bit_length()):
        node, parent = int(parent[node]), parent[parent]
    return int(parent[node])
