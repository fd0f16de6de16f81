"""The bootstrap (Efron 1979) with BCa intervals (Efron 1987), bagging (Breiman 1996) and bumping."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from ppl.errors import Message, PplError
from ppl.infer.estimate.errors import evaluate
from ppl.infer.estimate.estimator import Estimator
from ppl.infer.estimate.fit import Estimate
from ppl.infer.estimate.latents import plugged_in
from ppl.infer.estimate.objective import Values
from ppl.infer.estimate.roles import names_of
from ppl.infer.tasks import Runner
from ppl.ir.expr import Floats
from ppl.ir.tensor import Tensor, whole
from ppl.model.graph import Quantity
from ppl.model.observations import observed_names
from ppl.workflow.generative import check_replicable, trick_warnings
from ppl.workflow.resample.refit import moves_its_bounds
from ppl.workflow.resample.replicates import Replicate, Resampling, leave_out, resample

MAX_BLOCKS = {True: 400, False: 50}  # of the jackknife, by whether the model is compiled once
_WILD = 5


@dataclass
class Resamples:
    found: Estimate
    job: Resampling
    replicates: list[Replicate]
    jackknife: list[Replicate]
    warnings: list[Message]

    def _stacked(self, listed: Sequence[list[Floats]]) -> Values:
        parameters = self.found.objective.roles.parameters
        return {unknown.variable: np.stack(own) for unknown, own in zip(parameters, zip(*listed))}

    def of(self, name: str, value: Tensor, jackknife: bool = False) -> Floats:
        """As (resample, element). A prediction is made at the original inputs."""
        replicates = self.jackknife if jackknife else self.replicates
        if name in self.job.statistics:
            return np.array([own.statistics[self.job.statistics.index(name)] for own in replicates])
        return evaluate(value, self._stacked([own.values for own in replicates]))

    def of_expression(self, quantity: Quantity) -> Floats:
        job, name = self.job, quantity.name
        estimator = Estimator.of(self.found.estimator.graph, job.estimator.options)
        asked = replace(job, estimator=estimator, queries=(*job.queries, name))
        if name in job.queries or name not in asked.statistics:
            return self.of(name, quantity.value)
        if job.parametric or asked.units.count != job.units.count:
            cause = f"`{name}` is computed from the data, and the resamples' data were not kept"
            raise PplError("not-a-parameter", cause, fix="pass it as a `query`")
        asked.statistics = [name]
        times = (job.units.draw(np.random.default_rng(own.seed)) for own in self.replicates)
        return np.array([asked.statistics_of(t, own.values)[0] for t, own in zip(times, self.replicates)])

    def acceleration(self, name: str, value: Tensor) -> Floats:
        """A sixth of the skewness of the estimate's linear part: from the jackknife, or from simulated scores."""
        if self.jackknife:
            influence, scale = -self.of(name, value, jackknife=True), 1.0
        elif self.replicates[0].score is not None and self.found.optimum.mode.regular.all():
            errors, scores = self.found.errors, np.array([own.score for own in self.replicates])
            influence, scale = scores @ errors.axes @ errors.slopes(value), len(scores) ** 0.5
        else:
            return np.full(np.prod(value.shape, dtype=int), np.nan)
        centred = influence - np.nanmean(influence, axis=0)
        squares = np.nansum(centred**2, axis=0)
        return np.asarray(
            scale * np.nansum(centred**3, axis=0) / (6 * np.where(squares > 0, squares, 1) ** 1.5)
        )

    def figures(self, name: str, value: Tensor, interval: float) -> dict[str, Floats]:
        estimate, drawn = evaluate(value, self.found.optimum.values)[0], self.of(name, value)
        tails = np.array([[1 - interval], [1 + interval]]) / 2
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            se, mean = np.nanstd(drawn, axis=0, ddof=1), np.nanmean(drawn, axis=0)
            tied = abs(drawn - estimate) <= 1e-5 * se  # the fits have only so many digits
            below = (((drawn < estimate) & ~tied) + tied / 2).sum(axis=0) / (~np.isnan(drawn)).sum(axis=0)
            bias = special.ndtri(below)
            shifted = bias + special.ndtri(tails)
            levels = special.ndtr(bias + shifted / (1 - self.acceleration(name, value) * shifted))
            bca = [
                np.nanquantile(column, own) if np.isfinite(own).all() else own * np.nan
                for column, own in zip(drawn.T, levels.T)
            ]
            ends = np.concatenate([np.nanquantile(drawn, tails[:, 0], axis=0), np.transpose(bca)])
        figures = {"estimate": estimate, "se": se, "bias": mean - estimate, "bagged": mean}
        return figures | dict(zip(("lower", "upper", "bca_lower", "bca_upper"), ends))

    def bumped(self) -> tuple[Values, dict[str, Any]]:
        """The fit that does best on the original data, counting the original fit as resample 0."""
        objective, original = self.found.objective, self.found.optimum
        candidates = [(0, original.values)] + [
            (number, self._stacked([listed]))
            for number, own in enumerate(self.replicates, 1)
            for listed in (own.values, own.fresh or own.values)
        ]
        heights = [objective.log_density(values) for _, values in candidates]
        best = int(np.argmax(heights))
        objective.point(original.values)  # which puts the discrete parameters back
        return candidates[best][1], {
            "resample": candidates[best][0],
            "objective": heights[best],
            "original": heights[0],
        }


def _start(found: Estimate) -> tuple[Floats, Floats | None]:
    """A climb from a boundary would stay there, where the coordinates are flat."""
    mode = found.optimum.mode
    if mode.regular.all():
        return mode.point, mode.axes if mode.axes.size else None
    return mode.interior_point if found.errors.at_an_edge else mode.point, None


def bootstrap(
    found: Estimate,
    count: int,
    scheme: Mapping[str, Any],
    queries: Sequence[Quantity],
    seed: np.random.SeedSequence,
    run: Runner,
) -> Resamples:
    """`scheme` has `parametric`, `by`, `observed` and `bump`."""
    graph, parameters = found.estimator.graph, found.objective.roles.parameters
    observed, names = observed_names(graph), names_of(parameters)
    if scheme["parametric"]:
        check_replicable(graph, observed)
        for factor in graph.factors:
            cause = "a parametric bootstrap simulates data from the model, and a `factor` cannot be simulated"
            raise PplError("not-generative", cause, factor.origin.span, "resample the rows instead")
    shown = tuple(dict.fromkeys(rows.quantity.name for rows in found.reported(queries)))
    data = plugged_in(found)
    options = replace(found.estimator.options, over=tuple(names))
    job = Resampling(
        Estimator.of(graph, options, shown, [scheme["by"]] if scheme["by"] else []),
        [found.optimum.values[unknown.variable][0] for unknown in parameters],
        {name: data[name] for name in names},
        *_start(found),
        queries=shown,
        **scheme,
    )
    for_resamples, for_jackknife, for_blocks = seed.spawn(3)
    most_blocks = MAX_BLOCKS[job.compiled is not None]
    results = run.repeat(resample, job, for_resamples, count)
    replicates, failures = (
        [r for r in results if isinstance(r, Replicate)],
        [r for r in results if isinstance(r, PplError)],
    )
    if len(replicates) < 2:
        raise failures[0]
    jackknife = []
    if not job.parametric:
        blocks = min(job.units.count, most_blocks)
        job.blocks, job.bump = np.random.default_rng(for_blocks).permutation(job.units.count) % blocks, False
        left_out = Runner(run.executor).repeat(leave_out, job, for_jackknife, blocks)
        jackknife = [result for result in left_out if isinstance(result, Replicate)]
    resamples = Resamples(found, job, replicates, jackknife, _warnings(job, replicates, failures, count))
    resamples.warnings += _runaways(resamples)
    return resamples


def _runaways(resamples: Resamples) -> Iterator[Message]:
    """A climb towards infinity ends anywhere. It shows as a spread far beyond both the bulk's and the curvature's."""
    for unknown in resamples.job.roles.parameters:
        value = whole(unknown.variable)
        drawn, expected = resamples.of(unknown.name, value), resamples.found.errors.figures(value).se
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            bulk = np.diff(np.nanquantile(drawn, [0.25, 0.5, 0.75], axis=0), axis=0).min(axis=0) / 0.6745
            wild = np.nanstd(drawn, axis=0) > _WILD * np.maximum(bulk, expected)
        if wild.any() and not unknown.variable.integer:
            cause = f"some resamples put `{unknown.name}` far out or at infinity, so its SE, bias and mean say little"
            yield Message(
                "irregular-bootstrap", cause, unknown.span, "go by the intervals, or use `--method map`"
            )


def _warnings(
    job: Resampling, replicates: list[Replicate], failures: list[PplError], count: int
) -> list[Message]:
    found = []
    if failures:
        cause = f"{len(failures):,} of {count:,} resamples could not be fitted, and are left out: "
        found.append(Message("failed-resamples", cause + failures[0].message.cause))
    for place, unknown in enumerate(job.roles.parameters):
        if lost := sum(np.isnan(own.values[place]).any() for own in replicates):
            cause = (
                f"{lost:,} resamples have no data on some of `{unknown.name}`, whose figures use the others"
            )
            found.append(Message("failed-resamples", cause, unknown.span, "use `--parametric`"))
    graph = job.estimator.graph
    if job.parametric:
        return found + trick_warnings(graph, observed_names(graph))
    held = (
        t for t in graph.evidence_terms if t not in job.units.of_term and (t.axes or t not in graph.factors)
    )
    for origin in dict.fromkeys(term.origin for term in held):
        cause = "this is the same in every resample, so the errors leave out its share"
        found.append(Message("irregular-bootstrap", cause, origin.span))
    if moves_its_bounds(graph):
        cause = "the parameters bound the data, and resampled rows say too little about an extreme"
        found.append(Message("irregular-bootstrap", cause, fix="use `--parametric`"))
    return found
