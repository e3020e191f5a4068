"""Inferring a table's domain: its key column, its slots' roles and their wording."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from tod_cli.core.errors import TodError
from tod_cli.core.inflection import inflect_noun, singularize
from tod_cli.core.schema import Domain, Slot, SlotRole
from tod_cli.core.slot_types import SlotTypeName
from tod_cli.core.slot_value import OneOf
from tod_cli.core.system_act import RESERVED_PLACEHOLDERS
from tod_cli.kb.table_io import UNKNOWN_CELL, Row
from tod_cli.schema_inference.booking_rules import (
    build_booking_rules,
    find_rule_columns,
    infer_booking_slot_names,
)
from tod_cli.schema_inference.column_types import Column, split_header
from tod_cli.schema_inference.row_filter import RowFilter, infer_row_filters

MAX_ENUMERATED_NUMBERS = 12  # a column with more values is searched by its bounds alone
MIN_KEY_DISTINCT_RATIO = 0.8
MAX_KEY_LENGTH = 80

_LOCATION_WORDS = set(
    "city town area district region state country location neighbourhood neighborhood".split()
)
_PREPOSITIONS = {
    "from": "from",
    "origin": "from",
    "departure": "from",
    "to": "to",
    "destination": "to",
}
_PLACE_QUESTIONS = {"from": "Where are you leaving from?", "to": "Where are you going?"}
_ADJECTIVE = re.compile(
    r"\w+(ed|ble|ly|less|ic|al|ive|ous)|vegan|vegetarian|unisex|indoor|outdoor|new|.* friendly"
)
_START_TIME_NAME = re.compile(r"time|(?:start|begin)\w*|(?:time_)?from(?:_time)?")
_END_TIME_NAME = re.compile(r"(?:end|finish)\w*|(?:time_)?(?:to|until)(?:_time)?")
_NAME_MODIFIERS = {"full", "first", "last", "display", "short", "business", "trading"}
_COUNT_MODIFIERS = {"number", "num", "no", "of", "count"}
_COUNT_WORDS = {"people", "guests", "nights", "tickets", "seats", "number", "quantity"}


@dataclass(frozen=True, slots=True)
class DomainDraft:
    """An inferred domain with its rows, and the filters that select the available ones."""

    domain: Domain
    rows: Sequence[Row] = ()
    row_filters: Sequence[RowFilter] = ()
    source_headers: frozenset[str] = frozenset()  # of the columns that `rows` include


def to_slot_name(header: str) -> str:
    """Convert `header` to a snake-case slot name that is not reserved."""
    name = "_".join(split_header(header))
    return f"{name}_" if name in RESERVED_PLACEHOLDERS else name


def build_slot(name: str, slot_type: SlotTypeName, role: SlotRole = "search") -> Slot:
    """Return a slot with `role` and the wording that `name` and `slot_type` suggest."""
    words = name.strip("_").split("_")
    slot = Slot(name, slot_type, role)
    if slot_type == "yesno":
        has_verb = words[0] in ("is", "has") and len(words) > 1
        label = " ".join(words[1:] if has_verb else words)
        is_adjective = words[0] == "is" or bool(_ADJECTIVE.fullmatch(label))
        return replace(slot, words=(label,) if label != slot.label else (), adjective=is_adjective)
    if slot_type == "number":
        noun = " ".join(word for word in words if word not in _COUNT_MODIFIERS)
        singular_noun = singularize(noun)
        return replace(slot, units=(singular_noun, noun)) if singular_noun != noun else slot
    if slot_type in ("category", "place") and words[0] in _PREPOSITIONS:
        preposition = _PREPOSITIONS[words[0]]
        question = _PLACE_QUESTIONS[preposition]
        return replace(slot, type="place", phrase=f"{preposition} {{}}", question=question)
    if slot_type == "category" and words[-1] in _LOCATION_WORDS:
        return replace(slot, phrase="in {}")
    if slot_type == "time" and role == "book":
        return replace(slot, earliest="08:00")
    return slot


def create_booking_slot(name: str) -> Slot:
    """Return a booking slot whose type follows from the words of `name`."""
    words = set(name.split("_"))
    if words & _COUNT_WORDS:
        return build_slot(name, "number", "book")
    if words & {"date", "day"}:
        return build_slot(name, "date", "book")
    return build_slot(name, "time" if "time" in words else "text", "book")


def draft_domain(
    name: str, columns: Sequence[Column], booking_slot_names: Sequence[str] | None
) -> DomainDraft:
    """Infer the domain `name` from `columns`.

    `booking_slot_names` are the slots that a booking needs: None infers them, and an empty
    sequence disables booking.
    """
    table = _index_columns(name, columns)
    row_filters = infer_row_filters(table)
    filter_names = {row_filter.slot_name for row_filter in row_filters}
    table = {
        slot_name: column
        for slot_name, column in table.items()
        if column.distinct_values or slot_name in filter_names
    }
    rule_columns = find_rule_columns(table)
    fixed_names = filter_names | set(rule_columns.values())
    phrase = re.sub(r"( v?\d+)+$", "", " ".join(split_header(name)))  # a year or a version
    candidates = {key: column for key, column in table.items() if key not in fixed_names}
    key = find_key_column(candidates, singularize(phrase))
    if key and key.endswith("_name") and key.removesuffix("_name") not in _NAME_MODIFIERS:
        phrase = key.removesuffix("_name").replace("_", " ")
    slots = {}
    for slot_name, column in table.items():
        is_fixed = slot_name in fixed_names
        slots[slot_name] = _infer_slot(
            slot_name, column, is_key=slot_name == key, is_fixed=is_fixed
        )
    rules = None
    if booking_slot_names is None or booking_slot_names:
        has_capacity = "capacity" in rule_columns
        names = booking_slot_names or infer_booking_slot_names(slots, has_capacity=has_capacity)
        conflicting_name = next((slot_name for slot_name in names if slot_name in slots), None)
        if conflicting_name:
            raise TodError(
                f'{name} has a column "{conflicting_name}". Give --book other names for its slots.'
            )
        booking_slots = {
            booking_slot_name: create_booking_slot(booking_slot_name) for booking_slot_name in names
        }
        slots |= booking_slots
        rules = build_booking_rules(list(booking_slots.values()), table, rule_columns)
    domain = Domain(to_slot_name(name), slots, words=inflect_noun(phrase), booking=rules)
    return attach_table(domain, table, key, row_filters)


def attach_table(
    domain: Domain, table: Mapping[str, Column], key: str | None, row_filters: Sequence[RowFilter]
) -> DomainDraft:
    """Return `domain` with the rows of `table`, named by the column `key`, and `row_filters`.

    A row with no name is numbered, so that a reply can refer to it.
    """
    columns = {name: column.cells for name, column in table.items()}
    source_headers = {column.header for column in table.values()}
    for row_filter in row_filters:
        source_headers.add(row_filter.column.header)
        columns[row_filter.slot_name] = row_filter.column.cells
        filter_value = OneOf(
            tuple(value or UNKNOWN_CELL for value in row_filter.values)
        ).serialize()
        domain = replace(domain, filter={**domain.filter, row_filter.slot_name: filter_value})
    row_count = len(next(iter(columns.values())))
    key = key or next(name for name in ("id", "row_id", "row_number") if name not in table)
    key_cells = columns.pop(key, [""] * row_count)
    names = [
        cell or f"{domain.get_noun()} {number}" for number, cell in enumerate(key_cells, start=1)
    ]
    columns = {key: names, **columns}
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    domain = replace(domain, table=f"{domain.name}.csv", key=key)
    return DomainDraft(domain, rows, row_filters, frozenset(source_headers))


def find_key_column(table: Mapping[str, Column], noun: str) -> str | None:
    """Return the column of `table` called name, title or `noun`, else the first near-unique one."""
    text_columns = {
        name: column for name, column in table.items() if column.type in ("text", "category")
    }
    for suffix in ("name", "title", noun.replace(" ", "_")):
        if suffix in text_columns:
            return suffix
        if names := [name for name in text_columns if name.split("_")[-1] == suffix]:
            return max(names, key=lambda name: len(text_columns[name].distinct_values))
    names = [name for name, column in text_columns.items() if _is_nearly_unique(column)]
    return min(
        names, key=lambda name: bool(re.search("(^|_)(id|code|address)$", name)), default=None
    )


def _is_nearly_unique(column: Column) -> bool:
    values = column.distinct_values
    is_short = max(map(len, values)) <= MAX_KEY_LENGTH
    return is_short and len(values) > MIN_KEY_DISTINCT_RATIO * len(column.cells)


def _index_columns(table_name: str, columns: Sequence[Column]) -> dict[str, Column]:
    """Return `columns` keyed by slot name."""
    if not any(column.distinct_values for column in columns):
        raise TodError(f"{table_name}: every cell is empty or unknown. Fill in some rows.")
    for column in columns:
        if column.distinct_values and not split_header(column.header):
            raise TodError(
                f'{table_name}: the header "{column.header}" has no letter. Give it a name.'
            )
    return {to_slot_name(column.header): column for column in columns}


def _infer_slot(name: str, column: Column, *, is_key: bool, is_fixed: bool) -> Slot:
    """Return the slot of `column`. One that `is_fixed` by a rule or a filter is not searched."""
    if is_key:
        return Slot(name, "name")
    slot = build_slot(name, column.type)
    if is_fixed or column.type in ("text", "phone"):
        return replace(slot, role="tell")
    if column.type in ("number", "money"):
        values = column.distinct_values
        is_enumerable = len(values) <= MAX_ENUMERATED_NUMBERS and all(map(str.isdigit, values))
        role = "search" if is_enumerable and slot.units else "tell"
        return replace(slot, role=role, bounds=True, currency=column.currency)
    if column.type == "time":
        return _infer_time_slot(slot)
    return slot


def _infer_time_slot(slot: Slot) -> Slot:
    """Return the time `slot` with the bound and the phrase that its name suggests."""
    if slot.name.startswith("arriv"):
        return replace(slot, bound="max", phrase="arriving {}")
    if _END_TIME_NAME.fullmatch(slot.name):
        return replace(slot, bound="max", phrase="ending {}")
    if _START_TIME_NAME.fullmatch(slot.name):
        return replace(slot, bound="min", phrase="starting {}")
    return replace(slot, bound="min", phrase=f"with {slot.label} {{}}")
