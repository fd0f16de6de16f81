"""The elimination loop: p(x, rest) = p(x | rest) p(rest), so keep the conditional and go on with the integral."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ppl.compiler.conditionals.base import Conditional, NoClosedFormError
from ppl.model.graph import Latent, Term

C = TypeVar("C", bound=Conditional)
Candidate = Callable[[Sequence[Term]], C]  # raises NoClosedFormError where it does not fit


@dataclass
class Joint:
    """The log density `terms` of `unknowns`, with `conditionals` already integrated out, in that order."""

    unknowns: list[Latent]
    terms: list[Term]
    conditionals: list[Conditional] = field(default_factory=list, init=False)
    obstacles: list[NoClosedFormError] = field(default_factory=list, init=False)  # met since the last success

    @property
    def continuous(self) -> list[Latent]:
        return [unknown for unknown in self.unknowns if not unknown.variable.integer]

    def remove(self, unknowns: Collection[Latent]) -> None:
        self.unknowns = [unknown for unknown in self.unknowns if unknown not in unknowns]

    def integrate(self, conditional: Conditional) -> None:
        self.terms = conditional.eliminate(self.terms)
        self.conditionals.append(conditional)
        self.remove(conditional.unknowns)

    def eliminate(
        self, order: Callable[[], Iterable[Candidate[C]]], take: Callable[[C], None] | None = None
    ) -> None:
        """Take the first candidate that fits, and ask `order` again, until none fits or no unknown is left.

        `take` stands in for `integrate`, and declines by removing nothing. An `order` that returns one
        iterator every time has each candidate tried once.
        """
        while left := len(self.unknowns):
            self.obstacles = []
            for candidate in order():
                try:
                    conditional = candidate(self.terms)
                except NoClosedFormError as obstacle:
                    self.obstacles.append(obstacle)
                    continue
                (take or self.integrate)(conditional)
                if len(self.unknowns) < left:
                    break
            else:
                return
