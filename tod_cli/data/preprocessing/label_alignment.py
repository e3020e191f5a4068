"""Label repair rules that move each labeled edit to the turn that supports it, or drop it."""

import logging
import re
from dataclasses import dataclass
from itertools import chain

from rapidfuzz import fuzz

from tod_cli.core.belief_state import Edit, State
from tod_cli.core.schema import Slot
from tod_cli.data.preprocessing.gazetteer import TIME_PATTERN
from tod_cli.data.preprocessing.label_evidence import (
    MIN_FUZZY_MATCH_LENGTH,
    DialogueEvidence,
    ValueUpdates,
    has_fuzzy_match,
    has_literal,
)

logger = logging.getLogger(__name__)

ALIGNMENT_WINDOW = 4  # turns, including the labeled one

_NAME_PREFIX_LENGTH = 9
_MIN_NAME_PREFIX_SCORE = 70  # out of 100
_COREFERENCE_PATTERN = re.compile(r"\b(same|near|nearby|nearest|close|that)\b")
_IMPLICIT_COUNT_PATTERN = re.compile(
    r"\d|\b(me|my|myself|i|us|we|a|same|week|weekend|\w+day (to|through))\b"
)


@dataclass(frozen=True, slots=True)
class _LabeledLiteral:
    """An `edit` at `turn_index` that sets `slot` to the single value `literal`."""

    edit: Edit
    slot: Slot
    literal: str
    turn_index: int
    previous_state: State

    @property
    def is_carried_over(self) -> bool:
        """Whether another slot of the previous state has the same value."""
        return self.edit.new_value in self.previous_state.get_values().values()


class EditAligner:
    """The alignment of the labeled edits of one dialogue with the text in `evidence`."""

    def __init__(self, evidence: DialogueEvidence) -> None:
        self._evidence = evidence
        self._turns = evidence.turns
        self._updates: list[ValueUpdates] = [{} for _ in evidence.turns]

    def align_edits(self) -> list[ValueUpdates]:
        """Return the updates of each turn. An edit that no turn supports is dropped."""
        previous_state = State()
        for turn_index, turn in enumerate(self._turns):
            state = turn.state or State()
            for edit in previous_state.compute_edits(state):
                target_index = self._find_supporting_turn(edit, turn_index, previous_state)
                if target_index is not None:
                    self._updates[target_index][edit.key] = edit.new_value
                if target_index != turn_index:
                    logger.debug("Turn %d: %s is aligned to %s", turn_index, edit, target_index)
            previous_state = state
        return self._updates

    def _find_supporting_turn(
        self, edit: Edit, turn_index: int, previous_state: State
    ) -> int | None:
        """Return the index of the turn that supports `edit`, or None if none does."""
        slot = self._evidence.domains[edit.domain].slots[edit.slot]
        is_active_domain = self._turns[turn_index].domain == edit.domain
        if edit.new_value is None:
            # A user withdraws a constraint only after a search with no result.
            is_relaxation = slot.type == "category" and self._has_no_match(edit, previous_state)
            return turn_index if is_active_domain and is_relaxation else None
        literal = edit.new_value.single_literal
        if literal is None:
            return turn_index if is_active_domain else None
        return self._align_literal(_LabeledLiteral(edit, slot, literal, turn_index, previous_state))

    def _has_no_match(self, edit: Edit, state: State) -> bool:
        table = self._evidence.gazetteer.kb.get_searchable_table(edit.domain)
        return table is not None and not table.search(state.get_domain_values(edit.domain))

    def _align_literal(self, label: _LabeledLiteral) -> int | None:
        turn_index = label.turn_index
        domain = label.edit.domain
        candidate_indices = self._list_candidate_turns(label)
        stating_indices = [index for index in candidate_indices if self._is_stated(label, index)]
        if stating_indices:
            prefers_latest = label.edit.old_value is not None or label.slot.type == "number"
            return max(stating_indices) if prefers_latest else min(stating_indices)
        if self._turns[turn_index].domain == domain:
            is_implied = self._check_implied(label)
            if is_implied is None:
                is_implied = not self._defer_early_label(label) and self._is_paraphrase(label)
            if is_implied:
                return turn_index
        was_active_domain = turn_index > 0 and self._turns[turn_index - 1].domain == domain
        return turn_index if was_active_domain and self._is_offered_name(label) else None

    def _is_stated(self, label: _LabeledLiteral, turn_index: int) -> bool:
        return self._evidence.is_stated_by_user(
            turn_index, label.edit.domain, label.slot, label.literal
        )

    def _list_candidate_turns(self, label: _LabeledLiteral) -> list[int]:
        """Return the recent turns since the slot's last update that could have set `label`."""
        edit = label.edit
        is_repeatable = label.slot.type in ("yesno", "number")  # "4 stars for 4 people"
        first_index = max(label.turn_index - ALIGNMENT_WINDOW + 1, 0)
        candidate_indices = []
        for index in reversed(range(first_index, label.turn_index + 1)):
            updates = self._updates[index]
            if edit.key in updates:
                break
            if index == label.turn_index:
                is_candidate = self._is_domain_in_context(label)
            else:
                is_unassigned = is_repeatable or edit.new_value not in updates.values()
                is_candidate = is_unassigned and self._turns[index].domain == edit.domain
            if is_candidate:
                candidate_indices.append(index)
        return candidate_indices

    def _is_domain_in_context(self, label: _LabeledLiteral) -> bool:
        """Return whether the labeled turn can be about the domain of `label`."""
        turn_index = label.turn_index
        domain = label.edit.domain
        if self._turns[turn_index].domain == domain:
            return True
        if label.slot.type == "name" and self._evidence.is_fleet_turn(turn_index):
            return False  # the name is the taxi's departure or destination
        if self._turns[max(turn_index - 1, 0)].domain == domain:
            return True
        references = self._evidence.user_references[turn_index]
        return any(item.domain == domain and item.slot is None for item in references)

    def _is_offered_name(self, label: _LabeledLiteral) -> bool:
        response = self._evidence.responses[label.turn_index]
        return label.slot.type == "name" and has_fuzzy_match(response, label.literal)

    def _check_implied(self, label: _LabeledLiteral) -> bool | None:
        """Return whether the context implies the unstated `label`, or None if no rule applies."""
        slot = label.slot
        if slot.type == "name":
            return self._is_implied_name(label)
        if slot.type == "time" and not label.is_carried_over:
            return self._is_implied_time(label)
        if slot.role == "book":
            return self._is_implied_booking_value(label)
        turn_index = label.turn_index
        domain = self._evidence.domains[label.edit.domain]
        is_in_response = has_literal(self._evidence.response_references[turn_index], label.literal)
        has_selected_entity = (domain.name, domain.key) in label.previous_state
        # An attribute of the entity under discussion is not a constraint of the user's.
        is_entity_attribute = self._evidence.has_entity_in_response(turn_index) or (
            has_selected_entity and is_in_response
        )
        if slot.type == "number" and is_entity_attribute:
            return False
        if slot.type == "yesno" or is_in_response:
            return not is_entity_attribute
        if label.is_carried_over:
            return bool(_COREFERENCE_PATTERN.search(self._turns[turn_index].user.lower()))
        return None

    def _is_implied_name(self, label: _LabeledLiteral) -> bool:
        """Return whether the system has just offered the name, or the user has misspelled it."""
        turn_index = label.turn_index
        references = self._evidence.response_references[max(turn_index - 1, 0) : turn_index + 1]
        if has_literal(chain.from_iterable(references), label.literal):
            return True
        prefix = label.literal.removeprefix("the ")[:_NAME_PREFIX_LENGTH]
        if len(prefix) >= MIN_FUZZY_MATCH_LENGTH:
            score = fuzz.partial_ratio(prefix, self._turns[turn_index].user.lower())
            if score >= _MIN_NAME_PREFIX_SCORE:
                return True
        return self._is_offered_name(label)

    def _is_implied_time(self, label: _LabeledLiteral) -> bool:
        """Return whether the user gave the time as bare digits, and the system did not offer it."""
        turn_index = label.turn_index
        utterance = self._turns[turn_index].user
        if TIME_PATTERN.search(utterance) or not any(map(str.isdigit, utterance)):
            return False
        responses = " ".join(self._evidence.responses[turn_index : turn_index + 2])
        offered_times = self._evidence.extract_times(responses, label.edit.domain, label.slot)
        return label.literal not in offered_times

    def _is_implied_booking_value(self, label: _LabeledLiteral) -> bool:
        turn_index = label.turn_index
        if label.is_carried_over:
            return True
        if label.slot.type == "number":
            return bool(_IMPLICIT_COUNT_PATTERN.search(self._turns[turn_index].user.lower()))
        if label.slot.type != "place":
            return True
        earlier_references = chain(
            *self._evidence.response_references[: turn_index + 1],
            *self._evidence.user_references[:turn_index],
        )
        return has_literal(earlier_references, label.literal)

    def _defer_early_label(self, label: _LabeledLiteral) -> bool:
        """Record `label` at the next turn that states it; return whether there is such a turn."""
        end_index = min(label.turn_index + ALIGNMENT_WINDOW, len(self._turns))
        for index in range(label.turn_index + 1, end_index):
            if self._is_stated(label, index):
                self._updates[index].setdefault(label.edit.key, label.edit.new_value)
                return True
        return False

    def _is_paraphrase(self, label: _LabeledLiteral) -> bool:
        """Return whether `label` is a category that was not copied from the next offer."""
        response_index = label.turn_index + 1
        references = self._evidence.response_references[response_index]
        is_offer = self._evidence.has_entity_in_response(response_index)
        is_copied = is_offer and has_literal(references, label.literal)
        return label.slot.type == "category" and not is_copied
