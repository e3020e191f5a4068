"""Reading and writing a domain's tables."""

import csv
import logging
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from itertools import filterfalse
from pathlib import Path

from tod_cli.core.errors import TodError
from tod_cli.core.schema import Domain, Slot
from tod_cli.core.text_normalization import normalize_alphanumeric, strip_control_characters
from tod_cli.kb import cell_parsing
from tod_cli.kb.cell_parsing import AmbiguousDateError, RawTable
from tod_cli.kb.total_rows import find_total_rows, get_label
from tod_cli.storage.spreadsheet import Sheet, escape_formula, unescape_formula

UNKNOWN_CELL = "?"

type Row = Mapping[str, str]  # an unknown cell is empty

# Cells that match these have one meaning in every locale.
_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.\d\d?)?")
_CANONICAL_CELLS = {
    "number": _PLAIN_NUMBER,
    "money": _PLAIN_NUMBER,
    "date": re.compile(r"\d{4}-\d\d-\d\d"),
    "time": re.compile(r"\d\d:\d\d"),
    "yesno": re.compile("yes|no"),
    "day": re.compile("[A-Za-z]+day"),
    "phone": re.compile("[^E]+"),
}

logger = logging.getLogger(__name__)


def read_table(
    path: Path, columns: Collection[str], domain: Domain | None = None
) -> list[tuple[int, Row]]:
    """Return each row of `path` with its line number, under the schema's spelling of `columns`.

    Total rows are left out. The slot types of `domain` resolve cells such as 1.200 and 4/3/2027.
    """
    if not path.is_file():
        raise TodError(f"{path} is missing. Restore it, or change `table` in schema.toml.")
    columns_by_key = {normalize_alphanumeric(name): name for name in columns}
    sheet = Sheet(
        path,
        score_header=lambda cells: len(columns_by_key.keys() & map(normalize_alphanumeric, cells)),
        include_hidden=True,
    )
    header = [
        columns_by_key.get(normalize_alphanumeric(cell), _clean_cell(cell)) for cell in sheet.header
    ]
    if missing_columns := [name for name in columns if name not in header]:
        raise TodError(
            f'{path} has no column "{missing_columns[0]}". Add it, or remove it from schema.toml.'
        )
    rows = {}
    for line_number, row in sheet.iter_rows(header):
        rows[line_number] = {name: _clean_cell(text) for name, text in row.items()}
    _remove_total_rows(path, rows)
    if domain and rows:
        _normalize_columns(sheet, rows, domain)
    return list(rows.items())


def write_table(path: Path, rows: Sequence[Row]) -> None:
    """Write `rows` to the CSV file `path`, with formulas escaped and unknown cells as "?"."""
    columns: dict[str, str] = {}
    for row in rows:
        columns.update(row)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(columns), restval=UNKNOWN_CELL, lineterminator="\n")
        writer.writeheader()
        for row in rows:
            writer.writerow(
                {name: escape_formula(cell) or UNKNOWN_CELL for name, cell in row.items()}
            )


def _clean_cell(text: str) -> str:
    if "'" in text:
        text = unescape_formula(text)
    if text == UNKNOWN_CELL:
        return ""
    return text if text.isprintable() else strip_control_characters(text).strip()


def _remove_total_rows(path: Path, rows: dict[int, dict[str, str]]) -> None:
    line_numbers = list(rows)
    cells = [list(row.values()) for row in rows.values()]
    for index in find_total_rows(cells):
        label = get_label(cells[index])
        logger.warning(
            '%s, line %d: left out the total row "%s".', path, line_numbers[index], label
        )
        del rows[line_numbers[index]]


def _normalize_columns(sheet: Sheet, rows: dict[int, dict[str, str]], domain: Domain) -> None:
    """Rewrite in place the columns of `rows` that cannot be parsed cell by cell."""
    names = next(iter(rows.values()))
    column_cells = zip(*map(dict.values, rows.values()), strict=True)
    columns = dict(zip(names, column_cells, strict=True))
    table = RawTable(columns, f"{sheet.path}, line", list(rows), sheet.separator == ";")
    slots = {slot.name: slot for slot in domain.requestable_slots}
    if domain.booking and (capacity := domain.booking.capacity_column):
        slots[capacity] = Slot(capacity, "number")
    for name, slot in slots.items():
        if name not in columns or slot.type not in _CANONICAL_CELLS:
            continue
        if replacements := _get_replacements(table, slot):
            for row in rows.values():
                row[name] = replacements.get(row[name], row[name])


def _get_replacements(table: RawTable, slot: Slot) -> dict[str, str]:
    """Return the canonical spelling of the cells of `slot`, or {} if they need no rewriting.

    Entity ids of stored bookings depend on the cells, so a column keeps its spelling unless a
    cell, parsed alone, would be invalid or have another value.
    """
    cells = list(filter(None, dict.fromkeys(table.columns[slot.name])))
    irregular_cells = list(filterfalse(_CANONICAL_CELLS[slot.type].fullmatch, cells))
    if not irregular_cells:
        return {}
    if slot.type == "phone":
        return _clear_truncated_phones(table, slot.name, irregular_cells)
    is_validated = slot.role == "search" or slot.bounds
    try:
        values = _parse_cells(table, slot, cells)
    except TodError:
        if is_validated:
            raise
        return {}  # a column that is only displayed may hold any text
    if is_validated:
        values |= dict.fromkeys(filter(cell_parsing.is_unknown, irregular_cells), "")
    for cell in irregular_cells:
        if cell in values and values[cell] != slot.value_type.parse(cell.lower(), date.min):
            return values
    return {}


def _parse_cells(table: RawTable, slot: Slot, cells: Sequence[str]) -> dict[str, str]:
    if slot.value_type.is_numeric:
        return cell_parsing.parse_numbers(table, slot.name, cells)
    if slot.type == "yesno":
        # The schema declares the type, so 1 and 0 are flags whatever the header is.
        flags = {cell: cell_parsing.parse_yes_no(f"is_{slot.name}", cell) for cell in cells}
        return {cell: flag for cell, flag in flags.items() if flag}
    if slot.type != "date":
        return {}
    try:
        return cell_parsing.parse_dates(table, slot.name, cells)
    except AmbiguousDateError as error:
        raise TodError(f"{error} Write it in that form, or with the month's name.") from error


def _clear_truncated_phones(table: RawTable, header: str, cells: Sequence[str]) -> dict[str, str]:
    truncated_cells = list(filter(cell_parsing.is_truncated_phone, cells))
    if truncated_cells:
        logger.warning(cell_parsing.describe_truncated_phone(table, header, truncated_cells[0]))
    return dict.fromkeys(truncated_cells, "")
