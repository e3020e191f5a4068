"""Model predictions, computed on a worker thread while the annotator reads the current turn."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from functools import partial
from threading import Event
from typing import NamedTuple

from tod_cli.annotation.annotated_dialogue import AnnotatedDialogue
from tod_cli.annotation.proposals import Proposal
from tod_cli.core.dialogue_act import TurnPrediction
from tod_cli.core.tracker_io import DialogueContext, build_history
from tod_cli.inference.protocols import ConversationModel
from tod_cli.kb.knowledge_base import KnowledgeBase

NBEST_SIZE = 8  # hypotheses besides the best one
MAX_PAUSE_SECONDS = 0.1  # between two decoding steps
MIN_CACHE_CAPACITY = 128  # requests


class PredictionRequest(NamedTuple):
    """The model's input for one turn, and the key of its cached proposals."""

    context: DialogueContext
    today: date
    nbest_size: int  # 0 for the best prediction alone, which is much faster


class PredictionPrefetcher:
    """Computes and caches the proposals of `model`. With no model, there are none.

    `today` overrides the dates of the turns.
    """

    def __init__(self, model: ConversationModel | None, today: date | None) -> None:
        self._model = model
        self._date_override = today
        self._start_date = date.today()  # constant, even if the session lasts past midnight
        self._executor = ThreadPoolExecutor(1)  # its thread is the only writer of `_cache`
        self._cache: dict[PredictionRequest, list[Proposal]] = {}
        self._cache_capacity = MIN_CACHE_CAPACITY
        self._scheduled_requests: Sequence[PredictionRequest] = ()
        self._resume_event = Event()

    def get_reference_date(self, annotated: AnnotatedDialogue, turn_index: int) -> date:
        """Return the date that relative dates count from in turn `turn_index` of `annotated`."""
        if self._date_override:
            return self._date_override
        turn_dates = (annotated.turns[index].today for index in range(turn_index, -1, -1))
        return next(filter(None, turn_dates), self._start_date)

    def build_request(
        self, annotated: AnnotatedDialogue, turn_index: int, *, with_alternatives: bool = False
    ) -> PredictionRequest:
        """Return the request for turn `turn_index` of `annotated`.

        `with_alternatives` requests the n-best list.
        """
        context = DialogueContext(
            annotated.get_state_before(turn_index),
            annotated.get_domain_before(turn_index),
            *annotated.get_exchange(turn_index),
            build_history(annotated.get_exchange, turn_index),
            is_corrected=turn_index > 0,
        )
        # Every cursor move looks up all unlabeled earlier turns, so they must fit in the cache.
        self._cache_capacity = max(self._cache_capacity, MIN_CACHE_CAPACITY + len(annotated))
        today = self.get_reference_date(annotated, turn_index)
        return PredictionRequest(context, today, NBEST_SIZE if with_alternatives else 0)

    def get_cached_proposals(self, request: PredictionRequest) -> list[Proposal] | None:
        """Return the proposals for `request`, or None if they are not computed yet."""
        return self._cache.get(request) if self._model else []

    def wait_for_proposals(self, request: PredictionRequest) -> list[Proposal]:
        """Return the proposals for `request`, best first. A cache miss cancels other requests."""
        proposals = self.get_cached_proposals(request)
        if proposals is not None:
            return proposals
        self._schedule_requests([request])
        return self._executor.submit(self._compute_proposals, request).result()

    def start_prefetch(
        self,
        requests: Sequence[PredictionRequest],
        on_complete: Callable[[PredictionRequest], None],
    ) -> None:
        """Compute `requests` in order, instead of earlier ones; pass each to `on_complete`."""

        def process_requests() -> None:
            for request in requests:
                if self._scheduled_requests is requests:
                    self._compute_proposals(request)
                    on_complete(request)

        self._schedule_requests(requests)
        # A failure here is ignored: `wait_for_proposals` repeats the request, and raises.
        self._executor.submit(process_requests)

    def pause_prefetch(self) -> None:
        """Throttle the worker until the next request, so that the screen gets the CPU."""
        self._resume_event.clear()

    def close(self) -> None:
        """Cancel all requests, and stop the worker."""
        self._schedule_requests(())
        self._executor.shutdown(cancel_futures=True)

    def _schedule_requests(self, requests: Sequence[PredictionRequest]) -> None:
        self._scheduled_requests = requests
        self._resume_event.set()

    def _compute_proposals(self, request: PredictionRequest) -> list[Proposal]:
        if self._model is None:
            return []
        if request in self._cache:
            return self._cache[request]
        kb = self._model.kb
        kb.set_today(request.today)  # the date is thread-local, and this is the worker thread
        best, *alternatives = self._model.predict_nbest(
            *request, partial(self._check_cancellation, request)
        )
        proposals = [Proposal.from_prediction(*best)]
        for prediction, probability in alternatives:
            if _is_valid_prediction(prediction, kb):
                proposals.append(Proposal.from_prediction(prediction, probability))
        if len(self._cache) > self._cache_capacity:
            oldest_request = next(iter(self._cache))
            del self._cache[oldest_request]
        self._cache[request] = proposals
        return proposals

    def _check_cancellation(self, request: PredictionRequest) -> None:
        """Between decoding steps of `request`: pause, cancel it, or run a more urgent request."""
        self._resume_event.wait(MAX_PAUSE_SECONDS)
        scheduled_requests = self._scheduled_requests
        if request not in scheduled_requests:
            raise CancelledError
        priority_request = scheduled_requests[0]
        if request.nbest_size and not priority_request.nbest_size:
            with suppress(CancelledError):
                self._compute_proposals(priority_request)


def _is_valid_prediction(prediction: TurnPrediction, kb: KnowledgeBase) -> bool:
    for edit in prediction.edits:
        if edit.new_value is not None and kb.get_validation_error(*edit.key, edit.new_value):
            return False
    return True
