"""Empirical Bayes without the full maximisation: the prior is set to match simple figures from the data.

However the prior is parameterised, the hyperparameters that give it those figures are found by least squares.
"""

from __future__ import annotations

import math

import numpy as np

from ppl.compiler.conditionals.base import NoClosedFormError, mentioning
from ppl.compiler.conditionals.conjugacy import conjugate
from ppl.distributions.continuous import Normal
from ppl.distributions.distribution import FamilyDistribution
from ppl.errors import PplError
from ppl.infer.estimate.estimator import Estimator
from ppl.infer.estimate.objective import Objective, Optimum
from ppl.infer.estimate.smoothing import by_contexts, shared_table
from ppl.infer.optimise.density import Density
from ppl.infer.optimise.mode import Mode, find_mode
from ppl.ir.build import log
from ppl.ir.evaluate import Evaluator, known
from ppl.ir.expr import Data, Floats, positions
from ppl.model.graph import Origin, Term

APPROXIMATIONS = ("moments", "contexts")


def _moments(objective: Objective) -> list[Term]:
    """With ȳⱼ ~ N(θⱼ, σⱼ²) and θⱼ ~ N(μ, τ²): μ = mean ȳ, and τ² = max(0, var ȳ − mean σ²), dividing by J."""
    cause = (
        "moment matching needs one plate of normal effects, with one prior and normal data of known spread"
    )
    refusal = PplError("unsuitable-method", cause, fix="leave out `--approximate`")
    if len(objective.roles.latents) != 1:
        raise refusal
    (effects,), terms = objective.roles.latents, objective.roles.terms
    prior, children = effects.distribution, [t for t in terms if t.origin.variable is not effects.variable]
    try:
        match = conjugate(effects, mentioning(children, [effects.variable])).match
    except (NoClosedFormError, PplError):
        raise refusal from None
    normal = isinstance(prior, FamilyDistribution) and prior.family is match.member.family is Normal
    if not normal or match.member.variables or any(e.axes for e in prior.arguments):  # type: ignore[union-attr]
        raise refusal
    means, sds = (known(argument, match.axes) for argument in match.member.arguments)
    unit = math.sqrt(means.var() + (sds**2).mean())
    spread = max(means.var() - (sds**2).mean(), 1e-16 * unit**2)
    mean, sd = prior.arguments  # type: ignore[union-attr]
    gaps = ((mean - means.mean()) / unit) ** 2 + (log(sd) - 0.5 * math.log(spread)) ** 2
    return [Term((), -gaps, Origin("factor", effects.name, effects.span))]


def _contexts(objective: Objective) -> list[Term]:
    table = shared_table(objective)
    if table is None:
        cause = "counting contexts needs rows of counts that share one Dirichlet prior"
        raise PplError("unsuitable-method", cause, fix="leave out `--approximate`")
    alpha, unknown = table.alpha, table.unknown
    target: Floats = np.maximum(by_contexts(table), 1e-12)
    gap = log(alpha.body) - Data(np.log(target))(*positions(alpha.axes))
    return [Term(alpha.axes, -(gap**2), Origin("factor", unknown.name, unknown.span))]


def matched(estimator: Estimator, rng: np.random.Generator) -> Optimum:
    objective = estimator.objective
    (term,) = (_moments if estimator.options.approximate == "moments" else _contexts)(objective)
    own = {unknown.variable for unknown in objective.roles.parameters}
    if term.body.variables == own and not objective.discrete:
        density = Density(objective.continuous, [term], jacobian=False)
        values = density.values(find_mode(density, density.start(rng)).point[None])
        if Evaluator(values)(term.body, term.axes).min() > -1e-3:
            point = objective.point(values)
            log_density = float(objective.density(point))
            mode = Mode(point, log_density, np.zeros((len(point), 0)), np.zeros(0, bool), True)
            return Optimum(values, mode)
    cause = (
        "the parameters are not just those of the prior, or cannot give it the figures that the data ask for"
    )
    raise PplError("unsuitable-method", cause, term.origin.span, "leave out `--approximate`")
