"""What `Model.fit` returns."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from ppl.api.guard import OptionError, as_list, fraction, guarded, one_of, warn, whole_number
from ppl.api.options import Names, checked_seed, positive
from ppl.api.posterior import Posterior
from ppl.distributions.information import NoInformationError
from ppl.errors import Message, PplError
from ppl.infer.estimate import fisher, hypotheses, latents, smoothing
from ppl.infer.estimate.anneal import COOLING
from ppl.infer.estimate.errors import Errors, Figures
from ppl.infer.estimate.estimator import Estimator, Options
from ppl.infer.estimate.fit import Estimate, estimate, estimate_warnings
from ppl.infer.estimate.matching import APPROXIMATIONS
from ppl.infer.estimate.roles import names_of
from ppl.infer.tasks import Runner
from ppl.io import data as datasets
from ppl.io.plain import JSON_FORMAT, plain
from ppl.ir.expr import Floats, Op
from ppl.model.model import Graph, Quantity
from ppl.report import fisher as working
from ppl.report.fit import fit_text
from ppl.results.result import Rows, quantity_of, rows_of

if TYPE_CHECKING:
    from ppl.report.document import Line

# Each method, with whether it counts the prior and how many restarts it makes, unless it is told otherwise.
METHODS = {
    "mle": (False, 4),
    "map": (True, 4),
    "em": (False, 10),
    "mcem": (False, 1),
    "anneal": (True, 4),
    "eb": (False, 4),
}
MAX_LISTED = 20_000  # latent elements whose posterior is summarised with an empirical Bayes fit
MAX_IN_MATRIX = 50


def read_options(
    method: str,
    over: Names = (),
    prior: bool | None = None,
    restarts: int | None = None,
    init: object = None,
    iterations: int | None = None,
    cooling: str | None = None,
    temperature: float | None = None,
    approximate: str | None = None,
) -> Options:
    usual_prior, usual_restarts = METHODS[one_of("method", method, METHODS)]
    for name, value, methods in (
        ("prior", None if prior == usual_prior else prior, ("em", "mcem", "anneal", "eb")),
        ("restarts", restarts, ("mle", "map", "em", "anneal", "eb")),
        ("iterations", iterations, ("em", "mcem", "anneal")),
        ("cooling", cooling, ("anneal",)),
        ("temperature", temperature, ("anneal",)),
        ("approximate", approximate, ("eb",)),
    ):
        if value is not None and method not in methods:
            raise OptionError(
                f"`{name}` does not apply to the method `{method}`", f"use it with {', '.join(methods)}"
            )
    sources = init if isinstance(init, list | tuple) else [] if init is None else [init]
    starts = tuple(map(datasets.load, sources))
    most_given = max((sum(name in own for own in starts) for start in starts for name in start), default=0)
    return Options(
        method,
        tuple(name for names in as_list(over) for name in re.split(r"[,\s]+", names) if name),
        usual_prior if prior is None else bool(prior),
        most_given or usual_restarts if restarts is None else whole_number("restarts", restarts, 1, 10**6),
        starts,
        None if iterations is None else whole_number("iterations", iterations, 1, 10**9),
        one_of("cooling schedule", cooling or "geometric", COOLING),
        positive("temperature", temperature),
        approximate and one_of("approximation", approximate, APPROXIMATIONS),
    )


def _text(lines: Sequence[Line]) -> list[str]:
    return [
        f"{line.left and line.left.text} = {line.right.text}" + f", {line.note}" * bool(line.note)
        for line in lines
    ]


class Fit:
    """Point estimates with their standard errors. Make one with `Model.fit`."""

    def __init__(
        self,
        graph: Graph,
        options: Options,
        query: Names,
        information: str,
        seed: int | None,
        run: Runner,
        posterior_given: Callable[..., Posterior],
    ) -> None:
        """`posterior_given` runs the same model on the data, and with the options, that it is given."""
        self._posterior_given = posterior_given
        self._kind = one_of("kind of information", information, ("observed", "expected"))
        if self._kind == "expected" and options.prior:
            raise OptionError(
                "the expected information is that of the likelihood alone", "use `--method mle`"
            )
        self.bound, self._seed = graph, checked_seed(seed)
        self.queries: list[Quantity] = [quantity_of(graph, text) for text in as_list(query)]
        self._found: Estimate = estimate(
            Estimator.of(graph, options), np.random.SeedSequence(self._seed), run
        )
        self._errors = self._found.errors
        if self._kind == "expected":
            self.information("expected")
            self._errors = self._informed(fisher.expected_errors, "expected")
        self._rows = self._found.reported(self.queries)

    def _informed(self, function: Any, kind: str) -> Any:
        try:
            return function(self._found)
        except NoInformationError as reason:
            raise PplError("no-information", f"there is no {kind} information here: {reason}") from None

    @property
    def parameters(self) -> list[str]:
        """The names that were maximised over."""
        return names_of(self._found.objective.roles.parameters)

    @property
    def objective(self) -> float | None:
        """The maximum: the log likelihood, plus the log prior where that counts. None if it is infinite or unknown."""
        maximum = self._found.optimum.mode.log_density
        return maximum if math.isfinite(maximum) and not self._found.errors.unbounded else None

    @property
    def trace(self) -> list[float]:
        """The objective after each iteration of EM, or each stage of annealing, in the best restart."""
        return list(self._found.details.get("trace", ()))

    @functools.cached_property
    def _figures(self) -> tuple[list[str], Figures]:
        parts = [self._found.figures(rows, self._errors) for rows in self._rows]
        joined = (
            np.concatenate([getattr(part, own.name) for part in parts]) for own in dataclasses.fields(Figures)
        )
        return [name for rows in self._rows for name in rows.names], Figures(*joined)

    @functools.cached_property
    def warnings(self) -> list[Message]:
        return list(estimate_warnings(self._found, self._figures[0], self._figures[1].status))

    def _of(self, expression: str) -> tuple[tuple[int, ...], Figures]:
        quantity = quantity_of(self.bound, expression)
        self._found.reported([dataclasses.replace(quantity, name=expression)])
        return quantity.value.shape, self._found.figures(rows_of(quantity), self._errors)

    @guarded
    def __getitem__(self, expression: str) -> Floats:
        """The estimate of a name, an element or any expression of the parameters."""
        shape, figures = self._of(expression)
        return figures.estimate.reshape(shape)[()]

    @guarded
    def se(self, expression: str) -> Floats:
        """Its standard error, by the delta method; NaN where there is none."""
        shape, figures = self._of(expression)
        return figures.se.reshape(shape)[()]

    @guarded
    def information(self, kind: str = "observed") -> Floats:
        """Fisher's matrix at the estimate, `observed` or `expected`, over the continuous parameters' elements."""
        one_of("kind of information", kind, ("observed", "expected"))
        return self._informed(getattr(fisher, kind), kind)  # type: ignore[no-any-return]

    @guarded
    def test(self, *hypothesis: str) -> hypotheses.Test:
        """Wald and likelihood-ratio tests that all these equations hold, such as "beta[2] = 0"."""
        if self._found.estimator.options.prior or self._found.estimator.options.approximate:
            raise OptionError("a test needs the maximum of the likelihood", "use `--method mle`")
        gaps = []
        for text in hypothesis or [""]:
            sides = [side.strip() for side in re.split("==?", text)]
            if len(sides) != 2 or not all(sides) or sides[0][-1] in "<>!":
                raise OptionError(
                    f"the hypothesis `{text}` is not an equation", "write it as in 'beta[2] = 0'"
                )
            left, right = (quantity_of(self.bound, side) for side in sides)
            self._found.reported([left, right])
            if right.value.shape not in ((), left.value.shape):
                raise PplError("bad-hypothesis", f"the two sides of `{text}` have different shapes")
            other = right.value(*(axis.at for axis in left.value.axes[: len(right.value.axes)]))
            gaps.append(dataclasses.replace(left.value, body=left.value.body - other))
        return hypotheses.test(self._found, self._errors, " and ".join(hypothesis), gaps)

    @guarded
    def responsibilities(self) -> dict[str, Floats]:
        """The probability of each value of a finite latent, or of each component for a `Mixture`'s rows."""
        return latents.responsibilities(self._found)

    @guarded
    def shrinkage(self) -> dict[str, float]:
        """For each conjugate latent, the weight of its prior's mean in its posterior mean."""
        return latents.shrinkage(self._found)

    @guarded
    def posterior(self, **options: Any) -> Posterior:
        """The posterior of the other unknowns, with the parameters held at their estimates. Options are `run`'s."""
        return self._posterior_given(latents.plugged_in(self._found), **{"seed": self._seed, **options})

    def _signed(self, rows: Rows) -> np.ndarray:
        """Which elements are parameters that may be negative. The diagonal of a covariance is not."""
        body, parameters = rows.value.body, self._found.objective.roles.parameters
        unknown = next((u for u in parameters if body.op == Op.READ and u.variable is body.array), None)
        if unknown is None or unknown.variable.interval.lower >= 0:
            return np.zeros(len(rows.cells), bool)
        if unknown.support.structure == "covariance" and rows.value.shape == unknown.variable.shape:
            return np.broadcast_to(np.eye(unknown.event[0]) == 0, rows.value.shape).ravel()
        return np.ones(len(rows.cells), bool)

    def _variables(self, interval: float) -> dict[str, dict[str, Any]]:
        (names, figures), found = self._figures, self._found
        half = special.ndtri((1 + interval) / 2) * figures.se
        table = {"estimate": figures.estimate, "se": figures.se}
        table |= {"lower": figures.estimate - half, "upper": figures.estimate + half}
        if not found.estimator.options.prior:  # zero is worth testing only where it is inside the range
            with np.errstate(all="ignore"):
                p = 2 * special.ndtr(-abs(figures.estimate / figures.se))
            table["p_value"] = np.where(
                np.concatenate([self._signed(rows) for rows in self._rows]), p, np.nan
            )
        if found.noise is not None:
            noise = Errors(found.objective, found.optimum, found.noise)
            table["mcse"] = np.concatenate([noise.figures(rows.value).se for rows in self._rows])
        signs = np.where(figures.estimate > 0, "+infinite", "-infinite")
        table["status"] = np.where(figures.status == "infinite", signs, figures.status)
        return {name: dict(zip(table, row)) for name, row in zip(names, zip(*map(plain, table.values())))}

    def _information(self) -> dict[str, Any]:
        found, continuous = self._found, self._found.objective.continuous
        names = [n for u in continuous for n in self.bound.quantities[u.name].element_names(u.cells)]
        result: dict[str, Any] = {"names": names[:MAX_IN_MATRIX]}
        for kind in ("observed", "expected"):
            result |= {kind: None, f"{kind}_note": None, f"{kind}_formulas": []}
            try:
                if len(names) > MAX_IN_MATRIX:
                    raise NoInformationError(f"its {len(names):,} rows are too many to list")
                result[f"{kind}_formulas"] = _text(getattr(working, f"{kind}_formulas")(found))
                result[kind] = getattr(fisher, kind)(found)
            except NoInformationError as reason:
                result[f"{kind}_note"] = str(reason)
        result["expected_formulas"] += _text(
            working.sufficient_statistics(found) if result["expected_formulas"] else []
        )
        return result

    def _em(self) -> dict[str, Any]:
        tables = self.responsibilities()
        states = {name: latents.states(self._found, name, table.shape[-1]) for name, table in tables.items()}
        return {"responsibilities": tables, "states": states}

    def _empirical_bayes(self, interval: float) -> dict[str, Any]:
        found = self._found
        size = sum(u.variable.size for u in self.bound.unknowns if u not in found.objective.roles.parameters)
        summary = self.posterior().summary(interval).to_dict() if 0 < size <= MAX_LISTED else None
        return {
            "posterior": summary
            and {name: row for name, row in summary.items() if name not in self._figures[0]},
            "shrinkage": self.shrinkage(),
            "smoothing": smoothing.compare(found.objective, found.optimum, np.random.default_rng(self._seed)),
        }

    def _latents(self) -> dict[str, str]:
        objective = self._found.objective
        return {
            unknown.name: "drawn" if self._found.noise is not None
            else "integrated out by quadrature" if unknown in objective.marginal.numerical
            else "summed out" if unknown.variable.integer
            else "integrated out"
            for unknown in objective.roles.latents
        }  # fmt: skip

    @guarded
    def to_dict(
        self,
        interval: float = 0.95,
        *,
        credible: bool = False,
        test: Names = (),
        working: bool = True,
    ) -> dict[str, Any]:
        """The object that `ppl fit --json` prints. `credible` adds the intervals of the full posterior."""
        found, options = self._found, self._found.estimator.options
        variables = self._variables(fraction("interval", interval))
        warnings = self.warnings
        if credible:
            texts = [query.name for query in self.queries]
            posterior = self._posterior_given(self.bound.data, seed=self._seed, query=texts)
            summary = posterior.summary(interval).to_dict()
            warn(more := [warning for warning in posterior.warnings if warning not in warnings])
            warnings = warnings + more
            for name in variables.keys() & summary.keys():
                variables[name] |= {f"credible_{end}": summary[name][end] for end in ("lower", "upper")}
        result = {
            "format": JSON_FORMAT,
            "method": options.method,
            "prior": options.prior,
            "approximate": options.approximate,
            "parameters": self.parameters,
            "latents": self._latents(),
            "closed_form": found.optimum.closed,
            "converged": found.optimum.mode.converged,
            "log_likelihood": None if options.prior else self.objective,
            "log_posterior": self.objective if options.prior else None,
            "interval": interval,
            "errors": self._kind,
            "variables": variables,
            **found.details,
            **(self._em() if options.method == "em" else {}),
            **(self._empirical_bayes(interval) if options.method == "eb" else {}),
            **(self._working() if working else {}),
            "test": dataclasses.asdict(self.test(*as_list(test))) if test else None,
            "warnings": [warning.to_dict() for warning in warnings],
            "seed": self._seed,
        }
        return plain(result)  # type: ignore[no-any-return]

    def _working(self) -> dict[str, Any]:
        return {"closed_forms": _text(working.closed_forms(self._found)), "information": self._information()}

    def __repr__(self) -> str:
        return fit_text(self.to_dict(working=False))
