"""Identification of the columns, or JSON keys, of a chat log."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tod_cli.core.errors import TodError, format_suggestion
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.data.log_options import LogOptions

NO_COLUMN = "none"  # the option value that turns a column's inference off

# Each list has normalized names, the likeliest first.
_SPEAKER_NAMES = (
    "speaker role sender from author who participant actor speakerrole speakertype sendertype "
    "senderrole authortype authorrole speakername sendername authorname speakerid direction"
).split()
_TEXT_NAMES = (
    "text utterance message content body line messagetext messagebody msg value parts"
).split()
_DIALOGUE_NOUNS = (
    "dialogue dialog conversation conv convo session chat thread ticket call case interaction"
).split()
_DIALOGUE_NAMES = [
    noun + suffix
    for suffix in ("id", "", "no", "nr", "num", "number", "ref", "key", "uuid", "idx")
    for noun in _DIALOGUE_NOUNS
]
_TIMESTAMP_NAMES = (
    "timestamp datetime createdat sentat createtime createdtime createdon created sent senttime "
    "messagetime timestamputc timestampms ts startedat date messagedate sentdate time starttime"
).split()
_SEQUENCE_NAMES = (
    "turn turnid turnno turnnumber turnindex turnidx seq sequence order position index "
    "uttidx messageno messagenumber messageindex"
).split()
_USER_FLAG_NAMES = "inbound incoming isinbound isuser fromuser iscustomer fromcustomer".split()
_SYSTEM_FLAG_NAMES = "outbound outgoing isbot frombot isagent fromagent".split()
_UTTERANCE_SUFFIX = "(?:message|msg|text|input|utterance|query|question|response|reply|answer)?"
_USER_TEXT_NAME = re.compile(f"(?:user|customer|human){_UTTERANCE_SUFFIX}|prompt|question|query")
_SYSTEM_TEXT_NAME = re.compile(
    f"(?:bot|chatbot|system|assistant|agent){_UTTERANCE_SUFFIX}|response|reply|answer"
)
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "n", "0"), False)
_UNIT_SUFFIX = re.compile(r"\s\(.*\)$")  # as in "Time (UTC)"


@dataclass(frozen=True, slots=True)
class LogColumns:
    """The source names of the columns that tod interprets."""

    speakers: tuple[str, ...]  # the candidates, the likeliest first
    text: str | None
    dialogue: str | None
    timestamp: str | None
    time: str | None  # the time of day, where `timestamp` holds only the date
    sequence: str | None

    @property
    def is_complete(self) -> bool:
        """Whether there is both a speaker column and a text column."""
        return bool(self.speakers and self.text)

    def get_timestamp(self, record: Mapping[str, Any]) -> str:
        """Return the timestamp of `record` as text, which is empty if it has none."""
        values = (record.get(name) for name in (self.timestamp, self.time) if name)
        return " ".join(str(value) for value in values if value)


def find_columns(names: Sequence[str], options: LogOptions) -> LogColumns:
    """Identify the columns among `names`, preferring those that `options` names."""
    return _find_columns(tuple(names), options)


@lru_cache(maxsize=1024)
def _find_columns(names: tuple[str, ...], options: LogOptions) -> LogColumns:
    unmatched_names = list(names)
    explicit_names = {}
    for option, requested in _get_column_options(options).items():
        if matched_name := _match_name(names, requested):
            explicit_names[option] = matched_name
            unmatched_names = [name for name in unmatched_names if name != matched_name]
        elif requested == NO_COLUMN:
            explicit_names[option] = ""
    names_by_normalized = {_normalize_name(name): name for name in reversed(unmatched_names)}

    def select_all(known_names: Sequence[str]) -> list[str]:
        return [names_by_normalized[name] for name in known_names if name in names_by_normalized]

    def select_first(option: str, known_names: Sequence[str]) -> str | None:
        return explicit_names.get(option, next(iter(select_all(known_names)), None)) or None

    speakers = (
        [explicit_names["speaker"]] if explicit_names.get("speaker") else select_all(_SPEAKER_NAMES)
    )
    speakers += select_all(_USER_FLAG_NAMES + _SYSTEM_FLAG_NAMES)
    timestamp = select_first("timestamp", _TIMESTAMP_NAMES)
    is_date_only = timestamp and _normalize_name(timestamp).endswith("date")
    return LogColumns(
        speakers=tuple(speakers),
        text=select_first("text", _TEXT_NAMES),
        dialogue=select_first("dialogue", _DIALOGUE_NAMES),
        timestamp=timestamp,
        time=names_by_normalized.get("time") if is_date_only else None,
        sequence=select_first("sequence", _SEQUENCE_NAMES),
    )


def find_turn_columns(names: Sequence[str], options: LogOptions) -> tuple[str, str] | None:
    """Return the user's and the system's text column, if `names` has exactly one of each.

    A table with a speaker or a text column under `options` has one message a row instead.
    """
    columns = find_columns(names, options)
    if columns.speakers or columns.text:
        return None
    user_names = [name for name in names if _USER_TEXT_NAME.fullmatch(_normalize_name(name))]
    system_names = [name for name in names if _SYSTEM_TEXT_NAME.fullmatch(_normalize_name(name))]
    if len(user_names) == len(system_names) == 1:
        return user_names[0], system_names[0]
    return None


def check_column_options(names: Sequence[str], options: LogOptions, location: object) -> None:
    """Raise if `options` names a column that is not among `names`."""
    for option, requested in _get_column_options(options).items():
        if requested != NO_COLUMN and not _match_name(names, requested):
            raise TodError(
                f'{location} has no column "{requested}" for --{option}-column. '
                f"{format_suggestion(requested, filter(None, names))}"
            )


def get_speaker(record: Mapping[str, Any], column: str) -> str:
    """Return the speaker in `column` of `record`, translating a flag such as `inbound`."""
    value = record.get(column)
    if isinstance(value, dict):
        value = value.get("role") or value.get("type") or value.get("name")
    speaker = "" if value is None else str(value).strip()
    flag = _BOOLEANS.get(speaker.lower())
    if flag is not None and normalize_alphanumeric(column) in _USER_FLAG_NAMES + _SYSTEM_FLAG_NAMES:
        return "user" if flag == (normalize_alphanumeric(column) in _USER_FLAG_NAMES) else "bot"
    return speaker


def _get_column_options(options: LogOptions) -> dict[str, str]:
    requested = {
        "speaker": options.speaker_column,
        "text": options.text_column,
        "dialogue": options.dialogue_column,
        "timestamp": options.timestamp_column,
    }
    return {option: name for option, name in requested.items() if name}


def _match_name(names: Sequence[str], requested: str) -> str | None:
    if requested in names:
        return requested
    normalized = normalize_alphanumeric(requested) or None
    return next((name for name in names if normalize_alphanumeric(name[:100]) == normalized), None)


def _normalize_name(name: str) -> str:
    return normalize_alphanumeric(_UNIT_SUFFIX.sub("", name[:100]))
