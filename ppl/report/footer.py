"""The lines under a table: how the run was done, and how it went."""

from __future__ import annotations

from typing import Any

from ppl.errors import printable
from ppl.report.plan import METHOD_NAMES
from ppl.results.result import Result


def footer(result: Result) -> list[str]:
    by_method: dict[str, list[str]] = {}
    for step in result.steps:
        by_method.setdefault(METHOD_NAMES.get(step["method"], step["method"]), []).extend(step["variables"])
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
            f"log evidence: {evidence.log:.4f}"
            + (f" ± {evidence.error:.2g}" if evidence.error else "")
            + (f" ({evidence.note})" if evidence.note else "")
        )
    elif not result.plan.sampled or result.log_weights is not None:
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
        "stages": "{} stages",
        "modes": "modes: {}",
        "nodes": "{:,} nodes",
        "relative_error": "relative error under {:.1g}",
        "action": "{}",
        "grid_cells": "{:,} cells",
        "envelope": "envelope M = {:.4g}",
        "acceptance_rate": "acceptance rate {:.0%}",
        "weight_ess": "weight ESS {:,.0f}",
        "pareto_k": "Pareto k {:.2f}",
    }
    return ", ".join(form.format(figures[key]) for key, form in shown.items() if figures.get(key) is not None)
