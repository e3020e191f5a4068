"""Tracking of an utterance that is longer than the encoder's input, for every architecture.

The utterance is split into sentence-aligned windows. Each is tracked from the state that the
previous one left, and their predictions are merged into one for the turn.
"""

import logging
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from heapq import nlargest
from itertools import chain
from math import prod
from operator import itemgetter
from typing import NamedTuple

from tod_cli.core.belief_state import Edit, SlotKey
from tod_cli.core.dialogue_act import DialogueAct, Intent, TurnPrediction
from tod_cli.core.semantic_frame import OUTSIDE_TAG, SemanticFrame
from tod_cli.core.text_normalization import check_utterance_length
from tod_cli.core.tracker_io import DialogueContext, PredictionTrace
from tod_cli.inference.postprocessing import (
    MIN_WINDOW_CONFIDENCE,
    POSTPROCESSORS,
    Capability,
    PostprocessingInput,
    Postprocessor,
    apply_postprocessors,
)
from tod_cli.inference.protocols import (
    CancellationCheck,
    NBestList,
    StateTracker,
    ignore_cancellation,
)
from tod_cli.kb.knowledge_base import KnowledgeBase

logger = logging.getLogger(__name__)

MIN_PROBABILITY = 1e-9  # of a divisor
WINDOW_TOKEN_COUNT = 64  # about the longest utterance of the training corpora
OVERLAP_WORD_COUNT = 8  # repeated after a split inside a sentence, which may divide a value
MAX_HISTORY_CHARACTERS = 4000  # of the utterance's earlier windows

_SENTENCE = re.compile(r".+?(?:[.!?;]\s+|\n\s*|\Z)", re.DOTALL)
_WORD = re.compile(r"\s*\S{1,24}\s*")
_NON_REQUEST_INTENTS = (Intent.SEARCH, Intent.OTHER, Intent.HELLO, Intent.THANKS)


class _Segment(NamedTuple):
    """A sentence, or one word of a sentence that is longer than a window."""

    start: int
    end: int
    token_count: int
    starts_sentence: bool


@dataclass(frozen=True, slots=True)
class UtteranceWindows:
    """A runner for utterances of any length, for a model that reads `max_token_count` tokens."""

    count_tokens: Callable[[str], int]
    max_token_count: int
    kb: KnowledgeBase
    postprocessors: Sequence[Postprocessor] = POSTPROCESSORS

    def split_utterance(self, utterance: str) -> list[slice]:
        """Return the windows of `utterance`: a single one if the model can read it whole."""
        check_utterance_length(utterance, f'"{utterance[:40]}..."')
        # A token covers at least one ASCII character, apart from the first word's prefix.
        is_short = utterance.isascii() and len(utterance) < self.max_token_count
        if is_short or self.count_tokens(utterance) <= self.max_token_count:
            return [slice(0, len(utterance))]
        return list(_pack_segments(self._split_segments(utterance)))

    def predict_turns[Output](
        self,
        predict: Callable[[Sequence[DialogueContext]], Sequence[tuple[TurnPrediction, Output]]],
        contexts: Sequence[DialogueContext],
        today: date,
    ) -> list[tuple[TurnPrediction, Output]]:
        """Run the batch function `predict` on `contexts`, one window at a time where needed.

        A long utterance gets the `Output` of the window that its dialogue act came from.
        """

        def predict_window(context: DialogueContext) -> tuple[TurnPrediction, Output]:
            [(prediction, output)] = predict([context])
            return self._postprocess_window(prediction, context, today), output

        turn_windows = [self.split_utterance(context.user_utterance) for context in contexts]
        pairs = list(zip(contexts, turn_windows, strict=True))
        short_contexts = [context for context, windows in pairs if len(windows) == 1]
        short_results = iter(predict(short_contexts) if short_contexts else ())
        results = []
        for context, windows in pairs:
            if len(windows) == 1:
                results.append(next(short_results))
                continue
            predictions, outputs = _predict_windows(predict_window, context, windows)
            merged = _merge_predictions(context, windows, predictions)
            results.append((merged, outputs[_select_act_index(predictions)]))
        return results

    def predict_nbest(
        self,
        predict: Callable[[DialogueContext], NBestList],
        context: DialogueContext,
        today: date,
        nbest_size: int,
    ) -> NBestList:
        """Run `predict` on `context`. Each of `nbest_size` alternatives differs in one window."""
        windows = self.split_utterance(context.user_utterance)
        if len(windows) == 1:
            return predict(context)

        def predict_window(window_context: DialogueContext) -> tuple[TurnPrediction, NBestList]:
            nbest = predict(window_context)
            best, probability = nbest[0]
            processed = self._postprocess_window(best, window_context, today)
            if processed != best:
                nbest = [(processed, max(probability, 1 - probability)), *nbest]
            return processed, nbest

        predictions, nbest_lists = _predict_windows(predict_window, context, windows)
        window_probabilities = [nbest[0][1] for nbest in nbest_lists]
        alternatives = []
        for index, nbest in enumerate(nbest_lists):
            divisor = max(window_probabilities[index], MIN_PROBABILITY)
            for prediction, probability in nbest[1:]:
                alternatives.append((probability / divisor, index, prediction))
        best = _merge_predictions(context, windows, predictions)
        best_probability = prod(window_probabilities)
        ranked = {frozenset(best.edits): (best, best_probability)}
        for ratio, index, prediction in nlargest(nbest_size, alternatives, key=itemgetter(0)):
            substituted = [*predictions[:index], prediction, *predictions[index + 1 :]]
            merged = _merge_predictions(context, windows, substituted)
            ranked.setdefault(frozenset(merged.edits), (merged, best_probability * ratio))
        return list(ranked.values())

    def _postprocess_window(
        self, prediction: TurnPrediction, context: DialogueContext, today: date
    ) -> TurnPrediction:
        step_input = PostprocessingInput(self.kb, context, today)
        return apply_postprocessors(
            self.postprocessors, Capability.WINDOWED_INPUT, prediction, step_input
        )

    def _split_segments(self, utterance: str) -> Iterator[_Segment]:
        for sentence in _SENTENCE.finditer(utterance):
            token_count = self.count_tokens(sentence[0])
            if token_count <= WINDOW_TOKEN_COUNT:
                yield _Segment(*sentence.span(), token_count, starts_sentence=True)
                continue
            for index, word in enumerate(_WORD.finditer(utterance, *sentence.span())):
                yield _Segment(*word.span(), self.count_tokens(word[0]), starts_sentence=index == 0)


class WindowedTracker:
    """An adapter that lets any `StateTracker` read long utterances."""

    def __init__(self, tracker: StateTracker, windows: UtteranceWindows) -> None:
        """Run `tracker` on the utterances as `windows` splits them."""
        self.kb = tracker.kb
        self._tracker = tracker
        self._windows = windows

    def track_turns(self, contexts: Sequence[DialogueContext], today: date) -> list[TurnPrediction]:
        """Predict the edits of each of `contexts`, with relative dates counted from `today`."""

        def predict_batch(batch: Sequence[DialogueContext]) -> list[tuple[TurnPrediction, None]]:
            return [(prediction, None) for prediction in self._tracker.track_turns(batch, today)]

        results = self._windows.predict_turns(predict_batch, contexts, today)
        return [prediction for prediction, _ in results]

    def predict_nbest(
        self,
        context: DialogueContext,
        today: date,
        nbest_size: int,
        check_cancellation: CancellationCheck = ignore_cancellation,
    ) -> NBestList:
        """Return the best prediction for `context`, then up to `nbest_size` alternatives."""

        def predict_window(window: DialogueContext) -> NBestList:
            return self._tracker.predict_nbest(window, today, nbest_size, check_cancellation)

        return self._windows.predict_nbest(predict_window, context, today, nbest_size)


def _pack_segments(segments: Iterator[_Segment]) -> Iterator[slice]:
    window: list[_Segment] = []
    token_count = 0
    for segment in segments:
        if window and token_count + segment.token_count > WINDOW_TOKEN_COUNT:
            yield slice(window[0].start, window[-1].end)
            window = [] if segment.starts_sentence else window[-OVERLAP_WORD_COUNT:]
            overlap_budget = min(WINDOW_TOKEN_COUNT // 2, WINDOW_TOKEN_COUNT - segment.token_count)
            while window and sum(overlap.token_count for overlap in window) > overlap_budget:
                window.pop(0)
            token_count = sum(overlap.token_count for overlap in window)
        window.append(segment)
        token_count += segment.token_count
    yield slice(window[0].start, window[-1].end)


def _predict_windows[Output](
    predict: Callable[[DialogueContext], tuple[TurnPrediction, Output]],
    context: DialogueContext,
    windows: list[slice],
) -> tuple[list[TurnPrediction], list[Output]]:
    """Run `predict` on each of `windows`, from the state that the previous one left."""
    logger.debug("Tracking an utterance in %d windows", len(windows))
    predictions = []
    outputs = []
    current = context
    for window in windows:
        current = replace(current, user_utterance=context.user_utterance[window].strip())
        prediction, output = predict(current)
        predictions.append(prediction)
        outputs.append(output)
        history_start = max(window.stop - MAX_HISTORY_CHARACTERS, 0)
        earlier_text = context.user_utterance[history_start : window.stop]
        current = replace(
            current,
            state=current.state.apply(prediction.edits),
            active_domain=prediction.domain if prediction.edits else current.active_domain,
            history=(*context.history, (context.system_response, earlier_text)),
        )
    return predictions, outputs


def _select_act_index(predictions: Sequence[TurnPrediction]) -> int:
    """Return the index of the window whose dialogue act stands for the whole utterance."""

    def get_priority(index: int) -> tuple[bool, bool, bool, int]:
        act = predictions[index].act or DialogueAct(Intent.OTHER)
        has_edits = bool(predictions[index].edits)
        is_request = act.intent not in _NON_REQUEST_INTENTS
        is_request = is_request and act.confidence >= MIN_WINDOW_CONFIDENCE
        # Narrative is often misread as a request, so one with no arguments must end the utterance.
        is_supported = has_edits or bool(act.requested_slots) or index == len(predictions) - 1
        return is_request and is_supported, has_edits, is_request, index

    return max(range(len(predictions)), key=get_priority)


def _merge_predictions(
    context: DialogueContext, windows: list[slice], predictions: list[TurnPrediction]
) -> TurnPrediction:
    """Merge the `predictions` of `windows`. The last edit of each slot wins."""
    latest_edits: dict[SlotKey, Edit] = {}
    requests: dict[str, None] = {}
    for prediction in predictions:
        for edit in prediction.edits:
            latest_edits[edit.key] = replace(edit, old=context.state.get(edit.key))
        requests |= dict.fromkeys(prediction.requests or ())
    edits = tuple(edit for edit in latest_edits.values() if edit.old != edit.new)
    uncertain_edits = {prediction.uncertain_edit for prediction in predictions}
    # `track_turns` predicts no acts and must agree with `predict_turns`, so edits set the domain.
    with_edits = [prediction for prediction in predictions if prediction.edits]
    domain = (with_edits or predictions)[-1].domain
    selected = predictions[_select_act_index(predictions)]
    acts = selected.acts
    if selected.domain != domain:
        acts = tuple(replace(act, ordinal=None, requested_slots=()) for act in acts)
    frame = None
    if selected.frame:
        frame = _merge_frames(selected.frame, context.user_utterance, windows, predictions)
    return TurnPrediction(
        domain=domain,
        edits=edits,
        acts=acts,
        uncertain_edit=next((edit for edit in edits if edit in uncertain_edits), None),
        requests=None if selected.requests is None else tuple(requests),
        frame=frame,
        trace=_merge_traces(context, predictions),
    )


def _merge_traces(
    context: DialogueContext, predictions: list[TurnPrediction]
) -> PredictionTrace | None:
    traces = [prediction.trace for prediction in predictions if prediction.trace]
    if not traces:
        return None
    return replace(
        traces[0],
        context=context,
        model_calls=tuple(chain.from_iterable(trace.model_calls for trace in traces)),
        changes=tuple(chain.from_iterable(trace.changes for trace in traces)),
    )


def _merge_frames(
    selected: SemanticFrame, utterance: str, windows: list[slice], predictions: list[TurnPrediction]
) -> SemanticFrame:
    """Return the intent of `selected` with one tag for each word of `utterance`."""
    word_ends = [word.end() for word in re.finditer(r"\S+", utterance)]
    tags = [OUTSIDE_TAG] * len(word_ends)
    for window, prediction in zip(windows, predictions, strict=True):
        if prediction.frame is None:
            continue
        first_index = bisect_right(word_ends, window.start)
        for index, tag in enumerate(prediction.frame.tags, first_index):
            if tag != OUTSIDE_TAG:
                tags[index] = tag
    return SemanticFrame(selected.intent, tuple(tags))
