"""A table whose searches a user's back end executes."""

import logging
import threading
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from tod_cli.core.slot_value import OneOf, SlotValue
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.kb.entity_ids import compute_entity_ids, parse_entity_id
from tod_cli.kb.failures import (
    BackendInvalidResult,
    BackendMissingKey,
    BookingRefusedError,
    SearchUnavailableError,
)
from tod_cli.kb.table import Constraints, Query, RowIndices, SortOrder, Table
from tod_cli.kb.table_columns import list_required_columns
from tod_cli.kb.table_io import Row

MAX_CACHED_RESULT_COUNT = 4096

type SearchFunction = Callable[[dict[str, str]], object]
type SearchResult = RowIndices | SearchUnavailableError

logger = logging.getLogger(__name__)


class _TurnCache(threading.local):
    """The search results of the turn that the current thread is serving."""

    def __init__(self) -> None:
        self.results: dict[Query, SearchResult] = {}


class RemoteTable(Table):
    """A table whose `rows` are those that its back end has returned so far."""

    is_remote = True

    def __init__(self, local_table: Table, search_function: SearchFunction) -> None:
        """Search with `search_function`. `local_table` supplies the spelling of values."""
        super().__init__(local_table.domain, local_table.database)
        self._search_function = search_function
        self._fetched_rows: list[Row] = []
        self.rows = self._fetched_rows
        self._row_indices_by_id: dict[str, int] = {}
        self._turn_cache = _TurnCache()
        self._last_results: dict[Query, SearchResult] = {}  # least recent first
        self._lock = threading.Lock()

    def search(self, constraints: Constraints, order: SortOrder | None = None) -> RowIndices:
        """Return the back end's rows for `constraints`, sorted by `order`; call it once a turn."""
        query = self._build_query(constraints)
        turn_results = self._turn_cache.results
        if query not in turn_results:
            turn_results[query] = self._call_backend(query)
            self._cache_result(query, turn_results[query])
        return self._filter_and_sort(turn_results[query], order)

    def search_cached(self, constraints: Constraints, order: SortOrder | None = None) -> RowIndices:
        """Return the last result for `constraints`; call the back end only if there is none."""
        result = self._last_results.get(self._build_query(constraints))
        if result is None:
            return self.search(constraints, order)
        return self._filter_and_sort(result, order)

    def get_entity_id(self, row: Row) -> str:
        """Return the base id of `row`: its other cells may change between searches."""
        base_id, _ = compute_entity_ids(self.domain, row)
        return base_id

    def find_row_index(self, entity_id: str | None) -> int | None:
        """Return the index of `entity_id`, searching for it if it has not been fetched."""
        if not entity_id:
            return None
        if entity_id not in self._row_indices_by_id:
            constraints = {}
            for column, cell in parse_entity_id(self.domain, entity_id).items():
                # A back end may parse a cell that contains the separator as a disjunction.
                if SlotValue.parse(cell).single_literal == cell:
                    constraints[column] = OneOf((cell,))
            self.search(constraints)
        return self._row_indices_by_id.get(entity_id)

    def clear_turn_cache(self) -> None:
        """Make the next `search` on this thread call the back end again."""
        self._turn_cache.results.clear()

    def _cache_result(self, query: Query, result: SearchResult) -> None:
        """Store `result` for `search_cached`. A failure does not replace an earlier result."""
        with self._lock:
            previous_result = self._last_results.pop(query, result)
            is_failure = isinstance(result, SearchUnavailableError)
            self._last_results[query] = previous_result if is_failure else result
            if len(self._last_results) > MAX_CACHED_RESULT_COUNT:
                del self._last_results[next(iter(self._last_results))]

    def _filter_and_sort(self, result: SearchResult, order: SortOrder | None) -> RowIndices:
        """Return the rows of `result` that pass the filter, sorted by `order`, unknown last."""
        if isinstance(result, SearchUnavailableError):
            raise result
        row_indices = tuple(index for index in result if self.is_offered(self.rows[index]))
        if order is None:
            return row_indices
        value_type = self.domain.slots[order.column].value_type
        today = self._get_today()
        sort_keys = {}
        unknown_indices = []
        for row_index in row_indices:
            sort_key = value_type.get_sort_key(self.rows[row_index][order.column], today)
            if sort_key is None:
                unknown_indices.append(row_index)
            else:
                sort_keys[row_index] = sort_key
        sorted_indices = sorted(sort_keys, key=sort_keys.__getitem__, reverse=order.descending)
        return (*sorted_indices, *unknown_indices)

    def _call_backend(self, query: Query) -> SearchResult:
        """Call the search function with `query` as strings, and store the rows that it returns."""
        constraints = {name: value.single_literal or value.serialize() for name, value in query}
        logger.debug("Searching the back end of %s for %s", self.domain.name, constraints)
        try:
            records = msgspec.convert(self._search_function(constraints), list[dict[str, Any]])
        except BookingRefusedError as error:
            return SearchUnavailableError(error.reason)
        except msgspec.ValidationError as error:
            logger.debug("Invalid result from the back end of %s: %s", self.domain.name, error)
            return SearchUnavailableError(BackendInvalidResult())
        rows = self._convert_records(records)
        if not all(row[self.domain.key] for row in rows):
            return SearchUnavailableError(BackendMissingKey(self.domain.key))
        return tuple(dict.fromkeys(map(self._store_row, rows)))

    def _convert_records(self, records: list[dict[str, Any]]) -> list[Row]:
        """Convert `records` to rows of strings, under the schema's spelling of each column."""
        domain = self.domain
        required_columns = list_required_columns(domain)
        columns_by_key = {normalize_alphanumeric(column): column for column in required_columns}
        # A back end that returns no filter column has applied the filter itself.
        optional_columns = domain.filter.keys() - {domain.key, *domain.slots}
        empty_row = {column: "" for column in required_columns if column not in optional_columns}
        return [empty_row | _convert_record(record, columns_by_key) for record in records]

    def _store_row(self, row: Row) -> int:
        """Append `row`, or replace the fetched row that has its entity id; return its index."""
        entity_id = self.get_entity_id(row)
        with self._lock:
            row_index = self._row_indices_by_id.get(entity_id)
            if row_index is None:
                row_index = len(self._fetched_rows)
                self._fetched_rows.append(row)
                self._row_indices_by_id[entity_id] = row_index
            else:
                self._fetched_rows[row_index] = row
        return row_index


def _convert_record(record: Mapping[str, Any], columns_by_key: Mapping[str, str]) -> dict[str, str]:
    row = {}
    for field_name, value in record.items():
        column = columns_by_key.get(normalize_alphanumeric(field_name), field_name)
        row[column] = _format_cell(value)
    return row


def _format_cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)
