"""The length of a training run and its warmup-stable-decay learning rate."""

from dataclasses import dataclass, replace

from tod_cli.training.checkpoint import TrainerState

WARMUP_FRACTION = 0.03
DECAY_FRACTION = 0.6


@dataclass(frozen=True, slots=True)
class Schedule:
    """A run that ends at `max_steps` or at `max_seconds`, whichever comes first."""

    max_steps: float
    max_seconds: float
    peak_learning_rate: float

    def get_progress(self, state: TrainerState) -> float:
        """Return the fraction of the run that is complete at `state`."""
        available_seconds = self.max_seconds - state.setup_seconds
        if available_seconds <= 0:
            return 1.0
        time_fraction = (state.elapsed_seconds - state.setup_seconds) / available_seconds
        return min(1.0, max(state.step / self.max_steps, time_fraction))

    def get_learning_rate(self, progress_fraction: float) -> float:
        """Return the learning rate at `progress_fraction` of the run."""
        warmup_factor = max(progress_fraction, 1 / self.max_steps, 0.001) / WARMUP_FRACTION
        decay_factor = (1 - progress_fraction) / DECAY_FRACTION
        return self.peak_learning_rate * min(1.0, warmup_factor, decay_factor)

    def scale_length(self, fraction: float) -> Schedule:
        """Return a schedule with `fraction` of this one's steps and time."""
        max_seconds = fraction * self.max_seconds
        return replace(self, max_steps=fraction * self.max_steps, max_seconds=max_seconds)
