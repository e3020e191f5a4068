"""A ConvLab-3 data set as distributed: `dialogues.json`, `ontology.json` and side files."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec

from tod_cli.core.dialogue import Dialogue
from tod_cli.data.archive import CorpusFile, list_files
from tod_cli.data.formats import convlab, multiwoz_release
from tod_cli.data.json_io import get_lowercase_fields, read_records
from tod_cli.data.splits import SPLIT_ALIASES, SPLIT_KEY, UNSPLIT
from tod_cli.kb.knowledge_base import KnowledgeBase

ARCHIVE_FILE = "data.zip"
DIALOGUES_FILE = "dialogues.json"
ONTOLOGY_FILE = "ontology.json"
SAMPLE_FILE = "dummy_data.json"

_FORMAT_PROBE_BYTES = 1 << 16


class _RecordHeader(msgspec.Struct):
    data_split: str


class ConvLabDataset:
    """The dialogues of `dialogues_file`. Of `side_files`, only ontology and tables are read."""

    def __init__(self, dialogues_file: CorpusFile, side_files: Sequence[CorpusFile]) -> None:
        self._dialogues_file = dialogues_file
        self._side_files = side_files

    @cached_property
    def splits(self) -> set[str]:
        """The splits that have a dialogue."""
        return {split for split, _ in self._records} - {UNSPLIT}

    def read_dialogues(self, split: str | None) -> Iterator[Dialogue]:
        """Yield the dialogues of `split`, or all of them if it is None."""
        for number, (record_split, raw_record) in enumerate(self._records, start=1):
            if split in (None, record_split):
                location = f"{self._dialogues_file}, dialogue {number}"
                record = multiwoz_release.decode_deferred(raw_record, location)
                yield convlab.parse_dialogue(record, location, f"dialogues-{number}")

    def load_knowledge_base(self) -> KnowledgeBase | None:
        """Return the ontology's domains or, for MultiWOZ, its schema with the bundled tables."""
        ontology = next(file for file in self._side_files if file.name.name == ONTOLOGY_FILE)
        if domains := convlab.read_domains(ontology):
            comment = "From the schema that came with the corpus."
            return KnowledgeBase.without_tables(domains, comment)
        files_by_stem = {file.name.stem.lower(): file for file in self._side_files}
        if multiwoz_release.list_missing_tables(files_by_stem):
            return None
        return multiwoz_release.build_knowledge_base(files_by_stem)

    @cached_property
    def _records(self) -> list[tuple[str, Any]]:
        """Return each record's split and JSON, undecoded: Taskmaster-3 would take gigabytes."""
        content = self._dialogues_file.read()
        try:
            headers = msgspec.json.decode(content, type=list[_RecordHeader])
            records: list[Any] = msgspec.json.decode(content, type=list[msgspec.Raw])
            split_names = [header.data_split for header in headers]
        except msgspec.DecodeError, RecursionError, UnicodeError:
            # The general reader accepts other layouts, and names the line of a syntax error.
            records = [record for _, record in read_records(self._dialogues_file)]
            split_names = [str(get_lowercase_fields(record).get(SPLIT_KEY)) for record in records]
        splits = (SPLIT_ALIASES.get(name, UNSPLIT) for name in split_names)
        return list(zip(splits, records, strict=True))


def find_dataset(files: Sequence[CorpusFile]) -> ConvLabDataset | None:
    """Return the ConvLab-3 data set that `files`, of a zip or a directory, make up, if any."""
    dialogue_files = [file for file in files if file.name.name == DIALOGUES_FILE]
    if not dialogue_files:
        # A data set's directory holds the archive, beside a sample and shuffled indices.
        archives = [file for file in files if str(file.name) == ARCHIVE_FILE and not file.is_zipped]
        return find_dataset(list_files(archives[0].path)) if archives else None
    if len(dialogue_files) > 1:
        return None
    dialogues_file = dialogue_files[0]
    side_files = [file for file in files if file.name.parent == dialogues_file.name.parent]
    has_ontology = any(file.name.name == ONTOLOGY_FILE for file in side_files)
    if not has_ontology or b'"utt_idx"' not in dialogues_file.read_prefix(_FORMAT_PROBE_BYTES):
        return None
    return ConvLabDataset(dialogues_file, side_files)
