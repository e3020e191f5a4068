"""Building the SQLite index of a table.

`search_keys` has the comparable value of each searched or sorted cell, `records` has each row as
JSON with its entity id, and `distinct_cells` has each column's distinct cells and match keys.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from tod_cli.core.errors import TodError
from tod_cli.core.schema import Domain, Slot
from tod_cli.core.slot_value import SqlParameter
from tod_cli.core.value_parsing import MINUTES_PER_DAY
from tod_cli.kb.calendar import REFERENCE_DATE, is_relative_date
from tod_cli.kb.entity_ids import compute_entity_ids
from tod_cli.kb.fuzzy_matching import build_slot_matcher, normalize_match_key
from tod_cli.kb.table_columns import (
    build_booking_limit_slots,
    build_sql_identifiers,
    matches_filter,
)
from tod_cli.kb.table_io import Row

LARGE_TABLE_ROW_COUNT = 5000  # a larger table gets an SQL index per column, and is cached

type NumberedRows = Sequence[tuple[int, Row]]  # each row with its line number in the file


def connect_index(uri: str) -> sqlite3.Connection:
    """Connect to the index at `uri`. Threads share the connection, so it caches no statements."""
    return sqlite3.connect(
        uri, uri=True, isolation_level=None, check_same_thread=False, cached_statements=0
    )


def build_index(domain: Domain, numbered_rows: NumberedRows) -> sqlite3.Connection:
    """Build an in-memory index of `numbered_rows`; raise TodError if a cell is invalid."""
    entity_names = [row[domain.key].lower() for _, row in numbered_rows]
    numbered_rows = _generate_missing_names(domain, numbered_rows)
    rows = [row for _, row in numbered_rows]
    identifiers = build_sql_identifiers(domain)
    database = connect_index(":memory:")
    key_columns = ["row_index INTEGER PRIMARY KEY", "is_offered", *identifiers.values()]
    database.executescript(
        f"""
        BEGIN;
        CREATE TABLE search_keys ({", ".join(key_columns)});
        CREATE TABLE records (
            row_index INTEGER PRIMARY KEY, entity_id TEXT, record BLOB, name TEXT
        );
        CREATE TABLE distinct_cells (column_name TEXT PRIMARY KEY, cells_and_match_keys BLOB);
        """
    )
    search_keys = {}
    for column in identifiers:
        search_keys[column] = _index_column(database, domain, domain.slots[column], numbered_rows)
    for slot in build_booking_limit_slots(domain):
        _parse_column(slot, numbered_rows)  # only to validate the cells
    _shift_overnight_times(domain, search_keys)

    offered_flags = [not domain.filter or matches_filter(domain, row) for row in rows]
    markers = ", ".join("?" * len(key_columns))
    database.executemany(
        f"INSERT INTO search_keys VALUES ({markers})",
        zip(range(len(rows)), offered_flags, *search_keys.values(), strict=True),
    )
    entity_ids = _assign_entity_ids(domain, rows)
    records = map(msgspec.json.encode, rows)
    database.executemany(
        "INSERT INTO records VALUES (?, ?, ?, ?)",
        zip(range(len(rows)), entity_ids, records, entity_names, strict=True),
    )
    database.execute("CREATE INDEX by_entity_id ON records (entity_id)")
    database.execute("CREATE INDEX by_name ON records (name)")
    if len(rows) > LARGE_TABLE_ROW_COUNT:
        for identifier in identifiers.values():
            database.execute(f"CREATE INDEX by_{identifier} ON search_keys ({identifier})")
    database.execute("ANALYZE")
    database.commit()
    return database


def _generate_missing_names(domain: Domain, numbered_rows: NumberedRows) -> NumberedRows:
    """Name each row that has an empty key after its position, so that a response can cite it."""
    named_rows = []
    for position, (line_number, row) in enumerate(numbered_rows, start=1):
        if not row[domain.key]:
            row = {**row, domain.key: f"{domain.get_noun()} {position}"}
        named_rows.append((line_number, row))
    return named_rows


def _assign_entity_ids(domain: Domain, rows: Sequence[Row]) -> Iterator[str]:
    """Yield the base id of each of `rows`, or its checksum id if the base id is not unique."""
    id_pairs = [compute_entity_ids(domain, row) for row in rows]
    base_id_counts = Counter(base_id for base_id, _ in id_pairs)
    for base_id, checksum_id in id_pairs:
        yield base_id if base_id_counts[base_id] == 1 else checksum_id


def _index_column(
    database: sqlite3.Connection, domain: Domain, slot: Slot, numbered_rows: NumberedRows
) -> list[SqlParameter]:
    """Store the distinct cells of `slot` in `database`, and return each row's search key."""
    cells = [row[slot.name] for _, row in numbered_rows]
    distinct_cells = list(filter(None, dict.fromkeys(cells)))
    is_parsed = slot.value_type.is_parsed
    match_keys = [] if is_parsed else list(map(normalize_match_key, distinct_cells))
    database.execute(
        "INSERT INTO distinct_cells VALUES (?, ?)",
        (slot.name, msgspec.json.encode([distinct_cells, match_keys])),
    )
    if is_parsed:
        return _parse_column(slot, numbered_rows)
    matcher = build_slot_matcher(domain, slot, distinct_cells, match_keys)
    search_keys: dict[str, SqlParameter] = {"": None}
    for cell in distinct_cells:
        search_keys[cell] = next(iter(matcher.match(cell.lower())), None)
    return [search_keys[cell] for cell in cells]


def _parse_column(slot: Slot, numbered_rows: NumberedRows) -> list[SqlParameter]:
    """Return each row's sort key in `slot`, whose type is parsed.

    A relative date is stored as its index among the column's, and resolved at each search.
    """
    # A column that is only displayed may hold any text; such a row sorts last.
    is_validated = slot.role == "search" or slot.bounds
    sort_keys: dict[str, SqlParameter] = {"": None}
    relative_date_count = 0
    for line_number, row in numbered_rows:
        cell = row[slot.name]
        if cell in sort_keys:
            continue
        if is_relative_date(slot, cell):
            sort_keys[cell] = relative_date_count
            relative_date_count += 1
            continue
        sort_keys[cell] = slot.value_type.get_sort_key(cell, REFERENCE_DATE)
        if sort_keys[cell] is None and is_validated:
            raise TodError(
                f'line {line_number}: "{cell}" is not a value of {slot.name}. '
                f"Write it like {slot.value_type.example}, or ? if it is unknown."
            )
    return [sort_keys[row[slot.name]] for _, row in numbered_rows]


def _shift_overnight_times(domain: Domain, search_keys: Mapping[str, list[SqlParameter]]) -> None:
    """Add a day, in place, to each time in `search_keys` that precedes the time it follows."""
    for slot in domain.informable_slots:
        if slot.follows not in search_keys or slot.name not in search_keys:
            continue
        end_times = search_keys[slot.name]
        for row_index, start in enumerate(search_keys[str(slot.follows)]):
            end = end_times[row_index]
            if isinstance(start, int) and isinstance(end, int) and end < start:
                end_times[row_index] = end + MINUTES_PER_DAY
