"""`tod audit --folds`: each label is audited by a model that was not trained on its dialogue."""

import tempfile
import time
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from tod_cli.annotation.audit import AuditFinding, audit_dialogues
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.data.formats.native import write_dialogues
from tod_cli.evaluation.context import EvaluationContext
from tod_cli.inference.loading import open_model
from tod_cli.inference.model_directory import DOMAIN_DIRECTORY, ModelDirectory
from tod_cli.training import train as run
from tod_cli.training.config import TrainingConfig
from tod_cli.training.trainer import TrainerCallbacks


def audit_with_cross_validation(
    dialogues: Sequence[Dialogue],
    context: EvaluationContext,
    initial_model: ModelDirectory,
    fold_count: int,
    minutes: float,
    log_message: Callable[[str], None],
) -> list[AuditFinding]:
    """Audit `dialogues` with `fold_count` models, each fine-tuned for `minutes`.

    They start from `initial_model`, or from its backbone if it was trained on any of `dialogues`.
    """
    # Duplicates of one dialogue share a fold.
    fingerprints = dict.fromkeys(dialogue.compute_fingerprint() for dialogue in dialogues)
    if len(fingerprints) < fold_count:
        raise TodError(f"{fold_count} folds need as many different dialogues. Give --folds fewer.")
    folds = {fingerprint: index % fold_count for index, fingerprint in enumerate(fingerprints)}
    model_config = initial_model.config
    config = TrainingConfig(
        arch=model_config.arch,
        minutes=minutes,
        train_responses=False,
        today=context.today or date.today(),
    )
    if model_config.count_seen_dialogues(dialogues):
        variant = model_config.training_runs[0].get("variant")
        config = replace(config, backbone=model_config.backbone or None, variant=variant)
    else:
        config = replace(config, initial_checkpoint=str(initial_model.path))
    findings: list[AuditFinding] = []
    for fold in range(fold_count):
        log_message(f"Training for fold {fold + 1} of {fold_count}")
        training_dialogues = [
            dialogue for dialogue in dialogues if folds[dialogue.compute_fingerprint()] != fold
        ]
        held_out_dialogues = [
            dialogue for dialogue in dialogues if folds[dialogue.compute_fingerprint()] == fold
        ]
        with tempfile.TemporaryDirectory() as directory:
            data_path = Path(directory, "fold.jsonl")
            domain_directory = Path(directory, DOMAIN_DIRECTORY)
            model_directory = Path(directory, "model")
            write_dialogues(data_path, training_dialogues)
            context.kb.write(domain_directory)
            fold_config = replace(config, data=(str(data_path),), domain=str(domain_directory))
            run.train_model(fold_config, model_directory, TrainerCallbacks(), time.monotonic())
            model = open_model(str(model_directory))
            findings += audit_dialogues(held_out_dialogues, model, context.matcher, context.today)
    return sorted(findings, key=lambda finding: -finding.score)
