"""Rasa tracker dumps: a `sender_id` with its `events`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from tod_cli.core.dialogue import Dialogue
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.data.json_io import get_lowercase_fields
from tod_cli.data.logs.assembly import LogAssembler
from tod_cli.data.logs.message import Message, Role
from tod_cli.data.record_validation import get_unknown_fields, validate_record

_SPEECH_EVENTS = ("user", "bot", "agent")
_SESSION_EVENTS = ("sessionstarted", "restart")


class _TrackerRecord(msgspec.Struct):
    events: list[dict[str, Any]]
    sender_id: str | int | None = None


def is_tracker(fields: dict[str, Any]) -> bool:
    """Return whether a record with these lower-case `fields` is a tracker."""
    return (
        "event" in get_lowercase_fields(fields.get("events"))
        or {"events", "sender_id"} <= fields.keys()
    )


def parse_tracker(
    record: dict[str, Any], assembler: LogAssembler, location: str, default_id: str
) -> Iterator[Dialogue]:
    """Yield a dialogue for each session of the tracker `record`."""
    tracker = validate_record(record, _TrackerRecord, location)
    sessions: list[list[Message]] = [[]]
    has_user_message = False
    for number, event in enumerate(tracker.events, start=1):
        event_location = f"{location}, event {number}"
        event = get_lowercase_fields(event)
        event_type = normalize_alphanumeric(str(event.get("event")))
        if event_type in _SPEECH_EVENTS:
            has_user_message = has_user_message or event_type == "user"
            columns = assembler.find_columns(tuple(event))
            columns = replace(columns, speakers=("event",), text="text", dialogue=None)
            sessions[-1].append(assembler.create_message(event, columns, event_location))
            continue
        if event_type in _SESSION_EVENTS and has_user_message:
            sessions.append([])
            has_user_message = False
        sessions[-1].append(Message(event_location, "", "", event, role=Role.NON_UTTERANCE))
    if len(sessions) > 1 and not has_user_message:
        trailing_events = sessions.pop()
        sessions[-1] += trailing_events
    sender_id = default_id if tracker.sender_id is None else str(tracker.sender_id)
    for number, messages in enumerate(sessions, start=1):
        dialogue_id = sender_id if number == 1 else f"{sender_id}-{number}"
        yield assembler.build_dialogue(
            dialogue_id, messages, get_unknown_fields(record, _TrackerRecord)
        )
