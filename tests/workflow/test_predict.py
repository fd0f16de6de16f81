"""Predictions, fake data and predictive checks, against what can be worked out by hand."""

import json

import numpy as np
import pytest
from scipy import stats

import ppl

X = np.array([1, 0, -1.5, 2, 0.5, -0.5, 3])
Y = np.array([4.2, 5.9, 3.1, 6.4, 5.0, 4.4, 7.3])
TOWNS = ["b", "d", "b", "c", "d", "b", "c"]
LINE = "a ~ N(0, 5); b ~ N(0, 2); y ~ N(a + b * x, 1.5)"
GROUPS = "m ~ N(0, 5); a[levels(town)] ~ N(m, 2); y ~ N(a[town], 1.5)"


def conditional(covariance):
    """The mean and sd of a zero-mean normal's last elements, given that its first are Y."""
    n = len(Y)
    gain = covariance[n:, :n] @ np.linalg.inv(covariance[:n, :n])
    return gain @ Y, np.sqrt(np.diag(covariance[n:, n:] - gain @ covariance[:n, n:]))


def line_covariance(x):
    return 25 + 4 * np.outer(x, x) + 2.25 * np.eye(len(x))


def assert_agrees(prediction, mean, sd):
    summary = prediction.summary()
    assert (abs(summary.mean - mean) <= 4.5 * summary.mcse + 1e-8).all()
    assert (abs(summary.sd / sd - 1) <= 1e-8 + 4.5 * np.nan_to_num(summary.ess_tail**-0.5)).all()


@pytest.mark.parametrize("method", ["auto", "gibbs"])
def test_unseen_labels_are_drawn_from_their_prior_and_seen_ones_keep_their_draws(method):
    new = ["c", "a", "d", "a"]  # "a" sorts first, so every old label changes its position
    towns = np.array(TOWNS + new)
    prediction = ppl.compile(GROUPS, {"y": Y, "town": TOWNS}).run(method, seed=1).predict({"town": new})
    assert prediction.exact == (method == "auto") and "for: a." in prediction.notes[0]
    assert_agrees(prediction, *conditional(25 + 4 * (towns[:, None] == towns) + 2.25 * np.eye(11)))
    draws = prediction["y"].reshape(-1, 4)
    assert np.std(draws[:, 1] - draws[:, 3]) == pytest.approx(1.5 * 2**0.5, rel=4.5 / 8000**0.5)


def test_a_numbered_group_past_the_last_is_new():
    text = "m ~ N(0, 5); for j in 1:J { a[j] ~ N(m, 2) }; for i in 1:N { y[i] ~ N(a[g[i]], 1.5) }"
    g = np.array([1, 3, 1, 2, 3, 1, 2, 4, 2])
    prediction = ppl.compile(text, {"y": Y, "g": g[:7], "J": 3, "N": 7}).run().predict({"g": g[7:]})
    assert_agrees(prediction, *conditional(25 + 4 * (g[:, None] == g) + 2.25 * np.eye(9)))


@pytest.mark.parametrize(
    "standardised",
    [
        "z = (x - mean(x)) / sd(x)",
        "u = 2 * x; for i in 1:length(x) { z[i] = (u[i] - mean(u)) / sd(u) }",
        "for k in 1:1 { Z[1:length(x), k] = (X[:, k] - mean(X[:, k])) / sd(X[:, k]) }; z = Z[:, 1]",
    ],
)
def test_statistics_of_an_input_keep_their_fitted_values(standardised):
    x = np.append(X, [10, 20])
    model = ppl.compile(f"{standardised}; {LINE.replace('* x', '* z')}", {"x": X, "X": X[:, None], "y": Y})
    prediction = model.run().predict({"x": x[7:], "X": x[7:, None]})
    assert_agrees(prediction, *conditional(line_covariance((x - X.mean()) / X.std(ddof=1))))


@pytest.mark.parametrize("size", ["T", "7", "length(y)"])
def test_a_size_grows_in_a_range_and_keeps_its_value_elsewhere(size):
    text = f"a ~ N(0, {size} - 2); b ~ N(0, 2); for t in 1:{size} {{ y[t] ~ N(a + b * t / {size}, 1.5) }}"
    prediction = ppl.compile(text, {"y": Y, "T": 7}).run().predict(rows=2)
    assert_agrees(prediction, *conditional(line_covariance(np.arange(1, 10) / 7)))


@pytest.mark.parametrize("method", ["auto", "gibbs"])
def test_a_series_goes_on_from_its_last_state(method):
    text = "s[1] ~ N(0, 5); for t in 2:length(y) { s[t] ~ N(s[t - 1], 1) }; y ~ N(s, 1.5)"
    prediction, t = ppl.compile(text, {"y": Y}).run(method, seed=2).predict(rows=3), np.arange(10)
    assert_agrees(prediction, *conditional(25 + np.minimum.outer(t, t) + 2.25 * np.eye(10)))


def test_new_rows_that_observe_a_noisy_input_learn_from_it():
    text = "for i in 1:length(w) { u[i] ~ N(0, 2) }; w ~ N(u, 1); y ~ N(3 * u, 1)"
    prediction = ppl.compile(text, {"w": X, "y": Y}).run("gibbs", seed=3).predict({"w": [5]})
    assert_agrees(prediction, 3 * 0.8 * 5, (9 * 0.8 + 1) ** 0.5)


def test_a_coin_predicts_another_number_of_trials_and_the_plug_in_rules_tails_out():
    posterior = ppl.compile("theta ~ Beta(1, 1); y ~ Bin(N, theta)", {"N": 3, "y": 3}).run()
    assert posterior.predict({"N": 20}).summary()["y[1]"]["distribution"] == "BetaBinomial(20, 4, 1)"
    plugged = posterior.predict({"N": 20}, plug_in=True).summary()["y[1]"]
    assert (plugged["mean"], plugged["sd"]) == pytest.approx((20, 0), abs=1e-2)


def test_the_plug_in_leaves_out_the_uncertainty_of_coefficients_whose_prior_is_scaled():
    model = ppl.compile("v ~ IG(3, 2); b ~ N(0, var = 4 * v); y ~ N(b * x, var = v)", {"x": X, "y": Y})
    b = X @ Y / (X @ X + 1 / 4)
    v = (2 + ((Y - b * X) @ (Y - b * X) + b**2 / 4) / 2) / (3 + 1 + 8 / 2)
    summary = model.run().predict({"x": [10]}, plug_in=True).summary()
    assert (summary.mean[0], summary.sd[0]) == pytest.approx((10 * b, v**0.5), rel=1e-5)


def test_labels_are_predicted_by_their_probabilities():
    prediction = ppl.compile("p[levels(t)] ~ Dir(1); t ~ Cat(p)", {"t": TOWNS}).run().predict()
    assert prediction.summary()['t[1] == "b"']["mean"] == pytest.approx(4 / 10)
    assert set(prediction["t"].ravel()) == {"b", "c", "d"}


@pytest.mark.parametrize(
    ("text", "new", "code"),
    [
        (LINE, {}, "missing-input"),
        (LINE, {"x": ["a"]}, "text-as-number"),
        (LINE, {"x": []}, "bad-rows"),
        ("m ~ N(k, 1); y ~ N(m, 1)", {"k": 5}, "not-a-row"),
        ("n = length(y); m ~ N(0, 1); y[1:n] ~ N(m / n, 1)", {}, "cannot-extend"),
        ("n = length(y); m ~ N(0, n); y[1:n] ~ N(m, 1)", {}, "cannot-extend"),
        ("m ~ N(0, 1); for i in 1:6 { y[i] ~ N(m, 1) }", {}, "cannot-extend"),
        ("a[levels(town)] ~ N(0, 9); y ~ N(a[town] - mean(a), 1)", {"town": ["z"]}, "cannot-extend"),
        ("a[levels(town)] ~ Flat(); y ~ N(a[town], 1)", {"town": ["z"]}, "improper-prior"),
    ],
)
def test_what_cannot_be_predicted_is_refused(text, new, code):
    with pytest.raises(ppl.PplError) as caught:
        ppl.compile(text, {"x": X, "y": Y, "town": TOWNS, "k": 1}).run().predict(new)
    assert caught.value.message.code == code


def test_one_row_of_a_matrix_is_one_new_row():
    model = ppl.compile("b[1:2] ~ N(0, [5, 2]); y ~ N(A @ b, 1.5)", {"A": np.c_[np.ones(7), X], "y": Y})
    prediction = model.run().predict({"A": [1, 4]})
    assert prediction["y"].shape[2:] == (1,)
    assert_agrees(prediction, *conditional(line_covariance(np.r_[X, 4])))


def test_faults_in_the_new_rows_are_named():
    posterior = ppl.compile(LINE, {"x": X, "y": Y}).run()
    with pytest.raises(ppl.PplError, match="`x` is missing in new row 2"):
        posterior.predict({"x": [1, None]})
    warnings = posterior.predict({"x": [1], "b": [0], "sd": 2, "spare": [1]}).warnings
    assert [warning.cause.split()[0] for warning in warnings] == ["`b`", "`sd`"]


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_fake_data_are_read_back_and_give_their_parameters_away(tmp_path, suffix):
    text, towns = "a[levels(town)] ~ N(0, 10); b ~ N(0, 2); y ~ N(a[town] + b * x, 0.1)", ["p, q", "r"] * 50
    fake = ppl.compile(text, {"town": towns, "x": np.linspace(0, 1, 100)}).simulate(
        {"b": 7, "a[r]": -3}, seed=4
    )
    fake.save(path := tmp_path / f"fake.{suffix}")
    assert set(fake) == {"town", "x", "y"} and fake.truth["a"][1] == -3
    found = ppl.compile(text, path).run().summary()
    assert (abs(found.mean - [*fake.truth["a"], 7]) < 4.5 * found.sd).all()
    assert ppl.compile(text, fake).run().summary().mean == pytest.approx(found.mean)


def test_draws_and_the_recurrences_that_they_feed_advance_together():
    text = """
        k ~ N(0, 1); u[1] = k; f[1] = 1; g[1] = 2; y[1] ~ N(0, 1e-9)
        for t in 2:6 {
          u[t] = u[t - 1] / 2; f[t] = f[t - 1] / 3 + y[t - 1]; g[t] = f[t] - g[t - 1] / 4
          y[t] ~ N(g[t] + u[t], 1e-9)
        }"""
    fake = ppl.compile(text).simulate(seed=1)
    u, f, g, y = fake.truth["k"], 1, 2, [0]
    for _ in range(5):
        u, f = u / 2, f / 3 + y[-1]
        g = f - g / 4
        y.append(g + u)
    assert fake["y"] == pytest.approx(y, abs=1e-6)


def test_labels_that_a_table_would_change_are_written_as_json():
    fake = ppl.compile("a[levels(g)] ~ N(0, 1); y ~ N(a[g], 1)", {"g": ["=1", "+"]}).simulate(seed=1)
    assert json.loads(repr(fake))["g"] == ["=1", "+"]


def test_the_prior_predictive_ignores_the_data():
    model = ppl.compile("theta ~ Beta(2, 3); y ~ Bin(10, theta)", {"y": 7})
    assert model.prior_predictive().summary()["y"]["distribution"] == "BetaBinomial(10, 2, 3)"
    assert model.prior_predictive({"theta": 0.25}).summary()["y"]["distribution"] == "Binomial(10, 0.25)"
    with pytest.raises(ppl.PplError, match="improper"):
        ppl.compile("m ~ Flat(); y ~ N(m, 1)", {"y": Y}).simulate()


def test_poisson_fails_on_overdispersed_counts_and_the_negative_binomial_passes():
    data = {"y": stats.nbinom(1.5, 0.2).rvs(150, random_state=0)}
    poisson = ppl.compile("rate ~ Gamma(2, 0.2); y ~ Poisson(rate)", data).run(seed=1).ppc("var(y) / mean(y)")
    assert not poisson.passed and poisson.p_values["var(y) / mean(y)"] == 0 == poisson.p_values["sd(y)"]
    text = "m ~ Gamma(2, 0.2); r ~ Gamma(2, 0.5); y ~ NegativeBinomial(r, mean = m)"
    assert ppl.compile(text, data).run(seed=1).ppc("var(y) / mean(y)").passed


def test_p_values_match_their_closed_forms():
    posterior = ppl.compile("m ~ N(0, 2); y ~ N(m, 1.5)", {"y": Y}).run(seed=5)
    found = posterior.ppc("sum((y - m)^2)").to_dict()["statistics"]
    variance = 1 / (1 / 4 + 7 / 2.25)
    m = stats.norm(variance * Y.sum() / 2.25, variance**0.5)
    expected = {
        "mean(y)": stats.norm(m.mean(), (variance + 2.25 / 7) ** 0.5).sf(Y.mean()),
        "sd(y)": stats.chi2(6).sf(6 * Y.var(ddof=1) / 2.25),
        "sum((y - m)^2)": m.expect(lambda m: stats.chi2.sf(((Y - m) ** 2).sum() / 2.25, 7)),
    }
    expected["dispersion of y"] = expected["sum((y - m)^2)"]
    for name, p in expected.items():
        assert abs(found[name]["p_value"] - p) < 4.5 * found[name]["mcse"]
    one = ppl.compile("t ~ Beta(2, 3); y ~ Bin(10, t)", {"y": 7}).run().ppc()
    assert one.p_values["y"] == pytest.approx(stats.betabinom(10, 9, 6).sf(6))
    for stat in ("y", "m"):
        with pytest.raises(ppl.PplError, match="bad-statistic"):
            posterior.ppc(stat)
