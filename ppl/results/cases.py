"""A quantity that is one thing or another by the value of a finite unknown, as a spike and a slab are."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppl.compiler.plan import ClosedForm
from ppl.distributions.distribution import bisect
from ppl.ir.evaluate import known, over_draws
from ppl.ir.expr import Floats, Ints, Op, Variable, const, count, positions, sizes, walk
from ppl.ir.rewrite import replace_variables
from ppl.ir.tensor import Tensor
from ppl.results.closed import marginal_of
from ppl.results.functions import exact_function
from ppl.results.marginal import FiniteMarginal, Marginal, list_text, number_text

MAX_CASES = 8


@dataclass
class Mixed(Marginal):
    """Each of `parts` with its share. Tables among them are point masses, which `density` leaves out."""

    shares: Floats  # (part, element)
    parts: Sequence[Marginal]

    def __post_init__(self) -> None:
        self.size = self.shares.shape[1]

    def _average(self, values: Sequence[Floats]) -> Floats:
        return np.asarray(sum(np.where(share > 0, share * own, 0) for share, own in zip(self.shares, values)))

    def moments(self) -> tuple[Floats, Floats]:
        each = [part.moments() for part in self.parts]
        mean = self._average([own for own, _ in each])
        return mean, self._average([variance + (own - mean) ** 2 for own, variance in each])

    def tail(self, x: Floats, upper: bool = False) -> Floats:
        return self._average([part.tail(x, upper) for part in self.parts])

    def density(self, x: Floats) -> Floats:
        return self._average([0 * x if part.integer else part.density(x) for part in self.parts])

    def quantile(self, level: Floats, upper: bool = False) -> Floats:
        shape = (len(level), self.size)
        found = bisect(lambda x: self.tail(x, True) <= level if upper else self.tail(x) >= level, shape)
        return np.asarray(np.clip(found, *self.ends()))

    def ends(self) -> tuple[Floats, Floats]:
        each = [
            part.quantile(np.array([[0.0], [1.0]])) if part.integer else part.ends() for part in self.parts
        ]
        return np.min([low for low, _ in each], axis=0), np.max([high for _, high in each], axis=0)

    def mode(self) -> Floats:
        """A point mass outweighs any density."""
        masses = self.shares * [[part.integer] for part in self.parts]
        heaviest = np.choose(masses.argmax(axis=0), [part.mode() for part in self.parts])
        return (
            heaviest if masses.any(axis=0).all() else np.where(masses.any(axis=0), heaviest, super().mode())
        )

    def histogram(self) -> Floats:
        return np.nan_to_num(super().histogram())

    def take(self, elements: Ints) -> Mixed:
        return Mixed(self.shares[:, elements], [part.take(elements) for part in self.parts])

    def texts(self) -> Sequence[str | None]:
        each = [
            [f"Exactly({number_text(x)})" for x in part.values[0].tolist()]
            if isinstance(part, FiniteMarginal) and len(part.values) == 1
            else part.texts()
            for part in self.parts
        ]
        return [
            f"Mixture({list_text(shares)}, [{', '.join(texts)}])" if all(texts) else None
            for shares, *texts in zip(self.shares.T, *each)
        ]


def by_cases(value: Tensor, forms: Mapping[Variable, ClosedForm]) -> Marginal | None:
    """p(f(z, θ)) = Σₖ P(z = k) p(f(k, θ) | z = k), where the closed form of θ is a mixture over the cases of z."""
    reads = [
        n for n in walk(value.body, enter=lambda n: not n.static) if n.op == Op.READ and n.array.variables
    ]
    if len(reads) != 2 or not all(read.data in forms for read in reads):
        return None
    switch, other = sorted(reads, key=lambda read: not read.array.integer)
    form, (first, last, *_) = forms[other.variable], switch.array.interval
    own = positions(form.axes)
    is_aligned = switch.args == other.args and switch.array.shape == other.array.shape == sizes(form.axes)
    if switch.variable not in form.given or last - first >= MAX_CASES or (switch.args and not is_aligned):
        return None
    chosen = over_draws(switch.variable(*own[: len(switch.args)]), form.axes, form.given, len(form.weights))
    shares, parts = [], []
    for k in np.arange(first, last + 1).tolist():
        weights = form.weights * (chosen == k)
        share = weights.sum(axis=0)
        given = _pruned(
            replace(form, weights=np.where(share > 0, weights / np.where(share > 0, share, 1), form.weights))
        )
        part = _given(value.map(replace_variables({switch.variable: lambda *_, k=k: const(k)})), given)
        if part is None or not all(
            index.static and set(index.axes) <= set(value.axes) for index in other.args
        ):
            return None
        cells = tuple(known(index, value.axes).astype(np.intp).ravel() for index in other.args[: len(own)])
        shares.append(np.broadcast_to(share[cells], count(value.axes)))
        parts.append(part)
    return _merged(np.array(shares), parts)


def _pruned(form: ClosedForm) -> ClosedForm:
    kept = form.weights.reshape(len(form.weights), -1).any(axis=1)
    return replace(form, given={v: rows[kept] for v, rows in form.given.items()}, weights=form.weights[kept])


def _given(value: Tensor, form: ClosedForm) -> Marginal | None:
    return exact_marginal(value, functools.cache(lambda _: marginal_of(form)))


def exact_marginal(value: Tensor, of: Callable[[Variable], Marginal | None]) -> Marginal | None:
    if not value.body.static:
        return exact_function(value, of)
    values = known(value.body, value.axes).reshape(1, -1)
    return FiniteMarginal(values, np.ones(values.shape)) if np.isfinite(values).all() else None


def _merged(shares: Floats, parts: list[Marginal]) -> Marginal | None:
    tables = [part for part in parts if isinstance(part, FiniteMarginal)]
    if len(tables) < len(parts):
        return (
            None
            if any(part.integer and not isinstance(part, FiniteMarginal) for part in parts)
            else Mixed(shares, parts)
        )
    values = np.concatenate([table.values for table in tables])
    masses = np.concatenate([share * table.masses for share, table in zip(shares, tables)])
    return FiniteMarginal(values, masses).mapped(lambda same: same)
