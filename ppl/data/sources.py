"""Each place that data come from, as a dataset."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ppl.data.arrays import column_from_value
from ppl.data.column import Column, Dataset
from ppl.data.json_data import parse_json
from ppl.data.labels import canonical, distinct_names
from ppl.data.r_data import looks_like_r, parse_r
from ppl.data.table import parse_table
from ppl.errors import PplError
from ppl.syntax import parse_literal
from ppl.syntax.files import read_text
from ppl.syntax.tree import Datum, Literal

_OTHER_FORMATS = frozenset(
    (".xlsx", ".xls", ".ods", ".parquet", ".feather", ".npz", ".npy", ".rds", ".rdata", ".sav", ".dta")
)


def from_block(entries: Iterable[Datum]) -> Dataset:
    dataset: Dataset = {}
    for entry in entries:
        name = entry.name.name
        if name in dataset:
            cause = f"`{name}` is given twice in the data block."
            raise PplError("duplicate-name", cause, entry.name.span, "Remove one of them.")
        dataset[name] = column_from_value(entry.value, name, "the data block", entry.span)
    return dataset


def from_setting(setting: str) -> Dataset:
    """The one value of `NAME=VALUE`."""
    name, _, text = map(str.strip, setting.partition("="))
    name = canonical(name.strip("`"))
    if not name or not text:
        fix = "Write it with no spaces, as in `--set N=10`."
        raise PplError("bad-setting", f"`--set {setting}` is not of the form NAME=VALUE.", fix=fix)
    return {name: column_from_value(_setting_value(name, text), name, "--set")}


def _setting_value(name: str, text: str) -> Literal:
    try:
        return parse_literal(text, f"--set {name}")
    except PplError:
        if "," in text and not re.search(r"[][()\"']", text):
            cause = f"`--set {name}={text}` has commas but no brackets."
            fix = f"For a list, write `--set '{name}=[{text}]'`. A decimal takes a point, as in 1.5."
            raise PplError("bad-setting", cause, fix=fix) from None
        # The shell has taken any quotes off a label.
        if re.fullmatch(r"[^\W\d][^][()]*", text):
            return text
        raise


def read_file(path: str | os.PathLike[str]) -> Dataset:
    """A `.json` file as JSON, R's dump or a WinBUGS list as that, and any other text file as a table."""
    origin, suffix = os.fspath(path), Path(path).suffix.lower()
    if suffix in _OTHER_FORMATS:
        cause = f"{origin} is a {suffix} file; data files are CSV, TSV, JSON or an R dump."
        raise PplError("unsupported-format", cause, fix="Save it as CSV, or pass a data frame from Python.")
    text = read_text(path)
    if suffix == ".r" or looks_like_r(text):
        return parse_r(text, origin)
    is_json = suffix == ".json" or re.match(r'\s*(\[\s*)?\{\s*"', text)
    return parse_json(text, origin) if is_json else parse_table(text, origin)


def load(source: object) -> Dataset:
    """A path, a mapping, a data frame, or a list of those in which later ones win. None is no data."""
    dataset: Dataset = {}
    for part in source if isinstance(source, list | tuple) else [source]:
        dataset |= _load_one(part)
    return dataset


def _load_one(source: Any) -> Dataset:
    if source is None:
        return {}
    if isinstance(source, str | os.PathLike):
        return read_file(source)
    if isinstance(source, Mapping):
        return _from_keys(source, list(source), "the data")
    # Arrow has both attributes, and its `columns` are the arrays; pandas would look the first up as a column.
    if hasattr(type(source), "column_names"):
        return _from_keys(source, source.column_names, "the data frame")
    if hasattr(source, "columns") and hasattr(source, "shape"):
        return _from_keys(source, list(source.columns), "the data frame")
    cause = f"Data must be a path, a mapping or a data frame, not a value of type {type(source).__name__}."
    raise PplError("bad-source", cause, fix='Give each value a name, as in data={"y": values}.')


def _from_keys(source: Any, keys: list[Any], origin: str) -> Dataset:
    dataset: Dataset = {}
    for name, key in zip(distinct_names(map(str, keys), origin), keys):
        value = source[key]
        # A dataset is itself a mapping, so what is loaded can be loaded again.
        dataset[name] = value if isinstance(value, Column) else column_from_value(value, name, origin)
    return dataset
