"""What is assumed, and so derived, when the data are absent."""

import pytest

import ppl


def flat(text, data=None):
    return " ".join(str(ppl.derive(text, data)).split())


@pytest.mark.parametrize(
    "mean",
    [
        "mu ~ MVN(m0, S / k)",
        "mu ~ MVN(m0, k * S)",
        "C = S / k; mu ~ MVN(m0, C)",
        "mu ~ MVN(m0, prec = k * inverse(S))",
    ],
)
def test_a_number_that_scales_a_covariance_is_positive(mean):
    shown = flat(f"S ~ IW(nu, L); {mean}; for i in 1:n {{ y[i, 1:d] ~ MVN(mu, S) }}")
    assert "k input one value taken as positive" in shown and "a matrix taken as positive" not in shown
    assert "S | y ~ InverseWishart" in shown and "Not conjugate" not in shown


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("p ~ Mixture([w, 1 - w], [Beta(a, b), Beta(c, d)]); y ~ Bin(n, p)", "Beta(c + y, d + n − y)"),
        ("z ~ Categorical([w, 1 - w]); y ~ Normal(z, 1)", "w input one value"),
        ("p ~ Dirichlet([w, b, c]); y ~ Multinomial(n, p)", "w input one value"),
        ("p ~ Dirichlet(w * [1, 2, 3]); y ~ Multinomial(n, p)", "w input one value"),
        ("m ~ MVN([0, 0], [[w, r], [r, w]]); y ~ MVN(m, S)", "w input one value"),
        ("m ~ MVN([0, 0], w * identity(2)); y ~ MVN(m, S)", "w input one value"),
        ("v ~ IG(a, c); b ~ MVN(m, v * W); y ~ N(X @ b, var = v)", "W input a matrix"),
        ("c ~ Exp(1); p ~ Dirichlet(c * w); y ~ Multinomial(n, p)", "w input a vector"),
        ("p ~ Dirichlet(2 * w); y ~ Multinomial(n, p)", "w input a vector"),
    ],
)
def test_a_name_within_an_array_is_not_the_array(text, wanted):
    assert wanted in flat(text)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("m ~ Flat(); y ~ Normal(m, 1)", "prec′ = n"),
        ("l ~ Jeffreys(); y ~ Poisson(l)", "l | y ~ Gamma("),
        ("l ~ Jeffreys(); y ~ Exponential(l)", "l | y ~ Gamma(shape = n, rate = Σ_i y[i])"),
        ("m ~ Normal(0, 10); y ~ Normal(m, 1)", "prec′ = 1 / 10^2 + n"),
    ],
)
def test_an_outcome_is_taken_as_observed_though_no_input_is_absent(text, wanted):
    shown = flat(text)
    assert wanted in shown and "observed depends" not in shown and not ppl.derive(text).warnings


def test_a_misnamed_outcome_is_still_pointed_out():
    with pytest.raises(ppl.PplError, match="`heights`"):
        ppl.derive("m ~ Flat(); height ~ Normal(m, 1)", {"heights": [1, 2]})


def test_a_compiled_model_does_not_plan_the_prior_below_its_posterior():
    assert "observed depends" not in str(ppl.compile("m ~ Normal(0, 10); y ~ Normal(m, 1)").explain())
