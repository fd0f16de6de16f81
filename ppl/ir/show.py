"""Expressions as formulas, with indices counted from 1."""

from __future__ import annotations

import numpy as np

from ppl.ir import build
from ppl.ir import formula as f
from ppl.ir.evaluate import number
from ppl.ir.expr import ONE, RANDOM, REDUCTIONS, Axis, Data, Expr, Floats, Op
from ppl.ir.formula import Formula
from ppl.ir.rows import Positions

RELATIONS = {Op.LT: "<", Op.LE: "≤", Op.EQ: "="}
_NAMES = {Op.WHERE: "ifelse", Op.LOG_INDICATOR: "log 1"}
_AS_CODE = {"−": "-", "·": "*", "=": "==", "≤": "<=", "Σ_": "sum_", "Π_": "prod_"}
MAX_LISTED = 6
MAX_SHOWN = 300  # nodes


def figure(value: float) -> str:
    return f"{value:.10g}"


def show(expr: Expr) -> str:
    """Much as the language would spell it."""
    text = _Brief()(expr).text
    for sign, spelling in _AS_CODE.items():
        text = text.replace(sign, spelling)
    return text


Expr.__repr__ = show  # type: ignore[method-assign, assignment]


def numbers(values: Floats, digits: int = 10) -> Formula:
    """A number, a vector or a matrix. A long one is cut short."""
    if not values.ndim:
        return f.number(float(values), digits)
    if values.ndim == 2 and max(values.shape) <= MAX_LISTED:
        return f.matrix([[f.number(value, digits) for value in line] for line in values.tolist()])
    items = [numbers(np.asarray(item), digits) for item in values[:MAX_LISTED]]
    return f.bracket(f.listed(items + [f.sign("…", "{}")] * (len(values) > MAX_LISTED)), "[]")


class Printer:
    """A subclass may print reads, sums and functions in its own way."""

    def __call__(self, expr: Expr) -> Formula:
        args = expr.args
        match op := expr.op:
            case Op.CONST:
                return f.number(expr.number)
            case Op.ADD | Op.MUL | Op.AXIS:
                return self.sum(expr)
            case Op.READ | Op.OWN:
                return self.sum(expr) if _is_position(expr) else self.read(expr)
            case Op.POW if build.split_power(expr)[1] < 0:
                return self.sum(expr)
            case Op.POW:
                half = build.split_power(expr)[1] == 0.5
                return f.root(self(args[0])) if half else f.power(self(args[0]), self(args[1]))
            case Op.LT | Op.LE | Op.EQ:
                return f.related(self(args[0]).within(f.SUM), RELATIONS[op], self(args[1]).within(f.SUM))
            case Op.AND | Op.OR:
                return f.joined(f.phrase(f" {op} "), (self(arg).within(f.COMPARISON) for arg in args))
            case Op.XLOGY:
                return f.product([self(args[0]), f.call("log", self(args[1]))])
        return self.reduction(expr) if op in REDUCTIONS else self.function(expr)

    def axis(self, axis: Axis) -> Formula:
        return f.name(axis.name)

    def indices(self, indices: tuple[Expr, ...]) -> list[Formula]:
        return [self(index + 1) for index in indices]

    def read(self, expr: Expr) -> Formula:
        array = expr.array
        if expr.static and not expr.axes and not array.name:
            return f.number(number(expr))
        base = f.name(array.name) if array.name else f.word("table")
        if not array.name and isinstance(array, Data) and array.size <= MAX_LISTED:
            base = numbers(array.values)
        return f.subscript(base, *self.indices(expr.args[: len(array.shape)]))

    def reduction(self, expr: Expr) -> Formula:
        return f.big(expr.op, self.axis(expr.axis), None, self(expr.args[0]))

    def function(self, expr: Expr) -> Formula:
        if expr.op == Op.MATRIX:
            return f.subscript(f.call(expr.function.name, self(expr.args[0])), *self.indices(expr.args[1:]))
        shown = expr.args[: expr.op == Op.GAMMA] if expr.op in RANDOM else expr.args
        return f.call(_NAMES.get(expr.op, expr.op), *map(self, shown))

    def sum(self, expr: Expr) -> Formula:
        """The constant goes last, unless nothing else is positive."""
        constant, terms = 0.0, []
        for term in build.summands(expr):
            scale, rest = build.split_number(term)
            if rest is ONE:
                constant += scale
            elif _is_position(rest):  # an axis is its plate's index less 1
                constant -= scale
                index = self.axis(rest.axis) if rest.op == Op.AXIS else f.name(rest.array.name)
                terms.append((scale < 0, f.product([f.number(abs(scale))] * (abs(scale) != 1) + [index])))
            else:
                terms.append((scale < 0, self.product(abs(scale), rest)))
        if constant:
            terms.append((constant < 0, self.product(abs(constant), ONE)))
        terms.insert(0, terms.pop(next((i for i, (minus, _) in enumerate(terms) if not minus), 0)))
        return f.signed_sum(terms)

    def product(self, scale: float, rest: Expr) -> Formula:
        above, below = ([f.number(part)] * (part != 1) for part in self.ratio(scale))
        for factor in self.ordered(build.factors(rest)) if rest is not ONE else ():
            base, exponent = build.split_power(factor)
            if exponent < 0:
                below.append(self.factor(base**-exponent))
            else:
                above.append(self.factor(factor))
        return f.fraction(f.product(above), f.product(below)) if below else f.product(above)

    def ratio(self, scale: float) -> tuple[float, float]:
        """A coefficient's numerator and denominator."""
        return scale, 1

    def factor(self, expr: Expr) -> Formula:
        return self(expr)

    def ordered(self, factors: tuple[Expr, ...]) -> list[Expr]:
        return sorted(factors, key=lambda factor: factor.op in REDUCTIONS)


class _Brief(Printer):
    """Shared parts are written out at each use, which can double the length at every level."""

    def __init__(self) -> None:
        self._room = MAX_SHOWN

    def __call__(self, expr: Expr) -> Formula:
        self._room -= 1
        return super().__call__(expr) if self._room > 0 else f.sign("…", "{}")


def _is_position(expr: Expr) -> bool:
    return expr.op == Op.AXIS or isinstance(expr.data, Positions)
