"""Where few dimensions are left, integrate them numerically, and sample nothing."""

from ppl.compiler.component import Component, Pass
from ppl.compiler.cost import MAX_QUADRATURE, dimensions
from ppl.compiler.plan import Step
from ppl.compiler.samplers import AUTO


class Integrate(Pass):
    name = "quadrature"

    def applies(self, component: Component) -> bool:
        by_default = component.sampler is AUTO and component.plan.method == "auto"
        return (
            by_default and component.continuous == component.unknowns and dimensions(component.unknowns) > 0
        )

    def cost(self, component: Component) -> float:
        return dimensions(component.unknowns) / MAX_QUADRATURE

    def run(self, component: Component) -> None:
        size = dimensions(component.unknowns)
        left = "one dimension is" if size == 1 else f"{size} dimensions are"
        reason = f"no closed form, but only {left} left: after a search for modes, a lattice covers the whole support"
        component.moves = [Step("quadrature", tuple(component.unknowns), reason)]
