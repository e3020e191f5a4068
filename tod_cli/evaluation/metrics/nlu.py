"""Turn-level language understanding metrics: requested slots, intent and BIO tags."""

from tod_cli.core.dialogue import Turn
from tod_cli.core.semantic_frame import SemanticFrame
from tod_cli.data.predictions_io import Prediction
from tod_cli.evaluation.metrics.dst import Accuracy, F1Counts

_EMPTY_FRAME = SemanticFrame("", ())


class NluMetrics:
    """One system's request accuracy, intent accuracy, chunk F1 and frame accuracy."""

    def __init__(self) -> None:
        self._request_accuracy = Accuracy()
        self._intent_accuracy = Accuracy()
        self._chunk_counts = F1Counts()
        self._frame_accuracy = Accuracy()
        self._has_gold_requests = False
        self._has_predicted_requests = False
        self._has_predicted_frames = False

    def add(self, turn: Turn, prediction: Prediction) -> None:
        """Score `prediction` on the labels of `turn`. A missing prediction is incorrect."""
        gold_requests = set(turn.requests or ())
        self._has_gold_requests |= bool(gold_requests)
        self._has_predicted_requests |= prediction.requests is not None
        self._has_predicted_frames |= prediction.frame is not None
        if turn.state is not None:
            requests = prediction.requests
            self._request_accuracy.add(requests is not None and set(requests) == gold_requests)
        if gold_frame := turn.frame:
            self._add_frame(prediction.frame or _EMPTY_FRAME, gold_frame)

    def to_dict(self) -> dict[str, float]:
        """Return the metrics that have both labels and predictions, by their JSON keys."""
        record = {}
        has_requests = self._has_gold_requests and self._has_predicted_requests
        if has_requests and self._request_accuracy.total_count:
            record["request_accuracy"] = self._request_accuracy.percent
        if self._has_predicted_frames and self._frame_accuracy.total_count:
            record["intent_accuracy"] = self._intent_accuracy.percent
            if self._chunk_counts.percent is not None:
                record["tag_f1"] = self._chunk_counts.percent
            record["frame_accuracy"] = self._frame_accuracy.percent
        return {key: round(percent, 2) for key, percent in record.items()}

    def _add_frame(self, predicted_frame: SemanticFrame, gold_frame: SemanticFrame) -> None:
        predicted_chunks = set(predicted_frame.extract_chunks())
        gold_chunks = set(gold_frame.extract_chunks())
        true_positive_count = len(predicted_chunks & gold_chunks)
        self._chunk_counts.add(true_positive_count, len(predicted_chunks), len(gold_chunks))
        self._intent_accuracy.add(predicted_frame.intent == gold_frame.intent)
        self._frame_accuracy.add(predicted_frame == gold_frame)
