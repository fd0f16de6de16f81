"""Estimates with their standard errors, and the intervals and p-values of a normal approximation."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy import special

from ppl.distributions.information import NoInformationError
from ppl.errors import PplError
from ppl.infer.estimate import fisher
from ppl.infer.estimate.errors import Errors, Figures
from ppl.infer.estimate.fit import Estimate
from ppl.io.plain import plain
from ppl.ir.expr import Op
from ppl.model.graph import Quantity
from ppl.results.result import Rows

T = TypeVar("T")


def from_information(function: Callable[[Estimate], T], found: Estimate, kind: str) -> T:
    try:
        return function(found)
    except NoInformationError as reason:
        raise PplError("no-information", f"there is no {kind} information here: {reason}") from None


class WaldTable:
    def __init__(self, found: Estimate, queries: Sequence[Quantity], kind: str) -> None:
        """`kind` says which information gives the standard errors."""
        self.found, self.errors = found, found.errors
        if kind == "expected":
            from_information(fisher.expected, found, kind)
            self.errors = from_information(fisher.expected_errors, found, kind)
        self.rows = found.reported(queries)

    @functools.cached_property
    def figures(self) -> tuple[list[str], Figures]:
        parts = [self.found.figures(rows, self.errors) for rows in self.rows]
        fields = dataclasses.fields(Figures)
        joined = (np.concatenate([getattr(part, own.name) for part in parts]) for own in fields)
        return [name for rows in self.rows for name in rows.names], Figures(*joined)

    def _signed(self, rows: Rows) -> np.ndarray:
        """Which elements are parameters that may be negative. The diagonal of a covariance is not."""
        body, parameters = rows.value.body, self.found.objective.roles.parameters
        unknown = next((u for u in parameters if body.op == Op.READ and u.variable is body.array), None)
        if unknown is None or unknown.variable.interval.lower >= 0:
            return np.zeros(len(rows.cells), bool)
        if unknown.support.structure == "covariance" and rows.value.shape == unknown.variable.shape:
            return np.broadcast_to(np.eye(unknown.event[0]) == 0, rows.value.shape).ravel()
        return np.ones(len(rows.cells), bool)

    def variables(self, interval: float) -> dict[str, dict[str, Any]]:
        (names, figures), found = self.figures, self.found
        half = special.ndtri((1 + interval) / 2) * figures.se
        table = {"estimate": figures.estimate, "se": figures.se}
        table |= {"lower": figures.estimate - half, "upper": figures.estimate + half}
        if not found.estimator.options.prior:  # zero is worth testing only where it is inside the range
            with np.errstate(all="ignore"):
                p = 2 * special.ndtr(-abs(figures.estimate / figures.se))
            table["p_value"] = np.where(np.concatenate([self._signed(rows) for rows in self.rows]), p, np.nan)
        if found.noise is not None:
            noise = Errors(found.objective, found.optimum, found.noise)
            table["mcse"] = np.concatenate([noise.figures(rows.value).se for rows in self.rows])
        signs = np.where(figures.estimate > 0, "+infinite", "-infinite")
        table["status"] = np.where(figures.status == "infinite", signs, figures.status)
        return {name: dict(zip(table, row)) for name, row in zip(names, zip(*map(plain, table.values())))}
