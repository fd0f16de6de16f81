"""Joint draws of every unknown. Those that no sampler made are drawn only when first asked for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ppl.compiler.conditionals.base import Conditional
from ppl.compiler.conditionals.conjugacy import Conjugate
from ppl.compiler.forward import draw_forward
from ppl.compiler.plan import ExactComponent, Plan
from ppl.errors import PplError
from ppl.ir.domain import missing_with
from ppl.ir.evaluate import in_chunks, over_draws
from ppl.ir.expr import Floats, Variable, in_order, positions
from ppl.ir.tensor import Tensor, whole

MAX_BYTES = 8_000_000_000  # of draws held at once


def check_room(draws: int, elements: int) -> None:
    if (needed := 8 * draws * elements) > MAX_BYTES:
        cause = f"{draws:,} draws of {elements:,} numbers need {needed / 1e9:,.0f} GB; "
        cause += f"the limit is {MAX_BYTES / 1e9:.0f} GB"
        raise PplError(
            "too-many-draws", cause, fix="use fewer --draws, with --thin if the chains must be long"
        )


class Draws:
    """Arrays have the shape (chain × draw, …). Each part has its own seed, so the order of asking is free."""

    def __init__(
        self, plan: Plan, count: int, seed: np.random.SeedSequence, sampled: Mapping[Variable, Floats]
    ) -> None:
        self.plan, self.count, self.given, self._values = plan, count, dict(sampled), dict(sampled)
        self._forward_seed, *self._seeds = seed.spawn(1 + len(plan.exact))
        self._aside = [unknown for step in plan.forward for unknown in step.unknowns]

    def values(self, variables: Iterable[Variable]) -> dict[Variable, Floats]:
        variables = list(variables)
        if any(
            unknown.variable in variables and unknown.variable not in self._values for unknown in self._aside
        ):
            own = {unknown.variable for unknown in self._aside}
            check_room(self.count, sum(variable.size for variable in own))
            parents = {
                v for unknown in self._aside if unknown.distribution for v in unknown.distribution.variables
            }
            rng = np.random.default_rng(self._forward_seed)
            self._values |= draw_forward(self._aside, self.values(parents - own), self.count, rng)
        for solution, seed in zip(self.plan.exact, self._seeds):
            solved = [unknown.variable for step in solution.steps for unknown in step.unknowns]
            if any(variable in variables and variable not in self._values for variable in solved):
                check_room(self.count, sum(variable.size for variable in solved))
                self._values |= draw_solution(solution, self.count, np.random.default_rng(seed))
        for variable in in_order(set(variables) - self._values.keys()):
            cause = f"the draws of `{variable.name}` are needed here, but they were not kept"
            raise PplError(
                "not-kept", cause, fix=f"run again with `--keep {variable.name}` too, or without --keep"
            )
        return {variable: self._values[variable] for variable in variables}

    def of(self, value: Tensor) -> Floats:
        """Treat the result as read-only."""
        source = value.body.data
        if (
            isinstance(source, Variable)
            and source.shape == value.shape
            and value.body is source(*positions(value.axes))
        ):
            return self.values([source])[source]
        check_room(self.count, int(np.prod(value.shape)))
        values = self.values(value.body.variables)
        return over_draws(missing_with(value.body, values), value.axes, values, self.count)


def draw_solution(solution: ExactComponent, count: int, rng: np.random.Generator) -> dict[Variable, Floats]:
    """Independent draws: a case by its weight, and then each conditional given those eliminated after it."""
    chosen = rng.choice(len(solution.weights), count, p=solution.weights / solution.weights.sum())
    values = {variable: cases[chosen] for variable, cases in solution.cases.items()}
    return draw_back(solution.conditionals, values, count, rng)


def draw_back(
    conditionals: Sequence[Conditional],
    given: Mapping[Variable, Floats],
    count: int,
    rng: np.random.Generator,
) -> dict[Variable, Floats]:
    """The `given` draws, with draws of what was integrated out, last first."""
    values = dict(given)
    for conditional in reversed(conditionals):
        drawn = {variable: np.empty((count, *variable.shape)) for variable in conditional.variables}
        if isinstance(conditional, Conjugate):
            (out,), axes = drawn.values(), conditional.match.axes
            needed = [*conditional.distribution.expressions(), whole(conditional.variables[0]).body]
            for chunk, at in in_chunks(needed, values, count, rng):
                out[chunk] = conditional.distribution.draw(at, axes)
        else:
            arrays = conditional.draw()
            for chunk, at in in_chunks([whole(array).body for _, array in arrays], values, count, rng):
                for variable, array in arrays:
                    drawn[variable][chunk] = at.array(array)
        values |= drawn
    return values
