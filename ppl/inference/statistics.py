"""What the samplers note with each draw, under the names of ArviZ's `sample_stats`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.algebra.expr import Floats, Variable
from ppl.inference.metropolis import Proposing
from ppl.inference.move import Move
from ppl.inference.nuts import Nuts
from ppl.inference.trajectory import ACCEPTANCE, DEPTH, DIVERGENT, ENERGY, LEAPS


def per_draw(moves: Sequence[Move], columns: Mapping[Variable, Floats]) -> dict[str, NDArray[Any]]:
    """Arrays of (chain, draw), with the moves of a sweep combined. NaN marks a chain that made no such move."""
    found: dict[str, NDArray[Any]] = {}
    proposing = [move for move in moves if isinstance(move, Proposing) and move.step.method == "mh"]
    rates = [columns[m.statistics][..., 0] for m in proposing if m.statistics]
    if hamiltonian := [move for move in moves if isinstance(move, Nuts)]:
        own = np.stack([columns[move.statistics] for move in hamiltonian])
        ran = own[..., DEPTH] >= 0  # or else it took elliptical slice steps
        found["diverging"] = np.asarray((ran & (own[..., DIVERGENT] > 0)).any(axis=0))
        found["n_steps"] = own[..., LEAPS].sum(axis=0).astype(np.int64)
        if ran.any():
            found["tree_depth"] = own[..., DEPTH].max(axis=0).clip(0).astype(np.int64)
            rates += list(np.where(ran, own[..., ACCEPTANCE], np.nan))
        # Between the steps of a sweep the other unknowns move, and then energies cannot be compared.
        if ran.all() and all(move.alone for move in hamiltonian):
            found["energy"] = own[..., ENERGY].sum(axis=0)
    if rates:
        with np.errstate(invalid="ignore"):
            found["acceptance_rate"] = np.nansum(rates, axis=0) / np.isfinite(rates).sum(axis=0)
    return found
