"""`tod train` from end to end: set up a run, fit the model and save it."""

import math
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from tod_cli.core.errors import TodError
from tod_cli.evaluation.metrics.dst import Accuracy
from tod_cli.inference.model_config import MODEL_FORMAT_VERSION
from tod_cli.inference.model_directory import DOMAIN_DIRECTORY, ModelDirectory
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.models.base import DialogueModel
from tod_cli.storage.atomic_write import write_atomically
from tod_cli.storage.output_guards import check_output_directory
from tod_cli.training.checkpoint import INITIAL_CHECKPOINT, TrainerState, average_weights
from tod_cli.training.config import TrainingConfig
from tod_cli.training.data.batching import BatchSampler
from tod_cli.training.data.dataset import (
    TrainingDataset,
    build_dataset,
    load_training_knowledge_base,
)
from tod_cli.training.distillation import Distillation
from tod_cli.training.distributed import get_accelerator, run_on_main_process
from tod_cli.training.lr_schedule import Schedule
from tod_cli.training.memory import check_batch_memory
from tod_cli.training.metrics_log import METRICS_FILE, MetricsLog
from tod_cli.training.model_initialization import initialize_model, resolve_config
from tod_cli.training.run_directory import RunDirectory
from tod_cli.training.saclog.stages import apply_saclog
from tod_cli.training.trainer import DivergenceError, Trainer, TrainerCallbacks, TrainingStage
from tod_cli.training.validation import (
    estimate_validation_seconds,
    validate_model,
    validate_saved_model,
)

CONFIRMATION_THRESHOLD = 0.4  # synthetic dialogues teach the answers to "did you mean...?"
MIN_TRAINING_FRACTION = 0.4  # of --minutes, whatever validation and export are estimated to take


@dataclass(frozen=True, slots=True)
class TrainingSummary:
    """The result of a finished run."""

    example_count: int
    minutes: float
    scores: dict[str, tuple[float | None, Accuracy]]  # JGA before and after, by validation set


def train_model(
    config: TrainingConfig,
    output_directory: Path,
    callbacks: TrainerCallbacks,
    start_time: float,
    *,
    keep_run: bool = False,
) -> TrainingSummary:
    """Train a model with `config` into `output_directory`, reporting to `callbacks`.

    --minutes counts from `start_time`, a `time.monotonic()`. `keep_run` keeps the checkpoints.
    """
    run = RunDirectory(output_directory)
    if run.is_resumable():
        raise TodError(
            f"{output_directory} holds an unfinished run. Add --resume, or give -o a new directory."
        )
    check_output_directory(output_directory)
    get_accelerator().wait_for_everyone()
    initial_model = (
        ModelDirectory.open(config.initial_checkpoint) if config.initial_checkpoint else None
    )
    config = resolve_config(config, initial_model)
    callbacks.on_stage("Reading the data")
    kb = load_training_knowledge_base(config, initial_model)
    dataset = build_dataset(config, kb, initial_model.config.seen_slots if initial_model else None)
    callbacks.on_stage("Loading the starting weights")
    model, config = initialize_model(config, initial_model, kb, dataset)
    check_batch_memory(BatchSampler(dataset.examples, model, config))
    run_on_main_process(partial(_create_run, output_directory, config, model, kb, dataset))
    return _complete_run(run, dataset, callbacks, start_time, keep_run=keep_run)


def resume_training(
    output_directory: Path,
    callbacks: TrainerCallbacks,
    start_time: float,
    *,
    keep_run: bool = False,
) -> TrainingSummary:
    """Resume the run in `output_directory`. The other parameters are those of `train_model`."""
    run = RunDirectory(output_directory)
    config = run.read_training_config()
    callbacks.on_stage("Reading the data")
    seen_slots = run.read_model_config().seen_slots if config.initial_checkpoint else None
    dataset = build_dataset(
        config, KnowledgeBase.open(output_directory / DOMAIN_DIRECTORY), seen_slots
    )
    if run.read_dataset_checksum() != dataset.checksum:
        raise TodError(
            f"The data has changed since {output_directory} was started. Restore it, or start "
            "again in a new directory."
        )
    return _complete_run(run, dataset, callbacks, start_time, keep_run=keep_run)


def _create_run(
    output_directory: Path,
    config: TrainingConfig,
    model: DialogueModel[Any],
    kb: KnowledgeBase,
    dataset: TrainingDataset,
) -> None:
    initial_scores = {}
    if config.initial_checkpoint:
        initial_model = type(model).from_directory(ModelDirectory.open(config.initial_checkpoint))
        for validation_set in dataset.validation_sets:
            initial_scores[validation_set.name] = validate_model(
                initial_model, validation_set, config
            ).percent
    with write_atomically(output_directory) as temporary_path:
        kb.write_model_copy(temporary_path / DOMAIN_DIRECTORY)
        RunDirectory(temporary_path).create(model, config, initial_scores, dataset.checksum)


def _complete_run(
    run: RunDirectory,
    dataset: TrainingDataset,
    callbacks: TrainerCallbacks,
    start_time: float,
    *,
    keep_run: bool,
) -> TrainingSummary:
    is_main_process = get_accelerator().is_main_process
    config = run.read_training_config()
    model = run.load_initial_model()
    summary = TrainingSummary(0, 0, {})
    with _lock_run(run):
        try:
            state = _fit_model(model, config, dataset, run, callbacks, start_time)
        except DivergenceError as error:
            message = "The loss is no longer finite."
            if error.restored_state is not None:
                step = error.restored_state.step
                message += f" {run.output_directory} is the model of step {step:,}."
                if is_main_process:
                    _save_model(model, config, dataset, run, error.restored_state)
            raise TodError(
                f"{message} Train again in a new directory, "
                f"with a --rate under {config.learning_rate:g}."
            ) from error
        finally:
            get_accelerator().free_memory()  # it keeps a reference to every model that it prepared
        if is_main_process and state.step:
            callbacks.on_stage("Writing the model")
            if config.weight_averaging_ratio:
                average_weights(run.path / INITIAL_CHECKPOINT, model, config.weight_averaging_ratio)
                state.best_accuracy = None  # it was measured before averaging
            summary = _save_model(model, config, dataset, run, state)
    if not state.step:
        if is_main_process:
            shutil.rmtree(run.output_directory)
        raise TodError(
            f"Setup took {state.elapsed_seconds:.0f} seconds, which leaves no time to train. "
            "Increase --minutes."
        )
    if is_main_process and not keep_run:
        shutil.rmtree(run.path)
    return summary


@contextmanager
def _lock_run(run: RunDirectory) -> Iterator[None]:
    """Hold the lock of `run` on the main process, which is the only one that writes."""
    lock = FileLock(run.path / "lock", timeout=0)
    try:
        if get_accelerator().is_main_process:
            lock.acquire()
    except Timeout as error:
        raise TodError(
            f"Another process is training {run.output_directory}. Wait, or stop it."
        ) from error
    try:
        yield
    finally:
        lock.release()


def _fit_model(
    model: DialogueModel[Any],
    config: TrainingConfig,
    dataset: TrainingDataset,
    run: RunDirectory,
    callbacks: TrainerCallbacks,
    start_time: float,
) -> TrainerState:
    module = Distillation(model, config.teacher) if config.teacher else model
    sampler = BatchSampler(dataset.examples, module, config)
    stage = TrainingStage(
        sampler=sampler,
        schedule=_build_schedule(config, sampler, model, dataset),
        checkpoint_directory=run.path,
        metrics_log=MetricsLog(run.output_directory / METRICS_FILE, "training"),
        callbacks=callbacks,
        validate=partial(validate_model, model, dataset.validation_sets[0], config)
        if dataset.validation_sets
        else None,
    )
    if config.saclog_modules:
        try:
            stage = apply_saclog(model, stage)
        except DivergenceError as error:
            error.restored_state = None  # an auxiliary stage's checkpoint is not a trained tracker
            raise
    callbacks.on_stage("Training")
    return Trainer(module).fit(stage, start_time)


def _build_schedule(
    config: TrainingConfig,
    sampler: BatchSampler,
    model: DialogueModel[Any],
    dataset: TrainingDataset,
) -> Schedule:
    epochs = config.epochs or model.default_hyperparameters.epochs
    max_seconds = math.inf
    if config.minutes:
        epochs = config.epochs or math.inf
        total_seconds = 60 * config.minutes
        final_seconds = model.capabilities.export_seconds
        for validation_set in dataset.validation_sets:
            final_seconds += estimate_validation_seconds(model, validation_set, config)
        max_seconds = max(total_seconds - final_seconds, MIN_TRAINING_FRACTION * total_seconds)
    max_steps = epochs * sampler.epoch_size / sampler.batch_size
    return Schedule(max_steps, max_seconds, config.learning_rate or 0)


def _save_model(
    model: DialogueModel[Any],
    config: TrainingConfig,
    dataset: TrainingDataset,
    run: RunDirectory,
    state: TrainerState,
) -> TrainingSummary:
    start_time = time.monotonic()
    initial_scores = run.read_initial_scores()
    example_count = state.step * min(config.batch_size or 1, len(dataset.examples))
    record = _build_public_config(config, model)
    record["turns"] = example_count
    record["dev_jga"] = state.best_accuracy and round(state.best_accuracy.percent, 2)
    model_config = model.config
    model.config = msgspec.structs.replace(
        model_config,
        format=MODEL_FORMAT_VERSION,
        confirmation_threshold=CONFIRMATION_THRESHOLD
        if config.use_synthetic_data
        else model_config.confirmation_threshold,
        training_runs=(*model_config.training_runs, record),
        training_fingerprints=b"".join(
            sorted(model_config.get_fingerprints() | dataset.fingerprints)
        ),
    )
    model.save(run.output_directory)
    scores = {}
    for index, validation_set in enumerate(dataset.validation_sets):
        # Training has scored the first set, and only quantization could change that score.
        if index == 0 and state.best_accuracy and not model.capabilities.quantizes_on_export:
            final_score = state.best_accuracy
        else:
            final_score = validate_saved_model(model, validation_set, config, run.output_directory)
        scores[validation_set.name] = (initial_scores.get(validation_set.name), final_score)
    total_seconds = state.elapsed_seconds + time.monotonic() - start_time
    return TrainingSummary(example_count, total_seconds / 60, scores)


def _build_public_config(config: TrainingConfig, model: DialogueModel[Any]) -> dict[str, Any]:
    """Return `config` for `model.json`, without local directories or the names of speakers."""
    record: dict[str, Any] = msgspec.to_builtins(config)
    del record["log_options"]
    record["data"] = [Path(path).name for path in config.data]
    for key in ("start", "teacher", "domain"):
        if record[key]:
            record[key] = Path(record[key]).name
    record["backbone"] = config.backbone and model.config.backbone
    return record
