"""The default method on posteriors that a chain alone gets wrong."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import ppl
from ppl.compiler.concavity import is_log_concave
from ppl.infer import supervise
from ppl.infer.search.lattice import Frame, Integral, UnsettledError
from tests.reliability import harness

# More dimensions that hang on `m` and leave its posterior as it is, so that quadrature cannot take the model.
WIDE = "e[1:6] ~ Laplace(m, 3); w ~ Logistic(e - m, 1)"
W = {"w": [0.5, -1, 2, 0, 1, -3]}


def assert_mean(posterior, name, expected):
    row = posterior.summary()[name]
    assert abs(row["mean"] - expected) < 4.5 * row["mcse"], row


def action(posterior):
    return next((own["action"] for own in posterior.to_dict()["diagnostics"] if "action" in own), "")


def codes(posterior):
    return {warning.code for warning in posterior.warnings}


@pytest.mark.parametrize(
    ("text", "density", "points"),
    [
        (
            "m ~ N(1, 3); y ~ N(m * m, 0.1); data { y = 9 }",
            lambda m: stats.norm.pdf(m, 1, 3) * stats.norm.pdf(9, m * m, 0.1),
            [-3, 3],
        ),
        (
            "m ~ Cauchy(0, 1); y ~ Laplace(m, 2); data { y = 4 }",
            lambda m: stats.cauchy.pdf(m) * stats.laplace.pdf(4, m, 2),
            [0, 4],
        ),
        (
            "m ~ N(0, 1); y ~ N(m + 2 * (m > 0.3), 1); data { y = 1 }",
            lambda m: stats.norm.pdf(m) * stats.norm.pdf(1, m + 2 * (m > 0.3)),
            [0.3],
        ),
        (
            "m ~ N(0, 4); y ~ N(sin(3 * m), 0.2); data { y = 0.9 }",
            lambda m: stats.norm.pdf(m, 0, 4) * stats.norm.pdf(0.9, np.sin(3 * m), 0.2),
            range(-20, 20),
        ),
    ],
)
def test_quadrature_gives_the_evidence_within_its_bound(text, density, points):
    def integral(function):
        return integrate.quad(function, -40, 40, points=points, limit=500)[0]

    posterior = ppl.compile(text).run(seed=1, query="m > 0.1")
    figures, total = posterior.to_dict(), integral(density)
    assert [step["method"] for step in figures["plan"]] == ["quadrature"] and not figures["exact"]
    assert abs(figures["log_evidence"] - math.log(total)) < figures["log_evidence_error"] + 1e-5 < 0.002
    assert_mean(posterior, "m > 0.1", integral(lambda m: density(m) * (m > 0.1)) / total)
    assert posterior.summary()["m"]["ess_bulk"] > 3000


def test_the_lattice_follows_a_curved_ridge_and_its_draws_are_exact():
    """x is standard normal, y is near x², and z is a t that follows y."""

    def density(points):
        x, y, z = np.moveaxis(points, -1, 0)
        return stats.norm.logpdf(x) + stats.norm.logpdf(y, x * x, 0.3) + stats.t.logpdf(z - y, 3)

    with np.errstate(all="ignore"):
        found = Integral(density, [Frame.at(density, np.zeros(3), density(np.zeros(3)), np.ones(3))], 60_000)
        x, y, z = found.draw(20_000, np.random.default_rng(1)).T
    assert abs(found.log) < found.error
    for draws, law in ((x, stats.norm()), (y - x * x, stats.norm(0, 0.3)), (z - y, stats.t(3))):
        assert stats.kstest(draws, law.cdf).pvalue > 0.001


def test_a_lattice_that_does_not_settle_gives_way_to_chains(monkeypatch):
    def refuse(*_):
        raise UnsettledError

    monkeypatch.setattr(Integral, "__init__", refuse)
    posterior = ppl.compile("m ~ Laplace(0, 1); y ~ Laplace(m, 1); data { y = 2 }").run(seed=1)
    assert "did not settle" in action(posterior) and posterior.log_evidence is None
    assert_mean(posterior, "m", 1)


TWO_MODES = f"m ~ N(2, 4); y ~ N(m * m, 0.3); data {{ y = 16 }}; {WIDE}"


def test_a_mode_that_every_chain_missed_gets_its_share():
    posterior = ppl.compile(TWO_MODES, W).run(seed=1, query="m > 0", init={"m": 4, "e": 4})
    assert "tempering" in action(posterior) and posterior.reliable
    assert_mean(posterior, "m > 0", special.expit(1))  # the prior's ratio at ±4
    again = ppl.compile(TWO_MODES, W).run(seed=1, query="m > 0", init={"m": 4, "e": 4}, threads=1)
    assert np.array_equal(again["e"], posterior["e"])


def test_modes_that_cannot_be_weighed_are_flagged(monkeypatch):
    monkeypatch.setattr(supervise, "EXTRA_WORK", 0)
    posterior = ppl.compile(TWO_MODES, W).run(seed=1, init={"m": 4, "e": 4})
    figures = posterior.to_dict()
    assert "missed-mode" in codes(posterior) and figures["reliable"] is False and "m" in figures["doubtful"]
    first, *rows = repr(posterior).splitlines()
    assert first.startswith("NOT RELIABLE") and any(row.startswith("m !") for row in rows)
    assert "NOT RELIABLE" in posterior._repr_html_()


def test_chains_in_a_mode_with_no_mass_start_again():
    model = ppl.compile(TWO_MODES.replace("N(2, 4)", "N(4, 0.8)"), W)
    posterior = model.run(seed=1, init={"m": -4, "e": -4})
    assert "started again" in action(posterior) and posterior.reliable and (posterior["m"] > 0).all()


def test_a_funnel_is_entered():
    model = ppl.compile("v ~ N(0, 3); x[1:5] ~ N(0, exp(v / 2)); y ~ Laplace(x, 1e6)", {"y": [0] * 5})
    posterior = model.run(seed=1, query="v < -4", without="recentre")
    assert "steps that adapt" in action(posterior) or "tempering" in action(posterior)
    assert posterior.reliable
    assert_mean(posterior, "v < -4", stats.norm.cdf(-4 / 3))


def test_a_short_run_stays_short():
    model = ppl.compile(f"m ~ N(0, 30); {WIDE}", W)
    posterior = model.run(seed=1, draws=30, warmup=30)
    assert not action(posterior) and not posterior.reliable and posterior["m"].shape == (4, 30)


def test_a_mixture_has_every_labelling_and_so_has_its_evidence():
    clusters = np.array([[-20.5, -19.7], [-10.2, -9.1], [10.3, 9.9], [20.4, 21.0]])
    text = "m[1:4] ~ Laplace(0, 20); y ~ Mixture([1, 1, 1, 1], N(m, 0.5))"
    model = ppl.compile(text, {"y": clusters.ravel()})
    posterior = model.run(seed=1, query=["m[1] > 15", "max(m)"])
    assert posterior.reliable
    assert_mean(posterior, "m[1] > 15", 1 / 4)
    assert_mean(posterior, "max(m)", 20.7 - 0.125 / 20)

    def alone(y):
        def density(m):
            return stats.laplace.pdf(m, 0, 20) * np.prod(stats.norm.pdf(y, m, 0.5) / 4)

        return math.log(integrate.quad(density, y[0] - 5, y[0] + 5)[0])

    evidence = model.evidence(seed=1)
    assert abs(evidence.log - math.log(24) - sum(map(alone, clusters))) < 4.5 * evidence.error


@pytest.mark.parametrize(
    ("likelihood", "concave"),
    [
        ("Bernoulli(inv_logit(a + b * x))", True),
        ("Poisson(exp(a - b * x))", True),
        ("Laplace(a + b * x, 2)", True),
        ("Cauchy(a + b * x, 2)", False),
        ("Normal(a * b * x, 1)", False),
        ("Normal(abs(a) + b * x, 1)", False),
    ],
)
def test_log_concavity_is_proved_only_where_it_holds(likelihood, concave):
    model = ppl.compile(
        f"a ~ N(0, 1); b ~ Laplace(0, 1); y ~ {likelihood}", {"x": [-1, 0.5, 2], "y": [0, 1, 1]}
    )
    (part,) = model.plan("nuts").sampled
    assert is_log_concave(part.unknowns, part.terms) == concave


@pytest.mark.parametrize("number", range(2, 22, 2))
def test_a_slice_of_the_random_models(number):
    ((case, judgement),) = harness.trials([number])
    assert judgement.verdict == "right", harness.line(case, judgement)


@pytest.mark.parametrize("centre", [0, 1e9])
def test_a_needle_at_an_observation_is_found(centre):
    text = f"x ~ N({centre}, 10); y ~ Mixture([1, 1], N([x, {centre}], [0.001, 5]))"
    total = (stats.norm.pdf(7, 0, 10) + stats.norm.pdf(7, 0, 5)) / 2
    assert ppl.compile(text, {"y": centre + 7}).run().log_evidence == pytest.approx(math.log(total), abs=2e-3)


def test_each_piece_of_a_support_is_found():
    posterior = ppl.compile("x ~ N(1, 10); y ~ Uniform(x^2 - 0.5, x^2 + 0.5)", {"y": 100}).run(
        seed=1, query="x > 0"
    )
    assert_mean(posterior, "x > 0", special.expit(0.2))


def test_components_that_differ_only_in_a_bound_are_not_relabelled():
    text = "m[1:2] ~ N(0, 10); s[1:2] ~ Uniform(0.2, [2, 10]); y ~ Mixture([1, 1], N(m, s))"
    model = ppl.compile(text, {"y": [-5, -5.5, -4, -5.2, -4.8, -5.1, 5, 6, 4]})
    for seed in range(3):
        assert model.run(seed=seed, draws=90)["s"][..., 0].max() < 2


def test_a_start_elsewhere_does_not_fix_a_mixtures_labels():
    text = "u ~ N(0, 1); m[1:2] ~ N(0, 9); s[1:2] ~ Gamma(5, 5); y ~ Mixture([1, 1], N(m, s))"
    model = ppl.compile(text, {"y": [-5, -5.5, -4, -5.2, 5, 6, 4, 5.5]})
    assert_mean(model.run(seed=1, init={"u": 0}, query="m[1] > m[2]"), "m[1] > m[2]", 0.5)
    assert (model.run(seed=1, init={"m": [-5, 5]})["m[1] < m[2]"]).mean() > 0.99


def test_threads_do_not_change_the_draws_of_quadrature():
    text = "s ~ HalfNormal(1); t ~ HalfNormal(1); x[1] ~ N(0, 1); for k in 2:40 { x[k] ~ N(x[k - 1], t) }; y ~ N(x, s)"
    model = ppl.compile(text, {"y": np.random.default_rng(1).normal(size=40).cumsum()})
    assert np.array_equal(*(model.run(seed=1, draws=4000, threads=n)["s"] for n in (1, 4)))


@pytest.mark.parametrize(
    "prior",
    [
        "m[1:2] ~ Ordered(N(0, 9))",
        "m[1] ~ N(0, 9); m[2] ~ Truncated(N(0, 9), lower = m[1])",
        "m[1:2] ~ N(0, 9); factor log(m[1] < m[2])",
    ],
)
def test_components_that_are_in_order_stay_so(prior):
    text = f"{prior}; s[1:2] ~ Gamma(5, 5); y ~ Mixture([1, 1], N(m, s))"
    assert ppl.compile(text, {"y": [-5, -5.5, -4, -5.2, 5, 6, 4, 5.5]}).run(seed=1)["m[1] < m[2]"].all()
