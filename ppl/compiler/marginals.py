"""Marginals by name, for the unknowns of an exact component and for their children."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ppl.compiler.conditionals import finite
from ppl.compiler.conditionals.compound import averaged
from ppl.compiler.plan import ClosedForm, ExactComponent
from ppl.distributions.discrete import Listed
from ppl.distributions.distribution import Distribution, FamilyDistribution
from ppl.ir.build import add
from ppl.ir.evaluate import known
from ppl.ir.expr import Axes, Data, Floats, Op, Variable, walk
from ppl.ir.tensor import Tensor


def unmixed(axes: Axes, distribution: Distribution) -> ClosedForm:
    return ClosedForm(axes, distribution, {}, np.ones([1] * (1 + len(axes))))


def marginals_of(solution: ExactComponent) -> Iterator[tuple[Variable, ClosedForm]]:
    for place, conditional in enumerate(solution.conditionals):
        for unknown in conditional.unknowns:
            if isinstance(conditional, finite.Summed):
                table = conditional.probabilities(unknown.variable)
                yield unknown.variable, _listed(unknown.variable, known(table.body, table.axes))
            elif (own := conditional.marginal(unknown)) and (form := average(solution, *own, place + 1)):
                yield unknown.variable, form
    for variable, values in solution.cases.items():
        levels = np.arange(finite.values_of(variable)) + variable.interval.lower
        shares = [np.tensordot(solution.weights, values == level, 1) for level in levels]
        yield variable, _listed(variable, np.stack(shares, axis=-1))


def average(solution: ExactComponent, axes: Axes, child: Distribution, after: int = 0) -> ClosedForm | None:
    for conditional in solution.conditionals[after:]:
        parents = [unknown for unknown in conditional.unknowns if unknown.variable in child.variables]
        if parents and isinstance(conditional, finite.Summed):
            return _over_one_element(axes, child, conditional)
        if parents:
            own = conditional.marginal(parents[0]) if len(parents) == 1 else None
            if not own or not (found := averaged(child, parents[0].variable, *own)):
                return None
            child = found
    if not child.variables <= solution.cases.keys():
        return None
    if not child.variables:
        return unmixed(axes, child)
    return ClosedForm(axes, child, solution.cases, solution.weights.reshape(-1, *[1] * len(axes)))


def _over_one_element(axes: Axes, child: Distribution, summed: finite.Summed) -> ClosedForm | None:
    """Each draw depends on one finite element, so it is a mixture over that element's values."""
    nodes = walk(*child.expressions(), enter=lambda node: not node.static)
    reads = [node for node in nodes if node.op == Op.READ and node.array.variables]
    variable = reads[0].data if len(reads) == 1 else None
    if variable is None or variable not in summed.variables or not set(reads[0].axes) <= set(axes):
        return None
    probabilities = summed.probabilities(variable)
    k = probabilities.axes[-1].fresh()
    levels = np.arange(k.size).reshape(-1, *[1] * len(variable.shape)) + variable.interval.lower
    given = {variable: np.broadcast_to(levels, (k.size, *variable.shape))}
    return ClosedForm(axes, child, given, known(probabilities(*reads[0].args, k.at), (k, *axes)))


def _listed(variable: Variable, probabilities: Floats) -> ClosedForm:
    table = Tensor.of(probabilities.shape, Data(probabilities))
    member = FamilyDistribution(Listed, (add(variable.interval.lower), Tensor(table.axes[-1:], table.body)))
    return unmixed(table.axes[:-1], member)
