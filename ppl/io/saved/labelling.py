"""Names and coordinates for the dimensions of a model's arrays. Elements are labelled as in a summary."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.io.data import Column
from ppl.io.saved.netcdf import RESERVED, SAMPLE_DIMS, StoredArray, legal, storable
from ppl.ir.expr import Floats, Ints
from ppl.model.graph import Graph, Quantity
from ppl.model.labels import Labels, is_text


def as_integers(values: Floats) -> NDArray[Any]:
    """If they all are. ArviZ goes by the type in choosing between a histogram and a density."""
    whole = ((values == np.rint(values)) & (abs(values) < 2**53)).all()
    return values.astype(np.int64) if whole else values


def _texts(labels: Sequence[object]) -> NDArray[Any]:
    return np.array([storable(str(label)) for label in labels], object)


def _coordinates(labels: Labels | None, size: int) -> NDArray[Any]:
    if not labels:
        return np.arange(1, size + 1)
    return _texts(labels) if is_text(labels) else as_integers(np.array(labels, float))


def sampled(array: StoredArray) -> StoredArray:
    """The array, whose values have a chain and a draw before its own dimensions."""
    counts = {dim: np.arange(size) for dim, size in zip(SAMPLE_DIMS, array.values.shape)}
    return replace(array, dims=(*SAMPLE_DIMS, *array.dims), coords=counts | dict(array.coords))


def positional(name: str, values: NDArray[Any], shape: tuple[int, ...]) -> StoredArray:
    coords = {f"{legal(name)}_dim_{axis}": np.arange(1, size + 1) for axis, size in enumerate(shape)}
    return StoredArray(tuple(coords), values, coords)


def input_array(name: str, column: Column) -> StoredArray:
    """Text is written out, and where it is missing it is empty."""
    values = column.values
    if column.labels:
        values = np.asarray(_texts(["", *column.labels])[np.nan_to_num(values).astype(np.intp)], object)
    return positional(name, values if column.labels else np.asarray(as_integers(values)), values.shape)


class Labeller:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def _dimensions(self, quantity: Quantity) -> dict[str, NDArray[Any]]:
        """A dimension made by `levels(county)` is called `county`, in every array that has it."""
        found: dict[str, NDArray[Any]] = {}
        for axis, (labels, size) in enumerate(zip(quantity.labels, quantity.value.shape)):
            source = labels.source if labels else None
            taken = source in self._graph.quantities or source in RESERVED
            names = [legal(source) + "_level" * taken] if source else []
            names.append(f"{legal(quantity.name)}_dim_{axis}")
            found[next(name for name in names if name not in found)] = _coordinates(labels, size)
        return found

    def elements(
        self, quantity: Quantity, values: NDArray[Any], cells: Ints | None, part: str
    ) -> StoredArray:
        """`values` end in an axis over `cells`, by default all. Unless all are there, it is called `name_part`."""
        attrs = {"labels": json.dumps(list(quantity.texts))} if quantity.texts else {}
        shape = quantity.value.shape
        if cells is None or len(cells) == math.prod(shape):
            coords = self._dimensions(quantity)
            return StoredArray(tuple(coords), values.reshape((*values.shape[:-1], *shape)), coords, attrs)
        if len(shape) == 1:
            labels = _coordinates(quantity.labels[0], shape[0])[cells]
        else:
            labels = _texts([name[len(quantity.name) + 1 : -1] for name in quantity.element_names(cells)])
        dim = f"{legal(quantity.name)}_{part}"
        return StoredArray((dim,), values, {dim: labels}, attrs)

    def observations(
        self, quantity: Quantity, values: Floats, firsts: Ints, event: tuple[int, ...]
    ) -> StoredArray:
        """A value for each observation, which is a block of shape `event` that starts at one of `firsts`."""
        shape = quantity.value.shape
        outer = len(shape) - len(event)
        if shape[outer:] == event and np.array_equal(
            firsts, np.arange(0, math.prod(shape), math.prod(event))
        ):
            coords = dict(list(self._dimensions(quantity).items())[:outer])
            return StoredArray(tuple(coords), values.reshape((*values.shape[:-1], *shape[:outer])), coords)
        return replace(self.elements(quantity, values, firsts, "observed"), attrs={})
