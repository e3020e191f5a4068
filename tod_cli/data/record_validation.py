"""Validation of decoded JSON against a record type, ignoring the letter case of its keys."""

from functools import cache
from typing import Any, get_args, get_origin

import msgspec

from tod_cli.core.errors import TodError
from tod_cli.storage.paths import get_manual_path

type RecordType = type[msgspec.Struct]


def validate_record[RecordT: msgspec.Struct](
    record: Any, record_type: type[RecordT], location: str
) -> RecordT:
    """Convert `record` to `record_type`, or raise a `TodError` that names `location`."""
    try:
        return msgspec.convert(lowercase_known_keys(record, record_type), record_type)
    except msgspec.ValidationError as error:
        raise TodError(
            f"{location}: {error}. See {get_manual_path('formats')} for what belongs there."
        ) from error


def lowercase_known_keys(value: Any, record_type: RecordType) -> Any:
    """Return `value` with the keys of `record_type` in lower case, at every depth."""
    if isinstance(value, list):
        return [lowercase_known_keys(item, record_type) for item in value]
    if not isinstance(value, dict):
        return value
    nested_types = _get_nested_types(record_type)
    record = {}
    for key, item in value.items():
        if key not in nested_types and key.lower() in nested_types:
            key = key.lower()
        nested_type = nested_types.get(key)
        record[key] = lowercase_known_keys(item, nested_type) if nested_type else item
    return record


def get_unknown_fields(record: dict[str, Any], record_type: RecordType) -> dict[str, Any]:
    """Return the items of `record` that `record_type` does not declare."""
    known_keys = _get_nested_types(record_type)
    return {key: item for key, item in record.items() if key.lower() not in known_keys}


@cache
def _get_nested_types(record_type: RecordType) -> dict[str, RecordType | None]:
    """Map each JSON key of `record_type` to the record type that it holds, if any."""
    fields = msgspec.structs.fields(record_type)
    return {field.encode_name: _find_record_type(field.type) for field in fields}


def _find_record_type(annotation: Any) -> RecordType | None:
    """Return `Record` for the `annotation` `Record`, `list[Record]` or `Record | None`."""
    if isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        return annotation
    if get_origin(annotation) is dict:
        return None
    return next(filter(None, map(_find_record_type, get_args(annotation))), None)
