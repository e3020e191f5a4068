"""A conversation model that is assembled from separate components."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from tod_cli.core.dialogue_act import DialogueAct, Intent, TurnPrediction
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.inference.protocols import (
    ActClassifier,
    ActPrediction,
    CancellationCheck,
    NBestList,
    ResponseDecoderInput,
    ResponseGenerator,
    StateTracker,
    TurnEncoding,
    ignore_cancellation,
)


class CompositeModel:
    """A `ConversationModel` whose edits, acts and responses come from three components."""

    def __init__(
        self,
        tracker: StateTracker,
        act_classifier: ActClassifier,
        response_generator: ResponseGenerator,
    ) -> None:
        """Join `tracker`, `act_classifier` and `response_generator`, which share one schema."""
        self.kb = tracker.kb
        self._tracker = tracker
        self._act_classifier = act_classifier
        self._response_generator = response_generator

    def track_turns(self, contexts: Sequence[DialogueContext], today: date) -> list[TurnPrediction]:
        """Run only the tracker on `contexts`, with dates counted from `today`."""
        return self._tracker.track_turns(contexts, today)

    def predict_nbest(
        self,
        context: DialogueContext,
        today: date,
        nbest_size: int,
        check_cancellation: CancellationCheck = ignore_cancellation,
    ) -> NBestList:
        """Return the tracker's best prediction for `context`, then `nbest_size` alternatives."""
        return self._tracker.predict_nbest(context, today, nbest_size, check_cancellation)

    def predict_turns(
        self, contexts: Sequence[DialogueContext], today: date
    ) -> tuple[list[TurnPrediction], list[TurnEncoding]]:
        """Combine the tracker's edits with the classifier's acts, for each of `contexts`."""
        act_predictions = self._act_classifier.classify_acts(contexts, today)
        tracked = self.track_turns(contexts, today)
        predictions = list(map(self._attach_acts, tracked, act_predictions, strict=True))
        return predictions, [act_prediction.encoding for act_prediction in act_predictions]

    def generate_templates(
        self, encodings: Sequence[TurnEncoding], decoder_inputs: Sequence[ResponseDecoderInput]
    ) -> list[str]:
        """Run the response generator on `encodings` and `decoder_inputs`."""
        return self._response_generator.generate_templates(encodings, decoder_inputs)

    def _attach_acts(self, tracked: TurnPrediction, classified: ActPrediction) -> TurnPrediction:
        """Add the acts of `classified` to `tracked`, whose own requested slots take precedence."""
        combined = TurnPrediction(classified.domain, acts=classified.acts)
        combined = combined.with_edits(tracked.edits, tracked.domain)
        domain = self.kb.schema.domains.get(combined.domain or "")
        requestable = [slot.name for slot in domain.requestable_slots] if domain else []
        requested_slots = tuple(name for name in tracked.requests or () if name in requestable)
        acts = combined.acts
        if requested_slots:
            acts = (DialogueAct(Intent.ASK, requested_slots=requested_slots),)
        return replace(tracked, domain=combined.domain, acts=acts)
