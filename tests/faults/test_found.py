"""Faults that generated models have found, each as small as it can be made."""

import math

import numpy as np
import pytest
from scipy import stats

import ppl
from ppl.compiler.forward import draw_forward
from tests.faults import campaign

pytestmark = pytest.mark.filterwarnings("error", "ignore::ppl.PplWarning")
QUICK = {"chains": 2, "warmup": 200, "seed": 1}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("x ~ Truncated(Cat([1, 0, 0]), lower = 2)", "invalid-argument"),
        ("x ~ Mixture([1, 1], [Truncated(Poisson(0), lower = 1), Poisson(1)])", "invalid-argument"),
        ("z ~ Bern(0.5); x = ifelse(z, a[3], 0); data { a = [1, 2] }", "index-out-of-range"),
    ],
)
def test_refused(text, code):
    with pytest.raises(ppl.PplError) as raised:
        ppl.compile(text).run(**QUICK)
    assert raised.value.message.code == code


@pytest.mark.parametrize(
    "text",
    [
        "z[1:3] ~ Bern(0.5); y ~ Normal(sum(z), 1); data { y = 1 }",
        "r ~ Gamma(1, 1); y ~ Exp(r); endless = Inf / r; data { y = 1 }",
        "b ~ StudentT(1e-94, 0, 10); y ~ Normal(b, 1); data { y = 1 }",
        "m ~ Normal(0, 1); factor log(cdf(Normal(m, 1), 1)) + log_density(MVN(m, identity(2)), [0, 1])",
        "m[1:2] ~ Normal(0, 1); y ~ Normal(concat(1, m) + repeat(m[1], 3), 1); data { y = [1, 2, 3] }",
        "m[1:2] ~ Normal(0, 1); y ~ Normal(interpolate(0.3, [0, 1], m) + outer(m, m)[1, 2], 1); data { y = 1 }",
        "s ~ Truncated(Gamma(2, 1), upper = 3); x ~ F(s, 3); y ~ Normal(s, 1); data { y = 1 }",
        "c[1:2] ~ Ordered(Flat()); y ~ Normal(c, 1); w ~ Poisson(c[2]); data { y = [0, 1]; w = 1 }",
    ],
)
def test_explained_and_run(text):
    model = ppl.compile(text)
    assert str(model.explain()) and campaign.figures(model, "auto")["variables"]


def test_outer_is_a_b_transposed():
    assert (ppl.compile("A = outer([1, 2], [3, 4, 5])").run()["A"][0, 0] == np.outer([1, 2], [3, 4, 5])).all()


def test_a_truncation_that_a_latent_value_empties_gives_missing_draws():
    posterior = ppl.compile("z ~ Bern(0.5); x ~ Truncated(Poisson(z), lower = 1)").run(**QUICK)
    assert (np.isnan(posterior["x"]) == (posterior["z"] == 0)).all()


def test_a_fixed_index_out_of_range_in_a_latent_branch_is_refused():
    text = "for i in 1:2 { z[i] ~ Bern(0.5); y[i] ~ Normal(ifelse(z[i], a[i + 1], 0), 1) }"
    with pytest.raises(ppl.PplError, match="`i \\+ 1` can be 3"):
        ppl.compile(text, {"a": [5, 1], "y": [1, 1]})


def test_ordered_draws_of_unequal_components_are_not_merely_sorted():
    """Given a < b, where a − b is N(1, 5), a has moved by its regression on that difference."""
    (unknown,) = ppl.compile("x ~ Ordered(Normal([1, 0], [1, 2]))").bound.unknowns
    first = draw_forward([unknown], {}, 4000, np.random.default_rng(1))[unknown.variable][:, 0]
    gap = stats.truncnorm(-np.inf, -1 / 5**0.5, 1, 5**0.5).mean()
    assert abs(first.mean() - (1 + (gap - 1) / 5)) < 4 * stats.sem(first)


def test_draws_that_never_vary_do_not_pass_for_exact():
    posterior = ppl.compile("z ~ Bern(0.5); y ~ Normal(9 * z, 1)", {"y": 9}).run("gibbs", **QUICK)
    row = posterior.summary()["z"]
    assert (row["mean"], row["sd"], row["mcse"]) == (1, 0, None) and not posterior.warnings


@pytest.mark.parametrize("proposal", ["prior", "m ~ Uniform(0, 3)", "k ~ Uniform(0, 2)"])
@pytest.mark.parametrize("method", ["importance", "rejection"])
def test_evidence_from_a_uniform_prior_counts_its_constant_once(method, proposal):
    model = ppl.compile("m ~ Uniform(0, 3); k ~ Uniform(0, 2); y ~ Normal([m, k], 1)", {"y": [1, 1]})
    run = model.run(method, proposal=proposal, **QUICK).to_dict()
    phi = stats.norm.cdf
    truth = math.log((phi(2) - phi(-1)) / 3 * (phi(1) - phi(-1)) / 2)
    assert abs(run["log_evidence"] - truth) < 4 * run["log_evidence_error"]


def test_a_doubt_that_no_draw_changes_beside_an_error():
    assert campaign.trial("wild", 1064) != campaign.RAN
