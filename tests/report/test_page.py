"""The report: which rows it calls what, its verdicts, and the page."""

import base64
import re
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import boltzkit as bk
from boltzkit.report import heat_maps, pictures, verdicts
from boltzkit.report.likelihood import Likelihood
from boltzkit.report.page import build_page
from boltzkit.report.subject import Role, Subject

NOISE = np.resize([-1.0, 1.0], 200)


class Stub:
    """A model that gives each row the score written in it. The first 200 rows are held out."""

    held_out_rows_ = np.arange(200)
    n_features_in_ = 1

    def __init__(self, curve=(), sweeps_to_forget=1):
        self.history_ = [{"train": -10.0, "held_out": value} for value in curve]
        self.mixing = lambda: SimpleNamespace(sweeps=[2048], correlations=[0.5], sweeps_to_forget=sweeps_to_forget)

    def score_samples(self, rows):
        return rows[:, 0]

    def independent_score_samples(self, rows):
        return np.full(len(rows), -20.0)

    def log_partition(self):
        return SimpleNamespace(value=5, pessimistic=5.5, uncertainty=0.5, method="ais", forward=4.5, reverse=5.5)


def stubbed(held_out, training, **options):
    return Subject.after_fit(Stub(**options), "", np.concatenate([held_out + NOISE, training + NOISE])[:, None])


def test_groups_hold_the_rows_that_they_name():
    rows = np.arange(3000.0)[:, None]
    subject = Subject.after_fit(Stub(), "", rows)
    assert set(subject.group(Role.HELD_OUT).rows[:, 0]) == set(range(200))
    assert subject.group(Role.TRAINING).rows.min() >= 200
    assert Subject.from_files(Stub(), "", {"a.csv": rows}).group(Role.HELD_OUT) is None


def test_the_pessimistic_figure_uses_the_higher_log_z():
    likelihood = Likelihood.of(Stub(), np.array([[-11.0], [-13.0]]))
    assert (likelihood.mean, likelihood.pessimistic, likelihood.gain) == (-12, -12.5, 8)
    assert "5.000 +/- 0.500, by annealed importance sampling" in likelihood.describe()


@pytest.mark.parametrize(("held_out", "level"), [(-15, "good"), (-19.6, "fair"), (-22, "bad")])
def test_a_gain_must_exceed_the_uncertainty(held_out, level):
    assert verdicts.judge_likelihood(stubbed(held_out, -10)).level == level


@pytest.mark.parametrize(
    ("held_out", "curve", "level"),
    [(-10.1, (), "good"), (-12, (-13, -12), "fair"), (-12, (-11, -12), "bad"), (-17, (-18, -17), "bad")],
)
def test_overfitting(held_out, curve, level):
    assert verdicts.judge_overfitting(stubbed(held_out, -10, curve=curve)).level == level


@pytest.mark.parametrize(("curve", "level"), [((), "unknown"), ((-10.1,), "good"), ((-11,), "fair"), ((-14,), "bad")])
def test_overfitting_of_a_saved_model_comes_from_its_curve(curve, level):
    assert verdicts.judge_overfitting(Subject.from_files(Stub(curve), "", {})).level == level


@pytest.mark.parametrize(("sweeps", "level"), [(64, "good"), (1024, "fair"), (None, "bad")])
def test_mixing(sweeps, level):
    assert verdicts.judge_mixing(stubbed(-10, -10, sweeps_to_forget=sweeps)).level == level


def test_the_page_needs_no_other_file_and_keeps_text_as_text():
    names = ["<script>a</script>", r"$\broken{$", "年\x07&"]
    table = pd.DataFrame(np.random.default_rng(0).integers(2, size=(40, 3)), columns=names)
    model = bk.RBM(2, n_iter=5, random_state=0).fit(table)
    page = build_page(Subject.after_fit(model, "<i>name", table)).html
    assert not re.search("<script|<i>|href=|url\\(|Held-out|density", page)
    assert "&lt;script&gt;a" in page
    sources = re.findall(r'src="(.*?)"', page)
    assert all(source.startswith("data:image/svg+xml;base64,") for source in sources)
    charts = [ElementTree.fromstring(base64.b64decode(source.split(",")[1])) for source in sources]
    assert {*names[:2], "年 &"} <= {text for chart in charts for text in chart.itertext()}


def test_a_large_sparse_graph_is_shown_without_its_whole_matrix(monkeypatch):
    shown, edges = [], np.array([[0, 1], [3, 2], [1, 5]])
    model = bk.BoltzmannMachine(0, edges=edges, n_iter=2).fit(np.random.default_rng(0).random((30, 6)) > 0.5)
    monkeypatch.setattr(heat_maps, "_MOST_CELLS_ALONG", 4)
    monkeypatch.setattr(heat_maps, "_heat_map", lambda caption, values, *_: shown.extend([caption, values]))
    heat_maps.coupling_map(Subject.from_files(model, "", {}))
    assert "the first 4 of 6 units" in shown[0]
    np.testing.assert_allclose(shown[1], model.couplings_[:4, :4])


@pytest.mark.parametrize(
    ("shape", "lower_half"), [((4, 2), np.s_[2:]), ((4, 2, 3), np.s_[2:]), ((3, 4, 2), np.s_[:, 2:])]
)
def test_completions_hide_the_lower_half(shape, lower_half):
    asked, model = [], Stub()
    model.image_shape_, model.impute = shape, lambda rows: asked.append(rows) or np.nan_to_num(rows)
    pictures.completions(Subject.from_files(model, "", {"a": np.ones((1, np.prod(shape)))}))
    expected = np.ones(shape)
    expected[lower_half] = np.nan
    np.testing.assert_array_equal(asked[0].reshape(shape), expected)
