"""The slot-gated model (Goo et al. 2018): joint intent detection and BIO slot tagging.

    h = BiLSTM(words)    c_i = sum_k softmax_k(v tanh(W h_k + U h_i)) h_k, and c_I likewise from h_T
    y_I = softmax(W (h_T + c_I))
    full attention:      g = sum v tanh(c_i + W c_I)    y_i = softmax(W (h_i + c_i g))
    intent attention:    g = sum v tanh(h_i + W c_I)    y_i = softmax(W (h_i + h_i g))
    no gate:                                            y_i = softmax(W (h_i + c_i))

A turn with no gold tags is tagged at the spans of its new values, and takes the intent of its
dialogue act. Unlike the paper, training uses a word dropout of 0.05, and digits are mapped to 0.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from random import Random
from typing import Literal, Self, cast, get_args

import torch
from msgspec import Struct, field
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from tod_cli.core.errors import TodError
from tod_cli.core.semantic_frame import OUTSIDE_TAG, SemanticFrame, parse_slot_label
from tod_cli.core.slot_value import DONT_CARE, OneOf
from tod_cli.core.text_normalization import fold_to_ascii
from tod_cli.core.tracker_io import DialogueContext, TrainingExample
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.inference.model_config import MASKED_LOGIT, ModelConfig
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.models.base import (
    IGNORE_INDEX,
    DefaultHyperparameters,
    Losses,
    ModelInitArguments,
    TokenIds,
    tokenize_words,
)
from tod_cli.models.legacy_formats import parse_network_config
from tod_cli.models.rnn_encoder import (
    BidirectionalRnn,
    RecurrentTracker,
    build_word_tokenizer,
    get_final_states,
)
from tod_cli.models.slot_tracker import SlotPredictions, ValueCandidate
from tod_cli.models.span_alignment import (
    LabelMap,
    find_value_span,
    mine_label_map,
    resolve_span_value,
)

Variant = Literal["full-attention", "intent-attention", "no-gate"]
MAX_INPUT_LENGTH = 200  # words, since attention is quadratic; later words are tagged O
PUNCTUATION = '.,!?;:"()'  # stripped from the words of a value


class SlotGatedConfig(Struct, frozen=True):
    """The network config of the slot-gated model."""

    intents: list[str]
    tags: list[str]
    label_map: dict[str, str] = field(name="variants")
    variant: Variant
    hidden_size: int = field(name="width", default=64)  # of each direction


@dataclass(frozen=True, slots=True)
class SlotGatedFeatures:
    """A user utterance in word ids, with its labels."""

    input_ids: list[int]
    tag_labels: list[int]
    intent_label: int


@dataclass(frozen=True, slots=True)
class SlotGatedFeaturizer:
    """The converter from turns to word, tag and intent ids."""

    tokenizer: Tokenizer
    config: SlotGatedConfig

    def featurize(
        self, example: TrainingExample, gazetteer: Gazetteer, rng: Random
    ) -> SlotGatedFeatures:
        """Encode the user utterance of `example`, its tags and its intent."""
        frame = _build_gold_frame(example, gazetteer.kb, self.config.label_map)
        input_ids = self.encode_context(example.context)
        tags = (*frame.tags, OUTSIDE_TAG)[: len(input_ids)]  # an empty utterance has one token
        tag_labels = [_get_label_index(self.config.tags, tag) for tag in tags]
        intent_label = _get_label_index(self.config.intents, frame.intent)
        return SlotGatedFeatures(input_ids, tag_labels, intent_label)

    def encode_context(self, context: DialogueContext) -> list[int]:
        """Return the word ids of the user utterance of `context`."""
        words = _normalize_words(context.user_utterance)[:MAX_INPUT_LENGTH] or ["."]
        input_ids, _ = tokenize_words(self.tokenizer, words)
        return input_ids


class AdditiveAttention(nn.Module):
    """Attention with the score v tanh(W h_k + U query)."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.w = nn.Linear(hidden_size, hidden_size, bias=False)
        self.u = nn.Linear(hidden_size, hidden_size)
        self.v = nn.Linear(hidden_size, 1, bias=False)

    def forward(self, queries: Tensor, h: Tensor, attention_mask: Tensor) -> Tensor:
        """Return a context vector over `h` for each of `queries`, under `attention_mask`."""
        projected_keys = self.w(h)[:, None]  # [batch, 1, length, hidden_size]
        projected_queries = self.u(queries)[:, :, None]  # [batch, queries, 1, hidden_size]
        scores = self.v((projected_keys + projected_queries).tanh())[..., 0]
        weights = (scores + ~attention_mask[:, None] * MASKED_LOGIT).softmax(2)
        context_vectors: Tensor = weights @ h  # [batch, queries, hidden_size]
        return context_vectors


class SlotGated(RecurrentTracker[SlotGatedFeatures]):
    """A BiLSTM tagger whose slot gate conditions the tags on the intent."""

    default_hyperparameters = DefaultHyperparameters(
        learning_rate=4e-3, epochs=20, variants=get_args(Variant)
    )
    word_dropout = 0.05
    featurizer: SlotGatedFeaturizer

    def __init__(self, config: ModelConfig, tokenizer: Tokenizer) -> None:
        super().__init__(config, tokenizer)
        self.network_config = parse_network_config(config, SlotGatedConfig)
        self.featurizer = SlotGatedFeaturizer(tokenizer, self.network_config)
        self.slots = {
            parse_slot_label(tag[2:]) for tag in self.network_config.tags if tag != OUTSIDE_TAG
        }
        hidden_size = self.network_config.hidden_size
        output_size = 2 * hidden_size
        self.words = nn.Embedding(tokenizer.get_vocab_size(), hidden_size)
        nn.init.normal_(self.words.weight, std=0.1)
        self.encoder = BidirectionalRnn(nn.LSTM, hidden_size)
        self.slot_attention = AdditiveAttention(output_size)
        self.intent_attention = AdditiveAttention(output_size)
        self.w = nn.Linear(output_size, output_size)
        self.v = nn.Linear(output_size, 1, bias=False)
        self.tag = nn.Linear(output_size, len(self.network_config.tags))
        self.intent = nn.Linear(output_size, len(self.network_config.intents))
        self.dropout = nn.Dropout(0.5)

    @classmethod
    def from_dataset(cls, arguments: ModelInitArguments) -> Self:
        """Create a model with the words, tags and intents of the examples in `arguments`."""
        label_map = mine_label_map(arguments.examples)
        tags: set[str] = set()
        intents = set()
        words = []
        for example, gazetteer in arguments.examples:
            frame = _build_gold_frame(example, gazetteer.kb, label_map)
            tags.update(frame.tags)
            intents.add(frame.intent)
            words += _normalize_words(example.context.user_utterance)
        tags.discard(OUTSIDE_TAG)
        if not tags:
            raise TodError(
                "slot-gated tags the words of a value, and no labeled value occurs in a user "
                "utterance. Use --arch mintl or bert-pair."
            )
        network_config = SlotGatedConfig(
            intents=sorted(intents),
            tags=[OUTSIDE_TAG, *sorted(tags)],
            label_map=label_map,
            variant=cast(Variant, arguments.variant or "full-attention"),
        )
        return cls(arguments.build_model_config(network_config), build_word_tokenizer(words))

    def prepare_for_training(self, arguments: ModelInitArguments) -> None:
        """Raise `TodError` if an example in `arguments` has a malformed or unknown label."""
        schema_slots = set(arguments.kb.schema.get_state_keys())
        known_labels = {*self.network_config.tags, *self.network_config.intents}
        for example, gazetteer in arguments.examples:
            location = f'The turn "{example.context.user_utterance[:60]}"'
            frame = example.target.frame
            if frame and len(frame.tags) != len(example.context.user_utterance.split()):
                raise TodError(f"{location} has {len(frame.tags)} tags. Give each word one.")
            frame = _build_gold_frame(example, gazetteer.kb, self.network_config.label_map)
            for tag in set(frame.tags) - {OUTSIDE_TAG}:
                if tag[:2] not in ("B-", "I-") or parse_slot_label(tag[2:]) not in schema_slots:
                    raise TodError(
                        f'{location} has "{tag}", which tags no slot. Write B-DOMAIN/SLOT.'
                    )
            unknown_labels = {*frame.tags, frame.intent} - known_labels
            if unknown_labels and not example.is_synthetic:
                raise TodError(
                    f'This slot-gated model has no weights for "{min(unknown_labels)}". '
                    "Omit --from to train a new model."
                )

    def estimate_seconds_per_turn(self, kb: KnowledgeBase) -> float:
        """Estimate a laptop's inference time, which does not depend on `kb`."""
        return 0.001

    def forward(self, batch: Sequence[SlotGatedFeatures]) -> Losses:
        """Return the two terms of -log p(y_S, y_I | x), each summed over `batch`."""
        tag_logits, intent_logits = self.compute_logits([features.input_ids for features in batch])
        tag_labels, _ = self.pad_sequences([item.tag_labels for item in batch], IGNORE_INDEX)
        intent_labels = self.to_tensor([features.intent_label for features in batch])
        return {
            "tags": cross_entropy(tag_logits.flatten(0, 1), tag_labels.flatten(), reduction="sum"),
            "intent": cross_entropy(intent_logits, intent_labels, reduction="sum"),
        }

    def compute_logits(self, input_ids: Sequence[TokenIds]) -> tuple[Tensor, Tensor]:
        """Return the logits of `input_ids`, as [batch, length, tags] and [batch, intents]."""
        variant = self.network_config.variant
        _, attention_mask = self.pad_sequences(input_ids)
        h = self.dropout(self.encode(input_ids))  # [batch, length, 2 * hidden_size]
        h_t = torch.cat(get_final_states(h, attention_mask), 1)[:, None]  # [batch, 1, 2 * hidden]
        c_intent = self.intent_attention(h_t, h, attention_mask)
        c = h if variant == "intent-attention" else self.slot_attention(h, h, attention_mask)
        g = 1 if variant == "no-gate" else self.v((c + self.w(c_intent)).tanh())
        tag_logits = self.tag(h + c * g).float()
        intent_logits = self.intent(h_t + c_intent)[:, 0].float()
        return tag_logits, intent_logits

    def predict_slots(
        self, contexts: Sequence[DialogueContext], gazetteer: Gazetteer
    ) -> list[SlotPredictions]:
        """Tag each of `contexts`, and resolve the tagged spans in `gazetteer`'s knowledge base."""
        input_ids = [self.featurizer.encode_context(context) for context in contexts]
        tag_logits, intent_logits = self.compute_logits(input_ids)
        tag_probabilities, tag_ids = tag_logits.softmax(2).max(2)  # [batch, length]
        intent_ids = intent_logits.argmax(1).tolist()
        predictions = []
        for row, context in enumerate(contexts):
            word_count = len(context.user_utterance.split())
            tags = [self.network_config.tags[tag] for tag in tag_ids[row, :word_count].tolist()]
            tags += [OUTSIDE_TAG] * (word_count - len(tags))
            frame = SemanticFrame(self.network_config.intents[intent_ids[row]], tuple(tags))
            probabilities = tag_probabilities[row].tolist()
            predictions.append(self._decode_frame(frame, probabilities, context, gazetteer.kb))
        return predictions

    def _decode_frame(
        self,
        frame: SemanticFrame,
        tag_probabilities: list[float],
        context: DialogueContext,
        kb: KnowledgeBase,
    ) -> SlotPredictions:
        words = [word.strip(PUNCTUATION) for word in context.user_utterance.split()]
        chunk_probabilities = {
            parse_slot_label(chunk.label): prod(tag_probabilities[chunk.start : chunk.end])
            for chunk in frame.extract_chunks()
        }
        candidates = {}
        for key, text in frame.extract_slot_values(words).items():
            value = resolve_span_value(text, key, kb, self.network_config.label_map)
            probability = chunk_probabilities[key]
            carryover = ValueCandidate(context.state.get_value(key), 1 - probability)
            candidates[key] = [ValueCandidate(OneOf((value,)), probability), carryover]
        return SlotPredictions(candidates, frame=frame)


def _normalize_words(text: str) -> list[str]:
    """Return one token for each whitespace-separated word of `text`."""
    return [re.sub(r"\d", "0", fold_to_ascii(word).strip(".,!?")) or "." for word in text.split()]


def _build_gold_frame(
    example: TrainingExample, kb: KnowledgeBase, label_map: LabelMap
) -> SemanticFrame:
    """Return the frame of `example`, or derive one from its slot updates and dialogue act."""
    gold = example.target
    words = example.context.user_utterance.split()
    if gold.frame and len(gold.frame.tags) == len(words):
        return gold.frame
    words = [fold_to_ascii(word).strip(PUNCTUATION) for word in words]
    tags = [OUTSIDE_TAG] * len(words)
    for edit in gold.edits:
        if not edit.new or edit.new_value == DONT_CARE:
            continue
        span = find_value_span(words, edit.key, edit.new, kb, label_map, example.today)
        if span is not None:
            label = "/".join(edit.key)
            tags[span] = [f"B-{label}"] + [f"I-{label}"] * (span.stop - span.start - 1)
    if gold.act:
        return SemanticFrame(gold.act.intent, tuple(tags))
    if gold.edits:
        return SemanticFrame("inform", tuple(tags))
    return SemanticFrame("request" if gold.requests else "other", tuple(tags))


def _get_label_index(labels: list[str], label: str) -> int:
    return labels.index(label) if label in labels else IGNORE_INDEX
