"""A model's working, with or without its data."""

from __future__ import annotations

from collections.abc import Collection

from ppl.api.guard import as_list, guarded, one_of
from ppl.api.model import Model
from ppl.frontend import parse, tree
from ppl.io import data as datasets
from ppl.report.explanation import Explanation


def derive(text: str, data: object = None, *, observed: str | Collection[str] = ()) -> Explanation:
    """The working of a model whose data may be absent. It is then in symbols, with `observed` taken as observed."""
    return explain_program(parse(text, "<model>"), data, observed)


@guarded
def explain_program(
    program: tree.Program,
    data: object,
    observed: str | Collection[str] = (),
    method: str = "auto",
    without: Collection[str] = (),
    proposal: str | None = None,
) -> Explanation:
    """Once the data observe something, an absent name is a mistake, and is reported as `ppl run` reports it."""
    from ppl.report.derivation.assumptions import Outline

    dataset, wanted = datasets.from_block(program.data) | datasets.load(data), as_list(observed)
    outline = Outline(program, dataset, wanted)
    for name in wanted:
        one_of("random variable", name, outline.random)
    has_observations = any(name in dataset for name in outline.random)
    lacks_inputs = any(name not in dataset for name in outline.needed())
    if any(name not in dataset for name in wanted) or (lacks_inputs and not has_observations):
        outline.check()
        return Explanation.of(program, dataset, None, wanted)
    model = Model(program, data)
    if outline.absent:  # a plan would be for the prior, which need not even be proper
        return Explanation.of(program, dataset, None, graph=model.bound)
    return model.explain(method, without=without, proposal=proposal)
