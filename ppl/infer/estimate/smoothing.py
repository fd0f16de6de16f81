"""Smoothing the rows of a table of counts, such as a text's bigrams, and judging the ways to do it.

Under a shared Dirichlet(α₀m) prior, a row's posterior mean is (N_jk + α₀m_k) / (N_j + α₀). That is
λ_j m_k + (1 − λ_j) N_jk/N_j, with λ_j = α₀ / (N_j + α₀) (MacKay and Peto 1995).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from ppl.infer.estimate.errors import evaluate
from ppl.infer.estimate.objective import Objective, Optimum
from ppl.infer.estimate.tables import CountTable
from ppl.infer.optimise.density import Density
from ppl.infer.optimise.mode import find_mode
from ppl.ir.expr import Floats

HELD_OUT = 0.2


def shared_table(objective: Objective) -> CountTable | None:
    """The model's one latent, if it is such a table."""
    conditionals = objective.marginal.conditionals
    table = CountTable.of(conditionals[0]) if len(objective.roles.latents) == len(conditionals) == 1 else None
    return table if table and table.shared else None


def _best(score: Callable[[float], float], lower: float, upper: float) -> float:
    from scipy.optimize import minimize_scalar

    return float(minimize_scalar(lambda x: -score(x), bounds=(lower, upper), method="bounded").x)


def by_contexts(table: CountTable) -> Floats:
    """α₀m, with m_k in proportion to the number of rows in which k occurs, and α₀ the likeliest given that."""
    m, totals = np.bincount(table.column, minlength=table.shape[1]) / len(table.column), table.totals

    def likelihood(log_strength: float) -> float:
        alpha = math.exp(log_strength) * m[table.column]
        cells = special.gammaln(table.counts + alpha) - special.gammaln(alpha)
        rows = special.gammaln(math.exp(log_strength)) - special.gammaln(math.exp(log_strength) + totals)
        return float(cells.sum() + rows.sum())

    return np.asarray(math.exp(_best(likelihood, -10, 15)) * m)


def _one_weight(table: CountTable) -> float:
    """The λ of λ N_k/N + (1 − λ) N_jk/N_j that best predicts each count from all the others."""
    counts, totals = table.counts, table.totals[table.row]
    overall = (np.bincount(table.column, counts)[table.column] - 1) / max(counts.sum() - 1, 1)
    own = np.where(totals > 1, (counts - 1) / np.maximum(totals - 1, 1), overall)
    seen = overall > 0
    return _best(lambda w: float(counts[seen] @ np.log(w * overall[seen] + (1 - w) * own[seen])), 1e-9, 1)


def compare(objective: Objective, optimum: Optimum, rng: np.random.Generator) -> dict[str, object] | None:
    """Perplexities on a random share of the counts, with every smoother fitted again to the others.

    A held-out count whose column has no other is left out, since only add-one gives it any probability.
    """
    table = shared_table(objective)
    if table is None or objective.discrete or not table.alpha.body.variables:
        return None
    held = rng.binomial(np.rint(table.counts).astype(np.int64), HELD_OUT)
    kept = table.counts - held
    train = replace(table, row=table.row[kept > 0], column=table.column[kept > 0], counts=kept[kept > 0])
    columns = np.bincount(table.column, kept, table.shape[1])
    held = held * (columns[table.column] > 0)
    if not held.any():
        return None
    totals = train.totals[table.row]

    def perplexity(chances: Floats) -> float:
        return math.exp(-(held[held > 0] @ np.log(chances[held > 0])) / held.sum())

    def dirichlet(alpha: Floats) -> float:
        return perplexity((kept + alpha[table.column]) / (totals + alpha.sum()))

    density = Density(objective.continuous, train.eliminate(objective.roles.terms), jacobian=False)
    start = np.clip(optimum.mode.point, -20, 20) if len(optimum.mode.point) else optimum.mode.point
    fitted = evaluate(table.alpha, density.values(find_mode(density, start).point[None]))[0]
    weight, overall = _one_weight(train), (columns / columns.sum())[table.column]
    own = np.where(totals > 0, kept / np.maximum(totals, 1), overall)
    return {
        "held_out": int(held.sum()),
        "interpolation_weight": weight,
        "perplexity": {
            "empirical_bayes": dirichlet(fitted),
            "contexts": dirichlet(by_contexts(train)),
            "interpolation": perplexity(weight * overall + (1 - weight) * own),
            "add_one": dirichlet(np.ones(table.shape[1])),
        },
    }
