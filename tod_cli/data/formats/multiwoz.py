"""MultiWOZ's 30 slots under the names of each format, and the format of its dialogues."""

import itertools
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import msgspec

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.core.schema import Schema
from tod_cli.core.slot_value import DONT_CARE
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.data.formats.native import drop_none_values
from tod_cli.data.preprocessing.label_normalization import SPELLINGS_KEY
from tod_cli.data.record_validation import validate_record
from tod_cli.kb.schema_io import parse_schema

UNSCORED_DOMAINS = {"hospital", "police", "bus"}  # no dev or test goal has them
SLOT_ALIASES = {"leaveat": "leave", "arriveby": "arrive", "trainid": "id"}  # for columns too

_LABEL_SLOT_ALIASES = SLOT_ALIASES | {"price": "pricerange"}
_EXPORTED_SLOT_NAMES = {"leave": "leaveAt", "arrive": "arriveBy"}
_UNSET_VALUES = {"", "not mentioned", "none"}
_DONTCARE_SPELLINGS = {"dontcare", "donotcare", "doesntcare"}


class _UtteranceRecord(msgspec.Struct):
    text: str
    metadata: dict[str, dict[str, dict[str, Any]]] = {}  # by domain, `semi` or `book`, and slot


class _DialogueRecord(msgspec.Struct):
    log: list[_UtteranceRecord]
    goal: dict[str, Any] = {}
    opening: str | None = None
    spellings: bool | None = None


def read_schema_text() -> str:
    """Return the `schema.toml` that tod bundles for MultiWOZ."""
    return files(__package__).joinpath("multiwoz.toml").read_text(encoding="utf-8")


@cache
def load_schema() -> Schema:
    """Return the bundled MultiWOZ schema."""
    return parse_schema(read_schema_text())


@cache
def get_slot_keys() -> frozenset[SlotKey]:
    """Return the keys of the 30 scored slots."""
    return frozenset(load_schema().get_state_keys())


def is_domain(name: str) -> bool:
    """Return whether `name` is a MultiWOZ domain, scored or not."""
    return name.lower() in UNSCORED_DOMAINS or name.lower() in load_schema().domains


def normalize_slot_name(name: str) -> str:
    """Return the schema's spelling of a `name` such as `leaveAt`, `leave at` or `book day`."""
    normalized_name = normalize_alphanumeric(name).removeprefix("book")
    return _LABEL_SLOT_ALIASES.get(normalized_name, normalized_name)


@lru_cache(maxsize=4096)
def get_slot_key(domain: str, slot: str) -> SlotKey | None:
    """Return the schema key of `slot` of `domain`, or None if MultiWOZ does not score it.

    A slot that MultiWOZ does not have keeps its spelling.
    """
    key = domain.lower(), normalize_slot_name(slot)
    if key in get_slot_keys():
        return key
    if domain.lower() in UNSCORED_DOMAINS or key == ("train", "ticket"):
        return None
    return domain, slot


def build_state(labels: Iterable[tuple[str, str, str]]) -> State:
    """Build a state from (domain, slot, value) `labels`, as any MultiWOZ format spells them."""
    values = {}
    for domain, slot, value in labels:
        text = value.strip().lower()
        if text in _UNSET_VALUES:
            continue
        if key := get_slot_key(domain, slot):
            is_dontcare = normalize_alphanumeric(text) in _DONTCARE_SPELLINGS
            values[key] = DONT_CARE.serialize() if is_dontcare else text
    return State(values)


def is_booking_slot(key: SlotKey) -> bool:
    """Return whether MultiWOZ stores the slot `key` in the section `book`."""
    if key not in get_slot_keys():
        return False
    domain_name, slot_name = key
    domain = load_schema().domains[domain_name]
    return domain.slots[slot_name].role == "book" and not domain.is_fleet


def get_turn_bookings(turn: Turn) -> dict[str, Any]:
    """Return the bookings that the corpus records as of `turn`, by domain."""
    bookings = turn.extra.get("booked")
    return bookings if isinstance(bookings, dict) else {}


def parse_dialogue(record: Any, location: str, dialogue_id: str) -> Dialogue:
    """Convert the decoded JSON `record` to the dialogue `dialogue_id`. Errors name `location`."""
    fields = validate_record(record, _DialogueRecord, location)
    exchanges = itertools.zip_longest(fields.log[::2], fields.log[1::2])
    turns = tuple(_parse_turn(user, system) for user, system in exchanges)
    extra = drop_none_values(goal=fields.goal or None, spellings=fields.spellings)
    return Dialogue(dialogue_id, turns, fields.opening, extra)


def serialize_dialogue(dialogue: Dialogue) -> dict[str, Any]:
    """Convert `dialogue` to an entry of `data.json`, with tod's extension keys where needed."""
    log = []
    for turn in dialogue.turns:
        log.append({"text": turn.user, "metadata": {}})
        log.append({"text": turn.system or "", "metadata": _serialize_metadata(turn)})
    spellings = dialogue.extra.get(SPELLINGS_KEY)
    extensions = drop_none_values(opening=dialogue.opening, spellings=spellings)
    return {"goal": dialogue.extra.get("goal", {}), "log": log, **extensions}


def _parse_turn(user: _UtteranceRecord, system: _UtteranceRecord | None) -> Turn:
    """Convert one exchange. MultiWOZ stores the state with the `system` response."""
    if system is None:
        return Turn(user.text.strip())
    labels = []
    bookings = {}
    for domain, sections in system.metadata.items():
        for section in sections.values():
            for slot, value in section.items():
                if not value or value == "not mentioned":
                    continue
                if slot == "booked":
                    bookings[domain] = value
                if isinstance(value, str):
                    labels.append((domain, slot, value))
    state = build_state(labels) if system.metadata else None
    extra = drop_none_values(booked=bookings or None)
    return Turn(user.text.strip(), system.text.strip() or None, state, extra=extra)


def _serialize_metadata(turn: Turn) -> dict[str, Any]:
    if turn.state is None:
        return {}
    bookings = get_turn_bookings(turn)
    metadata: dict[str, Any] = {}
    for key in dict.fromkeys([*load_schema().get_state_keys(), *turn.state]):
        domain, slot = key
        if domain not in metadata:
            metadata[domain] = {"book": {"booked": bookings.get(domain, [])}, "semi": {}}
        section = "book" if is_booking_slot(key) else "semi"
        exported_name = _EXPORTED_SLOT_NAMES.get(slot, slot) if key in get_slot_keys() else slot
        metadata[domain][section][exported_name] = turn.state.get(key, "")
    return metadata
