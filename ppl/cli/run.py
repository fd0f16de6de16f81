"""`ppl run`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from ppl.api.saving import checked_columns
from ppl.cli import options, output, sampling, summary
from ppl.cli.cluster import connected
from ppl.cli.watch import keep_running


@sampling.with_options()
def run(
    context: typer.Context,
    model: options.ModelFile,
    data: options.DataFiles = None,
    values: options.Values = None,
    query: options.Queries = None,
    keep: options.Keep = None,
    checkpoint: options.Checkpoint = None,
    checkpoint_every: options.CheckpointEvery = 30,
    cluster: options.Cluster = None,
    interval: options.Interval = 0.95,
    hdi: options.Hdi = False,
    density: summary.Density = None,
    diagnose: summary.Diagnose = False,
    every_row: summary.EveryRow = False,
    as_json: options.Json = False,
    out: summary.Out = None,
    columns: summary.Columns = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Run again whenever the model or data are saved.")
    ] = False,
) -> None:
    """Find a model's posterior."""
    if watch:
        once: dict[str, Any] = {**context.params, "watch": False}
        keep_running(lambda: run(context=context, **once), [model, *(data or ())])
        return
    summary.check(context)
    with output.progress() as progress, connected(cluster) as executor:
        loaded = options.load_model(model, data, values)
        checked_columns(loaded.bound, out, columns or ())
        posterior = loaded.run(
            query=query or (),
            keep=keep or None,
            checkpoint=checkpoint,
            checkpoint_every=checkpoint_every,
            executor=executor,
            progress=progress,
            **sampling.given(context),
        )
    summary.present(context, posterior)
    if any(warning.code == "interrupted" for warning in posterior.warnings):
        raise KeyboardInterrupt
