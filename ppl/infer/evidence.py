"""What a run says of the evidence, and whether its weights can be trusted."""

from __future__ import annotations

import math
from dataclasses import replace

from ppl.compiler.plan import Plan
from ppl.errors import Message, PplError
from ppl.ir.evaluate import number
from ppl.ir.expr import Floats
from ppl.model.graph import log_density
from ppl.results import weights
from ppl.results.result import LogEvidence, Result

BY_QUADRATURE = "by quadrature"
_WORST_PARETO_K = 0.7
MIN_WEIGHT_ESS = 100


def evidence_of(plan: Plan, log_weights: Floats | None = None, from_prior: bool = False) -> LogEvidence:
    for unknown in plan.graph.unknowns:
        if unknown.distribution and not unknown.distribution.normalised:
            return LogEvidence(
                note=f"the prior of `{unknown.name}` is improper or not normalised, so its scale is arbitrary"
            )
    known = plan.log_constant + sum(solution.log_evidence for solution in plan.exact)
    if not plan.sampled:
        return LogEvidence(known, 0.0)
    if log_weights is None:
        return LogEvidence(note="a Markov chain does not estimate it; `--method importance` does")
    # A fitted proposal weighs only the terms that move with it.
    fixed = [
        term for problem in plan.sampled for term in problem.terms if term.body.static and not from_prior
    ]
    if from_prior:  # a uniform prior is among the plan's constants, but drawing from it has paid for it
        priors = [term for problem in plan.sampled for unknown in problem.unknowns for term in unknown.terms]
        known -= number(log_density([term for term in priors if term.body.static])())
    estimate, error = weights.log_mean_weight(log_weights)
    return LogEvidence(
        known + number(log_density(fixed)()) + estimate, error if math.isfinite(error) else None
    )


def evidence_with(plan: Plan, log: float | None, error: float | None, note: str | None) -> LogEvidence:
    """That of the solved parts, with a method's log integral of the rest."""
    solved = evidence_of(replace(plan, sampled=[]))
    if solved.log is None:
        return solved
    return LogEvidence(None if log is None else solved.log + log, error, note)


def judge_weights(result: Result, log_weights: Floats) -> None:
    ess, k = weights.weight_ess(log_weights), weights.pareto_k(log_weights)
    fix = "use `--proposal adapted` or more `--draws`; with many unknowns, use `--method auto`"
    if not ess:
        raise PplError(
            "collapsed-weights", "every draw has weight zero: none makes the data possible", fix=fix
        )
    names = [name for problem in result.plan.sampled for step in problem.moves for name in step.names]
    figures = {"weight_ess": ess, "pareto_k": k if math.isfinite(k) else None}
    result.diagnostics.append({"method": "importance", "variables": names, **figures})
    if k > _WORST_PARETO_K or ess < min(MIN_WEIGHT_ESS, log_weights.size / 4):
        tail = f", and their Pareto k is {k:.2f}" if math.isfinite(k) else ""
        cause = (
            f"the importance weights have collapsed: {log_weights.size:,} draws are worth {ess:,.0f}{tail}"
        )
        cause += ", so these results and their errors are not reliable"
        result.warnings.append(Message("collapsed-weights", cause, fix=fix))
