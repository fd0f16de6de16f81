"""Expressions as text, with indices counted from 1."""

from __future__ import annotations

import numpy as np

from ppl.algebra import build
from ppl.algebra.evaluate import number
from ppl.algebra.expr import ONE, RANDOM, REDUCTIONS, Data, Expr
from ppl.algebra.rows import Positions

_LOGIC, _COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(6)
_INFIX = {"lt": "<", "le": "<=", "eq": "==", "and": "and", "or": "or"}
_NAMES = {"where": "ifelse", "product": "prod", "greatest": "max", "require": "log 1"}


def figure(value: float) -> str:
    return f"{value:.10g}"


def show(expr: Expr, above: int = _LOGIC) -> str:
    text, tightness = _text(expr)
    return f"({text})" if tightness < above else text


def _text(expr: Expr) -> tuple[str, int]:
    op, args = expr.op, expr.args
    if op == "const":
        return figure(expr.data), _ATOM if expr.data >= 0 else _SUM
    if _is_position(expr):
        return f"{expr.data.name} - 1", _SUM
    if op in ("read", "own"):
        if expr.static and not expr.axes and not expr.data.name:
            return figure(number(expr)), _PRODUCT
        indices = ", ".join(show(index + 1) for index in args[: len(expr.data.shape)])
        return (expr.data.name or _anonymous(expr)) + (f"[{indices}]" if indices else ""), _ATOM
    if op == "add":
        return _sum(expr)
    if op == "mul" or (op == "pow" and build.split_power(expr)[1] < 0):
        return _product(expr)
    if op == "pow":
        if build.split_power(expr)[1] == 0.5:
            return f"sqrt({show(args[0])})", _ATOM
        return f"{show(args[0], _ATOM)}^{show(args[1], _ATOM)}", _POWER
    if op in _INFIX:
        level = _LOGIC if op in ("and", "or") else _COMPARISON
        return f" {_INFIX[op]} ".join(show(arg, level + 1) for arg in args), level
    if op in REDUCTIONS:
        return f"{_NAMES.get(op, op)}_{expr.data.name}({show(args[0])})", _ATOM
    if op == "matrix":
        indices = ", ".join(show(index + 1) for index in args[1:])
        return f"{expr.data.name}({show(args[0])})" + (f"[{indices}]" if indices else ""), _ATOM
    if op == "xlogy":
        return f"{show(args[0], _PRODUCT)} * log({show(args[1])})", _PRODUCT
    shown = args[: op == "gamma"] if op in RANDOM else args
    return f"{_NAMES.get(op, op)}({', '.join(map(show, shown))})", _ATOM


def _is_position(expr: Expr) -> bool:
    return expr.op == "axis" or isinstance(expr.data, Positions)


def _anonymous(expr: Expr) -> str:
    if isinstance(expr.data, Data) and expr.data.size <= 6:
        return np.array2string(
            expr.data.values, separator=", ", formatter={"float_kind": lambda x: figure(float(x))}
        ).replace("\n", "")
    return "table"


def _sum(expr: Expr) -> tuple[str, int]:
    constant, pieces = 0.0, []
    for term in expr.args:
        scale, rest = build.split_number(term)
        if rest is ONE:
            constant += scale
        elif _is_position(rest):  # an axis is its plate's index less 1
            constant -= scale
            pieces.append(
                (scale < 0, ("" if abs(scale) == 1 else f"{figure(abs(scale))} * ") + rest.data.name)
            )
        else:
            pieces.append((scale < 0, show(abs(scale) * rest, _PRODUCT)))
    if constant:
        pieces.append((constant < 0, figure(abs(constant))))
    pieces.insert(0, pieces.pop(next((i for i, (minus, _) in enumerate(pieces) if not minus), 0)))
    text = "".join((" - " if minus else " + ") + piece for minus, piece in pieces)
    return ("-" if pieces[0][0] else "") + text[3:], _SUM if len(pieces) > 1 or pieces[0][0] else _PRODUCT


def _product(expr: Expr) -> tuple[str, int]:
    scale, rest = build.split_number(expr)
    above = [figure(abs(scale))] if abs(scale) != 1 else []
    below = []
    for factor in build.factors(rest):
        base, exponent = build.split_power(factor)
        if exponent < 0:
            below.append(show(base**-exponent, _POWER))
        else:
            above.append(show(factor, _POWER))
    text = " / ".join([" * ".join(above or ["1"]), *below])
    return (f"-{text}", _SUM) if scale < 0 else (text, _PRODUCT)
