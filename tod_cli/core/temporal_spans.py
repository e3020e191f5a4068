"""Expansion of a predicted time or date to the whole expression in the utterance."""

import re
from collections.abc import Sequence
from datetime import date
from itertools import product

from tod_cli.core.slot_types import SlotType
from tod_cli.core.value_parsing import replace_number_words

_MAX_LITERAL_TOKEN_COUNT = 8
_MAX_ADDED_TOKEN_COUNT = 3  # on each side
# Pairs of (tokens added on the left, tokens added on the right), longest span first.
_EXPANSIONS = sorted(product(range(_MAX_ADDED_TOKEN_COUNT + 1), repeat=2), key=sum, reverse=True)


def expand_temporal_span(value_type: SlotType, literal: str, utterance: str, today: date) -> str:
    """Return the longest span of `utterance` around `literal` that `value_type` parses on `today`.

    "10:45" in "at 10:45 am" expands to "10:45 am". `literal` is returned unchanged if `value_type`
    is not temporal, or if `literal` does not occur exactly once.
    """
    if not value_type.is_temporal:
        return literal
    tokens = utterance.lower().split()
    start_indices = _find_start_indices(literal, tokens)
    if len(start_indices) != 1:
        return literal
    literal_start = start_indices[0]
    literal_end = literal_start + len(literal.split())
    for left_count, right_count in _EXPANSIONS:
        start = literal_start - left_count
        end = literal_end + right_count
        # The "am" of "at 12:15 am I late" is a verb.
        if start < 0 or tokens[end - 1 : end + 1] == ["am", "i"]:
            continue
        # Another number is another value: "for 2 after 5" is not two minutes past five.
        added_text = " ".join(tokens[start:literal_start] + tokens[literal_end:end])
        if re.search(r"\d", replace_number_words(added_text)):
            continue
        span = " ".join(tokens[start:end]).rstrip(".,!?")
        if value_type.parse(span, today):
            return span
    return literal


def _find_start_indices(literal: str, tokens: Sequence[str]) -> list[int]:
    pattern = re.compile(rf"{re.escape(literal)}(?!\d)")
    return [
        index
        for index in range(len(tokens))
        if pattern.match(" ".join(tokens[index : index + _MAX_LITERAL_TOKEN_COUNT]))
    ]
