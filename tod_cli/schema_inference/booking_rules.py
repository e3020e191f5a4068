"""Inferring the booking rules of a table's domain."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from tod_cli.core.schema import BookingRules, Domain, Slot
from tod_cli.core.value_parsing import MINUTES_PER_DAY
from tod_cli.schema_inference.column_types import Column, split_header
from tod_cli.schema_inference.timestamps import HOURS_HEADER

_HOURS_COLUMNS = {
    "opens": re.compile(r"open(?:s|ing)?(?:_(?:time|hours?|at|from))?"),
    "closes": re.compile(r"clos(?:e|es|ing)(?:_(?:time|hours?|at))?|open_(?:until|till|to)"),
}
# Outside an appointment list, such a column describes the entity, as a car's seats do.
_APPOINTMENT_CAPACITY = re.compile(
    r"(?:(?:max|free|available|total)_)?(?:seats|places|spaces|spots)(?:_left|_available|_free)?"
    r"|max_(?:participants|attendees|people)"
)
_DURATION_COLUMN = re.compile(r"duration|(?:(?:duration|length)_(?:in_)?)?(?:min|mins|minutes)")


def has_own_period(types: Collection[str]) -> bool:
    """Return whether columns of `types` give each row a date and a time, as appointments have."""
    return "time" in types and ("date" in types or "day" in types)


def find_rule_columns(columns: Mapping[str, Column]) -> dict[str, str]:
    """Return the names in `columns` that give the rules `opens`, `closes` and `capacity`."""
    rule_columns = {}
    for name, column in columns.items():
        for rule, pattern in _HOURS_COLUMNS.items():
            if column.type == "time" and pattern.fullmatch(name):
                rule_columns[rule] = name
    types = {column.type for name, column in columns.items() if name not in rule_columns.values()}
    for name, column in columns.items():
        if column.type != "number":
            continue
        if name == "capacity":
            rule_columns["capacity"] = name
        elif has_own_period(types) and _APPOINTMENT_CAPACITY.fullmatch(name):
            rule_columns.setdefault("capacity", name)
    return rule_columns


def infer_booking_slot_names(slots: Mapping[str, Slot], *, has_capacity: bool) -> list[str]:
    """Return the names of the slots that a booking needs, given a table's own `slots`."""
    types = {slot.type for slot in slots.values() if slot.role == "search"}
    names = []
    if not types & {"date", "day"}:
        names.append("date")
    if "time" not in types:
        names.append("time")
    if has_capacity:
        names.append("people")
    return [f"booking_{name}" if name in slots else name for name in names]


def build_booking_rules(
    booking_slots: Sequence[Slot], columns: Mapping[str, Column], rule_columns: Mapping[str, str]
) -> BookingRules:
    """Return the rules that need `booking_slots` and read `rule_columns` from `columns`."""
    names = tuple(slot.name for slot in booking_slots)
    counts = (slot for slot in booking_slots if slot.type == "number" and slot.name != "nights")
    return BookingRules(
        needs=names,
        party=next((slot.name for slot in counts), None),
        nights="nights" if "nights" in names else None,
        minutes=_infer_minutes(columns) or BookingRules().minutes,
        capacity=rule_columns.get("capacity"),
        opens=rule_columns.get("opens"),
        closes=rule_columns.get("closes"),
    )


def describe_capacity(domain: Domain) -> str | None:
    """Return a sentence on how many bookings a row of `domain` takes, if rows are booked."""
    if not (domain.booking and domain.table):
        return None
    if column := domain.booking.capacity_column:
        return f"{domain.name}: bookings share a row, up to the number in its {column} column."
    types = {slot.type for slot in domain.informable_slots}
    if has_own_period(types):
        capacity_description = "each row has its own date and time, and takes one booking"
    else:
        capacity_description = "each booking holds its whole row for its period"
    return (
        f"{domain.name}: {capacity_description}. To share a row, set `capacity` in schema.toml "
        'to a column, a number or "unlimited".'
    )


def describe_unparsed_hours(domain: Domain, columns: Sequence[Column]) -> str | None:
    """Return a sentence on opening hours in `columns` that bookings in `domain` do not follow."""
    rules = domain.booking
    if not rules or (rules.opens and rules.closes):
        return None
    column = next(filter(_has_unparsed_hours, columns), None)
    if column is None:
        return None
    consequence = "no opening hours apply"
    if rules.opens:
        consequence = "no closing time applies"
    elif rules.closes:
        consequence = "no opening time applies"
    return (
        f'{domain.name}: the column "{column.header}" could not be parsed as hours, so '
        f"{consequence} to bookings. To set hours, give {domain.table} two columns of times "
        "like 09:00 and 17:00, and name them as `opens` and `closes` under `booking` in "
        "schema.toml."
    )


def _has_unparsed_hours(column: Column) -> bool:
    """Return whether `column` is named for opening hours, and has digits but no parsed times."""
    words = split_header(column.header)
    if column.type == "number" and words == ["hours"]:  # a duration
        return False
    if column.type not in ("text", "category", "number", "phone"):
        return False
    is_limit = any(pattern.fullmatch("_".join(words)) for pattern in _HOURS_COLUMNS.values())
    if not (is_limit or HOURS_HEADER.fullmatch(" ".join(words))):
        return False
    return any(re.search(r"\d", value) for value in column.distinct_values)


def _infer_minutes(columns: Mapping[str, Column]) -> int | None:
    """Return the most common value of a duration column, if it is plausible as minutes."""
    for name, column in columns.items():
        if column.type == "number" and _DURATION_COLUMN.fullmatch(name):
            value, _ = Counter(filter(None, column.cells)).most_common(1)[0]
            minimum = 15 if name == "duration" else 1  # without a unit, less is hours or days
            if value.isdigit() and minimum <= int(value) <= MINUTES_PER_DAY:
                return int(value)
    return None
