"""Sequential updating, and the exponential-family view."""

import numpy as np
import pytest
from scipy import stats

import ppl

GROUPS = "rate[levels(g)] ~ Gamma(a, 1); for i in 1:N { y[i] ~ Poisson(rate[g[i]] * t[i]) }"
LINE = "v ~ IG(2, 1); b[1:2] ~ Normal(m, var = v); y ~ Normal(X @ b, var = v)"
CHAIN = "x[1] ~ N(0, 1); for t in 2:T { x[t] ~ N(x[t - 1], 1) }; y ~ N(x, 2)"


@pytest.mark.parametrize(
    ("text", "first", "more", "whole"),
    [
        (
            "p ~ Beta(a, 3); y ~ Bin(N, p)",
            {"a": 2, "N": 10, "y": 7},
            {"a": 2, "N": 5, "y": 1},
            {"N": [10, 5], "y": [7, 1]},
        ),
        ("p ~ Beta(2, 3); y ~ Bin(N, p)", {"N": 10, "y": 7}, {"y": [1, 2]}, {"y": [7, 1, 2]}),
        (
            GROUPS,
            {"a": 2, "N": 2, "g": ["b", "c"], "y": [1, 4], "t": [1, 2]},
            {"N": 2, "g": ["a", "c"], "y": [0, 3], "t": [1, 2]},
            {"N": 4, "g": ["b", "c", "a", "c"], "y": [1, 4, 0, 3], "t": [1, 2, 1, 2]},
        ),
        (
            LINE,
            {"m": [0, 1], "X": [[1, 0], [1, 2]], "y": [1, 2]},
            {"m": [0, 1], "X": [1, 5], "y": 4},
            {"X": [[1, 0], [1, 2], [1, 5]], "y": [1, 2, 4]},
        ),
        (
            "p[1:3] ~ Dir(1); y ~ Mult(n, p)",
            {"y": [1, 2, 0], "n": 3},
            {"y": [0, 1, 1], "n": 2},
            {"y": [[1, 2, 0], [0, 1, 1]], "n": [3, 2]},
        ),
        (CHAIN, {"T": 2, "y": [1, 2]}, {"y": [None, 4]}, {"T": 4, "y": [1, 2, None, 4]}),
        ("p ~ Beta(2, 3); y ~ Bin(10, p)", {}, {"y": 7}, {"y": 7}),
    ],
)
def test_an_update_equals_one_fit_on_all_the_data(text, first, more, whole):
    updated, direct = ppl.compile(text, first).run().update(more), ppl.compile(text, first | whole).run()
    assert updated.log_evidence == pytest.approx(direct.log_evidence)
    assert updated.summary().to_dict() == direct.summary().to_dict()


def test_updates_chain_and_keep_queries():
    posterior = ppl.compile("p ~ Beta(2, 3); y ~ Bern(p)", {"y": 1}).run(query="p > 0.5")
    posterior = posterior.update({"y": 0}).update({"y": [1, 1]})
    assert posterior.summary()["p > 0.5"]["mean"] == pytest.approx(stats.beta(5, 4).sf(0.5))


@pytest.mark.parametrize(
    ("text", "more", "why"),
    [
        ("m ~ N(a, 1); y ~ N(m, 1)", {"y": 1, "a": 5}, "differs from before"),
        ("m ~ N(a, 1); y ~ N(m, 1)", {"z": 1}, "new values of `y`"),
        ("m ~ N(a, 1); y ~ N(m * x, 1)", {"y": 1}, "shape"),
        ("m ~ N(a, 1); for i in 1:2 { y[i] ~ N(m, 1) }", {"y": 1}, "only 2 of the 3"),
    ],
)
def test_an_update_never_drops_or_changes_data(text, more, why):
    posterior = ppl.compile(text, {"a": 0, "y": [1, 2], "x": [3, 4]}).run()
    with pytest.raises(ppl.PplError, match=why):
        posterior.update(more)


def test_the_view_of_a_coin():
    model = ppl.compile("p ~ Beta(2, 3); y ~ Bin(N, p)", {"N": [10, 5], "y": [7, 1]})
    view = model.exponential_family("p")
    assert view.natural_parameters == ["log(p)", "log(1 - p)"]
    assert (view.totals, view.pseudo_counts, view.conjugate) == ([8, 7], [1, 2], True)
    view = model.exponential_family("y")
    assert (view.natural_parameters, view.sufficient_statistics) == (["log(p) - log(1 - p)"], ["y"])


def test_the_view_of_normal_and_categorical_data():
    y = np.array([1, 3, 3, 2])
    view = ppl.compile("m ~ N(0, 1); s ~ Exp(1); y ~ N(m, s)", {"y": y}).exponential_family("y")
    assert dict(zip(view.sufficient_statistics, view.totals)) == {"y": y.sum(), "y^2": y @ y}
    view = ppl.compile("p[1:3] ~ Dir(1); y ~ Cat(p)", {"y": y}).exponential_family("y")
    assert view.totals[0].tolist() == [1, 1, 2]


def test_the_view_of_a_logistic_regression_has_a_statistic_and_no_conjugacy():
    design, y = np.array([[1, 0.5], [1, 2], [1, -1]]), np.array([1, 1, 0])
    model = ppl.compile("b[1:2] ~ N(0, 1); y ~ Bern(inv_logit(X @ b))", {"X": design, "y": y})
    view = model.exponential_family("b")
    assert any(np.allclose(total, design.T @ y) for total in view.totals) and not view.conjugate


@pytest.mark.parametrize("name", ["m", "y"])
def test_a_cauchy_is_no_exponential_family(name):
    with pytest.raises(ppl.PplError, match="not-exponential-family"):
        ppl.compile("m ~ N(0, 1); y ~ Cauchy(m, 1)", {"y": [1, 2]}).exponential_family(name)
