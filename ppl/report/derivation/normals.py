"""Unknowns that are jointly normal given the rest.

−½ Σ w rᵀPr, with r = a·x + b, has precision Q = Σ w aᵀPa, and mean Q⁻¹h with h = −Σ w aᵀPb.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ppl.compiler.conditionals.base import pieces_of
from ppl.compiler.conditionals.gaussian import linear_gaussian
from ppl.compiler.conditionals.squares import Square, as_square
from ppl.distributions.family import Support
from ppl.ir import formula as f
from ppl.ir.build import add, equal, substitute, total_over
from ppl.ir.expr import Expr
from ppl.ir.formula import Formula
from ppl.model.graph import Latent
from ppl.report.derivation.conditionals import kernel, term_of
from ppl.report.derivation.factors import Factor, distribution
from ppl.report.derivation.model import Symbolic, density, given, names
from ppl.report.derivation.symbols import Element, Range, Symbol, reduced
from ppl.report.derivation.tidy import tidy
from ppl.report.document import Block, Equations, Inline, Line, say

MAX_WRITTEN_OUT = 3  # unknowns in a precision matrix
_LONGEST_ENTRY = 100


@dataclass
class Normals:
    """Unknowns that are jointly normal given the rest. `centres` stand for their conditional means."""

    symbols: list[Symbol]
    factors: list[Factor]
    centres: dict[Symbol, Symbol] = field(default_factory=dict)

    @property
    def squares(self) -> list[Square]:
        pieces = pieces_of([term_of(factor) for factor in self.factors], self.symbols, by_cases=False)
        return list(filter(None, (as_square(piece, self.symbols) for piece in pieces)))


def jointly_normal(symbols: Sequence[Symbol], factors: Sequence[Factor]) -> list[Symbol]:
    def is_free(symbol: Symbol) -> bool:
        bounded = any(condition.mentions([symbol]) for factor in factors for condition in factor.conditions)
        structures_free = (x.law.support.structure == "free" for x in factors if x.symbol is symbol and x.law)
        return not bounded and all(structures_free)

    unknowns = [Latent(symbol, (), Support(), None, factors[0].span) for symbol in symbols if is_free(symbol)]
    terms = [term_of(factor) for factor in factors]
    chosen = {unknown.variable for unknown in linear_gaussian(unknowns, terms)}
    return [symbol for symbol in symbols if symbol in chosen]


def normal_block(
    model: Symbolic, block: Normals, rest: Sequence[Symbol | Formula], by_name: bool = True
) -> Iterator[Block]:
    printer, symbols = model.printer(), block.symbols
    exponent = add(*(reduced(x.ranges, x.guard * kernel(x, symbols)) for x in block.factors))
    left, collected = density(symbols, rest), printer.exponential(exponent)
    named = Line(left, "∝", model.product_of(block.factors), "prior × likelihood")
    yield Equations(
        [named, Line(None, "∝", collected, "constants dropped")] if by_name else [Line(left, "∝", collected)]
    )
    q, h = (f.name(printer.spare(letter)) for letter in "Qh")
    mean = f.product([f.power(q, f.number(-1)), h])
    subject = f.listed(symbol.formula for symbol in symbols)
    lines = [Line(given(subject, rest), "~", distribution("MvNormal", [("mean", mean), ("prec", q)]))]
    reason = "Conjugate. The exponent is quadratic in "
    words: list[Inline] = [reason, *names(symbols), ", which makes a joint normal."]
    entries = _coefficients(model, block, q, h)
    if not entries:
        words += [" Its precision ", q, " holds the quadratic coefficients, and ", h, " the linear ones."]
    if block.centres:
        entries.append(Line(f.listed(centre.formula for centre in block.centres.values()), "=", mean))
    yield say(*words)
    yield Equations(lines + entries)


def _coefficients(model: Symbolic, block: Normals, q: Formula, h: Formula) -> list[Line]:
    """Written out for a few numbers, and by their elements for one vector."""
    symbols, squares = block.symbols, block.squares

    def total(first: tuple[Symbol, Expr | None], second: tuple[Symbol, Expr | None] | None) -> Expr:
        terms = []
        for square in squares:
            left, right = _slope(square, *first), _slope(square, *second) if second else -square.form.offset
            own = square.precision.axes if square.precision is not None else ()
            if square.precision is not None:
                right = square.precision.body * substitute(right, {own[0]: own[1].at})
            terms.append(total_over((*square.axes, *own), square.guard * square.weight * left * right))
        return tidy(add(*terms))

    if len(symbols) <= MAX_WRITTEN_OUT and not any(symbol.shape for symbol in symbols):
        printer = model.printer()
        cells = [[printer(total((u, None), (v, None))) for v in symbols] for u in symbols]
        column = [[printer(total((u, None), None))] for u in symbols]
        return [Line(q, "=", f.matrix(cells)), Line(h, "=", f.matrix(column))]
    if len(symbols) > 1 or len(sizes := model.sized(symbols[0].name)) > 1:
        return []
    u, v = (Range(Element(letter, sizes[0]), add(1), sizes[0]) for letter in map(model.printer().spare, "uv"))
    printer, row, other = model.printer([u, v]), (symbols[0], u.position), (symbols[0], v.position)
    lines = [
        Line(f.subscript(q, *printer.indices((u.position, v.position))), "=", printer(total(row, other))),
        Line(f.subscript(h, *printer.indices((u.position,))), "=", printer(total(row, None))),
    ]
    return lines if all(len(line.right.text) <= _LONGEST_ENTRY for line in lines) else []


def _slope(square: Square, symbol: Symbol, position: Expr | None) -> Expr:
    """Of the residual, on a number or on one element of a vector."""
    own = [entry for entry in square.form.entries if entry.statistic.data is symbol]
    chosen = [
        e.weight if position is None else e.weight * equal(e.statistic.args[0] + 1, position + 1) for e in own
    ]
    return add(*(total_over(entry.axes, weight) for entry, weight in zip(own, chosen)))
