"""Give each unknown that is left the move that its sampler has for it."""

from ppl.compiler.component import Component, Pass


class ChooseMoves(Pass):
    def run(self, component: Component) -> None:
        component.moves = component.sampler.moves(component)
