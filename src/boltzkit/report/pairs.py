"""Real against sampled rows, for the pairs of columns that depend most on each other."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from boltzkit.report.charts import chart, figure_of
from boltzkit.report.compared import Compared
from boltzkit.report.comparison import mark_axis
from boltzkit.report.parts import BLUE, GREY, ORANGE, Picture, Section, axis_label
from boltzkit.report.subject import Subject

_MOST_PAIRS, _N_BANDS = 6, 6


def dependences(bands: np.ndarray) -> np.ndarray:
    """Cramér's V of each pair of columns, less what chance alone gives (Bergsma's correction). From 0 to 1.

    ``bands`` is (rows, columns) of small whole numbers, with -1 for a gap.
    """
    n_columns, size = bands.shape[1], max(bands.max(), 0) + 1
    flags = (bands[..., None] == np.arange(size)).reshape(len(bands), -1).astype(np.float32)
    counts = (flags.T @ flags).reshape(n_columns, size, n_columns, size).swapaxes(1, 2).astype(np.float64)
    firsts, seconds, n_rows = counts.sum(3, keepdims=True), counts.sum(2, keepdims=True), counts.sum((2, 3))
    freedoms = np.array([np.count_nonzero(totals, (2, 3)) - 1 for totals in (firsts, seconds)])
    is_defined, others = (freedoms.min(0) > 0) & (n_rows > freedoms.max(0) + 1), np.maximum(n_rows - 1, 1)
    excess = (counts**2 / np.maximum(firsts * seconds, 1)).sum((2, 3)) - 1 - freedoms.prod(0) / others
    return np.sqrt(excess.clip(0) / np.where(is_defined, (freedoms - freedoms**2 / others).min(0), np.inf))


def _bands(column: Compared) -> list[np.ndarray]:
    cuts = np.arange(1, _N_BANDS) / _N_BANDS
    edges = np.arange(len(column.ticks)) if column.ticks else np.unique(np.nanquantile(column.real, cuts))
    return [np.where(np.isnan(places), -1, np.searchsorted(edges, places)) for places in column.sides]


def pairs(subject: Subject) -> Section | None:
    if len(columns := subject.compared) < 2:
        return None
    firsts, seconds = np.triu_indices(len(columns), 1)
    sides = zip(*map(_bands, columns), strict=True)
    real, drawn = (dependences(np.column_stack(side))[firsts, seconds] for side in sides)
    chosen = _strongest(firsts, seconds, real)
    pictures = [_pair(columns[firsts[at]], columns[seconds[at]], real[at], drawn[at]) for at in chosen]
    if len(real) > len(pictures):
        pictures.append(_agreement(f"The dependence of all {len(real):,} pairs: best on the diagonal", real, drawn))
    text = (
        f"The columns that depend most on each other in the {subject.largest_group.label}. Dependence is Cramér's V, "
        "from 0 for none to 1. Points on labels and on a few values are scattered a little, to show their number."
    )
    return Section("Real against sampled: pairs", text, pictures, picture_width=400)


def _strongest(firsts: np.ndarray, seconds: np.ndarray, strengths: np.ndarray) -> list[int]:
    """No column appears more than twice, or one that goes with everything would fill the page."""
    chosen: list[int] = []
    uses: Counter[int] = Counter()
    for at in np.argsort(-strengths, kind="stable"):
        if len(chosen) < _MOST_PAIRS and uses[firsts[at]] < 2 and uses[seconds[at]] < 2:
            chosen.append(at)
            uses.update((firsts[at], seconds[at]))
    return chosen


def _pair(first: Compared, second: Compared, *strengths: float) -> Picture:
    # Labels read better up the side.
    across, up = sorted((first, second), key=lambda column: len("".join(column.ticks)))
    n_points, random = min(len(up.real), len(up.drawn)), np.random.default_rng(0)

    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, 2, sharex=True, sharey=True)
        for side, (axes, title, colour) in enumerate(zip(panels, ("Real", "Sampled"), (BLUE, ORANGE), strict=True)):
            x, y = (
                column.sides[side][:n_points] + bool(column.ticks) * random.uniform(-0.3, 0.3, n_points)
                for column in (across, up)
            )
            axes.scatter(x, y, s=9 if n_points < 500 else 5, color=colour, alpha=0.5, lw=0, rasterized=True)
            axes.set_title(f"{title}: {strengths[side]:.2f}", color=colour, fontsize=10)
            axes.set_xlabel(axis_label(across.variable.name))
            mark_axis(across, axes.xaxis)
            if len("".join(across.ticks)) > 20:
                axes.set_xticks(range(len(across.ticks)), across.ticks, rotation=40, ha="right", rotation_mode="anchor")
        mark_axis(up, panels[0].yaxis)
        panels[0].set(ylabel=axis_label(up.variable.name))
        panels[0].yaxis.set_inverted(up.variable.is_label)

    return figure_of(f"{up.variable.name} against {across.variable.name}", draw, (5.2, 2.9), font_size=8.5)


def _agreement(caption: str, real: np.ndarray, drawn: np.ndarray) -> Picture:
    def draw(axes: Axes) -> None:
        axes.scatter(
            real, drawn, s=22 if len(real) < 100 else 8, color=BLUE, alpha=0.6, lw=0, rasterized=len(real) > 300
        )
        ends = min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1])
        axes.plot(ends, ends, color=GREY, linewidth=0.8, zorder=0)
        axes.set(xlabel="Real", ylabel="Sampled", xlim=ends, ylim=ends)

    return chart(caption, draw, (5.2, 2.9), font_size=8.5)
