"""`ppl run`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from ppl.cli import options, output, summary
from ppl.cli.cluster import connected
from ppl.cli.watch import keep_running


def run(
    context: typer.Context,
    model: options.ModelFile,
    data: options.DataFiles = None,
    values: options.Values = None,
    query: options.Queries = None,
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
    watch: Annotated[
        bool, typer.Option("--watch", help="Run again whenever the model or data are saved.")
    ] = False,
) -> None:
    """Find a model's posterior."""
    if watch:
        once: dict[str, Any] = {**context.params, "watch": False}
        keep_running(lambda: run(context, **once), [model, *(data or ())])
        return
    summary.check(context)
    with output.progress() as progress, connected(cluster) as executor:
        posterior = options.load_model(model, data, values).run(
            method,
            chains=chains,
            draws=draws,
            warmup=warmup,
            thin=thin,
            seed=seed,
            threads=threads,
            query=query or (),
            proposal=proposal,
            target_accept=target_accept,
            init=options.load_init(init),
            step_size=step_size,
            envelope=envelope,
            without=without or (),
            keep=keep or None,
            checkpoint=checkpoint,
            checkpoint_every=checkpoint_every,
            executor=executor,
            progress=progress,
        )
    summary.present(context, posterior)
    if any(warning.code == "interrupted" for warning in posterior.warnings):
        raise KeyboardInterrupt
