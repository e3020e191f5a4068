"""Identifying a domain directory on disk without writing to it."""

import os
import platform
import struct
import sys
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import msgspec

from tod_cli.storage.paths import get_bundled_path

ORIGIN_FILE = "origin.json"
DEFAULT_PROJECT = "default"

# From linux/fcntl.h and linux/stat.h.
_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX_SIZE = 256
_STATX_BTIME_OFFSET = 80


class Location(msgspec.Struct, frozen=True):
    """Digests that identify a directory. They reveal no path, so a model may carry them."""

    host: str
    path: str
    inode: str  # covers the birth time too; a rename keeps it, and a copy does not
    has_birth_time: bool  # without one, a new directory that reuses the inode has the same digest

    @property
    def is_local(self) -> bool:
        """Whether the directory is on this machine."""
        return self == DEFAULT_LOCATION or self.host == _compute_digest(platform.node())


DEFAULT_LOCATION = Location(DEFAULT_PROJECT, DEFAULT_PROJECT, DEFAULT_PROJECT, has_birth_time=True)


def get_default_directory() -> Path:
    """Return the directory of the bundled domain."""
    return get_bundled_path("checkpoints") / "default" / "domain"


def is_model_copy(directory: Path) -> bool:
    """Return whether `directory` is a trained model's copy of the domain it was trained for."""
    if directory == get_default_directory().resolve():
        return False
    return directory.name == "domain" and (directory.parent / "model.json").is_file()


def compute_location(directory: Path) -> Location:
    """Return the location of `directory`, a resolved path. Reinstalling keeps the default's."""
    if directory == get_default_directory().resolve():
        return DEFAULT_LOCATION
    birth_time = _read_birth_time(directory)
    return Location(
        host=_compute_digest(platform.node()),
        path=_compute_digest(str(directory)),
        inode=_compute_digest(f"{directory.stat().st_ino} {birth_time}"),
        has_birth_time=birth_time is not None,
    )


def find_origin(directory: Path) -> Location | None:
    """Return the location of the directory that the domain in `directory` originates from."""
    if not is_model_copy(directory):
        return compute_location(directory)
    try:
        return msgspec.json.decode((directory / ORIGIN_FILE).read_bytes(), type=Location)
    except FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError:
        return None  # models of earlier releases have none, and are matched by their rows


def find_renamed_directory(directory: Path, location: Location) -> Path | None:
    """Return the directory in the parent of `directory` that has the inode of `location`."""
    if not location.has_birth_time:
        return None
    with suppress(OSError), os.scandir(directory.parent) as entries:
        for entry in entries:
            is_directory = entry.is_dir(follow_symlinks=False)
            if is_directory and compute_location(Path(entry)).inode == location.inode:
                return Path(entry)
    return None


def _compute_digest(text: str) -> str:
    return blake2b(os.fsencode(text), digest_size=12).hexdigest()


def _read_birth_time(path: Path) -> float | None:
    """Return the creation time of `path` in seconds, if its file system records one."""
    if sys.platform != "linux":
        return getattr(path.stat(), "st_birthtime", None) or None
    import ctypes  # os.stat has no birth time on Linux

    statx = getattr(ctypes.CDLL(None), "statx", None)
    buffer = ctypes.create_string_buffer(_STATX_SIZE)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, buffer):
        return None
    (mask,) = struct.unpack_from("I", buffer)
    seconds, nanoseconds = struct.unpack_from("qI", buffer, _STATX_BTIME_OFFSET)
    return float(seconds + nanoseconds / 1e9) if mask & _STATX_BTIME and seconds else None
