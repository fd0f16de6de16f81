"""The forms of model. Each draws its own sizes, priors and data, and returns its log likelihood."""

import numpy as np
from scipy import special

from tests.reliability.draft import attach, rotate
from tests.reliability.grid import Continuous, Discrete
from tests.reliability.laws import (
    CAUCHY,
    HEAVY,
    LAPLACE,
    NORMAL,
    NOT_NORMAL,
    STUDENT,
    Prior,
    binomial,
    poisson,
    short,
)

TEMPLATES = []  # (family, template, embedding), where None is the small model itself
WIDE = "wide"  # the template has 10 to 50 latent values of its own


def template(family, *embeddings):
    def register(function):
        TEMPLATES.extend((family, function, own) for own in (None, *embeddings))
        return function

    return register


def two_clusters(d, count, gap, share=0.5):
    return d.origin + d.unit * gap * np.where(np.arange(count) < share * count, -0.5, 0.5)


def predictor(d, count):
    return d.give("x", d.rng.normal(d.pick(0, 0, 1), 1, count), 1)


def mix(weight, first, second):
    return np.logaddexp(np.log(weight) + first, np.log1p(-weight) + second)


# Mixtures. Exchangeable components are asked only what does not depend on their labels.


@template("mixture")
def exchangeable_means(d):
    n, s, prior = d.size(8, 24), d.unit, Prior("Normal", d.origin, d.unit * d.between(4, 20))
    y = d.give("y", two_clusters(d, n, d.between(2, 9), d.between(0.3, 0.5)) + s * d.rng.normal(size=n), s)
    d.say(f"mu[1:2] ~ {prior}")
    summed = [f"y ~ Mixture([0.5, 0.5], Normal(mu, {s}))"]
    d.say(*d.pick(summed, [f"z[1:{n}] ~ Categorical([0.5, 0.5])", f"y ~ Normal(mu[z], {s})"]))
    d.axes += [Continuous(prior.scipy)] * 2
    d.ask("min(mu)", np.minimum, light=True)
    d.ask("max(mu)", np.maximum, light=True)
    return lambda a, b: mix(0.5, NORMAL.log(y - a, s), NORMAL.log(y - b, s))


@template("mixture")
def exchangeable_rates(d):
    n, low = d.size(8, 16), d.between(1, 8)
    prior = Prior("Gamma", 2, short(0.5 / low))
    y = d.give("y", d.rng.poisson(low * np.where(np.arange(n) % 3, 1, d.between(2.5, 6))))
    d.say(f"rate[1:2] ~ {prior}", "w ~ Dirichlet([2, 2])", "y ~ Mixture(w, Poisson(rate))")
    d.axes += [Continuous(prior.scipy, 64)] * 2 + [Continuous(Prior("Beta", 2, 2).scipy, 24)]
    d.ask("min(rate)", lambda a, b, w: np.minimum(a, b), light=True)
    d.ask("max(rate)", lambda a, b, w: np.maximum(a, b), light=True)
    return lambda a, b, w: mix(w, poisson(y, np.log(a)), poisson(y, np.log(b)))


@template("mixture", rotate, attach)
def unequal_weights(d):
    n, s, w = d.size(8, 24), d.unit, d.between(0.3, 0.45)
    y = d.give("y", two_clusters(d, n, d.between(4, 10), d.between(0.4, 0.5)) + s * d.rng.normal(size=n), s)
    for name in ("minor", "major"):
        d.unknown(name, Prior("Normal", d.origin, s * d.between(5, 15)))
    d.say(f"y ~ Mixture([{w}, 1 - {w}], Normal([minor, major], {s}))")
    return lambda a, b: mix(w, NORMAL.log(y - a, s), NORMAL.log(y - b, s))


@template("mixture", rotate)
def signal_in_clutter(d):
    n, s = d.size(8, 24), d.unit
    clutter = Prior("Normal", d.origin, 10 * s)
    y = two_clusters(d, n, d.between(6, 16)) + s * d.rng.normal(size=n) * np.where(np.arange(n) % 3, 1, 8)
    y = d.give("y", y, s)
    d.unknown("mu", Prior("Normal", d.origin, s * d.between(8, 30)))
    d.unknown("w", Prior("Beta", d.pick(1, 2), d.pick(1, 3)))
    d.say(f"y ~ Mixture([w, 1 - w], [Normal(mu, {s}), {clutter}])")
    return lambda mu, w: mix(w, NORMAL.log(y - mu, s), clutter.scipy.logpdf(y))


@template("mixture")
def zero_inflated(d):
    n, rate = d.size(10, 30), d.between(0.4, 5)
    y = d.give("y", d.rng.poisson(rate, n) * (d.rng.random(n) < 0.6))
    d.unknown("psi", Prior("Beta", 1, 1))
    d.unknown("rate", d.scale_prior(rate))
    d.say("y ~ Mixture([psi, 1 - psi], [Poisson(rate), Exactly(0)])")
    return lambda psi, rate: np.log(psi * np.exp(poisson(y, np.log(rate))) + (1 - psi) * (y == 0))


# Heavy tails, with data that conflict.


@template("heavy-tails", WIDE, rotate)
def conflicting_readings(d):
    n, gap = d.size(2, 8) // 2 * 2, d.between(8, 60)
    d.unknown(
        "mu", Prior("Normal", d.origin + d.unit * gap * d.rng.normal() / 3, d.unit * gap * d.between(0.7, 5))
    )
    return d.observe("mu", two_clusters(d, n, gap), d.unit, [CAUCHY] if d.wide else HEAVY)


@template("heavy-tails", attach)
def prior_against_data(d):
    d.unknown("mu", d.pick(Prior("Cauchy", d.origin, d.unit / 5), Prior("StudentT", 3, d.origin, d.unit)))
    return d.observe("mu", np.full(d.size(1, 2), d.origin + d.unit * d.between(8, 50)), d.unit, HEAVY)


@template("heavy-tails", WIDE)
def two_lines(d):
    n, s = d.size(6, 14), d.unit
    x, slope = predictor(d, n), s * d.between(4, 15)
    d.unknown("a", d.location_prior(d.origin, 20 * s), nodes=110)
    d.unknown("b", d.location_prior(0, 20 * s))
    fit = d.observe("a + b * x", d.origin + slope * x * (-1) ** np.arange(n), s, HEAVY)
    return lambda a, b: fit(a + b * x)


@template("heavy-tails")
def unknown_spread(d):
    n, s, law = d.size(4, 10), d.unit, d.pick(*HEAVY)
    y = d.give("y", two_clusters(d, n, d.between(6, 30)) + s * d.rng.normal(size=n), s)
    d.unknown("mu", d.location_prior(d.origin, 30 * s))
    d.unknown("sigma", d.scale_prior(s))
    d.say(f"y ~ {law.text('mu', 'sigma')}")
    return lambda mu, sigma: law.log(y - mu, sigma)


# Funnels, and the hierarchies that have none because their groups say much.

HYPER = {"nodes": 76}


def measured_groups(d, law, reading, spread):
    n, s = d.size(4, 9), d.unit
    se = d.give("se", s * d.rng.uniform(0.7, 1.6, n), s)
    y = d.give("y", d.origin + s * spread * law.draw(d.rng, n) + se * reading.draw(d.rng, n), s)
    d.unknown("mu", d.location_prior(d.origin, s * d.between(5, 30)), **HYPER)
    d.unknown("tau", d.scale_prior(s * max(spread, 1)), **HYPER)
    d.say(f"theta[1:{n}] ~ {law.text('mu', 'tau')}", f"y ~ {reading.text('theta', 'se')}")
    return d.effects(
        "theta", law, lambda theta: reading.log(y - theta, se), np.median(y), s * max(spread, 0.7)
    )


def counted_groups(d, law, spread, exposure):
    n, level = d.size(4, 9), short(-np.log(d.unit))
    t = d.give("exposure", d.unit * exposure * d.rng.uniform(0.5, 2, n), d.unit)
    y = d.give("y", d.rng.poisson(t * np.exp(level + spread * law.draw(d.rng, n))))
    d.unknown("mu", Prior("Normal", d.pick(0, level), d.between(4, 10)), **HYPER)
    d.unknown("tau", d.scale_prior(0.5), **HYPER)
    d.say(
        f"for j in 1:{n} {{",
        f"  u[j] ~ {law.text('mu', 'tau')}",
        "  y[j] ~ Poisson(exposure[j] * exp(u[j]))",
        "}",
    )
    return d.effects("u", law, lambda u: poisson(y, u + np.log(t)), np.median(np.log((y + 0.5) / t)), 0.3)


def trial_groups(d, law, spread, trials, centred):
    n, level = d.size(4, 9), d.rng.normal(0, 0.7)
    size = d.give("n", d.rng.integers(trials, 2 * trials, n))
    y = d.give("y", d.rng.binomial(size, special.expit(level + spread * law.draw(d.rng, n))))
    d.unknown("mu", Prior("Normal", 0, d.between(1.5, 5)), **HYPER)
    d.unknown("tau", d.scale_prior(1), **HYPER)
    raw = [f"raw[1:{n}] ~ {law.text(0, 1)}", "alpha = mu + tau * raw"]
    d.say(
        *([f"alpha[1:{n}] ~ {law.text('mu', 'tau')}"] if centred else raw),
        "y ~ Binomial(n, inv_logit(alpha))",
    )
    return d.effects("alpha", law, lambda alpha: binomial(y, size, alpha), level, 0.5)


@template("funnel", WIDE)
def similar_studies(d):
    law, reading = d.pick(*NOT_NORMAL, CAUCHY), d.pick(NORMAL, STUDENT)
    return measured_groups(d, law, reading, d.between(0.05, 0.6))


@template("funnel", WIDE)
def similar_counts(d):
    return counted_groups(d, d.pick(NORMAL, *NOT_NORMAL), d.between(0.02, 0.25), d.between(1, 6))


@template("funnel", WIDE)
def similar_trials(d):
    return trial_groups(d, d.pick(NORMAL, *NOT_NORMAL), d.between(0.03, 0.4), 5, centred=True)


@template("funnel", WIDE)
def log_variance(d):
    n, law, s = d.size(2, 6), d.pick(NORMAL, LAPLACE, STUDENT), d.unit
    reading = d.pick(*NOT_NORMAL)
    y = d.give("y", s * reading.draw(d.rng, n), s)
    d.unknown("v", Prior("Normal", short(2 * np.log(s)), d.between(2, 4)), nodes=300)
    d.say(f"x[1:{n}] ~ {law.text(0, 'exp(v / 2)')}", f"y ~ {reading.text('x', s)}")
    return d.effects("x", law, lambda x: reading.log(y - x, s), 0, s / 8, lambda v: (0, np.exp(v / 2)))


@template("funnel", attach)
def two_readings(d):
    s, n = d.unit, d.size(2, 3)
    y = d.give("y", d.origin + s * d.between(0.03, 0.5) * (np.arange(n) + d.rng.random(n) / 2), s / 10)
    d.unknown("sigma", d.scale_prior(3 * s))
    d.unknown("mu", d.location_prior(d.origin, 10 * s), nodes=400)
    d.say("y ~ Normal(mu, sigma)")
    return lambda sigma, mu: NORMAL.log(y - mu, sigma)


# Periodic terms.


@template("periodic", WIDE, attach)
def frequency(d):
    n, span, height = d.size(6, 20), d.between(0.01, 1000), short(d.unit * d.between(1, 3))
    t, top = d.give("t", np.sort(d.rng.uniform(0, span, n)), span), d.between(20, 80) / span
    d.unknown("omega", Prior("Uniform", 0, short(top)), nodes=4000)
    true = d.origin + height * np.sin(top * d.rng.uniform(0.1, 0.9) * t)
    fit = d.observe(f"{d.origin} + {height} * sin(omega * t)", true, d.unit)
    return lambda omega: fit(d.origin + height * np.sin(omega * t))


@template("periodic", WIDE, rotate)
def phase(d):
    n, s = d.size(8, 20), d.unit
    t = d.give("month", d.rng.integers(1, 13, n))
    d.unknown("phase", Prior("Normal", 0, d.between(2, 5)), nodes=600)
    d.unknown("height", d.scale_prior(2 * s), nodes=50)
    true = s * d.between(1.5, 4) * np.cos(0.5236 * t + d.rng.uniform(-3, 3))
    fit = d.observe("height * cos(0.5236 * month + phase)", true, s)
    return lambda phase, height: fit(height * np.cos(0.5236 * t + phase))


@template("periodic")
def cycle_of_counts(d):
    n, level = d.size(12, 30), d.rng.uniform(0.5, 2)
    t = d.give("day", np.sort(d.rng.choice(60, n, replace=False)))
    y = d.give("y", d.rng.poisson(np.exp(level + 0.6 * np.sin(6.283 * t / d.rng.uniform(6, 25)))))
    d.unknown("period", Prior("Uniform", 5, 30), nodes=800)
    d.unknown("level", Prior("Normal", 0, d.between(2, 10)), nodes=60)
    d.say("log(rate) = level + 0.6 * sin(6.283 * day / period)", "y ~ Poisson(rate)")
    return lambda period, level: poisson(y, level + 0.6 * np.sin(6.283 * t / period))


# Products of unknowns.


@template("product", WIDE, rotate)
def gain_times_slope(d):
    s, x = d.unit, predictor(d, d.size(3, 8))
    d.unknown("gain", Prior("Normal", d.pick(0, 0.2, 0.5), 1), nodes=180)
    d.unknown("slope", Prior("Normal", s * d.pick(0, 0.5), 2 * s), nodes=180)
    fit = d.observe("gain * slope * x", s * d.between(1, 4) * x, s * np.sqrt(x @ x) * d.between(0.25, 0.6))
    return lambda gain, slope: fit(gain * slope * x)


@template("product", WIDE, rotate)
def square(d):
    root = short(np.sqrt(d.unit))
    true = root * d.between(1.5, 6)
    d.unknown(
        "speed", Prior("Normal", short(true * d.rng.uniform(-0.7, 0.7)), short(true * d.between(0.8, 2)))
    )
    fit = d.observe("speed * speed", np.full(d.size(2, 10), true**2), d.unit)
    return lambda speed: fit(speed * speed)


@template("product", attach)
def rate_times_detection(d):
    rate = d.between(5, 60)
    y = d.give("y", d.rng.poisson(0.4 * rate, d.size(2, 6)))
    d.unknown(
        "abundance",
        d.pick(Prior("Gamma", 2, short(2 / rate)), Prior("LogNormal", short(np.log(rate)), 1)),
        nodes=400,
    )
    d.unknown("detection", Prior("Beta", 2, d.pick(2, 3)), nodes=400)
    d.say("y ~ Poisson(abundance * detection)")
    return lambda abundance, detection: poisson(y.sum(keepdims=True), np.log(len(y) * abundance * detection))


@template("product", WIDE)
def saturation(d):
    s, half = d.unit, d.between(0.01, 100)
    x = d.give("dose", half * d.rng.uniform(0.05, d.between(0.5, 4), d.size(5, 12)), half)
    d.unknown("top", d.scale_prior(8 * s))
    d.unknown("half", d.scale_prior(half))
    fit = d.observe("top * dose / (half + dose)", 8 * s * x / (half + x), s)
    return lambda top, half: fit(top * x / (half + x))


# Bounds that are latent.


@template("bound", attach, rotate)
def both_ends(d):
    s = d.unit
    y = d.give("y", d.origin + s * d.rng.uniform(-1, 1, d.size(3, 25)), s)
    d.unknown("low", Prior("Normal", d.origin - s, s * d.between(1, 10)), upper=y.min())
    d.unknown("high", Prior("Normal", d.origin + s, s * d.between(1, 10)), lower=y.max())
    d.say("y ~ Uniform(low, high)")
    return lambda low, high: -len(y) * np.log(high - low)


@template("bound", attach)
def pareto_minimum(d):
    y = d.give("y", d.unit * (1 + d.rng.pareto(d.between(1, 4), d.size(4, 25))), d.unit)
    d.unknown("least", d.scale_prior(d.unit), upper=y.min())
    d.unknown("shape", Prior("Gamma", 2, d.between(0.3, 1)))
    d.say("y ~ Pareto(shape, least)")
    return lambda least, shape: np.log(shape) + shape * np.log(least / y)


@template("bound")
def truncation_point(d):
    s = d.unit
    y = d.give("y", d.origin + s * abs(d.rng.normal(size=d.size(5, 20))), s)
    d.unknown("cut", d.location_prior(d.origin, 3 * s), upper=y.min())
    d.unknown("mu", Prior("Normal", d.origin, s * d.between(1, 4)))
    d.say(f"y ~ Truncated(Normal(mu, {s}), lower = cut)")
    return lambda cut, mu: NORMAL.log(y - mu, s) - special.log_ndtr((mu - cut) / s)


@template("bound", WIDE)
def blurred_ceiling(d):
    n, s, law = d.size(3, 8), d.unit, d.pick(*NOT_NORMAL)
    error = short(s * d.between(0.05, 0.3))
    y = d.give("y", s * d.rng.random(n) + error * law.draw(d.rng, n), s)
    d.unknown("top", Prior("Gamma", 3, short(2 / s)))
    d.say(f"size[1:{n}] ~ Uniform(0, top)", f"y ~ {law.text('size', error)}")
    return lambda top: np.log(np.maximum(law.cdf(y / error) - law.cdf((y - top) / error), 0) / top)


@template("bound")
def unknown_trials(d):
    true = int(d.between(10, 60))
    y, top = d.give("y", d.rng.binomial(true, d.between(0.2, 0.6), d.size(3, 8))), 4 * true
    values = np.arange(max(y.max(), 1), top + 1)
    d.switch("N", f"DiscreteUniform(1, {top})", values, np.ones(len(values)))
    d.unknown("p", Prior("Beta", 2, d.pick(2, 4)), nodes=400)
    d.say("y ~ Binomial(N, p)")
    return lambda n, p: np.log(special.binom(n, y)) + y * np.log(p) + special.xlog1py(n - y, -p)


# Discrete switches.


@template("switch", rotate)
def spike_and_slab_counts(d):
    x, share, level = predictor(d, d.size(10, 25)), d.pick(0.2, 0.5), d.rng.uniform(0, 2)
    y = d.give("y", d.rng.poisson(np.exp(level + x * d.between(2, 4) / np.sqrt(len(x) * np.exp(level)))))
    d.unknown("a", Prior("Normal", 0, d.between(2, 10)), nodes=180)
    d.unknown("b", Prior("Normal", 0, d.between(1, 30)), nodes=300)
    d.switch("keep", f"Bernoulli({share})", [0, 1], [1 - share, share])
    d.say("y ~ Poisson(exp(a + keep * b * x))")
    return lambda a, b, keep: poisson(y, a + keep * b * x)


@template("switch", WIDE)
def point_null(d):
    x, s = predictor(d, d.size(6, 20)), d.unit
    slab = Prior(d.pick("Normal", "Cauchy", "Laplace"), 0, s * d.between(1, 20))
    d.say(f"b ~ Mixture([0.5, 0.5], [Exactly(0), {slab}])")
    d.axes += [Continuous(slab.scipy), Discrete(np.array([0, 1]), np.ones(2))]
    d.ask("b", lambda b, keep: b * keep)
    d.ask("abs(b)", lambda b, keep: abs(b) * keep)
    fit = d.observe(f"{d.origin} + b * x", d.origin + s * x * d.between(2, 5) / np.sqrt(x @ x), s)
    return lambda b, keep: fit(d.origin + b * keep * x)


@template("switch", attach)
def change_in_rate(d):
    n, rate = d.size(10, 24), d.between(1, 10)
    t = d.give("t", np.arange(1, n + 1))
    y = d.give(
        "y", d.rng.poisson(rate * np.where((t > n / 3) & (t <= d.pick(n, 2 * n / 3)), d.between(1.5, 4), 1))
    )
    for name in ("before", "after"):
        d.unknown(name, d.scale_prior(2 * rate), nodes=110)
    d.switch("k", f"DiscreteUniform(1, {n - 1})", t[:-1], np.ones(n - 1))
    d.say("y ~ Poisson(ifelse(t <= k, before, after))")
    totals = np.cumsum(y)
    return lambda before, after, k: (
        totals[k - 1] * np.log(before)
        - k * before
        + (totals[-1] - totals[k - 1]) * np.log(after)
        - (n - k) * after
    )


@template("switch", WIDE)
def step_in_level(d):
    n, s = d.size(10, 30), d.unit
    t = d.give("t", np.arange(1, n + 1))
    d.unknown("jump", d.location_prior(0, s * d.between(3, 20)), nodes=300)
    d.switch("k", f"DiscreteUniform(1, {n - 1})", t[:-1], np.ones(n - 1))
    true = d.origin + s * d.between(1, 3) * (1 * (t > n / 3) - d.pick(0, 1.5) * (t > 2 * n / 3))
    fit = d.observe(f"{d.origin} + jump * (t > k)", true, s)
    return lambda jump, k: np.where(t > k, fit(d.origin + jump), fit(d.origin))


@template("switch", WIDE, rotate)
def choice_of_curve(d):
    s, x = d.unit, d.give("x", d.rng.uniform(2, 4, d.size(5, 15)), 1)
    d.unknown("b", Prior("Normal", 0, s * d.between(5, 30)))
    d.switch("form", "Categorical([1, 1, 1])", [1, 2, 3], np.ones(3))
    d.say("curve = ifelse(form == 1, log(x), ifelse(form == 2, x, x * x))")
    fit = d.observe("b * curve", s * x ** d.pick(1, 1.5) * d.between(2, 6) / np.sqrt(len(x)), s)
    return lambda b, form: fit(b * np.where(form == 1, np.log(x), np.where(form == 2, x, x * x)))


# Easy models, on which any alarm is false.


@template("easy")
def regression(d):
    s, x, law = d.unit, predictor(d, d.size(8, 16)), d.pick(NORMAL, *NOT_NORMAL)
    y = d.give("y", d.origin + s * (d.rng.normal() * x + law.draw(d.rng, len(x))), s)
    d.unknown("a", d.location_prior(d.origin, 10 * s))
    d.unknown("b", d.location_prior(0, 5 * s))
    d.unknown("sigma", d.scale_prior(s))
    d.say(f"y ~ {law.text('a + b * x', 'sigma')}")
    return lambda a, b, sigma: law.log(y - a - b * x, sigma)


@template("easy", rotate)
def logistic_regression(d):
    x = d.give("x", d.unit * d.rng.normal(d.pick(0, 2), 1, d.size(15, 40)), d.unit)
    y = d.give("y", d.rng.binomial(1, special.expit(d.rng.normal() * (x - x.mean()) / d.unit)))
    d.unknown("a", Prior("Normal", 0, d.between(2, 10)))
    d.unknown("b", Prior("Normal", 0, short(2.5 / d.unit)))
    d.say("logit(p) = a + b * x", "y ~ Bernoulli(p)")
    return lambda a, b: binomial(y, 1, a + b * x)


@template("easy")
def poisson_regression(d):
    x = predictor(d, d.size(8, 30))
    y = d.give("y", d.rng.poisson(np.exp(d.rng.uniform(0.5, 4) + d.rng.normal(0, 0.4) * x)))
    d.unknown("a", Prior("Normal", 0, d.between(3, 30)))
    d.unknown("b", Prior(d.pick("Normal", "Laplace"), 0, d.between(1, 10)))
    d.say(f"for i in 1:{len(x)} {{ y[i] ~ Poisson(exp(a + b * x[i])) }}")
    return lambda a, b: poisson(y, a + b * x)


@template("easy")
def lifetimes(d):
    limit = short(d.unit * d.between(1.2, 3))
    y = d.unit * (0.01 + d.rng.weibull(d.between(0.8, 3), d.size(10, 30)))
    y = d.give("y", np.minimum([short(own) for own in y], limit))
    d.unknown("shape", Prior("Uniform", 0.2, 10))
    d.unknown("scale", Prior("LogNormal", short(np.log(d.unit)), d.between(1, 2)))
    d.say(f"y ~ Censored(Weibull(shape, scale), upper = {limit})")
    return lambda shape, scale: (
        (y < limit) * (np.log(shape) + shape * np.log(y / scale)) - (y / scale) ** shape
    )


@template("easy", WIDE)
def distinct_studies(d):
    return measured_groups(d, d.pick(*NOT_NORMAL) if d.wide else NORMAL, NORMAL, d.between(2.5, 5))


@template("easy", WIDE)
def distinct_counts(d):
    return counted_groups(d, NORMAL, d.between(0.5, 0.8), d.between(15, 40))


@template("easy", WIDE)
def non_centred_trials(d):
    return trial_groups(d, d.pick(NORMAL, *NOT_NORMAL), d.between(0.4, 1), 12, centred=False)
