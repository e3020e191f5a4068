"""Reading and validating `schema.toml`."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tod_cli.core.errors import TodError, check_format_version, format_suggestion
from tod_cli.core.schema import SCHEMA_FORMAT_VERSION, BookingRules, Domain, Schema, Slot
from tod_cli.core.system_act import (
    DEFAULT_TEMPLATES,
    ENTITY_ACT_TYPES,
    RESERVED_PLACEHOLDERS,
    SystemActType,
    get_allowed_placeholders,
    get_required_placeholders,
)
from tod_cli.core.templates import find_placeholders
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.storage.paths import get_manual_path

type TomlTable = dict[str, Any]


def read_schema(path: Path) -> tuple[Schema, str]:
    """Return the schema at `path`, and the text that it was parsed from."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return parse_schema(text), text
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise TodError(f"{path} is not valid TOML: {error}. Fix it and save as UTF-8.") from error
    except TodError as error:
        raise TodError(f"{path}: {error}") from error


def parse_schema(text: str) -> Schema:
    """Parse and validate the TOML `text`. A TodError gives the key path of the first problem."""
    document = tomllib.loads(text)
    format_version = document.get("format", SCHEMA_FORMAT_VERSION)
    if isinstance(format_version, str):
        raise TodError(f'format is the string "{format_version}". Write a number, with no quotes.')
    check_format_version("it", format_version, SCHEMA_FORMAT_VERSION)
    domains = {}
    for name, table in _get_named_tables(document, "domains").items():
        domains[name] = _parse_domain(name, table)
    replies = _parse_templates(document.get("replies", {}), "replies", columns=())
    return _convert_table(Schema, document | {"domains": domains, "replies": replies}, "top level")


def _parse_domain(name: str, table: TomlTable) -> Domain:
    key_path = f"domains.{name}"
    slots = _parse_slots(table, key_path)
    columns = [slot.name for slot in slots.values() if slot.role != "book" and not slot.column]
    _validate_bound_columns(slots, columns, key_path)
    fields = table | {"name": name, "slots": slots}
    template_columns = [table.get("key", "name"), *columns]
    fields["replies"] = _parse_templates(
        table.get("replies", {}), f"{key_path}.replies", template_columns
    )
    if "booking" in table:
        fields["booking"] = _parse_booking_rules(table["booking"], slots, f"{key_path}.booking")
    domain = _convert_table(Domain, fields, key_path)
    domain = replace(domain, filter=_normalize_filter(domain, f"{key_path}.filter"))
    if domain.table and Path(domain.table).name != domain.table:
        raise TodError(
            f'{key_path}: "{domain.table}" is not a file beside schema.toml. Move it there.'
        )
    _validate_slot_references(domain, key_path)
    return domain


def _parse_slots(domain_table: TomlTable, key_path: str) -> dict[str, Slot]:
    """Return the slots of `domain_table`, followed by those that `bounds` derives."""
    slots = {}
    for name, table in _get_named_tables(domain_table, "slots", f"{key_path}.").items():
        slot = _convert_table(Slot, table | {"name": name}, f"{key_path}.slots.{name}")
        if slot.phrase and "{}" not in slot.phrase:
            slot = replace(slot, phrase=f"{slot.phrase} {{}}")
        slots[name] = slot
    for slot in list(slots.values()):
        for bound_slot in _derive_bound_slots(slot, key_path):
            slots.setdefault(bound_slot.name, bound_slot)
    if reserved_names := sorted(RESERVED_PLACEHOLDERS & slots.keys()):
        name = reserved_names[0]
        raise TodError(f'{key_path}: "{name}" is reserved for replies. Name the slot "{name}_".')
    return slots


def _derive_bound_slots(slot: Slot, key_path: str) -> Iterator[Slot]:
    """Yield the slots min_NAME and max_NAME of `slot`, if it sets `bounds`."""
    if not slot.bounds:
        return
    if not slot.value_type.is_numeric or slot.role == "book":
        raise TodError(
            f"{key_path}.slots.{slot.name}: only a column of numbers or money has bounds."
        )
    labels = slot.words or [slot.label]
    for bound, adjective in (("min", "minimum"), ("max", "maximum")):
        yield replace(
            slot,
            name=f"{bound}_{slot.name.replace(' ', '_')}",
            words=tuple(f"{adjective} {label}" for label in labels),
            role="search",
            bound=bound,
            bounds=False,
            column=slot.name,
            required=False,
            question="",
            asks=(),
        )


def _validate_bound_columns(slots: Mapping[str, Slot], columns: list[str], key_path: str) -> None:
    """Check that each of `slots` that sets `column` bounds one of `columns`."""
    for slot in slots.values():
        if slot.column and (slot.column not in columns or not slot.bound):
            raise TodError(
                f"{key_path}.slots.{slot.name} needs a `bound`, and a `column` that is a slot. "
                + format_suggestion(slot.column, columns)
            )


def _validate_slot_references(domain: Domain, key_path: str) -> None:
    """Check that `follows` and the booking rules of `domain` name slots of the belief state."""
    referenced_names = [slot.follows for slot in domain.slots.values()]
    if domain.booking:
        referenced_names += [domain.booking.party, domain.booking.nights]
    for alternatives in domain.booking_requirements:
        referenced_names += alternatives
    state_slot_names = [slot.name for slot in domain.state_slots]
    for name in filter(None, referenced_names):
        if name not in state_slot_names:
            suggestion = format_suggestion(name, state_slot_names)
            raise TodError(f'{key_path} refers to a slot "{name}". {suggestion}')


def _resolve_column(header: str, slots: Mapping[str, Slot]) -> str:
    """Return the name in `slots` that equals `header` after normalization, else `header`."""
    for name in slots:
        if normalize_alphanumeric(name) == normalize_alphanumeric(header):
            return name
    return header


def _parse_booking_rules(table: object, slots: Mapping[str, Slot], key_path: str) -> BookingRules:
    """Validate the TOML `table`, and resolve the columns that it names against `slots`."""
    rules = _convert_table(BookingRules, table, key_path)
    headers = {"capacity": rules.capacity_column, "opens": rules.opens, "closes": rules.closes}
    columns = {key: _resolve_column(header, slots) for key, header in headers.items() if header}
    return replace(rules, **columns)


def _normalize_filter(domain: Domain, key_path: str) -> dict[str, str]:
    """Validate `domain.filter`, and return it with its columns resolved against the slots."""
    if domain.filter and not (domain.table or domain.search):
        raise TodError(f"{key_path} has no rows to filter. Add a `table`, or remove it.")
    normalized = {}
    for header, value in domain.filter.items():
        column = _resolve_column(header, domain.slots)
        slot = domain.slots.get(column)
        if slot and slot not in domain.requestable_slots:
            raise TodError(f'{key_path}: "{header}" is not a table column. Name a column.')
        if column in normalized:
            raise TodError(f'{key_path} names "{column}" twice. Write one value, as "a|b".')
        normalized[column] = value
    return normalized


def _parse_templates(table: object, key_path: str, columns: Sequence[str]) -> dict[str, list[Any]]:
    """Validate a `replies` table, and return each system act's templates as a list.

    `columns` are the entity's columns, its key first; they are empty at the top level.
    """
    if not isinstance(table, dict):
        raise TodError(f'{key_path} must be a table. Write it like replies = {{ offer = "..." }}.')
    templates_by_act = {}
    for act_name, value in table.items():
        if act_name not in DEFAULT_TEMPLATES:
            suggestion = format_suggestion(act_name, DEFAULT_TEMPLATES)
            raise TodError(f'{key_path}: unknown key "{act_name}". {suggestion}')
        templates = value if isinstance(value, list) else [value]
        act_type = SystemActType(act_name)
        for template in templates:
            _validate_template(str(template), act_type, columns, f"{key_path}.{act_name}")
        templates_by_act[act_name] = templates
    return templates_by_act


def _validate_template(
    template: str, act_type: SystemActType, columns: Sequence[str], key_path: str
) -> None:
    """Check that `template` has every placeholder that `act_type` requires, and no unknown one."""
    allowed_placeholders = list(get_allowed_placeholders(act_type))
    if act_type in ENTITY_ACT_TYPES:
        allowed_placeholders += columns
    placeholders = set(find_placeholders(template))
    if unknown_placeholders := sorted(placeholders.difference(allowed_placeholders)):
        name = unknown_placeholders[0]
        suggestion = format_suggestion(name, allowed_placeholders)
        raise TodError(f"{key_path} cannot fill [{name}]. {suggestion}")
    if columns and f"[{columns[0]}]" in template:
        placeholders.add("key")
    if missing_placeholders := sorted(get_required_placeholders(act_type) - placeholders):
        raise TodError(f"{key_path} lacks a required placeholder. Add [{missing_placeholders[0]}].")


def _get_named_tables(parent: TomlTable, key: str, path_prefix: str = "") -> dict[str, TomlTable]:
    """Return `parent[key]`, the domains or the slots by name, after validating the names."""
    key_path = f"{path_prefix}{key}"
    tables = parent.get(key)
    if not isinstance(tables, dict) or not tables:
        raise TodError(f"it has no {key_path}. Add a [{key_path}.NAME] table.")
    names_by_normalized_form: dict[str, str] = {}
    for name, table in tables.items():
        if key == "slots" and name in Domain.__struct_fields__ and not isinstance(table, dict):
            raise TodError(
                f"{name} is a key of [{path_prefix.rstrip('.')}]. Move it above the slots."
            )
        if not isinstance(table, dict):
            raise TodError(f"{key_path}.{name} must be a table. Write {name} = {{}}.")
        # A Lev is split at spaces, so only a slot that is never in one may have them.
        if not _is_valid_name(name, allow_spaces=table.get("role") == "tell"):
            raise TodError(f'{key_path}: name "{name}" with letters, digits and _ alone.')
        first_name = names_by_normalized_form.setdefault(normalize_alphanumeric(name), name)
        if first_name != name:
            raise TodError(
                f'{key_path}: "{name}" and "{first_name}" differ only in case, accents or '
                "separators. Rename one."
            )
    return tables


def _is_valid_name(name: str, *, allow_spaces: bool) -> bool:
    pattern = r"\w+(?: \w+)*" if allow_spaces else r"\w+"
    return bool(re.fullmatch(pattern, name) and normalize_alphanumeric(name))


def _convert_table[Record: msgspec.Struct](
    record_type: type[Record], table: object, key_path: str
) -> Record:
    """Convert the TOML `table` at `key_path` to `record_type`."""
    field_names = record_type.__struct_encode_fields__
    if isinstance(table, dict):
        for key in table:
            if key not in field_names:
                suggestion = format_suggestion(key, field_names)
                raise TodError(f'{key_path}: unknown key "{key}". {suggestion}')
    try:
        return msgspec.convert(table, record_type)
    except msgspec.ValidationError as error:
        manual_path = get_manual_path("domains")
        raise TodError(f"{key_path}: {error}. See {manual_path} for the keys.") from error
