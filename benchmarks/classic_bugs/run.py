"""Run the classic BUGS examples here and in JAGS, and compare their posteriors and their speed.

    python benchmarks/classic_bugs/run.py EXAMPLES [--keep FOLDER] [--only WORD…] [--parts agree speed convert]

EXAMPLES is `packages/nimble/inst/classic-bugs` of the repository nimble-dev/nimble. Needs JAGS and rjags.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from cases import Case, Run, find_cases, run_jags

import ppl
from ppl.frontend import read_model
from ppl.frontend.printer import format_program
from ppl.ir.evaluate import over_draws
from ppl.ir.tensor import whole
from ppl.model.graph import log_density
from ppl.results.diagnostics import summarise_draws
from ppl.results.summary import Summary

MAX_ERRORS = 4.5
WARMUP, DRAWS, LONG_DRAWS = 1000, 1000, 2500


def run_here(case: Case, draws: int, inits: bool, thin: int = 1) -> tuple[Run, list[str]]:
    """Four chains on one thread. The clock counts CPU time, as JAGS's does."""
    with mock.patch("time.perf_counter", time.process_time):
        started = time.process_time()
        model = ppl.load(case.model, case.data)
        start = case.inits if inits else None
        posterior = model.run(draws=draws, warmup=WARMUP, thin=thin, seed=1, threads=1, init=start)
        found = {name: posterior[name] for name in case.names}
        total, compiling = time.process_time() - started, posterior.result.seconds["compile"]
    return Run(found, compiling, total - compiling), sorted({w.code for w in posterior.warnings})


def elements(run: Run, like: Run) -> tuple[list[str], np.ndarray]:
    """The elements that JAGS defines, as names and as draws of (chain, draw, element)."""
    names, blocks = [], []
    for name, own in like.draws.items():
        defined = np.isfinite(own).all(axis=(0, 1))
        names += [f"{name}{(at + 1).tolist() if defined.size > 1 else ''}" for at in np.argwhere(defined)]
        blocks.append(run.draws[name].reshape(*run.draws[name].shape[:2], -1)[..., defined.ravel()])
    return names, np.concatenate(blocks, axis=2)


def errors_apart(ours: Summary, theirs: Summary, draws: int) -> np.ndarray:
    """A value that one run never left is known only to within one draw's share of the other's range."""
    error = np.hypot(np.nan_to_num(ours.mcse), np.nan_to_num(theirs.mcse))
    error = np.maximum(error, 1e-9 * (1 + abs(theirs.mean)))
    error = np.where((ours.sd == 0) != (theirs.sd == 0), np.maximum(error, 1 / draws), error)
    return np.nan_to_num(abs(ours.mean - theirs.mean) / error, nan=np.inf)


def compare(run: Run, reference: Run) -> tuple[float, str]:
    """The widest gap in any element's mean, or in its mean distance from JAGS's median, and where it is."""
    (names, ours), (_, theirs) = elements(run, reference), elements(reference, reference)
    centre, gaps = np.median(theirs, axis=(0, 1)), []
    for figure, change in (("mean", lambda x: x), ("spread", lambda x: abs(x - centre))):
        here, there = (summarise_draws(names, change(draws)) for draws in (ours, theirs))
        apart = errors_apart(here, there, 4 * LONG_DRAWS)
        at = apart.argmax()
        both = " against ".join(f"{own.mean[at]:.4g} (R-hat {own.r_hat[at]:.2f})" for own in (here, there))
        gaps.append(
            (apart[at], f"{apart[at]:.1f} errors in the {figure} of {names[at]}, of {len(names)}: {both}")
        )
    return max(gaps)


def agree(case: Case, reference: Run, folder: Path, options: argparse.Namespace) -> bool:
    """Some of the glm module's samplers are approximate, so a difference is tried again on JAGS without it."""
    run, warnings = run_here(case, LONG_DRAWS, not options.no_inits, options.thin)
    gap, where = compare(run, reference)
    if gap > MAX_ERRORS:
        print(f"  differs from JAGS with glm: {where}")
        plain = run_jags(
            case, folder / "plain" / case.title, WARMUP, LONG_DRAWS, 3 * options.seconds, glm=False
        )
        assert isinstance(plain, Run), plain
        gap, where = compare(run, plain)
    print(f"  {'agrees' if gap <= MAX_ERRORS else 'DIFFERS'}: {where}", *warnings)
    return gap <= MAX_ERRORS


def speed(case: Case, folder: Path, options: argparse.Namespace) -> tuple[float, float]:
    """Our least bulk ESS a second over JAGS's: with warm-up, and then with compiling too."""
    jags = run_jags(case, folder / "timed" / case.title, WARMUP, DRAWS)
    assert isinstance(jags, Run)
    runs = run_here(case, DRAWS, not options.no_inits)[0], jags
    ess = [np.nanmin(summarise_draws(*elements(run, jags)).ess_bulk) for run in runs]
    ratio = ess[0] / ess[1] * jags.sample / runs[0].sample
    overall = ess[0] / ess[1] * (jags.sample + jags.compile) / (runs[0].sample + runs[0].compile)
    shown = [f"ESS {n:.0f} in {run.sample:.2f} + {run.compile:.2f} s" for n, run in zip(ess, runs)]
    print(f"  speed {ratio:.2f}×, {overall:.2f}× with compiling: {shown[0]}, against {shown[1]}")
    return ratio, overall


def converts(case: Case) -> bool:
    """Whether the converted model has the same log density, at draws from the original's posterior."""
    original = ppl.load(case.model, case.data)
    converted = ppl.compile(format_program(read_model(case.model)), case.data)
    posterior, logs = original.run(chains=1, draws=20, warmup=50, seed=1), []
    drawn = [posterior.result.draws.of(whole(u.variable)) for u in original.bound.unknowns]
    for graph in (original.bound, converted.bound):
        terms = [*(term for unknown in graph.unknowns for term in unknown.terms), *graph.evidence_terms]
        values = {unknown.variable: own for unknown, own in zip(graph.unknowns, drawn, strict=True)}
        logs.append(over_draws(log_density(terms)(), (), values, 20))
    same = bool(np.isfinite(logs[0]).all() and np.allclose(*logs, rtol=1e-12, atol=0))
    print(f"  converted: {'the same' if same else 'ANOTHER'} log density")
    return same


def main(options: argparse.Namespace, scratch: Path) -> None:
    cases = [c for c in find_cases(options.examples) if any(word in c.title for word in options.only)]
    tried, agreed, converted, ratios = 0, 0, 0, []
    for case in cases:
        print(case.title, flush=True)
        reference = run_jags(
            case, (options.keep or scratch) / "long" / case.title, WARMUP, LONG_DRAWS, options.seconds
        )
        if isinstance(reference, str):
            print(f"  JAGS does not run it: {reference}")
            continue
        tried += 1
        try:
            agreed += "agree" in options.parts and agree(case, reference, options.keep or scratch, options)
            converted += "convert" in options.parts and converts(case)
            ratios += [speed(case, options.keep or scratch, options)] if "speed" in options.parts else []
        except ppl.PplError as error:
            print(f"  FAILS: {error}")
    print(f"\nJAGS runs {tried} of {len(cases)}.")
    for part, number in (("agree", agreed), ("convert", converted)):
        if part in options.parts:
            print(f"{number} of them {part}.")
    if ratios:
        means = map(statistics.geometric_mean, zip(*ratios))
        print(
            "Geometric mean speed over {}: {:.2f}×, and {:.2f}× with compiling.".format(len(ratios), *means)
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("examples", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder in which JAGS's runs are kept, and found again")
    parser.add_argument("--only", nargs="+", default=[""], help="the cases whose titles hold one of these")
    parser.add_argument("--parts", nargs="+", default=["agree", "speed", "convert"])
    parser.add_argument("--seconds", type=float, default=8, help="the length of each long JAGS run")
    parser.add_argument("--thin", type=int, default=1, help="lengthens our runs for the comparison")
    parser.add_argument("--no-inits", action="store_true", help="ignore the examples' starting values here")
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
