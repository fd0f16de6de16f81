"""What an estimate says of the latents: responsibilities, and how far empirical Bayes shrinks."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from ppl.compiler.conditionals import finite
from ppl.compiler.conditionals.conjugacy import Conjugate
from ppl.distributions.distribution import FamilyDistribution
from ppl.infer.estimate.errors import evaluate
from ppl.infer.estimate.expectation import component_terms, mixtures
from ppl.infer.estimate.fit import Estimate
from ppl.infer.estimate.tables import CountTable
from ppl.io.data import Column, Dataset
from ppl.ir.evaluate import Evaluator
from ppl.ir.expr import Expr, Floats
from ppl.model.graph import Latent

# How much a member of each family knows. Its mean is a weighted average, with weights in these proportions.
_STRENGTH: dict[str, Callable[..., Expr]] = {
    "Normal": lambda mean, sd: sd**-2,
    "Beta": lambda a, b: a + b,
    "Gamma": lambda shape, rate: rate,
    "InverseGamma": lambda shape, scale: shape - 1,
    "Dirichlet": lambda alpha: alpha.sum(),
}


def responsibilities(found: Estimate) -> dict[str, Floats]:
    """The probability of each value, on the last axis: for a finite latent, and for each `Mixture`'s rows."""
    graph, values = found.estimator.graph, found.optimum.values
    at, tables = Evaluator(values), dict[str, Floats]()
    for conditional in found.objective.marginal.conditionals:
        if isinstance(conditional, finite.Summed) and conditional.given <= values.keys():
            for unknown in (unknown for unknown in conditional.unknowns if unknown.cells is not None):
                chances = conditional.probabilities(unknown.variable)
                own = at(chances.body, chances.axes)[0].reshape(-1, chances.shape[-1])
                _place(tables, found, unknown.name, unknown.cells, own)
    for observation in mixtures(graph):
        if observation.term.body.variables <= values.keys():
            by_component = [at(body, observation.term.axes).ravel() for body in component_terms(observation)]
            logs = np.stack(by_component, 1)
            name, shares = observation.term.origin.name, special.softmax(np.fmax(logs, -np.inf), axis=1)
            tables[name] = np.concatenate([tables.get(name, shares[:0]), shares])
    return tables


def states(found: Estimate, name: str, count: int) -> list[str]:
    """What the last axis of these responsibilities stands for: a latent's values, or a mixture's components."""
    finite_latents = (u for u in found.objective.roles.latents if u.name == name and u.variable.integer)
    if (unknown := next(finite_latents, None)) is None:
        return [str(component) for component in range(1, count + 1)]
    texts, first = found.estimator.graph.quantities[name].texts, int(unknown.variable.interval.lower)
    return [str(texts[value - 1] if texts else value) for value in range(first, first + count)]


def _place(
    tables: dict[str, Floats], found: Estimate, name: str, cells: np.ndarray | None, own: Floats
) -> None:
    assert cells is not None
    shape = found.estimator.graph.quantities[name].value.shape
    table = tables.setdefault(name, np.full((*shape, own.shape[1]), np.nan))
    if table.shape[-1] == own.shape[1]:
        table.reshape(-1, own.shape[1])[cells.ravel()] = own


def shrinkage(found: Estimate) -> dict[str, float]:
    """The weight of the prior's mean in each posterior mean. A row of a Dirichlet has one for all its elements."""
    values, weights = found.optimum.values, dict[str, float]()
    for conditional in (c for c in found.objective.marginal.conditionals if c.given <= values.keys()):
        for unknown in conditional.unknowns:
            prior, marginal = unknown.distribution, conditional.marginal(unknown)
            if not (isinstance(prior, FamilyDistribution) and marginal and prior.variables <= values.keys()):
                continue
            axes, posterior = marginal
            if not (isinstance(posterior, FamilyDistribution) and posterior.family is prior.family):
                continue
            if (strength := _STRENGTH.get(prior.family.name)) is None or unknown.cells is None:
                continue
            before = Evaluator(values)(strength(*prior.arguments), unknown.axes).ravel()
            table = CountTable.of(conditional) if isinstance(conditional, Conjugate) else None
            after = (
                before + table.totals if table else Evaluator(values)(strength(*posterior.arguments), axes)
            )
            weights |= dict(zip(_draw_names(found, unknown), (before / after.ravel()).tolist()))
    return weights


def _draw_names(found: Estimate, unknown: Latent) -> list[str]:
    assert unknown.cells is not None
    quantity = found.estimator.graph.quantities[unknown.name]
    if not unknown.event:
        return quantity.element_names(unknown.cells)
    firsts = quantity.element_names(unknown.cells.reshape(-1, unknown.event[0])[:, 0])
    width = len(quantity.element_names(np.zeros(1, np.int64))[0].rpartition(",")[2])
    return [name[:-width] + ":]" if "," in name else unknown.name for name in firsts]


def plugged_in(found: Estimate) -> Dataset:
    """The data, with the parameters at their estimates."""
    graph, data = found.estimator.graph, dict(found.estimator.data)
    for name in dict.fromkeys(unknown.name for unknown in found.objective.roles.parameters):
        quantity = graph.quantities[name]
        values = evaluate(quantity.value, found.optimum.values).reshape(quantity.value.shape)
        texts = tuple(map(str, quantity.texts)) if quantity.texts else None
        data[name] = Column(values, "the estimates", texts)
    return data


def treatments(found: Estimate) -> dict[str, str]:
    objective = found.objective
    return {
        unknown.name: "drawn" if found.noise is not None
        else "integrated out by quadrature" if unknown in objective.marginal.numerical
        else "summed out" if unknown.variable.integer
        else "integrated out"
        for unknown in objective.roles.latents
    }  # fmt: skip
