"""`ppl run`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from ppl.api.guard import fraction
from ppl.api.posterior import check_format
from ppl.cli import options, output
from ppl.errors import printable
from ppl.explain.plan import METHOD_NAMES
from ppl.posterior.files import check_writable
from ppl.posterior.result import Result
from ppl.posterior.table import table


def run(
    model: options.ModelFile,
    data: options.DataFiles = None,
    values: options.Values = None,
    query: options.Queries = None,
    method: options.Method = "auto",
    chains: options.Chains = 4,
    draws: options.Draws = 1000,
    warmup: options.Warmup = 1000,
    thin: options.Thin = 1,
    seed: options.Seed = None,
    threads: options.Threads = None,
    proposal: options.Proposal = None,
    target_accept: options.TargetAccept = 0.8,
    without: options.Without = None,
    interval: options.Interval = 0.95,
    hdi: options.Hdi = False,
    every_row: Annotated[bool, typer.Option("--all", help="Show every element of long plates.")] = False,
    as_json: options.Json = False,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Save the draws as CSV.")] = None,
) -> None:
    """Find a model's posterior."""
    fraction("interval", interval)
    if out is not None:
        check_format(out)
        check_writable(out)
    with output.progress() as progress:
        posterior = options.load_model(model, data, values).run(
            method,
            chains=chains,
            draws=draws,
            warmup=warmup,
            thin=thin,
            seed=seed,
            threads=threads,
            query=query or (),
            proposal=proposal,
            target_accept=target_accept,
            without=without or (),
            progress=progress,
        )
    if as_json:
        output.show_json(posterior.to_dict(interval, hdi))
    else:
        summary = posterior.summary(interval, hdi)
        output.show(
            *[table(summary, None if every_row else 10), ""] * bool(len(summary)), *_footer(posterior._result)
        )
    output.warn(posterior.warnings)
    if out is not None:
        posterior.save(out)


def _footer(result: Result) -> list[str]:
    by_method: dict[str, list[str]] = {}
    for step in result.plan.steps:
        by_method.setdefault(METHOD_NAMES[step.method], []).extend(step.names)
    lines = [f"{method}: {_some(list(dict.fromkeys(names)))}" for method, names in by_method.items()]
    lines += filter(None, map(_diagnosis, result.diagnostics))
    if not result.exact:
        each = result.draws.count // result.chains
        lines.append(
            f"{result.chains} × {each:,} draws in {result.seconds['sample']:.2g} s, seed {result.seed}"
        )
    evidence = result.evidence
    if evidence.log is not None:
        lines.append(
            f"log evidence: {evidence.log:.4f}" + (f" ± {evidence.error:.2g}" if evidence.error else "")
        )
    elif not result.plan.problems or result.log_weights is not None:
        lines.append(f"no log evidence: {evidence.note}")
    return list(map(printable, lines))


def _some(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def _diagnosis(figures: dict[str, Any]) -> str:
    shown = {
        "elliptical_chains": "{} elliptical chains",
        "densities_per_draw": "{:.1f} densities a draw",
        "divergences": "{} divergences",
        "mean_tree_depth": "mean tree depth {:.1f}",
        "e_bfmi": "E-BFMI {:.2f}",
        "acceptance_rate": "acceptance rate {:.0%}",
        "weight_ess": "weight ESS {:,.0f}",
        "pareto_k": "Pareto k {:.2f}",
    }
    return ", ".join(form.format(figures[key]) for key, form in shown.items() if figures.get(key) is not None)
