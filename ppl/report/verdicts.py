"""Checks, calibrations and comparisons as tables and sentences."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.errors import printable
from ppl.report.columns import aligned
from ppl.workflow import EVIDENCE_METHODS
from ppl.workflow.compare.comparison import ModelScores
from ppl.workflow.criticise.calibrate import LEVEL, MAX_RANK, Calibration
from ppl.workflow.criticise.checks import EXTREME, Replication, Statistic

Cells = list[list[str]]  # the first row is the heading

_BARS = " ▁▂▃▄▅▆▇█"
_LOO_NAMES = {"exact": "closed form", "psis": "PSIS", "importance": "importance sampling"}


def with_error(value: float | None, error: float | None, form: str = ".2f") -> str:
    if value is None:
        return ""
    return f"{value + 0.0:{form}}" + (f" ± {error:.2g}" if error and error > 1e-9 else "")


def replicated_range(statistic: Statistic) -> tuple[float, float]:
    low, high = np.nanquantile(statistic.replicated, [0.025, 0.975], method="inverted_cdf")
    return float(low), float(high)


def check_cells(criticism: Replication) -> Cells:
    cells = [["statistic", "observed", "replicated, 95%", "p-value", "MCSE", ""]]
    for own in criticism.statistics:
        low, high = replicated_range(own)
        side = "too high" if own.p_value < own.p_lower else "too low"
        figures = [f"{np.nanmean(own.observed):.4g}", f"{low:.4g} to {high:.4g}", f"{own.p_value:.3f}"]
        cells.append([own.name, *figures, f"{own.mcse:.2g}", f"{side} for the model" * own.extreme])
    return cells


def check_verdict(criticism: Replication) -> str:
    if extreme := [own.name for own in criticism.statistics if own.extreme]:
        where = ", ".join(extreme)
        return printable(f"The model fails the check: it seldom gives data like these in {where}.")
    return f"The model passes the check: no statistic is in the outer {EXTREME:.0%} of either tail."


def calibration_text(calibration: Calibration) -> str:
    cells = [["quantity", "ranks", "p-value", "adjusted", ""]]
    for own in calibration.quantities:
        counts = np.bincount(own.ranks * 10 // (MAX_RANK + 1), minlength=10)
        bars = "".join(_BARS[math.ceil(8 * count / counts.max())] for count in counts)
        cells.append([own.name, bars, f"{own.p_value:.2g}", f"{own.adjusted:.2g}", own.fault or ""])
    count = len(calibration.quantities[0].ranks)
    verdict = "passes: the ranks are uniform" if calibration.passed else "fails: some ranks are not uniform"
    return f"{aligned(cells, (0, 1, 4))}\n\nCalibration {verdict}, at the {LEVEL:.0%} level, in {count:,} simulations."


def _bayes_factor(row: dict[str, Any]) -> str:
    log = row["log_bayes_factor"]
    if log and abs(log) > 690:
        return f"10^{log / math.log(10):.0f}"
    return with_error(row["bayes_factor"], 0, ".4g")


def _loo_method(row: dict[str, Any]) -> str:
    refits = len(row["refitted"])
    method = str(_LOO_NAMES.get(row["loo_method"], row["loo_method"] or ""))
    return method + f", {refits} refitted" * bool(refits)


def _worst_k(row: dict[str, Any]) -> str:
    return with_error(max((k for k in row["pareto_k"] or () if k is not None), default=None), 0)


def _with_se(key: str) -> Callable[[dict[str, Any]], str]:
    return lambda row: with_error(row[key], 0) + (f" ({row[f'{key}_se']:.1f})" if row[f"{key}_se"] else "")


_FIGURES: dict[str, Callable[[dict[str, Any]], str]] = {
    "log evidence": lambda row: with_error(row["log_evidence"], row["log_evidence_error"], ".3f"),
    "  by": lambda row: EVIDENCE_METHODS[row["evidence_method"]] if row["log_evidence"] is not None else "",
    "Bayes factor": _bayes_factor,
    "probability": lambda row: with_error(row["probability"], row["probability_error"], ".3g"),
    "conditional log ML": lambda row: with_error(row["clml"], row["clml_error"], ".3f"),
    "ELPD (SE)": _with_se("elpd_loo"),
    "  from the best (SE)": _with_se("elpd_diff"),
    "  by ": _loo_method,
    "  Monte Carlo error": lambda row: with_error(row["elpd_loo_error"] or None, 0, ".2g"),
    "  highest Pareto k": _worst_k,
    "  effective parameters": lambda row: with_error(row["p_loo"] and round(row["p_loo"], 1), 0, ".1f"),
    "WAIC (SE)": _with_se("waic"),
    "AIC": lambda row: with_error(row["aic"], 0),
    "BIC": lambda row: with_error(row["bic"], 0),
    "  parameters": lambda row: with_error(row["parameter_count"], 0, ".0f"),
}


def comparison_text(contest: ModelScores) -> str:
    rows = contest.rows()
    cells = [[label, *map(cell, rows)] for label, cell in _FIGURES.items()]
    count = len(contest.units.names)
    against = f" Bayes factors are against {contest.titles[0]}." if contest.evidences[0] else ""
    direction = "Higher is better for evidence and ELPD, and lower for WAIC, AIC and BIC."
    lines = [f"{count:,} observation{'s' * (count != 1)}.{against}", direction]
    if ratio := contest.savage_dickey():
        keys = ("posterior_density", "prior_density", "bayes_factor")
        posterior, prior, factor = (with_error(ratio[key], 0, ".4g") for key in keys)
        quotient = f"posterior density {posterior} / prior density {prior} = {factor}"
        lines.append(f"Savage-Dickey, for the null: {quotient}.")
    table = aligned([["", *contest.titles], *(row for row in cells if any(row[1:]))])
    return "\n".join([table, "", *map(printable, lines)])
