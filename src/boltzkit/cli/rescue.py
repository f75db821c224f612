"""Keeping the result of long work when its own place has filled up or gone."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import typer

from boltzkit.cli.messages import describe, tell
from boltzkit.io.files import STANDARD_STREAM, writing

# The most lasting first. None is the temporary folder, and the last is memory, which a full disk leaves alone.
REFUGES = (os.curdir, "~", None, "/dev/shm")


def keep(write: Callable[[Path], object], path: Path, what: str) -> bool:
    """Whether it is at ``path``. If not, the user has been told where it is, and the command should end in failure.

    Raises the first error if no place takes it.
    """
    while True:
        try:
            write(path)
        except OSError as error:
            if path == STANDARD_STREAM:
                raise
            if kept := rescue(write, path.name):
                tell(f"Error: {describe(error)} Nothing is lost: {what} is in {kept}.")
                return False
            question = f"{describe(error)} No other place takes {what} either. Try again, once you have made room?"
            is_watched = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()  # nobody answers a question in a log
            if not (is_watched and typer.confirm(question, default=True, err=True)):
                raise
        else:
            return True


def keep_bytes(content: bytes, path: Path, what: str) -> bool:
    def write(place: Path) -> None:
        with writing(place) as stream:
            stream.write(content)

    return keep(write, path, what)


def rescue(write: Callable[[Path], object], name: str) -> Path | None:
    """Writes into a new folder that only this user can read, in the first place that works."""
    for refuge in REFUGES:
        with suppress(OSError):
            folder = tempfile.mkdtemp(prefix="boltzkit-rescued-", dir=refuge and os.path.expanduser(refuge))
            try:
                write(path := Path(folder, name).resolve())
            except OSError:
                shutil.rmtree(folder)
            else:
                return path
    return None
