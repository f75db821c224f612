"""Real against sampled rows, column by column."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from boltzkit.report.charts import chart
from boltzkit.report.compared import Compared
from boltzkit.report.parts import BLUE, ORANGE, Bars, Picture, Section
from boltzkit.report.subject import Subject
from boltzkit.report.variables import spread

_MOST_PANELS, _N_BINS = 24, 20
_DOMINANT_SHARE = 0.8


def mark_axis(column: Compared, axis: Axis) -> None:
    if column.ticks:
        axis.set_ticks(range(len(column.ticks)), column.ticks)
    elif column.variable.contents == "dates":
        locator = AutoDateLocator(minticks=2, maxticks=5)
        axis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator, show_offset=False))
    else:
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        if 2e4 < np.nanmax(column.real) - np.nanmin(column.real) < 1e15:
            axis.set_major_formatter(EngFormatter(sep=""))


def columns(subject: Subject) -> Section | None:
    if not (shown := list(spread(subject.compared, _MOST_PANELS))):
        return None
    group = subject.largest_group
    text = (
        f"How the values are spread in {group.rows.shape[0]:,} {group.label} (blue) and in {len(shown[0].drawn):,} "
        "samples (orange). Gaps are left out."
    )
    if len(shown) < subject.n_modelled:
        text += f" These are {len(shown)} of the {subject.n_modelled:,} modelled columns."
    return Section("Real against sampled: columns", text, list(map(_panel, shown)), picture_width=240)


def _panel(column: Compared) -> Picture | Bars:
    real, drawn = (places[~np.isnan(places)] for places in column.sides)
    if not column.ticks:
        return chart(column.variable.name, partial(_draw_histograms, column, real, drawn), (3.3, 2.1), font_size=9)
    shares = (np.bincount(places.astype(int), minlength=len(column.ticks)) / len(places) for places in (real, drawn))
    return Bars(column.variable.name, list(zip(column.ticks, *shares, strict=True)))


def _draw_histograms(column: Compared, real: np.ndarray, drawn: np.ndarray, axes: Axes) -> None:
    mark_axis(column, axes.xaxis)
    axes.yaxis.set(major_locator=MaxNLocator(4, steps=[1, 2, 5, 10]), major_formatter=PercentFormatter(1, decimals=0))
    both = np.r_[real, drawn]
    edges = np.linspace(both.min(), both.max(), _N_BINS + 1)
    if (both % 1 == 0).all():  # or the bins would hold unequal numbers of whole values
        width = math.ceil((np.ptp(both) + 1) / _N_BINS)
        edges = both.min() - 0.5 + width * np.arange(np.ptp(both) // width + 2)
    real_shares, drawn_shares = (np.histogram(places, edges)[0] / len(places) for places in (real, drawn))
    axes.stairs(real_shares, edges, fill=True, color=BLUE, alpha=0.55, lw=0)
    axes.stairs(drawn_shares, edges, color=ORANGE, lw=1.6)
    if real_shares.max() > _DOMINANT_SHARE:  # one bar would hide the others
        axes.set_yscale("symlog", linthresh=0.001, linscale=0.3)
        axes.set_yticks([0.001, 0.01, 0.1, 1], ["0.1%", "1%", "10%", "100%"])
