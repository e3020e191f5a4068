"""Chat logs in JSON: OpenAI, Anthropic, Gemini, LangChain, ShareGPT, Label Studio and pairs."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.data.archive import CorpusFile
from tod_cli.data.json_io import is_pair, read_lines
from tod_cli.data.log_options import LogOptions
from tod_cli.data.logs.assembly import LogAssembler
from tod_cli.data.logs.columns import LogColumns, check_column_options, find_columns
from tod_cli.data.logs.grouping import group_by_id
from tod_cli.data.logs.message import Message, Role
from tod_cli.data.logs.speakers import classify_speaker, get_explicit_role
from tod_cli.data.logs.timestamps import TimestampParser

# Where a record has several lists of messages, the first of these is its dialogue.
_MESSAGE_LIST_KEYS = ("messages", "conversations", "contents", "input", "original")
_PROBED_ITEM_COUNT = 5
_PROMPT_SPEAKER_KEYS = {"role", "from", "type"}  # under these, "system" is a prompt
_NON_TEXT_KEYS = {"tool_calls", "function_call", "audio", "attachments"}
_TIMESTAMP_FIELD = re.compile(
    r'(?:time|stamp|date|_at|At|created|sent|ts)"\s*:\s*"([^"]{6,40})"', re.IGNORECASE
)


def create_assembler(file: CorpusFile, options: LogOptions) -> LogAssembler:
    """Create the assembler for the JSON `file`, whose timestamps determine the date order."""

    def read_timestamps() -> Iterator[str]:
        for line in read_lines(file):
            yield from _TIMESTAMP_FIELD.findall(line.replace("\\/", "/"))

    return LogAssembler(options, TimestampParser(options.date_order, read_timestamps))


def is_message(value: Any, options: LogOptions) -> bool:
    """Return whether `value` is one message: a speaker with a text."""
    if not isinstance(value, dict):
        return is_pair(value)
    columns = _find_message_columns(_unwrap_message(value), options)
    return columns.is_complete or "parts" in value


def has_messages(items: list[Any], options: LogOptions) -> bool:
    """Return whether one of the first few `items` is a message."""
    return any(is_message(item, options) for item in items[:_PROBED_ITEM_COUNT])


def find_message_list(record: dict[str, Any], options: LogOptions) -> str | None:
    """Return the key of `record` that holds its messages, if it has one."""
    keys = {key.lower(): key for key in record}
    preferred_keys = [keys[name] for name in _MESSAGE_LIST_KEYS if name in keys]
    for key in [*preferred_keys, *record]:
        value = record[key]
        if not isinstance(value, list):
            continue
        if value and is_pair(value[0]) and not _has_role(value, options):
            continue
        if key.lower() == "messages" or has_messages(value, options):
            return key
    return None


def _has_role(pairs: list[Any], options: LogOptions) -> bool:
    """Return whether `pairs` are speakers with texts, and not some other pairs of strings."""
    speakers = [pair[0] for pair in pairs if is_pair(pair)]
    return any(classify_speaker(name) or get_explicit_role(name, options) for name in speakers)


def normalize_record(record: dict[str, Any]) -> dict[str, Any]:
    """Lift the `data` of a Label Studio task, and expand a Responses `input` that is a string."""
    data_key = next((key for key in record if key.lower() == "data"), "")
    task_data = record.get(data_key)
    if isinstance(task_data, dict) and record.keys() & task_data.keys() <= {"id"}:
        task_fields = {key: value for key, value in record.items() if key != data_key}
        if "id" in task_fields and "id" in task_data:
            task_fields["task_id"] = task_fields.pop("id")
        return {**task_fields, **task_data}
    if isinstance(record.get("input"), str) and isinstance(record.get("output"), list):
        return record | {"input": [{"role": "user", "content": record["input"]}]}
    return record


def parse_message_log(
    record: dict[str, Any], key: str, assembler: LogAssembler, location: str, default_id: str
) -> Iterator[Dialogue]:
    """Yield the dialogue whose messages are at `key` of `record`, or several if they have ids."""
    metadata = {name: value for name, value in record.items() if name != key}
    items = [*record[key], *_pop_response(metadata, assembler.options)]
    messages = list(_parse_items(_locate_items(items, location), assembler))
    columns = assembler.find_columns(tuple(metadata))
    dialogue_id = _pop_dialogue_id(metadata, columns, assembler.options)
    start = assembler.timestamps.search(columns.get_timestamp(metadata), location)
    first_id = next((message.dialogue_id for message in messages if message.dialogue_id), None)
    groups = group_by_id(messages, first_id) if first_id else {}
    if len(groups) < 2:
        groups = {dialogue_id or first_id or default_id: messages}
    for group_id, group in groups.items():
        yield assembler.build_dialogue(group_id, group, metadata, start.day if start else None)


def parse_message_array(
    items: list[Any], assembler: LogAssembler, location: str, default_id: str
) -> Iterator[Dialogue]:
    """Yield the dialogues of a bare array of messages."""
    return parse_flat_messages(_locate_items(items, location), assembler, location, default_id)


def parse_flat_messages(
    items: Iterable[tuple[str, Any]], assembler: LogAssembler, location: str, default_id: str
) -> Iterator[Dialogue]:
    """Yield the dialogues of `items`, which are messages with their locations."""
    messages = list(_parse_items(items, assembler))
    keys: dict[str, Any] = {}
    for message in messages:
        keys.update(message.record)
    check_column_options(list(keys), assembler.options, location)
    return assembler.split_dialogues(messages, default_id, location)


def _locate_items(items: list[Any], location: str) -> Iterator[tuple[str, Any]]:
    for number, item in enumerate(items, start=1):
        yield f"{location}, message {number}", item


def _parse_items(items: Iterable[tuple[str, Any]], assembler: LogAssembler) -> Iterator[Message]:
    for location, item in items:
        if isinstance(item, dict):
            yield _parse_item(_unwrap_message(item), assembler, location)
        elif is_pair(item):
            yield _parse_item({"speaker": item[0], "text": item[1]}, assembler, location)
        else:
            raise TodError(
                f'{location} is not a message. Write it like {{"role": "user", "content": "..."}}.'
            )


def _unwrap_message(item: dict[str, Any]) -> dict[str, Any]:
    """Return `item` with the fields of its `data` at the top level, if LangChain serialized it."""
    fields = item.get("data")
    if "type" not in item or "content" in item:
        return item
    if not (isinstance(fields, dict) and "content" in fields):
        return item
    return fields | {key: value for key, value in item.items() if key != "data"}


def _parse_item(item: dict[str, Any], assembler: LogAssembler, location: str) -> Message:
    columns = assembler.find_columns(tuple(item))
    if not columns.speakers:
        columns = _find_message_columns(item, assembler.options)
    if not columns.speakers and "parts" in item:  # Gemini's role defaults to the user
        return _parse_item({"role": "user", **item}, assembler, location)
    if not columns.speakers and any(key.lower() == "type" for key in item):
        return Message(location, "", "", item, role=Role.NON_UTTERANCE)  # a Responses tool item
    message = assembler.create_message(item, columns, location)
    if classify_speaker(message.speaker) is Role.NON_UTTERANCE:
        message.dialogue_id = None  # a tool's `call_id` is no dialogue id
    elif (
        message.speaker.lower() == "system" and columns.speakers[0].lower() in _PROMPT_SPEAKER_KEYS
    ):
        message.role = Role.NON_UTTERANCE
    elif not message.text and isinstance(item.get("refusal"), str):
        message.text = message.metadata.pop("refusal", "")
        message.role = None if message.text else Role.NON_UTTERANCE
    elif not columns.text and _NON_TEXT_KEYS.isdisjoint(item) and len(item) > 1:
        raise TodError(f"{location} has no text. Name the key that holds it with --text-column.")
    return message


def _find_message_columns(item: dict[str, Any], options: LogOptions) -> LogColumns:
    columns = find_columns(list(item), options)
    item_type = item.get("type")
    if not columns.speakers and isinstance(item_type, str) and classify_speaker(item_type):
        return replace(columns, speakers=("type",))  # LangChain's "human" and "ai"
    return columns


def _pop_response(metadata: dict[str, Any], options: LogOptions) -> list[Any]:
    """Remove and return the API response that was logged beside a request's messages."""
    if isinstance(metadata.get("output"), list):
        if all(isinstance(item, dict) and "type" in item for item in metadata["output"]):
            return list(metadata.pop("output"))
        return []
    for list_key, message_key in (("choices", "message"), ("candidates", "content")):
        match metadata.get(list_key):
            case [dict() as first, *_] if is_message(first.get(message_key), options):
                return [first[message_key]]
    return []


def _pop_dialogue_id(
    metadata: dict[str, Any], columns: LogColumns, options: LogOptions
) -> str | None:
    keys = [key for key in metadata if key.lower() == "id"]
    if columns.dialogue:
        keys.insert(0 if options.dialogue_column else len(keys), columns.dialogue)
    for key in keys:
        if isinstance(metadata[key], str | int):
            return str(metadata.pop(key) if key.lower() == "id" else metadata[key])
    return None
