"""Starting values: a few points near the origin, then the prior, then a search that mends what is impossible."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from ppl.compiler.conditionals.limits import Limits
from ppl.compiler.coordinates import Coordinates
from ppl.compiler.forward import draw_forward
from ppl.compiler.plan import SampledComponent
from ppl.errors import PplError
from ppl.infer.initial import Chosen, overlaid
from ppl.ir.arrays import Part, Scatter
from ppl.ir.build import apply
from ppl.ir.compose import flat_index
from ppl.ir.evaluate import Evaluator
from ppl.ir.expr import ZERO, Expr, Floats, Op, Variable, walk
from ppl.ir.tensor import whole
from ppl.model.graph import Term

Values = dict[Variable, Floats]

_CANDIDATES = 4
_BOX = 2.0  # the first candidates lie this near the origin, on the unconstrained scale
MAX_REPAIRS = 400
_SUSPECT = -1e4  # a log density below which points nearer the origin are tried, and taken if far better
_NARROWER = (0.1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9)


def _impossible(term: Term) -> Expr:
    return ~(apply(Op.ABS, term.body) < np.inf)


class Starter:
    def __init__(self, problem: SampledComponent, inputs: Values | None = None) -> None:
        """`inputs` has one draw of each variable in the terms that is not the problem's own."""
        self.problem, self.inputs = problem, inputs or {}
        self.coordinates = Coordinates(problem.unknowns, problem.terms, self.inputs)
        self.values = self.coordinates.to_values()
        self.limits = {
            u.variable: Limits.of(u.variable, problem.terms) for u in problem.unknowns if u.variable.integer
        }

    def find(
        self, rng: np.random.Generator, score: Callable[[Values], float], chosen: Chosen | None = None
    ) -> Values:
        """`score` gives a point's log density. Only the elements that are not `chosen` are searched for."""
        given = [u for u in self.problem.unknowns if u.variable in (chosen or {})]

        def best_of(found: Values) -> tuple[float, Values]:
            candidates = overlaid(found, chosen or {})
            points = [
                {v: values[n % len(values)] for v, values in candidates.items()} for n in range(_CANDIDATES)
            ]
            scores = np.array([score(point) for point in points])
            scores[~np.isfinite(scores)] = -np.inf
            return scores.max(), points[int(scores.argmax())]

        for best, point in map(best_of, self._candidates(rng)):
            if best > -np.inf:
                # A coefficient of a large input can put the start far down a cliff that no sampler leaves.
                for spread in _NARROWER:
                    if best < _SUSPECT:
                        nearer = best_of(self._constrained(self._free(rng, spread, _CANDIDATES)))
                        best, point = nearer if nearer[0] > best / 10 else (best, point)
                return point
        if given:
            cause = "the density is zero, or cannot be computed, at the starting values that were given"
            raise PplError("bad-init", cause, given[0].span, "choose others, or leave them out")
        cause = "no starting values were found at which the density and its gradient can be computed"
        raise PplError(
            "no-start", cause, self.problem.unknowns[0].span, "check the scale of the data and of the priors"
        )

    def _candidates(self, rng: np.random.Generator) -> Iterator[Values]:
        yield self._informed(self._constrained(self._free(rng, _BOX, _CANDIDATES)), rng)
        for spread in (1.0, 0.1, 2.0, 10.0, 0.01):
            with contextlib.suppress(KeyError):  # a parent was integrated out
                if all(u.distribution and u.distribution.normalised for u in self.problem.unknowns):
                    yield draw_forward(self.problem.unknowns, self.inputs, _CANDIDATES, rng)
            yield self._constrained(self._free(rng, spread, _CANDIDATES))
        yield self._constrained(self._repaired(rng))

    def _informed(self, values: Values, rng: np.random.Generator) -> Values:
        """A location whose prior is narrower than the box is drawn from that prior.

        Such priors tell a mixture's components apart, and a chain that starts with them swapped stays so.
        """
        for unknown in self.problem.unknowns:
            prior, bounds = unknown.distribution, unknown.variable.interval
            if prior is None or not prior.normalised or any(e.variables for e in prior.expressions()):
                continue
            if np.isinf([bounds.lower, bounds.upper]).all() and unknown.levels is None:
                draws = draw_forward([unknown], {}, 4 * _CANDIDATES, rng)[unknown.variable]
                if (abs(draws) < 1e100).all() and (draws.std(axis=0) < _BOX / 2).all():
                    values[unknown.variable] = draws[:_CANDIDATES]
        return values

    def _free(self, rng: np.random.Generator, spread: float, count: int) -> Values:
        free = {}
        for transform in self.coordinates.transforms:
            noise = rng.uniform(-1, 1, (count, *transform.free.shape))
            free[transform.free] = spread * noise
            if transform.free.integer:
                lower, upper = np.zeros(()), np.full((), np.inf)
                if transform.unknown.support.structure == "free":
                    limits = self.limits[transform.unknown.variable]
                    lower, upper = np.ceil(limits.lower), np.floor(limits.upper)
                reach = np.floor(
                    abs(noise)
                    * np.minimum(
                        upper - lower + 1, 5 * spread + 1 if np.isinf(upper - lower).any() else np.inf
                    )
                )
                free[transform.free] = np.where(
                    np.isfinite(lower), lower + reach, np.minimum(upper, np.rint(5 * spread * noise))
                )
        return free

    def _constrained(self, free: Values) -> Values:
        at = Evaluator(free | self.inputs)
        return {variable: at.array(array) for variable, array in self.values}

    def _repaired(self, rng: np.random.Generator) -> Values:
        """Redraw the elements that impossible rows involve, at every scale, while that does no harm."""
        terms = self.coordinates.terms
        faults = Scatter((len(terms),), [Part(t.axes, ZERO + n, _impossible(t)) for n, t in enumerate(terms)])
        blame = {transform.free: self._blame(transform.free) for transform in self.coordinates.transforms}
        free = self._free(rng, 1.0, 1)
        for _ in range(MAX_REPAIRS):
            at = Evaluator(free | self.inputs)
            if not at.array(faults).any():
                return free
            fresh = self._free(rng, 10 ** (rng.exponential(1.5) - 1), 1)
            share = rng.choice([0.3, 1.0])
            tried = {
                variable: np.where(
                    (at.array(own) > 0) & (rng.random(free[variable].shape) < share),
                    fresh[variable],
                    free[variable],
                )
                if rng.random() < 0.6
                else free[variable]
                for variable, own in blame.items()
            }
            if Evaluator(tried | self.inputs).array(faults).sum() <= at.array(faults).sum():
                free = tried
        worst = [t for t, count in zip(terms, Evaluator(free | self.inputs).array(faults)[0]) if count]
        origin = next((t for t in worst if t.origin.role == "likelihood"), (worst or terms)[0]).origin
        cause = "no starting values were found that give this statement a density above zero"
        raise PplError("no-start", cause, origin.span, "check that the priors allow what was observed")

    def _blame(self, variable: Variable) -> Scatter:
        parts = []
        for term in self.coordinates.terms:
            for node in walk(term.body, enter=lambda node: variable in node.variables):
                if node.op == Op.READ and variable in node.array.variables:
                    element = node if node.array is variable else _anywhere(variable)
                    axes = term.axes + tuple(axis for axis in element.axes if axis not in term.axes)
                    fault = (
                        _impossible(term)
                        if node.array is variable
                        else Scatter((), [Part(term.axes, ZERO, _impossible(term))])()
                    )
                    parts.append(
                        Part(
                            axes if node.array is variable else element.axes,
                            flat_index(element.args, variable.shape),
                            fault,
                        )
                    )
        return Scatter(variable.shape, parts)


def _anywhere(variable: Variable) -> Expr:
    return whole(variable).body
