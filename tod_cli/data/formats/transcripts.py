"""Plain-text transcripts, in which a line starts with its speaker."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import msgspec

from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.data.archive import CorpusFile
from tod_cli.data.formats.turn_pairing import SPEAKERS
from tod_cli.data.log_options import LogOptions
from tod_cli.data.logs.assembly import LogAssembler
from tod_cli.data.logs.columns import NO_COLUMN
from tod_cli.data.logs.message import Message, Role
from tod_cli.data.logs.speakers import classify_speaker, get_explicit_role, is_role_name
from tod_cli.data.logs.timestamps import Timestamp, TimestampParser
from tod_cli.storage.spreadsheet import HEADER_SEARCH_ROW_COUNT

_BARE_TIMESTAMP = r"\d[\d/.,TZ:+ -]{2,34}\d(?:Z|\s?[AaPp][Mm]\b)?"
_SPEAKER_LINE = re.compile(
    rf"(?:[\[(](?P<timestamp>[^\])]{{0,80}})[\])]\s*|"
    rf"(?P<bare_timestamp>{_BARE_TIMESTAMP})\s+(?:[-|]\s+)?)?"
    r"[*<]{0,2}(?P<speaker>[^\W\d_][\w.'@-]{0,30}(?: (?:- )?[\w.'#-]{1,30}){0,3}?"
    r"(?: ?[(\[][^\d()\[\]][^:()\[\]]{0,40}[)\]])?)"
    rf"(?:\s*[(\[](?P<late_timestamp>[^()\[\]]{{1,60}})[)\]]|"
    rf"\s+(?P<late_bare_timestamp>{_BARE_TIMESTAMP}))?"
    r"\*{0,2}\s*(?:>|:(?!//)(?!(?<=\d:)\d))(?:\*\*(?=\s))?(?P<text>.*)"
)
_HORIZONTAL_RULE = re.compile(r"[-=_*]{3,}")
_HEADING_NOUN = r"(?:conversation|dialogue|dialog|chat|session|call|ticket|case|transcript)"
_NUMBERED_HEADING = re.compile(
    rf"\W{{0,20}}{_HEADING_NOUN}(?: id| no\.?| number)?[ :#]+"
    r"(?:[\w-]{0,40}\d[\w-]{0,40}|[a-z]|one|two|three|four|five|six|seven|eight|nine|ten)"
    r"(?:\s*[-:(,\u2013\u2014].*|\W*)",
    re.IGNORECASE,
)
_DECORATED_HEADING = re.compile(r"#{1,6} .+|[-=*]{3,}.*[^-=*].*[-=*]{3,}")
_DATE_LINE = re.compile(
    r"\W*(?:(?:date|started|start time):\s*)?(?:[a-z]{3,9},? )?(?:[a-z]{3,9} )?"
    r"\d[\w/.-]*,?(?: [a-z]{3,9})?(?: \d{4})?(?:[ ,]+[\d:]+(?: ?[ap]m)?)?\W*",
    re.IGNORECASE,
)
_LIST_ITEM = re.compile(r"[-*•]\s|\d+[.)]\s")
# In "Phone: 01632 960101" the label is part of an utterance, and no speaker.
_FIELD_LABELS = set(
    "address phone tel telephone email name price total cost date time day ref reference "
    "referencenumber bookingreference postcode area note ps website location stars option".split()
)
_HEADER_LABELS = set("title subject channel id started duration participants transcript".split())
_BRACKETED_SPEAKER = re.compile(r"\[(?P<speaker>[^\]]{1,60})\]:?(?P<text>.+)")
_EVENT = re.compile(
    r"[-=*\[(].{0,80}\b(?:joined|left|transferred|connected|disconnected|typing)\b.{0,80}[-=*\])]"
)
_MAX_HEADING_LENGTH = 120


class _SpeakerLine(msgspec.Struct, frozen=True):
    speaker: str
    timestamp: str
    text: str


class _Line(msgspec.Struct, frozen=True):
    number: int
    text: str
    is_indented: bool
    follows_blank: bool
    speaker_line: _SpeakerLine | None


@dataclass(slots=True)
class _Section:
    """The lines of one dialogue. Each message has its text as a list of lines."""

    title: list[str] = field(default_factory=list)
    messages: list[tuple[Message, list[str]]] = field(default_factory=list)
    day: date | None = None


def is_transcript(text: str, options: LogOptions) -> bool:
    """Return whether the first lines of `text` start with speakers."""
    lines = _split_lines(text[:100_000])[:HEADER_SEARCH_ROW_COUNT]
    speakers = [line.speaker_line.speaker for line in lines if line.speaker_line]
    for speaker in speakers:
        if normalize_alphanumeric(speaker) in SPEAKERS or get_explicit_role(speaker, options):
            return True
    if {Role.USER, Role.SYSTEM} <= set(map(classify_speaker, speakers)):
        return True
    return len(speakers) == len(lines) and 1 < len(set(speakers)) < len(speakers)


def parse_transcript(text: str, file: CorpusFile, options: LogOptions) -> Iterator[Dialogue]:
    """Yield the dialogues of `text`. A heading or a line of `---` starts a new one."""
    return _TranscriptParser(_split_lines(text), file, options).parse()


class _TranscriptParser:
    def __init__(self, lines: list[_Line], file: CorpusFile, options: LogOptions) -> None:
        self._lines = lines
        self._file_name = str(file)
        self._id_prefix = file.name.stem
        self._options = options
        self._timestamps = TimestampParser(options.date_order, self._read_timestamps)
        self._sections = [_Section()]

    def parse(self) -> Iterator[Dialogue]:
        for index, line in enumerate(self._lines):
            section = self._sections[-1]
            if line.speaker_line and normalize_alphanumeric(line.speaker_line.speaker) in SPEAKERS:
                self._add_message(line, line.speaker_line)
            elif _HORIZONTAL_RULE.fullmatch(line.text):
                self._start_section()
            elif section.messages and not line.speaker_line and _EVENT.fullmatch(line.text):
                self._add_event(line, None)
            elif self._is_heading(index):
                self._start_section()
                self._add_title(line)
            elif line.speaker_line and self._is_utterance_line(index, line.speaker_line):
                self._add_message(line, line.speaker_line)
            elif not section.messages:
                self._add_title(line)
            elif not self._read_date_line(line):
                self._check_continuation(index)
                section.messages[-1][1].append(line.text)
        return self._build_dialogues()

    def _build_dialogues(self) -> Iterator[Dialogue]:
        assembler = LogAssembler(self._options, self._timestamps)
        for number, section in enumerate(self._sections, start=1):
            if section.messages:
                messages = [_finish_message(*item) for item in section.messages]
                metadata = {"title": " ".join(section.title)} if section.title else {}
                dialogue_id = f"{self._id_prefix}-{number}"
                yield assembler.build_dialogue(dialogue_id, messages, metadata, section.day)

    @cached_property
    def _has_timestamps(self) -> bool:
        """Whether every utterance has a timestamp, so that a line without one is none."""
        speaker_lines = [line.speaker_line for line in self._lines if line.speaker_line]
        known_speaker_lines = [
            item for item in speaker_lines if self._is_known_speaker(item.speaker)
        ]
        return all(item.timestamp for item in known_speaker_lines or speaker_lines)

    def _read_timestamps(self) -> Iterator[str]:
        for line in self._lines:
            if line.speaker_line and line.speaker_line.timestamp:
                yield line.speaker_line.timestamp
            elif _is_date_line(line.text) or _is_marked_heading(line.text):
                yield line.text

    def _start_section(self) -> None:
        if self._sections[-1].messages:
            self._sections.append(_Section())

    def _add_title(self, line: _Line) -> None:
        section = self._sections[-1]
        section.title.append(line.text)
        if _is_date_line(line.text) or _is_marked_heading(line.text):
            timestamp = self._search_timestamp(line.text, line)
            section.day = (timestamp and timestamp.day) or section.day

    def _add_message(self, line: _Line, speaker_line: _SpeakerLine) -> None:
        metadata = {} if is_role_name(speaker_line.speaker) else {"speaker": speaker_line.speaker}
        message = Message(self._format_location(line), speaker_line.speaker, "", {}, metadata)
        if speaker_line.timestamp:
            metadata["timestamp"] = speaker_line.timestamp
            message.timestamp = self._search_timestamp(speaker_line.timestamp, line)
        self._sections[-1].messages.append((message, [speaker_line.text.strip()]))

    def _read_date_line(self, line: _Line) -> bool:
        """Record `line` as a change of day if it is a date on its own; return whether it is."""
        is_delimited = line.follows_blank or _DECORATED_HEADING.fullmatch(line.text[:200])
        if line.is_indented or not is_delimited or not _is_date_line(line.text):
            return False
        timestamp = self._search_timestamp(line.text, line)
        if not (timestamp and timestamp.day):
            return False
        self._add_event(line, timestamp)
        return True

    def _add_event(self, line: _Line, timestamp: Timestamp | None) -> None:
        message = Message(
            self._format_location(line), "", "", {}, role=Role.NON_UTTERANCE, timestamp=timestamp
        )
        self._sections[-1].messages.append((message, [line.text]))

    def _search_timestamp(self, text: str, line: _Line) -> Timestamp | None:
        if self._options.timestamp_column == NO_COLUMN:
            return None
        return self._timestamps.search(text, self._format_location(line))

    def _is_known_speaker(self, speaker: str) -> bool:
        return bool(classify_speaker(speaker) or get_explicit_role(speaker, self._options))

    def _is_utterance_line(self, index: int, speaker_line: _SpeakerLine) -> bool:
        """Return whether the label of the line at `index` is a speaker."""
        line = self._lines[index]
        if get_explicit_role(speaker_line.speaker, self._options):
            return True
        if self._has_timestamps:
            return bool(speaker_line.timestamp)
        if (
            line.is_indented
            or normalize_alphanumeric(speaker_line.speaker).rstrip("0123456789") in _FIELD_LABELS
        ):
            return False
        messages = self._sections[-1].messages
        follows_user = bool(messages) and classify_speaker(messages[-1][0].speaker) is Role.USER
        if _is_phrase(speaker_line.speaker, follows_user=follows_user):
            return False
        if classify_speaker(speaker_line.speaker):
            return True
        if not messages:
            return normalize_alphanumeric(speaker_line.speaker) not in _HEADER_LABELS
        return not self._lines[index - 1].text.endswith(":")

    def _is_heading(self, index: int) -> bool:
        line = self._lines[index]
        if line.is_indented or len(line.text) > _MAX_HEADING_LENGTH:
            return False
        if line.speaker_line and self._is_known_speaker(line.speaker_line.speaker):
            return False
        if _NUMBERED_HEADING.fullmatch(line.text):
            # "Call 999" and "Ticket 123" may also end a reply.
            may_be_utterance = line.text.lower().startswith(("call", "ticket", "case"))
            if line.follows_blank or (self._precedes_utterance(index) and not may_be_utterance):
                return True
        if _is_date_line(line.text) and not _is_marked_heading(line.text.strip("-=*# ")):
            timestamp = self._search_timestamp(line.text, line) if line.follows_blank else None
            if timestamp or line.text.startswith(("-", "=")):
                return False
        first_title = self._sections[0].title[:1]
        is_like_first = first_title and _mask_digits(first_title[0]) == _mask_digits(line.text)
        is_marked = is_like_first or _DECORATED_HEADING.fullmatch(line.text)
        return bool(is_marked) and self._precedes_utterance(index)

    def _precedes_utterance(self, index: int) -> bool:
        return any(
            line.speaker_line or _HORIZONTAL_RULE.fullmatch(line.text)
            for line in self._lines[index + 1 : index + 2]
        )

    def _check_continuation(self, index: int) -> None:
        """Raise if the line at `index` could be a heading as well as more of an utterance."""
        line = self._lines[index]
        if line.is_indented or not line.follows_blank or not self._precedes_utterance(index):
            return
        is_prose = line.text.endswith((*".!?", '."')) or len(line.text) > _MAX_HEADING_LENGTH
        if not (is_prose or line.speaker_line or _LIST_ITEM.match(line.text)):
            raise TodError(
                f'{self._format_location(line)}: "{line.text}" may be a heading or part of the '
                "previous utterance. Put a line of --- above a heading, or indent a continuation "
                "line."
            )

    def _format_location(self, line: _Line) -> str:
        return f"{self._file_name}, line {line.number}"


def _split_lines(text: str) -> list[_Line]:
    """Return the lines of `text` that are not blank."""
    lines = []
    margin = None
    previous_number = 0
    for number, raw_line in enumerate(re.split(r"\r\n?|\n", text), start=1):
        stripped = raw_line.strip()
        if not stripped:
            continue
        speaker_line = _parse_speaker_line(stripped)
        indentation = len(raw_line) - len(raw_line.lstrip())
        if margin is None and speaker_line:
            margin = indentation
        is_indented = margin is not None and indentation > margin
        lines.append(
            _Line(number, stripped, is_indented, number > previous_number + 1, speaker_line)
        )
        previous_number = number
    return lines


def _parse_speaker_line(line: str) -> _SpeakerLine | None:
    label, colon, text = line.partition(": ")
    if colon and label.lower() in SPEAKERS:  # the usual case, without the regular expression
        return _SpeakerLine(label, "", text)
    match = _SPEAKER_LINE.match(line)
    if not match:
        match = _BRACKETED_SPEAKER.match(line)
        if match and classify_speaker(match["speaker"]):
            return _SpeakerLine(match["speaker"], "", match["text"])
        return None
    timestamps = match.group("timestamp", "bare_timestamp", "late_timestamp", "late_bare_timestamp")
    return _SpeakerLine(match["speaker"], next(filter(None, timestamps), ""), match["text"])


def _is_phrase(label: str, *, follows_user: bool) -> bool:
    """Return whether `label` reads as prose, like "Here are two options", and not as a name."""
    words = label.partition("(")[0].split()
    if not any(word.islower() for word in words[1:]) or words[1] == "from":
        return False
    if len(words) <= 3 and classify_speaker(words[-1]):
        return False
    # Misreading a reply as the user's words is the worse error, so "Front desk" is a name there.
    return len(words) > 2 or not (follows_user and words[0].istitle())


def _finish_message(message: Message, lines: list[str]) -> Message:
    message.text = " ".join(filter(None, lines))
    message.record = {"speaker": message.speaker, "text": message.text} | message.metadata
    if not message.text:
        message.role = Role.NON_UTTERANCE
    return message


def _is_date_line(text: str) -> bool:
    return len(text) <= _MAX_HEADING_LENGTH and bool(_DATE_LINE.fullmatch(text))


def _is_marked_heading(text: str) -> bool:
    if len(text) > _MAX_HEADING_LENGTH:
        return False
    starts_with_noun = re.match(rf"{_HEADING_NOUN}\b", text, re.IGNORECASE)
    return bool(starts_with_noun or _DECORATED_HEADING.fullmatch(text))


def _mask_digits(text: str) -> str:
    return re.sub(r"\d+", "0", text)
