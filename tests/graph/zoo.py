"""Small models that between them use the whole language, each with its log density written in SciPy.

A reference names the data and the random variables that it needs, and computes the rest itself.
"""

# ruff: noqa: E501, E741

import functools
import inspect
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

import ppl
from ppl.infer.optimise.density import Density
from ppl.ir.evaluate import Evaluator
from ppl.model.graph import log_density

NA, INF = np.nan, np.inf
X = np.array([-1.2, 0.3, 0.8, 1.9, -0.4])
Y = np.array([-0.7, 0.9, 1.1, 2.4, 0.2])
COUNTS, FLIPS = np.array([0, 3, 1, 4, 0]), np.array([0, 1, 1, 1, 0])
TIMES = np.array([0.4, 2.0, 1.3, 2.0, 0.1])
DESIGN = np.array([[1, 0.5], [1, -1.0], [1, 2.0], [1, 0.1], [1, -0.3]])
COV = np.array([[2.0, 0.6], [0.6, 1.0]])
PAIRS = np.array([[0.3, 1.0], [-1.1, 0.2], [0.9, 1.7]])
GROUP, SIDE = np.array([1, 3, 2, 3, 1]), np.array([2, 1, 1, 2, 2])
TOWN = ["b", "c", "a", "c", "b"]
TOWN_AT = np.array([1, 2, 0, 2, 1])
SHARED = {
    "x": X,
    "y": Y,
    "counts": COUNTS,
    "flips": FLIPS,
    "times": TIMES,
    "X": DESIGN,
    "S": COV,
    "pairs": PAIRS,
    "g": GROUP,
    "h": SIDE,
    "town": TOWN,
}


def total(frozen, x):
    return np.sum(frozen.logpmf(x) if hasattr(frozen, "logpmf") else frozen.logpdf(x))


def normal(x, mean=0, sd=1):
    return np.sum(stats.norm.logpdf(x, mean, sd))


def gamma(x):
    """Every positive unknown here has the prior Gamma(4, 3)."""
    return np.sum(stats.gamma.logpdf(x, 4, scale=1 / 3))


def between(frozen, x, after, upto):
    return total(frozen, x) - np.sum(np.log(frozen.cdf(upto) - frozen.cdf(after)) + np.zeros(np.shape(x)))


def censored(frozen, x, lower=-INF, upper=INF):
    whole = hasattr(frozen.dist, "logpmf")
    inside = frozen.logpmf(x) if whole else frozen.logpdf(x)
    return np.where(x <= lower, frozen.logcdf(x), np.where(x >= upper, frozen.logsf(x - whole), inside)).sum()


def scan(first, step, inputs):
    return np.array(functools.reduce(lambda seen, item: [*seen, step(seen[-1], item)], inputs, [first]))


def garch(s, a):
    v = scan(s, lambda before, y: 0.2 + a * y**2 + 0.3 * before, Y[:-1])
    return gamma(s) + total(stats.beta(2, 3), a) + normal(Y, 0, np.sqrt(v))


def holt(a):
    level, trend, log = 0, 0.1, total(stats.beta(2, 2), a)
    for y in Y[1:]:
        log += normal(y, level + trend)
        new = level + trend + a * (y - level - trend)
        level, trend = new, 0.8 * trend + 0.2 * (new - level)
    return log


def hidden(z, m):
    z, moves = z.astype(int) - 1, np.array([[0.8, 0.2], [0.3, 0.7]])
    return np.log(0.5) + np.log(moves[z[:-1], z[1:]]).sum() + normal(m, [0, 1]) + normal(Y, m[z])


def ordinal(b, c):
    below = special.expit(np.r_[-INF, c, INF][:, None] - b * X)
    chances = below[GROUP, range(5)] - below[GROUP - 1, range(5)]
    return normal(b) + normal(c, 0, 2) + np.log(2) + np.log(chances).sum()


def lkj(R, s):
    """For order 2, (r + 1)/2 is Beta(η, η)."""
    cov = R * np.outer(s, s)
    return total(stats.beta(2, 2, -1, 2), R[0, 1]) + gamma(s) + total(mvn([0, 0], cov), PAIRS)


def pairs_of_two(s, r):
    m = np.array([[s + 1, r], [r, 2]])
    mean = np.linalg.inv(m + 0.3 * np.eye(2, k=1)) @ [1, 2] + np.linalg.cholesky(m) @ [1, -1]
    return gamma(s) + np.log(0.5) + normal(PAIRS, mean + np.diag(m) * np.linalg.slogdet(m)[1] / 4)


def mixed(weights, densities):
    return np.log(sum(w * d for w, d in zip(weights, densities)) / sum(weights)).sum()


mvn, pdf, pmf, expit = stats.multivariate_normal, stats.norm.pdf, stats.poisson.pmf, special.expit
M, S, P = "m ~ N(0, 1); ", "s ~ Gamma(4, 3); ", "p ~ Beta(2, 3); "


def beta(p):
    return total(stats.beta(2, 3), p)


# fmt: off
_MODELS = {
    # Parameterisations and short names
    "variance": (M + S + "y ~ Normal(var = s, mean = m)", lambda m, s: normal(m) + gamma(s) + normal(Y, m, s**0.5)),
    "precision": (M + S + "times ~ LogNormal(m, prec = s)",
        lambda m, s: normal(m) + gamma(s) + total(stats.lognorm(s**-0.5, scale=np.exp(m)), TIMES)),
    "scales": (S + "r ~ Exp(scale = 2); times ~ Gamma(r + 1, scale = s)",
        lambda r, s: gamma(s) + total(stats.expon(scale=2), r) + total(stats.gamma(r + 1, scale=s), TIMES)),
    "negative_binomial": (M + S + "counts ~ NegativeBinomial(s, mean = exp(m * x))",
        lambda m, s: normal(m) + gamma(s) + total(stats.nbinom(s, s / (s + np.exp(m * X))), COUNTS)),
    "geometric": (P + "counts ~ Geometric(p)", lambda p: beta(p) + total(stats.geom(p), COUNTS + 1)),
    "beta_binomial": (S + "counts ~ BetaBinomial(5, s, 2)", lambda s: gamma(s) + total(stats.betabinom(5, s, 2), COUNTS)),
    "heavy_tails": (M + S + "y ~ StudentT(s + 2, m, 0.7); x ~ Laplace(m, s)",
        lambda m, s: normal(m) + gamma(s) + total(stats.t(s + 2, m, 0.7), Y) + total(stats.laplace(m, s), X)),
    "inverse_gamma": ("v ~ IG(5, 4); w ~ ScaledInvChiSquared(9, 2); y ~ N(0, var = v + w)",
        lambda v, w: total(stats.invgamma(5, scale=4), v) + total(stats.invgamma(4.5, scale=9), w) + normal(Y, 0, (v + w)**0.5)),
    "moving_bounds": ("b ~ Pareto(3, 1); a ~ Unif(-1, b); times ~ Uniform(0, b)",
        lambda a, b: total(stats.pareto(3), b) + total(stats.uniform(-1, b + 1), a) + total(stats.uniform(0, b), TIMES)),
    "unknown_trials": (P + "n ~ Pois(7); counts ~ Bin(n, p)",
        lambda n, p: beta(p) + total(stats.poisson(7), n) + total(stats.binom(n, p), COUNTS)),
    # Links, operators and functions
    "logit": (M + "logit(p) = m * x; flips ~ Bern(p)", lambda m: normal(m) + total(stats.bernoulli(expit(m * X)), FLIPS)),
    "probit": (M + "for i in 1:5 { probit(p[i]) <- m * x[i]; flips[i] ~ Bern(p[i]) }",
        lambda m: normal(m) + total(stats.bernoulli(special.ndtr(m * X)), FLIPS)),
    "cloglog": (M + "cloglog(p) = m * x; log(r) = m + x; flips ~ Bern(p); counts ~ Pois(r)",
        lambda m: normal(m) + total(stats.bernoulli(1 - np.exp(-np.exp(m * X))), FLIPS) + total(stats.poisson(np.exp(m + X)), COUNTS)),
    "precedence": (M + "y ~ N(-m^2 / 4 + 2^-x**2 * m - 1 - m / 2 / 3 + (not x > 0 or x >= 1 and g != 2), 1)",
        lambda m: normal(m) + normal(Y, -m**2 / 4 + 2**-X**2 * m - 1 - m / 6 + ((X <= 0) | (X >= 1) & (GROUP != 2)))),
    "elementary": (M + S + "y ~ N(log1p(s) - expm1(m / 3) + log10(s) + sin(m * x) * cos(s) + tan(tanh(m)), pow(s, m / 4) + abs(m - x))",
        lambda m, s: normal(m) + gamma(s) + normal(Y, np.log1p(s) - np.expm1(m / 3) + np.log10(s) + np.sin(m * X) * np.cos(s) + np.tan(np.tanh(m)), s**(m / 4) + abs(m - X))),
    "inverse_links": (P + "y ~ N(logit(p) + probit(p) * x + cloglog(p) + lgamma(p + 1), 3)",
        lambda p: beta(p) + normal(Y, special.logit(p) + special.ndtri(p) * X + np.log(-np.log(1 - p)) + special.gammaln(p + 1), 3)),
    "rounding": (M + "y ~ N(floor(m) + ceil(m * x) / 2 + round(m) / 3 + min(m, x) - max(m, 0), 2)",
        lambda m: normal(m) + normal(Y, np.floor(m) + np.ceil(m * X) / 2 + np.round(m) / 3 + np.minimum(m, X) - max(m, 0), 2)),
    "reductions": ("b[1:3] ~ N(0, 1); y ~ N(mean(b) + prod(b) / 4 + max(b) * x - min(b) + logsumexp(b) / 2, 1 + sd(b) + var(b))",
        lambda b: normal(b) + normal(Y, b.mean() + b.prod() / 4 + b.max() * X - b.min() + special.logsumexp(b) / 2, 1 + b.std(ddof=1) + b.var(ddof=1))),
    "centred": ("b[1:3] ~ N(0, 1); c = b - mean(b); y ~ N(c[g] + (x - mean(x)) / sd(x), 1)",
        lambda b: normal(b) + normal(Y, (b - b.mean())[GROUP - 1] + stats.zscore(X, ddof=1))),
    "softmax": ("B[1:2, 1:3] ~ N(0, 1); g ~ Cat(softmax(X @ B))",
        lambda B: normal(B) + special.log_softmax(DESIGN @ B, axis=1)[range(5), GROUP - 1].sum()),
    "cumsum": (S + "e[1:5] ~ N(0, 1); y ~ N(s * cumsum(e), 1)", lambda e, s: gamma(s) + normal(e) + normal(Y, s * e.cumsum())),
    "products": ("b[1:2] ~ N(0, 1); y ~ N(X @ b + dot(b, S @ b) / 9, 1); pairs ~ N(transpose(X) @ X @ b / 5, 2)",
        lambda b: normal(b) + normal(Y, DESIGN @ b + b @ COV @ b / 9) + normal(PAIRS, DESIGN.T @ DESIGN @ b / 5, 2)),
    "matrix_functions": (S + "r ~ Unif(-1, 1); A = [[s + 1, r], [r, 2]]\n"
        "pairs ~ N(inverse(A + [[0, 0.3], [0, 0]]) @ [1, 2] + cholesky(A) @ [1, -1] + diag(A) * logdet(A) / 4, 1)", pairs_of_two),
    "unchosen_branch": (M + "y ~ N(ifelse(m > 0, sqrt(m), log(1 - m)) + ifelse(x > 0, log(x) * m, 0), 1)",
        lambda m: normal(m) + normal(Y, (m**0.5 if m > 0 else np.log(1 - m)) + np.where(X > 0, np.log(abs(X)) * m, 0))),
    "factor": (M + "factor -abs(m - x); for i in 1:2 { factor m * i }", lambda m: normal(m) - abs(m - X).sum() + 3 * m),
    "invalid_region": ("s ~ N(0.5, 1); y ~ N(0, s)", lambda s: normal(s, 0.5) + normal(Y, 0, s)),
    "invalid_chance": ("p ~ N(0.5, 0.5); flips ~ Bern(p * p + 0.1)", lambda p: normal(p, 0.5, 0.5) + total(stats.bernoulli(p * p + 0.1), FLIPS)),
    # Zeros in the data, at which the chain rule meets 0 × ∞
    "zero_dose": (S + "k ~ Gamma(4, 3); y ~ N(counts^s / (k + counts^s) + (counts / k)^s / 9 + exp(-s / counts), 2)",
        lambda s, k: gamma([s, k]) + normal(Y, COUNTS**s / (k + COUNTS**s) + (COUNTS / k)**s / 9 + np.exp(-s / COUNTS), 2)),
    "log_dose": (S + "k ~ Gamma(4, 3); flips ~ Bern(inv_logit(s * log(counts / k)))",
        lambda s, k: gamma([s, k]) + total(stats.bernoulli(expit(s * np.log(COUNTS / k))), FLIPS)),
    "zero_distance": ("l[1:2] ~ Gamma(4, 3); for i in 1:5 { y[i] ~ N(sqrt(sum(((X[i, :] - X[1, :]) / l)^2)) + max(l[1] * x[i], 0)^0.5, 2) }",
        lambda l: gamma(l) + normal(Y, np.linalg.norm((DESIGN - DESIGN[0]) / l, axis=1) + np.maximum(l[0] * X, 0)**0.5, 2)),
    "zero_mean": (M + S + "counts ~ NegativeBinomial(s, mean = flips * exp(m))",
        lambda m, s: normal(m) + gamma(s) + total(stats.nbinom(s, s / (s + FLIPS * np.exp(m))), COUNTS)),
    "zero_by_latent": (M + "z[1:5] ~ Bern(0.7); counts ~ NegativeBinomial(2, mean = z * exp(m))",
        lambda m, z: normal(m) + total(stats.bernoulli(0.7), z) + total(stats.nbinom(2, 2 / (2 + z * np.exp(m))), COUNTS)),
    "zero_chance": (S + M + "flips ~ Bern(1 - exp(-s * counts * exp(m)))", lambda s, m: gamma(s) + normal(m) + total(stats.bernoulli(1 - np.exp(-s * COUNTS * np.exp(m))), FLIPS)),
    "delayed_entry": (S + "k ~ Gamma(4, 3); times ~ Truncated(Weibull(k, s), lower = 0.3 * flips, upper = 3)",
        lambda k, s: gamma([k, s]) + total(law := stats.weibull_min(k, scale=s), TIMES) - np.log(law.sf(0.3 * FLIPS) - law.sf(3)).sum()),
    # Indices, plates and labels
    "paired": ("A[1:3, 1:2] ~ N(0, 1); y ~ N(A[g, h], 1)", lambda A: normal(A) + normal(Y, A[GROUP - 1, SIDE - 1])),
    "crossed": ("A[1:4, 1:3] ~ N(0, 1); pairs ~ N(A[2:4, 1:2] + A[[1, 1, 2], 2:3] * 0.5 + A[4, [3, 1]], 1)",
        lambda A: normal(A) + normal(PAIRS, A[1:, :2] + A[[0, 0, 1], 1:] * 0.5 + A[3, [2, 0]])),
    "rows": ("b[1:2] ~ N(0, 1); for i in 1:length(y) { y[i] ~ N(dot(X[i, :], b), 1) }", lambda b: normal(b) + normal(Y, DESIGN @ b)),
    "text_labels": (S + 'a[levels(town)] ~ N(0, s); y ~ N(a[town] + a["a"] * (town == "c"), 1)',
        lambda a, s: gamma(s) + normal(a, 0, s) + normal(Y, a[TOWN_AT] + a[0] * (TOWN_AT == 2))),
    "number_labels": ("for c in levels(counts) { a[c] ~ N(c, 1) }; y ~ N(a[counts], 1)",
        lambda a: normal(a, [0, 1, 3, 4]) + normal(Y, a[[0, 2, 1, 3, 0]])),
    "two_labels": ("a[levels(town), levels(flips)] ~ N(0, 1); y ~ N(a[town, flips], 1)", lambda a: normal(a) + normal(Y, a[TOWN_AT, FLIPS])),
    "labelled_draws": ("p[levels(town)] ~ Dir(2); town ~ Cat(p); z ~ Cat(p); a[levels(town)] ~ N(0, 1); y ~ N(a[z], 2)",
        lambda p, z, a: total(stats.dirichlet([2] * 3), p) + np.log(p[[*TOWN_AT, int(z) - 1]]).sum() + normal(a) + normal(Y, a[int(z) - 1], 2)),
    "number_draws": ("p[levels(counts)] ~ Dir(2); counts ~ Cat(p); z ~ Cat(p); y ~ N(z, 3)",
        lambda p, z: total(stats.dirichlet([2] * 4), p) + np.log(p[np.searchsorted([0, 1, 3, 4], [*COUNTS, z])]).sum() + normal(Y, z, 3)),
    "ragged": (M + "for i in 1:3 { a[i] ~ N(m, 1); for j in 1:n[i] { w[i, j] ~ N(a[i] * j, 1) } }; data { n = [2, 0, 1]; w = [[1, 2], [NA, NA], [3, NA]] }",
        lambda m, a: normal(m) + normal(a, m) + normal([1, 2, 3], a[[0, 0, 2]] * [1, 2, 1])),
    "offsets": ("a[1:2] ~ N(0, 1); for k in 1:2 { y[start[k]:start[k + 1] - 1] ~ N(a[k], 1) }; data { start = [1, 3, 6] }",
        lambda a: normal(a) + normal(Y, a[[0, 0, 1, 1, 1]])),
    "triangle": ("b[1:5] ~ N(0, 1); for i in 1:5 { y[i] ~ N(sum(b[1:i - 1]) + mean(b[i:5]) + max(x[1:i]), 1) }",
        lambda b: normal(b) + normal(Y, [b[:i].sum() + b[i:].mean() + X[: i + 1].max() for i in range(5)])),
    "empty": (M + "for i in 1:0 { e[i] ~ N(m, 1) }; u[1:0] ~ N(m, 1); y ~ N(m + sum(x[3:2]) + sum(u), prod(x[1:0]))", lambda m: normal(m) + normal(Y, m)),
    "computed_left": ("for k in 1:3 { a[order[k]] ~ N(k, 1) }; y ~ N(a[g], 1); data { order = [3, 1, 2] }",
        lambda a: normal(a, [2, 3, 1]) + normal(Y, a[GROUP - 1])),
    "corner": ("a[1] = 0; a[2] ~ N(0, 1); a[3] = -a[2] / 2; y ~ N(a[g], 1)",
        lambda a: normal(a[1]) + normal(Y, np.array([0, 1, -0.5])[GROUP - 1] * a[1])),
    "change_point": ("k ~ DiscreteUniform(1, 5); r[1:2] ~ Gamma(4, 3); for t in 1:5 { counts[t] ~ Pois(r[1 + (t > k)]) }",
        lambda k, r: np.log(0.2) + gamma(r) + total(stats.poisson(np.where(np.arange(1, 6) > k, r[1], r[0])), COUNTS)),
    "latent_range": (M + "k ~ DiscreteUniform(0, 4); y ~ N(m * sum(x[1:k]), 1)", lambda k, m: np.log(0.2) + normal(m) + normal(Y, m * X[: int(k)].sum())),
    "latent_index": ("w ~ Dir([2, 3]); m[1:2] ~ N([0, 1], 1); z[1:5] ~ Cat(w); y ~ N(m[z], 1)",
        lambda w, m, z: total(stats.dirichlet([2, 3]), w) + normal(m, [0, 1]) + np.log(w[z.astype(int) - 1]).sum() + normal(Y, m[z.astype(int) - 1])),
    "index_out_of_range": ("u ~ N(3, 2); y ~ N(x[ceil(u)], 2)",
        lambda u: normal(u, 3, 2) + (normal(Y, X[int(np.ceil(u)) - 1], 2) if 0 < u <= 5 else -INF)),
    "range_out_of_range": ("u ~ N(4, 2); y ~ N(sum(x[1:max(min(ceil(u), 7), 0)]), 2)",
        lambda u: normal(u, 4, 2) + (normal(Y, X[: max(int(np.ceil(u)), 0)].sum(), 2) if u <= 5 else -INF)),
    "baseline_label": ('a["b"] = 0; a["c"] ~ N(1, 1); a["a"] ~ N(0, 1); y ~ N(a[town], 1)',
        lambda a: normal(a[[0, 2]], [0, 1]) + normal(Y, (a * [1, 0, 1])[TOWN_AT])),
    "chosen_label": ('side = ifelse(x > 0, "up", "down"); a[levels(side)] ~ N(0, 1); y ~ N(a[side], 1)',
        lambda a: normal(a) + normal(Y, a[1 * (X > 0)])),
    "long_cumsum": (M + "for k in 1:2 { u[k, :] = cumsum(sin(m / 99 * k * (1:201))) / 99 }; pairs ~ N(transpose(u[:, [1, 90, 201]]), 1)",
        lambda m: normal(m) + normal(PAIRS, np.sin(m / 99 * np.outer(range(1, 202), [1, 2])).cumsum(axis=0)[[0, 89, 200]] / 99)),
    # Missing values
    "missing_input": (M + "u ~ N(m, 1); y ~ N(m * u, 1); data { u = [1, NA, 0.5, NA, 2] }", lambda m, u: normal(m) + normal(u, m) + normal(Y, m * u)),
    "missing_index": ("a[1:2] ~ N(0, 1); k ~ Cat([1, 3]); y ~ N(a[k], 1); data { k = [1, NA, 2, 2, NA] }",
        lambda a, k: normal(a) + np.log(np.where(k == 1, 0.25, 0.75)).sum() + normal(Y, a[k.astype(int) - 1])),
    "missing_element": ("m[1:2] ~ N(0, 1); v ~ MVN(m, S); data { v = [[1, NA], [NA, NA], [0.5, 2]] }", lambda m, v: normal(m) + total(mvn(m, COV), v)),
    # Recurrences
    "autoregression": (P + "u[1] ~ N(0, 1); for t in 2:5 { u[t] ~ N(p * u[t - 1], 0.5) }; counts ~ Pois(exp(u))",
        lambda p, u: beta(p) + normal(u[0]) + normal(u[1:], p * u[:-1], 0.5) + total(stats.poisson(np.exp(u)), COUNTS)),
    "sliced_walk": (S + "u[5] ~ N(0, 1); u[1:4] ~ N(u[2:5], s); y ~ N(u, 1)", lambda s, u: gamma(s) + normal(u[4]) + normal(u[:4], u[1:], s) + normal(Y, u)),
    "guarded_walk": ("for t in 1:5 { u[t] ~ N(ifelse(t > 1, u[t - 1], 0), 1) }; y ~ N(u, 1)", lambda u: normal(np.diff(u, prepend=0)) + normal(Y, u)),
    "observed_lags": (M + "for t in 2:5 { w[t] ~ N(m * w[t - 1], 1) }; data { w = [1, 0.4, NA, 0.7, -0.2] }", lambda m, w: normal(m) + normal(w[1:], m * w[:-1])),
    "garch": (S + "a ~ Beta(2, 3); v[1] = s; for t in 2:5 { v[t] = 0.2 + a * y[t - 1]^2 + 0.3 * v[t - 1] }; y ~ N(0, var = v)", garch),
    "holt": ("a ~ Beta(2, 2); l[1] = 0; b[1] = 0.1\nfor t in 2:5 { f[t] = l[t - 1] + b[t - 1]; y[t] ~ N(f[t], 1)\n"
        "l[t] = f[t] + a * (y[t] - f[t]); b[t] = 0.8 * b[t - 1] + 0.2 * (l[t] - l[t - 1]) }", holt),
    "vector_recurrence": (P + "u[1, 1:2] = [1, p]; for t in 2:3 { u[t, :] = p * S @ u[t - 1, :] }; pairs ~ N(u, 1)",
        lambda p: beta(p) + normal(PAIRS, scan([1, p], lambda u, _: p * COV @ u, range(2)))),
    "stick_breaking": ("v[1:2] ~ Beta(2, 3); w[1] = v[1]; w[2] = v[2] * (1 - w[1]); w[3] = 1 - sum(w[1:2]); g ~ Cat(w)",
        lambda v: beta(v) + np.log(np.array([v[0], v[1] * (1 - v[0]), np.prod(1 - v)])[GROUP - 1]).sum()),
    "hidden_chain": ("m[1:2] ~ N([0, 1], 1); z[1] ~ Cat([1, 1]); for t in 2:5 { z[t] ~ Cat(T[z[t - 1], :]) }; y ~ N(m[z], 1)\n"
        "data { T = [[0.8, 0.2], [0.3, 0.7]] }", hidden),
    # Vectors and matrices
    "multinomial": ("p ~ Dir([1, 2, 3]); c ~ Mult([4, 6], p); data { c = [[1, 0, 3], [2, 2, 2]] }",
        lambda p: total(stats.dirichlet([1, 2, 3]), p) + total(stats.multinomial([4, 6], p), [[1, 0, 3], [2, 2, 2]])),
    "latent_counts": ("c ~ Mult(4, [1, 2, 1]); y ~ N(c[g], 2)", lambda c: total(stats.multinomial(4, [0.25, 0.5, 0.25]), c) + normal(Y, c[GROUP - 1], 2)),
    "observed_simplex": ("a[1:3] ~ Gamma(4, 3); w ~ Dir(a); data { w = [[0.2, 0.3, 0.5], [0.1, 0.6, 0.3]] }",
        lambda a: gamma(a) + total(stats.dirichlet(a), np.transpose([[0.2, 0.3, 0.5], [0.1, 0.6, 0.3]]))),
    "wishart": ("m ~ MVN(0, prec = S); L ~ Wishart(5, S / 5); pairs ~ MVN(m, prec = L)",
        lambda m, L: total(mvn(cov=np.linalg.inv(COV)), m) + total(stats.wishart(5, COV / 5), L) + total(mvn(m, np.linalg.inv(L)), PAIRS)),
    "inverse_wishart": (S + "V ~ IW(8, 5 * s * identity(2)); pairs ~ MvStudentT(4, [0, s], V)",
        lambda s, V: gamma(s) + total(stats.invwishart(8, 5 * s * np.eye(2)), V) + total(stats.multivariate_t([0, s], V, 4), PAIRS)),
    "lkj": ("R[1:2, 1:2] ~ LKJ(2); s[1:2] ~ Gamma(4, 3); pairs ~ MVN(0, diag(s) @ R @ diag(s))", lkj),
    "varying_slopes": ("V ~ IW(8, 5 * S); for k in 1:3 { b[k, :] ~ MVN(0, V) }; y ~ N(b[g, 1] + b[g, 2] * x, 1)",
        lambda V, b: total(stats.invwishart(8, 5 * COV), V) + total(mvn(cov=V), b) + normal(Y, b[GROUP - 1, 0] + b[GROUP - 1, 1] * X)),
    "gaussian_process": (S + "for i in 1:5 { for j in 1:5 { K[i, j] = exp(-(x[i] - x[j])^2 / s) } }; y ~ MVN(0, K + 0.3 * identity(5))",
        lambda s: gamma(s) + total(mvn(cov=np.exp(-np.subtract.outer(X, X)**2 / s) + 0.3 * np.eye(5)), Y)),
    "ordinal": ("b ~ N(0, 1); c[1:2] ~ Ordered(N(0, 2)); g ~ OrderedLogistic(b * x, c)", ordinal),
    "ordered_positive": ("r[1:3] ~ Ordered(Gamma(4, 3)); counts ~ Pois(r[g])", lambda r: gamma(r) + np.log(6) + total(stats.poisson(r[GROUP - 1]), COUNTS)),
    "ordered_unlike": ("c ~ Ordered(N([1, 0], [1, 2]))", lambda c: normal(c, [1, 0], [1, 2])),
    "ordered_bounds": ("c ~ Ordered(Unif([0, 0.5], [1, 3])); y ~ N(c[h], 1)", lambda c: total(stats.uniform([0, 0.5], [1, 2.5]), c) + normal(Y, c[SIDE - 1])),
    # Combinators
    "truncated": (M + S + "y ~ Truncated(N(m, s), lower = -1, upper = [0, 1, Inf, 3, Inf])",
        lambda m, s: normal(m) + gamma(s) + between(stats.norm(m, s), Y, -1, [0, 1, INF, 3, INF])),
    "truncated_shape": (S + "times ~ Truncated(Gamma(s, 1), upper = 2)", lambda s: gamma(s) + between(stats.gamma(s), TIMES, 0, 2)),
    "truncated_counts": (S + "g ~ Truncated(Pois(s), lower = 1); counts ~ Truncated(Bin(9, s / (1 + s)), upper = 4.5)",
        lambda s: gamma(s) + between(stats.poisson(s), GROUP, 0, INF) + between(stats.binom(9, s / (1 + s)), COUNTS, -1, 4)),
    "truncated_by_latent": (M + "u ~ Truncated(Logistic(0, 1), lower = m); y ~ N(u, 2)", lambda m, u: normal(m) + between(stats.logistic(), u, m, INF) + normal(Y, u, 2)),
    "truncated_mixture": (P + "y ~ Truncated(Mixture([p, 1 - p], N([0, 2], 1)), lower = -1)",
        lambda p: beta(p) + mixed([p, 1 - p], [pdf(Y), pdf(Y, 2)]) - 5 * np.log(p * special.ndtr(1) + (1 - p) * special.ndtr(3))),
    "truncated_flat": ("b ~ Truncated(LogFlat(), 1, 9); u ~ Truncated(Flat(), lower = 0, upper = b); y ~ N(u, 2)",
        lambda b, u: total(stats.loguniform(1, 9), b) + total(stats.uniform(0, b), u) + normal(Y, u, 2)),
    "censored": (S + "k ~ Gamma(4, 3); times ~ Censored(Weibull(k, s), lower = 0.1, upper = 2)",
        lambda k, s: gamma([k, s]) + censored(stats.weibull_min(k, scale=s), TIMES, 0.1, 2)),
    "censored_counts": (S + "counts ~ Censored(Pois(s), upper = [9, 3, 1, 4, 9])", lambda s: gamma(s) + censored(stats.poisson(s), COUNTS, upper=[9, 3, 1, 4, 9])),
    "censored_truncated": (S + "times ~ Censored(Truncated(Exp(s), lower = 0.05), upper = 2)",
        lambda s: gamma(s) + censored(stats.expon(0.05, 1 / s), TIMES, upper=2)),
    "mixture": ("w ~ Dir([2, 2]); m[1:2] ~ Ordered(N(0, 1)); y ~ Mixture(w, N(m, [1, 2]))",
        lambda w, m: total(stats.dirichlet([2, 2]), w) + normal(m) + np.log(2) + mixed(w, [pdf(Y, m[0]), pdf(Y, m[1], 2)])),
    "zero_inflated": (S + P + "counts ~ Mixture([p, 1], [Pois(0), Pois(s * exp(x))])",
        lambda s, p: gamma(s) + beta(p) + mixed([p, 1], [COUNTS == 0, pmf(COUNTS, s * np.exp(X))])),
    "unlike_supports": (S + "y ~ Mixture([1, 2], [Gamma(s, 1), Cauchy(0, s)])",
        lambda s: gamma(s) + mixed([1, 2], [stats.gamma.pdf(Y, s), stats.cauchy.pdf(Y, 0, s)])),
    "mixture_prior": ("u ~ Mixture([1, 2], [HalfNormal(1), Unif(-1, 0.5)]); y ~ N(u, 2)",
        lambda u: mixed([1, 2], [stats.halfnorm.pdf(u), stats.uniform.pdf(u, -1, 1.5)]) + normal(Y, u, 2)),
    "mixture_of_vectors": (M + "pairs ~ Mixture([1, 3], MVN([[0, 0], [m, 1]], S))",
        lambda m: normal(m) + mixed([1, 3], [mvn([0, 0], COV).pdf(PAIRS), mvn([m, 1], COV).pdf(PAIRS)])),
    "invalid_component": ("r ~ N(0, 1); pairs ~ Mixture([1, 1], [MVN(0, S), MVN(0, [[1, r], [r, 1]])])",
        lambda r: normal(r) + mixed([1, 1], [mvn(cov=COV).pdf(PAIRS), mvn(cov=[[1, r], [r, 1]]).pdf(PAIRS)]) if abs(r) < 1 else -INF),
    "undefined_component": ("r ~ N(0.2, 1); y ~ Mixture([1, 1], [N(0, 1), N(sqrt(r), 1)])",
        lambda r: normal(r, 0.2) + mixed([1, 1], [stats.norm.pdf(Y), stats.norm.pdf(Y, np.sqrt(r))])),
    "improper": ("m ~ Flat(); s ~ LogFlat(); r ~ HalfFlat(); y ~ N(m, s); x ~ N(m, s); counts ~ Pois(r)",
        lambda m, s, r: -np.log(s) + normal([X, Y], m, s) + total(stats.poisson(r), COUNTS)),
}
# fmt: on


@dataclass(frozen=True)
class Case:
    name: str
    text: str
    reference: object

    @functools.cached_property
    def model(self):
        return ppl.compile(self.text, SHARED)

    @property
    def graph(self):
        return self.model.bound

    @property
    def terms(self):
        return [
            *(term for unknown in self.graph.unknowns for term in unknown.terms),
            *self.graph.evidence_terms,
        ]

    @functools.cached_property
    def native(self):
        return Density(self.graph.unknowns, self.terms, jacobian=False)

    def points(self, count):
        """Unconstrained points near one that is possible, less those whose whole numbers are out of bounds."""
        rng = np.random.default_rng(1)
        points = self.native.start(rng) + rng.normal(
            0, np.linspace(0, 1, count)[:, None], (count, self.native.size)
        )
        inside = [
            (x >= v.interval.lower) & (x <= v.interval.upper)
            for v, x in self.native.values(points).items()
            if v.integer
        ]
        return points[
            np.all([np.ones(count), *(each.reshape(count, -1).all(axis=1) for each in inside)], axis=0)
        ]

    def numpy(self, values):
        return _or_impossible(Evaluator(values)(log_density(self.terms)()))

    def scipy(self, values):
        at, names = Evaluator(values), inspect.signature(self.reference).parameters
        tensors = [self.graph.quantities[name].value for name in names]
        with np.errstate(all="ignore"):
            draws = zip(*(at(tensor.body, tensor.axes) for tensor in tensors))
            return _or_impossible(np.array([self.reference(*draw) for draw in draws]))


def _or_impossible(logs):
    return np.where(np.isnan(logs), -INF, logs)


CASES = [Case(name, *entry) for name, entry in _MODELS.items()]
