"""Reading source tables from JSON or JSONL."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tod_cli.core.errors import TodError
from tod_cli.data.archive import CorpusFile
from tod_cli.data.format_detection import is_json
from tod_cli.data.json_io import read_values
from tod_cli.schema_inference.source_table import SourceTable, build_source_table

_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_JSON_SUFFIXES = (".json", ".jsonc", ".json5", *_JSON_LINES_SUFFIXES)
_COMMENTED_JSON = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s*+(?://|#|/?\*)[^\n]*+\n)++\s*(?:\[\s*)?\{")
_REMEDY = 'Write a list of rows, like [{"name": "..."}].'


def is_json_file(path: Path) -> bool:
    """Return whether `path` is meant as JSON, valid or not, so that it is never parsed as CSV."""
    file = CorpusFile.from_path(path)
    if path.suffix.lower() in _JSON_SUFFIXES:
        return True
    return is_json(file) or bool(_COMMENTED_JSON.match(file.read_prefix()))


def read_json_sources(
    path: Path, encoding: str | None, log_message: Callable[[str], None]
) -> list[SourceTable]:
    """Return the tables of `path`: its rows, or each list of rows in its top-level object."""
    values = [
        value for _, value in read_values(replace(CorpusFile.from_path(path), encoding=encoding))
    ]
    tables = _find_tables(path, values[0]) if len(values) == 1 else {path.stem: values}
    sources = []
    for name, rows in tables.items():
        location_prefix = f"{path}, row" if name == path.stem else f"{path}, {name}, row"
        records = dict(enumerate(rows, start=1))
        for row_number, record in records.items():
            if not isinstance(record, dict):
                raise TodError(f"{location_prefix} {row_number} is not an object. {_REMEDY}")
        sources.append(build_source_table(name, location_prefix, records, log_message))
    return sources


def _find_tables(path: Path, document: Any) -> dict[str, list[Any]]:
    """Return the lists of rows in `document`, the only top-level value of `path`."""
    if isinstance(document, list):
        return {path.stem: document}
    if isinstance(document, dict):
        if tables := {key: value for key, value in document.items() if _is_row_list(value)}:
            return tables
        if path.suffix.lower() in _JSON_LINES_SUFFIXES:
            return {path.stem: [document]}
        if rows := _transpose_columns(document) or _get_named_rows(document):
            return {path.stem: rows}
    raise TodError(f"{path} is JSON, but not a table. {_REMEDY}")


def _is_row_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _transpose_columns(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the rows of `document` if it maps headers to columns, as a data frame does."""
    columns = list(document.values())
    if all(isinstance(column, list) for column in columns):
        if len(set(map(len, columns))) != 1:
            return []
        return [dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True)]
    rows: dict[str, dict[str, Any]] = {}
    for header, column in document.items():
        if not isinstance(column, dict) or not all(map(str.isdigit, column)):
            return []
        for row_key, cell in column.items():
            rows.setdefault(row_key, {})[header] = cell
    return list(rows.values())


def _get_named_rows(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the rows of `document` if it maps names to objects that share a key."""
    rows = list(document.values())
    if not rows or not all(isinstance(row, dict) for row in rows):
        return []
    if len(set().union(*rows)) == sum(map(len, rows)) and len(rows) > 1:
        return []
    return [{"name": name, **row} for name, row in document.items()]
