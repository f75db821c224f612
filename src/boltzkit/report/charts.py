"""Matplotlib's charts as pictures for the page."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.ticker import AutoLocator

from boltzkit.report.parts import GREY, Picture

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a column may be called "$ per $"
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "boltzkit",
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titley": 1.0,  # or each drawing would measure the axes to place a title
    "legend.frameon": False,
}


def chart(
    caption: str, draw: Callable[[Axes], object], size: tuple[float, float] = (5.2, 3.2), font_size: float = 10
) -> Picture:
    return figure_of(caption, lambda figure: draw(figure.subplots()), size, font_size)


def figure_of(caption: str, draw: Callable[[Figure], object], size: tuple[float, float], font_size: float) -> Picture:
    """The user's own Matplotlib settings play no part."""
    content = io.BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE | {"font.size": font_size})
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(figure := FigureCanvasSVG(Figure(size, dpi=72)).figure)
        _settle_ticks(figure)
        # Once. A figure that owns a layout engine is drawn twice, and the constrained one measures all text twice more.
        TightLayoutEngine(pad=0.5).execute(figure)
        figure.savefig(content, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return Picture.of(caption, content.getvalue(), "image/svg+xml")


def _settle_ticks(figure: Figure) -> None:
    """Their number would follow the size that the layout gives the axes, and new labels may not fit its margins."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(locator := axis.get_major_locator(), AutoLocator):
            locator.set_params(nbins=min(max(axis.get_tick_space(), 1), 9))
