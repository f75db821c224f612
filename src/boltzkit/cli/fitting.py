"""The long part of ``boltzkit fit``: training, and keeping what came of it whatever goes wrong."""

import signal
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from boltzkit import team
from boltzkit.cli.column_types import tell_column_types
from boltzkit.cli.lesson import Lesson
from boltzkit.cli.messages import tell
from boltzkit.cli.report import write_report
from boltzkit.cli.rescue import keep, rescue
from boltzkit.cli.targets import check_page, check_targets
from boltzkit.estimators.anatomy import is_paused, shares_work
from boltzkit.io.files import STANDARD_STREAM, is_data_name


@dataclass(frozen=True)
class Results:
    """The files that a fit writes."""

    model: Path
    report: Path | None

    @property
    def checkpoint(self) -> Path:
        return Path(f"{self.model}.checkpoint")

    def check(self, sources: list[Path | None], resume: bool) -> None:
        if self.model == STANDARD_STREAM or is_data_name(self.model) or self.model.suffix.lower() == ".onnx":
            raise ValueError(f"{self.model} is no name for a model file. Use one such as model.safetensors.")
        if self.report is not None:
            check_page(self.report)
        if team.leads():
            check_targets([self.model, self.checkpoint, self.report], sources)
        if resume and not self.checkpoint.exists():
            raise ValueError(f"There is nothing to resume: {self.checkpoint} does not exist.")
        if self.checkpoint.exists() and not resume:
            tell(f"Starting afresh. To go on from {self.checkpoint} instead, press Ctrl-C now and add --resume.")


def run_fit(estimator: Any, lesson: Lesson, results: Results, resume: bool, data_name: str) -> None:
    try:
        if team.leads() or shares_work(estimator):  # otherwise the first process does this fit by itself
            _train(estimator, lesson, results.checkpoint, resume)
        if team.leads():
            with team.alone():
                are_in_place = _save(estimator, results), _assess(estimator, lesson, results.report, data_name)
            if not all(are_in_place):
                raise typer.Exit(1)
    except OSError as error:
        _point_to_progress(estimator, results.checkpoint, error)
        raise


def _train(estimator: Any, lesson: Lesson, checkpoint: Path, resume: bool) -> None:
    from boltzkit.estimators.columns.schema import IgnoredColumnsWarning

    keeping = {"checkpoint": checkpoint} if hasattr(estimator, "resume") else {}
    try:
        with warnings.catch_warnings(action="ignore", category=IgnoredColumnsWarning):  # told with the other types
            (estimator.resume if resume else estimator.fit)(*lesson.training_data(), **keeping)
    except KeyboardInterrupt:
        saved = f"Run the same command with --resume to go on from {checkpoint}."
        unsaved = "Training had not begun." if keeping else "This model keeps no checkpoint."
        tell(f"Interrupted. {saved if keeping and checkpoint.exists() else unsaved}")
        raise


def _point_to_progress(estimator: Any, checkpoint: Path, error: OSError) -> None:
    """After a checkpoint that failed, the estimator holds newer work than any file.

    After any other failure its pause is stale: training has since changed some of the arrays in it.
    """
    is_newer = team.leads() and is_paused(estimator) and error.filename == str(checkpoint)
    advice = "run the same command with --resume."
    if is_newer and team.place()[1] > 1:  # the others have lost touch and ended, so torchrun would end this one too
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if is_newer and (kept := rescue(estimator.save, checkpoint.name)):
        tell(f"The fit so far is in {kept}. Mend the cause below, move that file to {checkpoint}, then {advice}")
    elif checkpoint.exists():
        tell(f"{checkpoint} is intact. Mend the cause below, then {advice}")


def _save(estimator: Any, results: Results) -> bool:
    from boltzkit.learning.interrupts import uninterrupted

    def write(path: Path) -> None:
        with uninterrupted():
            estimator.save(path)

    getattr(estimator, "source_", {}).pop("labels", None)  # a path of this machine, which only --resume needs
    estimator.set_params(verbose=0)
    is_in_place = keep(write, results.model, "the model")
    tell_column_types(estimator)
    if is_in_place:
        results.checkpoint.unlink(missing_ok=True)
        tell(f"Wrote the model to {results.model}.")
    return is_in_place


def _assess(estimator: Any, lesson: Lesson, report: Path | None, data_name: str) -> bool:
    """Even if the model went elsewhere: no later command knows which rows were held out."""
    held_out = getattr(estimator, "held_out_rows_", lesson.held_out)
    if len(held_out):
        tell(f"Rows held out of its training: {len(held_out):,}.")
    if report is not None:
        from boltzkit.report.subject import Subject

        return write_report(Subject.after_fit(estimator, data_name, lesson.cases.rows, lesson.y, held_out), report)
    if len(held_out) and lesson.y is not None and not lesson.is_detection:
        from boltzkit.io.frames import take_rows
        from boltzkit.report.predictions import Predictions

        typer.echo(Predictions.of(estimator, take_rows(lesson.cases.rows, held_out), lesson.y[held_out]).describe())
    return True
