"""Writing `schema.toml`."""

from collections.abc import Mapping, MutableMapping
from functools import cache
from typing import Any

import msgspec

from tod_cli.core.schema import SCHEMA_FORMAT_VERSION, Schema

type KeyPath = tuple[str, ...]


def format_schema(schema: Schema, comment: str) -> str:
    """Serialize the non-default values of `schema` as TOML, below `comment`."""
    import tomlkit

    document = tomlkit.document()
    for line in comment.splitlines():
        document.add(tomlkit.comment(line))
    _add_items(document, {"format": SCHEMA_FORMAT_VERSION} | _convert_to_builtins(schema), ())
    return document.as_string()


def _convert_to_builtins(value: Any) -> Any:
    """Convert `value` to dicts and lists, omitting defaults and the names that are keys."""
    if isinstance(value, msgspec.Struct):
        values = {}
        for field in _get_fields(type(value)):
            item = getattr(value, field.name)
            if field.name != "name" and item not in (field.default, {}):
                values[field.encode_name] = _convert_to_builtins(item)
        return values
    if isinstance(value, dict):
        return {str(key): _convert_to_builtins(item) for key, item in value.items()}
    return list(value) if isinstance(value, tuple) else value


@cache
def _get_fields(struct_type: type[msgspec.Struct]) -> tuple[msgspec.structs.FieldInfo, ...]:
    return msgspec.structs.fields(struct_type)


def _add_items(
    table: MutableMapping[str, Any], values: Mapping[str, Any], key_path: KeyPath
) -> None:
    """Add `values` to the TOML `table` at `key_path`."""
    # Sections come last, because TOML assigns a later key to the section above it.
    for key in sorted(values, key=lambda key: _is_section((*key_path, key))):
        table[key] = _create_item(values[key], (*key_path, key))


def _is_section(key_path: KeyPath) -> bool:
    """Return whether `key_path` is written as a [section]: a domain, or a domain's slots."""
    return key_path[0] == "domains" and key_path[2:] in ((), ("slots",))


def _create_item(value: Any, key_path: KeyPath) -> Any:
    import tomlkit

    if not isinstance(value, dict):
        return value
    if _is_section(key_path):
        section = tomlkit.table(is_super_table=len(key_path) == 1)
        _add_items(section, value, key_path)
        return section
    table = tomlkit.inline_table()
    _add_items(table, value, key_path)
    # tomlkit writes {a = 1}; the manual and existing schemas have { a = 1 }.
    if value:
        _, first_item = table.value.body[0]
        first_item.trivia.indent = " "
        table.add(tomlkit.ws(" "))
    return table
