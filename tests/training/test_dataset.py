"""Dataset assembly, and the augmentations that add examples to it."""

import random

import pytest

from tests.support.cli import write_json_lines
from tests.support.corpus_files import create_dialogue
from tests.support.fake_model import TODAY
from tod_cli.core.belief_state import State
from tod_cli.core.date_parsing import parse_date
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.core.errors import TodError
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.training.config import TrainingConfig
from tod_cli.training.data import schema_augmentation, splicing
from tod_cli.training.data.augmentation import replace_slot_values
from tod_cli.training.data.dataset import build_dataset, load_training_knowledge_base
from tod_cli.training.data.weak_labels import build_corpus_examples

pytestmark = pytest.mark.torch


def build_examples(kb, dialogue):
    gazetteer = Gazetteer(kb)
    examples = build_corpus_examples(dialogue, gazetteer, label_responses=False)
    return [(example, gazetteer) for example in examples]


def create_config(tmp_path, turns):
    path = write_json_lines(tmp_path / "corpus.jsonl", [{"turns": [turn]} for turn in turns])
    return TrainingConfig(data=(str(path),), use_synthetic_data=False, today=TODAY)


def test_build_dataset_holds_out_a_tenth(kb, tmp_path):
    turns = [{"user": f"hotel {index}", "state": {"hotel": {"stars": "4"}}} for index in range(20)]
    dataset = build_dataset(create_config(tmp_path, turns), kb)
    [validation_set] = dataset.validation_sets
    fingerprints = {dialogue.compute_fingerprint() for dialogue in validation_set.dialogues}
    assert len(dataset.examples) == 18
    assert len(fingerprints) == 2
    assert fingerprints.isdisjoint(dataset.fingerprints)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"hostel": {"stars": "4"}}, 'turn 0: the schema has no domain "hostel"'),
        ({"hotel": {"star": "4"}}, 'turn 0: hotel has no slot "star"'),
        (None, "has no labelled turn"),
    ],
)
def test_build_dataset_refuses_unusable_labels(kb, tmp_path, state, message):
    with pytest.raises(TodError, match=message):
        build_dataset(create_config(tmp_path, [{"user": "a", "state": state}]), kb)


def test_choose_domain_derives_schema_from_labels(tmp_path):
    turn = {"user": "a", "state": {"salon": {"city": "leeds"}}, "requests": ["phone", "city"]}
    slots = (
        load_training_knowledge_base(create_config(tmp_path, [turn]), None)
        .schema.domains["salon"]
        .slots
    )
    assert {name: slot.role for name, slot in slots.items()} == {"city": "search", "phone": "tell"}


def test_transfer_examples_match_their_own_schemas(kb, monkeypatch):
    monkeypatch.setattr(schema_augmentation, "SYNTHETIC_DOMAIN_RATIO", 0.05)
    monkeypatch.setattr(schema_augmentation, "RENAMED_EXAMPLE_RATIO", 1)
    dialogue = create_dialogue(("cheap, on friday", {"price": "cheap", "day": "friday"}, "OK"))
    pairs = list(
        schema_augmentation.generate_transfer_examples(build_examples(kb, dialogue), 0, TODAY)
    )
    for example, gazetteer in pairs:
        keys = {*example.context.state, *(edit.key for edit in example.target.edits)}
        assert keys <= set(gazetteer.kb.schema.get_state_keys())
    *synthetic_examples, renamed_example = (example for example, _ in pairs)
    assert len({example.target.domain for example in synthetic_examples}) > 5
    price_edit, day_edit = renamed_example.target.edits
    assert price_edit.domain != "restaurant"
    assert price_edit.new == "cheap"
    date_text = renamed_example.context.user_utterance.split(" on ")[1]
    assert parse_date(date_text, renamed_example.today).isoformat() == day_edit.new


def test_replace_slot_values_keeps_utterance_and_label_consistent(kb):
    dialogue = create_dialogue(("cheap, at 19:00", {"price": "cheap", "time": "19:00"}, "OK"))
    [(example, gazetteer)] = build_examples(kb, dialogue)
    for seed in range(30):
        augmented_example = replace_slot_values(example, gazetteer, random.Random(seed), TODAY)
        surface_forms = augmented_example.context.user_utterance.split(", at ")
        for edit, surface_form in zip(augmented_example.target.edits, surface_forms, strict=True):
            assert kb.parse_value(*edit.key, surface_form) == edit.new_value
    assert augmented_example != example


def test_splice_examples_joins_utterances_and_edits(kb, monkeypatch):
    monkeypatch.setattr(splicing, "SPLICE_PROBABILITY", 1)
    first_state = State({("restaurant", "food"): "thai"})
    second_state = first_state.with_updates({("hotel", "area"): "north"})
    turns = (
        Turn("Thai food.", "OK", first_state, domain="restaurant"),
        Turn("Thanks. A hotel in the north.", "OK", second_state, domain="hotel"),
    )
    [(example, _)] = splicing.splice_examples(build_examples(kb, Dialogue("d1", turns)), 0)
    assert example.context.user_utterance == "Thai food. A hotel in the north."
    assert example.target.domain == "hotel"
    assert example.gold_state == second_state
