"""Variational inference: the normal q, on the unconstrained scale, that has the highest evidence lower bound.

The bound is E[log p(θ, y) − log q(θ)] = log p(y) − KL(q ‖ posterior). The expectation is taken over fixed
standard normal draws, so that L-BFGS can maximise it with no step size to tune (Giordano, Ingram and Broderick
2024). The bound that is reported comes from fresh draws, so it is not flattered by that fit.
"""

from __future__ import annotations

import math

import numpy as np

from ppl.compiler.plan import Plan, SampledComponent
from ppl.errors import Message, PplError
from ppl.infer.approximate.outcome import Outcome
from ppl.infer.gaussian import GaussianApproximation
from ppl.infer.optimise.density import Density
from ppl.infer.optimise.mode import maximise_density
from ppl.infer.settings import Settings
from ppl.ir.expr import Floats
from ppl.results import weights
from ppl.results.draws import check_room

_FIXED_DRAWS = 128
MAX_FULL_RANK = 200  # dimensions
MAX_ROUNDS = 40
_STEPS_A_ROUND = 40
_GAIN = 1e-3  # in the bound, below which a round is the last


def _fixed_draws(size: int, rng: np.random.Generator) -> Floats:
    """In opposite pairs, and with exactly unit covariance if they can be, so a normal posterior is fitted exactly."""
    half = rng.standard_normal((max(_FIXED_DRAWS // 2, 2 * size * (size <= MAX_FULL_RANK)), size))
    half = np.linalg.qr(half)[0] if len(half) >= size else half
    half = half / np.sqrt((half**2).mean(axis=0))
    return np.concatenate([half, -half])


def _improved(
    density: Density, q: GaussianApproximation, noise: Floats
) -> tuple[GaussianApproximation, float]:
    """One round of L-BFGS, in the coordinates in which `q` is standard; and the bound that it reaches."""
    from scipy.optimize import minimize

    size, full = len(q.centre), q.factor.ndim == 2
    below = np.tril_indices(size if full else 0, -1)

    def relative(vector: Floats) -> GaussianApproximation:
        factor = np.exp(vector[size : 2 * size])
        if full:
            factor = np.diag(factor)
            factor[below] = vector[2 * size :]
        return GaussianApproximation(vector[:size], factor)

    def bound(vector: Floats) -> tuple[float, Floats]:
        inner, log_scales = relative(vector), vector[size : 2 * size]
        logs, slopes = density.with_gradient(q.centre + q.stretch(inner.centre + inner.stretch(noise)))
        pulls = q.pull(slopes) / len(noise)
        by_scale = (pulls * noise).sum(axis=0) * np.exp(log_scales) + 1
        by_shear = (pulls.T @ noise)[below] if full else np.zeros(0)
        return float(logs.mean() + log_scales.sum()), np.concatenate([pulls.sum(axis=0), by_scale, by_shear])

    def loss(vector: Floats) -> tuple[float, Floats]:
        value, gradient = bound(vector)
        if not (math.isfinite(value) and np.isfinite(gradient).all()):
            return 1 + abs(elbo), np.zeros(len(vector))  # the line search backs away from a finite wall only
        return elbo - value, -gradient

    elbo = bound(origin := np.zeros(2 * size + len(below[0])))[0]
    if not math.isfinite(elbo):
        return q, -math.inf
    found = minimize(
        loss, origin, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS_A_ROUND, "maxls": 40}
    )
    inner = relative(found.x)
    factor = q.factor @ inner.factor if full else q.factor * inner.factor
    return GaussianApproximation(q.centre + q.stretch(inner.centre), factor), elbo - found.fun + q.log_volume


def _fitted(
    density: Density, start: GaussianApproximation, noise: Floats
) -> tuple[float, bool, GaussianApproximation]:
    q, elbo = start, -math.inf
    for _ in range(MAX_ROUNDS):
        before, (q, elbo) = elbo, _improved(density, q, noise)
        if not elbo - before > _GAIN:
            return elbo, True, q
    return elbo, False, q


def _best(
    density: Density, full: bool, starts: int, rng: np.random.Generator
) -> tuple[bool, GaussianApproximation]:
    noise, small = _fixed_draws(density.size, rng), np.full(density.size, 0.01)
    initial = [
        GaussianApproximation(maximise_density(density, density.start(rng), steps=20), small)
        for _ in range(starts)
    ]
    _, converged, q = max((_fitted(density, q, noise) for q in initial), key=lambda fit: fit[0])
    return (
        _fitted(density, GaussianApproximation(q.centre, np.diag(q.factor)), noise)[1:]
        if full
        else (converged, q)
    )


def _unsuited(
    problem: SampledComponent, why: str, fix: str = "use `--method auto` or `--method smc`"
) -> PplError:
    names = ", ".join(f"`{name}`" for name in problem.moves[0].names)
    return PplError(
        "unsuitable-method", f"a normal cannot stand in for {names}: {why}", problem.unknowns[0].span, fix
    )


def sample(plan: Plan, settings: Settings, rng: np.random.Generator) -> Outcome:
    count, full = settings.chains * settings.draws, settings.proposal == "full-rank"
    outcome, total, variance = Outcome(note="the variational lower bound"), 0.0, 0.0
    for problem in plan.sampled:
        if any(unknown.variable.integer for unknown in problem.unknowns):
            raise _unsuited(problem, "there are whole numbers that cannot be summed out")
        density, names = Density(problem.unknowns, problem.terms), problem.moves[0].names
        check_room(count, density.size)
        if full and density.size > MAX_FULL_RANK:
            why = f"a full-rank one takes {MAX_FULL_RANK} dimensions, not {density.size:,}"
            raise _unsuited(problem, why, "use `--proposal mean-field`")
        converged, q = True, GaussianApproximation(np.zeros(0), np.zeros(0))
        with np.errstate(all="ignore"):
            converged, q = _best(density, full, settings.chains, rng) if density.size else (converged, q)
            logs = density(points := q.draw(rng, count)) - q.log_density(points)
        if not np.isfinite(logs).all():
            raise _unsuited(problem, "it reaches where their density is zero, so the bound is −∞")
        outcome.values |= density.values(points)
        total, variance = total + float(logs.mean()), variance + float(logs.var()) / count
        ess, k = weights.weight_ess(logs), weights.pareto_k(logs)
        figures = {"weight_ess": ess, "pareto_k": k if math.isfinite(k) else None}
        outcome.diagnostics.append({"method": "vi", "variables": names, **figures})
        if not converged:
            cause = f"the lower bound for {', '.join(names)} was still rising when the search stopped"
            outcome.warnings.append(Message("not-converged", cause, fix="use `--method auto`"))
        if ess < count * (0.9 if k > 0.7 else 0.25):  # k means little where the weights hardly vary
            cause = f"a normal fits the posterior of {', '.join(names)} poorly, and likely understates its spread: "
            cause += f"weighted toward it, {count:,} draws are worth {ess:,.0f}, with a Pareto k of {k:.2f}"
            fix = "use `--method auto`" + ", or try `--proposal full-rank`" * (not full and density.size > 1)
            outcome.warnings.append(Message("poor-approximation", cause, fix=fix))
    outcome.log_integral, outcome.error = total, math.sqrt(variance)
    return outcome
