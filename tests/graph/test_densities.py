"""Each model of the zoo means what SciPy says, in NumPy and in native code, and has the right gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.graph.zoo import CASES


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_density_and_gradient(case):
    density, points = case.native, case.points(12)
    values = density.values(points)
    expected = case.scipy(values)
    possible = np.isfinite(expected)
    assert possible.any()
    assert_allclose(case.numpy(values), expected, rtol=1e-8)
    assert_allclose(density(points), expected, rtol=1e-8)
    if density.smooth:
        logs, slopes = density.with_gradient(points := points[possible])
        steps = 1e-6 * np.eye(density.size)
        differences = (density(points[:, None] + steps) - density(points[:, None] - steps)) / 2e-6
        assert_allclose(logs, expected[possible], rtol=1e-8)
        assert_allclose(slopes, differences, rtol=1e-5, atol=1e-7 * (1 + abs(logs).max()))
