"""`tod data export`: conversion of a corpus to another format, refused if a label would change."""

import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec

from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.data.corpus import open_corpus
from tod_cli.data.format_detection import DialogueParser
from tod_cli.data.formats import convlab, multiwoz
from tod_cli.data.formats.convlab_dataset import (
    ARCHIVE_FILE,
    DIALOGUES_FILE,
    ONTOLOGY_FILE,
    SAMPLE_FILE,
)
from tod_cli.data.formats.convlab_export import ConvLabConverter
from tod_cli.data.formats.native import write_dialogues
from tod_cli.data.formats.training_pairs import write_pairs
from tod_cli.data.json_io import encode_indented
from tod_cli.data.log_options import DEFAULT_LOG_OPTIONS, LogOptions
from tod_cli.data.splits import UNSPLIT, assign_split
from tod_cli.storage.atomic_write import write_atomically
from tod_cli.storage.output_guards import check_output_file

_SINGLE_SPLIT_FORMATS = ("multiwoz", "pairs")
_CONVLAB_SAMPLE_SIZE = 10
_CONVLAB_PREPROCESS_SCRIPT = (
    '"""ConvLab-3 requires this file. Regenerate data.zip with `tod data export`."""\n'
)


def export_corpus(
    source_path: Path,
    output_path: Path,
    output_format: str,
    split: str | None = None,
    on_progress: Callable[[], None] = lambda: None,
    *,
    log_options: LogOptions = DEFAULT_LOG_OPTIONS,
) -> int:
    """Write `split` of `source_path` to `output_path` in `output_format`; return the count.

    `on_progress` is called once for each dialogue.
    """
    if output_format == "convlab" and output_path.is_dir():
        output_path /= ARCHIVE_FILE
    check_output_file(output_path, source_path)
    corpus = open_corpus(source_path, log_options)
    if output_format in _SINGLE_SPLIT_FORMATS and not split and len(corpus.splits) > 1:
        raise TodError(
            f"One {output_format} file cannot keep splits apart. Choose one with --split."
        )
    dialogue_count = 0

    def iter_dialogues() -> Iterator[Dialogue]:
        nonlocal dialogue_count
        for split_name, dialogues in corpus.iter_partitions(split):
            for dialogue in dialogues:
                dialogue_count += 1
                on_progress()
                yield dialogue if split_name == UNSPLIT else assign_split(dialogue, split_name)

    WRITERS[output_format](output_path, iter_dialogues())
    return dialogue_count


def _write_multiwoz(path: Path, dialogues: Iterable[Dialogue]) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        _write_joined(file, b"{", _encode_multiwoz_entries(dialogues), b"}")


def _encode_multiwoz_entries(dialogues: Iterable[Dialogue]) -> Iterator[bytes]:
    """Yield `"id": {...}` for each of `dialogues`."""
    dialogue_ids = set()
    for dialogue in dialogues:
        if dialogue.id in dialogue_ids:
            raise TodError(f'Two dialogues have the id "{dialogue.id}". Rename one.')
        dialogue_ids.add(dialogue.id)
        record = multiwoz.serialize_dialogue(dialogue)
        _check_round_trip(dialogue, record, multiwoz.parse_dialogue)
        yield msgspec.json.encode(dialogue.id) + b":" + msgspec.json.encode(record)


def _write_convlab(path: Path, dialogues: Iterable[Dialogue]) -> None:
    """Write a ConvLab-3 archive if `path` ends in `.zip`, else JSON with an ontology beside it."""
    all_dialogues = list(dialogues)
    is_archive = path.suffix.lower() == ".zip"
    dataset_name = None
    if is_archive:
        # ConvLab-3 requires a data set to have the name of the directory that holds its archive.
        dataset_name = path.resolve().parent.name if path.name == ARCHIVE_FILE else path.stem
    converter = ConvLabConverter(all_dialogues, dataset_name)
    side_files = _build_convlab_side_files(path, converter, is_archive=is_archive)
    encoded_records = _encode_convlab_records(all_dialogues, converter)
    with write_atomically(path) as temporary_path:
        if is_archive:
            ontology = encode_indented(converter.build_ontology())
            with zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(f"data/{ONTOLOGY_FILE}", ontology)
                with archive.open(f"data/{DIALOGUES_FILE}", "w", force_zip64=True) as member:
                    _write_joined(member, b"[", encoded_records, b"]")
        else:
            with temporary_path.open("wb") as file:
                _write_joined(file, b"[", encoded_records, b"]")
    for side_path, content in side_files.items():
        with write_atomically(side_path) as temporary_path:
            temporary_path.write_bytes(content)


def _encode_convlab_records(
    dialogues: Iterable[Dialogue], converter: ConvLabConverter
) -> Iterator[bytes]:
    for dialogue, record in zip(dialogues, converter.iter_records(), strict=True):
        _check_round_trip(dialogue, record, convlab.parse_dialogue)
        yield msgspec.json.encode(record)


def _build_convlab_side_files(
    path: Path, converter: ConvLabConverter, *, is_archive: bool
) -> dict[Path, bytes]:
    """Return the files that ConvLab-3 needs beside `path`. Only tod's own may be overwritten."""
    side_files = {}
    if not is_archive:
        name = ONTOLOGY_FILE if path.name == DIALOGUES_FILE else f"{path.stem}.{ONTOLOGY_FILE}"
        side_files[path.with_name(name)] = encode_indented(converter.build_ontology())
    elif path.name == ARCHIVE_FILE:
        sample = list(islice(converter.iter_records(), _CONVLAB_SAMPLE_SIZE))
        side_files[path.with_name(SAMPLE_FILE)] = encode_indented(sample)
        if not path.with_name("preprocess.py").exists():
            side_files[path.with_name("preprocess.py")] = _CONVLAB_PREPROCESS_SCRIPT.encode()
    marker = f'"exported_by": "{convlab.EXPORTER}"'.encode()
    for side_path in side_files:
        if side_path.exists() and marker not in side_path.read_bytes():
            raise TodError(
                f"{side_path} was not written by tod, and exporting to {path} would overwrite it. "
                "Give -o a path in another directory."
            )
    return side_files


WRITERS: dict[str, Callable[[Path, Iterable[Dialogue]], None]] = {
    "tod": write_dialogues,
    "multiwoz": _write_multiwoz,
    "convlab": _write_convlab,
    "pairs": write_pairs,
}


def _check_round_trip(
    dialogue: Dialogue, record: dict[str, Any], parse_dialogue: DialogueParser
) -> None:
    """Raise `TodError` unless `parse_dialogue` recovers each label of `dialogue` from `record`."""
    parsed_turns = parse_dialogue(record, f"Dialogue {dialogue.id}", dialogue.id).turns
    for turn_index, (turn, parsed_turn) in enumerate(
        zip(dialogue.turns, parsed_turns, strict=True)
    ):
        parsed_state = parsed_turn.state or State()
        for (domain, slot), value in (turn.state or State()).items():
            if parsed_state.get((domain, slot), "").lower() != value.strip().lower():
                raise TodError(
                    f'Dialogue {dialogue.id}, turn {turn_index}: {domain} {slot} = "{value}" would '
                    "mean something else in that format. Change the label, or use --format tod."
                )


def _write_joined(file: IO[bytes], opening: bytes, items: Iterable[bytes], closing: bytes) -> None:
    """Write `items` to `file` as one JSON value, between `opening` and `closing`."""
    file.write(opening)
    for index, item in enumerate(items):
        file.write((b",\n" if index else b"\n") + item)
    file.write(b"\n" + closing + b"\n")
