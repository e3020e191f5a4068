"""Inference with a trained MinTL model: state tracking, dialogue acts and response templates."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from tod_cli.core.dialogue_act import TurnPrediction
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.inference.mintl.decoding import ConstrainedDecoder, EncoderOutput
from tod_cli.inference.mintl.grammar import build_response_grammar
from tod_cli.inference.mintl.lev_decoding import LevDecoder
from tod_cli.inference.mintl.onnx_backend import InferenceBackend, OnnxBackend, count_cores
from tod_cli.inference.mintl.serialization import SequenceSerializer
from tod_cli.inference.mintl.tokenizer import MinTLTokenizer, SpecialToken
from tod_cli.inference.model_directory import ModelDirectory
from tod_cli.inference.postprocessing import POSTPROCESSORS, Postprocessor
from tod_cli.inference.protocols import (
    ActPrediction,
    CancellationCheck,
    NBestList,
    ResponseDecoderInput,
    TurnEncoding,
    ignore_cancellation,
)
from tod_cli.inference.windows import UtteranceWindows
from tod_cli.kb.knowledge_base import KnowledgeBase

MAX_UNSPLIT_TOKENS = 128  # of an utterance; the encoder takes 256, but is less accurate on them
MAX_THREADS = 4  # within one graph; more give no speed-up
MAX_WORKERS = 8  # across turns; more give no speed-up
TEMPLATE_CACHE_SIZE = 512


class _EncoderCache(NamedTuple):
    """The `TurnEncoding.cache` of MinTL, which is valid only for the model that made it."""

    model: MinTLPredictor
    encoder_output: EncoderOutput


class MinTLPredictor:
    """A `ConversationModel` and an `ActClassifier` that runs the encoder once in a turn."""

    def __init__(
        self,
        backend: InferenceBackend,
        serializer: SequenceSerializer,
        response_token_ids: Sequence[int],
        worker_count: int = 1,
        confirmation_threshold: float = 0.0,
        postprocessors: Sequence[Postprocessor] = POSTPROCESSORS,
    ) -> None:
        """Run `backend` on `worker_count` threads, with responses over `response_token_ids`.

        An edit whose confidence is below `confirmation_threshold` is marked as uncertain.
        """
        self.serializer = serializer
        self.kb = serializer.kb
        self._confirmation_threshold = confirmation_threshold
        self._decoder = ConstrainedDecoder(backend, worker_count)
        self._lev_decoder = LevDecoder(self._decoder, serializer, postprocessors)
        self._windows = UtteranceWindows(
            serializer.tokenizer.count_tokens, MAX_UNSPLIT_TOKENS, self.kb, postprocessors
        )
        self._encode_template = lru_cache(TEMPLATE_CACHE_SIZE)(serializer.encode_template)
        self._response_text_ids = tuple(
            token_id for token_id in response_token_ids if token_id >= len(SpecialToken)
        )

    @classmethod
    def load(
        cls,
        directory: ModelDirectory,
        kb: KnowledgeBase,
        thread_count: int | None = None,
        *,
        batch_mode: bool = False,
        postprocessors: Sequence[Postprocessor] = POSTPROCESSORS,
    ) -> MinTLPredictor:
        """Load the graphs in `directory` for `kb`, on `thread_count` threads or on every core.

        With `batch_mode`, each thread takes its own turns; otherwise all share each graph run.
        """
        config = directory.config
        if batch_mode:
            worker_count = thread_count or min(count_cores(), MAX_WORKERS)
            backend = OnnxBackend(directory, thread_count=1)
        else:
            worker_count = 1
            backend = OnnxBackend(directory, thread_count or min(count_cores(), MAX_THREADS))
        serializer = SequenceSerializer(
            MinTLTokenizer(directory.load_tokenizer()),
            kb,
            config.seen_slots,
            uses_entity_memory=config.uses_entity_memory,
        )
        return cls(
            backend,
            serializer,
            config.response_token_ids,
            worker_count,
            config.confirmation_threshold,
            postprocessors,
        )

    def track_turns(self, contexts: Sequence[DialogueContext], today: date) -> list[TurnPrediction]:
        """Predict the edits of each of `contexts` on the day `today`, without decoding acts."""
        predict = partial(self._predict_batch, today=today, with_act=False)
        results = self._windows.predict_turns(predict, contexts, today)
        return [prediction for prediction, _ in results]

    def predict_turns(
        self, contexts: Sequence[DialogueContext], today: date
    ) -> tuple[list[TurnPrediction], list[TurnEncoding]]:
        """Predict the edits and acts of each of `contexts` on the day `today`."""
        predict = partial(self._predict_batch, today=today, with_act=True)
        results = self._windows.predict_turns(predict, contexts, today)
        return [prediction for prediction, _ in results], [encoding for _, encoding in results]

    def classify_acts(
        self, contexts: Sequence[DialogueContext], today: date
    ) -> list[ActPrediction]:
        """Predict the acts of each of `contexts`. They follow the Lev, which is decoded too."""
        predictions, encodings = self.predict_turns(contexts, today)
        return [
            ActPrediction(prediction.domain, prediction.acts, encoding)
            for prediction, encoding in zip(predictions, encodings, strict=True)
        ]

    def predict_nbest(
        self,
        context: DialogueContext,
        today: date,
        nbest_size: int,
        check_cancellation: CancellationCheck = ignore_cancellation,
    ) -> NBestList:
        """Return the best prediction for `context`, then up to `nbest_size` alternatives."""

        def predict_window(window: DialogueContext) -> NBestList:
            [hypotheses] = self._lev_decoder.decode_turns(
                [window], today, with_act=False, check_cancellation=check_cancellation
            )
            return [
                (self._mark_uncertain_edit(prediction), probability)
                for prediction, probability in hypotheses.build_nbest(nbest_size)
            ]

        return self._windows.predict_nbest(predict_window, context, today, nbest_size)

    def generate_templates(
        self, encodings: Sequence[TurnEncoding], decoder_inputs: Sequence[ResponseDecoderInput]
    ) -> list[str]:
        """Decode a template for each of `encodings`, given its entry in `decoder_inputs`."""
        if not encodings:
            return []
        backend = self._decoder.backend
        start_embeddings = []
        grammars = []
        drafts = []
        for kb_state, system_act_tokens, placeholders, default_templates in decoder_inputs:
            act_embeddings = backend.embedding[self.serializer.encode_names(system_act_tokens)]
            start_embeddings.append(backend.kb_states[kb_state] + act_embeddings.sum(0))
            grammars.append(
                build_response_grammar(self.serializer, self._response_text_ids, placeholders)
            )
            drafts.append(list(map(self._encode_template, default_templates)))
        encoder_outputs = list(map(self._get_encoder_output, encodings))
        graph_name = backend.config.graph_names[-1]
        return self._decoder.decode(
            graph_name, encoder_outputs, np.stack(start_embeddings), grammars, drafts
        )

    def _predict_batch(
        self, contexts: Sequence[DialogueContext], today: date, *, with_act: bool
    ) -> list[tuple[TurnPrediction, TurnEncoding]]:
        turns = self._lev_decoder.decode_turns(contexts, today, with_act=with_act)
        results = []
        for hypotheses in turns:
            prediction = self._mark_uncertain_edit(hypotheses.select_best())
            cache = _EncoderCache(self, hypotheses.encoder_output)
            results.append((prediction, TurnEncoding(hypotheses.context, cache)))
        return results

    def _get_encoder_output(self, encoding: TurnEncoding) -> EncoderOutput:
        """Return the cache of `encoding`, or run the encoder if another model made it."""
        if isinstance(encoding.cache, _EncoderCache) and encoding.cache.model is self:
            return encoding.cache.encoder_output
        [encoder_output] = self._decoder.encode([self.serializer.encode_input(encoding.context)])
        return encoder_output

    def _mark_uncertain_edit(self, prediction: TurnPrediction) -> TurnPrediction:
        least_confident = min(prediction.edits, key=lambda edit: edit.confidence or 0, default=None)
        if least_confident and (least_confident.confidence or 0) < self._confirmation_threshold:
            return replace(prediction, uncertain_edit=least_confident)
        return prediction
