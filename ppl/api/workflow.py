"""The workflow's methods of `Model` and `Posterior`. What they need is loaded only when one is called."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import SeedSequence

from ppl.api.guard import OptionError, as_list, fraction, guarded, one_of, whole_number
from ppl.compiler.passes import PASS_NAMES
from ppl.compiler.samplers import METHODS
from ppl.infer.settings import PROPOSALS, Settings
from ppl.io import data as datasets
from ppl.model.model import Graph
from ppl.model.values import MAX_ELEMENTS
from ppl.results.result import Result
from ppl.workflow import EVIDENCE_METHODS

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from ppl.api import answers
    from ppl.api.posterior import Posterior
    from ppl.workflow.fitting import Fitter

Names = str | Collection[str]
Progress = Callable[[float], None]


def checked_seed(seed: int | None) -> int:
    return secrets.randbelow(2**31) if seed is None else whole_number("seed", seed, 0, 2**64 - 1)


def checked_rows(rows: int | None) -> int | None:
    return None if rows is None else whole_number("rows", rows, 1, MAX_ELEMENTS)


def checked_fitter(
    chains: int,
    draws: int,
    warmup: int,
    target_accept: float = 0.8,
    method: str = "auto",
    proposal: str | None = None,
    without: Names = (),
) -> Fitter:
    from ppl.workflow.fitting import Fitter

    one_of("method", method, METHODS)
    if proposal is not None:
        if method not in PROPOSALS:
            raise OptionError("this method takes no proposal", f"use it with {', '.join(PROPOSALS)}")
        one_of(f"{method} proposal", proposal, PROPOSALS[method])
    sizes = (
        whole_number("chains", chains, 1, 1000),
        whole_number("draws", draws, 1),
        whole_number("warmup", warmup, 0),
    )
    settings = Settings(
        *sizes,
        threads=os.cpu_count() or 1,
        proposal=proposal,
        target_accept=fraction("target_accept", target_accept),
    )
    return Fitter(method, settings, frozenset(one_of("pass", name, PASS_NAMES) for name in as_list(without)))


class ModelWorkflow:
    _graph: Graph

    @guarded
    def simulate(
        self, fix: Mapping[str, object] | None = None, *, observed: Names = (), seed: int | None = None
    ) -> answers.Simulation:
        """One set of fake data. `fix` has values for names or elements; other parameters come from their priors."""
        from ppl.api.answers import Simulation
        from ppl.workflow.predict.simulate import simulate

        rng = np.random.default_rng(seed := checked_seed(seed))
        return Simulation(simulate(self._graph, datasets.load(fix), as_list(observed), rng), seed)

    @guarded
    def prior_predictive(
        self,
        fix: Mapping[str, object] | None = None,
        *,
        draws: int = 4000,
        observed: Names = (),
        query: Names = (),
        seed: int | None = None,
    ) -> Posterior:
        """The parameters and the data as the model expects them before it has seen any."""
        from ppl.api.posterior import Posterior
        from ppl.infer.run import infer
        from ppl.workflow.predict.simulate import generator

        fitter = checked_fitter(1, draws, 0)
        graph = generator(self._graph, datasets.load(fix), as_list(observed)).graph
        queries = [graph.query(text) for text in as_list(query)]
        return Posterior(infer(fitter.plan(graph), fitter.settings, checked_seed(seed)), queries)

    @guarded
    def calibrate(
        self,
        method: str = "auto",
        *,
        simulations: int = 200,
        draws: int = 1000,
        warmup: int = 1000,
        target_accept: float = 0.8,
        proposal: str | None = None,
        without: Names = (),
        observed: Names = (),
        seed: int | None = None,
        executor: Executor | None = None,
        progress: Progress | None = None,
    ) -> answers.Calibration:
        """Test a method on data simulated from this model, with one chain for each simulation."""
        from ppl.api.answers import Calibration
        from ppl.workflow.criticise.calibrate import MAX_RANK, calibrate
        from ppl.workflow.fitting import Runner

        fitter = checked_fitter(
            1, whole_number("draws", draws, MAX_RANK), warmup, target_accept, method, proposal, without
        )
        count, seed = whole_number("simulations", simulations, 20, 10**6), checked_seed(seed)
        run = Runner(executor, progress)
        return Calibration(
            calibrate(self._graph, count, as_list(observed), fitter, SeedSequence(seed), run), seed
        )

    @guarded
    def evidence(
        self,
        method: str = "auto",
        *,
        chains: int = 4,
        draws: int = 1000,
        warmup: int = 1000,
        target_accept: float = 0.8,
        proposal: str | None = None,
        without: Names = (),
        seed: int | None = None,
    ) -> answers.Evidence:
        """log p(data), by one of auto, exact, laplace, importance, bridge, smc, vi and harmonic."""
        from dataclasses import replace

        from ppl.api.answers import Evidence
        from ppl.workflow.compare.evidence import evidence

        if one_of("evidence method", method, EVIDENCE_METHODS) != "vi" and proposal is not None:
            raise OptionError("for the evidence, only `vi` takes a proposal")
        fitter = replace(
            checked_fitter(chains, draws, warmup, target_accept, "vi", proposal, without), method="auto"
        )
        return Evidence(evidence(self._graph, method, fitter, SeedSequence(seed := checked_seed(seed))), seed)


class PosteriorWorkflow:
    _result: Result

    def _seeds(self, seed: int | None) -> tuple[SeedSequence, int]:
        """By default, the run's own seed settles what follows from it too."""
        seed = self._result.seed if seed is None else checked_seed(seed)
        return SeedSequence(seed, spawn_key=[2]), seed

    @guarded
    def predict(
        self,
        new: object = None,
        *,
        rows: int | None = None,
        observed: Names = (),
        plug_in: bool = False,
        seed: int | None = None,
    ) -> answers.Prediction:
        """The outcomes of new rows, whose inputs `new` gives in any form that data take.

        A model with no inputs needs only a number of `rows`. `plug_in` takes the parameters' MAP for the truth.
        """
        from ppl.api.answers import Prediction
        from ppl.workflow.predict.forecast import at_the_mode, predict

        (seeds, seed), result = self._seeds(seed), self._result
        point = at_the_mode(result.plan.graph, seeds.spawn(1)[0]) if plug_in else None
        return Prediction(
            predict(result, datasets.load(new), seeds, checked_rows(rows), as_list(observed), point), seed
        )

    @guarded
    def ppc(
        self, stat: Names = (), *, observed: Names = (), seed: int | None = None
    ) -> answers.PredictiveCheck:
        """Posterior predictive checks, of default statistics and of any expressions in `stat`."""
        from ppl.api.answers import PredictiveCheck
        from ppl.workflow.criticise.checks import check

        seeds, seed = self._seeds(seed)
        return PredictiveCheck(check(self._result, as_list(stat), as_list(observed), seeds), seed)
