"""Parsing a column's cells with the number and date conventions of its table.

`tod init` and the loading of an edited domain table both use this module.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from tod_cli.core.date_parsing import (
    NUMERIC_DATE_PATTERN,
    WEEKDAYS,
    parse_date,
    parse_numeric_dates,
)
from tod_cli.core.errors import TodError
from tod_cli.core.slot_types import SLOT_TYPES

DATE_ORDERS = ("dmy", "mdy")
M_SUFFIX = re.compile(r"(?<=\d)m$", re.IGNORECASE)  # millions, meters or minutes

_UNKNOWN_MARKERS = {"", "?", "-", "--", "n/a", "#n/a", "null", "nan", "unknown", "tbc", "tbd"}
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/\d]+[!?]")
_SCIENTIFIC_NOTATION = re.compile(r"\d(?:[.,]\d+)?E\+\d\d")
_DECIMAL_COMMA = re.compile(r"\d,(?:\d\d?|\d{4,})(?![\d,.])|\d\.\d{3}[.,]\d|(?<!\d)(?:0|\d{4}),\d")
_DECIMAL_POINT = re.compile(r"\d\.(?:\d\d?|\d{4,})(?![\d,.])|\d,\d{3}[.,]\d|(?<!\d)(?:0|\d{4})\.\d")
_AMBIGUOUS_NUMBER = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")
_AMOUNT = re.compile(r"[-$£€¥₹ ]*\d[\d.,]*[$£€¥₹ ]*")
_YEAR = re.compile(r"\d{4}|\d[-/.]\w+[-/.]\d\d$")
_HEADER_UNIT = re.compile(r"(?:\(|_)([^\W_]+)\)?\s*$")
_MEASUREMENT_HEADER = re.compile(
    r"(?<![a-z])(?:length|width|height|depth|distance|altitude|elevation|range|size|duration|time"
    r"|runtime|walk|pool|m)(?![a-z])"
)
_FLAG_HEADER = re.compile(r"(?i:is|has|available$|booked$|in.stock$|active$)(?![a-z])")
_SWAP_SEPARATORS = str.maketrans(".,", ",.")


class AmbiguousDateError(TodError):
    """A date is valid both day-first and month-first, and its table does not show which."""


@dataclass(frozen=True)
class RawTable:
    """A table's cells as its file spells them."""

    columns: Mapping[str, Sequence[str]]  # keyed by header
    location_prefix: str  # precedes a row number in messages: "venues.csv, line"
    row_numbers: Sequence[int]
    # Spreadsheets write semicolons in the locales that use a decimal comma.
    is_semicolon_separated: bool = False

    def describe_cell(self, header: str, cell: str) -> str:
        """Return the source location of the first `cell` under `header`, for a message."""
        row_number = self.row_numbers[self.columns[header].index(cell)]
        return f'{self.location_prefix} {row_number}: "{cell}" in {header}'

    @cached_property
    def decimal_separators(self) -> set[str]:
        """The decimal separators that the table's unambiguous amounts use."""
        return _find_decimal_separators(filter(_AMOUNT.fullmatch, self._distinct_cells))

    @cached_property
    def date_orders(self) -> set[str]:
        """The date orders that the table's unambiguous numeric dates use."""
        return _find_date_orders(self._distinct_cells)

    @cached_property
    def _distinct_cells(self) -> set[str]:
        return set().union(*self.columns.values())


def is_unknown(cell: str) -> bool:
    """Return whether `cell` is a missing-value marker or a spreadsheet error."""
    return cell.lower() in _UNKNOWN_MARKERS or bool(_SPREADSHEET_ERROR.fullmatch(cell))


def is_truncated_phone(cell: str) -> bool:
    """Return whether a spreadsheet rounded the phone number `cell`, as in 1.63296E+09."""
    return bool(_SCIENTIFIC_NOTATION.fullmatch(cell))


def is_measurement(header: str) -> bool:
    """Return whether `header` names a length or a duration, where "m" is a unit."""
    return bool(_MEASUREMENT_HEADER.search(header.lower()))


def describe_truncated_phone(table: RawTable, header: str, cell: str) -> str:
    """Return the message for the truncated phone number `cell` under `header`."""
    return (
        f"{table.describe_cell(header, cell)} lost digits in a spreadsheet, so such cells count "
        "as unknown. Format the column as text, and enter the numbers again."
    )


def _is_ambiguous_number(cell: str) -> bool:
    """Return whether the separator in `cell` may mark either decimals or thousands."""
    return bool(_AMBIGUOUS_NUMBER.fullmatch(cell))


def parse_yes_no(header: str, cell: str) -> str | None:
    """Parse `cell` as "yes" or "no". 1 and 0 count under a `header` such as "is_heated"."""
    if cell in ("0", "1") and _FLAG_HEADER.match(header):
        return "yes" if cell == "1" else "no"
    localized = {"wahr": "yes", "falsch": "no", "vrai": "yes", "faux": "no"}
    return localized.get(cell.lower()) or SLOT_TYPES["yesno"].parse(cell.lower(), date.min)


def parse_time(cell: str) -> str | None:
    """Parse `cell` as HH:MM if it has a colon, "am" or "pm"."""
    text = cell.lower()
    return SLOT_TYPES["time"].parse(text, date.min) if re.search(r":|[ap]\.?m", text) else None


def parse_weekday(cell: str) -> str | None:
    """Parse `cell` as a weekday's full or three-letter name."""
    return next((day for day in WEEKDAYS if cell.lower() in (day, day[:3])), None)


def parse_date_cell(cell: str, date_order: str) -> str | None:
    """Parse `cell` as an ISO date in `date_order`; return None if it has no year."""
    text = cell.lower()
    if not _YEAR.search(text):
        return None
    text = re.sub(r" (?:0?0:00(?::00)?|12:00(?::00)? am)$", "", text)
    if NUMERIC_DATE_PATTERN.fullmatch(text):
        day = next(parse_numeric_dates(text, date.min, date_order), None)
    else:
        day = parse_date(text, date.min)
    return day.isoformat() if day else None


def parse_dates(
    table: RawTable, header: str, cells: Sequence[str], date_order: str = ""
) -> dict[str, str]:
    """Map each of `cells` that is a date to ISO format.

    Without `date_order`, the first unambiguous date under `header` gives the order, else the
    table's other columns do. Raise AmbiguousDateError if the order matters and is unknown.
    """
    if not date_order:
        column_orders = (_find_date_orders([cell]) for cell in cells)
        orders = next(filter(None, column_orders), None) or _get_table_orders(table, cells)
        date_order = orders.pop() if len(orders) == 1 else ""
    dates = {}
    for cell in cells:
        value = parse_date_cell(cell, date_order or "dmy")
        if value is None:
            continue
        if (
            not date_order
            and NUMERIC_DATE_PATTERN.match(cell)
            and value != parse_date_cell(cell, "mdy")
        ):
            location = table.describe_cell(header, cell)
            raise AmbiguousDateError(f"{location} is {value} or {parse_date_cell(cell, 'mdy')}.")
        dates[cell] = value
    return dates


def parse_number(cell: str, decimal_separator: str = ".") -> str | None:
    """Parse the amount in `cell`, whose decimals follow `decimal_separator`."""
    text = cell.lower()
    if decimal_separator == ",":
        text = text.translate(_SWAP_SEPARATORS)
    return SLOT_TYPES["money"].parse(text, date.min)


def parse_numbers(table: RawTable, header: str, cells: Sequence[str]) -> dict[str, str]:
    """Map each of `cells` that is an amount to plain digits with a decimal point.

    Raise TodError if a cell such as 1.200 is ambiguous in both its column and `table`.
    """
    units = _HEADER_UNIT.findall(header)  # "15 kg" under "Weight (kg)"
    if is_measurement(header):
        units.append("m")
    unit_suffix = re.compile(rf"(?<=\d) ?(?:{'|'.join(units)})$", re.IGNORECASE)
    numbers = {}
    ambiguous_texts = {}
    for cell in cells:
        text = unit_suffix.sub("", cell) if units else cell
        value = parse_number(text, "," if "," in text and _DECIMAL_COMMA.search(text) else ".")
        if value is None and "." in text:
            value = parse_number(text, ",")
        if value is None:
            continue
        numbers[cell] = value
        if _is_ambiguous_number(text):
            ambiguous_texts[cell] = text
    if ambiguous_texts:
        separator = _infer_decimal_separator(table, header, numbers, list(ambiguous_texts))
        for cell, text in ambiguous_texts.items():
            numbers[cell] = parse_number(text, separator) or numbers[cell]
    return numbers


def _infer_decimal_separator(
    table: RawTable, header: str, cells: Iterable[str], ambiguous_cells: Sequence[str]
) -> str:
    """Return the decimal separator of the column `header`, which has `ambiguous_cells`."""
    separators = _find_decimal_separators(cells)
    if not separators:
        has_point_currency = all(cell.startswith(("$", "£")) for cell in ambiguous_cells)
        has_only_commas = all("," in cell for cell in ambiguous_cells)
        if not table.is_semicolon_separated or (has_point_currency and has_only_commas):
            return "."
        separators = table.decimal_separators
    if len(separators) == 1:
        return next(iter(separators))
    cell = ambiguous_cells[0]
    digits = re.sub(r"\D", "", cell)
    raise TodError(
        f"{table.describe_cell(header, cell)} may be {digits} or {int(digits) / 1000:g}. "
        "Write the column with no thousands separators and with one kind of decimal separator; "
        "give a value with three decimals a fourth, as in 1.2500."
    )


def _find_decimal_separators(cells: Iterable[str]) -> set[str]:
    text = "\n".join(cells)
    patterns = {",": _DECIMAL_COMMA, ".": _DECIMAL_POINT}
    return {separator for separator, pattern in patterns.items() if pattern.search(text)}


def _get_table_orders(table: RawTable, cells: Sequence[str]) -> set[str]:
    """Return the date orders of `table`, without scanning it if none of `cells` needs one."""
    return set(table.date_orders) if any(map(NUMERIC_DATE_PATTERN.match, cells)) else set()


def _find_date_orders(cells: Iterable[str]) -> set[str]:
    orders = set()
    for cell in filter(NUMERIC_DATE_PATTERN.match, cells):
        valid_orders = [order for order in DATE_ORDERS if parse_date_cell(cell, order)]
        if len(valid_orders) == 1:
            orders.add(valid_orders[0])
    return orders
