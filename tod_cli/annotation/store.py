"""The annotation output file. One process locks it, and every decision is written at once."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msgspec
from filelock import FileLock, Timeout

from tod_cli.annotation.annotated_dialogue import AnnotatedDialogue
from tod_cli.annotation.serialization import (
    REMOVED_TURNS_KEY,
    get_annotation_source,
    parse_annotated_dialogue,
    serialize_annotated_dialogue,
)
from tod_cli.annotation.turn_annotation import UNDECIDED, TurnAnnotation
from tod_cli.core.errors import TodError
from tod_cli.data.archive import CorpusFile
from tod_cli.data.formats.native import parse_dialogue
from tod_cli.data.pending_changes import get_pending_path, read_current_records
from tod_cli.storage.atomic_write import append_at_offset, release_lock, write_atomically
from tod_cli.storage.output_guards import check_output_file
from tod_cli.storage.permissions import ensure_private_file

logger = logging.getLogger(__name__)

MAX_REWRITE_BYTES = 1_000_000  # changes to a larger file are appended to its `.pending` file


class AnnotationStore:
    """The annotated dialogues in the file `path`, which must not be part of `input_path`."""

    def __init__(self, path: Path, input_path: Path | None = None) -> None:
        check_output_file(path, input_path, annotating=True)
        self.path = path.resolve()
        if input_path and input_path.is_dir() and self.path.is_relative_to(input_path.resolve()):
            raise TodError(f"{path} would become part of {input_path}. Give -o a file outside it.")
        self.dialogues: dict[str, AnnotatedDialogue] = {}  # by id
        self._encoded_lines: dict[str, bytes] = {}  # by id; empty if there is no annotation
        self._file_size = 0
        self._pending_path = get_pending_path(self.path)
        self._pending_size = 0
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=0)
        try:
            self._lock.acquire()
        except Timeout as error:
            raise TodError(
                f"Another tod process is writing {path}. Close it, or name another file."
            ) from error
        try:
            self._load_dialogues()
        except BaseException:
            release_lock(self._lock)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pending_size:
            with suppress(OSError):  # the pending file is intact, and the next run applies it
                self._rewrite_file(self._encoded_lines)
        release_lock(self._lock)

    @property
    def label_count(self) -> int:
        """The number of labeled turns."""
        return sum(annotation.is_label for annotation in self.iter_annotations())

    def iter_annotations(self) -> Iterator[TurnAnnotation]:
        """Yield the turn annotations of every dialogue."""
        for annotated in self.dialogues.values():
            yield from annotated.annotations.values()

    def save(self, *dialogues: AnnotatedDialogue) -> None:
        """Write `dialogues`. If this raises, neither the file nor the store has changed."""
        changed_lines = {}
        for annotated in dialogues:
            has_annotations = _has_annotations(annotated)
            changed_lines[annotated.id] = _encode_dialogue(annotated) if has_annotations else b""
        if self._file_size <= MAX_REWRITE_BYTES:
            self._rewrite_file(self._encoded_lines | changed_lines)
        else:
            self._append_pending_lines(changed_lines)
        self._encoded_lines |= changed_lines
        self.dialogues |= {annotated.id: annotated for annotated in dialogues}

    def replace_all(self, dialogues: Sequence[AnnotatedDialogue]) -> None:
        """Atomically replace the contents of the file with `dialogues`, whose ids may be new."""
        encoded_lines = {annotated.id: _encode_dialogue(annotated) for annotated in dialogues}
        self._rewrite_file(encoded_lines)
        self._encoded_lines = encoded_lines
        self.dialogues = {annotated.id: annotated for annotated in dialogues}

    def _load_dialogues(self) -> None:
        for source_location, record in self._read_records():
            dialogue = parse_dialogue(record, source_location, default_id="")
            if get_annotation_source(dialogue) is None or dialogue.id in self.dialogues:
                raise TodError(
                    f"{source_location} was not written by `tod annotate`, and would be lost. "
                    "Name another file."
                )
            self.dialogues[dialogue.id] = parse_annotated_dialogue(dialogue, source_location)
            self._encoded_lines[dialogue.id] = _encode_record(record)
        self._file_size = sum(map(len, self._encoded_lines.values()))
        logger.debug("Loaded %d annotated dialogues from %s", len(self.dialogues), self.path)
        if self._pending_path.exists():
            logger.debug("Applying %s", self._pending_path)
            self._rewrite_file(self._encoded_lines)

    def _read_records(self) -> Iterable[tuple[str, Any]]:
        if self.path.exists():
            return read_current_records(CorpusFile.from_path(self.path))
        if self._pending_path.exists():
            raise TodError(
                f"{self._pending_path} holds changes to {self.path.name}, which is missing. "
                "Restore that file, or delete the pending one."
            )
        return ()

    def _rewrite_file(self, encoded_lines: Mapping[str, bytes]) -> None:
        with write_atomically(self.path) as temporary_path:
            file_size = temporary_path.write_bytes(b"".join(encoded_lines.values()))
        self._pending_path.unlink(missing_ok=True)
        self._file_size = file_size
        self._pending_size = 0

    def _append_pending_lines(self, encoded_lines: Mapping[str, bytes]) -> None:
        # In a pending file, a record with no turns deletes its dialogue.
        payload = b"".join(
            line or _encode_record({"id": dialogue_id, "turns": []})
            for dialogue_id, line in encoded_lines.items()
        )
        ensure_private_file(self._pending_path)
        shutil.copymode(self.path, self._pending_path)
        self._pending_size = append_at_offset(self._pending_path, self._pending_size, payload)


def _has_annotations(annotated: AnnotatedDialogue) -> bool:
    if REMOVED_TURNS_KEY in annotated.dialogue.extra:
        return True
    return any(annotation != UNDECIDED for annotation in annotated.annotations.values())


def _encode_dialogue(annotated: AnnotatedDialogue) -> bytes:
    return _encode_record(serialize_annotated_dialogue(annotated))


def _encode_record(record: Any) -> bytes:
    return msgspec.json.encode(record) + b"\n"
