"""The methods of `Model` that estimate, and those of `Posterior` that give its classic views."""

from __future__ import annotations

from collections.abc import Callable, Collection
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, cast

from ppl.api.guard import guarded, whole_number
from ppl.ir.expr import Floats
from ppl.model.model import Graph, Quantity
from ppl.results import stationarity
from ppl.results.result import Result

if TYPE_CHECKING:
    from ppl.api.bootstrap import Bootstrap
    from ppl.api.classic import Transformed
    from ppl.api.fit import Fit
    from ppl.api.markov import MarkovChain
    from ppl.api.model import Model


class ModelEstimation:
    _graph: Graph

    @guarded
    def fit(
        self,
        method: str = "mle",
        *,
        over: str | Collection[str] = (),
        prior: bool | None = None,
        query: str | Collection[str] = (),
        information: str = "observed",
        seed: int | None = None,
        restarts: int | None = None,
        init: object = None,
        iterations: int | None = None,
        cooling: str | None = None,
        temperature: float | None = None,
        approximate: str | None = None,
        executor: Executor | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> Fit:
        """Point estimates by `mle`, `map`, `em`, `mcem`, `anneal` or `eb`.

        `over` names the parameters: by default, the unknowns with no latent parent. The rest are integrated out.
        """
        from ppl.api.fit import Fit, read_options

        options = read_options(
            method, over, prior, restarts, init, iterations, cooling, temperature, approximate
        )
        return Fit(self._graph, options, query, information, seed, executor, progress)

    @guarded
    def bootstrap(
        self,
        method: str = "mle",
        *,
        resamples: int = 2000,
        parametric: bool = False,
        by: str | None = None,
        observed: str | Collection[str] = (),
        bump: bool = False,
        executor: Executor | None = None,
        progress: Callable[[float], None] | None = None,
        **options: Any,
    ) -> Bootstrap:
        """The fit, repeated on resampled rows, on groups (`by`), or on simulated data. `options` are `fit`'s."""
        from ppl.api.bootstrap import Bootstrap

        return Bootstrap(
            self.fit(method, **options), resamples, parametric, by, observed, bump, executor, progress
        )

    @guarded
    def markov(
        self, matrix: str | None = None, *, method: str = "mean", seed: int | None = None
    ) -> MarkovChain:
        """The chain with this transition matrix: known, or at its posterior `mean`, `mle`, `map` or `em` estimate."""
        from ppl.api.markov import chain_of

        return chain_of(cast("Model", self), matrix, method, seed)


class PosteriorViews:
    _result: Result

    def _quantity(self, text: str) -> Quantity:
        raise NotImplementedError

    @guarded
    def geweke(self, expression: str) -> Floats:
        """For each chain, the mean of its first 10% less that of its last 50%, in standard errors."""
        from ppl.api.classic import check_chains

        check_chains(self._result)
        return stationarity.geweke(self._result.sample(self._quantity(expression).value))

    @guarded
    def autocorrelation(self, expression: str, lags: int = 50) -> Floats:
        """Shaped (chain, lag, …), from lag 0 to `lags`."""
        from ppl.api.classic import check_chains

        check_chains(self._result, whole_number("lags", lags, 0) + 1)
        return stationarity.autocorrelation(self._result.sample(self._quantity(expression).value), lags)

    @guarded
    def density(self, expression: str) -> Transformed:
        """The exact density of an invertible function of one variable, by the change of variables."""
        from ppl.api.classic import Transformed

        return Transformed(self._result, self._quantity(expression))
