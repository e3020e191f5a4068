"""A corpus of loose dialogue files: which files hold dialogues, and each one's split."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.core.schema import Domain
from tod_cli.data.archive import CorpusFile
from tod_cli.data.format_detection import UnknownFormatError, read_file_dialogues
from tod_cli.data.formats import bio, convlab, sgd, trade
from tod_cli.data.json_io import get_lowercase_fields, read_value
from tod_cli.data.log_options import LogOptions
from tod_cli.data.splits import SPLIT_ALIASES, SPLITS, UNSPLIT, assign_split, get_split
from tod_cli.kb.knowledge_base import SCHEMA_FILE, KnowledgeBase
from tod_cli.storage.paths import get_manual_path

logger = logging.getLogger(__name__)

DOMAIN_DIRECTORY = "domain"

_JSON_SUFFIXES = (".json", ".jsonl")
_LOG_SUFFIXES = (".txt", ".csv", ".tsv", ".xlsx")
_FORMAT_PROBE_BYTES = 65_536
_SPLIT_FIELD_PATTERN = re.compile(rb'"data_split"\s*:\s*"(\w+)"')
_SIDE_FILE_PATTERN = re.compile(
    r"schema|ontology.*|.*\.ontology|(.*_)?db|.*_acts|shuffled_dial_ids", re.IGNORECASE
)


class FileCollection:
    """A reader of the files in `split_by_file`, with a schema from `side_files` if there is one.

    A file whose split is None may name a split in each of its dialogues.
    """

    def __init__(
        self,
        split_by_file: Mapping[CorpusFile, str | None],
        side_files: Sequence[CorpusFile],
        log_options: LogOptions,
    ) -> None:
        self._split_by_file = split_by_file
        self._side_files = side_files
        self._log_options = log_options

    @cached_property
    def splits(self) -> set[str]:
        """The splits that the file names give, or else those that the dialogues name."""
        splits = set(filter(None, self._split_by_file.values()))
        if not splits:
            for file in self._split_by_file:
                splits |= _scan_split_fields(file)
        return splits

    def read_dialogues(self, split: str | None) -> Iterator[Dialogue]:
        """Yield the dialogues of `split`; if it is None, all, each naming its file's split."""
        for file, file_split in self._split_by_file.items():
            if split is not None and file_split not in (split, None):
                continue
            for dialogue in read_file_dialogues(file, self._log_options):
                if split is None and file_split and len(self.splits) > 1:
                    yield assign_split(dialogue, file_split)
                elif split in (None, file_split or get_split(dialogue) or UNSPLIT):
                    yield dialogue

    def load_knowledge_base(self) -> KnowledgeBase | None:
        """Return an imported corpus's domain directory, or else the schema of its format."""
        if all(file.name.stem in (*SPLITS, UNSPLIT) for file in self._split_by_file):
            for file in self._side_files:
                if file.name.parts[-2:] == (DOMAIN_DIRECTORY, SCHEMA_FILE) and not file.is_zipped:
                    return KnowledgeBase.open(file.path.parent)
        domains = self._read_side_file_domains()
        if not domains:
            return None
        return KnowledgeBase.without_tables(domains, "From the schema that came with the corpus.")

    def _read_side_file_domains(self) -> list[Domain]:
        """Return the domains of a schema or an ontology that has the dialogues' own format."""
        prefix = next(iter(self._split_by_file)).read_prefix(_FORMAT_PROBE_BYTES)
        domains = []
        if b'"frames"' in prefix:
            for service in sgd.read_services(self._find_side_files("schema")):
                if not sgd.is_multiwoz(service):
                    domains.append(sgd.build_domain(service))
        for file in self._find_side_files("ontology"):
            fields = get_lowercase_fields(read_value(file))
            if "informable" in fields and b'"transcript"' in prefix:
                domains = [trade.read_domain(file)]
            elif "state" in fields and b'"utt_idx"' in prefix:
                domains = convlab.read_domains(file)
        return domains

    def _find_side_files(self, name_prefix: str) -> list[CorpusFile]:
        pattern = re.compile(rf"{name_prefix}.*\.json")
        return [file for file in self._side_files if pattern.fullmatch(file.name.name.lower())]


def collect_dialogue_files(
    path: Path, files: Sequence[CorpusFile], log_options: LogOptions
) -> FileCollection:
    """Select the dialogue files among `files`, which are those of the directory or zip `path`."""
    if bio_files := [file for file in files if file.name.name == bio.WORDS_FILE]:
        return FileCollection({file: _infer_split(file) for file in bio_files}, [], log_options)
    candidates = {file: _infer_split(file) for file in files if _is_candidate(file)}
    has_splits = _has_split_file_names(candidates)
    split_by_file = {}
    for file, split in candidates.items():
        # Notes and tables are skipped. JSON of the corpus must parse, or be reported as an error.
        is_required = _has_json_suffix(file) and (split or not has_splits)
        if is_required or _has_dialogues(file, log_options):
            split_by_file[file] = split if has_splits else None
        else:
            logger.debug("Skipping %s, which holds no dialogue", file)
    if not split_by_file:
        raise TodError(
            f"{path} holds no dialogue file. See {get_manual_path('formats')} for what tod reads."
        )
    return FileCollection(split_by_file, files, log_options)


def _is_candidate(file: CorpusFile) -> bool:
    if file.name.suffix.lower() not in (*_JSON_SUFFIXES, *_LOG_SUFFIXES):
        return False
    is_domain_file = DOMAIN_DIRECTORY in file.name.parts[:-1]
    return not is_domain_file and not _SIDE_FILE_PATTERN.fullmatch(file.name.stem)


def _has_json_suffix(file: CorpusFile) -> bool:
    return file.name.suffix.lower() in _JSON_SUFFIXES


def _has_split_file_names(split_by_file: Mapping[CorpusFile, str | None]) -> bool:
    """Return whether the file names denote splits. A lone "book a train.txt" does not."""
    if len(set(split_by_file.values()) - {None}) > 1:
        return True
    json_splits = [split for file, split in split_by_file.items() if _has_json_suffix(file)]
    return all(json_splits or split_by_file.values())


def _has_dialogues(file: CorpusFile, log_options: LogOptions) -> bool:
    try:
        return next(read_file_dialogues(file, log_options), None) is not None
    except UnknownFormatError:
        return False


def _infer_split(file: CorpusFile) -> str | None:
    """Return the last split that a word in the relative path of `file` names."""
    for word in reversed(re.findall("[a-z]+", str(file.name).lower())):
        if word in SPLIT_ALIASES:
            return SPLIT_ALIASES[word]
    return None


def _scan_split_fields(file: CorpusFile) -> set[str]:
    """Return the splits that the dialogues of `file` name, without decoding its JSON."""
    if not _SPLIT_FIELD_PATTERN.search(file.read_prefix()):
        return set()
    names: set[str] = set()
    with file.open() as lines:
        for line in lines:
            names.update(name.decode() for name in _SPLIT_FIELD_PATTERN.findall(line))
    return {SPLIT_ALIASES[name] for name in names if name in SPLIT_ALIASES}
