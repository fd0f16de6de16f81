"""The change of variables: if y = g(x) and g is invertible, then p(y) = p_x(g⁻¹(y)) |dg⁻¹/dy|."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ppl.ir import formula as f
from ppl.ir.build import add, apply, exp, log, split_factors, split_power, summands
from ppl.ir.evaluate import Evaluator
from ppl.ir.expr import Expr, Floats, Interval, Variable, walk
from ppl.ir.factor import Factoring
from ppl.ir.gradient import derivative
from ppl.ir.interval import is_nonnegative, is_positive
from ppl.ir.show import Printer
from ppl.report.document import Line

_INVERSES: dict[str, Callable[[Expr], Expr]] = {
    "exp": log,
    "log": exp,
    "expm1": lambda y: apply("log1p", y),
    "log1p": lambda y: apply("expm1", y),
    "inv_logit": lambda y: log(y) - log(1 - y),
    "Phi": lambda y: apply("probit", y),
    "probit": lambda y: apply("Phi", y),
    "softplus": lambda y: log(apply("expm1", y)),
    "tanh": lambda y: (log(1 + y) - log(1 - y)) / 2,
    "atan": lambda y: apply("tan", y),
    "tan": lambda y: apply("atan", y),
}


def inverse(body: Expr, x: Expr, y: Expr) -> Expr | None:
    """Undo the operations one at a time, from the outside. That works where x appears once, and for a logit."""
    while body is not x:
        if body.op == "add":
            moving = [term for term in summands(body) if not term.static]
            y, body = y - add(*(term for term in summands(body) if term.static)), add(*moving)
            if moving[1:]:
                inner = next((n.args[0] for n in walk(moving[0]) if n.op == "log" and not n.static), x)
                if set(summands(body)) != set(summands(log(inner) - log(1 - inner))):
                    return None
                y, body = apply("inv_logit", y), inner
        elif body.op == "mul":
            body, scale = split_factors(body, lambda factor: not factor.static)
            if body.op == "mul":
                return None
            y /= scale
        elif body.op == "pow" and body.args[0].static:
            y, body = log(y) / log(body.args[0]), body.args[1]
        elif split_power(body)[1] != 1 and (is_nonnegative(body.args[0]) or split_power(body)[1] == -1):
            y, body = y ** (1 / split_power(body)[1]), body.args[0]
        elif body.op in _INVERSES:
            y, body = _INVERSES[body.op](y), body.args[0]
        else:
            return None
    return y


def working(body: Expr, x: Expr, ends: tuple[float, float], at: Floats, wanted: Floats) -> list[Line]:
    """The rule in symbols. The inverse is shown only if it takes the values `at` back to those `wanted`."""
    show, name = Printer(), "y" if x.data.name != "y" else "w"
    y = Variable(name, (), Interval(*ends, True, True))()
    density, own = f.call("p", show(y)), f.subscript(f.name("p"), show(x))
    back = inverse(body, x, y)
    lines = [Line(show(y), "=", show(body))]
    if back is None or not np.allclose(Evaluator({y.data: at})(back), wanted, rtol=1e-6, atol=1e-9):
        slope = f.bracket(show(derivative(body, x)), "||")
        return [
            *lines,
            Line(density, "=", f.fraction(f.call(own, show(x)), slope), "at the x that gives this y"),
        ]
    slope_back = Factoring()(derivative(back, y))
    size = next(
        (show(s) for s in (slope_back, -slope_back) if is_positive(s)), f.bracket(show(slope_back), "||")
    )
    return [
        *lines,
        Line(show(x), "=", show(back)),
        Line(density, "=", f.product([f.call(own, show(back)), size])),
    ]
