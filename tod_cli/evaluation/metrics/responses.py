"""Accumulation of the response metrics: BLEU, and MultiWOZ's Inform and Success."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tod_cli.core.dialogue import Dialogue
from tod_cli.data.formats.multiwoz import get_turn_bookings
from tod_cli.data.predictions_io import Prediction
from tod_cli.data.preprocessing.active_domain import add_active_domains
from tod_cli.data.preprocessing.delexicalization import add_response_templates
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.evaluation.metrics.bleu import compute_bleu, tokenize_response
from tod_cli.evaluation.metrics.dst import Accuracy
from tod_cli.evaluation.metrics.inform_success import InformSuccessEvaluator, has_booking_goal
from tod_cli.kb.knowledge_base import KnowledgeBase


@dataclass(slots=True)
class ResponseMetrics:
    """One system's response metrics, which a `ResponseScorer` fills."""

    hypotheses: list[str] = field(default_factory=list)  # tokenized; one for each reference
    bleu: float | None = None
    inform: Accuracy = field(default_factory=Accuracy)
    success: Accuracy = field(default_factory=Accuracy)
    unanswered_ids: list[str] = field(default_factory=list)  # excluded from Inform and Success

    def to_dict(self) -> dict[str, float]:
        """Return the metrics that apply, by their keys in the JSON record."""
        if self.bleu is None:
            return {}
        record = {}
        if self.inform.total_count:
            record["inform"] = self.inform.percent
        if self.success.total_count:
            record["success"] = self.success.percent
        record["bleu"] = self.bleu
        token_count = sum(len(hypothesis.split()) for hypothesis in self.hypotheses)
        record["reply_tokens"] = token_count / len(self.hypotheses)
        return {key: round(value, 2) for key, value in record.items()}


class ResponseScorer:
    """Score responses against a corpus's, which are delexicalized with the tables of `kb`.

    Inform and Success are computed only with an `evaluator`.
    """

    def __init__(self, kb: KnowledgeBase, evaluator: InformSuccessEvaluator | None) -> None:
        self._gazetteer = Gazetteer(kb)
        self._evaluator = evaluator
        self._references: list[str] = []
        self._has_booking_goals = False
        self._has_booking_records = False

    @property
    def lacks_booking_records(self) -> bool:
        """Whether the goals include bookings and no turn records one, so Success is undefined."""
        return self._has_booking_goals and not self._has_booking_records

    def add_dialogue(
        self,
        dialogue: Dialogue,
        predictions_by_system: Sequence[Sequence[Prediction]],
        metrics_by_system: Sequence[ResponseMetrics],
    ) -> None:
        """Score each of `predictions_by_system` on `dialogue`, into `metrics_by_system`."""
        dialogue = self._add_missing_templates(dialogue)
        self._has_booking_records |= any(map(get_turn_bookings, dialogue.turns))
        reference_indices = []
        for turn_index, turn in enumerate(dialogue.turns):
            if turn.template:
                reference_indices.append(turn_index)
                self._references.append(tokenize_response(turn.template))
        for predictions, metrics in zip(predictions_by_system, metrics_by_system, strict=True):
            for turn_index in reference_indices:
                metrics.hypotheses.append(tokenize_response(predictions[turn_index].response or ""))
            self._score_goal(dialogue, predictions, metrics)

    def finalize_metrics(self, metrics_by_system: Sequence[ResponseMetrics]) -> None:
        """Complete `metrics_by_system` with the results that depend on the whole corpus."""
        for metrics in metrics_by_system:
            if any(metrics.hypotheses):
                metrics.bleu = compute_bleu(metrics.hypotheses, self._references)
            if self.lacks_booking_records:
                metrics.success = Accuracy()

    def _add_missing_templates(self, dialogue: Dialogue) -> Dialogue:
        if not any(turn.system and turn.template is None for turn in dialogue.turns):
            return dialogue
        dialogue = add_active_domains(dialogue, self._gazetteer)
        return add_response_templates(dialogue, self._gazetteer)

    def _score_goal(
        self, dialogue: Dialogue, predictions: Sequence[Prediction], metrics: ResponseMetrics
    ) -> None:
        if self._evaluator is None or not dialogue.extra.get("goal"):
            return
        self._has_booking_goals |= has_booking_goal(dialogue)
        if all(prediction.response is None for prediction in predictions):
            metrics.unanswered_ids.append(dialogue.id)
            return
        outcome = self._evaluator.score_dialogue(dialogue, predictions)
        metrics.inform.add(outcome.is_informed)
        metrics.success.add(outcome.is_successful)
