"""A model's working, with or without its data."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ppl.api.guard import as_list, guarded, one_of
from ppl.api.model import Model
from ppl.api.options import Names
from ppl.compiler.checked import check_without_data
from ppl.io import data as datasets
from ppl.model.check import TypedModel, from_text
from ppl.report.explanation import Explanation


@guarded
def derive(text: str, data: object = None, *, observed: Names = ()) -> Explanation:
    """The working of a model whose data may be absent. It is then in symbols, with `observed` taken as observed."""
    return explain(from_text(text), data, observed)


@guarded
def explain(
    model: TypedModel,
    data: object,
    observed: Names = (),
    method: str = "auto",
    without: Collection[str] = (),
    proposal: str | None = None,
) -> Explanation:
    """Once the data observe something, an absent name is a mistake, and is reported as `ppl run` reports it."""
    dataset = model.defaults | (given := datasets.load(data))
    wanted = tuple(one_of("random variable", name, model.random) for name in as_list(observed))
    typed = replace(model.with_schema_of(dataset), taken_as_observed=wanted)
    if typed.awaits_data or not dataset.keys() >= {*wanted}:
        check_without_data(typed, dataset)
        return Explanation.of(typed, dataset)
    return Model(model, given).explain(method, without=without, proposal=proposal)
