"""Inferring a domain's fixed filters from status, availability and occupant columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from tod_cli.schema_inference.booking_rules import has_own_period
from tod_cli.schema_inference.column_types import Column, split_header

_STATUS_HEADER = re.compile(r"(?:\w+_)?status|availability|available|state|stock|booked")
_AVAILABLE_HEADER = re.compile(
    r"(?:is_)?(?:availability|available|vacant|bookable|in_stock|active)"
)
_UNAVAILABLE_HEADER = re.compile(
    r"(?:is_)?(?:booked|reserved|taken|occupied|sold|sold_out|unavailable|cancell?ed)"
)
_OCCUPANT_HEADER = re.compile(r"(?:booked|reserved|taken|held|hired|rented)(?:_by|_for|_to)?")
# Outside an appointment list, such a column describes the entity, as a project's client does.
_APPOINTMENT_OCCUPANT_HEADER = re.compile(
    r"(?:patient|client|customer|guest|student|pupil|attendee|candidate)(?:_name)?"
)
# Beside empty cells in an appointment list, these are the states of someone's booking.
_BOOKING_STATUS = re.compile(
    r"(?:confirmed|pending|provisional|tentative|requested|paid|attended|completed|no.show)\b"
)
_AVAILABLE_VALUE = re.compile(
    r"free|open|vacant|unbooked|not booked|bookable|active|available(?: now)?|yes"
    r"|(?:in|low) stock|limited|few left|for (?:sale|rent|hire)|to (?:let|rent)"
)
_UNAVAILABLE_VALUE = re.compile(
    r"(?:(?:fully )?booked|reserved|taken|occupied|sold|unavailable|not available|cancell?ed|busy"
    r"|full|closed|blocked|held|on hold|let|rented|out of stock|inactive|discontinued)\b"
)


@dataclass(frozen=True, slots=True)
class RowFilter:
    """The `values` of `column`, whose slot is `slot_name`, that mark an available row."""

    slot_name: str
    column: Column
    values: list[str]

    def describe(self, domain_name: str) -> str:
        """Return a sentence on this filter's effect on the domain `domain_name`."""
        value_list = " or ".join(value or "empty" for value in self.values)
        row_count = sum(cell in self.values for cell in self.column.cells)
        return (
            f"{domain_name}: only rows whose {self.column.header} is {value_list} are "
            f"offered ({row_count:,} of {len(self.column.cells):,}). To offer all, remove "
            "`filter` from schema.toml."
        )


def is_occupant_header(header: str) -> bool:
    """Return whether a column named `header` may hold each row's occupant, as "Booked by" does."""
    name = "_".join(split_header(header))
    return bool(_OCCUPANT_HEADER.fullmatch(name) or _APPOINTMENT_OCCUPANT_HEADER.fullmatch(name))


def infer_row_filters(columns: Mapping[str, Column]) -> list[RowFilter]:
    """Return the filters that keep available rows, if some of `columns` say which they are.

    Where a status or yes/no column marks only the unavailable rows, its empty cells are filled.
    An empty occupant column always has a filter, because its cells are filled in later.
    """
    is_appointment_list = has_own_period({column.type for column in columns.values()})
    populated_columns = {name: column for name, column in columns.items() if column.distinct_values}
    row_filters = [_infer_first_filter(populated_columns, is_appointment_list=is_appointment_list)]
    for name, column in columns.items():
        if name not in populated_columns:
            row_filters.append(
                _infer_occupant_filter(name, column, is_appointment_list=is_appointment_list)
            )
    return list(filter(None, row_filters))


def _infer_first_filter(
    columns: Mapping[str, Column], *, is_appointment_list: bool
) -> RowFilter | None:
    """Return the filter on a yes/no, else a status, else an occupant column of `columns`."""
    for infer_filter in (_infer_flag_filter, _infer_status_filter, _infer_occupant_filter):
        for name, column in columns.items():
            if row_filter := infer_filter(name, column, is_appointment_list=is_appointment_list):
                return row_filter
    return None


def _infer_flag_filter(name: str, column: Column, *, is_appointment_list: bool) -> RowFilter | None:
    """Return the filter on `column` if it is a yes/no column such as Available or Booked."""
    if column.type != "yesno":
        return None
    # Outside an appointment list, "free" is a price.
    if _AVAILABLE_HEADER.fullmatch(name) or (is_appointment_list and name in ("free", "open")):
        return _create_filter(name, column, "yes", is_implied=column.distinct_values == ["no"])
    if _UNAVAILABLE_HEADER.fullmatch(name):
        return _create_filter(name, column, "no", is_implied=column.distinct_values == ["yes"])
    return None


def _infer_status_filter(
    name: str, column: Column, *, is_appointment_list: bool
) -> RowFilter | None:
    """Return the filter on `column` if it is a status column with recognized values."""
    if column.type not in ("category", "text") or not _STATUS_HEADER.fullmatch(name):
        return None
    if available := _find_available_values(column):
        return RowFilter(name, column, available)
    values = column.distinct_values
    others = [value for value in values if not _UNAVAILABLE_VALUE.match(value.lower())]
    has_empty_cell = "" in column.cells
    if is_appointment_list and has_empty_cell:
        others = [value for value in others if not _BOOKING_STATUS.match(value.lower())]
    if len(others) == len(values):
        return None
    if not others:
        return _create_filter(name, column, "Available", is_implied=True)
    return RowFilter(name, column, [*others, ""] if has_empty_cell else others)


def _infer_occupant_filter(
    name: str, column: Column, *, is_appointment_list: bool
) -> RowFilter | None:
    """Return the filter on `column` if it names or marks the occupants of some rows."""
    is_appointment_occupant = is_appointment_list and _APPOINTMENT_OCCUPANT_HEADER.fullmatch(name)
    if not (is_appointment_occupant or _OCCUPANT_HEADER.fullmatch(name)):
        return None
    available = _find_available_values(column)
    if column.type in ("category", "text") and (available or "" in column.cells):
        return RowFilter(name, column, ["", *available])
    return None


def _find_available_values(column: Column) -> list[str]:
    return [value for value in column.distinct_values if _AVAILABLE_VALUE.fullmatch(value.lower())]


def _create_filter(name: str, column: Column, value: str, *, is_implied: bool) -> RowFilter:
    """Return the filter on `value`, which empty cells take if it `is_implied`."""
    if is_implied:
        column = replace(column, cells=[cell or value for cell in column.cells])
    return RowFilter(name, column, [value])
