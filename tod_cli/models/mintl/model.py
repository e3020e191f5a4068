"""MinTL as a `DialogueModel`: its network, featurizer, learning rates and int8 export."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from msgspec.structs import replace
from tokenizers import Tokenizer
from torch import Tensor

from tod_cli.inference.mintl.predictor import MinTLPredictor
from tod_cli.inference.model_config import MinTLConfig, ModelConfig
from tod_cli.inference.postprocessing import POSTPROCESSORS, Postprocessor
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.models.base import (
    Capabilities,
    DefaultHyperparameters,
    DialogueModel,
    Losses,
    ModelInitArguments,
    TokenIds,
)
from tod_cli.models.legacy_formats import parse_network_config
from tod_cli.models.mintl.backbone import load_backbone
from tod_cli.models.mintl.featurizer import MinTLFeatures, MinTLFeaturizer
from tod_cli.models.mintl.network import MinTLNetwork
from tod_cli.models.mintl.onnx_export import export_network
from tod_cli.models.mintl.quantization import dequantize_weights
from tod_cli.models.mintl.torch_backend import TorchBackend

SHARED_DECODER = "shared-decoder"
FULL_STATE = "full-state"
BART_LEARNING_RATE = 1e-4
RESPONSE_LOSS_WEIGHT = 0.5  # responses have most of the tokens, and would dominate the encoder


class MinTL(DialogueModel[MinTLFeatures]):
    """Minimalist transfer learning: a sequence-to-sequence tracker and response generator."""

    default_hyperparameters = DefaultHyperparameters(
        learning_rate=8e-4,
        epochs=2,
        backbone="google-t5/t5-small",
        variants=(SHARED_DECODER, FULL_STATE),
    )
    capabilities = Capabilities(
        generates_responses=True,
        reads_schema_prompt=True,
        supports_turn_augmentation=True,
        scores_every_slot=False,
        quantizes_on_export=True,
        export_seconds=45,
    )
    featurizer: MinTLFeaturizer

    def __init__(self, config: ModelConfig, tokenizer: Tokenizer) -> None:
        super().__init__(config, tokenizer)
        self.network_config = parse_network_config(config, MinTLConfig)
        self.network = MinTLNetwork(self.network_config)
        self.featurizer = MinTLFeaturizer(
            tokenizer, config.seen_slots, full_state=self.network_config.decodes_full_state
        )

    @classmethod
    def from_dataset(cls, arguments: ModelInitArguments) -> Self:
        """Create a model from the backbone of `arguments`, with a vocabulary for its texts."""
        network, tokenizer = load_backbone(
            arguments.backbone,
            arguments.collect_texts(),
            shared_decoder=arguments.variant == SHARED_DECODER,
        )
        network_config = replace(network.config, decodes_full_state=arguments.variant == FULL_STATE)
        # Only the schema of the first training run is memorized; any other goes in the prompt.
        seen_slots = tuple(" ".join(key) for key in arguments.kb.schema.get_state_keys())
        config = replace(arguments.build_model_config(network_config), seen_slots=seen_slots)
        model = cls(config, tokenizer)
        model.network.load_state_dict(network.state_dict())
        return model

    def prepare_for_training(self, arguments: ModelInitArguments) -> None:
        """Add the tokens of the response templates in `arguments` to the response vocabulary."""
        templates = {
            example.response.template for example, _ in arguments.examples if example.response
        }
        response_ids = set(self.config.response_token_ids)
        for template in templates:
            serializer = self.featurizer.get_serializer(arguments.kb)
            response_ids.update(map(int, serializer.encode_template(template)))
        self.config = replace(
            self.config, response_token_ids=tuple(sorted(response_ids)), uses_entity_memory=True
        )

    def get_default_learning_rate(self) -> float:
        """Return the peak learning rate for the backbone's family."""
        if self.network_config.family == "bart":
            return BART_LEARNING_RATE
        return self.default_hyperparameters.learning_rate

    def get_learning_rate_multiplier(self, parameter_name: str) -> float:
        """Scale Adam's step to the magnitude of `parameter_name`, which varies widely in T5."""
        if self.network_config.family == "bart":
            return 1.0
        if parameter_name.endswith("kb_states"):
            return 100.0
        if parameter_name.endswith((".q.weight", "norm.weight")):
            return 0.3
        return 1.0

    def estimate_seconds_per_turn(self, kb: KnowledgeBase) -> float:
        """Estimate a laptop's inference time from the parameter count; `kb` has no effect."""
        return 6e-10 * sum(parameter.numel() for parameter in self.parameters())

    def forward(self, batch: Sequence[MinTLFeatures]) -> Losses:
        """Return the Lev loss and the weighted response loss, each summed over `batch`."""
        lev_loss, response_loss = self.network(batch, self.config.response_token_ids)
        return {"Lev": lev_loss, "reply": RESPONSE_LOSS_WEIGHT * response_loss}

    def build_tracker(
        self, kb: KnowledgeBase, postprocessors: Sequence[Postprocessor] = POSTPROCESSORS
    ) -> MinTLPredictor:
        """Return a predictor for `kb` that runs the float32 weights and `postprocessors`."""
        serializer = self.featurizer.get_serializer(kb)
        return MinTLPredictor(
            TorchBackend(self.network),
            serializer,
            self.config.response_token_ids,
            postprocessors=postprocessors,
        )

    def encode(self, input_ids: Sequence[TokenIds]) -> Tensor:
        """Encode `input_ids` to [batch, length, hidden_size]."""
        encoder_states, layout = self.network.encode(input_ids)
        return layout.pad(encoder_states)

    @property
    def embedding(self) -> Tensor:
        """The token embedding matrix, [vocab_size, hidden_size]."""
        return self.network.embedding

    def load_weights(self, tensors: dict[str, Tensor]) -> None:
        """Dequantize the int8 `tensors` and load them."""
        self.network.load_state_dict(dequantize_weights(tensors))

    def save_weights(self, directory: Path) -> None:
        """Write the int8 weights and the ONNX graphs into `directory`."""
        started_from_int8 = len(self.config.training_runs) > 1
        export_network(self.network, directory, stochastic_rounding=started_from_int8)
