"""Detection of a file's format from its contents. Only `seq.in` is known by its name."""

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, count
from typing import Any

from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.data.archive import CorpusFile
from tod_cli.data.formats import (
    bio,
    convlab,
    message_logs,
    multiwoz,
    native,
    rasa,
    sgd,
    tabular_logs,
    trade,
    transcripts,
)
from tod_cli.data.json_io import detect_encoding, get_lowercase_fields
from tod_cli.data.log_options import DEFAULT_LOG_OPTIONS, LogOptions
from tod_cli.data.logs.assembly import LogAssembler
from tod_cli.data.pending_changes import read_current_records
from tod_cli.storage.encoding import decode_bytes
from tod_cli.storage.paths import get_manual_path
from tod_cli.storage.spreadsheet import WORKBOOK_MAGIC_BYTES

logger = logging.getLogger(__name__)

type DialogueParser = Callable[[Any, str, str], Dialogue]  # of a record, location and default id

_PARSERS_BY_KEY: dict[str, DialogueParser] = {
    "log": multiwoz.parse_dialogue,
    "dialogue": trade.parse_dialogue,
}
# This does not match a transcript that starts with "[10:02] User:".
_JSON_PREFIX_PATTERN = re.compile(r'\ufeff?\s*(\{|\[\s*[\[\]{"]|\[?\s*$)')


class UnknownFormatError(TodError):
    """The input is in no dialogue format, as opposed to being a malformed dialogue."""


def is_json(file: CorpusFile) -> bool:
    """Return whether `file` starts as JSON does."""
    prefix = file.read_prefix().decode(detect_encoding(file), "ignore")
    return bool(_JSON_PREFIX_PATTERN.match(prefix))


def read_file_dialogues(
    file: CorpusFile, options: LogOptions = DEFAULT_LOG_OPTIONS
) -> Iterator[Dialogue]:
    """Yield the dialogues of `file`, reading a chat log with `options`."""
    file = replace(file, encoding=options.encoding)
    if file.name.name == bio.WORDS_FILE:
        yield from bio.read_dialogues(file)
    elif is_json(file):
        logger.debug("Reading %s as JSON", file)
        yield from _read_json(file, options)
    elif (rows := tabular_logs.read_log_rows(file, options)) is not None:
        logger.debug("Reading %s as a table of messages", file)
        yield from tabular_logs.parse_log_rows(rows, file, options)
    else:
        yield from _read_transcript(file, options)


def _read_transcript(file: CorpusFile, options: LogOptions) -> Iterator[Dialogue]:
    if not file.read_prefix().startswith(WORKBOOK_MAGIC_BYTES):
        text = decode_bytes(file.read(), file, options.encoding)
        if transcripts.is_transcript(text, options):
            logger.debug("Reading %s as a transcript", file)
            return transcripts.parse_transcript(text, file, options)
    raise UnknownFormatError(
        f"{file} is in no format that tod knows. A table needs a `speaker` and a `text` column, "
        "or --speaker-column and --text-column. A transcript needs lines that start with `User:`, "
        f"or --user-speaker. See {get_manual_path('formats')}."
    )


def _read_json(file: CorpusFile, options: LogOptions) -> Iterator[Dialogue]:
    assembler = message_logs.create_assembler(file, options)
    stem = file.name.stem
    default_ids = (f"{stem}-{number}" for number in count(1))
    records = read_current_records(file)
    first_entry = next(records, None)
    if first_entry is None:
        return
    records = chain([first_entry], records)
    _, first_record = first_entry
    if _is_single_message(first_record, options):
        yield from message_logs.parse_flat_messages(records, assembler, str(file), f"{stem}-1")
        return
    for location, record in records:
        yield from _parse_record(record, assembler, location, default_ids)


def _is_single_message(record: Any, options: LogOptions) -> bool:
    """Return whether `record` is a message, as in JSONL with one message a line."""
    if not message_logs.is_message(record, options):
        return False
    if not isinstance(record, dict):
        return True
    if get_lowercase_fields(record).keys() & {"turns", "events", *_PARSERS_BY_KEY}:
        return not any(isinstance(value, list) for value in record.values())
    return message_logs.find_message_list(record, options) is None


def _parse_record(
    record: Any, assembler: LogAssembler, location: str, default_ids: Iterator[str]
) -> Iterator[Dialogue]:
    options = assembler.options
    if isinstance(record, list) and message_logs.has_messages(record, options):
        yield from message_logs.parse_message_array(record, assembler, location, next(default_ids))
        return
    fields = get_lowercase_fields(record) if isinstance(record, dict) else {}
    if parse_dialogue := _find_corpus_parser(fields, options):
        yield parse_dialogue(record, location, next(default_ids))
    elif rasa.is_tracker(fields):
        yield from rasa.parse_tracker(record, assembler, location, next(default_ids))
    elif fields:
        yield from _parse_log_record(record, assembler, location, default_ids)
    else:
        raise _create_format_error(fields, location)


def _parse_log_record(
    record: dict[str, Any], assembler: LogAssembler, location: str, default_ids: Iterator[str]
) -> Iterator[Dialogue]:
    """Yield the log in `record`, or those in its lists, as in `{"train": [...], "dev": [...]}`."""
    options = assembler.options
    log = message_logs.normalize_record(record)
    if key := message_logs.find_message_list(log, options):
        yield from message_logs.parse_message_log(log, key, assembler, location, next(default_ids))
        return
    list_keys = [key for key, value in record.items() if _is_log_list(value, options)]
    if not list_keys:
        raise _create_format_error(get_lowercase_fields(record), location)
    for key in list_keys:
        for number, item in enumerate(record[key], start=1):
            item_location = f"{location}, {key}, dialogue {number}"
            for dialogue in _parse_record(item, assembler, item_location, default_ids):
                yield replace(dialogue, extra={"source_list": key, **dialogue.extra})


def _is_log_list(value: Any, options: LogOptions) -> bool:
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return False
    return rasa.is_tracker(value[0]) or bool(message_logs.find_message_list(value[0], options))


def _find_corpus_parser(fields: dict[str, Any], options: LogOptions) -> DialogueParser | None:
    """Return the parser of the labeled format that has these `fields`; None for a chat log."""
    if "turns" in fields:
        turn = get_lowercase_fields(fields["turns"])
        if "user" in turn:
            return native.parse_dialogue
        if "speaker" in turn and "frames" in turn:
            return sgd.parse_dialogue
        if "speaker" in turn and "utterance" in turn and _is_convlab(fields):
            return convlab.parse_dialogue
        return None if _starts_with_message(fields["turns"], options) else native.parse_dialogue
    for key, parser in _PARSERS_BY_KEY.items():
        if isinstance(fields.get(key), list) and not _starts_with_message(fields[key], options):
            return parser
    return None


def _is_convlab(fields: dict[str, Any]) -> bool:
    """Return whether `fields` has ConvLab's annotations, which a chat log lacks."""
    if not fields.keys().isdisjoint(("dataset", "data_split")):
        return True
    turns = fields["turns"] if isinstance(fields["turns"], list) else []
    return any(
        get_lowercase_fields(turn).keys() & {"state", "utt_idx", "dialogue_acts"} for turn in turns
    )


def _starts_with_message(value: Any, options: LogOptions) -> bool:
    return isinstance(value, list) and any(
        message_logs.is_message(item, options) for item in value[:1]
    )


def _create_format_error(fields: dict[str, Any], location: str) -> UnknownFormatError:
    if {"response", "state"} & get_lowercase_fields(next(iter(fields.values()), None)).keys():
        return UnknownFormatError(
            f"{location} holds predictions, and no dialogue. "
            "Give it to --predictions, with the corpus as FILE."
        )
    return UnknownFormatError(
        f"{location} is not a dialogue: it has no `turns`, and no list of messages with a speaker "
        "and a text. Name their keys with --speaker-column and --text-column, or see "
        f"{get_manual_path('formats')} for what tod reads."
    )
