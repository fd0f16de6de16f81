"""Taking a discrete latent out of its own observation's likelihood, for leave-one-out.

Where yᵢ all but settles its zᵢ, as in a mixture, no draw shows what else zᵢ could be without it. Weights of
1 / p(yᵢ | zᵢ, θ) then look healthy and are far off. So the weights use p(yᵢ | y₋ᵢ, z₋ᵢ, θ), which is
Σₖ exp Tᵢ(k) / Σₖ exp(Tᵢ(k) − log p(yᵢ | k, θ)), where Tᵢ(k) is the sum of the terms in zᵢ, at the value k.
"""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import replace

import numpy as np

from ppl.compiler.conditionals import finite
from ppl.compiler.conditionals.base import NoClosedFormError, mentioning
from ppl.ir import rewrite
from ppl.ir.build import apply, where
from ppl.ir.collect import assume
from ppl.ir.compose import flat_index, log_sum_exp, possible
from ppl.ir.evaluate import known
from ppl.ir.expr import Axis, Expr, Op, Variable, axes_for, walk
from ppl.ir.tensor import Share, Tensor, gather
from ppl.model.graph import Graph, Term
from ppl.model.observations import Mask, evidence_variables, observation_count, places
from ppl.workflow.transfer import behind

MAX_VALUES = 50
MIN_LOG = -1e6  # stands for −∞, so that it can be subtracted


def _at_value(term: Term, read: Expr, k: Axis) -> Expr:
    body = rewrite.replace(term.body, {read: k.at + read.array.interval.lower})
    return apply(Op.MAX, possible(body), MIN_LOG)


def _table(variable: Variable, terms: list[Term]) -> Tensor:
    """T, by element and then by value."""
    cells, shares = axes_for((*variable.shape, finite.values_of(variable))), []
    for term in mentioning(terms, [variable]):
        reads, k = finite.elements_in(term, [variable]), cells[-1].fresh()
        read_cells = [known(flat_index(read.args, variable.shape), term.axes) for read in reads]
        if any((a == b).any() for a, b in itertools.combinations(read_cells, 2)):
            raise NoClosedFormError("a term reads one element twice")
        shares += [Share((*term.axes, k), (*read.args, k.at), _at_value(term, read, k)) for read in reads]
    return Tensor(cells, gather(cells, shares))


def _summed_out(term: Term, variables: list[Variable], terms: list[Term]) -> Expr:
    """A name that is defined piece by piece is several variables, and the data choose among them row by row."""
    for node in walk(term.body, enter=lambda node: node.mentions(variables)):
        if node.op == Op.WHERE and node.args[0].static and set(node.args[0].axes) <= set(term.axes):
            cases = (replace(term, body=assume(term.body, node.args[0], holds)) for holds in (True, False))
            return where(node.args[0], *(_summed_out(case, variables, terms) for case in cases))
    reads = finite.elements_in(term, variables)
    if not reads:
        return term.body
    if reads[1:]:
        raise NoClosedFormError("an observation reads several elements")
    k = Axis(finite.values_of(reads[0].variable))
    total = _table(reads[0].variable, terms)(*reads[0].args, k.at)
    return log_sum_exp(k, total) - log_sum_exp(k, total - _at_value(term, reads[0], k))


def without_local_latents(graph: Graph, rewriting: bool) -> tuple[Graph, Mask]:
    """The graph with such likelihoods, for scoring only; and the observations that need one and cannot have it."""
    unknowns = behind(graph, evidence_variables(graph))
    terms = [*(term for unknown in unknowns for term in unknown.terms), *graph.evidence_terms]
    discrete = (u for u in unknowns if u.variable.integer and u.name not in graph.data)
    plates = [u for u in discrete if graph.quantities[u.name].value.axes]
    observations, stuck = list(graph.observations), np.zeros(observation_count(graph), bool)
    for number, (old, place) in enumerate(zip(graph.observations, places(graph))):
        local = [unknown for unknown in plates if unknown.variable in old.term.body.variables]
        stuck[place] = bool(local)
        few = (finite.is_finite(u) and finite.values_of(u.variable) <= MAX_VALUES for u in local)
        listed = local and all(few)
        if rewriting and listed:
            with contextlib.suppress(NoClosedFormError):
                variables = [unknown.variable for unknown in local]
                cases = [case for term in terms for case in finite.by_cases(term, variables)]
                term = replace(old.term, body=_summed_out(old.term, variables, cases))
                observations[number] = replace(old, term=term)
                stuck[place] = False
    return replace(graph, observations=observations), stuck
