"""Maximum likelihood and MAP: a climb from each of several starts."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass, replace

import numpy as np

from ppl.errors import PplError
from ppl.infer.estimate import em
from ppl.infer.estimate.expectation import mixtures
from ppl.infer.estimate.recipe import Attempt, Recipe
from ppl.infer.estimate.roles import names_of
from ppl.infer.tasks import Portable, Task

_EM_ITERATIONS = 100


@dataclass
class ClimbJob(Portable):
    recipe: Recipe

    @functools.cached_property
    def em_job(self) -> em.EmJob | None:
        """From a random point, a climb tends to merge a mixture's components. EM's start keeps them apart."""
        recipe, roles = self.recipe, self.recipe.objective.roles
        if mixtures(recipe.graph) or any(u.variable.integer and u.variable.size > 1 for u in roles.latents):
            options = replace(
                recipe.options, over=tuple(names_of(roles.parameters)), iterations=_EM_ITERATIONS
            )
            job = em.EmJob(Recipe.of(recipe.graph, options))
            job.recipe.objective = recipe.objective
            with contextlib.suppress(PplError):
                return job if job.em.expectation.responsibilities else None
        return None


def restart(job: ClimbJob, task: Task) -> Attempt:
    objective, chosen = job.recipe.objective, job.recipe.chosen(task[0])
    parameters = objective.roles.parameters
    if not chosen and job.em_job:
        if (attempt := em.restart(job.em_job, task)).collapsed:
            return attempt
        inside = objective.values(objective.point(attempt.of(parameters))[None])
        chosen = {unknown.variable: inside[unknown.variable][0] for unknown in parameters}
    values = objective.climb(np.random.default_rng(task[1]), chosen)
    return Attempt([values[unknown.variable][0] for unknown in parameters], objective.height(values))
