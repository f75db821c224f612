"""The report's sections for tables."""

import base64
import html
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats.contingency import association

import boltzkit as bk
from boltzkit.report import charts, comparison, gaps, pairs
from boltzkit.report.page import build_page
from boltzkit.report.subject import Subject

RANDOM = np.random.default_rng(0)
GROUPS = RANDOM.integers(3, size=200)
LABELS = ["<b>bold</b>", r"$\broken{$", "=1+1"]
TABLE = pd.DataFrame(
    {
        "noise": RANDOM.normal(size=200),
        "plan": np.array(LABELS)[GROUPS],
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(100 * GROUPS + RANDOM.integers(90, size=200), "D"),
        "paid": RANDOM.random(200) < 0.8,
        "town": pd.Series(RANDOM.integers(15, size=200)).map("town {}".format).mask(np.arange(200) % 4 == 0),
        "refund": np.where(RANDOM.random(200) < 0.9, 0, RANDOM.integers(1, 5000, size=200)),
        "<i>note": [f"text {row}" for row in range(200)],
    }
)


@pytest.fixture(scope="module")
def subject():
    model = bk.RBM(2, n_iter=3, column_types={"<i>note": "ignore"}, validation_fraction=0.25, random_state=0)
    return Subject.after_fit(model.fit(TABLE), "table", TABLE)


def test_the_page_of_a_mixed_table(subject):
    page = build_page(subject).html
    assert not re.search("<b>|<i>", page)
    cells = [html.unescape(cell) for cell in re.findall("<td.*?>(.*?)</td>", page)]
    assert cells[cells.index("<i>note") + 1] == "ignored"
    assert cells[cells.index("day") :][:3] == ["day", "continuous", "dates"]
    assert "log-density" in page
    charts = [ElementTree.fromstring(base64.b64decode(source)) for source in re.findall('base64,(.*?)"', page)]
    texts = {text for chart in charts for text in chart.itertext()}
    assert {*LABELS, *subject.model.slot_names_[:3]} <= texts
    assert {*LABELS, "(all others)", "True"} <= set(map(html.unescape, re.findall("<span>([^<]*)</span><div>", page)))
    assert "independent columns" in texts  # the learning curve is in the same units


def test_the_most_dependent_pair_comes_first_whatever_its_types(subject):
    assert pairs.pairs(subject).pictures[0].caption == "plan against day"


def test_bars_give_each_label_s_share_of_the_known_values(subject):
    town = next(panel for panel in comparison.columns(subject).pictures if panel.caption == "town")
    *named, rest = town.rows
    for side, rows in enumerate((subject.largest_group.rows, subject.samples), 1):
        shares = rows.town.value_counts(normalize=True)
        assert [row[side] for row in named] == pytest.approx([shares.get(row[0], 0) for row in named])
        assert rest[side] == pytest.approx(1 - sum(row[side] for row in named))
    commonest = subject.largest_group.rows.town.value_counts(normalize=True)[:9]
    assert [row[1] for row in named] == pytest.approx(commonest.tolist())


def test_no_text_of_a_chart_is_cut_off(subject, monkeypatch):
    def check(figure, *_, **__):
        drawn, whole = figure.get_tightbbox(), figure.bbox_inches
        assert (drawn.min >= whole.min).all()
        assert (drawn.max <= whole.max).all()

    monkeypatch.setattr(Figure, "savefig", check)
    pairs.pairs(subject)
    for top in (3.5, 4, 4.2):  # around the ranges at which the ticks gain a digit
        charts.chart("", lambda axes, top=top: axes.set(ylim=(-top, 0), xlabel="x", ylabel="y"))


def dependence(first, second):
    return pairs.dependences(np.column_stack([first, second]))[0, 1]


def test_dependence_is_cramer_s_v_without_chance_or_gaps():
    counts = np.array([[4000, 1000, 500], [1000, 3000, 2000]])
    first, second = (indices.ravel().repeat(counts.ravel()) for indices in np.indices(counts.shape))
    assert dependence(first, second) == pytest.approx(association(counts), abs=1e-3)
    assert dependence(np.r_[first, [-1] * 9000], np.r_[first, [0] * 9000]) == pytest.approx(1)
    assert dependence(*np.random.default_rng(0).integers(6, size=(2, 60))) < 0.15
    assert dependence(first, 0 * second) == 0


def test_each_known_held_out_cell_is_hidden_once_and_compared_with_the_training_rows(subject, monkeypatch):
    constants = {"noise": 1.0, "plan": "=1+1", "day": pd.Timestamp("2024-03-01"), "paid": False}
    monkeypatch.setattr(subject.model, "impute", lambda rows: rows.fillna(constants | {"town": "x", "refund": 0}))
    errors = {one.variable.name: one for one in gaps.measure_errors(subject)}
    held_out, training = TABLE.iloc[subject.model.held_out_rows_], TABLE.drop(subject.model.held_out_rows_)
    assert {name: one.n_cells for name, one in errors.items()} == held_out.iloc[:, :6].count().to_dict()
    assert errors["noise"].model == pytest.approx(np.sqrt(((held_out.noise - 1) ** 2).mean()))
    assert errors["noise"].baseline == pytest.approx(np.sqrt(((held_out.noise - training.noise.mean()) ** 2).mean()))
    assert errors["day"].model == pytest.approx(np.sqrt(((held_out.day - constants["day"]).dt.days ** 2).mean()))
    assert errors["plan"].model == pytest.approx((held_out.plan != "=1+1").mean())
    assert (errors["paid"].model, errors["paid"].baseline) == pytest.approx(
        (held_out.paid.mean(), (~held_out.paid).mean())
    )


def test_rows_that_may_have_been_trained_on_are_called_so(subject):
    assert "trained on" not in gaps.imputation_table(subject).text
    assert "may have been trained on" in gaps.imputation_table(Subject.from_files(subject.model, "", {"a": TABLE})).text
