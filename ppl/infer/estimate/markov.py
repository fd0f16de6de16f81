"""A finite Markov chain's long run, from its transition matrix."""

from __future__ import annotations

import numpy as np

from ppl.ir.expr import Floats


def classes(matrix: Floats) -> list[tuple[list[int], bool, int | None]]:
    """Each communicating class, whether it is closed, and its period, which is None if it has no cycle.

    With d the distance from any one state, the period is the gcd of d(i) + 1 − d(j) over the moves i → j
    within the class. That equals the gcd of the lengths of its cycles.
    """
    from scipy.sparse import csgraph, csr_array

    moves, found = csr_array((matrix > 0).astype(np.int64)), []
    labels = csgraph.connected_components(moves, connection="strong")[1]
    for label in dict.fromkeys(labels.tolist()):
        states = np.flatnonzero(labels == label)
        inner = moves[states][:, states]
        distance = csgraph.shortest_path(inner, unweighted=True, indices=0).astype(np.int64)
        before, after = inner.nonzero()
        period = int(np.gcd.reduce(distance[before] + 1 - distance[after], initial=0))
        found.append((states.tolist(), bool(moves[states].sum() == inner.sum()), period or None))
    return found


def stationary(matrix: Floats, states: list[int]) -> Floats:
    """Of a closed class, by state reduction (Grassmann, Taksar and Heyman 1985), which never subtracts.

    Every stationary distribution of the chain is a mixture of these.
    """
    work, shares = matrix[np.ix_(states, states)], np.ones(len(states))
    for last in range(len(work) - 1, 0, -1):
        work[:last, last] /= work[last, :last].sum()
        work[:last, :last] += np.outer(work[:last, last], work[last, :last])
    for state in range(1, len(work)):
        shares[state] = shares[:state] @ work[:state, state]
    return np.bincount(states, shares / shares.sum(), len(matrix)).astype(np.float64)


def is_balanced(matrix: Floats, shares: Floats) -> bool:
    """Detailed balance: πᵢ Aᵢⱼ = πⱼ Aⱼᵢ."""
    flows = shares[:, None] * matrix
    return bool(np.allclose(flows, flows.T, rtol=1e-8, atol=0))


def power(matrix: Floats, steps: int) -> Floats:
    """By squaring. Rows are normalised as it goes, or rounding would grow with the number of steps."""
    result, square = np.eye(len(matrix)), matrix
    for bit in reversed(f"{steps:b}"):
        result = result @ square if bit == "1" else result
        square = square @ square
        square /= square.sum(axis=1, keepdims=True)
    return result
