"""A graph with every warning that needs no run, or else an error that holds all that was found."""

from __future__ import annotations

from collections.abc import Iterable

from ppl.compiler import domain_checks
from ppl.errors import Message, PplError
from ppl.frontend import tree
from ppl.io.data import Dataset
from ppl.model.build import FaultyModelError, build_graph
from ppl.model.lint import wording_warnings
from ppl.model.misnamed import misnamed
from ppl.model.model import Graph


def checked_graph(program: tree.Program, data: Dataset, as_given: bool = True) -> Graph:
    slips = list(misnamed(program, data))
    try:
        graph = build_graph(program, data, as_given)
    except FaultyModelError as error:
        # For a sound model it is the planner that tries the priors, since it needs the answer itself.
        part = error.sound_part
        risks = map(domain_checks.warning, domain_checks.broken_checks(part))
        errors = _in_order([*error.errors, *slips])
        raise PplError.of(
            errors, _in_order([*wording_warnings(part.program, part.data, errors), *risks])
        ) from None
    if slips:
        raise PplError.of(_in_order(slips))
    graph.warnings = _in_order([*graph.warnings, *wording_warnings(program, graph.data)])
    return graph


def _in_order(messages: Iterable[Message]) -> list[Message]:
    return sorted(dict.fromkeys(messages), key=lambda message: message.span.start if message.span else 0)
