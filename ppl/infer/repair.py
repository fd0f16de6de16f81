"""A local search for a point of positive density: min-conflicts, with Morris's (1993) breakout weights.

Each row of each term is a constraint. Elements that a broken row reads try a few steps, all at once where
they share no row. A row that stays broken gains weight until it is mended at its neighbours' cost, which
carries a constraint along a chain.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ppl.compiler.conditionals.finite import opened_sums
from ppl.ir.arrays import Call, Part, Recurrence, Scatter
from ppl.ir.build import add, apply, where
from ppl.ir.compose import clip, flat_index
from ppl.ir.evaluate import Evaluator
from ppl.ir.expr import (
    TRUE,
    ZERO,
    Array,
    Axes,
    Expr,
    Floats,
    Ints,
    Op,
    Variable,
    count,
    positions,
    sizes,
    walk,
)
from ppl.ir.tensor import whole
from ppl.model.graph import Term

Values = dict[Variable, Floats]

PATIENCE = 300  # rounds without progress


def _gap(condition: Expr) -> Expr:
    """How far it is from holding."""
    if condition.op in (Op.LT, Op.LE, Op.EQ):
        excess = condition.args[0] - condition.args[1]
        return where(condition, 0, apply(Op.ABS, excess))
    return add(*map(_gap, condition.args)) if condition.op == Op.AND else ZERO


def _place(axes: Axes) -> Expr:
    return flat_index(positions(axes), sizes(axes))


def _spread(values: Floats, sources: Ints, targets: Ints) -> Floats:
    """Give each node the greatest value that can reach it."""
    values = values.copy()
    while (rising := values[sources] > values[targets]).any():
        np.maximum.at(values, targets[rising], values[sources[rising]])
    return values


class Repair:
    """Its graph has a node for each element, row, and cell of a computed array or a sum, in that order."""

    def __init__(self, terms: Sequence[Term], start: Values, inputs: Values) -> None:
        self.start, self.inputs, self.at = start, inputs, Evaluator(start | inputs)
        self.terms = [piece for term in terms for piece in opened_sums(term, start) if not piece.body.static]
        self.first: dict[object, int] = {}
        self.nodes = 0
        for variable in start:
            self._add(variable, variable.size)
        self.size, parts = self.nodes, []
        rows = [self._add(n, count(term.axes)) + _place(term.axes) for n, term in enumerate(self.terms)]
        self.rows = slice(self.size, self.nodes)
        links = [np.zeros((2, 0), np.int64)]
        for term, row in zip(self.terms, rows):
            nodes = walk(term.body, enter=lambda node: not node.static and not node.bound)
            gap = add(*(_gap(node.args[0]) for node in nodes if node.op == Op.LOG_INDICATOR))
            fault = where(apply(Op.ABS, term.body) < np.inf, 0, 1 + where(gap < 1e300, gap, 0))
            parts.append(Part(term.axes, row - self.size, fault))
            links += self._links(row, term.body, TRUE, set())
        self.faults = Scatter((self.rows.stop - self.size,), parts)
        self.readers, self.read = np.concatenate(links, axis=1)

    def _add(self, key: object, size: int) -> int:
        self.first[key], self.nodes = self.nodes, self.nodes + size
        return self.first[key]

    def _links(self, reader: Expr, node: Expr, used: Expr, seen: set[tuple[Expr, Expr]]) -> Iterator[Ints]:
        """Pairs of a node and one that it reads. A latent index is taken at its starting value."""
        if node.static or (node, used) in seen:
            return
        seen.add((node, used))
        inner, cell = [(arg, used) for arg in node.args], None
        if node.op == Op.WHERE and (condition := node.args[0]).static:
            inner = [(node.args[1], used & condition), (node.args[2], used & ~condition)]
        elif node.op in (Op.READ, Op.OWN) and node.array.variables and node.array not in self.inputs:
            yield from self._array_links(array := node.array)
            indices = flat_index(node.args[: len(array.shape)], array.shape)
            cell = self.first[array] + clip(indices, 0, array.size - 1)
        elif node.bound and len(node.axes) < len(reader.axes):
            if node not in self.first:
                own = self._add(node, count(node.axes)) + _place(node.axes)
                yield from self._links(own, node.args[0], TRUE, set())
            inner, cell = inner[1:], self.first[node] + _place(node.axes)
        if cell is not None:
            axes = tuple(dict.fromkeys((*reader.axes, *cell.axes, *used.axes)))
            kept = self.at(used, axes)[0] != 0
            yield np.stack([self.at(end, axes)[0][kept] for end in (reader, cell)]).astype(np.int64)
        for arg, when in inner:
            yield from self._links(reader, arg, when, seen)

    def _array_links(self, array: Array) -> Iterator[Ints]:
        if array in self.first:
            return
        first = self._add(array, array.size)
        if isinstance(array, Recurrence):
            self.first[array.itself] = first
            self.at = Evaluator({**self.at.values, array.itself: self.at.array(array)})
            parts = [*array.start.parts, *(part for step in array.steps for part in step.parts)]
        elif isinstance(
            array, Call
        ):  # any cell may depend on any input, so they are linked through the first
            yield np.stack([first + np.arange(array.size), np.full(array.size, first)])
            parts = [Part((), ZERO, whole(given).body) for given in array.inputs]
        else:
            parts = list(array.parts) if isinstance(array, Scatter) else []
        for part in parts:
            yield from self._links(first + clip(part.cell, 0, array.size - 1), part.body, TRUE, set())

    def _values(self, points: Floats) -> Values:
        return {v: points[:, self.first[v] :][:, : v.size].reshape(len(points), *v.shape) for v in self.start}

    def _faults(self, points: Floats) -> Floats:
        """0 for each row that is possible; for the others, 1 more than the gap in their inequalities."""
        return Evaluator(self._values(points) | self.inputs).array(self.faults)

    def _greatest(self, values: Floats, of_rows: bool) -> Floats:
        """For each element, the greatest value among the rows that read it; or the other way round."""
        nodes, elements = np.zeros(self.nodes), slice(self.size)
        nodes[self.rows if of_rows else elements] = values
        if of_rows:
            return _spread(nodes, self.readers, self.read)[elements]
        return _spread(nodes, self.read, self.readers)[self.rows]

    def search(self, rng: np.random.Generator, fixed: Mapping[Variable, Floats]) -> tuple[Values, list[Term]]:
        """A point, and if it is not possible, the terms that were ever broken, the most stubborn first."""

        def flat(arrays: Mapping[Variable, Floats | bool]) -> Floats:
            return np.concatenate(
                [np.broadcast_to(arrays.get(v, 0), (1, *v.shape)).ravel() for v in self.start]
            )

        x, integer, movable = flat(self.start), flat({v: v.integer for v in self.start}) > 0, flat(fixed) == 0
        faults = self._faults(x[None])[0]
        weights, breakable, least, waited = np.ones(len(faults)), faults > 0, np.inf, 0
        greatest, columns = functools.partial(self._greatest, of_rows=True), np.arange(self.size)
        while waited < PATIENCE and (blame := greatest(faults) * movable).any():
            rank = (rng.permutation(self.size) + 1.0) * (blame > 0)
            moving = (blame > 0) & (rank >= greatest(self._greatest(rank, of_rows=False) * breakable))
            owner = self._greatest((columns + 1.0) * moving, of_rows=False).astype(np.int64)
            # A small step, one that would close the gap, and one of any scale, in both directions.
            lengths = [
                rng.random(self.size),
                blame - 1,
                10 ** (rng.exponential(1.5, self.size) - 1).clip(max=12),
            ]
            steps = np.where(integer, np.ceil(lengths).clip(1), lengths)
            steps = np.concatenate([steps, -steps]) * moving
            tried = self._faults(x + steps)
            change = weights * (np.log1p(tried) - np.log1p(faults))
            cost = np.stack([np.bincount(owner, row, self.size + 1)[1:] for row in change])
            # Of equal steps the shortest is best, and only a short one may be taken for no gain.
            cost += 1e-9 * (np.log1p(abs(steps)) - 1 - 0.01 * rng.random(steps.shape))
            best = cost.argmin(axis=0)
            x = x + np.where(cost[best, columns] < 0, steps[best, columns], 0)
            faults, breakable = self._faults(x[None])[0], breakable | tried.any(axis=0)
            weights += (faults > 0) & (owner > 0)
            total = np.log1p(faults).sum()
            least, waited = (total, 0) if total < least - 1e-4 else (least, waited + 1)
        strain = [
            (weights - 1 + faults)[self.first[n] - self.size :][: count(t.axes)]
            for n, t in enumerate(self.terms)
        ]
        order = np.argsort([-own.max(initial=0) for own in strain], kind="stable")
        return self._values(x[None]), [self.terms[n] for n in order if faults.any() and strain[n].any()]
