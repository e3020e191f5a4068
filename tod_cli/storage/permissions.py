"""Owner-only permissions for the files and directories that hold users' data."""

import stat
from contextlib import suppress
from pathlib import Path

PRIVATE_FILE_MODE = 0o600
PRIVATE_DIRECTORY_MODE = 0o700


def ensure_private_file(path: Path) -> None:
    """Create the file `path` if it is missing, and restrict it to its owner (mode 0600)."""
    if not path.exists():  # closing a descriptor would release this process's POSIX locks on it
        path.touch(mode=PRIVATE_FILE_MODE)
    _restrict_to_owner(path)


def ensure_private_directory(path: Path) -> None:
    """Create the directory `path` if it is missing, and restrict it to its owner (mode 0700)."""
    path.mkdir(mode=PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
    _restrict_to_owner(path)


def _restrict_to_owner(path: Path) -> None:
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & ~stat.S_IRWXU:
        # Only the owner may change a mode, and some file systems (FAT, SMB) have none.
        with suppress(PermissionError):
            path.chmod(mode & stat.S_IRWXU)
