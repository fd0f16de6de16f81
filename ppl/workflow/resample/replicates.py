"""The bootstrap's tasks: make one data set, and fit it."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass, replace

import numpy as np

from ppl.errors import PplError
from ppl.infer.estimate.errors import evaluate
from ppl.infer.estimate.estimator import Estimator
from ppl.infer.estimate.fit import estimate
from ppl.infer.estimate.marginal import IntractableError
from ppl.infer.estimate.objective import Objective, Values
from ppl.infer.estimate.roles import Roles, assign_roles, quoted
from ppl.infer.optimise.mode import maximise_density
from ppl.infer.tasks import Picklable, Runner, Task
from ppl.io.data import Dataset
from ppl.ir.expr import Floats, Ints
from ppl.model.build import build_graph
from ppl.model.model import Graph
from ppl.model.observations import observed_names
from ppl.workflow.predict.simulate import simulate
from ppl.workflow.resample.clusters import Units
from ppl.workflow.resample.refit import Simulated, Weighted, moves_its_bounds


@dataclass(frozen=True)
class Replicate:
    """`values` and `fresh` have an array for each parameter, in their order."""

    values: list[Floats]
    statistics: list[Floats]
    fresh: list[Floats] | None = None  # from a start of its own, for bumping
    score: Floats | None = None  # the gradient at the original estimate, on the new data


@dataclass
class Resampling(Picklable):
    estimator: Estimator  # whose `over` names the parameters
    estimate: list[Floats]
    as_data: Dataset  # the same, by name
    start: Floats  # for each climb, with the scales to expect around it
    axes: Floats | None
    parametric: bool
    by: str | None
    observed: tuple[str, ...]
    statistics: tuple[str, ...]  # the queries that are about the data themselves
    bump: bool
    blocks: Ints | None = None  # of the units, which the jackknife leaves out in turn

    @functools.cached_property
    def roles(self) -> Roles:
        return assign_roles(self.estimator.graph, self.estimator.over, self.estimator.options.prior)

    @functools.cached_property
    def values(self) -> Values:
        return {u.variable: value[None] for u, value in zip(self.roles.parameters, self.estimate)}

    @functools.cached_property
    def units(self) -> Units:
        units = Units.of(self.estimator.graph, self.by, self.observed)
        by_row = {name for table in units.tables for name in table.arrays}
        if own := [unknown for unknown in self.roles.parameters if unknown.name in by_row]:
            cause = f"{quoted(own)} has a value for each row, so it means something else in each resample"
            raise PplError("no-rows", cause, own[0].span, "use `--parametric`, or leave it out of `--over`")
        return units

    @functools.cached_property
    def compiled(self) -> Weighted | Simulated | None:
        """None where each data set changes the model's structure, or needs a whole search, and so is built anew."""
        graph, options = self.estimator.graph, self.estimator.options
        simple = (
            options.method not in ("mcem", "anneal")
            and not options.approximate
            and not moves_its_bounds(graph)
        )
        if self.parametric:
            for unknown in self.roles.latents:
                if unknown.distribution and not unknown.distribution.normalised:
                    cause = f"the prior of `{unknown.name}` cannot be drawn from, so no data can be simulated"
                    raise PplError("no-draws", cause, unknown.span, "name it in `--over`")
            with contextlib.suppress(IntractableError):
                if simple and not self.statistics and Simulated.suits(graph):
                    return Simulated(graph, self.roles)
            return None
        layout = self.units.layout(self.roles)
        with contextlib.suppress(IntractableError):
            if simple and layout != "tangled":
                return Weighted(self.roles, self.units, layered=layout == "apart")
        if self.by is not None and layout != "shared":
            cause = (
                f"a group that is drawn twice needs two copies of its part of {quoted(self.roles.latents)}"
            )
            raise PplError("no-rows", f"{cause}, which this fit cannot give it", fix="use `--parametric`")
        return None

    def _listed(self, values: Values, objective: Objective) -> list[Floats]:
        return [values[unknown.variable][0] for unknown in objective.roles.parameters]

    def optimised(self, objective: Objective, data: Dataset | None, rng: np.random.Generator) -> Replicate:
        """From the original estimate, which keeps a mixture's labels. A parameter left with no data is NaN."""
        density = objective.density
        if objective.discrete:
            chosen = {unknown.variable: self.values[unknown.variable][0] for unknown in objective.continuous}
            values, score = objective.optimise(rng, chosen), None
        else:
            score, point = (
                density.with_gradient(self.start)[1],
                maximise_density(density, self.start, self.axes),
            )
            if not np.isfinite(density(point)):
                raise PplError("no-start", "the resample is impossible at the estimate")
            idle = score == 0
            for shift in (
                (0.01, 1e6 * (1 + abs(self.start))) if idle.any() else ()
            ):  # a median's top is flat too
                slope = density.with_gradient(self.start + idle * shift)[1]
                idle &= (slope == 0) | np.isnan(slope)
            values = objective.values(np.where(idle, np.nan, point)[None])
        fresh = self._listed(objective.optimise(rng), objective) if self.bump else None
        graph = data and build_graph(self.estimator.program, data)
        statistics = [self._statistic(graph, text, values) for text in self.statistics] if graph else []
        return Replicate(self._listed(values, objective), statistics, fresh, score)

    def _statistic(self, graph: Graph, text: str, values: Values) -> Floats:
        value = graph.query(text).value
        own = [unknown for unknown in graph.unknowns if unknown.name in self.estimator.over]
        moved = {new.variable: values[old.variable] for new, old in zip(own, self.roles.parameters)}
        return np.asarray(evaluate(value, moved)[0])

    def rebuilt(self, data: Dataset, seed: np.random.SeedSequence) -> Replicate:
        options = self.estimator.options
        starts = [replace(options, init=(self.as_data,), restarts=1)] + [
            replace(options, init=())
        ] * self.bump
        fits, graph = [], build_graph(self.estimator.program, data)
        for own, own_seed in zip(starts, seed.spawn(2)):
            try:
                found = estimate(Estimator.of(graph, own), own_seed, Runner())
            except PplError as error:  # the old estimate may be outside the new range
                if error.message.code != "bad-init":
                    raise
                found = estimate(Estimator.of(graph, replace(own, init=())), own_seed, Runner())
            fits.append(self._listed(found.optimum.values, found.objective))
        if [value.shape for value in fits[0]] != [value.shape for value in self.estimate]:
            raise PplError("shape-mismatch", "the parameters have other shapes in this resample")
        values = {u.variable: value[None] for u, value in zip(self.roles.parameters, fits[0])}
        statistics = [self._statistic(graph, text, values) for text in self.statistics]
        return Replicate(fits[0], statistics, fits[1] if self.bump else None)

    def with_units(self, times: Ints, seed: np.random.SeedSequence, rng: np.random.Generator) -> Replicate:
        if not isinstance(self.compiled, Weighted):
            return self.rebuilt(self.units.dataset(self.estimator.graph.data, times), seed)
        self.compiled.use(times)
        data = self.units.dataset(self.estimator.graph.data, times) if self.statistics else None
        return self.optimised(self.compiled.objective, data, rng)


def resample(job: Resampling, task: Task) -> Replicate | PplError:
    rng, compiled = np.random.default_rng(task[1]), job.compiled
    try:
        if isinstance(compiled, Simulated):
            compiled.use(job.values, rng)
            return job.optimised(compiled.objective, None, rng)
        if job.parametric:
            graph = job.estimator.graph
            fake = simulate(graph, job.as_data, observed_names(graph), rng)
            return job.rebuilt(graph.data | {name: fake.data[name] for name in fake.outcomes}, task[1])
        return job.with_units(job.units.draw(rng), task[1], rng)
    except PplError as error:
        return error


def leave_out(job: Resampling, task: Task) -> Replicate | PplError:
    try:
        return job.with_units(
            np.asarray(job.blocks != task[0], np.int64), task[1], np.random.default_rng(task[1])
        )
    except PplError as error:
        return error
