"""Inverse-CDF sampling: with U uniform, the least x with F(x) ≥ U has the distribution function F."""

from __future__ import annotations

import contextlib

import numpy as np

from ppl.compiler.conditionals.base import NoClosedFormError
from ppl.compiler.conditionals.conjugacy import conjugate
from ppl.compiler.plan import Plan, SampledComponent
from ppl.distributions.distribution import Distribution
from ppl.errors import PplError
from ppl.infer.approximate.outcome import Outcome
from ppl.infer.settings import Settings
from ppl.ir.evaluate import Evaluator
from ppl.ir.expr import Axes
from ppl.model.graph import Latent


def _to_invert(unknown: Latent, problem: SampledComponent) -> tuple[Axes, Distribution | None]:
    """Its own distribution where there are no data, and otherwise its posterior."""
    if all(term.origin.role in ("prior", "support") for term in problem.terms):
        return unknown.axes, unknown.distribution
    with contextlib.suppress(NoClosedFormError):
        if len(problem.unknowns) == 1:
            return conjugate(unknown, problem.terms).marginal(unknown)
    cause = f"the posterior of `{unknown.name}` is not one family, so it has no CDF to invert"
    raise PplError("unsuitable-method", cause, unknown.span, "use `--method rejection` or `grid`")


def sample(plan: Plan, settings: Settings, rng: np.random.Generator) -> Outcome:
    count, outcome = (
        settings.chains * settings.draws,
        Outcome(log_integral=None, note="inversion does not need it"),
    )
    for problem in plan.sampled:
        for unknown in sorted(problem.unknowns, key=lambda unknown: unknown.stage):
            axes, distribution = _to_invert(unknown, problem)
            at = Evaluator(outcome.values, rng, count)
            try:
                if (
                    not (distribution and distribution.normalised)
                    or distribution.event
                    or unknown.levels is not None
                ):
                    raise NotImplementedError
                drawn = distribution.invert(at, axes, 1 - rng.random((count, *unknown.variable.shape)))
            except NotImplementedError:
                cause = f"`{unknown.name}` has no distribution function of one number to invert"
                raise PplError("unsuitable-method", cause, unknown.span, "use `--method auto`") from None
            if not all(at(check.holds.all(), axes).all() for check in distribution.checks):
                cause = f"some draws of its parents give `{unknown.name}` an argument that is not valid"
                raise PplError("unsuitable-method", cause, unknown.span, "use `--method auto`")
            outcome.values[unknown.variable] = drawn
    return outcome
