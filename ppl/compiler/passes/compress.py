"""Reduce the data to sufficient statistics and counts of equal rows."""

from ppl.compiler.component import Component, Pass
from ppl.compiler.compress import compress
from ppl.compiler.cost import MIN_COMPRESSED_FOR_GIBBS, rows


class Compress(Pass):
    name = "compress"

    def cost(self, component: Component) -> float:
        needed = MIN_COMPRESSED_FOR_GIBBS if component.plan.method == "gibbs" else 0
        return needed / max(rows(component.terms), 1)

    def run(self, component: Component) -> None:
        before, component.terms = rows(component.terms), compress(component.terms)
        if (after := rows(component.terms)) < 0.8 * before:
            component.plan.notes.append(f"The density's {before:,} rows are compressed to {after:,}.")
