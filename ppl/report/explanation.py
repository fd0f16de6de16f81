"""What `Model.explain` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ppl.errors import Message

if TYPE_CHECKING:
    from ppl.compiler.plan import Plan
    from ppl.frontend import tree
    from ppl.io.data import Dataset
    from ppl.model.model import Graph
    from ppl.report.document import Block


@dataclass(frozen=True, repr=False)
class Explanation:
    """A model's working. `str()` gives it as terminal text, and a notebook typesets it."""

    _blocks: Sequence[Block]
    warnings: Sequence[Message] = ()

    @staticmethod
    def of(
        program: tree.Program,
        data: Dataset,
        plan: Plan | None,
        observed: Sequence[str] = (),
        graph: Graph | None = None,
    ) -> Explanation:
        """With no plan, the data are incomplete, and the working is in symbols alone."""
        from ppl.report.derivation.assumptions import Outline
        from ppl.report.derivation.derivation import derivation

        outline, graph = Outline(program, data, observed), plan.graph if plan else graph
        warnings = plan.warnings if plan else graph.warnings if graph else []
        if outline.absent:
            # The working takes the outcomes as observed, so their absence matters only beside unused data.
            plan, unused = None, any(name not in outline.inputs for name in data)
            cause = "no variable is observed, so the working is in symbols"
            warnings = [
                replace(each, cause=cause) if each.code == "no-observations" else each
                for each in warnings
                if unused or each.code != "no-observations"
            ]
        return Explanation(derivation(outline, plan, graph), warnings)

    def rendered(self, style: str) -> str:
        from ppl.report.render import RENDERERS

        return RENDERERS[style](self._blocks)

    def __repr__(self) -> str:
        return self.rendered("text")

    def markdown(self) -> str:
        """With its mathematics between dollar signs."""
        return self.rendered("markdown")

    def latex(self) -> str:
        """A whole document, for pdflatex or any other engine."""
        return self.rendered("latex")

    def html(self) -> str:
        """A fragment with MathML, and no scripts. Its headings are `h3` and `h4`."""
        return self.rendered("html")

    def _repr_html_(self) -> str:
        return self.html()

    def _repr_markdown_(self) -> str:
        return self.markdown()
