import numpy as np
import pytest
from scipy import special

from ppl.codegen.program import Program, Workspace
from ppl.ir.build import apply
from ppl.ir.expr import Axis, Op, Variable
from ppl.ir.tensor import tabulate


@pytest.mark.parametrize("lanes", [4, 8])
def test_inline_log_normal_cdf_agrees_with_scipy_in_both_tails(lanes):
    far = np.logspace(-8, 150, 200)
    points = np.concatenate([np.linspace(-37, 37, 2001), far, -far, [np.inf, -np.inf, np.nan]])
    x, y, i, program = (
        Variable("x", points.shape),
        Variable("y", points.shape),
        Axis(len(points)),
        Program(lanes),
    )
    program.export(code := program.assign((y, tabulate((i,), apply(Op.LOG_PHI, x(i.at))))))
    program.compile()
    space = Workspace(program, np.random.default_rng(0))
    space[x][...] = points
    space.run(code)
    # In the right tail the rounding of x² alone is worth 2e-13.
    np.testing.assert_allclose(space[y], special.log_ndtr(points), rtol=5e-13, atol=1e-305)
