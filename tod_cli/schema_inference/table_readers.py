"""Reading a user's tables, from CSV, a workbook, JSON or SQLite, as text."""

from collections.abc import Callable
from pathlib import Path

from tod_cli.core.errors import TodError
from tod_cli.data.archive import CorpusFile
from tod_cli.schema_inference.json_source import is_json_file, read_json_sources
from tod_cli.schema_inference.sheet_source import read_sheet_sources
from tod_cli.schema_inference.source_table import SourceTable
from tod_cli.schema_inference.sqlite_source import SQLITE_MAGIC, read_sqlite_sources


def read_sources(
    path: Path, encoding: str | None, log_message: Callable[[str], None]
) -> list[SourceTable]:
    """Return the non-empty tables of `path`, and pass a note on each omission to `log_message`."""
    if not path.is_file():
        raise TodError(f"{path} is not a file. Check the path.")
    if CorpusFile.from_path(path).read_prefix().startswith(SQLITE_MAGIC):
        sources = read_sqlite_sources(path, log_message)
    elif is_json_file(path):
        sources = read_json_sources(path, encoding, log_message)
    else:
        sources = read_sheet_sources(path, encoding, log_message)
    sources = [source for source in sources if source.cells.row_numbers and source.cells.columns]
    if not sources:
        raise TodError(f"{path} has no rows. A table needs a header, and a visible row under it.")
    return sources
