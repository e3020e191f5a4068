from datetime import date

import pytest

from tod_cli.core.date_mentions import extract_date_mention

TODAY = date(2027, 3, 1)  # a Monday


@pytest.mark.parametrize(
    ("utterance", "expected"),
    [
        ("a taxi at 09:00 tomorrow", "2027-03-02"),
        ("Tomorrow at 9, please.", "2027-03-02"),
        ("the day after tomorrow", "2027-03-03"),
        ("at 8 this evening", "2027-03-01"),
        ("on Friday, 12 March at 10:00", "2027-03-12"),
        ("at 9 March 12", "2027-03-12"),
        ("next Friday", "2027-03-12"),
        ("sat at 9", "2027-03-06"),
        ("on the 20th at 7pm", "2027-03-20"),
        ("on 2027-04-05", "2027-04-05"),
        ("on 25/3", "2027-03-25"),
        ("in three days", "2027-03-04"),
        ("Friday, not tomorrow", "2027-03-05"),
        ("move it from tomorrow to Friday", "2027-03-05"),
    ],
)
def test_extract_date_mention_date(utterance, expected):
    assert extract_date_mention(utterance, TODAY).value == expected


@pytest.mark.parametrize(
    "expression", ["yesterday", "last friday", "next week", "3/4", "31 february", "this weekend"]
)
def test_extract_date_mention_unparsed_expression(expression):
    assert extract_date_mention(f"a taxi at 09:00 {expression}", TODAY).value == expression


@pytest.mark.parametrize(
    "utterance",
    [
        "book this",
        "the 2nd one",
        "to 5th Avenue at 9.30",
        "for 2. May I have a cab",
        "by 07:45. March on",
        "to the Sun Inn",
        "",
    ],
)
def test_extract_date_mention_no_date(utterance):
    assert extract_date_mention(utterance, TODAY).value is None


def test_extract_date_mention_inside_slot_value():
    assert extract_date_mention("to Friday Street at 9", TODAY, ["friday street"]).value is None


@pytest.mark.parametrize(
    ("utterance", "expected"),
    [
        ("I arrived yesterday and need a taxi at 21:00 tonight", "2027-03-01"),
        ("It rained for most of the week. I need a taxi tomorrow", "2027-03-02"),
        ("a taxi tomorrow at 9, we are here for two weeks", "2027-03-02"),
        ("two weeks from tomorrow", "two weeks"),
        ("Friday of last week", "last week"),
        ("a taxi tomorrow. Sorry, I mean next week", "next week"),
    ],
)
def test_extract_date_mention_incidental_expression(utterance, expected):
    assert extract_date_mention(utterance, TODAY).value == expected
