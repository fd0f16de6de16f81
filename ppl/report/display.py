"""How a notebook shows a model and a posterior."""

from __future__ import annotations

from ppl.io.data.column import Dataset
from ppl.model.check.model import TypedModel
from ppl.model.graph import Graph
from ppl.report import markup
from ppl.report.diagram.structure import structure
from ppl.report.footer import footer
from ppl.results.result import Result
from ppl.results.summary import Summary


def diagram_html(model: TypedModel, data: Dataset, graph: Graph | None) -> str:
    from ppl.report.diagram.paint import paint

    return markup.image(paint(structure(model, data, graph)), "plate diagram", 1.15)


def model_html(model: TypedModel, data: Dataset, graph: Graph | None) -> str:
    return markup.beside(markup.source(model.source.text), diagram_html(model, data, graph))


def posterior_html(result: Result, summary: Summary, warnings: int) -> str:
    """The warnings were shown when they were raised, so here they are only counted."""
    notes = [note.as_note() for note in result.plan.graph.model.notes]
    count = [f"{warnings} warning{'s' * (warnings > 1)}: see its .warnings"] if warnings else []
    lines = "<br>".join(map(markup.text, [*footer(result), *notes, *count]))
    return f'{markup.summary_table(summary)}<p style="opacity:.7">{lines}</p>'
