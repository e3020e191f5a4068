"""The delexicalizer's precision and recall, against the `span_info` of MultiWOZ's system turns."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tests.benchmarks.reporting import Results, compute_percent
from tod_cli.api import State, Turn
from tod_cli.data.archive import list_files
from tod_cli.data.formats.multiwoz import parse_dialogue
from tod_cli.data.preprocessing.active_domain import add_active_domains
from tod_cli.data.preprocessing.delexicalization import find_spans
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.evaluation.context import EvaluationContext

PLACEHOLDERS_BY_ACT_SLOT = {
    "addr": "address",
    "depart": "departure",
    "dest": "destination",
    "fee": "entrance fee",
    "open": "openhours",
    "post": "postcode",
    "price": "pricerange",
    "ref": "reference",
    "ticket": "price",
}


class LabeledSpan(NamedTuple):
    """A range of character offsets in a response, and the placeholder that replaces it."""

    start: int
    end: int
    placeholder: str


@dataclass(slots=True)
class SpanMetrics:
    """Counts of the spans that overlap a span of the other side."""

    requires_same_placeholder: bool
    predicted_count: int = 0
    gold_count: int = 0
    matched_predicted_count: int = 0
    matched_gold_count: int = 0

    def add_response(self, predicted: set[LabeledSpan], gold: set[LabeledSpan]) -> None:
        """Count the `predicted` and `gold` spans of one response."""
        self.predicted_count += len(predicted)
        self.gold_count += len(gold)
        self.matched_predicted_count += sum(self._has_match(span, gold) for span in predicted)
        self.matched_gold_count += sum(self._has_match(span, predicted) for span in gold)

    def to_dict(self) -> Results:
        """Return the precision and the recall, in percent."""
        return {
            "precision": compute_percent(self.matched_predicted_count, self.predicted_count),
            "recall": compute_percent(self.matched_gold_count, self.gold_count),
        }

    def _has_match(self, span: LabeledSpan, candidates: set[LabeledSpan]) -> bool:
        if self.requires_same_placeholder:
            candidates = {other for other in candidates if other.placeholder == span.placeholder}
        return any(span.start < other.end and other.start < span.end for other in candidates)


def run_benchmark(span_file: Path, multiwoz: Path) -> Results:
    """Score the delexicalizer on `span_file` (JSON, or a zip of it) with `multiwoz`'s tables."""
    gazetteer = Gazetteer(EvaluationContext(multiwoz).kb)
    unlabeled = SpanMetrics(requires_same_placeholder=False)
    labeled = SpanMetrics(requires_same_placeholder=True)
    for turn, span_info in _read_system_turns(span_file, gazetteer):
        predicted = _predict_spans(turn, gazetteer)
        gold = _parse_span_info(turn, span_info)
        unlabeled.add_response(predicted, gold)
        labeled.add_response(predicted, gold)
    return {
        "span_count": labeled.gold_count,
        "any_placeholder": unlabeled.to_dict(),
        "same_placeholder": labeled.to_dict(),
    }


def _read_system_turns(path: Path, gazetteer: Gazetteer) -> Iterator[tuple[Turn, list[Any]]]:
    data = list_files(path)[0].read() if path.suffix == ".zip" else path.read_bytes()
    for dialogue_id, record in json.loads(data).items():
        dialogue = add_active_domains(parse_dialogue(record, dialogue_id, dialogue_id), gazetteer)
        for turn, system_record in zip(dialogue.turns, record["log"][1::2], strict=False):
            yield turn, system_record["span_info"]


def _predict_spans(turn: Turn, gazetteer: Gazetteer) -> set[LabeledSpan]:
    domain = gazetteer.kb.schema.domains.get(turn.domain or "")
    spans = find_spans(turn.system or "", domain, turn.state or State(), gazetteer)
    return {LabeledSpan(span.start, span.end, span.placeholder) for span in spans}


def _parse_span_info(turn: Turn, span_info: Sequence[Any]) -> set[LabeledSpan]:
    tokens = list(re.finditer(r"\S+", turn.system or ""))
    spans = set()
    for _, slot, _, first_index, last_index in span_info:
        if not first_index <= last_index < len(tokens):
            continue
        placeholder = PLACEHOLDERS_BY_ACT_SLOT.get(slot.lower(), slot.lower())
        if (turn.domain, placeholder) == ("train", "time"):
            placeholder = "duration"
        spans.add(LabeledSpan(tokens[first_index].start(), tokens[last_index].end(), placeholder))
    return spans
