"""A fit or a bootstrap, in words and tables, from the object that `--json` prints."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ppl.errors import printable
from ppl.report.columns import MAX_ROWS, cell, columns, matrix

_METHODS = {
    "mle": "maximum likelihood",
    "map": "posterior mode",
    "em": "EM",
    "mcem": "Monte Carlo EM",
    "anneal": "simulated annealing",
    "eb": "empirical Bayes",
}
_SMOOTHERS = {
    "empirical_bayes": "empirical Bayes",
    "contexts": "m_k ∝ contexts of k",
    "interpolation": "interpolation, one λ",
    "add_one": "add one",
}


def _tails(interval: float, prefix: str = "", label: str = "") -> dict[str, str]:
    tail = 50 * (1 - interval)
    return {f"{prefix}lower": f"{label}{tail:g}%", f"{prefix}upper": f"{100 - tail:g}%"}


def _with_infinities(variables: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """JSON has no infinity, so there it is null, with its sign in `status`."""
    signs = {"+infinite": "∞", "-infinite": "-∞"}
    return {
        name: row | {"estimate": signs.get(row.get("status", ""), row["estimate"])}
        for name, row in variables.items()
    }


def _method_lines(fit: dict[str, Any]) -> Iterator[str]:
    approximation = f", by {fit['approximate']}" if fit["approximate"] else ""
    how = ", in closed form" * fit["closed_form"] + approximation
    yield f"{_METHODS[fit['method']]} over {', '.join(fit['parameters'])}{how}"
    for way in dict.fromkeys(fit["latents"].values()):
        yield f"{way}: {', '.join(name for name, own in fit['latents'].items() if own == way)}"
    if "closed_form_steps" in fit:
        closed = fit["closed_form_steps"]
        numerical = [name for name in fit["parameters"] if name not in closed]
        steps = {"closed-form": closed, "numerical": numerical}
        yield "; ".join(f"{kind} M-step: {', '.join(names)}" for kind, names in steps.items() if names)
        noun = "iteration" + "s" * (fit["iterations"] != 1)
        yield f"{fit['iterations']:,} {noun}, from {fit['trace'][0]:.4f} to {fit['trace'][-1]:.4f}"
    if "draws" in fit:
        yield f"{fit['iterations']:,} iterations of {fit['draws']:,} draws"
    maxima = fit.get("restarts", [])
    if maxima[1:]:
        best = max(value for value in maxima if value is not None)
        reached = sum(value is not None and value > best - 0.01 for value in maxima)
        yield f"{reached} of {len(maxima)} restarts reached the best value"
    for key, words in (("log_likelihood", "log likelihood"), ("log_posterior", "log likelihood + log prior")):
        if fit[key] is not None:
            yield f"{words}: {fit[key]:z.4f}"


def _interval_lines(fit: dict[str, Any], credible: bool) -> Iterator[str]:
    share, basis = f"{100 * fit['interval']:g}%", f"estimate ± z × SE, by the {fit['errors']} information"
    if fit["prior"]:
        yield f"approximate credible interval ({basis}): the posterior taken as normal about its mode"
    else:
        yield f"confidence interval ({basis}): covers the true value in about {share} of data sets"
    if credible:
        yield f"credible interval: given these data and the prior, holds the value with probability {share}"


def _information(fit: dict[str, Any]) -> Iterator[str]:
    if fit["closed_forms"]:
        yield "\n".join(["Estimates", *(f"  {line}" for line in fit["closed_forms"])])
    information = fit["information"]
    for kind, title in (("observed", "Observed information, J"), ("expected", "Expected information, I")):
        formulas = [printable(f"  {line}") for line in information[f"{kind}_formulas"]]
        numbers = information[kind]
        if numbers is None:
            shown = printable(f"  none: {information[f'{kind}_note']}")
        else:
            shown = matrix(information["names"], numbers)
        yield "\n".join([title, *formulas, shown])


def _test(test: dict[str, Any]) -> str:
    kinds = (("Wald", "wald"), ("likelihood ratio", "likelihood_ratio"))
    rows = {name: {"statistic": test[key], "df": test["df"], "p": test[f"{key}_p"]} for name, key in kinds}
    note = "\nThe hypothesis is on a boundary, where the χ² does not hold." * test["on_boundary"]
    table = columns(rows, {"statistic": "χ²", "df": "df", "p": "p"})
    return f"Test of {printable(test['hypothesis'])}\n{table}{note}"


def _empirical_bayes(fit: dict[str, Any], most: int | None) -> Iterator[str]:
    posterior, weights = fit["posterior"] or {}, fit["shrinkage"]
    if posterior:
        rows = {name: row | {"shrinkage": weights.get(name)} for name, row in posterior.items()}
        headings = {"mean": "mean", "sd": "sd", **_tails(fit["interval"]), "shrinkage": "shrinkage"}
        yield f"The posterior, with the parameters held at their estimates\n{columns(rows, headings, most)}"
    if by_row := {name: {"weight": weight} for name, weight in weights.items() if name not in posterior}:
        yield f"The weight of the prior's mean\n{columns(by_row, {'weight': 'λ'}, most)}"
    if smoothing := fit["smoothing"]:
        rows = {_SMOOTHERS[name]: {"value": value} for name, value in smoothing["perplexity"].items()}
        yield (
            "Row j's mean is (N_jk + α₀ m_k) / (N_j + α₀) = λ_j m_k + (1 − λ_j) N_jk / N_j,\n"
            "where λ_j = α₀ / (N_j + α₀)\n"
            f"Perplexity on {smoothing['held_out']:,} held-out counts "
            f"(the one λ is {cell(smoothing['interpolation_weight'])}, by leave-one-out)\n"
            + columns(rows, {"value": "perplexity"})
        )


def fit_text(fit: dict[str, Any], most: int | None = MAX_ROWS, working: bool = False) -> str:
    variables = _with_infinities(fit["variables"])
    credible = any("credible_lower" in row for row in variables.values())
    headings = {
        "estimate": "estimate",
        "se": "SE",
        **_tails(fit["interval"], label=("normal " if fit["prior"] else "confidence ") * credible),
        **_tails(fit["interval"], "credible_", "credible "),
        "p_value": "Wald p",
        "mcse": "MCSE",
        "status": "",
    }
    lines = [*_method_lines(fit)]
    has_intervals = credible or any(row["se"] for row in variables.values())
    lines += _interval_lines(fit, credible) if has_intervals else []
    parts = [columns(variables, headings, most), "\n".join(map(printable, lines))]
    parts += _empirical_bayes(fit, most) if fit["method"] == "eb" else []
    for name, table in fit.get("responsibilities", {}).items():
        if table and not isinstance(table[0], float | None) and not isinstance(table[0][0], list):
            rows = {
                f"{name}[{n}]": {state: p and round(p, 4) for state, p in zip(fit["states"][name], row)}
                for n, row in enumerate(table, 1)
            }
            parts.append("Responsibilities\n" + columns(rows, {key: key for key in rows[f"{name}[1]"]}, most))
    parts += _information(fit) if working else []
    return "\n\n".join([*parts, _test(fit["test"])] if fit.get("test") else parts)


def bootstrap_text(result: dict[str, Any], most: int | None = MAX_ROWS) -> str:
    interval = result["interval"]
    tails = _tails(interval, label="percentile ") | _tails(interval, "bca_", "BCa ")
    headings = {"estimate": "estimate", "se": "SE", "bias": "bias", **tails}
    headings |= {"bagged": "bagged", "bumped": "bumped"}
    lines = [
        f"{_METHODS[result['method']]} over {', '.join(result['parameters'])}",
        f"{result['resamples']:,} resamples {result['scheme']}, seed {result['seed']}",
        f"confidence intervals: they cover the true value in about {100 * interval:g}% of data sets",
    ]
    if bump := result["bumping"]:
        which = f"resample {bump['resample']:,}" if bump["resample"] else "the original fit"
        objectives = f"{bump['objective']:.4f} on the data, against {bump['original']:.4f}"
        lines.append(f"bumping keeps {which}: {objectives}")
    estimates = columns(_with_infinities(result["variables"]), headings, most)
    return estimates + "\n\n" + "\n".join(map(printable, lines))
