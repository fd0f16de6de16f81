"""A command's options as the keywords of a call in the Python interface, where they have the same names."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import typer

from ppl.cli import options, output
from ppl.cli.cluster import connected

_READERS: dict[str, Callable[[Any], object]] = {
    "init": options.load_init,
    "new": options.load_init,
    "null": options.load_values,
    "prior_odds": options.read_odds,
}


def keywords(context: typer.Context, *functions: Callable[..., object]) -> dict[str, Any]:
    """The options that have a value, and that one of the functions takes."""
    taken = {name for function in functions for name in inspect.signature(function).parameters} - {"models"}
    given = {name: own for name, own in context.params.items() if name in taken and own not in (None, (), [])}
    return given | {name: read(given[name]) for name, read in _READERS.items() if name in given}


@contextlib.contextmanager
def long_call(
    context: typer.Context, task: str, *functions: Callable[..., object]
) -> Iterator[dict[str, Any]]:
    """Those keywords, with a display of progress and any cluster."""
    with output.progress(task) as progress, connected(context.params.get("cluster")) as executor:
        yield keywords(context, *functions) | {"executor": executor, "progress": progress}
