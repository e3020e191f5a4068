"""Opening a table's index. A large table's is cached until its file or its domain changes."""

import logging
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import msgspec

from tod_cli import __version__
from tod_cli.core.errors import TodError
from tod_cli.core.schema import Domain
from tod_cli.kb.index_builder import LARGE_TABLE_ROW_COUNT, build_index, connect_index
from tod_cli.kb.permissions import restrict_directory
from tod_cli.kb.table_columns import list_required_columns
from tod_cli.kb.table_io import read_table
from tod_cli.storage.atomic_write import write_atomically
from tod_cli.storage.checksum import compute_checksum
from tod_cli.storage.paths import get_data_directory
from tod_cli.storage.permissions import ensure_private_directory, ensure_private_file

INDEX_FORMAT_VERSION = 3
CACHE_DIRECTORY_NAME = "tables"

logger = logging.getLogger(__name__)


def open_index(domain: Domain, table_path: Path) -> sqlite3.Connection:
    """Return the index of the table of `domain` at `table_path`, from the cache if it is valid."""
    fingerprint = _compute_fingerprint(domain, table_path) if table_path.is_file() else None
    if fingerprint is not None and (cached := _open_cached_index(domain, table_path, fingerprint)):
        logger.debug("Using the cached index of %s", table_path)
        return cached
    numbered_rows = read_table(table_path, list_required_columns(domain), domain)
    try:
        database = build_index(domain, numbered_rows)
    except TodError as error:
        raise TodError(f"{table_path}, {error}") from error
    logger.debug("Indexed %d rows of %s", len(numbered_rows), table_path)
    if fingerprint is not None and len(numbered_rows) > LARGE_TABLE_ROW_COUNT:
        database.execute(f"PRAGMA user_version = {fingerprint}")
        _write_cached_index(database, _get_cache_file_name(domain, table_path))
    return database


def restrict_index_cache() -> None:
    """Make the cached indexes private, if an earlier release left them readable."""
    restrict_directory(get_data_directory(create=False) / CACHE_DIRECTORY_NAME)


def _compute_fingerprint(domain: Domain, table_path: Path) -> int:
    """Hash all that the index depends on into 31 bits, the range of SQLite's `user_version`."""
    dependencies = [__version__, INDEX_FORMAT_VERSION, compute_checksum(table_path), domain]
    return zlib.crc32(msgspec.json.encode(dependencies)) >> 1


def _get_cache_file_name(domain: Domain, table_path: Path) -> str:
    checksum = zlib.crc32(bytes(table_path.resolve()) + domain.name.encode())
    return f"{checksum:08x}.sqlite"


def _open_cached_index(
    domain: Domain, table_path: Path, fingerprint: int
) -> sqlite3.Connection | None:
    """Return the cached index of `table_path` if it is readable and has `fingerprint`."""
    try:
        restrict_index_cache()
        cache_directory = get_data_directory(create=False) / CACHE_DIRECTORY_NAME
        cache_path = cache_directory / _get_cache_file_name(domain, table_path)
        database = connect_index(f"{cache_path.resolve().as_uri()}?mode=ro")
        (cached_fingerprint,) = database.execute("PRAGMA user_version").fetchone()
    except OSError, sqlite3.Error:
        return None
    if cached_fingerprint == fingerprint:
        return database
    database.close()
    return None


def _write_cached_index(database: sqlite3.Connection, file_name: str) -> None:
    """Copy `database` to `file_name` in the cache. A failure costs only time, so it is logged."""
    try:
        cache_path = get_data_directory() / CACHE_DIRECTORY_NAME / file_name
        ensure_private_directory(cache_path.parent)
        with write_atomically(cache_path) as temporary_path:
            ensure_private_file(temporary_path)
            with closing(sqlite3.connect(temporary_path)) as cached_database:
                database.backup(cached_database)
        ensure_private_file(cache_path)
    except OSError, sqlite3.Error:
        logger.debug("Cannot cache the index %s", file_name, exc_info=True)
