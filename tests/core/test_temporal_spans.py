"""Expansion of a predicted time or date within its utterance."""

from datetime import date

import pytest

from tod_cli.core.slot_types import SLOT_TYPES
from tod_cli.core.temporal_spans import expand_temporal_span

TODAY = date(2027, 3, 1)  # a Monday


@pytest.mark.parametrize(
    ("type_name", "literal", "utterance", "expected"),
    [
        ("time", "10:45", "at 10:45 PM, please", "10:45 pm"),
        ("time", "7", "at half past 7 tonight", "half past 7 tonight"),
        ("time", "5", "for 2 after 5", "5"),
        ("time", "12:15", "at 12:15 am I late", "12:15"),
        ("time", "7", "7 people at 7 pm", "7"),
        ("date", "friday", "make it next Friday.", "next friday"),
        ("day", "tomorrow", "the day after tomorrow", "the day after tomorrow"),
        ("number", "4", "about 4 thousand", "4"),
    ],
)
def test_expand_temporal_span_longest_parsable_span(type_name, literal, utterance, expected):
    assert expand_temporal_span(SLOT_TYPES[type_name], literal, utterance, TODAY) == expected
