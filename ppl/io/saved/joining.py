"""More columns for a saved result, from data whose rows are checked against those that it stores."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.errors import PplError
from ppl.io.data import Column, Dataset
from ppl.model.bind.prepared import PREPARED
from ppl.model.check import TypedModel
from ppl.model.labels import label_text
from ppl.model.reads import SHAPE_ONLY

_FIX = "give the data that the model was fitted to, with their rows in the same order"


def joined(model: TypedModel, stored: Dataset, sources: Iterable[Dataset]) -> Dataset:
    """The stored data never change, and no unknown becomes observed."""
    known = {name: column for name, column in stored.items() if column.origin != SHAPE_ONLY}
    given: Dataset = {}
    for source in sources:
        _check_has_keys(source, known)
        given |= source
    for name, column in given.items():
        if name in stored:
            _check_same(name, stored[name], column)
        elif name in model.defining:
            cause = f"`{name}` is in {column.origin}, but it was not data when the model was fitted"
            raise PplError("other-data", cause, fix="rename it there, or run the model again")
    tables = {given[name].table: known[name].table for name in known if name in given and given[name].table}
    return (
        stored | {n: replace(own, table=tables.get(own.table, own.table)) for n, own in given.items()} | known
    )


def _check_has_keys(source: Dataset, known: Dataset) -> None:
    """A table must have every stored column of the table that it stands for, or rows could be swapped unseen."""
    new = [n for n, own in source.items() if n not in known and own.values.ndim and own.origin != "--set"]
    arrays = {n: own for n, own in known.items() if own.values.ndim and own.origin != PREPARED}
    tables = {name: (own.origin, len(own.values)) for name, own in arrays.items()}
    shared = {tables[name] for name in tables.keys() & source.keys()}
    lacking = [name for name in arrays if name not in source and (tables[name] in shared or not shared)]
    if new and lacking:
        cause = f"{source[new[0]].origin} has no `{lacking[0]}`, so its rows cannot be checked against the saved ones"
        raise PplError("other-data", cause, fix=_FIX)


def _cells(column: Column) -> NDArray[Any]:
    """As text, since `:labels=` decides whether a file's numbers are read as numbers."""
    values, places = np.unique(column.values, return_inverse=True)
    labels = column.labels
    texts = [
        "missing" if np.isnan(x) else f"`{labels[int(x) - 1] if labels else label_text(x)}`"
        for x in values.tolist()
    ]
    return np.array(texts, object)[places.ravel()]


def _check_same(name: str, old: Column, new: Column) -> None:
    before, now = np.atleast_1d(old.values, new.values)
    if before.shape != now.shape:
        sizes = [" × ".join(f"{size:,}" for size in own.shape) for own in (now, before)]
        cause = f"`{name}` has the size {sizes[0]} in {new.origin}, but {sizes[1]} in the saved result"
        raise PplError("other-data", cause, fix=_FIX)
    if old.labels or new.labels:
        differs = _cells(old) != _cells(new)
    else:  # a spreadsheet keeps 15 digits
        differs = ~np.isclose(before, now, rtol=1e-14, atol=0, equal_nan=True).ravel()
    if old.origin == PREPARED:  # it filled in what the data lacked
        differs &= ~np.isnan(now).ravel()
    if differs.any() and old.origin != SHAPE_ONLY:
        cell = int(differs.argmax())
        row = f"row {np.unravel_index(cell, now.shape)[0] + 1:,} of " * bool(new.values.ndim)
        cause = f"`{name}` is {_cells(new)[cell]} in {row}{new.origin}, but {_cells(old)[cell]} in the saved result"
        raise PplError("other-data", cause, fix=_FIX)
