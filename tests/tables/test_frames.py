"""Raw DataFrames through the public interface."""

import datetime
import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import boltzkit as bk
from boltzkit.estimators.restricted import imputer

IGNORED = {"id": "ignore", "note": "ignore"}
QUICK = {"n_components": 32, "n_iter": 100, "batch_size": 100, "random_state": 0}


def messy(n_rows, seed=0):
    """Every column follows one hidden size, and so tells something of the others."""
    random = np.random.default_rng(seed)
    size = random.normal(size=n_rows)

    def near():
        return size + random.normal(0, 0.3, n_rows)

    days = pd.Timestamp("2020-06-01") + pd.to_timedelta((100 * near()).round(), "D")
    return pd.DataFrame(
        {
            "id": np.arange(n_rows) + 1000,
            "note": [f"remark {seed} {row}" for row in range(n_rows)],
            "group": np.array(["small", "middle", "large"])[np.digitize(near(), [-0.5, 0.5])],
            "grade": pd.cut(near(), [-99, -1, 0, 1, 99]),
            "member": near() > 0,
            "height": (170 + 10 * near()).round(1),
            "income": np.exp(10 + near()).round(2),
            "share": (1 / (1 + np.exp(-2 * near()))).astype(np.float32),
            "visits": random.poisson(np.exp(near() / 2)).astype(np.uint8),
            "claims": (np.maximum(near() - 0.8, 0) * 1000).round(),
            "weight": pd.array((3000 + 25 * (20 * near()).round()).astype(int), "Int64"),
            "joined": days,
            "seen": (days + pd.to_timedelta(random.integers(86_400, size=n_rows), "s")).tz_localize("Asia/Tokyo"),
            "born": days.strftime("%Y-%m-%d"),
            "due": days.date,
            "waited": pd.to_timedelta((60 * np.exp(near())).round(), "s"),
            "unit": "kg",
        }
    )


def with_gaps(frame, share=0.2):
    return frame.mask(np.random.default_rng(1).random(frame.shape) < share)


@pytest.fixture(scope="module")
def frame():
    return messy(1000)


@pytest.fixture(scope="module")
def rbm(frame):
    with pytest.warns(UserWarning, match=r"passed through: \['id', 'note'\]"):
        return bk.RBM(**QUICK).fit(frame)


def test_types_are_inferred(rbm):
    continuous = dict.fromkeys(
        ["height", "income", "share", "weight", "joined", "seen", "born", "due", "waited"], "continuous"
    )
    others = {"group": "categorical", "unit": "categorical", "member": "binary"}
    assert rbm.column_types_ == IGNORED | continuous | others | dict.fromkeys(["grade", "visits", "claims"], "ordinal")
    assert len(rbm.slot_names_) == rbm.components_.shape[1]
    assert rbm.slot_names_[:3] == ["group=large", "group=middle", "group=small"]
    assert {"member=True", "height", "height^2", "claims=0"} < set(rbm.slot_names_)


def assert_valid(rows, frame):
    for name in ("height", "income", "share", "visits", "claims", "weight", "joined", "seen", "born", "due", "waited"):
        assert rows[name].between(frame[name].min(), frame[name].max()).all(), name
    for name in ("group", "grade", "unit"):
        assert rows[name].isin(frame[name]).all()
    assert rows["height"].equals(rows["height"].round(1))
    assert not (rows["weight"] % 25).any()
    assert not (rows["claims"] % 1).any()
    assert rows["joined"].equals(rows["joined"].dt.normalize())
    assert rows["born"].str.fullmatch(r"\d{4}-\d\d-\d\d").all()
    assert set(map(type, rows["due"])) == {datetime.date}


def test_samples_are_valid_values_of_the_same_dtypes(rbm, frame):
    rows = rbm.sample(1000)
    assert_series_equal(rows.dtypes, frame.dtypes)
    assert_valid(rows, frame)
    assert rows["note"].isna().all()
    assert not rows["id"].isin(frame["id"]).any()
    assert (rows["claims"] == 0).mean() == pytest.approx((frame["claims"] == 0).mean(), abs=0.08)
    assert np.log(rows["income"]).std() == pytest.approx(np.log(frame["income"]).std(), rel=0.15)
    assert rows["height"].corr(np.log(rows["income"])) > 0.8


def test_samples_follow_what_is_given(rbm):
    large, early = rbm.sample(200, {"group": "large"}), rbm.sample(200, {"born": "2020-01-01", "visits": 0})
    assert (large["group"] == "large").all()
    assert (early["born"] == "2020-01-01").all()
    assert large["height"].mean() > 176 > 161 > early["height"].mean()


@pytest.mark.parametrize("given", [{"group": "huge"}, {"height": "tall"}, {"note": "x"}, {"born": "soon"}, {"age": 3}])
def test_impossible_given_values_are_named(rbm, given):
    with pytest.raises(ValueError, match=next(iter(given))):
        rbm.sample(1, given)


def test_gaps_are_filled_well_and_nothing_else_changes(rbm, frame):
    truth = messy(200, seed=1).set_axis(np.arange(200)[::-1] // 2)
    gapped = with_gaps(truth)
    filled = rbm.impute(gapped)
    assert_frame_equal(filled.mask(gapped.isna().to_numpy()), gapped)
    assert_frame_equal(filled[list(IGNORED)], gapped[list(IGNORED)])
    assert filled.drop(columns=list(IGNORED)).notna().all().all()
    assert_valid(filled, pd.concat([frame, truth]))
    assert (filled["height"] - truth["height"])[gapped["height"].isna()].std() < 4.5
    assert (filled["group"] == truth["group"])[gapped["group"].isna()].mean() > 0.65


def test_a_row_gets_the_same_answers_alone(rbm, frame):
    gapped = with_gaps(frame[:30])
    alone = gapped[7:8]
    assert_allclose(rbm.score_samples(alone), rbm.score_samples(gapped)[7:8], atol=1e-9)
    assert_allclose(rbm.transform(alone), rbm.transform(gapped)[7:8], atol=1e-6)
    assert_frame_equal(rbm.impute(alone), rbm.impute(gapped)[7:8])


def test_a_column_of_only_gaps_comes_back_in_its_type(rbm, frame):
    names = ["group", "grade", "joined", "born"]
    filled = rbm.impute(frame[:5].assign(**dict.fromkeys(names, np.nan)))
    assert_series_equal(filled.dtypes, frame.dtypes)
    assert filled.notna().all().all()


def test_draws_for_multiple_imputation_cover_the_truth(rbm):
    truth = messy(200, seed=1)
    draws = rbm.impute(truth.assign(height=np.nan), n_draws=9)
    heights = np.stack([draw["height"] for draw in draws])
    assert 0.65 < ((heights.min(0) <= truth["height"]) & (truth["height"] <= heights.max(0))).mean() < 0.95
    assert_frame_equal(draws[0].drop(columns="height"), truth.drop(columns="height"))
    assert_frame_equal(draws[0], rbm.impute(truth.assign(height=np.nan), n_draws=1)[0])


def test_a_new_category_is_kept_and_counts_as_strange(rbm, frame):
    new, absent = frame[:5].assign(group="huge", height=np.nan), frame[:5].assign(group=None, height=np.nan)
    assert (rbm.impute(new)["group"] == "huge").all()
    assert_allclose(rbm.transform(new), rbm.transform(absent))
    assert (rbm.score_samples(new) < rbm.score_samples(absent) - 5).all()


@pytest.mark.parametrize(("name", "value"), [("height", 400.0), ("visits", 200), ("claims", -5e4), ("group", "small")])
def test_the_odd_row_scores_lowest_and_its_odd_cell_is_named(rbm, frame, name, value):
    rows = frame[frame["height"].between(181, 186)][:8].reset_index(drop=True)
    odd = rows.copy()
    odd.loc[3, name] = value
    assert rbm.score_samples(odd)[3] < rbm.score_samples(rows)[3] - 3
    surprise = rbm.surprise(odd[2:4])
    assert surprise.stack().idxmax() == (3, name)
    assert surprise[list(IGNORED)].isna().all().all()


def test_the_learning_curve_is_in_the_datas_own_units(frame):
    rbm = bk.RBM(**QUICK | {"n_iter": 20}, column_types=IGNORED, validation_fraction=0.2).fit(frame)
    assert rbm.history_[-1]["held_out"] == pytest.approx(rbm.score(frame.iloc[rbm.held_out_rows_]), abs=0.5)


def test_labels_that_arrive_as_numbers_can_be_filled_with_words():
    rbm = bk.RBM(**QUICK).fit(pd.DataFrame({"room": ["1", "2b", "2b"] * 20, "floor": [0, 1, 1] * 20}))
    assert rbm.impute(pd.DataFrame({"room": pd.array([1, None]), "floor": [0, 1]}))["room"].tolist() == [1, "2b"]


def test_the_model_beats_independent_columns(rbm):
    unseen = messy(200, seed=1)
    assert rbm.score(unseen) > rbm.independent_score_samples(unseen).mean() + 8


def test_gaps_in_training_are_learned_around(frame):
    columns = frame[["height", "share", "group"]]
    # Tall people's shares are missing, so filling beforehand would pull the column down.
    gapped = columns.assign(share=columns["share"].mask(columns["height"] > 174))
    rows = bk.RBM(**QUICK, column_types={"share": "gaussian"}).fit(gapped).sample(2000)
    assert rows["share"].mean() > (gapped["share"].mean() + columns["share"].mean()) / 2


def test_a_saved_or_pickled_model_is_whole(rbm, frame, tmp_path):
    rbm.save(tmp_path / "model")
    gapped = with_gaps(frame[:20])
    for other in (bk.load(tmp_path / "model"), pickle.loads(pickle.dumps(rbm))):
        assert other.column_types_ == rbm.column_types_
        assert_frame_equal(other.sample(20), rbm.sample(20))
        assert_frame_equal(other.impute(gapped), rbm.impute(gapped))
        assert_allclose(other.score_samples(gapped), rbm.score_samples(gapped))


def test_types_can_be_overridden(frame, tmp_path):
    types = {"id": "gaussian", "note": "categorical", "visits": "categorical", 6: "relu", "height": "ignore"}
    bk.RBM(4, n_iter=1, column_types=types).fit(frame).save(tmp_path / "model")
    rbm = bk.load(tmp_path / "model")
    assert rbm.column_types == types
    assert [rbm.column_types_[name] for name in ("id", "note", "visits", "income", "height")] == list(types.values())
    assert rbm.sample(50)["note"].isin(frame["note"]).all()


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ({"group": "gaussian"}, "'group' cannot be gaussian"),
        ({"height": "binary"}, "'height' cannot be binary"),
        ({"height": "normal"}, "Choose from"),
        ({"age": "ordinal"}, "'age'"),
    ],
)
def test_impossible_types_are_named(frame, types, message):
    with pytest.raises(ValueError, match=message):
        bk.RBM(column_types=IGNORED | types).fit(frame)


def test_bad_cells_are_named(rbm, frame):
    with pytest.raises(ValueError, match=r"infinity at row 2, column 'height'"):
        rbm.score(frame[:3].assign(height=[170, 171, np.inf]))
    with pytest.raises(ValueError, match=r"'height' must hold numbers, but has 'tall' in row 1"):
        rbm.impute(frame[:2].assign(height=[170, "tall"]))
    with pytest.raises(ValueError, match="No column is left"):
        bk.RBM(column_types=IGNORED).fit(frame[list(IGNORED)])


def test_the_imputer_serves_in_a_pipeline(frame):
    rows, target = with_gaps(frame[["group", "height", "visits"]]), np.log(frame["income"])
    encoder = make_column_transformer((OneHotEncoder(), make_column_selector("group")), remainder="passthrough")
    pipeline = make_pipeline(bk.RBMImputer(**QUICK), encoder, LinearRegression()).fit(rows[:800], target[:800])
    assert pipeline.score(rows[800:], target[800:]) > 0.7
    assert list(pipeline[0].get_feature_names_out()) == list(rows)
    assert doctest.testmod(imputer) == (0, 3)


def test_partial_fit_goes_on_with_the_first_calls_columns(frame):
    rbm = bk.RBM(16, batch_size=50, column_types=IGNORED, random_state=0)
    first = rbm.partial_fit(frame[:500]).score(frame[:100])
    for _ in range(10):
        rbm.partial_fit(frame[500:])
    assert rbm.score(frame[:100]) > first + 2


VALUES = [
    st.floats(-1e12, 1e12),
    st.integers(-(2**40), 2**40),
    st.integers(0, 2),
    st.booleans(),
    st.sampled_from(["a", "b", "", "=1+1", "ü"]),
    st.dates(datetime.date(1800, 1, 1), datetime.date(2200, 1, 1)),
]


@st.composite
def small_frames(draw):
    n_rows = draw(st.integers(1, 15))
    columns = [
        [draw(kind), *draw(st.lists(kind | st.none(), min_size=n_rows - 1, max_size=n_rows - 1))]
        for kind in draw(st.lists(st.sampled_from(VALUES), min_size=1, max_size=4))
    ]
    return pd.DataFrame({f"c{at}": column for at, column in enumerate(columns)})


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(small_frames())
def test_any_small_frame_gets_sound_answers(frame):
    rbm = bk.RBM(3, n_iter=3, random_state=0).fit(frame)
    filled, rows = rbm.impute(frame), rbm.sample(5)
    assert_series_equal(rows.dtypes, frame.dtypes)
    assert_series_equal(filled.dtypes, frame.dtypes)
    assert rows.notna().all().all()
    assert filled.notna().all().all()
    assert ((filled == frame) | frame.isna()).all().all()
    assert np.isfinite(rbm.score_samples(pd.concat([frame, rows, filled]))).all()
