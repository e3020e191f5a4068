"""Reading the cells of an Excel 97-2003 workbook."""

import io
from functools import cache

import xlrd

from tod_cli.storage.workbook.number_format import BUILTIN_FORMATS, Formatter, create_formatter
from tod_cli.storage.workbook.worksheet import CellRange, Worksheet


def read_xls(data: bytes) -> list[Worksheet]:
    """Return the worksheets of the workbook `data`."""
    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError, AssertionError) as error:
        raise ValueError(str(error)) from error
    get_formatter = cache(create_formatter)
    formatters = []
    for style in book.xf_list:
        stored_code = book.format_map[style.format_key].format_str
        format_code = BUILTIN_FORMATS.get(style.format_key) or stored_code or ""
        formatters.append(get_formatter(format_code, is_date_1904=bool(book.datemode)))
    return [_read_worksheet(sheet, formatters) for sheet in book.sheets()]


def _read_worksheet(sheet: xlrd.sheet.Sheet, formatters: list[Formatter]) -> Worksheet:
    worksheet = Worksheet(sheet.name, bool(sheet.visibility))
    for row_number, row in enumerate(sheet.get_rows(), start=1):
        for column, cell in enumerate(row):
            if text := _get_displayed_text(cell, formatters).strip():
                worksheet.cells.setdefault(row_number, {})[column] = text
    for row_start, row_end, column_start, column_end in sheet.merged_cells:
        merged_range = CellRange(row_start + 1, column_start, row_end, column_end - 1)
        worksheet.merged_ranges.append(merged_range)
    worksheet.hidden_rows = {index + 1 for index, row in sheet.rowinfo_map.items() if row.hidden}
    worksheet.hidden_columns = {index for index, info in sheet.colinfo_map.items() if info.hidden}
    return worksheet


def _get_displayed_text(cell: xlrd.sheet.Cell, formatters: list[Formatter]) -> str:
    if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
        return formatters[int(cell.xf_index)](float(cell.value))
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return str(bool(cell.value))
    return "" if cell.ctype == xlrd.XL_CELL_ERROR else str(cell.value)
