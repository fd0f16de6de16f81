"""An unknown with no observation below it integrates to 1, and is drawn forward afterwards."""

from ppl.compiler.component import Component, Pass
from ppl.compiler.structure import unobserved_below


class SetAside(Pass):
    name = "set-aside"

    def applies(self, component: Component) -> bool:
        """A sampler that is asked for on a model with no data is meant to run on the prior."""
        return component.plan.method in ("auto", "exact") or bool(component.plan.graph.evidence_terms)

    def run(self, component: Component) -> None:
        component.remove(set(unobserved_below(component.plan.graph)))
