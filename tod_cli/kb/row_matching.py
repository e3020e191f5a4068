"""Resolving a stored reservation to a row of a table that may have been edited since."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, time, timedelta
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from rapidfuzz import fuzz

from tod_cli.core.date_parsing import parse_date
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.core.value_parsing import parse_time
from tod_cli.kb.reservation import Reservation
from tod_cli.kb.table import Table
from tod_cli.kb.table_io import Row

MAX_STORED_SAME_NAME_ROWS = 100
MIN_SPELLING_SIMILARITY = 85  # percent

_WORD = re.compile(r"\w+")
_DESCRIPTIVE_TYPES = ("category", "name", "place", "text", "day", "date", "time")


class RowContext(msgspec.Struct, frozen=True):
    """The other rows that the table had when a row was booked. None of them is the booked row."""

    names_digest: str  # the key of the table's stored list of row names
    same_name_rows: list[dict[str, str]] = msgspec.field(name="namesakes")
    is_unnamed: bool


class RowMatch(NamedTuple):
    """The rows that a reservation holds, and the one row that it certainly belongs to, if any."""

    candidate_indices: tuple[int, ...] = ()
    row_index: int | None = None


class _RowComparison(NamedTuple):
    """How the cells of a row compare with those of a snapshot."""

    descriptive_columns: frozenset[str]  # those that agree, among the key and the searched slots
    equal_count: int  # of cells other than the key
    cell_count: int
    has_similar_name: bool
    has_descriptive_change: bool

    @property
    def similarity_score(self) -> tuple[int, int]:
        return len(self.descriptive_columns), self.equal_count

    @property
    def is_half_equal(self) -> bool:
        return 2 * self.equal_count >= self.cell_count

    @property
    def is_renamed_row(self) -> bool:
        is_otherwise_equal = 0 < self.equal_count == self.cell_count
        return is_otherwise_equal or (self.has_similar_name and self.is_half_equal)


class RowMatcher:
    """Matches row snapshots to `table`. An ambiguous snapshot holds every row that it may be."""

    def __init__(self, table: Table, load_names: Callable[[str], bytes]) -> None:
        """Match against `table`. `load_names` returns the `encoded_names` under a digest."""
        self.table = table
        self._load_names = load_names
        self._key = table.domain.key
        self._new_names: dict[str, list[str]] = {}
        self._descriptive_columns = {
            slot.name
            for slot in table.domain.informable_slots
            if slot.type in _DESCRIPTIVE_TYPES and slot.name not in table.domain.filter
        }

    @cached_property
    def has_own_schedule(self) -> bool:
        """Whether rows carry their own date or time, as in a timetable."""
        slots = self.table.domain.informable_slots
        return any(slot.type == "time" or slot.value_type.is_calendar_day for slot in slots)

    @cached_property
    def encoded_names(self) -> bytes:
        """The table's row names, as a JSON array."""
        return self.table.encode_names()

    @cached_property
    def _names_digest(self) -> str:
        return blake2b(self.encoded_names, digest_size=12).hexdigest()

    def find_unchanged_row(self, reservation: Reservation) -> int | None:
        """Return the index of the row that has the entity id and the cells of `reservation`."""
        index = self.table.find_row_index(reservation.entity_id)
        if index is None or _drop_empty_cells(self.table.rows[index]) != reservation.row:
            return None
        return index

    def capture_context(self, row_index: int) -> RowContext:
        """Return the context to store with a booking of the row at `row_index`."""
        row = _drop_empty_cells(self.table.rows[row_index])
        name = self.table.get_name(row_index)
        row_indices = self.table.find_rows_by_name(name)
        same_name_rows = [_drop_empty_cells(self.table.rows[index]) for index in row_indices]
        same_name_rows.sort(
            key=lambda other: self._compare(row, other).similarity_score, reverse=True
        )
        other_rows = [
            other for other in same_name_rows if not self._has_same_attributes(row, other)
        ]
        return RowContext(
            self._names_digest, other_rows[:MAX_STORED_SAME_NAME_ROWS], is_unnamed=not name
        )

    def match(self, reservation: Reservation, context: RowContext | None) -> RowMatch:
        """Resolve the row snapshot of `reservation`. Format 1 stored no `context`."""
        row_index = self.find_unchanged_row(reservation)
        if row_index is not None:
            return RowMatch((row_index,), row_index)
        snapshot = {self._key: reservation.name, **reservation.row}
        name = self._get_stored_name(reservation, context)
        same_name_candidates = self._compare_rows(
            snapshot, self.table.find_rows_by_name(name), context
        )
        candidates = dict(same_name_candidates)
        if context or not same_name_candidates:
            candidates = self._find_renamed_rows(snapshot, context) | same_name_candidates
        if context and name and not same_name_candidates:
            candidates |= self._find_reworded_rows(snapshot, context)
        best_indices = _select_best_candidates(candidates)
        if not best_indices:
            return RowMatch()
        comparison = candidates[best_indices[0]]
        if best_indices[0] in same_name_candidates:
            # Only the descriptive cells tell apart rows that share a name or have none.
            had_unique_name = bool(name and context and not context.same_name_rows)
            is_certain = had_unique_name or not comparison.has_descriptive_change
        else:
            is_certain = comparison.is_renamed_row
        first_row = self.table.rows[best_indices[0]]
        other_rows = (self.table.rows[index] for index in best_indices[1:])
        if not all(self._has_same_attributes(first_row, row) for row in other_rows):
            is_certain = False
        if len(best_indices) > 1 and best_indices[0] not in same_name_candidates:
            is_certain = False
        return RowMatch(tuple(best_indices), best_indices[0] if is_certain else None)

    def apply_schedule_edits(self, reservation: Reservation, row: Row, today: date) -> Reservation:
        """Shift `reservation` by any edit of the date or time that its `row` carries itself."""
        start = reservation.start
        if start.date() < today:
            return reservation
        for slot in reversed(self.table.domain.informable_slots):
            old_cell = reservation.row.get(slot.name, "").lower()
            new_cell = row.get(slot.name, "").lower()
            if old_cell == new_cell or slot.follows or slot.name in reservation.details:
                continue
            if slot.type == "time" and (minutes := parse_time(new_cell)) is not None:
                start = datetime.combine(start.date(), time()) + timedelta(minutes=minutes)
            elif slot.value_type.is_calendar_day and (day := parse_date(new_cell, today)):
                start = datetime.combine(day, start.time())
        return replace(reservation, start=start, end=start + (reservation.end - reservation.start))

    def _get_stored_name(self, reservation: Reservation, context: RowContext | None) -> str:
        """Return the name that the booked row had, or "" if the index had generated it."""
        name = reservation.name.lower()
        if context:
            return "" if context.is_unnamed else name
        is_generated = re.fullmatch(
            rf"{re.escape(self.table.domain.get_noun())} \d+", reservation.name
        )
        return "" if is_generated and not self.table.find_rows_by_name(name) else name

    def _find_renamed_rows(
        self, snapshot: Row, context: RowContext | None
    ) -> dict[int, _RowComparison]:
        """Return the rows under another name that `snapshot` may have become."""
        if context is None:
            comparisons = self._compare_rows(snapshot, range(len(self.table.rows)), None)
            return {
                index: comparison
                for index, comparison in comparisons.items()
                if comparison.is_renamed_row
            }
        indices: list[int] = []
        for name in self._get_new_names(context.names_digest):
            indices += self.table.find_rows_by_name(name)
        comparisons = self._compare_rows(snapshot, indices, context)
        return {
            index: comparison
            for index, comparison in comparisons.items()
            if comparison.is_half_equal or comparison.has_similar_name
        }

    def _find_reworded_rows(self, snapshot: Row, context: RowContext) -> dict[int, _RowComparison]:
        """Return the new rows whose name is that of `snapshot` with words added or removed."""
        old_words = set(_WORD.findall(snapshot[self._key].lower()))
        indices: list[int] = []
        for name in self._get_new_names(context.names_digest):
            words = set(_WORD.findall(name))
            if words and old_words and (old_words <= words or words <= old_words):
                indices += self.table.find_rows_by_name(name)
        return {
            index: comparison._replace(
                descriptive_columns=comparison.descriptive_columns | {self._key}
            )
            for index, comparison in self._compare_rows(snapshot, indices, context).items()
        }

    def _get_new_names(self, names_digest: str) -> list[str]:
        """Return the names that more rows have now than in the list under `names_digest`."""
        if names_digest not in self._new_names:
            old_names = Counter(msgspec.json.decode(self._load_names(names_digest)))
            new_names = Counter(msgspec.json.decode(self.encoded_names)) - old_names
            self._new_names[names_digest] = list(new_names)
        return self._new_names[names_digest]

    def _compare_rows(
        self, snapshot: Row, indices: Iterable[int], context: RowContext | None
    ) -> dict[int, _RowComparison]:
        """Compare `snapshot` with each row, unless that is closer to a row in `context`."""
        same_name_rows = context.same_name_rows if context else []
        comparisons = {}
        for index in indices:
            row = self.table.rows[index]
            comparison = self._compare(snapshot, row)
            if all(
                self._compare(other, row).similarity_score <= comparison.similarity_score
                for other in same_name_rows
            ):
                comparisons[index] = comparison
        return comparisons

    def _compare(self, snapshot: Row, row: Row) -> _RowComparison:
        name = snapshot.get(self._key, "")
        is_generated = not self._has_name(row)
        has_similar_name = not is_generated and _is_similar(name, row.get(self._key, ""))
        descriptive_columns = {self._key} if has_similar_name else set()
        equal_count = 0
        cell_count = 0
        has_descriptive_change = False
        for column, old_cell in snapshot.items():
            # A column that is absent was renamed if the row has the value, and removed if not.
            if column == self._key or (column not in row and old_cell not in row.values()):
                continue
            new_cell = row.get(column, old_cell)
            is_equal = old_cell.casefold() == new_cell.casefold()
            cell_count += 1
            equal_count += is_equal
            if column in self._descriptive_columns:
                if is_equal or _is_similar(old_cell, new_cell):
                    descriptive_columns.add(column)
                else:
                    has_descriptive_change = True
        return _RowComparison(
            frozenset(descriptive_columns),
            equal_count,
            cell_count,
            has_similar_name,
            has_descriptive_change,
        )

    def _has_name(self, row: Row) -> bool:
        name = row.get(self._key, "")
        noun, _, number = name.rpartition(" ")
        if noun != self.table.domain.get_noun() or not number.isdecimal():
            return True
        return bool(self.table.find_rows_by_name(name.lower()))

    def _has_same_attributes(self, row: Row, other: Row) -> bool:
        """Return whether `row` and `other` are equal in every column but the key."""
        return {**row, self._key: ""} == {**other, self._key: ""}


def _select_best_candidates(candidates: Mapping[int, _RowComparison]) -> list[int]:
    """Return the candidates that no other one dominates, in table order.

    A candidate is dominated by one that agrees in more descriptive columns, its own included,
    or in the same ones and in more cells.
    """
    best_counts: dict[frozenset[str], int] = {}
    for comparison in candidates.values():
        columns = comparison.descriptive_columns
        best_counts[columns] = max(best_counts.get(columns, 0), comparison.equal_count)
    best_indices = []
    for index, comparison in sorted(candidates.items()):
        columns = comparison.descriptive_columns
        is_dominated = any(columns < other_columns for other_columns in best_counts)
        if not is_dominated and comparison.equal_count == best_counts[columns]:
            best_indices.append(index)
    return best_indices


def _is_similar(first: str, second: str) -> bool:
    """Return whether the texts differ by a spelling correction, which never changes a digit."""
    first_key = normalize_alphanumeric(first)
    second_key = normalize_alphanumeric(second)
    if re.findall(r"\d", first_key) != re.findall(r"\d", second_key):
        return False
    return fuzz.ratio(first_key, second_key) >= MIN_SPELLING_SIMILARITY


def _drop_empty_cells(row: Row) -> dict[str, str]:
    return {column: cell for column, cell in row.items() if cell}
