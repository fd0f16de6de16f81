"""Each family's record against a `scipy.stats` distribution that is written out here."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from ppl.distributions import FAMILIES, continuous, discrete, multivariate
from ppl.distributions.combinators import Censored, Mixture, Ordered, Truncated
from ppl.distributions.distribution import FamilyDistribution
from ppl.distributions.family import Family, as_tensor
from ppl.ir.evaluate import Evaluator, known
from ppl.ir.expr import Axis, Data, const
from ppl.ir.tensor import whole

DRAWS, LEVELS = 4000, np.array([0.001, 0.1, 0.37, 0.5001, 0.9, 0.999])
RECORDS = FAMILIES | vars(continuous) | vars(multivariate)
S = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])


def listed(chances):
    return stats.rv_discrete(values=(np.arange(1, len(chances) + 1), chances))()


SCALARS = [
    ("Normal", (1.5, 0.7), stats.norm(1.5, 0.7)),
    ("LogNormal", (0.3, 0.4), stats.lognorm(0.4, scale=np.exp(0.3))),
    ("HalfNormal", (2.5,), stats.halfnorm(0, 2.5)),
    ("HalfCauchy", (2.5,), stats.halfcauchy(0, 2.5)),
    ("Cauchy", (-1, 2), stats.cauchy(-1, 2)),
    ("StudentT", (4.5, 1, 2), stats.t(4.5, 1, 2)),
    ("StudentT", (1.5, 1, 2), stats.t(1.5, 1, 2)),
    ("Laplace", (1, 2), stats.laplace(1, 2)),
    ("Logistic", (1, 2), stats.logistic(1, 2)),
    ("Gamma", (2.5, 4), stats.gamma(2.5, scale=0.25)),
    ("Gamma", (0.4, 4), stats.gamma(0.4, scale=0.25)),
    ("Exponential", (4,), stats.expon(scale=0.25)),
    ("InverseGamma", (3.5, 2), stats.invgamma(3.5, scale=2)),
    ("ChiSquared", (5,), stats.chi2(5)),
    ("ScaledInvChiSquared", (7, 3), stats.invgamma(3.5, scale=10.5)),
    ("Beta", (2.5, 4), stats.beta(2.5, 4)),
    ("Beta", (0.6, 1), stats.beta(0.6, 1)),
    ("Uniform", (-1, 3), stats.uniform(-1, 4)),
    ("Weibull", (1.7, 3), stats.weibull_min(1.7, scale=3)),
    ("Pareto", (3.5, 2), stats.pareto(3.5, scale=2)),
    ("GeneralizedGamma", (3, -2, 1.5), stats.gengamma(3, -2, scale=1.5)),
    ("BetaPrime", (2, 4.5, 3), stats.betaprime(2, 4.5, scale=3)),
    ("Bernoulli", (0.3,), stats.bernoulli(0.3)),
    ("Binomial", (12, 0.3), stats.binom(12, 0.3)),
    ("BetaBinomial", (12, 2.5, 4), stats.betabinom(12, 2.5, 4)),
    ("Poisson", (3.7,), stats.poisson(3.7)),
    ("DiscreteUniform", (-2, 4), stats.randint(-2, 5)),
    ("NegativeBinomial", (2.5, 0.35), stats.nbinom(2.5, 0.35)),
    ("Geometric", (0.3,), stats.nbinom(1, 0.3)),
    ("Categorical", ([2, 5, 0, 1],), listed([0.25, 0.625, 0, 0.125])),
    ("OrderedLogistic", (0.5, [-1, 2]), listed(np.diff(special.expit([-np.inf, -1.5, 1.5, np.inf])))),
]
ARRAYS = [
    ("Dirichlet", ([0.7, 2, 3],), stats.dirichlet([0.7, 2, 3])),
    ("Multinomial", (7, [1, 2, 5]), stats.multinomial(7, [0.125, 0.25, 0.625])),
    ("DirichletMultinomial", (7, [1, 2, 5]), stats.dirichlet_multinomial([1, 2, 5], 7)),
    ("MvNormal", ([1, 2, 3], S), stats.multivariate_normal([1, 2, 3], S)),
    ("MvStudentT", (9, [1, 2, 3], S), stats.multivariate_t([1, 2, 3], S, 9)),
    ("Wishart", (5.5, S), stats.wishart(5.5, S)),
    ("InverseWishart", (14.5, S), stats.invwishart(14.5, S)),
]


def each(table):
    return pytest.mark.parametrize(("name", "arguments", "twin"), table, ids=[row[0] for row in table])


def argument(value):
    return whole(Data(value)) if np.ndim(value) else const(value)


def member(name, *arguments, order=0):
    return FamilyDistribution(RECORDS[name], tuple(map(argument, arguments)), order=order)


def at(function, points):
    axis = Axis(len(points))
    return known(function(Data(points)(axis.at)), [axis])


def values(result):
    return known(as_tensor(result).body, as_tensor(result).axes)


def draws(distribution, count=DRAWS):
    return distribution.draw(Evaluator(rng=np.random.default_rng(1), draws=count), ())


def log_density(twin, x):
    return twin.logpmf(x) if hasattr(getattr(twin, "dist", twin), "logpmf") else twin.logpdf(x)


def assert_follows(sample, cdf):
    """By the Dvoretzky–Kiefer–Wolfowitz inequality, a right sampler fails less than once in 10,000."""
    points, counts = np.unique(sample, return_counts=True)
    assert abs(counts.cumsum() / len(sample) - cdf(points)).max() < np.sqrt(np.log(2e4) / 2 / len(sample))


def assert_mean(sample, expected):
    assert (
        abs(sample.mean(axis=0) - expected) <= 4.5 * sample.std(axis=0) / len(sample) ** 0.5 + 1e-12
    ).all()


def test_every_proper_family_is_covered():
    tested = {name for name, *_ in SCALARS + ARRAYS} | {"LKJ"}
    records = [item for module in (continuous, discrete, multivariate) for item in vars(module).values()]
    assert {item.name for item in records if isinstance(item, Family) and item.public and item.draw} <= tested


@each(SCALARS)
def test_density_and_tails(name, arguments, twin):
    own, points = member(name, *arguments), twin.ppf(LEVELS)
    assert_allclose(at(own.log_density, points), log_density(twin, points), rtol=1e-10, atol=1e-12)
    assert_allclose(own.support.interval[:2], twin.support())
    points = np.r_[points, points + 0.5, -50, 50, -np.inf, np.inf]
    assert_allclose(np.exp(at(lambda x: own.log_tail(x, False), points)), twin.cdf(points), 1e-9, 1e-14)
    assert_allclose(np.exp(at(lambda x: own.log_tail(x, True), points)), twin.sf(points), 1e-9, 1e-14)
    assert_allclose(own.family.scipy(stats, *map(np.array, arguments)).cdf(points), twin.cdf(points))


@each(SCALARS)
def test_quantiles(name, arguments, twin):
    own = member(name, *arguments)
    assert_allclose(own.invert(Evaluator(draws=len(LEVELS)), (), LEVELS), twin.ppf(LEVELS), 1e-8, 1e-12)
    if own.family.quantile:
        assert_allclose(at(lambda p: own.family.quantile(p, *own.arguments), LEVELS), twin.ppf(LEVELS))


@each(SCALARS)
def test_moments_and_mode(name, arguments, twin):
    own = member(name, *arguments)
    for formula, expected in ((own.family.mean, twin.mean()), (own.family.var, twin.var())):
        if formula:
            assert_allclose(values(formula(*own.arguments)), expected if np.isfinite(expected) else np.nan)
    if own.family.mode:
        highest = log_density(twin, twin.ppf(np.linspace(0.001, 0.999, 300))).max()
        assert log_density(twin, values(own.family.mode(*own.arguments))) >= highest - 1e-12


@each(SCALARS)
def test_draws(name, arguments, twin):
    assert_follows(draws(member(name, *arguments)), twin.cdf)


@each(ARRAYS)
def test_vectors_and_matrices(name, arguments, twin):
    own = member(name, *arguments)
    sample, family = draws(own), own.family
    for point in sample[:3]:
        assert_allclose(values(own.log_density(argument(point))), log_density(twin, point), rtol=1e-10)
        assert values(own.support.tied(argument(point))[0])
    mean, var = (twin.loc, np.diag(S) * 9 / 7) if name == "MvStudentT" else moments(twin)
    assert_mean(sample, mean)
    assert_mean((sample - mean) ** 2, var)
    if family.element:
        part, given = family.element((const(1),), *own.arguments)
        assert_allclose([values(part.mean(*given)), values(part.var(*given))], [mean[1], var[1]])
    else:
        assert_allclose(
            [values(family.mean(*own.arguments)), values(family.var(*own.arguments))], [mean, var]
        )


def moments(twin):
    if not callable(twin.mean):
        return twin.mean, np.diag(twin.cov)
    return twin.mean(), twin.var() if hasattr(twin, "var") else np.diag(twin.cov())


def test_lkj():
    """Correlation matrices of orders 3 and 4 fill volumes of π²/2 and 32π²/27."""
    for order, volume in ((3, np.pi**2 / 2), (4, 32 * np.pi**2 / 27)):
        assert_allclose(values(member("LKJ", 1).log_density(argument(np.eye(order)))), -np.log(volume))
    sample = draws(member("LKJ", 2.5, order=4))
    for i, j in ((0, 1), (2, 3)):
        assert_follows(sample[:, i, j], stats.beta(3.5, 3.5, -1, 2).cdf)
    one, other = (values(member("LKJ", eta).log_density(argument(np.eye(4)))) for eta in (2.5, 3.5))
    assert_mean(np.linalg.det(sample), np.exp(one - other))


@pytest.mark.parametrize(
    ("name", "arguments", "twin", "x", "upper"),
    [
        ("Poisson", (1000,), stats.poisson(1000), 5, False),
        ("Poisson", (1e6,), stats.poisson(1e6), 960_000, False),
        ("Poisson", (1e6,), stats.poisson(1e6), 1_040_000, True),
        ("Poisson", (1,), stats.poisson(1), 300, True),
        ("Binomial", (10_000, 0.5), stats.binom(10_000, 0.5), 2000, False),
        ("Binomial", (1e6, 0.01), stats.binom(10**6, 0.01), 14_000, True),
        ("NegativeBinomial", (2.5, 0.3), stats.nbinom(2.5, 0.3), 3000, True),
    ],
)
def test_tails_past_underflow(name, arguments, twin, x, upper):
    expected = special.logsumexp(twin.logpmf(x + 1 + np.arange(3000) if upper else x - np.arange(3000)))
    assert expected < np.log(1e-308)
    assert_allclose(values(member(name, *arguments).log_tail(const(x), upper)), expected, rtol=1e-10)


@pytest.mark.parametrize(("lower", "upper"), [(-1, 2), (0.5, np.inf), (-np.inf, -3), (30, 30.1), (-41, -40)])
def test_truncated_normal(lower, upper):
    own, twin = Truncated(member("Normal", 0, 1), const(lower), const(upper)), stats.truncnorm(lower, upper)
    points = twin.ppf(LEVELS)
    assert_allclose(at(own.log_density, points), twin.logpdf(points), rtol=1e-9)
    assert_allclose(np.exp(at(lambda x: own.log_tail(x, True), points)), 1 - LEVELS, rtol=1e-7)
    assert_follows(draws(own, 1000), twin.cdf)


def test_truncated_counts_include_their_bounds():
    own, mass = Truncated(member("Poisson", 3), const(2), const(5)), stats.poisson.pmf([2, 3, 4, 5], 3)
    assert_allclose(np.exp(at(own.log_density, [2, 3, 4, 5])), mass / mass.sum())
    assert_follows(draws(own) - 1, listed(mass / mass.sum()).cdf)


def test_two_bounds_make_a_flat_prior_proper():
    own = Truncated(member("LogFlat"), const(2), const(50))
    assert own.normalised
    assert not Truncated(member("LogFlat"), upper=const(50)).normalised
    assert_allclose(integrate.quad(lambda x: np.exp(values(own.log_density(const(x)))), 2, 50)[0], 1)
    assert_follows(draws(own), stats.loguniform(2, 50).cdf)


def test_a_description_shows_its_arguments_in_the_order_written():
    shown = Truncated(member("Beta", 1, 2), const(0.3), const(0.4)).arguments_used()
    assert [expr.data for expr in shown] == [1, 2, 0.3, 0.4]


def test_draws_of_the_other_combinators():
    normal, far = member("Normal", 0, 1), member("Normal", 4, 2)
    censored, mixture = Censored(normal, upper=const(0.5)), Mixture(argument([1, 3]), (normal, far))
    assert_follows(draws(censored), lambda x: np.where(x < 0.5, special.ndtr(x), 1))
    assert_follows(draws(mixture), lambda x: 0.25 * special.ndtr(x) + 0.75 * special.ndtr((x - 4) / 2))
    assert_follows(draws(Ordered(Axis(3), normal))[:, 2], lambda x: special.ndtr(x) ** 3)
