"""`ppl explain`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from ppl.api import derivation
from ppl.api.guard import one_of
from ppl.cli import options, output
from ppl.cli.options import option
from ppl.io.files import replacing
from ppl.model.check.model import from_file

_FORMATS = ("text", "markdown", "latex")
_BY_SUFFIX = {".md": "markdown", ".tex": "latex"}

Format = Annotated[
    str | None,
    typer.Option(
        "--format", metavar="NAME", help="text, markdown or latex. By default, what --out ends in, or text."
    ),
]
Out = Annotated[str | None, option("FILE", "Write the working here.")]
Observed = Annotated[list[str] | None, option("NAME", "With no data for it, take this variable as observed.")]


def explain(
    model: options.ModelFile,
    data: options.DataFiles = None,
    values: options.Values = None,
    style: Format = None,
    out: Out = None,
    observed: Observed = None,
    method: options.Method = "auto",
    proposal: options.Proposal = None,
    without: options.Without = None,
) -> None:
    """Show the working: the posterior or the full conditionals, and the plan. With no data, it is in symbols."""
    style = one_of("format", style or _BY_SUFFIX.get(Path(out or "").suffix.lower(), "text"), _FORMATS)
    options.check_out(out)
    sources = options.load_data(data, values)
    checked = from_file(model)
    explanation = derivation.explain(checked, sources, observed or (), method, without or (), proposal)
    text = explanation.rendered(style)
    if out is None:
        output.show(text)
    else:
        with replacing(out) as path:
            path.write_text(text + "\n", encoding="utf-8")
    output.warn(explanation.warnings)
