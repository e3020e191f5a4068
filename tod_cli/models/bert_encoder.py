"""The BERT-like encoder of TripPy and the pair scorer."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, Literal, get_args

from msgspec import Struct, field
from tokenizers import Tokenizer
from torch import Tensor

from tod_cli.core.errors import TodError
from tod_cli.core.text_normalization import fold_to_ascii
from tod_cli.models.base import Features, ModelInitArguments, TokenIds
from tod_cli.models.pretrained import import_transformers, load_pretrained
from tod_cli.models.slot_tracker import SlotTracker

BertModelType = Literal["bert", "distilbert", "roberta", "xlm-roberta", "electra"]
STUDENT_VOCAB_SIZE = 6_000

_BACKBONE_HINT = (
    "This architecture needs a BERT-like encoder, such as google-bert/bert-base-uncased."
)


class BertEncoderConfig(Struct, frozen=True):
    """A transformers config reduced to numbers and literals, so it cannot name code to run."""

    model_type: BertModelType = field(name="family")
    numeric_options: dict[str, int | float] = field(name="sizes")
    activation: Literal["gelu", "gelu_new", "relu"]
    cls_token_id: int = field(name="cls")
    sep_token_id: int = field(name="sep")

    def build_model(self, auto_class_name: str, **config_overrides: Any) -> Any:
        """Build transformers' `auto_class_name` with random weights and `config_overrides`."""
        transformers = import_transformers()
        config = transformers.AutoConfig.for_model(
            self.model_type, **self.numeric_options, hidden_act=self.activation, **config_overrides
        )
        model = getattr(transformers, auto_class_name).from_config(config)
        # Frozen, so that tokens absent from the training data stay aligned with the rest.
        model.get_input_embeddings().requires_grad_(False)
        return model


class BertTrackerConfig(Struct, frozen=True):
    """The base class of a `BertTracker`'s network config."""

    bert: BertEncoderConfig


class BertTracker[FeaturesT: Features](SlotTracker[FeaturesT]):
    """A slot tracker on a BERT-like encoder. A subclass assigns `network_config` and `bert`."""

    network_config: BertTrackerConfig
    bert: Any

    @property
    def boundary_token_ids(self) -> tuple[list[int], list[int]]:
        """The ids of [CLS] and of [SEP]."""
        return [self.network_config.bert.cls_token_id], [self.network_config.bert.sep_token_id]

    @property
    def pad_token_id(self) -> int:
        """The id of [PAD]."""
        return self.bert.config.pad_token_id or 0

    @property
    def embedding(self) -> Tensor:
        """The word embedding matrix, [vocab_size, embedding_size]."""
        weight: Tensor = self.bert.get_input_embeddings().weight
        return weight

    def encode(self, input_ids: Sequence[TokenIds]) -> Tensor:
        """Encode `input_ids` to [batch, length, hidden_size]."""
        padded_ids, attention_mask = self.pad_sequences(input_ids, self.pad_token_id)
        outputs = self.bert.base_model(padded_ids, attention_mask=attention_mask)
        hidden_states: Tensor = outputs.last_hidden_state
        return hidden_states


def load_bert_backbone(
    arguments: ModelInitArguments, auto_class_name: str, **config_overrides: Any
) -> tuple[BertEncoderConfig, Any, Tokenizer]:
    """Load the backbone of `arguments` as `auto_class_name`, with `config_overrides`.

    Return its config, the model and its tokenizer. A student keeps only the first
    `arguments.student_layer_count` layers and the most frequent tokens.
    """
    name = arguments.backbone
    layer_count = arguments.student_layer_count

    def prepare_config(config: Any) -> None:
        if config.model_type not in get_args(BertModelType):
            raise TodError(f"The backbone {name} is a {config.model_type} model. {_BACKBONE_HINT}")
        if not layer_count:
            return
        if layer_count > config.num_hidden_layers:
            raise TodError(
                f"{name} has {config.num_hidden_layers} layers. Set --layers to at most that."
            )
        config.num_hidden_layers = layer_count

    model, wrapper = load_pretrained(name, auto_class_name, prepare_config, **config_overrides)
    tokenizer = wrapper.backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if layer_count:
        tokenizer = _prune_vocabulary(model, tokenizer, arguments.collect_texts())
    cls_token_id = tokenizer.token_to_id(wrapper.cls_token or "")
    sep_token_id = tokenizer.token_to_id(wrapper.sep_token or "")
    if cls_token_id is None or sep_token_id is None:
        raise TodError(f"The tokenizer of {name} has no [CLS] or [SEP]. {_BACKBONE_HINT}")
    options = model.config.to_dict()
    numeric_options = {key: value for key, value in options.items() if type(value) in (int, float)}
    activation: Any = getattr(model.config, "hidden_act", "gelu")
    encoder_config = BertEncoderConfig(
        model.config.model_type, numeric_options, activation, cls_token_id, sep_token_id
    )
    return encoder_config, model, tokenizer


def _prune_vocabulary(model: Any, tokenizer: Tokenizer, texts: Iterable[str]) -> Tokenizer:
    """Shrink the embedding of `model` in place, and return the matching tokenizer.

    The tokens of `texts` and the shortest tokens are kept first. WordPiece ids are in order of
    frequency, and a word that is pruned is split into shorter tokens.
    """
    serialized = json.loads(tokenizer.to_str())
    if serialized["model"]["type"] != "WordPiece":
        return tokenizer
    vocab: dict[str, int] = serialized["model"]["vocab"]
    used_ids = {added_token["id"] for added_token in serialized["added_tokens"]}
    for encoding in tokenizer.encode_batch([fold_to_ascii(text) for text in texts]):
        used_ids.update(encoding.ids)

    def is_eligible(token: str) -> bool:
        return vocab[token] in used_ids or (token.isascii() and not token.startswith("[unused"))

    def get_priority(token: str) -> tuple[bool, int]:
        is_optional = vocab[token] not in used_ids and len(token.removeprefix("##")) > 2
        return is_optional, vocab[token]

    ranked_tokens = sorted(filter(is_eligible, vocab), key=get_priority)
    kept_tokens = sorted(ranked_tokens[:STUDENT_VOCAB_SIZE], key=vocab.__getitem__)
    kept_rows = model.get_input_embeddings().weight.data[[vocab[token] for token in kept_tokens]]
    model.resize_token_embeddings(len(kept_tokens)).weight.data.copy_(kept_rows)
    serialized["model"]["vocab"] = {token: index for index, token in enumerate(kept_tokens)}
    return Tokenizer.from_str(json.dumps(serialized | {"added_tokens": [], "post_processor": None}))
