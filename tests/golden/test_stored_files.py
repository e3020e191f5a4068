"""Bookings, chats, annotations and domains that 0.7.0 stored open whole."""

import json
import shutil

import pytest

from tests.support.annotation import run_annotation
from tests.support.cli import parse_json_lines, run_cli
from tests.support.paths import GOLDEN_DIRECTORY
from tod_cli.api import read_corpus, write_dialogues
from tod_cli.kb.knowledge_base import KnowledgeBase


@pytest.fixture
def golden_directory(tmp_path, data_directory):
    """Copy the fixtures, since opening one may migrate it, and install their `TOD_HOME`."""
    shutil.copytree(GOLDEN_DIRECTORY / "home", data_directory, dirs_exist_ok=True)
    ignore_models = shutil.ignore_patterns("models", "home")
    return shutil.copytree(GOLDEN_DIRECTORY, tmp_path / "golden", ignore=ignore_models)


@pytest.fixture
def golden_kb(golden_directory):
    return KnowledgeBase.open(golden_directory / "domain")


@pytest.fixture
def resume_chat(open_chat, golden_kb, golden_directory):
    return lambda: open_chat(golden_kb, save=golden_directory / "saved_chat.jsonl", resume=True)


def test_domain_keeps_its_slots_rules_and_rows(golden_kb):
    restaurant = golden_kb.schema.domains["restaurant"]
    assert list(golden_kb.schema.domains) == ["restaurant", "hotel", "train", "taxi"]
    assert restaurant.booking.minutes == 90
    assert restaurant.slots["area"].synonyms == {"centre": ("downtown",)}
    assert [len(table.rows) for table in golden_kb.tables.values()] == [6, 3, 5, 2]
    assert golden_kb.tables["restaurant"].rows[1]["name"] == "Jardín Azul"
    assert golden_kb.tables["restaurant"].rows[2]["phone"] == ""


def test_bookings_lists_every_stored_field(golden_directory):
    expected_bookings = parse_json_lines((golden_directory / "expected_bookings.jsonl").read_text())
    bookings = parse_json_lines(run_cli("bookings", "--all", "--json").stdout)
    assert len(expected_bookings) == 4
    for booking, expected in zip(bookings, expected_bookings, strict=True):
        assert {key: booking[key] for key in expected} == expected


@pytest.mark.parametrize(
    "request_line",
    [
        "restaurant book 'name=the tin ladle' day=friday time=20:30 people=3",
        "hotel book 'name=pier lodge' stars=3 day=saturday stay=1 people=1",
    ],
)
def test_stored_booking_counts_against_capacity(open_chat, golden_kb, request_line):
    assert open_chat(golden_kb)(request_line)["booking"]["status"] == "failed"


def test_stored_booking_leaves_the_other_row_of_that_name_free(open_chat, golden_kb):
    request_line = "hotel book 'name=pier lodge' stars=0 day=friday stay=2 people=10"
    assert open_chat(golden_kb)(request_line, "yes")["booking"]["status"] == "booked"


def test_stored_booking_can_be_changed_by_reference(open_chat, golden_kb):
    record = open_chat(golden_kb)("restaurant change ZD78PGAP time=18:00", "yes")
    assert record["booking"] == {"status": "changed", "reference": "ZD78PGAP"}
    assert "The Tin Ladle for 4 people on Friday 5 March at 18:00" in record["reply"]


def test_resumed_chat_accepts_its_pending_confirmation(resume_chat):
    record = resume_chat()("yes")
    assert record["turn"] == 5
    assert record["booking"]["status"] == "booked"
    assert "Pasta Loft for 3 people on Saturday 6 March at 18:30" in record["reply"]
    assert record["state"]["restaurant"]["price"] == "cheap|moderate"
    assert "area" not in record["state"]["restaurant"]


def test_resumed_chat_keeps_its_sort_order_and_focused_entity(resume_chat):
    assert resume_chat()("train another")["entity"]["id"] == "T3"


def test_resumed_chat_undoes_stored_turns(resume_chat):
    record = resume_chat()("/undo", "/undo", "/undo", "/undo", "/undo")
    assert record["state"] == {"restaurant": {"food": "italian"}}


def test_saved_chat_round_trips(golden_directory, tmp_path):
    saved_path = golden_directory / "saved_chat.jsonl"
    write_dialogues(tmp_path / "copy.jsonl", read_corpus(saved_path))
    assert json.loads((tmp_path / "copy.jsonl").read_text()) == json.loads(saved_path.read_text())


def test_read_corpus_applies_pending_annotations(golden_directory):
    dialogues = list(read_corpus(golden_directory / "annotation" / "labels.jsonl"))
    assert [dialogue.id for dialogue in dialogues] == ["d1", "d2", "d3"]
    assert dialogues[0].turns[1].state["restaurant", "price"] == "moderate"
    assert dialogues[1].turns[0].state.nested() == {"hotel": {"stars": "4"}}


def test_annotation_resumes_with_every_decision(golden_directory, golden_kb):
    input_path = golden_directory / "annotation" / "input.jsonl"
    output_path = golden_directory / "annotation" / "labels.jsonl"
    pending_path = output_path.with_suffix(".jsonl.pending")
    expected_dialogues = parse_json_lines(output_path.read_text() + pending_path.read_text())
    session = run_annotation(
        output_path.parent, golden_kb, "", input_path, output_name=output_path.name
    )
    assert session.cursor.position == (2, 1)
    assert not pending_path.exists()
    stored_turns = [dialogue["turns"] for dialogue in parse_json_lines(output_path.read_text())]
    assert stored_turns == [dialogue["turns"] for dialogue in expected_dialogues]
