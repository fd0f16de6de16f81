"""Maximum likelihood and MAP: a climb from each of several starts."""

from __future__ import annotations

import numpy as np

from ppl.estimate.recipe import Attempt, Recipe, Task


def restart(recipe: Recipe, task: Task) -> Attempt:
    objective = recipe.objective
    values = objective.climb(np.random.default_rng(task[1]), recipe.chosen(task[0]))
    return Attempt([values[u.variable][0] for u in objective.roles.parameters], objective.height(values))
