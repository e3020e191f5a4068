"""The ATIS and Snips format: parallel files `seq.in`, `seq.out` and `label`, with BIO tags."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.core.errors import TodError
from tod_cli.core.semantic_frame import SemanticFrame
from tod_cli.data.archive import CorpusFile
from tod_cli.storage.encoding import decode_bytes

WORDS_FILE = "seq.in"
TAGS_FILE = "seq.out"
INTENTS_FILE = "label"

_TAG_PATTERN = re.compile(r"O|[BI]-\w[\w./-]*")


class _Line(NamedTuple):
    number: int
    text: str


def read_dialogues(words_file: CorpusFile) -> Iterator[Dialogue]:
    """Yield a one-turn dialogue for each line of `words_file`, with its tags as the state."""
    tags_file = _get_sibling_file(words_file, TAGS_FILE)
    intents_file = _get_sibling_file(words_file, INTENTS_FILE)
    word_lines = _read_lines(words_file)
    tag_lines = _read_parallel_lines(tags_file, words_file, len(word_lines))
    intent_lines = _read_parallel_lines(intents_file, words_file, len(word_lines))
    id_prefix = words_file.name.parent.name or words_file.path.resolve().parent.name
    for word_line, tag_line, intent_line in zip(word_lines, tag_lines, intent_lines, strict=True):
        words = word_line.text.split()
        tags = tag_line.text.split()
        if len(words) != len(tags):
            raise TodError(
                f"{tags_file}, line {tag_line.number} has {len(tags)} tags for the {len(words)} "
                f"words of {WORDS_FILE}, line {word_line.number}. Give each word one tag."
            )
        for tag in tags:
            if not _TAG_PATTERN.fullmatch(tag):
                raise TodError(
                    f'{tags_file}, line {tag_line.number}: "{tag}" is no tag. '
                    "Write O, B-slot or I-slot."
                )
        intent = intent_line.text
        state = State(SemanticFrame(intent, tuple(tags)).extract_slot_values(words))
        turn = Turn(" ".join(words), state=state, extra={"intent": intent, "tags": tags})
        yield Dialogue(f"{id_prefix}-{word_line.number}", (turn,))


def _get_sibling_file(file: CorpusFile, name: str) -> CorpusFile:
    path = file.path if file.is_zipped else file.path.with_name(name)
    if not path.is_file():
        raise TodError(
            f"{path} is missing. {WORDS_FILE} needs its {TAGS_FILE} and {INTENTS_FILE} beside it."
        )
    return replace(file, path=path, name=file.name.with_name(name))


def _read_lines(file: CorpusFile) -> list[_Line]:
    """Return the lines of `file` that are not blank."""
    raw_lines = re.split(r"\r\n?|\n", decode_bytes(file.read(), file))
    lines = (_Line(number, text.strip()) for number, text in enumerate(raw_lines, start=1))
    return [line for line in lines if line.text]


def _read_parallel_lines(file: CorpusFile, words_file: CorpusFile, line_count: int) -> list[_Line]:
    lines = _read_lines(file)
    if len(lines) != line_count:
        raise TodError(
            f"{file} has {len(lines):,} lines, and {words_file} {line_count:,}. "
            "Give each utterance one."
        )
    return lines
