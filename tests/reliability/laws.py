"""Priors and standard error laws, each as the text of the language and as mathematics of its own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

SCIPY = {
    "Normal": stats.norm,
    "Cauchy": stats.cauchy,
    "Laplace": stats.laplace,
    "Logistic": stats.logistic,
    "StudentT": stats.t,
    "HalfNormal": lambda sd: stats.halfnorm(0, sd),
    "HalfCauchy": lambda scale: stats.halfcauchy(0, scale),
    "Exponential": lambda rate: stats.expon(0, 1 / rate),
    "LogNormal": lambda mean, sd: stats.lognorm(sd, 0, np.exp(mean)),
    "Gamma": lambda shape, rate: stats.gamma(shape, 0, 1 / rate),
    "InverseGamma": lambda shape, scale: stats.invgamma(shape, 0, scale),
    "Beta": stats.beta,
    "Uniform": lambda lower, upper: stats.uniform(lower, upper - lower),
}
HEAVY_PRIORS = {"Cauchy", "HalfCauchy", "StudentT", "InverseGamma", "LogNormal"}


def short(x, digits=3):
    return float(f"{x:.{digits}g}")


class Prior:
    def __init__(self, family, *arguments):
        self.family, self.arguments = family, [short(own, 5) for own in arguments]
        self.scipy = SCIPY[family](*self.arguments)

    def __str__(self):
        return f"{self.family}({', '.join(f'{own:g}' for own in self.arguments)})"


@dataclass(frozen=True)
class Law:
    """Symmetric about 0, at scale 1. The formulas are written out, as SciPy's take several times as long."""

    opening: str
    scipy: object
    standard: Callable
    cdf: Callable

    def text(self, location, scale):
        return f"{self.opening}{location}, {scale})"

    def log(self, residual, scale):
        return self.standard(residual / scale) - np.log(scale)

    def draw(self, rng, count):
        """With no far outlier, for which a grid would need to reach further."""
        return np.clip(self.scipy.rvs(count, random_state=rng), -5, 5)


def _student_cdf(z):
    sine = z / np.sqrt(4 + z * z)
    return 0.5 + sine * (3 - sine * sine) / 4


NORMAL = Law("Normal(", stats.norm(), lambda z: -(z * z + np.log(2 * np.pi)) / 2, special.ndtr)
CAUCHY = Law(
    "Cauchy(", stats.cauchy(), lambda z: -np.log(np.pi * (1 + z * z)), lambda z: 0.5 + np.arctan(z) / np.pi
)
STUDENT = Law("StudentT(4, ", stats.t(4), lambda z: np.log(3 / 8) - 2.5 * np.log(1 + z * z / 4), _student_cdf)
LAPLACE = Law(
    "Laplace(",
    stats.laplace(),
    lambda z: -abs(z) - np.log(2),
    lambda z: 0.5 - np.sign(z) * np.expm1(-abs(z)) / 2,
)
LOGISTIC = Law(
    "Logistic(", stats.logistic(), lambda z: -abs(z) - 2 * np.log(1 + np.exp(-abs(z))), special.expit
)
HEAVY, NOT_NORMAL = (CAUCHY, STUDENT), (STUDENT, LAPLACE, LOGISTIC)


def convolution(first, second, ratio, fineness):
    """The log density of X + ratio × Y, as a table made by the trapezium rule on nodes around both peaks."""
    step = 0.04 / fineness
    sums = np.sinh(np.arange(0, 10, step))[:, None]
    around = np.sinh(np.arange(-12, 12, 2 * step)) * min(ratio, 1) / 2
    nodes = np.sort(np.hstack([around + 0 * sums, around + sums]))
    logs = first.log(nodes, 1) + second.log(sums - nodes, ratio)
    top = logs.max(1)
    table = top + np.log(np.trapezoid(np.exp(logs - top[:, None]), nodes))
    slopes = np.diff(table)

    def log_density(z):
        place = np.arcsinh(abs(z)) / step
        cell = np.minimum(place, len(slopes) - 1).astype(int)
        return table[cell] + (place - cell) * slopes[cell]

    return log_density


def poisson(y, log_rate):
    """Up to a constant, as is `binomial`."""
    return y * log_rate - np.exp(log_rate)


def binomial(y, n, logit):
    return y * logit - n * (np.maximum(logit, 0) + np.log(1 + np.exp(-abs(logit))))
