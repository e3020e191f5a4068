"""Recognition of the dialogues that `chat --save` wrote, which no other command may overwrite.

An export of a saved chat has the same keys and values as the original, so the key order tells them
apart: `chat --save` writes `format` first, in every release, and a copy has `id` first.
"""

import mmap
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

type Record = dict[str, Any]

_CHAT_ID = re.compile(r"chat-\d{8}-\d{6}-[0-9a-f]+")
_CHAT_MARKERS = (b'"chat-', b'"predicted"')  # a file with neither needs no parsing


def mark_as_saved_chat(record: Record) -> Record:
    """Return the dialogue `record` in the key order that protects it from being overwritten."""
    return {"format": record.get("format", 1), **record}


def mark_as_copy(record: Record) -> Record:
    """Return the dialogue `record` in a key order that `has_saved_chat` does not match."""
    return {"id": record["id"], **record} if _is_saved_chat(record) else record


def has_saved_chat(path: Path) -> bool:
    """Return whether any dialogue in the file `path` was written by `chat --save`."""
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if all(data.find(marker) < 0 for marker in _CHAT_MARKERS):
            return False
    return any(map(_is_saved_chat, _read_records(path)))


def _is_saved_chat(record: Any) -> bool:
    if not isinstance(record, dict) or next(iter(record), None) != "format":
        return False
    turns = record.get("turns")
    if not isinstance(turns, list):
        return False
    if _CHAT_ID.fullmatch(str(record.get("id"))):
        return True
    # `chat --continue` adds its turns to a dialogue with any id.
    return any(isinstance(turn, dict) and {"predicted", "today"} <= turn.keys() for turn in turns)


def _read_records(path: Path) -> Iterator[Any]:
    """Yield the records of the JSON or JSONL file `path`, skipping those that do not parse."""
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        documents = [msgspec.json.decode(data, type=msgspec.Raw)]
    except ValueError, msgspec.DecodeError, RecursionError:
        documents = list(map(msgspec.Raw, data.splitlines()))
    for document in documents:
        with suppress(ValueError, msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(document)
            yield from value if isinstance(value, list) else [value]
