"""The evidence of some of the observations. Ratios of these are predictive densities: p(B | A) = p(A, B) / p(A)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import SeedSequence

from ppl.compiler.conditionals import finite
from ppl.compiler.conditionals.base import Conditional, NoClosedFormError
from ppl.compiler.conditionals.conjugacy import Conjugate, conjugate
from ppl.compiler.conditionals.gaussian import GaussianBlock
from ppl.compiler.eliminate import Candidate, Joint
from ppl.compiler.plan import Plan
from ppl.errors import PplError
from ppl.io.data import Dataset
from ppl.ir.build import equal, where
from ppl.ir.compose import flat_index
from ppl.ir.evaluate import over_draws
from ppl.ir.expr import Floats, Interval, Variable, count, positions, sizes, walk_deep
from ppl.model.bind import bind
from ppl.model.check import TypedModel
from ppl.model.graph import Graph, Observation, log_density
from ppl.model.observations import Mask, evidence_variables, keeping, observation_count, places
from ppl.workflow.compare.evidence import EvidenceEstimate, log_mass, solved_part
from ppl.workflow.fitting import Fitter, fit_warnings
from ppl.workflow.transfer import behind

MAX_WORK = 120_000_000  # subsets, times the values that each must compute
_NATIVE_SPEED = 20  # beside NumPy's
_PLAN_WORK = 100_000  # what making one plan costs, in the same units


def subset(graph: Graph, keep: Mask) -> Graph:
    """With only these observations, and only the unknowns that they bear on."""
    some = keeping(graph, keep)
    unknowns = behind(some, evidence_variables(some))
    variables = {unknown.variable for unknown in unknowns}
    checks = [check for check in graph.domain_checks if check.holds.body.variables <= variables]
    return replace(some, unknowns=unknowns, derived=[], domain_checks=checks, warnings=[])


def bounds_an_unknown(observation: Observation) -> bool:
    support = observation.distribution.support
    return not (support.lower.static and support.upper.static)


def subset_mass(
    model: TypedModel, data: Dataset, keep: Mask, fitter: Fitter, seed: SeedSequence
) -> EvidenceEstimate:
    for_fit, for_rest = seed.spawn(2)
    result = fitter(subset(bind(model, data), keep), for_fit)
    estimate = log_mass(result, np.random.default_rng(for_rest))
    return replace(estimate, warnings=fit_warnings(result) + estimate.warnings)


def _same_kind(done: Conditional) -> Candidate[Conditional]:
    if isinstance(done, Conjugate):
        return partial(conjugate, done.unknowns[0])
    return partial(GaussianBlock if isinstance(done, GaussianBlock) else finite.sum_out, done.unknowns)


def _switched(plan: Plan) -> tuple[Callable[[Mask], Floats], float]:
    """The plan's eliminations made once more, with a switch on each observation; and the work for one subset."""
    graph = plan.graph
    switch = Variable("kept", (observation_count(graph),), Interval(0, 1), integer=True)
    terms = [t for solution in plan.exact for step in solution.steps for u in step.unknowns for t in u.terms]
    for term, place in zip(graph.evidence_terms, places(graph)):
        on = equal(switch(flat_index(positions(term.axes), sizes(term.axes)) + place.start), 1)
        terms.append(replace(term, body=where(on, term.body, 0)))
    done = [conditional for solution in plan.exact for conditional in solution.conditionals]
    joint, again = Joint([u for c in done for u in c.unknowns], terms), map(_same_kind, done)
    joint.eliminate(lambda: again)
    total = log_density(joint.terms)()
    if joint.unknowns or not total.variables <= {switch}:
        raise NoClosedFormError("the solution is a mixture over cases")
    nodes = walk_deep(total, enter=lambda node: not node.static)
    work = max((max(count(n.axes), getattr(n.data, "work", 0) / _NATIVE_SPEED) for n in nodes), default=1)
    return lambda masks: over_draws(total, (), {switch: masks.astype(np.float64)}, len(masks)), work


def _planned(graph: Graph, keep: Mask) -> float:
    try:
        return solved_part(Fitter("exact").plan(keeping(graph, keep)))
    except PplError as error:
        if error.message.code != "unsuitable-method":
            raise
        raise NoClosedFormError from None


def exact_masses(plan: Plan, masks: Iterable[Mask], how_many: int) -> Floats | None:
    """The log evidence of each subset, up to the scale of any improper prior; or None, if it is out of reach."""
    if plan.sampled:
        return None
    graph, size, masks = plan.graph, observation_count(plan.graph), iter(masks)
    at_once: Callable[[Mask], Floats] | None = None
    # Only planning sees that a subset leaves the posterior improper, or moves one of its bounds.
    vague = any(not (u.distribution and u.distribution.normalised) for u in graph.unknowns)
    affordable = how_many * (_PLAN_WORK + size) <= MAX_WORK
    if not (vague and affordable) and not any(map(bounds_an_unknown, graph.observations)):
        try:
            at_once, work = _switched(plan)
            # The switched algebra centres the data less well, which shows if they are far from zero.
            of_all = at_once(np.ones((1, size), bool))[0]
            same = math.isclose(of_all, solved_part(plan), rel_tol=1e-10, abs_tol=1e-8)
            at_once = at_once if same and how_many * work <= MAX_WORK else None
        except NoClosedFormError:
            at_once = None
    if at_once is None and not affordable:
        return None
    found: list[float] = []
    try:
        while batch := list(itertools.islice(masks, max(1, 2_000_000 // max(size, 1)))):
            logs = at_once(np.array(batch)) if at_once else np.full(len(batch), np.nan)
            found += [log if math.isfinite(log) else _planned(graph, mask) for log, mask in zip(logs, batch)]
    except NoClosedFormError:
        return None
    return np.array(found)
