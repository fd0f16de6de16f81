"""NUTS's metric, fitted to draws and gradients together (Seyboldt, Carlson and Carpenter, arXiv 2603.18845).

For a normal target, Cov(x) = Σ and Cov(g) = Σ⁻¹, so the S that solves S Cov(g) S = Cov(x) is Σ itself,
from as few draws as there are dimensions.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ppl.ir.expr import Floats

MAX_DENSE = 64  # dimensions in which every direction is kept
MAX_LOW_RANK = 400  # past this, the diagonal alone
_LOW_RANK = 24
_CUTOFF = 2.0  # a low-rank metric leaves alone the eigenvalues within this factor of 1
DENSE_CUTOFF = 1.1  # and a dense one, those that are not worth the time to apply


@dataclass(frozen=True)
class Metric:
    """The covariance is D(I + Σₖ (λₖ − 1) uₖuₖᵀ)D, with D = diag(scales)."""

    scales: Floats
    eigenvalues: Floats
    directions: Floats  # a row each


def max_rank(size: int) -> int:
    return 0 if size == 1 or size > MAX_LOW_RANK else size if size <= MAX_DENSE else _LOW_RANK


def kind(size: int) -> str:
    return {0: "diagonal", size: "dense"}.get(max_rank(size), "low-rank")


def fit(draws: Floats, gradients: Floats, previous_scales: Floats) -> Metric:
    count, size = draws.shape
    x, g = draws - draws.mean(axis=0), gradients - gradients.mean(axis=0)
    with np.errstate(all="ignore"):
        # On a straight slope, as of a Laplace, only rounding moves the gradient, so its size sets the scale.
        spread, square = (g * g).sum(axis=0), (gradients * gradients).sum(axis=0)
        straight = spread < 1e-12 * square
        ratio = (x * x).sum(axis=0) / np.where(straight, square, spread)
    usable = np.isfinite(ratio) & (ratio > 0)
    scales = np.where(usable, ratio**0.25, previous_scales)
    if not max_rank(size) or not usable.all() or straight.any() or count < size + 8:
        return Metric(scales, np.zeros(0), np.zeros((0, size)))
    x, g = x / scales, g * scales
    ridge = 1e-10 * np.eye(size)
    values, vectors = np.linalg.eigh(g.T @ g / count + ridge)
    root = vectors * np.sqrt(np.maximum(values, 1e-12))  # Cov(g) = root rootᵀ
    inner, turn = np.linalg.eigh(root.T @ (x.T @ x / count + ridge) @ root)
    factor = (root / (root * root).sum(axis=0)) @ (turn * np.maximum(inner, 1e-20) ** 0.25)
    eigenvalues, directions = np.linalg.eigh(factor @ factor.T)
    eigenvalues = eigenvalues.clip(1e-12, 1e12)
    distance = abs(np.log(eigenvalues))
    kept = np.argsort(-distance)[: max_rank(size)]
    kept = kept[distance[kept] > np.log(_CUTOFF if size > MAX_DENSE else DENSE_CUTOFF)]
    return Metric(scales, eigenvalues[kept], directions.T[kept])
