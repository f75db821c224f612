"""Fits that show their progress, save checkpoints and survive Ctrl-C."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple, Self

import torch
from sklearn.utils import check_random_state

from boltzkit import team
from boltzkit.atomic import check_writable
from boltzkit.estimators.common.model_file import Storable
from boltzkit.estimators.common.progress import progress_bar
from boltzkit.learning.interrupts import uninterrupted
from boltzkit.nets.precision import own_precision

Checkpoint = str | os.PathLike[str] | None

CHECKPOINT_SECONDS = 30
_FREE_TO_CHANGE = ("device", "verbose", "random_state")  # the seed is kept with the fit


class Moment(NamedTuple):
    """What a fit yields between small pieces of work. A fit of several stages chains theirs."""

    stage: str
    progress: float
    # Gives the estimator the model as it stands, and ``_paused``. It stays valid until the next moment is yielded.
    pause: Callable[[], None]


class Resumable(Storable):
    verbose: Any
    random_state: Any
    _paused: dict[str, Any] | None = None  # an interrupted fit

    def _shares_work(self) -> bool:
        """Whether a fit under torchrun is one job for all processes. Otherwise each does all of it.

        If so, all must yield the same moments. They do if only ``Fit`` and ``Training`` act on a clock or an estimate.
        """
        return False

    def _interrupted_fit(self) -> dict[str, Any]:
        if self._paused is None:
            raise ValueError("This model has no interrupted fit to resume.")
        return self._paused

    def _fixed_settings(self) -> dict[str, str]:
        settings = self.get_params(deep=False)  # type: ignore[attr-defined]
        return {name: _text(value) for name, value in settings.items() if name not in _FREE_TO_CHANGE}

    def _identify(self, fingerprint: str, paused: dict[str, Any] | None) -> dict[str, Any]:
        """What must be the same when a fit is resumed. A pause keeps it as ``_paused["identity"]``."""
        identity = self._fixed_settings()
        team.current().require_same(data=fingerprint, checkpoint=paused is not None)
        before = paused["identity"] if paused else {}
        if before.get("data", fingerprint) != fingerprint:
            raise ValueError("Cannot resume: the data is not what the interrupted fit was given.")
        if changed := [name for name, value in identity.items() if before.get(name, value) != value]:
            raise ValueError(f"Cannot resume with other settings than the interrupted fit's: {', '.join(changed)}.")
        return identity | {"data": fingerprint}

    def _run(self, moments: Iterator[Moment], checkpoint: Checkpoint) -> Self:
        if checkpoint is not None and team.leads():
            check_writable(checkpoint)
        with team.joined(self._shares_work()) as crew, self._agreed(crew) as interrupts:
            self._follow(moments, checkpoint, crew, interrupts)
        return self

    @contextmanager
    def _agreed(self, crew: team.Team) -> Iterator[list[Any]]:
        """With one ``random_state`` for the team. Yields the Ctrl-Cs that wait until all processes can stop at once."""
        if crew.size == 1:
            yield []
            return
        own = self.random_state
        facts = {name: re.sub(r" at 0x\w+", "", fact) for name, fact in self._fixed_settings().items()}
        crew.require_same(estimator=type(self).__name__, random_state=isinstance(own, Integral) and str(own), **facts)
        try:
            if not isinstance(own, Integral):
                self.random_state = crew.first(check_random_state(own))
            with uninterrupted() as interrupts:
                yield interrupts
        finally:
            self.random_state = own

    @torch.inference_mode(False)  # the caller's mode is for the caller's own networks
    @own_precision()
    def _follow(self, moments: Iterator[Moment], checkpoint: Checkpoint, crew: team.Team, interrupts: list) -> None:
        def keep(moment: Moment) -> None:
            moment.pause()
            if checkpoint is not None and team.leads():
                self.save(checkpoint)
            crew.gather(None)  # torchrun ends every process as soon as one has ended

        moment, saved = None, time.monotonic()
        with progress_bar(bool(self.verbose)) as show:
            try:
                for moment in moments:
                    show(moment.stage, moment.progress)
                    is_due = checkpoint is not None and time.monotonic() - saved > CHECKPOINT_SECONDS
                    votes = crew.gather((is_due, bool(interrupts)))
                    if any(wants_to_stop for _, wants_to_stop in votes):
                        raise KeyboardInterrupt
                    if votes[0][0]:
                        keep(moment)
                        saved = time.monotonic()
            except KeyboardInterrupt:
                if moment is not None:
                    keep(moment)
                raise


def _text(setting: Any) -> str:
    """The same before and after a model file, which turns NumPy's numbers into Python's."""
    setting = setting.tolist() if hasattr(setting, "tolist") else setting
    if hasattr(setting, "items"):
        return _text(list(setting.items()))
    return str([_text(part) for part in setting] if isinstance(setting, list | tuple) else setting)
