"""`DIR/run`: the files from which an unfinished training run resumes."""

from pathlib import Path
from typing import Any

import msgspec
from tokenizers import Tokenizer

from tod_cli.core.architectures import import_model_class
from tod_cli.core.errors import TodError
from tod_cli.inference.model_config import ModelConfig
from tod_cli.inference.model_directory import CONFIG_FILE, TOKENIZER_FILE
from tod_cli.models.base import DialogueModel
from tod_cli.training.checkpoint import (
    INITIAL_CHECKPOINT,
    TrainerState,
    load_checkpoint,
    save_checkpoint,
)
from tod_cli.training.config import TrainingConfig

RUN_DIRECTORY = "run"

_TRAINING_CONFIG_FILE = "settings.json"
_INITIAL_SCORES_FILE = "before.json"
_DATASET_CHECKSUM_FILE = "material.json"


class RunDirectory:
    """The run directory inside the model directory `output_directory`."""

    def __init__(self, output_directory: Path) -> None:
        self.output_directory = output_directory
        self.path = output_directory / RUN_DIRECTORY

    def is_resumable(self) -> bool:
        """Return whether a run was started and has not yet written its model."""
        is_finished = (self.output_directory / CONFIG_FILE).exists()
        return (self.path / _TRAINING_CONFIG_FILE).exists() and not is_finished

    def create(
        self,
        model: DialogueModel[Any],
        config: TrainingConfig,
        initial_scores: dict[str, float],
        dataset_checksum: int,
    ) -> None:
        """Store the initial `model`, its `initial_scores`, `config` and `dataset_checksum`."""
        save_checkpoint(self.path / INITIAL_CHECKPOINT, model, TrainerState())
        model.tokenizer.save(str(self.path / TOKENIZER_FILE))
        records = {
            _DATASET_CHECKSUM_FILE: dataset_checksum,
            CONFIG_FILE: model.config,
            _INITIAL_SCORES_FILE: initial_scores,
            _TRAINING_CONFIG_FILE: config,
        }
        for name, record in records.items():
            (self.path / name).write_bytes(msgspec.json.encode(record))

    def read_training_config(self) -> TrainingConfig:
        """Return the run's config, or raise `TodError` if there is no run to resume."""
        output_directory = self.output_directory
        if (output_directory / CONFIG_FILE).exists():
            raise TodError(
                f"{output_directory} is finished. To train it further, "
                f"use --from {output_directory} -o NEW."
            )
        if not self.is_resumable():
            raise TodError(
                f"{output_directory} holds no run to resume. Omit --resume to start one."
            )
        return self._read_json(_TRAINING_CONFIG_FILE, TrainingConfig)

    def read_model_config(self) -> ModelConfig:
        """Return the config of the initial model."""
        return self._read_json(CONFIG_FILE, ModelConfig)

    def read_initial_scores(self) -> dict[str, float]:
        """Return the JGA of the `--from` model on each validation set."""
        return self._read_json(_INITIAL_SCORES_FILE, dict[str, float])

    def read_dataset_checksum(self) -> int:
        """Return the checksum of the dataset with which the run started."""
        return self._read_json(_DATASET_CHECKSUM_FILE, int)

    def load_initial_model(self) -> DialogueModel[Any]:
        """Return the model as it was before the first step."""
        model_config = self.read_model_config()
        tokenizer = Tokenizer.from_file(str(self.path / TOKENIZER_FILE))
        model: DialogueModel[Any] = import_model_class(model_config.arch)(model_config, tokenizer)
        load_checkpoint(self.path / INITIAL_CHECKPOINT, model)
        return model.eval()

    def _read_json[RecordT](self, name: str, record_type: type[RecordT]) -> RecordT:
        try:
            return msgspec.json.decode((self.path / name).read_bytes(), type=record_type)
        except msgspec.DecodeError as error:
            raise TodError(
                f"{self.path / name} is damaged: {error}. Start again in a new directory."
            ) from error
