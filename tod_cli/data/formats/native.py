"""tod's own dialogue files: JSONL with one dialogue a line, or JSON with one or a list."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

import msgspec

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.core.dialogue import Dialogue, InitialState, Turn
from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.core.errors import check_format_version, translate_os_errors
from tod_cli.core.slot_value import OneOf
from tod_cli.data.archive import CorpusFile
from tod_cli.data.json_io import read_records, write_records
from tod_cli.data.record_validation import get_unknown_fields, validate_record
from tod_cli.storage.saved_chats import mark_as_copy

DIALOGUE_FORMAT_VERSION = 1

JsonSlotValue = str | int | float | bool | list[str] | None
JsonState = dict[str, dict[str, JsonSlotValue]]  # by domain, then by slot


class _ActRecord(msgspec.Struct):
    intent: Intent
    row: int | None = None
    columns: tuple[str, ...] = ()


class _InitialStateRecord(msgspec.Struct):
    state: JsonState
    domain: str | None = None


class _TurnRecord(msgspec.Struct):
    user: str
    system: str | None = None
    state: JsonState | None = None
    predicted: JsonState | None = None
    domain: str | None = None
    act: _ActRecord | None = None
    template: str | None = None
    today: date | None = None
    start: _InitialStateRecord | None = None
    previous: JsonState | None = None


class _DialogueRecord(msgspec.Struct):
    turns: list[dict[str, Any]]
    format: int = DIALOGUE_FORMAT_VERSION
    id: str | int | None = None
    opening: str | None = None


def read_dialogues(path: Path) -> Iterator[Dialogue]:
    """Yield the dialogues of `path`, which must be in this format. `open_corpus` reads any."""
    records = read_records(CorpusFile.from_path(path))
    for number, (location, record) in enumerate(records, start=1):
        yield parse_dialogue(record, location, default_id=f"{path.stem}-{number}")


def write_dialogues(path: str | Path, dialogues: Iterable[Dialogue]) -> None:
    """Write `dialogues` to `path` atomically: as JSON if it ends in `.json`, else as JSONL."""
    records = (mark_as_copy(serialize_dialogue(dialogue)) for dialogue in dialogues)
    with translate_os_errors():
        write_records(Path(path), records)


def parse_dialogue(record: Any, location: str, default_id: str) -> Dialogue:
    """Convert the decoded JSON `record`, whose id is `default_id` if it has none.

    Errors name `location`.
    """
    fields = validate_record(record, _DialogueRecord, location)
    check_format_version(location, fields.format, DIALOGUE_FORMAT_VERSION)
    turns = tuple(
        parse_turn(turn_record, f"{location}, turn {turn_index}")
        for turn_index, turn_record in enumerate(fields.turns)
    )
    dialogue_id = default_id if fields.id is None else str(fields.id)
    return Dialogue(dialogue_id, turns, fields.opening, get_unknown_fields(record, _DialogueRecord))


def serialize_dialogue(dialogue: Dialogue) -> dict[str, Any]:
    """Convert `dialogue` to JSON values. `tod_cli.storage.saved_chats` relies on the key order."""
    header = drop_none_values(
        format=DIALOGUE_FORMAT_VERSION, id=dialogue.id, opening=dialogue.opening
    )
    return {**header, **dialogue.extra, "turns": [serialize_turn(turn) for turn in dialogue.turns]}


def parse_turn(record: dict[str, Any], location: str) -> Turn:
    """Convert the decoded JSON `record` to a turn. Errors name `location`."""
    fields = validate_record(record, _TurnRecord, location)
    act = None
    if fields.act:
        act = DialogueAct(fields.act.intent, fields.act.row, fields.act.columns)
    initial_state = None
    if fields.start:
        belief_state = parse_state(fields.start.state) or State()
        initial_state = InitialState(belief_state, fields.start.domain)
    return Turn(
        user=fields.user,
        system=fields.system,
        state=parse_state(fields.state),
        predicted=parse_state(fields.predicted),
        domain=fields.domain,
        act=act,
        template=fields.template,
        extra=get_unknown_fields(record, _TurnRecord),
        today=fields.today,
        start=initial_state,
        previous=parse_state(fields.previous),
    )


def serialize_turn(turn: Turn) -> dict[str, Any]:
    """Convert `turn` to JSON values, omitting the fields that are None."""
    record = drop_none_values(
        user=turn.user,
        state=serialize_state(turn.state),
        predicted=serialize_state(turn.predicted),
        system=turn.system,
        domain=turn.domain,
        act=_serialize_act(turn.act) if turn.act else None,
        template=turn.template,
        today=turn.today.isoformat() if turn.today else None,
        start=_serialize_initial_state(turn.start) if turn.start else None,
        previous=serialize_state(turn.previous),
    )
    record.update(turn.extra)
    return record


def parse_state(domains: Mapping[str, Mapping[str, JsonSlotValue]] | None) -> State | None:
    """Convert the nested JSON object `domains` to a state. None stays None."""
    if domains is None:
        return None
    values: dict[SlotKey, str | None] = {}
    for domain, slots in domains.items():
        for slot, value in slots.items():
            values[domain, slot] = value if isinstance(value, str) else _convert_to_text(value)
    return State(values)


def serialize_state(state: State | None) -> dict[str, dict[str, str]] | None:
    """Convert `state` to a nested JSON object. None stays None."""
    return None if state is None else state.nested()


def drop_none_values(**fields: Any) -> dict[str, Any]:
    """Return the `fields` that are not None, in order."""
    return {name: value for name, value in fields.items() if value is not None}


def _serialize_act(act: DialogueAct) -> dict[str, Any]:
    return drop_none_values(intent=act.intent, row=act.ordinal, columns=act.requested_slots or None)


def _serialize_initial_state(initial_state: InitialState) -> dict[str, Any]:
    state = initial_state.belief_state.nested()
    return drop_none_values(state=state, domain=initial_state.active_domain)


def _convert_to_text(value: JsonSlotValue) -> str | None:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return OneOf(tuple(value)).serialize()
    return None if value is None else str(value)
