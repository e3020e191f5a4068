"""The training loop, with validation, logging, and checkpoints from which any stop can resume."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.nn.utils import clip_grad_norm_

from tod_cli.evaluation.metrics.dst import Accuracy
from tod_cli.models.base import Features, TrainableModule
from tod_cli.training import distributed as hardware
from tod_cli.training.checkpoint import (
    BEST_CHECKPOINT,
    LAST_CHECKPOINT,
    TrainerState,
    load_checkpoint,
    save_checkpoint,
)
from tod_cli.training.data.batching import BatchSampler
from tod_cli.training.lr_schedule import Schedule
from tod_cli.training.memory import retain_freed_memory
from tod_cli.training.metrics_log import MetricsLog

CHECKPOINT_INTERVAL_SECONDS = 300
LOGGING_INTERVAL_STEPS = 10
VALIDATION_POINTS = (0.5, 0.85, 1.0)  # fractions of the run
MIN_VALIDATION_TURNS = 200  # with fewer, the latest checkpoint is always preferred
MAX_GRADIENT_NORM = 1.0


class DivergenceError(Exception):
    """A gradient is not finite."""

    restored_state: TrainerState | None = None  # of the checkpoint that the model was reset to


@dataclass(frozen=True, slots=True)
class StepMetrics:
    """The result of one training step."""

    state: TrainerState
    progress_fraction: float
    example_count: int  # since the start of the stage
    learning_rate: float
    losses: dict[str, float]  # per example


@dataclass(frozen=True, slots=True)
class TrainerCallbacks:
    """The functions to which a run reports its progress."""

    on_stage: Callable[[str], None] = lambda _: None
    on_step: Callable[[StepMetrics], None] = lambda _: None


@dataclass(frozen=True, slots=True)
class TrainingStage:
    """The data, schedule and outputs of one call of `Trainer.fit`."""

    sampler: BatchSampler
    schedule: Schedule
    checkpoint_directory: Path
    metrics_log: MetricsLog
    callbacks: TrainerCallbacks
    validate: Callable[[], Accuracy] | None = None  # returns the JGA of the current weights


class Trainer:
    """An AdamW trainer. Several processes shard each batch, so they learn what one would."""

    def __init__(self, model: TrainableModule[Any]) -> None:
        retain_freed_memory()
        self.model = model
        self._accelerator = hardware.get_accelerator()
        self._use_bf16 = hardware.has_fast_bf16()
        self._distributed_model = self._accelerator.prepare_model(model)
        trainable = {name: item for name, item in model.named_parameters() if item.requires_grad}
        self._trainable_parameters = list(trainable.values())
        groups = [
            {"params": [parameter], "lr_multiplier": model.get_learning_rate_multiplier(name)}
            for name, parameter in trainable.items()
        ]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.0, fused=True)

    def run_training_step(
        self, batch: Sequence[Features], learning_rate: float
    ) -> dict[str, float]:
        """Update the weights on this rank's shard of `batch`; return each loss per example."""
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate * group["lr_multiplier"]
        world_size = self._accelerator.num_processes
        shard = batch[self._accelerator.process_index :: world_size]
        self._distributed_model.train()
        with torch.autocast(self._accelerator.device.type, torch.bfloat16, enabled=self._use_bf16):
            losses = self._distributed_model(shard)
        # DDP averages gradients over ranks, so multiply by world_size for the mean over `batch`.
        self._accelerator.backward(sum(losses.values()) * world_size / len(batch))
        gradient_norm = clip_grad_norm_(self._trainable_parameters, MAX_GRADIENT_NORM)
        if not gradient_norm.isfinite():
            raise DivergenceError(f"gradient_norm={gradient_norm} at {learning_rate=:g}")
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.model.eval()
        return {name: loss.item() / len(shard) for name, loss in losses.items()}

    def fit(self, stage: TrainingStage, start_time: float | None = None) -> TrainerState:
        """Run or resume `stage`, and leave its best weights in the model.

        `start_time` is the `time.monotonic()` from which the schedule's time limit counts.
        """
        start_time = start_time or time.monotonic()
        last_path = stage.checkpoint_directory / LAST_CHECKPOINT
        best_path = stage.checkpoint_directory / BEST_CHECKPOINT
        if last_path.exists():
            state = load_checkpoint(last_path, self.model, self.optimizer)
            start_time -= state.elapsed_seconds
        else:
            setup_seconds = self._all_reduce_mean(time.monotonic() - start_time)
            state = TrainerState(elapsed_seconds=setup_seconds, setup_seconds=setup_seconds)
        if self._accelerator.is_main_process:
            stage.metrics_log.discard_after(state.step)
        try:
            self._run_steps(stage, state, start_time)
        except DivergenceError as error:
            path = best_path if best_path.exists() else last_path
            if path.exists():
                error.restored_state = load_checkpoint(path, self.model)
            raise
        if state.validation_scores:
            load_checkpoint(best_path, self.model)
        return state

    def _run_steps(self, stage: TrainingStage, state: TrainerState, start_time: float) -> None:
        save_time = time.monotonic()
        seed = stage.sampler.config.seed
        with _defer_interrupts() as interrupted:
            while (progress := stage.schedule.get_progress(state)) < 1:
                batch = stage.sampler.get_batch(state, progress)
                # Seed dropout by the step, so that a resumed run repeats it.
                torch.manual_seed(hash((seed, state.step, self._accelerator.process_index)))
                learning_rate = stage.schedule.get_learning_rate(progress)
                losses = self.run_training_step(batch, learning_rate)
                state.step += 1
                state.elapsed_seconds = self._all_reduce_mean(time.monotonic() - start_time)
                should_stop = self._all_reduce_mean(interrupted.is_set()) > 0
                new_progress = stage.schedule.get_progress(state)
                example_count = state.step * stage.sampler.batch_size
                metrics = StepMetrics(state, new_progress, example_count, learning_rate, losses)
                if self._accelerator.is_main_process:
                    _log_step(stage.metrics_log, metrics)
                    if any(
                        progress < validation_fraction <= new_progress
                        for validation_fraction in VALIDATION_POINTS
                    ):
                        self._validate(stage, state)
                stage.callbacks.on_step(metrics)
                is_save_due = time.monotonic() - save_time > CHECKPOINT_INTERVAL_SECONDS
                should_save = should_stop or is_save_due or new_progress == 1
                if should_save and self._accelerator.is_main_process:
                    path = stage.checkpoint_directory / LAST_CHECKPOINT
                    save_checkpoint(path, self.model, state, self.optimizer)
                    save_time = time.monotonic()
                if should_stop:
                    raise KeyboardInterrupt

    def _validate(self, stage: TrainingStage, state: TrainerState) -> None:
        """Save the weights as the best, unless earlier ones lead by over one standard error."""
        if stage.validate is None:
            return
        jga = stage.validate()
        state.validation_scores.append((state.step, jga.percent))
        variance = max(jga.percent * (100 - jga.percent), 900)  # at least that of a JGA of 10%
        standard_error = math.sqrt(variance / max(jga.total_count, 1))
        best_score = max(score for _, score in state.validation_scores)
        is_best = (
            jga.total_count < MIN_VALIDATION_TURNS or jga.percent + standard_error >= best_score
        )
        if is_best:
            state.best_accuracy = jga
            save_checkpoint(stage.checkpoint_directory / BEST_CHECKPOINT, self.model, state)
        stage.metrics_log.append_record(
            "validation", state.step, jga=jga.percent, turns=jga.total_count, is_best=is_best
        )

    def _all_reduce_mean(self, value: float) -> float:
        """Return the mean of `value` over the ranks, so that all stop at the same step."""
        if self._accelerator.num_processes == 1:
            return value
        tensor = torch.tensor(float(value), device=self._accelerator.device)
        return float(self._accelerator.reduce(tensor, "mean"))


def _log_step(metrics_log: MetricsLog, metrics: StepMetrics) -> None:
    step = metrics.state.step
    if step == 1 or step % LOGGING_INTERVAL_STEPS == 0 or metrics.progress_fraction == 1:
        metrics_log.append_record(
            "step",
            step,
            examples=metrics.example_count,
            seconds=round(metrics.state.elapsed_seconds, 2),
            learning_rate=metrics.learning_rate,
            losses=metrics.losses,
        )


@contextmanager
def _defer_interrupts() -> Iterator[threading.Event]:
    """Turn SIGINT and SIGTERM into an event, so that a checkpoint never holds half a step."""
    interrupted = threading.Event()
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[number] = signal.signal(number, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
