"""Squares as variances, undefined and missing values, indices by a support, and misnamed data."""

import numpy as np
import pytest
from scipy import integrate, stats

import ppl


def refusal(model, data=None):
    with pytest.raises(ppl.PplError) as caught:
        ppl.compile(model, data)
    return caught.value.message


@pytest.mark.parametrize(
    ("spread", "sd"),
    [
        *[(text, 3) for text in ("3^2", "3**2", "3²", "s²", "(s)²", "pow(s, 2)", "s * s", "(s^2)", "s")],
        ("s^2 / 4", 1.5),
        ("4 * s * s", 6),
        ("sum([s, 4]^2)", 5),
        ("1 / (1 / s^2 + 1 / 4^2)", 2.4),
        ("s^2 + 4^2", 5),
        ("s^2 * (1 - 0.6^2)", 2.4),
        ("sqrt(s^2 + 4^2)", 5),
        ("sd = s^2", 9),
        ("s^3", 27),
    ],
)
def test_a_square_is_a_variance(spread, sd):
    posterior = ppl.compile(f"x ~ N(1, {spread}); z ~ LogNormal(0, {spread}); data {{ s = 3 }}").run()
    assert posterior.distribution("x").std() == pytest.approx(sd)
    assert posterior.distribution("z").ppf(stats.norm.cdf(1)) == pytest.approx(np.exp(sd))
    assert len(posterior.to_dict()["notes"]) == (
        0 if spread in ("s", "sd = s^2", "s^3") or "sqrt" in spread else 2
    )


def test_a_square_is_a_variance_wherever_a_normal_stands():
    model = ppl.compile("x ~ Truncated(Mixture([1, 1], [N(0, 2^2), N(0, 2)]), lower = 0)")
    found = model.run(query="cdf(N(0, 2^2), 2)").to_dict()["variables"]
    assert found["x"]["mean"] == pytest.approx(stats.halfnorm(scale=2).mean())
    assert found["cdf(N(0, 2^2), 2)"]["mean"] == pytest.approx(stats.norm.cdf(1))


def test_part_of_a_square_shows_both_readings():
    assert refusal("x ~ N(0, 1 + s^2)", {"s": 2}).fix == "write `N(0, var = 1 + s^2)` or `N(0, sd = 1 + s^2)`"


def prepared(formula, **data):
    """The computed values, with NaN for those that are then predicted."""
    model = ppl.compile(f"prepare {{ z = {formula} }}; z ~ Normal(0, 1)", data)
    return model.bound.data["z"].values


@pytest.mark.parametrize(
    "formula",
    [
        *("sqrt(y)", "log(y)", "y^0.5 * y^0.5", "log(y) - log(y)", "0 * log(y)", "sqrt(y)^0", "asin(y)"),
        *(
            "log(y) > 0",
            "log(y) != 1",
            "not log(y)",
            "ifelse(sqrt(y), 1, 2)",
            "max(log(y), 0)",
            "k / k",
            "0 / k",
        ),
        *("k / (2 * k) >= 0", "k * (1 / k)", "y < 0 and log(y) > 0", "y > 0 or log(y) > 0"),
    ],
)
def test_an_undefined_datum_names_its_row(formula):
    message = refusal(
        f"prepare {{ z = {formula} }}; z ~ Normal(0, 1)", {"y": [0.5, -4, None], "k": [1, 0, None]}
    )
    assert message.code == "undefined-value"
    assert "row 2" in message.cause


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("log(y)", [0, np.nan, np.log(4)]),
        ("y > 2", [0, np.nan, 1]),
        ("y != 1", [0, np.nan, 1]),
        ("y - y", [0, np.nan, 0]),
        ("0 * y", [0, np.nan, 0]),
        ("ifelse(y > 2, 5, 6)", [6, np.nan, 5]),
        ("ifelse(x > 1, 7, y)", [1, 7, 7]),
        ("min(y, 2)", [1, np.nan, 2]),
        ('g == "a"', [1, np.nan, 0]),
        ('"b" != g', [1, np.nan, 0]),
        ("y > 2 and x > 2", [0, 0, 1]),
        ("y > 2 or x > 2", [0, np.nan, 1]),
        ("cumsum(y)", [1, np.nan, np.nan]),
        ("[y[1], y[2]] > 0", [1, np.nan]),
        ("ifelse(x > 1, log(x - 1.5), 0)", [0, np.log(0.5), np.log(1.5)]),
    ],
)
def test_a_missing_datum_stays_missing(formula, expected):
    found = prepared(formula, y=[1, None, 4], x=[1, 2, 3], g=["a", None, "b"])
    assert found == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("formula", ["y - mean(y)", "rank(y)", "y > max(y) / 2"])
def test_a_summary_of_a_missing_datum_does_not_erase_the_rest(formula):
    assert (
        "`y[2]` is missing"
        in refusal(f"prepare {{ z = {formula} }}; z ~ Normal(0, 1)", {"y": [1, None, 4]}).cause
    )


@pytest.mark.parametrize(
    ("definitions", "mean"),
    [
        ("r = sqrt(v); m = r * r", lambda v: v),
        ("a = log(v); b = log(v); m = v + a - b", lambda v: v),
        ("m = v^1.5 / v^0.5", lambda v: v),
        ("m = ifelse(log(v) > 0, 1, 0)", lambda v: v > 1),
    ],
)
def test_algebra_keeps_a_domain(definitions, mean):
    posterior = ppl.compile(f"v ~ Normal(0, 1); {definitions}; y ~ Normal(m, 1); data {{ y = 0.3 }}").run(
        seed=1
    )
    first, total = (
        integrate.quad(
            lambda v, k=k: v**k * stats.norm.pdf(v) * stats.norm.pdf(0.3, mean(v)), 0, 9, points=[1]
        )[0]
        for k in (1, 0)
    )
    row = posterior.to_dict()["variables"]["v"]
    assert abs(row["mean"] - first / total) < 4.5 * row["mcse"]
    assert "may-be-invalid" in [warning.code for warning in posterior.warnings]


def test_a_domain_that_provably_holds_costs_nothing():
    model = "v ~ Gamma(2, 1); r = sqrt(v); y ~ Poisson(r * r * v / v); data { y = 3 }"
    assert ppl.compile(model).run().distribution("v").mean() == pytest.approx(2.5)


def test_a_comparison_with_an_undefined_draw_is_missing():
    model = "s ~ Normal(1, 1); x ~ Normal(0, s); flag = x > 0; w ~ Normal(ifelse(x > 0, 1, 2), 1)"
    posterior = ppl.compile(model).run(seed=1)
    undefined = posterior["s"] <= 0
    assert undefined.any()
    for text in ("flag", "w", "log(s) > 0", "not (sqrt(s) < 1)"):
        assert np.array_equal(np.isnan(posterior[text]), undefined), text


@pytest.mark.parametrize(
    ("model", "fix"),
    [
        ("D ~ Bernoulli(0.9999); y ~ Normal(m[D], 1)", "`m[D + 1]`"),
        ("q ~ Beta(1, 1); D[1:3] ~ Bernoulli(q); y ~ Normal(m[D], 1)", "`m[D + 1]`"),
        ("A ~ Bern(0.5); B ~ Bern(0.5); y ~ Normal(M[A + 1, B], 1)", "`M[A + 1, B + 1]`"),
        ("A ~ Bern(0.5); B ~ Bern(0.5); y ~ Normal(m[A + B], 1)", "`m[A + B + 1]`"),
        ("k ~ Binomial(2, 0.5); y ~ Normal(m[k + 1], 1)", "longer"),
        ("k ~ Poisson(0.1); shown = m[k + 1]", "Truncated"),
        ("k ~ Categorical([1, 1, 1]); y ~ Normal(m[k], 1)", "longer"),
        ("D[1:2] ~ Bernoulli(0.5); y ~ Normal(m[sum(D)], 1)", "`m[sum(D) + 1]`"),
        ("n ~ Categorical([1, 1]); D ~ Bin(n, 0.5); y ~ Normal(m[D + 1], 1)", "longer"),
        ("u ~ Uniform(0, 2); y ~ Normal(m[floor(u)], 1)", "`m[floor(u) + 1]`"),
    ],
)
def test_a_support_outside_the_array_is_refused(model, fix):
    message = refusal(model, {"m": [1, 2], "M": [[1, 2], [3, 4]]})
    assert message.code == "index-out-of-range"
    assert fix in message.fix


@pytest.mark.parametrize(
    "model",
    [
        "D ~ Bernoulli(0.3); y ~ Normal(ifelse(D, m[D], 0), 1)",
        "k ~ Categorical([1, 1, 0]); y ~ Normal(m[k], 1)",
        "A ~ Bern(0.5); B ~ Bern(1 - A); y ~ Normal(m[A + B], 1)",
        "k ~ Truncated(Poisson(3), upper = 1); y ~ Normal(m[k + 1], 1)",
    ],
)
def test_an_index_that_cannot_get_there_is_allowed(model):
    assert repr(ppl.check(model, {"m": [1, 2], "y": 0})) == "no errors, no warnings"


def test_a_query_has_its_index_checked():
    with pytest.raises(ppl.PplError, match=r"m\[D \+ 1\]"):
        ppl.compile("D ~ Bernoulli(0.5)", {"m": [1, 2]}).run(query="m[D]")


@pytest.mark.parametrize(
    ("name", "column", "is_slip"),
    [
        *[
            (*pair, True)
            for pair in [("w_1", "w1"), ("y", "Y"), ("count", "counts"), ("body_mass", "Body.Mass")]
        ],
        ("heigth", "height", True),
        *[
            (*pair, False)
            for pair in [
                ("score1", "score2"),
                ("y_pred", "x_pred"),
                ("next", "note"),
                ("score", "store"),
                ("height", "weight"),
            ]
        ],
    ],
)
def test_unread_data_beside_an_unobserved_name(name, column, is_slip):
    errors = ppl.check(f"m ~ N(0, 1); z ~ N(m, 1); {name} ~ N(m, 1)", {"z": 1, column: 2}).errors
    assert [f"`{name}`" in e.cause and f"`{column}`" in e.cause for e in errors] == [True] * is_slip


def test_data_that_prepare_reads_are_no_slip():
    assert ppl.check("m ~ N(0, 1); prepare { z = log(Y) }; z ~ N(m, 1); y ~ N(m, 1)", {"Y": 2}).ok


@pytest.mark.parametrize("mean", ["b * (k / n > 0.5)", "b * sqrt(k - 1)", "ifelse(log(k - 1) > 0, b, 0)"])
def test_an_undefined_value_outside_prepare_is_not_blamed_on_the_prior(mean):
    message = refusal(f"b ~ N(0, 10); y ~ N({mean}, 1)", {"k": [3, 0], "n": [4, 0], "y": [1, 2]})
    assert message.code == "undefined-value" and "row 2" in message.cause
