"""Limits on JSON text, checked before it is decoded."""

import re
from array import array
from collections.abc import Buffer
from itertools import accumulate

from tod_cli.core.errors import TodError

MAX_DEPTH = 900
MAX_DECODED_BYTES = 1_000_000_000  # above this, MAX_EXPANSION applies
MAX_EXPANSION = 25  # bytes of memory for each byte of JSON; MultiWOZ takes 6

_OBJECT_BYTES = 200
_ARRAY_BYTES = 90
_ITEM_BYTES = 60
_MIN_CHECKED_LENGTH = MAX_DECODED_BYTES // _OBJECT_BYTES
_ESCAPE = re.compile(rb'\\[\\"]')
_STRING = re.compile(rb'"[^"]*"')
_NON_STRUCTURAL = bytes(set(range(256)) - set(b'[]{},"'))
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # +1 and -1 as signed bytes


def check_json_limits(text: str, location: object) -> None:
    """Raise `TodError` if `text` has too many values, and `RecursionError` if it is too deep."""
    if len(text) < _MIN_CHECKED_LENGTH and text.count("[") + text.count("{") <= MAX_DEPTH:
        return
    structure = _extract_structure(text.encode(errors="replace"))
    _check_expansion(structure, len(text), location)
    # Removing adjacent quotes first leaves the regular expression only strings with brackets.
    brackets = _STRING.sub(b"", structure.translate(None, b",").replace(b'""', b""))
    depth_changes = array("b", brackets.translate(_DEPTH_CHANGES, b'"'))
    if max(accumulate(depth_changes), default=0) > MAX_DEPTH + 1:  # the outermost is level 0
        raise RecursionError


def check_json_size(data: Buffer, location: object) -> None:
    """Raise if the JSON `data` has too many values. Data under 5 MB is not scanned."""
    length = memoryview(data).nbytes
    if length >= _MIN_CHECKED_LENGTH:
        _check_expansion(_extract_structure(bytes(data)), length, location)


def _extract_structure(data: bytes) -> bytes:
    """Return the brackets, commas and unescaped quotes of `data`."""
    return _ESCAPE.sub(b"", data).translate(None, _NON_STRUCTURAL)


def _check_expansion(structure: bytes, length: int, location: object) -> None:
    decoded_bytes = _OBJECT_BYTES * structure.count(b"{")
    decoded_bytes += _ARRAY_BYTES * structure.count(b"[")
    decoded_bytes += _ITEM_BYTES * structure.count(b",")
    if decoded_bytes > max(MAX_DECODED_BYTES, MAX_EXPANSION * length):
        raise TodError(
            f"{location} holds millions of nearly empty JSON values, which would take about "
            f"{decoded_bytes / 1e9:.0f} GB of memory. Check that it is the right file."
        )
