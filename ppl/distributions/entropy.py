"""`MaxEnt`: the density of greatest entropy with given bounds and moments is exp(ax + bx²), if there is one."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from scipy import special

from ppl.distributions.combinators import Truncated
from ppl.distributions.continuous import Exponential, Laplace, Normal, Uniform
from ppl.distributions.distribution import Distribution, FamilyDistribution, bisect
from ppl.distributions.family import Family, Parameter, support
from ppl.distributions.information import unit_nodes
from ppl.errors import PplError, Span
from ppl.ir.build import apply, exp, log, total
from ppl.ir.evaluate import number
from ppl.ir.expr import Axis, Data, Expr, Floats, Op, const

_REACH = 200  # standard deviations; no tail here is heavier than an exponential's
_NEGLIGIBLE = 1e-9


def _log_area(start: Expr, stop: Expr, centre: Expr, scale: Expr) -> Expr:
    """log ∫ exp(½((x − centre)/scale)²) dx, by quadrature, with the greater end taken out."""
    nodes, weights = unit_nodes(0.03)
    k = Axis(len(nodes))

    def height(x: Expr) -> Expr:
        return 0.5 * ((x - centre) / scale) ** 2

    top = apply(Op.MAX, height(start), height(stop))
    inner = exp(height(start + (stop - start) * Data(nodes)(k.at)) - top)
    return top + log((stop - start) * total(k, Data(weights)(k.at) * inner))


def _draw_trough(
    rng: np.random.Generator, centre: Floats, scale: Floats, lower: Floats, upper: Floats
) -> Floats:
    """∫₀ᵗ exp(s²) ds is exp(t²) times Dawson's function."""
    start, stop = ((end - centre) / scale / math.sqrt(2) for end in (lower, upper))

    def area(t: Floats) -> Floats:
        t = np.clip(t, start, stop)
        return np.asarray(np.exp(t**2 - np.maximum(start**2, stop**2)) * special.dawsn(t))

    wanted = area(start) + rng.random(centre.shape) * (area(stop) - area(start))
    root = bisect(lambda t: area(t) >= wanted, centre.shape)
    return centre + scale * math.sqrt(2) * np.clip(root, start, stop)


# A normal turned upside down: what is left when a variance is too large for a truncated normal.
Trough = Family(
    "Trough",
    tuple(map(Parameter, ("centre", "scale", "lower", "upper"))),
    support=lambda centre, scale, lower, upper: support(lower, upper, closed=True),
    log_density=lambda x, c, s, lower, upper: 0.5 * (x - c) ** 2 / s**2 - _log_area(lower, upper, c, s),
    log_cdf=lambda x, c, s, lower, upper: _log_area(lower, x, c, s) - _log_area(lower, upper, c, s),
    log_sf=lambda x, c, s, lower, upper: _log_area(x, upper, c, s) - _log_area(lower, upper, c, s),
    draw=_draw_trough,
    public=False,
)


def _multipliers(lower: float, upper: float, order: int) -> Floats | None:
    """(a, b) for which z has mean 0 and, at order 2, variance 1. Newton's method on the convex dual."""
    nodes, weights = unit_nodes(0.005)
    z, weights = np.append(lower * nodes, upper * nodes), np.append(-lower * weights, upper * weights)
    statistics = np.stack([z, z**2 - 1])[:order]

    def dual(multipliers: Floats) -> float:
        return float(special.logsumexp(multipliers @ statistics, b=weights))

    found = np.array([0, -0.5])[:order]
    for _ in range(2000):
        masses = weights * np.exp(found @ statistics - dual(found))
        gradient = statistics @ masses
        if abs(gradient).max() < 1e-11:
            return found
        step = np.linalg.lstsq(np.atleast_2d(np.cov(statistics, aweights=masses, bias=True)), gradient, 0)[0]
        while dual(found - step) > dual(found) + 1e-14:
            step /= 2
        found = found - step
    return None


def _exponential(lower: float, upper: float, slope: float) -> Distribution:
    """exp(slope × x) between the bounds."""
    if slope < 0 and lower >= 0:
        base = FamilyDistribution(Exponential, (const(-slope),))
        return base if (lower, upper) == (0, math.inf) else Truncated(base, const(lower), const(upper))
    peak = FamilyDistribution(Laplace, (const(lower if slope < 0 else upper), const(1 / abs(slope))))
    return Truncated(peak, const(lower), const(upper))


def greatest_entropy(given: Mapping[str, Expr], span: Span) -> Distribution:
    def refusal(why: str, fix: str | None = None) -> PplError:
        return PplError(
            "no-maximum-entropy", f"no distribution has the greatest entropy here: {why}", span, fix
        )

    if any(not value.static or value.axes for value in given.values()):
        cause = "each argument of MaxEnt must be one fixed number"
        fix = "otherwise write the family, such as Normal or Exponential"
        raise PplError("wrong-arguments", cause, span, fix)
    numbers = {word: number(value) for word, value in given.items()}
    lower, upper = numbers.get("lower", -math.inf), numbers.get("upper", math.inf)
    mean, var = numbers.get("mean"), numbers.get("var")
    if not lower < upper:
        raise refusal("`lower` must be below `upper`")
    if mean is None:
        if var is not None or math.isinf(upper - lower):
            unplaced = "a variance alone does not say where it lies"
            why = unplaced if var is not None else "it can spread without limit"
            raise refusal(why, "give its `mean`, or only `lower` and `upper`")
        return FamilyDistribution(Uniform, (const(lower), const(upper)))
    if not lower < mean < upper:
        raise refusal("`mean` must lie strictly between the bounds")
    near, far = sorted((mean - lower, upper - mean))
    if var is None and math.isinf(near):
        raise refusal("with a mean alone it can spread without limit", "give its `var`, or a bound")
    if var is not None:
        if not 0 < var < near * far:
            raise refusal("`var` must be positive" + f" and below {near * far:g}" * math.isfinite(far))
        if math.isinf(near):
            return FamilyDistribution(Normal, (const(mean), const(math.sqrt(var))))
        if math.isinf(far) and var > near**2 * (1 + _NEGLIGIBLE):
            too_wide = f"with one bound and this mean, `var` can be at most {near**2:g}"
            raise refusal(too_wide, "give the other bound")
    if math.isinf(far) and (var is None or var >= near**2 * (1 - _NEGLIGIBLE)):
        return _exponential(lower, upper, (1 if math.isinf(lower) else -1) / near)
    sd = near if var is None else math.sqrt(var)
    ends = np.array([lower - mean, upper - mean]) / sd
    # Only a variance above the exponential's can put mass at a distant bound.
    ends = ends.clip(-_REACH, _REACH) if sd <= near else ends
    if (found := _multipliers(ends[0], ends[1], 1 if var is None else 2)) is None:
        raise refusal("these moments are too close to impossible for it to be computed")
    a, b = (*found.tolist(), 0.0)[:2]
    if abs(b) * (ends**2).max() < 1e3 * _NEGLIGIBLE:
        flat = abs(a) * abs(ends).max() < _NEGLIGIBLE
        if flat:
            return FamilyDistribution(Uniform, (const(lower), const(upper)))
        return _exponential(lower, upper, a / sd)
    shape = (const(mean - sd * a / (2 * b)), const(sd / math.sqrt(2 * abs(b))))
    if b < 0:
        return Truncated(FamilyDistribution(Normal, shape), const(lower), const(upper))
    return FamilyDistribution(Trough, (*shape, const(lower), const(upper)))
