"""A reader of tabular files: CSV with any separator, or a workbook's worksheet."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tod_cli.core.errors import TodError
from tod_cli.core.text_normalization import strip_control_characters
from tod_cli.storage.encoding import decode_bytes
from tod_cli.storage.workbook.worksheet import Worksheet

MAX_TABLE_BYTES = 200_000_000
HEADER_SEARCH_ROW_COUNT = 20  # rows
HEADER_SEARCH_CHARACTERS = 200_000
MAX_LISTED_ROWS = 10
SEPARATORS = ",;\t|"
WORKBOOK_MAGIC_BYTES = (
    b"PK\x03\x04",
    b"\xd0\xcf\x11\xe0",
)  # the magic bytes of xlsx or ods, and of xls

type NumberedRows = Iterator[tuple[int, list[str]]]  # the cells of each row, with its line number

_FORMULA_PREFIX = re.compile(r"(?!-[\d.]+$)[=+@\t\r-]")
_QUOTED_TSV_FIELD = re.compile(r'(?<![^\t\n]) *"(?:(?P<content>(?:[^"]|"")*+)" *(?![^\t\n]))?')

csv.field_size_limit(MAX_TABLE_BYTES)


class _HeaderCandidate(NamedTuple):
    line_number: int
    cells: list[str]
    separator: str
    score: float


class Sheet:
    """A delimited text file or one visible worksheet, with its header row located."""

    def __init__(
        self,
        path: Path,
        score_header: Callable[[list[str]], float],
        min_score_ratio: float = 1,
        worksheet_index: int = 0,
        encoding: str | None = None,
        *,
        include_hidden: bool = False,
    ) -> None:
        """Open `path`: text in `encoding`, or the visible worksheet at `worksheet_index`.

        The header is the first of the top rows whose score is at least `min_score_ratio` times
        the best. Hidden rows and columns are left out unless `include_hidden` is set.
        """
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise TodError(
                f"{path} is over {MAX_TABLE_BYTES // 10**6} MB, the limit for a table. Split it."
            )
        self.path = path
        self._score_header = score_header
        self._min_score_ratio = min_score_ratio
        self._include_hidden = include_hidden
        self._text = ""
        worksheets = []
        data = path.read_bytes()
        if data.startswith(WORKBOOK_MAGIC_BYTES):
            from tod_cli.storage.workbook.loading import load_worksheets

            worksheets = load_worksheets(path, data)
        else:
            self._text = decode_bytes(data, path, encoding)
        self._worksheets = [worksheet for worksheet in worksheets if not worksheet.is_hidden]
        self.worksheet_names = [worksheet.name for worksheet in self._worksheets]
        self.hidden_worksheet_names = [
            worksheet.name for worksheet in worksheets if worksheet.is_hidden
        ]
        self._select_worksheet(worksheet_index)

    def open_worksheet(self, worksheet_index: int) -> Sheet:
        """Return the visible worksheet at `worksheet_index`, without reading the file again."""
        sheet = copy(self)
        sheet._select_worksheet(worksheet_index)
        return sheet

    def iter_rows(self, column_names: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each data row, keyed by `column_names`. An empty name skips its column."""
        if duplicates := [name for name in column_names if name and column_names.count(name) > 1]:
            raise TodError(
                f"{self.path}, line {self.header_line_number}: "
                f'two columns are "{duplicates[0]}". Rename one.'
            )
        for line, cells in self._iterate_lines(self.separator, strict=True):
            if line <= self.header_line_number:
                continue
            if any(cells[len(column_names) :]) or any(column_names[len(cells) :]):
                raise self._create_row_error(
                    line, f"{len(cells)} cells under {len(column_names)} headers"
                )
            yield (
                line,
                {name: cell for name, cell in zip(column_names, cells, strict=False) if name},
            )

    def describe_hidden_cells(self) -> list[str]:
        """Return a phrase for each hidden column that was left out, and one for hidden rows."""
        worksheet = self._worksheet
        if worksheet is None or self._include_hidden:
            return []
        phrases = []
        header_cells = worksheet.cells.get(self.header_line_number, {})
        for column in worksheet.get_used_columns():
            if column in worksheet.hidden_columns:
                name = strip_control_characters(header_cells.get(column, f"column {column + 1}"))
                phrases.append(f'the hidden column "{name}"')
        if hidden_rows := sorted(worksheet.hidden_rows & worksheet.cells.keys()):
            numbers = ", ".join(map(str, hidden_rows[:MAX_LISTED_ROWS]))
            if len(hidden_rows) > MAX_LISTED_ROWS:
                numbers += f" and {len(hidden_rows) - MAX_LISTED_ROWS:,} more"
            noun = "rows" if len(hidden_rows) > 1 else "row"
            phrases.append(f"the hidden or filtered {noun} {numbers}")
        return phrases

    @cached_property
    def _is_unquoted_tsv(self) -> bool:
        return _has_literal_quotes(self._text)

    def _select_worksheet(self, worksheet_index: int) -> None:
        self._worksheet = self._worksheets[worksheet_index] if self._worksheets else None
        candidate = self._find_header()
        self.header_line_number = candidate.line_number
        self.header = candidate.cells
        self.separator = candidate.separator
        if self._worksheet:
            self._worksheet.fill_merged_columns(self.header_line_number)

    def _find_header(self) -> _HeaderCandidate:
        candidates = []
        separators = "," if self._worksheet else SEPARATORS
        for separator in separators:
            for line, cells in islice(
                self._iterate_lines(separator, strict=False), HEADER_SEARCH_ROW_COUNT
            ):
                score = self._score_header(cells)
                candidates.append(_HeaderCandidate(line, cells, separator, score))
        if not candidates:
            return _HeaderCandidate(1, [], ",", 0)
        best = max(candidates, key=lambda candidate: candidate.score)
        min_score = self._min_score_ratio * best.score
        for candidate in candidates:
            if candidate.separator != best.separator or candidate.score < min_score:
                continue
            is_full_width = _get_width(candidate.cells) >= _get_width(best.cells)
            if self._min_score_ratio == 1 or is_full_width:
                return candidate
        return best

    def _iterate_lines(self, separator: str, *, strict: bool) -> NumberedRows:
        """Yield the non-empty rows. Without `strict`, only the start of a text file is parsed."""
        if self._worksheet:
            lines = self._iterate_worksheet(self._worksheet)
        else:
            lines = self._iterate_text(separator, strict=strict)
        return ((line, cells) for line, cells in lines if any(cells))

    def _iterate_worksheet(self, worksheet: Worksheet) -> NumberedRows:
        columns = worksheet.get_used_columns()
        if not self._include_hidden:
            columns = [column for column in columns if column not in worksheet.hidden_columns]
        for line, cells in sorted(worksheet.cells.items()):
            if self._include_hidden or line not in worksheet.hidden_rows:
                yield line, [cells.get(column, "") for column in columns]

    def _iterate_text(self, separator: str, *, strict: bool) -> NumberedRows:
        text = self._text if strict else self._text[:HEADER_SEARCH_CHARACTERS]
        stream = io.StringIO(text, newline=None)
        is_exhausted = False

        def iterate_physical_lines() -> Iterator[str]:
            nonlocal is_exhausted
            yield from stream
            is_exhausted = True

        is_unquoted = separator == "\t" and self._is_unquoted_tsv
        reader = csv.reader(
            iterate_physical_lines(),
            delimiter=separator,
            skipinitialspace=True,
            quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
        )
        line = 1
        for cells in reader:
            if strict and is_exhausted:  # csv.reader accepts a quote that runs to the end
                raise self._create_row_error(line, "a quote is never closed")
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1

    def _create_row_error(self, line: int, cause: str) -> TodError:
        return TodError(
            f"{self.path}, line {line}: {cause}. "
            f'Give each column one cell, and quote a cell that holds "{self.separator}".'
        )


def _has_literal_quotes(text: str) -> bool:
    """Return whether the tab-separated `text` was written without quoting.

    It was if a leading quote does not enclose exactly one field, or encloses complete rows.
    """
    if '"' not in text or "\t" not in text:
        return False
    text = text.replace("\r", "\n")
    tab_count = max(
        line.count("\t")
        for line in text.split("\n", HEADER_SEARCH_ROW_COUNT)[:HEADER_SEARCH_ROW_COUNT]
    )
    for field in _QUOTED_TSV_FIELD.finditer(text):
        if field["content"] is None:
            return True
        if "\n" in field["content"] and field["content"].count("\t") >= tab_count > 0:
            return True
    return False


def _get_width(cells: list[str]) -> int:
    return max((index for index, cell in enumerate(cells) if cell), default=0)


def escape_formula(cell: str) -> str:
    """Prefix `cell` with an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{cell}" if _FORMULA_PREFIX.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Remove from `cell` the apostrophe that escapes a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA_PREFIX.match(cell[1:]) else cell
