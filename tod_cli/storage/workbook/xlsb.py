"""Reading the cells of a binary Excel workbook, without number formats or hidden columns."""

import io
from datetime import datetime, time

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from tod_cli.storage.workbook.number_format import format_datetime, format_general
from tod_cli.storage.workbook.worksheet import CellRange, Worksheet


def read_xlsb(data: bytes) -> list[Worksheet]:
    """Return the worksheets of the workbook `data`. The cells of hidden ones are not read."""
    worksheets = []
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for metadata in book.sheets_metadata:
            worksheet = Worksheet(metadata.name, metadata.visible != SheetVisibleEnum.Visible)
            if not worksheet.is_hidden:
                _read_cells(book, worksheet)
            worksheets.append(worksheet)
    except CalamineError as error:
        raise ValueError(str(error)) from error
    return worksheets


def _read_cells(book: CalamineWorkbook, worksheet: Worksheet) -> None:
    sheet = book.get_sheet_by_name(worksheet.name, load_merged_cells=True)
    for row_number, row in enumerate(sheet.to_python(skip_empty_area=False), start=1):
        for column, value in enumerate(row):
            if text := _format_value(value).strip():
                worksheet.cells.setdefault(row_number, {})[column] = text
    for (first_row, first_column), (last_row, last_column) in sheet.merged_cell_ranges or ():
        merged_range = CellRange(first_row + 1, first_column, last_row + 1, last_column)
        worksheet.merged_ranges.append(merged_range)


def _format_value(value: object) -> str:
    match value:
        case float():
            return format_general(value)
        case datetime():
            return format_datetime(value)
        case time():
            return value.isoformat(timespec="minutes")
    return str(value)
