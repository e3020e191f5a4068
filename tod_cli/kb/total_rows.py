"""Detecting the total and subtotal rows of a table."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from math import isclose

from tod_cli.kb.cell_parsing import is_unknown, parse_number

STALE_TOTAL_TOLERANCE = 0.25  # relative to the sum of the rows above

_KEYWORD = r"(?:(?:grand|sub)[ -]?)?totals?|sum|(?:gesamt|zwischen)?summe|gesamt(?:ergebnis)?"
_LABEL = re.compile(rf"^(?:{_KEYWORD})\b|\b(?:{_KEYWORD}):?$", re.IGNORECASE)
_COMPOUND_LABEL = re.compile(r"(?:grand|sub)[ -]?total|zwischensumme|gesamt\w", re.IGNORECASE)
_BARE_LABEL = re.compile(r"(?:totals?|summe|gesamt):?(?: ?\(.*\))?:?", re.IGNORECASE)


def find_total_rows(rows: Sequence[Sequence[str]]) -> list[int]:
    """Return the indices of the `rows` that aggregate other rows.

    A label such as "Total" is not enough, because an entity may have that name: the row's
    other cells must be those of a total too.
    """
    labeled_indices = set()
    for index, row in enumerate(rows):
        label = get_label(row).lower()
        # The substring tests are much faster than the pattern, and every table load runs them.
        if ("total" in label or "sum" in label or "gesamt" in label) and _LABEL.search(label):
            labeled_indices.add(index)
    if len(rows) > 2 and not any(rows[-1][:1]) and not _count_text_cells(rows[-1]):
        labeled_indices.add(len(rows) - 1)  # sums with no label
    detector = _TotalDetector(rows)
    for index in sorted(labeled_indices):
        detector.classify_row(index)
    return detector.total_indices


def get_label(row: Sequence[str]) -> str:
    """Return the first non-empty cell of `row`."""
    return next(filter(None, row), "")


class _TotalDetector:
    """Classifies rows from top to bottom, excluding earlier totals from later sums."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        self._rows = rows
        self._prefix_sums: dict[tuple[int, str], list[float]] = {}
        self._excluded_sums: dict[tuple[int, str], float] = {}
        self.total_indices: list[int] = []

    def classify_row(self, index: int) -> None:
        """Append `index` to `total_indices` if its row is a total."""
        if not self._is_total(index):
            return
        self.total_indices.append(index)
        for key, value in self._parse_row(index).items():
            self._excluded_sums[key] = self._excluded_sums.get(key, 0) + value

    def _is_total(self, index: int) -> bool:
        row = self._rows[index]
        label = get_label(row)
        if _COMPOUND_LABEL.match(label) and (_count_text_cells(row) == 1 or self._has_sum(index)):
            return True
        is_bare = bool(_BARE_LABEL.fullmatch(label))
        if _count_text_cells(row) > 1:
            return is_bare and self._has_sum(index, min_row_count=2)
        if not _LABEL.search(label):
            return self._max_text_cell_count > 0 and self._has_sum(index, min_row_count=2)
        lacks_attributes = self._max_text_cell_count > 1
        if self._has_sum(index, min_row_count=1 if lacks_attributes or is_bare else 2):
            return True
        # A total is stale after an edit of a CSV file, and absent if it is an unsaved formula.
        if not is_bare:
            return False
        if lacks_attributes or not self._parse_row(index):
            return True
        return index == len(self._rows) - 1 and self._has_sum(index, 2, STALE_TOTAL_TOLERANCE)

    def _has_sum(self, index: int, min_row_count: int = 1, tolerance: float = 1e-4) -> bool:
        """Return whether a cell of row `index` sums its group, all rows above, or all below."""
        group_start = self.total_indices[-1] + 1 if self.total_indices else 0
        for key, value in self._parse_row(index).items():
            sums = self._get_prefix_sums(key)
            candidates = [
                (sums[index] - sums[group_start], index - group_start),
                (sums[index] - self._excluded_sums.get(key, 0), index - len(self.total_indices)),
            ]
            if index == 0:
                candidates.append((sums[-1] - sums[1], len(self._rows) - 1))
            for total, row_count in candidates:
                is_equal = isclose(value, total, rel_tol=tolerance, abs_tol=0.011)
                if value and is_equal and row_count >= min_row_count:
                    return True
        return False

    def _parse_row(self, index: int) -> dict[tuple[int, str], float]:
        """Return the numbers of row `index`, keyed by column index and decimal separator."""
        numbers = {}
        for column_index, cell in enumerate(self._rows[index]):
            for separator in ".,":
                if value := parse_number(cell, separator):
                    numbers[column_index, separator] = float(value)
        return numbers

    def _get_prefix_sums(self, key: tuple[int, str]) -> list[float]:
        if key not in self._prefix_sums:
            column_index, separator = key
            cells = [row[column_index] for row in self._rows]
            values = {cell: float(parse_number(cell, separator) or 0) for cell in set(cells)}
            self._prefix_sums[key] = list(accumulate((values[cell] for cell in cells), initial=0.0))
        return self._prefix_sums[key]

    @cached_property
    def _max_text_cell_count(self) -> int:
        return max(map(_count_text_cells, self._rows[:100]))


def _count_text_cells(row: Sequence[str]) -> int:
    """Count the cells of `row` that are known and are not amounts."""
    return sum(
        not (is_unknown(cell) or parse_number(cell) or parse_number(cell, ",")) for cell in row
    )
