"""The commands, as a user runs them."""

import io
import itertools
import json
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from PIL import Image
from rich.progress import Progress

import boltzkit as bk

PATTERNS = np.repeat([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], 20, axis=0)
TABLE = pd.DataFrame(PATTERNS, columns=list("abcdef"))
QUICK = "--hidden 4 --n-iter 200"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    TABLE.to_csv(folder / "table.csv", index=False)
    np.save(folder / "pictures.npy", 255 * PATTERNS.astype(np.uint8).reshape(-1, 2, 3))
    bk.RBM(4, n_iter=200, random_state=0).fit(TABLE).save(folder / "model")
    return folder


def as_table(text):
    return pd.read_csv(io.StringIO(text))


def test_fit_gives_the_library_s_model(boltzkit):
    boltzkit(f"fit table.csv -o new {QUICK} --report new.html")  # too few rows to hold any out
    np.testing.assert_array_equal(bk.load("new").components_, bk.load("model").components_)
    assert not Path("new.checkpoint").exists()


def test_sample_follows_what_is_given_and_the_seed(boltzkit):
    first, again, other = (boltzkit(f"sample model -n 60 --seed {seed}").out for seed in (1, 1, 2))
    assert first == again != other
    rows = as_table(boltzkit("sample model -n 60 --given a=1 --given 5=0").out)
    assert list(rows) == list("abcdef")
    assert (set(rows.a), set(rows.f), len(rows)) == ({1}, {0}, 60)
    assert rows.b.mean() > 0.9


def test_pictures_stay_pictures(boltzkit):
    boltzkit(f"fit pictures.npy -o new {QUICK}")
    boltzkit("sample new -n 9 -o new.npy")
    assert np.load("new.npy").shape == (9, 2, 3)
    assert set(np.load("new.npy").ravel()) == {0, 255}
    boltzkit("sample new -n 9 -o new.png")
    with Image.open("new.png") as image:
        assert {(0, 0, 0), (255, 255, 255)} <= {colour for _, colour in image.getcolors()}


def test_impute_matches_columns_by_name_and_keeps_known_cells(boltzkit):
    Path("gaps.csv").write_text("id;F;e;d;c;b;a\n007;0,0;0;?;1,00;;1\n;1;NA;1; 0;0;0\n")
    result = boltzkit("impute model gaps.csv")
    assert result.out == "id;F;e;d;c;b;a\n007;0,0;0;0;1,00;1;1\n;1;1;1; 0;0;0\n"
    assert "Gaps filled: 3." in result.err


def test_one_column_of_a_file_never_stands_for_two_of_the_model_s(boltzkit):
    bk.RBM(2, n_iter=1).fit(TABLE.rename(columns={"b": "A"})).save("twins")
    assert "lacks columns that the model has: 'A'" in boltzkit("transform twins table.csv", status=1).err


def test_impute_without_names_from_standard_input(boltzkit, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1,1,1,0,,\n")))
    assert boltzkit("impute model -").out == "1,1,1,0,0,0\n"


def test_impute_an_array(boltzkit):
    np.save("gaps.npy", np.array([[1, 1, np.nan, 0, 0, np.nan]]))
    boltzkit("impute model gaps.npy -o full.npy")
    np.testing.assert_array_equal(np.load("full.npy"), PATTERNS[:1])


def test_score_gives_rows_and_an_honest_summary(boltzkit):
    expected = bk.load("model").score_samples(TABLE)
    result = boltzkit("score model table.csv")
    np.testing.assert_allclose(as_table(result.out).log_likelihood, expected)
    assert "exact" in result.err
    summary = json.loads(boltzkit("score model table.csv --json").out)
    assert summary["mean"] == summary["pessimistic"] == pytest.approx(expected.mean())
    assert summary["independent"] == pytest.approx(6 * np.log(0.5), abs=1e-3)
    assert "Pessimistic" in boltzkit("score model table.csv -o scores.npy").out
    np.testing.assert_allclose(np.load("scores.npy")[:, 0], expected)


def test_transform(boltzkit):
    features = as_table(boltzkit("transform model table.csv").out)
    np.testing.assert_allclose(features, bk.load("model").transform(TABLE), rtol=1e-6)


def test_reports_call_rows_held_out_only_after_their_own_fit(boltzkit):
    scipy.sparse.save_npz("sparse.npz", scipy.sparse.csr_matrix(PATTERNS.repeat(3, axis=0)))
    boltzkit(f"fit sparse.npz -o new {QUICK} --report fit.html")
    assert "12 held-out rows · 108 training rows" in Path("fit.html").read_text("utf-8")
    page = boltzkit("report new sparse.npz").out
    assert "120 rows of sparse.npz" in page
    assert "Held-out rows" not in page
    assert "Not measured" in boltzkit("report model -o alone.html").out


def test_the_general_machine_takes_the_same_commands(boltzkit):
    boltzkit("fit table.csv -o bm --model bm --hidden 0 --report bm.html")
    assert "<h2>Couplings</h2>" in Path("bm.html").read_text("utf-8")
    assert as_table(boltzkit("sample bm --given a=1").out).b.mean() > 0.9
    assert json.loads(boltzkit("score bm table.csv --json").out)["mean"] == pytest.approx(np.log(0.5), abs=0.1)
    Path("gaps.csv").write_text("1,1,,0,,0\n")
    assert boltzkit("impute bm gaps.csv").out == "1,1,1,0,0,0\n"
    assert "--draws needs an RBM" in boltzkit("impute bm gaps.csv --draws 1", status=1).err
    assert "no hidden units" in boltzkit("transform bm table.csv", status=1).err


def test_demo(boltzkit, monkeypatch):
    monkeypatch.setattr(bk, "RBM", partial(bk.RBM, 12, n_iter=60))  # small enough for an exact log Z
    assert "better than independent. The held-out rows score" in boltzkit("demo").out
    page = Path("boltzkit-demo.html").read_text("utf-8")
    assert all(f"<h2>{title}</h2>" in page for title in ("Learning curve", "Filters", "Samples", "Completions"))


def test_ctrl_c_keeps_the_old_model_and_resume_ends_as_an_unbroken_fit(boltzkit, monkeypatch):
    settings, old, calls = "--hidden 4 --n-iter 3000 --seed 3", Path("model").read_bytes(), itertools.count()
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "update", lambda *_, **__: next(calls) or signal.raise_signal(signal.SIGINT))
        assert "--resume" in boltzkit(f"fit table.csv -o model {settings}", status=130).err
    assert Path("model").read_bytes() == old
    assert "the interrupted fit had 3" in boltzkit("fit table.csv -o model --resume --seed 4", status=1).err
    partial = bk.load("model.checkpoint").components_
    boltzkit("fit table.csv -o model --resume")
    boltzkit(f"fit table.csv -o unbroken {settings}")
    np.testing.assert_array_equal(bk.load("model").components_, bk.load("unbroken").components_)
    assert not np.array_equal(partial, bk.load("model").components_)
    assert not Path("model.checkpoint").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.csv -o new", "absent.csv: No such file"),
        ("fit table.csv -o absent/new", "cannot be written in the folder absent"),
        ("fit table.csv -o .", "is a folder"),
        ("fit table.csv -o pictures.npy", "no name for a model file"),
        ("fit table.csv -o new --report table.csv", "must end in .html"),
        ("fit table.csv -o new.html --report new.html", "named for two results"),
        ("fit table.csv -o new --resume", "nothing to resume"),
        ("fit table.csv -o new --image-shape 2x2", "makes 4 values, but a row has 6"),
        ("fit table.csv -o new --algorithm magic", "'algorithm'"),
        ("fit table.csv -o new --text z", "--text names the column 'z'"),
        ("fit table.csv -o new --model bm --batch-size 5", "--batch-size is not a setting of --model bm"),
        ("fit infinite.csv -o new", "infinity"),
        ("impute model table.csv -o ./table.csv", "is an input"),
        ("report model table.csv --target a", "predicts no target"),
        ("report model --labels table.csv", "no DATA"),
        ("fit infinite.csv -o new --target b --task regress", "'b' has an infinite value"),
        ("fit . -o new --task regress", "no numbers for --task regress"),
        ("sample model -o model", "is an input"),
        ("sample model -o new.png", "Only rows that are pictures"),
        ("sample model --given a", "COLUMN=VALUE"),
        ("sample model --given z=1", "columns are 'a', 'b'"),
        ("sample table.csv", "not a boltzkit model"),
        ("score model infinite.csv", "lacks columns that the model has: 'c'"),
        ("transform model infinite.csv --skip-rows 2", "has 2 columns, but the model has 6"),
        ("transform model table.csv -o new.json", "not a data format"),
        ("solve absent", "absent"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(line, cause, boltzkit):
    Path("infinite.csv").write_text("a,b\n1,inf\n0,1\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = boltzkit(line, status=1)
    assert (result.out, result.err.count("Error: ")) == ("", 1)
    assert cause in result.err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("option", ["--separator ab", "--decimal x", "--encoding rot13", "--model dbx"])
def test_bad_options_are_usage_errors(option, boltzkit):
    assert option.split()[0] in boltzkit(f"fit table.csv -o new {option}", status=2).err


@pytest.mark.parametrize(
    ("arguments", "printed", "unwanted"),
    [("--help", "transform", {"numpy", "rich", "torch"}), ("solve edge.txt", "cut: 1", {"torch", "duckdb"})],
)
def test_start_up_imports_nothing_heavy(arguments, printed, unwanted, tmp_path):
    (tmp_path / "edge.txt").write_text("2 1\n1 2 1\n")
    command = [sys.executable, "-X", "importtime", "-m", "boltzkit", *arguments.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert printed in result.stdout
    assert imported & {"typer", *unwanted} == {"typer"}
