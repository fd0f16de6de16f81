"""Laplace's approximation: a normal at the posterior's mode, on the unconstrained scale."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from ppl.compiler.plan import Plan, SampledComponent
from ppl.errors import Message, PplError
from ppl.infer.approximate.outcome import Outcome, strata
from ppl.infer.optimise.density import Density
from ppl.infer.optimise.mode import MAX_HESSIAN_SIZE, Mode, find_mode, maximise_density
from ppl.infer.settings import Settings
from ppl.results import weights

_STARTS = 4
MIN_SHARE = 0.25  # of the draws that they must be worth, if weighted toward the true posterior


def _modes(
    density: Density, problem: SampledComponent, settings: Settings, rng: np.random.Generator
) -> list[Mode]:
    """The highest, then any other that holds a fair share of the probability."""
    names = ", ".join(f"`{name}`" for name in problem.moves[0].names)
    if density.size > MAX_HESSIAN_SIZE:
        cause = f"{names} have {density.size:,} dimensions; Laplace's approximation takes {MAX_HESSIAN_SIZE}"
        raise PplError("unsuitable-method", cause, problem.unknowns[0].span, "use `--method auto`")
    tops = [
        maximise_density(density, density.start(rng, chosen)) for chosen in settings.init or [{}] * _STARTS
    ]
    tops.sort(key=lambda point: -float(density(point)))
    best = find_mode(density, tops[0])
    if not (best.converged and best.regular.all()):
        cause = f"the posterior of {names} has no smooth peak to fit a normal to"
        raise PplError("unsuitable-method", cause, problem.unknowns[0].span, "use `--method auto`")
    far = [top for top in tops[1:] if np.linalg.norm(np.linalg.solve(best.axes, top - best.point)) > 3]
    others = [find_mode(density, top) for top in far[:1]]
    return [best, *(m for m in others if m.regular.all() and m.log_integral > best.log_integral - 4)]


def sample(plan: Plan, settings: Settings, rng: np.random.Generator) -> Outcome:
    count, outcome, total = settings.chains * settings.draws, Outcome(note="Laplace's approximation"), 0.0
    for problem in plan.sampled:
        density, names = Density(problem.unknowns, problem.terms), problem.moves[0].names
        mode, *others = _modes(density, problem, settings, rng)
        scores = special.ndtri(strata(rng, count, density.size))
        points = mode.point + scores @ mode.axes.T
        logs = density(points) + (scores**2).sum(axis=1) / 2
        ess, k = weights.weight_ess(logs), weights.pareto_k(logs)
        outcome.values |= density.values(points)
        total += mode.log_integral
        figures = {"weight_ess": ess, "pareto_k": k if math.isfinite(k) else None}
        outcome.diagnostics.append({"method": "laplace", "variables": names, **figures})
        if ess < MIN_SHARE * count or others or np.isinf(logs).mean() > 0.01:
            why = f"weighted toward it, {count:,} draws are worth {ess:,.0f}"
            why = "some draws lie where it is zero" if np.isinf(logs).any() else why
            cause = f"a normal fits the posterior of {', '.join(names)} poorly: "
            cause += "it has another mode" if others else why
            outcome.warnings.append(Message("poor-approximation", cause, fix="use `--method auto`"))
    outcome.log_integral = total
    return outcome
