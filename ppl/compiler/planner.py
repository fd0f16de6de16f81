"""The ladder: set aside, solve exactly, integrate out, and sample only what is left."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Collection

import numpy as np

from ppl.algebra.evaluate import number
from ppl.algebra.expr import Axes
from ppl.compiler import doubts, structure
from ppl.compiler.conditionals import finite
from ppl.compiler.conditionals.base import NoClosedFormError
from ppl.compiler.conditionals.compound import averaged
from ppl.compiler.exact import Solved, solve
from ppl.compiler.plan import ClosedForm, Plan, Step
from ppl.compiler.strategy import Strategy
from ppl.distributions.combinators import Ordered
from ppl.distributions.continuous import Normal
from ppl.distributions.distribution import Distribution, Member
from ppl.distributions.multivariate import LKJ, MvNormal
from ppl.errors import PplError
from ppl.graph.model import Graph, Term, Unknown, log_density


def make_plan(
    graph: Graph,
    method: str = "auto",
    without: Collection[str] = (),
    from_prior: bool = False,
    own_proposal: bool = False,
) -> Plan:
    plan, exactly = (
        Plan(graph, method, (method, frozenset(without), from_prior, own_proposal)),
        method in ("auto", "exact") and "exact" not in without,
    )
    broken = doubts.broken_checks(graph)
    plan.warnings = [*graph.warnings, *dict.fromkeys(map(doubts.warning, broken))]
    # A sampler that is asked for on a model with no data is meant to run on the prior.
    keeps_all = "set-aside" in without or (method not in ("auto", "exact") and not graph.evidence_terms)
    # What its parents fix has no density to sample from.
    aside = [u for u in structure.unobserved_below(graph) if not keeps_all or not _has_density(u)]
    unknowns = [unknown for unknown in graph.unknowns if unknown not in aside]
    terms = _terms_of(graph, unknowns)
    plan.log_constant = _constant(terms)
    rough = structure.at_a_jump(graph, unknowns).union(*(check.holds.body.variables for check in broken))
    for members, own_terms in structure.independent_parts(unknowns, terms):
        if exactly and _solve(plan, members, own_terms):
            continue
        if any(unknown.distribution and not unknown.distribution.normalised for unknown in members):
            from ppl.compiler.propriety import check_proper

            check_proper(members, own_terms)
        strategy = Strategy(members, own_terms, without, rough)
        choose = getattr(strategy, "auto" if method == "exact" else method)
        if own_proposal and method != "rejection":
            choose = functools.partial(strategy.as_written, method, "proposed as the user wrote")  # type: ignore[arg-type]
        elif method == "importance":
            choose = functools.partial(choose, from_prior)
        plan.problems.append(choose())
        plan.notes += strategy.notes
    if exactly:
        _predict(plan, aside, {variable for check in broken for variable in check.holds.body.variables})
    for unknown in aside:
        below = "nothing observed depends on it"
        if unknown.variable in plan.marginals:
            plan.forward.append(Step("exact", (unknown,), f"{below}, and its distribution has a closed form"))
        else:
            plan.forward.append(Step("forward", (unknown,), f"{below}, so it is drawn after its parents"))
    return plan


def _has_density(unknown: Unknown) -> bool:
    return unknown.distribution is None or unknown.distribution.certain is None


def _terms_of(graph: Graph, unknowns: list[Unknown]) -> list[Term]:
    return [*(term for unknown in unknowns for term in unknown.terms), *graph.evidence_terms]


def _constant(terms: list[Term]) -> float:
    values = [(term, number(log_density([term])())) for term in terms if term.body.static]
    for term, value in values:
        if not math.isfinite(value):
            raise PplError(
                "impossible-data",
                f"this adds {value} to the log density",
                term.origin.span,
                "check the data that it reads",
            )
    return sum(value for _, value in values)


def _solve(plan: Plan, unknowns: list[Unknown], terms: list[Term]) -> bool:
    try:
        solved = solve(unknowns, terms, [seen.distribution for seen in plan.graph.observations])
    except NoClosedFormError as obstacle:
        names = ", ".join(dict.fromkeys(f"`{unknown.name}`" for unknown in unknowns))
        if plan.method == "exact":
            cause = f"there is no closed form for {names}: {obstacle}"
            raise PplError("unsuitable-method", cause, unknowns[0].span, "use `--method auto`") from None
        plan.notes.append(f"There is no closed form for {names}: {obstacle}.")
        return False
    plan.solutions.append(solved.solution)
    plan.marginals.update(solved.marginals())
    return True


def _predict(plan: Plan, aside: list[Unknown], doubtful: set[object]) -> None:
    """Closed forms for what was set aside: priors, and predictives."""
    for unknown in sorted(aside, key=lambda unknown: unknown.stage):
        child = unknown.distribution
        assert child is not None
        if isinstance(child, Ordered) or (isinstance(child, Member) and child.family is LKJ):
            continue
        if not child.variables:
            plan.marginals[unknown.variable] = ClosedForm(
                unknown.axes, child, {}, np.ones([1] * (1 + len(unknown.axes)))
            )
        elif child.variables.isdisjoint(doubtful):
            forms = (Solved(solution).average(unknown.axes, child) for solution in plan.solutions)
            if form := next(filter(None, forms), None) or _over_marginal(plan, unknown.axes, child):
                plan.marginals[unknown.variable] = form
    # A child of several normal or finite unknowns needs their joint posterior, so solve again with it included.
    wanted = {u.variable for u in aside if u.variable not in plan.marginals and _joins_a_block(u)}
    sampled = {
        u.variable
        for problem in plan.problems
        for step in problem.moves + problem.integrated
        for u in step.unknowns
    }
    graph = plan.graph
    wanted = (
        {v for v in wanted if structure.ancestors(graph.unknowns, {v}).isdisjoint(sampled | doubtful)}
        if len(wanted) < 200
        else set()
    )
    needed = structure.ancestors(graph.unknowns, wanted)
    unknowns = [unknown for unknown in graph.unknowns if unknown.variable in needed or unknown not in aside]
    for members, terms in structure.independent_parts(unknowns, _terms_of(graph, unknowns)) if wanted else ():
        if any(member.variable in wanted for member in members):
            with contextlib.suppress(NoClosedFormError):
                found = dict(solve(members, terms).marginals())
                plan.marginals.update({variable: found[variable] for variable in wanted & found.keys()})


def _over_marginal(plan: Plan, axes: Axes, child: Distribution) -> ClosedForm | None:
    """A child of one unknown whose own marginal is known by name, as in a prior predictive."""
    variable, *others = child.variables
    parent = None if others else plan.marginals.get(variable)
    found = parent and not parent.given and averaged(child, variable, parent.axes, parent.distribution)
    return ClosedForm(axes, found, {}, np.ones([1] * (1 + len(axes)))) if found else None


def _joins_a_block(unknown: Unknown) -> bool:
    child = unknown.distribution
    return finite.is_finite(unknown) or (isinstance(child, Member) and child.family in (Normal, MvNormal))
