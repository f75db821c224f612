"""Sections that show weights as matrices."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from boltzkit.estimators.anatomy import edge_couplings, encoding_of
from boltzkit.io.model_columns import is_binary
from boltzkit.report.charts import figure_of
from boltzkit.report.layers import input_names, layer_weights
from boltzkit.report.parts import Picture, Section, axis_label
from boltzkit.report.subject import Subject
from boltzkit.report.variables import spread

_MOST_UNITS, _MOST_LABELS = 64, 60
_MOST_CELLS_ALONG = 1024  # a chart has no more pixels


def weight_map(subject: Subject) -> Section | None:
    if not (layers := layer_weights(subject.model)) or not len(weights := layers[0]):
        return None
    strongest = weights[np.argsort(-np.linalg.norm(weights, axis=1))[:_MOST_UNITS]].T
    labels = input_names(subject.model)
    caption = (
        f"The {_MOST_UNITS} strongest of {len(weights):,}" if len(weights) > _MOST_UNITS else f"All {len(weights)}"
    )
    caption += " units of layer 1" if layers[1:] else " units"
    if len(labels) > _MOST_LABELS and hasattr(subject.model, "feature_names_in_"):
        caption += f", and the {_MOST_LABELS} of {len(labels):,} inputs with the largest weights"
        chosen = np.sort(np.argsort(-np.linalg.norm(strongest, axis=1))[:_MOST_LABELS])
        strongest, labels = strongest[chosen], [labels[slot] for slot in chosen]
    text = "Red weights excite a unit, and blue ones inhibit it."
    if not is_binary(subject.model) and encoding_of(subject.model):
        text += " A column can have several inputs: one for each of its levels, its rescaled value, and that squared."
    pictures = [_heat_map(caption, strongest, labels, "Unit")]
    for level, above in enumerate(layers[1:], 2):
        is_cut = max(above.shape) > _MOST_UNITS
        caption = f"Layer {level}" + f", up to its first {_MOST_UNITS} units and inputs" * is_cut
        corner = above[:_MOST_UNITS, :_MOST_UNITS]
        pictures.append(_heat_map(caption, corner, [], f"Unit of layer {level - 1}", f"Layer {level}"))
    return Section("Filters", text, pictures, picture_width=700)


def coupling_map(subject: Subject) -> Section | None:
    model = subject.model
    if not hasattr(type(model), "couplings_"):  # not used itself: a large, sparse graph's would not fit into memory
        return None
    n_units, edges, names = len(model.biases_), model.edges_, subject.column_names
    side = min(n_units, _MOST_CELLS_ALONG)
    corner, is_inside = np.zeros((side, side)), (edges < side).all(1)
    corner[*edges[is_inside].T] = edge_couplings(model)[is_inside]
    which = "units" if side == n_units else f"the first {side:,} of {n_units:,} units"
    labels = names + [f"hidden {unit}" for unit in range(n_units - len(names))]
    picture = _heat_map(f"The coupling of each pair of {which}", corner + corner.T, labels, "Unit")
    return Section("Couplings", "Red pairs tend to be on together, and blue ones to differ.", [picture])


def _heat_map(caption: str, values: np.ndarray, labels: list[str], across: str, up: str = "Visible unit") -> Picture:
    """The file holds one pixel for each cell, which the browser enlarges."""
    shown, (n_rows, n_columns) = spread(values, _MOST_CELLS_ALONG), values.shape
    limit = float(np.quantile(np.abs(shown[shown != 0]), 0.995)) if shown.any() else 1.0
    look: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit, "aspect": "auto", "interpolation": "none"}

    def draw(figure: Figure) -> None:
        axes, key = figure.subplots(1, 2, width_ratios=[50, 1])
        axes.imshow(shown, extent=(-0.5, n_columns - 0.5, n_rows - 0.5, -0.5), **look)
        axes.set(xlabel=across)
        axes.locator_params(integer=True, min_n_ticks=1)
        if 0 < len(labels) <= _MOST_LABELS:
            axes.set_yticks(range(len(labels)), [axis_label(label, 36) for label in labels], fontsize=8)
        else:
            axes.set(ylabel=up)
        # Matplotlib's own colour bar is painted on a canvas of the whole figure's size.
        key.imshow(np.linspace(limit, -limit, 256)[:, None], extent=(0, 1, -limit, limit), **look)
        key.set(xticks=[], ylabel="Weight")
        key.yaxis.set(ticks_position="right", label_position="right")
        key.spines[:].set_visible(True)

    return figure_of(caption, draw, (10.4, 1.4 + (0.15 if labels else 0.04) * min(n_rows, _MOST_LABELS)), 10)
