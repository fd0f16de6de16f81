"""Sparse weighted least squares: minimise Σ w (a·x + b)² over x, on a pattern worked out beforehand.

The normal matrix is factored as Q = RᵀDR, with R unit upper triangular. Row j of the factor lies at
`starts[j]:starts[j + 1]`, in the columns `members`, with Dⱼ in place of R's 1. Row r of the design
lies at `row_starts[r]:row_starts[r + 1]`, in the increasing `columns`; rows come by first column.

`solve` writes, in this order: the minimum, log det Q, x, the residuals, the factor, and scratch.
"""

from __future__ import annotations

from ppl.codegen.routine import NAN, fill, log, routine, sqrt
from ppl.ir.expr import Floats, Ints

HEADER = 2
MAX_CANCELLED = 1e-7  # a smaller pivot, relative to its diagonal, has lost half its digits
_SINGULAR = 1e-27


@routine
def _by_cholesky(
    n: int,
    rows: int,
    starts: Ints,
    members: Ints,
    row_starts: Ints,
    columns: Ints,
    a: Floats,
    w: Floats,
    factor: Floats,
    diagonal: Floats,
) -> bool:
    fill(factor, 0.0, starts[n])
    for r in range(rows):
        for e in range(row_starts[r], row_starts[r + 1]):
            t, weighted = starts[columns[e]], w[r] * a[e]
            for f in range(e, row_starts[r + 1]):
                while members[t] != columns[f]:
                    t += 1
                factor[t] += weighted * a[f]
    for j in range(n):
        diagonal[j] = factor[starts[j]]
    for j in range(n):
        pivot = factor[starts[j]]
        if not pivot > MAX_CANCELLED * diagonal[j]:
            return False
        scale = 1.0 / pivot
        for p in range(starts[j] + 1, starts[j + 1]):
            t, ratio = starts[members[p]], factor[p] * scale
            for q in range(p, starts[j + 1]):
                while members[t] != members[q]:
                    t += 1
                factor[t] -= ratio * factor[q]
            factor[p] = ratio
    return True


@routine
def _by_rotations(
    n: int,
    rows: int,
    starts: Ints,
    members: Ints,
    row_starts: Ints,
    columns: Ints,
    a: Floats,
    b: Floats,
    w: Floats,
    factor: Floats,
    x: Floats,
    row: Floats,
) -> None:
    """Gentleman's square-root-free Givens rotations (1973), which never form Q. Leaves Rx in x."""
    fill(factor, 0.0, starts[n])
    fill(row, 0.0, n)
    fill(x, 0.0, n)
    for r in range(rows):
        j, weight, target = n, w[r], -b[r]
        for e in range(row_starts[r + 1] - 1, row_starts[r] - 1, -1):
            row[columns[e]] = a[e]
            j = columns[e]
        while j < n:
            entry, old, following = row[j], factor[starts[j]], n
            new = old + weight * entry * entry
            keep, take = old / new if new > 0.0 else 1.0, weight * entry / new if new > 0.0 else 0.0
            factor[starts[j]], row[j], weight = new, 0.0, weight * keep
            for p in range(starts[j + 1] - 1, starts[j], -1):
                value = row[members[p]]
                row[members[p]] = value - entry * factor[p] if weight > 0.0 else 0.0
                factor[p] = keep * factor[p] + take * value
                following = members[p] if row[members[p]] != 0.0 else following
            x[j], target = keep * x[j] + take * target, target - entry * x[j]
            j = following


@routine
def _back_substitute(n: int, starts: Ints, members: Ints, factor: Floats, x: Floats) -> None:
    for j in range(n - 1, -1, -1):
        value = x[j]
        for p in range(starts[j] + 1, starts[j + 1]):
            value -= factor[p] * x[members[p]]
        x[j] = value


@routine
def _residuals(
    rows: int, row_starts: Ints, columns: Ints, a: Floats, b: Floats, w: Floats, x: Floats, out: Floats
) -> float:
    total = 0.0
    for r in range(rows):
        value = b[r]
        for e in range(row_starts[r], row_starts[r + 1]):
            value += a[e] * x[columns[e]]
        out[r] = value
        total += w[r] * value * value
    return total


@routine
def solve(
    n: int,
    rows: int,
    starts: Ints,
    members: Ints,
    row_starts: Ints,
    columns: Ints,
    a: Floats,
    b: Floats,
    w: Floats,
    out: Floats,
) -> None:
    x, residual, factor = out[HEADER:], out[HEADER + n :], out[HEADER + n + rows :]
    step, diagonal = factor[starts[n] :], factor[starts[n] + n :]
    if _by_cholesky(n, rows, starts, members, row_starts, columns, a, w, factor, diagonal):
        fill(x, 0.0, n)
        before, left = 0.0, b
        for _ in range(3):  # refine while the fit removes so much that its rounding could show
            fill(step, 0.0, n)
            before = 0.0
            for r in range(rows):
                before += w[r] * left[r] * left[r]
                for e in range(row_starts[r], row_starts[r + 1]):
                    step[columns[e]] -= w[r] * left[r] * a[e]
            for j in range(n):
                for p in range(starts[j] + 1, starts[j + 1]):
                    step[members[p]] -= factor[p] * step[j]
                step[j] /= factor[starts[j]]
            _back_substitute(n, starts, members, factor, step)
            for j in range(n):
                x[j] += step[j]
            out[0], left = _residuals(rows, row_starts, columns, a, b, w, x, residual), residual
            if before <= 1e9 * out[0] or before <= 1.0:
                break
    else:
        _by_rotations(n, rows, starts, members, row_starts, columns, a, b, w, factor, x, step)
        _back_substitute(n, starts, members, factor, x)
        out[0] = _residuals(rows, row_starts, columns, a, b, w, x, residual)
    logs, product = 0.0, 1.0
    for j in range(n):
        product *= factor[starts[j]] if factor[starts[j]] > _SINGULAR * diagonal[j] else NAN
        if product < 1e-100 or product > 1e100:
            logs, product = logs + log(product), 1.0
    out[1] = logs + log(product)


@routine
def covariances(n: int, rows: int, starts: Ints, members: Ints, solved: Floats, out: Floats) -> None:
    """The entries of Q⁻¹ on the factor's pattern, by Takahashi's recursion Σ = D⁻¹R⁻ᵀ + (I − R)Σ."""
    factor = solved[HEADER + n + rows :]
    fill(out, 0.0, starts[n])
    for j in range(n - 1, -1, -1):
        variance = 1.0 / factor[starts[j]]
        for p in range(starts[j] + 1, starts[j + 1]):
            t = starts[members[p]]
            value = out[p] - factor[p] * out[t]
            for q in range(p + 1, starts[j + 1]):
                while members[t] != members[q]:
                    t += 1
                value -= factor[q] * out[t]
                out[q] -= factor[p] * out[t]
            out[p] = value
            variance -= factor[p] * value
        out[starts[j]] = variance


@routine
def leverages(
    rows: int,
    starts: Ints,
    members: Ints,
    row_starts: Ints,
    columns: Ints,
    a: Floats,
    covariance: Floats,
    out: Floats,
) -> None:
    """aᵀΣa for each row, and then Σa at each entry of the design."""
    spread = out[rows:]
    fill(spread, 0.0, row_starts[rows])
    for r in range(rows):
        total = 0.0
        for e in range(row_starts[r], row_starts[r + 1]):
            t = starts[columns[e]]
            value = spread[e] + covariance[t] * a[e]
            for f in range(e + 1, row_starts[r + 1]):
                while members[t] != columns[f]:
                    t += 1
                value += covariance[t] * a[f]
                spread[f] += covariance[t] * a[e]
            spread[e] = value
            total += value * a[e]
        out[r] = total


@routine
def correlate(
    n: int, rows: int, starts: Ints, members: Ints, solved: Floats, noise: Floats, out: Floats
) -> None:
    """Standard normal noise to noise of covariance Q⁻¹."""
    factor = solved[HEADER + n + rows :]
    for j in range(n):
        out[j] = noise[j] / sqrt(factor[starts[j]])
    _back_substitute(n, starts, members, factor, out)
