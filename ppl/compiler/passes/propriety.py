"""Proofs that a posterior under an improper prior is improper too. Where none is found, nothing is said."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from ppl.compiler.component import Component, Pass
from ppl.compiler.conditionals.base import NoClosedFormError, improper, mentioning
from ppl.compiler.conditionals.conjugacy import conjugate
from ppl.distributions.continuous import Normal
from ppl.distributions.distribution import FamilyDistribution
from ppl.ir import growth
from ppl.ir.compose import flat_index
from ppl.ir.evaluate import known, known_ints
from ppl.ir.expr import Expr, Op, Variable, walk, walk_deep
from ppl.ir.interval import is_positive
from ppl.model.graph import Latent, Term

MAX_ROWS = 500  # distinct rows of a term that are expanded one by one


class CheckProper(Pass):
    def run(self, component: Component) -> None:
        unknowns, terms = component.unknowns, component.terms
        for unknown in (u for u in unknowns if u.distribution and not u.distribution.normalised):
            with contextlib.suppress(NoClosedFormError):
                conjugate(unknown, terms)  # raises if its conditional is of a family, and improper
            if unknown.support.structure == "free" and _diverges(unknown, unknowns, terms):
                raise improper(unknown)


def _diverges(unknown: Latent, unknowns: Sequence[Latent], terms: Sequence[Term]) -> bool:
    variable = unknown.variable
    others = [term for term in mentioning(terms, [variable]) if term not in unknown.terms]
    for upper in (False, True):
        x, jacobian = growth.approach(variable.interval[upper], upper)
        with contextlib.suppress(growth.UnknownGrowthError):
            # One element's prior: the terms of a plate are alike, or else they cannot be expanded.
            own = (_expanded(Term((), t.body, t.origin), unknown.point, x) for t in unknown.terms)
            prior = sum(own, jacobian)
            if not growth.is_integrable(prior) and (
                _has_unread_element(variable, others) or _collapses(unknown, x, unknowns, others, terms)
            ):
                return True
            if not variable.shape:
                whole = sum((_expanded(term, variable(), x) for term in others), prior)
                if not growth.is_integrable(whole):
                    return True
    return False


def _expanded(term: Term, point: Expr, x: growth.Series) -> growth.Series:
    """Other unknowns count as fixed numbers of any value, so the result holds for all of them."""
    moving = list(walk(term.body, enter=lambda node: point.data in node.variables))
    arguments = dict.fromkeys(arg for node in moving if node is not point for arg in node.args)
    given = [arg for arg in arguments if arg.static and arg.op != Op.CONST]
    if any(node.bound for node in moving) or any(not set(node.axes) <= set(term.axes) for node in given):
        raise growth.UnknownGrowthError
    table = np.stack([known(node, term.axes).ravel() for node in (point * 0, *given)], axis=1)
    rows, counts = np.unique(table, axis=0, return_counts=True)
    if len(rows) > MAX_ROWS:
        raise growth.UnknownGrowthError
    total = growth.Series()
    for row, times in zip(rows.tolist(), counts.tolist()):
        values = dict(zip(given, row[1:]))

        def leaf(node: Expr, values: dict[Expr, float] = values) -> growth.Series | None:
            if node in values:
                return growth.constant(values[node])
            return x if node is point else None if point.data in node.variables else growth.BOUNDED

        total += growth.constant(times) * growth.expand(term.body, leaf)
    return total


def _has_unread_element(variable: Variable, terms: Sequence[Term]) -> bool:
    read = np.zeros(variable.size, bool)
    for node in walk_deep(*(term.body for term in terms), enter=lambda node: variable in node.variables):
        if node.data is variable:
            if not (cell := flat_index(node.args, variable.shape)).static:
                return False
            read[known_ints(cell, cell.axes).clip(0, variable.size - 1)] = True
    return not read.all()


def _collapses(
    unknown: Latent,
    x: growth.Series,
    unknowns: Sequence[Latent],
    reading: list[Term],
    terms: Sequence[Term],
) -> bool:
    """As the sd of latent normals goes to 0 they meet their means, and the likelihood has a positive limit."""
    children = [u for u in unknowns if u.terms and any(term in reading for term in u.terms)]
    if unknown.variable.shape or any(all(term not in u.terms for u in children) for term in reading):
        return False
    for child in children:
        own = child.distribution
        if not isinstance(own, FamilyDistribution) or own.family is not Normal:
            return False
        mean, sd = own.arguments
        spread = _expanded(Term((), sd, reading[0].origin), unknown.point, x)
        if unknown.variable in mean.variables or not spread.size < growth.BOUNDED.size:
            return False
    variables = [child.variable for child in children]
    below = (term.body for term in mentioning(terms, variables) if term not in reading)
    return all(map(_is_finite, walk_deep(*below, enter=lambda node: node.mentions(variables))))


def _is_finite(node: Expr) -> bool:
    """Whether it is finite and continuous wherever its arguments are."""
    if node.op in (Op.POW, Op.LOG, Op.LOG1P):
        return is_positive(node.args[0] + (node.op == Op.LOG1P)) or node is node.args[0] ** 2
    return node.op in (Op.READ, Op.ADD, Op.MUL, Op.SUM, Op.EXP, Op.SOFTPLUS, Op.ABS, Op.LOG_PHI, Op.INV_LOGIT)
