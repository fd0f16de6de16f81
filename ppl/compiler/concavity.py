"""A proof that a log density is concave, and so has one mode, by the rules of composition (Grant, Boyd and Ye 2006)."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ppl.ir.expr import Expr, Op, Variable
from ppl.ir.interval import is_nonnegative
from ppl.model.graph import Latent, Term

# Each function's curvature, as 1 for convex and −1 for concave. All of them increase.
_INCREASING = {
    Op.EXP: 1,
    Op.EXPM1: 1,
    Op.SOFTPLUS: 1,
    Op.MAX: 1,
    Op.LOG: -1,
    Op.LOG1P: -1,
    Op.LOG_PHI: -1,
    Op.MIN: -1,
}


def is_log_concave(unknowns: Sequence[Latent], terms: Sequence[Term]) -> bool:
    @functools.cache
    def bends(node: Expr, way: int) -> bool:
        """Whether `way` × the node is convex."""
        moving = [arg for arg in node.args if not arg.static]
        if node.static or (node.op == Op.READ and isinstance(node.array, Variable) and not moving):
            return True
        if node.op in (Op.ADD, Op.SUM) or _INCREASING.get(node.op) == way:
            return all(bends(arg, way) for arg in moving)
        if node.op == Op.MUL and len(moving) == 1:
            factors = [arg for arg in node.args if arg.static]
            signs = [1 if is_nonnegative(own) else -1 if is_nonnegative(-own) else 0 for own in factors]
            return affine(moving[0]) if 0 in signs else bends(moving[0], way * (-1) ** signs.count(-1))
        is_even = node.op == Op.ABS or (node.op == Op.POW and node is node.args[0] ** 2)
        return is_even and way == 1 and affine(node.args[0])

    def affine(node: Expr) -> bool:
        return bends(node, 1) and bends(node, -1)

    plain = all(
        not u.variable.integer and u.support.lower.static and u.support.upper.static for u in unknowns
    )
    return plain and all(term.origin.role == "support" or bends(term.body, -1) for term in terms)
