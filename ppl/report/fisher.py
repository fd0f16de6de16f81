"""The working of a fit, in symbols: estimates in closed form, and Fisher information."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Iterator
from typing import Any

from ppl.distributions.information import Entry, NoInformationError, information, slopes
from ppl.infer.estimate.fisher import INFORMATION, check_expectable
from ppl.infer.estimate.fit import Estimate
from ppl.ir import formula as f
from ppl.ir import rewrite
from ppl.ir.build import add, equal, mul, substitute, summands, total_over
from ppl.ir.collect import collect
from ppl.ir.expr import ONE, ZERO, Axes, Axis, Expr, Op, Variable, positions, walk, walk_deep
from ppl.ir.factor import Factoring
from ppl.ir.formula import Formula
from ppl.ir.gradient import derivative
from ppl.ir.show import Printer
from ppl.model.graph import Observation
from ppl.report.document import Line

MAX_LINES, _LONGEST = 12, 200
# For each position on the axes, the last expression adds to the entry for two elements.
_Share = tuple[Axes, Expr, Expr, Expr]
MAX_IN_MATRIX = 50


class _Halves(Printer):
    """Derivatives of squares leave halves and quarters, which books write as fractions."""

    def ratio(self, scale: float) -> tuple[float, float]:
        return (1, 1 / scale) if scale in (0.5, 0.25) else (scale, 1)


_print = _Halves()


def _readable(expr: Expr) -> bool:
    """Whether it reads only what the user named, and is short."""
    arrays = (node.array for node in walk(expr) if node.op == Op.READ)
    named = all(array.name and not hasattr(array, "routine") for array in arrays)
    return named and len(_print(expr).text) <= _LONGEST


def closed_forms(found: Estimate) -> list[Line]:
    steps = found.objective.updates.steps if found.optimum.closed else []
    updates = ((u, value.axes, Factoring()(value.body)) for step in steps for u, value in step)
    readable = ((u.variable(*positions(axes)), body) for u, axes, body in updates if _readable(body))
    return [Line(_print(element), "=", _print(body)) for element, body in readable]


def _element(read: Expr, letters: str) -> tuple[Expr, dict[Axis, Expr], Expr]:
    """The element to show for a read, how its own axes are renamed, and the indicator that a row reads it."""
    indices, renamed, indicator = [], dict[Axis, Expr](), ONE
    for d, (index, size) in enumerate(zip(read.args, read.array.shape)):
        free = rewrite.standard_axis(-1000 - ord(letters[d % 2]) - 200 * d, size)
        free.name = letters[d % 2]
        indices.append(index if not index.axes else free.at)
        if index.op == Op.AXIS and index.axis.size == size and index.axis not in renamed:
            renamed[index.axis] = free.at
        elif index.axes:
            indicator *= equal(index + 1, free.at + 1)
    return read.array(*indices), renamed, indicator


def _entries(shares: list[_Share], symbol: str, order: list[Variable]) -> list[Line]:
    """The upper triangle. Entries that are zero are left out."""
    sums: dict[tuple[Expr, Expr], list[Expr]] = {}
    factoring = Factoring()

    def factored(expr: Expr) -> Expr:
        return min(expr, factoring(expr), key=lambda own: len(_print(own).text))

    for axes, first, second, body in shares:
        (a, moved, test), (b, other_moved, other_test) = _element(first, "jk"), _element(second, "lm")
        places = [(order.index(e.variable), [i.number for i in e.args if i.op == Op.CONST]) for e in (a, b)]
        if places[0] <= places[1]:
            matches = (equal(moved[axis] + 1, other_moved[axis] + 1) for axis in moved if axis in other_moved)
            same = mul(*matches)
            renamed = other_moved | moved
            inner = substitute(factored(body) * test * other_test, renamed) * same
            sums.setdefault((a, b), []).append(total_over([x for x in axes if x not in renamed], inner))
    totals = {pair: factored(add(*own)) for pair, own in sums.items()}
    if len(totals) > MAX_LINES or not all(map(_readable, totals.values())):
        return []
    return [
        Line(f.subscript(f.name(symbol), *map(_print, pair)), "=", _print(total))
        for pair, total in sorted(totals.items(), key=lambda item: [order.index(e.variable) for e in item[0]])
        if total is not ZERO
    ]


def _apart(axes: Axes, read: Expr, slope: Expr) -> tuple[Axes, Expr, Expr]:
    """Over axes of its own, so that it can be multiplied by itself."""
    fresh = tuple(axis.fresh() for axis in axes)
    moved = dict(zip(axes, positions(fresh)))
    return fresh, substitute(read, moved), substitute(slope, moved)


def _linear_model(observation: Observation, entry: Entry, variables: Collection[Variable]) -> list[Line]:
    """XᵀΛX, where the data depend on the parameters only through a function of η = Xβ."""
    predictor, weight = entry.first, entry.weight
    while len(predictor.args) == 1 and predictor.op not in (Op.READ, Op.SUM):
        inner = Variable("eta")()
        slope = derivative(rewrite.replace(predictor, {predictor.args[0]: inner}), inner)
        weight *= rewrite.replace(slope, {inner: predictor.args[0]}) ** 2
        predictor = predictor.args[0]
    columns, rows = slopes(predictor, observation.term.axes, variables), observation.term.axes
    if entry.first is not entry.second or entry.axes or not rows or not all(s.static for *_, s in columns):
        return []
    if sum(1 + len(axes) for axes, _, _ in columns) < 2:
        return []
    eta = Variable("eta", tuple(axis.size for axis in rows))(*positions(rows))
    weight = Factoring()(rewrite.replace(weight, {predictor: eta}))
    x, diagonal, index = f.name("X"), f.name("Λ"), [_print(axis.at + 1) for axis in rows]
    transposed = Formula("Xᵀ", r"X^{\top}", "<msup><mi>X</mi><mi>T</mi></msup>")
    return [
        Line(f.name("I"), "=", f.row(transposed, diagonal, x)),
        Line(f.subscript(diagonal, *index, *index), "=", _print(weight), "and Λ is diagonal"),
        Line(_print(eta), "=", _print(predictor), "which is Xβ, with β for all the parameters"),
    ] * _readable(weight + predictor)


def expected_formulas(found: Estimate) -> list[Line]:
    variables = [u.variable for u in found.objective.continuous]
    observations = found.estimator.graph.observations
    with contextlib.suppress(NoInformationError):
        check_expectable(found)
        entries = [(o, entry) for o in observations for entry in information(o.distribution, variables)]
        if len(entries) == 1 and (lines := _linear_model(*entries[0], variables)):
            return lines
        shares = [
            (axes + one[0] + other[0], one[1], other[1], entry.weight * one[2] * other[2])
            for observation, entry in entries
            for axes in [observation.term.axes + entry.axes]
            for one, plain in itertools.product(
                *(slopes(e, axes, variables) for e in (entry.first, entry.second))
            )
            for other in [_apart(*plain)]
        ]
        return _entries(shares, "I", variables)
    return []


def _scores(found: Estimate) -> Iterator[tuple[Axes, Expr, Expr]]:
    variables = [unknown.variable for unknown in found.objective.continuous]
    for term in found.objective.marginal.terms:
        for axes, read, slope in slopes(term.body, term.axes, variables):
            yield term.axes + axes, read, slope


def observed_formulas(found: Estimate) -> list[Line]:
    variables = [unknown.variable for unknown in found.objective.continuous]
    bodies = [term.body for term in found.objective.marginal.terms]
    with contextlib.suppress(NoInformationError):
        if not any(node.op in (Op.ABS, Op.MATRIX) and not node.static for node in walk_deep(*bodies)):
            shares = [
                (axes + inner, read, other, -bend)
                for axes, read, score in _scores(found)
                for inner, other, bend in slopes(score, axes, variables)
            ]
            return _entries(shares, "J", variables)
    return []


def sufficient_statistics(found: Estimate) -> list[Line]:
    """If the score is T(y) less what does not involve y, the parameters are natural, and I = J = Cov T."""
    graph, variables = found.estimator.graph, [unknown.variable for unknown in found.objective.continuous]
    observed = {observation.term.origin.name for observation in graph.observations}
    totals: dict[Expr, list[Expr]] = {}
    if found.estimator.options.prior or found.objective.roles.latents or graph.factors:
        return []
    with contextlib.suppress(NoInformationError):
        for axes, read, score in _scores(found):
            element, renamed, indicator = _element(read, "jk")
            for monomial in collect(Factoring()(score), variables):
                for part in summands(monomial.body):
                    if any(node.op == Op.READ and node.array.name in observed for node in walk(part)):
                        if not part.static:
                            return []
                        body = substitute(part * indicator, renamed)
                        rest = [axis for axis in axes + monomial.axes if axis not in renamed]
                        totals.setdefault(element, []).append(total_over(rest, body))
        sums = {element: Factoring()(add(*own)) for element, own in totals.items()}
        if sums and len(sums) <= MAX_LINES and all(map(_readable, sums.values())):
            note = "the covariance of the sufficient statistics, as the parameters are natural"
            lines = [
                Line(f.subscript(f.name("T"), _print(e)), "=", _print(total)) for e, total in sums.items()
            ]
            return [Line(f.name("I"), "=", f.call("Cov", f.name("T")), note), *lines]
    return []


def information_figures(found: Estimate) -> dict[str, Any]:
    """Each kind's matrix and formulas; or, in its note, why there is none."""
    quantities = found.estimator.graph.quantities
    names = [name for u in found.objective.continuous for name in quantities[u.name].element_names(u.cells)]
    result: dict[str, Any] = {"names": names[:MAX_IN_MATRIX]}
    for kind, formulas in (("observed", observed_formulas), ("expected", expected_formulas)):
        result |= {kind: None, f"{kind}_note": None, f"{kind}_formulas": []}
        try:
            if len(names) > MAX_IN_MATRIX:
                raise NoInformationError(f"its {len(names):,} rows are too many to list")
            result[f"{kind}_formulas"] = list(map(str, formulas(found)))
            result[kind] = INFORMATION[kind](found)
        except NoInformationError as reason:
            result[f"{kind}_note"] = str(reason)
    if result["expected_formulas"]:
        result["expected_formulas"] += map(str, sufficient_statistics(found))
    return result
