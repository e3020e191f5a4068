"""A dialogue with the annotations of its turns, from which its belief states are derived."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any

import msgspec

from tod_cli.annotation.turn_annotation import (
    UNDECIDED,
    Decision,
    NestedSlotUpdates,
    TurnAnnotation,
    apply_nested_updates,
)
from tod_cli.core.belief_state import SlotKey, State
from tod_cli.core.dialogue import Dialogue, Turn

LIVE_SOURCE = "live"
MERGE_SOURCE = "merge"
RECORDED_DATE_KEY = "recorded_today"  # of a turn: the `today` that `--today` overrode


@dataclass(frozen=True)
class AnnotatedDialogue:
    """An immutable `dialogue` and its `annotations`. Indexing gives a turn's annotation."""

    dialogue: Dialogue
    annotations: Mapping[int, TurnAnnotation] = field(default_factory=dict)  # by turn index
    source: str = ""  # the input's file name, LIVE_SOURCE or MERGE_SOURCE
    source_dialogue_count: int | None = None

    def __getitem__(self, turn_index: int) -> TurnAnnotation:
        return self.annotations.get(turn_index, UNDECIDED)

    def __len__(self) -> int:
        return len(self.dialogue.turns)

    @property
    def id(self) -> str:
        """The dialogue's id."""
        return self.dialogue.id

    @property
    def turns(self) -> tuple[Turn, ...]:
        """The dialogue's turns, with the input's labels and responses."""
        return self.dialogue.turns

    def get_state_before(self, turn_index: int) -> State:
        """Return the belief state from which turn `turn_index` starts."""
        return self._state_transitions[turn_index][0]

    def get_state_after(self, turn_index: int) -> State:
        """Return the belief state after the updates of turn `turn_index`."""
        return self._state_transitions[turn_index][1]

    def get_previous_response(self, turn_index: int) -> str:
        """Return the system response before turn `turn_index`, as corrected."""
        corrected_response = self[turn_index - 1].corrected_response
        return corrected_response or self.dialogue.get_previous_response(turn_index)

    def get_exchange(self, turn_index: int) -> tuple[str, str]:
        """Return the system response before turn `turn_index`, and that turn's utterance."""
        return self.get_previous_response(turn_index), self.turns[turn_index].user

    def get_domain_before(self, turn_index: int) -> str | None:
        """Return the domain that was last active before turn `turn_index`."""
        domains = (self[index].active_domain for index in reversed(range(turn_index)))
        return next(filter(None, domains), None)

    def find_open_turn(self, start_index: int = 0) -> int | None:
        """Return the index of the first turn from `start_index` on that needs a decision."""
        open_indices = (index for index in range(start_index, len(self)) if self[index].is_open)
        return next(open_indices, None)

    def count_closed_turns(self) -> int:
        """Count the turns that need no further decision."""
        return sum(not annotation.is_open for annotation in self.annotations.values())

    def with_annotation(self, turn_index: int, annotation: TurnAnnotation) -> AnnotatedDialogue:
        """Return a copy in which turn `turn_index` has `annotation`."""
        return replace(self, annotations={**self.annotations, turn_index: annotation})

    def with_annotation_fields(self, turn_index: int, **fields: Any) -> AnnotatedDialogue:
        """Return a copy with `fields` replaced in the annotation of turn `turn_index`."""
        return self.with_annotation(turn_index, msgspec.structs.replace(self[turn_index], **fields))

    def with_label(
        self,
        turn_index: int,
        decision: Decision,
        annotator: str,
        updates: NestedSlotUpdates,
        active_domain: str | None,
    ) -> AnnotatedDialogue:
        """Return a copy in which `annotator` labeled turn `turn_index` with `updates`.

        Later labels are preserved. One that overrides a changed slot is marked as a conflict.
        """
        labeled = self.with_annotation_fields(
            turn_index,
            decision=decision,
            annotator=annotator,
            updates=updates,
            active_domain=active_domain,
            conflicts=(),
            candidate_labels=(),
            review_reason=None,
        )
        old_state = self.get_state_after(turn_index)
        for edit in old_state.compute_edits(labeled.get_state_after(turn_index)):
            later_index = self._find_next_update(edit.key, turn_index + 1)
            if later_index is None:
                continue
            later_annotation = labeled[later_index]
            if later_annotation.is_label and later_annotation.slot_updates[edit.key] != edit.new:
                conflicts = tuple(sorted({*later_annotation.conflicts, edit.key}))
                labeled = labeled.with_annotation_fields(later_index, conflicts=conflicts)
        return labeled

    def with_reference_dates(
        self, turn_index: int, get_date: Callable[[AnnotatedDialogue, int], date]
    ) -> AnnotatedDialogue:
        """Store `get_date` as `today` in turn `turn_index` and the unlabeled turns before it."""
        turns = list(self.turns)
        for index in range(turn_index + 1):
            if index == turn_index or not self[index].is_label:
                turns[index] = _replace_date(turns[index], get_date(self, index))
        return replace(self, dialogue=replace(self.dialogue, turns=tuple(turns)))

    def _find_next_update(self, key: SlotKey, start_index: int) -> int | None:
        """Return the index of the first turn from `start_index` on that updates the slot `key`."""
        for index in range(start_index, len(self)):
            if key in self[index].slot_updates:
                return index
        return None

    @cached_property
    def _state_transitions(self) -> list[tuple[State, State]]:
        transitions = []
        state = State()
        for turn_index in range(len(self)):
            annotation = self[turn_index]
            previous_state = apply_nested_updates(state, annotation.command_updates)
            state = apply_nested_updates(previous_state, annotation.updates)
            transitions.append((previous_state, state))
        return transitions


def remove_recorded_date(turn: Turn) -> Turn:
    """Return `turn` without the date that `--today` overrode."""
    if RECORDED_DATE_KEY not in turn.extra:
        return turn
    extra = dict(turn.extra)
    del extra[RECORDED_DATE_KEY]
    return replace(turn, extra=extra)


def _replace_date(turn: Turn, today: date) -> Turn:
    if turn.today is None or turn.today == today:
        return replace(turn, today=today)
    # Resuming needs the input's date, to tell an override from an edit of the input.
    extra = {RECORDED_DATE_KEY: turn.today.isoformat(), **turn.extra}
    return replace(turn, today=today, extra=extra)
