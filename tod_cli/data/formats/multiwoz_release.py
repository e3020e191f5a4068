"""MultiWOZ 2.0, 2.1 and 2.4 as downloaded: `data.json`, with its split lists and tables."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec

from tod_cli.core.dialogue import Dialogue, normalize_dialogue_id
from tod_cli.core.errors import TodError
from tod_cli.data.archive import CorpusFile
from tod_cli.data.formats import multiwoz
from tod_cli.data.json_io import read_value
from tod_cli.data.json_limits import check_json_size
from tod_cli.data.splits import assign_split
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.table_io import UNKNOWN_CELL, Row

DATA_FILE = "data.json"

_SPLIT_LIST_STEMS = {"dev": "vallistfile", "test": "testlistfile"}
_TABLE_DOMAINS = ("restaurant", "hotel", "attraction", "train")
_RELEASE_PREFIX_PATTERN = re.compile(
    r'\s*\{\s*"[^"]*"\s*:\s*\{\s*"(goal|new_goal|log)"', re.IGNORECASE
)
_TAXI_COLORS = ("black", "white", "red", "yellow", "blue", "grey")
_TAXI_MAKES = "Audi BMW Ford Honda Lexus Skoda Tesla Toyota Volkswagen Volvo".split()


def is_release(file: CorpusFile) -> bool:
    """Return whether `file` starts like a JSON object from ids to MultiWOZ dialogues."""
    prefix = file.read_prefix()
    text = prefix.decode(json.detect_encoding(prefix), "ignore")
    return bool(_RELEASE_PREFIX_PATTERN.match(text))


class MultiWozRelease:
    """A reader of `data_file`, and of the split lists and tables among `side_files`."""

    def __init__(self, data_file: CorpusFile, side_files: Sequence[CorpusFile]) -> None:
        self._data_file = data_file
        self._files_by_stem = {
            file.name.stem.lower(): file
            for file in side_files
            if file.name.parent == data_file.name.parent
        }
        self._split_lists = {
            split: self._files_by_stem[stem]
            for split, stem in _SPLIT_LIST_STEMS.items()
            if stem in self._files_by_stem
        }
        self._split_by_id: dict[str, str] = {}
        for split, file in self._split_lists.items():
            self._split_by_id |= dict.fromkeys(map(normalize_dialogue_id, _read_ids(file)), split)

    @cached_property
    def splits(self) -> set[str]:
        """The splits that have a dialogue, or an empty set if there is no split list."""
        return set(map(self._get_split, self._records)) if self._split_by_id else set()

    def read_dialogues(self, split: str | None) -> Iterator[Dialogue]:
        """Yield the dialogues of `split`; if it is None, all, each naming its split."""
        for dialogue_id, raw_record in self._records.items():
            dialogue_split = self._get_split(dialogue_id)
            if split not in (None, dialogue_split):
                continue
            location = f"{self._data_file}, {dialogue_id}"
            record = decode_deferred(raw_record, location)
            dialogue = multiwoz.parse_dialogue(record, location, dialogue_id)
            if split is None and len(self.splits) > 1:
                dialogue = assign_split(dialogue, dialogue_split)
            yield dialogue

    def load_knowledge_base(self) -> KnowledgeBase | None:
        """Return MultiWOZ's schema with the tables beside `data.json`, if there are any."""
        missing_tables = list_missing_tables(self._files_by_stem)
        if len(missing_tables) == len(_TABLE_DOMAINS):
            return None
        if missing_tables:
            raise TodError(
                f"{self._data_file} has no {missing_tables[0]} beside it. Download it again."
            )
        return build_knowledge_base(self._files_by_stem)

    def iter_split_list_errors(self, split: str | None) -> Iterator[tuple[str, str, CorpusFile]]:
        """Yield the kind, id and list file of each bad entry for `split`, or for all splits."""
        dialogue_ids = set(map(normalize_dialogue_id, self._records))
        for listed_split_name, file in self._split_lists.items():
            if split not in (None, listed_split_name):
                continue
            for dialogue_id in _read_ids(file):
                if normalize_dialogue_id(dialogue_id) not in dialogue_ids:
                    yield "listed id with no dialogue", dialogue_id, file
                elif self._get_split(dialogue_id) != listed_split_name:
                    yield "id in two split lists", dialogue_id, file

    def _get_split(self, dialogue_id: str) -> str:
        return self._split_by_id.get(normalize_dialogue_id(dialogue_id), "train")

    @cached_property
    def _records(self) -> dict[str, Any]:
        # Decoding is deferred: as Python objects, the whole file takes gigabytes.
        try:
            return msgspec.json.decode(self._data_file.read(), type=dict[str, msgspec.Raw])
        except msgspec.DecodeError, RecursionError:
            # This parser accepts a byte order mark, and reports the line of a syntax error.
            return dict(read_value(self._data_file))


def decode_deferred(record: Any, location: str) -> Any:
    """Decode `record` if it was left as raw JSON. Errors name `location`."""
    if not isinstance(record, msgspec.Raw):
        return record
    check_json_size(record, location)
    try:
        return msgspec.json.decode(record)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise TodError(f"{location}: {error}. Download the file again.") from error


def list_missing_tables(files_by_stem: Mapping[str, CorpusFile]) -> list[str]:
    """Return the names of MultiWOZ's table files that `files_by_stem` lacks."""
    return [f"{domain}_db.json" for domain in _TABLE_DOMAINS if f"{domain}_db" not in files_by_stem]


def build_knowledge_base(files_by_stem: Mapping[str, CorpusFile]) -> KnowledgeBase:
    """Load the four tables in `files_by_stem`, and add a taxi fleet, which MultiWOZ lacks."""
    tables = {"taxi": _generate_taxi_fleet()}
    for domain in _TABLE_DOMAINS:
        tables[domain] = _read_table(files_by_stem[f"{domain}_db"])
    return KnowledgeBase.from_rows(multiwoz.read_schema_text(), tables)


def _read_ids(file: CorpusFile) -> list[str]:
    """Return the ids in a split list: one a line, or quoted and separated by commas."""
    return re.findall(r"""[^\s,;"'\[\]]+""", file.read().decode("utf-8-sig", "replace"))


def _read_table(file: CorpusFile) -> list[Row]:
    try:
        records = msgspec.convert(read_value(file), list[dict[str, Any]])
    except msgspec.ValidationError as error:
        raise TodError(f"{file}: {error}. Download it again.") from error
    return [_convert_row(record) for record in records]


def _convert_row(record: dict[str, Any]) -> Row:
    return {
        multiwoz.SLOT_ALIASES.get(column.lower(), column): _flatten_cell(cell)
        for column, cell in record.items()
    }


def _flatten_cell(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_flatten_cell(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_flatten_cell, value))
    return "" if value in (None, UNKNOWN_CELL) else str(value).strip()


def _generate_taxi_fleet() -> list[Row]:
    """Return synthetic taxis, with phone numbers from the UK range reserved for fiction."""
    cars = itertools.product(_TAXI_MAKES, _TAXI_COLORS)
    return [
        {"car": f"{color} {make}", "phone": f"07700 900{phone_suffix}"}
        for phone_suffix, (make, color) in enumerate(cars, start=100)
    ]
