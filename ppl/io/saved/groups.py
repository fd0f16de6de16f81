"""A result as the groups of ArviZ's schema."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.errors import Message, PplError
from ppl.io.saved import OPTIONAL_GROUPS
from ppl.io.saved.labelling import Labeller, as_integers, input_array, positional, sampled
from ppl.io.saved.netcdf import Group, StoredArray, add
from ppl.ir import rows
from ppl.ir.evaluate import over_draws
from ppl.ir.expr import Floats, Ints, Variable, count
from ppl.ir.interval import is_integer
from ppl.ir.tensor import Tensor
from ppl.model.graph import Graph, Quantity
from ppl.model.labels import recoded
from ppl.model.observations import (
    evidence_variables,
    observation_count,
    observed_cells,
    places,
    pointwise_log_likelihood,
)
from ppl.results.draws import check_room
from ppl.results.result import Result
from ppl.workflow.censoring import censored, without_outcomes
from ppl.workflow.fitting import draws_of
from ppl.workflow.generative import check_replicable
from ppl.workflow.predict.simulate import generator
from ppl.workflow.transfer import behind, carried, completed

MAX_NUMBERS = 25_000_000  # in a group that was not asked for by name: 200 MB


def _at_cells(value: Tensor, cells: Ints | None, values: Mapping[Variable, Floats], draws: int) -> Floats:
    """As (draw, cell). A few cells of a long array are picked out before they are evaluated."""
    if cells is not None and len(cells) < math.prod(value.shape):
        chosen = np.zeros(value.shape, bool)
        chosen.flat[cells] = True
        selection = rows.select(value.axes, chosen)
        value = Tensor(selection.axes, selection.move(value.body))
    check_room(draws, size := math.prod(value.shape))
    return over_draws(value.body, value.axes, values, draws).reshape(draws, size)


def _typed(quantity: Quantity, values: Floats) -> NDArray[Any]:
    return as_integers(values) if is_integer(quantity.value.body) else values


class Export:
    """`groups` holds what could be made, and `left_out` says why the rest was not.

    `wanted` names the optional groups to make whatever their size; by default, those that are small enough.
    """

    def __init__(self, result: Result, queries: Sequence[Quantity], wanted: Collection[str] | None) -> None:
        self.result, self.graph, self.labeller = result, result.plan.graph, Labeller(result.plan.graph)
        self.groups: dict[str, Group] = {}
        self.left_out: list[Message] = []
        self.posterior_names: dict[str, str] = {}  # from the model's names to those in the group
        self._wanted, self._count = wanted, result.draws.count
        self._observed = list(dict.fromkeys(o.term.origin.name for o in self.graph.observations))
        self._quantities = self._reported(queries)
        latent = sum(unknown.variable.size for unknown in self.graph.unknowns)
        self.has_draws = not (result.exact and result.keep is None and self._count * latent > MAX_NUMBERS)
        self.groups["posterior"] = self._posterior(latent)
        self.groups["sample_stats"] = self._sample_stats()
        for title in OPTIONAL_GROUPS if wanted is None else wanted:
            if wanted is not None or self.graph.evidence_terms:
                with self._optional(title):
                    self.groups[title] = getattr(self, f"_{title}")()
        self.groups |= {"observed_data": self._observed_data(), "constant_data": self._constant_data()}
        self.groups = {title: group for title, group in self.groups.items() if group}

    @contextlib.contextmanager
    def _optional(self, title: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # no fault in an extra may cost a run its draws
            if self._wanted is not None:
                raise
            if isinstance(error, PplError):
                self._leave_out(title, error.message.cause, error.message.fix)
            else:
                self._leave_out(title, f"making it failed, with {error!r}", None)

    def _leave_out(self, title: str, why: str, fix: str | None) -> None:
        """Groups that are left out for one reason share one message."""
        ending = f" left out: {why}"
        for place, earlier in enumerate(self.left_out):
            if earlier.cause.endswith(ending):
                titles = earlier.cause.removesuffix(ending).rpartition(" ")[0]
                self.left_out[place] = Message("left-out", f"{titles}, `{title}` are{ending}", fix=fix)
                return
        self.left_out.append(Message("left-out", f"`{title}` is{ending}", fix=fix))

    def _afford(self, numbers: int) -> None:
        fix = "in Python, `save` and `to_arviz` make any group that is named in `groups`"
        if self._wanted is None and self.result.keep is not None:
            raise PplError("left-out", "`--keep` limits what is stored", fix=fix)
        if self._wanted is None and numbers > MAX_NUMBERS:
            raise PplError("left-out", _too_many(numbers), fix=fix)
        check_room(self._count, numbers // self._count)

    def _reported(self, queries: Sequence[Quantity]) -> list[tuple[Quantity, Ints | None]]:
        """The summary's names, and deterministic arrays. Of what is partly observed, only the missing cells."""
        found: dict[str, tuple[Quantity, Ints | None]] = {}
        for pieces in self.result.reported(queries):
            quantity, cells = pieces[0].quantity, np.sort(np.concatenate([piece.cells for piece in pieces]))
            partly = quantity.name in self._observed and quantity.name in self.result.latent
            found[quantity.name] = quantity, cells if partly else None
        room = math.inf if self.result.keep is not None else MAX_NUMBERS
        derived = (self.graph.quantities[name] for name in self.graph.derived if self.result.keeps(name))
        for quantity in sorted(derived, key=lambda quantity: math.prod(quantity.value.shape)):
            if quantity.name in found or quantity.value.body.static:
                continue
            numbers = self._count * math.prod(quantity.value.shape)
            if (room := room - numbers) >= 0:
                found[quantity.name] = quantity, None
            else:
                self._leave_out(quantity.name, _too_many(numbers), "to store it, name it in --query")
        return list(found.values())

    def _labelled(
        self, quantity: Quantity, flat: Floats, cells: Ints | None, part: str, chains: int
    ) -> StoredArray:
        values = _typed(quantity, flat).reshape(chains, len(flat) // chains, flat.shape[1])
        return sampled(self.labeller.elements(quantity, values, cells, part))

    def _posterior(self, latent: int) -> Group:
        group: Group = {}
        if not self.has_draws:
            why = f"it is exact, and so opens again with no draws; {_too_many(self._count * latent)}"
            self._leave_out("posterior", why, "use fewer --draws, or name what to store in --keep")
            return group
        for quantity, cells in self._quantities:
            values = draws_of(self.result, quantity.value.body.variables)
            flat = _at_cells(quantity.value, cells, values, self._count)
            array = self._labelled(quantity, flat, cells, "missing", self.result.chains)
            self.posterior_names[quantity.name] = add(group, quantity.name, array)
        return group

    def _sample_stats(self) -> Group:
        """`lp` is the log joint density of the model as it was written, whatever was integrated out."""
        statistics = dict(self.result.statistics)
        terms = [*(term for u in self.graph.unknowns for term in u.terms), *self.graph.evidence_terms]
        numbers = self._count * sum(count(term.axes) for term in terms)
        if self.has_draws and self.result.keep is None and numbers <= 4 * MAX_NUMBERS:
            values = draws_of(self.result, {v for term in terms for v in term.body.variables})
            total = np.zeros(self._count)
            for term in terms:
                total += over_draws(Tensor(term.axes, term.body).sum(), (), values, self._count)
            statistics["lp"] = total.reshape(self.result.chains, -1)
        return {name: sampled(StoredArray((), values)) for name, values in statistics.items()}

    def _log_likelihood(self) -> Group:
        graph = self.graph
        self._afford(self._count * observation_count(graph))
        for unknown in (unknown for unknown in graph.unknowns if unknown.distribution is None):
            cause = f"a draw of `{unknown.name}` is partly missing, so its observed part has no density of its own"
            raise PplError("partly-missing", cause, unknown.span)
        values = draws_of(self.result, evidence_variables(graph))
        numbers = np.arange(observation_count(graph))

        def logs(which: Ints) -> Floats:
            found = pointwise_log_likelihood(graph, values, self._count, which)
            return found.reshape(self.result.chains, -1, len(which))

        group: Group = {}
        for name in self._observed:
            own = [(o, at) for o, at in zip(graph.observations, places(graph)) if o.term.origin.name == name]
            firsts = np.concatenate([observation.cells[:, 0] for observation, _ in own])
            order, value = firsts.argsort(), own[0][0].value
            found = logs(np.concatenate([numbers[place] for _, place in own])[order])
            event = value.shape if isinstance(value, Tensor) else ()
            array = self.labeller.observations(graph.quantities[name], found, firsts[order], event)
            add(group, name, sampled(array))
        if graph.factors:
            which = numbers[places(graph)[len(graph.observations)].start :]
            add(group, "factor", sampled(positional("factor", logs(which), which.shape)))
        return group

    def _outcomes(self, graph: Graph, values: Mapping[Variable, Floats], draws: int, chains: int) -> Group:
        """The outcomes as `graph` draws them, at the cells that were observed."""
        group: Group = {}
        for name in self._last:
            quantity, cells = graph.quantities[name], observed_cells(self.graph, name)
            flat = _at_cells(quantity.value, cells, values, draws)
            add(group, name, self._labelled(quantity, flat, cells, "observed", chains))
        return group

    @functools.cached_property
    def _last(self) -> list[str]:
        return self.graph.model.last_of(self._observed)

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.result.seed, spawn_key=[3, purpose]))

    def _posterior_predictive(self) -> Group:
        """The outcomes drawn again, at the same inputs, from each posterior draw of all the rest."""
        self._afford(self._count * sum(self.graph.data[name].values.size for name in self._last))
        check_replicable(self.graph, self._last)
        again = without_outcomes(self.graph, self._last)
        unknowns = behind(again, {v for n in self._last for v in again.quantities[n].value.body.variables})
        given = [unknown for unknown in unknowns if unknown.name not in self._last]
        values = carried(self.graph, functools.partial(draws_of, self.result), again, given, self._count)
        values = completed(unknowns, values, self._count, rng := self._rng(0))
        values = censored(self.graph, unknowns, values, rng)
        return self._outcomes(again, values, self._count, self.result.chains)

    @functools.cached_property
    def _forward(self) -> tuple[Graph, dict[Variable, Floats], int]:
        """One chain's worth of draws from the prior."""
        draws = self._count // self.result.chains
        sizes = [u.variable.size for u in self.graph.unknowns]
        self._afford(draws * (sum(sizes) + sum(self.graph.data[name].values.size for name in self._last)))
        graph = generator(self.graph, {}, self._last, rng := self._rng(1)).graph
        return graph, completed(graph.unknowns, {}, draws, rng), draws

    def _prior(self) -> Group:
        (graph, values, draws), group = self._forward, Group()
        for old, cells in self._quantities:
            with contextlib.suppress(PplError):  # a query that makes sense only of the data as observed
                quantity = graph.quantities.get(old.name) or graph.query(old.name)
                if quantity.value.body.variables <= values.keys():
                    flat = _at_cells(quantity.value, cells, values, draws)
                    add(group, old.name, self._labelled(quantity, flat, cells, "missing", 1))
        return group

    def _prior_predictive(self) -> Group:
        return self._outcomes(*self._forward, 1) if self._last else {}

    def _observed_data(self) -> Group:
        group: Group = {}
        for name in self._observed:
            quantity, column = self.graph.quantities[name], self.graph.data[name]
            values = column.values.ravel()[cells := observed_cells(self.graph, name)]
            if column.labels:
                values = recoded(values, column.labels, list(map(str, quantity.texts or column.labels)))
            laws = (o.distribution for o in self.graph.observations if o.term.origin.name == name)
            typed = as_integers(values) if all(law.support.integer for law in laws) else values
            add(group, name, self.labeller.elements(quantity, typed, cells, "observed"))
        return group

    def _constant_data(self) -> Group:
        group, model = Group(), self.graph.model
        read = {*model.network, *(n for site in model.sites for n in site.right.parents())}
        for name, column in self.graph.data.items():
            if name not in self._observed and name in read:
                add(group, name, input_array(name, column))
        return group


def _too_many(numbers: int) -> str:
    return f"it would take {8 * numbers / 1e6:,.0f} MB"
