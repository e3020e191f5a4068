"""One utterance's semantic frame: an intent, and a BIO tag for each of its words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tod_cli.core.belief_state import SlotKey
from tod_cli.core.slot_value import OneOf

OUTSIDE_TAG = "O"
DEFAULT_DOMAIN = "request"  # for a slot label that names no domain


class Chunk(NamedTuple):
    """The words from index `start` up to `end`, exclusive, that are tagged with `label`."""

    label: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class SemanticFrame:
    """An utterance's `intent`, and one of `tags` for each whitespace-separated word."""

    intent: str
    tags: tuple[str, ...]

    def extract_chunks(self) -> list[Chunk]:
        """Return the chunks as conlleval does: an `I-` tag that continues no chunk starts one."""
        chunks: list[Chunk] = []
        for index, tag in enumerate(self.tags):
            if tag == OUTSIDE_TAG:
                continue
            label = tag[2:]
            is_adjacent = bool(chunks) and chunks[-1].label == label and chunks[-1].end == index
            if tag.startswith("I-") and is_adjacent:
                chunks[-1] = chunks[-1]._replace(end=index + 1)
            else:
                chunks.append(Chunk(label, index, index + 1))
        return chunks

    def extract_slot_values(self, words: Sequence[str]) -> dict[SlotKey, str]:
        """Return each slot's serialized value in `words`. Several chunks give a disjunction."""
        literals_by_key: dict[SlotKey, list[str]] = {}
        for label, start, end in self.extract_chunks():
            literals = literals_by_key.setdefault(parse_slot_label(label), [])
            literals.append(" ".join(words[start:end]).lower())
        return {
            key: OneOf.from_literals(literals).serialize()
            for key, literals in literals_by_key.items()
        }


def parse_slot_label(label: str) -> SlotKey:
    """Return the slot that a chunk's `label`, such as `hotel/area` or `toloc.city`, denotes."""
    domain, _, slot = label.rpartition("/")
    return domain or DEFAULT_DOMAIN, re.sub(r"\W", "_", slot)
