"""The contents of `model.json`, and the constants that training and inference share."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from tod_cli.core.architectures import MINTL
from tod_cli.core.dialogue import FINGERPRINT_BYTES, Dialogue
from tod_cli.core.errors import TodError
from tod_cli.inference import legacy_formats

MODEL_FORMAT_VERSION = 4
KB_STATE_COUNT = 15
MASKED_LOGIT = -1e9  # added to an attention score or a logit to give it zero probability


class MinTLConfig(Struct, frozen=True, omit_defaults=True):
    """The network config of MinTL."""

    vocab_size: int = field(name="pieces")
    hidden_size: int = field(name="width")
    intermediate_size: int = field(name="hidden")
    num_heads: int = field(name="heads")
    head_dim: int = field(name="head_width")
    num_encoder_layers: int = field(name="encoder_layers")
    num_lev_layers: int = field(name="lev_layers")
    # With 0, the Lev decoder also generates responses.
    num_response_layers: int = field(name="reply_layers")
    num_position_buckets: int = field(name="buckets")  # of T5's relative positions
    max_distance: int  # of T5's relative positions; for BART, the number of absolute positions
    family: Literal["t5", "bart"] = legacy_formats.FORMAT_1_FAMILY
    activation: Literal["relu", "gelu", "gelu_new"] = legacy_formats.FORMAT_1_ACTIVATION
    is_gated: bool = field(default=legacy_formats.FORMAT_1_IS_GATED, name="gated")
    tie_word_embeddings: bool = field(
        default=legacy_formats.FORMAT_1_TIES_WORD_EMBEDDINGS, name="tied"
    )
    decodes_full_state: bool = field(default=False, name="full_state")  # instead of a Lev

    @property
    def logit_scale(self) -> float:
        """The factor on the decoder output before the output layer."""
        if self.tie_word_embeddings and self.family == "t5":
            return float(self.hidden_size**-0.5)
        return 1.0

    @property
    def graph_names(self) -> tuple[str, ...]:
        """The names of the exported ONNX graphs. The last one generates responses."""
        return ("encoder", "lev", "reply") if self.num_response_layers else ("encoder", "lev")


# The network configs of the architectures that are exported to ONNX.
_ONNX_CONFIG_CLASSES = {MINTL: MinTLConfig}


class ModelConfig(Struct, frozen=True):
    """The contents of `model.json`, for every architecture."""

    architecture_config: dict[str, Any] = field(name="shape")
    backbone: str
    format: int = MODEL_FORMAT_VERSION
    arch: str = MINTL
    # The tokens of the training templates. Empty if the model was not trained on responses.
    response_token_ids: tuple[int, ...] = field(default=(), name="reply_pieces")
    # "domain slot" for each slot that needs no schema prompt.
    seen_slots: tuple[str, ...] = field(default=(), name="familiar")
    # Whether the input names the entity of an earlier response.
    uses_entity_memory: bool = field(
        default=legacy_formats.FORMAT_1_USES_ENTITY_MEMORY, name="recalls"
    )
    # An edit with a lower confidence is confirmed with the user.
    confirmation_threshold: float = field(
        default=legacy_formats.FORMAT_1_CONFIRMATION_THRESHOLD, name="asks_below"
    )
    training_runs: tuple[dict[str, Any], ...] = field(default=(), name="training")
    # The concatenated fingerprints of the training dialogues.
    training_fingerprints: bytes = field(default=b"", name="seen")
    checksums: dict[str, int] = {}  # the CRC-32 of the weights, tokenizer and graph files

    @property
    def graph_names(self) -> tuple[str, ...]:
        """The names of the model's ONNX graphs; empty if the architecture is not exported."""
        config_class = _ONNX_CONFIG_CLASSES.get(self.arch)
        return self.parse_architecture_config(config_class).graph_names if config_class else ()

    def parse_architecture_config[ConfigT](self, config_class: type[ConfigT]) -> ConfigT:
        """Convert `architecture_config` to `config_class`."""
        try:
            return msgspec.convert(self.architecture_config, config_class)
        except msgspec.ValidationError as error:
            raise TodError(
                f"The `shape` in a model.json is damaged: {error}. Copy the directory again."
            ) from error

    def count_seen_dialogues(self, dialogues: Iterable[Dialogue]) -> int:
        """Count those of `dialogues` that the model was trained on."""
        fingerprints = self.get_fingerprints()
        return sum(dialogue.compute_fingerprint() in fingerprints for dialogue in dialogues)

    def get_fingerprints(self) -> set[bytes]:
        """Return the fingerprint of each training dialogue."""
        return {
            self.training_fingerprints[offset : offset + FINGERPRINT_BYTES]
            for offset in range(0, len(self.training_fingerprints), FINGERPRINT_BYTES)
        }
