"""What would otherwise give a wrong answer or no answer, and is refused when the data are bound."""

import pytest

import ppl


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("a ~ Normal(0, -1)", "invalid-argument"),
        ("a ~ Normal(0, Inf)", "invalid-argument"),
        ("a = sum(x[x > 0])", "condition-as-index"),
        ("k ~ Uniform(1, 3); a = sum(x[1:k])", "bad-range"),
        ("a = sum(identity(100000))", "too-large"),
        ("m ~ Exp(1); t ~ Censored(Weibull(2, m), upper = 1)", "impossible-observation"),
        ("m ~ Exp(1); t ~ Truncated(LogNormal(m, 1), upper = 1)", "impossible-observation"),
        ("u[1:300] ~ Normal(cumsum(u), 1)", "cycle"),
    ],
)
def test_refused(text, code):
    with pytest.raises(ppl.PplError) as caught:
        ppl.compile(text, {"x": [1, 2, 3], "t": [0, 1]})
    assert caught.value.message.code == code
