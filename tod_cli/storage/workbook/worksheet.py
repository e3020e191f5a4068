"""The sparse worksheet that every workbook reader returns."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tod_cli.core.errors import TodError

MAX_CELL_COUNT = 20_000_000
MAX_CHARACTER_COUNT = 200_000_000
UNCALCULATED = "#UNCALCULATED!"  # a formula that was saved without its result


class WorkbookTooLargeError(TodError):
    """A workbook expands beyond a size limit."""


class CellRange(NamedTuple):
    """Inclusive bounds; rows count from 1 and columns from 0."""

    first_row: int
    first_column: int
    last_row: int
    last_column: int


@dataclass
class Worksheet:
    """The non-empty cells of one sheet. Memory use does not depend on their coordinates."""

    name: str
    is_hidden: bool = False
    cells: dict[int, dict[int, str]] = field(default_factory=dict)  # by row, then by column
    merged_ranges: list[CellRange] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)

    def get_used_columns(self) -> list[int]:
        """Return the sorted indices of the columns that have a cell."""
        return sorted(set().union(*self.cells.values()))

    def check_size(self) -> None:
        """Raise WorkbookTooLargeError if the used rows and columns exceed the size limits."""
        check_cell_count(len(self.cells) * len(self.get_used_columns()))
        character_count = sum(sum(map(len, row.values())) for row in self.cells.values())
        if character_count > MAX_CHARACTER_COUNT:
            raise WorkbookTooLargeError(f"holds over {MAX_CHARACTER_COUNT:,} characters")

    def fill_merged_rows(self) -> None:
        """Copy each merged range's value down its first column."""
        for merged_range, value, row_numbers in self._iterate_merged_ranges():
            for row_number in row_numbers:
                self.cells[row_number][merged_range.first_column] = value

    def fill_merged_columns(self, header_row: int) -> None:
        """Copy each merged range's value across its columns, in the rows below `header_row`.

        A range that starts in the table's first column is a label, such as a section heading
        or "Total", and is not copied.
        """
        columns = sorted(self.cells.get(header_row, ()))
        for merged_range, value, row_numbers in self._iterate_merged_ranges():
            start = bisect_right(columns, merged_range.first_column)
            end = bisect_right(columns, merged_range.last_column)
            if merged_range.first_row > header_row and start > 1:
                for row_number in row_numbers:
                    self.cells[row_number].update(dict.fromkeys(columns[start:end], value))

    def _iterate_merged_ranges(self) -> Iterator[tuple[CellRange, str, list[int]]]:
        """Yield each non-empty merged range with its value and the used rows that it covers."""
        used_rows = sorted(self.cells)
        covered_row_count = 0
        for merged_range in self.merged_ranges:
            if value := self.cells.get(merged_range.first_row, {}).get(merged_range.first_column):
                start = bisect_left(used_rows, merged_range.first_row)
                end = bisect_right(used_rows, merged_range.last_row)
                covered_row_count += end - start
                check_cell_count(covered_row_count)
                yield merged_range, value, used_rows[start:end]


def check_cell_count(cell_count: int) -> None:
    """Raise WorkbookTooLargeError if `cell_count` exceeds MAX_CELL_COUNT."""
    if cell_count > MAX_CELL_COUNT:
        raise WorkbookTooLargeError(f"has over {MAX_CELL_COUNT:,} cells")
