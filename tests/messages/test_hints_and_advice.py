"""Advice and fixes that depend on what surrounds the statement."""

import pytest

import ppl


@pytest.mark.parametrize(
    "mean",
    ["v[1] = 1; for t in 2:4 { v[t] = c * v[t - 1] + 1 }", "v = 3 * c + [-0.001, 0, 1, 2]"],
)
def test_a_pile_is_found_where_each_row_has_a_check(mean):
    """With c at most 1 the means stay below 6, and the counts reach 30."""
    model = ppl.compile(f"c ~ Uniform(0, 1); {mean}; y ~ Poisson(v)", {"y": [3, 8, 26, 30]})
    assert "piled-at-bound" in [w.code for w in model.run(seed=1, warmup=300, draws=300).warnings]


@pytest.mark.parametrize(
    ("components", "warned"),
    [
        ("N(0, 0.001), N(0, 1)", False),
        ("Cauchy(0, 1), Truncated(N(0, 0.001), lower = -1)", False),
        ("N(0, 0.001), N(0, 1e-6)", True),
        ("N(0, prec_b), N(0, 1)", True),
    ],
)
def test_a_spike_beside_a_slab_is_not_taken_for_a_precision(components, warned):
    text = f"prec_b = 4; b ~ Mixture([0.5, 0.5], [{components}]); y ~ Normal(b, 1)"
    assert ("looks-like-precision" in repr(ppl.check(text, {"y": 1}))) == warned


@pytest.mark.parametrize(
    ("statement", "wanted"),
    [
        ("y ~ N(X * b, 1)", "X @ b"),
        ("y ~ Poisson(exp(1 + 2 * b * X))", "X @ b"),
        ("m = X * b; y ~ N(m, 1)", "X @ b"),
        ("y ~ N(offset + X * b, 1)", "X @ b"),
        ("for i in 1:3 { y[i] ~ N(X[i, :] * b, 1) }", "X[i, :] @ b"),
        ("for i in 1:3 { y[i] ~ N(X * b, 1) }", "X[i, :] @ b"),
        ("y ~ N(b + sum(X * b), 1)", None),
        ("y ~ N(offset * b, 1)", None),
    ],
)
def test_a_star_for_a_matrix_product(statement, wanted):
    data = {"X": [[1, 2], [3, 4], [5, 7]], "y": [1, 2, 3], "offset": [0.5, 0, 1]}
    with pytest.raises(ppl.PplError) as caught:
        ppl.compile(f"b[1:2] ~ N(0, 1); {statement}", data)
    fix = caught.value.message.fix
    assert fix.endswith(f"`{wanted}`") if wanted else "@" not in fix
