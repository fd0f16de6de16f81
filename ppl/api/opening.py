"""`ppl.load_result`."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection
from typing import TYPE_CHECKING

from ppl.api.guard import as_list, guarded
from ppl.api.model import Model
from ppl.api.posterior import Posterior
from ppl.errors import Message
from ppl.io import data as datasets

if TYPE_CHECKING:
    from ppl.io.saved.restore import SavedResult


class SavedPosterior(Posterior):
    def __init__(self, result: SavedResult, more_queries: list[str]) -> None:
        texts = as_list([*result.settings["query"], *more_queries])
        self._saved, self._asks_more = result, texts != result.settings["query"]
        graph, stored = result.plan.graph, len(result.settings["query"])
        queries = [graph.query(text, graph.model.source.edition) for text in texts[:stored]]
        result.settings["query"] = texts
        super().__init__(result, [*queries, *map(graph.query, texts[stored:])], self._run_on)

    @functools.cached_property
    def warnings(self) -> list[Message]:
        """As they were given at the time; and those about any new query."""
        saved = self._saved
        cautions = saved.draw_warnings(saved.summary(self.queries), self.queries) if self._asks_more else []
        return list(dict.fromkeys([*saved.warnings, *saved.advice, *cautions]))

    def _run_on(self, data: object) -> Posterior:
        saved = self._saved
        keep = None if saved.keep is None else [n for n in saved.keep if n in saved.plan.graph.quantities]
        options = {name: value for name, value in saved.settings.items() if name != "init"}
        return Model(saved.plan.graph.model, data, as_given=False).run(seed=saved.seed, keep=keep, **options)


@guarded
def load_result(
    path: str | os.PathLike[str], data: object = None, *, query: str | Collection[str] = ()
) -> Posterior:
    """The posterior that `Posterior.save` or `ppl run --out` wrote to a `.nc` file. Nothing is sampled again.

    `query` adds to the run's own queries. `data` supplies columns that the file does not store, and must agree
    with those that it does.
    """
    from ppl.io.saved.restore import restore

    sources = data if isinstance(data, list | tuple) else [data]
    return SavedPosterior(restore(path, map(datasets.load, sources)), as_list(query))
