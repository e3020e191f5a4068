"""Restricting the files that earlier releases left readable in `TOD_HOME`."""

from contextlib import suppress
from pathlib import Path

from tod_cli.storage.permissions import PRIVATE_FILE_MODE, ensure_private_directory


def restrict_directory(directory: Path) -> None:
    """Make `directory` and its files private, if it exists and other users have access to it."""
    if not directory.is_dir() or not directory.stat().st_mode & 0o077:
        return
    for path in directory.iterdir():
        # Another process may remove a lock file, and only a file's owner may change its mode.
        with suppress(FileNotFoundError, PermissionError):
            if path.is_file():
                path.chmod(PRIVATE_FILE_MODE)
    ensure_private_directory(directory)
