"""Random models with known posteriors. `case(number)` is the same on every call."""

from dataclasses import dataclass

import numpy as np

from tests.reliability.draft import Draft
from tests.reliability.grid import Grid
from tests.reliability.laws import short
from tests.reliability.templates import TEMPLATES, WIDE

FAMILIES = sorted({family for family, _, _ in TEMPLATES})
RARE = 0.02  # the mean of a rarer event's indicator is too far from normal to be judged in Monte Carlo errors


def _shuffled(forms):
    return [forms[k] for k in np.random.default_rng(0).permutation(len(forms))]


SMALL = _shuffled([form for form in TEMPLATES if form[2] is None])
EMBEDDED = _shuffled([form for form in TEMPLATES if form[2] is not None])


@dataclass(frozen=True)
class Case:
    number: int
    family: str
    name: str
    embedded: bool  # in 10 dimensions or more
    text: str
    data: dict
    truth: dict  # the posterior mean and sd of each query

    @property
    def queries(self):
        return list(self.truth)


def form(number):
    """The family, template and embedding. Two cases in every five are embedded, and the forms take turns."""
    lap, place = divmod(number, 5)
    if place % 2:
        return EMBEDDED[(2 * lap + place // 2) % len(EMBEDDED)]
    return SMALL[(3 * lap + place // 2) % len(SMALL)]


def _solve(number, attempt, fineness):
    _, template, embedding = form(number)
    draft = Draft(np.random.default_rng([number, attempt]), embedding == WIDE, fineness)
    grid = Grid(log_likelihood=template(draft), axes=draft.axes, fineness=fineness)
    if callable(embedding):
        embedding(draft)
    return draft, {name: marginal(grid) for name, marginal in draft.quantities.items()}


def cuts(marginal):
    """About the quartiles, and the middle of the widest gap between modes."""
    levels = marginal.quantile(np.linspace(0.01, 0.99, 50))
    found, gaps = list(marginal.quantile([0.25, 0.5, 0.75])), np.diff(levels)
    spans = levels[2:] - levels[:-2]
    inside = [
        k for k in range(2, len(gaps) - 2) if gaps[k] > 2 * max(spans[: k - 1].min(), spans[k + 1 :].min())
    ]
    if inside:
        k = max(inside, key=lambda k: gaps[k])
        found.append(levels[k] + gaps[k] / 2)
    if not marginal.widths.any():
        return sorted({float(np.floor(cut)) for cut in [*found, found[0] - 1]})
    step = short((levels[-1] - levels[0]) or 1, 1)
    return sorted({round(float(cut), 4 - int(np.floor(np.log10(step)))) for cut in found})


def case(number, fineness=1, attempt=0):
    """`fineness` multiplies the nodes along every axis of the truth, and leaves the model and queries alone."""
    draft, marginals = _solve(number, attempt, 1)
    final, truth = marginals if fineness == 1 else _solve(number, attempt, fineness)[1], {}
    for name, marginal in marginals.items():
        for cut in cuts(marginal):
            if RARE < marginal.above(cut) < 1 - RARE:
                p = final[name].above(cut)
                truth[f"{name} > {cut}"] = p, float(np.sqrt(p * (1 - p)))
        if name in draft.light and marginal.moments()[2] < 10:
            truth[name] = final[name].moments()[:2]
    if not truth:  # a point mass holds nearly everything
        return case(number, fineness, attempt + 1)
    family, template, embedding = form(number)
    name = template.__name__ + (f"/{getattr(embedding, '__name__', embedding)}" if embedding else "")
    return Case(number, family, name, embedding is not None, "\n".join(draft.lines) + "\n", draft.data, truth)
