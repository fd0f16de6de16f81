"""pandas series whose indexes differ are never paired by position."""

import pandas as pd
import pytest

import ppl
from ppl.errors import PplError

X = pd.Series([1.0, 2.0, 4.0], index=["a", "b", "c"])
Y = 2 * X
SLOPE = "b ~ Flat(); y ~ Normal(b * x, 1)"


@pytest.mark.parametrize(
    "model",
    [
        SLOPE,
        "b ~ Flat(); for i in 1:length(y) { mu[i] = b * x[i]; y[i] ~ Normal(mu[i], 1) }",
        "b ~ Flat(); z ~ Normal(b * x, 1); y ~ Normal(z, 1)",
        "b ~ Flat(); factor -sum((y - b * x)^2)",
        "a[levels(x)] ~ Normal(0, 1); y ~ Normal(a[x], 1)",
        "prepare { z = x - mean(x) }\nb ~ Flat(); y ~ Normal(b * z, 1)",
    ],
)
def test_pairing_is_refused(model):
    for y in (Y[::-1], Y.reset_index(drop=True)):
        for data in ({"x": X, "y": y}, [X.to_frame("x"), y.to_frame("y")]):
            with pytest.raises(PplError, match="different-indexes"):
                ppl.compile(model, data)
    ppl.compile(model, {"x": X, "y": Y, "unused": Y[::-1]})
    ppl.compile(model, {"x": X, "y": Y[::-1].to_numpy()})


def test_a_dropped_row_does_not_shift_the_others():
    with pytest.raises(PplError, match="different-indexes"):
        ppl.compile("b ~ Flat(); for i in 1:length(y) { y[i] ~ Normal(b * x[i], 1) }", {"x": X, "y": Y[1:]})


def test_new_rows():
    posterior = ppl.compile("b ~ Flat(); y ~ Normal(b * x * w, 1)", {"x": X, "w": X, "y": Y * X}).run()
    with pytest.raises(PplError, match="different-indexes"):
        posterior.predict({"x": X, "w": X[::-1]})
    with pytest.raises(PplError, match="different-indexes"):
        posterior.update({"x": X, "w": X[::-1], "y": Y})
    more = pd.DataFrame({"x": [1], "w": [3], "y": [6]}, index=["d"])
    assert posterior.update(more).distribution("b").mean() == pytest.approx(2)


@pytest.mark.parametrize(
    "samples",
    [
        "u ~ Normal(m, 1); v ~ Normal(m + d, 1); gap = mean(v) - mean(u)",
        "for i in 1:2 { u[i] ~ Normal(m, 1); v[i] ~ Normal(m + d, 1) }",
    ],
)
def test_independent_samples(samples):
    y = pd.Series([1, 5, 3, 9])
    posterior = ppl.compile(f"m ~ Flat(); d ~ Flat(); {samples}", {"u": y[::2], "v": y[1::2]}).run(seed=1)
    assert posterior.summary()["d"]["mean"] == pytest.approx(5)


def test_a_table_of_groups():
    rows = pd.DataFrame({"g": [3, 1, 2], "y": [8, 2, 4]}, index=[7, 8, 9])
    posterior = ppl.compile("b ~ Flat(); y ~ Normal(b * x[g], 1)", [rows, {"x": X}]).run()
    assert posterior.distribution("b").mean() == pytest.approx(2)
