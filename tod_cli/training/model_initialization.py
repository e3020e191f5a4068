"""Resolving a run's config against its architecture, and initializing its model."""

from typing import Any

import torch
from msgspec.structs import replace

from tod_cli.core.architectures import DEFAULT_ARCHITECTURE, import_model_class
from tod_cli.core.errors import TodError, format_suggestion
from tod_cli.inference.model_directory import ModelDirectory
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.models.base import DialogueModel, ModelInitArguments
from tod_cli.training.config import TrainingConfig
from tod_cli.training.data.dataset import TrainingDataset
from tod_cli.training.distillation import check_teacher
from tod_cli.training.distributed import get_accelerator

# The factors on the default learning rate when a run starts from a trained model.
NEW_SLOTS_LEARNING_RATE_FACTOR = 5 / 8
SAME_SLOTS_LEARNING_RATE_FACTOR = 1 / 8


def resolve_config(config: TrainingConfig, initial_model: ModelDirectory | None) -> TrainingConfig:
    """Check `config` against the architecture and `initial_model`, and fill in the defaults."""
    arch = config.arch or (initial_model.config.arch if initial_model else DEFAULT_ARCHITECTURE)
    model_class: type[DialogueModel[Any]] = import_model_class(arch)
    defaults = model_class.default_hyperparameters
    _check_initial_model_options(config, arch, initial_model)
    if config.backbone and not defaults.backbone:
        raise TodError(f"{arch} starts from random weights. Omit --backbone.")
    if config.variant and config.variant not in defaults.variants:
        hint = (
            format_suggestion(config.variant, defaults.variants)
            if defaults.variants
            else "It has none."
        )
        raise TodError(f'{arch} has no --variant "{config.variant}". {hint}')
    if config.use_schema_transfer and not model_class.capabilities.reads_schema_prompt:
        raise TodError(f"{arch} does not read a schema prompt. Omit --transfer.")
    if config.teacher:
        check_teacher(ModelDirectory.open(config.teacher))
    batch_size = config.batch_size or defaults.batch_size
    world_size = get_accelerator().num_processes
    if batch_size < world_size:
        raise TodError(f"{world_size} processes share each batch. Give --batch-size at least that.")
    return replace(
        config,
        arch=arch,
        backbone=None if initial_model else config.backbone or defaults.backbone,
        batch_size=batch_size,
        train_responses=config.train_responses and model_class.capabilities.generates_responses,
    )


def initialize_model(
    config: TrainingConfig,
    initial_model: ModelDirectory | None,
    kb: KnowledgeBase,
    dataset: TrainingDataset,
) -> tuple[DialogueModel[Any], TrainingConfig]:
    """Load `initial_model` or create a model for `kb` and `dataset`.

    Return it, and `config` with the learning rate filled in.
    """
    torch.manual_seed(config.seed)
    arch = config.arch or DEFAULT_ARCHITECTURE
    model_class: type[DialogueModel[Any]] = import_model_class(arch)
    arguments = ModelInitArguments(
        arch,
        kb,
        dataset.examples,
        config.backbone or "",
        config.variant,
        config.student_layer_count,
    )
    if initial_model is None:
        model = model_class.from_dataset(arguments)
        factor = 1.0
    else:
        model = model_class.from_directory(initial_model)
        has_all_slots = initial_model.read_slot_keys() >= set(kb.schema.get_state_keys())
        factor = (
            SAME_SLOTS_LEARNING_RATE_FACTOR if has_all_slots else NEW_SLOTS_LEARNING_RATE_FACTOR
        )
    model.prepare_for_training(arguments)
    if config.learning_rate is None:
        config = replace(config, learning_rate=model.get_default_learning_rate() * factor)
    return model.eval(), config


def _check_initial_model_options(
    config: TrainingConfig, arch: str, initial_model: ModelDirectory | None
) -> None:
    if initial_model is None:
        if config.weight_averaging_ratio:
            raise TodError("--blend averages with a trained model. Add --from, or omit --blend.")
    elif arch != initial_model.config.arch:
        raise TodError(
            f"--from is a {initial_model.config.arch} model. Omit --from, or --arch {arch}."
        )
    elif config.backbone or config.variant:
        raise TodError("--from keeps that model's backbone and variant. Omit one or the other.")
