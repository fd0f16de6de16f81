"""Saving a posterior and handing it to ArviZ. What that needs is loaded only when it is called."""

from __future__ import annotations

import datetime
import importlib.metadata
import importlib.util
import os
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.api.guard import OptionError, as_list, one_of, warn
from ppl.errors import Message, PplError
from ppl.infer.settings import Settings
from ppl.io import files
from ppl.io.saved import OPTIONAL_GROUPS, SUFFIX
from ppl.model.elaborate import suggestion
from ppl.model.model import Graph, Quantity
from ppl.results.result import Result

if TYPE_CHECKING:
    from ppl.io.saved.groups import Export
    from ppl.io.saved.sharing import Shared

Groups = str | Collection[str] | None


def is_saved(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(SUFFIX)


def check_result_format(path: str | os.PathLike[str]) -> None:
    if not (is_saved(path) or os.fspath(path).lower().endswith(".csv")):
        fix = f"give a file name that ends in {SUFFIX} for the whole result, or in .csv for the draws"
        raise OptionError(f"a result cannot be saved as {os.fspath(path)}", fix)


def recorded(
    graph: Graph, method: str, without: Collection[str], query: list[str], settings: Settings
) -> dict[str, Any]:
    """The keywords of `Model.run` that bear on the draws, as plain data."""
    plain = ("chains", "draws", "warmup", "thin", "target_accept", "step_size", "envelope")
    starts: list[dict[str, float]] = [{} for _ in settings.init]
    for start, chosen in zip(starts, settings.init):
        for unknown in (u for u in graph.unknowns if u.variable in chosen and u.cells is not None):
            values = chosen[unknown.variable].ravel().tolist()
            names = graph.quantities[unknown.name].element_names(unknown.cells)
            start |= {name: value for name, value in zip(names, values) if not np.isnan(value)}
    return {
        "method": method,
        **{name: getattr(settings, name) for name in plain},
        "proposal": settings.own_proposal.source.text if settings.own_proposal else settings.proposal,
        "without": sorted(without),
        "init": starts,
        "query": query,
    }


def checked_columns(
    graph: Graph, path: str | os.PathLike[str] | None, given: str | Collection[str]
) -> list[str]:
    """Names may come one at a time, or with commas between them."""
    parts = ([text] if text in graph.data else text.split(",") for text in as_list(given))
    names = [name.strip() for own in parts for name in own]
    if names and not (path and is_saved(path)):
        raise OptionError(
            "`columns` are stored only in a whole result", f"save to a file that ends in {SUFFIX}"
        )
    for name in names:
        if name not in graph.data:
            raise OptionError(
                f"the data have no column `{name}` to store", suggestion(name, list(graph.data))
            )
    return names


def _export(
    result: Result, queries: Sequence[Quantity], shared: Shared, groups: Groups
) -> tuple[Export, dict[str, Any], dict[str, str]]:
    """The groups, the attributes of the whole, and those of each group."""
    from ppl.io.saved.groups import Export
    from ppl.io.saved.record import heading

    wanted = (
        None if groups is None else [one_of("optional group", g, OPTIONAL_GROUPS) for g in as_list(groups)]
    )
    export = Export(result, queries, wanted)
    each = {"created_at": datetime.datetime.now(datetime.UTC).isoformat(), "inference_library": "ppl"}
    if found := next(iter(importlib.metadata.distributions(name="ppl-lang")), None):
        each["inference_library_version"] = found.version
    notes = {"left_out": "\n".join(note.cause for note in export.left_out)} if export.left_out else {}
    return export, heading(result, shared) | each | notes, each


def save(
    result: Result,
    queries: Sequence[Quantity],
    warnings: Callable[[], list[Message]],
    path: str | os.PathLike[str],
    groups: Groups = None,
    columns: str | Collection[str] = (),
) -> list[Message]:
    """Gives a message for what was left out."""
    check_result_format(path)
    columns = checked_columns(result.plan.graph, path, columns)
    if not is_saved(path):
        if groups is not None:
            raise OptionError("a CSV file has no groups", f"give a file name that ends in {SUFFIX}")
        with files.replacing(path) as draft:
            files.write_draws(draft, *result.columns(queries))
        return []
    from ppl.io.saved import netcdf, record, sharing

    if not result.settings:
        fix = "give a file name that ends in .csv"
        raise OptionError(f"only a posterior that `Model.run` returned can be saved as {SUFFIX}", fix)
    with files.replacing(path) as draft:
        shared = sharing.Shared(result, columns)
        export, attrs, each = _export(result, queries, shared, groups)
        own = record.record(export, shared, warnings())
        netcdf.write(draft, export.groups | {record.GROUP: own}, attrs, each)
    return export.left_out


def to_arviz(result: Result, queries: Sequence[Quantity], groups: Groups) -> Any:
    from ppl.io.saved.netcdf import as_arviz
    from ppl.io.saved.sharing import Shared

    if importlib.util.find_spec("arviz") is None:
        raise PplError("missing-extra", "ArviZ is not installed", fix="pip install 'ppl-lang[arviz]'")
    export, attrs, each = _export(result, queries, Shared(result), groups)
    warn(export.left_out)
    if result.settings:
        return as_arviz(export.groups, attrs, each)
    return as_arviz({"prior": export.groups["posterior"]}, attrs, each)  # from `Model.prior_predictive`


def check_format(path: str | os.PathLike[str]) -> None:
    if not os.fspath(path).lower().endswith(".csv"):
        raise OptionError(f"draws cannot be saved as {os.fspath(path)}", "give a file name that ends in .csv")
