"""How well the chains mixed: traces, ranks and autocorrelation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ppl.ir.expr import Floats
from ppl.report.cells import row_cells
from ppl.report.plots import style
from ppl.report.plots.elements import ElementDraws, Group, caption, choose
from ppl.results import stationarity
from ppl.results.diagnostics import summarise_draws
from ppl.results.result import Result

MAX_PANELS = 12
MAX_POINTS = 4000  # of one chain in a trace
MAX_LAGS = 30
_RANK_BINS = 20


def _start(
    result: Result, chosen: Sequence[Group], x_label: str, figure_name: str
) -> tuple[style.Picture, list[tuple[ElementDraws, Axes]]]:
    """A titled panel for each element, with one of its diagnostics in the corner."""
    elements, note = choose(result, chosen, MAX_PANELS)
    figure, panels = style.panels(len(elements), height=2.3)
    for element, axes in zip(elements, panels):
        axes.set_title(caption(element.name, 18))
        if result.plan.sampled and result.log_weights is None:
            cells = row_cells(summarise_draws([element.name], element.draws[..., None], 0.95, False, None), 0)
            text = cells[{"R-hat": "r_hat", "ESS": "ess_bulk"}[figure_name]]
            corner = f"{figure_name} {text}" if text else ""
            axes.set_title(corner, loc="right", size=11, weight="normal", color=style.MUTED)
    style.footnote(figure, x_label)
    if not result.plan.sampled:
        style.footnote(figure, "The draws are independent: no Markov chain was run.")
    elif result.log_weights is not None:
        style.footnote(figure, "The draws are resampled by weight: no Markov chain was run.")
    style.footnote(figure, note)
    return figure, list(zip(elements, panels))


def _by_chain(rows: Floats) -> Iterator[tuple[Floats, str, str | None]]:
    """Each row with its colour, and its label if the colours are enough to tell the chains apart."""
    for chain, row in enumerate(rows):
        label = f"chain {chain + 1}" if 1 < len(rows) <= len(style.CHAINS) else None
        yield row, style.CHAINS[chain % len(style.CHAINS)], label


@style.styled
def trace(result: Result, chosen: Sequence[Group]) -> style.Picture:
    figure, panels = _start(result, chosen, "Draws in the order made.", "R-hat")
    for element, axes in panels:
        length = element.draws.shape[1]
        kept = np.arange(0, length, -(-length // MAX_POINTS))
        for row, colour, label in _by_chain(element.draws):
            axes.plot(kept + 1, row[kept], color=colour, label=label, lw=0.5, alpha=0.7, rasterized=True)
        axes.set_xlim(0, length)
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=element.discrete))
    style.legend(figure)
    return figure


def rank_shares(draws: Floats, bins: int, rng: np.random.Generator) -> Floats:
    """For each chain, its count in each band of the pooled ranks, over the count expected. Ties fall at random."""
    ranks = np.lexsort((rng.random(draws.size), draws.ravel())).argsort()
    bands = (ranks * bins // draws.size).reshape(draws.shape)
    counts = np.array([np.bincount(row, minlength=bins) for row in bands])
    return np.asarray(counts / counts.mean(axis=0))


@style.styled
def rank(result: Result, chosen: Sequence[Group]) -> style.Picture:
    figure, panels = _start(result, chosen, "Rank among all draws. Chains that agree are level.", "R-hat")
    for element, axes in panels:
        draws = element.draws
        # A lone chain is level whatever it does, so compare its halves.
        if len(draws) == 1 and draws.size > 1:
            draws = draws[:, : draws.size // 2 * 2].reshape(2, -1)
        bins = min(_RANK_BINS, draws.size)
        shares = rank_shares(draws, bins, np.random.default_rng(result.seed))
        room = max(1.6, 1.1 * shares.max())
        floors = -room * np.arange(len(shares))
        for floor, (row, colour, _) in zip(floors, _by_chain(shares)):
            edges = np.linspace(0, draws.size, bins + 1)
            axes.stairs(floor + row, edges, baseline=floor, fill=True, color=colour, alpha=0.75)
            axes.axhline(floor + 1, color=style.INK, lw=0.7, ls=(0, (4, 3)))
        word = "chain" if len(draws) == len(element.draws) else "half"
        named = np.arange(0, len(floors), -(-len(floors) // 8))
        axes.set_yticks(floors[named] + 0.5, [f"{word} {chain + 1}" for chain in named])
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        axes.set(xlim=(0, draws.size), ylim=(floors[-1], room))
    return figure


@style.styled
def autocorrelation(result: Result, chosen: Sequence[Group]) -> style.Picture:
    figure, panels = _start(result, chosen, "Autocorrelation by lag.", "ESS")
    for element, axes in panels:
        length = element.draws.shape[1]
        found = stationarity.autocorrelation(element.draws, min(MAX_LAGS, length - 1))
        noise = 1.96 / np.sqrt(length)
        axes.axhspan(-noise, noise, color=style.FAINT, lw=0, label="noise (95%)")
        for row, colour, label in _by_chain(found):
            axes.plot(row, color=colour, label=label, lw=1.4)
        axes.set(xlim=(0, MAX_LAGS), ylim=(np.nanmin(found, initial=-0.1) - 0.05, 1.02))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 5, 10]))
    style.legend(figure)
    return figure
