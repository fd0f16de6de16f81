"""Label switching: two components of a mixture that trade places between draws."""

from __future__ import annotations

import itertools

import numpy as np

from ppl.distributions.combinators import Mixture
from ppl.errors import Message
from ppl.ir.expr import Floats, Variable
from ppl.model.graph import Graph, Latent
from ppl.results.result import Result, as_shown

MAX_ELEMENTS = 40  # a longer array holds observations or their effects, and not components
_DRAWS = 400


def switching_warnings(result: Result) -> list[Message]:
    if not result.plan.sampled:  # an exact posterior is right to be symmetric
        return []
    graph, mixed = result.plan.graph, in_mixtures(result.plan.graph)
    groups: dict[object, list[Latent]] = {}
    for unknown in graph.unknowns:
        variable = unknown.variable
        if (
            variable in mixed
            and not variable.integer
            and unknown.cells is not None
            and result.keeps(unknown.name)
        ):
            # Components may be written one at a time, as `mu1` and `mu2`.
            groups.setdefault(variable.interval if variable.size == 1 else unknown.name, []).append(unknown)
    step, found = -(-result.draws.count // _DRAWS), []
    for group in groups.values():
        if not 1 < sum(unknown.variable.size for unknown in group) <= MAX_ELEMENTS:
            continue
        elements = [(u, name) for u in group for name in graph.quantities[u.name].element_names(u.cells)]
        draws = np.hstack([result.sample(as_shown(u)).reshape(-1, u.variable.size)[::step] for u in group])
        if pair := _trading_pair(draws):
            found.append((group[0].variable.simplex, elements[pair[0]], elements[pair[1]]))
    if not found:
        return []
    _, (unknown, first), (_, second) = min(found, key=lambda pair: pair[0])
    cause = f"`{first}` and `{second}` trade places between draws (label switching), "
    cause += "so the figures for each are a blend of the components"
    fix = f"tell the components apart by order, as in `{unknown.name}[1:K] ~ Ordered(…)`, or give them distinct priors"
    return [Message("label-switching", cause, unknown.span, fix)]


def in_mixtures(graph: Graph) -> set[Variable]:
    """The variables of each Mixture, and those that share a term with a discrete unknown."""
    found: set[Variable] = set()
    for term in (*graph.evidence_terms, *(term for unknown in graph.unknowns for term in unknown.terms)):
        if any(variable.integer for variable in term.body.variables):
            found |= term.body.variables
    for distribution in (
        *(o.distribution for o in graph.observations),
        *(u.distribution for u in graph.unknowns),
    ):
        while distribution and not isinstance(distribution, Mixture):
            distribution = getattr(distribution, "base", None)
        found |= distribution.variables if distribution else set()
    return found


def _trading_pair(draws: Floats) -> tuple[int, int] | None:
    """Two columns that are apart in every draw, in both orders, with the same two values either way.

    For a difference d with one peak, q₀.₁ / q₀.₅ of |d| is about 0.2 when both signs are common.
    """
    for first, second in itertools.combinations(range(draws.shape[1]), 2):
        gap = draws[:, first] - draws[:, second]
        ahead = gap > 0
        if not 0.1 < ahead.mean() < 0.9:
            continue
        small, usual = np.quantile(abs(gap), [0.1, 0.5])
        if small > 0.4 * usual:
            pair = draws[:, [first, second]]
            mismatch = np.median(pair[ahead], axis=0) - np.median(pair[~ahead], axis=0)[::-1]
            if abs(mismatch).max() < 0.5 * usual:
                return first, second
    return None
