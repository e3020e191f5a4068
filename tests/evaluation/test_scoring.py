"""The scoring loop and its JSON record."""

import json

import pytest

from tests.support.cli import run_cli
from tests.support.labeled_dialogue import LABELED_TURNS, score_corpus
from tests.support.multiwoz_fixture import write_release
from tod_cli.core.errors import TodError
from tod_cli.data.predictions_io import write_predictions

UNKNOWN_SLOT_TURN = {"user": "search", "system": "ok", "state": {"salon": {"cut": "bob"}}}


def test_score_systems_summary_metrics(create_context):
    record = score_corpus(create_context()).record()
    assert record["jga"] == 25
    assert record["slot_f1"] == 50
    assert record["turns"] == 4


def test_score_systems_breakdowns(create_context):
    record = score_corpus(create_context()).record()
    assert record["by_domain"] == {"restaurant": {"accuracy": 25, "of": 4}}
    assert record["by_slot"]["restaurant area"] == {"accuracy": 33.33, "of": 3}
    assert "restaurant price" not in record["by_slot"]  # no label has it
    assert record["by_op"] == {"INS": {"accuracy": 33.33, "of": 3}, "SUB": {"accuracy": 0, "of": 1}}
    assert [entry["accuracy"] for entry in record["by_turn"].values()] == [100, 0, 0, 0]


def test_score_systems_confusions(create_context):
    confusion = score_corpus(create_context()).record()["confusions"][0]
    assert confusion["label"] == "north"
    assert confusion["predicted"] == "south"
    assert confusion["dialogues"] == ["D1.json"]


def test_score_systems_saved_predictions_keep_jga(create_context, tmp_path):
    [scores] = score_corpus(create_context(), keep_predictions=True).scores
    write_predictions(tmp_path / "predictions.json", scores.predictions)
    assert score_corpus(create_context(), tmp_path / "predictions.json").record()["jga"] == 25


def test_score_systems_counts_missing_turn_as_incorrect(create_context, tmp_path):
    predictions_path = tmp_path / "predictions.json"
    predictions_path.write_text(
        json.dumps({"d1": [{"state": {"Restaurant": {"FOOD": "Italian"}}}]})
    )
    context = create_context([LABELED_TURNS[0], {"user": "a", "state": {}}])
    record = score_corpus(context, predictions_path).record()
    assert record["jga"] == 50
    assert record["missing_turns"] == 1


def test_score_systems_compares_with_baseline(create_context, tmp_path):
    record = score_corpus(create_context(), tmp_path / "d.jsonl", "default").record()
    assert record["jga"] == 100
    assert record["against"]["jga"] == 25
    assert record["difference"]["jga"] == 75


def test_score_systems_refuses_predictions_for_other_ids(create_context, tmp_path):
    (tmp_path / "predictions.json").write_text('{"other": [{"state": {}}]}')
    with pytest.raises(TodError, match="no state for any dialogue"):
        score_corpus(create_context(), tmp_path / "predictions.json")


def test_score_systems_refuses_labels_with_only_unknown_slots(create_context):
    with pytest.raises(TodError, match=r"knows no slot.*salon cut"):
        score_corpus(create_context([UNKNOWN_SLOT_TURN]))


def test_score_systems_warns_of_unknown_slot(create_context):
    report = score_corpus(create_context([LABELED_TURNS[0], UNKNOWN_SLOT_TURN]))
    assert "salon cut" in report.notes[0]


def test_score_systems_refuses_unlabeled_corpus(create_context):
    with pytest.raises(TodError, match="no labelled turn"):
        score_corpus(create_context([{"user": "search"}]))


def test_eval_command_scores_imported_corpus_against_its_source(tmp_path):
    corpus_path = write_release(tmp_path / "multiwoz.zip")
    assert run_cli("data", "import", corpus_path, "-o", tmp_path / "imported").returncode == 0
    process = run_cli("eval", corpus_path, "--predictions", tmp_path / "imported", "--json")
    record = json.loads(process.stdout)
    assert [record[key] for key in ("jga", "slot_f1", "inform", "success", "bleu")] == [100] * 5
    assert "split:test" in record["signature"]


def test_eval_command_refuses_report_over_input(tmp_path):
    corpus_path = write_release(tmp_path / "multiwoz.zip")
    process = run_cli("eval", corpus_path, "--predictions", corpus_path, "--report", corpus_path)
    assert process.returncode == 2
    assert "is an input" in process.stderr
