"""Constructors that simplify as they build, so that different spellings of a model meet.

A rewrite that needs a sign, such as log(ab) = log a + log b, is made only where `interval` proves it.
Operands keep the order in which they were written.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping

from ppl.ir import evaluate, interval
from ppl.ir.elementary import FUNCTIONS, LOGICAL, ROUNDING, compute
from ppl.ir.expr import ONE, REDUCTIONS, ZERO, Array, Axis, Expr, MatrixFunction, Op, Operand, const, walk

MAX_LISTED = 32  # a sum over a written-out vector no longer than this is written out too
# For the busiest constructors: before Python 3.12, looking a member up is slower than the rest of a test.
_CONST, _ADD, _MUL, _POW = Op.CONST, Op.ADD, Op.MUL, Op.POW


def read(array: Array, *indices: Operand) -> Expr:
    assert len(indices) == len(array.shape), (array, indices)
    only = (ZERO if size == 1 else const(index) for index, size in zip(indices, array.shape))
    return Expr.make(Op.READ, tuple(only), array)


def summands(expr: Expr) -> tuple[Expr, ...]:
    return expr.args if expr.op == _ADD else (expr,)


def factors(expr: Expr) -> tuple[Expr, ...]:
    return expr.args if expr.op == _MUL else (expr,)


def split_factors(expr: Expr, chosen: Callable[[Expr], bool]) -> tuple[Expr, Expr]:
    """The product of the chosen factors, and that of the others."""
    return mul(*filter(chosen, factors(expr))), mul(*(f for f in factors(expr) if not chosen(f)))


def split_number(expr: Expr) -> tuple[float, Expr]:
    """`expr` as a number times the rest."""
    first, *rest = factors(expr)
    if first.op != _CONST:
        return 1.0, expr
    return first.number, _joined(_MUL, rest, ONE)


def _joined(op: Op, args: list[Expr], empty: Expr) -> Expr:
    return Expr.make(op, tuple(args)) if len(args) > 1 else args[0] if args else empty


def add(*operands: Operand) -> Expr:
    multiples: dict[Expr, float] = {}

    def include(term: Expr, scale: float) -> None:
        number, rest = split_number(term)
        if rest.op == _ADD:
            for inner in rest.args:
                include(inner, scale * number)
        else:
            multiples[rest] = multiples.get(rest, 0.0) + scale * number

    terms = [term for term in map(const, operands) if term is not ZERO]
    if len(terms) == 1:
        return terms[0]
    for term in terms:
        include(term, 1.0)
    kept = {rest: number for rest, number in multiples.items() if number != 0}
    if len(kept) == 2 and kept.get(ONE) == 1:
        # These complements keep their digits in the tails.
        ((rest, number),) = (item for item in kept.items() if item[0] is not ONE)
        if number == -1 and rest.op in (Op.INV_LOGIT, Op.PHI):
            return apply(rest.op, -rest.args[0])
        if number == 1 and rest.op == Op.EXPM1:
            return exp(rest.args[0])
    return _joined(_ADD, [rest if n == 1 else mul(n, rest) for rest, n in kept.items()], ZERO)


def mul(*operands: Operand) -> Expr:
    number = 1.0
    exponents: dict[Expr, float] = {}
    for operand in operands:
        for factor in factors(const(operand)):
            if factor.op == _CONST:
                number *= factor.number
            else:
                base, exponent = split_power(factor)
                exponents[base] = exponents.get(base, 0.0) + exponent
    if number == 0:
        return ZERO
    rest = [b if e == 1 else Expr.make(_POW, (b, const(e))) for b, e in exponents.items() if e != 0]
    return _joined(_MUL, rest if number == 1 else [const(number), *rest], ONE)


def split_power(expr: Expr) -> tuple[Expr, float]:
    """`expr` as a base raised to a number."""
    if expr.op == _POW and expr.args[1].op == _CONST:
        return expr.args[0], expr.args[1].number
    return expr, 1.0


def power(base: Operand, exponent: Operand) -> Expr:
    base, exponent = const(base), const(exponent)
    if exponent.static and not exponent.axes and not base.static:
        exponent = const(evaluate.number(exponent))
    if exponent is ZERO or base is ONE:
        return ONE
    if exponent is ONE:
        return base
    if base.op == exponent.op == Op.CONST:
        return const(compute(Op.POW, base.number, exponent.number))
    whole = exponent.op == Op.CONST and exponent.number.is_integer()
    if base.op == Op.EXP:
        return exp(base.args[0] * exponent)
    if base.op == Op.POW:
        inner, first = base.args
        if (whole and interval.is_integer(first)) or interval.is_nonnegative(inner):
            return power(inner, first * exponent)
    if base.op == Op.MUL and (whole or (exponent.static and all(map(interval.is_nonnegative, base.args)))):
        return mul(*(power(factor, exponent) for factor in base.args))
    return Expr.make(Op.POW, (base, exponent))


def _log(x: Expr) -> Expr | None:
    inner = x.args[0] if x.args else x
    if x.op == Op.EXP:
        return inner
    if x.op in LOGICAL:
        return log_indicator(x)
    if x.op == Op.INV_LOGIT:
        return -apply(Op.SOFTPLUS, -inner)
    if x.op == Op.PHI:
        return apply(Op.LOG_PHI, inner)
    if x.op == Op.POW and interval.is_nonnegative(inner):
        return xlogy(x.args[1], inner)
    if x.op == Op.MUL and all(map(interval.is_nonnegative, x.args)):
        return add(*map(log, x.args))
    if x.op == Op.WHERE and not x.static:
        return where(inner, log(x.args[1]), log(x.args[2]))
    return None


def _xlogy(x: Expr, y: Expr) -> Expr | None:
    if x is ZERO:
        return ZERO
    if x.op == Op.CONST or interval.is_positive(y):
        return x * log(y)
    if y.op == Op.MUL and not y.static and all(map(interval.is_nonnegative, y.args)):
        return add(*(xlogy(x, factor) for factor in y.args))
    return None


def _exp(x: Expr) -> Expr | None:
    number, rest = split_number(x)
    if rest.op == Op.LOG and interval.is_nonnegative(rest.args[0]):
        return power(rest.args[0], number)
    return None


def _softplus(x: Expr) -> Expr | None:
    """log(1 + e⁻ˣ) = log(1 + eˣ) − x, so that both outcomes of a logit share one call."""
    return apply(Op.SOFTPLUS, -x) + x if split_number(x)[0] < 0 and not interval.meets_infinity(x) else None


def _where(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr | None:
    if condition.static and not condition.axes:
        return chosen if evaluate.number(condition) else otherwise
    if condition.op == Op.NOT:
        return where(condition.args[0], otherwise, chosen)
    return chosen if chosen is otherwise else None


def _truth(x: Expr) -> Expr:
    return x if x.op in LOGICAL else ~equal(x, 0)


def _and(a: Expr, b: Expr) -> Expr | None:
    for first, second in ((a, b), (b, a)):
        if first.op == Op.CONST:
            return _truth(second) if first.number else ZERO
        if first.op == Op.NOT and first.args[0] is second:
            return ZERO
    return _truth(a) if a is b else None


def _or(a: Expr, b: Expr) -> Expr | None:
    for first, second in ((a, b), (b, a)):
        if first.op == Op.CONST:
            return ONE if first.number else _truth(second)
        if first.op == Op.NOT and first.args[0] is second:
            return ONE
    return _truth(a) if a is b else None


def _without(neutral: float) -> Callable[[Expr, Expr], Expr | None]:
    return lambda a, b: a if b is const(neutral) or a is b else b if a is const(neutral) else None


_RULES: dict[Op, Callable[..., Expr | None]] = {
    Op.LOG: _log,
    Op.XLOGY: _xlogy,
    Op.EXP: _exp,
    Op.SOFTPLUS: _softplus,
    Op.WHERE: _where,
    Op.AND: _and,
    Op.OR: _or,
    Op.NOT: lambda x: _truth(x.args[0]) if x.op == Op.NOT else None,
    Op.ABS: lambda x: x if interval.is_nonnegative(x) else None,
    Op.MIN: _without(math.inf),
    Op.MAX: _without(-math.inf),
    Op.LOG_INDICATOR: lambda holds: add(*map(log_indicator, holds.args)) if holds.op == Op.AND else None,
    **dict.fromkeys(ROUNDING - {Op.SIGN}, lambda x: x if interval.is_integer(x) else None),
}


def apply(op: Op, *operands: Operand) -> Expr:
    """One of the elementary functions."""
    args = tuple(map(const, operands))
    if all(arg.op == Op.CONST for arg in args):
        return const(compute(op, *(arg.number for arg in args)))
    simpler = _RULES[op](*args) if op in _RULES else None
    return Expr.make(op, args) if simpler is None else simpler


def total(axis: Axis, body: Operand) -> Expr:
    """The sum of `body` over `axis`."""
    body = const(body)
    if axis not in body.axes or not axis.size:
        return axis.size * body
    if axis.size == 1 or (axis.size <= MAX_LISTED and _lists(body, axis)):
        return add(*(substitute(body, {axis: position}) for position in range(axis.size)))
    if body.op == Op.READ and body.array.simplex and body.args[-1] is axis.at:
        whole = axis.size == body.array.shape[-1]
        if whole and not any(axis in index.axes for index in body.args[:-1]):
            return ONE
    if body.op == Op.WHERE and axis not in body.args[0].axes:
        return where(body.args[0], total(axis, body.args[1]), total(axis, body.args[2]))
    inside, outside = split_factors(body, lambda factor: axis in factor.axes)
    return Expr.make(Op.SUM, (body,), axis) if outside is ONE else outside * total(axis, inside)


def _lists(body: Expr, axis: Axis) -> bool:
    """Whether `body` chooses among written-out items by the position on `axis`."""
    if body.op == Op.WHERE and body.args[0].static and body.args[0].axes == (axis,) and axis.size <= 8:
        return not body.static
    inner = walk(body, enter=lambda node: axis in node.axes)
    return any(n.op == Op.EQ and n.args[0] is axis.at and n.args[1].op == Op.CONST for n in inner)


def total_over(axes: Iterable[Axis], body: Operand) -> Expr:
    for axis in reversed(tuple(axes)):
        body = total(axis, body)
    return const(body)


def reduce(op: Op, axis: Axis, body: Expr) -> Expr:
    if op == Op.SUM:
        return total(axis, body)
    if not axis.size:
        return const(1 if op == Op.PRODUCT else -math.inf)
    if axis not in body.axes:
        return body**axis.size if op == Op.PRODUCT else body
    return Expr.make(op, (body,), axis)


def matrix(function: MatrixFunction, body: Expr, *indices: Expr) -> Expr:
    """Uses (cM)⁻¹ = M⁻¹/c, log det cM = d log c + log det M, and (M⁻¹)⁻¹ = M."""
    own = (function.rows, function.columns)
    inside, scale = split_factors(
        body, lambda f: any(axis in f.axes for axis in own) or not interval.is_positive(f)
    )
    if scale is not ONE:
        plain = matrix(function, inside, *indices)
        if function.name == "logdet":
            return function.rows.size * log(scale) + plain
        return plain * scale ** (-1 if function.name == "inverse" else 0.5)
    inverted = body.op == Op.MATRIX and body.function.name == "inverse"
    if inverted and body.args[1:] == tuple(axis.at for axis in own):
        rows, columns, original = body.function.rows, body.function.columns, body.args[0]
        if not (set(own) - {rows, columns}) & set(original.axes):
            if function.name == "inverse":
                return substitute(original, {rows: indices[0], columns: indices[1]})
            if function.name == "logdet":
                definite = function.definite or body.function.definite
                return -matrix(MatrixFunction("logdet", rows, columns, definite), original)
    return Expr.make(Op.MATRIX, (body, *indices), function)


# The operations with no payload that `apply` does not build. `domain` adds the one that only it makes.
CONSTRUCTORS: dict[Op, Callable[..., Expr]] = {Op.ADD: add, Op.MUL: mul, Op.POW: power}


def rebuild(node: Expr, args: tuple[Expr, ...], array: Array | None = None) -> Expr:
    """A node like this one, with other arguments or, if it is a read, of another array."""
    if args == node.args and (array is None or array is node.array):
        return node
    if node.op in CONSTRUCTORS:
        return CONSTRUCTORS[node.op](*args)
    if node.op in FUNCTIONS:
        return apply(node.op, *args)
    if node.op == Op.READ:
        return read(array or node.array, *args)
    if node.op in REDUCTIONS:
        return reduce(node.op, node.axis, args[0])
    return matrix(node.function, *args) if node.op == Op.MATRIX else Expr.make(node.op, args, node.data)


def substitute(expr: Expr, values: Mapping[Axis, Operand]) -> Expr:
    """Give values to free axes."""
    given = {axis: const(value) for axis, value in values.items() if value is not axis.at}
    reserved = set(given).union(*(value.axes for value in given.values()))
    done = {axis.at: value for axis, value in given.items()}

    def visit(node: Expr) -> Expr:
        if node not in done:
            if given.keys().isdisjoint(node.axes):
                return node
            if reserved.isdisjoint(node.bound):
                done[node] = rebuild(node, tuple([visit(arg) for arg in node.args]))
            else:
                done[node] = visit(rebound(node))
        return done[node]

    return visit(expr)


def rebound(node: Expr, fresh: list[Axis] | None = None) -> Expr:
    """The same node binding new axes, so that nothing is captured."""
    fresh = fresh or [axis.fresh() for axis in node.bound]
    body = substitute(node.args[0], {old: new.at for old, new in zip(node.bound, fresh)})
    data = dataclasses.replace(node.function, rows=fresh[0], columns=fresh[1]) if fresh[1:] else fresh[0]
    return Expr.make(node.op, (body, *node.args[1:]), data)


def log(x: Operand) -> Expr:
    return apply(Op.LOG, x)


def exp(x: Operand) -> Expr:
    return apply(Op.EXP, x)


def lgamma(x: Operand) -> Expr:
    return apply(Op.LGAMMA, x)


def xlogy(x: Operand, y: Operand) -> Expr:
    """x log y, with 0 log 0 = 0."""
    return apply(Op.XLOGY, x, y)


def equal(a: Operand, b: Operand) -> Expr:
    return apply(Op.EQ, a, b)


def where(condition: Expr, chosen: Operand, otherwise: Operand) -> Expr:
    return apply(Op.WHERE, condition, chosen, otherwise)


def log_indicator(condition: Expr) -> Expr:
    """0 where the condition holds, and −∞ where it does not."""
    return apply(Op.LOG_INDICATOR, condition)


Array.__call__ = read
Expr.__add__, Expr.__radd__ = add, lambda a, b: add(b, a)
Expr.__sub__, Expr.__rsub__ = lambda a, b: add(a, -b), lambda a, b: add(b, -a)
Expr.__mul__, Expr.__rmul__ = mul, lambda a, b: mul(b, a)
Expr.__truediv__, Expr.__rtruediv__ = lambda a, b: mul(a, power(b, -1)), lambda a, b: mul(b, power(a, -1))
Expr.__pow__, Expr.__neg__ = power, lambda a: mul(-1, a)
Expr.__lt__, Expr.__gt__ = lambda a, b: apply(Op.LT, a, b), lambda a, b: apply(Op.LT, b, a)
Expr.__le__, Expr.__ge__ = lambda a, b: apply(Op.LE, a, b), lambda a, b: apply(Op.LE, b, a)
Expr.__and__, Expr.__or__ = lambda a, b: apply(Op.AND, a, b), lambda a, b: apply(Op.OR, a, b)
Expr.__invert__ = lambda a: apply(Op.NOT, a)
