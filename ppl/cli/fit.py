"""`ppl fit`, `ppl bootstrap` and `ppl markov`."""

from __future__ import annotations

from typing import Annotated

import typer

from ppl.api.guard import fraction
from ppl.cli import options, output
from ppl.cli.cluster import connected

_SEARCH, _SCHEME = "The search", "Resampling"

Method = Annotated[str, typer.Option(metavar="NAME", help="One of mle, map, em, mcem, anneal, eb.")]
Over = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAMES", help="The parameters, as in 'mu,tau'. By default, those with no latent parent."
    ),
]
Prior = Annotated[
    bool | None,
    typer.Option("--prior/--no-prior", help="Whether the priors count. By default, only for map and anneal."),
]
Every = Annotated[bool, typer.Option("--all", help="Show every element of long plates.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="The same seed gives the same result.")]
Restarts = Annotated[int | None, typer.Option(metavar="N", help="How many starts.", rich_help_panel=_SEARCH)]
Init = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE|NAME=VALUE", help="Start here, and not at random.", rich_help_panel=_SEARCH),
]
Iterations = Annotated[
    int | None, typer.Option(metavar="N", help="For em, mcem and anneal.", rich_help_panel=_SEARCH)
]
Cooling = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="For anneal: geometric, linear or logarithmic.", rich_help_panel=_SEARCH
    ),
]
Temperature = Annotated[
    float | None,
    typer.Option(metavar="T", help="For anneal: the first temperature.", rich_help_panel=_SEARCH),
]
Approximate = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="For eb: match `moments`, or count `contexts`.", rich_help_panel=_SEARCH
    ),
]


def fit(
    model: options.ModelFile,
    data: options.DataFiles = None,
    values: options.Values = None,
    method: Method = "mle",
    over: Over = None,
    prior: Prior = None,
    query: options.Queries = None,
    test: Annotated[
        list[str] | None,
        typer.Option(metavar="EQUATION", help="Test this, as in 'beta[2] = 0'. Several are tested jointly."),
    ] = None,
    information: Annotated[
        str,
        typer.Option(
            metavar="KIND", help="Take standard errors from the observed or the expected information."
        ),
    ] = "observed",
    working: Annotated[
        bool, typer.Option("--working", help="Show closed forms and Fisher information.")
    ] = False,
    credible: Annotated[
        bool, typer.Option("--credible", help="Set the posterior's intervals alongside.")
    ] = False,
    interval: options.Interval = 0.95,
    seed: Seed = None,
    every_row: Every = False,
    as_json: options.Json = False,
    restarts: Restarts = None,
    init: Init = None,
    iterations: Iterations = None,
    cooling: Cooling = None,
    temperature: Temperature = None,
    approximate: Approximate = None,
    cluster: options.Cluster = None,
) -> None:
    """Estimate the parameters: maximum likelihood, MAP, EM, annealing or empirical Bayes."""
    from ppl.report.fit import fit_text

    fraction("interval", interval)
    with output.progress("fitting") as progress, connected(cluster) as executor:
        found = options.load_model(model, data, values).fit(
            method,
            over=over or (),
            prior=prior,
            query=query or (),
            information=information,
            seed=seed,
            restarts=restarts,
            init=options.load_init(init),
            iterations=iterations,
            cooling=cooling,
            temperature=temperature,
            approximate=approximate,
            executor=executor,
            progress=progress,
        )
    result = found.to_dict(interval, credible=credible, test=test or (), working=working or as_json)
    if as_json:
        output.show_json(result)
    else:
        output.show(fit_text(result, None if every_row else 10, working))
    output.warn(found.warnings)


def bootstrap(
    model: options.ModelFile,
    data: options.DataFiles = None,
    values: options.Values = None,
    method: Method = "mle",
    over: Over = None,
    prior: Prior = None,
    query: options.Queries = None,
    interval: options.Interval = 0.95,
    seed: Seed = None,
    every_row: Every = False,
    as_json: options.Json = False,
    resamples: Annotated[
        int, typer.Option(metavar="N", parser=options.count, help="How many.", rich_help_panel=_SCHEME)
    ] = 2000,
    parametric: Annotated[
        bool, typer.Option("--parametric", help="Simulate data from the fit.", rich_help_panel=_SCHEME)
    ] = False,
    by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Draw whole groups, and not rows.", rich_help_panel=_SCHEME),
    ] = None,
    observed: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Whose rows to draw.", rich_help_panel=_SCHEME)
    ] = None,
    bump: Annotated[
        bool,
        typer.Option("--bump", help="Also keep the fit that does best on the data.", rich_help_panel=_SCHEME),
    ] = False,
    restarts: Restarts = None,
    init: Init = None,
    iterations: Iterations = None,
    approximate: Approximate = None,
    cluster: options.Cluster = None,
) -> None:
    """Resample a fit, for standard errors, intervals, bagging and bumping."""
    from ppl.report.fit import bootstrap_text

    fraction("interval", interval)
    with output.progress("resampling") as progress, connected(cluster) as executor:
        found = options.load_model(model, data, values).bootstrap(
            method,
            resamples=resamples,
            parametric=parametric,
            by=by,
            observed=observed or (),
            bump=bump,
            executor=executor,
            progress=progress,
            over=over or (),
            prior=prior,
            query=query or (),
            seed=seed,
            restarts=restarts,
            init=options.load_init(init),
            iterations=iterations,
            approximate=approximate,
        )
    if as_json:
        output.show_json(found.to_dict(interval))
    else:
        output.show(bootstrap_text(found.to_dict(interval), None if every_row else 10))
    output.warn(found.warnings)


def markov(
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="A model with a transition matrix.")
    ] = None,
    data: options.DataFiles = None,
    values: options.Values = None,
    matrix: Annotated[
        str | None,
        typer.Option(metavar="EXPR", help="Its name, or the matrix itself, as in '[[0, 1], [0.5, 0.5]]'."),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="How to fit an unknown matrix: its posterior mean, mle, map or em."
        ),
    ] = "mean",
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="Also show where it is after N steps.")
    ] = None,
    start: Annotated[str | None, typer.Option(metavar="STATE", help="Where those steps start.")] = None,
    seed: Seed = None,
    as_json: options.Json = False,
) -> None:
    """Study a finite Markov chain: its long run, classes, period and detailed balance."""
    import ppl

    if model is None:  # then the matrix is written out, or is in the data
        loaded = ppl.compile("chain = 0", options.load_data(data, values))
    else:
        loaded = options.load_model(model, data, values)
    chain = loaded.markov(matrix, method=method, seed=seed)
    if as_json:
        output.show_json(chain.to_dict(steps, start))
    else:
        output.show(chain.text(steps, start))
    output.warn(chain.warnings)
