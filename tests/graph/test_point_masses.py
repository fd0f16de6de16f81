"""`Exactly` in a mixture, as a prior and as a likelihood. Expected values are by SciPy and quadrature."""

import itertools

import numpy as np
import pytest
from scipy import integrate, stats

import ppl

NULL = "p ~ Mixture([0.3, 0.7], [Exactly(0.25), Beta(2, 3)]); k ~ Binomial(12, p); data { k = 4 }"
WEIGHED = np.array([0.3 * stats.binom.pmf(4, 12, 0.25), 0.7 * stats.betabinom.pmf(4, 12, 2, 3)])
AT_NULL = WEIGHED[0] / WEIGHED.sum()
HURDLE = "q ~ Beta(2, 2); r ~ Gamma(3, 1); y ~ Mixture([q, 1 - q], [Exactly(0), Exponential(r)])"


def rows(posterior):
    return posterior.to_dict()["variables"]


def assert_near(row, expected):
    assert abs(row["mean"] - expected) <= 4.5 * row["mcse"] + 1e-9


def test_a_point_null_is_exact():
    posterior = ppl.compile(NULL).run(query=["p == 0.25", "p > 0.25", "p >= 0.25"])
    found, slab = rows(posterior), stats.beta(6, 11)
    assert posterior.exact
    assert posterior.log_evidence == pytest.approx(np.log(WEIGHED.sum()))
    assert found["p == 0.25"]["mean"] == pytest.approx(AT_NULL)
    assert found["p > 0.25"]["mean"] == pytest.approx((1 - AT_NULL) * slab.sf(0.25))
    assert found["p >= 0.25"]["mean"] == pytest.approx(AT_NULL + (1 - AT_NULL) * slab.sf(0.25))
    assert found["p"]["mean"] == pytest.approx(AT_NULL * 0.25 + (1 - AT_NULL) * slab.mean())
    assert found["p"]["lower"] == pytest.approx(slab.ppf(0.025 / (1 - AT_NULL)))
    assert found["p"]["mode"] == 0.25
    assert "a point mass stays where it is" in str(ppl.compile(NULL).explain())


@pytest.mark.parametrize("method", ["gibbs", "mh", "nuts", "importance"])
def test_every_sampler_finds_the_point_mass(method):
    assert_near(rows(ppl.compile(NULL).run(method, seed=1, query="p == 0.25"))["p == 0.25"], AT_NULL)


def test_a_slab_that_is_not_conjugate():
    model = "b ~ Mixture([1, 1], [Exactly(0), Normal(0, 1)]); y ~ Poisson(exp(b)); data { y = [2, 1, 3] }"
    likelihood = lambda b: stats.poisson.pmf([2, 1, 3], np.exp(b)).prod()  # noqa: E731
    slab = integrate.quad(lambda b: likelihood(b) * stats.norm.pdf(b), -8, 8)[0]
    found = rows(ppl.compile(model).run(seed=1, query="b == 0"))
    assert_near(found["b == 0"], likelihood(0) / (likelihood(0) + slab))


def test_spike_and_slab_regression():
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(9, 3)), rng.normal(size=9)
    y += 1.2 * x[:, 0]
    model = "b[1:3] ~ Mixture([0.6, 0.4], [Exactly(0), Normal(0, 2)]); y ~ Normal(X @ b, 1)"
    posterior = ppl.compile(model, {"X": x, "y": y}).run(seed=1, query="b != 0")
    cases = np.array(list(itertools.product([0, 1], repeat=3)))
    masses = np.array(
        [
            np.where(case, 0.4, 0.6).prod()
            * stats.multivariate_normal.pdf(y, cov=np.eye(9) + 4 * (x * case) @ x.T)
            for case in cases
        ]
    )
    assert posterior.log_evidence == pytest.approx(np.log(masses.sum()))
    for k, expected in enumerate(masses @ cases / masses.sum(), 1):
        assert_near(rows(posterior)[f"(b != 0)[{k}]"], expected)


def test_a_point_mass_at_another_unknown():
    model = "a ~ Beta(1, 1); b ~ Mixture([1, 1], [Exactly(a), Beta(1, 1)]); u ~ Bin(8, a); v ~ Bin(6, b)"
    posterior = ppl.compile(model, {"u": 2, "v": 5}).run(seed=1, query="a == b")
    same = integrate.quad(lambda p: stats.binom.pmf(2, 8, p) * stats.binom.pmf(5, 6, p), 0, 1)[0]
    assert posterior.log_evidence == pytest.approx(np.log((same + 1 / 63) / 2))
    assert_near(rows(posterior)["a == b"], same / (same + 1 / 63))


def test_only_point_masses_and_nested_mixtures():
    prior = "Mixture([1, 1], [Exactly(0.2), Mixture([1, 3], Exactly([0.5, 0.9]))])"
    posterior = ppl.compile(f"p ~ {prior}; k ~ Bin(5, p); data {{ k = 3 }}").run()
    masses = np.array([4, 1, 3]) / 8 * stats.binom.pmf(3, 5, [0.2, 0.5, 0.9])
    assert rows(posterior)["p"]["mean"] == pytest.approx(masses @ [0.2, 0.5, 0.9] / masses.sum())
    assert posterior.log_evidence == pytest.approx(np.log(masses.sum()))


def test_a_hurdle_with_a_missing_value_and_new_rows():
    posterior = ppl.compile(HURDLE, {"y": [0, 2.5, None, 0, 0.5, 0]}).run(seed=1, query="y[3] == 0")
    assert posterior.distribution("q").args == (5, 4)
    assert posterior.distribution("r").mean() == pytest.approx(5 / 4)
    assert_near(rows(posterior)["y[3] == 0"], 5 / 9)
    zeros = posterior.predict(rows=1, seed=1)["y"] == 0
    assert abs(zeros.mean() - 5 / 9) < 4.5 * 0.5 / zeros.size**0.5
    assert posterior.update({"y": [0]}).distribution("q").args == (6, 4)


def test_zero_inflation_of_counts():
    model = "q ~ Beta(1, 1); y ~ Mixture([q, 1 - q], [Exactly(0), Poisson(2)]); data { y = [0, 0, 3] }"
    density = lambda q: (q + (1 - q) * np.exp(-2)) ** 2 * (1 - q)  # noqa: E731
    expected = integrate.quad(lambda q: q * density(q), 0, 1)[0] / integrate.quad(density, 0, 1)[0]
    assert_near(rows(ppl.compile(model).run(seed=1))["q"], expected)


def test_saving_and_predicting_keep_the_point_mass(tmp_path):
    posterior = ppl.compile(NULL).run("gibbs", seed=1)
    posterior.save(tmp_path / "fit.nc")
    opened = ppl.load_result(tmp_path / "fit.nc")
    assert np.array_equal(opened["p"], posterior["p"])
    assert np.array_equal(opened.to_arviz().posterior["p"].values, posterior["p"])
    assert_near(rows(opened.predict(seed=2))["k[1]"], 12 * (AT_NULL * 0.25 + (1 - AT_NULL) * 6 / 17))


def test_maximum_likelihood_ignores_the_prior():
    assert rows(ppl.compile(NULL).fit(seed=1))["p"]["estimate"] == pytest.approx(4 / 12, abs=1e-5)
    with pytest.raises(ppl.PplError, match="point mass"):
        ppl.compile(NULL).fit("map")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (
            "m ~ N(0, 1); y ~ Mixture([1, 1], [Exactly(m), N(0, 1)]); data { y = 1 }",
            "where its point masses lie",
        ),
        ("y ~ Mixture([1, 1], [Exactly(0.5), Poisson(1)])", "whole number"),
        ("y ~ Truncated(Mixture([1, 1], [Exactly(0), N(0, 1)]), lower = 0)", "point mass"),
    ],
)
def test_refusals(model, cause):
    with pytest.raises(ppl.PplError, match=cause):
        ppl.compile(model)


@pytest.mark.parametrize("w", [[0.9, 0.6], [0.9, 0.6, 0.2]])
def test_a_chance_and_its_complement_are_the_components_however_many_rows_they_have(w):
    model = "b ~ Mixture([w, 1 - w], [Exactly(0), N(0, 1)]); y ~ N(b, 1)"
    found = rows(ppl.compile(model, {"w": w, "y": np.zeros(len(w))}).run(query="b == 0"))
    assert [found[f"(b == 0)[{k + 1}]"]["mean"] for k in range(len(w))] == pytest.approx(
        [chance / (chance + (1 - chance) / 2**0.5) for chance in w]
    )
