import random
from dataclasses import replace

import pytest

from tests.support.fake_model import TODAY
from tests.support.toy_corpus import (
    build_toy_dataset,
    build_training_config,
    load_toy_model,
    predict_edits,
    train_toy_model,
)
from tod_cli.core.belief_state import State, get_slot_updates
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.inference.loading import open_model
from tod_cli.models.span_alignment import mine_label_map
from tod_cli.models.trippy import Gate

pytestmark = pytest.mark.torch

AREA_SLOT_INDEX = 1  # of restaurant area, in the toy schema


def test_inform_gate_copies_the_offered_value(toy_corpus):
    module = load_toy_model(toy_corpus, "trippy")
    _, dataset = build_toy_dataset(toy_corpus, build_training_config(toy_corpus, "trippy"))
    area_gates = set()
    for example, gazetteer in dataset.examples:
        if example.context.user_utterance == "please":
            features = module.featurize(example, gazetteer, random.Random(0))
            area_gates.add(features.labels[AREA_SLOT_INDEX][0])
    assert area_gates == {Gate.INFORM}
    state = {"restaurant": {"food": "italian"}}
    [edit] = predict_edits(
        train_toy_model(toy_corpus, "trippy"),
        state,
        "in the south?",
        "please",
        (("", "italian food"),),
    )
    assert (edit.slot, edit.new, edit.source) == ("area", "south", None)


def test_featurize_labels_paraphrased_and_repeated_values(toy_corpus):
    module = load_toy_model(toy_corpus, "trippy")
    _, dataset = build_toy_dataset(toy_corpus, build_training_config(toy_corpus, "trippy"))
    example, gazetteer = dataset.examples[0]

    def label_area(utterance, state, target):
        context = DialogueContext(state, None, "", utterance)
        changed_example = replace(example, context=context, target=target)
        features = module.featurize(changed_example, gazetteer, random.Random(0))
        gate, start, *_, class_index = features.labels[AREA_SLOT_INDEX]
        if class_index < 0:
            return gate.name, start > 0, None
        _, value = module.network_config.value_classes[class_index]
        return gate.name, start > 0, value

    empty_target = replace(example.target, edits=())
    assert label_area("italian food uptown", State(), example.target) == ("SPAN", False, "north")
    assert label_area("in the north", example.gold_state, empty_target) == ("SPAN", True, "north")
    assert label_area("phone please", example.gold_state, empty_target) == ("NONE", False, None)


def test_value_classifier_resolves_an_unmatched_span(toy_corpus):
    module = load_toy_model(toy_corpus, "trippy")
    module.gate.bias.data[len(Gate) + Gate.SPAN] = 100
    module.value.bias.data[
        module.network_config.value_classes.index((("restaurant", "area"), "south"))
    ] = 100
    tracker = module.build_tracker(open_model(str(train_toy_model(toy_corpus, "trippy"))).kb)
    predictions = tracker.track_turns(
        [DialogueContext(State(), None, "", text) for text in ("zzz", "north")], TODAY
    )
    areas = [get_slot_updates(prediction.edits)["restaurant", "area"] for prediction in predictions]
    assert areas == ["south", "north"]


def test_mine_label_map_finds_a_paraphrase(toy_corpus):
    _, dataset = build_toy_dataset(toy_corpus, build_training_config(toy_corpus, "trippy"))
    paraphrased_examples = []
    for example, gazetteer in dataset.examples:
        utterance = example.context.user_utterance.replace("centre", "downtown")
        context = replace(example.context, user_utterance=utterance)
        paraphrased_examples.append((replace(example, context=context), gazetteer))
    assert mine_label_map(dataset.examples) == {}
    assert mine_label_map(paraphrased_examples) == {"downtown": "centre"}
