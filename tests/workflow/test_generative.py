"""Models that give a likelihood without saying how their data arise, and inputs that are computed or misspelt."""

import numpy as np
import pytest
from scipy import stats

import ppl

LIVES = {"t": [1, None, 0.5, None, 0.2, 1.7], "limit": [0, 2, 0, 3, 0, 0]}
BOUNDED = "r ~ Gamma(3, 1); for i in 1:6 { t[i] ~ Exponential(r); factor log(t[i] >= limit[i]) }"
INTERVAL = "r ~ Gamma(3, 1); for i in 1:6 { t[i] ~ Exponential(r); alive[i] ~ Interval(t[i], [2]) }"
ALIVE = LIVES | {"alive": [0, 1, 0, 1, 0, 0]}


def test_what_cannot_be_drawn_again_is_refused():
    bounded, interval = ppl.compile(BOUNDED, LIVES), ppl.compile(INTERVAL, ALIVE)
    posterior = interval.run(seed=1)
    for call in (bounded.run(seed=1).ppc, posterior.ppc, posterior.predict, interval.simulate):
        with pytest.raises(ppl.PplError, match="not-generative"):
            call()


@pytest.mark.parametrize(("text", "data", "exposure"), [(BOUNDED, LIVES, 8.4), (INTERVAL, ALIVE, 7.4)])
def test_bic_counts_each_subject_once(text, data, exposure):
    (row,) = ppl.compare([ppl.compile(text, data)], seed=1).to_dict()["models"]
    assert row["bic"] == pytest.approx(np.log(6) - 2 * (4 * np.log(4 / exposure) - 4))


def test_bic_on_a_ridge_is_doubted():
    model = ppl.compile("a ~ Normal(0, 1); b ~ Normal(0, 1); y ~ Normal(a + b, 1)", {"y": [1, 2, 3]})
    assert any("ridge" in warning.cause for warning in ppl.compare([model], seed=1).warnings)


def test_new_rows_get_their_prepared_inputs_with_the_fitted_statistics():
    x, y = np.array([1.0, 2, 4, 8]), np.array([-1.0, 0, 0.4, 1.3])
    text = "prepare { lx = log(x); z = lx - mean(lx) }; b ~ Normal(0, 1); y ~ Normal(b * z, 1)"
    summary = ppl.compile(text, {"x": x, "y": y}).run().predict({"x": [16, 3]}).summary()
    z, new = np.log(x) - np.log(x).mean(), np.log([16, 3]) - np.log(x).mean()
    expected = stats.norm(new * (z @ y) / (1 + z @ z), np.sqrt(1 + new**2 / (1 + z @ z)))
    assert summary.mean == pytest.approx(expected.mean()) and summary.sd == pytest.approx(expected.std())


def test_a_label_that_the_fit_never_saw_is_named():
    posterior = ppl.compile(
        'b ~ Normal(0, 1); y ~ Normal(b * (g == "F"), 1)', {"g": ["F", "M"], "y": [1, 0]}
    ).run()
    assert [warning.code for warning in posterior.predict({"g": ["f", "M"]}).warnings] == ["new-label"]
    assert not posterior.predict({"g": ["F", "M"]}).warnings


def test_the_zeros_trick_is_not_taken_for_an_outcome():
    text = "m ~ Normal(0, 1); zeros ~ Poisson(10 + (y - m)^2 / 2)"
    posterior = ppl.compile(text, {"zeros": [0, 0], "y": [1, 2]}).run(seed=1)
    assert "constant-outcome" in [warning.code for warning in posterior.ppc().warnings]
