"""The M-step: each parameter in turn goes to its closed-form maximum, and the rest are optimised together."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.codegen.program import Program, Workspace
from ppl.errors import PplError
from ppl.infer.estimate.closed import Updates
from ppl.infer.estimate.roles import quoted
from ppl.infer.optimise.density import Density
from ppl.infer.optimise.mode import maximise_density
from ppl.ir.expr import Variable
from ppl.ir.tensor import tabulate
from ppl.model.graph import Latent, Term

_CLIMB_STEPS = 25  # EM needs only that Q rises


class Maximisation:
    """Its kernels join `program`, whose workspace holds the parameters and all else that the terms read."""

    def __init__(self, program: Program, parameters: Sequence[Latent], terms: Sequence[Term]) -> None:
        if whole := [unknown for unknown in parameters if unknown.variable.integer]:
            cause = f"an M-step cannot move {quoted(whole)}, since whole numbers have no gradient"
            raise PplError("unsuitable-method", cause, whole[0].span, "use `--method anneal`")
        self.updates = Updates.of(parameters, terms)
        self._codes = [
            program.assign(*((u.variable, tabulate(value.axes, value.body)) for u, value in step))
            for step in self.updates.steps
        ]
        program.export(*self._codes)
        own = {unknown.variable for unknown in self.updates.rest}
        terms = [term for term in terms if term.body.mentions(own)]
        self._inputs = frozenset[Variable]().union(*(term.body.variables for term in terms)) - own
        self._density = Density(self.updates.rest, terms, jacobian=False) if own else None
        for variable in (*self._inputs, *(unknown.variable for unknown in parameters)):
            program.memory.place(variable)

    def __call__(self, space: Workspace, sort: bool = False) -> None:
        """With `sort`, which is for finding a start, an ordered vector is sorted and Q may fall."""
        for step, code in zip(self.updates.steps, self._codes):
            in_order = (u.variable for u, _ in step if u.support.structure == "ordered")
            ordered = {variable: space[variable].copy() for variable in in_order}
            space.run(code)
            for variable, before in ordered.items():
                if sort:
                    space[variable].sort()
                # Q has one peak in each element, so part of the way there is still uphill.
                while (np.diff(space[variable]) <= 0).any() and not np.allclose(
                    space[variable], before, 1e-12, 0
                ):
                    space[variable][...] = (space[variable] + before) / 2
                if (np.diff(space[variable]) <= 0).any():
                    space[variable][...] = before
        if density := self._density:
            density.give({variable: space[variable] for variable in self._inputs})
            start = density.points({u.variable: space[u.variable][None] for u in density.unknowns})[0]
            top = maximise_density(density, start, steps=_CLIMB_STEPS)[None]
            for variable, value in density.values(top).items():
                space[variable][...] = value[0]
