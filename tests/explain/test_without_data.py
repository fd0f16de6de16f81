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
