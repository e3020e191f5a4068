"""The equivalence of slot values."""

import pytest

from tod_cli.evaluation.value_matching import MULTIWOZ_SPELLINGS, ValueMatcher


@pytest.mark.parametrize(
    ("predicted_value", "gold_value", "expected"),
    [
        ("4.0", "4", True),
        ("4.0", "40", False),
        ("The A & B Guest-House", "a and b guesthouse", True),
        ("9:30", "09:30", True),
        ("True", "free", True),
        ("do not care", "dontcare", True),
        ("dontcare", "cheap", False),
        ("dontcare", "cheap|dontcare", True),
        ("center", "centre", True),
        ("cheap", "cheap|moderate", True),
        ("cheap|moderate", "cheap", False),
        ("marsh hotl", "marsh hotel", False),
        ("salt", r"salt \| vinegar", False),
        (r"Salt \| Vinegar", r"salt \| vinegar|pier", True),
    ],
)
def test_is_match_follows_jga_rules(predicted_value, gold_value, expected):
    assert ValueMatcher(MULTIWOZ_SPELLINGS).is_match(predicted_value, gold_value) is expected


@pytest.mark.parametrize(
    ("first_value", "second_value", "expected"),
    [
        ("6 pm|18:00", "18:00|evening", True),
        ("north", "south|east", False),
        (None, None, True),
        (None, "dontcare", False),
    ],
)
def test_has_overlap_needs_shared_alternative(first_value, second_value, expected):
    assert ValueMatcher().has_overlap(first_value, second_value) is expected
