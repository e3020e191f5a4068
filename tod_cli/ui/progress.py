"""Progress on standard error: a live bar on a terminal, and periodic plain lines in a log file."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

if TYPE_CHECKING:
    from tod_cli.training.trainer import StepMetrics

LOG_INTERVAL_SECONDS = 60
LOSS_SMOOTHING_FACTOR = 0.03  # the weight of the latest step in the exponential moving average


@contextmanager
def show_counter(description: str) -> Iterator[Callable[[], None]]:
    """Show a counter labeled `description` on a terminal; yield the function that increments it."""
    console = Console(stderr=True)
    progress = Progress(
        SpinnerColumn(),
        TextColumn(f"{description}: {{task.completed:,.0f}}"),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    with progress:
        task_id = progress.add_task(description, total=None)
        yield lambda: progress.advance(task_id)


class _ProgressSample(NamedTuple):
    timestamp: float
    progress_fraction: float


class TrainingProgress:
    """A context manager that shows training's stage, losses, remaining time and dev scores."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._progress_bar = Progress(
            BarColumn(bar_width=16),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
            refresh_per_second=2,
        )
        self._task_id = self._progress_bar.add_task("", total=None)
        self._first_sample: _ProgressSample | None = None  # of this stage, in this process
        self._smoothed_losses: dict[str, float] = {}
        self._last_log_time = 0.0
        self._printed_score_count = 0

    def __enter__(self) -> Self:
        self._progress_bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._progress_bar.disable:
            self._progress_bar.stop()

    def show_stage(self, name: str) -> None:
        """Show that the stage `name` has started."""
        self._first_sample = None
        self._smoothed_losses = {}
        self._progress_bar.update(self._task_id, description=name)
        if self._progress_bar.disable:
            self._console.print(name)

    def show_step(self, metrics: StepMetrics) -> None:
        """Show the `metrics` of one optimizer step, and any new validation score."""
        now = time.monotonic()
        fraction = metrics.progress_fraction
        self._update_smoothed_losses(metrics.losses)
        losses = " ".join(f"{loss:.2f} {name}" for name, loss in self._smoothed_losses.items())
        description = f"{fraction:.0%}, {metrics.example_count:,} turns, loss {losses}"
        remaining_time = self._estimate_remaining_time(_ProgressSample(now, fraction))
        if remaining_time is not None:
            description += f", {remaining_time} left"
        self._progress_bar.update(
            self._task_id, description=description, total=1, completed=fraction
        )
        if self._progress_bar.disable and now - self._last_log_time > LOG_INTERVAL_SECONDS:
            self._console.print(description)
            self._last_log_time = now
        validation_scores = metrics.state.validation_scores
        for step, jga in validation_scores[self._printed_score_count :]:
            self._console.print(f"Step {step:,}: dev JGA {jga:.1f}")
        self._printed_score_count = len(validation_scores)

    def _update_smoothed_losses(self, losses: Mapping[str, float]) -> None:
        """Add one step's `losses` to their moving averages."""
        for name, loss in losses.items():
            average = self._smoothed_losses.get(name, loss)
            self._smoothed_losses[name] = average + LOSS_SMOOTHING_FACTOR * (loss - average)

    def _estimate_remaining_time(self, sample: _ProgressSample) -> timedelta | None:
        """Extrapolate from the stage's first sample to `sample`; return None with no progress."""
        if self._first_sample is None:
            self._first_sample = sample
        completed_fraction = sample.progress_fraction - self._first_sample.progress_fraction
        if completed_fraction <= 0:
            return None
        elapsed_seconds = sample.timestamp - self._first_sample.timestamp
        remaining_seconds = elapsed_seconds * (1 - sample.progress_fraction) / completed_fraction
        return timedelta(seconds=round(remaining_seconds))
