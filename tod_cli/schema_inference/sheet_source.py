"""Reading source tables from a delimited text file or a workbook."""

from collections.abc import Callable
from pathlib import Path

from tod_cli.core.errors import TodError
from tod_cli.core.text_normalization import strip_control_characters
from tod_cli.core.value_parsing import parse_number
from tod_cli.schema_inference.source_table import SourceTable, build_source_table
from tod_cli.storage.spreadsheet import Sheet
from tod_cli.storage.workbook.worksheet import UNCALCULATED

HEADER_SCORE_MARGIN = 0.7


def read_sheet_sources(
    path: Path, encoding: str | None, log_message: Callable[[str], None]
) -> list[SourceTable]:
    """Return a table for each visible sheet of `path`, and pass omissions to `log_message`."""
    first_sheet = Sheet(path, _score_header, HEADER_SCORE_MARGIN, encoding=encoding)
    for name in first_sheet.hidden_worksheet_names:
        log_message(f'Left out the hidden sheet "{strip_control_characters(name)}" ({path}).')
    sheets = {}
    for page, name in enumerate(first_sheet.worksheet_names or [path.stem]):
        sheet = first_sheet.open_worksheet(page) if page else first_sheet
        for phrase in sheet.describe_hidden_cells():
            log_message(f"Left out {phrase} ({path}, {strip_control_characters(name)}).")
        if sheet.header:
            sheets[strip_control_characters(name)] = sheet
    if len(sheets) == 1:
        return [_read_sheet(sheets.popitem()[1], path.stem, f"{path}, line", log_message)]
    return [
        _read_sheet(sheet, name, f"{path}, {name}, line", log_message)
        for name, sheet in sheets.items()
    ]


def _score_header(cells: list[str]) -> float:
    """Score `cells` as a header: a title has few cells, and a data row has numbers."""
    return sum(any(map(str.isalpha, cell)) or 0.5 for cell in cells if cell)


def _read_sheet(
    sheet: Sheet, name: str, location_prefix: str, log_message: Callable[[str], None]
) -> SourceTable:
    headers = [header or f"column {number}" for number, header in enumerate(sheet.header, start=1)]
    records = dict(sheet.iter_rows(headers))
    if numeric_header := next(filter(parse_number, sheet.header), None):
        raise TodError(
            f'{location_prefix} {sheet.header_line_number}: "{numeric_header}" is not '
            "a column's name. Add a header row."
        )
    source = build_source_table(
        name, location_prefix, records, log_message, is_semicolon_separated=sheet.separator == ";"
    )
    for header, cells in source.cells.columns.items():
        if UNCALCULATED in cells:
            row_number = source.cells.row_numbers[cells.index(UNCALCULATED)]
            raise TodError(
                f"{location_prefix} {row_number}: the formula in {header} has no saved result. "
                "Open the workbook in a spreadsheet program, and save it again."
            )
    return source
