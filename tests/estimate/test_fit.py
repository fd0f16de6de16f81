"""Maximum likelihood and MAP, against statsmodels, SciPy and formulas."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats
from typer.testing import CliRunner

import ppl
from ppl.cli.main import app
from ppl.resources import models_folder

LOGISTIC = "b[1:3] ~ Normal(0, 5); logit(p) = X @ b; y ~ Bernoulli(p)"
NORMAL = "mu ~ Normal(0, 100); v ~ InverseGamma(2, 2); y ~ Normal(mu, var = v)"


@pytest.fixture(scope="module")
def logistic():
    rng = np.random.default_rng(1)
    X = np.column_stack([np.ones(300), rng.normal(2000, 300, 300), rng.normal(0, 0.01, 300)])
    y = rng.binomial(1, special.expit(X @ [-4, 0.002, 20]))
    return X, y, ppl.compile(LOGISTIC, {"X": X, "y": y})


def test_logistic_regression_and_its_tests_match_statsmodels(logistic):
    from statsmodels.discrete.discrete_model import Logit

    X, y, model = logistic
    fit, full, null = model.fit(seed=1), Logit(y, X).fit(disp=0), Logit(y, X[:, :1]).fit(disp=0)
    assert fit["b"] == pytest.approx(full.params, rel=1e-6)
    assert fit.se("b") == pytest.approx(full.bse, rel=1e-6)
    assert fit.objective == pytest.approx(full.llf)
    for kind in ("observed", "expected"):
        assert fit.information(kind) == pytest.approx(-full.model.hessian(full.params), rel=1e-5)
    rows = list(fit.to_dict(0.9)["variables"].values())
    assert [[row["lower"], row["upper"]] for row in rows] == pytest.approx(full.conf_int(0.1), rel=1e-5)
    assert [row["p_value"] for row in rows] == pytest.approx(full.pvalues, rel=1e-4)
    test = fit.test("b[2] = 0", "b[3] = 0", "2 * b[3] = b[2]")
    assert (test.df, test.on_boundary) == (2, False)
    assert test.likelihood_ratio_p == pytest.approx(stats.chi2.sf(2 * (full.llf - null.llf), 2), rel=1e-5)
    assert test.wald == pytest.approx(full.wald_test(np.eye(3)[1:], scalar=True).statistic, rel=1e-5)


def formulas(model):
    return model.fit(seed=1).to_dict()["information"]["expected_formulas"]


def test_information_in_symbols(logistic):
    coin = ppl.compile("theta ~ Beta(2, 3); y ~ Bin(n, theta)", {"n": 10, "y": 7})
    assert formulas(coin) == ["I[theta, theta] = n / (theta · (1 − theta))"]
    assert formulas(ppl.compile(NORMAL, {"y": 1.0})) == ["I[mu, mu] = 1 / v", "I[v, v] = 1 / (2 · v^2)"]
    lines = formulas(logistic[2])
    assert lines[0] == "I = XᵀΛX"
    assert lines[1].startswith("Λ[i, i] = ") and "inv_logit(eta[i])" in lines[1] and "/" not in lines[1]
    natural = formulas(ppl.compile("eta ~ Flat(); y ~ Poisson(exp(eta))", {"y": [1, 4, 2]}))
    assert natural[1].startswith("I = Cov(T)") and natural[2] == "T[eta] = Σ_i y[i]"


def test_closed_forms_keep_their_digits_far_from_zero():
    y = 1e9 + np.random.default_rng(2).normal(size=40)
    fit = ppl.compile("mu ~ Flat(); v ~ LogFlat(); y ~ Normal(mu, var = v)", {"y": y}).fit(seed=1)
    assert fit.to_dict()["closed_form"] and not fit.warnings
    assert (fit["mu"] - 1e9, fit["v"]) == pytest.approx(((y - 1e9).mean(), (y - 1e9).var()), abs=1e-6)
    assert (fit.se("mu"), fit.se("v")) == pytest.approx(
        (y.std() / 40**0.5, y.var() * (2 / 40) ** 0.5), rel=1e-3
    )
    assert fit.se("sqrt(v)") == pytest.approx(y.std() / 80**0.5, rel=1e-3)


def test_map_has_no_jacobian():
    fit = ppl.compile("theta ~ Beta(2, 3); y ~ Bin(10, theta)", {"y": 7}).fit("map")
    assert fit["theta"] == pytest.approx(8 / 13)
    assert fit.objective == pytest.approx(stats.beta.logpdf(8 / 13, 2, 3) + stats.binom.logpmf(7, 10, 8 / 13))
    assert ppl.compile("x ~ LogNormal(1, 0.5)").fit("map")["x"] == pytest.approx(np.exp(1 - 0.25))


@pytest.mark.parametrize(
    ("text", "data", "name", "estimate", "status"),
    [
        ("t ~ Beta(2, 2); y ~ Bin(10, t)", {"y": 0}, "t", 0, "boundary"),
        ("t ~ Pareto(1, 1); y ~ Uniform(0, t)", {"y": [2, 7.3, 5]}, "t", 7.3, "boundary"),
        ("p[1:3] ~ Dirichlet(1); y ~ Categorical(p)", {"y": [1, 1, 2]}, "p[3]", 0, "boundary"),
        ("m ~ Flat(); s ~ HalfFlat(); y ~ Normal(m, s)", {"y": [2, 2]}, "s", 0, "boundary"),
        (
            "b ~ Flat(); y ~ Bernoulli(inv_logit(b * x))",
            {"y": [1, 1, 0], "x": [-2, -1, 1]},
            "b",
            None,
            "-infinite",
        ),
        ("r ~ HalfFlat(); y ~ Poisson(1 / r)", {"y": [0, 0]}, "r", None, "+infinite"),
        (  # counts that vary less than a Poisson's
            "r ~ HalfFlat(); m ~ HalfFlat(); y ~ NegativeBinomial(r, r / (r + m))",
            {"y": [3, 4, 5, 4, 4, 3, 5, 4]},
            "r",
            None,
            "+infinite",
        ),
        ("m ~ Flat(); y ~ Laplace(m, 1)", {"y": [1, 2.5, 9]}, "m", 2.5, "irregular"),
    ],
)
def test_estimates_with_no_standard_error(text, data, name, estimate, status):
    for seed in range(3):
        fit = ppl.compile(text, data).fit(seed=seed)
        row = fit.to_dict()["variables"][name]
        assert (row["status"], row["se"]) == (status, None)
        assert row["estimate"] == (estimate and pytest.approx(estimate, abs=1e-4))
        assert fit.warnings


def test_zero_is_tested_for_a_covariance_and_not_for_a_variance():
    y = np.random.default_rng(2).normal(size=(30, 2))
    model = ppl.compile("S ~ IW(3, identity(2)); y ~ MvNormal([0, 0], S)", {"y": y})
    rows, (a, c, _, b) = model.fit(seed=1).to_dict()["variables"], (y.T @ y / 30).ravel()
    assert rows["S[1,1]"]["p_value"] is None
    assert rows["S[1,2]"]["p_value"] == pytest.approx(
        2 * stats.norm.sf(abs(c) * (30 / (a * b + c * c)) ** 0.5), rel=1e-4
    )


def test_responsibilities_name_the_latent_s_own_values():
    text = "w ~ Beta(1, 1); z[1:4] ~ Bernoulli(w); y ~ Normal(6 * z, 1)"
    fit = ppl.compile(text, {"y": [0.2, -0.4, 0.1, 6.3]}).fit("em", seed=1).to_dict()
    assert fit["states"] == {"z": ["0", "1"]}
    assert np.argmax(fit["responsibilities"]["z"], axis=1).tolist() == [0, 0, 0, 1]


def test_what_the_data_cannot_tell_apart():
    fit = ppl.compile("a ~ Flat(); b ~ Flat(); y ~ Poisson(exp(a + b))", {"y": [3, 5]}).fit(seed=1)
    assert [warning.code for warning in fit.warnings] == ["no-curvature"] and np.isnan(fit.se("a"))
    assert (fit["a + b"], fit.se("a + b")) == pytest.approx((np.log(4), 8**-0.5), rel=1e-3)


def test_latents_are_integrated_out():
    rng = np.random.default_rng(3)
    g = rng.integers(1, 9, 50)
    y = rng.normal(2, 1.5, 8)[g - 1] + rng.normal(size=50)
    text = "mu ~ Flat(); tau ~ HalfFlat(); s ~ HalfFlat(); a[1:8] ~ Normal(mu, tau); y ~ Normal(a[g], s)"
    model = ppl.compile(text, {"g": g, "y": y})

    def loss(p):
        cov = p[1] ** 2 * np.equal.outer(g, g) + p[2] ** 2 * np.eye(50)
        return -stats.multivariate_normal.logpdf(y - p[0], cov=cov)

    fit, best = model.fit(seed=1), optimize.minimize(loss, [1, 1, 1])
    assert fit.parameters == ["mu", "tau", "s"]
    assert [fit[name] for name in fit.parameters] == pytest.approx(abs(best.x), rel=1e-4)
    test = fit.test("tau = 0")
    assert test.on_boundary
    assert test.likelihood_ratio == pytest.approx(2 * (loss([y.mean(), 0, y.std()]) - best.fun), abs=1e-3)
    with ThreadPoolExecutor(2) as pool:
        assert model.fit(seed=1, executor=pool, restarts=2)["tau"] == model.fit(seed=1, restarts=2)["tau"]


def test_quadrature_and_monte_carlo_em_reach_the_same_integral():
    model = ppl.load(models_folder() / "random_effects.ppl")
    fit, data = model.fit(seed=1, restarts=1), {name: c.values for name, c in model.bound.data.items()}
    b = np.linspace(-6, 6, 2001)[:, None]
    p = special.expit(fit["alpha"] + fit["beta"] * data["dose"] + b)
    joint = stats.binom.pmf(data["y"], data["n"], p) * stats.norm.pdf(b, 0, fit["sigma"])
    assert fit.objective == pytest.approx(np.log(integrate.trapezoid(joint, b, axis=0)).sum(), abs=1e-6)
    for name, row in model.fit("mcem", seed=1, iterations=100).to_dict()["variables"].items():
        assert abs(row["estimate"] - fit[name]) < 5 * row["mcse"] < fit.se(name)
        assert row["se"] == pytest.approx(fit.se(name), rel=0.2)


@pytest.mark.parametrize("cooling", ["geometric", "linear", "logarithmic"])
def test_annealing_finds_the_mode_that_a_climb_misses(cooling):
    model, grid = ppl.load(models_folder() / "two_peaks.ppl"), np.linspace(-10, 10, 20_001)
    y = model.bound.data["y"].values
    heights = stats.cauchy.logpdf(y, grid[:, None]).sum(axis=1) + stats.norm.logpdf(grid, 0, 10)
    assert model.fit("map", init={"centre": -4})["centre"] < 0
    found = model.fit("anneal", init={"centre": -4}, cooling=cooling, seed=1)
    assert found["centre"] == pytest.approx(grid[heights.argmax()], abs=1e-3)


def test_annealing_among_many_modes_between_bounds():
    fit = ppl.compile("x[1:6] ~ Uniform(-5, 5); factor -sum(x^2 - 10 * cos(6.2832 * x))").fit(
        "anneal", init={"x": 4}, seed=1
    )
    assert fit["x"] == pytest.approx(0, abs=1e-4)
    assert fit.trace[-1] == pytest.approx(60 - 6 * np.log(10), abs=0.1)


def test_a_density_with_no_bound():
    fit = ppl.compile("t ~ Beta(0.5, 0.5); y ~ Bin(5, t); m ~ Normal(3, 2)", {"y": 0}).fit(
        "map", over="t,m", seed=1
    )
    assert (fit["t"], fit.objective) == (0, None)
    assert (fit["m"], fit.se("m")) == pytest.approx((3, 2), rel=1e-3)


def test_discrete_parameters():
    rng = np.random.default_rng(4)
    X, truth = rng.normal(size=(60, 16)), rng.integers(2, size=16)
    data = {"X": X, "y": X @ truth + rng.normal(0, 0.3, 60)}
    model = ppl.compile("on[1:16] ~ Bern(0.5); s ~ HalfNormal(5); y ~ Normal(X @ on, s)", data)
    assert model.fit("anneal", seed=1, restarts=1)["on"].tolist() == truth.tolist()
    with pytest.raises(ppl.PplError, match="anneal"):
        model.fit("map")
    text = (
        "k ~ DiscreteUniform(1, 6); r ~ HalfFlat(); for t in 1:7 { y[t] ~ Poisson(ifelse(t <= k, r, 0.5)) }"
    )
    fit = ppl.compile(text, {"y": [9, 7, 8, 0, 1, 0, 0]}).fit(seed=1)
    assert (fit["k"], fit["r"], fit.se("r")) == pytest.approx((3, 8, (8 / 3) ** 0.5), rel=1e-5)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"over": "nu"}, "not-a-parameter"),
        ({"method": "newton"}, "bad-option"),
        ({"cooling": "linear"}, "bad-option"),
        ({"prior": True}, "bad-option"),
        ({"init": {"v": -1}}, "bad-init"),
        ({"over": "mu", "query": "v"}, "not-a-parameter"),
        ({"method": "mcem"}, "unsuitable-method"),
        ({"method": "eb", "approximate": "moments"}, "unsuitable-method"),
    ],
)
def test_bad_requests(options, code):
    with pytest.raises(ppl.PplError) as error:
        ppl.compile(NORMAL, {"y": [1, 2, 4]}).fit(**options)
    assert error.value.message.code == code


def test_the_command_sets_both_intervals_side_by_side():
    arguments = ["fit", str(models_folder() / "coin.ppl"), "--credible", "--test", "theta = 0.5"]
    result = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert result["variables"]["theta"]["credible_lower"] == pytest.approx(stats.beta.ppf(0.025, 9, 6))
    assert result["test"]["wald"] == pytest.approx(0.2**2 / 0.021, rel=1e-5)
    text = CliRunner().invoke(app, arguments).stdout
    assert "confidence interval" in text and "credible interval" in text


def test_a_query_is_not_abridged_with_its_plate():
    model = ppl.compile("m[1:12] ~ Flat(); y ~ Normal(m, 1)", {"y": np.arange(12)})
    assert "m[2] - m[1]" in repr(model.fit(query="m[2] - m[1]"))
