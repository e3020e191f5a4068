"""Ids that repeat across splits, ids that match nothing, and the replay mode."""

import json

import pytest

from tests.support.cli import write_json_lines
from tests.support.fake_model import use_scripted_model
from tests.support.labeled_dialogue import replay_corpus
from tests.support.paths import DOMAIN_DIRECTORY
from tod_cli.core.errors import TodError
from tod_cli.data.corpus import open_corpus, read_corpus
from tod_cli.data.predictions_io import write_predictions
from tod_cli.data.splits import qualify_repeated_ids
from tod_cli.data.validation import validate_corpora
from tod_cli.evaluation.context import EvaluationContext
from tod_cli.evaluation.evaluate import evaluate
from tod_cli.evaluation.replay import ReplayTotals


@pytest.fixture
def corpus_directory(tmp_path):
    directory = tmp_path / "corpus"
    directory.mkdir()
    for split, area in (("train", "north"), ("test", "south")):
        turn = {"user": f"restaurant search area={area}", "state": {"restaurant": {"area": area}}}
        write_json_lines(directory / f"{split}.jsonl", [{"id": "d1", "turns": [turn]}])
    return directory


def test_validate_corpora_allows_id_in_two_splits(corpus_directory, kb):
    assert validate_corpora([open_corpus(corpus_directory)], kb).problems == []


def test_validate_corpora_names_bad_split_list_entries(tmp_path, kb):
    records = {"A1.json": {"goal": {}, "log": [{"text": "hello"}]}}
    (tmp_path / "data.json").write_text(json.dumps(records))
    (tmp_path / "valListFile.txt").write_text("A1.json\n")
    (tmp_path / "testListFile.json").write_text('["A1.json", "Z9.json"]')
    problems = validate_corpora([open_corpus(tmp_path)], kb).problems
    assert [(problem.kind, problem.description) for problem in problems] == [
        ("id in two split lists", "A1.json"),
        ("listed id with no dialogue", "Z9.json"),
    ]


def test_qualify_repeated_ids_prefixes_split(corpus_directory):
    dialogues = qualify_repeated_ids(list(read_corpus(corpus_directory)))
    assert {dialogue.id for dialogue in dialogues} == {"train/d1", "test/d1"}


@pytest.mark.parametrize("split", ["train", "test"])
def test_evaluate_matches_predictions_by_split(corpus_directory, split):
    report = evaluate(
        corpus_directory, predictions=corpus_directory, domain=DOMAIN_DIRECTORY, split=split
    )
    assert report.record()["jga"] == 100
    assert report.notes == []


def test_evaluate_refuses_saved_predictions_of_another_split(corpus_directory, tmp_path):
    report = evaluate(
        corpus_directory,
        predictions=corpus_directory,
        domain=DOMAIN_DIRECTORY,
        keep_predictions=True,
    )
    write_predictions(tmp_path / "predictions.json", report.scores[0].predictions)
    with pytest.raises(TodError, match="no state for any dialogue of the train split"):
        evaluate(
            corpus_directory,
            predictions=tmp_path / "predictions.json",
            domain=DOMAIN_DIRECTORY,
            split="train",
        )


def test_evaluate_names_unmatched_prediction_id(corpus_directory, tmp_path):
    (tmp_path / "predictions.json").write_text('{"d1": [{"state": {}}], "z9": [{"state": {}}]}')
    [note] = evaluate(
        corpus_directory, predictions=tmp_path / "predictions.json", domain=DOMAIN_DIRECTORY
    ).notes
    assert "ignored: z9." in note


def test_replay_refuses_predictions_for_ambiguous_id(corpus_directory, tmp_path):
    (tmp_path / "predictions.json").write_text('{"d1": [{"state": {}}]}')
    context = EvaluationContext(corpus_directory, domain=DOMAIN_DIRECTORY)
    with pytest.raises(TodError, match="Choose one with --split"):
        replay_corpus(context, tmp_path / "predictions.json")


def test_replay_names_split_of_repeated_id(corpus_directory):
    context = EvaluationContext(corpus_directory, domain=DOMAIN_DIRECTORY)
    records = [turn.to_dict() for turn in replay_corpus(context, corpus_directory, ["d1"])]
    area_by_split = {record["split"]: record["state"]["restaurant"]["area"] for record in records}
    assert area_by_split == {"train": "north", "test": "south"}


def test_replay_names_gold_state_mode(corpus_directory, monkeypatch):
    path = corpus_directory / "test.jsonl"
    context = EvaluationContext(path, domain=DOMAIN_DIRECTORY, gold_state=True)
    turns = replay_corpus(use_scripted_model(context, monkeypatch))
    totals = ReplayTotals()
    totals.add(turns)
    assert turns[0].to_dict()["gold_state"] is True
    assert turns[0].title == "d1, gold state"
    assert "--gold-state" in totals.format_summary(path, needs_states=False)
