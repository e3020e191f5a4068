"""The dialogue file that a chat saves to. The file's other dialogues are preserved."""

import logging
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from filelock import FileLock

from tod_cli.data.archive import CorpusFile
from tod_cli.data.formats.native import DIALOGUE_FORMAT_VERSION, read_dialogues
from tod_cli.data.json_io import read_records, write_records
from tod_cli.dialogue.event_log import TurnRecord
from tod_cli.storage.output_guards import check_output_file
from tod_cli.storage.paths import get_data_directory
from tod_cli.storage.permissions import PRIVATE_FILE_MODE
from tod_cli.storage.saved_chats import mark_as_saved_chat

type DialogueRecord = dict[str, Any]

logger = logging.getLogger(__name__)


class _CacheKey(NamedTuple):
    """The conversation and the version of the file for which cached records are valid."""

    conversation_id: str
    file_version: tuple[int, int, int] | None  # inode, modification time and size


class Transcript:
    """A writer of conversations to the dialogue file at `path`.

    An existing file of another kind raises `TodError`, before anything can overwrite it.
    """

    def __init__(self, path: Path) -> None:
        check_output_file(path, saving_chat=True)
        if path.exists():
            for _ in read_dialogues(path):
                pass  # reading a dialogue validates it
        self.path = path
        lock_name = f"save-{zlib.crc32(bytes(path.resolve())):08x}.lock"
        self._lock = FileLock(get_data_directory() / lock_name, mode=PRIVATE_FILE_MODE)
        self._written_turns: list[TurnRecord] = []
        self._records: list[DialogueRecord | msgspec.Raw] = []  # other dialogues stay encoded
        self._cache_key: _CacheKey | None = None

    def write(self, conversation_id: str, turns: list[TurnRecord]) -> None:
        """Make `turns` the turns of the dialogue `conversation_id`; with none, remove it."""
        with self._lock:
            if self._cache_key != self._get_cache_key(conversation_id):
                self._records = self._read_records(conversation_id)
            elif turns == self._written_turns:
                return
            self._cache_key = None  # until the file agrees with the records again
            conversation_record = self._ensure_conversation_record(conversation_id)
            saved_turns = conversation_record["turns"]
            conversation_record["turns"] = [
                self._merge_turn(saved_turns, turn_index, turn)
                for turn_index, turn in enumerate(turns)
            ]
            output_records: list[Any] = []
            for record in self._records:
                if record is not conversation_record:
                    output_records.append(record)
                elif turns:
                    output_records.append(mark_as_saved_chat(conversation_record))
            write_records(self.path, output_records)
            self._written_turns = list(turns)
            self._cache_key = self._get_cache_key(conversation_id)
        logger.debug("Saved %d turns of %s to %s", len(turns), conversation_id, self.path)

    def _ensure_conversation_record(self, conversation_id: str) -> DialogueRecord:
        """Return the cached record of `conversation_id`, appending an empty one if necessary."""
        for record in self._records:
            if isinstance(record, dict):
                return record
        new_record = {"format": DIALOGUE_FORMAT_VERSION, "id": conversation_id, "turns": []}
        self._records.append(new_record)
        return new_record

    def _merge_turn(
        self, saved_turns: list[TurnRecord], turn_index: int, turn: TurnRecord
    ) -> TurnRecord:
        """Return `turn`, or its version in `saved_turns`, which may have been labeled since."""
        written_turns = self._written_turns
        is_rerun = turn_index < len(written_turns) and written_turns[turn_index] != turn
        if is_rerun or turn_index >= len(saved_turns):
            return turn
        saved_turn = saved_turns[turn_index]
        adds_label = "state" in turn and "state" not in saved_turn
        if adds_label or saved_turn.get("user") != turn["user"]:
            return turn
        return saved_turn

    def _read_records(self, conversation_id: str) -> list[DialogueRecord | msgspec.Raw]:
        """Return the file's records, with all but that of `conversation_id` encoded."""
        if not self.path.exists():
            return []
        records: list[DialogueRecord | msgspec.Raw] = []
        for _, record in read_records(CorpusFile.from_path(self.path)):
            if isinstance(record, dict) and record.get("id") == conversation_id:
                records.append(record)
            else:
                records.append(msgspec.Raw(msgspec.json.encode(record)))
        return records

    def _get_cache_key(self, conversation_id: str) -> _CacheKey:
        """Return the key of `conversation_id` in the file as it is now."""
        if not self.path.exists():
            return _CacheKey(conversation_id, None)
        status = self.path.stat()
        return _CacheKey(conversation_id, (status.st_ino, status.st_mtime_ns, status.st_size))
