"""The options of `Model.run` that let the user steer a sampler: starting values, a proposal, a step size."""

from __future__ import annotations

import math
import numbers
import os

from ppl import data as datasets
from ppl.api.guard import OptionError, one_of
from ppl.graph.model import Graph
from ppl.inference.initial import Chosen, starting_values
from ppl.inference.settings import PROPOSALS
from ppl.syntax import parse, read_model, tree


def read_init(graph: Graph, init: object) -> tuple[Chosen, ...]:
    return starting_values(
        graph, [datasets.load(s) for s in (init if isinstance(init, list | tuple) else [init])]
    )


def own_proposal(method: str, proposal: str | None) -> tree.Program | None:
    """The proposal, if it is statements or a file of them, and not one of the method's own."""
    if proposal is None:
        return None
    if method not in PROPOSALS:
        raise OptionError(f"the method `{method}` takes no proposal", f"use it with {', '.join(PROPOSALS)}")
    if proposal.endswith(".ppl") or (proposal not in PROPOSALS[method] and os.path.isfile(proposal)):
        return read_model(proposal)
    if "~" in proposal:
        return parse(proposal, "proposal")
    one_of(f"{method} proposal", proposal, [*PROPOSALS[method], "statements such as 'theta ~ Beta(2, 2)'"])
    return None


def positive(name: str, value: object, allowed: bool = True, use: str = "") -> float | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise OptionError(f"`{name}` must be a positive number, not {value!r}")
    if not allowed:
        raise OptionError(f"`{name}` does not apply to this method", f"use it with {use}")
    return float(value)
