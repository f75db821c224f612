"""A full disk, a folder that cannot be written, and a process that dies in the middle of a save."""

import errno
import io
import multiprocessing
import os
import signal
from contextlib import contextmanager

import numpy as np
import pytest
from sturdy.zoo import CASES, answers, data_for, fitted, new

import boltzkit as bk
from boltzkit.cli import rescue
from boltzkit.cli.app import run
from boltzkit.estimators.common import resumable
from boltzkit.io.data import write_data

resource = pytest.importorskip("resource")
ROWS = np.random.default_rng(0).random((40, 16))


@contextmanager
def room_for(n_bytes):
    """No file can grow beyond this."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def assert_fails_and_keeps_the_old_file(write, path, n_bytes=500):
    path.write_text("old")
    with pytest.raises(OSError, match="File too large") as caught, room_for(n_bytes):
        write(path)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(path))
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


@pytest.mark.parametrize("name", CASES)
def test_a_model_that_does_not_fit_is_named(name, tmp_path):
    assert_fails_and_keeps_the_old_file(fitted(name).save, tmp_path / "model.safetensors")


@pytest.mark.parametrize("suffix", ["npy", "npy.gz", "npz", "png"])
def test_an_array_that_does_not_fit_is_named(suffix, tmp_path):
    assert_fails_and_keeps_the_old_file(lambda path: write_data(ROWS, path, (4, 4)), tmp_path / f"rows.{suffix}")


def test_a_workbook_that_does_not_fit_is_named(tmp_path):
    assert_fails_and_keeps_the_old_file(lambda path: write_data(ROWS[:1, :1], path), tmp_path / "rows.xlsx", 2000)


def test_an_array_can_go_into_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe.npy")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        write_data(ROWS, path)
        assert (np.load(io.BytesIO(pipe.read())) == ROWS).all()


def test_a_path_that_cannot_be_written_is_named_as_it_was_given(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError) as caught:
        fitted("Hopfield").save(tmp_path / "file/model")
    assert caught.value.filename == str(tmp_path / "file/model")


@pytest.mark.parametrize("name", ["RBM", "BoltzmannMachine", "DBM", "MLPClassifier"])
def test_a_fit_whose_checkpoint_fails_can_go_on(name, tmp_path, monkeypatch):
    monkeypatch.setattr(resumable, "CHECKPOINT_SECONDS", -1)
    model, (X, y), unbroken = new(name), data_for(name), fitted(name)
    with pytest.raises(OSError, match="checkpoint"), room_for(500):
        model.fit(X, y, checkpoint=tmp_path / "checkpoint")
    assert answers(model.resume(X, y), X) == answers(unbroken, X)


def test_the_command_points_to_its_checkpoint_when_the_model_fits_nowhere(tmp_path, monkeypatch, capsys):
    def save(model, path):
        with room_for(2**30 if path.suffix == ".checkpoint" else 500):
            resumable.Storable.save(model, path)

    np.save(tmp_path / "rows.npy", ROWS > 0.5)
    command = ["fit", str(tmp_path / "rows.npy"), "-o", str(tmp_path / "model"), "--hidden", "3", "--n-iter", "2"]
    with monkeypatch.context() as patch:
        patch.setattr(resumable, "CHECKPOINT_SECONDS", -1)
        patch.setattr(bk.RBM, "save", save)
        patch.setattr(rescue, "REFUGES", [tmp_path])
        with pytest.raises(SystemExit, match="1"):
            run(command)
    assert f"with --resume.\nError: {tmp_path / 'model'}: File too large." in capsys.readouterr().err
    with pytest.raises(SystemExit, match="0"):
        run([*command, "--resume"])
    assert bk.load(tmp_path / "model").n_iter_ == 2


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("n_bytes", [0, 100, 3000])
def test_a_process_that_dies_while_it_saves_leaves_the_old_model(n_bytes, tmp_path):
    def die_saving():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the system ends it at that byte
        with room_for(n_bytes):
            newer.save(path)

    path, newer = tmp_path / "model.safetensors", fitted("DBM")
    fitted("Hopfield").save(path)
    process = multiprocessing.get_context("fork").Process(target=die_saving)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGXFSZ
    assert isinstance(bk.load(path), bk.Hopfield)
    newer.save(path)
    assert isinstance(bk.load(path), bk.DBM)
