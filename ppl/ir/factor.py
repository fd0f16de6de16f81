"""Sums as products, where that is simple: 1/p + 1/(1 − p) is 1/(p(1 − p))."""

from __future__ import annotations

import itertools
import math

from ppl.ir.build import add, factors, mul, split_number, split_power, summands
from ppl.ir.expr import ONE, Expr, Op, const
from ppl.ir.interval import is_positive
from ppl.ir.rewrite import Rewriter

MAX_EXPANDED = 64  # terms of a numerator that is multiplied out


def _powers(term: Expr) -> dict[Expr, float]:
    return dict(split_power(factor) for factor in factors(term) if factor.op != Op.CONST)


def _product(powers: dict[Expr, float], sign: int) -> Expr:
    """With each base left as it is, so that it cancels: (eˣ)⁻¹ must not become e⁻ˣ."""
    return mul(*(Expr.make(Op.POW, (base, const(sign * exponent))) for base, exponent in powers.items()))


def multiplied_out(term: Expr) -> list[Expr]:
    choices: list[tuple[Expr, ...]] = []
    for factor in factors(term):
        base, exponent = split_power(factor)
        opens = base.op == Op.ADD and not base.static and exponent in (1, 2, 3)
        choices += [base.args] * int(exponent) if opens else [(factor,)]
    if math.prod(map(len, choices)) > MAX_EXPANDED:
        return [term]
    return [mul(*chosen) for chosen in itertools.product(*choices)]


class Factoring:
    """Sums that differ only in order, or by a multiple, get one spelling, so that they cancel."""

    def __init__(self) -> None:
        self._products: dict[frozenset[tuple[Expr, float]], Expr] = {}
        self._sums: dict[frozenset[Expr], list[Expr]] = {}
        self._rewrite = Rewriter(lambda node: self._sum(node) if node.op == Op.ADD else None)

    def __call__(self, expr: Expr) -> Expr:
        return self._rewrite(expr)

    def _tidy(self, term: Expr) -> Expr:
        number, rest = split_number(term)
        return number * self._products.setdefault(frozenset(_powers(rest).items()), rest)

    def _sum(self, node: Expr) -> Expr:
        """Take out the lowest power of each factor, and multiply out what is left if that shortens it."""
        powers = [_powers(term) for term in node.args]
        bases = dict.fromkeys(base for own in powers for base in own)
        lowest = {base: min(own.get(base, 0) for own in powers) for base in bases}
        common = _product(lowest, 1)
        terms = [self._tidy(term * _product(lowest, -1)) for term in node.args]
        rest = add(*(self._tidy(piece) for term in terms for piece in multiplied_out(term)))
        if rest.op != Op.ADD or rest.static:
            return common * rest
        if common is ONE and len(summands(rest)) >= len(terms):
            return self._spelt(add(*terms))
        return common * self._sum(rest)

    def _spelt(self, node: Expr) -> Expr:
        if node.op != Op.ADD:
            return node
        numbers = {rest: number for number, rest in map(split_number, node.args)}
        known = self._sums.setdefault(frozenset(numbers), [])
        for other in known:
            ratios = [numbers[rest] / number for number, rest in map(split_number, other.args)]
            if all(ratio == ratios[0] for ratio in ratios):
                return ratios[0] * other
        flipped = add(*(-term for term in node.args))
        known.append(flipped if is_positive(flipped) else node)
        return -flipped if is_positive(flipped) else node
