"""SaCLog's stages, for any architecture. Their cost is taken from the main stage's budget."""

import copy
import random
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec
import torch

from tod_cli.models.base import DialogueModel
from tod_cli.storage.atomic_write import write_atomically
from tod_cli.training.data.batching import BatchSampler
from tod_cli.training.distributed import run_on_main_process
from tod_cli.training.saclog.curriculum import CurriculumSampler
from tod_cli.training.saclog.difficulty import (
    compute_difficulty,
    compute_error_rates,
    estimate_scorable_count,
)
from tod_cli.training.saclog.preview import Preview
from tod_cli.training.trainer import Trainer, TrainingStage

# Fractions of the run. The last two are spent once for each fold.
PREVIEW_FRACTION = 0.08
FOLD_TRAINING_FRACTION = 0.04
FOLD_SCORING_FRACTION = 0.02
FOLD_COUNT = 2
MIN_SCORED_FRACTION = 0.2  # of the examples; below it, difficulty comes from the rules alone
DIFFICULTY_FILE = "difficulty.json"


def apply_saclog(model: DialogueModel[Any], stage: TrainingStage) -> TrainingStage:
    """Run the stages that precede `stage` on `model`; return `stage` with a curriculum sampler.

    Each stage has its own checkpoints, so a resumed run skips those that are complete.
    """
    examples = stage.sampler.examples
    config = stage.sampler.config
    elapsed_fraction = 0.0
    difficulties = None
    if "preview" in config.saclog_modules:
        stage.callbacks.on_stage("Previewing the schema")
        torch.manual_seed(config.seed)
        _, gazetteer = examples[0]
        preview = Preview(model, gazetteer.kb.schema.get_state_keys())
        _fit_substage(stage, "preview", BatchSampler(examples, preview, config), PREVIEW_FRACTION)
        elapsed_fraction += PREVIEW_FRACTION
    if "curriculum" in config.saclog_modules and not _meets_min_scored_fraction(model, stage):
        difficulties = [compute_difficulty(pair, 0.0) for pair in examples]
    elif "curriculum" in config.saclog_modules:
        stage.callbacks.on_stage("Scoring each turn's difficulty")
        path = stage.checkpoint_directory / DIFFICULTY_FILE
        if not path.exists():
            scores = _cross_validate_difficulties(model, stage)
            run_on_main_process(lambda: _write_difficulties(path, scores))
        difficulties = msgspec.json.decode(path.read_bytes(), type=list[float])
        elapsed_fraction += FOLD_COUNT * (FOLD_TRAINING_FRACTION + FOLD_SCORING_FRACTION)
    use_review = "review" in config.saclog_modules
    sampler = CurriculumSampler(stage.sampler, model, difficulties, use_review=use_review)
    schedule = replace(stage.schedule, max_steps=stage.schedule.max_steps * (1 - elapsed_fraction))
    return replace(stage, sampler=sampler, schedule=schedule)


def _fit_substage(stage: TrainingStage, name: str, sampler: BatchSampler, fraction: float) -> None:
    substage = TrainingStage(
        sampler=sampler,
        schedule=stage.schedule.scale_length(fraction),
        checkpoint_directory=stage.checkpoint_directory / name,
        metrics_log=replace(stage.metrics_log, stage=name),
        callbacks=stage.callbacks,
    )
    Trainer(sampler.model).fit(substage)


def _meets_min_scored_fraction(model: DialogueModel[Any], stage: TrainingStage) -> bool:
    _, gazetteer = stage.sampler.examples[0]
    budget_seconds = FOLD_SCORING_FRACTION * stage.schedule.max_seconds
    count_by_time = budget_seconds / model.estimate_seconds_per_turn(gazetteer.kb)
    scored_count = FOLD_COUNT * min(count_by_time, _estimate_count_per_fold(model, stage))
    return scored_count >= MIN_SCORED_FRACTION * len(stage.sampler.examples)


def _estimate_count_per_fold(model: DialogueModel[Any], stage: TrainingStage) -> float:
    training_count = FOLD_SCORING_FRACTION * stage.schedule.max_steps * stage.sampler.batch_size
    return estimate_scorable_count(model, stage.sampler.examples[0], training_count)


def _cross_validate_difficulties(model: DialogueModel[Any], stage: TrainingStage) -> list[float]:
    """Return each example's difficulty. One that was not scored in time gets the mean r_model."""
    examples = stage.sampler.examples
    config = stage.sampler.config
    indices = random.Random(config.seed).sample(range(len(examples)), len(examples))
    initial_weights = copy.deepcopy(model.state_dict())
    timeout_seconds = FOLD_SCORING_FRACTION * stage.schedule.max_seconds
    scored_count = int(min(_estimate_count_per_fold(model, stage), len(examples)))
    model_scores: dict[int, float] = {}
    for fold in range(FOLD_COUNT):
        training_indices = indices[fold::FOLD_COUNT] or indices
        held_out_indices = indices[1 - fold :: FOLD_COUNT][:scored_count]
        sampler = BatchSampler([examples[index] for index in training_indices], model, config)
        _fit_substage(stage, f"fold-{fold}", sampler, FOLD_TRAINING_FRACTION)
        held_out = [examples[index] for index in held_out_indices]
        error_rates = compute_error_rates(model, held_out, config.today, timeout_seconds)
        model_scores.update(zip(held_out_indices, error_rates, strict=False))
        model.load_state_dict(initial_weights)
    mean_score = fmean(model_scores.values())
    return [
        compute_difficulty(pair, model_scores.get(index, mean_score))
        for index, pair in enumerate(examples)
    ]


def _write_difficulties(path: Path, difficulties: list[float]) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(difficulties))
