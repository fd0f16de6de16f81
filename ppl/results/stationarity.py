"""Two classic looks at each chain: its autocorrelation, and Geweke's (1992) comparison of its two ends."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.errors import PplError
from ppl.io.plain import plain
from ppl.ir.expr import Floats
from ppl.model.graph import Quantity
from ppl.results.result import Result

FIRST, LAST = 0.1, 0.5
LAGS = (1, 5, 10, 50)
MIN_DRAWS = 100


def _autocovariances(draws: Floats, lags: int) -> Floats:
    length = draws.shape[1]
    spectrum = np.fft.rfft(draws - draws.mean(axis=1, keepdims=True), 2 * length, axis=1)
    return np.asarray(np.fft.irfft(abs(spectrum) ** 2, axis=1)[:, : lags + 1] / length)


def autocorrelation(draws: Floats, lags: int) -> Floats:
    """Of (chain, draw, …), as (chain, lag, …) from lag 0. A chain that never moves has none."""
    covariances = _autocovariances(draws - draws[:, :1], lags)
    with np.errstate(invalid="ignore"):
        return np.asarray(covariances / covariances[:, :1])


def _variance_of_mean(draws: Floats) -> Floats:
    """The spectral density at zero over n, from the autoregression that AIC chooses (by Levinson's recursion)."""
    length = draws.shape[1]
    covariances = np.moveaxis(_autocovariances(draws, min(length // 3, int(10 * np.log10(length)))), 1, 0)
    noise, weights = covariances[0], covariances[:0]
    best, density = length * np.log(noise), noise
    for order in range(1, len(covariances)):
        last = (covariances[order] - (weights * covariances[order - 1 : 0 : -1]).sum(axis=0)) / noise
        weights, noise = np.concatenate([weights - last * weights[::-1], last[None]]), noise * (1 - last**2)
        criterion = length * np.log(noise) + 2 * order
        density = np.where(criterion < best, noise / (1 - weights.sum(axis=0)) ** 2, density)
        best = np.fmin(best, criterion)
    return np.asarray(density / length)


def geweke(draws: Floats) -> Floats:
    """For each chain, the mean of the first 10% less that of the last 50%, in standard errors."""
    length, draws = draws.shape[1], draws - draws[:, :1]
    first, last = draws[:, : round(FIRST * length)], draws[:, length - round(LAST * length) :]
    with np.errstate(all="ignore"):
        gap = first.mean(axis=1) - last.mean(axis=1)
        return np.asarray(gap / np.sqrt(_variance_of_mean(first) + _variance_of_mean(last)))


def check_chains(result: Result, fewest: int = MIN_DRAWS) -> None:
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
        geweke(draws),
        autocorrelation(draws, max(LAGS)).mean(axis=0),
    )
    return {
        name: plain(
            {"geweke": scores[:, n], "autocorrelation": {str(lag): correlations[lag, n] for lag in LAGS}}
        )
        for n, name in enumerate(names)
    }
