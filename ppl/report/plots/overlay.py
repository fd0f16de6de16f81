"""Prior, likelihood and posterior, overlaid."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ppl.report.plots import style
from ppl.report.plots.curves import Curves, curves
from ppl.report.plots.elements import Group, caption, choose
from ppl.results.result import Result

MAX_PANELS = 12
_LONGEST_FORMULA = 48
_LIKELIHOOD = "likelihood (scaled)"


@style.styled
def overlay(result: Result, chosen: Sequence[Group]) -> style.Picture:
    elements, note = choose(result, chosen, MAX_PANELS)
    figure, panels = style.panels(len(elements))
    for element, axes in zip(elements, panels):
        found = curves(result, element)
        (_bars if found.discrete else _lines)(axes, found)
        if found.discrete and element.texts:
            names = [caption(str(text), 14) for text in element.texts]
            axes.set_xticks(range(1, len(names) + 1), names, rotation=90 if len("".join(names)) > 24 else 0)
        title = caption(element.name, 28)
        marginal = result.marginal(element.value) if len(elements) <= 2 else None
        if marginal and (formula := marginal.texts()[0]) and len(title + formula) <= _LONGEST_FORMULA:
            title += f" | data ~ {formula}" if result.plan.graph.evidence_terms else f" ~ {formula}"
        axes.set_title(title)
    style.legend(figure)
    if note:
        style.footnote(figure, note)
    return figure


def _prior_label(found: Curves) -> str:
    return "improper prior (scaled)" if found.improper else "prior"


def _lines(axes: Axes, found: Curves) -> None:
    x, top = found.x, found.posterior.max()
    if found.prior is not None:
        dashes = ":" if found.improper else "-"
        axes.plot(x, found.prior, color=style.PRIOR, ls=dashes, label=_prior_label(found), zorder=2.5)
        axes.fill_between(x, found.prior, color=style.PRIOR, alpha=0.12, lw=0)
    if found.likelihood is not None:
        axes.plot(x, found.likelihood, color=style.LIKELIHOOD, ls=(0, (4, 2)), label=_LIKELIHOOD, zorder=3)
    axes.plot(x, found.posterior, color=style.POSTERIOR, lw=2.6, label="posterior")
    axes.fill_between(x, found.posterior, color=style.POSTERIOR, alpha=0.18, lw=0)
    # A spike in another curve must not flatten the posterior.
    others = [np.nanmax(own, initial=0) for own in (found.prior, found.likelihood) if own is not None]
    top = min(max([top, *others]), 2 * top)
    for place, (before, after) in found.atoms.items():
        # A point mass has no height on this scale, so it is an arrow with its probability beside it.
        arrow = {"arrowstyle": "-|>", "color": style.POSTERIOR}
        axes.annotate("", (place, top), (place, 0), arrowprops=arrow)
        change = f"{after:.2f}" if before is None else f"{before:.2f} → {after:.2f}"
        axes.annotate(f"mass {change}", (place, top), (5, -9), textcoords="offset points", fontsize="small")
    half = (x[1] - x[0]) / 2
    axes.set(xlim=(x[0] - half, x[-1] + half), ylim=(-0.015 * top, 1.06 * top))
    style.without_heights(axes)


def _bars(axes: Axes, found: Curves) -> None:
    every = [
        (found.prior, style.PRIOR, _prior_label(found)),
        (found.likelihood, style.LIKELIHOOD, _LIKELIHOOD),
        (found.posterior, style.POSTERIOR, "posterior"),
    ]
    series = [(heights, colour, label) for heights, colour, label in every if heights is not None]
    room = 0.8 * np.diff(found.x).min(initial=max(np.ptp(found.x), 1))
    width = room / len(series)
    for place, (heights, colour, label) in enumerate(series):
        axes.bar(found.x + (place + 0.5) * width - room / 2, heights, width, color=colour, label=label)
    axes.set_xlim(found.x[0] - room, found.x[-1] + room)
    if len(found.x) <= 8:
        axes.set_xticks(found.x)
    else:
        ticks = MaxNLocator("auto", integer=not (found.x % 1).any(), steps=[1, 2, 5, 10])
        axes.xaxis.set_major_locator(ticks)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
