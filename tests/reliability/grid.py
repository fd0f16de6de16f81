"""A posterior by brute force: the midpoint rule on a product grid, with nothing from ppl."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

NODES = {1: 1500, 2: 200, 3: 56}  # along each continuous axis, by how many there are
REACH = 9  # in normal scores of the prior
PILOT_POWERS = (0.01, 0.1, 0.5, 1)  # a flattened density shows the modes that fall between coarse nodes


@dataclass
class Continuous:
    """An unknown with a SciPy prior. The likelihood must be zero outside `lower` and `upper`."""

    prior: object
    nodes: int | None = None
    lower: float = -np.inf
    upper: float = np.inf

    def at(self, score):
        """The value whose normal score under the prior, cut to the bounds, is `score`."""
        below, above = self.prior.cdf(self.lower), self.prior.sf(self.upper)
        tail = (1 - below - above) * special.ndtr(-abs(score))
        values = np.where(score < 0, self.prior.ppf(below + tail), self.prior.isf(above + tail))
        least, most = self.prior.support()
        return np.clip(values, least + 1e-100, most)  # a far quantile of a scale rounds to 0


@dataclass
class Discrete:
    values: np.ndarray
    probabilities: np.ndarray


class Marginal:
    """Each mass is spread evenly over its width, which is 0 for an atom."""

    def __init__(self, values, widths, masses):
        values, widths, masses = (own.ravel() for own in np.broadcast_arrays(values, widths, masses))
        kept = np.flatnonzero(masses > 1e-14 * masses.sum())
        kept = kept[np.argsort(values[kept])]
        self.values, self.widths, self.masses = values[kept], widths[kept], masses[kept] / masses[kept].sum()

    def above(self, cut):
        share = np.clip((self.values - cut) / np.maximum(self.widths, 1e-300) + 0.5, 0, 1)
        return float(self.masses @ np.where(self.widths > 0, share, self.values > cut))

    def quantile(self, level):
        return self.values[np.searchsorted(np.cumsum(self.masses), level)]

    def moments(self):
        """The mean, the sd and the kurtosis."""
        mean = self.masses @ self.values
        variance, fourth = (self.masses @ (self.values - mean) ** power for power in (2, 4))
        return float(mean), float(np.sqrt(variance)), float(fourth / variance**2)


def respace(edges, density, count):
    """Edges of `count` cells, which are dense where `density` is. A tenth of them go where the old ones were."""
    share = ndimage.maximum_filter1d(density, 3) * np.diff(edges)
    share = ndimage.gaussian_filter1d(share / share.sum(), 1) + 0.1 / len(share)
    total = np.concatenate([[0], np.cumsum(share)])
    return np.interp(np.linspace(0, total[-1], count + 1), total, edges)


class Grid:
    """`log_likelihood` takes an array for each axis, and gives terms to sum along one more, last axis."""

    def __init__(self, axes, log_likelihood, fineness=1):
        self.axes, self.log_likelihood = axes, log_likelihood
        smooth = [k for k, axis in enumerate(axes) if isinstance(axis, Continuous)]
        counts = {k: int(fineness * (axes[k].nodes or NODES[len(smooth)])) for k in smooth}
        self.edges = {
            k: np.sinh(np.linspace(-1, 1, int(0.6 * counts[k])) * np.arcsinh(REACH)) for k in smooth
        }
        for power in PILOT_POWERS:
            self._weigh(power)
            for k, edges in self.edges.items():
                density = np.sqrt(self._summed_to(self.points[k]).ravel() / np.diff(edges))
                self.edges[k] = respace(edges, density, counts[k] if power == 1 else int(0.6 * counts[k]))
        self._weigh(1)

    def _weigh(self, power):
        points, log_prior, volume = [], 0, 1
        for k, axis in enumerate(self.axes):
            shape = [-1 if other == k else 1 for other in range(len(self.axes))]
            if k in self.edges:
                edges = self.edges[k]
                score = ((edges[1:] + edges[:-1]) / 2).reshape(shape)
                points.append(axis.at(score))
                log_prior, volume = log_prior - score**2 / 2, volume * np.diff(edges).reshape(shape)
            else:
                points.append(np.reshape(axis.values, shape))
                log_prior = log_prior + np.log(axis.probabilities).reshape(shape)
        with np.errstate(divide="ignore", over="ignore"):
            log = log_prior + self.log_likelihood(*(own[..., None] for own in points)).sum(-1)
        masses = np.exp(power * (log - log.max())) * volume
        assert np.isfinite(masses).all()
        self.points, self.masses = points, masses / masses.sum()

    def _summed_to(self, values):
        return self.masses.sum(tuple(k for k, size in enumerate(values.shape) if size == 1), keepdims=True)

    def marginal(self, function):
        """Of a function of the unknowns."""
        values = np.asarray(function(*self.points), float)
        steps = [np.gradient(values, axis=k) for k in self.edges if values.shape[k] > 1]
        return Marginal(values, np.sqrt(sum(step**2 for step in steps)), self._summed_to(values))
