"""`ppl run`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from ppl.api.guard import fraction
from ppl.api.posterior import Posterior, check_format
from ppl.cli import options, output
from ppl.cli.cluster import connected
from ppl.cli.watch import keep_running
from ppl.explain.footer import footer
from ppl.posterior.files import check_writable
from ppl.posterior.table import table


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
    density: Annotated[
        list[str] | None,
        typer.Option(
            metavar="EXPR", help="Derive the density of an invertible function, as in 'log(theta)'."
        ),
    ] = None,
    diagnose: Annotated[
        bool, typer.Option("--diagnose", help="Add Geweke's z and autocorrelations.")
    ] = False,
    every_row: Annotated[bool, typer.Option("--all", help="Show every element of long plates.")] = False,
    as_json: options.Json = False,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Save the draws as CSV.")] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Run again whenever the model or data are saved.")
    ] = False,
) -> None:
    """Find a model's posterior."""
    if watch:
        once: dict[str, Any] = {**context.params, "watch": False}
        keep_running(lambda: run(context, **once), [model, *(data or ())])
        return
    fraction("interval", interval)
    if out is not None:
        check_format(out)
        check_writable(out)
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
    figures, texts = _views(posterior, density or [], diagnose, None if every_row else 10)
    if as_json:
        output.show_json(posterior.to_dict(interval, hdi) | figures)
    else:
        summary = posterior.summary(interval, hdi)
        output.show(
            *[table(summary, None if every_row else 10), ""] * bool(len(summary)), *footer(posterior._result)
        )
        output.show(*(f"\n{text}" for text in texts))
    output.warn(posterior.warnings)
    if out is not None:
        posterior.save(out)
    if any(warning.code == "interrupted" for warning in posterior.warnings):
        raise KeyboardInterrupt


def _views(
    posterior: Posterior, density: list[str], diagnose: bool, most: int | None
) -> tuple[dict[str, Any], list[str]]:
    """What `--density` and `--diagnose` add to the JSON, and to the text."""
    densities = {text: posterior.density(text) for text in density}
    figures: dict[str, Any] = (
        {"densities": {t: own.to_dict() for t, own in densities.items()}} if density else {}
    )
    texts = list(map(repr, densities.values()))
    if diagnose:
        from ppl.api.classic import chain_figures, chains_text

        figures["mixing"] = chain_figures(posterior._result, posterior._queries)
        texts.append(chains_text(figures["mixing"], most))
    return figures, texts
