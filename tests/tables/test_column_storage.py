"""The many ways in which pandas stores a column, and tables stored differently at prediction than in training."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import boltzkit as bk
from boltzkit.estimators.columns.schema import IgnoredColumnsWarning

SIZE = np.random.default_rng(0).normal(size=60)
CODES = pd.Series(np.arange(60) % 3)
DAYS = pd.Series(pd.date_range("2020-01-01", periods=60))
GAPS = np.arange(60) % 10 == 1
COLUMNS = {
    "nullable text": CODES.map("abc".__getitem__).astype("string"),
    "nullable date text": DAYS.dt.strftime("%Y-%m-%d").astype("string"),
    "periods": DAYS.dt.to_period("D"),
    "months": DAYS.dt.to_period("M"),
    "zoned objects": DAYS.dt.tz_localize("UTC").astype(object),
    "duration objects": (DAYS - DAYS[0]).astype(object),
    "huge integers": pd.Series([int(code) << 100 for code in CODES], dtype=object),
    "decimals": CODES.map(lambda code: Decimal(code) / 4),
    "clock times": CODES.map(datetime.time),
    "date categories": CODES.map(lambda code: datetime.date(2020, 1, code + 1)).astype("category"),
    "tuples": CODES.map(lambda code: (code, "a")),
}


def fit(table, **settings):
    return bk.RBM(4, n_iter=2, random_state=0, **settings).fit(table)


def beside_size(column):
    return pd.DataFrame({"c": column, "size": SIZE})


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_comes_back_as_it_was_stored(name, tmp_path):
    column = COLUMNS[name]
    table = beside_size(column.mask(GAPS))
    fit(table).save(tmp_path / "model")
    rbm = bk.load(tmp_path / "model")
    filled = rbm.impute(table).c
    assert_series_equal(filled[~GAPS], table.c[~GAPS])
    for values in (filled, rbm.sample(20).c):
        assert values.dtype == column.dtype
        assert set(values) <= set(column)
        assert set(map(type, values)) == set(map(type, column))
    assert rbm.sample(1, given={"c": column[2]}).c[0] == column[2]


def test_a_zone_without_a_name_is_filled_in_that_zone():
    table = beside_size(DAYS.dt.tz_localize("dateutil/Europe/Paris").mask(GAPS))
    filled = fit(table).impute(table).c
    assert filled.dtype == table.c.dtype
    assert filled.between(table.c.min(), table.c.max()).all()


@pytest.mark.filterwarnings("ignore:pandas.DataFrame with sparse columns")
@pytest.mark.parametrize("dtype", ["str", "category", "object", "Sparse[float]"])
def test_numbers_stored_otherwise_at_prediction_get_the_same_fills(dtype):
    table = beside_size(CODES).assign(size=pd.Series(SIZE.round(2)).mask(GAPS))
    rbm, other = fit(table), table.astype({"size": dtype})
    filled = rbm.impute(other)["size"]
    assert filled.dtype.name == other["size"].dtype.name
    assert list(map(float, filled)) == rbm.impute(table)["size"].tolist()


def test_a_fill_never_wraps_round_in_a_narrow_dtype():
    rbm = fit(beside_size(1000 + CODES))
    assert 1000 <= rbm.impute(pd.DataFrame({"c": pd.array([1, None], "Int8"), "size": 0.0})).c[1] <= 1002


def test_booleans_that_had_no_gaps_in_training_are_filled_with_booleans():
    filled = fit(beside_size(CODES > 0)).impute(pd.DataFrame({"c": [True, None], "size": 0.0}))
    assert set(map(type, filled.c)) == {bool}


def test_numbered_columns_in_another_order_are_refused():
    table = pd.DataFrame({0: SIZE, 1: 100 * SIZE})
    with pytest.raises(ValueError, match="same order"):
        fit(table).score(table[[1, 0]])


def test_an_identifier_with_gaps_is_passed_through():
    table = pd.DataFrame({"user_id": (7 * DAYS.index.to_series()).mask(GAPS), "size": SIZE})
    with pytest.warns(IgnoredColumnsWarning, match="user_id"):
        assert_frame_equal(fit(table).impute(table), table)


def test_the_text_that_spoils_a_column_of_numbers_is_named():
    table = beside_size([*SIZE[1:].astype(str), "?"])
    with pytest.warns(IgnoredColumnsWarning, match=r"the text '\?'"):
        fit(table)
    with pytest.raises(ValueError, match=r"the text '\?'"):
        fit(table, column_types={"c": "continuous"})


def test_dates_in_text_can_be_given_a_numeric_type():
    table = beside_size(DAYS.dt.strftime("%Y-%m-%d"))
    assert fit(table, column_types={"c": "gaussian"}).column_types_["c"] == "gaussian"


def test_an_unused_category_is_not_offered_as_a_given_value():
    rbm = fit(beside_size(pd.Categorical.from_codes(CODES, list("abcd"))))
    with pytest.raises(ValueError, match=r"values are \['a', 'b', 'c'\]"):
        rbm.sample(1, given={"c": "d"})


@pytest.mark.parametrize(
    "names", [pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), pd.to_datetime(["2020-01-01", "2020-02-01"])]
)
def test_names_that_are_not_text_survive_a_file(names, tmp_path):
    table = beside_size(CODES).set_axis(names, axis=1)
    fit(table).save(tmp_path / "model")
    rows = bk.load(tmp_path / "model").sample(3, given={names[0]: 2})
    pd.testing.assert_index_equal(rows.columns, names, exact=False)
    assert (rows[names[0]] == 2).all()


@pytest.mark.parametrize("times", [DAYS, DAYS - DAYS[0]], ids=["dates", "durations"])
def test_times_and_day_counts_are_not_taken_for_each_other(times):
    timed, counted = beside_size(times), beside_size(43831.0 + np.arange(60))
    for training, other in ((timed, counted), (counted, timed)):
        with pytest.raises(ValueError, match="'c' must hold"):
            fit(training).score(other)
