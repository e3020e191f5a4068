"""The interfaces between models and the commands that run them.

A `ConversationModel` combines a `StateTracker`, an `ActClassifier` and a `ResponseGenerator`.
MinTL implements all three with one encoder pass; `CompositeModel` joins separate ones.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import date
from typing import NamedTuple, Protocol

from tod_cli.core.dialogue_act import DialogueAct, TurnPrediction
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.kb.knowledge_base import KnowledgeBase

type NBestList = list[tuple[TurnPrediction, float]]  # predictions and their probabilities
type CancellationCheck = Callable[[], None]  # raises if the result is no longer needed


def ignore_cancellation() -> None:
    """Do nothing: the `CancellationCheck` of work that is never canceled."""


class TurnEncoding(NamedTuple):
    """A turn's context, and a cache that only the model that made it may read."""

    context: DialogueContext
    cache: object = None


class ActPrediction(NamedTuple):
    """The active domain and the dialogue acts of one turn."""

    domain: str | None
    acts: tuple[DialogueAct, ...]
    encoding: TurnEncoding


class ResponseDecoderInput(NamedTuple):
    """The policy's decision, on which a response template is conditioned."""

    kb_state: int
    system_act_tokens: Sequence[str]
    placeholders: Collection[str]
    default_templates: Sequence[str] = ()  # the drafts for speculative decoding


class StateTracker(Protocol):
    """A predictor of belief state edits for the domains of `kb`."""

    kb: KnowledgeBase

    def track_turns(self, contexts: Sequence[DialogueContext], today: date) -> list[TurnPrediction]:
        """Predict the edits of each of `contexts` independently, on the day `today`."""

    def predict_nbest(
        self,
        context: DialogueContext,
        today: date,
        nbest_size: int,
        check_cancellation: CancellationCheck = ignore_cancellation,
    ) -> NBestList:
        """Return `track_turns`' prediction for `context`, then up to `nbest_size` alternatives.

        A slow tracker calls `check_cancellation` periodically.
        """


class ActClassifier(Protocol):
    """A predictor of the user's dialogue acts."""

    def classify_acts(
        self, contexts: Sequence[DialogueContext], today: date
    ) -> list[ActPrediction]:
        """Predict the acts of each of `contexts` on the day `today`."""


class ResponseGenerator(Protocol):
    """A generator of delexicalized responses."""

    def generate_templates(
        self, encodings: Sequence[TurnEncoding], decoder_inputs: Sequence[ResponseDecoderInput]
    ) -> list[str]:
        """Generate a template for each of `encodings`, given its entry in `decoder_inputs`."""


class ConversationModel(StateTracker, ResponseGenerator, Protocol):
    """A model that predicts edits and acts together, and generates responses."""

    def predict_turns(
        self, contexts: Sequence[DialogueContext], today: date
    ) -> tuple[list[TurnPrediction], list[TurnEncoding]]:
        """Return `track_turns`' predictions with their acts, and `generate_templates`' input."""
