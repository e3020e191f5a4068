"""TripPy (Heck et al. 2020): a value is copied from a span, the inform memory or another slot.

    r_CLS, r_1 ... r_n = BERT([CLS] U_t [SEP] M_t [SEP] H_t [SEP])
    r = [r_CLS; a_inform; a_ds]
    p_gate(s) = softmax(W_s r)    p_refer(s) = softmax(W_s r)
    p_start(s), p_end(s) = softmax_i(W_s r_i)

A chat has no system dialogue acts, so the inform memory holds the schema and table values that the
system response mentions; a time or a count in the response is copied as a span. Word embeddings are
frozen, and H_t is truncated to its latest 48 tokens. As in the paper, no gate deletes a slot.

The paper's label map ("affordable" means cheap) is written by hand; here it is mined from the
training examples. For a categorical slot with few values, a span that matches none is classified:

    p_value(s) = softmax(the sum of p_start(s)_i W_s r_i)
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from random import Random
from typing import NamedTuple, Self

import torch
from msgspec import field
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from tod_cli.core.belief_state import SlotKey, get_slot_updates
from tod_cli.core.slot_value import DONT_CARE, OneOf, SlotValue
from tod_cli.core.tracker_io import DialogueContext, TrainingExample
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.inference.model_config import MASKED_LOGIT, ModelConfig
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.models.base import (
    IGNORE_INDEX,
    NO_WORD,
    DefaultHyperparameters,
    Losses,
    ModelInitArguments,
    tokenize_words,
)
from tod_cli.models.bert_encoder import BertTracker, BertTrackerConfig, load_bert_backbone
from tod_cli.models.legacy_formats import parse_network_config
from tod_cli.models.slot_tracker import SlotPredictions, ValueCandidate
from tod_cli.models.span_alignment import (
    find_value_span,
    mine_label_map,
    resolve_span_value,
    split_words,
)

# The input length, in tokens, by which each segment must end.
USER_SEGMENT_END = 120
SYSTEM_SEGMENT_END = 170
MAX_INPUT_LENGTH = 180
MAX_HISTORY_LENGTH = 48  # tokens; a longer history dominates the cost and adds few values
MAX_SPAN_LENGTH = 16  # tokens
MAX_CLASSIFIED_VALUES = 8  # of a slot that has a value classifier
NO_HISTORY = "no-history"


class Gate(IntEnum):
    """The classes of p_gate, in the order of the stored weights."""

    NONE = 0
    DONTCARE = 1
    SPAN = 2
    INFORM = 3
    REFER = 4
    TRUE = 5
    FALSE = 6


_COPY_GATES = (Gate.SPAN, Gate.INFORM, Gate.REFER)
_BOOLEAN_GATES = (Gate.TRUE, Gate.FALSE)
_VALUE_BY_GATE = {Gate.DONTCARE: DONT_CARE.serialize(), Gate.TRUE: "yes", Gate.FALSE: "no"}
_GATE_BY_VALUE = {value: gate for gate, value in _VALUE_BY_GATE.items()}


class TripPyConfig(BertTrackerConfig, frozen=True):
    """The network config of TripPy."""

    slots: list[SlotKey]
    boolean_slots: list[SlotKey] = field(name="booleans")
    label_map: dict[str, str] = field(name="variants")
    max_history_length: int = field(name="history")
    value_classes: list[tuple[SlotKey, str]] = field(name="values")  # the classes of p_value


class SlotLabel(NamedTuple):
    """One slot's target class for each head."""

    gate: Gate
    start: int = IGNORE_INDEX
    end: int = IGNORE_INDEX
    refer: int = IGNORE_INDEX
    value: int = IGNORE_INDEX


class HeadOutputs(NamedTuple):
    """The logits or probabilities of each head, with its classes in the last dimension."""

    gate: Tensor
    start: Tensor
    end: Tensor
    refer: Tensor
    value: Tensor


@dataclass(frozen=True, slots=True)
class TripPyFeatures:
    """A turn in token ids, with the two memories."""

    input_ids: list[int]
    words: list[str]
    word_ids: list[int]  # each token's index in `words`, or NO_WORD
    context: DialogueContext  # its state is the dialogue state memory
    inform_memory: dict[SlotKey, str]
    labels: Sequence[SlotLabel] = ()


@dataclass(frozen=True, slots=True)
class TripPyFeaturizer:
    """The converter from turns to TripPy's input and labels."""

    tokenizer: Tokenizer
    config: TripPyConfig

    def featurize(
        self, example: TrainingExample, gazetteer: Gazetteer, rng: Random
    ) -> TripPyFeatures:
        """Encode `example`, and label each slot with the source of its new value."""
        features = self.encode_context(example.context, gazetteer)
        kb = gazetteer.kb
        # The model does not see the values in the state, so it must copy a repeated one again.
        user_words = split_words(example.context.user_utterance)
        target_values: dict[SlotKey, str | None] = {}
        for key, value in example.context.state.items():
            if key[0] != example.target.domain or value.isdecimal():
                continue
            if find_value_span(user_words, key, value, kb, self.config.label_map, example.today):
                target_values[key] = value
        target_values |= get_slot_updates(example.target.edits)
        labels = [
            self._label_slot(key, target_values.get(key), features, example, kb)
            for key in self.config.slots
        ]
        return replace(features, labels=labels)

    def encode_context(self, context: DialogueContext, gazetteer: Gazetteer) -> TripPyFeatures:
        """Encode `context` with no labels. `gazetteer` fills the inform memory."""
        history = " ".join(f"{user} {system}" for system, user in reversed(context.history))
        segments = (
            (context.user_utterance, USER_SEGMENT_END, USER_SEGMENT_END),
            (context.system_response, SYSTEM_SEGMENT_END, SYSTEM_SEGMENT_END),
            (history, self.config.max_history_length, MAX_INPUT_LENGTH),
        )
        input_ids = [self.config.bert.cls_token_id]
        word_ids = [NO_WORD]
        words: list[str] = []
        for text, max_length, segment_end in segments:
            segment_words = split_words(text)[:max_length]
            token_ids, segment_word_ids = tokenize_words(self.tokenizer, segment_words)
            segment_word_ids = segment_word_ids[: min(max_length, segment_end - 1 - len(input_ids))]
            input_ids += [*token_ids[: len(segment_word_ids)], self.config.bert.sep_token_id]
            word_ids += [len(words) + word_id for word_id in segment_word_ids]
            word_ids.append(NO_WORD)
            if segment_word_ids:
                words += segment_words[: segment_word_ids[-1] + 1]
        inform_memory = {}
        for mention in reversed(
            gazetteer.find_references(context.system_response)
        ):  # so the first mention wins
            if mention.slot and mention.value:
                inform_memory[mention.domain, mention.slot] = mention.value
        return TripPyFeatures(input_ids, words, word_ids, context, inform_memory)

    def _label_slot(
        self,
        key: SlotKey,
        value: str | None,
        features: TripPyFeatures,
        example: TrainingExample,
        kb: KnowledgeBase,
    ) -> SlotLabel:
        """Look for `value` in the user utterance, then the two memories, then the whole input."""
        if not value:
            return SlotLabel(Gate.NONE)
        if SlotValue.parse(value) == DONT_CARE:
            return SlotLabel(Gate.DONTCARE)
        if value in _GATE_BY_VALUE and key in self.config.boolean_slots:
            return SlotLabel(_GATE_BY_VALUE[value])
        find_span = partial(find_value_span, label_map=self.config.label_map, today=example.today)
        user_words = features.words[: len(split_words(example.context.user_utterance))]
        span = find_span(user_words, key, value, kb)
        if span is None:
            if features.inform_memory.get(key) == value:
                return SlotLabel(Gate.INFORM)
            for slot_index, source_key in enumerate(self.config.slots):
                if example.context.state.get(source_key) == value:
                    return SlotLabel(Gate.REFER, refer=slot_index)
            span = find_span(features.words, key, value, kb)

        value_class = IGNORE_INDEX
        if (key, value) in self.config.value_classes:
            value_class = self.config.value_classes.index((key, value))
        if span is not None:
            positions = [
                position
                for position, word_id in enumerate(features.word_ids)
                if span.start <= word_id < span.stop
            ]
            return SlotLabel(Gate.SPAN, positions[0], positions[-1], value=value_class)
        if value_class != IGNORE_INDEX:  # a paraphrase that the label map lacks
            return SlotLabel(Gate.SPAN, value=value_class)
        return SlotLabel(Gate.NONE)


class TripPy(BertTracker[TripPyFeatures]):
    """The triple copy strategy for value-independent dialogue state tracking."""

    default_hyperparameters = DefaultHyperparameters(
        learning_rate=2e-4,
        epochs=8,
        backbone="sentence-transformers/all-MiniLM-L6-v2",
        variants=(NO_HISTORY,),
    )
    network_config: TripPyConfig
    featurizer: TripPyFeaturizer
    slots: list[SlotKey]

    def __init__(self, config: ModelConfig, tokenizer: Tokenizer) -> None:
        super().__init__(config, tokenizer)
        self.network_config = parse_network_config(config, TripPyConfig)
        self.featurizer = TripPyFeaturizer(tokenizer, self.network_config)
        self.slots = self.network_config.slots
        self.bert = self.network_config.bert.build_model("AutoModel")
        slot_count = len(self.slots)
        hidden_size = self.bert.config.hidden_size
        class_count = len(self.network_config.value_classes)  # 0 in format 2
        self.dropout = nn.Dropout(0.3)
        self.a_inform = nn.Linear(slot_count, slot_count)
        self.a_ds = nn.Linear(slot_count, slot_count)
        self.gate = nn.Linear(hidden_size + 2 * slot_count, slot_count * len(Gate))
        self.span = nn.Linear(hidden_size, slot_count * 2)
        self.refer = nn.Linear(hidden_size + 2 * slot_count, slot_count * slot_count)
        self.value = nn.Linear(hidden_size, class_count) if class_count else None

    @classmethod
    def from_dataset(cls, arguments: ModelInitArguments) -> Self:
        """Create a model from the backbone, the schema and the label map of `arguments`."""
        encoder_config, backbone, tokenizer = load_bert_backbone(arguments, "AutoModel")
        schema = arguments.kb.schema
        boolean_slots = []
        value_classes = []
        for key in schema.get_state_keys():
            domain_name, slot_name = key
            slot = schema.domains[domain_name].slots[slot_name]
            if slot.type == "yesno":
                boolean_slots.append(key)
            elif slot.type == "category" and len(slot.values) <= MAX_CLASSIFIED_VALUES:
                value_classes += [(key, value.lower()) for value in slot.values]
        network_config = TripPyConfig(
            bert=encoder_config,
            slots=schema.get_state_keys(),
            boolean_slots=boolean_slots,
            label_map=mine_label_map(arguments.examples),
            max_history_length=0 if arguments.variant == NO_HISTORY else MAX_HISTORY_LENGTH,
            value_classes=value_classes,
        )
        model = cls(arguments.build_model_config(network_config), tokenizer)
        model.bert.load_state_dict(backbone.state_dict())
        return model

    def get_learning_rate_multiplier(self, parameter_name: str) -> float:
        """Return 10 if `parameter_name` is in a randomly initialized head, else 1."""
        return 1.0 if parameter_name.startswith("bert.") else 10.0

    def forward(self, batch: Sequence[TripPyFeatures]) -> Losses:
        """Return the gate, span and refer losses with the paper's weights, summed over `batch`."""
        labels = self.to_tensor([features.labels for features in batch])  # [batch, slots, heads]
        labels = labels.flatten(0, 1).T  # [heads, batch * slots]
        gate_loss, start_loss, end_loss, refer_loss, value_loss = (
            cross_entropy(logits.flatten(0, 1).float(), head_labels, reduction="sum")
            for logits, head_labels in zip(self._compute_logits(batch), labels, strict=True)
        )
        return {
            "gate": 0.8 * gate_loss,
            "span": 0.1 * (start_loss + end_loss + value_loss),
            "refer": 0.1 * refer_loss,
        }

    def predict_slots(
        self, contexts: Sequence[DialogueContext], gazetteer: Gazetteer
    ) -> list[SlotPredictions]:
        """Return the values of each slot's two most probable gates, for each of `contexts`."""
        batch = [self.featurizer.encode_context(context, gazetteer) for context in contexts]
        probabilities = HeadOutputs(*(logits.softmax(2) for logits in self._compute_logits(batch)))
        top_gates = probabilities.gate.topk(2)  # [batch, slots, 2]
        gate_ids = top_gates.indices.tolist()
        gate_probabilities = top_gates.values.tolist()
        predictions = []
        for row, features in enumerate(batch):
            candidates: dict[SlotKey, list[ValueCandidate]] = {key: [] for key in self.slots}
            for column, key in enumerate(self.slots):
                heads = HeadOutputs(*(head[row, column] for head in probabilities))
                gates = zip(gate_ids[row][column], gate_probabilities[row][column], strict=True)
                for gate_id, p_gate in gates:
                    copied = self._copy_value(key, Gate(gate_id), heads, features, gazetteer.kb)
                    candidates[key].append(copied._replace(probability=p_gate * copied.probability))
            predictions.append(SlotPredictions(candidates))
        return predictions

    def _compute_logits(self, batch: Sequence[TripPyFeatures]) -> HeadOutputs:
        """Return each head's logits, as [batch, slots, classes]."""
        slot_count = len(self.slots)
        r = self.encode([features.input_ids for features in batch])  # [batch, length, hidden_size]
        r = self.dropout(r)
        is_informed = self._build_slot_mask([features.inform_memory for features in batch])
        is_filled = self._build_slot_mask([features.context.state for features in batch])
        r_cls = r[:, 0]
        a_inform = self.a_inform(is_informed.float())
        a_ds = self.a_ds(is_filled.float())
        pooled = torch.cat([r_cls, a_inform, a_ds], 1)  # [batch, hidden_size + 2 * slots]

        gate_logits = self.gate(pooled).unflatten(1, (slot_count, -1))  # [batch, slots, gates]
        gate_logits = gate_logits + self._build_invalid_gate_mask() * MASKED_LOGIT

        word_ids, _ = self.pad_sequences([features.word_ids for features in batch], NO_WORD)
        span_logits = self.span(r) + (word_ids == NO_WORD)[..., None] * MASKED_LOGIT
        start_logits, end_logits = span_logits.transpose(1, 2).chunk(2, 1)  # [batch, slots, length]

        refer_logits = self.refer(pooled).unflatten(1, (slot_count, -1))  # [batch, slots, slots]
        refer_logits = refer_logits + ~is_filled[:, None] * MASKED_LOGIT

        if self.value is None:
            value_logits = gate_logits.new_zeros(len(batch), slot_count, 1)
        else:
            class_slots = [{key} for key, _ in self.network_config.value_classes]
            is_own_class = self._build_slot_mask(class_slots).T  # [slots, classes]
            value_logits = self.value(start_logits.softmax(2) @ r) + ~is_own_class * MASKED_LOGIT
        return HeadOutputs(gate_logits, start_logits, end_logits, refer_logits, value_logits)

    def _build_slot_mask(self, slot_sets: Sequence[Container[SlotKey]]) -> Tensor:
        """Return whether each of `slot_sets` contains each slot, as [sets, slots]."""
        rows = []
        for slot_set in slot_sets:
            rows.append([key in slot_set for key in self.slots])
        return self.to_tensor(rows)

    def _build_invalid_gate_mask(self) -> Tensor:
        """Return [slots, gates]: a boolean slot cannot copy, and no other is true or false."""
        is_boolean_slot = self._build_slot_mask([self.network_config.boolean_slots]).T  # [slots, 1]
        is_copy_gate = self.to_tensor([gate in _COPY_GATES for gate in Gate])
        is_boolean_gate = self.to_tensor([gate in _BOOLEAN_GATES for gate in Gate])
        return torch.where(is_boolean_slot, is_copy_gate, is_boolean_gate)

    def _copy_value(
        self,
        key: SlotKey,
        gate: Gate,
        heads: HeadOutputs,
        features: TripPyFeatures,
        kb: KnowledgeBase,
    ) -> ValueCandidate:
        """Return the value that `gate` gives the slot `key`, and its probability given `gate`."""
        state = features.context.state
        if gate == Gate.SPAN and features.words:
            return ValueCandidate(self._decode_span(key, heads, features, kb), 1.0)
        if gate == Gate.REFER:
            source_key = self.slots[int(heads.refer.argmax())]
            if source_key in state:
                return ValueCandidate(
                    state.get_value(source_key), float(heads.refer.max()), source_key
                )
        if gate == Gate.INFORM and features.inform_memory.get(key):
            return ValueCandidate(OneOf((features.inform_memory[key],)), 1.0)
        if gate in _VALUE_BY_GATE:
            return ValueCandidate(SlotValue.parse(_VALUE_BY_GATE[gate]), 1.0)
        return ValueCandidate(state.get_value(key), 1.0)

    def _decode_span(
        self, key: SlotKey, heads: HeadOutputs, features: TripPyFeatures, kb: KnowledgeBase
    ) -> SlotValue:
        """Return the best span's value, or the classifier's if the schema rejects that value."""
        span_probabilities = torch.outer(heads.start, heads.end).triu().tril(MAX_SPAN_LENGTH)
        start, end = divmod(int(span_probabilities.argmax()), len(heads.end))
        text = " ".join(features.words[features.word_ids[start] : features.word_ids[end] + 1])
        value = OneOf((resolve_span_value(text, key, kb, self.network_config.label_map),))
        if self.value is None or key not in kb.schema.get_state_keys():
            return value
        class_slot, class_value = self.network_config.value_classes[int(heads.value.argmax())]
        if class_slot == key and kb.get_validation_error(*key, kb.normalize_value(*key, value)):
            return OneOf((class_value,))
        return value
