"""Agreement with the MultiWOZ scorer of Nekvinda and Dušek (2021)."""

import json

import pytest

from tests.support.cli import write_json_lines
from tests.support.multiwoz_fixture import write_release
from tod_cli.core.belief_state import State
from tod_cli.data.corpus import open_corpus
from tod_cli.data.predictions_io import write_predictions
from tod_cli.evaluation.evaluate import evaluate
from tod_cli.evaluation.multiwoz_database import ScorerDatabase, compute_partial_ratio
from tod_cli.evaluation.multiwoz_values import normalize_state, normalize_value
from tod_cli.kb.knowledge_base import KnowledgeBase

SCHEMA = """
[domains.attraction]
table = "attraction.csv"
[domains.attraction.slots]
name = { type = "name" }
type = { type = "category" }
"""
ROWS = [
    {"name": "reed hall", "type": "concerthall"},
    {"name": "wren bed and breakfast", "type": "mutliple sports"},
]


@pytest.fixture
def database():
    return ScorerDatabase(KnowledgeBase.from_rows(SCHEMA, {"attraction": ROWS}))


@pytest.mark.parametrize(
    ("slot", "value", "expected"),
    [
        ("name", "Wren Bed & Breakfast", "wren b and b"),
        ("food", "sea food", "seafood"),
        ("type", "swimming pool", "swimmingpool"),
        ("type", "concert hall", "concert hall"),
        ("parking", "free", "yes"),
        ("leave", "after 5:30 pm", "17:30"),
        ("leave", "9 : 15", "09:15"),
        ("arrive", "by 1030.", "10:30"),
        ("arrive", "noon", "12:00"),
    ],
)
def test_normalize_value_spelling(slot, value, expected):
    assert normalize_value(slot, value) == expected


def test_compute_partial_ratio_scores_best_window():
    assert compute_partial_ratio("reed", "the reed hall") == 100
    assert compute_partial_ratio("", "reed") == 0
    assert compute_partial_ratio("reed", "xyz ree") == 86


@pytest.mark.parametrize(
    ("constraints", "expected_names"),
    [
        ({"type": "concert hall"}, set()),
        ({"type": "multiple sports"}, {"wren bed and breakfast"}),
        ({"name": "reed", "type": "dontcare"}, {"reed hall"}),
        ({"name": "wren bed and breakfast"}, set()),  # abbreviated in the query, not in the table
    ],
)
def test_query_follows_scorer(database, constraints, expected_names):
    state = normalize_state({"attraction": constraints})
    assert database.query("attraction", state["attraction"]) == expected_names


def test_respell_state_uses_table_spelling(database):
    state = State.from_nested({"attraction": {"type": "concert hall", "name": "reed"}})
    assert database.respell_state(state) == {"attraction": {"type": "concerthall", "name": "reed"}}


def test_evaluate_saves_booking_slots_with_prefix(tmp_path):
    corpus = write_release(tmp_path / "multiwoz.zip")
    report = evaluate(corpus, predictions=corpus, keep_predictions=True)
    assert report.notes == []
    write_predictions(tmp_path / "saved.json", report.scores[0].predictions)
    saved_state = json.loads((tmp_path / "saved.json").read_text())["c3"][1]["state"]
    assert set(saved_state["restaurant"]) == {"food", "area", "bookday", "booktime", "bookpeople"}
    assert evaluate(corpus, predictions=tmp_path / "saved.json").record()["jga"] == 100


def test_evaluate_leaves_dialogues_without_responses_out_of_inform(tmp_path):
    corpus = write_release(tmp_path / "multiwoz.zip")
    goal = {"restaurant": {"info": {"food": "italian"}}}
    turn = {"user": "italian", "system": "Yes.", "state": {"restaurant": {"food": "italian"}}}
    dialogues = [{"id": name, "goal": goal, "turns": [turn]} for name in ("a1", "b2")]
    source = write_json_lines(tmp_path / "dialogues.jsonl", dialogues)
    open_corpus(corpus).knowledge_base.write(tmp_path / "domain")
    predictions = {"a1": [{"response": "[value_name]", "state": turn["state"]}]}
    (tmp_path / "predictions.json").write_text(json.dumps(predictions))
    report = evaluate(source, predictions=tmp_path / "predictions.json")
    assert report.record()["inform"] == 100
    assert "none for b2" in report.notes[0]
