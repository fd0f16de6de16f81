"""The options that steer a sampler, declared once for every command that runs one."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import typer

import ppl
from ppl.cli import options, output, saved

Command = Callable[..., None]


def _declared(
    *,
    method: options.Method = "auto",
    chains: options.Chains = 4,
    draws: options.Draws = 1000,
    warmup: options.Warmup = 1000,
    thin: options.Thin = 1,
    seed: options.Seed = None,
    threads: options.Threads = None,
    proposal: options.Proposal = None,
    target_accept: options.TargetAccept = 0.8,
    init: options.Init = None,
    step_size: options.StepSize = None,
    envelope: options.Envelope = None,
    without: options.Without = None,
) -> None:
    """Each has the name of its keyword in the Python interface."""


_OPTIONS = inspect.signature(_declared, eval_str=True).parameters


def with_options(*names: str) -> Callable[[Command], Command]:
    """Adds these options, by default all, to a command, which then finds their values with `given`."""

    def add(command: Command) -> Command:
        own = inspect.signature(command, eval_str=True)

        @functools.wraps(command)
        def call(**values: Any) -> None:
            command(**{name: values[name] for name in own.parameters})

        added = [_OPTIONS[name] for name in names or _OPTIONS]
        call.__signature__ = own.replace(parameters=[*own.parameters.values(), *added])  # type: ignore[attr-defined]
        return call

    return add


def given(context: typer.Context) -> dict[str, Any]:
    """The command's sampling options, as keywords for the Python interface."""
    values = {name: value for name, value in context.params.items() if name in _OPTIONS and value is not None}
    return values | ({"init": options.load_init(values["init"])} if "init" in values else {})


def posterior(context: typer.Context, seeded: bool = False) -> ppl.Posterior:
    """Of the model that the command names, or its saved result. `seeded` commands draw more even from that."""
    own = context.params
    refused = _OPTIONS.keys() - ({"seed"} if seeded else set())
    if "new" in own:  # data given to `predict` would be taken for the rows to predict
        refused |= {"data", "values"}
    if (opened := saved.opened(context, refused)) is not None:
        return opened
    with output.progress() as progress:
        model = options.load_model(own["model"], own["data"], own["values"])
        return model.run(query=own.get("query") or (), progress=progress, **given(context))
