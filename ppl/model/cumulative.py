"""Running sums."""

from __future__ import annotations

from ppl.codegen.routine import routine
from ppl.ir.arrays import Call, Part
from ppl.ir.build import substitute, total, where
from ppl.ir.compose import flat_index
from ppl.ir.expr import Array, Axis, Expr, Floats, count, positions, sizes
from ppl.ir.tensor import tabulate

# As a triangle of sums it stays open to the algebra, at a cost that grows with the square of its length.
_LONGEST_TRIANGLE = 200


@routine
def _accumulate(values: Floats, rows: int, length: int, backwards: int, out: Floats) -> None:
    for row in range(rows):
        so_far = 0.0
        for step in range(length):
            cell = row * length + (length - 1 - step if backwards > 0 else step)
            so_far += values[cell]
            out[cell] = so_far


def _adjoint(call: Call, received: Array) -> list[tuple[Array, Part]]:
    """An element counts in every later sum, so the derivative is a running sum from the other end."""
    _, rows, length, _ = call.arguments
    back, cell = Call(_accumulate, [received, rows, length, 1], call.size, call.work), Axis(call.size)
    return [(call.inputs[0], Part((cell,), cell.at, back(cell.at)))]


def running_sum(axis: Axis, body: Expr) -> Expr:
    """For each position on `axis`, the sum of `body` up to there."""
    if axis.size <= _LONGEST_TRIANGLE:
        k = axis.fresh()
        return total(k, where(k.at <= axis.at, substitute(body, {axis: k.at}), 0))
    axes = (*(other for other in body.axes if other is not axis), axis)
    arguments = (tabulate(axes, body), count(axes[:-1]), axis.size, 0)
    sums = Call(_accumulate, arguments, count(axes), count(axes), _adjoint)
    return sums(flat_index(positions(axes), sizes(axes)))
