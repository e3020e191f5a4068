"""The cleaned table that every source reader returns."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tod_cli.core.errors import TodError
from tod_cli.core.text_normalization import normalize_alphanumeric, strip_control_characters
from tod_cli.kb.cell_parsing import RawTable
from tod_cli.kb.total_rows import find_total_rows, get_label
from tod_cli.schema_inference.row_filter import is_occupant_header

MAX_COLUMN_COUNT = 200

_UNNAMED_HEADER = re.compile(r"(?:column \d+)?")  # a sheet numbers its blank header cells


@dataclass(frozen=True, slots=True)
class SourceTable:
    """One table of a user's file; `name` suggests the domain's name."""

    name: str
    cells: RawTable


def build_source_table(
    name: str,
    location_prefix: str,
    records: Mapping[int, Mapping[str, Any]],
    log_message: Callable[[str], None],
    *,
    is_semicolon_separated: bool = False,
) -> SourceTable:
    """Convert `records`, keyed by row number, to text without total rows or empty columns.

    An empty occupant column, such as "Booked by", is kept. `location_prefix` precedes a row
    number in messages. Each omitted row and named column is passed to `log_message`.
    """
    headers: dict[str, Any] = {}
    for row_number, record in records.items():
        headers.update(record)
        if len(headers) > MAX_COLUMN_COUNT:
            raise TodError(
                f"{location_prefix} {row_number}: the table has over {MAX_COLUMN_COUNT} columns. "
                "Keep those that people ask about."
            )
    rows = {}
    for row_number, record in records.items():
        rows[row_number] = [_format_cell(record.get(header)) for header in headers]
    row_numbers = list(rows)
    for index in find_total_rows(list(rows.values())):
        label = get_label(rows.pop(row_numbers[index]))
        log_message(f'Left out the total row "{label}" ({location_prefix} {row_numbers[index]}).')
    columns = {}
    for header, cells in zip(headers, zip(*rows.values(), strict=True), strict=False):
        if any(cells) or is_occupant_header(header):
            columns[header] = cells
        elif not _UNNAMED_HEADER.fullmatch(header):
            log_message(describe_empty_column(_format_cell(name), _format_cell(header)))
    _check_distinct_headers(name, list(columns))
    columns = {_format_cell(header): cells for header, cells in columns.items()}
    return SourceTable(name, RawTable(columns, location_prefix, list(rows), is_semicolon_separated))


def describe_empty_column(table_name: str, header: str) -> str:
    """Return the message for omitting the column `header`, which has no value in `table_name`."""
    return f'{table_name}: left out the column "{header}", which has no values.'


def _check_distinct_headers(table_name: str, headers: list[str]) -> None:
    first_headers: dict[str, str] = {}
    for header in headers:
        first = first_headers.setdefault(normalize_alphanumeric(header), header)
        if first != header:
            raise TodError(f'{table_name}: the column "{header}" reads like "{first}". Rename one.')


def _format_cell(value: Any) -> str:
    match value:
        case str():
            return " ".join(
                (value if value.isprintable() else strip_control_characters(value)).split()
            )
        case None | bytes():
            return ""
        case list():
            return ", ".join(map(_format_cell, value))
        case dict():
            return ", ".join(
                _format_cell(f"{key} {_format_cell(item)}") for key, item in value.items()
            )
        case float():
            return str(float(f"{value:.15g}"))  # without floating-point error
    return str(value)
