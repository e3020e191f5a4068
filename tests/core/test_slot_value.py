import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tod_cli.core.slot_value import DONT_CARE, OneOf, SlotValue


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("north", OneOf(("north",))),
        ("north|east", OneOf(("north", "east"))),
        ("dontcare", DONT_CARE),
        (r"salt \| vinegar", OneOf(("salt | vinegar",))),
        (r"ac\dc|c:\music" + "\\", OneOf((r"ac\dc", "c:\\music\\"))),
    ],
)
def test_parse_reads_the_stored_syntax(text, expected):
    assert SlotValue.parse(text) == expected


@given(st.lists(st.text(alphabet="a |\\", max_size=6), min_size=1, max_size=4))
def test_parse_inverts_serialize(literals):
    value = OneOf(tuple(literals))
    assert SlotValue.parse(value.serialize()) == value


@given(st.text(alphabet="a |\\", max_size=12))
def test_serialize_inverts_parse(text):
    assert SlotValue.parse(text).serialize() == text


def test_map_literals_drops_empty_and_repeated_results():
    value = SlotValue.parse("North| north| |east")
    assert value.map_literals(lambda text: text.strip().lower()) == OneOf(("north", "east"))


@pytest.mark.parametrize(
    ("text", "bound", "expected_cells"),
    [
        ("2|4", None, [2, 4]),
        ("3", "min", [3, 4]),
        ("1|2", "max", [1, 2]),
        ("unknown", "min", []),
        ("dontcare", None, [1, 2, 3, 4]),
    ],
)
def test_to_sql_selects_the_matching_cells(text, bound, expected_cells):
    def resolve_literal(literal):
        return [int(literal)] if literal.isdigit() else []

    condition = SlotValue.parse(text).to_sql("value", resolve_literal, bound)
    query = f"SELECT value FROM json_each('[1, 2, 3, 4]') WHERE {condition.expression}"
    rows = sqlite3.connect(":memory:").execute(query, condition.parameters)
    assert [cell for (cell,) in rows] == expected_cells


def test_matches_compares_after_normalization():
    value = SlotValue.parse("north|east")
    assert value.matches("East", str.lower)
    assert not value.matches("East")
    assert DONT_CARE.matches("west")
