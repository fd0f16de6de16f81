"""The data as the model sees them: with their declared levels, and with what its `prepare` block computes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ppl.errors import PplError
from ppl.frontend.bugs import is_bugs
from ppl.io.data import Column, Dataset
from ppl.io.data.column import KEY
from ppl.ir.evaluate import known
from ppl.ir.tensor import whole
from ppl.model.bind.resolve import available_in
from ppl.model.bind.shapes import layout_of, text_labels
from ppl.model.bind.state import State
from ppl.model.check import TypedModel
from ppl.model.labels import with_levels

PREPARED = "the data that the model computes"

_Check = Callable[[TypedModel, Dataset], State]


def prepared_data(model: TypedModel, data: Dataset, checked: _Check) -> Dataset:
    """A name that the data give in full, or that was computed before, stays as it is."""
    data = {name: _as_declared(model, name, column) for name, column in data.items()}
    given = {name for name, own in data.items() if own.origin == PREPARED or not np.isnan(own.values).any()}
    wanted = tuple(site for site in model.prepared if site.name not in given)
    if not wanted:
        return data
    later = model.defining.keys() - {site.name for site in wanted} - data.keys()
    for site in wanted:
        read = (name for root in (site.right, *site.indices) for name in root.parents())
        if found := later.intersection(read):
            cause = f"this computes data, so it cannot use `{min(found)}`, which is not data"
            fix = "an element may be defined by both `=` and `~` only if the data alone fix the first"
            raise PplError("not-fixed", cause, site.span, fix)
    state, computed = checked(replace(model, sites=wanted, prepared=()), data), {}
    for name in state.defining:
        layout, labels = layout_of(state, name), text_labels(state, name)
        value = whole(layout.array)
        values = known(state.resolve(value.body), value.axes) if layout.array.size else np.zeros(value.shape)
        cells = np.where(available_in(state, name), values, math.nan)
        column = Column(cells, PREPARED, labels and tuple(labels))
        along = layout.dims[0].table if layout.dims else None
        table = along and next(iter(along.columns.values())).table
        column = replace(column, table=table or None, ordered=bool(labels and labels.meant))
        computed[name] = _as_declared(model, name, column)
    return data | computed


def _as_declared(model: TypedModel, name: str, column: Column) -> Column:
    if name in model.schema and model.schema[name].rank > column.values.ndim:
        column = replace(column, values=column.values[None])
    return with_levels(name, column, model.levels[name]) if name in model.levels else column


def check_not_replaced(model: TypedModel, data: Dataset, checked: _Check) -> None:
    """The data of a BUGS model may repeat what it computes, or stand in for missing inputs, but not contradict it."""
    for name in sorted(model.preparing.keys() & data.keys()) if is_bugs(model.source) else ():
        given = data[name]
        if np.isnan(given.values).any():
            continue
        try:
            own = prepared_data(model, {n: data[n] for n in data if n != name}, checked).get(name, given)
        except PplError:
            continue
        a, b = given.values.squeeze(), own.values.squeeze()
        if a.shape != b.shape or (abs(a - b) > 1e-14 * abs(b)).any():  # a spreadsheet keeps 15 digits
            cause = f"`{name}` is computed here, but has other values in {given.origin}"
            fix = f"remove `{name}` from the data, or else its inputs"
            raise PplError("defined-twice", cause, model.preparing[name][0].span, fix)


def in_key_order(model: TypedModel, data: Dataset) -> Dataset:
    """So that a loop meets the right row: a second table follows the rows that it is read beside, or its numbers."""
    for name, (source, *_) in ((name, name.split(KEY)) for name in [*data] if KEY in name):
        labels = data[name].tolist()
        places = {label: place for place, label in enumerate(labels)}
        beside = source in data and model.dims(name)[:1] == model.dims(source)[:1]
        first = data[source].tolist() if beside else [] if data[name].labels else sorted(labels)
        if len(first) == len({*first}) and places.keys() >= {*first}:
            order = [places[label] for label in dict.fromkeys([*first, *labels])]
            moved = (n for n, own in data.items() if own.table == data[name].table)
            data = data | {n: replace(data[n], values=data[n].values[order]) for n in moved}
    return data
