"""How long and how a sampler runs."""

from __future__ import annotations

from dataclasses import dataclass

from ppl.inference.initial import Chosen
from ppl.syntax import tree

PROPOSALS = {"mh": ("walk", "independent"), "importance": ("adapted", "prior"), "rejection": ("prior",)}


@dataclass(frozen=True)
class Settings:
    chains: int = 4
    draws: int = 1000
    warmup: int = 1000
    thin: int = 1
    threads: int = 1
    proposal: str | None = None
    target_accept: float = 0.8
    max_depth: int = 10
    init: tuple[Chosen, ...] = ()
    step_size: float | None = None  # if given, nothing adapts
    own_proposal: tree.Program | None = None
    envelope: float | None = None

    def chosen(self, chain: int) -> Chosen:
        """The starting values for a chain, counted from 0."""
        return self.init[chain % len(self.init)] if self.init else {}
