"""The interface that lets one trainer fit every architecture and every command run it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, ClassVar, Protocol, Self

import msgspec
import torch
from safetensors.torch import load_file, save
from tokenizers import Tokenizer
from torch import Tensor, nn

from tod_cli.core.errors import TodError
from tod_cli.core.tracker_io import TrainingExample
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.inference.model_config import ModelConfig
from tod_cli.inference.model_directory import (
    CONFIG_FILE,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    ModelDirectory,
    list_model_files,
)
from tod_cli.inference.postprocessing import POSTPROCESSORS, Postprocessor
from tod_cli.inference.protocols import StateTracker
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.storage.atomic_write import write_atomically
from tod_cli.storage.checksum import compute_checksum

type TokenIds = Sequence[int]
type Losses = dict[str, Tensor]  # by name; each is weighted, and summed over the batch
type ExampleWithGazetteer = tuple[
    TrainingExample, Gazetteer
]  # the gazetteer of the example's own tables

IGNORE_INDEX = -100  # the label that torch's losses skip
NO_WORD = -1  # the word index of a special token or of padding
DEFAULT_SECONDS_PER_TURN = 0.035  # the inference time of a small transformer


class Features(Protocol):
    """One training example in a model's own token ids."""

    @property
    def input_ids(self) -> TokenIds:
        """The encoder input. Examples of similar length are batched together."""


class Featurizer[FeaturesT: Features](Protocol):
    """A converter from examples to features that holds no weights."""

    def featurize(self, example: TrainingExample, gazetteer: Gazetteer, rng: Random) -> FeaturesT:
        """Convert `example` to features, using `gazetteer`'s tables and sampling from `rng`."""


@dataclass(frozen=True, slots=True)
class DefaultHyperparameters:
    """An architecture's values for the training options that the user omits."""

    learning_rate: float
    epochs: float
    batch_size: int = 16
    backbone: str | None = None  # None if the weights are initialized randomly
    variants: tuple[str, ...] = ()  # the choices of --variant


@dataclass(frozen=True, slots=True, kw_only=True)
class Capabilities:
    """The properties of an architecture that training depends on."""

    generates_responses: bool = False  # it learns dialogue acts and response templates
    reads_schema_prompt: bool = False  # its input describes the schema, which --transfer needs
    # Augmentation rewrites only the current turn, so it contradicts a history in the input.
    supports_turn_augmentation: bool = False
    scores_every_slot: bool = True  # so a turn with no slot update is as informative as any other
    quantizes_on_export: bool = False  # so the saved model may score differently
    export_seconds: float = 3.0  # reserved from --minutes for saving the model


@dataclass(frozen=True, slots=True)
class ModelInitArguments:
    """The dataset and the options from which a model is initialized."""

    arch: str
    kb: KnowledgeBase
    examples: Sequence[ExampleWithGazetteer]
    backbone: str = ""
    variant: str | None = None
    student_layer_count: int | None = None

    def build_model_config(self, network_config: msgspec.Struct) -> ModelConfig:
        """Return the contents of `model.json`, with `network_config` under the key `shape`."""
        backbone_path = Path(self.backbone)
        backbone_name = backbone_path.name if backbone_path.is_dir() else self.backbone
        return ModelConfig(msgspec.to_builtins(network_config), backbone_name, arch=self.arch)

    def collect_texts(self) -> list[str]:
        """Return the utterances and the schema source, which a vocabulary should cover."""
        texts = []
        for example, _ in self.examples:
            texts += [example.context.system_response, example.context.user_utterance]
        return [*texts, self.kb.schema_text]


class TrainableModule[FeaturesT: Features](nn.Module, ABC):
    """A module that the trainer can fit. It assigns `featurizer` or overrides `featurize`."""

    featurizer: Featurizer[FeaturesT]

    def featurize(self, example: TrainingExample, gazetteer: Gazetteer, rng: Random) -> FeaturesT:
        """Convert `example` to features, using `gazetteer`'s tables and sampling from `rng`."""
        return self.featurizer.featurize(example, gazetteer, rng)

    @abstractmethod
    def forward(self, batch: Sequence[FeaturesT]) -> Losses:
        """Return the named losses, each summed over `batch`."""

    def get_learning_rate_multiplier(self, parameter_name: str) -> float:
        """Return the factor on the learning rate of the parameter `parameter_name`."""
        return 1.0

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return next(self.parameters()).device

    def to_tensor(self, values: Any) -> Tensor:
        """Convert the nested lists `values` to a tensor on the module's device."""
        return torch.tensor(values, device=self.device)

    def pad_sequences(
        self, sequences: Sequence[TokenIds], padding_value: int = 0
    ) -> tuple[Tensor, Tensor]:
        """Pad `sequences` with `padding_value`; return them and their mask, as [batch, length]."""
        lengths = [len(sequence) for sequence in sequences]
        max_length = max(lengths)
        rows = [[*row] + [padding_value] * (max_length - len(row)) for row in sequences]
        positions = torch.arange(max_length, device=self.device)
        attention_mask = positions < self.to_tensor(lengths)[:, None]
        return self.to_tensor(rows), attention_mask


class DialogueModel[FeaturesT: Features](TrainableModule[FeaturesT]):
    """The base class of the architectures that `--arch` names.

    The attribute names of submodules and parameters are the tensor names in stored models.
    """

    default_hyperparameters: ClassVar[DefaultHyperparameters]
    capabilities: ClassVar[Capabilities] = Capabilities()
    is_recurrent: ClassVar[bool] = False  # if so, `encode` joins forward and backward states

    def __init__(self, config: ModelConfig, tokenizer: Tokenizer) -> None:
        """Build the layers that `config` describes; the caller loads their weights."""
        super().__init__()
        self.config = config
        self.tokenizer = tokenizer

    @classmethod
    @abstractmethod
    def from_dataset(cls, arguments: ModelInitArguments) -> Self:
        """Create an untrained model that is sized for the schema and examples in `arguments`."""

    @abstractmethod
    def build_tracker(
        self, kb: KnowledgeBase, postprocessors: Sequence[Postprocessor] = POSTPROCESSORS
    ) -> StateTracker:
        """Return a state tracker for `kb` that runs the current weights and `postprocessors`."""

    @abstractmethod
    def encode(self, input_ids: Sequence[TokenIds]) -> Tensor:
        """Encode `input_ids` to [batch, length, hidden_size]. SaCLog pre-trains through this."""

    @property
    @abstractmethod
    def embedding(self) -> Tensor:
        """The input embedding matrix, [vocab_size, embedding_size]."""

    @property
    def boundary_token_ids(self) -> tuple[list[int], list[int]]:
        """The token ids that start the encoder input, and those that end each of its segments."""
        return [], []

    def prepare_for_training(self, arguments: ModelInitArguments) -> None:
        """Adapt to the dataset in `arguments`, or raise `TodError` if it cannot be learned."""

    def get_default_learning_rate(self) -> float:
        """Return the peak learning rate for training this model from its backbone."""
        return self.default_hyperparameters.learning_rate

    def estimate_seconds_per_turn(self, kb: KnowledgeBase) -> float:
        """Estimate a laptop's inference time on `kb`, which sizes the validation sample."""
        return DEFAULT_SECONDS_PER_TURN

    @classmethod
    def from_directory(cls, directory: ModelDirectory) -> Self:
        """Load the model in `directory`, in evaluation mode and on the GPU if there is one."""
        model = cls(directory.config, directory.load_tokenizer())
        try:
            model.load_weights(load_file(directory.path / WEIGHTS_FILE))
        except RuntimeError as error:
            raise TodError(
                f"{directory.path / CONFIG_FILE} does not describe its weights. "
                "Copy the directory again."
            ) from error
        return model.to("cuda" if torch.cuda.is_available() else "cpu").eval()

    def save(self, directory: Path) -> None:
        """Save the model to `directory`. `model.json` is written last and marks it complete."""
        self.save_weights(directory)
        self.tokenizer.save(str(directory / TOKENIZER_FILE), pretty=False)
        checksums = {
            name: compute_checksum(directory / name) for name in list_model_files(self.config)
        }
        config_json = msgspec.json.encode(msgspec.structs.replace(self.config, checksums=checksums))
        with write_atomically(directory / CONFIG_FILE) as temporary_path:
            temporary_path.write_bytes(msgspec.json.format(config_json) + b"\n")

    def load_weights(self, tensors: dict[str, Tensor]) -> None:
        """Load `tensors`, the contents of a file that `save_weights` wrote."""
        self.load_state_dict(tensors)

    def save_weights(self, directory: Path) -> None:
        """Write the weights file into `directory`."""
        (directory / WEIGHTS_FILE).write_bytes(save(self.state_dict()))


def tokenize_words(tokenizer: Tokenizer, words: Sequence[str]) -> tuple[list[int], list[int]]:
    """Encode `words` with `tokenizer`; return the token ids and each token's word index."""
    encoding = tokenizer.encode(words, is_pretokenized=True, add_special_tokens=False)
    return encoding.ids, [word_id or 0 for word_id in encoding.word_ids]
