"""The one rewrite engine, and the replacements that are made with it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

from ppl.ir.build import rebound, rebuild, substitute
from ppl.ir.expr import Array, Axis, Expr, Op, Variable, walk


class Rewriter:
    """Rebuilds expressions from the leaves up, applying `rule` to each node that `enter` admits.

    It goes into computed arrays too. Use one rewriter for expressions that should go on sharing them.
    """

    def __init__(
        self,
        rule: Callable[[Expr], Expr | None],
        enter: Callable[[Expr], bool] = lambda node: not node.static,
        known: Mapping[Expr, Expr] | None = None,
    ) -> None:
        self._rule, self._enter = rule, enter
        self._done = dict(known or {})
        self._arrays: dict[Array, Array] = {}

    def __call__(self, node: Expr) -> Expr:
        if node not in self._done:
            result = node
            if self._enter(node):
                args = tuple([self(arg) for arg in node.args])
                result = rebuild(node, args, self.array(node.array) if node.op == Op.READ else None)
                result = self._rule(result) or result
            self._done[node] = result
        return self._done[node]

    def array(self, array: Array) -> Array:
        if array not in self._arrays:
            self._arrays[array] = array.mapped(self, self.array) if array.variables else array
        return self._arrays[array]


def replace(expr: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """Swap whole subexpressions, outside computed arrays and binders of their axes."""
    done = dict(replacements)
    free = {axis for old in replacements for axis in old.axes}

    def visit(node: Expr) -> Expr:
        if node not in done:
            if free.isdisjoint(node.bound):
                done[node] = rebuild(node, tuple([visit(arg) for arg in node.args]))
            else:
                done[node] = visit(rebound(node))
        return done[node]

    return visit(expr)


def replace_variables(values: Mapping[Variable, Callable[..., Expr]]) -> Rewriter:
    """Turns each read of a variable into what its function gives for those indices."""

    def rule(node: Expr) -> Expr | None:
        return values[node.variable](*node.args) if node.op == Op.READ and node.array in values else None

    return Rewriter(rule, lambda node: node.mentions(values))


def opened(node: Expr) -> tuple[Axis, Expr]:
    """The body of a reduction, over an axis that nothing else uses."""
    node = rebound(node)
    return node.axis, node.args[0]


@functools.cache
def standard_axis(position: int, size: int) -> Axis:
    """The same axis whenever it is asked for, so that expressions over it can be compared."""
    return Axis(size)


def standardised(node: Expr, depth: int = 2) -> Expr:
    """With its bound axes named by depth, so that expressions that differ only in those names are one."""
    if not any(inner.bound for inner in walk(node)):
        return node
    names = [standard_axis(depth + d, axis.size) for d, axis in enumerate(node.bound)]
    node = rebound(node, names) if names else node
    return Expr.make(node.op, tuple(standardised(arg, depth + len(names)) for arg in node.args), node.data)


def unrolled(axis: Axis, body: Expr) -> list[Expr]:
    return [substitute(body, {axis: position}) for position in range(axis.size)]
