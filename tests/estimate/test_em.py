"""EM and empirical Bayes, against scikit-learn, direct maximisation and formulas."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import ppl
from ppl.resources import models_folder

COMPONENTS = """
w[1:K] ~ Dirichlet(1)
for k in 1:K { mu[k, 1:2] ~ MvNormal(0, 100 * identity(2)); S[k, 1:2, 1:2] ~ InverseWishart(4, identity(2)) }
"""
WRITTEN = (
    COMPONENTS + "for i in 1:N { z[i] ~ Categorical(w); y[i, :] ~ MvNormal(mu[z[i], :], S[z[i], :, :]) }"
)
MIXED = COMPONENTS + "for i in 1:N { y[i, :] ~ Mixture(w, MvNormal(mu, S)) }"


def climbs(fit):
    """The trace never falls, and EM itself, not the climb that polishes it, reaches the top."""
    assert len(fit.trace) > 2 and np.diff(fit.trace).min() >= 0
    assert fit.trace[-1] == pytest.approx(fit.objective, abs=1e-3)


@pytest.mark.parametrize(("text", "name"), [(WRITTEN, "z"), (MIXED, "y")], ids=["written", "mixture"])
def test_reaches_the_optimum_of_scikit_learn(text, name):
    from sklearn.mixture import GaussianMixture

    rng = np.random.default_rng(1)
    parts = [([0, 0], [[1, 0.7], [0.7, 1]], 200), ([3, 1], [[0.5, 0], [0, 2]], 120), ([-1, 4], np.eye(2), 80)]
    y = np.vstack([rng.multivariate_normal(*part) for part in parts])
    peer = GaussianMixture(3, reg_covar=0, tol=1e-12, max_iter=2000, random_state=0).fit(y)
    fit = ppl.compile(text, {"y": y, "K": 3, "N": len(y)}).fit("em", seed=1)
    climbs(fit)
    ours, theirs = fit["w"].argsort(), peer.weights_.argsort()
    assert fit.objective == pytest.approx(peer.score(y) * len(y), abs=1e-5)
    assert fit["mu"][ours] == pytest.approx(peer.means_[theirs], abs=1e-4)
    assert fit["S"][ours] == pytest.approx(peer.covariances_[theirs], abs=1e-4)
    assert fit.responsibilities()[name][:, ours] == pytest.approx(peer.predict_proba(y)[:, theirs], abs=1e-4)
    assert set(fit.to_dict()["closed_form_steps"]) == {"w", "mu", "S"}


@pytest.mark.parametrize(
    ("name", "prior"),
    [("mixture", True), ("hidden_markov", False), ("hospitals", True), ("growth_curves", False)],
)
def test_each_kind_of_latent_climbs_to_the_direct_maximum(name, prior):
    model = ppl.load(models_folder() / f"{name}.ppl")
    fit = model.fit("em", prior=prior, seed=1, restarts=3)
    climbs(fit)
    assert fit.objective == pytest.approx(model.fit("map" if prior else "mle", seed=2).objective, abs=1e-6)


def test_missing_parts_of_vectors_give_andersons_estimates():
    y = np.random.default_rng(2).multivariate_normal([1, 2], [[2, 1.2], [1.2, 1.5]], 40)
    y[25:, 1] = np.nan
    text = "m[1:2] ~ Normal(0, 9); S[1:2, 1:2] ~ IW(4, identity(2)); for i in 1:40 { y[i, :] ~ MVN(m, S) }"
    fit = ppl.compile(text, {"y": y}).fit("em", seed=1, restarts=1)
    climbs(fit)
    slope, intercept = np.polyfit(*y[:25].T, 1)
    assert fit["m"] == pytest.approx([y[:, 0].mean(), intercept + slope * y[:, 0].mean()], rel=1e-6)
    assert fit["S"][0] == pytest.approx([y[:, 0].var(), slope * y[:, 0].var()], rel=1e-6)


def test_a_scale_mixture_fits_a_t():
    y = stats.t.rvs(4, 3, 2, size=80, random_state=3)
    text = "m ~ Flat(); s ~ HalfFlat(); df ~ HalfFlat(); w[1:80] ~ Gamma(df / 2, df / 2); y ~ Normal(m, s / sqrt(w))"
    fit = ppl.compile(text, {"y": y}).fit("em", seed=1, restarts=1)
    climbs(fit)
    assert [fit[name] for name in ("df", "m", "s")] == pytest.approx(stats.t.fit(y), rel=1e-3)


def test_a_collapsing_component_is_set_aside():
    text = "w[1:2] ~ Dirichlet(1); m[1:2] ~ Normal(0, 9); s[1:2] ~ InverseGamma(2, 1); y ~ Mixture(w, Normal(m, s))"
    model = ppl.compile(text, {"y": [*np.random.default_rng(4).normal(size=30), 12.3]})
    start = {"w": [0.9, 0.1], "m": [0, 12], "s": [1, 1]}
    with pytest.raises(ppl.PplError, match="shrank"):
        model.fit("em", init=start)
    assert model.fit("em", init=start, prior=True)["s"].min() > 0.1


def test_empirical_bayes_for_the_hierarchical_binomial():
    rng = np.random.default_rng(5)
    n = rng.integers(5, 50, 40)
    y = rng.binomial(n, rng.beta(2, 10, 40))
    text = "a ~ HalfFlat(); b ~ HalfFlat(); theta[1:40] ~ Beta(a, b); y ~ Bin(n, theta)"
    fit = ppl.compile(text, {"n": n, "y": y}).fit("eb", seed=1)
    best = optimize.minimize(lambda p: -stats.betabinom.logpmf(y, n, *np.exp(p)).sum(), [0, 1], tol=1e-9)
    a, b = np.exp(best.x)
    assert (fit["a"], fit["b"], fit.objective) == pytest.approx((a, b, -best.fun), rel=1e-4)
    assert list(fit.shrinkage().values()) == pytest.approx((a + b) / (a + b + n), rel=1e-4)
    assert fit.posterior().summary().mean == pytest.approx((a + y) / (a + b + n), rel=1e-4)


@pytest.mark.parametrize("approximate", [None, "moments"])
def test_empirical_bayes_for_the_hierarchical_normal(approximate):
    y = np.random.default_rng(6).normal(5, 3, 12)
    text = "mu ~ Flat(); prec ~ HalfFlat(); theta[1:12] ~ Normal(mu, prec = prec); y ~ Normal(theta, 1.5)"
    result = ppl.compile(text, {"y": y}).fit("eb", approximate=approximate, seed=1).to_dict()
    weight = 1.5**2 / y.var()
    assert result["variables"]["prec"]["estimate"] == pytest.approx(1 / (y.var() - 1.5**2), rel=1e-5)
    assert result["shrinkage"]["theta[1]"] == pytest.approx(weight, rel=1e-5)
    assert result["posterior"]["theta[1]"]["mean"] == pytest.approx(weight * y.mean() + (1 - weight) * y[0])


@pytest.mark.parametrize("approximate", [None, "contexts"])
def test_bigram_smoothing(approximate):
    model = ppl.load(models_folder() / "bigrams.ppl")
    words = model.bound.data["word"].values.astype(int) - 1
    counts = np.zeros((words.max() + 1,) * 2)
    np.add.at(counts, (words[:-1], words[1:]), 1)

    def likelihood(alpha):
        cells = special.gammaln(counts + alpha) - special.gammaln(alpha)
        return (
            cells.sum() + (special.gammaln(alpha.sum()) - special.gammaln(alpha.sum() + counts.sum(1))).sum()
        )

    fit, contexts = model.fit("eb", approximate=approximate, seed=1), (counts > 0).sum(axis=0)
    shape = (lambda p: np.exp(p[0]) * contexts) if approximate else np.exp
    alpha = shape(optimize.minimize(lambda p: -likelihood(shape(p)), np.zeros(len(counts))).x)
    assert fit["strength * m"] == pytest.approx(alpha, rel=1e-3)
    assert fit.objective == pytest.approx(likelihood(alpha))
    result, totals = fit.to_dict(), counts.sum(axis=1) + alpha.sum()
    assert list(result["shrinkage"].values()) == pytest.approx(alpha.sum() / totals, rel=1e-3)
    means = [row["mean"] for row in result["posterior"].values()]
    assert means == pytest.approx(((counts + alpha) / totals[:, None]).ravel(), rel=1e-3)
    perplexity = result["smoothing"]["perplexity"]
    assert 1 < perplexity["empirical_bayes"] < perplexity["add_one"] < len(counts)
