"""Initializing MinTL from a pre-trained T5 or BART, with a pruned vocabulary."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer, models, pre_tokenizers

from tod_cli.core.errors import TodError
from tod_cli.core.text_normalization import ALPHABET, fold_to_ascii
from tod_cli.inference.mintl.tokenizer import SpecialToken
from tod_cli.inference.model_config import KB_STATE_COUNT, MinTLConfig
from tod_cli.models.mintl.network import MinTLNetwork
from tod_cli.models.pretrained import load_pretrained

VOCAB_SIZE = 10_000
RESPONSE_DECODER_LAYERS = 2  # initialized from the backbone decoder's first and last layers
BART_POSITION_OFFSET = 2  # the unused rows at the start of BART's position embeddings

# The backbone token whose embedding initializes each special token, in the order of their ids.
# Each has a similar meaning, and does not occur in normalized text.
SPECIAL_TOKEN_SOURCES = (
    *("<pad>", "</s>", "<unk>", "▁[", ";", "▁=", "▁Or", "▁None", "▁Any", "▁>", "▁#"),
    *("▁System", "▁User", "▁(", ")"),
)

_NORMALIZED_TOKEN_PATTERN = re.compile(f"▁?[{re.escape(ALPHABET)}]*")


class VocabEntry(NamedTuple):
    """A token of a unigram vocabulary."""

    token: str
    log_probability: float


def load_backbone(
    name: str, texts: Iterable[str], *, shared_decoder: bool = False
) -> tuple[MinTLNetwork, Tokenizer]:
    """Load the backbone `name` as a network and a tokenizer whose vocabulary covers `texts`.

    With `shared_decoder`, the network has no separate response decoder.
    """

    def check_config(config: Any) -> None:
        if config.model_type not in ("t5", "bart"):
            raise TodError(
                f"The backbone {name} is a {config.model_type} model. "
                "MinTL needs a T5 or a BART, such as google-t5/t5-small."
            )

    pretrained, pretrained_tokenizer = load_pretrained(name, "AutoModelForSeq2SeqLM", check_config)
    vocab = _read_vocab(pretrained_tokenizer.backend_tokenizer)
    kept_ids = _select_token_ids(vocab, texts)
    id_by_token = {entry.token: token_id for token_id, entry in enumerate(vocab)}
    special_ids = [id_by_token.get(token, 0) for token in SPECIAL_TOKEN_SOURCES]
    special_ids[SpecialToken.START] = 0  # T5's <pad> or BART's <s>, with which its decoder starts
    network = convert_pretrained(pretrained, special_ids + kept_ids, shared_decoder=shared_decoder)
    return network, _build_tokenizer([vocab[token_id] for token_id in kept_ids])


def convert_pretrained(
    pretrained: Any, token_ids: list[int], *, shared_decoder: bool = False
) -> MinTLNetwork:
    """Copy the transformers model `pretrained`, keeping the embedding rows in `token_ids`.

    With `shared_decoder`, the network has no separate response decoder.
    """
    pretrained_weights = pretrained.state_dict()
    embedding = pretrained.get_input_embeddings()(torch.tensor(token_ids)).detach()
    head = pretrained_weights["lm_head.weight"][token_ids]
    is_bart = pretrained.config.model_type == "bart"
    convert_config = _convert_bart_config if is_bart else _convert_t5_config
    config = convert_config(
        pretrained.config,
        vocab_size=len(token_ids),
        response_layer_count=0 if shared_decoder else RESPONSE_DECODER_LAYERS,
        is_tied=torch.equal(embedding, head),
    )

    noise = torch.randn(
        KB_STATE_COUNT, config.hidden_size, generator=torch.Generator().manual_seed(0)
    )
    kb_states = embedding[SpecialToken.START] + noise * embedding.std() / 2
    weights = {"embedding": embedding, "kb_states": kb_states}
    if not config.tie_word_embeddings:
        weights["head"] = head
    stacks: list[tuple[str, str, Sequence[int]]] = [
        ("encoder", "encoder", range(config.num_encoder_layers)),
        ("lev", "decoder", range(config.num_lev_layers)),
    ]
    if not shared_decoder:
        stacks.append(("reply", "decoder", (0, config.num_lev_layers - 1)))
    map_names = _map_bart_weight_names if is_bart else _map_t5_weight_names
    for stack, source_stack, source_layers in stacks:
        for name, source_name in map_names(config, source_stack, source_layers).items():
            weights[f"{stack}.{name}"] = pretrained_weights[source_name]
        if is_bart:
            weights[f"{stack}.positions"] = weights[f"{stack}.positions"][BART_POSITION_OFFSET:]
    network = MinTLNetwork(config)
    network.load_state_dict(weights)
    return network


def _convert_t5_config(
    config: Any, *, vocab_size: int, response_layer_count: int, is_tied: bool
) -> MinTLConfig:
    return MinTLConfig(
        vocab_size=vocab_size,
        hidden_size=config.d_model,
        intermediate_size=config.d_ff,
        num_heads=config.num_heads,
        head_dim=config.d_kv,
        num_encoder_layers=config.num_layers,
        num_lev_layers=config.num_decoder_layers,
        num_response_layers=response_layer_count,
        num_position_buckets=config.relative_attention_num_buckets,
        max_distance=config.relative_attention_max_distance,
        activation=config.dense_act_fn,
        is_gated=config.is_gated_act,
        tie_word_embeddings=is_tied,
    )


def _convert_bart_config(
    config: Any, *, vocab_size: int, response_layer_count: int, is_tied: bool
) -> MinTLConfig:
    return MinTLConfig(
        vocab_size=vocab_size,
        hidden_size=config.d_model,
        intermediate_size=config.encoder_ffn_dim,
        num_heads=config.encoder_attention_heads,
        head_dim=config.d_model // config.encoder_attention_heads,
        num_encoder_layers=config.encoder_layers,
        num_lev_layers=config.decoder_layers,
        num_response_layers=response_layer_count,
        num_position_buckets=0,
        max_distance=config.max_position_embeddings,
        family="bart",
        activation=config.activation_function,
        tie_word_embeddings=is_tied,
    )


def _map_t5_weight_names(config: MinTLConfig, stack: str, layers: Sequence[int]) -> dict[str, str]:
    """Map each weight name in a `T5Stack` to its name in the `layers` of transformers' `stack`."""
    attention_modules = {"attention": "SelfAttention"}
    if stack == "decoder":
        attention_modules["cross"] = "EncDecAttention"
    block_names = {}
    for index, (name, module) in enumerate(attention_modules.items()):
        block_names[f"{name}.norm"] = f"{index}.layer_norm"
        for projection in "qkvo":
            block_names[f"{name}.{projection}"] = f"{index}.{module}.{projection}"
    feed_forward_index = len(attention_modules)
    block_names["norm"] = f"{feed_forward_index}.layer_norm"
    input_projections = {"wi": "wi_0", "gate": "wi_1"} if config.is_gated else {"wi": "wi"}
    for name, source_name in (input_projections | {"wo": "wo"}).items():
        block_names[name] = f"{feed_forward_index}.DenseReluDense.{source_name}"

    names = {
        "positions": f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
        "norm.weight": f"{stack}.final_layer_norm.weight",
    }
    for index, layer in enumerate(layers):
        source_block = f"{stack}.block.{layer}.layer"
        for name, source_name in block_names.items():
            names[f"blocks.{index}.{name}.weight"] = f"{source_block}.{source_name}.weight"
    return names


def _map_bart_weight_names(
    config: MinTLConfig, stack: str, layers: Sequence[int]
) -> dict[str, str]:
    """Map each weight name in a `BartStack` to its name in `layers` of transformers' `stack`."""
    attention_modules = {"attention": "self_attn"}
    if stack == "decoder":
        attention_modules["cross"] = "encoder_attn"
    block_names = {"norm": "final_layer_norm", "wi": "fc1", "wo": "fc2"}
    for name, module in attention_modules.items():
        block_names[f"{name}.norm"] = f"{module}_layer_norm"
        block_names[f"{name}.o"] = f"{module}.out_proj"
        for projection in "qkv":
            block_names[f"{name}.{projection}"] = f"{module}.{projection}_proj"

    module_names = {"norm": "layernorm_embedding"}
    for index, layer in enumerate(layers):
        for name, source_name in block_names.items():
            module_names[f"blocks.{index}.{name}"] = f"layers.{layer}.{source_name}"
    names = {"positions": f"model.{stack}.embed_positions.weight"}
    for name, source_name in module_names.items():
        names[f"{name}.weight"] = f"model.{stack}.{source_name}.weight"
        names[f"{name}.bias"] = f"model.{stack}.{source_name}.bias"
    return names


def _read_vocab(tokenizer: Tokenizer) -> list[VocabEntry]:
    """Return the vocabulary of `tokenizer` in the order of its ids."""
    vocab = json.loads(tokenizer.to_str())["model"]["vocab"]
    if isinstance(vocab, list):
        return [VocabEntry(*entry) for entry in vocab]
    # BART's BPE has no probabilities, but its ids are in order of frequency: assume Zipf's law.
    return [
        VocabEntry(token.replace("Ġ", "▁"), -math.log(10 * rank + 10))
        for rank, token in enumerate(sorted(vocab, key=vocab.__getitem__))
    ]


def _select_token_ids(vocab: list[VocabEntry], texts: Iterable[str]) -> list[int]:
    """Select the shortest tokens of `vocab`, then those in `texts`, then the most probable."""
    eligible_ids = [
        token_id
        for token_id, entry in enumerate(vocab)
        if _NORMALIZED_TOKEN_PATTERN.fullmatch(entry.token)
    ]
    tokenizer = _build_tokenizer([vocab[token_id] for token_id in eligible_ids])
    used_tokens = set()
    for encoding in tokenizer.encode_batch([fold_to_ascii(text) for text in set(texts)]):
        used_tokens.update(encoding.tokens)

    def get_priority(token_id: int) -> tuple[bool, bool, float]:
        token, log_probability = vocab[token_id]
        return len(token) > 2, token not in used_tokens, -log_probability

    eligible_ids.sort(key=get_priority)
    return sorted(eligible_ids[: VOCAB_SIZE - len(SpecialToken)])


def _build_tokenizer(vocab: list[VocabEntry]) -> Tokenizer:
    special_entries = [VocabEntry(f"<{token.name}>", 0.0) for token in SpecialToken]
    tokenizer = Tokenizer(
        models.Unigram([*special_entries, *vocab], unk_id=int(SpecialToken.UNKNOWN))
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    return tokenizer
