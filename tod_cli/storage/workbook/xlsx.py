"""Streaming the cells of an xlsx workbook.

calamine exposes neither number formats nor hidden rows and columns, and allocates every cell up
to the last one. openpyxl is several times slower on large sheets.
"""

import posixpath
import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from xml.etree.ElementTree import Element, iterparse, parse
from zipfile import ZipFile

from tod_cli.storage.workbook.number_format import (
    BUILTIN_FORMATS,
    Formatter,
    create_formatter,
    format_datetime,
    format_general,
)
from tod_cli.storage.workbook.worksheet import UNCALCULATED, CellRange, Worksheet

MAX_COLUMN_COUNT = 16_384  # the format's own limit

_TRUE = ("1", "true")
_DIGITS = "0123456789"
_ESCAPED_CHARACTER = re.compile("_x([0-9A-Fa-f]{4})_")


def read_xlsx(archive: ZipFile) -> list[Worksheet]:
    """Return the worksheets of `archive`. The cells of hidden ones are not read."""
    return _XlsxReader(archive).read_worksheets()


class _XlsxReader:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        workbook_path = dict(self._read_relationships("").values())["officeDocument"]
        self._workbook = self._read_xml(workbook_path)
        self._relationships = self._read_relationships(workbook_path)
        self._namespace = self._workbook.tag.removesuffix("workbook")
        self._value_tag = f"{self._namespace}v"
        self._text_tag = f"{self._namespace}t"
        paths = dict(self._relationships.values())
        self._shared_strings = self._read_shared_strings(paths.get("sharedStrings", ""))
        self._formatters = self._read_formatters(paths.get("styles", ""))

    def read_worksheets(self) -> list[Worksheet]:
        """Return the worksheets in the workbook's order, without its chart sheets."""
        worksheets = []
        for element in self._workbook.iterfind("{*}sheets/{*}sheet"):
            attributes = {key.rpartition("}")[2]: value for key, value in element.items()}
            part_type, path = self._relationships[attributes["id"]]
            if part_type != "worksheet":
                continue
            is_hidden = attributes.get("state", "visible") != "visible"
            worksheets.append(Worksheet(attributes["name"], is_hidden))
            if not is_hidden:
                self._read_cells(path, worksheets[-1])
        return worksheets

    def _read_xml(self, path: str) -> Element:
        with self._archive.open(self._members[path]) as file:
            return parse(file).getroot()

    def _iterate_elements(self, path: str, *tag_names: str) -> Iterator[tuple[str, Element]]:
        """Yield the elements of `path` that have one of `tag_names`, freeing each afterwards."""
        tags = {self._namespace + name: name for name in tag_names}
        with self._archive.open(self._members[path]) as file:
            for _, element in iterparse(file):
                if element.tag in tags:
                    yield tags[element.tag], element
                    element.clear()

    def _read_relationships(self, part_path: str) -> dict[str, tuple[str, str]]:
        """Return the type and path of each part that `part_path` refers to, by relationship id."""
        directory, name = posixpath.split(part_path)
        relationships = {}
        for element in self._read_xml(posixpath.join(directory, "_rels", f"{name}.rels")):
            path = posixpath.normpath(posixpath.join(directory, element.attrib["Target"]))
            part_type = posixpath.basename(element.attrib["Type"])
            relationships[element.attrib["Id"]] = (part_type, path.lstrip("/").lower())
        return relationships

    def _read_shared_strings(self, path: str) -> list[str]:
        if path not in self._members:
            return []
        return [self._get_text(element) for _, element in self._iterate_elements(path, "si")]

    def _read_formatters(self, path: str) -> dict[str, Formatter]:
        """Return the formatter of each cell style, keyed by the style's index."""
        if path not in self._members:
            return {}
        styles = self._read_xml(path)
        format_codes = dict(BUILTIN_FORMATS)
        for element in styles.iterfind("{*}numFmts/{*}numFmt"):
            format_codes[int(element.attrib["numFmtId"])] = element.get("formatCode", "")
        properties = self._workbook.find("{*}workbookPr")
        is_date_1904 = properties is not None and properties.get("date1904") in _TRUE
        get_formatter = cache(create_formatter)
        formatters = {}
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            format_code = format_codes.get(int(style.get("numFmtId", 0)), "")
            formatters[str(index)] = get_formatter(format_code, is_date_1904=is_date_1904)
        return formatters

    def _read_cells(self, path: str, worksheet: Worksheet) -> None:
        row_number = 0
        for name, element in self._iterate_elements(path, "row", "col", "mergeCell"):
            is_hidden = element.get("hidden") in _TRUE
            if name == "row":
                row_number = int(element.get("r", row_number + 1))
                if cells := self._read_row(element):
                    worksheet.cells[row_number] = cells
                if is_hidden:
                    worksheet.hidden_rows.add(row_number)
            elif name == "mergeCell":
                worksheet.merged_ranges.append(_parse_range(element.attrib["ref"]))
            elif is_hidden or element.get("width") == "0":
                end = min(int(element.attrib["max"]), MAX_COLUMN_COUNT)
                worksheet.hidden_columns.update(range(max(int(element.attrib["min"]) - 1, 0), end))

    def _read_row(self, row: Element) -> dict[int, str]:
        cells = {}
        column = -1
        for cell in row:
            reference = cell.get("r")
            column = _parse_column(reference.rstrip(_DIGITS)) if reference else column + 1
            if len(cell) and (text := self._get_displayed_text(cell).strip()):
                cells[column] = text
        return cells

    def _get_displayed_text(self, cell: Element) -> str:
        cell_type = cell.get("t", "n")
        if cell_type == "inlineStr":
            return self._get_text(cell[-1])
        value = cell.findtext(self._value_tag)
        if not value:
            has_formula = cell.find(f"{self._namespace}f") is not None
            return UNCALCULATED if has_formula and cell_type != "str" else ""
        match cell_type:
            case "s":
                return self._shared_strings[int(value)]
            case "n":
                return self._formatters.get(cell.get("s", "0"), format_general)(float(value))
            case "b":
                return str(value in _TRUE)
            case "d" if "-" in value:
                return format_datetime(datetime.fromisoformat(value)).removesuffix("T00:00")
        return value

    def _get_text(self, string: Element) -> str:
        """Return the text of a plain or rich `string`, without its phonetic annotations."""
        text = string.findtext(self._text_tag)
        if text is None:
            text = "".join(run.text or "" for run in string.iterfind("{*}r/{*}t"))
        if "_x" in text:
            return _ESCAPED_CHARACTER.sub(lambda match: chr(int(match[1], 16)), text)
        return text


@cache
def _parse_column(letters: str) -> int:
    """Return the zero-based index of the column `letters`."""
    number = 0
    for letter in letters.strip("$").upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1


def _parse_range(reference: str) -> CellRange:
    bounds = []
    for corner in (reference.partition(":")[0], reference.rpartition(":")[2]):
        letters = corner.rstrip(_DIGITS)
        bounds += [int(corner.removeprefix(letters)), _parse_column(letters)]
    return CellRange(*bounds)
