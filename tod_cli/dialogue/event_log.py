"""A conversation as an append-only log of events. Undo appends one; resuming replays them."""

import logging
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.core.errors import TodError, check_format_version
from tod_cli.dialogue.dialogue_state import DialogueState
from tod_cli.kb.booking_store import Booking
from tod_cli.kb.permissions import restrict_directory
from tod_cli.storage.atomic_write import append_at_offset, release_lock
from tod_cli.storage.paths import get_data_directory
from tod_cli.storage.permissions import (
    PRIVATE_FILE_MODE,
    ensure_private_directory,
    ensure_private_file,
)

EVENT_LOG_FORMAT_VERSION = 2
EVENT_LOG_DIRECTORY_NAME = "chats"

_CONVERSATION_ID_PATTERN = re.compile(r"chat-\d{8}-\d{6}-[0-9a-f]{6}")

type TurnRecord = dict[str, Any]  # a turn as a dialogue file stores it

logger = logging.getLogger(__name__)


class TurnEvent(msgspec.Struct, frozen=True, tag="step", omit_defaults=True):
    """A turn, or a correction if `turn` is None, with the `dialogue_state` that it led to.

    `booking_before` and `booking_after` are the two versions of a booking that it changed.
    """

    dialogue_state: DialogueState = msgspec.field(name="memory")
    turn: TurnRecord | None = None
    booking_before: Booking | None = msgspec.field(default=None, name="before")
    booking_after: Booking | None = msgspec.field(default=None, name="after")


class UndoEvent(msgspec.Struct, tag="undo"):
    """The removal of the last `TurnEvent` that is still in effect."""


class EventLogHeader(msgspec.Struct, tag="header"):
    """The first line of a log. A log of format 1 gets a second one when a project resumes it.

    Format 1 has no `project_id`, and no `domain_directory` in which the conversation began.
    """

    format_version: int = msgspec.field(name="format")
    project_id: str | None = msgspec.field(default=None, name="project")
    domain_directory: str | None = msgspec.field(default=None, name="directory")


_ENCODER = msgspec.json.Encoder(enc_hook=State.nested)
_DECODER = msgspec.json.Decoder(
    TurnEvent | UndoEvent | EventLogHeader, dec_hook=lambda _, nested: State.from_nested(nested)
)


class EventLog:
    """An in-memory event log. It gets a new id unless `conversation_id` is a valid one."""

    def __init__(self, conversation_id: str | None = None) -> None:
        if conversation_id is None or not _CONVERSATION_ID_PATTERN.fullmatch(conversation_id):
            conversation_id = f"chat-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        self.id = conversation_id
        self.events: list[TurnEvent] = []
        self.turns: list[TurnRecord] = []

    def append(self, event: TurnEvent) -> None:
        """Add `event` to `events`, and its turn, if it has one, to `turns`."""
        self.events.append(event)
        if event.turn:
            self.turns.append(event.turn)

    def undo(self) -> None:
        """Remove the last event, if there is one."""
        if not self.events:
            return
        event = self.events.pop()
        if event.turn:
            self.turns.pop()

    def start_next(self) -> EventLog:
        """Return the empty log of a new conversation, stored as this one is."""
        return EventLog()

    def close(self) -> None:
        """Release the conversation. An in-memory log holds no lock."""


class PersistentEventLog(EventLog):
    """An event log in a locked JSONL file, which is created with the first event.

    It resumes `conversation_id` if that is stored, and else starts in the project of `header`.
    """

    def __init__(self, header: EventLogHeader, conversation_id: str | None = None) -> None:
        super().__init__(conversation_id)
        self._header = header
        self._has_header = False
        self._path = _get_log_path(self.id)
        self._lock = FileLock(
            self._path.with_suffix(".lock"), timeout=0, thread_local=False, mode=PRIVATE_FILE_MODE
        )
        try:
            self._lock.acquire()
        except Timeout as error:
            raise TodError(
                f"Conversation {self.id} is open in another chat. Close that, or omit --continue."
            ) from error
        self._end_offset = self._load_events() if self._path.exists() else 0
        logger.info("Opened the event log %s with %d events", self._path, len(self.events))

    def append(self, event: TurnEvent) -> None:
        """Write `event` to the file, then apply it."""
        self._write_event(event)
        super().append(event)

    def undo(self) -> None:
        """Write an `UndoEvent` to the file, then apply it."""
        self._write_event(UndoEvent())
        super().undo()

    def start_next(self) -> PersistentEventLog:
        """Return the empty log of a new conversation in the same project."""
        return PersistentEventLog(self._header)

    def close(self) -> None:
        """Release the lock, so that another chat can resume the conversation."""
        release_lock(self._lock)

    def _write_event(self, event: TurnEvent | UndoEvent) -> None:
        """Append `event` to the file, after the header if that is still missing."""
        ensure_private_file(self._path)
        records = [event] if self._has_header else [self._header, event]
        encoded_lines = _ENCODER.encode_lines(records)
        self._end_offset = append_at_offset(self._path, self._end_offset, encoded_lines)
        self._has_header = True

    def _load_events(self) -> int:
        """Apply the file's events, and return the byte offset after its last complete line."""
        content = self._path.read_bytes()
        *lines, incomplete_line = content.split(b"\n")
        for line_number, line in enumerate(lines, start=1):
            try:
                record = _DECODER.decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise TodError(
                    f"{self._path}, line {line_number}: {error}. "
                    "Omit --continue to start a new conversation."
                ) from error
            if isinstance(record, TurnEvent):
                super().append(record)
            elif isinstance(record, UndoEvent):
                super().undo()
            else:
                check_format_version(self._path, record.format_version, EVENT_LOG_FORMAT_VERSION)
                self._has_header = record.project_id is not None
        return len(content) - len(incomplete_line)


def list_conversation_ids() -> list[str]:
    """Return the ids of the stored conversations, most recently modified first."""
    all_paths = _ensure_log_directory().glob("*.jsonl")
    paths = [path for path in all_paths if _CONVERSATION_ID_PATTERN.fullmatch(path.stem)]
    paths.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
    return [path.stem for path in paths]


def read_header(conversation_id: str) -> EventLogHeader | None:
    """Return the header that names the project of `conversation_id`, if it has one."""
    for record in _scan_records(conversation_id):
        if isinstance(record, EventLogHeader) and record.project_id:
            return record
    return None


def read_state_keys(conversation_id: str) -> set[SlotKey]:
    """Return the (domain, slot) pairs in the last stored state of `conversation_id`."""
    records = _scan_records(conversation_id)
    events = [record for record in records if isinstance(record, TurnEvent)]
    return set(events[-1].dialogue_state.belief_state) if events else set()


def restrict_event_logs() -> None:
    """Make the stored conversations private, if an earlier release left them readable."""
    restrict_directory(get_data_directory() / EVENT_LOG_DIRECTORY_NAME)


def _scan_records(conversation_id: str) -> Iterator[TurnEvent | UndoEvent | EventLogHeader]:
    """Yield the records of `conversation_id` up to any corrupt line, which resuming reports."""
    if not _CONVERSATION_ID_PATTERN.fullmatch(conversation_id):
        return
    path = _get_log_path(conversation_id)
    with (
        suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError),
        path.open("rb") as file,
    ):
        yield from map(_DECODER.decode, file)


def _get_log_path(conversation_id: str) -> Path:
    """Return the path of the event log of `conversation_id`."""
    return _ensure_log_directory() / f"{conversation_id}.jsonl"


def _ensure_log_directory() -> Path:
    """Return the private directory of the event logs, creating it if necessary."""
    restrict_event_logs()
    directory = get_data_directory() / EVENT_LOG_DIRECTORY_NAME
    ensure_private_directory(directory)
    return directory
