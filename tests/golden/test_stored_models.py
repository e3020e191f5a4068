"""Model directories of every released format open, and their weights still mean the same."""

import json

import pytest

from tests.support.cli import parse_json_lines
from tests.support.fake_model import TODAY
from tests.support.paths import GOLDEN_DIRECTORY
from tests.support.random_weights import restore_model_directory
from tod_cli.api import Bot
from tod_cli.core.architectures import import_model_class
from tod_cli.core.belief_state import State
from tod_cli.core.dialogue_act import DialogueAct, Intent, TurnPrediction
from tod_cli.core.slot_types import SLOT_TYPE_NAMES
from tod_cli.core.system_act import RESERVED_PLACEHOLDERS, SystemActType
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.inference.loading import open_model
from tod_cli.inference.mintl.tokenizer import SpecialToken
from tod_cli.inference.model_directory import ModelDirectory
from tod_cli.models.trippy import Gate

pytestmark = pytest.mark.torch

SLOT_TRACKERS = ("trippy", "trade", "dst-sc", "bert-pair", "slot-gated")


def restore_model(format_version, arch, tmp_path):
    fixture_directory = GOLDEN_DIRECTORY / "models" / f"format-{format_version}-{arch}"
    return restore_model_directory(fixture_directory, tmp_path / "model")


@pytest.mark.parametrize("format_version", [2, 3, 4])
@pytest.mark.parametrize("arch", SLOT_TRACKERS)
def test_slot_tracker_predicts_as_0_7_0_did(format_version, arch, tmp_path):
    model_directory = restore_model(format_version, arch, tmp_path)
    model = open_model(str(model_directory))
    for turn in json.loads((model_directory / "expected_predictions.json").read_text()):
        context = DialogueContext(
            State.from_nested(turn["state"]), None, turn["system"], turn["user"]
        )
        nbest = model.predict_nbest(context, TODAY, 2)
        for (prediction, probability), expected in zip(nbest, turn["nbest"], strict=True):
            assert [[*edit.key, edit.new] for edit in prediction.edits] == expected["edits"]
            assert probability == pytest.approx(expected["probability"], rel=1e-3)


@pytest.mark.parametrize("format_version", [1, 2, 3, 4])
def test_mintl_runs_its_stored_graphs_and_loads_for_training(format_version, tmp_path):
    model_directory = restore_model(format_version, "mintl", tmp_path)
    with Bot(model_directory).chat(today=TODAY) as chat:
        result = chat.say("spanish food in the north")
    assert result.reply
    assert result.state.nested().keys() <= {"restaurant", "hotel"}
    trainable_model = import_model_class("mintl").from_directory(
        ModelDirectory.open(str(model_directory))
    )
    assert trainable_model.embedding.shape[1] == 64


@pytest.mark.shipped_model
def test_default_model_serializes_ten_turns_to_the_same_token_ids():
    models = {
        False: open_model("default"),
        True: open_model("default", GOLDEN_DIRECTORY / "domain"),
    }
    turns = parse_json_lines((GOLDEN_DIRECTORY / "token_ids.jsonl").read_text(encoding="utf-8"))
    assert len(turns) == 10
    for turn in turns:
        serializer = models[turn["uses_golden_domain"]].serializer
        state = State.from_nested(turn["state"])
        history = tuple(map(tuple, turn["history"]))
        context = DialogueContext(
            state, turn["active_domain"], turn["system"], turn["user"], history
        )
        updates = {(turn["domain"], slot): value for slot, value in turn["updates"].items()}
        act = DialogueAct(
            Intent(turn["act"]["intent"]), turn["act"]["row"], tuple(turn["act"]["columns"])
        )
        prediction = TurnPrediction(
            turn["domain"], state.compute_edits_for_updates(updates), (act,)
        )
        assert serializer.encode_input(context) == turn["input_ids"]
        assert serializer.encode_target(prediction) == turn["target_ids"]


def test_names_that_weights_have_learned_are_unchanged():
    learned_names = json.loads((GOLDEN_DIRECTORY / "learned_names.json").read_text())
    assert [token.name for token in SpecialToken] == learned_names["special_tokens"]
    assert [gate.name for gate in Gate] == learned_names["trippy_gates"]
    assert set(learned_names["intents"]) <= set(Intent)
    assert set(learned_names["system_act_types"]) <= set(SystemActType)
    assert set(learned_names["placeholders"]) <= RESERVED_PLACEHOLDERS
    assert set(learned_names["slot_types"]) <= set(SLOT_TYPE_NAMES)
