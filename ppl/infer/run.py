"""Carrying a plan out."""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ppl.compiler.plan import Plan
from ppl.errors import Message, PplError
from ppl.infer.approximate.outcome import Outcome
from ppl.infer.mcmc.control import RunControl
from ppl.infer.settings import Settings, stored_variables
from ppl.ir.evaluate import number
from ppl.ir.expr import Floats
from ppl.model.graph import log_density
from ppl.results import weights
from ppl.results.draws import Draws, check_room, draw_back
from ppl.results.result import LogEvidence, Result

_WORST_PARETO_K = 0.7
MIN_WEIGHT_ESS = 100


def _own_loop(
    plan: Plan, settings: Settings
) -> Callable[[Plan, Settings, np.random.Generator], Outcome] | None:
    """The method's sampler, unless it runs as chains. It is imported only now, to keep start-up short."""
    match plan.method:
        case "laplace":
            from ppl.infer.approximate.laplace import sample
        case "grid":
            from ppl.infer.approximate.grid import sample
        case "smc":
            from ppl.infer.approximate.smc import sample
        case "vi":
            from ppl.infer.approximate.variational import sample
        case "rejection":
            from ppl.infer.approximate.rejection import sample
        case "inversion":
            from ppl.infer.approximate.inversion import sample
        case _ if settings.own_proposal:
            from ppl.infer.approximate.proposal import sample
        case _:
            return None
    return sample


def infer(
    plan: Plan, settings: Settings, seed: int | None = None, run_control: RunControl | None = None
) -> Result:
    """Chain c has the c-th seed wherever it runs, and however many chains there are."""
    run_control = run_control or RunControl()
    seed = run_control.checkpoint.seed() if run_control.checkpoint and seed is None else seed
    seed = secrets.randbelow(2**31) if seed is None else seed
    for_chains, for_the_rest = np.random.SeedSequence(seed).spawn(2)
    count, started = settings.chains * settings.draws, time.perf_counter()
    check_room(count, 1)
    if not plan.sampled:
        draws = Draws(plan, count, for_the_rest, {})
        seconds = {"compile": 0.0, "sample": 0.0}
        return Result(
            plan, settings.chains, draws, seed, _evidence(plan), warnings=list(plan.warnings), seconds=seconds
        )

    own_loop = _own_loop(plan, settings)
    stored = stored_variables(plan, replace(settings, keep=None) if own_loop else settings)
    check_room(count, max(1, sum(variable.size for variable in stored)))
    if own_loop:
        if run_control.checkpoint or run_control.executor:
            cause = "this method has no independent chains, so it can neither be checkpointed nor sent to a cluster"
            raise PplError("unsuitable-method", cause)
        rng = np.random.default_rng(for_chains)
        outcome = own_loop(plan, settings, rng)
        conditionals = [
            s.conditional for problem in plan.sampled for s in problem.integrated if s.conditional
        ]
        draws = Draws(plan, count, for_the_rest, draw_back(conditionals, outcome.values, count, rng))
        return _result_of(outcome, draws, settings.chains, seed, time.perf_counter() - started)
    from ppl.infer.mcmc.chains import Sampler  # only now is LLVM needed
    from ppl.infer.mcmc.runner import run_chains

    sampler = Sampler(plan, settings)
    compiled = time.perf_counter()
    rows = run_chains(sampler, seed, for_chains.spawn(settings.chains), run_control)
    sample, (chains, each, _) = sampler.sample(rows), rows.shape
    if chains * each < count:
        cause = f"the run was interrupted, so these results rest on {chains} × {each:,} draws"
        fix = (
            "repeat the command to go on"
            if run_control.checkpoint
            else "with --checkpoint, a run can go on later"
        )
        sample.warnings.append(Message("interrupted", cause, fix=fix))
    seconds = {"compile": compiled - started, "sample": time.perf_counter() - compiled}
    draws = Draws(plan, chains * each, for_the_rest, sample.values)
    evidence = _evidence(plan, sample.log_weights, settings.proposal == "prior")
    result = Result(
        plan,
        chains,
        draws,
        seed,
        evidence,
        sample.log_weights,
        sample.diagnostics,
        [*plan.warnings, *sample.warnings],
        seconds,
        statistics=sample.statistics,
    )
    if sample.log_weights is not None:
        _judge_weights(result, sample.log_weights)
    return result


def _result_of(outcome: Outcome, draws: Draws, chains: int, seed: int, seconds: float) -> Result:
    plan = draws.plan
    evidence = _evidence(replace(plan, sampled=[]))  # of the other parts
    if evidence.log is not None:
        log = None if outcome.log_integral is None else evidence.log + outcome.log_integral
        evidence = LogEvidence(log, outcome.error, outcome.note)
    warnings, times = [*plan.warnings, *outcome.warnings], {"compile": 0.0, "sample": seconds}
    result = Result(
        plan, chains, draws, seed, evidence, outcome.log_weights, outcome.diagnostics, warnings, times
    )
    if outcome.log_weights is not None:
        _judge_weights(result, outcome.log_weights)
    return result


def _evidence(plan: Plan, log_weights: Floats | None = None, from_prior: bool = False) -> LogEvidence:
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


def _judge_weights(result: Result, log_weights: Floats) -> None:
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
