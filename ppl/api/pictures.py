"""A model's diagram, and the files that pictures are saved in."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

from ppl.api.guard import OptionError, guarded
from ppl.io.files import replacing
from ppl.model.check import TypedModel

if TYPE_CHECKING:
    from ppl.io.data import Dataset
    from ppl.model.graph import Graph
    from ppl.report.plots.style import Picture

IMAGE_FORMATS = ("svg", "png", "pdf")
DIAGRAM_FORMATS = (*IMAGE_FORMATS, "dot", "gv", "mmd", "mermaid")
REPORT_FORMATS = ("html", "htm")


def format_of(path: str | os.PathLike[str], formats: Sequence[str]) -> str:
    found = PurePath(path).suffix.lower().removeprefix(".")
    if found not in formats:
        endings = f"{', '.join(f'.{own}' for own in formats[:-1])} or .{formats[-1]}"
        cause = f"this cannot be saved as {os.fspath(path)}"
        raise OptionError(cause, f"give a file name that ends in {endings}")
    return found


def write(path: str | os.PathLike[str], content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def save(path: str | os.PathLike[str], picture: Picture) -> None:
    write(path, picture.encoded(format_of(path, IMAGE_FORMATS)))


class Diagram:
    """A plate diagram. A notebook draws it."""

    def __init__(self, model: TypedModel, data: Dataset, graph: Graph | None) -> None:
        from ppl.report.diagram.structure import structure

        self._structure = structure(model, data, graph)

    def dot(self) -> str:
        """As text for Graphviz."""
        from ppl.report.diagram.text import dot

        return dot(self._structure)

    def mermaid(self) -> str:
        """As a Mermaid flowchart."""
        from ppl.report.diagram.text import mermaid

        return mermaid(self._structure)

    def _picture(self) -> Picture:
        from ppl.report.diagram.paint import paint

        return paint(self._structure)

    @guarded
    def save(self, path: str | os.PathLike[str]) -> None:
        """The name's ending gives the format: .svg, .png, .pdf, .dot or .mmd."""
        format = format_of(path, DIAGRAM_FORMATS)
        if format in IMAGE_FORMATS:
            picture = self._picture()
            write(path, picture.encoded(format, picture.dpi))
        else:
            write(path, self.dot() if format in ("dot", "gv") else self.mermaid())

    def _repr_svg_(self) -> str:
        return self._picture().encoded("svg").decode()

    def __repr__(self) -> str:
        return f"<ppl diagram of {', '.join(node.name for node in self._structure.nodes)}>"
