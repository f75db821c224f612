"""What ``fit`` learns from: the data, the task, and the rows that it keeps for a test."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from boltzkit.cli.cases import Cases, Wanted, is_voc, labels_beside, read_folder, read_scenes, read_table
from boltzkit.cli.families import DETECTOR, IMAGES, Family
from boltzkit.cli.inputs import listed
from boltzkit.cli.messages import tell
from boltzkit.cli.tasks import Task, choose_task, tell_task, values_for
from boltzkit.io.options import ReadOptions

_MOST_HELD_OUT = 2000


@dataclass
class Lesson:
    cases: Cases
    task: Task | None = None
    y: Any = None
    is_detection: bool = False
    held_out: Any = field(default_factory=list)  # the rows' numbers
    has_own_test: bool = False

    @property
    def labelled(self) -> Any:
        """The numbers of the rows that have a target; of all, if none is wanted."""
        import numpy as np

        from boltzkit.io.labels import labelled_rows

        return np.arange(self.cases.rows.shape[0]) if self.y is None else labelled_rows(self.y)

    def hold_out(self, share: float, is_capped: bool) -> None:
        """The same rows on every run. Each class keeps one for training."""
        import numpy as np
        import pandas as pd

        if not 0 <= share < 1:
            raise ValueError(f"--validation-fraction must be from 0 to below 1, not {share}.")
        if self.has_own_test or not share:
            return
        order = np.random.default_rng(0).permutation(self.labelled)
        count = min(math.ceil(share * len(order)), _MOST_HELD_OUT if is_capped else len(order))
        has_classes = self.task is Task.classify and not self.is_detection
        self.held_out = np.sort((order[pd.Series(self.y[order]).duplicated()] if has_classes else order[1:])[:count])

    def training_data(self) -> tuple[Any, ...]:
        import numpy as np

        from boltzkit.io.frames import take_rows

        parts = (self.cases.rows,) if self.y is None else (self.cases.rows, self.y)
        if not len(self.held_out):
            return parts
        kept = np.delete(np.arange(self.cases.rows.shape[0]), self.held_out)
        return tuple(take_rows(part, kept) for part in parts)


def read_lesson(path: Path, options: ReadOptions, wanted: Wanted, family: Family | None, task: Task | None) -> Lesson:
    if family is DETECTOR or path.is_dir():
        if task is Task.regress:
            raise ValueError(f"The pictures of {path} have classes, and no numbers for --task regress.")
        return _of_folder(path, wanted, family)
    needs_labels = task is not None or (family is not None and family.unsupervised is None)
    if needs_labels and not (wanted.columns or wanted.file) and (beside := labels_beside(path)):
        tell(f"Taking the labels from {beside}.")
        wanted = replace(wanted, file=beside)
    cases = read_table(path, options, wanted)
    if cases.targets is None:
        if task is not None or wanted.marker is not None:
            raise ValueError("--task and --unlabeled are about a target. Name it with --target or --labels.")
        return Lesson(cases)
    if wanted.file:
        _drop_copies_of_targets(cases, list(cases.targets), path)
    chosen = task or choose_task(cases, options, family is not None and family.regressor is None)
    lesson = Lesson(cases, chosen, values_for(chosen, cases, options))
    tell_task(chosen, cases, lesson.y, was_chosen=task is None)
    return lesson


def _drop_copies_of_targets(cases: Cases, names: list[str], path: Path) -> None:
    """The data may have the column that the file of labels has, and it would give the answer away."""
    from boltzkit.io.frames import has_names
    from boltzkit.io.labels import split_off

    columns: Any = cases.rows.columns if has_names(cases.rows) else ()
    if positions := [position for position, column in enumerate(columns) if column in names]:
        if len(positions) == len(columns):
            raise ValueError(f"{path} has no column to predict from: all are targets.")
        tell(f"Left out of {path}, because the labels have that name: {listed(list(columns[positions]))}.")
        cases.rows, cases.positions = split_off(cases.rows, positions)[0], positions


def _of_folder(path: Path, wanted: Wanted, family: Family | None) -> Lesson:
    if family not in (None, IMAGES, DETECTOR):
        raise ValueError(f"{path} is a folder, and only the image networks and rcnn read folders of pictures.")
    if wanted.columns or wanted.file:
        raise ValueError(f"The labels of {path} are its subfolders or annotations. Leave out --target and --labels.")
    if family is DETECTOR or (family is None and is_voc(path)):
        return _of_scenes(path)
    cases = read_folder(path, wanted.marker)
    lesson = Lesson(cases, Task.classify, values_for(Task.classify, cases, ReadOptions()))
    tell_task(Task.classify, cases, lesson.y, was_chosen=False)
    return lesson


def _of_scenes(path: Path) -> Lesson:
    """The pictures of a folder's own test list come last, and are held out."""
    import numpy as np

    parts = [read_scenes(path, for_test=False)]
    if has_test := (path / "ImageSets/Main/test.txt").is_file():
        parts.append(read_scenes(path, for_test=True))
    rows = np.concatenate([part.rows for part in parts])
    y = np.concatenate([values_for(Task.classify, part, ReadOptions()) for part in parts])
    return Lesson(Cases(rows), Task.classify, y, True, np.arange(len(parts[0].rows), len(rows)), has_test)
