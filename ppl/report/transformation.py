"""The change of variables: if y = g(x) and g is invertible, then p(y) = p_x(g⁻¹(y)) |dg⁻¹/dy|."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ppl.errors import PplError, printable
from ppl.io.plain import plain
from ppl.ir import formula as f
from ppl.ir.build import add, apply, exp, log, split_factors, split_power, summands
from ppl.ir.evaluate import Evaluator
from ppl.ir.expr import Expr, Floats, Interval, Op, Variable, walk
from ppl.ir.factor import Factoring
from ppl.ir.gradient import derivative
from ppl.ir.interval import is_nonnegative, is_positive
from ppl.ir.show import Printer
from ppl.ir.tensor import Tensor
from ppl.model.graph import Quantity
from ppl.report.columns import columns
from ppl.report.document import Line
from ppl.results.marginal import FiniteMarginal
from ppl.results.result import Result

_INVERSES: dict[Op, Callable[[Expr], Expr]] = {
    Op.EXP: log,
    Op.LOG: exp,
    Op.EXPM1: lambda y: apply(Op.LOG1P, y),
    Op.LOG1P: lambda y: apply(Op.EXPM1, y),
    Op.INV_LOGIT: lambda y: log(y) - log(1 - y),
    Op.PHI: lambda y: apply(Op.PROBIT, y),
    Op.PROBIT: lambda y: apply(Op.PHI, y),
    Op.SOFTPLUS: lambda y: log(apply(Op.EXPM1, y)),
    Op.TANH: lambda y: (log(1 + y) - log(1 - y)) / 2,
    Op.ATAN: lambda y: apply(Op.TAN, y),
    Op.TAN: lambda y: apply(Op.ATAN, y),
}

_LEVELS = np.array([[0.01], [0.1], [0.25], [0.5], [0.75], [0.9], [0.99]])


def inverse(body: Expr, x: Expr, y: Expr) -> Expr | None:
    """Undo the operations one at a time, from the outside. That works where x appears once, and for a logit."""
    while body is not x:
        if body.op == Op.ADD:
            moving = [term for term in summands(body) if not term.static]
            y, body = y - add(*(term for term in summands(body) if term.static)), add(*moving)
            if moving[1:]:
                inner = next((n.args[0] for n in walk(moving[0]) if n.op == Op.LOG and not n.static), x)
                if set(summands(body)) != set(summands(log(inner) - log(1 - inner))):
                    return None
                y, body = apply(Op.INV_LOGIT, y), inner
        elif body.op == Op.MUL:
            body, scale = split_factors(body, lambda factor: not factor.static)
            if body.op == Op.MUL:
                return None
            y /= scale
        elif body.op == Op.POW and body.args[0].static:
            y, body = log(y) / log(body.args[0]), body.args[1]
        elif split_power(body)[1] != 1 and (is_nonnegative(body.args[0]) or split_power(body)[1] == -1):
            y, body = y ** (1 / split_power(body)[1]), body.args[0]
        elif body.op in _INVERSES:
            y, body = _INVERSES[body.op](y), body.args[0]
        else:
            return None
    return y


def derivation(body: Expr, x: Expr, ends: tuple[float, float], at: Floats, wanted: Floats) -> list[Line]:
    """The rule in symbols. The inverse is shown only if it takes the values `at` back to those `wanted`."""
    show, name = Printer(), "y" if x.array.name != "y" else "w"
    y = Variable(name, (), Interval(*ends, True, True))()
    density, own = f.call("p", show(y)), f.subscript(f.name("p"), show(x))
    back = inverse(body, x, y)
    lines = [Line(show(y), "=", show(body))]
    if back is None or not np.allclose(Evaluator({y.variable: at})(back), wanted, rtol=1e-6, atol=1e-9):
        slope = f.bracket(show(derivative(body, x)), "||")
        changed = f.fraction(f.call(own, show(x)), slope)
        return [*lines, Line(density, "=", changed, "at the x that gives this y")]
    slope_back = Factoring()(derivative(back, y))
    positive = (show(s) for s in (slope_back, -slope_back) if is_positive(s))
    size = next(positive, f.bracket(show(slope_back), "||"))
    mapped_back = f.product([f.call(own, show(back)), size])
    return [*lines, Line(show(x), "=", show(back)), Line(density, "=", mapped_back)]


class Transformed:
    """The exact density of an invertible function of one variable. Call it for values; print it for the working."""

    def __init__(self, result: Result, quantity: Quantity) -> None:
        body = quantity.value.body
        reads = [node for node in walk(body) if node.op == Op.READ and not node.static]
        base = result.marginal(Tensor((), reads[0])) if len(reads) == 1 and not body.axes else None
        marginal = result.marginal(quantity.value) if base and not base.integer else None
        if base is None or marginal is None or isinstance(marginal, FiniteMarginal):
            cause = (
                f"`{quantity.name}` is not a smooth, invertible function of one number with an exact density"
            )
            raise PplError("not-exact", cause, fix="use `--query` for its draws and their summary")
        self._name, self._marginal, self._points = quantity.name, marginal, marginal.quantile(_LEVELS).ravel()
        lower, upper = (float(end[0]) for end in marginal.ends())
        sources = base.quantile(_LEVELS, getattr(marginal, "falling", False)).ravel()
        lines = derivation(body, reads[0], (lower, upper), self._points, sources)
        self.formulas = list(map(str, lines))
        self._base = base.texts()[0]

    def __call__(self, values: ArrayLike) -> Floats:
        points = np.asarray(values, dtype=np.float64).reshape(-1, 1)
        lowest = self._marginal.quantile(np.array([[1e-300]]))
        highest = self._marginal.quantile(np.array([[1e-300]]), True)
        with np.errstate(all="ignore"):
            found = np.where((points < lowest) | (points > highest), 0, self._marginal.density(points))
        return found.reshape(np.shape(values))[()]

    def to_dict(self) -> dict[str, Any]:
        figures = {"quantiles": _LEVELS.ravel(), "points": self._points, "density": self(self._points)}
        return {"formulas": self.formulas, "base": self._base, **plain(figures)}

    def __repr__(self) -> str:
        points = zip(_LEVELS.ravel(), self._points.tolist())
        rows = {f"{100 * level:g}%": {"y": y, "p": float(self(y))} for level, y in points}
        title = f"The density of {self._name}" + f", from {self._base}" * bool(self._base)
        lines = [title, *(f"  {t}" for t in self.formulas)]
        return "\n".join([*map(printable, lines), columns(rows, {"y": "value", "p": "density"})])
