"""ArviZ's schema, under whichever version of ArviZ is installed."""

import importlib.util
import json
import math

import arviz as az
import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.io.saved import groups

SITES = """
mu ~ Normal(1, 2); sigma ~ LogNormal(0, 0.5)
effect[levels(site)] ~ Normal(mu, 1)
y ~ Normal(effect[site] + 0.5 * x, sigma)
shifted = effect - mu
"""
DATA = {
    "site": ["north", "south", "north", "east", "south", "east"],
    "x": [0, 1, 1, 0, 1, 0],
    "y": [1.2, 2.9, None, 0.1, 2.2, 0.6],
    "unused": [1, 2, 3, 4, 5, 6],
}
SEEN, CODES = [0, 1, 3, 4, 5], np.array([1, 2, 1, 0, 2, 0])
ALL = {
    *("posterior", "sample_stats", "log_likelihood", "posterior_predictive", "prior", "prior_predictive"),
    *("observed_data", "constant_data"),
}


def titles(tree):
    return set(tree.children if hasattr(tree, "children") else tree.groups())


def dataset(tree, title):
    return tree[title].to_dataset() if hasattr(tree, "children") else tree[title]


def export(text, data=None, groups=None, **options):
    return ppl.compile(text, data).run(**{"draws": 50, "warmup": 100, "seed": 1} | options).to_arviz(groups)


@pytest.fixture(scope="module")
def posterior():
    return ppl.compile(SITES, DATA).run("nuts", seed=1, draws=500, query="mu / sigma")


@pytest.fixture(scope="module")
def tree(posterior):
    return posterior.to_arviz()


def test_the_file_is_what_to_arviz_gives(posterior, tree, tmp_path):
    posterior.save(tmp_path / "sites.nc")
    read = az.from_netcdf(tmp_path / "sites.nc")
    assert titles(tree) == ALL and titles(read) == ALL | {"ppl"}
    assert type(read) is type(tree) and read.attrs["model_text"] == tree.attrs["model_text"] == SITES
    again = ppl.load_result(tmp_path / "sites.nc").to_arviz()
    for title in ALL:
        assert dataset(read, title).equals(dataset(tree, title)), title
        assert dataset(again, title).equals(dataset(tree, title)), title
        assert read[title].attrs["inference_library"] == "ppl"
    assert read["sample_stats"]["diverging"].dtype == bool


def test_a_file_that_arviz_copied_still_opens(posterior, tmp_path):
    posterior.save(tmp_path / "sites.nc")
    az.from_netcdf(tmp_path / "sites.nc").to_netcdf(tmp_path / "copy.nc")
    assert ppl.load_result(tmp_path / "copy.nc").to_dict() == posterior.to_dict()


def test_dimensions_are_labelled(posterior, tree):
    drawn = tree["posterior"]
    assert set(drawn.data_vars) == {"mu", "sigma", "effect", "y", "shifted", "mu ÷ sigma"}
    assert drawn["effect"].dims == drawn["shifted"].dims == ("chain", "draw", "site")
    assert np.array_equal(drawn["effect"].sel(site="south"), posterior["effect[south]"])
    assert np.array_equal(drawn["y"].sel(y_missing=3), posterior["y[3]"])
    assert tree["observed_data"]["y"].to_series().to_dict() == {n + 1: DATA["y"][n] for n in SEEN}
    assert {name: own.values.tolist() for name, own in tree["constant_data"].data_vars.items()} == {
        name: DATA[name] for name in ("site", "x")
    }


def test_arviz_gives_our_summary(posterior, tree):
    theirs, ours = az.summary(tree, round_to="none"), posterior.summary().to_frame().drop("mu / sigma")
    for figure in ("mean", "sd", "ess_bulk", "r_hat"):
        assert theirs.loc[ours.index, figure].tolist() == pytest.approx(ours[figure].tolist(), rel=1e-6)


def test_log_densities_are_scipys(posterior, tree):
    mu, sigma, effect = (posterior[name] for name in ("mu", "sigma", "effect"))
    means = effect[..., CODES] + 0.5 * np.array(DATA["x"])
    each = stats.norm(means, sigma[..., None]).logpdf(posterior["y"])
    assert tree["log_likelihood"]["y"].dims == ("chain", "draw", "y_observed")
    assert np.allclose(tree["log_likelihood"]["y"], each[..., SEEN])
    priors = stats.norm(1, 2).logpdf(mu) + stats.lognorm(0.5).logpdf(sigma)
    joint = priors + stats.norm(mu[..., None]).logpdf(effect).sum(axis=-1) + each.sum(axis=-1)
    assert np.allclose(tree["sample_stats"]["lp"], joint)


def test_each_replicate_comes_from_its_own_draw(posterior, tree):
    means = (posterior["effect"][..., CODES] + 0.5 * np.array(DATA["x"]))[..., SEEN]
    scores = (tree["posterior_predictive"]["y"].values - means) / posterior["sigma"][..., None]
    assert stats.kstest(scores.ravel(), "norm").pvalue > 0.001


def test_the_prior_groups_ignore_the_data(tree):
    prior = tree["prior"]
    assert stats.kstest(prior["mu"].values.ravel(), stats.norm(1, 2).cdf).pvalue > 0.001
    means = (prior["effect"].values[..., CODES] + 0.5 * np.array(DATA["x"]))[..., SEEN]
    scores = (tree["prior_predictive"]["y"].values - means) / prior["sigma"].values[..., None]
    assert stats.kstest(scores.ravel(), "norm").pvalue > 0.001


def test_sample_stats_agree_with_the_diagnostics(posterior, tree):
    own, (figures,) = tree["sample_stats"], posterior.to_dict()["diagnostics"]
    assert int(own["diverging"].sum()) == figures["divergences"]
    assert float(own["tree_depth"].mean()) == pytest.approx(figures["mean_tree_depth"])
    assert float(own["n_steps"].mean()) == pytest.approx(figures["leapfrog_steps"])
    assert float(own["acceptance_rate"].mean()) == pytest.approx(figures["acceptance_rate"])
    energy = own["energy"].values
    assert ((np.diff(energy) ** 2).mean(axis=1) / energy.var(axis=1)).min() == pytest.approx(
        figures["e_bfmi"]
    )


def test_metropolis_acceptance_is_recorded():
    own = export("m ~ Normal(0, 1); y ~ Cauchy(m, 1)", {"y": 1}, method="mh")["sample_stats"]
    assert set(own.data_vars) == {"lp", "acceptance_rate"} and 0.1 < own["acceptance_rate"].mean() < 0.9


def test_arviz_cross_validates_it():
    y = np.random.default_rng(0).normal(size=30)
    loo = az.loo(export("m ~ Normal(0, 1); y ~ Normal(m, 1)", {"y": y}, draws=1000))
    exact = stats.norm((y.sum() - y) / 30, math.sqrt(1 + 1 / 30)).logpdf(y).sum()
    assert (loo.elpd_loo if hasattr(loo, "elpd_loo") else loo.elpd) == pytest.approx(exact, abs=0.1)


def test_weighted_draws_are_resampled():
    text = "theta ~ Beta(1, 1); y ~ Binomial(20, theta)"
    drawn = export(text, {"y": 18}, method="importance", proposal="prior", draws=1000)["posterior"]["theta"]
    assert float(drawn.mean()) == pytest.approx(19 / 22, abs=4 * stats.beta(19, 3).std() / math.sqrt(800))


def test_a_vector_is_one_observation():
    y = np.array([[1.0, 0], [2, 1], [0, 3]])
    found = export("m[1:2] ~ Normal(0, 3); for i in 1:3 { y[i, :] ~ MvNormal(m, identity(2)) }", {"y": y})
    logs = stats.norm(found["posterior"]["m"].values[:, :, None]).logpdf(y).sum(axis=-1)
    assert found["log_likelihood"]["y"].dims == ("chain", "draw", "y_dim_0")
    assert np.allclose(found["log_likelihood"]["y"], logs)
    assert found["posterior_predictive"]["y"].dims == ("chain", "draw", "y_dim_0", "y_dim_1")


def test_observations_keep_their_places_whatever_the_order_of_the_statements():
    text = "m ~ Normal(0, 1); for j in 1:2 { for i in 1:2 { y[3 - i, j] ~ Normal(m, i) } }\nfactor -m^2"
    y = np.array([[1, None], [3, 4]])
    found = export(text, {"y": y.tolist()})
    m, logs = found["posterior"]["m"].values, found["log_likelihood"]
    assert logs["y_observed"].values.tolist() == ["1,1", "2,1", "2,2"]
    assert np.allclose(logs["y"], stats.norm(m[..., None], [2, 1, 1]).logpdf([1, 3, 4]))
    assert np.allclose(logs["factor"][..., 0], -(m**2))


def test_text_outcomes_are_codes_with_their_labels():
    found = export("p[levels(c)] ~ Dirichlet(1); c ~ Categorical(p)", {"c": ["y", "x", None, "y"]})
    assert found["observed_data"]["c"].values.tolist() == [2, 1, 2]
    assert found["posterior"]["p"].dims[-1] == "c_level"
    for title in ("observed_data", "posterior", "posterior_predictive"):
        assert found[title]["c"].dtype == int and json.loads(found[title]["c"].attrs["labels"]) == ["x", "y"]


def test_columns_with_the_same_levels_give_their_own_dimensions():
    text = (
        """a[levels(g)] ~ Normal(0, 1); b[levels(h)] ~ Normal(0, 1); c[levels(g), levels(g)] ~ Normal(0, 1)"""
    )
    drawn = export(text, {"g": [10, 20], "h": [20, 10]})["posterior"]
    assert [drawn[name].dims[2:] for name in "abc"] == [("g",), ("h",), ("g", "c_dim_1")]
    assert drawn["c_dim_1"].values.tolist() == [10, 20]


def test_a_group_that_cannot_be_made_is_left_out_with_the_reason():
    text = "m ~ Flat(); y ~ Normal(m, 1)"
    with pytest.warns(UserWarning, match="`prior`, `prior_predictive` are left out: `m` .* improper"):
        found = export(text, {"y": [1, 2]})
    assert titles(found) == ALL - {"prior", "prior_predictive", "constant_data"}
    assert "improper" in found.attrs["left_out"]
    with pytest.raises(ppl.PplError, match="improper-prior"):
        export(text, {"y": [1, 2]}, "prior")


def test_a_huge_group_is_left_out_unless_it_is_asked_for(posterior, monkeypatch):
    monkeypatch.setattr(groups, "MAX_NUMBERS", 5500)
    with pytest.warns(UserWarning, match="left out: it would take"):
        found = posterior.to_arviz()
    assert ALL - titles(found) == {"log_likelihood", "posterior_predictive", "prior", "prior_predictive"}
    assert "shifted" not in found["posterior"] and "`shifted`" in found.attrs["left_out"]
    with pytest.warns(UserWarning, match="shifted"):
        assert titles(posterior.to_arviz("log_likelihood")) == titles(found) | {"log_likelihood"}
    with pytest.raises(ppl.PplError, match="no optional group `likelihood`"):
        posterior.to_arviz("likelihood")


def test_a_prior_predictive_is_not_called_a_posterior(tmp_path):
    prior = ppl.compile(SITES, DATA).prior_predictive(draws=20, seed=1)
    assert titles(prior.to_arviz()) == {"prior"}
    with pytest.raises(ppl.PplError, match="bad-option"):
        prior.save(tmp_path / "prior.nc")


def test_without_arviz_the_message_names_the_extra(posterior, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ppl.PplError, match=r"ppl-lang\[arviz\]"):
        posterior.to_arviz()
