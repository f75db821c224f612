"""Sections for a classifier or a regressor."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from PIL import Image

from boltzkit.estimators.vision.pictures import read_picture
from boltzkit.io.arrays import as_numbers
from boltzkit.io.frames import take_rows
from boltzkit.io.images import as_pictures, brightness, png_grid
from boltzkit.report.charts import chart
from boltzkit.report.parts import BLUE, GREY, Picture, Section, Table, axis_label, natural_order
from boltzkit.report.subject import Subject

_MOST_CLASSES, _MOST_TARGETS, _MOST_MISTAKES = 20, 6, 16
_THUMBNAIL = 96


def error_table(subject: Subject) -> Section | None:
    if not subject.groups:
        return None
    rows = [
        [group.title, name, group.counted, *lines.values()]
        for group in subject.groups
        for name, lines in zip(group.predictions.names, group.predictions.lines(), strict=True)
    ]
    header = ["", "Target", "Rows", *subject.groups[0].predictions.lines()[0]]
    text = f"Rows without a target do not count.{subject.groups[0].caveat}"
    return Section("Results", text, table=Table(header, rows, n_text_columns=2))


def confusion(subject: Subject) -> Section | None:
    if not subject.groups or not (predictions := subject.groups[0].predictions).are_classes:
        return None
    truth, predicted = predictions.truth[:, 0], predictions.predicted[:, 0]
    by_count = pd.Series(np.r_[truth, predicted]).value_counts().index.tolist()
    has_rest = len(by_count) > _MOST_CLASSES
    labels = sorted(by_count[: _MOST_CLASSES - has_rest], key=natural_order)
    ticks = [axis_label(label, 18) for label in labels] + ["(all others)"] * has_rest
    counts = np.zeros((len(ticks), len(ticks)), int)
    np.add.at(counts, tuple(pd.Index(labels).get_indexer(part) for part in (truth, predicted)), 1)  # -1 is the rest

    def draw(axes: Axes) -> None:
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        axes.imshow(shares**0.5, cmap="Blues", vmin=0, vmax=1.1, aspect="auto", interpolation="none")
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.4 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, in_layout=False)
        rotation, side = (40, "right") if len("".join(ticks)) > 30 else (0, "center")
        axes.set_xticks(range(len(ticks)), ticks, rotation=rotation, ha=side, rotation_mode="anchor")
        axes.set_yticks(range(len(ticks)), ticks)
        axes.set(xlabel="Predicted", ylabel="True")

    height, group = min(3.2 + 0.14 * len(ticks), 5.2), subject.groups[0]
    picture = chart(f"{group.title}, by true and predicted class", draw, (5.2, height), 9 if len(ticks) < 12 else 7)
    return Section("Confusion matrix", f"Mistakes lie off the diagonal.{group.caveat}", [picture], is_half_width=True)


def against_truth(subject: Subject) -> Section | None:
    if not subject.groups or (predictions := subject.groups[0].predictions).are_classes:
        return None

    def draw(column: int, axes: Axes) -> None:
        truth, predicted = predictions.truth[:, column], predictions.predicted[:, column]
        if predictions.spreads is not None:
            reach = 2 * predictions.spreads[:, column]
            axes.vlines(truth, predicted - reach, predicted + reach, color=BLUE, alpha=0.2, lw=1, rasterized=True)
        axes.scatter(truth, predicted, s=16 if len(truth) < 300 else 6, color=BLUE, alpha=0.6, lw=0, rasterized=True)
        axes.axline((predicted[0], predicted[0]), slope=1, color=GREY, linewidth=0.8, zorder=0)
        axes.set(xlabel="True", ylabel="Predicted")

    group = subject.groups[0]
    pictures = [chart(name, partial(draw, at)) for at, name in enumerate(predictions.names[:_MOST_TARGETS])]
    text = f"The {group.label}. An exact prediction lies on the line."
    text += " Bars reach two standard deviations each way." * (predictions.spreads is not None) + group.caveat
    return Section("Predicted against true", text, pictures, is_half_width=len(pictures) == 1)


def mistakes(subject: Subject) -> Section | None:
    if not subject.groups or not (predictions := subject.groups[0].predictions).are_classes:
        return None
    group, wrong = subject.groups[0], np.flatnonzero(predictions.losses)
    if not len(shown := wrong[:_MOST_MISTAKES]):
        return None
    rows = take_rows(group.rows, shown)
    if rows.ndim == 1:
        tiles = np.array([_thumbnail(path) for path in rows])
    elif subject.image_shape:
        values = as_numbers(rows)
        tiles = brightness(as_pictures(values, subject.image_shape), values)
    else:
        return None
    pictures = [
        Picture.of(f"{axis_label(truth)} as {axis_label(predicted)}", png_grid(tile[None]))
        for tile, truth, predicted in zip(
            tiles, predictions.truth[shown, 0], predictions.predicted[shown, 0], strict=True
        )
    ]
    text = (
        f"{len(shown)} of the {len(wrong):,} {group.label} that it got wrong, each with the true and the given class."
    )
    return Section("Mistakes", text, pictures, picture_width=110)


def _thumbnail(path: str) -> np.ndarray:
    pixels = read_picture(path)
    picture = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).convert("RGB")
    return np.asarray(picture.resize((_THUMBNAIL, _THUMBNAIL))) / 255
