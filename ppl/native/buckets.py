"""Bucket elimination in logs, along tables that were laid out beforehand.

Bucket j has the entries `starts[j]:starts[j + 1]`, in runs of `values[j]`: a run for each state of its
later neighbours. Each entry is the sum of the inputs `sources[links[e]:links[e + 1]]`. The inputs are
the given log potentials and, after them, one message for each run.

`sum_out` writes, in this order: the log of the total, each entry's probability within its run, the inputs.
"""

from __future__ import annotations

from ppl.algebra.expr import Floats, Ints
from ppl.native.routine import INF, copy, exp, fill, log, routine


@routine
def sum_out(
    n: int,
    given: int,
    starts: Ints,
    values: Ints,
    links: Ints,
    sources: Ints,
    potentials: Floats,
    out: Floats,
) -> None:
    table, inputs = out[1:], out[1 + starts[n] :]
    copy(inputs, potentials, given)
    message, total = given, 0.0
    for j in range(n):
        first, count = starts[j], values[j]
        while first < starts[j + 1]:
            best, greatest = first, -INF
            for e in range(first, first + count):
                value = 0.0
                for link in range(links[e], links[e + 1]):
                    value += inputs[sources[link]]
                table[e] = value
                if value > greatest:
                    best, greatest = e, value
            mass = 0.0
            for e in range(first, first + count):
                if e == best:
                    table[e] = 1.0
                else:
                    table[e] = exp(table[e] - greatest) if table[e] > -INF else 0.0
                mass += table[e]
            inputs[message] = greatest + log(mass)
            for e in range(first, first + count):
                table[e] /= mass
            message, first = message + 1, first + count
        if starts[j + 1] - starts[j] == count:  # it has no later neighbours
            total += inputs[message - 1]
    out[0] = total


@routine
def marginals(
    n: int, inputs: int, starts: Ints, values: Ints, links: Ints, sources: Ints, summed: Floats, out: Floats
) -> None:
    """The probability of each input, which is the total's log derivative by it; then that of each entry."""
    fill(out, 0.0, inputs)
    message = inputs
    for j in range(n - 1, -1, -1):
        stop, count = starts[j + 1], values[j]
        while stop > starts[j]:
            message -= 1
            reached = 1.0 if starts[j + 1] - starts[j] == count else out[message]
            for e in range(stop - count, stop):
                out[inputs + e] = reached * summed[1 + e]
                for link in range(links[e], links[e + 1]):
                    out[sources[link]] += reached * summed[1 + e]
            stop -= count


@routine
def choose(probabilities: Floats, count: int, stride: int, chance: float) -> int:
    """The position at which the running sum passes `chance`, and never one of probability zero."""
    chosen = 0
    for k in range(count):
        chosen = k if int(chance >= 0.0) * int(probabilities[k * stride] > 0.0) else chosen  # with no branch
        chance -= probabilities[k * stride]
    return chosen


@routine
def sample_back(
    n: int,
    starts: Ints,
    values: Ints,
    clique_starts: Ints,
    members: Ints,
    strides: Ints,
    summed: Floats,
    chances: Floats,
    out: Floats,
) -> None:
    """Each bucket's state, given those of its later neighbours."""
    for j in range(n - 1, -1, -1):
        first = starts[j]
        for p in range(clique_starts[j] + 1, clique_starts[j + 1]):
            first += int(out[members[p]]) * strides[p]
        out[j] = choose(summed[1 + first :], values[j], 1, chances[j])


@routine
def sample_each(n: int, count: int, probabilities: Floats, chances: Floats, out: Floats) -> None:
    """One state for each column of a table of probabilities."""
    for j in range(n):
        out[j] = choose(probabilities[j:], count, n, chances[j])
