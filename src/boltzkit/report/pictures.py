"""Sections for rows that are pictures."""

from itertools import accumulate

import numpy as np
import pandas as pd
from matplotlib import colormaps

from boltzkit.io.arrays import as_numbers
from boltzkit.io.images import as_pictures, brightness, png_grid
from boltzkit.report.layers import first_convolution, layer_weights
from boltzkit.report.parts import Picture, Section
from boltzkit.report.subject import N_PICTURES, Subject
from boltzkit.report.variables import spread

_N_SHOWN, _PER_ROW, _N_WIDE = 64, 8, 16
_HIDDEN_COLOUR = (0.16, 0.36, 0.66)


def samples(subject: Subject) -> Section | None:
    if subject.generator is None:
        return None
    sets = {f"Drawn from {subject.sampler_name}": as_numbers(subject.samples)}
    for group in subject.groups[:1]:
        sets[f"Real: {group.label}"] = as_numbers(group.rows[:N_PICTURES])
    reference = np.concatenate(list(sets.values()))
    pictures = [
        Picture.of(caption, png_grid(brightness(as_pictures(rows, subject.image_shape), reference), _PER_ROW))
        for caption, rows in sets.items()
    ]
    return Section(
        "Samples", f"Draws from the equilibrium of {subject.sampler_name}, as they came: none was picked.", pictures
    )


def completions(subject: Subject) -> Section | None:
    if not subject.groups:
        return None
    group, shape = subject.groups[0], subject.image_shape
    originals = as_numbers(group.rows[:_N_WIDE]).astype(np.float64)
    positions = as_pictures(np.arange(originals.shape[1])[None], shape)[0].astype(int)
    halves = originals.copy()
    halves[:, positions[len(positions) // 2 :].ravel()] = np.nan
    names = getattr(subject.model, "feature_names_in_", None)
    completed = as_numbers(subject.model.impute(halves if names is None else pd.DataFrame(halves, columns=names)))
    tiles = brightness(as_pictures(np.concatenate([halves, completed, originals]), shape), originals)
    grid = png_grid(np.where(np.isnan(tiles), _HIDDEN_COLOUR, tiles), len(originals))
    text = f"The model fills in the lower half of {group.label}, with its best guess for each pixel."
    return Section("Completions", text, [Picture.of("From the top: given, completed, original", grid)])


def filters(subject: Subject) -> Section | None:
    layers, n_pixels = layer_weights(subject.model), int(np.prod(subject.image_shape))
    if not layers or not len(layers[0]) or layers[0].shape[1] != n_pixels:
        return None
    pictures = []
    for level, weights in enumerate(accumulate(layers, lambda below, above: above @ below), 1):
        chosen = _of_all_strengths(weights, _N_SHOWN if level == 1 else _N_SHOWN // 2)
        caption = f"Layer {level}: " * (len(layers) > 1)
        caption += f"{len(chosen)} of {len(weights):,} units, from the strongest to the weakest"
        pictures.append(Picture.of(caption, _signed_grid(as_pictures(chosen, subject.image_shape).mean(3))))
    text = "What each unit responds to: red pixels excite it and blue ones inhibit it. Each has its own scale."
    if len(layers) > 1:
        text += (
            " A higher unit is shown as the sum of the filters below it, by its weights, which is only a rough view."
        )
    return Section("Filters", text, pictures, picture_width=700)


def convolution_filters(subject: Subject) -> Section | None:
    if (weights := first_convolution(subject.model)) is None:
        return None
    chosen = _of_all_strengths(weights, _N_SHOWN)
    caption = f"{len(chosen)} of the first layer's {len(weights):,} filters, from the strongest to the weakest"
    text = "Red pixels excite a filter and blue ones inhibit it. Each has its own scale, and colours are averaged."
    return Section("Filters", text, [Picture.of(caption, _signed_grid(chosen.mean(1)))])


def _of_all_strengths(weights: np.ndarray, most: int) -> np.ndarray:
    """The strongest alone would hide units that learned nothing."""
    return weights[spread(np.argsort(-np.linalg.norm(weights.reshape(len(weights), -1), axis=1)), most)]


def _signed_grid(tiles: np.ndarray) -> bytes:
    tiles = tiles / (np.abs(tiles).max((1, 2), keepdims=True) + 1e-12)
    return png_grid(colormaps["RdBu_r"](0.5 + tiles / 2)[..., :3], _N_WIDE)
