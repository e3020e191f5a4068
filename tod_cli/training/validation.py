"""Validation during training, on a sample whose size is proportional to the run's length."""

from pathlib import Path
from typing import Any

from tod_cli.core.dialogue import Dialogue
from tod_cli.dialogue.batch_runner import BatchDialogueRunner
from tod_cli.evaluation.metrics.dst import Accuracy, DstMetrics
from tod_cli.evaluation.value_matching import ValueMatcher
from tod_cli.inference.loading import add_default_response_model, load_model
from tod_cli.inference.model_directory import ModelDirectory
from tod_cli.models.base import DialogueModel
from tod_cli.training.config import TrainingConfig
from tod_cli.training.data.dataset import ValidationSet

DEFAULT_RUN_MINUTES = 60  # assumed without --minutes


def validate_model(
    model: DialogueModel[Any], validation_set: ValidationSet, config: TrainingConfig
) -> Accuracy:
    """Return the JGA of the current weights of `model` on the sample of `validation_set`."""
    runner = BatchDialogueRunner(
        add_default_response_model(model.build_tracker(validation_set.kb)), config.today
    )
    return _compute_jga(runner, _select_dialogues(model, validation_set, config))


def validate_saved_model(
    model: DialogueModel[Any],
    validation_set: ValidationSet,
    config: TrainingConfig,
    directory: Path,
) -> Accuracy:
    """Return the JGA of `model`, as saved to `directory`, on the sample of `validation_set`."""
    saved_model = load_model(
        ModelDirectory.open(str(directory)), validation_set.kb, batch_mode=True
    )
    runner = BatchDialogueRunner(saved_model, config.today)
    return _compute_jga(runner, _select_dialogues(model, validation_set, config))


def estimate_validation_seconds(
    model: DialogueModel[Any], validation_set: ValidationSet, config: TrainingConfig
) -> float:
    """Estimate the duration of one validation of `model` on `validation_set`."""
    turn_count = sum(
        len(dialogue.turns) for dialogue in _select_dialogues(model, validation_set, config)
    )
    return turn_count * model.estimate_seconds_per_turn(validation_set.kb)


def _compute_jga(runner: BatchDialogueRunner, dialogues: list[Dialogue]) -> Accuracy:
    metrics = DstMetrics(ValueMatcher())
    for dialogue, turns in runner.run(dialogues):
        metrics.add(dialogue, [turn.dialogue_state.belief_state for turn in turns])
    return metrics.joint_goal_accuracy


def _select_dialogues(
    model: DialogueModel[Any], validation_set: ValidationSet, config: TrainingConfig
) -> list[Dialogue]:
    """Select one second of inference for each minute of the run, and at least one dialogue."""
    budget_seconds = config.minutes or DEFAULT_RUN_MINUTES
    max_turn_count = budget_seconds / model.estimate_seconds_per_turn(validation_set.kb)
    turn_count = 0
    for index, dialogue in enumerate(validation_set.dialogues):
        turn_count += len(dialogue.turns)
        if turn_count >= max_turn_count:
            return validation_set.dialogues[: index + 1]
    return validation_set.dialogues
