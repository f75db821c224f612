"""Sharing ``max_time`` between the stages of a fit."""

from boltzkit.kernels.cpu.jit import working_time


class Budget:
    def __init__(self, seconds: float | None, elapsed: float = 0.0) -> None:
        self._seconds, self._zero_time = seconds, working_time() - elapsed

    @property
    def elapsed(self) -> float:
        return working_time() - self._zero_time

    def part(self, share: float) -> "Budget":
        """On the same clock, and ending sooner."""
        return Budget(self._seconds and share * self._seconds, self.elapsed)

    def seconds_left(self, share: float = 1.0) -> float | None:
        return None if self._seconds is None else max(share * (self._seconds - self.elapsed), 1e-3)

    def has_used(self, share: float = 1.0) -> bool:
        return self._seconds is not None and self.elapsed > share * self._seconds
