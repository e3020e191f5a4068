"""The Schema-Guided Dialogue format (Rastogi et al. 2020), which MultiWOZ 2.2 also uses."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.schema import Domain, Slot, SlotRole
from tod_cli.core.slot_value import OneOf
from tod_cli.data.archive import CorpusFile
from tod_cli.data.formats import multiwoz
from tod_cli.data.formats.native import drop_none_values
from tod_cli.data.formats.turn_pairing import Utterance, is_user_speaker, pair_utterances
from tod_cli.data.json_io import read_records
from tod_cli.data.preprocessing.label_normalization import SPELLINGS_KEY
from tod_cli.data.record_validation import validate_record

type _CanonicalValues = dict[tuple[str, str], str]  # keyed by slot and surface form

_ANY_SLOT = ""


class _ActionRecord(msgspec.Struct):
    slot: str = ""
    values: list[str] = []
    canonical_values: list[str] = []


class _StateRecord(msgspec.Struct):
    slot_values: dict[str, list[str]]
    requested_slots: list[str] = []


class _FrameRecord(msgspec.Struct):
    service: str
    actions: list[_ActionRecord] = []
    state: _StateRecord | None = None


class _UtteranceRecord(msgspec.Struct):
    speaker: str
    utterance: str
    frames: list[_FrameRecord] = []


class _DialogueRecord(msgspec.Struct):
    turns: list[_UtteranceRecord]
    dialogue_id: str | int | None = None


class ServiceSlot(msgspec.Struct):
    """A slot of a service in `schema.json`."""

    name: str
    description: str = ""
    is_categorical: bool = False
    possible_values: list[str] = []


class ServiceIntent(msgspec.Struct):
    """An intent of a service in `schema.json`. A transactional one is a booking."""

    name: str = ""
    is_transactional: bool = False
    required_slots: list[str] = []
    optional_slots: dict[str, str] = {}


class Service(msgspec.Struct):
    """An element of `schema.json`, which corresponds to a domain."""

    service_name: str
    slots: list[ServiceSlot]
    description: str = ""
    intents: list[ServiceIntent] = []

    def get_intent_slots(self, is_transactional: bool) -> set[str]:
        """Return the slots of the booking intents if `is_transactional`, else of the others."""
        slot_names: set[str] = set()
        for intent in self.intents:
            if intent.is_transactional == is_transactional:
                slot_names.update(intent.required_slots, intent.optional_slots)
        return slot_names


def parse_dialogue(record: Any, location: str, default_id: str) -> Dialogue:
    """Convert the decoded JSON `record`, whose id is `default_id` if it has none.

    Errors name `location`.
    """
    fields = validate_record(record, _DialogueRecord, location)
    dialogue_id = default_id if fields.dialogue_id is None else str(fields.dialogue_id)
    utterances = _parse_utterances(fields.turns, location)
    return pair_utterances(dialogue_id, utterances, {SPELLINGS_KEY: True})


def read_services(files: Sequence[CorpusFile]) -> list[Service]:
    """Read the services of the schema `files`. The last definition of a name wins."""
    services_by_name = {}
    for file in files:
        for location, record in read_records(file):
            service = validate_record(record, Service, location)
            services_by_name[service.service_name] = service
    return list(services_by_name.values())


def is_multiwoz(service: Service) -> bool:
    """Return whether the slots of `service` are prefixed with its name, as in MultiWOZ 2.2."""
    return all(slot.name.startswith(f"{service.service_name}-") for slot in service.slots)


def build_domain(service: Service) -> Domain:
    """Convert `service` to a domain. A slot that no intent takes is only requestable."""
    state_slots = service.get_intent_slots(is_transactional=True)
    state_slots |= service.get_intent_slots(is_transactional=False)
    slots = {}
    for slot in service.slots:
        is_state_slot = slot.name in state_slots or not service.intents
        slots[slot.name] = _convert_slot(slot, "search" if is_state_slot else "tell")
    return Domain(service.service_name, slots)


def _convert_slot(slot: ServiceSlot, role: SlotRole) -> Slot:
    values = tuple(value.lower() for value in slot.possible_values)
    if not slot.is_categorical or not values:
        return Slot(slot.name, "text", role)
    if set(values) == {"true", "false"}:
        return Slot(slot.name, "yesno", role)
    if all(map(str.isdigit, values)):
        return Slot(slot.name, "number", role)
    return Slot(slot.name, "category", role, values=values)


def _parse_utterances(turns: list[_UtteranceRecord], location: str) -> Iterator[Utterance]:
    """Yield each of `turns`. A service that a turn does not label keeps its previous values."""
    canonical_values = _collect_canonical_values(turns)
    values: dict[SlotKey, OneOf] = {}
    for turn in turns:
        if not is_user_speaker(turn.speaker, location):
            yield Utterance(is_user=False, text=turn.utterance)
            continue
        service_states = {frame.service: frame.state for frame in turn.frames if frame.state}
        previous_values = values
        values = {key: value for key, value in values.items() if key[0] not in service_states}
        requested_slots = []
        for service, service_state in service_states.items():
            requested_slots += service_state.requested_slots
            for slot, surface_forms in service_state.slot_values.items():
                spellings = _list_spellings(slot, surface_forms, canonical_values)
                previous_value = previous_values.get((service, slot))
                values[service, slot] = _order_spellings(spellings, previous_value)
        state = _build_state(values) if service_states else None
        extra = drop_none_values(requests=requested_slots or None)
        yield Utterance(is_user=True, text=turn.utterance, state=state, extra=extra)


def _collect_canonical_values(turns: list[_UtteranceRecord]) -> _CanonicalValues:
    """Index the canonical values by slot, and under `_ANY_SLOT` for carry-over to other slots."""
    canonical_values = {}
    for frame in chain.from_iterable(turn.frames for turn in turns):
        for action in frame.actions:
            for surface_form, value in zip(action.values, action.canonical_values, strict=False):
                canonical_values[action.slot, surface_form] = value
                canonical_values[_ANY_SLOT, surface_form] = value
    return canonical_values


def _list_spellings(
    slot: str, surface_forms: list[str], canonical_values: _CanonicalValues
) -> list[str]:
    """Return the `surface_forms` of `slot`, then their canonical values, in lower case."""
    spellings = [surface_form.lower() for surface_form in surface_forms]
    for surface_form in surface_forms:
        value = canonical_values.get((slot, surface_form))
        value = value or canonical_values.get((_ANY_SLOT, surface_form))
        if value:
            spellings.append(value.lower())
    return spellings


def _order_spellings(spellings: list[str], previous_value: OneOf | None) -> OneOf:
    """Put the `spellings` in `previous_value` first, so the first changes only with the value."""
    previous_spellings = previous_value.literals if previous_value else ()
    retained_spellings = [spelling for spelling in previous_spellings if spelling in spellings]
    return OneOf.from_literals(retained_spellings + spellings)


def _build_state(values: dict[SlotKey, OneOf]) -> State:
    state = State().with_values(values)
    if not all(slot.startswith(f"{service}-") for service, slot in values):
        return state
    return multiwoz.build_state(
        (domain, slot.partition("-")[2], text) for (domain, slot), text in state.items()
    )
