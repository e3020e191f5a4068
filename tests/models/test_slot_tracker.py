import pytest

from tests.support.fake_model import TODAY
from tests.support.toy_corpus import (
    AREAS,
    HYPERPARAMETERS,
    evaluate_model,
    load_toy_model,
    predict_edits,
    train_toy_model,
)
from tod_cli.core.belief_state import State
from tod_cli.core.slot_value import OneOf
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.inference.loading import open_model
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.models.slot_tracker import SlotPredictions, ValueCandidate

pytestmark = pytest.mark.torch


@pytest.mark.parametrize("arch", HYPERPARAMETERS)
def test_training_learns_the_toy_corpus(toy_corpus, arch):
    # bert-pair and slot-gated encode no history, so they cannot resolve "the same area".
    data_path = toy_corpus / (
        "explicit_values.json" if arch in ("bert-pair", "slot-gated") else "dev.jsonl"
    )
    assert evaluate_model(data_path, train_toy_model(toy_corpus, arch))["jga"] >= 95


@pytest.mark.parametrize("arch", HYPERPARAMETERS)
def test_predict_nbest_starts_with_the_best_prediction(toy_corpus, arch):
    model = open_model(str(train_toy_model(toy_corpus, arch)))
    context = DialogueContext(State(), None, "", "spanish food")
    (best_prediction, best_probability), *alternatives = model.predict_nbest(context, TODAY, 4)
    assert best_prediction == model.track_turns([context], TODAY)[0]
    assert alternatives
    assert all(alternative != best_prediction for alternative, _ in alternatives)
    assert all(0 <= probability <= best_probability <= 1 for _, probability in alternatives)


@pytest.mark.parametrize("arch", ["trippy", "dst-sc"])
@pytest.mark.parametrize("area", AREAS)
def test_track_turns_names_source_slot_of_copied_value(toy_corpus, arch, area):
    state = {"restaurant": {"food": "italian", "area": area}}
    history = (("", "italian food"), ("in the area?", "please"))  # no word names the area
    edits = predict_edits(
        train_toy_model(toy_corpus, arch), state, "search?", "hotel in the same area", history
    )
    [copied_edit] = (edit for edit in edits if edit.domain == "hotel")
    assert copied_edit.new == area
    assert copied_edit.source == ("restaurant", "area")


def test_track_turns_drops_and_traces_invalid_value(toy_corpus):
    model = load_toy_model(toy_corpus, "trade")
    candidates = {
        ("restaurant", "area"): [ValueCandidate(OneOf(("law",)), 1.0)],
        ("hotel", "area"): [ValueCandidate(OneOf(("North",)), 1.0)],
    }
    model.predict_slots = lambda *_: [SlotPredictions(candidates)]
    tracker = model.build_tracker(KnowledgeBase.open(toy_corpus / "domain"))
    state = State({("restaurant", "area"): "south"})
    context = DialogueContext(state, None, "", "my brother-in-law")
    [prediction] = tracker.track_turns([context], TODAY)
    assert [(edit.domain, edit.new) for edit in prediction.edits] == [("hotel", "north")]
    assert prediction.trace.raw_lev == "[restaurant] area law [hotel] area North"
    assert prediction.trace.postprocessor_names == ["normalize_values", "drop_invalid_values"]
