"""`tod audit`: rank labels by their probability of error, and suggest corrections.

Each turn is predicted from the previous label, so only that turn's edits are checked. There are two
detectors: the model, and the rules of `label_repair`, which use the whole dialogue.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from math import prod
from typing import Any, Literal

from rapidfuzz import fuzz

from tod_cli.core.belief_state import Edit, SlotKey, State
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.dialogue_act import TurnPrediction
from tod_cli.data.preprocessing.active_domain import add_active_domains
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.data.preprocessing.label_normalization import normalize_labels, select_first_spellings
from tod_cli.data.preprocessing.label_repair import repair_labels
from tod_cli.dialogue.batch_runner import BatchDialogueRunner
from tod_cli.evaluation.value_matching import ValueMatcher
from tod_cli.inference.protocols import ConversationModel

MIN_MISSPELLING_SIMILARITY = 80  # percent
DEFAULT_CONFIDENCE = 0.7  # where the model disagrees by predicting no edit
RULES_ONLY_ERROR_PROBABILITY = 0.35
UNCERTAINTY_WEIGHT = 0.05  # small, so that uncertainty only orders the turns with no issue

type IssueKind = Literal["late", "missing", "invented", "misspelt", "wrong", "dropped"]

_ISSUE_TEMPLATES: dict[IssueKind, str] = {
    "late": '{slot} "{label}" is late: it belongs to turn {turn_index}',
    "missing": '{slot} "{suggested}" is missing',
    "invented": '{slot} "{label}" is not in the user\'s words',
    "misspelt": '{slot} "{label}" is misspelt: "{suggested}"',
    "wrong": '{slot} is "{suggested}", not "{label}"',
    "dropped": '{slot} "{suggested}" is dropped for no reason',
}


@dataclass(frozen=True, slots=True)
class LabelIssue:
    """A suspected error in the slot `key` of one label."""

    kind: IssueKind
    key: SlotKey
    labeled_value: str | None
    suggested_value: str | None
    error_probability: float
    mention_turn_index: int | None = None  # the earlier turn in which a detector set the value

    def __str__(self) -> str:
        return _ISSUE_TEMPLATES[self.kind].format(
            slot=" ".join(self.key),
            label=self.labeled_value,
            suggested=self.suggested_value,
            turn_index=self.mention_turn_index,
        )


@dataclass(frozen=True, slots=True)
class AuditFinding:
    """The audit of one labeled turn."""

    dialogue_id: str
    turn_index: int
    user_utterance: str
    label: State
    issues: Sequence[LabelIssue]
    score: float  # from 0 to 1; higher means more likely wrong

    def to_dict(self) -> dict[str, Any]:
        """Return the record that `--json` prints."""
        corrections = {issue.key: issue.suggested_value for issue in self.issues}
        return {
            "dialogue": self.dialogue_id,
            "turn": self.turn_index,
            "score": round(self.score, 4),
            "suggested": self.label.with_updates(corrections).nested(),
            "kinds": [issue.kind for issue in self.issues],
            "reason": "; ".join(map(str, self.issues)) or None,
            "user": self.user_utterance,
            "label": self.label.nested(),
        }


def audit_dialogues(
    dialogues: Iterable[Dialogue],
    model: ConversationModel,
    matcher: ValueMatcher,
    today: date | None = None,
    on_progress: Callable[[], None] = lambda: None,
) -> list[AuditFinding]:
    """Audit each labeled turn of `dialogues` with `model`; return them by descending score.

    `matcher` compares values, relative dates count from `today`, and `on_progress` is called
    after each dialogue.
    """
    auditor = _LabelAuditor(Gazetteer(model.kb), matcher, today or date.today())
    runner = BatchDialogueRunner(model, today, use_gold_state=True)
    findings: list[AuditFinding] = []
    for dialogue, results in runner.run(dialogues):
        findings += auditor.audit_dialogue(dialogue, [result.prediction for result in results])
        on_progress()
    return sorted(findings, key=lambda finding: -finding.score)


@dataclass(frozen=True, slots=True)
class _TurnEvidence:
    """The label of one turn, and the outputs of both detectors."""

    previous_label: State
    label: State
    predicted_edits: Sequence[Edit]
    repaired_edits: Sequence[Edit] | None  # None if the rules do not apply to the dialogue

    @property
    def confidences(self) -> dict[SlotKey, float]:
        return {edit.key: edit.confidence or 0.0 for edit in self.predicted_edits}


class _LabelAuditor:
    """Combines a model's predictions with the repair rules."""

    def __init__(self, gazetteer: Gazetteer, matcher: ValueMatcher, today: date) -> None:
        self._gazetteer = gazetteer
        self._matcher = matcher
        self._today = today
        self._state_keys = set(gazetteer.kb.schema.get_state_keys())

    def audit_dialogue(
        self, dialogue: Dialogue, predictions: Sequence[TurnPrediction]
    ) -> Iterator[AuditFinding]:
        """Yield a finding for each labeled turn of `dialogue`, given its `predictions`."""
        single_spelling_dialogue = select_first_spellings(dialogue)
        repaired_edits = self._compute_repaired_edits(single_spelling_dialogue)
        detected_edits: dict[Edit, int] = {}  # of either detector, with the first turn's index
        transitions = single_spelling_dialogue.iter_labeled_transitions()
        for turn_index, previous_label, single_spelling_label in transitions:
            turn = dialogue.turns[turn_index]
            label = turn.state or single_spelling_label
            evidence = _TurnEvidence(
                previous_label, label, predictions[turn_index].edits, repaired_edits.get(turn_index)
            )
            issues = list(self._find_issues(evidence, detected_edits))
            turn_edits = [*evidence.predicted_edits, *(evidence.repaired_edits or ())]
            detected_edits = dict.fromkeys(turn_edits, turn_index) | detected_edits
            uncertainty = UNCERTAINTY_WEIGHT * (1 - prod(evidence.confidences.values()))
            score = 1 - (1 - uncertainty) * prod(1 - issue.error_probability for issue in issues)
            yield AuditFinding(dialogue.id, turn_index, turn.user, label, issues, score)

    def _compute_repaired_edits(self, dialogue: Dialogue) -> dict[int, tuple[Edit, ...]]:
        """Return each turn's edits after repair. All labels must exist and be in the schema."""
        for turn in dialogue.turns:
            if turn.state is None or not self._state_keys.issuperset(turn.state):
                return {}
        normalized = normalize_labels(dialogue, self._gazetteer.kb, self._today)
        repaired = repair_labels(add_active_domains(normalized, self._gazetteer), self._gazetteer)
        return {
            turn_index: previous_label.compute_edits(label)
            for turn_index, previous_label, label in repaired.iter_labeled_transitions()
        }

    def _find_issues(
        self, evidence: _TurnEvidence, earlier_edits: Mapping[Edit, int]
    ) -> Iterator[LabelIssue]:
        label = evidence.label
        predicted_state = evidence.previous_label.apply(evidence.predicted_edits)
        model_mismatches = set(self._matcher.find_mismatched_slots(predicted_state, label))
        model_mismatches &= self._state_keys
        repaired_state = label
        if evidence.repaired_edits is not None:
            repaired_state = evidence.previous_label.apply(evidence.repaired_edits)
        rule_mismatches = set(self._matcher.find_mismatched_slots(repaired_state, label))
        # The rules reject every deletion, so one that the model also predicts is not an issue.
        predicted_deletions = {edit.key for edit in evidence.predicted_edits if edit.op == "DEL"}
        rule_mismatches -= predicted_deletions - model_mismatches
        for key in sorted(model_mismatches | rule_mismatches):
            suggested_value = repaired_state.get(key)
            error_probability = RULES_ONLY_ERROR_PROBABILITY
            if key in model_mismatches:
                suggested_value = predicted_state.get(key)
                error_probability = _estimate_error_probability(
                    evidence.confidences.get(key, DEFAULT_CONFIDENCE),
                    is_rule_mismatch=key in rule_mismatches,
                    is_same_suggestion=self._matcher.has_overlap(
                        suggested_value, repaired_state.get(key)
                    ),
                )
            labeled_value = label.get(key)
            mention_turn_index = self._find_mention_turn(key, labeled_value, earlier_edits)
            kind = self._classify_issue(
                evidence.previous_label.get(key), labeled_value, suggested_value, mention_turn_index
            )
            if kind == "late":  # the value is correct here, and missing from the earlier turn
                suggested_value = labeled_value
            yield LabelIssue(
                kind, key, labeled_value, suggested_value, error_probability, mention_turn_index
            )

    def _find_mention_turn(
        self, key: SlotKey, value: str | None, earlier_edits: Mapping[Edit, int]
    ) -> int | None:
        """Return the turn index of one of `earlier_edits` that set the slot `key` to `value`."""
        for edit, turn_index in earlier_edits.items():
            if edit.key == key and edit.new and self._matcher.has_overlap(edit.new, value):
                return turn_index
        return None

    def _classify_issue(
        self,
        previous_value: str | None,
        labeled_value: str | None,
        suggested_value: str | None,
        mention_turn_index: int | None,
    ) -> IssueKind:
        if labeled_value is None:
            return "missing" if previous_value is None else "dropped"
        if self._matcher.has_overlap(labeled_value, previous_value):
            return "wrong" if suggested_value else "invented"
        if suggested_value == previous_value:
            return "invented" if mention_turn_index is None else "late"
        if any(map(str.isdigit, labeled_value)):
            return "wrong"
        similarity = fuzz.ratio(labeled_value, suggested_value or "")
        return "misspelt" if similarity >= MIN_MISSPELLING_SIMILARITY else "wrong"


def _estimate_error_probability(
    confidence: float, *, is_rule_mismatch: bool, is_same_suggestion: bool
) -> float:
    """Estimate, heuristically, how likely a value is wrong that the model rejects.

    `confidence` is the model's. `is_rule_mismatch` means that the rules reject the value too, and
    `is_same_suggestion` that both detectors suggest the same replacement.
    """
    if not is_rule_mismatch:
        return 0.1 + 0.5 * confidence**2
    base_probability = 0.75 if is_same_suggestion else 0.6
    return base_probability + 0.22 * confidence
