"""A model with its data."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection
from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING

from ppl.api.estimation import ModelEstimation
from ppl.api.guard import as_list, fraction, guarded, one_of, whole_number
from ppl.api.pictures import Diagram
from ppl.api.posterior import Posterior
from ppl.api.sampling import kept_names, own_proposal, positive, read_init, run_control
from ppl.api.saving import recorded
from ppl.api.workflow import ModelWorkflow
from ppl.compiler.checked import checked_graph
from ppl.compiler.passes import PASS_NAMES
from ppl.compiler.plan import Plan
from ppl.compiler.planner import make_plan
from ppl.compiler.samplers import METHODS
from ppl.errors import Message
from ppl.frontend import parse, read_model, tree
from ppl.infer.run import infer
from ppl.infer.settings import RunControl, Settings
from ppl.io import data as datasets
from ppl.report.explanation import Explanation

if TYPE_CHECKING:
    import networkx as nx

    from ppl.report.exponential import ExponentialFamily

MAX_CHAINS = 1000


class Model(ModelWorkflow, ModelEstimation):
    """Make one with `ppl.compile` or `ppl.load`."""

    def __init__(self, program: tree.Program, data: object = None, *, as_given: bool = True) -> None:
        dataset = datasets.from_block(program.data) | datasets.load(data)
        started = time.perf_counter()
        self._graph = checked_graph(program, dataset, as_given)
        self._seconds = time.perf_counter() - started
        self._plans: dict[tuple[str, frozenset[str], bool, bool], Plan] = {}

    @property
    def warnings(self) -> list[Message]:
        """About its text and data. That nothing is observed matters to a fit, but not to a simulation."""
        return [warning for warning in self._graph.warnings if warning.code != "no-observations"]

    @property
    def graph(self) -> nx.DiGraph[str]:
        """A node for each name, with its `kind`, `shape`, `plates` and `statements`."""
        return self._graph.network

    @guarded
    def diagram(self) -> Diagram:
        """The plate diagram, to show in a notebook or to `save`."""
        return Diagram(self._graph.program, self._graph.data, self._graph)

    def _repr_html_(self) -> str:
        from ppl.report.display import model_html

        return model_html(self._graph)

    def _plan(self, method: str, without: str | Collection[str], proposal: str | None) -> Plan:
        one_of("method", method, METHODS)
        key = (
            method,
            frozenset(one_of("pass", name, PASS_NAMES) for name in as_list(without)),
            proposal == "prior",
            own_proposal(method, proposal) is not None,
        )
        if key not in self._plans:
            self._plans[key] = make_plan(self._graph, *key)
        return self._plans[key]

    @guarded
    def explain(
        self, method: str = "auto", *, without: str | Collection[str] = (), proposal: str | None = None
    ) -> Explanation:
        """The working, and the plan that `run` would follow: each variable, its method, and why."""
        return Explanation.of(self._graph.program, self._graph.data, self._plan(method, without, proposal))

    @guarded
    def exponential_family(self, name: str) -> ExponentialFamily:
        """Natural parameters and sufficient statistics; and, for a latent name, its prior's pseudo-counts."""
        from ppl.compiler.exponential import exponential_form
        from ppl.report.exponential import ExponentialFamily

        return ExponentialFamily.of(exponential_form(self._graph, name))

    @guarded
    def run(
        self,
        method: str = "auto",
        *,
        chains: int = 4,
        draws: int = 1000,
        warmup: int = 1000,
        thin: int = 1,
        seed: int | None = None,
        threads: int | None = None,
        query: str | Collection[str] = (),
        proposal: str | None = None,
        target_accept: float = 0.8,
        init: object = None,
        step_size: float | None = None,
        envelope: float | None = None,
        without: str | Collection[str] = (),
        keep: str | Collection[str] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float = 30,
        executor: Executor | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> Posterior:
        """The posterior. `progress` is told now and then what share of the sampling is done.

        `init` has starting values, in any form that data take; a list gives each chain its own. Ctrl-C
        gives the draws so far, with a warning.
        """
        starts, unused = read_init(self._graph, init)
        settings = Settings(
            whole_number("chains", chains, 1, MAX_CHAINS),
            whole_number("draws", draws, 1),
            whole_number("warmup", warmup, 0),
            whole_number("thin", thin, 1),
            os.cpu_count() or 1 if threads is None else whole_number("threads", threads, 1, MAX_CHAINS),
            proposal,
            fraction("target_accept", target_accept),
            init=starts,
            step_size=positive(
                "step_size", step_size, method in ("mh", "nuts") and proposal in (None, "walk"), "mh or nuts"
            ),
            own_proposal=own_proposal(one_of("method", method, METHODS), proposal),
            envelope=positive("envelope", envelope, method == "rejection", "rejection"),
            keep=None if keep is None else (*kept_names(self._graph, as_list(keep)), *as_list(query)),
        )
        seed = None if seed is None else whole_number("seed", seed, 0, 2**64 - 1)
        watching = run_control(progress, executor, checkpoint, checkpoint_every)
        posterior = self._run(method, without, as_list(query), settings, seed, watching)
        posterior._result.warnings += unused
        return posterior

    def _run(
        self,
        method: str,
        without: str | Collection[str],
        query: list[str],
        settings: Settings,
        seed: int | None,
        watching: RunControl | None = None,
    ) -> Posterior:
        def again(data: object) -> Posterior:
            model = Model(self._graph.program, data, as_given=False)
            return model._run(method, without, query, replace(settings, init=()), seed)

        queries = [self._graph.query(text) for text in query]
        started = time.perf_counter()
        plan = self._plan(method, without, settings.proposal)
        planning = time.perf_counter() - started
        result = infer(plan, settings, seed, watching)
        result.keep, result.settings = (
            settings.keep,
            recorded(self._graph, method, as_list(without), query, settings),
        )
        result.seconds["compile"] += self._seconds + planning
        return Posterior(result, queries, again)


@guarded
def compile(text: str, data: object = None) -> Model:
    """A model from its text. `data` is a path, a mapping, a data frame, or a list in which later ones win."""
    return Model(parse(text, "<model>"), data)


@guarded
def load(path: str | os.PathLike[str], data: object = None) -> Model:
    """A model from a file. `data` is as for `compile`."""
    return Model(read_model(path), data)
