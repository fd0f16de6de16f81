"""Runs ppl at its defaults on generated cases, and says whether each answer could be trusted."""

import math
import multiprocessing
import time
import warnings
from dataclasses import dataclass

import ppl
from tests.reliability.generate import case

VERDICTS = ("right", "wrong", "warned", "false alarm", "refused")
ERRORS_ALLOWED = 5
LEAST_ESS, DRAWS = 400, 4000  # with no floor, a bad run would excuse itself
# The warnings that doubt the inference. The others are about the model.
ALARMS = {
    "collapsed-weights",
    "divergences",
    "high-r-hat",
    "low-e-bfmi",
    "low-ess",
    "missed-mode",
    "too-few-draws",
    "tree-depth",
}


@dataclass(frozen=True)
class Judgement:
    verdict: str
    worst: str = ""
    codes: tuple = ()
    methods: tuple = ()
    seconds: float = 0


def monte_carlo_errors(figures, mean, sd):
    """How far a row of the summary is from the truth. Every query has a mean, so to report none is wrong."""
    if figures["mean"] is None:
        return math.inf
    ess = DRAWS if figures["ess_bulk"] is None else min(max(figures["ess_bulk"], LEAST_ESS), DRAWS)
    return abs(figures["mean"] - mean) / sd * math.sqrt(ess)


def assess(truth, result, seconds=0):
    """`result` is a posterior's `to_dict()`."""
    errors = {query: monte_carlo_errors(result["variables"][query], *truth[query]) for query in truth}
    query = max(errors, key=errors.get)
    codes = sorted({warning["code"] for warning in result["warnings"]})
    alarm = result.get("reliable") is False or not ALARMS.isdisjoint(codes)
    if errors[query] > ERRORS_ALLOWED:
        verdict = "warned" if alarm else "wrong"
    else:
        verdict = "false alarm" if alarm else "right"
    got = result["variables"][query]["mean"]
    got = "none" if got is None else f"{got:.5g}"
    worst = f"`{query}` got {got}, true {truth[query][0]:.5g} ({errors[query]:.1f} errors)"
    methods = dict.fromkeys(step["method"] for step in result["plan"])
    return Judgement(verdict, worst, tuple(codes), tuple(methods), seconds)


def judge(case, seed):
    start = time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore"):  # the result lists them
            result = ppl.compile(case.text, case.data).run(seed=seed, query=case.queries).to_dict()
    except ppl.PplError as error:
        codes = tuple(own.code for own in error.errors)
        return Judgement("refused", codes=codes, seconds=time.perf_counter() - start)
    return assess(case.truth, result, time.perf_counter() - start)


def _trial(number):
    own = case(number)
    try:
        return own, judge(own, seed=number)
    except Exception as error:  # a crash is a fault, and should not cost the other cases their verdicts
        return own, Judgement("wrong", f"crashed: {error!r}")


def trials(numbers, workers=1):
    """Each case with its judgement, as it finishes."""
    if workers == 1:
        yield from map(_trial, numbers)
        return
    with multiprocessing.get_context("spawn").Pool(workers) as pool:
        yield from pool.imap_unordered(_trial, numbers)


def line(case, judgement):
    cells = [case.family, case.name, judgement.verdict, judgement.worst]
    cells += [",".join(judgement.codes), "+".join(judgement.methods), f"{judgement.seconds:.1f} s"]
    return f"{case.number:4}  " + "  ".join(filter(None, cells))
