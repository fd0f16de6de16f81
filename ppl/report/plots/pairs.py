"""Each unknown against each other."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from ppl.ir.expr import Floats
from ppl.report.plots import style
from ppl.report.plots.elements import ElementDraws, Group, caption, choose, nothing_to_plot
from ppl.results.result import Result

MAX_ELEMENTS = 6
MAX_POINTS = 4000
_BINS = 30


def _limits(element: ElementDraws) -> tuple[float, float]:
    low, high = np.quantile(element.finite, [0.0005, 0.9995])
    margin = 0.6 if element.discrete else 0.05 * (high - low)
    return low - margin, high + margin


def _points(element: ElementDraws, rng: np.random.Generator) -> Floats:
    """Whole numbers are jittered, or they would hide one another."""
    values = element.draws.ravel()
    return values + rng.uniform(-0.25, 0.25, len(values)) if element.discrete else values


@style.styled
def pairs(result: Result, chosen: Sequence[Group]) -> style.Picture:
    elements, note = choose(result, chosen, MAX_ELEMENTS)
    if len(elements) < 2:
        cause = f"a pairs plot needs two numbers or more, and there is only `{elements[0].name}`"
        raise nothing_to_plot(cause, "name some more, or use the kind `posterior`")
    count, rng = len(elements), np.random.default_rng(result.seed)
    figure = style.Picture((3.6 + 1.25 * count, 3 + 0.95 * count), layout="constrained")
    grid = figure.subplots(count, count, squeeze=False)
    longest = 14 + 3 * (MAX_ELEMENTS - count)  # characters in a name
    points = [_points(element, rng) for element in elements]
    thinned = slice(None, None, -(-len(points[0]) // MAX_POINTS))
    divergent = np.flatnonzero(result.statistics.get("diverging", ()))
    for (row, column), axes in np.ndenumerate(grid):
        across, up = elements[column], elements[row]
        if column > row:
            both = np.isfinite(across.draws + up.draws)
            r = np.corrcoef(across.draws[both], up.draws[both])[0, 1] if both.sum() > 2 else np.nan
            if np.isfinite(r):
                text, colour = f"r = {r:z.2f}".replace("-", "−"), style.INK if abs(r) > 0.3 else style.MUTED
                axes.text(0.5, 0.5, text, ha="center", va="center", size=11 + 5 * abs(r), color=colour)
            axes.set_axis_off()
            continue
        low, high = axes.set_xlim(*_limits(across))
        if column == row:
            few = across.discrete and high - low < _BINS
            edges = np.arange(np.ceil(low) - 0.5, high + 0.5) if few else np.linspace(low, high, _BINS + 1)
            axes.stairs(*np.histogram(up.finite, edges), fill=True, color=style.POSTERIOR, alpha=0.55)
            style.without_heights(axes)
        else:
            x, y = points[column], points[row]
            axes.scatter(x[thinned], y[thinned], 5, style.POSTERIOR, alpha=0.2, lw=0, rasterized=True)
            if divergent.size:
                label = f"divergent ({divergent.size:,})"
                diverged = x[divergent], y[divergent]
                axes.scatter(*diverged, 14, style.LIKELIHOOD, lw=0, label=label, rasterized=True)
            axes.set_ylim(*_limits(up))
            axes.yaxis.set_major_locator(MaxNLocator(3, integer=up.discrete))
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=across.discrete))
        axes.tick_params(labelsize=10, labelbottom=row == count - 1, labelleft=column == 0)
        if row == count - 1:
            axes.set_xlabel(caption(across.name, longest), color=style.INK, weight="bold")
        if column == 0:
            axes.set_ylabel(caption(up.name, longest), color=style.INK, weight="bold")
    figure.align_labels()
    style.legend(figure)
    if note:
        style.footnote(figure, note)
    return figure
