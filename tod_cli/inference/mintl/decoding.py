"""Greedy decoding under a grammar, with a key-value cache, for one turn or a batch.

A grammar is a generator. It yields the token ids that may come next, is sent the model's choice,
and returns what it parsed, so every decoded sequence is well-formed.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from tod_cli.inference.mintl.onnx_backend import Array, InferenceBackend
from tod_cli.inference.model_config import MASKED_LOGIT

MAX_BATCH_SIZE = 16
MAX_DRAFT_LENGTH = 8  # the tokens that one speculative pass verifies
MAX_DRAFT_MATCH_LENGTH = 6  # the decoded tokens by which a position in a draft is found
PADDING_MULTIPLE = 16  # the width of a SIMD register, in floats
BATCH_COMPACTION_RATIO = 0.75  # finished rows are dropped at this ratio, as that costs a copy
PROJECTION_CACHE_SIZE = 64  # for each worker

type Drafts = Sequence[list[int]]  # token sequences that the decoder is likely to produce


class DecodingStep(NamedTuple):
    """A chosen token and its probability among the allowed tokens."""

    token_id: int
    probability: float
    relative_probabilities: Array | None = None  # of each allowed token, divided by `probability`


type Grammar[Parsed] = Generator[tuple[int, ...], DecodingStep, Parsed]


@dataclass(frozen=True, slots=True)
class EncoderOutput:
    """One turn's encoder states, projected for the cross-attention of each decoder."""

    input_ids: list[int]
    # By graph name: keys, values, keys, ...; each is [1, num_heads, length, head_dim].
    cross_attention_cache: dict[str, list[Array]]


class ConstrainedDecoder:
    """The runner of a backend's encoder and decoder graphs."""

    def __init__(self, backend: InferenceBackend, worker_count: int = 1) -> None:
        """Run `backend`, distributing the turns of a batch over `worker_count` threads."""
        self.backend = backend
        self._worker_count = worker_count
        self._map: Callable[..., Iterator[Any]] = map
        if worker_count > 1:
            self._map = ThreadPoolExecutor(worker_count).map
        self._get_output_projection = lru_cache(PROJECTION_CACHE_SIZE * worker_count)(
            self._build_output_projection
        )

    def encode(self, input_ids: Sequence[list[int]]) -> list[EncoderOutput]:
        """Run the encoder on each sequence of `input_ids`."""
        return list(self._map(self._encode_turn, input_ids))

    def decode[Parsed](
        self,
        graph_name: str,
        turns: Sequence[EncoderOutput],
        start_embeddings: Array,
        grammars: Sequence[Grammar[Parsed]],
        drafts: Sequence[Drafts] | None = None,
    ) -> list[Parsed]:
        """Decode `turns` with the graph `graph_name`, from `start_embeddings`, under `grammars`.

        With `drafts`, each turn is decoded alone and speculatively; otherwise in batches.
        """
        if drafts is not None and self.backend.supports_speculative_decoding:
            decode_turn = partial(self._decode_speculatively, graph_name)
            return list(self._map(decode_turn, turns, start_embeddings, grammars, drafts))
        batch_size = min(MAX_BATCH_SIZE, ceil(len(turns) / self._worker_count)) or 1

        def decode_batch(start_index: int) -> list[Parsed]:
            rows = slice(start_index, start_index + batch_size)
            return self._decode_batch(
                graph_name, turns[rows], start_embeddings[rows], grammars[rows]
            )

        results: list[Parsed] = []
        for batch_results in self._map(decode_batch, range(0, len(turns), batch_size)):
            results += batch_results
        return results

    def _encode_turn(self, input_ids: list[int]) -> EncoderOutput:
        # One turn has enough rows for efficient matrix products, and needs no padding.
        projections = self.backend.run("encoder", [self.backend.embedding[input_ids][None]])
        lev_count = 2 * self.backend.config.num_lev_layers
        cache = {"lev": projections[:lev_count], "reply": projections[lev_count:]}
        return EncoderOutput(input_ids, cache)

    def _decode_batch[Parsed](
        self,
        graph_name: str,
        turns: Sequence[EncoderOutput],
        start_embeddings: Array,
        grammars: Sequence[Grammar[Parsed]],
    ) -> list[Parsed]:
        attention_bias, cross_attention_cache = _pad_encoder_outputs(turns, graph_name)
        past_key_values = [array[:, :, :0] for array in cross_attention_cache]
        allowed_ids = [next(grammar) for grammar in grammars]
        results: dict[int, Parsed] = {}
        turn_indices = list(range(len(turns)))  # of each row of the batch
        inputs_embeds = start_embeddings
        while len(results) < len(turns):
            hidden_states, *past_key_values = self.backend.run(
                graph_name,
                [inputs_embeds[:, None], attention_bias, *cross_attention_cache, *past_key_values],
            )
            token_ids = [0] * len(turn_indices)
            for row, turn_index in enumerate(turn_indices):
                if turn_index in results:
                    continue
                step = self._choose_token(hidden_states[row, 0], allowed_ids[turn_index])
                token_ids[row] = step.token_id
                try:
                    allowed_ids[turn_index] = grammars[turn_index].send(step)
                except StopIteration as stop:
                    results[turn_index] = stop.value
            inputs_embeds = self.backend.embedding[token_ids]
            active_rows = [row for row, index in enumerate(turn_indices) if index not in results]
            if 0 < len(active_rows) <= BATCH_COMPACTION_RATIO * len(turn_indices):
                turn_indices = [turn_indices[row] for row in active_rows]
                inputs_embeds = inputs_embeds[active_rows]
                attention_bias = attention_bias[active_rows]
                cross_attention_cache = [array[active_rows] for array in cross_attention_cache]
                past_key_values = [array[active_rows] for array in past_key_values]
        return [results[turn_index] for turn_index in range(len(turns))]

    def _decode_speculatively[Parsed](
        self,
        graph_name: str,
        turn: EncoderOutput,
        start_embedding: Array,
        grammar: Grammar[Parsed],
        drafts: Drafts,
    ) -> Parsed:
        """Feed tokens of `drafts` in each pass, and keep those that the model then chooses."""
        attention_bias, cross_attention_cache = _pad_encoder_outputs([turn], graph_name)
        past_key_values = [array[:, :, :0] for array in cross_attention_cache]
        allowed_ids = next(grammar)
        output_ids: list[int] = []
        last_embedding = start_embedding
        while True:
            draft_ids = _find_draft_continuation(output_ids, drafts)
            inputs_embeds = np.concatenate(
                [last_embedding[None], self.backend.embedding[draft_ids]]
            )
            query_bias = attention_bias.repeat(len(inputs_embeds), 2)
            hidden_states, *past_key_values = self.backend.run(
                graph_name,
                [inputs_embeds[None], query_bias, *cross_attention_cache, *past_key_values],
            )
            for hidden_state, draft_id in zip(hidden_states[0], [*draft_ids, None], strict=True):
                step = self._choose_token(hidden_state, allowed_ids)
                output_ids.append(step.token_id)
                try:
                    allowed_ids = grammar.send(step)
                except StopIteration as stop:
                    parsed: Parsed = stop.value
                    return parsed
                if step.token_id != draft_id:
                    break
            past_key_values = [array[:, :, : len(output_ids)] for array in past_key_values]
            last_embedding = self.backend.embedding[output_ids[-1]]

    def _choose_token(self, hidden_state: Array, allowed_ids: tuple[int, ...]) -> DecodingStep:
        if len(allowed_ids) == 1:
            return DecodingStep(allowed_ids[0], 1.0)
        # einsum, because a BLAS call would wake threads that compete with those of the graphs.
        logits = np.einsum("vh,h->v", self._get_output_projection(allowed_ids), hidden_state)
        best_index = int(logits.argmax())
        relative_probabilities = np.exp(logits - logits[best_index])
        probability = 1 / float(relative_probabilities.sum())
        return DecodingStep(allowed_ids[best_index], probability, relative_probabilities)

    def _build_output_projection(self, token_ids: tuple[int, ...]) -> Array:
        projection: Array = self.backend.head[list(token_ids)] * self.backend.config.logit_scale
        return projection


def _find_draft_continuation(output_ids: list[int], drafts: Drafts) -> list[int]:
    """Return the tokens that follow the longest suffix of `output_ids` that `drafts` contain."""
    if not output_ids:
        return next(filter(None, drafts), [])[:MAX_DRAFT_LENGTH]
    last_id = output_ids[-1]
    candidates = []  # each draft and index at which a continuation of `last_id` starts
    for draft in drafts:
        candidates += [(draft, end) for end in range(1, len(draft)) if draft[end - 1] == last_id]
    for length in range(min(len(output_ids), MAX_DRAFT_MATCH_LENGTH), 0, -1):
        suffix = output_ids[-length:]
        for draft, index in candidates:
            if index >= length and draft[index - length : index] == suffix:
                return draft[index : index + MAX_DRAFT_LENGTH]
    return []


def _pad_encoder_outputs(
    turns: Sequence[EncoderOutput], graph_name: str
) -> tuple[Array, list[Array]]:
    """Return the attention bias and the cross-attention cache of `turns` as one batch."""
    # Whole SIMD registers of padding add exact zeros, so a turn's sums are the same in any batch.
    max_length = max(len(turn.input_ids) for turn in turns)
    length = ceil(max_length / PADDING_MULTIPLE) * PADDING_MULTIPLE
    first_cache = turns[0].cross_attention_cache[graph_name]
    _, num_heads, _, head_dim = first_cache[0].shape
    cache = np.zeros((len(first_cache), len(turns), num_heads, length, head_dim), np.float32)
    attention_bias = np.full((len(turns), 1, 1, length), MASKED_LOGIT, np.float32)
    for row, turn in enumerate(turns):
        attention_bias[row, ..., : len(turn.input_ids)] = 0
        for index, array in enumerate(turn.cross_attention_cache[graph_name]):
            cache[index, row, :, : len(turn.input_ids)] = array[0]
    return attention_bias, list(cache)
