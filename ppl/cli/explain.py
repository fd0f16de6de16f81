"""`ppl explain`."""

from __future__ import annotations

from ppl.cli import options, output


def explain(
    model: options.ModelFile,
    data: options.DataFiles = None,
    values: options.Values = None,
    method: options.Method = "auto",
    proposal: options.Proposal = None,
    without: options.Without = None,
) -> None:
    """Show how a model would be solved, and why."""
    explanation = options.load_model(model, data, values).explain(
        method, without=without or (), proposal=proposal
    )
    output.show(str(explanation))
    output.warn(explanation._warnings)
