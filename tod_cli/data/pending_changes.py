"""The append-only log of changes that are not yet merged into a large dialogue file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tod_cli.core.errors import TodError
from tod_cli.data.archive import CorpusFile
from tod_cli.data.json_io import read_records


def get_pending_path(path: Path) -> Path:
    """Return the path of the change log of `path`: JSONL in which an id's last record wins."""
    return path.with_name(f"{path.name}.pending")


def read_current_records(file: CorpusFile) -> Iterator[tuple[str, Any]]:
    """Yield each location and record of `file`, with its pending changes applied.

    A pending record with no turns deletes its dialogue.
    """
    pending_path = get_pending_path(file.path)
    if file.is_zipped or not pending_path.exists():
        yield from read_records(file)
        return
    changes_by_id = _read_changes(pending_path)
    for location, record in read_records(file):
        dialogue_id = record.get("id") if isinstance(record, dict) else None
        if dialogue_id in changes_by_id:
            location, record = changes_by_id.pop(dialogue_id)
            if not record.get("turns"):
                continue
        yield location, record
    for location, record in changes_by_id.values():
        if record.get("turns"):
            yield location, record


def _read_changes(pending_path: Path) -> dict[Any, tuple[str, dict[str, Any]]]:
    """Return the location and latest record of each dialogue id in `pending_path`."""
    # Text after the last newline is an interrupted write.
    complete_lines = pending_path.read_bytes().split(b"\n")[:-1]
    changes_by_id = {}
    for line_number, line in enumerate(complete_lines, start=1):
        location = f"{pending_path}, line {line_number}"
        try:
            record = msgspec.json.decode(line, type=dict[str, Any])
        except msgspec.DecodeError as error:
            raise TodError(f"{location}: {error}. Fix or delete that line.") from error
        changes_by_id[record.get("id")] = location, record
    return changes_by_id
