"""A whole result, written to a file or handed to ArviZ."""

from __future__ import annotations

import datetime
import importlib.metadata
import importlib.util
import os
from collections.abc import Sequence
from typing import Any

from ppl.errors import Message, PplError
from ppl.io.files import replacing
from ppl.io.saved import netcdf, record
from ppl.io.saved.groups import Export
from ppl.io.saved.sharing import Shared
from ppl.model.graph import Quantity
from ppl.results.result import Result


def _attributes(export: Export, shared: Shared) -> tuple[dict[str, Any], dict[str, str]]:
    """Those of the whole, and those of each group."""
    each = {"created_at": datetime.datetime.now(datetime.UTC).isoformat(), "inference_library": "ppl"}
    if found := next(iter(importlib.metadata.distributions(name="ppl-lang")), None):
        each["inference_library_version"] = found.version
    notes = {"left_out": "\n".join(note.cause for note in export.left_out)} if export.left_out else {}
    return record.heading(export.result, shared) | each | notes, each


def write_result(
    path: str | os.PathLike[str],
    result: Result,
    queries: Sequence[Quantity],
    groups: list[str] | None,
    columns: list[str],
    warnings: list[Message],
) -> list[Message]:
    """Gives a message for each group that was left out."""
    with replacing(path) as draft:
        shared, export = Shared(result, columns), Export(result, queries, groups)
        attributes = _attributes(export, shared)
        netcdf.write(
            draft, export.groups | {record.GROUP: record.record(export, shared, warnings)}, *attributes
        )
    return export.left_out


def to_arviz(
    result: Result, queries: Sequence[Quantity], groups: list[str] | None
) -> tuple[Any, list[Message]]:
    """With a message for each group that was left out."""
    if importlib.util.find_spec("arviz") is None:
        raise PplError("missing-extra", "ArviZ is not installed", fix="pip install 'ppl-lang[arviz]'")
    shared, export = Shared(result), Export(result, queries, groups)
    # Only a result from `Model.prior_predictive` has no settings.
    chosen = export.groups if result.settings else {"prior": export.groups["posterior"]}
    return netcdf.as_arviz(chosen, *_attributes(export, shared)), export.left_out
