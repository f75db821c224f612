"""Every number that the training loop needs."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Plan:
    n_steps: int
    batch_size: int  # of labelled rows
    learning_rate: float  # at its peak
    optimizer: str = "adam"  # or "muon", which leaves biases and gains to Adam
    weight_decay: float = 0.0  # on matrices and filters, not on biases
    rate_factors: dict[str, float] = field(default_factory=dict)  # by the start of a parameter's name
    warm_up: float = 0.05  # as a share of the run
    watches: bool = False  # whether to hold rows out at first, and to shorten the run if it overfits
    mixed_precision: bool = False
    max_time: float | None = None

    def rate(self, progress: float) -> float:
        """It rises through the warm-up, and then falls linearly to zero."""
        rising = (progress + 1 / self.n_steps) / max(self.warm_up, 1 / self.n_steps)
        return self.learning_rate * min(rising, (1 - progress) / (1 - self.warm_up), 1.0)
