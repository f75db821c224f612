"""A place that fails after long work loses none of it."""

import errno
import io
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import boltzkit as bk
from boltzkit import team
from boltzkit.cli import fitting, rescue
from boltzkit.estimators.common import resumable

FIT = "fit rows.npy --hidden 3 --n-iter 2 -o"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    np.save(folder / "rows.npy", rows := np.random.default_rng(0).random((120, 4)) > 0.5)
    np.save(folder / "labels.npy", rows[:, :1])
    (folder / "out").mkdir()
    return folder


@pytest.fixture(autouse=True)
def refuges(monkeypatch):
    monkeypatch.setattr(rescue, "REFUGES", ["absent", "."])


def vanish_before(monkeypatch, cls, method="save"):
    original = getattr(cls, method)
    monkeypatch.setattr(cls, method, lambda *args: shutil.rmtree("out", ignore_errors=True) or original(*args))


def rescued(result):
    return {Path(path).name: Path(path) for path in re.findall(r" is in (\S+?)\.\s", result.err)}


def test_the_model_and_its_report_outlive_their_folder(boltzkit, monkeypatch):
    line = "fit rows.npy --labels labels.npy --model perceptron --n-iter 2"
    boltzkit(f"{line} --validation-fraction 0.1 -o unbroken")
    vanish_before(monkeypatch, bk.Perceptron)
    result = boltzkit(f"{line} -o out/model --report out/page.html", status=1)
    assert "Error: out/model: No such file or directory. Nothing is lost" in result.err
    kept = rescued(result)
    np.testing.assert_array_equal(bk.load(kept["model"]).coef_, bk.load("unbroken").coef_)
    assert "12 held-out rows" in kept["page.html"].read_text("utf-8")


def test_a_fit_goes_on_from_a_checkpoint_that_had_to_go_elsewhere(boltzkit, monkeypatch):
    boltzkit(f"{FIT} unbroken")
    with monkeypatch.context() as patch:
        patch.setattr(resumable, "CHECKPOINT_SECONDS", -1)
        vanish_before(patch, bk.RBM)
        kept = rescued(boltzkit(f"{FIT} out/model", status=1))["model.checkpoint"]
    Path("out").mkdir()
    kept.rename("out/model.checkpoint")
    boltzkit(f"{FIT} out/model --resume")
    np.testing.assert_array_equal(bk.load("out/model").components_, bk.load("unbroken").components_)


def test_torchrun_cannot_end_the_first_process_while_it_rescues(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(team, "place", lambda: (0, 2))
    model = SimpleNamespace(_paused={}, save=lambda path: signal.raise_signal(signal.SIGTERM) or path.touch())
    before = signal.signal(signal.SIGTERM, lambda *_: pytest.fail("The fit would be lost."))
    try:
        fitting._point_to_progress(model, Path("checkpoint"), OSError(errno.ENOSPC, "Full", "checkpoint"))
    finally:
        signal.signal(signal.SIGTERM, before)
    assert list(Path().glob("boltzkit-rescued-*/checkpoint"))


def test_a_failure_between_checkpoints_leaves_the_last_one_to_go_on_from(boltzkit, monkeypatch):
    def lose_touch(*_):
        if Path("model.checkpoint").exists():
            raise ConnectionError("Lost touch.")

    monkeypatch.setattr(resumable, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(resumable, "progress_bar", lambda _: nullcontext(lose_touch))
    result = boltzkit(f"{FIT} model", status=1)
    assert "model.checkpoint is intact" in result.err
    assert not list(Path().glob("boltzkit-rescued-*"))


def test_where_no_place_takes_the_model_a_terminal_is_asked_to_make_room(boltzkit, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(rescue, "REFUGES", [])
        patch.setattr("sys.stdin.isatty", lambda: True)
        patch.setattr("sys.stderr.isatty", lambda: True)
        patch.setattr("typer.confirm", lambda *_, **__: patch.undo() or Path("out").mkdir() or True)
        vanish_before(patch, bk.RBM)
        boltzkit(f"{FIT} out/model")
    assert bk.load("out/model").n_iter_ == 2


def test_no_question_is_put_to_a_log(boltzkit, monkeypatch):
    monkeypatch.setattr(rescue, "REFUGES", [])
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: pytest.fail("The command would wait for ever."))
    vanish_before(monkeypatch, bk.RBM)
    assert "Error: out/model: No such file" in boltzkit(f"{FIT} out/model", status=1).err


def test_a_log_on_a_full_disk_does_not_end_a_fit(boltzkit, monkeypatch):
    class Full(io.StringIO):
        def write(self, text):
            if super().write(text):
                raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("sys.stderr", Full())
    boltzkit(f"{FIT} model")
    assert bk.load("model").n_iter_ == 2


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_standard_output_on_a_full_disk_is_one_plain_error():
    command, buffered = [sys.executable, "-m", "boltzkit", "--version"], os.environ | {"PYTHONUNBUFFERED": ""}
    with open("/dev/full", "w") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=buffered, check=False)
    assert (result.returncode, result.stderr) == (1, "Error: No space left on device.\n")
