"""Checkpoints: the weights, optimizer state and trainer state, in one atomically written file."""

from pathlib import Path

import msgspec
import torch
from msgspec import field
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from tod_cli.core.errors import TodError
from tod_cli.evaluation.metrics.dst import Accuracy
from tod_cli.storage.atomic_write import write_atomically

INITIAL_CHECKPOINT = "start.safetensors"
LAST_CHECKPOINT = "last.safetensors"
BEST_CHECKPOINT = "best.safetensors"

_STATE_METADATA_KEY = "position"


class TrainerState(msgspec.Struct):
    """The progress of a run. Its times are summed over every resumption."""

    step: int = 0
    elapsed_seconds: float = field(default=0.0, name="seconds")
    setup_seconds: float = field(default=0.0, name="began")  # elapsed before the first step
    validation_scores: list[tuple[int, float]] = field(default_factory=list, name="scores")
    best_accuracy: Accuracy | None = field(default=None, name="kept")  # of the best checkpoint
    curriculum_stage: int = field(default=0, name="stage")
    review_indices: list[int] = field(default_factory=list, name="mistaken")  # of examples


def save_checkpoint(
    path: Path,
    model: nn.Module,
    state: TrainerState,
    optimizer: torch.optim.Optimizer | None = None,
) -> None:
    """Save `model`, `state` and `optimizer` to `path`."""
    tensors = dict(model.state_dict())
    if optimizer is not None:
        for name, parameter in model.named_parameters():
            for key, tensor in optimizer.state.get(parameter, {}).items():
                tensors[f"{name}/{key}"] = tensor
    metadata = {_STATE_METADATA_KEY: msgspec.json.encode(state).decode()}
    with write_atomically(path) as temporary_path:
        save_file(tensors, temporary_path, metadata)


def load_checkpoint(
    path: Path, model: nn.Module, optimizer: torch.optim.Optimizer | None = None
) -> TrainerState:
    """Load the checkpoint at `path` into `model` and `optimizer`, and return its trainer state."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in list(file.keys())}
            state = msgspec.json.decode(file.metadata()[_STATE_METADATA_KEY], type=TrainerState)
    except SafetensorError as error:
        raise TodError(f"{path} is damaged ({error}). Start again in a new directory.") from error
    model.load_state_dict({name: tensor for name, tensor in tensors.items() if "/" not in name})
    parameters = dict(model.named_parameters())
    for name, tensor in tensors.items():
        parameter_name, _, key = name.partition("/")
        if optimizer is not None and key:
            parameter = parameters[parameter_name]
            optimizer.state[parameter][key] = tensor.to(parameter.device, copy=True)
    return state


def average_weights(path: Path, model: nn.Module, ratio: float) -> None:
    """Move `model` by `ratio` towards the checkpoint at `path` (Wortsman et al. 2022)."""
    tensors = load_file(path)
    for name, parameter in model.named_parameters():
        parameter.data.lerp_(tensors[name].to(parameter.device), ratio)
