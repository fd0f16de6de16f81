"""Inverse-CDF sampling: with U uniform, the least x with F(x) ≥ U has the distribution function F."""

from __future__ import annotations

import numpy as np

from ppl.algebra.evaluate import Evaluator
from ppl.compiler.plan import Plan
from ppl.errors import PplError
from ppl.inference.outcome import Outcome
from ppl.inference.settings import Settings


def sample(plan: Plan, settings: Settings, rng: np.random.Generator) -> Outcome:
    count, outcome = settings.chains * settings.draws, Outcome()
    for term in plan.graph.evidence_terms:
        cause = "inversion draws each unknown from its own distribution, so it cannot condition on this"
        raise PplError("unsuitable-method", cause, term.origin.span, "use `--method rejection` or `grid`")
    for unknown in sorted((u for p in plan.problems for u in p.unknowns), key=lambda unknown: unknown.stage):
        distribution, axes = unknown.distribution, unknown.axes
        try:
            if not (distribution and distribution.normalised) or unknown.event or unknown.levels is not None:
                raise NotImplementedError
            at = Evaluator(outcome.values, rng, count)
            drawn = distribution.invert(at, axes, 1 - rng.random((count, *unknown.variable.shape)))
        except NotImplementedError:
            cause = f"`{unknown.name}` has no distribution function of one number to invert"
            raise PplError("unsuitable-method", cause, unknown.span, "use `--method auto`") from None
        if not all(at(check.holds.all(), axes).all() for check in distribution.checks):
            cause = f"some draws of its parents give `{unknown.name}` an argument that is not valid"
            raise PplError("unsuitable-method", cause, unknown.span, "use `--method auto`")
        outcome.values[unknown.variable] = drawn
    return outcome
