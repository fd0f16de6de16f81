"""A joint Metropolis-Hastings step for a discrete switch and its continuous partner, element by element.

For each value of the switch, a parabola through three points of the log conditional gives a mean, a spread
and a mass. The proposal is the mixture of t₂ distributions with those figures. Warm-up places the points, and
they do not depend on the element's own state, so this is an independence sampler, and nearly a Gibbs draw.

In a regression, the intercept and the coefficients that are switched on make up for the change by least squares.
That is a shear, whose Jacobian is 1, and it lets one predictor take the place of another that is like it.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ppl.codegen.program import Workspace
from ppl.codegen.record import Record
from ppl.codegen.routine import INF, copy, exp, fill, log, routine, sqrt, uniform
from ppl.compiler.conditionals import finite
from ppl.compiler.plan import Step
from ppl.distributions.combinators import Mixture
from ppl.infer.mcmc.move import Context, FreeMove
from ppl.infer.mcmc.sites import Sites, local_densities, select_colour
from ppl.ir.compose import pick
from ppl.ir.evaluate import over_draws
from ppl.ir.expr import Floats, Interval, Variable, positions
from ppl.ir.rewrite import replace_variables
from ppl.ir.tensor import stored, tabulate
from ppl.model.graph import Origin, Term

_BLIND = 0.1  # the share of proposals that take no notice of the masses
_PLAIN = 0.25  # the share of sweeps with no least squares, which take no notice of the priors
_NARROWING = 0.85  # a t₂ of this scale is nearest a standard normal


class Switches(Sites):
    """`z` has each element's switch. The next three vectors, and `widths`, have a cell for each element and value."""

    z: Floats
    lowest: float
    values: int
    centres: Floats  # of the three points
    slopes: Floats  # what a unit of x adds to the predictor, along the element's column
    yields: Floats  # 1 / slope, or 0 where the prior holds x in place
    gram: Floats  # the products of the columns, which have unit length
    regressed: int  # `size` once they are known; 0 until then
    shares: Floats  # the regression of the moving element's column on the others
    saved: Floats  # x before it moved


class Case(Record):
    """One value of one element's switch: the log conditional at the three points, and the proposal."""

    below: float
    middle: float
    above: float
    mean: float
    scale: float
    weight: float


class Departure(Record):
    x: float
    k: int
    level: float


@routine
def _cell(s: Switches, i: int) -> int:
    return i * s.values + int(s.z[i] - s.lowest)


@routine
def _regress(s: Switches, i: int, others: int) -> None:
    """Some rounds of Gauss-Seidel. Any shear is exact, so they need not converge."""
    copy(s.saved, s.x, others)
    fill(s.shares, 0.0, others)
    for _ in range(8):
        for j in range(others):
            if j != i and s.yields[_cell(s, j)] != 0.0:
                row = s.gram[j * others :]
                left = row[i]
                for m in range(others):
                    left -= row[m] * s.shares[m]
                s.shares[j] += left


@routine
def _put(s: Switches, start: Departure, i: int, k: int, x: float, others: int) -> None:
    change = s.slopes[i * s.values + k] * x - s.slopes[i * s.values + start.k] * start.x
    for j in range(others):
        s.x[j] = s.saved[j] - s.shares[j] * s.yields[_cell(s, j)] * change
    s.x[i], s.z[i] = x, s.lowest + k


@routine
def _fit(s: Switches, case: Case, cell: int, gain: float) -> None:
    """Leaves the log of the mass in `weight`. Where the parabola has no peak, the best point stands in."""
    bend, slope = 2.0 * case.middle - case.below - case.above, 0.5 * (case.above - case.below)
    width, best = s.widths[cell], max(case.middle, max(case.below, case.above))
    shift = 0.0 if best == case.middle else (1.0 if best == case.above else -1.0)
    case.scale, case.weight = width * (0.25 if best == case.middle else 1.0), best + log(width)
    if bend > 0.0 and bend < INF:
        shift, case.scale = max(-10.0, min(10.0, slope / bend)), width / sqrt(bend)
        case.weight = case.middle + shift * (slope - 0.5 * bend * shift) + log(case.scale)
    case.mean = s.centres[cell] + width * shift
    # The points follow the mean, and widen to cover its movement with the other unknowns.
    reach = min(4.0 * width, sqrt(case.scale * case.scale + width * width * shift * shift))
    s.centres[cell] += gain * width * shift
    s.widths[cell] = max(1e-100, min(1e100, width + gain * (reach - width)))


@routine
def _choose(work: Floats, cases: list[Case], first: int, values: int) -> int:
    """Turns the logs of the masses into chances, and draws by them."""
    greatest, total, chosen, left = -1e300, 0.0, 0, uniform(work)
    for k in range(first, first + values):
        greatest = max(greatest, cases[k].weight)
    for k in range(first, first + values):
        cases[k].weight = exp(max(-600.0, cases[k].weight - greatest))
        total += cases[k].weight
    for k in range(first, first + values):
        cases[k].weight = (1.0 - _BLIND) * cases[k].weight / total + _BLIND / values
        left -= cases[k].weight
        chosen += left > 0.0
    return min(chosen, values - 1)


@routine
def _log_proposal(case: Case, x: float) -> float:
    t = (x - case.mean) / (_NARROWING * case.scale)
    return log(case.weight / case.scale) - 1.5 * log(2.0 + t * t)


@routine
def switch(work: Floats, s: Switches, cases: list[Case], starts: list[Departure], warming: Floats) -> None:
    logs, colours, values = s.logs, s.colours, s.values
    gain = warming[0] * max(0.02, 1.0 / (1.0 + 0.05 * s.sweeps))
    others = 0 if uniform(work) < _PLAIN else s.regressed
    for c in range(colours):
        count = select_colour(s, c)
        _regress(s, c, others)
        s.evaluate(work)
        for g in range(count):
            start, i = starts[g], c + g * colours
            start.x, start.k, start.level = s.x[i], int(s.z[i] - s.lowest), logs[g] + log(1.0 - uniform(work))
        for k in range(values):
            for side in range(3):
                for g in range(count):
                    i = c + g * colours
                    x = s.centres[i * values + k] + (side - 1) * s.widths[i * values + k]
                    _put(s, starts[g], i, k, x, others)
                s.evaluate(work)
                for g in range(count):
                    case = cases[g * values + k]
                    case.below, case.middle, case.above = case.middle, case.above, max(-INF, logs[g])
        for g in range(count):
            start, i, first = starts[g], c + g * colours, g * values
            for k in range(values):
                _fit(s, cases[first + k], i * values + k, gain)
            k, u = _choose(work, cases, first, values), uniform(work)
            case = cases[first + k]
            x = case.mean + _NARROWING * case.scale * (2.0 * u - 1.0) / sqrt(2.0 * u * (1.0 - u))
            start.level += _log_proposal(case, x) - _log_proposal(cases[first + start.k], start.x)
            _put(s, start, i, k, x, others)
        s.evaluate(work)
        for g in range(count):
            if not (logs[g] > starts[g].level and logs[g] < INF):
                _put(s, starts[g], c + g * colours, starts[g].k, starts[g].x, others)
    s.sweeps += 1.0


class SwitchMove(FreeMove):
    adapts = True

    def __init__(self, context: Context, step: Step) -> None:
        program, (partner, *switches), terms = context.program, step.unknowns, context.problem.terms
        before, after = [], []
        if step.carried:
            intercept, offset, held = step.carried[0].variable, step.carried[1], Variable("held")
            before.append(program.assign((held, tabulate((), intercept() + offset))))
            after.append(program.assign((intercept, tabulate((), held() - offset))))
            value = stored(held() - offset)
            sheared = replace_variables({intercept: lambda: value})
            terms = tuple(term.map(sheared) for term in terms)
        if switches:
            z = switches[0].variable
        else:  # the other moves see the mixture, so its component is drawn afresh for each sweep
            mixture = partner.distribution
            assert isinstance(mixture, Mixture)
            x, last = partner.point, len(mixture.components) - 1
            z = Variable("component", partner.variable.shape, Interval(0, last), integer=True)
            cases = [mixture.log_weight(k) + mixture.component_density(k, x) for k in range(last + 1)]
            own = Term(
                partner.axes, pick(z(*positions(partner.axes)), cases), Origin("prior", z.name, partner.span)
            )
            before.append(program.assign(*finite.sum_out([replace(partner, variable=z)], [own]).draw()))
            terms = (*terms, own.map(lambda body: body - mixture.log_density(x)))
        super().__init__(replace(context, problem=replace(context.problem, terms=terms)), step)
        self.alone = False  # the steps around the sweep read the values
        free = {own.unknown.variable: own.free for own in self.coordinates.transforms}
        self.x, self.z = free[partner.variable], free.get(z, z)
        colour, size, values = Variable("colour", integer=True), z.size, finite.values_of(z)
        colours, densities = local_densities([self.x, self.z], self.coordinates.terms, colour)
        self.predictor = (
            self.coordinates.in_free(step.predictor) if step.predictor and colours == size else None
        )
        logs, gram = Variable("logs", densities.shape), Variable("gram", (size if self.predictor else 1,) * 2)
        fields = {"x": self.x, "z": self.z, "colour": colour, "logs": logs, "gram": gram, "colours": colours}
        fields |= {"evaluate": program.assign((logs, densities)), "size": size, "lowest": z.interval.lower}
        self.switches = program.record(Switches, size * values, values=values, **fields)
        scratch = program.record(Case, 0, logs.size * values), program.record(Departure, 0, logs.size)
        self.surround_transforms(program.invoke(switch, self.switches, *scratch, context.warming))
        self.sweep = program.sequence([*before, self.sweep, *after])

    def start(self, space: Workspace) -> None:
        space.view(self.switches).widths[...] = 1.0

    def adapt(self, space: Workspace, coming: int) -> None:
        """Finds the columns of the design, by setting each element to 1 under each value of its switch."""
        if (predictor := self.predictor) is None:
            return
        s, shape = space.view(self.switches), (-1, *self.x.shape)
        point = {variable: space[variable][None] for variable in predictor.variables}

        def at(k: int, x: Floats) -> Floats:
            given = {self.x: x.reshape(shape), self.z: np.full((1, *self.z.shape), s.lowest + k)}
            return over_draws(predictor, predictor.axes, point | given, len(x)).reshape(len(x), -1)

        effects = np.stack(
            [at(k, np.eye(s.size)) - at(k, np.zeros((1, s.size))) for k in range(s.values)], axis=1
        )
        if not (abs(effects) < 1e100).all():
            return
        columns = effects.sum(axis=1)
        columns /= np.linalg.norm(columns, axis=1, keepdims=True) + 1e-300
        slopes = np.einsum("jkn,jn->jk", effects, columns)
        reach = abs(slopes) * s.widths.reshape(slopes.shape)
        yields = np.divide(1, slopes, out=0 * slopes, where=reach > 0.1 * np.median(reach.max(axis=1)))
        s.slopes[...], s.yields[...], s.gram[...] = slopes.ravel(), yields.ravel(), columns @ columns.T
        s.regressed = s.size
