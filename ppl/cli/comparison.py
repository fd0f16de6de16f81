"""`ppl evidence`, `ppl compare` and `ppl average`."""

from __future__ import annotations

import re
from typing import Annotated

import typer

import ppl
from ppl.api.guard import OptionError
from ppl.cli import options, output, sampling, saved, workflow
from ppl.cli.cluster import connected
from ppl.workflow import EVIDENCE_METHODS, LOO_METHODS, WEIGHTS

_EVIDENCE, _PREDICTION = "Evidence", "Cross-validation"
_SAMPLING = ("chains", "draws", "warmup", "seed", "target_accept")
_EVIDENCE_HELP = f"One of {', '.join(EVIDENCE_METHODS)}."

ModelFiles = Annotated[
    list[str], typer.Argument(metavar="MODEL...", help="The model files, or .nc results.", show_default=False)
]
PriorOdds = Annotated[
    str | None, typer.Option(metavar="A:B:…", help="The models' prior odds. By default they are even.")
]
Refits = Annotated[
    int,
    typer.Option(
        metavar="N", help="The most refits for a model's high Pareto k.", rich_help_panel=_PREDICTION
    ),
]


def _odds(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in re.split("[:,]", text)]
    except ValueError:
        raise OptionError(
            f"`{text}` are not prior odds", "write a number for each model, as in 9:1"
        ) from None


@sampling.with_options(*_SAMPLING, "without")
def evidence(
    context: typer.Context,
    model: options.ModelFile,
    method: Annotated[str, typer.Option(metavar="NAME", help=_EVIDENCE_HELP)] = "auto",
    proposal: Annotated[
        str | None, typer.Option(metavar="NAME", help="For vi: mean-field or full-rank.")
    ] = None,
    data: options.DataFiles = None,
    values: options.Values = None,
    as_json: options.Json = False,
) -> None:
    """Find the log probability of the data under a model."""
    found = options.load_model(model, data, values).evidence(**sampling.given(context))
    workflow.show(found, as_json)


@sampling.with_options(*_SAMPLING)
def compare(
    context: typer.Context,
    models: ModelFiles,
    data: options.DataFiles = None,
    values: options.Values = None,
    prior_odds: PriorOdds = None,
    evidence: Annotated[
        str, typer.Option(metavar="NAME", help=_EVIDENCE_HELP, rich_help_panel=_EVIDENCE)
    ] = "auto",
    null: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="Test this point null within one model.", rich_help_panel=_EVIDENCE
        ),
    ] = None,
    clml: Annotated[
        int | None,
        typer.Option(
            metavar="K",
            help="Add the log probability of observations K on, given those before.",
            rich_help_panel=_EVIDENCE,
        ),
    ] = None,
    orderings: Annotated[
        int | None,
        typer.Option(metavar="N", help="Average that over random orders.", rich_help_panel=_EVIDENCE),
    ] = None,
    loo: Annotated[
        str,
        typer.Option(metavar="NAME", help=f"One of {', '.join(LOO_METHODS)}.", rich_help_panel=_PREDICTION),
    ] = "auto",
    folds: Annotated[int, typer.Option(metavar="N", help="For kfold.", rich_help_panel=_PREDICTION)] = 10,
    refits: Refits = 100,
    observed: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Score only this, given whatever else is observed."),
    ] = None,
    cluster: options.Cluster = None,
    as_json: options.Json = False,
) -> None:
    """Compare models of the same data, by evidence and by how well they predict."""
    with output.progress("comparing") as progress, connected(cluster) as executor:
        comparison = ppl.compare(
            saved.candidates(context),
            prior_odds=_odds(prior_odds),
            null=workflow.settings(null),
            evidence=evidence,
            loo=loo,
            folds=folds,
            refits=refits,
            clml=clml,
            orderings=orderings,
            observed=observed or (),
            executor=executor,
            progress=progress,
            **sampling.given(context),
        )
    workflow.show(comparison, as_json)


@sampling.with_options(*_SAMPLING)
def average(
    context: typer.Context,
    models: ModelFiles,
    new: workflow.New = None,
    rows: workflow.Rows = None,
    weights: Annotated[str, typer.Option(metavar="NAME", help=f"One of {', '.join(WEIGHTS)}.")] = "stacking",
    prior_odds: PriorOdds = None,
    refits: Refits = 100,
    observed: workflow.Observed = None,
    data: options.DataFiles = None,
    values: options.Values = None,
    cluster: options.Cluster = None,
    interval: options.Interval = 0.95,
    hdi: options.Hdi = False,
    every_row: workflow.EveryRow = False,
    as_json: options.Json = False,
    out: workflow.DrawsOut = None,
) -> None:
    """Predict new rows from several models together."""
    workflow.check_draws_out(out, interval)
    with output.progress("weighing") as progress, connected(cluster) as executor:
        prediction = ppl.average(
            saved.candidates(context),
            options.load_init(new),
            weights=weights,
            prior_odds=_odds(prior_odds),
            rows=rows,
            refits=refits,
            observed=observed or (),
            executor=executor,
            progress=progress,
            **sampling.given(context),
        )
    workflow.show_prediction(context, prediction)
