"""The plan in words."""

from __future__ import annotations

from dataclasses import dataclass

from ppl.compiler.plan import Plan
from ppl.errors import printable

METHOD_NAMES = {
    "exact": "exact",
    "forward": "drawn forward",
    "integrated": "integrated out",
    "gibbs": "Gibbs",
    "enumeration": "enumeration",
    "slice": "slice sampling",
    "nuts": "NUTS",
    "elliptical": "elliptical slice or NUTS",
    "mh": "Metropolis-Hastings",
    "importance": "importance sampling",
}


@dataclass(frozen=True, repr=False)
class Explanation:
    _plan: Plan

    def __repr__(self) -> str:
        lines = []
        for step in self._plan.steps:
            lines += [f"{', '.join(step.names)}: {METHOD_NAMES[step.method]}", f"  {step.reason}"]
        lines = lines or ["The model has no unknowns."]
        return "\n".join(map(printable, lines + [""] * bool(self._plan.notes) + self._plan.notes))
