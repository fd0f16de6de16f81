"""The logs of the incomplete gamma and beta functions, which stay finite where the functions underflow.

That far out, a few levels of their continued fractions (DLMF 8.9 and 8.17) are good to about ten digits.
"""

from __future__ import annotations

from collections.abc import Sequence

from ppl.ir.build import apply, lgamma, log, where
from ppl.ir.compose import log_beta
from ppl.ir.expr import ONE, Expr, Op, Operand, const

_SMALLEST = 1e-280


def _log_or(probability: Expr, log_lead: Expr, numerators: Sequence[Expr], inside: Expr) -> Expr:
    """Where the probability underflows `inside` the support, it is lead / (1 + d₁/(1 + d₂/(1 + …)))."""
    fraction = ONE
    for numerator in reversed(numerators):
        fraction = 1 + numerator / fraction
    return where((probability < _SMALLEST) & inside, log_lead - log(fraction), log(probability))


def log_lower_gamma(shape: Operand, x: Expr) -> Expr:
    a = const(shape)
    tops = [top for m in range(4) for top in (-(a + m), const(m + 1))][:-1]
    numerators = [top * x / ((a + n) * (a + n + 1)) for n, top in enumerate(tops)]
    return _log_or(apply(Op.GAMMAINC, a, x), a * log(x) - x - lgamma(a + 1), numerators, x > 0)


def log_upper_gamma(a: Expr, x: Expr) -> Expr:
    gap = x - a
    numerators = [n * (a - n) / ((gap + 2 * n - 1) * (gap + 2 * n + 1)) for n in range(1, 4)]
    log_lead = a * log(x) - x - lgamma(a) - log(gap + 1)
    return _log_or(apply(Op.GAMMAINCC, a, x), log_lead, numerators, x < 1e300)


def log_lower_beta(a: Expr, b: Expr, x: Expr) -> Expr:
    tops = [top for m in range(4) for top in (-(a + m) * (a + b + m), (m + 1) * (b - m - 1))][:-1]
    numerators = [top * x / ((a + n) * (a + n + 1)) for n, top in enumerate(tops)]
    log_lead = a * log(x) + b * log(1 - x) - log(a) - log_beta(a, b)
    return _log_or(apply(Op.BETAINC, a, b, x), log_lead, numerators, x > 0)
