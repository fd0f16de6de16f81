"""Give each unknown that is left the move that its sampler has for it."""

import copy

from ppl.compiler.component import Component, Pass
from ppl.compiler.passes.switch import in_regression


class ChooseMoves(Pass):
    def run(self, component: Component) -> None:
        live, rest, pairs = {unknown.variable for unknown in component.unknowns}, copy.copy(component), []
        for step in component.pairs:
            prior = step.unknowns[0].distribution
            if prior and prior.variables.union(unknown.variable for unknown in step.unknowns) <= live:
                pairs.append(step)
                rest.remove(step.unknowns)
        component.moves = [in_regression(step, rest) for step in pairs] + component.sampler.moves(rest)
