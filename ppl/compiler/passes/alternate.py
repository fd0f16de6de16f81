"""Normal means and covariances are nearly independent given the data, so draws in turn beat integrating."""

from ppl.compiler.component import Component, Pass
from ppl.compiler.conditionals.gaussian import linear_gaussian
from ppl.compiler.samplers import AUTO, BLOCKED_GIBBS, single_move


class Alternate(Pass):
    def applies(self, component: Component) -> bool:
        means = [unknown for unknown in component.unknowns if unknown.support.structure != "covariance"]
        return (
            component.sampler is AUTO
            and 0 < len(means) < len(component.unknowns)
            and all(u.distribution and not u.distribution.variables for u in component.unknowns)
            and linear_gaussian(means, component.terms) == means
            and all(single_move(component, unknown).conditional for unknown in component.unknowns)
        )

    def run(self, component: Component) -> None:
        component.sampler = BLOCKED_GIBBS
