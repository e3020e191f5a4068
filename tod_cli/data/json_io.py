"""Reading and writing JSON: one value a line, one value a file, or concatenated values."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jsonlines
import msgspec

from tod_cli.core.errors import NESTING_ERROR_MESSAGE, TodError
from tod_cli.data.archive import MAX_BYTES, CorpusFile
from tod_cli.data.json_limits import check_json_limits
from tod_cli.storage.atomic_write import write_atomically

_BLANK_LINE = object()
_SPEAKER_KEYS = {"role", "from", "speaker"}
_NON_WHITESPACE_PATTERN = re.compile(r"\S")
_REMEDY = "Fix it there, or copy the file again if it was cut short."


def detect_encoding(file: CorpusFile) -> str:
    """Return the codec that was given for `file`, else the one that the JSON standard implies."""
    return file.encoding or json.detect_encoding(file.read_prefix(4))


def read_lines(file: CorpusFile) -> Iterator[str]:
    """Yield the lines of the JSON `file`."""
    with file.open() as binary_stream:
        text_stream = io.TextIOWrapper(binary_stream, detect_encoding(file))
        yield from iter(lambda: text_stream.readline(MAX_BYTES), "")


def read_values(file: CorpusFile) -> Iterator[tuple[str, Any]]:
    """Yield the location and value of each top-level value of `file`. JSONL is streamed."""
    location = file_name = str(file)
    value_count = 0

    def decode_line(line: str | bytes) -> Any:
        return _BLANK_LINE if line.isspace() else _decode_json(str(line), file_name)

    try:
        try:
            values = jsonlines.Reader(read_lines(file), loads=decode_line).iter(allow_none=True)
            location = f"{file_name}, line 1"
            for line_number, value in enumerate(values, start=1):
                if value is not _BLANK_LINE:
                    value_count += 1
                    yield location, value
                location = f"{file_name}, line {line_number + 1}"
            return
        except jsonlines.InvalidLineError as error:
            if value_count:
                raise TodError(f"{location}: {error.__cause__}. {_REMEDY}") from error
        text = file.read().decode(detect_encoding(file)).removeprefix("\ufeff")
        yield from _decode_multiline_values(file, text)
    except UnicodeError as error:
        raise TodError(
            f"{file} is not {file.encoding or 'UTF-8'} text. "
            "Save it as UTF-8, or name its codec with --encoding."
        ) from error
    except RecursionError as error:
        raise TodError(f"{location} {NESTING_ERROR_MESSAGE}") from error
    except MemoryError as error:
        raise TodError(f"{file} does not fit in memory. Save it as JSONL, or split it.") from error


def read_value(file: CorpusFile) -> Any:
    """Return the first top-level value of `file`, or None if it is empty."""
    return next((value for _, value in read_values(file)), None)


def read_records(file: CorpusFile) -> Iterator[tuple[str, Any]]:
    """Yield the location and JSON of each dialogue of `file`. A message list is one record."""
    for location, value in read_values(file):
        if not isinstance(value, list) or is_pair(value) or _is_message_list(value):
            yield location, value
            continue
        for number, record in enumerate(value, start=1):
            yield f"{file}, dialogue {number}", record


def is_pair(value: Any) -> bool:
    """Return whether `value` is a `[speaker, text]` pair."""
    if not isinstance(value, list) or len(value) != 2:
        return False
    return all(isinstance(item, str) for item in value)


def _is_message_list(values: list[Any]) -> bool:
    fields = get_lowercase_fields(values)
    payload = get_lowercase_fields(fields.get("data"))
    is_langchain_message = "type" in fields and ("content" in fields or "content" in payload)
    if _SPEAKER_KEYS.isdisjoint(fields) and not is_langchain_message:
        return bool(values) and is_pair(values[0])
    return fields.keys().isdisjoint(("turns", "messages", "conversations"))


def write_records(path: Path, records: Iterable[Any]) -> None:
    """Write `records` to `path` atomically: as indented JSON if it ends in `.json`, else JSONL."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        if path.suffix.lower() == ".json":
            all_records = list(records)
            file.write(encode_indented(all_records[0] if len(all_records) == 1 else all_records))
        else:
            jsonlines.Writer(file, dumps=msgspec.json.encode).write_all(records)


def encode_indented(value: Any) -> bytes:
    """Encode `value` as indented JSON with a final newline."""
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def get_lowercase_fields(value: Any) -> dict[str, Any]:
    """Return the JSON object `value`, or the first of a list of them, with lower-case keys."""
    record = value[0] if isinstance(value, list) and value else value
    if not isinstance(record, dict):
        return {}
    return {key.lower(): item for key, item in record.items()}


def _decode_json(text: str, location: str) -> Any:
    """Decode `text`. NaN and Infinity, which Python and pandas write, become null."""
    check_json_limits(text, location)
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        if "NaN" not in text and "Infinity" not in text:
            raise
    value = json.loads(text, parse_constant=lambda _: None)
    return msgspec.json.decode(json.dumps(value))  # rejects lone surrogates, which `json` accepts


def _decode_multiline_values(file: CorpusFile, text: str) -> Iterator[tuple[str, Any]]:
    """Yield the location and value of each top-level value in `text`, the content of `file`."""
    try:
        value = _decode_json(text, str(file))
    except ValueError:
        pass  # the slower parser finds where each value ends, and the line of a syntax error
    else:
        yield str(file), value
        return
    start = 0
    end = 0
    line_number = 1
    while match := _NON_WHITESPACE_PATTERN.search(text, end):
        line_number += text.count("\n", start, match.start())
        start = match.start()
        try:
            _, end = json.JSONDecoder().raw_decode(text, start)
            value = _decode_json(text[start:end], str(file))
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            raise TodError(
                f"{file}, line {error.lineno}, column {error.colno}: {cause}. {_REMEDY}"
            ) from error
        except (msgspec.DecodeError, ValueError) as error:
            raise TodError(f"{file}, from line {line_number}: {error}. {_REMEDY}") from error
        yield f"{file}, line {line_number}", value
