"""Taking the latents out of the joint density: exactly where the algebra can, and otherwise by quadrature."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ppl.compiler.conditionals import finite
from ppl.compiler.conditionals.base import Conditional, NoClosedFormError
from ppl.compiler.conditionals.conjugacy import conjugate
from ppl.compiler.conditionals.gaussian import GaussianBlock, linear_gaussian
from ppl.compiler.quadrature import NODES, by_quadrature
from ppl.errors import PplError
from ppl.estimate.roles import quoted
from ppl.estimate.tables import CountTable
from ppl.graph.model import Term, Unknown


class IntractableError(PplError):
    def __init__(self, latents: Sequence[Unknown]) -> None:
        cause = f"{quoted(latents)} cannot be integrated out, in closed form or one element at a time"
        fix = "use `--method mcem`, or maximise over them too with `--over`"
        super().__init__("unsuitable-method", cause, latents[0].span, fix)
        self.latents = latents


@dataclass
class Marginal:
    terms: list[Term]
    conditionals: list[Conditional] = field(default_factory=list)  # in the order taken out
    numerical: list[Unknown] = field(default_factory=list)


def tractable(
    latents: Sequence[Unknown], terms: Sequence[Term], blocks: bool = True
) -> Iterator[Conditional]:
    """The conditionals that the algebra knows, children first. Without `blocks`, one unknown at a time."""
    listed = [unknown for unknown in latents if finite.is_finite(unknown)]
    attempts: list[Callable[[], Conditional]] = []
    if listed:
        attempts.append(lambda: finite.sum_out(listed, terms))
    if blocks and (normals := linear_gaussian(latents, terms)):
        attempts.append(lambda: GaussianBlock(normals, terms))
    for unknown in sorted(latents, key=lambda unknown: -unknown.stage):
        attempts.append(
            lambda u=unknown: finite.sum_out([u], terms) if u in listed else conjugate(u, terms)  # type: ignore[misc]
        )
    for attempt in attempts:
        with contextlib.suppress(NoClosedFormError):
            yield attempt()


def integrate_out(
    latents: Sequence[Unknown], terms: Sequence[Term], blocks: bool = True, nodes: int = NODES
) -> Marginal:
    left, marginal = list(latents), Marginal(list(terms))
    while left:
        if conditional := next(tractable(left, marginal.terms, blocks), None):
            table = CountTable.of(conditional)
            marginal.terms = (table or conditional).eliminate(marginal.terms)
            marginal.conditionals.append(conditional)
            left = [unknown for unknown in left if unknown not in conditional.unknowns]
            continue
        unknown = max(left, key=lambda unknown: unknown.stage)
        try:
            marginal.terms = by_quadrature(unknown, marginal.terms, nodes)
        except NoClosedFormError:
            raise IntractableError(left) from None
        marginal.numerical.append(unknown)
        left.remove(unknown)
    return marginal
