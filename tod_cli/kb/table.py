"""The entity table of one domain, searched through its SQLite index."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import cache, lru_cache, partial
from typing import NamedTuple, overload

import msgspec

from tod_cli.core.date_parsing import parse_date
from tod_cli.core.schema import Domain, Slot
from tod_cli.core.slot_value import DONT_CARE, SlotValue, SqlParameter
from tod_cli.core.value_parsing import MINUTES_PER_DAY, parse_time
from tod_cli.kb.calendar import REFERENCE_DATE, Calendar, is_relative_date
from tod_cli.kb.entity_ids import compute_entity_ids
from tod_cli.kb.failures import SearchUnavailableError
from tod_cli.kb.fuzzy_matching import FuzzyMatcher, build_slot_matcher
from tod_cli.kb.period import NIGHT_END_MINUTES
from tod_cli.kb.table_columns import build_sql_identifiers, matches_filter
from tod_cli.kb.table_io import Row

ROW_CACHE_SIZE = 8192
QUERY_CACHE_SIZE = 64  # one turn repeats the same search several times

type RowIndices = tuple[int, ...]
type Constraints = Mapping[str, SlotValue]  # by slot name
type Query = tuple[tuple[str, SlotValue], ...]  # the constraints that can exclude a row


class SortOrder(NamedTuple):
    """The column by which rows are sorted, and the direction."""

    column: str
    descending: bool


class IndexedRows(Sequence[Row]):
    """The rows of an index in file order, decoded on access."""

    def __init__(self, database: sqlite3.Connection) -> None:
        """Read the rows from the index `database`."""
        self._database = database
        self._get_row = lru_cache(maxsize=ROW_CACHE_SIZE)(self._read_row)
        cursor = database.execute("SELECT coalesce(max(row_index) + 1, 0) FROM records")
        self._row_count: int = cursor.fetchone()[0]

    def __len__(self) -> int:
        """Return the number of rows."""
        return self._row_count

    def __iter__(self) -> Iterator[Row]:
        """Iterate over all rows, which one query fetches."""
        cursor = self._database.execute("SELECT record FROM records ORDER BY row_index")
        return (msgspec.json.decode(record) for (record,) in cursor.fetchall())

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        """Return the row at `index`, or the rows of a slice."""
        selection = range(self._row_count)[index]
        if isinstance(selection, int):
            return self._get_row(selection)
        return list(map(self._get_row, selection))

    def _read_row(self, row_index: int) -> Row:
        sql = "SELECT record FROM records WHERE row_index = ?"
        (record,) = self._database.execute(sql, (row_index,)).fetchone()
        return msgspec.json.decode(record, type=dict[str, str])


class Table:
    """The entities of one domain."""

    is_remote = False

    def __init__(self, domain: Domain, database: sqlite3.Connection) -> None:
        """Search the entities of `domain` in `database`, an index from `build_index`."""
        self.domain = domain
        self.database = database
        self.calendar = Calendar()
        self.rows: Sequence[Row] = IndexedRows(database)
        self._sql_identifiers = build_sql_identifiers(domain)
        self._get_query_result = lru_cache(maxsize=QUERY_CACHE_SIZE)(self._execute_query)
        self._get_column_sql = lru_cache(maxsize=QUERY_CACHE_SIZE)(self._build_column_sql)
        self._get_slot_matcher = cache(self._build_slot_matcher)
        self._get_cells_and_match_keys = cache(self._read_cells_and_match_keys)

    def search(self, constraints: Constraints, order: SortOrder | None = None) -> RowIndices:
        """Return the rows that satisfy all `constraints`, sorted by `order`.

        With no `order`, the rows closest to a time bound come first.
        """
        query = self._build_query(constraints)
        return self._get_query_result(query, order, self._get_today(query))

    def search_cached(self, constraints: Constraints, order: SortOrder | None = None) -> RowIndices:
        """Search as `search` does, but reuse a back end's last result for `constraints`."""
        return self.search(constraints, order)

    def count_relaxed_matches(
        self, constraints: Constraints, *, use_cached_result: bool = False
    ) -> dict[str, int]:
        """Count the matches with each of `constraints` dropped in turn, largest count first.

        Counts of zero are omitted. `use_cached_result` selects `search_cached`.
        """
        search = self.search_cached if use_cached_result else self.search
        match_counts = {}
        for slot_name, _ in self._build_query(constraints):
            with suppress(SearchUnavailableError):
                match_counts[slot_name] = len(search({**constraints, slot_name: DONT_CARE}))
        sorted_counts = sorted(match_counts.items(), key=lambda item: -item[1])
        return {slot_name: count for slot_name, count in sorted_counts if count}

    def is_offered(self, row: Row) -> bool:
        """Return whether `row` passes the domain's filter."""
        return matches_filter(self.domain, row)

    def get_entity_id(self, row: Row) -> str:
        """Return the id by which bookings and chats refer to `row`."""
        base_id, checksum_id = compute_entity_ids(self.domain, row)
        return checksum_id if self.find_row_index(base_id) is None else base_id

    def find_row_index(self, entity_id: str | None) -> int | None:
        """Return the index of the first row with `entity_id`, or None."""
        sql = "SELECT min(row_index) FROM records WHERE entity_id = ?"
        row_index: int | None = self.database.execute(sql, (entity_id,)).fetchone()[0]
        return row_index

    def find_row_indices(self, entity_ids: Iterable[str]) -> RowIndices:
        """Return the index of each of `entity_ids` that is still in the table."""
        try:
            row_indices = list(map(self.find_row_index, entity_ids))
        except SearchUnavailableError:
            return ()
        return tuple(row_index for row_index in row_indices if row_index is not None)

    def find_rows_by_name(self, name: str) -> list[int]:
        """Return the indices of the file's rows whose lower-case key is `name`, which may be ""."""
        sql = "SELECT row_index FROM records WHERE name = ? ORDER BY row_index"
        return [row_index for (row_index,) in self.database.execute(sql, (name,)).fetchall()]

    def get_name(self, row_index: int) -> str:
        """Return the lower-case key of the file's row at `row_index`; "" if its cell is empty."""
        sql = "SELECT name FROM records WHERE row_index = ?"
        return str(self.database.execute(sql, (row_index,)).fetchone()[0])

    def encode_names(self) -> bytes:
        """Return `get_name` of every row, as a sorted JSON array."""
        sql = "SELECT json_group_array(name) FROM (SELECT name FROM records ORDER BY name)"
        return str(self.database.execute(sql).fetchone()[0]).encode()

    def clear_turn_cache(self) -> None:
        """Discard the search results that are valid for one turn. A local table has none."""

    def get_matcher(self, slot: Slot) -> FuzzyMatcher:
        """Return the matcher for the declared values of `slot` and the cells of its column."""
        return self._get_slot_matcher(slot.name)

    def get_distinct_cells(self, slot: Slot) -> list[str]:
        """Return the distinct non-empty cells in the column of `slot`, in file order."""
        cells, _ = self._get_cells_and_match_keys(slot.column or slot.name)
        return cells

    def _build_query(self, constraints: Constraints) -> Query:
        """Select the `constraints` that can exclude a row, in schema order."""
        query = []
        for slot in self.domain.informable_slots:
            value = constraints.get(slot.name, DONT_CARE)
            if value.is_constraining:
                query.append((slot.name, value))
        return tuple(query)

    def _get_today(self, query: Query = ()) -> date:
        """Return the conversation's date or, outside a conversation, the date in `query`."""
        if self.calendar.today:
            return self.calendar.today
        dates = []
        for slot_name, value in query:
            if self.domain.slots[slot_name].type == "date":
                dates.append(parse_date(value.single_literal or "", REFERENCE_DATE))
        return min(filter(None, dates), default=REFERENCE_DATE)

    def _execute_query(self, query: Query, order: SortOrder | None, today: date) -> RowIndices:
        conditions = ["is_offered" if self.domain.filter else "1"]
        parameters: list[SqlParameter] = []
        for slot_name, value in query:
            slot = self.domain.slots[slot_name]
            column_sql = self._get_column_sql(slot.column or slot_name, today)
            resolve_literal = partial(self._resolve_literal, slot, query, today)
            condition = value.to_sql(column_sql, resolve_literal, slot.bound)
            conditions.append(condition.expression)
            parameters += condition.parameters
        where_clause = " AND ".join(conditions)
        order_clause = ", ".join([*self._build_order_terms(query, order, today), "row_index"])
        selection = (
            f"SELECT row_index FROM search_keys WHERE {where_clause} ORDER BY {order_clause}"
        )
        # Fetching one JSON array is much faster than fetching 100,000 result rows.
        sql = f"SELECT json_group_array(row_index) FROM ({selection})"
        (encoded_indices,) = self.database.execute(sql, parameters).fetchone()
        return msgspec.json.decode(encoded_indices, type=RowIndices)

    def _build_order_terms(self, query: Query, order: SortOrder | None, today: date) -> list[str]:
        """Return the ORDER BY terms for `order`, else for the time bounds in `query`."""
        if order and order.column in self._sql_identifiers:
            direction = "DESC" if order.descending else "ASC"
            return [
                f"{self._get_column_sql(column, today)} {direction} NULLS LAST"
                for column in self._list_sort_columns(order.column)
            ]
        terms: list[str] = []
        for slot_name, _ in query:
            slot = self.domain.slots[slot_name]
            if slot.type != "time" or not slot.bound:
                continue
            column_sql = self._get_column_sql(slot.column or slot_name, today)
            if slot.bound == "min":
                terms.insert(0, f"{column_sql} ASC")
            else:
                terms.append(f"{column_sql} DESC")
        return terms

    def _list_sort_columns(self, column: str) -> list[str]:
        """Return the columns that sort by `column`. A row's own date precedes its own time."""
        if all(slot.name != column for slot in self.domain.time_slots):
            return [column]
        date_slots = [slot for slot in self.domain.date_slots if slot.type == "date"]
        date_columns = [slot.name for slot in date_slots if slot.name in self._sql_identifiers]
        return [*date_columns[:1], column]

    def _build_column_sql(self, column: str, today: date) -> str:
        """Return the SQL value of `column`, with relative dates counted from `today`."""
        slot = self.domain.slots[column]
        identifier = self._sql_identifiers[column]
        if not slot.value_type.is_calendar_day:
            return identifier
        resolved_dates = [
            slot.value_type.get_sort_key(cell, today)
            for cell in self.get_distinct_cells(slot)
            if is_relative_date(slot, cell)
        ]
        if not resolved_dates:
            return identifier
        array = msgspec.json.encode(resolved_dates).decode()  # ISO dates or weekdays, not raw cells
        lookup_sql = f"json_extract('{array}', '$[' || {identifier} || ']')"
        return f"(CASE typeof({identifier}) WHEN 'integer' THEN {lookup_sql} ELSE {identifier} END)"

    def _resolve_literal(
        self, slot: Slot, query: Query, today: date, literal: str
    ) -> Sequence[SqlParameter]:
        """Return the search keys that `literal` denotes in `slot`, as a part of `query`."""
        if not slot.value_type.is_parsed:
            return self.get_matcher(slot).match(literal.lower())
        sort_key = slot.value_type.get_sort_key(literal, today)
        if sort_key is None:
            return []
        if slot.follows in self._sql_identifiers and isinstance(sort_key, int):
            # "Arrive by 00:30" is on the next day if it precedes every possible start.
            earliest_start = self._get_earliest_start(str(slot.follows), query)
            if sort_key < min(earliest_start, NIGHT_END_MINUTES):
                return [sort_key + MINUTES_PER_DAY]
        return [sort_key]

    def _get_earliest_start(self, slot_name: str, query: Query) -> int:
        """Return the time of `slot_name` in `query`, else its column's earliest, in minutes."""
        value = dict(query).get(slot_name, DONT_CARE)
        minutes = parse_time(value.single_literal or "")
        if minutes is not None:
            return minutes
        sql = f"SELECT coalesce(min({self._sql_identifiers[slot_name]}), 0) FROM search_keys"
        earliest_minutes: int = self.database.execute(sql).fetchone()[0]
        return earliest_minutes

    def _build_slot_matcher(self, slot_name: str) -> FuzzyMatcher:
        slot = self.domain.slots[slot_name]
        cells, match_keys = self._get_cells_and_match_keys(slot.column or slot_name)
        return build_slot_matcher(self.domain, slot, cells, match_keys)

    def _read_cells_and_match_keys(self, column: str) -> tuple[list[str], list[str]]:
        """Return the distinct cells of `column`, and their match keys if the index has them."""
        sql = "SELECT cells_and_match_keys FROM distinct_cells WHERE column_name = ?"
        if record := self.database.execute(sql, (column,)).fetchone():
            return msgspec.json.decode(record[0], type=tuple[list[str], list[str]])
        cells = dict.fromkeys(row.get(column, "") for row in self.rows)
        return list(filter(None, cells)), []
