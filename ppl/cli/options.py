"""The options that several commands share."""

from __future__ import annotations

import decimal
import functools
import os
from collections.abc import Callable
from typing import Annotated, Any

import typer

import ppl
from ppl.api.guard import OptionError, as_list
from ppl.api.saving import is_saved
from ppl.cli import output
from ppl.compiler.passes import PASS_NAMES
from ppl.compiler.samplers import METHODS
from ppl.io import data as datasets

_DATA, _SAMPLING = "Data", "Sampling"


def count(text: str) -> int:
    """A whole number, which may be written as 1e6."""
    if not abs(number := float(text)) < 1e30 or not number.is_integer():
        raise typer.BadParameter(f"{text!r} is not a whole number that can be counted to.")
    return int(decimal.Decimal(text))


def sparing_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Refuse an `--out` that would replace a file that the command reads."""

    @functools.wraps(command)
    def call(*context: Any, **given: Any) -> None:
        if (out := given.get("out")) and os.path.isfile(out):
            read = (given.get(name) or () for name in ("model", "models", "result", "data", "init", "new"))
            for path in (datasets.DataFile.named(name).path for own in read for name in as_list(own)):
                if os.path.isfile(path) and os.path.samefile(path, out):
                    raise OptionError(f"--out would replace {path}, which is an input", "give another name")
        command(*context, **given)

    return call


ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="The model file.", show_default=False)]
DataFiles = Annotated[
    list[str] | None,
    typer.Option(
        "--data",
        metavar="FILE",
        help="A CSV, xlsx, Parquet, JSON, npz or R dump file, or - for standard input. Later files win.",
        rich_help_panel=_DATA,
    ),
]
Values = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="One value, which wins over the files.", rich_help_panel=_DATA
    ),
]
Method = Annotated[
    str, typer.Option(metavar="NAME", help=f"One of {', '.join(METHODS)}.", rich_help_panel=_SAMPLING)
]
Proposal = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|TEXT",
        help="For mh: walk or independent. For importance: adapted or prior. For those and rejection: "
        "statements such as 'theta ~ Beta(2, 2)', or a file of them. For vi: mean-field or full-rank.",
        rich_help_panel=_SAMPLING,
    ),
]
Without = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PASS", help=f"Switch off a pass: {', '.join(PASS_NAMES)}.", rich_help_panel=_SAMPLING
    ),
]
Chains = Annotated[int, typer.Option(metavar="N", help="How many chains.", rich_help_panel=_SAMPLING)]
Draws = Annotated[
    int,
    typer.Option(metavar="N", parser=count, help="Draws kept from each chain.", rich_help_panel=_SAMPLING),
]
Warmup = Annotated[
    int,
    typer.Option(
        metavar="N", parser=count, help="Tuning iterations before the draws.", rich_help_panel=_SAMPLING
    ),
]
Thin = Annotated[
    int, typer.Option(metavar="N", parser=count, help="Keep one iteration in N.", rich_help_panel=_SAMPLING)
]
Seed = Annotated[
    int | None,
    typer.Option(metavar="N", help="The same seed gives the same draws.", rich_help_panel=_SAMPLING),
]
Threads = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="How many chains run at once. By default, one a core.", rich_help_panel=_SAMPLING
    ),
]
TargetAccept = Annotated[
    float, typer.Option(metavar="P", help="Higher makes NUTS take smaller steps.", rich_help_panel=_SAMPLING)
]
Init = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILE|NAME=VALUE",
        help="Starting values. A name that is given again goes to the next chain.",
        rich_help_panel=_SAMPLING,
    ),
]
StepSize = Annotated[
    float | None,
    typer.Option(
        metavar="X", help="For mh and nuts: a fixed step, with no tuning.", rich_help_panel=_SAMPLING
    ),
]
Envelope = Annotated[
    float | None,
    typer.Option(
        metavar="M", help="For rejection: a bound on p/q. By default it is found.", rich_help_panel=_SAMPLING
    ),
]
Queries = Annotated[
    list[str] | None, typer.Option("--query", metavar="EXPR", help="Also report this, as in 'theta > 0.5'.")
]
Interval = Annotated[float, typer.Option(metavar="P", help="The probability inside each interval.")]
Hdi = Annotated[bool, typer.Option("--hdi", help="Give the shortest intervals, not those with equal tails.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def load_init(init: list[str] | None) -> list[object]:
    return [datasets.from_setting(given) if _is_setting(given) else given for given in init or ()]


def _is_setting(given: str) -> bool:
    """The `=` of a file's own options, as in `new.csv:labels=site`, does not make one."""
    path = datasets.DataFile.named(given).path
    return "=" in path and not os.path.isfile(path)


_LONG = "Long runs"
Keep = Annotated[
    list[str] | None,
    typer.Option(metavar="NAMES", help="Store and report only these names.", rich_help_panel=_LONG),
]
Checkpoint = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", help="Save the chains here as they run, and resume from it.", rich_help_panel=_LONG
    ),
]
CheckpointEvery = Annotated[
    float, typer.Option(metavar="SECONDS", help="The time between saves.", rich_help_panel=_LONG)
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run the tasks on this Dask scheduler.", rich_help_panel=_LONG),
]


def load_data(data: list[str] | None, values: list[str] | None) -> list[object]:
    return [*(data or ()), *map(datasets.from_setting, values or ())]


def load_model(path: str, data: list[str] | None, values: list[str] | None) -> ppl.Model:
    if is_saved(path):
        fix = "give the model file, or use `ppl summary`, `report`, `plot`, `predict`, `ppc`, `compare` or `average`"
        raise OptionError(f"{path} is a saved result, and this command needs a model", fix)
    model = ppl.load(path, load_data(data, values))
    output.note(model.bound.program.notes)
    return model
