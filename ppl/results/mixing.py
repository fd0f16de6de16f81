"""R-hat and effective sample size of many series at once.

The estimators are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), "Rank-normalization,
folding, and localization: an improved R-hat for assessing convergence of MCMC".
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ppl.ir.expr import Floats
from ppl.results.ranks import Singles

# Most series are done within a few lags, and one FFT costs as much as several hundred direct ones.
_DIRECT_LAGS = (16, 64, 256)


class Chains:
    """Series of order 1, shaped (element, chain, draw), with m ≥ 2 chains of n ≥ 2 draws.

    W is the mean variance within a chain, B/n the variance of the chains' means, and
    V = (n − 1)/n W + B/n. Single precision leaves an error far below the estimators' own noise.
    """

    def __init__(self, series: Singles | NDArray[np.bool_]) -> None:
        elements, self.chains, self.draws = series.shape
        # Zeros after each chain let one dot product sum a lag over all of an element's chains.
        self.padding = min(_DIRECT_LAGS[-1], self.draws)
        self.centred = np.zeros((elements, self.chains, self.draws + self.padding), dtype=np.float32)
        body = self.centred[:, :, : self.draws]
        # Measuring from the first draw gives a stuck chain a variance of exactly 0.
        first = series[:, :, :1].astype(np.float32)
        np.subtract(series, first, out=body)
        shift = np.vecdot(body, np.ones(self.draws, dtype=np.float32))[:, :, None] / np.float32(self.draws)
        body -= shift
        flat = self.centred.reshape(elements, -1)
        self.within: Floats = np.vecdot(flat, flat).astype(np.float64) / (self.chains * (self.draws - 1))
        between = (first.astype(np.float64) + shift).var(axis=(1, 2), ddof=1)
        self.pooled: Floats = self.within * (1 - 1 / self.draws) + between

    def r_hat(self) -> Floats:
        """√(V / W): infinite for chains stuck at different values, and NaN for a constant."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.sqrt(self.pooled / self.within)

    def ess(self) -> Floats:
        """mn / τ, where τ = 1 + 2 Σ ρₜ and ρₜ = 1 − (W − mean autocovariance at lag t) / V.

        τ is at least 1 / log₁₀(mn). A constant gives NaN.
        """
        time = np.full(len(self.pooled), np.nan)
        pending = np.flatnonzero(self.pooled > 0)
        all_lags = 2 * max(1, (self.draws - 1) // 2)
        for lags in (*(lags for lags in _DIRECT_LAGS if lags < all_lags), all_lags):
            if not pending.size:
                break
            covariance = self._lagged_products(pending, lags) / (self.chains * self.draws)
            correlation = 1 - (self.within[pending, None] - covariance) / self.pooled[pending, None]
            correlation[:, 0] = 1
            time[pending], finished = _autocorrelation_time(correlation)
            pending = pending[~finished]
        total = self.chains * self.draws
        return np.asarray(total / np.maximum(time, 1 / np.log10(total)))

    def _lagged_products(self, elements: NDArray[np.intp], lags: int) -> Singles:
        """Σ xᵢ xᵢ₊ₜ over all chains, for t below `lags`."""
        centred = self.centred if len(elements) == len(self.centred) else self.centred[elements]
        if lags <= self.padding:
            flat = centred.reshape(len(elements), -1)
            shifted = sliding_window_view(flat, flat.shape[1] - self.padding, axis=1)
            return np.asarray(np.vecdot(shifted[:, :lags], shifted[:, :1]))
        size = _fast_fft_size(2 * self.draws)
        spectrum = np.fft.rfft(centred[:, :, : self.draws], size)
        power = (spectrum.real**2 + spectrum.imag**2).sum(axis=1)
        return np.asarray(np.fft.irfft(power, size)[:, :lags], dtype=np.float32)


def _autocorrelation_time(correlation: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """τ by Geyer's initial monotone sequence, and whether that sequence ended within the lags given.

    The sums ρ₂ₖ + ρ₂ₖ₊₁ count while they are positive, each capped by the one before. The next even lag
    counts once if it is positive, which steadies the estimate for antithetic chains.
    """
    pairs = correlation[:, ::2] + correlation[:, 1::2]
    capped = np.minimum.accumulate(pairs, axis=1)
    counted = np.maximum(capped[:, :-1], 0)
    next_even = correlation[np.arange(len(pairs)), 2 * (counted > 0).sum(axis=1)]
    finished = capped[:, -1] <= 0
    return 2 * counted.sum(axis=1) - 1 + np.where(finished, np.maximum(next_even, 0), next_even), finished


def _fast_fft_size(least: int) -> int:
    return min(odd << ((least - 1) // odd).bit_length() for odd in (1, 3, 5, 9, 15, 25))
