"""Writes that leave a file either complete or unchanged if the process is killed."""

import glob
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tod_cli.storage.permissions import PRIVATE_DIRECTORY_MODE, PRIVATE_FILE_MODE

if TYPE_CHECKING:
    from filelock import BaseFileLock

_LOCK_SUFFIX = ".part.lock"
# Release 0.7.0 put eight random hexadecimal digits in the name.
_TEMPORARY_SUFFIX = re.compile(r"(?:\.[0-9a-f]{8})?\.part")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, for a file or a directory, that atomically replaces `path` on exit.

    It is never more readable than `path`. Writers of one `path` are serialized by a lock, so a
    temporary path that already exists was left by a killed process, and is discarded.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with _lock_target(path, timeout=-1):
        staging_path = path.with_name(f".{path.name}.part")
        _remove_path(staging_path)
        try:
            temporary_path = _prepare_temporary_path(staging_path, path)
            yield temporary_path
            _commit_temporary_path(temporary_path, path)
        finally:
            _remove_path(staging_path)


def remove_stale_temporaries(target: Path) -> None:
    """Remove the temporary paths of `target`, unless a running process is writing it."""
    for path in list(target.parent.glob(f".{glob.escape(target.name)}.*part")):
        if _TEMPORARY_SUFFIX.fullmatch(path.name.removeprefix(f".{target.name}")):
            # filelock's Timeout is an OSError, and means that the writer is running.
            with suppress(OSError), _lock_target(target, timeout=0):
                _remove_path(path)


def remove_stale_temporaries_in(directory: Path) -> None:
    """Remove the temporary paths that killed writers left inside `directory`."""
    for lock_path in list(directory.glob(f".*{_LOCK_SUFFIX}")):
        target_name = lock_path.name.removeprefix(".").removesuffix(_LOCK_SUFFIX)
        remove_stale_temporaries(directory / target_name)


def append_at_offset(path: Path, offset: int, data: bytes) -> int:
    """Write `data` to `path` at byte `offset`, sync it to disk, and return the new file size.

    Bytes after `offset` are the remainder of an interrupted write, and are discarded.
    """
    with path.open("ab") as file:
        file.truncate(offset)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    return offset + len(data)


def release_lock(lock: BaseFileLock) -> None:
    """Release `lock` if this process holds it, and delete its lock file."""
    if lock.is_locked:
        with suppress(OSError):  # Windows cannot unlink an open file; `release` deletes it there
            Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def _lock_target(path: Path, timeout: float) -> Iterator[None]:
    from filelock import FileLock

    lock_path = path.with_name(f".{path.name}{_LOCK_SUFFIX}")
    lock = FileLock(lock_path, timeout=timeout, mode=PRIVATE_FILE_MODE)
    lock.acquire()
    try:
        yield
    finally:
        release_lock(lock)


def _prepare_temporary_path(staging_path: Path, target: Path) -> Path:
    if target.is_dir():
        staging_path.mkdir(mode=PRIVATE_DIRECTORY_MODE)
        return staging_path / target.name
    if target.exists():
        staging_path.touch(mode=PRIVATE_FILE_MODE)
    return staging_path


def _commit_temporary_path(temporary_path: Path, target: Path) -> None:
    if temporary_path.is_file():
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
    elif target == Path.cwd():  # replacing it would leave the user's shell in a deleted directory
        for child in list(temporary_path.iterdir()):
            child.rename(target / child.name)
        return
    if target.exists():
        shutil.copymode(target, temporary_path)
    if target.is_dir() and temporary_path.is_dir():
        target.rmdir()  # fails unless it is empty
    temporary_path.replace(target)


def _remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
