"""The preview module: pre-training an encoder on how slots relate to words.

    B_s = sigmoid(phi_1([e_s; e_i])), for each token i: is it part of the value of slot s?
    c_s = softmax(phi_4([e_s; Att(e_s, E)])): was s added, deleted, changed or not mentioned?
    L = L_seq + L_cls + L_aux

e_s is the mean encoding of the slot's name. L_aux is the masked language model's loss for a
transformer, and the sum of the forward and backward language models' for an RNN. The paper
also gives L_seq and L_cls augmented turns; here all three losses see the run's own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tod_cli.core.belief_state import SlotKey
from tod_cli.core.tracker_io import TrainingExample
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.inference.model_config import MASKED_LOGIT
from tod_cli.models.base import NO_WORD, DialogueModel, Losses, TrainableModule, tokenize_words
from tod_cli.models.span_alignment import find_value_span, split_words

OPERATIONS = (None, "INS", "DEL", "SUB")
MASK_PROBABILITY = 0.15
MAX_SEGMENT_LENGTH = 64  # tokens
HEAD_HIDDEN_SIZE = 64


@dataclass(frozen=True, slots=True)
class PreviewFeatures:
    """A turn in token ids, with the value span and the operation of each slot."""

    input_ids: list[int]
    spans: list[tuple[int, int]]  # (slot index, position) for each token of a value
    operations: list[int]  # by slot index


class Preview(TrainableModule[PreviewFeatures]):
    """The preview heads for `slots`, around the encoder of `model`.

    The attribute names of its submodules are the tensor names in a run's checkpoints.
    """

    def __init__(self, model: DialogueModel[Any], slots: Sequence[SlotKey]) -> None:
        super().__init__()
        self.model = model
        self.slots = slots
        self._slot_name_ids = [
            tokenize_words(model.tokenizer, split_words(" ".join(key)))[0] for key in slots
        ]
        mask_token_ids = map(model.tokenizer.token_to_id, ("[MASK]", "<mask>", "<UNKNOWN>"))
        self._mask_token_id = next(filter(None, mask_token_ids), 0)
        hidden_size = model.encode(self._slot_name_ids[:1]).shape[2]
        self.slot_projection = nn.Linear(hidden_size, HEAD_HIDDEN_SIZE)
        self.token_projection = nn.Linear(hidden_size, HEAD_HIDDEN_SIZE, bias=False)
        self.phi_1 = nn.Linear(HEAD_HIDDEN_SIZE, 1)
        nn.init.constant_(self.phi_1.bias, -5)  # the prior: almost no token is in a value
        self.query = nn.Linear(hidden_size, hidden_size)
        self.phi_4 = nn.Sequential(
            nn.Linear(2 * hidden_size, HEAD_HIDDEN_SIZE),
            nn.Tanh(),
            nn.Linear(HEAD_HIDDEN_SIZE, len(OPERATIONS)),
        )
        state_size = hidden_size // 2 if model.is_recurrent else hidden_size
        self.lm_projection = nn.Linear(state_size, model.embedding.shape[1])

    def get_learning_rate_multiplier(self, parameter_name: str) -> float:
        """Return the model's own factor for `parameter_name`, or 10 for a head on a backbone."""
        if parameter_name.startswith("model."):
            return self.model.get_learning_rate_multiplier(parameter_name.removeprefix("model."))
        return 1.0 if self.model.is_recurrent else 10.0

    def featurize(
        self, example: TrainingExample, gazetteer: Gazetteer, rng: Random
    ) -> PreviewFeatures:
        """Encode the current turn of `example`, and locate its values with `gazetteer`."""
        start_ids, separator_ids = self.model.boundary_token_ids
        input_ids = list(start_ids)
        word_ids = [NO_WORD] * len(start_ids)
        words: list[str] = []
        for text in (example.context.user_utterance, example.context.system_response):
            segment_words = split_words(text) or ["."]
            token_ids, segment_word_ids = tokenize_words(self.model.tokenizer, segment_words)
            input_ids += token_ids[:MAX_SEGMENT_LENGTH] + separator_ids
            word_ids += [len(words) + word_id for word_id in segment_word_ids[:MAX_SEGMENT_LENGTH]]
            word_ids += [NO_WORD] * len(separator_ids)
            words += segment_words
        edit_by_slot = {edit.key: edit for edit in example.target.edits}
        spans = []
        operations = []
        for slot_index, key in enumerate(self.slots):
            edit = edit_by_slot.get(key)
            operations.append(OPERATIONS.index(edit.op if edit else None))
            if edit is None or not edit.new:
                continue
            span = find_value_span(words, key, edit.new, gazetteer.kb, {}, example.today)
            for position, word_id in enumerate(word_ids):
                if span is not None and span.start <= word_id < span.stop:
                    spans.append((slot_index, position))
        return PreviewFeatures(input_ids, spans, operations)

    def forward(self, batch: Sequence[PreviewFeatures]) -> Losses:
        """Return L_seq, L_cls and L_aux, each summed over `batch`."""
        sequences = [features.input_ids for features in batch]
        input_ids, attention_mask = self.pad_sequences(sequences)
        _, name_mask = self.pad_sequences(self._slot_name_ids)  # [slots, name length]
        e = self.model.encode(sequences)  # [batch, length, hidden_size]
        name_states = self.model.encode(self._slot_name_ids) * name_mask[..., None]
        e_s = name_states.sum(1) / name_mask.sum(1)[:, None]  # [slots, hidden_size]

        pair_states = (
            self.slot_projection(e_s)[:, None] + self.token_projection(e)[:, None]
        ).tanh()
        span_logits = self.phi_1(pair_states)[..., 0].float()  # [batch, slots, length]
        span_labels = torch.zeros_like(span_logits)
        for row, features in enumerate(batch):
            for slot_index, position in features.spans:
                span_labels[row, slot_index, position] = 1
        span_loss = functional.binary_cross_entropy_with_logits(
            span_logits, span_labels, attention_mask[:, None].float(), reduction="sum"
        )

        scores = self.query(e_s) @ e.transpose(1, 2) * e.shape[2] ** -0.5  # [batch, slots, length]
        weights = (scores + ~attention_mask[:, None] * MASKED_LOGIT).softmax(2)
        attended = weights.to(e.dtype) @ e  # [batch, slots, hidden_size]
        c = self.phi_4(torch.cat([e_s.expand_as(attended), attended], 2)).flatten(0, 1).float()
        operation_labels = self.to_tensor([features.operations for features in batch]).flatten()
        return {
            "span": span_loss,
            "operation": functional.cross_entropy(c, operation_labels, reduction="sum"),
            "language": len(batch) * self._compute_lm_loss(e, input_ids, attention_mask),
        }

    def _compute_lm_loss(self, e: Tensor, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """Return the language-model loss per token."""
        if self.model.is_recurrent:
            forward_states, backward_states = e.chunk(2, 2)
            has_next = attention_mask[:, 1:]
            states = torch.cat([forward_states[:, :-1][has_next], backward_states[:, 1:][has_next]])
            labels = torch.cat([input_ids[:, 1:][has_next], input_ids[:, :-1][has_next]])
        else:
            noise = torch.rand(attention_mask.shape, device=self.device)
            is_masked = attention_mask & (noise < MASK_PROBABILITY)
            masked_ids = input_ids.masked_fill(is_masked, self._mask_token_id)
            rows = zip(masked_ids, attention_mask, strict=True)
            states = self.model.encode([ids[mask].tolist() for ids, mask in rows])[is_masked]
            labels = input_ids[is_masked]
        logits = self.lm_projection(states) @ functional.normalize(self.model.embedding).T
        loss = functional.cross_entropy(logits.float(), labels, reduction="sum")
        return loss / max(len(labels), 1)
