"""DST-SC (Ouyang et al. 2020): TRADE with slot connections, which copy another slot's value.

    a_k = softmax_k(mlp([h_0; s_k])), over the filled slots s_k of the previous state
    P_vc(y_t = w) = the sum of a_k over the slots whose value's t-th word is w
    P = g_2 P_vc + (1 - g_2) P_orig    g_2 = sigmoid(W [h_t; c_t])

P_orig, the encoder and the slot gate are TRADE's. A slot may be its own source. If a new value is
another slot's and the turn does not mention it, the loss counts P_vc alone; otherwise the model
would learn to copy it from the history. Training also drops slots from the previous state, so that
the model can generate a value that an earlier turn missed.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple, cast

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from tod_cli.core.belief_state import SlotKey
from tod_cli.core.slot_value import DONT_CARE, SlotValue
from tod_cli.core.tracker_io import DialogueContext, TrainingExample
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.inference.model_config import MASKED_LOGIT, ModelConfig
from tod_cli.models.rnn_encoder import EOS_TOKEN_ID
from tod_cli.models.slot_tracker import ValueCandidate
from tod_cli.models.span_alignment import find_value_span, split_words
from tod_cli.models.trade import (
    MAX_VALUE_LENGTH,
    DecoderBatch,
    DecoderSteps,
    Trade,
    TradeFeatures,
    TradeFeaturizer,
)

SLOT_DROPOUT = 0.25  # the probability that training drops a slot from the previous state
NO_SLOT = -1  # the padding among source slot indices


@dataclass(frozen=True, slots=True)
class DstScFeatures(TradeFeatures):
    """TRADE's features, with the previous belief state."""

    previous_value_ids: dict[int, list[int]] = field(default_factory=dict)  # by slot index
    connected_slot_indices: Collection[int] = ()  # the slots that must copy from another slot


class DstScFeaturizer(TradeFeaturizer):
    """TRADE's featurizer, extended to the previous belief state."""

    def encode_context(self, context: DialogueContext) -> DstScFeatures:
        """Encode the utterances and the belief state of `context`, with no labels."""
        features = super().encode_context(context)
        previous_value_ids = {
            slot_index: self.encode_value(SlotValue.parse(context.state[key]), features.oov_words)
            for slot_index, key in enumerate(self.slots)
            if key in context.state
        }
        return DstScFeatures(
            features.input_ids, features.oov_words, previous_value_ids=previous_value_ids
        )

    def featurize(
        self, example: TrainingExample, gazetteer: Gazetteer, rng: Random
    ) -> DstScFeatures:
        """Label the slot connections of `example`, and sample slot dropout from `rng`."""
        features = cast(DstScFeatures, super().featurize(example, gazetteer, rng))
        connected_values = _find_connected_values(example, gazetteer)
        kept_value_ids = {}
        for slot_index, value_ids in features.previous_value_ids.items():
            is_source = example.context.state[self.slots[slot_index]] in connected_values.values()
            if is_source or rng.random() > SLOT_DROPOUT:
                kept_value_ids[slot_index] = value_ids
        connected = [index for index, key in enumerate(self.slots) if key in connected_values]
        return replace(
            features, previous_value_ids=kept_value_ids, connected_slot_indices=connected
        )


class SlotConnections(NamedTuple):
    """The output of the slot connection mechanism at each decoder step."""

    g_2: Tensor  # [steps, 1]
    attention: Tensor  # a, [steps, sources]
    source_slot_indices: Tensor  # [steps, sources], padded with NO_SLOT


class DstSc(Trade):
    """Dialogue state tracking with explicit slot connection modeling."""

    def __init__(self, config: ModelConfig, tokenizer: Tokenizer) -> None:
        super().__init__(config, tokenizer)
        self.featurizer = DstScFeaturizer(tokenizer, self.slots)
        hidden_size = self.embedding.shape[1]
        self.target = nn.Linear(hidden_size, hidden_size)
        self.source = nn.Linear(hidden_size, hidden_size, bias=False)
        self.connection = nn.Linear(hidden_size, 1, bias=False)
        self.g_2 = nn.Linear(2 * hidden_size, 1)

    def compute_distribution(
        self, batch: DecoderBatch, steps: DecoderSteps
    ) -> tuple[Tensor, Tensor]:
        """Return P, [steps, extended vocabulary], and c, [steps, hidden], at `steps` of `batch`."""
        p_orig, c = super().compute_distribution(batch, steps)
        g_2, a, _ = self._compute_connections(batch, steps, c)
        features = _get_features(batch)
        turn_indices = batch.turn_indices[steps.row_indices]
        source_values = self._pad_previous_values(features)  # [turns, sources, MAX_VALUE_LENGTH]
        source_token_ids = source_values[turn_indices, :, steps.positions]  # [steps, sources]
        rows = zip(batch.turn_indices.tolist(), batch.slot_indices.tolist(), strict=True)
        can_generate = self.to_tensor(
            [slot not in features[turn].connected_slot_indices for turn, slot in rows]
        )
        p = can_generate[steps.row_indices, None] * (1 - g_2) * p_orig
        return p.scatter_add(1, source_token_ids, g_2 * a), c

    def generate_values(self, batch: DecoderBatch) -> list[ValueCandidate]:
        """Decode each row of `batch`, and name the source slot of each value that was copied.

        A value counts as copied if one slot gives its first token most of its probability.
        """
        candidates = super().generate_values(batch)
        if not candidates:
            return candidates
        row_indices = torch.arange(len(candidates), device=self.device)
        w_0 = self.embed_slots()[batch.slot_indices]
        steps = DecoderSteps(row_indices, torch.zeros_like(row_indices), w_0, batch.first_states)
        p, c = self.compute_distribution(batch, steps)
        g_2, a, source_slot_indices = self._compute_connections(batch, steps, c)
        copy_probabilities, best_sources = (g_2 * a).max(1)  # [rows]
        best_slot_indices = source_slot_indices[row_indices, best_sources]
        is_copied = (copy_probabilities > p.amax(1) / 2) & (best_slot_indices != batch.slot_indices)
        for row in is_copied.nonzero()[:, 0].tolist():
            features = _get_features(batch)[int(batch.turn_indices[row])]
            slot_index = int(best_slot_indices[row])
            source_ids = features.previous_value_ids[slot_index]
            source_value = self.featurizer.decode_value(source_ids, features.oov_words)
            if source_value == candidates[row].value:
                candidates[row] = candidates[row]._replace(source=self.slots[slot_index])
        return candidates

    def _compute_connections(
        self, batch: DecoderBatch, steps: DecoderSteps, c: Tensor
    ) -> SlotConnections:
        filled_slots = [[*turn.previous_value_ids] or [NO_SLOT] for turn in _get_features(batch)]
        padded_slots, _ = self.pad_sequences(filled_slots, NO_SLOT)  # [turns, sources]
        source_slot_indices = padded_slots[batch.turn_indices]  # [rows, sources]
        source_mask = source_slot_indices != NO_SLOT
        s_k = self.source(self.embed_slots())[source_slot_indices]  # [rows, sources, hidden_size]
        h_0 = self.target(batch.first_states)[:, None]  # [rows, 1, hidden_size]
        scores = self.connection((h_0 + s_k).tanh())[..., 0]  # [rows, sources]
        a = (scores.float() + ~source_mask * MASKED_LOGIT).softmax(1)
        g_2 = self.g_2(torch.cat([steps.hidden_states, c], 1)).float().sigmoid()
        g_2 = g_2 * source_mask.any(1)[steps.row_indices, None]  # closed if the state is empty
        return SlotConnections(g_2, a[steps.row_indices], source_slot_indices[steps.row_indices])

    def _pad_previous_values(self, batch: Sequence[DstScFeatures]) -> Tensor:
        """Return each source slot's token ids, padded with <END>."""
        source_count = max(1, *(len(features.previous_value_ids) for features in batch))
        padded_turns = []
        for features in batch:
            values = list(features.previous_value_ids.values())
            values += [[]] * (source_count - len(values))
            padded = [ids + [EOS_TOKEN_ID] * (MAX_VALUE_LENGTH - len(ids)) for ids in values]
            padded_turns.append(padded)
        return self.to_tensor(padded_turns)


def _get_features(batch: DecoderBatch) -> Sequence[DstScFeatures]:
    return cast(Sequence[DstScFeatures], batch.features)


def _find_connected_values(example: TrainingExample, gazetteer: Gazetteer) -> dict[SlotKey, str]:
    """Return the new values that the previous state holds and the turn does not mention."""
    context = example.context
    words = split_words(f"{context.system_response} {context.user_utterance}")
    copyable_values = set(context.state.values()) - {DONT_CARE.serialize(), "yes", "no"}
    connected_values = {}
    for edit in example.target.edits:
        if not edit.new or edit.new not in copyable_values:
            continue
        if not find_value_span(words, edit.key, edit.new, gazetteer.kb, {}, example.today):
            connected_values[edit.key] = edit.new
    return connected_values
