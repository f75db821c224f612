"""The program: its commands, and how it ends."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from importlib import import_module
from typing import Annotated, Any

import typer

import boltzkit
from boltzkit import team
from boltzkit.cli.messages import Unfailing, describe, tell

# With their modules, in the order of the help.
_COMMANDS = {"demo": "report", "fit": "fit", "predict": "predict", "sample": "sample"}
_COMMANDS |= {"impute": "apply", "score": "apply", "transform": "apply"}
_COMMANDS |= {"report": "report", "export": "export", "solve": "solve"}
_SHARED_COMMANDS = ("fit", "solve")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"boltzkit {boltzkit.__version__}")
        raise typer.Exit


def _program(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Boltzmann machines: fit one to a data file, then predict, sample, fill gaps, score or extract features.

    Results go to standard output or to -o, and progress to standard error. Start with: boltzkit demo
    """
    if context.invoked_subcommand not in _SHARED_COMMANDS:  # under torchrun, the first process does these by itself
        if not team.leads():
            raise typer.Exit
        context.with_resource(team.alone())


def _app(arguments: Sequence[str]) -> typer.Typer:
    """Typer builds all options of every command that it has, so it gets only the one that is called, if any."""
    app = typer.Typer(
        callback=_program,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # Rich would double the time of --help
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in [name for name in arguments[:1] if name in _COMMANDS] or _COMMANDS:
        app.command()(getattr(import_module(f"boltzkit.cli.{_COMMANDS[name]}"), name))
    return app


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tell(f"Warning: {message}")


def main() -> None:
    # Importing torch and scikit-learn makes a million lasting objects, which the collector would walk again and again.
    gc.set_threshold(200_000)
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # before those of the libraries, so it runs after them
    try:
        run(sys.argv[1:])
    except SystemExit as ending:
        statuses.append(int(ending.code or 0))
        raise


def _leave(statuses: list[int]) -> None:
    """Threads have ended and files are closed. All that is left is taking torch apart, which is slow."""
    if statuses:
        with suppress(OSError):
            print(end="", flush=True)  # sys.stdout is None if it was closed from the start
            os._exit(statuses[0])
        if statuses[0]:  # the command has told of the failure. If not, Python will.
            os._exit(statuses[0])


def run(arguments: Sequence[str]) -> None:
    """Always ends in ``SystemExit``: 0, 1 for bad input, 2 for a bad command line, 130 after Ctrl-C."""
    with warnings.catch_warnings(), redirect_stderr(Unfailing(sys.stderr or io.StringIO())):
        warnings.showwarning = _show_warning
        try:
            _app(arguments)(arguments, prog_name="boltzkit")
        except (ValueError, OSError, MemoryError, FloatingPointError, ModuleNotFoundError) as error:
            where = "" if team.leads() else f" in process {team.place()[0]}"
            typer.echo(f"Error{where}: {describe(error)}", err=True)
            sys.exit(1)
