"""Integrating out, by adaptive Gauss-Hermite quadrature, an unknown whose elements are independent.

∫ f(u) du ≈ s Σₖ wₖ f(c + s xₖ) / φ(xₖ). Each round takes its c and s from the mean and the standard
deviation that the round before found (Naylor and Smith 1982). The rounds are part of the expression.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.compiler.conditionals.base import NoClosedFormError, mentioning
from ppl.compiler.conditionals.finite import factors
from ppl.compiler.coordinates import Coordinates
from ppl.distributions.continuous import Normal
from ppl.distributions.distribution import FamilyDistribution
from ppl.ir import rewrite
from ppl.ir.build import apply, exp, log, total
from ppl.ir.compose import log_sum_exp, possible
from ppl.ir.expr import Axis, Data, Expr, Op, axes_for, const, positions
from ppl.ir.tensor import Share, Tensor, gather, tabulate
from ppl.model.graph import Latent, Origin, Term

NODES = 25
_ROUNDS = 5
MAX_SHRINKING = 6  # in one round, so that the new nodes still span the gap between two old ones


def by_quadrature(unknown: Latent, terms: Sequence[Term], nodes: int = NODES) -> list[Term]:
    """The terms with the unknown integrated out."""
    variable = unknown.variable
    if variable.integer or unknown.support.structure != "free":
        raise NoClosedFormError("quadrature needs continuous elements that are free of one another")
    own = mentioning(terms, [variable])
    others = frozenset().union(*(term.body.variables for term in own)) - {variable}
    coordinates = Coordinates([unknown], own, others)
    found = factors(coordinates.terms, [coordinates.transforms[0].free])
    if any(len(reads) > 1 for _, reads in found):
        raise NoClosedFormError("its elements depend on one another")

    axes, prior = axes_for(variable.shape), unknown.distribution
    places, weights = np.polynomial.hermite_e.hermegauss(nodes)
    place, log_weight, at = Data(places), Data(np.log(weights) + places**2 / 2), positions(axes)

    def held(value: Expr) -> Tensor:
        return Tensor(axes, apply(Op.STOP_GRADIENT, tabulate(axes, value)(*at)))

    centre, spread = Tensor(axes, const(0)), Tensor(axes, const(3))
    if isinstance(prior, FamilyDistribution) and prior.family is Normal:
        centre, spread = (held(unknown.at(argument, *at)) for argument in prior.arguments)
    for _ in range(_ROUNDS):
        k, shares = Axis(nodes, "k"), []
        for term, reads in (factor for factor in found if factor[1]):
            j, element = k.fresh(), reads[0].args
            body = rewrite.replace(term.body, {reads[0]: centre(*element) + spread(*element) * place(j.at)})
            shares.append(Share((j, *term.axes), (j.at, *element), body))
        table = tabulate((k, *axes), possible(gather((k, *axes), shares)) + log_weight(k.at))
        logs = table(k.at, *at)
        log_total = tabulate(axes, log_sum_exp(k, logs))(*at)
        integral = log_total + log(spread(*at))
        mean, square = (total(k, exp(logs - log_total) * place(k.at) ** power) for power in (1, 2))
        narrowing = apply(Op.MAX, square - mean**2, MAX_SHRINKING**-2) ** 0.5
        centre, spread = held(centre(*at) + spread(*at) * mean), held(spread(*at) * narrowing)
    rest = [term for term in terms if not term.body.mentions([variable])]
    constants = [term for term, reads in found if not reads]
    return [*rest, *constants, Term(axes, integral, Origin("integrated", unknown.name, unknown.span))]
