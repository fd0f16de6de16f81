"""Comparing and averaging models, against SciPy's normal algebra and against brute force."""

import json
import shutil
import subprocess
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from scipy import optimize, special, stats
from typer.testing import CliRunner

import ppl
from ppl.cli.main import app
from ppl.infer.tasks import _run_batch
from ppl.workflow.compare.crossval import smoothed
from ppl.workflow.predict.average import stack_log_scores, stack_squares

X = np.linspace(-2, 2, 12)
Y = 1 + 0.4 * X + np.random.default_rng(0).normal(size=12)
DATA = {"x": X, "y": Y}
LINE, LEVEL = "a ~ N(0, 3); b ~ N(0, 2); y ~ N(a + b * x, 1)", "a ~ N(0, 3); y ~ N(a, 1)"
COVARIANCES = [9 + 4 * np.outer(X, X) + np.eye(12), 9 + np.eye(12)]


def models():
    return {"line": ppl.compile(LINE, DATA), "level": ppl.compile(LEVEL, DATA)}


def log_mass(covariance, rows, y=Y):
    return stats.multivariate_normal.logpdf(y[rows], cov=covariance[np.ix_(rows, rows)])


def left_out(covariance, y=Y):
    """Each point's predictive, given the others."""
    precision = np.linalg.inv(covariance)
    return stats.norm(y - precision @ y / precision.diagonal(), precision.diagonal() ** -0.5)


def test_fair_against_biased_coin(tmp_path):
    (fair := tmp_path / "fair.ppl").write_text("y ~ Bin(N, 0.5)")
    (biased := tmp_path / "biased.ppl").write_text("theta ~ Beta(2, 3); y ~ Bin(N, theta)")
    arguments = ["compare", str(fair), str(biased), "--set", "N=20", "--set", "y=15", "--prior-odds", "9:1"]
    found = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)["models"]
    factor = special.beta(17, 8) / special.beta(2, 3) / 0.5**20
    assert [row["name"] for row in found] == ["fair", "biased"]
    assert found[0]["log_evidence"] == pytest.approx(stats.binom.logpmf(15, 20, 0.5)) == found[0]["elpd_loo"]
    assert (found[1]["bayes_factor"], found[1]["probability"]) == pytest.approx(
        (factor, factor / (9 + factor))
    )
    assert f"{factor:.4g}" in CliRunner().invoke(app, arguments).stdout


def test_every_figure_of_two_normal_models():
    found = ppl.compare(models(), clml=5, seed=1).models
    pointwise = [left_out(covariance).logpdf(Y) for covariance in COVARIANCES]
    best = max(pointwise, key=np.sum)
    for row, covariance, own, size in zip(found, COVARIANCES, pointwise, (2, 1)):
        whole = log_mass(covariance, range(12))
        top = stats.norm.logpdf(Y, np.polyval(np.polyfit(X, Y, size - 1), X)).sum()
        assert row["loo_method"] == "exact" and row["pointwise"] == pytest.approx(own)
        assert row["elpd_diff_se"] == pytest.approx(12**0.5 * np.std(own - best, ddof=1), abs=1e-9)
        assert (row["log_evidence"], row["clml"]) == pytest.approx(
            (whole, whole - log_mass(covariance, range(4)))
        )
        assert (row["aic"], row["bic"]) == pytest.approx((2 * size - 2 * top, size * np.log(12) - 2 * top))
        # The fitted values are normal, with mean m and variance v.
        noise = np.linalg.inv(covariance)
        m, v = Y - noise @ Y, 1 - noise.diagonal()
        waic = -2 * (stats.norm.logpdf(Y, m, (1 + v) ** 0.5) - v * (Y - m) ** 2 - v**2 / 2).sum()
        assert abs(row["waic"] - waic) < 4.5 * row["waic_error"]


def test_the_conditional_marginal_likelihood_runs_from_the_evidence_to_leave_one_out():
    line = models()["line"]
    first = ppl.compare(line, clml=1, seed=1).models[0]
    assert first["clml"] == pytest.approx(first["log_evidence"])
    last = ppl.compare(line, clml=12, orderings=300, seed=1).models[0]
    assert abs(last["clml"] - last["elpd_loo"] / 12) < 4.5 * last["clml_error"]
    flat = ppl.compare(ppl.compile("a ~ Flat(); y ~ N(a, 1)", DATA), clml=2, seed=1).models[0]
    assert flat["log_evidence"] is None
    assert flat["clml"] == pytest.approx(stats.multivariate_normal.logpdf(Y[1:] - Y[0], cov=1 + np.eye(11)))


@pytest.mark.parametrize(
    "text",
    [
        "t ~ Gamma(2, 1); a ~ N(0, prec = t); b ~ N(1, prec = 2 * t); y ~ N(a + b * x, prec = t)",
        "rate[1:3] ~ Gamma(2, 1); k ~ Poisson(rate[g])",
        "p[1:3] ~ Dirichlet([1, 2, 3]); g ~ Categorical(p)",
        "top ~ Pareto(2, 1); k ~ Uniform(0, top)",
        "c ~ Bernoulli(0.3); m ~ N(0, 2); y ~ N(m + c * x, 1)",
    ],
)
def test_exact_leave_one_out_is_the_ratio_of_evidences(text):
    data = {"x": X[:5], "y": Y[:5], "k": [3, 1, 4, 1, 5], "g": [1, 1, 2, 3, 3]}
    row = ppl.compare(ppl.compile(text, data), seed=1).models[0]
    fewer = [{key: np.delete(column, i) for key, column in data.items()} for i in range(5)]
    expected = [row["log_evidence"] - ppl.compile(text, own).run().log_evidence for own in fewer]
    assert row["loo_method"] == "exact" and row["pointwise"] == pytest.approx(expected)


@pytest.mark.parametrize("method", ["psis", "importance"])
def test_reweighting_agrees_with_the_closed_form(method):
    row = ppl.compare(models()["line"], loo=method, seed=1).models[0]
    assert abs(row["elpd_loo"] - left_out(COVARIANCES[0]).logpdf(Y).sum()) < 4.5 * row["elpd_loo_error"] < 0.3


def test_psis_agrees_with_brute_force_refits_on_a_regression():
    model = ppl.compile("a ~ N(0, 3); b ~ N(0, 2); s ~ HalfNormal(2); y ~ N(a + b * x, s)", DATA)
    psis, refits = (ppl.compare(model, loo=loo, folds=12, seed=1).models[0] for loo in ("auto", "kfold"))
    scales = np.linspace(0.05, 6, 80)

    def by_quadrature(rows):
        logs = [log_mass(COVARIANCES[0] + (s**2 - 1) * np.eye(12), rows) for s in scales]
        return special.logsumexp(logs + stats.halfnorm.logpdf(scales, 0, 2))

    truth = 12 * by_quadrature(range(12)) - sum(by_quadrature(np.delete(range(12), i)) for i in range(12))
    assert (psis["loo_method"], refits["loo_method"]) == ("psis", "12-fold")
    for row in (psis, refits):
        assert abs(row["elpd_loo"] - truth) < 4.5 * row["elpd_loo_error"] < 0.4


def test_a_point_with_a_high_k_is_refitted():
    x, y = np.append(X, 25), np.append(Y, 2)
    model = ppl.compile(LINE, {"x": x, "y": y})
    row = ppl.compare(model, loo="psis", seed=1).models[0]
    truth = left_out(9 + 4 * np.outer(x, x) + np.eye(13), y).logpdf(y).sum()
    assert row["refitted"] == ["y[13]"] and row["pareto_k"][12] > 0.7
    assert abs(row["elpd_loo"] - truth) < 4.5 * row["elpd_loo_error"]
    assert "high-pareto-k" in [w.code for w in ppl.compare(model, loo="psis", refits=0, seed=1).warnings]


@pytest.mark.parametrize(
    "states",
    [
        "z[1:6] ~ Categorical([0.3, 0.7])",
        "z[1] ~ Categorical([0.3, 0.7]); for t in 2:6 { z[t] ~ Categorical(A[z[t - 1], :]) }",
    ],
)
def test_a_state_that_its_own_observation_settles_does_not_flatter_the_score(states):
    data = {"y": [0.3, 12.5, 11, 13, -1, 12], "A": [[0.8, 0.2], [0.3, 0.7]]}
    model = ppl.compile(f"{states}; m ~ N(10, 3); y ~ N(m * (z - 1), 1)", data)
    exact, psis = (ppl.compare(model, loo=loo, seed=1).models[0] for loo in ("auto", "psis"))
    assert exact["loo_method"] == "exact" and not psis["refitted"]
    assert abs(psis["elpd_loo"] - exact["elpd_loo"]) < 4.5 * psis["elpd_loo_error"] < 0.3


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_psis_agrees_with_r(tmp_path):
    if subprocess.run(["Rscript", "-e", "library(loo)"], capture_output=True).returncode:
        pytest.skip("needs R's loo")
    # The tail has 3√n draws, which R rounds up and ArviZ down, so n is a square.
    logs = stats.norm.logpdf([0.1, 1, 2, 4], np.random.default_rng(0).normal(0, 0.5, (3600, 1)))
    np.savetxt(tmp_path / "logs", logs)
    code = "cat(loo::loo(as.matrix(read.table('logs')), r_eff = rep(1, 4))$pointwise[, 'elpd_loo'])"
    printed = subprocess.run(["Rscript", "-e", code], cwd=tmp_path, capture_output=True, text=True).stdout
    ours = [special.logsumexp(smoothed(own, 1)[0] + own) for own in logs.T]
    assert ours == pytest.approx(list(map(float, printed.split())), abs=1e-5)


def test_savage_dickey_is_the_ratio_of_the_two_densities():
    model = ppl.compile("a ~ Flat(); b ~ N(0, 2); y ~ N(a + b * x, 1)", DATA)
    found = ppl.compare(model, null={"b": 0}, seed=1).to_dict()
    precision = X @ X + 1 / 4
    posterior, prior = stats.norm.pdf(0, X @ Y / precision, precision**-0.5), stats.norm.pdf(0, 0, 2)
    ratio = found["savage_dickey"]
    assert (ratio["posterior_density"], ratio["prior_density"]) == pytest.approx((posterior, prior))
    assert found["models"][0]["probability"] == pytest.approx(posterior / (posterior + prior))
    null, full = ppl.compare(models()["line"], null={"b": 0}, seed=1).models
    level = ppl.compare(models()["level"], seed=1).models[0]
    for key in ("log_evidence", "elpd_loo", "bic"):
        assert null[key] == pytest.approx(level[key]) != full[key]


def test_vectors_and_their_elements_are_scored_alike():
    pairs = {"y": Y.reshape(6, 2)}
    texts = [LEVEL, "a ~ N(0, 3); for i in 1:6 { y[i, :] ~ MVN([a, a], cov = identity(2)) }"]
    apart, together = ppl.compare([ppl.compile(text, pairs) for text in texts], seed=1).models
    assert len(apart["pointwise"]) == 6 and apart["pointwise"] == pytest.approx(together["pointwise"])


@pytest.mark.parametrize(
    ("text", "data", "why"),
    [
        (LEVEL, {"y": Y[:-1]}, "12 values"),
        (LEVEL, {"y": np.where(X > 1.9, 0, Y)}, "`y[12]` differs"),
        (LEVEL + "; x ~ N(0, 1)", DATA, "--observed y"),
        (LEVEL + "; factor -a^2", DATA, "factor"),
    ],
)
def test_different_observations_are_refused(text, data, why):
    with pytest.raises(ppl.PplError, match="different-observations") as caught:
        ppl.compare([models()["level"], ppl.compile(text, data)])
    assert why in str(caught.value)


def test_other_observations_can_be_conditioned_on():
    both = ppl.compile(LINE + "; m ~ N(0, 1); x ~ N(m, 2)", DATA)
    plain, given = ppl.compare([models()["line"], both], observed="y", seed=1).models
    for key in ("log_evidence", "elpd_loo", "aic"):
        assert given[key] == pytest.approx(plain[key])


@pytest.mark.slow
def test_other_processes_give_the_same_figures():
    options = {"loo": "kfold", "folds": 3, "seed": 1}
    robust = ppl.compile("a ~ N(0, 3); y ~ StudentT(4, a, 1)", DATA)
    candidates = [robust, robust.run(seed=1)]
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert (
            ppl.compare(candidates, executor=pool, **options).models
            == ppl.compare(candidates, **options).models
        )


class Recorder(Executor):
    def __init__(self):
        self.tasks = []

    def submit(self, task, *arguments):
        self.tasks.append((arguments[0] if task is _run_batch else task).__name__)
        (future := Future()).set_result(task(*arguments))
        return future


@pytest.mark.slow
def test_models_folds_and_chains_are_the_executors_tasks():
    robust = [ppl.compile(f"a ~ N(0, 3); y ~ StudentT({df}, a, 1)", DATA) for df in (4, 9)]
    for call, options, tasks in (
        (ppl.compare, {}, ["fit_and_score"] * 2),
        (ppl.compare, {"loo": "kfold", "folds": 3}, (["_whole_chain"] + ["_held_out"] * 3) * 2),
        (ppl.average, {}, ["_whole_chain"] * 2),
    ):
        pool = Recorder()
        there, here = (call(robust, chains=1, seed=1, executor=e, **options) for e in (pool, None))
        assert pool.tasks == tasks and there.to_dict() == here.to_dict()


def test_a_null_for_one_element_leaves_the_others_as_parameters():
    model = ppl.compile("b[1:3] ~ N(0, 3); y ~ N(b[1] + b[2] * x + b[3] * x^2, 1)", DATA)
    null = ppl.compare(model, null={"b[3]": 0}, draws=50, seed=1).models[0]
    top = stats.norm.logpdf(Y, np.polyval(np.polyfit(X, Y, 1), X)).sum()
    assert null["parameter_count"] == 2 and null["aic"] == pytest.approx(4 - 2 * top)


@pytest.mark.parametrize(("limit", "mixed"), [(1, True), (9, False)])
def test_a_censored_value_has_a_probability_and_not_a_density(limit, mixed):
    texts = (f"y ~ Censored(N(0, 1), upper = {limit})", "y ~ N(0, 1)")
    found = ppl.compare([ppl.compile(text, {"y": [0.5, 1]}) for text in texts], draws=50, seed=1)
    assert ("mixed-units" in [warning.code for warning in found.warnings]) == mixed


def test_weights_from_draws_are_not_called_exact():
    assert not ppl.average(models(), {"x": [3]}, weights="stacking-mse", draws=100, seed=1).exact


def test_stacking_finds_the_best_weights():
    rng = np.random.default_rng(1)
    y = rng.normal(size=200) + rng.choice([-1, 2], 200, p=[0.7, 0.3])
    means = np.array([-1.0, 2.0, 9.0]) + 0.3 * rng.normal(size=(200, 3))
    logs, simplex = stats.norm.logpdf(y[:, None], means), optimize.LinearConstraint(np.ones(3), 1, 1)
    for found, loss in (
        (stack_log_scores(logs), lambda w: -np.log(np.exp(logs) @ w).mean()),
        (stack_squares(means, y), lambda w: np.mean((y - means @ w) ** 2)),
    ):
        best = optimize.minimize(loss, [0.4, 0.3, 0.3], bounds=[(0, 1)] * 3, constraints=simplex, tol=1e-12)
        assert found == pytest.approx(best.x, abs=1e-4)


def test_averaged_predictions_are_the_mixture():
    own = [model.run().predict({"x": [3]}).summary() for model in models().values()]
    means, sds = np.array([(summary.mean[0], summary.sd[0]) for summary in own]).T
    held_out = [left_out(covariance) for covariance in COVARIANCES]
    densities = np.array([each.pdf(Y) for each in held_out])
    share = optimize.minimize_scalar(lambda w: -np.log([w, 1 - w] @ densities).sum(), bounds=(0, 1)).x
    expected = {
        "equal": np.array([0.5, 0.5]),
        "evidence": special.softmax([log_mass(covariance, range(12)) for covariance in COVARIANCES]),
        "bic": special.softmax([-row["bic"] / 2 for row in ppl.compare(models(), seed=1).models]),
        "stacking": np.array([share, 1 - share]),
    }
    for rule, w in expected.items():
        found = ppl.average(models(), {"x": [3]}, weights=rule, seed=1)
        summary = found.summary()
        assert found.exact and list(found.weights.values()) == pytest.approx(w, abs=1e-4)
        assert summary.mean[0] == pytest.approx(w @ means, abs=1e-3)
        assert w @ stats.norm.cdf(summary.upper[0], means, sds) == pytest.approx(0.975, abs=1e-4)
    free = ppl.average(models(), {"x": [3]}, weights="least-squares", draws=10_000, seed=1)
    w = np.array(list(free.weights.values()))
    predictions = np.array([each.mean() for each in held_out]).T
    assert np.sum((Y - predictions @ w) ** 2) < 1.001 * np.linalg.lstsq(predictions, Y)[1][0]
    assert free.summary().mean[0] == pytest.approx(w @ means) and np.isnan(free.summary().sd[0])
