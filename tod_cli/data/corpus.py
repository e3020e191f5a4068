"""Opening a file, a directory or a zip archive as a corpus, with its splits and its domain."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Protocol, Unpack

from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError, translate_os_errors
from tod_cli.core.inflection import join_with_conjunction
from tod_cli.data.archive import CorpusFile, list_files
from tod_cli.data.file_collection import DOMAIN_DIRECTORY, FileCollection, collect_dialogue_files
from tod_cli.data.formats.convlab_dataset import find_dataset
from tod_cli.data.formats.multiwoz_release import DATA_FILE, MultiWozRelease, is_release
from tod_cli.data.log_options import DEFAULT_LOG_OPTIONS, LogKeywords, LogOptions
from tod_cli.data.splits import SPLITS, UNSPLIT
from tod_cli.kb.knowledge_base import SCHEMA_FILE, KnowledgeBase

logger = logging.getLogger(__name__)

_ZIP_SIGNATURE = b"PK"
_WORKBOOK_MEMBERS = frozenset({"[Content_Types].xml", "mimetype"})


class CorpusReader(Protocol):
    """The reader of one layout of corpus files."""

    @property
    def splits(self) -> set[str]:
        """The names of the splits, or an empty set if the corpus has none."""

    def read_dialogues(self, split: str | None) -> Iterator[Dialogue]:
        """Yield the dialogues of `split`, or all of them if it is None."""

    def load_knowledge_base(self) -> KnowledgeBase | None:
        """Return the schema and tables that come with the corpus, if any."""


@dataclass(frozen=True)
class Corpus:
    """The dialogues at `path`, which `reader` reads."""

    path: Path
    reader: CorpusReader

    @property
    def splits(self) -> set[str]:
        """The names of the splits, or an empty set if the corpus has none."""
        return self.reader.splits

    @cached_property
    def knowledge_base(self) -> KnowledgeBase | None:
        """The schema and tables that come with the corpus, if any."""
        return self.reader.load_knowledge_base()

    def read_dialogues(self, split: str | None = None) -> Iterator[Dialogue]:
        """Yield the dialogues of `split`, or all of them if it is None or there are no splits."""
        if not self.splits:
            return self.reader.read_dialogues(None)
        if split and split not in self.splits:
            available_splits = join_with_conjunction(sorted(self.splits))
            raise TodError(f"{self.path} has no {split} split. It has {available_splits}.")
        return self.reader.read_dialogues(split)

    def resolve_split(self, split: str) -> str | None:
        """Return `split` if the corpus has several splits, else None."""
        return split if len(self.splits) > 1 else None

    def read_training_dialogues(self) -> Iterator[Dialogue]:
        """Yield the train split, or every dialogue if the corpus has at most one split."""
        return self.read_dialogues(self.resolve_split("train"))

    def iter_partitions(self, split: str | None = None) -> Iterator[tuple[str, Iterator[Dialogue]]]:
        """Yield the name and dialogues of `split`, or by default of each non-empty partition.

        The partition `UNSPLIT` holds the dialogues that are in no split.
        """
        if not self.splits:
            partitions = {UNSPLIT: self.read_dialogues()}
        elif split:
            partitions = {split: self.read_dialogues(split)}
        else:
            names = [name for name in SPLITS if name in self.splits]
            partitions = {name: self.reader.read_dialogues(name) for name in [*names, UNSPLIT]}
        is_empty = True
        for name, dialogues in partitions.items():
            if first_dialogue := next(dialogues, None):
                is_empty = False
                yield name, chain([first_dialogue], dialogues)
        if is_empty:
            raise TodError(f"{self.path} holds no dialogue. Check that it is the right file.")


def open_corpus(path: Path, log_options: LogOptions = DEFAULT_LOG_OPTIONS) -> Corpus:
    """Open the file, directory or zip at `path`, reading any chat log with `log_options`."""
    if not path.exists():
        raise TodError(f"{path} does not exist. Check the path.")
    if not (path.is_dir() or path.is_file()):
        raise TodError(f"{path} can be read only once. Save it to a file, and give that.")
    if path.is_dir() or _is_archive(path):
        reader = _create_directory_reader(path, log_options)
    else:
        reader = _create_file_reader(path, log_options)
    logger.debug("Reading %s with %s", path, type(reader).__name__)
    return Corpus(path, reader)


def read_corpus(
    path: str | Path, split: str | None = None, **log_keywords: Unpack[LogKeywords]
) -> Iterator[Dialogue]:
    """Yield the dialogues of `split` at `path`. `log_keywords` are the fields of `LogOptions`."""
    with translate_os_errors():
        yield from open_corpus(Path(path), LogOptions(**log_keywords)).read_dialogues(split)


def _is_archive(path: Path) -> bool:
    """Return whether `path` is a zip archive other than a workbook."""
    if not CorpusFile.from_path(path).read_prefix().startswith(_ZIP_SIGNATURE):
        return False
    return _WORKBOOK_MEMBERS.isdisjoint(str(file.name) for file in list_files(path))


def _create_file_reader(path: Path, log_options: LogOptions) -> CorpusReader:
    file = CorpusFile.from_path(path)
    sibling_paths = filter(Path.is_file, sorted(path.parent.iterdir()))
    side_files = [CorpusFile.from_path(sibling_path) for sibling_path in sibling_paths]
    if is_release(file):
        return MultiWozRelease(file, side_files if path.name.lower() == DATA_FILE else [])
    schema_path = path.parent / DOMAIN_DIRECTORY / SCHEMA_FILE
    if schema_path.is_file():
        schema_name = file.name.with_name(DOMAIN_DIRECTORY) / SCHEMA_FILE
        side_files.append(CorpusFile(schema_path, schema_name))
    split = path.stem if path.stem in SPLITS else None
    return FileCollection({file: split}, side_files, log_options)


def _create_directory_reader(path: Path, log_options: LogOptions) -> CorpusReader:
    """Return the reader of the directory or zip archive `path`."""
    files = list_files(path)
    releases = [file for file in files if file.name.name.lower() == DATA_FILE and is_release(file)]
    if len(releases) > 1:
        raise TodError(f"{path} holds {len(releases)} releases of MultiWOZ. Give one of them.")
    if releases:
        return MultiWozRelease(releases[0], files)
    return find_dataset(files) or collect_dialogue_files(path, files, log_options)
