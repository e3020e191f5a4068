"""Projects: which domain directory owns a booking or a chat, wherever it is moved to."""

import logging
import secrets
import sqlite3
import zlib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tod_cli.core.schema import Domain
from tod_cli.kb.knowledge_base import SCHEMA_FILE, KnowledgeBase
from tod_cli.kb.location import (
    DEFAULT_LOCATION,
    DEFAULT_PROJECT,
    Location,
    compute_location,
    find_origin,
    find_renamed_directory,
    get_default_directory,
    is_model_copy,
)
from tod_cli.kb.table import IndexedRows
from tod_cli.kb.table_io import Row

SAMPLED_ROW_COUNT = 64  # per table
MIN_SIMILARITY = 0.5

logger = logging.getLogger(__name__)


class Project(msgspec.Struct, frozen=True):
    """A domain directory, and the copies of it that trained models hold."""

    id: str
    directory: str | None = None  # where it was last opened; None if only a model's copy was
    location: Location | None = None
    inodes: tuple[str, ...] = ()  # every `Location.inode` that it, or a model's copy, has had
    row_hashes: frozenset[int] = frozenset()  # of a sample of its rows

    def find_directory(self) -> Path | None:
        """Return the domain directory, if it is where it was last opened or was renamed there."""
        if self.location == DEFAULT_LOCATION:
            return get_default_directory()
        if self.directory is None or self.location is None:
            return None
        directory = Path(self.directory)
        exists = (directory / SCHEMA_FILE).is_file()
        if exists and compute_location(directory).inode == self.location.inode:
            return directory
        return find_renamed_directory(directory, self.location) or (directory if exists else None)


class _RowHasher:
    """Hashes of the rows of `kb`, for recognizing a directory that has a new inode."""

    def __init__(self, kb: KnowledgeBase) -> None:
        self._kb = kb

    def hash_rows(self, sample_size: int | None = None) -> frozenset[int]:
        """Hash about `sample_size` rows of each table, or all. With no rows, hash the slots."""
        hashes = set()
        for table in self._kb.tables.values():
            rows = IndexedRows(table.database)  # the file's, even where a back end searches
            sample = rows[:: len(rows) // sample_size + 1] if sample_size else rows
            for row in sample:
                hashes |= _hash_row(table.domain, row)
        return frozenset(hashes or map(_hash_cells, self._kb.schema.get_state_keys()))

    def compute_similarity(self, project: Project) -> float:
        """Return the fraction of the sampled rows of `project` that `kb` has."""
        shared_count = len(project.row_hashes & self._all_hashes)
        return shared_count / max(1, min(len(project.row_hashes), len(self._all_hashes)))

    def select_most_similar(self, projects: Iterable[Project]) -> Project | None:
        """Return the one of `projects` with the most of these rows, if it has enough of them."""
        project = max(projects, key=self.compute_similarity, default=None)
        return project if project and self.compute_similarity(project) >= MIN_SIMILARITY else None

    @cached_property
    def _all_hashes(self) -> frozenset[int]:
        return self.hash_rows()


def read_projects(database: sqlite3.Connection) -> dict[str, Project]:
    """Return the projects in `database` by id, oldest first."""
    records = database.execute("SELECT record FROM projects ORDER BY rowid").fetchall()
    projects = [msgspec.json.decode(record, type=Project) for (record,) in records]
    return {project.id: project for project in projects}


def register_project(database: sqlite3.Connection, kb: KnowledgeBase) -> Project:
    """Return the project of `kb`, and record it in `database` inside the caller's transaction."""
    projects = read_projects(database)
    hasher = _RowHasher(kb)
    if kb.directory is None or is_model_copy(kb.directory):
        project = _resolve_model_copy(list(projects.values()), kb.directory, hasher)
    else:
        project = _resolve_directory(list(projects.values()), kb.directory, hasher)
    logger.debug("%s is in project %s", kb.directory, project.id)
    if project != projects.get(project.id):
        database.execute(
            "INSERT INTO projects VALUES (?, ?) "
            "ON CONFLICT (id) DO UPDATE SET record = excluded.record",
            (project.id, msgspec.json.encode(project)),
        )
    return project


def _resolve_directory(projects: list[Project], directory: Path, hasher: _RowHasher) -> Project:
    location = compute_location(directory)
    project = _find_by_location(projects, location, hasher)
    if project is None:
        is_default = location == DEFAULT_LOCATION
        # A move to another file system changes both the path and the inode.
        orphans = [
            candidate
            for candidate in projects
            if _is_orphaned(candidate) and not (is_default and candidate.directory)
        ]
        project = hasher.select_most_similar(orphans) or Project(_generate_id(location))
    return replace(
        project,
        directory=str(directory),
        location=location,
        inodes=_append_unique(project.inodes, location.inode),
        row_hashes=hasher.hash_rows(SAMPLED_ROW_COUNT),
    )


def _resolve_model_copy(
    projects: list[Project], directory: Path | None, hasher: _RowHasher
) -> Project:
    """Return the project that a model was trained for, leaving its directory as it is."""
    origin = find_origin(directory) if directory else None
    location = compute_location(directory) if directory else None
    locations = filter(None, (origin, location))
    inodes = {candidate.inode for candidate in locations if candidate.has_birth_time}
    project = next((candidate for candidate in projects if inodes & set(candidate.inodes)), None)
    if origin and origin.is_local:
        project = project or _find_by_location(projects, origin, hasher)
    else:
        origin = None
        project = project or hasher.select_most_similar(projects)
    if project is None:
        row_hashes = hasher.hash_rows(SAMPLED_ROW_COUNT)
        project = Project(_generate_id(origin), location=origin, row_hashes=row_hashes)
    if location:
        project = replace(project, inodes=_append_unique(project.inodes, location.inode))
    return project


def _find_by_location(
    projects: list[Project], location: Location, hasher: _RowHasher
) -> Project | None:
    """Return the project with the inode of `location`, else one with its path and similar rows."""
    candidates = []
    for project in projects:
        if project.location is None:
            continue
        is_same_path = project.location.path == location.path
        is_same_inode = project.location.inode == location.inode
        if is_same_inode and location.has_birth_time:
            return project
        if is_same_path or (is_same_inode and not _has_directory(project)):
            candidates.append(project)
    return hasher.select_most_similar(candidates)


def _has_directory(project: Project) -> bool:
    return project.directory is not None and Path(project.directory, SCHEMA_FILE).is_file()


def _is_orphaned(project: Project) -> bool:
    """Return whether no directory is known to belong to `project`."""
    if project.directory is None:
        return project.location is None
    return project.find_directory() is None


def _generate_id(location: Location | None) -> str:
    return DEFAULT_PROJECT if location == DEFAULT_LOCATION else secrets.token_hex(4)


def _append_unique(items: tuple[str, ...], item: str) -> tuple[str, ...]:
    return items if item in items else (*items, item)


def _hash_row(domain: Domain, row: Row) -> set[int]:
    """Return one hash that survives an edit such as a new price, and one that does not."""
    cells = {
        slot.name: row[slot.name] for slot in domain.requestable_slots if slot.name != domain.key
    }
    stable_cells = [
        cells[slot.name]
        for slot in domain.informable_slots
        if slot.name in cells and slot.type in ("category", "place", "name", "text")
    ]
    return {
        _hash_cells(["stable", row[domain.key], *stable_cells]),
        _hash_cells(["all", row[domain.key], *cells.values()]),
    }


def _hash_cells(cells: Iterable[str]) -> int:
    return zlib.crc32("\n".join(sorted(cell.lower() for cell in cells if cell)).encode())
