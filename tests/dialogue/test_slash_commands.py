"""Input lines, slash commands and their JSON records."""

import csv

import pytest

from tod_cli.kb.knowledge_base import KnowledgeBase

ITALIAN_SEARCH = "restaurant search food=italian"


@pytest.fixture
def separator_name_chat(open_chat, domain_directory):
    """A chat whose restaurants include `Salt | Vinegar`, `Salt` and `Vinegar`."""
    path = domain_directory / "restaurant.csv"
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    rows += [rows[0] | {"name": name} for name in ("Salt | Vinegar", "Salt", "Vinegar")]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return open_chat(KnowledgeBase.open(domain_directory))


def test_serialize_input_result_turn_record(send_lines):
    record = send_lines(ITALIAN_SEARCH, "search food=spanish area=centre", "search area=")
    expected_edit = {
        "op": "DEL",
        "domain": "restaurant",
        "slot": "area",
        "old": "centre",
        "new": None,
        "confidence": None,
    }
    assert record["turn"] == 2
    assert record["lev"] == "[restaurant] area NULL"
    assert record["raw_lev"] == record["lev"]
    assert record["postprocessors"] == []
    assert record["acts"] == [record["act"]]
    assert record["edits"] == [expected_edit]
    assert record["state"] == {"restaurant": {"food": "spanish"}}


@pytest.mark.parametrize(
    "line",
    [
        "/set restaurant time 7pm",
        "/SET Restaurant.time=19:00",
        "/set time 7",
        "/set [restaurant] time 7pm",
    ],
)
def test_set_accepts_each_syntax(send_lines, line):
    record = send_lines(ITALIAN_SEARCH, line)
    assert record["state"] == {"restaurant": {"food": "italian", "time": "19:00"}}


@pytest.mark.parametrize(
    "line",
    [
        "/set restaurant name Salt | Vinegar",
        r"/set restaurant name salt \| vinegar",
        "/set [restaurant] name Salt | Vinegar",
    ],
)
def test_set_name_with_separator_matches_one_row(separator_name_chat, line):
    separator_name_chat(line)
    record = separator_name_chat("restaurant ask ?phone")
    assert record["matches"] == {"restaurant": 1}
    assert record["entity"]["name"] == "Salt | Vinegar"


def test_chat_set_name_with_separator_matches_one_row(separator_name_chat):
    separator_name_chat.chat.set({("restaurant", "name"): "Salt | Vinegar"})
    assert separator_name_chat("/kb")["matches"] == {"restaurant": 1}


def test_set_alternatives_match_each_row(separator_name_chat):
    record = separator_name_chat("/set restaurant name Salt|Forno Nove", "/kb")
    assert record["matches"] == {"restaurant": 2}


def test_unset_clears_slot_or_domain(send_lines):
    send_lines(ITALIAN_SEARCH, "/set area north", "/set hotel stars 4")
    assert send_lines("/unset restaurant food")["state"]["restaurant"] == {"area": "north"}
    assert send_lines("/unset restaurant")["state"] == {"hotel": {"stars": "4"}}


def test_undo_reverts_corrections(send_lines):
    send_lines(ITALIAN_SEARCH, "/set area north", "/set hotel stars 4", "/unset restaurant")
    record = send_lines("/undo", "/undo", "/undo")
    assert record["state"] == {"restaurant": {"food": "italian"}}


def test_kb_omits_unavailable_rows(send_lines):
    total_count = send_lines("restaurant search area=dontcare", "/kb")["matches"]["restaurant"]
    turn_record = send_lines("search day=friday time=22:00 people=2")
    assert turn_record["matches"]["restaurant"] < total_count
    assert send_lines("/kb")["matches"] == turn_record["matches"]


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("/stat", 'Did you mean "/state"'),
        ("/set", "Name a domain"),
        ("/set hotle stars 4", 'Did you mean "hotel"'),
        ("/set hotel star 4", 'Did you mean "stars"'),
        ("/set hotel stars", "Give a slot and a value"),
        ("/set hotel stars lots", "Write it like 4"),
        ("/set restaurant area mars", "not a value of area"),
        ("/set restaurant name |", "not a value of name"),
        ("/kb taxi", "no table to search"),
        ("/reset now", "takes no arguments"),
        ("/save", "Name the file"),
        ("/save .", "Give the path of a file"),
        ("/set hotel stars -.5", "Write it like 4"),
        ("x" * 300_000, "the limit is 100,000"),
        ("\x1b[2J\x07", "only control characters"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_handle_input_invalid_line_leaves_chat_unchanged(send_lines, line, expected_message):
    previous_state = send_lines(ITALIAN_SEARCH)["state"]
    record = send_lines(line)
    assert expected_message in record["error"]
    assert record["state"] == previous_state
    assert send_lines("list")["turn"] == 1
