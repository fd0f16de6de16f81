"""`ppl check`."""

from __future__ import annotations

import sys

import typer

from ppl.api.findings import Findings
from ppl.cli import options, output
from ppl.errors import printable, render_all


def check(
    model: options.ModelFile,
    data: options.DataFiles = None,
    values: options.Values = None,
    as_json: options.Json = False,
) -> None:
    """Report all of a model's errors and warnings, without running it."""
    findings = Findings.of(lambda: options.load_model(model, data, values))
    if as_json:
        output.show_json(findings.to_dict())
    else:
        if messages := render_all(findings.errors, findings.warnings):
            print(messages, end="\n\n", file=sys.stderr, flush=True)
        output.show(printable(f"{model}: {findings.tally()}"))
    raise typer.Exit(0 if findings.ok else 1)
