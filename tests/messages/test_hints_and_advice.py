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
