"""Rejection sampling: keep a draw from q with probability p(θ, y) / (M q(θ)), where M q lies above p."""

from __future__ import annotations

import math

import numpy as np

from ppl.compiler.plan import Plan
from ppl.errors import Message, PplError
from ppl.infer.approximate.outcome import Outcome
from ppl.infer.approximate.proposal import Proposal, Values, no_possible_draw
from ppl.infer.optimise.density import Density
from ppl.infer.optimise.mode import maximise_density
from ppl.infer.settings import Settings
from ppl.results import weights

_BATCH = 20_000
_OPTIMISED = 5
MAX_TRIES = 200_000_000
_SLACK = 1e-7  # on the log scale, for rounding


def _highest_ratio(proposal: Proposal, values: Values, logs: np.ndarray) -> float:
    """Climb from the best draws, and from the outermost, since light tails break an envelope far away."""
    highest = float(logs.max())
    continuous = [unknown for unknown in proposal.unknowns if not unknown.variable.integer]
    if not continuous:
        return highest
    density, possible = Density(continuous, proposal.terms, jacobian=False), np.flatnonzero(np.isfinite(logs))
    columns = np.concatenate([values[u.variable].reshape(len(logs), -1) for u in continuous], axis=1)
    ends = possible[
        np.append(
            columns[possible, :_OPTIMISED].argmin(axis=0), columns[possible, :_OPTIMISED].argmax(axis=0)
        )
    ]
    for row in (*logs.argsort()[-_OPTIMISED:], *ends):
        density.give({u.variable: values[u.variable][row] for u in proposal.unknowns if u not in continuous})
        start = density.points({variable: own[row : row + 1] for variable, own in values.items()})[0]
        highest = max(highest, float(density(maximise_density(density, start))))
    return highest


def sample(plan: Plan, settings: Settings, rng: np.random.Generator) -> Outcome:
    proposal, wanted = Proposal(plan, settings.own_proposal), settings.chains * settings.draws
    values, logs = proposal.draw(_BATCH, rng)
    if not np.isfinite(logs).any():
        raise no_possible_draw()
    highest, warnings = _highest_ratio(proposal, values, logs), list(proposal.warnings)
    bound = highest if settings.envelope is None else math.log(settings.envelope) - plan.log_constant
    kept: list[Values] = []
    tried = accepted = 0
    while accepted < wanted:
        _check_rate(weights.log_mean_weight(logs)[0] - bound if not tried else 0, wanted, tried, settings)
        values, logs = proposal.draw(_BATCH, rng)
        highest = max(highest, float(logs.max()))
        if highest > bound + _SLACK and settings.envelope is None:  # the optimiser missed a peak: start again
            bound = highest = _highest_ratio(proposal, values, logs)
            kept, tried, accepted = [], 0, 0
            continue
        chosen = np.log1p(-rng.random(_BATCH)) < logs - bound
        kept.append({variable: own[chosen] for variable, own in values.items()})
        tried, accepted = tried + _BATCH, accepted + int(chosen.sum())

    rate, log_envelope, violated = accepted / tried, bound + plan.log_constant, highest > bound + _SLACK
    envelope = math.exp(log_envelope) if abs(log_envelope) < 700 else None
    if violated:
        needed = highest + plan.log_constant
        cause = "the envelope is violated, so the draws are not from the posterior: "
        cause += f"the ratio p/q reaches {math.exp(needed):.6g}" if needed < 100 else "p/q has no bound"
        warnings.append(Message("envelope-violated", cause, fix="leave out `--envelope`, and it is found"))
    figures = {"envelope": envelope, "log_envelope": log_envelope, "acceptance_rate": rate}
    return Outcome(
        {variable: np.concatenate([batch[variable] for batch in kept])[:wanted] for variable in values},
        None if violated else bound + math.log(rate),
        math.sqrt((1 - rate) / accepted),
        "the envelope is violated" if violated else None,
        diagnostics=[proposal.figures("rejection", **figures)],
        warnings=warnings,
    )


def _check_rate(log_rate: float, wanted: int, tried: int, settings: Settings) -> None:
    if math.log(wanted) - log_rate < math.log(MAX_TRIES) and tried < 2 * MAX_TRIES:
        return
    cause = f"{wanted:,} draws would take over {MAX_TRIES:,} proposals"
    if settings.envelope is None:
        cause += ": the proposal is far from the posterior, or its tails are too light for any envelope"
    fix = "give a `--proposal` that is near the posterior and has heavier tails, or use `--method auto`"
    raise PplError("no-envelope", cause, fix=fix)
