"""Integrate out the conjugate plates of a hierarchy, and conjugate parameters that discrete unknowns lean on."""

from functools import partial

from ppl.compiler.component import Component, Pass
from ppl.compiler.conditionals.conjugacy import Conjugate, conjugate
from ppl.compiler.cost import MAX_DISCRETE_PARENTS
from ppl.compiler.passes.compress import Compress
from ppl.model.graph import Latent


def is_hierarchical(unknown: Latent) -> bool:
    return bool(unknown.axes and unknown.distribution and unknown.distribution.variables)


class IntegrateConjugates(Pass):
    name = "conjugate"

    def applies(self, component: Component) -> bool:
        return component.sampler.integrates == "all"

    def run(self, component: Component, among: list[Latent] | None = None) -> None:
        def take(found: Conjugate) -> None:
            discrete = sum(variable.size for variable in found.given if variable.integer)
            helps = discrete <= MAX_DISCRETE_PARENTS if discrete else is_hierarchical(found.unknowns[0])
            if helps and not found.truncated:
                component.integrate(found)
                Compress()(component)

        order = sorted(component.continuous if among is None else among, key=lambda u: -u.stage)
        free = (unknown for unknown in order if len(component.unknowns) > 1 and component.leaves([unknown]))
        candidates = (partial(conjugate, unknown) for unknown in free)
        component.eliminate(lambda: candidates, take)
