"""Data beside their replicates, and the ranks of a calibration."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ppl.errors import printable
from ppl.ir.expr import Floats
from ppl.report.plots import style
from ppl.workflow.criticise.calibrate import MAX_RANK, Calibration
from ppl.workflow.criticise.checks import Replicates, Replication, Statistic

_CURVES = 40
MAX_BARS = 25
MAX_PANELS = 15
_RANK_BINS = 10


def _counts(axes: Axes, own: Replicates, values: Floats) -> None:
    """How often each value occurs, with the range of that in the replicates."""
    replicated = np.array([(own.draws == value).sum(axis=1) for value in values])
    low, middle, high = np.quantile(replicated, [0.025, 0.5, 0.975], axis=1)
    frequencies = (own.observed[:, None] == values).sum(axis=0)
    axes.bar(values, frequencies, color=style.FAINT, ec=style.INK, label="data")
    spread, label = [middle - low, high - middle], "replicated, with 95% range"
    axes.errorbar(values, middle, spread, fmt="o", ms=4, color=style.POSTERIOR, label=label)
    axes.set_ylabel("count")
    if own.texts:
        axes.set_xticks(values, [printable(str(own.texts[int(value) - 1]))[:12] for value in values])
    else:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))


def _distributions(axes: Axes, own: Replicates) -> None:
    """Cumulative shares need no bins and no bandwidth."""
    levels = np.linspace(0, 1, min(len(own.observed), 400) + 1)

    def curve(values: Floats) -> Floats:
        return np.asarray(np.quantile(values, levels, method="inverted_cdf"))

    for row in own.draws[np.linspace(0, len(own.draws) - 1, _CURVES).astype(int)]:
        steps = curve(row)
        axes.step(steps, levels, where="post", color=style.POSTERIOR, alpha=0.2, lw=1, label="replicated")
    axes.step(curve(own.observed), levels, where="post", color=style.INK, label="data")
    room = np.ptp(own.observed) or np.inf  # a wild replicate must not squeeze the data out of sight
    left, right = axes.get_xlim()
    axes.set_xlim(max(left, own.observed.min() - room), min(right, own.observed.max() + room))
    axes.set_ylabel("share at or below")


def _statistic(axes: Axes, own: Statistic) -> None:
    varies = np.nanmax(own.observed) > np.nanmin(own.observed)
    values = own.replicated - own.observed if varies else own.replicated
    mark = 0.0 if varies else float(own.observed[0])
    values = values[np.isfinite(values)]
    if len(values):
        low, high = np.quantile(values, [0.002, 0.998], method="inverted_cdf")
        distinct = np.unique(values[(values >= low) & (values <= high)])
        # Bins a whole number of steps wide keep a lattice of values from looking ragged.
        step = np.diff(distinct).min(initial=max(high - low, 1e-9 * abs(high))) or 1.0
        width = step * np.ceil(max((high - low) / step, 1) / 30)
        edges = low - step / 2 + width * np.arange(int((high - low + step / 2) / width) + 2)
        axes.hist(values, edges.tolist(), color=style.POSTERIOR, alpha=0.45, label="replicated")
    axes.axvline(mark, color=style.INK, label="data")
    axes.set_title(printable(own.name)[:28], color=style.LIKELIHOOD if own.extreme else style.INK)
    axes.set_xlabel("replicated less observed; " * bool(varies) + f"p = {own.p_value:.3f}")
    style.without_heights(axes)


@style.styled
def checks(criticism: Replication) -> style.Picture:
    whole = [own for own in criticism.replicates if len(own.observed) > 1 or own.texts][: MAX_PANELS // 3]
    statistics = criticism.statistics[len(whole) - MAX_PANELS :]
    figure, panels = style.panels(len(whole) + len(statistics))
    for axes, own in zip(panels, whole):
        shown = np.concatenate([own.observed, own.draws[:_CURVES].ravel()])
        low, high = np.nanquantile(shown, [0.001, 0.999])
        low, high = np.floor(min(low, own.observed.min())), np.ceil(max(high, own.observed.max()))
        if own.integer and high - low < MAX_BARS:
            _counts(axes, own, np.arange(low, high + 1))
        else:
            _distributions(axes, own)
        axes.set_title(printable(own.name))
    for axes, statistic in zip(panels[len(whole) :], statistics):
        _statistic(axes, statistic)
    style.legend(figure)
    return figure


@style.styled
def ranks(calibration: Calibration) -> style.Picture:
    """If there are too many quantities, the least uniform are shown."""
    from scipy import stats

    worst = sorted(own.p_value for own in calibration.quantities)[:MAX_PANELS][-1]
    shown = [own for own in calibration.quantities if own.p_value <= worst][:MAX_PANELS]
    figure, panels = style.panels(len(shown), height=2.0)
    for axes, own in zip(panels, shown):
        low, high = stats.binom.interval(0.99, len(own.ranks), 1 / _RANK_BINS)
        axes.axhspan(low, high, color=style.FAINT, label="99% range of one bar, if uniform")
        colour = style.LIKELIHOOD if own.fault else style.POSTERIOR
        axes.hist(own.ranks, _RANK_BINS, range=(0, MAX_RANK + 1), color=colour, alpha=0.8, rwidth=0.9)
        axes.set_title(printable(own.name)[:28])
        axes.set_xlabel(own.fault or "")
        style.without_heights(axes)
    style.legend(figure)
    style.footnote(figure, f"The rank of the true value among {MAX_RANK} posterior draws.")
    return figure
