"""Reading the dialogues and the ontology of ConvLab-3's unified format (Zhu et al. 2023)."""

import re
from typing import Any

import msgspec

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.core.schema import Domain, Slot
from tod_cli.data.archive import CorpusFile
from tod_cli.data.formats import multiwoz
from tod_cli.data.formats.native import drop_none_values
from tod_cli.data.formats.turn_pairing import Utterance, is_user_speaker, pair_utterances
from tod_cli.data.json_io import read_value
from tod_cli.data.record_validation import validate_record

EXPORTER = "tod"  # the value of `exported_by` in the dialogues and ontologies that tod writes

_GOAL_REVISION_SEPARATOR = "|"  # ConvLab's syntax for goals, and not that of a slot value
_MULTIWOZ_DATASET_PATTERN = re.compile("multiwoz|emowoz", re.IGNORECASE)


class _UtteranceRecord(msgspec.Struct):
    speaker: str
    utterance: str
    state: dict[str, dict[str, str]] | None = None
    booked: dict[str, list[Any]] = {}


class _GoalRecord(msgspec.Struct):
    inform: dict[str, dict[str, Any]] = {}
    request: dict[str, dict[str, Any]] = {}


class _DialogueRecord(msgspec.Struct):
    turns: list[_UtteranceRecord]
    dataset: str = ""
    data_split: str | None = None
    dialogue_id: str | None = None
    original_id: str | int | None = None
    goal: _GoalRecord | None = None
    spellings: bool | None = None
    exported_by: str | None = None


class _OntologyRecord(msgspec.Struct):
    state: dict[str, dict[str, str]]


def parse_dialogue(raw_record: Any, location: str, default_id: str) -> Dialogue:
    """Convert the decoded JSON `raw_record` to a dialogue. Errors name `location`."""
    record = validate_record(raw_record, _DialogueRecord, location)
    is_export = record.exported_by == EXPORTER
    is_multiwoz = not is_export and bool(_MULTIWOZ_DATASET_PATTERN.search(record.dataset))
    utterances = []
    for turn in record.turns:
        state = None if turn.state is None else _parse_state(turn.state, is_multiwoz=is_multiwoz)
        booked = {domain: bookings for domain, bookings in turn.booked.items() if bookings}
        is_user = is_user_speaker(turn.speaker, location)
        utterances.append(
            Utterance(is_user, turn.utterance, state, drop_none_values(booked=booked or None))
        )

    dialogue_id = record.dialogue_id or default_id
    goal = None
    if is_multiwoz or is_export:
        # Prediction files are keyed by the ids of the original corpus.
        dialogue_id = dialogue_id if record.original_id is None else str(record.original_id)
        goal = _parse_goal(record.goal) if record.goal else None
    extra = drop_none_values(
        goal=goal or None, data_split=record.data_split, spellings=record.spellings
    )
    return pair_utterances(dialogue_id, utterances, extra)


def read_domains(ontology: CorpusFile) -> list[Domain]:
    """Return the domains of `ontology`, or an empty list if its slots are MultiWOZ's."""
    state = validate_record(read_value(ontology), _OntologyRecord, str(ontology)).state
    source_keys: dict[SlotKey, SlotKey] = {}
    for domain, slots in state.items():
        for slot in slots:
            key = _normalize_key(domain, slot)
            if key in source_keys:
                raise TodError(
                    f'{ontology}: the slots "{source_keys[key][1]}" and "{slot}" of {domain} '
                    f'both read as "{key[1]}". Rename one, in the dialogues too.'
                )
            source_keys[key] = (domain, slot)

    scored_keys = {multiwoz.get_slot_key(*key) for key in source_keys} - {None}
    if scored_keys == multiwoz.get_slot_keys() or multiwoz.get_slot_keys().issuperset(source_keys):
        return []
    slots_by_domain: dict[str, dict[str, Slot]] = {}
    for domain, slot in source_keys:
        slots_by_domain.setdefault(domain, {})[slot] = Slot(slot)
    return [Domain(domain, slots) for domain, slots in slots_by_domain.items()]


def _normalize_key(domain: str, slot: str) -> SlotKey:
    """Return the schema key of a ConvLab slot. Labels and the ontology both go through here."""
    if " " in slot:
        multiwoz_key = (domain, multiwoz.normalize_slot_name(slot))
        if multiwoz_key in multiwoz.get_slot_keys():
            return multiwoz_key
    return re.sub(r"\W+", "_", domain), re.sub(r"\W+", "_", slot)


def _parse_state(state: dict[str, dict[str, str]], *, is_multiwoz: bool) -> State:
    values = {}
    for domain, slots in state.items():
        for slot, value in slots.items():
            if value:
                values[_normalize_key(domain, slot)] = value
    if is_multiwoz:
        return multiwoz.build_state((*key, value) for key, value in values.items())
    return State(values)


def _parse_goal(goal: _GoalRecord) -> dict[str, Any]:
    """Convert `goal` to MultiWOZ's layout. In `a|b`, a fails and b is the final constraint."""
    domain_goals: dict[str, Any] = {}
    for domain in goal.inform | goal.request:
        domain_goal: dict[str, Any] = {"info": {}, "reqt": list(goal.request.get(domain, ()))}
        for slot, value in goal.inform.get(domain, {}).items():
            section = domain_goal.setdefault("book" if slot.startswith("book ") else "info", {})
            slot_name = _normalize_key(domain, slot)[1].removeprefix("book_")
            section[slot_name] = str(value).rpartition(_GOAL_REVISION_SEPARATOR)[2]
        domain_goals[domain] = domain_goal
    return domain_goals
