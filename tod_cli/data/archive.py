"""The files of a corpus, on disk or in a zip archive."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from tod_cli.core.errors import TodError

MAX_BYTES = 1_000_000_000  # of a file that is read whole; MultiWOZ's data.json has 374 MB
MAX_COMPRESSION_RATIO = 100  # MultiWOZ has 20
MIN_RATIO_CHECKED_BYTES = 100_000_000

_DIRECTORY_PATTERNS = ("*", "*/*", "*/*/*")
_HIDDEN_PREFIXES = (".", "__MACOSX")


@dataclass(frozen=True, slots=True)
class CorpusFile:
    """The file at `path`, or the member `name` of the zip archive at `path`."""

    path: Path
    name: PurePosixPath  # relative to the archive or directory that the user named
    is_zipped: bool = False
    encoding: str | None = None  # the codec that the user named

    @classmethod
    def from_path(cls, path: Path) -> CorpusFile:
        """Wrap the ordinary file at `path`."""
        return cls(path, PurePosixPath(path.name))

    def __str__(self) -> str:
        return f"{self.path}: {self.name}" if self.is_zipped else str(self.path)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the file for binary reading."""
        if not self.is_zipped:
            with self.path.open("rb") as file:
                yield file
            return
        with _translate_zip_errors(self), zipfile.ZipFile(self.path) as archive:
            self._check_member(archive.getinfo(str(self.name)))
            with archive.open(str(self.name)) as member:
                yield member

    def read_prefix(self, size: int = 4096) -> bytes:
        """Return the first `size` bytes."""
        with self.open() as file:
            return file.read(size)

    def read(self) -> bytes:
        """Return the whole content, or raise `TodError` if it exceeds `MAX_BYTES`."""
        if not self.is_zipped:
            self._check_size(self.path.stat().st_size)
        with self.open() as file:
            return file.read()

    def _check_member(self, member: zipfile.ZipInfo) -> None:
        self._check_size(member.file_size)
        max_size = max(MIN_RATIO_CHECKED_BYTES, MAX_COMPRESSION_RATIO * member.compress_size)
        if member.file_size > max_size:
            raise TodError(
                f"{self} expands from {member.compress_size:,} to {member.file_size:,} bytes, over "
                f"{MAX_COMPRESSION_RATIO} times its size. If it is a corpus, unzip it first."
            )

    def _check_size(self, size: int) -> None:
        if size > MAX_BYTES:
            raise TodError(
                f"{self} is over 1 GB. Split it; only unzipped JSONL may be of any size."
            )


def list_files(path: Path) -> list[CorpusFile]:
    """List the non-hidden files of the zip archive or directory `path`, sorted by name.

    A directory is searched three levels deep.
    """
    files = _iter_directory_files(path) if path.is_dir() else _list_archive_members(path)
    return sorted((file for file in files if not _is_hidden(file)), key=lambda file: file.name)


def _iter_directory_files(directory: Path) -> Iterator[CorpusFile]:
    for pattern in _DIRECTORY_PATTERNS:
        for path in directory.glob(pattern):
            if path.is_file():
                yield CorpusFile(path, PurePosixPath(path.relative_to(directory).as_posix()))


def _list_archive_members(path: Path) -> list[CorpusFile]:
    with _translate_zip_errors(path), zipfile.ZipFile(path) as archive:
        names = [member.filename for member in archive.infolist() if not member.is_dir()]
    return [CorpusFile(path, PurePosixPath(name), is_zipped=True) for name in names]


def _is_hidden(file: CorpusFile) -> bool:
    return any(part.startswith(_HIDDEN_PREFIXES) for part in file.name.parts)


@contextmanager
def _translate_zip_errors(location: object) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise  # a RuntimeError, but caused by nested JSON and not by the archive
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError) as error:
        raise TodError(f"Cannot unzip {location} ({error}). Download or copy it again.") from error
