"""What a series knows beyond its values: its index, and the order of its categories."""

from __future__ import annotations

import hashlib
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from ppl.errors import PplError
from ppl.io.data.arrays import column_from_value
from ppl.io.data.column import Column, Dataset

_POSITIONS, _INDEX = "pandas positions ", "pandas index "


def index_identity(value: Any) -> str | None:
    """The same text for pandas series and frames with the same index, and None for anything else."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(value, pandas.Series | pandas.DataFrame):
        return None
    if value.index.equals(pandas.RangeIndex(len(value))):
        return f"{_POSITIONS}{len(value)}"
    return _INDEX + hashlib.sha256(pandas.util.hash_pandas_object(value.index).to_numpy()).hexdigest()[:16]


def is_counted(index: str) -> bool:
    """Whether it only counts from 0, and so does not show that two frames have the same rows."""
    return index.startswith(_POSITIONS)


def _indexes(data: Dataset) -> dict[str, str]:
    """Each pandas index, with a name that has it."""
    return {c.table: name for name, c in data.items() if c.table and c.table.startswith((_POSITIONS, _INDEX))}


def indexes_differ(data: Dataset) -> bool:
    """Indexes that only count from 0 agree as far as they go."""
    return len(tables := _indexes(data)) > 1 and any(table.startswith(_INDEX) for table in tables)


def check_same_index(data: Dataset) -> str | None:
    """For columns that are paired by position. Gives their table, if pandas made it."""
    named = _indexes(data)
    if indexes_differ(data):
        first, other, *_ = named.values()
        cause = f"`{first}` and `{other}` are read row by row together, but their pandas indexes differ."
        fix = "Align them in one frame with `pandas.concat(…, axis=1)`, or pair them by position with `.to_numpy()`."
        raise PplError("different-indexes", cause, fix=fix)
    return next(iter(named), None)


def with_order(column: Column, value: Any, name: str) -> Column:
    """The column in the order of the value's categories, if it is an ordered categorical."""
    categories = _ordered_categories(value)
    if not categories:
        return column
    order = column_from_value(categories, name, column.origin)
    kept = order.values[~np.isnan(order.values)]
    if not order.labels:
        return replace(column, levels=kept, ordered=True)
    labels = tuple(dict.fromkeys(order.labels[int(code) - 1] for code in kept))
    code_of = {label: code for code, label in enumerate(labels, 1)}
    codes = np.array([np.nan, *(code_of[label] for label in column.labels or ())])
    values = codes[np.nan_to_num(column.values).astype(np.intp)]
    return replace(column, values=values, labels=labels, ordered=True)


def _ordered_categories(value: Any) -> list[Any]:
    dtype = getattr(value, "dtype", None)
    if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":  # pandas, Polars
        return list(value.dtype.categories)
    if hasattr(dtype, "pyarrow_dtype"):
        value = value.array.__arrow_array__()
    if hasattr(value, "to_pylist") and getattr(value.type, "ordered", False):
        chunks = getattr(value, "chunks", [value])
        return [category for chunk in chunks for category in chunk.dictionary.to_pylist()]
    return []
