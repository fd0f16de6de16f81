"""How a notebook shows a model and a posterior."""

from __future__ import annotations

from ppl.model.model import Graph
from ppl.report import markup
from ppl.report.diagram.structure import structure
from ppl.report.footer import footer
from ppl.results.result import Result
from ppl.results.summary import Summary


def diagram_html(graph: Graph) -> str:
    from ppl.report.diagram.paint import paint

    return markup.image(paint(structure(graph.program, graph.data, graph)), "plate diagram", 1.15)


def model_html(graph: Graph) -> str:
    return markup.beside(markup.source(graph.program.source.text), diagram_html(graph))


def posterior_html(result: Result, summary: Summary, warnings: int) -> str:
    """The warnings were shown when they were raised, so here they are only counted."""
    notes = [note.as_note() for note in result.plan.graph.program.notes]
    count = [f"{warnings} warning{'s' * (warnings > 1)}: see its .warnings"] if warnings else []
    lines = "<br>".join(map(markup.text, [*footer(result), *notes, *count]))
    return f'{markup.summary_table(summary)}<p style="opacity:.7">{lines}</p>'
