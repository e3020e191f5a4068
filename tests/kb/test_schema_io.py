"""Parsing and validating `schema.toml`."""

import pytest

from tod_cli.core.errors import TodError
from tod_cli.kb.schema_io import parse_schema

SLOTS_HEADER = "[domains.studios.slots]"


def test_parse_schema_with_custom_template(open_studio_chat):
    replies = '[domains.studios.replies]\noffer = "Try [name] in [area]!"\n'
    send_lines = open_studio_chat((SLOTS_HEADER, replies + SLOTS_HEADER))
    assert send_lines("studios search kind=dance")["reply"] == "Try Amber Loft in Harbour!"


def test_parse_schema_with_informable_slot_in_booking_needs(open_studio_chat):
    send_lines = open_studio_chat(('needs = ["date"', 'needs = ["area", "date"'))
    record = send_lines("studios search kind=dance", "book date=2027-03-12 time=14:00")
    assert "area" in record["reply"]
    assert send_lines("book area=harbour", "yes")["booking"]["status"] == "booked"


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        (
            '{ offer = "Try [name] in [aera]!" }',
            r'offer cannot fill \[aera\]\. Did you mean "area"',
        ),
        ('{ booked = "Done!" }', r"Add \[reference\]"),
        ('"Done!"', "replies must be a table"),
    ],
)
def test_parse_schema_with_invalid_replies(replies, message):
    with pytest.raises(TodError, match=message):
        parse_schema(f"[domains.studios]\nreplies = {replies}\n{SLOTS_HEADER}\narea = {{}}")


@pytest.mark.parametrize(
    ("slot_line", "message"),
    [
        ('"floor area" = {}', "letters, digits and _ alone"),
        ("Area = {}", '"Area" and "area" differ only in'),
        ("reference = {}", '"reference" is reserved'),
        ("size = { bounds = true }", "only a column of numbers or money"),
    ],
)
def test_parse_schema_with_invalid_slot(slot_line, message):
    with pytest.raises(TodError, match=message):
        parse_schema(f"{SLOTS_HEADER}\narea = {{}}\n{slot_line}")
