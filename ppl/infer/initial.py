"""Starting values that the user chose, from named arrays to the unknowns that hold their elements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ppl.compiler.conditionals import finite
from ppl.errors import PplError
from ppl.io.data import Column, Dataset
from ppl.ir.evaluate import Evaluator
from ppl.ir.expr import Axis, Floats, Variable
from ppl.model.graph import Graph, Latent
from ppl.model.labels import recoded

Chosen = dict[Variable, Floats]  # each of its variable's own shape, with NaN where no value was chosen


def starting_values(graph: Graph, given: Sequence[Dataset]) -> tuple[Chosen, ...]:
    """A set for each chain, to be used in rotation. A name that is given again goes to the next chain."""
    columns: dict[str, list[Column]] = {}
    for dataset in given:
        for name, column in dataset.items():
            if not name.startswith("."):  # JAGS keeps its generator's state under such names
                columns.setdefault(name, []).append(column)
    chains = range(max(map(len, columns.values()), default=0))
    return tuple(_chosen(graph, {name: own[c % len(own)] for name, own in columns.items()}) for c in chains)


def overlaid(values: Mapping[Variable, Floats], chosen: Chosen) -> dict[Variable, Floats]:
    return {
        variable: np.where(np.isnan(chosen[variable]), own, chosen[variable]) if variable in chosen else own
        for variable, own in values.items()
    }


def _chosen(graph: Graph, dataset: Dataset) -> Chosen:
    chosen = {}
    for name, column in dataset.items():
        pieces = [u for u in graph.unknowns if u.name == name and u.cells is not None]
        if not pieces:
            names = ", ".join(dict.fromkeys(unknown.name for unknown in graph.unknowns)) or "none"
            cause = f"`{name}` is given a starting value, but it is not an unknown of this model"
            raise PplError("bad-init", cause, fix=f"the unknowns are {names}")
        quantity, values = graph.quantities[name], column.values
        shape = quantity.value.shape
        if values.size != 1 and values.shape != shape:
            cause = f"`{name}` has the shape {shape}, but its starting value has the shape {values.shape}"
            raise PplError("bad-init", cause, pieces[0].span)
        if column.labels:
            values = recoded(values, column.labels, [str(text) for text in quantity.texts or ()])
            if np.isnan(values).sum() > np.isnan(column.values).sum():
                raise PplError("bad-init", f"the starting value of `{name}` is not one of its labels")
        flat = np.broadcast_to(values.ravel(), np.prod(shape, dtype=int))
        for unknown in pieces:
            own = _unlabelled(unknown, flat[unknown.cells].reshape(unknown.variable.shape))
            _check(unknown, own)
            chosen[unknown.variable] = own
    return chosen


def _unlabelled(unknown: Latent, values: Floats) -> Floats:
    """A draw over labels is held as the label's position."""
    if unknown.shown is None or not finite.is_finite(unknown):
        return values
    k, lowest = Axis(finite.values_of(unknown.variable)), unknown.variable.interval.lower
    matches = Evaluator()(unknown.shown(k.at + lowest), (*unknown.axes, k))[0] == values[..., None]
    return np.where(matches.any(axis=-1), matches.argmax(axis=-1) + lowest, values - np.inf)


def in_range(variable: Variable, values: Floats) -> np.ndarray:
    """The algebra takes a variable's range for granted, so values from outside must be tested against it."""
    lower, upper, lower_open, upper_open = variable.interval
    inside = (values > lower if lower_open else values >= lower) & (
        values < upper if upper_open else values <= upper
    )
    return np.asarray(inside & (values == np.floor(values)) if variable.integer else inside)


def _check(unknown: Latent, values: Floats) -> None:
    variable, wanted = unknown.variable, ""
    if not (in_range(variable, values) | np.isnan(values)).all():
        lower, upper, *_ = variable.interval
        wanted = f"be a whole number from {lower:g} to" if variable.integer else f"lie between {lower:g} and"
        wanted += f" {upper:g}"
    elif unknown.event and not np.isnan(values).all():
        holds, tie = unknown.support.tied(unknown.point)
        if (
            holds.variables <= {variable}
            and not Evaluator({variable: values[None]})(holds, unknown.axes).all()
        ):
            wanted = tie
    if wanted:
        raise PplError("bad-init", f"the starting value of `{unknown.name}` must {wanted}", unknown.span)
