"""The options for saving a result, and the settings that it records."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any

import numpy as np

from ppl.api.guard import OptionError, as_list, one_of
from ppl.api.options import Names
from ppl.errors import suggestion
from ppl.infer.settings import Settings
from ppl.io.saved import OPTIONAL_GROUPS, SUFFIX
from ppl.model.graph import Graph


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
    sampling = {"method": method, **{name: getattr(settings, name) for name in plain}}
    proposal = settings.own_proposal.source.text if settings.own_proposal else settings.proposal
    return sampling | {"proposal": proposal, "without": sorted(without), "init": starts, "query": query}


def checked_columns(graph: Graph, path: str | os.PathLike[str] | None, given: Names) -> list[str]:
    """Names may come one at a time, or with commas between them."""
    parts = ([text] if text in graph.data else text.split(",") for text in as_list(given))
    names = [name.strip() for own in parts for name in own]
    if names and not (path and is_saved(path)):
        cause = "`columns` are stored only in a whole result"
        raise OptionError(cause, f"save to a file that ends in {SUFFIX}")
    for name in names:
        if name not in graph.data:
            cause = f"the data have no column `{name}` to store"
            raise OptionError(cause, suggestion(name, list(graph.data)))
    return names


def checked_groups(groups: Names | None) -> list[str] | None:
    return None if groups is None else [one_of("optional group", g, OPTIONAL_GROUPS) for g in as_list(groups)]


def check_format(path: str | os.PathLike[str]) -> None:
    if not os.fspath(path).lower().endswith(".csv"):
        raise OptionError(f"draws cannot be saved as {os.fspath(path)}", "give a file name that ends in .csv")
