"""Opening a domain directory, and normalizing values against it."""

import pytest

from tests.support.fake_model import TODAY
from tests.support.studios import parse_constraints
from tod_cli.core.belief_state import State
from tod_cli.core.errors import TodError
from tod_cli.core.slot_value import DONT_CARE, OneOf
from tod_cli.kb.knowledge_base import KnowledgeBase


def test_find_matches_omits_fleet(kb):
    state = State.from_nested({"taxi": {"leave": "10:00"}, "hotel": {"people": "2"}})
    assert kb.find_matches(state) == {"hotel": (0, 1)}


@pytest.mark.parametrize(
    ("domain", "slot", "text", "expected"),
    [
        ("restaurant", "time", "7pm", "19:00"),
        ("restaurant", "time", "1 at night", "01:00"),
        ("restaurant", "day", "in a week", "in a week"),
        ("restaurant", "day", "next friday", "friday"),
        ("restaurant", "time", "7:30", "19:30"),
        ("restaurant", "time", "07:30", "07:30"),
        ("restaurant", "time", "half past seven", "19:30"),
        ("restaurant", "time", "quarter to 1", "12:45"),
        ("restaurant", "time", "seven forty five pm", "19:45"),
        ("train", "leave", "7:30", "07:30"),
        ("train", "leave", "12 a.m.", "00:00"),
        ("train", "leave", "1830", "18:30"),
        ("train", "leave", "noon", "12:00"),
        ("train", "leave", "25:61", "25:61"),
        ("train", "day", "tomorrow", "tuesday"),
        ("train", "day", "Next Fri", "friday"),
        ("hotel", "people", "twenty two", "22"),
        ("hotel", "stars", "4.0", "4"),
        ("hotel", "stars", "0", "0"),
        ("hotel", "name", "marsh", "marsh hotel"),
        ("restaurant", "area", "Downtown|North", "centre|north"),
        ("restaurant", "name", "jardin azul", "jardín azul"),
        ("restaurant", "name", "Søren's Kőbánya", "søren's kőbánya"),
        ("taxi", "destination", "tin ladle", "the tin ladle"),
        ("taxi", "destination", "12 mill road", "12 mill road"),
    ],
)
def test_parse_value_normalizes_by_slot_type(kb, domain, slot, text, expected):
    assert kb.parse_value(domain, slot, text, TODAY).serialize() == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Salt | Vinegar", OneOf(("salt | vinegar",))),
        (" salt  |  VINEGAR", OneOf(("salt | vinegar",))),
        (r"salt \| vinegar", OneOf(("salt | vinegar",))),
        ("salt|vinegar", OneOf(("salt", "vinegar"))),
        ("Vinegar | Salt", OneOf(("vinegar", "salt"))),
        (r"salt \| vinegar|salt", OneOf(("salt | vinegar", "salt"))),
        ("A|B", OneOf(("a|b",))),
        ("a | b", OneOf(("a|b",))),
        ("Don't care", DONT_CARE),
    ],
)
def test_parse_value_with_separator_in_name(text, expected):
    rows = [{"name": name} for name in ("Salt", "Vinegar", "Salt | Vinegar", "A|B")]
    kb = KnowledgeBase.from_rows('[domains.shop.slots]\nname = { type = "name" }', {"shop": rows})
    assert kb.parse_value("shop", "name", text) == expected
    assert kb.parse_value("shop", "name", expected.serialize()) == expected


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffname,stars,parking,beds\r\nMarsh Hotel,4,yes,4\r\nPier Lodge,0,no,10\r\n",
        "Our hotels\n\nNAME; Stars ;Parking;beds\nMarsh Hotel;4.0;TRUE;4\n;;;\nPier Lodge;0;N;10\n",
        "name\tstars\tparking\tbeds\t\nMarsh Hotel\t4\tYes\t4\t\nPier Lodge\t0\tNo\t10\n",
    ],
)
def test_open_with_csv_dialects(domain_directory, text):
    (domain_directory / "hotel.csv").write_bytes(text.encode())
    hotels = KnowledgeBase.open(domain_directory).tables["hotel"]
    assert [row["name"] for row in hotels.rows] == ["Marsh Hotel", "Pier Lodge"]
    assert hotels.search(parse_constraints(stars="4", parking="yes")) == (0,)


@pytest.mark.parametrize(
    ("file_name", "old_text", "new_text", "message"),
    [
        ("hotel.csv", "Lodge,0", "Lodge,4 star", r'hotel.csv, line 3: "4 star" is not a value'),
        ("hotel.csv", "Lodge,0", "Lodge,x,0", r"hotel.csv, line 3: 5 cells under 4 headers"),
        ("hotel.csv", "no,10", "no,lots", r'line 3: "lots" is not a value of beds'),
        ("hotel.csv", "stars", "rating", r'hotel.csv has no column "stars"'),
        ("hotel.csv", "beds", "beds,Stars", r'two columns are "stars"'),
        (
            "schema.toml",
            "capacity =",
            "capcity =",
            r'unknown key "capcity". Did you mean "capacity"',
        ),
        ("schema.toml", '"yesno"', '"bool"', r"hotel.slots.parking: Invalid enum value 'bool'"),
        ("schema.toml", '"stay", cap', '"nights", cap', r'refers to a slot "nights"'),
        ("schema.toml", '"hotel.csv"', '"inn.csv"', r"inn.csv is missing"),
        ("schema.toml", '"hotel.csv"', '"../hotel.csv"', r"not a file beside schema.toml"),
        ("schema.toml", "format = 1", 'format = "1"', r"with no quotes"),
        ("schema.toml", "format = 1", "format = 3", r"Upgrade tod"),
        ("schema.toml", "format = 1", "format = ", r"not valid TOML.*line 1"),
    ],
)
def test_open_with_invalid_file(domain_directory, file_name, old_text, new_text, message):
    path = domain_directory / file_name
    path.write_text(path.read_text("utf-8").replace(old_text, new_text), "utf-8")
    with pytest.raises(TodError, match=message):
        KnowledgeBase.open(domain_directory)
