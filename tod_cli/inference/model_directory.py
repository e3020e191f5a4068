"""Locating and validating a model directory."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tod_cli.core.architectures import ARCHITECTURES
from tod_cli.core.belief_state import SlotKey
from tod_cli.core.errors import TodError, check_format_version
from tod_cli.inference.model_config import MODEL_FORMAT_VERSION, ModelConfig
from tod_cli.kb.knowledge_base import SCHEMA_FILE
from tod_cli.kb.schema_io import read_schema
from tod_cli.storage.checksum import compute_checksum
from tod_cli.storage.paths import get_bundled_path

if TYPE_CHECKING:
    from tokenizers import Tokenizer

DEFAULT_MODEL_NAME = "default"
CONFIG_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
TOKENIZER_FILE = "tokenizer.json"
DOMAIN_DIRECTORY = "domain"


class _FormatHeader(msgspec.Struct):
    """The one key of `model.json` that every format has, future ones included."""

    format: int


@dataclass(frozen=True, slots=True)
class ModelDirectory:
    """A directory whose files match the checksums in its `config`."""

    path: Path
    config: ModelConfig

    @classmethod
    def open(cls, name: str) -> ModelDirectory:
        """Read and validate the model directory `name`, which may be `default`."""
        path = resolve_model_path(name)
        missing_config_remedy = "Give --model a directory that `tod train` finished, or `default`."
        remedy = "Copy the directory again, or retrain it."
        if name == DEFAULT_MODEL_NAME:
            missing_config_remedy = remedy = "Reinstall tod."
        if not (path / CONFIG_FILE).is_file():
            raise TodError(
                f"{path} is not a model: it has no {CONFIG_FILE}. {missing_config_remedy}"
            )
        config = _read_config(path, remedy)
        for file_name in list_model_files(config):
            file_path = path / file_name
            if not file_path.is_file():
                raise TodError(f"{file_path} is missing. {remedy}")
            if compute_checksum(file_path) != config.checksums.get(file_name):
                raise TodError(f"{file_path} is damaged: its checksum is wrong. {remedy}")
        return cls(path, config)

    def read_slot_keys(self) -> set[SlotKey]:
        """Read the state slots of the domain that the model was trained for."""
        schema, _ = read_schema(self.path / DOMAIN_DIRECTORY / SCHEMA_FILE)
        return set(schema.get_state_keys())

    def load_tokenizer(self) -> Tokenizer:
        """Load the model's tokenizer."""
        from tokenizers import Tokenizer

        return Tokenizer.from_file(str(self.path / TOKENIZER_FILE))


def list_model_files(config: ModelConfig) -> list[str]:
    """Return the names of the weights, tokenizer and graph files that `config` requires."""
    return [WEIGHTS_FILE, TOKENIZER_FILE, *(f"{graph}.onnx" for graph in config.graph_names)]


def resolve_model_path(name: str) -> Path:
    """Return the directory that the `--model` argument `name` denotes."""
    if name == DEFAULT_MODEL_NAME:
        return get_bundled_path("checkpoints") / DEFAULT_MODEL_NAME
    return Path(name)


def _read_config(directory: Path, remedy: str) -> ModelConfig:
    """Read the `model.json` of `directory`. If it is damaged, the error ends with `remedy`."""
    config_json = (directory / CONFIG_FILE).read_bytes()
    try:
        header = msgspec.json.decode(config_json, type=_FormatHeader)
        check_format_version(directory, header.format, MODEL_FORMAT_VERSION)
        config = msgspec.json.decode(config_json, type=ModelConfig)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise TodError(f"{directory / CONFIG_FILE} is damaged: {error}. {remedy}") from error
    if config.arch not in ARCHITECTURES:
        raise TodError(f"{directory} is a {config.arch} model, which this tod lacks. Upgrade tod.")
    return config
