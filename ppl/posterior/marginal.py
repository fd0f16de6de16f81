"""The exact distributions of some numbers, side by side. Points and levels have the shape (any, element)."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ppl.algebra.expr import Floats, Ints
from ppl.distributions.distribution import bisect
from ppl.posterior.empirical import Empirical
from ppl.posterior.summary import HISTOGRAM_BINS, Summary

_MOST_LISTED = 6  # probabilities that are written out in a distribution's text


def number_text(value: float) -> str:
    """Six digits, or as many as reach the thousandths of a large number."""
    whole_digits = len(f"{abs(value):.0f}")
    return f"{value:.{6 if whole_digits < 5 else min(whole_digits + 3, 15)}g}"


def list_text(values: Any) -> str:
    shown = [number_text(value) for value in values[:_MOST_LISTED].tolist()]
    return f"[{', '.join(shown + ['…'] * (len(values) > _MOST_LISTED))}]"


def normal_scores(step: float, reach: float) -> tuple[Floats, Floats]:
    """Nodes z and weights for E f(X) = ∫ f(Q(Φ(z))) φ(z) dz. The trapezoid rule converges geometrically."""
    scores: Floats = np.linspace(-reach, reach, 2 * round(reach / step) + 1, dtype=np.float64)[:, None]
    weights = np.exp(-0.5 * scores**2)
    return scores, weights / weights.sum()


def least(function: Callable[[Floats], Floats], grid: Floats) -> Floats:
    """Where in each column a function is least: the best of an increasing grid, then ever finer ones."""
    for _ in range(14):
        values = function(grid)
        best = np.where(np.isnan(values), np.inf, values).argmin(axis=0)[None]
        around = np.take_along_axis(grid, np.clip(best + np.arange(-1, 2)[:, None], 0, len(grid) - 1), 0)
        grid = np.concatenate(
            [np.linspace(around[0], around[1], 5)[:-1], np.linspace(around[1], around[2], 5)]
        )
    return np.asarray(around[1])


class Marginal(ABC):
    size: int
    integer = False

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance, with NaN for one that does not exist."""

    @abstractmethod
    def tail(self, x: Floats, upper: bool = False) -> Floats:
        """P(X ≤ x), or P(X > x)."""

    @abstractmethod
    def density(self, x: Floats) -> Floats: ...

    @abstractmethod
    def take(self, elements: Ints) -> Marginal: ...

    def texts(self) -> Sequence[str | None]:
        return [None] * self.size

    def quantile(self, level: Floats, upper: bool = False) -> Floats:
        slack = 1e-13 * self.integer
        shape = (len(level), self.size)
        if upper:
            return bisect(lambda x: self.tail(x, True) <= level * (1 + slack), shape)
        return bisect(lambda x: self.tail(x) >= np.maximum(level * (1 - slack), 5e-324), shape)

    def at_scores(self, scores: Floats) -> Floats:
        """Q(Φ(z)) for increasing z, each from the tail that keeps its digits."""
        left, right = scores[scores[:, 0] <= 0], scores[scores[:, 0] > 0]
        return np.concatenate([self.quantile(special.ndtr(left)), self.quantile(special.ndtr(-right), True)])

    def mode(self) -> Floats:
        grid = self.at_scores(np.concatenate([[-30], np.linspace(-5, 5, 61), [30]])[:, None])
        heights = self.density(grid)
        level = np.nanmax(heights, axis=0) <= np.nanmin(heights, axis=0) * (1 + 1e-12)
        best = least(lambda x: -self.density(np.rint(x) if self.integer else x), grid)
        return np.where(level, np.nan, np.rint(best) if self.integer else best)

    def shortest_interval(self, mass: float) -> Floats:
        def ends(below: Floats) -> Floats:
            return np.stack([self.quantile(below), self.quantile(np.maximum(1 - mass - below, 0), True)])

        grid = np.linspace(np.zeros(self.size), np.full(self.size, 1 - mass), 17)
        return np.asarray(ends(least(lambda below: np.diff(ends(below), axis=0)[0], grid)[None])[:, 0])

    def histogram(self) -> Floats:
        low, first, third, high = self.quantile(np.array([[0.005], [0.25], [0.75], [0.995]]))
        low, high = (
            np.maximum(low, first - 3 * (third - first)),
            np.minimum(high, third + 3 * (third - first)),
        )
        masses = np.diff(self.tail(np.linspace(low, high, HISTOGRAM_BINS + 1)), axis=0).T
        return np.asarray(masses / masses.max(axis=1, keepdims=True))

    def summary(self, names: Sequence[str], interval: float, hdi: bool) -> Summary:
        summary, outside = Summary.blank(names, interval, hdi), (1 - interval) / 2
        with np.errstate(all="ignore"):
            summary.mean[:], variance = self.moments()
            summary.sd[:], summary.mode[:], summary.mcse[:] = np.sqrt(variance), self.mode(), 0
            levels = np.array([[outside], [0.5], [1 - outside]])
            summary.lower[:], summary.median[:], summary.upper[:] = self.quantile(levels)
            if hdi:
                summary.lower[:], summary.upper[:] = self.shortest_interval(interval)
            summary.histogram[:] = self.histogram()
        summary.distribution = list(self.texts())
        return summary

    def frozen(self, stats: Any) -> Any:
        """The first element's distribution, from the module `scipy.stats`."""
        mean, variance = (float(moment[0]) for moment in self.moments())

        def of_any_shape(function: Callable[[Floats], Floats]) -> Any:
            return staticmethod(lambda x: function(np.reshape(x, (-1, 1))).reshape(np.shape(x)))

        methods = {
            "_pmf" if self.integer else "_pdf": of_any_shape(self.density),
            "_cdf": of_any_shape(self.tail),
            "_sf": of_any_shape(functools.partial(self.tail, upper=True)),
            "_ppf": of_any_shape(self.quantile),
            "_stats": staticmethod(lambda: (mean, variance, None, None)),
        }
        base = stats.rv_discrete if self.integer else stats.rv_continuous
        lower, upper = self.ends()
        return type("posterior_gen", (base,), methods)(a=lower[0], b=upper[0], name="posterior", shapes="")()

    def ends(self) -> tuple[Floats, Floats]:
        """The bounds of the support."""
        return np.full(self.size, -np.inf), np.full(self.size, np.inf)


@dataclass
class Table(Marginal):
    """Finitely many values. They increase down each column."""

    values: Floats
    masses: Floats
    source: Marginal | None = None  # the family that the table was listed from

    def __post_init__(self) -> None:
        self.size, self.integer = self.values.shape[1], True
        self.masses = self.masses / self.masses.sum(axis=0)

    def mapped(self, function: Callable[[Floats], Floats]) -> Table:
        values = np.where(self.masses > 0, function(self.values), np.nan)
        values = np.where(self.masses > 0, values, np.fmin.reduce(values, axis=0))
        order = values.argsort(axis=0)
        return Table(np.take_along_axis(values, order, 0), np.take_along_axis(self.masses, order, 0))

    def moments(self) -> tuple[Floats, Floats]:
        mean = (self.values * self.masses).sum(axis=0)
        return mean, ((self.values - mean) ** 2 * self.masses).sum(axis=0)

    def tail(self, x: Floats, upper: bool = False) -> Floats:
        return np.array([(((self.values > row) == upper) * self.masses).sum(axis=0) for row in x])

    def density(self, x: Floats) -> Floats:
        return np.array([((self.values == row) * self.masses).sum(axis=0) for row in x])

    def quantile(self, level: Floats, upper: bool = False) -> Floats:
        running = self.masses.cumsum(axis=0)[:-1]
        wanted = (1 - level if upper else level) * (1 - 1e-13)
        return np.take_along_axis(self.values, np.array([(running < row).sum(axis=0) for row in wanted]), 0)

    def _empirical(self) -> Empirical:
        running = np.pad(self.masses.cumsum(axis=0), [(1, 0), (0, 0)])
        return Empirical(np.ascontiguousarray(self.values.T), np.ascontiguousarray(running.T))

    def mode(self) -> Floats:
        return self._empirical().modes(np.ones(self.size, bool))

    def shortest_interval(self, mass: float) -> Floats:
        return self._empirical().shortest_interval(mass)

    def histogram(self) -> Floats:
        empirical = self._empirical()
        return empirical.histograms(empirical.whole_rows())

    def take(self, elements: Ints) -> Table:
        return Table(
            self.values[:, elements], self.masses[:, elements], self.source and self.source.take(elements)
        )

    def texts(self) -> Sequence[str | None]:
        if self.source:
            return self.source.texts()
        if ((self.values == 0) | (self.values == 1)).all():
            return [f"Bernoulli({number_text(p)})" for p in self.moments()[0].tolist()]
        if (self.values == np.arange(1, len(self.values) + 1)[:, None]).all():
            return [f"Categorical({list_text(column)})" for column in self.masses.T]
        return super().texts()

    def frozen(self, stats: Any) -> Any:
        if self.source:
            return self.source.frozen(stats)
        values, places = np.unique(self.values[:, 0], return_inverse=True)
        return stats.rv_discrete(values=(values, np.bincount(places, self.masses[:, 0])))()
