"""MultiWOZ's Inform and Success, equal to those of the scorer of Nekvinda and Dušek (2021)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.data.formats import multiwoz
from tod_cli.data.predictions_io import NestedState, Prediction
from tod_cli.evaluation.multiwoz_database import ScorerDatabase
from tod_cli.evaluation.multiwoz_values import normalize_state, normalize_value
from tod_cli.kb.knowledge_base import KnowledgeBase

_VENUE_PREFIX = "(?:value|restaurant|hotel|attraction|hospital|police)_"
# The scorer knows only these spellings. The name of each group is the slot that it provides.
_SCORED_PLACEHOLDER = re.compile(
    rf"""\[(?:
        (?P<name>(?:{_VENUE_PREFIX})?name)
      | (?P<address>(?:{_VENUE_PREFIX})?address)
      | (?P<postcode>(?:{_VENUE_PREFIX})?postcode)
      | (?P<phone>(?:{_VENUE_PREFIX}|taxi_)?phone)
      | (?P<reference>ref|(?:(?:value|restaurant|hotel|attraction|train)_)?reference)
      | (?P<id>id|value_id|train|train_?id|train_trainid)
    )\]""",
    re.VERBOSE | re.IGNORECASE,
)


class DialogueOutcome(NamedTuple):
    """Whether one dialogue counts toward Inform, and toward Success."""

    is_informed: bool
    is_successful: bool


class _DomainGoal(msgspec.Struct):
    info: dict[str, str] | None = None
    reqt: list[str] | dict[str, Any] = []
    book: dict[str, Any] | None = None


class _SystemTurn(NamedTuple):
    state: NestedState
    active_domains: Sequence[str]
    provided_slots: frozenset[str | None]
    booked_domains: dict[str, Any]


class InformSuccessEvaluator:
    """Score dialogues for Inform and Success against the tables of `kb`."""

    def __init__(self, kb: KnowledgeBase) -> None:
        self._kb = kb
        self._database = ScorerDatabase(kb)

    def score_dialogue(
        self, dialogue: Dialogue, predictions: Sequence[Prediction]
    ) -> DialogueOutcome:
        """Score `predictions`, one for each turn of `dialogue`, against its goal."""
        turns = self._build_turns(dialogue, predictions)
        is_informed = True
        has_all_requests = True
        for domain, goal in _parse_goals(dialogue).items():
            domain_turns = [turn for turn in turns if domain in turn.active_domains]
            is_informed &= self._is_informed(domain, goal, domain_turns)
            provided_slots: set[str | None] = set()
            for turn in domain_turns:
                # A reference counts only once the corpus records a booking.
                ignored_slots = set() if domain in turn.booked_domains else {"reference"}
                provided_slots |= turn.provided_slots - ignored_slots
            has_all_requests &= _get_requested_slots(domain, goal) <= provided_slots
        return DialogueOutcome(is_informed, is_informed and has_all_requests)

    def convert_for_scorer(self, prediction: Prediction) -> Prediction:
        """Return `prediction` with the slot names and values that the scorer reads."""
        if prediction.state is None:
            return prediction
        scorer_state: dict[str, dict[str, str]] = {}
        for domain, slots in self._get_scored_state(prediction, prediction.state).items():
            scorer_state[domain] = {}
            for slot, value in slots.items():
                prefix = "book" if multiwoz.is_booking_slot((domain, slot)) else ""
                scorer_state[domain][prefix + slot] = value
        return replace(prediction, file_state=scorer_state)

    def _get_scored_state(self, prediction: Prediction, gold_state: State | None) -> NestedState:
        """Return a file's state verbatim, else the predicted state or `gold_state`, respelled."""
        if prediction.file_state is not None:
            return prediction.file_state
        state = gold_state if prediction.state is None else prediction.state
        return self._database.respell_state(state or State())

    def _build_turns(
        self, dialogue: Dialogue, predictions: Sequence[Prediction]
    ) -> list[_SystemTurn]:
        states = [
            normalize_state(self._get_scored_state(prediction, turn.state))
            for prediction, turn in zip(predictions, dialogue.turns, strict=True)
        ]
        turns = []
        for index, estimated_domains in enumerate(_estimate_active_domains(states)):
            prediction = predictions[index]
            domains = estimated_domains if prediction.domains is None else prediction.domains
            placeholders = _SCORED_PLACEHOLDER.finditer(prediction.response or "")
            provided_slots = frozenset(placeholder.lastgroup for placeholder in placeholders)
            booked_domains = multiwoz.get_turn_bookings(dialogue.turns[index])
            turns.append(_SystemTurn(states[index], domains, provided_slots, booked_domains))
        return turns

    def _is_informed(self, domain: str, goal: _DomainGoal, turns: Sequence[_SystemTurn]) -> bool:
        """Return whether every entity that `turns` may have offered last meets `goal`."""
        constraints = {}
        for slot, value in (goal.info or {}).items():
            slot_name = multiwoz.normalize_slot_name(slot)
            constraints[slot_name] = normalize_value(slot_name, value)
        if "name" in constraints or not self._kb.get_searchable_table(domain):
            return True
        identifying_slot = "id" if domain == "train" else "name"
        offered_ids: frozenset[str] = frozenset()
        for turn in turns:
            if identifying_slot not in turn.provided_slots:
                continue
            matching_ids: frozenset[str] = frozenset()
            if domain in turn.state:
                matching_ids = self._database.query(domain, turn.state[domain])
            if not offered_ids or not offered_ids <= matching_ids:
                offered_ids = matching_ids
        if not offered_ids:
            return domain == "train" and "id" not in _get_requested_slots(domain, goal)
        return offered_ids <= self._database.query(domain, constraints)


def has_booking_goal(dialogue: Dialogue) -> bool:
    """Return whether the goal of `dialogue` includes a booking."""
    return any(goal.book for goal in _parse_goals(dialogue).values())


def _parse_goals(dialogue: Dialogue) -> dict[str, _DomainGoal]:
    goals = {}
    try:
        for domain, raw_goal in msgspec.convert(dialogue.extra["goal"], dict[str, Any]).items():
            if multiwoz.is_domain(domain):
                goals[domain] = msgspec.convert(raw_goal, _DomainGoal)
    except msgspec.ValidationError as error:
        raise TodError(
            f"Dialogue {dialogue.id}, goal: {error}. Write it as MultiWOZ does."
        ) from error
    return {domain: goal for domain, goal in goals.items() if goal.info is not None}


def _get_requested_slots(domain: str, goal: _DomainGoal) -> set[str]:
    scored_slots = {"id"} if domain == "train" else {"phone", "address", "postcode"}
    requested_slots = scored_slots.intersection(map(multiwoz.normalize_slot_name, goal.reqt))
    if goal.book:
        requested_slots.add("reference")
    return requested_slots


def _estimate_active_domains(states: Sequence[NestedState]) -> Iterator[tuple[str, ...]]:
    """Yield each turn's active domain: the one whose state last gained or changed a value."""
    active_domain = None
    previous_state: NestedState = {}
    previously_changed: list[str] = []
    for state in states:
        changed = [
            domain
            for domain, slots in state.items()
            if slots.items() - previous_state.get(domain, {}).items()
        ]
        if changed and active_domain not in changed:
            active_domain = max(changed, key=lambda domain: len(state[domain]))
        elif not changed and len(previously_changed) > 1:
            # The previous turn changed several domains, so this one turns to the next of them.
            pending = [domain for domain in previously_changed if domain != active_domain]
            active_domain = next(filter(state.__contains__, pending), active_domain)
        previous_state = state
        previously_changed = changed
        yield (active_domain,) if active_domain else ()
