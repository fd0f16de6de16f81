"""Closed forms: eliminate unknowns one conditional at a time until none is left, or only a few finite ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from ppl.algebra.build import add, equal, where
from ppl.algebra.evaluate import known, over_draws
from ppl.algebra.expr import (
    Axes,
    Data,
    Floats,
    Interval,
    Variable,
    count,
    in_order,
    positions,
    walk,
    walk_deep,
)
from ppl.algebra.tensor import Tensor
from ppl.compiler.conditionals import finite
from ppl.compiler.conditionals.base import Conditional, NoClosedFormError, improper
from ppl.compiler.conditionals.compound import averaged
from ppl.compiler.conditionals.conjugacy import Conjugate, conjugate
from ppl.compiler.conditionals.gaussian import GaussianBlock, linear_gaussian
from ppl.compiler.plan import ClosedForm, ExactComponent, Step
from ppl.distributions.combinators import Censored, Mixture, Truncated
from ppl.distributions.discrete import Listed
from ppl.distributions.distribution import Distribution, Member
from ppl.distributions.family import support
from ppl.errors import PplError
from ppl.graph.model import Term, Unknown, log_density

MAX_CASES = 40_000  # joint values of the finite unknowns that a mixture may run over
MAX_CASE_WORK = 300_000_000  # cases times the rows that each must go through


def _with_indicators(unknowns: Sequence[Unknown], terms: Sequence[Term]) -> tuple[list[Unknown], list[Term]]:
    """A mixture prior is a finite unknown that chooses a component."""
    unknowns, terms = list(unknowns), list(terms)
    for unknown in list(unknowns):
        mixture = unknown.distribution
        if (
            isinstance(mixture, Mixture)
            and not unknown.variable.integer
            and all(c.holds.body.static for c in mixture.checks)
        ):
            last = len(mixture.components) - 1
            shape = unknown.variable.shape[: len(unknown.axes)]
            chosen = Variable(f"the component of {unknown.name}", shape, Interval(0, last), integer=True)
            which = chosen(*positions(unknown.axes))
            cases = (
                where(equal(which, k), mixture.component_density(k, unknown.point), 0)
                for k in range(last + 1)
            )
            terms[terms.index(unknown.terms[0])] = replace(
                unknown.terms[0], body=add(mixture.log_weight(which), *cases)
            )
            unknowns.append(Unknown(chosen, unknown.axes, support(0, last, integer=True), None, unknown.span))
    return unknowns, terms


def _next_conditional(unknowns: list[Unknown], terms: list[Term]) -> Conditional:
    """Normals go first: integrating out their scale first would leave them a t, which is not conjugate."""
    attempts: list[Callable[[], Conditional]] = []
    if normals := linear_gaussian(unknowns, terms):
        attempts += [partial(conjugate, normals[0], terms)] * (len(normals) == 1)
        attempts.append(lambda: GaussianBlock(normals, terms, compressed=True))
    by_stage = sorted(unknowns, key=lambda u: (u.variable.interval.lower > -math.inf, -u.stage))
    attempts += [partial(conjugate, unknown, terms) for unknown in by_stage if unknown not in normals]
    obstacles = []
    for attempt in attempts:
        try:
            return attempt()
        except NoClosedFormError as obstacle:
            obstacles.append(obstacle)
    raise obstacles[-1] if normals else obstacles[0]


def solve(
    unknowns: Sequence[Unknown], terms: Sequence[Term], observed: Sequence[Distribution] = ()
) -> Solved:
    """`observed` serves only to name the likelihoods in the reasons."""
    if any(u.variable.integer and not finite.is_finite(u) for u in unknowns):
        raise NoClosedFormError(
            f"a whole number with over {finite.MAX_VALUES:,} possible values cannot be summed out"
        )
    written = list(unknowns)
    unknowns, terms = _with_indicators(unknowns, terms)
    conditionals: list[Conditional] = []
    left = [unknown for unknown in unknowns if not unknown.variable.integer]
    while left:
        try:
            conditionals.append(_next_conditional(left, terms))
        except NoClosedFormError as obstacle:
            done = ", ".join(f"`{u.name}`" for c in conditionals for u in c.unknowns)
            after = f"even with {done} integrated out, what is left is not conjugate"
            raise NoClosedFormError(after if done else str(obstacle)) from None
        terms = conditionals[-1].eliminate(terms)
        left = [unknown for unknown in left if unknown not in conditionals[-1].unknowns]
    discrete = [unknown for unknown in unknowns if unknown.variable.integer]
    cases: dict[Variable, Floats] = {}
    if discrete:
        try:
            if conditionals and _can_list(discrete, terms):
                raise NoClosedFormError
            conditionals.append(finite.sum_out(discrete, terms))
            terms = conditionals[-1].eliminate(terms)
        except NoClosedFormError:
            if not _can_list(discrete, terms):
                raise
            cases = _all_cases(discrete)
    size = len(next(iter(cases.values()))) if cases else 1
    logs = over_draws(log_density(terms)(), (), cases, size)
    _check_valid(conditionals, cases, logs, written)
    log_evidence = float(special.logsumexp(logs := np.where(np.isnan(logs), -np.inf, logs)))
    weights = np.exp(logs - log_evidence)
    cases = {variable: values[weights > 1e-300] for variable, values in cases.items()}
    steps = _steps(conditionals, [u for u in written if u.variable in cases], size, written, observed)
    return Solved(ExactComponent(tuple(conditionals), cases, weights[weights > 1e-300], log_evidence, steps))


def _can_list(unknowns: list[Unknown], terms: list[Term]) -> bool:
    log_cases = sum(u.variable.size * math.log(finite.values_of(u.variable)) for u in unknowns)
    rows = 0.0
    for node in walk_deep(log_density(terms)(), enter=lambda node: not node.static):
        rows = max(rows, count(node.axes), getattr(node.data, "work", 0))
    return log_cases <= math.log(min(MAX_CASES, MAX_CASE_WORK / max(rows, 1)))


def _all_cases(unknowns: list[Unknown]) -> dict[Variable, Floats]:
    counts = [finite.values_of(u.variable) for u in unknowns for _ in range(u.variable.size)]
    strides = np.cumprod([1, *counts])
    table = np.arange(strides[-1])[:, None] // strides[:-1] % counts
    columns = np.split(table, np.cumsum([u.variable.size for u in unknowns]), axis=1)
    return {
        u.variable: own.reshape(-1, *u.variable.shape) + u.variable.interval.lower
        for u, own in zip(unknowns, columns)
    }


def _check_valid(
    conditionals: list[Conditional], cases: dict[Variable, Floats], logs: Floats, unknowns: list[Unknown]
) -> None:
    """Parameters that depend on other unknowns could not be checked when their family was recognised."""
    vague = [u for u in unknowns if u.distribution and not u.distribution.normalised]
    for conditional in conditionals:
        if isinstance(conditional, Conjugate) and not (valid := conditional.valid).static:
            listed = valid.variables <= cases.keys()
            if not over_draws(valid, conditional.match.axes, cases, len(logs)).all() if listed else vague:
                raise NoClosedFormError(
                    f"the integral over `{conditional.unknowns[0].name}` might not be finite"
                )
    if vague and (np.isnan(logs) | np.isposinf(logs)).any():
        raise improper(vague[0])
    if not np.isfinite(logs).any():
        if any(isinstance(c, Conjugate) and c.truncated for c in conditionals):
            raise NoClosedFormError("its mass lies too far into a tail to be computed")
        names = ", ".join(dict.fromkeys(f"`{unknown.name}`" for unknown in unknowns))
        raise PplError(
            "impossible-data",
            f"no value of {names} makes the data possible",
            unknowns[0].span,
            "look for observations that contradict each other or the priors",
        )


def _title(distribution: Distribution) -> str:
    if isinstance(distribution, Truncated | Censored):
        return f"{type(distribution).__name__.lower()} {_title(distribution.base)}"
    if isinstance(distribution, Mixture):
        return f"{' and '.join(dict.fromkeys(map(_title, distribution.components)))} mixture"
    return distribution.describe(lambda _: "").partition("(")[0]


def _pairing(own: Sequence[Unknown], children: Sequence[Distribution]) -> str:
    """Such as "Beta prior, Binomial likelihood"."""
    priors = [unknown.distribution for unknown in own if unknown.distribution]
    variables = [unknown.variable for unknown in own]
    reading = [
        c for c in children if not c.variables.isdisjoint(variables) and not any(c is p for p in priors)
    ]
    phrases = []
    for role, some in (("prior", priors), ("likelihood", reading)):
        if titles := list(dict.fromkeys(map(_title, some))):
            phrases.append(f"{' and '.join(titles)} {role}{'s' * (len(titles) > 1)}")
    return ", ".join(phrases) or "missing values"


def _reason(own: Sequence[Unknown], children: Sequence[Distribution], conditional: Conditional) -> str:
    pairing = _pairing(own, children)
    if not isinstance(conditional, Conjugate):
        return f"{pairing}: {conditional.reason}"
    found = _title(conditional.distribution)
    if given := [f"`{v.name}`" for v in in_order(conditional.given) if v.name.isidentifier()]:
        return f"{pairing}: {found} given {', '.join(dict.fromkeys(given))}"
    return pairing if pairing.startswith(f"{found} prior") else f"{pairing}: the posterior is {found}"


def _steps(
    conditionals: list[Conditional],
    listed: list[Unknown],
    cases: int,
    written: list[Unknown],
    observed: Sequence[Distribution],
) -> tuple[Step, ...]:
    steps = []
    mixed = f"; a mixture over {cases:,} cases" if cases > 1 else ""
    children = [*observed, *(unknown.distribution for unknown in written if unknown.distribution)]
    for conditional in conditionals:
        if own := tuple(unknown for unknown in conditional.unknowns if unknown in written):
            steps.append(Step("exact", own, _reason(own, children, conditional) + mixed, conditional))
    if listed:
        steps.append(
            Step(
                "exact",
                tuple(listed),
                f"{_pairing(listed, children)}: {cases:,} cases are weighed one by one",
            )
        )
    return tuple(steps)


@dataclass(frozen=True)
class Solved:
    """Finds marginals by name, for a solution's own unknowns and for their children."""

    solution: ExactComponent

    def marginals(self) -> Iterator[tuple[Variable, ClosedForm]]:
        solution = self.solution
        for place, conditional in enumerate(solution.conditionals):
            for unknown in conditional.unknowns:
                if isinstance(conditional, finite.Summed):
                    yield (
                        unknown.variable,
                        _listed(unknown.variable, _known(conditional.probabilities(unknown.variable))),
                    )
                elif (own := conditional.marginal(unknown)) and (form := self.average(*own, after=place + 1)):
                    yield unknown.variable, form
        for variable, values in solution.cases.items():
            levels = np.arange(finite.values_of(variable)) + variable.interval.lower
            shares = [np.tensordot(solution.weights, values == level, 1) for level in levels]
            yield variable, _listed(variable, np.stack(shares, axis=-1))

    def average(self, axes: Axes, child: Distribution, after: int = 0) -> ClosedForm | None:
        solution = self.solution
        for conditional in solution.conditionals[after:]:
            parents = [unknown for unknown in conditional.unknowns if unknown.variable in child.variables]
            if parents and isinstance(conditional, finite.Summed):
                return _over_one_element(axes, child, conditional)
            if parents:
                own = conditional.marginal(parents[0]) if len(parents) == 1 else None
                if not own or not (found := averaged(child, parents[0].variable, *own)):
                    return None
                child = found
        if not child.variables <= solution.cases.keys():
            return None
        if not child.variables:
            return ClosedForm(axes, child, {}, np.ones([1] * (1 + len(axes))))
        return ClosedForm(axes, child, solution.cases, solution.weights.reshape(-1, *[1] * len(axes)))


def _known(tensor: Tensor) -> Floats:
    return known(tensor.body, tensor.axes)


def _over_one_element(axes: Axes, child: Distribution, summed: finite.Summed) -> ClosedForm | None:
    """Each draw depends on one finite element, so it is a mixture over that element's values."""
    nodes = walk(*child.expressions(), enter=lambda node: not node.static)
    reads = [node for node in nodes if node.op == "read" and node.data.variables]
    if (
        len(reads) != 1
        or (variable := reads[0].data) not in summed.variables
        or not set(reads[0].axes) <= set(axes)
    ):
        return None
    probabilities = summed.probabilities(variable)
    k = probabilities.axes[-1].fresh()
    levels = np.arange(k.size).reshape(-1, *[1] * len(variable.shape)) + variable.interval.lower
    given = {variable: np.broadcast_to(levels, (k.size, *variable.shape))}
    return ClosedForm(axes, child, given, known(probabilities(*reads[0].args, k.at), (k, *axes)))


def _listed(variable: Variable, probabilities: Floats) -> ClosedForm:
    table = Tensor.of(probabilities.shape, Data(probabilities))
    member = Member(Listed, (add(variable.interval.lower), Tensor(table.axes[-1:], table.body)))
    return ClosedForm(table.axes[:-1], member, {}, np.ones([1] * probabilities.ndim))
