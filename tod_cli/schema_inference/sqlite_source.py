"""Reading source tables from an SQLite database."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from tod_cli.core.errors import TodError
from tod_cli.core.text_normalization import strip_control_characters
from tod_cli.schema_inference.source_table import SourceTable, build_source_table

SQLITE_MAGIC = b"SQLite format 3"

_TABLE_QUERY = """
    SELECT definition.name, listing.type
    FROM sqlite_master AS definition JOIN pragma_table_list AS listing USING (name)
    WHERE definition.type = 'table' AND listing.type != 'shadow' AND name NOT GLOB 'sqlite_*'
    ORDER BY definition.rowid
"""


def read_sqlite_sources(path: Path, log_message: Callable[[str], None]) -> list[SourceTable]:
    """Return the data tables of `path`, without shadow tables, and log skipped indexes."""
    sources = []
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            table_types = dict(database.execute(_TABLE_QUERY).fetchall())
            has_ordinary_table = "table" in table_types.values()
            for name, table_type in table_types.items():
                # Beside ordinary tables, a virtual table is a full-text or spatial index.
                if table_type == "virtual" and has_ordinary_table:
                    log_message(
                        f'Left out the virtual table "{strip_control_characters(name)}" ({path}).'
                    )
                    continue
                quoted_name = name.replace('"', '""')
                cursor = database.execute(f'SELECT * FROM "{quoted_name}"')
                headers = [column[0] for column in cursor.description]
                rows = (dict(zip(headers, row, strict=True)) for row in cursor)
                records = dict(enumerate(rows, start=1))
                sources.append(
                    build_source_table(name, f"{path}, {name}, row", records, log_message)
                )
    except sqlite3.Error as error:
        raise TodError(f"Cannot read {path}: {error}. Export its tables as CSV.") from error
    return sources
