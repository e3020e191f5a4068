"""The columns that a domain's table must have, and the domain's filter on them."""

from tod_cli.core.schema import BookingRules, Domain, Slot
from tod_cli.core.slot_types import SlotTypeName
from tod_cli.core.slot_value import SlotValue
from tod_cli.kb.table_io import UNKNOWN_CELL, Row


def list_required_columns(domain: Domain) -> list[str]:
    """Return every column that the schema of `domain` names."""
    slots = [*domain.requestable_slots, *build_booking_limit_slots(domain)]
    slot_names = [slot.name for slot in slots]
    return [domain.key, *slot_names, *domain.filter]


def build_booking_limit_slots(domain: Domain) -> list[Slot]:
    """Return a typed slot for each capacity or opening-hours column of `domain`."""
    rules = domain.booking or BookingRules()
    typed_columns: list[tuple[str | None, SlotTypeName]] = [
        (rules.capacity_column, "number"),
        (rules.opens, "time"),
        (rules.closes, "time"),
    ]
    return [Slot(column, type_name) for column, type_name in typed_columns if column]


def build_sql_identifiers(domain: Domain) -> dict[str, str]:
    """Map each searched or sorted column of `domain` to its identifier in the index.

    The identifiers are numbered, so that no text from a schema becomes SQL.
    """
    identifiers: dict[str, str] = {}
    for slot in domain.requestable_slots:
        if slot.role == "search" or slot in domain.sortable_slots:
            identifiers[slot.name] = f"column_{len(identifiers)}"
    return identifiers


def matches_filter(domain: Domain, row: Row) -> bool:
    """Return whether `row` has the values in `domain.filter`, in those columns that it has."""
    return all(
        SlotValue.parse(value).matches(row[column], _normalize_filter_value)
        for column, value in domain.filter.items()
        if column in row
    )


def _normalize_filter_value(text: str) -> str:
    normalized = "".join(text.casefold().split())
    return "" if normalized == UNKNOWN_CELL else normalized
