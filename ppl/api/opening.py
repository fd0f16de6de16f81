"""`ppl.load_result`."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import TYPE_CHECKING

from ppl.api.guard import as_list, guarded
from ppl.api.model import Model
from ppl.api.posterior import Posterior
from ppl.errors import Message

if TYPE_CHECKING:
    from ppl.saved.restore import SavedResult


class SavedPosterior(Posterior):
    def __init__(self, result: SavedResult, more_queries: list[str]) -> None:
        self._saved, self._texts = result, as_list([*result.queries, *more_queries])
        super().__init__(result, [result.plan.graph.query(text) for text in self._texts], self._run_on)

    @property
    def warnings(self) -> list[Message]:
        """As they were given at the time; and those about any new query."""
        saved, added = self._saved, self._texts != self._saved.queries
        doubts = saved.doubts(self.summary(), self._queries) if added else []
        return list(dict.fromkeys([*saved.warnings, *saved.advice, *doubts]))

    def _run_on(self, data: object) -> Posterior:
        saved = self._saved
        keep = None if saved.keep is None else [n for n in saved.keep if n in saved.plan.graph.quantities]
        options = saved.settings | {"init": None, "seed": saved.seed, "query": self._texts, "keep": keep}
        return Model(saved.plan.graph.program, data).run(**options)


@guarded
def load_result(path: str | os.PathLike[str], *, query: str | Collection[str] = ()) -> Posterior:
    """The posterior that `Posterior.save` or `ppl run --out` wrote to a `.nc` file. Nothing is sampled again.

    `query` adds to the run's own queries.
    """
    from ppl.saved.restore import restore

    return SavedPosterior(restore(path), as_list(query))
