"""Classic views of a run: each chain's stationarity, and the density of a transformed variable."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ppl.api.fit import plain
from ppl.errors import PplError, printable
from ppl.ir.expr import Floats, walk
from ppl.ir.tensor import Tensor
from ppl.model.model import Quantity
from ppl.report.columns import columns
from ppl.report.transformation import working
from ppl.results import stationarity
from ppl.results.marginal import Table
from ppl.results.result import Result

LAGS = (1, 5, 10, 50)
_LEVELS = np.array([[0.01], [0.1], [0.25], [0.5], [0.75], [0.9], [0.99]])


def check_chains(result: Result, fewest: int = stationarity.MIN_DRAWS) -> None:
    if result.log_weights is not None:
        raise PplError("unsuitable-method", "weighted draws are not a chain, so their order means nothing")
    if (length := result.draws.count // result.chains) < fewest:
        raise PplError(
            "too-few-draws", f"this needs {fewest:,} draws in each chain, and there are {length:,}"
        )


def chain_figures(result: Result, queries: list[Quantity]) -> dict[str, dict[str, Any]]:
    """For each row of the summary: Geweke's z in each chain, and the chains' mean autocorrelation at `LAGS`."""
    check_chains(result)
    names, draws = result.columns(queries)
    scores, correlations = (
        stationarity.geweke(draws),
        stationarity.autocorrelation(draws, max(LAGS)).mean(axis=0),
    )
    return {
        name: plain(
            {"geweke": scores[:, n], "autocorrelation": {str(lag): correlations[lag, n] for lag in LAGS}}
        )
        for n, name in enumerate(names)
    }


def chains_text(figures: dict[str, dict[str, Any]], most: int | None) -> str:
    rows = {
        name: {f"z {chain}": z and f"{z:.2f}" for chain, z in enumerate(own["geweke"], 1)}
        | {f"lag {lag}": value and f"{value:.2f}" for lag, value in own["autocorrelation"].items()}
        for name, own in figures.items()
    }
    title = "Geweke's z for each chain (its first 10% against its last 50%), and autocorrelations"
    return f"{title}\n" + columns(rows, {key: key for row in rows.values() for key in row}, most)


class Transformed:
    """The exact density of an invertible function of one variable. Call it for values; print it for the working."""

    def __init__(self, result: Result, quantity: Quantity) -> None:
        body = quantity.value.body
        reads = [node for node in walk(body) if node.op == "read" and not node.static]
        base = result.marginal(Tensor((), reads[0])) if len(reads) == 1 and not body.axes else None
        marginal = result.marginal(quantity.value) if base and not base.integer else None
        if base is None or marginal is None or isinstance(marginal, Table):
            cause = (
                f"`{quantity.name}` is not a smooth, invertible function of one number with an exact density"
            )
            raise PplError("not-exact", cause, fix="use `--query` for its draws and their summary")
        self._name, self._marginal, self._points = quantity.name, marginal, marginal.quantile(_LEVELS).ravel()
        lower, upper = (float(end[0]) for end in marginal.ends())
        sources = base.quantile(_LEVELS, getattr(marginal, "falling", False)).ravel()
        lines = working(body, reads[0], (lower, upper), self._points, sources)
        self.formulas = [
            f"{line.left and line.left.text} = {line.right.text}" + f", {line.note}" * bool(line.note)
            for line in lines
        ]
        self._base = base.texts()[0]

    def __call__(self, values: ArrayLike) -> Floats:
        points = np.asarray(values, dtype=np.float64).reshape(-1, 1)
        lowest, highest = (
            self._marginal.quantile(np.array([[1e-300]])),
            self._marginal.quantile(np.array([[1e-300]]), True),
        )
        with np.errstate(all="ignore"):
            found = np.where((points < lowest) | (points > highest), 0, self._marginal.density(points))
        return found.reshape(np.shape(values))[()]

    def to_dict(self) -> dict[str, Any]:
        figures = {"quantiles": _LEVELS.ravel(), "points": self._points, "density": self(self._points)}
        return {"formulas": self.formulas, "base": self._base, **plain(figures)}

    def __repr__(self) -> str:
        rows = {
            f"{100 * level:g}%": {"y": y, "p": float(self(y))}
            for level, y in zip(_LEVELS.ravel(), self._points.tolist())
        }
        lines = [
            f"The density of {self._name}" + f", from {self._base}" * bool(self._base),
            *(f"  {t}" for t in self.formulas),
        ]
        return "\n".join([*map(printable, lines), columns(rows, {"y": "value", "p": "density"})])
