"""`tod audit`, with one model and with cross-validation."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.support.cli import parse_json_lines, write_json_lines
from tests.support.fake_model import ScriptedModel
from tod_cli.annotation.audit import audit_dialogues
from tod_cli.cli.app import app
from tod_cli.data.corpus import open_corpus
from tod_cli.evaluation.value_matching import ValueMatcher

NOISY_LABELS = [
    ("food=italian", {"food": "italian"}),
    ("area=north", {"food": "italian"}),
    ("", {"food": "italian", "area": "north"}),
    ("price=cheap", {"food": "italian", "area": "north", "price": "cheep"}),
    ("", {"food": "italian", "area": "north", "price": "cheep", "people": "5"}),
]


@pytest.fixture
def finding_records(kb, tmp_path):
    """The audit of `NOISY_LABELS` by turn index, in ranked order."""
    turns = [
        {"user": f"restaurant search {arguments}", "state": {"restaurant": values}}
        for arguments, values in NOISY_LABELS
    ]
    corpus = open_corpus(write_json_lines(tmp_path / "in.jsonl", [{"turns": turns}]))
    findings = audit_dialogues(corpus.read_dialogues(), ScriptedModel(kb), ValueMatcher())
    return {finding.turn_index: finding.to_dict() for finding in findings}


def test_audit_dialogues_classifies_issues(finding_records):
    kinds = {turn_index: record["kinds"] for turn_index, record in finding_records.items()}
    assert kinds == {0: [], 1: ["missing"], 2: ["late"], 3: ["misspelt"], 4: ["invented"]}


def test_audit_dialogues_ranks_correct_label_last(finding_records):
    assert list(finding_records)[-1] == 0


def test_audit_dialogues_suggests_missing_value(finding_records):
    assert finding_records[1]["suggested"] == {"restaurant": {"food": "italian", "area": "north"}}


@pytest.mark.torch
def test_audit_folds_holds_out_each_dialogue(toy_corpus, tmp_path, monkeypatch):
    from msgspec.structs import replace

    from tests.support.toy_corpus import build_training_config, train_to_directory
    from tod_cli.training import train as training

    model_directory = train_to_directory(
        build_training_config(toy_corpus, "trade", epochs=1), tmp_path / "model"
    )
    utterances = ["italian food", "spanish food", "chinese food", "italian food please"]
    records = []
    for utterance in utterances:
        state = {"restaurant": {"food": utterance.split()[0]}}
        records.append({"id": utterance, "turns": [{"user": utterance, "state": state}]})
    input_path = write_json_lines(tmp_path / "in.jsonl", records)
    train_model = training.train_model
    training_ids = []

    def train_one_epoch(config, *arguments):
        dialogues = open_corpus(Path(config.data[0])).read_dialogues()
        training_ids.append([dialogue.id for dialogue in dialogues])
        train_model(replace(config, epochs=1, use_synthetic_data=False), *arguments)

    monkeypatch.setattr(training, "train_model", train_one_epoch)
    arguments = ["audit", str(input_path), "--model", str(model_directory), "--folds", "2"]
    result = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert training_ids == [utterances[1::2], utterances[::2]]
    audited_ids = [record["dialogue"] for record in parse_json_lines(result.stdout)]
    assert sorted(audited_ids) == sorted(utterances)
