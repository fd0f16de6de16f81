"""One transition of the No-U-Turn sampler (Hoffman and Gelman 2014), with Betancourt's (2017) multinomial form.

Momenta live in whitened coordinates. A move there of v moves the point by Tv, where
T = diag(scales)(I + Σₖ stretchₖ uₖuₖᵀ), so one form serves diagonal, low-rank and dense metrics.
Every vector is padded with zeros to the length n.
"""

from __future__ import annotations

from ppl.algebra.expr import Floats
from ppl.inference.move import remember
from ppl.native.routine import INF, Kernel, exp, lanes, normal, routine, sqrt, uniform

# The numbers that open the state.
STEP, LOG_DENSITY, RANK, MOST_DEPTH, TARGET, COUNT, ANCHOR, SHORTFALL, AVERAGE = range(9)
HEADER = 16
# Its vectors: the point and its gradient; a candidate for both; the point, momentum and force at each end;
# scratch; and a (sum of momenta, first, last) for the newest subtree, the whole tree, and each depth.
POSITION, _CANDIDATE, _ENDS, _SCRATCH, _NEWEST, _WHOLE, _STACK = 0, 2, 4, 10, 11, 14, 17
# What is recorded for each draw.
ENERGY, DEPTH, DIVERGENT, ACCEPTANCE, LEAPS = range(5)

_DIVERGENCE = 1000.0


def state_size(n: int, most_depth: int) -> int:
    return HEADER + (_STACK + 3 * most_depth) * n


@routine
def _assign(target: Floats, source: Floats, count: int) -> None:
    for i in lanes(count):
        target[i] = source[i]


@routine
def _stretch(n: int, rank: int, metric: Floats, source: Floats, out: Floats) -> None:
    """`metric` has the scales, and then each direction followed by its multiple by the stretch."""
    for i in lanes(n):
        out[i] = source[i]
    for k in range(rank):
        direction, along = metric[(2 * k + 1) * n :], 0.0
        for i in lanes(n):
            along += direction[i] * source[i]
        for i in lanes(n):
            out[i] += along * direction[n + i]


@routine
def _force(n: int, rank: int, metric: Floats, gradient: Floats, scratch: Floats, out: Floats) -> None:
    for i in lanes(n):
        scratch[i] = metric[i] * gradient[i]
    _stretch(n, rank, metric, scratch, out)


@routine
def _join(n: int, earlier: Floats, later: Floats) -> bool:
    """Make `later` cover both subtrees. Whether neither the whole, nor either with one step of the other, turns."""
    a, b, c, d, e, f = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for i in lanes(n):
        total, left, right = earlier[i] + later[i], earlier[i] + later[n + i], later[i] + earlier[2 * n + i]
        a += total * earlier[n + i]
        b += total * later[2 * n + i]
        c += left * earlier[n + i]
        d += left * later[n + i]
        e += right * earlier[2 * n + i]
        f += right * later[2 * n + i]
        later[i], later[n + i] = total, earlier[n + i]
    return min(min(min(a, b), min(c, d)), min(e, f)) > 0.0


@routine
def _tune(state: Floats, acceptance: float) -> None:
    """Nesterov's dual averaging of the log step size."""
    state[COUNT] += 1.0
    root = sqrt(state[COUNT])
    state[SHORTFALL] += (state[TARGET] - acceptance - state[SHORTFALL]) / (state[COUNT] + 10.0)
    log_step = state[ANCHOR] - 10.0 * root * state[SHORTFALL]
    state[AVERAGE] += (log_step - state[AVERAGE]) / (root * sqrt(root))
    state[STEP] = exp(log_step)


@routine
def transition(
    work: Floats,
    evaluate: Kernel,
    point: Floats,
    density: Floats,
    gradient: Floats,
    size: int,
    n: int,
    metric: Floats,
    state: Floats,
    history: Floats,
    stale: bool,
    warming: Floats,
    result: Floats,
) -> None:
    vectors, rank = state[HEADER:], int(state[RANK])
    position, candidate, ends = vectors[POSITION * n :], vectors[_CANDIDATE * n :], vectors[_ENDS * n :]
    scratch, newest, whole, stack = (
        vectors[_SCRATCH * n :],
        vectors[_NEWEST * n :],
        vectors[_WHOLE * n :],
        vectors[_STACK * n :],
    )
    if stale:
        evaluate(work)
        state[LOG_DENSITY] = density[0]
        _assign(position, point, n)
        _assign(position[n:], gradient, n)
    start = -state[LOG_DENSITY]
    for i in range(size, n):  # a divergence may have left NaN in the padding
        ends[n + i] = 0.0
    for i in range(size):
        ends[n + i] = normal(work)
        start += 0.5 * ends[n + i] * ends[n + i]
    _assign(ends, position, n)
    _force(n, rank, metric, position[n:], scratch, ends[2 * n :])
    _assign(ends[3 * n :], ends, 3 * n)
    _assign(whole, ends[n:], n)
    weight, accepted, leaps, depth, going = 1.0, 0.0, 0, 0, True
    result[ENERGY], result[DIVERGENT] = start, 0.0
    while going and depth < state[MOST_DEPTH]:
        side = int(uniform(work) < 0.5)
        end, step = ends[3 * n * side :], state[STEP] if side == 1 else -state[STEP]
        _assign(whole[n:], ends[3 * n * (1 - side) + n :], n)
        _assign(whole[2 * n :], end[n:], n)
        added, chosen_density, chosen_energy, length = 0.0, 0.0, 0.0, leaps + 1
        for leaf in range(length):
            for i in lanes(n):
                end[n + i] += 0.5 * step * end[2 * n + i]
            _stretch(n, rank, metric, end[n:], scratch)
            for i in lanes(n):
                end[i] += step * metric[i] * scratch[i]
                point[i] = end[i]
            evaluate(work)
            _force(n, rank, metric, gradient, scratch, end[2 * n :])
            energy = -density[0]
            for i in lanes(n):
                momentum = end[n + i] + 0.5 * step * end[2 * n + i]
                end[n + i], newest[i], newest[n + i], newest[2 * n + i] = (
                    momentum,
                    momentum,
                    momentum,
                    momentum,
                )
                energy += 0.5 * momentum * momentum
            leaps += 1
            if not (energy - start < _DIVERGENCE and energy > -INF):
                going, result[DIVERGENT] = False, 1.0
                break
            own = exp(min(start - energy, 500.0))
            added, accepted = added + own, accepted + min(own, 1.0)
            if leaf == 0 or added * uniform(work) < own:
                chosen_density, chosen_energy = density[0], energy
                _assign(candidate, point, n)
                _assign(candidate[n:], gradient, n)
            level, pending = 0, leaf
            while going and pending % 2 == 1:
                going = _join(n, stack[3 * n * level :], newest)
                level, pending = level + 1, pending // 2
            if not going:
                break
            if leaf + 1 < length:
                _assign(stack[3 * n * level :], newest, 3 * n)
        if going:
            depth += 1
            if weight * uniform(work) < added:
                state[LOG_DENSITY], result[ENERGY] = chosen_density, chosen_energy
                _assign(position, candidate, 2 * n)
            weight += added
            going = _join(n, whole, newest)
            _assign(whole, newest, n)
    _assign(point, position, n)
    result[DEPTH], result[ACCEPTANCE], result[LEAPS] = depth, accepted / leaps, leaps
    if warming[0] > 0.0:
        _tune(state, accepted / leaps)
        _assign(history[remember(history, 2 * n) :], position, 2 * n)
