"""A part of the model on its way to a plan, and the interface of the passes that rewrite it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ppl.compiler.eliminate import Joint
from ppl.compiler.plan import Plan, Step
from ppl.ir.expr import Variable
from ppl.model.graph import Latent


class SamplerRule(NamedTuple):
    integrates: Literal["nothing", "finite", "all"]  # what the passes may take out before it runs
    moves: Callable[[Component], list[Step]]


@dataclass
class Component(Joint):
    plan: Plan  # which collects the notes and the closed forms
    sampler: SamplerRule
    without: Collection[str] = ()
    rough: frozenset[Variable] = frozenset()  # in which the density jumps, or ends at a wall
    pairs: list[Step] = field(default_factory=list, init=False)  # moves of a switch with its partner
    moves: list[Step] = field(default_factory=list, init=False)
    parts: list[Component] | None = field(default=None, init=False)  # if set, they go on in its place

    def leaves(self, candidates: list[Latent]) -> list[Latent]:
        """Those with no child that stays: integrating out a parent would tie its child's elements together."""
        staying = [u.distribution for u in self.unknowns if u not in candidates and u.distribution]
        parents = {variable for prior in staying for variable in prior.variables}
        kept = [unknown for unknown in candidates if unknown.variable not in parents]
        return kept if len(kept) == len(candidates) else self.leaves(kept)


class Pass(ABC):
    name = ""  # for `--without`; a pass with none always runs

    def applies(self, component: Component) -> bool:
        return True

    def cost(self, component: Component) -> float:
        """As a share of what the pass is worth, so it is skipped above 1."""
        return 0

    @abstractmethod
    def run(self, component: Component) -> None: ...

    def __call__(self, component: Component) -> None:
        if self.name not in component.without and self.applies(component) and self.cost(component) <= 1:
            self.run(component)
