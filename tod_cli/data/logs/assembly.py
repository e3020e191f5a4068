"""Conversion of a log's records to messages, and of its messages to dialogues."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import lru_cache, partial
from typing import Any

from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.data.formats.turn_pairing import METADATA_KEYS, Utterance, pair_utterances
from tod_cli.data.log_options import LogOptions
from tod_cli.data.logs import grouping
from tod_cli.data.logs.columns import NO_COLUMN, LogColumns, find_columns, get_speaker
from tod_cli.data.logs.content import split_content
from tod_cli.data.logs.message import Message, Role
from tod_cli.data.logs.ordering import measure_direction, sort_messages
from tod_cli.data.logs.speakers import classify_speaker, is_role_name, resolve_roles
from tod_cli.data.logs.timestamps import TimestampParser

_SCALAR_TYPES = (str, int, float)
_RESERVED_KEYS = ("format", "id", "opening", "turns")  # of a dialogue file's record


class LogAssembler:
    """The steps that every log format shares, for one file."""

    def __init__(self, options: LogOptions, timestamps: TimestampParser) -> None:
        """Read records with `options`, and parse their timestamps with `timestamps`."""
        self.options = options
        self.timestamps = timestamps
        # A file has few distinct layouts and speakers, so each is resolved once.
        self.find_columns = lru_cache(partial(find_columns, options=options))
        self._roles_by_speakers: dict[tuple[tuple[str, ...], bool], dict[str, Role | None]] = {}

    def create_message(
        self, record: Mapping[str, Any], columns: LogColumns, location: str
    ) -> Message:
        """Convert `record` to a message. Whatever is not its role or text becomes metadata."""
        speaker_column, speaker = self._select_speaker(record, columns)
        text_column = columns.text or ""
        text, other_blocks = split_content(record.get(text_column))
        consumed_columns = (text_column, columns.dialogue, is_role_name(speaker) and speaker_column)
        metadata = {}
        for name, value in record.items():
            if name not in consumed_columns and value is not None and value != "":
                metadata[name] = value
        if other_blocks:
            metadata[text_column] = other_blocks
        message = Message(location, speaker, text, record, metadata)
        if columns.timestamp:
            message.timestamp = self.timestamps.parse(columns.get_timestamp(record), location)
        if columns.sequence and str(record.get(columns.sequence)).isdecimal():
            message.sequence_number = float(record[columns.sequence])
        if columns.dialogue and isinstance(record.get(columns.dialogue), _SCALAR_TYPES):
            message.dialogue_id = str(record[columns.dialogue])
        if not text.strip():
            message.role = Role.NON_UTTERANCE
        return message

    def create_turn_message(
        self, row: Mapping[str, str], user_column: str, system_column: str, location: str
    ) -> Message:
        """Convert `row`, which holds both sides of a turn, to a message with its response."""
        cells = dict(row)
        user_text = cells.pop(user_column)
        system_text = cells.pop(system_column)
        cells["speaker"] = "user" if user_text else "bot"
        cells["text"] = user_text or system_text
        message = self.create_message(cells, self.find_columns(tuple(cells)), location)
        if user_text:
            message.response = system_text
        return message

    def split_dialogues(
        self, messages: list[Message], default_id: str, location: object
    ) -> Iterator[Dialogue]:
        """Yield the dialogues of a flat log, whose `messages` may be interleaved."""
        if messages and not any(message.text for message in messages):
            raise TodError(f"{location} has no text in any message. Check --text-column.")
        self._assign_roles(messages, is_flat_log=True)
        has_ids = any(message.dialogue_id for message in messages)
        if not has_ids and self.options.dialogue_column != NO_COLUMN:
            id_prefix = default_id.removesuffix("-1")
            grouping.infer_dialogue_ids(messages, id_prefix, self.options, location)
        groups = grouping.group_by_id(messages, default_id)
        file_direction = sum(map(measure_direction, groups.values()))
        for dialogue_id in reversed(groups) if file_direction < 0 else groups:
            ordered = sort_messages(groups[dialogue_id], file_direction)
            yield _pair_messages(dialogue_id, ordered, {}, None)

    def build_dialogue(
        self,
        dialogue_id: str,
        messages: list[Message],
        metadata: Mapping[str, Any],
        start_day: date | None = None,
    ) -> Dialogue:
        """Build one dialogue. `start_day` applies until one of `messages` has a timestamp."""
        self._assign_roles(messages, is_flat_log=False)
        return _pair_messages(dialogue_id, sort_messages(messages, 0), metadata, start_day)

    def _assign_roles(self, messages: Sequence[Message], *, is_flat_log: bool) -> None:
        unresolved = [message for message in messages if message.role is None]
        speakers = tuple(dict.fromkeys([message.speaker for message in unresolved]))
        cache_key = (speakers, is_flat_log)
        if cache_key not in self._roles_by_speakers:
            self._roles_by_speakers[cache_key] = resolve_roles(
                unresolved, self.options, is_flat_log=is_flat_log
            )
        roles = self._roles_by_speakers[cache_key]
        for message in unresolved:
            message.role = roles[message.speaker]

    def _select_speaker(self, record: Mapping[str, Any], columns: LogColumns) -> tuple[str, str]:
        """Return a speaker column and its value, preferring a role to a personal name."""
        if not columns.speakers:
            return "", ""
        options = self.options
        if len(columns.speakers) > 1 and not (options.user_speakers or options.system_speakers):
            for column in columns.speakers:
                speaker = get_speaker(record, column)
                if classify_speaker(speaker):
                    return column, speaker
        return columns.speakers[0], get_speaker(record, columns.speakers[0])


def _pair_messages(
    dialogue_id: str, messages: Sequence[Message], metadata: Mapping[str, Any], day: date | None
) -> Dialogue:
    extra = {_rename_reserved_key(key): value for key, value in metadata.items()}
    unspoken = []
    utterances = []
    opening_metadata = []
    has_user_message = False
    for message in messages:
        if message.timestamp and message.timestamp.day:
            day = message.timestamp.day
        if message.role is Role.NON_UTTERANCE:
            unspoken.append(message.record)
            continue
        is_user = message.role is Role.USER
        has_user_message = has_user_message or is_user
        if message.metadata and not has_user_message:
            opening_metadata.append(message.metadata)
        turn_extra = {METADATA_KEYS[is_user]: [message.metadata]} if message.metadata else {}
        today = day if is_user else None
        utterances.append(Utterance(is_user, message.text, extra=turn_extra, today=today))
        if message.response:
            utterances.append(Utterance(False, message.response))
    if opening_metadata:
        extra["opening_metadata"] = opening_metadata
    if unspoken:
        extra["unspoken"] = unspoken
    return pair_utterances(dialogue_id, utterances, extra)


def _rename_reserved_key(key: str) -> str:
    return f"source_{key}" if key.lower() in _RESERVED_KEYS else key
