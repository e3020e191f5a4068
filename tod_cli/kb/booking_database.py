"""The SQLite file that holds bookings and projects: its tables, migration and permissions."""

import sqlite3
import threading
from pathlib import Path

from tod_cli.core.errors import check_format_version
from tod_cli.storage.permissions import ensure_private_file

DATABASE_FORMAT_VERSION = 2
LOCK_TIMEOUT_SECONDS = 30

# Item n takes a database from format n to format n + 1. Format 1's bookings keep a NULL project.
_MIGRATIONS = (
    (
        """CREATE TABLE IF NOT EXISTS bookings (
            reference TEXT PRIMARY KEY, conversation TEXT, status TEXT,
            domain TEXT, identity TEXT, start TEXT, end TEXT, record BLOB
        )""",
        "CREATE INDEX IF NOT EXISTS by_conversation ON bookings (conversation)",
    ),
    (
        "ALTER TABLE bookings ADD COLUMN project TEXT",
        "ALTER TABLE bookings ADD COLUMN row_context BLOB",
        "DROP INDEX IF EXISTS by_row",
        "CREATE INDEX by_period ON bookings (domain, end)",
        "CREATE TABLE projects (id TEXT PRIMARY KEY, record BLOB)",
        "CREATE TABLE row_names (digest TEXT PRIMARY KEY, names BLOB)",
    ),
)
_PERMISSIONS_LOCK = threading.Lock()


def open_database(path: Path | None) -> sqlite3.Connection:
    """Open the database at `path`, or one in memory, and migrate it to the current format."""
    if path:
        _restrict_permissions(path)
    database = sqlite3.connect(
        path or ":memory:",
        timeout=LOCK_TIMEOUT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    if _read_format_version(database, path) < DATABASE_FORMAT_VERSION:
        with database:
            database.execute("BEGIN IMMEDIATE")
            # Another process may have migrated it while this one waited for the lock.
            for statements in _MIGRATIONS[_read_format_version(database, path) :]:
                for statement in statements:
                    database.execute(statement)
            database.execute(f"PRAGMA user_version = {DATABASE_FORMAT_VERSION}")
    return database


def _read_format_version(database: sqlite3.Connection, path: Path | None) -> int:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version:
        check_format_version(path, version, DATABASE_FORMAT_VERSION)
    return int(version)


def _restrict_permissions(path: Path) -> None:
    """Make `path` private. SQLite gives new journal files the mode of their database."""
    # Closing any descriptor of a file drops the process's locks on it, so a file that may be in
    # use is not opened.
    with _PERMISSIONS_LOCK:
        if not path.exists() or path.stat().st_mode & 0o077:
            for file_path in (path, *path.parent.glob(f"{path.name}-*")):
                ensure_private_file(file_path)
