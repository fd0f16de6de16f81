"""How long and how a sampler runs."""

from __future__ import annotations

from dataclasses import dataclass

PROPOSALS = {"mh": ("walk", "independent"), "importance": ("adapted", "prior")}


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
