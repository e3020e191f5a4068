"""Dialogue state tracking metrics: joint goal accuracy (JGA), slot F1 and their breakdowns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.core.dialogue import Dialogue
from tod_cli.evaluation.slot_errors import SlotError, SlotErrors, iter_slot_errors
from tod_cli.evaluation.value_matching import ValueMatcher

LAST_TURN_GROUP = 15  # later turn indices are grouped with this one
MAX_CONFUSION_DIALOGUE_IDS = 3


@dataclass(slots=True)
class Accuracy:
    """The ratio of `correct_count` to `total_count`."""

    correct_count: int = 0
    total_count: int = 0

    @classmethod
    def from_parts(cls, parts: Iterable[Accuracy]) -> Accuracy:
        """Return the micro-average of `parts`."""
        total = cls()
        for part in parts:
            total.correct_count += part.correct_count
            total.total_count += part.total_count
        return total

    @property
    def percent(self) -> float:
        """The ratio in percent, or 0 if nothing was counted."""
        return 100 * self.correct_count / self.total_count if self.total_count else 0.0

    def add(self, is_correct: bool, /) -> None:
        """Count one prediction, and count it as correct if `is_correct`."""
        self.correct_count += is_correct
        self.total_count += 1


@dataclass(slots=True)
class F1Counts:
    """The item counts of a micro-averaged F1 score."""

    true_positive_count: int = 0
    predicted_count: int = 0
    gold_count: int = 0

    @property
    def percent(self) -> float | None:
        """The F1 score in percent, or None if there is no predicted or gold item."""
        item_count = self.predicted_count + self.gold_count
        return 200 * self.true_positive_count / item_count if item_count else None

    def add(self, true_positive_count: int, predicted_count: int, gold_count: int) -> None:
        """Add one example's `true_positive_count`, `predicted_count` and `gold_count`."""
        self.true_positive_count += true_positive_count
        self.predicted_count += predicted_count
        self.gold_count += gold_count


class Breakdown(Enum):
    """A grouping of accuracy, with its `record_key` in the JSON record and its display `title`."""

    DOMAIN = "by_domain", "domain"
    OPERATION = "by_op", "edit"
    TURN = "by_turn", "turn"
    SLOT = "by_slot", "slot"

    def __init__(self, record_key: str, title: str) -> None:
        self.record_key = record_key
        self.title = title


class DstMetrics:
    """One system's state tracking metrics, with values compared by `matcher`.

    `errors_propagate` is False if each turn starts from the previous label, so every error is new.
    """

    def __init__(self, matcher: ValueMatcher, *, errors_propagate: bool = True) -> None:
        self.dialogue_accuracies: list[Accuracy] = []  # the JGA of each labeled dialogue
        self.missing_turn_count = 0
        self.confusion_counts: Counter[SlotError] = Counter()
        self.confusion_dialogue_ids: dict[SlotError, list[str]] = {}
        self._matcher = matcher
        self._errors_propagate = errors_propagate
        self._slot_counts = F1Counts()
        self._labeled_slot_names: set[str] = set()
        self._accuracy_by_domain: defaultdict[str, Accuracy] = defaultdict(Accuracy)
        self._accuracy_by_operation: defaultdict[str, Accuracy] = defaultdict(Accuracy)
        self._accuracy_by_slot: defaultdict[str, Accuracy] = defaultdict(Accuracy)
        self._accuracy_by_turn: defaultdict[int, Accuracy] = defaultdict(Accuracy)

    @property
    def joint_goal_accuracy(self) -> Accuracy:
        """The labeled turns on which the whole predicted state matches."""
        return Accuracy.from_parts(self.dialogue_accuracies)

    @property
    def slot_f1(self) -> float:
        """The F1 of (slot, value) pairs in percent; 100 if all states are empty."""
        percent = self._slot_counts.percent
        return 100.0 if percent is None else percent

    @property
    def has_predictions(self) -> bool:
        """Whether the system predicted a state for at least one labeled turn."""
        return self.missing_turn_count < self.joint_goal_accuracy.total_count

    def add(
        self, dialogue: Dialogue, predicted_states: Sequence[State | None]
    ) -> list[SlotErrors | None]:
        """Score `predicted_states` on `dialogue`; return each turn's errors, or None if unlabeled.

        A missing prediction is None, and counts as incorrect.
        """
        gold_states = [turn.state for turn in dialogue.turns]
        errors_by_turn = list(
            iter_slot_errors(
                predicted_states,
                gold_states,
                self._matcher,
                errors_propagate=self._errors_propagate,
            )
        )
        dialogue_accuracy = Accuracy()
        previous_gold_state = State()
        for turn_index, slot_errors in enumerate(errors_by_turn):
            gold_state = gold_states[turn_index]
            if gold_state is None or slot_errors is None:
                continue
            predicted_state = predicted_states[turn_index]
            is_correct = predicted_state is not None and not slot_errors
            dialogue_accuracy.add(is_correct)
            self._accuracy_by_turn[min(turn_index, LAST_TURN_GROUP)].add(is_correct)
            if predicted_state is None:
                self.missing_turn_count += 1
                predicted_state = State()
            else:
                self._add_confusions(slot_errors, dialogue.id)
            incorrect_keys = {error.key for error in slot_errors}
            self._add_slots(predicted_state, gold_state, incorrect_keys)
            self._add_gold_edits(previous_gold_state, gold_state, incorrect_keys)
            previous_gold_state = gold_state
        if dialogue_accuracy.total_count:
            self.dialogue_accuracies.append(dialogue_accuracy)
        return errors_by_turn

    def get_breakdown(self, breakdown: Breakdown) -> dict[str, Accuracy]:
        """Return the accuracy of each group of `breakdown`, in display order."""
        match breakdown:
            case Breakdown.DOMAIN:
                return dict(sorted(self._accuracy_by_domain.items()))
            case Breakdown.OPERATION:
                return dict(sorted(self._accuracy_by_operation.items()))
            case Breakdown.TURN:
                return {
                    _format_turn_group(turn_index): accuracy
                    for turn_index, accuracy in sorted(self._accuracy_by_turn.items())
                }
            case Breakdown.SLOT:
                slot_names = self._labeled_slot_names & self._accuracy_by_slot.keys()
                return {name: self._accuracy_by_slot[name] for name in sorted(slot_names)}

    def _add_slots(
        self, predicted_state: State, gold_state: State, incorrect_keys: set[SlotKey]
    ) -> None:
        """Count each slot and each domain that `predicted_state` or `gold_state` sets."""
        keys = {*gold_state, *predicted_state}
        self._slot_counts.add(len(keys - incorrect_keys), len(predicted_state), len(gold_state))
        for key in keys:
            self._accuracy_by_slot[" ".join(key)].add(key not in incorrect_keys)
        incorrect_domains = {domain for domain, _ in incorrect_keys}
        for domain in {domain for domain, _ in keys}:
            self._accuracy_by_domain[domain].add(domain not in incorrect_domains)

    def _add_gold_edits(
        self, previous_gold_state: State, gold_state: State, incorrect_keys: set[SlotKey]
    ) -> None:
        for edit in previous_gold_state.compute_edits(gold_state):
            self._labeled_slot_names.add(" ".join(edit.key))
            # A label that only gains another spelling is no edit.
            if not self._matcher.has_overlap(edit.old, edit.new):
                self._accuracy_by_operation[edit.op].add(edit.key not in incorrect_keys)

    def _add_confusions(self, slot_errors: SlotErrors, dialogue_id: str) -> None:
        for error in slot_errors:
            if not error.is_new:
                continue
            self.confusion_counts[error] += 1
            dialogue_ids = self.confusion_dialogue_ids.setdefault(error, [])
            if len(dialogue_ids) < MAX_CONFUSION_DIALOGUE_IDS and dialogue_id not in dialogue_ids:
                dialogue_ids.append(dialogue_id)


def _format_turn_group(turn_index: int) -> str:
    return f"{turn_index}+" if turn_index == LAST_TURN_GROUP else str(turn_index)
