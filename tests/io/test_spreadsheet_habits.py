"""What spreadsheets add to a table, or how they spell it."""

import pandas as pd
import pytest

from boltzkit.io.data import read_data
from boltzkit.io.problems import read_problem


def read(folder, text):
    (folder / "table.csv").write_text(text)
    return read_data(folder / "table.csv").rows


@pytest.mark.parametrize("n_pairs", [2, 20_000])
def test_a_row_of_totals_is_not_learned(n_pairs, tmp_path):
    rows = "name,price\n" + "Ann,1.5\nDan,2.25\n" * n_pairs
    with pytest.raises(ValueError, match=f"Row {2 * n_pairs + 2} is no data.*'price'"):
        read(tmp_path, f"{rows}TOTAL:,{3.75 * n_pairs}\n")
    assert read(tmp_path, f"{rows}Total,3\n")["name"].iloc[-1] == "Total"


@pytest.mark.parametrize("month", ["Sep", "September"])
def test_dates_may_start_in_may(month, tmp_path):
    rows = read(tmp_path, f"day,count\n4 May 2024,1\n5 {month} 2024,2\n")
    assert rows["day"].tolist() == [pd.Timestamp("2024-05-04"), pd.Timestamp("2024-09-05")]


def test_an_empty_column_of_weights_is_not_taken_for_ones(tmp_path):
    (path := tmp_path / "edges.csv").write_text("source,target,weight\n0,1,\n1,2,\n")
    with pytest.raises(ValueError, match=r"line 2 \('0,1,'\): expected 'i j value'"):
        read_problem(path, "edges")
    path.write_text("source,target,\n0,1,\n1,2,\n")
    assert read_problem(path, "edges").total_weight == 2
