"""A model being written twice: as text with data for ppl, and as axes and a likelihood for the grid."""

import numpy as np
from scipy import stats

from tests.reliability.grid import Continuous, Discrete, Marginal
from tests.reliability.laws import HEAVY_PRIORS, NORMAL, NOT_NORMAL, Prior, convolution, short


class Draft:
    """A template states its unknowns in order, and returns the log likelihood as a function of them."""

    def __init__(self, rng, wide, fineness):
        self.rng, self.wide, self.fineness = rng, wide, fineness
        self.unit = short(10 ** rng.uniform(-3, 3), 2)
        self.origin = short(self.unit * self.pick(0, 0, 1, 10, 100) * rng.normal(), 2)
        self.lines, self.data, self.axes, self.priors = [], {}, [], {}
        self.quantities = {}  # an expression of the model -> its marginal, as a function of the grid
        self.light = (
            set()
        )  # those whose prior has light tails, so that the posterior has a mean and a variance

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, low, high):
        return short(np.exp(self.rng.uniform(np.log(low), np.log(high))), 2)

    def size(self, low, high):
        return int(self.rng.integers(10, 51) if self.wide else self.rng.integers(low, high + 1))

    def say(self, *lines):
        self.lines += lines

    def give(self, name, values, unit=None):
        """Data, rounded to about a thousandth of their unit."""
        values = np.asarray(values)
        if unit:
            values = values.round(3 - int(np.floor(np.log10(unit))))
        self.data[name] = values.tolist()
        return values

    def location_prior(self, centre, width):
        family = self.pick("Normal", "Normal", "Normal", "Cauchy", "Laplace", "Uniform")
        if family == "Uniform":
            return Prior(family, centre - 3 * width, centre + 3 * width)
        return Prior(family, centre, width)

    def scale_prior(self, size):
        return self.pick(
            Prior("HalfNormal", 2 * size),
            Prior("HalfCauchy", size),
            Prior("Exponential", short(1 / size)),
            Prior("LogNormal", short(np.log(size)), 1),
            Prior("Gamma", 2, short(1 / size)),
            Prior("Uniform", 0, 10 * size),
        )

    def ask(self, expression, function, light=False):
        self.quantities[expression] = lambda grid: grid.marginal(function)
        if light:
            self.light.add(expression)

    def axis(self, axis, name=None, light=False):
        """An unknown of the grid alone. It is asked about if it has a name."""
        place = len(self.axes)
        self.axes.append(axis)
        if name:
            self.ask(name, lambda *points: points[place], light)

    def unknown(self, name, prior, **grid):
        self.say(f"{name} ~ {prior}")
        self.priors[name] = prior
        self.axis(Continuous(prior.scipy, **grid), name, prior.family not in HEAVY_PRIORS)

    def switch(self, name, text, values, probabilities):
        self.say(f"{name} ~ {text}")
        self.axis(Discrete(np.array(values), np.array(probabilities)), name)

    def observe(self, mean, true, scale, laws=(NORMAL, NORMAL, *NOT_NORMAL)):
        """y is `mean` plus noise of a known scale. Returns the log likelihood as a function of that mean.

        In a wide model each y is an inexact reading of a latent value, which the truth convolves away.
        """
        law, scale, count = self.pick(*laws), short(scale), len(true)
        true = true + scale * law.draw(self.rng, count)
        if not self.wide:
            y = self.give("y", true, scale)
            self.say(f"y ~ {law.text(mean, scale)}")
            return lambda mean: law.log(y - mean, scale)
        reading, error = self.pick(*NOT_NORMAL), short(scale * self.between(0.3, 1.5))
        y = self.give("y", true + error * reading.draw(self.rng, count), scale)
        self.say(f"actual[1:{count}] ~ {law.text(mean, scale)}", f"y ~ {reading.text('actual', error)}")
        log_density = convolution(law, reading, error / scale, self.fineness)
        return lambda mean: log_density((y - mean) / scale)

    def effects(self, name, law, log_likelihood, centre, width, parameters=lambda *points: points):
        """Integrates out group effects, whose location and scale are `parameters` of the unknowns.

        Each cell of an effect has its exact prior mass, so that a scale near 0 is as accurate as any.
        """
        steps = np.linspace(-1, 1, 2 * int(210 * self.fineness) + 1) * (5 + self.fineness)
        nodes = centre + width * np.sinh(steps)
        # The first effect is asked about, so half of the nodes move to where its own data put it.
        peak = nodes[log_likelihood(nodes[:, None])[:, 0].argmax()]
        rank = steps + np.arcsinh((nodes - peak) / width)
        nodes = np.interp(np.linspace(rank[0], rank[-1], len(nodes)), rank, nodes)
        values, edges = nodes[1::2], nodes[::2]
        logs = log_likelihood(values[:, None])
        likelihood = np.exp(logs - logs.max(0))

        def masses(*points):
            location, scale = parameters(*points)
            return np.maximum(np.diff(law.cdf((edges[1:-1] - location) / scale), prepend=0, append=1), 0)

        def first(grid):
            prior = masses(*(own[..., None] for own in grid.points)).reshape(grid.masses.size, -1)
            weights = grid.masses.ravel() / np.maximum(prior @ likelihood[:, 0], 1e-300)
            return Marginal(values, np.diff(edges), weights @ prior * likelihood[:, 0])

        self.quantities[f"{name}[1]"] = first
        return lambda *points: np.log(masses(*points) @ likelihood)


def rotate(d):
    """Makes the first unknown with a normal prior one direction among many coefficients.

    b ~ Normal(0, I) and Q is orthogonal, so the elements of Q b are independent. The new data see only the other
    directions, and the unknown keeps its posterior. A model with no normal prior is given `attach` instead.
    """
    name = next((name for name, prior in d.priors.items() if prior.family == "Normal"), None)
    if name is None:
        return attach(d)
    count, (mean, sd) = int(d.rng.integers(10, 51)), d.priors[name].arguments
    rotation = stats.ortho_group.rvs(count, random_state=d.rng)
    d.give("contrast", rotation[0])
    d.give("design", rotation[1:])
    d.lines[d.lines.index(f"{name} ~ {d.priors[name]}")] = f"{name} = {mean} + {sd} * dot(contrast, coef)"
    effect = d.rng.normal(size=count - 1)
    outcome, seen = d.pick(
        ("Poisson(exp(1 + design @ coef))", d.rng.poisson(np.exp(1 + effect))),
        ("Binomial(12, inv_logit(design @ coef))", d.rng.binomial(12, 1 / (1 + np.exp(-effect)))),
        ("Logistic(design @ coef, 0.3)", d.rng.logistic(effect, 0.3).round(3)),
    )
    d.give("seen", seen)
    return d.say(f"coef[1:{count}] ~ Normal(0, 1)", f"seen ~ {outcome}")


def attach(d):
    """Lets the first unknown shift many others or, if it is positive, scale them.

    The new data see only the standardised values, so the unknown keeps its posterior.
    """
    name, prior = next(iter(d.priors.items()))
    count, law, reading = int(d.rng.integers(10, 51)), d.pick(*NOT_NORMAL), d.pick(*NOT_NORMAL)
    if prior.scipy.support()[0] == 0:
        text, standard = law.text(0, name), f"part / {name}"
    else:
        spread = short((prior.scipy.ppf(0.75) - prior.scipy.ppf(0.25)) * d.between(0.03, 0.3))
        text, standard = law.text(name, spread), f"(part - {name}) / {spread}"
    d.give("seen", law.draw(d.rng, count) + reading.draw(d.rng, count), 1)
    d.say(f"part[1:{count}] ~ {text}", f"seen ~ {reading.text(standard, 1)}")
