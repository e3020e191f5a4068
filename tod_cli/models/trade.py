"""TRADE (Wu et al. 2019): each slot's value is generated or copied from the dialogue history.

    H = BiGRU(history)    h_jk = GRU(h_jk-1, w_jk), where w_j0 = domain + slot embeddings
    P_vocab = softmax(E h)    P_history = softmax(H h)    c = P_history H
    P = p_gen P_vocab + (1 - p_gen) P_history    p_gen = sigmoid(W [h; w; c])
    G_j = softmax(W_g [c_j0; h_j0]), over none, dontcare and value

Differences from the paper:

- Its gate reads c_j0 alone, which in a short run cannot separate two slots that attend to one word.
- Embeddings are random and of size 256, where it has 400 from GloVe and characters.
- A speaker embedding is added to each word, or else values that the system offers are copied.
- The generator is trained only on the slots that have a value.
- The history is truncated to its last 512 words.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from random import Random
from typing import NamedTuple, Self

import msgspec
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from tod_cli.core.belief_state import SlotKey
from tod_cli.core.slot_value import DONT_CARE, OneOf, SlotValue
from tod_cli.core.text_normalization import find_source_span
from tod_cli.core.tracker_io import DialogueContext, TrainingExample
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.inference.model_config import MASKED_LOGIT, ModelConfig
from tod_cli.models.base import DefaultHyperparameters, Losses, ModelInitArguments, tokenize_words
from tod_cli.models.legacy_formats import parse_network_config
from tod_cli.models.rnn_encoder import (
    EOS_TOKEN_ID,
    PAD_TOKEN_ID,
    UNK_TOKEN_ID,
    BidirectionalRnn,
    RecurrentTracker,
    build_word_tokenizer,
    get_final_states,
)
from tod_cli.models.slot_tracker import SlotPredictions, ValueCandidate
from tod_cli.models.span_alignment import get_first_literal, split_words

MAX_HISTORY_WORDS = 512
MAX_VALUE_LENGTH = 10  # tokens, with <END>
MIN_WORD_COUNT = 2  # for a word to enter the vocabulary
MIN_VALUE_GATE_PROBABILITY = 0.01  # for a slot's value to be decoded
UTTERANCE_SEPARATOR = ";"


class SlotGate(IntEnum):
    """The classes of G_j, in the order of the stored weights."""

    NONE = 0
    DONTCARE = 1
    VALUE = 2


class TradeConfig(msgspec.Struct, frozen=True):
    """The network config of TRADE and DST-SC."""

    slots: list[SlotKey]
    hidden_size: int = msgspec.field(name="width")
    has_speaker_embeddings: bool = msgspec.field(name="speakers")


@dataclass(frozen=True, slots=True)
class TradeFeatures:
    """A turn in word ids. The id `vocab_size + n` stands for `oov_words[n]`."""

    input_ids: list[int]
    oov_words: list[str]
    value_ids: dict[int, list[int]] = field(default_factory=dict)  # by slot index
    gate_labels: Sequence[SlotGate] = ()


class TradeFeaturizer:
    """The converter between text and TRADE's extended vocabulary."""

    def __init__(self, tokenizer: Tokenizer, slots: list[SlotKey]) -> None:
        self.tokenizer = tokenizer
        self.slots = slots
        self._vocab_size: int = tokenizer.get_vocab_size()

    def featurize(
        self, example: TrainingExample, gazetteer: Gazetteer, rng: Random
    ) -> TradeFeatures:
        """Encode the history of `example`, and its whole belief state as the labels."""
        features = self.encode_context(example.context)
        gold_state = example.gold_state.get_values()
        gate_labels = []
        value_ids = {}
        for slot_index, key in enumerate(self.slots):
            if key not in gold_state:
                gate_labels.append(SlotGate.NONE)
            elif gold_state[key] == DONT_CARE:
                gate_labels.append(SlotGate.DONTCARE)
            else:
                gate_labels.append(SlotGate.VALUE)
                value_ids[slot_index] = self.encode_value(gold_state[key], features.oov_words)
        return replace(features, value_ids=value_ids, gate_labels=gate_labels)

    def encode_context(self, context: DialogueContext) -> TradeFeatures:
        """Encode the utterances of `context`, with no labels."""
        words = []
        for system_response, user_utterance in context.exchanges:
            words += [*split_words(system_response), UTTERANCE_SEPARATOR]
            words += [*split_words(user_utterance), UTTERANCE_SEPARATOR]
        oov_words: list[str] = []
        input_ids = self._encode_words(words[-MAX_HISTORY_WORDS:], oov_words)
        return TradeFeatures(input_ids, oov_words)

    def encode_value(self, value: SlotValue, oov_words: list[str]) -> list[int]:
        """Encode `value` and <END>, appending its new out-of-vocabulary words to `oov_words`."""
        words = split_words(get_first_literal(value))[: MAX_VALUE_LENGTH - 1]
        return [*self._encode_words(words, oov_words), EOS_TOKEN_ID]

    def decode_value(self, token_ids: list[int], oov_words: list[str]) -> SlotValue | None:
        """Decode `token_ids` up to <END>, given their turn's `oov_words`; None if it is empty."""
        words = []
        for token_id in token_ids:
            if token_id == EOS_TOKEN_ID:
                break
            if token_id < self._vocab_size:
                words.append(str(self.tokenizer.id_to_token(token_id)))
            else:
                words.append(oov_words[token_id - self._vocab_size])
        return OneOf((" ".join(words),)) if words else None

    def _encode_words(self, words: list[str], oov_words: list[str]) -> list[int]:
        token_ids, _ = tokenize_words(self.tokenizer, words)
        for position, word in enumerate(words):
            if token_ids[position] == UNK_TOKEN_ID:
                if word not in oov_words:
                    oov_words.append(word)
                token_ids[position] = self._vocab_size + oov_words.index(word)
        return token_ids


class DecoderBatch(NamedTuple):
    """The values that are decoded together, with one row for each (turn, slot) pair."""

    features: Sequence[TradeFeatures]  # by turn
    encoder_states: Tensor  # H, [turns, length, hidden_size]
    input_ids: Tensor  # [turns, length], padded
    turn_indices: Tensor  # [rows], ascending
    slot_indices: Tensor  # [rows]
    initial_states: Tensor  # [rows, hidden_size], the encoder's final state
    first_states: Tensor  # h_j0, [rows, hidden_size]


class DecoderSteps(NamedTuple):
    """The unpadded decoder steps of a `DecoderBatch`."""

    row_indices: Tensor  # [steps], ascending
    positions: Tensor  # k, [steps]
    inputs_embeds: Tensor  # w_jk, [steps, hidden_size]
    hidden_states: Tensor  # h_jk, [steps, hidden_size]


class Trade(RecurrentTracker[TradeFeatures]):
    """The transferable dialogue state generator."""

    default_hyperparameters = DefaultHyperparameters(learning_rate=2e-3, epochs=30, batch_size=32)
    word_dropout = 0.15
    slots: list[SlotKey]
    featurizer: TradeFeaturizer

    def __init__(self, config: ModelConfig, tokenizer: Tokenizer) -> None:
        super().__init__(config, tokenizer)
        network_config = parse_network_config(config, TradeConfig)
        hidden_size = network_config.hidden_size
        self.slots = network_config.slots
        self.featurizer = TradeFeaturizer(tokenizer, self.slots)

        # `parts` embeds the domain names, then the slot names. Slots with the same name share a
        # row, which is what transfers between domains.
        domain_names = sorted({domain for domain, _ in self.slots})
        slot_names = sorted({slot for _, slot in self.slots})
        self._part_indices = [
            (domain_names.index(domain), len(domain_names) + slot_names.index(slot))
            for domain, slot in self.slots
        ]
        part_count = len(domain_names) + len(slot_names)
        self.parts = nn.Parameter(0.1 * torch.randn(part_count, hidden_size))
        self.words = nn.Embedding(tokenizer.get_vocab_size(), hidden_size)
        nn.init.normal_(self.words.weight, std=0.1)
        self.speakers = None  # format 2
        if network_config.has_speaker_embeddings:
            self.speakers = nn.Parameter(0.1 * torch.randn(2, hidden_size))
        self.encoder = BidirectionalRnn(nn.GRU, hidden_size)
        self.decoder = nn.GRU(hidden_size, hidden_size, batch_first=True)
        self.p_gen = nn.Linear(3 * hidden_size, 1)
        self.gate = nn.Linear(2 * hidden_size, len(SlotGate))
        self.dropout = nn.Dropout(0.3)

    @classmethod
    def from_dataset(cls, arguments: ModelInitArguments) -> Self:
        """Create a model with the slots and the vocabulary of `arguments`."""
        gold_values: set[str] = set()
        for example, _ in arguments.examples:
            gold_values.update(example.gold_state.values())
        # The separator and the gold values are repeated so that they reach MIN_WORD_COUNT.
        words = [UTTERANCE_SEPARATOR] * MIN_WORD_COUNT
        for text in arguments.collect_texts() + sorted(gold_values) * MIN_WORD_COUNT:
            words += split_words(text)
        tokenizer = build_word_tokenizer(words, MIN_WORD_COUNT)
        slots = arguments.kb.schema.get_state_keys()
        network_config = TradeConfig(slots, hidden_size=256, has_speaker_embeddings=True)
        return cls(arguments.build_model_config(network_config), tokenizer)

    def forward(self, batch: Sequence[TradeFeatures]) -> Losses:
        """Return the gate loss and the teacher-forced value loss, each summed over `batch`."""
        gate_labels = self.to_tensor([features.gate_labels for features in batch])  # [turns, slots]
        gate_logits, decoder_batch = self._run_slot_gate(batch, gate_labels == SlotGate.VALUE)
        gate_loss = functional.cross_entropy(
            gate_logits.flatten(0, 1), gate_labels.flatten(), reduction="sum"
        )
        value_ids: list[list[int]] = []
        for features in batch:
            value_ids += features.value_ids.values()
        if not value_ids:
            return {"gate": gate_loss}
        return {"gate": gate_loss, "value": self._compute_value_loss(decoder_batch, value_ids)}

    def predict_slots(
        self, contexts: Sequence[DialogueContext], gazetteer: Gazetteer
    ) -> list[SlotPredictions]:
        """Predict the whole belief state of each of `contexts`, keeping the user's corrections."""
        predictions = self._predict_states(contexts)
        for prediction, context in zip(predictions, contexts, strict=True):
            if context.is_corrected:
                self._keep_corrections(prediction, context)
        return predictions

    def embed_encoder_input(self, input_ids: Tensor) -> Tensor:
        """Embed `input_ids`, [turns, length], and add the embedding of each word's speaker."""
        word_embeddings = super().embed_encoder_input(input_ids)
        if self.speakers is None:
            return word_embeddings
        # Speakers alternate and the user is last, so count the separators from the end.
        [separator_id], _ = tokenize_words(self.tokenizer, [UTTERANCE_SEPARATOR])
        remaining_separators = input_ids.eq(separator_id).flip(1).cumsum(1).flip(1)
        return word_embeddings + self.speakers[remaining_separators % 2]

    def embed_slots(self) -> Tensor:
        """Return w_j0 for every slot, as [slots, hidden_size]."""
        return self.parts[self.to_tensor(self._part_indices)].sum(1)

    def compute_distribution(
        self, batch: DecoderBatch, steps: DecoderSteps
    ) -> tuple[Tensor, Tensor]:
        """Return P, [steps, extended vocabulary], and c, [steps, hidden], at `steps` of `batch`."""
        turn_indices = batch.turn_indices[steps.row_indices]  # [steps]
        input_ids = batch.input_ids[turn_indices]  # [steps, length]
        h = steps.hidden_states
        scores = _multiply_by_turn(h, turn_indices, batch.encoder_states.transpose(1, 2))
        p_history = (scores.float() + (input_ids == PAD_TOKEN_ID) * MASKED_LOGIT).softmax(1)
        c = _multiply_by_turn(p_history, turn_indices, batch.encoder_states)
        p_gen = self.p_gen(torch.cat([h, steps.inputs_embeds, c], 1)).float().sigmoid()
        p_vocab = (h @ self.embedding.T).float().softmax(1)  # [steps, vocab_size]
        oov_count = max(len(features.oov_words) for features in batch.features)
        p_vocab = functional.pad(p_vocab, (0, oov_count))  # [steps, vocab_size + oov_count]
        p = (p_gen * p_vocab).scatter_add(1, input_ids, (1 - p_gen) * p_history)
        return p, c

    def generate_values(self, batch: DecoderBatch) -> list[ValueCandidate]:
        """Decode the value of each row of `batch` greedily."""
        inputs_embeds = self.embed_slots()[batch.slot_indices]  # [rows, hidden_size]
        hidden_states = batch.first_states
        row_indices = torch.arange(len(inputs_embeds), device=self.device)
        output_ids = batch.slot_indices.new_zeros(len(row_indices), 0)  # [rows, decoded length]
        for position in range(MAX_VALUE_LENGTH):
            if (output_ids == EOS_TOKEN_ID).any(1).all():
                break
            positions = torch.full_like(row_indices, position)
            steps = DecoderSteps(row_indices, positions, inputs_embeds, hidden_states)
            p, _ = self.compute_distribution(batch, steps)
            p[:, UNK_TOKEN_ID] = 0
            output_ids = torch.cat([output_ids, p.argmax(1, keepdim=True)], 1)
            inputs_embeds = self.embed_tokens(output_ids[:, -1])
            outputs, _ = self.decoder(inputs_embeds[:, None], hidden_states[None])
            hidden_states = outputs[:, 0]
        candidates = []
        for turn_index, ids in zip(batch.turn_indices.tolist(), output_ids.tolist(), strict=True):
            value = self.featurizer.decode_value(ids, batch.features[turn_index].oov_words)
            candidates.append(ValueCandidate(value, 1.0))
        return candidates

    def _run_slot_gate(
        self, batch: Sequence[TradeFeatures], has_value: Tensor | None = None
    ) -> tuple[Tensor, DecoderBatch]:
        """Return the gate logits, [turns, slots, 3], and the rows to decode.

        `has_value`, [turns, slots], selects those rows. Without it, the gate does.
        """
        sequences = [features.input_ids for features in batch]
        input_ids, attention_mask = self.pad_sequences(sequences)
        bidirectional_states = self.encode(sequences)  # [turns, length, 2 * hidden_size]
        encoder_states = torch.add(*bidirectional_states.chunk(2, 2))  # [turns, length, hidden]
        final_states = torch.add(*get_final_states(bidirectional_states, attention_mask))

        w_0 = self.dropout(self.embed_slots().repeat(len(batch), 1))  # [turns * slots, hidden]
        initial_states = final_states.repeat_interleave(len(self.slots), 0)
        h_0, _ = self.decoder(w_0[:, None], initial_states[None])
        h_0 = h_0.view(len(batch), len(self.slots), -1)  # [turns, slots, hidden_size]
        scores = h_0 @ encoder_states.transpose(1, 2)  # [turns, slots, length]
        p_history = (scores + ~attention_mask[:, None] * MASKED_LOGIT).softmax(2)
        c_0 = p_history @ encoder_states
        gate_logits = self.gate(torch.cat([c_0, h_0], 2)).float()

        if has_value is None:
            has_value = gate_logits.softmax(2)[..., SlotGate.VALUE] > MIN_VALUE_GATE_PROBABILITY
        turn_indices, slot_indices = has_value.nonzero().T
        return gate_logits, DecoderBatch(
            features=batch,
            encoder_states=encoder_states,
            input_ids=input_ids,
            turn_indices=turn_indices,
            slot_indices=slot_indices,
            initial_states=final_states[turn_indices],
            first_states=h_0[turn_indices, slot_indices],
        )

    def _compute_value_loss(self, batch: DecoderBatch, value_ids: list[list[int]]) -> Tensor:
        labels, label_mask = self.pad_sequences(value_ids)  # [rows, length]
        w_0 = self.embed_slots()[batch.slot_indices, None]  # [rows, 1, hidden_size]
        w = torch.cat([w_0, self.embed_tokens(labels[:, :-1])], 1)  # [rows, length, hidden_size]
        h, _ = self.decoder(w, batch.initial_states[None])
        row_indices, positions = label_mask.nonzero().T
        steps = DecoderSteps(row_indices, positions, w[label_mask], h[label_mask])
        p, _ = self.compute_distribution(batch, steps)
        label_probabilities = p.gather(1, labels[label_mask][:, None])  # [steps, 1]
        return -label_probabilities.clamp_min(1e-12).log().sum()

    def _predict_states(self, contexts: Sequence[DialogueContext]) -> list[SlotPredictions]:
        batch = [self.featurizer.encode_context(context) for context in contexts]
        gate_logits, decoder_batch = self._run_slot_gate(batch)
        turn_indices = decoder_batch.turn_indices.tolist()
        rows = zip(turn_indices, decoder_batch.slot_indices.tolist(), strict=True)
        generated_values = dict(zip(rows, self.generate_values(decoder_batch), strict=True))
        predictions = []
        for turn_index, gate_probabilities in enumerate(gate_logits.softmax(2).tolist()):
            candidates_by_slot = {}
            for slot_index, key in enumerate(self.slots):
                p_none, p_dontcare, p_value = gate_probabilities[slot_index]
                candidates = [ValueCandidate(None, p_none), ValueCandidate(DONT_CARE, p_dontcare)]
                generated_value = generated_values.get((turn_index, slot_index))
                if generated_value is not None:
                    candidates.append(generated_value._replace(probability=p_value))
                candidates.sort(key=lambda candidate: -candidate.probability)
                candidates_by_slot[key] = candidates
            predictions.append(SlotPredictions(candidates_by_slot))
        return predictions

    def _keep_corrections(self, prediction: SlotPredictions, context: DialogueContext) -> None:
        """Reset to the state of `context` each slot of `prediction` that this turn left alone.

        TRADE does not read the previous state, so it would otherwise revert a correction.
        """
        previous_values = self._predict_previous_values(context)
        for key, (best, *_) in prediction.candidates.items():
            is_mentioned = best.value and find_source_span(
                get_first_literal(best.value), context.user_utterance
            )
            if best.value == previous_values.get(key) and not is_mentioned:
                prediction.candidates[key] = [ValueCandidate(context.state.get_value(key), 1.0)]

    def _predict_previous_values(self, context: DialogueContext) -> dict[SlotKey, SlotValue | None]:
        if not context.history:
            return {}
        system_response, user_utterance = context.history[-1]
        previous_context = replace(
            context,
            system_response=system_response,
            user_utterance=user_utterance,
            history=context.history[:-1],
        )
        [prediction] = self._predict_states([previous_context])
        return {key: best.value for key, (best, *_) in prediction.candidates.items()}


def _multiply_by_turn(vectors: Tensor, turn_indices: Tensor, matrices: Tensor) -> Tensor:
    """Return `vectors[n] @ matrices[turn_indices[n]]` for each n, without copying a matrix."""
    first_index_of_turn = torch.searchsorted(turn_indices, turn_indices)
    offsets = torch.arange(len(vectors), device=vectors.device) - first_index_of_turn
    grouped = vectors.new_zeros(len(matrices), int(offsets.max()) + 1, vectors.shape[1])
    grouped = grouped.index_put((turn_indices, offsets), vectors)  # [turns, max steps, in]
    return (grouped @ matrices)[turn_indices, offsets]  # [steps, out]
