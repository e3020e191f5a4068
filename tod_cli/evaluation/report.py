"""The result of an evaluation, and its JSON record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tod_cli.data.formats.native import drop_none_values
from tod_cli.data.predictions_io import Prediction
from tod_cli.evaluation.metrics.dst import Accuracy, Breakdown, DstMetrics
from tod_cli.evaluation.metrics.nlu import NluMetrics
from tod_cli.evaluation.metrics.responses import ResponseMetrics
from tod_cli.evaluation.significance import (
    compute_bootstrap_interval,
    compute_paired_differences,
    compute_permutation_p_value,
)
from tod_cli.evaluation.slot_errors import SlotErrors

MAX_CONFUSION_COUNT = 10
MAX_ERROR_TURN_COUNT = 1000
# The display title of each summary metric, by its key in the JSON record.
SUMMARY_METRIC_TITLES = {
    "jga": "JGA",
    "slot_f1": "slot F1",
    "request_accuracy": "request accuracy",
    "intent_accuracy": "intent accuracy",
    "tag_f1": "tag F1",
    "frame_accuracy": "frame accuracy",
    "inform": "Inform",
    "success": "Success",
    "bleu": "BLEU",
    "reply_tokens": "tokens per reply",
}

type Record = dict[str, Any]


@dataclass(frozen=True, slots=True)
class ErrorTurn:
    """A turn with at least one slot error that is not carried over from the previous turn."""

    dialogue_id: str
    turn_index: int
    previous_response: str
    user_utterance: str
    slot_errors: SlotErrors


class BreakdownRow(NamedTuple):
    """One group of a breakdown, such as one slot, across the systems."""

    group: str
    percentages: list[float | None]  # by system; None where a system has no such group
    formatted_counts: str  # the distinct denominators, such as "4 / 6"


@dataclass(slots=True)
class SystemScores:
    """The metrics of the system `name`. `signature` identifies it and the scoring options."""

    name: str
    signature: str
    dst: DstMetrics
    nlu: NluMetrics = field(default_factory=NluMetrics)
    responses: ResponseMetrics = field(default_factory=ResponseMetrics)
    error_turns: list[ErrorTurn] = field(default_factory=list)
    predictions: dict[str, list[Prediction]] | None = None  # by dialogue id, if they are kept

    def to_dict(self) -> Record:
        """Return the JSON record of this system. Metrics that do not apply are omitted."""
        jga = self.dst.joint_goal_accuracy
        record: Record = {"turns": jga.total_count, "missing_turns": self.dst.missing_turn_count}
        if self.dst.has_predictions:
            record |= _serialize_jga(self.dst.dialogue_accuracies)
            record["slot_f1"] = round(self.dst.slot_f1, 2)
        record |= self.nlu.to_dict()
        record |= self.responses.to_dict()
        if self.dst.has_predictions:
            for breakdown in Breakdown:
                record[breakdown.record_key] = self._serialize_breakdown(breakdown)
        record["confusions"] = self._serialize_confusions()
        record["signature"] = self.signature
        return record

    def _serialize_breakdown(self, breakdown: Breakdown) -> Record:
        return {
            group: {"accuracy": round(accuracy.percent, 2), "of": accuracy.total_count}
            for group, accuracy in self.dst.get_breakdown(breakdown).items()
        }

    def _serialize_confusions(self) -> list[Record]:
        records = []
        for error, count in self.dst.confusion_counts.most_common(MAX_CONFUSION_COUNT):
            dialogue_ids = self.dst.confusion_dialogue_ids[error]
            records.append(error.to_dict() | {"count": count, "dialogues": dialogue_ids})
        return records


@dataclass(frozen=True, slots=True)
class Report:
    """The `scores` of a system and then of its baseline, if any, on the corpus `source`.

    `notes` are warnings about the inputs.
    """

    source: str
    scores: Sequence[SystemScores]
    notes: list[str]

    def compare_systems(self) -> Record | None:
        """Return the system's JGA minus the baseline's, or None unless both predict states."""
        if len(self.scores) < 2 or not all(scores.dst.has_predictions for scores in self.scores):
            return None
        system_scores, baseline_scores = self.scores
        differences = compute_paired_differences(
            system_scores.dst.dialogue_accuracies, baseline_scores.dst.dialogue_accuracies
        )
        p_value = compute_permutation_p_value(differences)
        return _serialize_jga(differences) | {"p": round(p_value, 4)}

    def record(self) -> Record:
        """Return the object that `tod eval --json` prints."""
        system_record, *baseline_records = [scores.to_dict() for scores in self.scores]
        return system_record | drop_none_values(
            against=baseline_records[0] if baseline_records else None,
            difference=self.compare_systems(),
            notes=self.notes or None,
        )


def iter_breakdown_rows(records: Sequence[Record], breakdown: Breakdown) -> Iterator[BreakdownRow]:
    """Yield a row for each group of `breakdown` in any of `records`, the systems' JSON records."""
    entries_by_group: dict[str, dict[int, Record]] = {}
    for system_index, record in enumerate(records):
        for group, entry in record.get(breakdown.record_key, {}).items():
            entries_by_group.setdefault(group, {})[system_index] = entry
    for group, entries in entries_by_group.items():
        percentages = [entries.get(index, {}).get("accuracy") for index in range(len(records))]
        distinct_counts = dict.fromkeys(f"{entry['of']:,}" for entry in entries.values())
        yield BreakdownRow(group, percentages, " / ".join(distinct_counts))


def _serialize_jga(dialogue_accuracies: Sequence[Accuracy]) -> Record:
    interval = compute_bootstrap_interval(dialogue_accuracies)
    return {
        "jga": round(Accuracy.from_parts(dialogue_accuracies).percent, 2),
        "jga_interval": [round(bound, 2) for bound in interval],
    }
