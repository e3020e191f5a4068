"""Parsing dates relative to the conversation's date."""

from datetime import date

import pytest

from tests.support.fake_model import TODAY
from tod_cli.core.date_parsing import parse_date


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("friday", "2027-03-05"),
        ("next friday", "2027-03-12"),
        ("tue next week", "2027-03-09"),
        ("the 3rd", "2027-03-03"),
        ("sun morning", "2027-03-07"),
        ("this evening", "2027-03-01"),
        ("31st of next month", None),
        ("feb 2", "2028-02-02"),
        ("friday the 12th", "2027-03-12"),
        ("25/3", "2027-03-25"),
        ("3/4", None),
        ("7", None),
        ("in 2 weeks", "2027-03-15"),
        ("march 9th, 2031", "2031-03-09"),
        ("30 february", None),
    ],
)
def test_parse_date_counts_from_today(text, expected):
    assert parse_date(text, TODAY) == (expected and date.fromisoformat(expected))
