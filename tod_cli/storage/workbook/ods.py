"""Streaming the cells of an OpenDocument workbook, which stores each cell's displayed text."""

import re
from collections.abc import Iterator
from datetime import datetime
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from tod_cli.storage.workbook.number_format import format_datetime, format_general
from tod_cli.storage.workbook.worksheet import CellRange, Worksheet, check_cell_count

_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_STYLE = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"

_WHITESPACE_TAGS = {f"{_TEXT}s", f"{_TEXT}tab", f"{_TEXT}line-break"}
_LOCALE_DEPENDENT_NUMBER = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:[.,]\d{3})+(?![\d.,%])")
_TIME_OF_DAY = re.compile(r"PT([01]?\d|2[0-3])H(\d\d?)M")


def read_ods(archive: ZipFile) -> list[Worksheet]:
    """Return the worksheets of `archive`."""
    worksheets = []
    hidden_styles = set()
    builder = _WorksheetBuilder()
    with archive.open("content.xml") as file:
        for _, element in iterparse(file):
            if element.tag == f"{_TABLE}table-row":
                builder.add_row(element)
                element.clear()
            elif element.tag == f"{_TABLE}table-column":
                builder.add_column(element)
            elif element.tag == f"{_STYLE}style":
                if any(child.get(f"{_TABLE}display") == "false" for child in element):
                    hidden_styles.add(element.get(f"{_STYLE}name"))
            elif element.tag == f"{_TABLE}table":
                builder.worksheet.name = element.get(f"{_TABLE}name", "")
                builder.worksheet.is_hidden = element.get(f"{_TABLE}style-name") in hidden_styles
                worksheets.append(builder.worksheet)
                builder = _WorksheetBuilder(builder.cell_count)
    return worksheets


class _WorksheetBuilder:
    """Expands the run-length encoded rows and columns of one table."""

    def __init__(self, cell_count: int = 0) -> None:
        self.worksheet = Worksheet("")
        self.cell_count = cell_count
        self._next_row = 1
        self._next_column = 0

    def add_column(self, element: Element) -> None:
        """Record whether the columns of `element` are hidden."""
        start = self._next_column
        self._next_column += _get_count(element, "columns-repeated")
        if _is_hidden(element):
            self._count_cells(self._next_column - start)
            self.worksheet.hidden_columns.update(range(start, self._next_column))

    def add_row(self, element: Element) -> None:
        """Add the non-empty cells of the rows of `element`."""
        start = self._next_row
        cells = dict(self._iterate_cells(element))
        self._next_row += _get_count(element, "rows-repeated")
        if not cells:
            return
        self._count_cells(len(cells) * (self._next_row - start - 1))
        for row_number in range(start, self._next_row):
            self.worksheet.cells[row_number] = dict(cells)
        if _is_hidden(element):
            self.worksheet.hidden_rows.update(range(start, self._next_row))

    def _iterate_cells(self, row: Element) -> Iterator[tuple[int, str]]:
        column = 0
        for cell in row:
            repeat_count = _get_count(cell, "columns-repeated")
            if cell.tag == f"{_TABLE}table-cell" and (text := _get_displayed_text(cell).strip()):
                self._count_cells(repeat_count)
                self._add_merged_range(cell, column)
                for offset in range(repeat_count):
                    yield column + offset, text
            column += repeat_count

    def _add_merged_range(self, cell: Element, column: int) -> None:
        last_row = self._next_row + _get_count(cell, "rows-spanned") - 1
        last_column = column + _get_count(cell, "columns-spanned") - 1
        if (last_row, last_column) != (self._next_row, column):
            merged_range = CellRange(self._next_row, column, last_row, last_column)
            self.worksheet.merged_ranges.append(merged_range)

    def _count_cells(self, cell_count: int) -> None:
        self.cell_count += cell_count
        check_cell_count(self.cell_count)


def _get_count(element: Element, name: str) -> int:
    return max(int(element.get(f"{_TABLE}number-{name}", 1)), 1)


def _is_hidden(element: Element) -> bool:
    return element.get(f"{_TABLE}visibility", "visible") != "visible"


def _get_displayed_text(cell: Element) -> str:
    """Return the text of `cell`, replacing the spellings that depend on the locale."""
    if date_value := cell.get(f"{_OFFICE}date-value"):
        return format_datetime(datetime.fromisoformat(date_value)).removesuffix("T00:00")
    if time_value := _TIME_OF_DAY.match(cell.get(f"{_OFFICE}time-value", "")):
        return f"{int(time_value[1]):02}:{int(time_value[2]):02}"
    if boolean_value := cell.get(f"{_OFFICE}boolean-value"):
        return boolean_value.title()
    text = "\n".join(map(_get_paragraph_text, cell.iterfind(f"{_TEXT}p")))
    if value := cell.get(f"{_OFFICE}value"):
        if not text:
            return format_general(float(value))
        return _LOCALE_DEPENDENT_NUMBER.sub(lambda match: _resolve_number(match[0], value), text)
    return text


def _resolve_number(text: str, value: str) -> str:
    """Return `text`, such as 1.200, in plain digits, using the cell's stored `value`."""
    if abs(float(value)) >= 999.5:
        return re.sub("[.,]", "", text)
    return text.replace(",", ".")


def _get_paragraph_text(paragraph: Element) -> str:
    for element in paragraph.iter():
        if element.tag in _WHITESPACE_TAGS:
            element.text = " "
    return "".join(paragraph.itertext())
