"""The checks that are made when data are bound, each naming the row at fault."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ppl.distributions.combinators import Censored, Mixture, Ordered, Truncated
from ppl.distributions.discrete import Binomial
from ppl.distributions.distribution import Check, Distribution, FamilyDistribution
from ppl.distributions.family import REAL, Argument, Support, as_tensor, is_whole
from ppl.errors import PplError, Span
from ppl.ir.build import equal, total_over, where
from ppl.ir.compose import all_of, flat_index
from ppl.ir.domain import reads_no_gap
from ppl.ir.evaluate import Evaluator, known
from ppl.ir.expr import FALSE, NEVER, TRUE, Axis, Data, Expr, const, walk_deep
from ppl.ir.interval import decide, is_integer
from ppl.ir.show import figure
from ppl.ir.tensor import Tensor
from ppl.model.elaborate import IndexUse, NameUse
from ppl.model.resolve import Resolver
from ppl.model.site import Site
from ppl.model.supports import IndexCheck
from ppl.model.values import Value, is_text, label_text


def conjuncts(condition: Expr) -> Iterator[Expr]:
    if condition.op == "and":
        for arg in condition.args:
            yield from conjuncts(arg)
    elif condition is not TRUE:
        yield condition


@dataclass(frozen=True)
class Failure:
    """The first position at which a condition fails."""

    places: Mapping[Axis, int]
    others: int = 0  # how many more fail

    @property
    def more(self) -> str:
        return f" ({self.others:,} more like it)" if self.others else ""

    def value(self, expr: Expr) -> float:
        at = {axis: np.array([self.places.get(axis, 0)]) for axis in expr.axes}
        return float(Evaluator(rows=at)(expr, expr.axes).flat[0])

    def shown(self, value: Value) -> str:
        number = self.value(value.body)
        if np.isnan(number):
            return "missing"
        return (
            repr(value.labels[int(number) - 1]) if value.labels and is_text(value.labels) else figure(number)
        )

    def place(self, indices: Mapping[str, Value]) -> str:
        named = {n: v for n, v in indices.items() if v.body.axes and set(v.body.axes) <= set(self.places)}
        others = [
            str(p + 1)
            for axis, p in self.places.items()
            if not any(axis in v.body.axes for v in named.values())
        ]
        words = [f"{name} = {self.shown(value)}" for name, value in named.items()]
        element = (
            f" in row {others[0]}" if len(others) == 1 else f" at [{','.join(others)}]" if others else ""
        )
        return element + (f" when {', '.join(words)}" if words else "")


def failure(condition: Expr) -> Failure | None:
    """Where the data alone break a condition."""
    for part in conjuncts(condition):
        part = part if part.static or decide(part) is not FALSE else FALSE
        if part.static and not (holds := known(part) != 0).all():
            places = dict(zip(part.axes, map(int, np.unravel_index(holds.argmin(), holds.shape))))
            return Failure(places, int((~holds).sum()) - 1)
    return None


class Checker(Resolver):
    """Raises at a fault in the data. What depends on latent values is left in `domain_checks`."""

    domain_checks: list[Check]

    def check_left(self, site: Site) -> None:
        self.definition(site)
        left = [index for index in self.left_indices(site) if index]
        for use in self.uses.get(site, ()):
            if isinstance(use, IndexUse) and any(use.index is index for index in left):
                self._check_index(use, self.domain(site.plates).indices)

    def check_uses(self, uses: Sequence[IndexUse | NameUse], indices: Mapping[str, Value]) -> None:
        errors = []
        for use in uses:
            try:
                if isinstance(use, IndexUse):
                    self._check_index(use, indices)
                else:
                    self._check_available(use, indices)
            except PplError as error:
                errors += error.errors
        if errors:
            raise PplError.of(errors)

    def _check_index(self, use: IndexUse, indices: Mapping[str, Value]) -> None:
        position, guard, dim = self.resolve(use.position), self.resolve(use.guard), use.dim
        inside = (position >= 1) & (position <= dim.size) & is_whole(position)
        holds = decide(inside) if guard is TRUE else decide(~guard | inside)
        allowed = (
            f"has the labels {_some(dim.labels)}"
            if dim.labels
            else f"is indexed by whole numbers from 1 to {dim.size}"
        )
        if not holds.static and position.static and decide(inside) is FALSE:
            # No row can use it, so the latent part of the condition is no excuse.
            guard = all_of(part for part in conjuncts(guard) if part.static)
        elif not position.static or not holds.static:
            if holds is not TRUE:
                reached = Tensor((), self.resolve(use.index.body))
                demand = f"`{use.array}` {allowed}"
                self.domain_checks.append(
                    IndexCheck(Tensor((), holds), demand, use.index.span, reached, use=use)
                )
            return
        if failed := failure(~guard | inside):
            index = Value((), self.resolve(use.index.body), use.index.span, use.index.labels)
            text, value = index.span.text, failed.shown(index)
            said = (
                f"the index is {value}"
                if text == value
                else f"the index `{text}` {'reaches' if ':' in text else 'is'} {value}"
            )
            fix, place = None, failed.place(indices).removesuffix(f" when {text} = {value}")
            if value == "0" and not dim.labels:
                fix = "indices start at 1"
                if index.body.op == "read" and index.body.data.name:
                    fix += f"; to use codes as they are, define `{use.array}[levels({index.body.data.name})] ~ …`"
            raise PplError(
                "index-out-of-range",
                f"{said}{place}, but `{use.array}` {allowed}{failed.more}",
                index.span,
                fix,
            )

    def _check_available(self, use: NameUse, indices: Mapping[str, Value]) -> None:
        name = use.name.name
        available = self.available(name)
        if available.all() or (self.prepares and name in self.data):
            return
        places = tuple(map(self.resolve, use.indices))
        reached, latent = self.reach(available.shape, places)
        guard = all_of(part for part in conjuncts(self.resolve(use.guard)) if part.static)
        if failed := failure(~guard | Data(available)(*reached)):
            if name not in self.data and not failure(
                ~guard | (total_over(latent, Data(available)(*reached)) > 0)
            ):
                # As in a ragged array: whether a latent index ever meets a gap depends on its distribution.
                holds = Tensor((), ~guard | (Data(available)(*places) > 0))
                self.domain_checks.append(
                    Check(holds, f"`{name}` is defined only in some of its elements", use.name.span)
                )
                return
            element = self.element_name(name, int(failed.value(flat_index(reached, available.shape))))
            if name not in self.data:
                raise PplError(
                    "undefined-element", f"`{element}` is used, but no statement defines it", use.name.span
                )
            cause = f"`{element}` is missing in {self.data[name].origin}, and nothing in the model gives it a value"
            fix = f"remove that row, or give `{name}` a distribution so that the value is inferred"
            raise PplError("missing-input", cause, use.name.span, fix)

    def check_defined(self, site: Site, value: Expr) -> None:
        """A computed datum is NaN only where it is made from a missing one, and not everywhere for that reason."""
        read = {node.data for node in walk_deep(value) if node.op == "read" and node.data.name in self.data}
        holed = [array for array in read if isinstance(array, Data) and np.isnan(array.values).any()]
        if failed := failure(equal(value, value) | ~reads_no_gap(value, holed)):
            place = failed.place(self.domain(site.plates).indices)
            cause = f"`{site.right.span.text}` is undefined{place}{failed.more}"
            fix = (
                "correct the data, mark that value as missing with NA, or say what it should be with `ifelse`"
            )
            raise PplError("undefined-value", cause, site.right.span, fix)
        summed = (reads_no_gap(node, [array]) for array in holed for node in walk_deep(value) if node.bound)
        if holed and np.isnan(known(value)).all() and any(map(failure, summed)):
            name = min(array.name for array in holed)
            element = self.element_name(name, int(np.isnan(self.given(name)).argmax()))
            cause = f"`{element}` is missing in {self.data[name].origin}, so all of `{site.name}` would be"
            fix = "remove that row, or write the summary of the other rows as a number"
            raise PplError("missing-input", cause, site.right.span, fix)

    def check_arguments(self, distribution: Distribution, indices: Mapping[str, Value]) -> None:
        _check_order(distribution)
        for check in distribution.checks:
            if failed := failure(check.holds.body):
                shown = check.value is not None and check.value.body.static
                value = (
                    f"is {figure(failed.value(check.value.body))}" if shown and check.value else "is not so"
                )
                cause = f"{check.demand}, but {'it' if shown else 'that'} {value}{failed.place(indices)}"
                raise PplError("invalid-argument", cause, check.span)
            if check.value and check.value.body.static and (failed := failure(REAL.test(check.value.body))):
                cause = f"{check.demand} and finite, but it is infinite{failed.place(indices)}"
                raise PplError("invalid-argument", cause, check.span)
            indexed = any(isinstance(d, IndexCheck) and check.span.holds(d.span) for d in self.domain_checks)
            if not check.holds.body.static and (
                decide(check.holds.body) is not TRUE or (check.may_be_undefined and not indexed)
            ):
                self.domain_checks.append(check)
        for part in _truncations(distribution):
            with contextlib.suppress(NotImplementedError):  # it is reported when the density is needed
                if part.log_mass.static and (failed := failure(part.log_mass > NEVER)):
                    cause = (
                        f"the bounds of Truncated leave no probability between them{failed.place(indices)}"
                    )
                    raise PplError("invalid-argument", cause, part.checks[-1].span, "widen the bounds")

    def check_observed(
        self, site: Site, distribution: Distribution, point: Argument, cell: Expr, seen: Expr
    ) -> None:
        """`cell` gives each element's place in the name, and `seen` whether it is observed."""
        support, element = distribution.support, as_tensor(point).body
        lower, upper, *_ = support.interval
        least = support.lower if support.lower.static else const(lower)
        most = support.upper if support.upper.static else const(upper)
        widest = Support(least, most, support.integer, support.closed)
        finite = (element > -np.inf) & (element < np.inf)
        if failed := failure(~seen | (widest.holds(element) & finite)):
            allowed = _range_text(failed.value(least), failed.value(most), widest)
            fix = None
            if (
                isinstance(distribution, FamilyDistribution)
                and distribution.family.categories
                and not failed.value(element)
            ):
                fix = f"categories start at 1; to use codes as they are, define the weights over `levels({site.name})`"
            raise self._impossible(
                site, failed, cell, f"but {site.right.span.text} gives only {allowed}", fix
            )
        if failed := failure(~seen | distribution.admits(element)):
            raise self._impossible(site, failed, cell, f"which {site.right.span.text} never gives")
        if support.structure != "free":
            tied, wanted = support.tied(point)
            if failed := failure(tied):
                raise self._impossible(site, failed, cell, f"and the elements of that draw must {wanted}")

    def check_possible(self, site: Site, log_density: Expr, cell: Expr) -> None:
        if log_density.static and (failed := failure(where(log_density > -np.inf, 1, 0))):
            raise self._impossible(
                site, failed, cell, f"which has probability zero under {site.right.span.text}"
            )

    def _impossible(
        self, site: Site, failed: Failure, cell: Expr, why: str, fix: str | None = None
    ) -> PplError:
        place = int(failed.value(cell))
        value = Value(
            (), const(self.given(site.name).flat[place]), site.node.span, self.text_labels(site.name)
        )
        element, origin = self.element_name(site.name, place), self.data[site.name].origin
        cause = f"`{element}` is {failed.shown(value)} in {origin}, {why}{failed.more}"
        return PplError("impossible-observation", " ".join(cause.split()), site.node.span, fix)


def _truncations(distribution: Distribution) -> Iterator[Truncated]:
    if isinstance(distribution, Truncated | Censored | Ordered):
        yield from _truncations(distribution.base)
    for component in distribution.components if isinstance(distribution, Mixture) else ():
        yield from _truncations(component)
    if isinstance(distribution, Truncated) and distribution.checks:
        yield distribution


def _check_order(distribution: Distribution) -> None:
    """A Binomial whose `n` could only be a probability, and whose `p` could be a count, has them swapped."""
    while hasattr(distribution, "base"):
        distribution = distribution.base
    if isinstance(distribution, FamilyDistribution) and distribution.family is Binomial:
        n, p = distribution.arguments
        if not is_integer(n) and is_integer(p) and (not n.static or decide(n <= 1) is TRUE):
            first, second = (check.span for check in distribution.checks[:2])
            cause = f"Binomial takes the number of trials and then the probability, but `{first.text}` "
            cause += f"is not a whole number and `{second.text}` is"
            raise PplError(
                "swapped-arguments", cause, first, f"write `Binomial({second.text}, {first.text})`"
            )


def _some(labels: Sequence[str | float]) -> str:
    return ", ".join(map(label_text, labels[:5])) + (", …" if len(labels) > 5 else "")


def _range_text(lower: float, upper: float, support: Support) -> str:
    kind, closed = "whole numbers" if support.integer else "numbers", support.integer or support.closed
    if np.isinf(lower) and np.isinf(upper):
        return f"finite {kind}"
    if np.isinf(upper):
        return f"{kind} from {figure(lower)} up" if closed else f"{kind} above {figure(lower)}"
    if np.isinf(lower):
        return f"{kind} up to {figure(upper)}"
    return (
        f"{kind} from {figure(lower)} to {figure(upper)}"
        if closed
        else f"{kind} strictly between {figure(lower)} and {figure(upper)}"
    )


def no_cdf(span: Span) -> PplError:
    return PplError(
        "bad-combination", "this distribution's CDF cannot be computed, so it cannot be cut off", span
    )
