"""Each post-processor, and the list that runs them."""

import pytest

from tests.support.fake_model import TODAY
from tod_cli.core.belief_state import Edit, State, get_slot_updates
from tod_cli.core.dialogue_act import DialogueAct, Intent, TurnPrediction
from tod_cli.core.tracker_io import DialogueContext, ModelCall, PredictionTrace
from tod_cli.inference.postprocessing import (
    POSTPROCESSORS,
    Capability,
    PostprocessingInput,
    apply_postprocessors,
    decode_copy_only,
    discard_unlikely_window,
    drop_invalid_values,
    drop_no_op_edits,
    expand_temporal_span,
    is_grounded,
    normalize_values,
    reassign_entity_domain,
    rerank_ungrounded,
    restore_source_spelling,
)


class FakeRedecoder:
    """A `Redecoder` that returns fixed predictions."""

    def __init__(self, alternatives=(), copied=None):
        self.alternatives = alternatives
        self.copied = copied

    def decode_alternatives(self, count):
        return self.alternatives[:count]

    def decode_copy_only(self):
        return self.copied


@pytest.fixture
def create_turn(kb):
    def create(utterance, state=None, redecoder=None):
        context = DialogueContext(State(state), None, "", utterance)
        return PostprocessingInput(kb, context, TODAY, redecoder)

    return create


def create_prediction(domain="restaurant", *, acts=(), confidence=1.0, **values):
    edits = tuple(Edit(domain, slot, None, value, confidence) for slot, value in values.items())
    return TurnPrediction(domain, edits, acts)


def test_reassign_entity_domain_moves_name_and_booking_slots(create_turn):
    prediction = create_prediction(name="marsh hotel", people="2", food="thai")
    result = reassign_entity_domain(prediction, create_turn("the marsh hotel for 2"))
    assert result == create_prediction("hotel", name="marsh hotel", people="2")


def test_reassign_entity_domain_drops_requests_that_new_domain_lacks(create_turn):
    act = DialogueAct(Intent.ASK, requested_slots=("food",))
    prediction = create_prediction(name="marsh hotel", acts=(act,))
    result = reassign_entity_domain(prediction, create_turn("the marsh hotel"))
    assert result.act == DialogueAct(Intent.ASK)


@pytest.mark.parametrize("name", ["copper wok", "zorblat", "dontcare", None])
def test_reassign_entity_domain_keeps_own_or_unknown_name(create_turn, name):
    prediction = create_prediction(name=name)
    assert reassign_entity_domain(prediction, create_turn("that one")) == prediction


@pytest.mark.parametrize(
    ("decoded", "utterance", "expected"),
    [
        ("jardin ost", "at Jardín Øst please", "jardín øst"),
        ("salt vinegar", "the one called Salt | Vinegar", r"salt \| vinegar"),
        ("cafe|wok", "Café or Wok", "café|wok"),
        ("copper wok", "that one", "copper wok"),
    ],
)
def test_restore_source_spelling_copies_span(create_turn, decoded, utterance, expected):
    result = restore_source_spelling(create_prediction(name=decoded), create_turn(utterance))
    assert result == create_prediction(name=expected)


@pytest.mark.parametrize(
    ("slot", "decoded", "utterance", "expected"),
    [
        ("time", "10:45", "at 10:45 pm, please", "22:45"),
        ("time", "7", "make it half past 7 in the evening", "19:30"),
        ("time", "17", "for 2 after 17", "17:00"),
        ("day", "tomorrow", "the day after tomorrow", "wednesday"),
        ("day", "tomorrow", "after lunch tomorrow", "tuesday"),
    ],
)
def test_expand_temporal_span_completes_copy(create_turn, slot, decoded, utterance, expected):
    turn = create_turn(utterance)
    expanded = expand_temporal_span(create_prediction(**{slot: decoded}), turn)
    assert normalize_values(expanded, turn) == create_prediction(**{slot: expected})


def test_expand_temporal_span_skips_span_with_same_meaning(create_turn):
    prediction = create_prediction(day="friday")
    assert expand_temporal_span(prediction, create_turn("a table on friday")) == prediction


def test_normalize_values_uses_types_and_tables(create_turn):
    prediction = create_prediction(time="7pm", name="coper wok", area=None, food="dontcare")
    expected = create_prediction(time="19:00", name="copper wok", area=None, food="dontcare")
    assert normalize_values(prediction, create_turn("")) == expected


def test_drop_invalid_values_keeps_valid_edits_and_deletions(create_turn):
    prediction = create_prediction(day="martian", time="19:00", area=None)
    result = drop_invalid_values(prediction, create_turn(""))
    assert result == create_prediction(time="19:00", area=None)


@pytest.mark.parametrize(
    ("slot", "value", "expected"),
    [
        ("food", "italian", True),
        ("food", "martian", True),
        ("food", "marti", False),
        ("day", "martian", False),
        ("time", None, True),
    ],
)
def test_is_grounded_needs_type_table_or_text(create_turn, slot, value, expected):
    assert is_grounded(create_prediction(**{slot: value}), create_turn("Martian food")) is expected


def test_rerank_ungrounded_selects_most_probable_grounded_alternative(create_turn):
    alternatives = [
        (create_prediction(food="mart"), 0.3),
        (create_prediction(food="italian"), 0.1),
        (create_prediction(food="martian"), 0.2),
    ]
    turn = create_turn("Martian food", redecoder=FakeRedecoder(alternatives))
    result = rerank_ungrounded(create_prediction(food="marti"), turn)
    assert result == create_prediction(food="martian")


@pytest.mark.parametrize(("decoded", "probability"), [("marti", 0.001), ("italian", 0.4)])
def test_rerank_ungrounded_keeps_grounded_or_unrivaled_value(create_turn, decoded, probability):
    redecoder = FakeRedecoder([(create_prediction(food="martian"), probability)])
    prediction = create_prediction(food=decoded)
    assert rerank_ungrounded(prediction, create_turn("Martian", redecoder=redecoder)) == prediction


@pytest.mark.parametrize(
    ("decoded", "copied", "expected"),
    [
        ("marti", "martian", "martian"),
        ("marti", "mart", "marti"),
        ("italian", "martian", "italian"),
    ],
)
def test_decode_copy_only_replaces_only_ungrounded_value(create_turn, decoded, copied, expected):
    redecoder = FakeRedecoder(copied=create_prediction(food=copied))
    turn = create_turn("Martian food", redecoder=redecoder)
    result = decode_copy_only(create_prediction(food=decoded), turn)
    assert result == create_prediction(food=expected)


def test_discard_unlikely_window_drops_edits_and_act(create_turn):
    prediction = create_prediction(food="thai", acts=(DialogueAct(Intent.BOOK),), confidence=0.4)
    result = discard_unlikely_window(prediction, create_turn(""))
    assert result == create_prediction(acts=(DialogueAct(Intent.OTHER),))


def test_discard_unlikely_window_keeps_confident_edits(create_turn):
    prediction = create_prediction(food="thai", confidence=0.6)
    assert discard_unlikely_window(prediction, create_turn("")) == prediction


def test_apply_postprocessors_traces_each_change(create_turn, kb):
    turn = create_turn("at 10:45 pm")
    edits = create_prediction(time="10:45").edits
    trace = PredictionTrace(kb.schema, turn.context, TODAY, (ModelCall(str, edits),))
    prediction = TurnPrediction("restaurant", edits, trace=trace)
    result = apply_postprocessors(POSTPROCESSORS, Capability.SURFACE_VALUES, prediction, turn)
    assert result.trace.raw_lev == "[restaurant] time 10:45"
    assert [
        (name, before[0].new, after[0].new) for name, before, after in result.trace.changes
    ] == [
        ("expand_temporal_span", "10:45", "10:45 pm"),
        ("normalize_values", "10:45 pm", "22:45"),
    ]


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [
        (Capability.SURFACE_VALUES, {("restaurant", "day"): "martian"}),
        (Capability.SURFACE_VALUES | Capability.INDEPENDENT_SLOTS, {}),
    ],
)
def test_apply_postprocessors_runs_only_declared_capabilities(create_turn, capabilities, expected):
    prediction = create_prediction(day="martian")
    result = apply_postprocessors(POSTPROCESSORS, capabilities, prediction, create_turn(""))
    assert get_slot_updates(result.edits) == expected


def test_drop_no_op_edits_drops_empty_and_restated_values():
    edits = [Edit("hotel", "stars", "4", new) for new in ("4", "", "3", None)]
    assert [edit.new for edit in drop_no_op_edits(edits)] == ["3", None]
