"""The slots on which predicted states differ from their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.evaluation.value_matching import ValueMatcher

type SlotErrors = tuple[SlotError, ...]


@dataclass(frozen=True, slots=True)
class SlotError:
    """A mismatch on the slot `key`. `is_new` is False if the previous turn had the same error."""

    key: SlotKey
    gold_value: str | None
    predicted_value: str | None
    is_new: bool = field(default=True, compare=False)

    @property
    def kind(self) -> Literal["missed", "wrong", "extra"]:
        """Whether this is a false negative, an incorrect value or a false positive."""
        if self.predicted_value is None:
            return "missed"
        return "extra" if self.gold_value is None else "wrong"

    def to_dict(self) -> dict[str, object]:
        """Return the JSON record of this error."""
        domain, slot = self.key
        return {
            "kind": self.kind,
            "domain": domain,
            "slot": slot,
            "label": self.gold_value,
            "predicted": self.predicted_value,
            "new": self.is_new,
        }


def iter_slot_errors(
    predicted_states: Sequence[State | None],
    gold_states: Sequence[State | None],
    matcher: ValueMatcher,
    *,
    errors_propagate: bool = True,
) -> Iterator[SlotErrors | None]:
    """Yield each turn's errors of `predicted_states` under `matcher`, or None if it is unlabeled.

    Without `errors_propagate`, each turn started from the previous one of `gold_states`, and so
    every error is new.
    """
    previous_errors: dict[SlotKey, SlotError] = {}
    for optional_state, gold_state in zip(predicted_states, gold_states, strict=True):
        if gold_state is None:
            yield None
            continue
        predicted_state = optional_state or State()
        errors = {}
        for key in matcher.find_mismatched_slots(predicted_state, gold_state):
            gold_value = gold_state.get(key)
            predicted_value = predicted_state.get(key)
            previous_error = previous_errors.get(key)
            is_repeated = (
                previous_error is not None
                and previous_error.predicted_value == predicted_value
                and matcher.has_overlap(previous_error.gold_value, gold_value)
            )
            errors[key] = SlotError(key, gold_value, predicted_value, is_new=not is_repeated)
        if errors_propagate:
            previous_errors = errors
        yield tuple(errors.values())
