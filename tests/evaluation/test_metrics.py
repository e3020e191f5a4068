"""State tracking, language understanding and response metrics."""

import json
from math import exp

import pytest

from tests.support.labeled_dialogue import score_corpus
from tests.support.multiwoz_fixture import LOG, write_release
from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.core.semantic_frame import SemanticFrame
from tod_cli.data.predictions_io import Prediction
from tod_cli.evaluation.context import EvaluationContext
from tod_cli.evaluation.metrics.bleu import compute_bleu, tokenize_response
from tod_cli.evaluation.metrics.dst import Accuracy, Breakdown, DstMetrics
from tod_cli.evaluation.metrics.nlu import NluMetrics
from tod_cli.evaluation.value_matching import ValueMatcher

RESTAURANT_STATE = {"restaurant": {"food": "italian"}}
TRAIN_STATE = {"train": {"leaveAt": "23 : 00"}}
OFFER = "[value_name] is on [value_phone] ."
APOLOGY = "sorry"
CONFIRMATION = "done : [value_reference]"
TRAIN_OFFER = "[value_id]"
SUCCESSFUL_RESPONSES = [OFFER, APOLOGY, CONFIRMATION, TRAIN_OFFER]


def test_get_breakdown_sorts_and_groups_turn_indices():
    metrics = DstMetrics(ValueMatcher())
    metrics.add(Dialogue("d1", (Turn("hello", state=State()),) * 18), [State()] * 18)
    accuracies = metrics.get_breakdown(Breakdown.TURN)
    assert list(accuracies) == [*map(str, range(15)), "15+"]
    assert accuracies["15+"] == Accuracy(3, 3)


def test_nlu_metrics_scores_whole_chunks():
    metrics = NluMetrics()
    for gold_tags, predicted_tags in [
        ("O B-city I-city B-day", "O B-city O B-day"),  # a partial chunk is incorrect
        ("B-city I-city", "I-city I-city"),  # the chunks are equal, but the frames differ
        ("B-day O", "B-day O"),
        ("O O", "O B-day"),
    ]:
        turn = Turn("", extra={"intent": "flight", "tags": gold_tags.split()})
        metrics.add(turn, Prediction(frame=SemanticFrame("flight", tuple(predicted_tags.split()))))
    # Precision is 3/5 and recall is 3/4.
    assert metrics.to_dict() == {"intent_accuracy": 100, "tag_f1": 66.67, "frame_accuracy": 25}


def test_nlu_metrics_counts_missing_requests_as_incorrect():
    metrics = NluMetrics()
    turn = Turn("", state=State(), extra={"requests": ["phone", "area"]})
    metrics.add(turn, Prediction(requests=("area", "phone")))
    metrics.add(turn, Prediction())
    assert metrics.to_dict() == {"request_accuracy": 50}


def test_compute_bleu_matches_definition():
    precision_product = (4 / 5) * (3 / 4) * (2 / 3) * (1 / 2)
    brevity_penalty = exp(1 - 6 / 5)
    expected = 100 * brevity_penalty * precision_product**0.25
    assert compute_bleu(["a b c d x"], ["a b c d e f"]) == pytest.approx(expected)


def test_tokenize_response_normalizes_placeholders_and_suffixes():
    response = "[value_count] [hotel_pricerange] Hotel -s."
    assert tokenize_response(response) == "[choice] [price] hotels ."


@pytest.mark.parametrize(
    ("responses", "first_state", "expected_inform", "expected_success"),
    [
        (SUCCESSFUL_RESPONSES, RESTAURANT_STATE, 100, 100),
        (["try [restaurant_name]", APOLOGY, CONFIRMATION, TRAIN_OFFER], RESTAURANT_STATE, 100, 0),
        ([OFFER, CONFIRMATION, APOLOGY, TRAIN_OFFER], RESTAURANT_STATE, 100, 0),  # not yet booked
        ([OFFER, APOLOGY, CONFIRMATION, "there is a train"], RESTAURANT_STATE, 0, 0),
        (SUCCESSFUL_RESPONSES, {"restaurant": {"food": "thai"}}, 0, 0),
        (SUCCESSFUL_RESPONSES, {"restaurant": {"area": "none"}}, 0, 0),  # an ordinary value
    ],
)
def test_score_systems_inform_and_success(
    tmp_path, responses, first_state, expected_inform, expected_success
):
    states = [first_state] * 3 + [first_state | TRAIN_STATE]
    turns = [
        {"response": response, "state": state}
        for response, state in zip(responses, states, strict=True)
    ]
    predictions_path = tmp_path / "predictions.json"
    predictions_path.write_text(json.dumps({"c3": turns}))
    context = EvaluationContext(write_release(tmp_path / "multiwoz.zip"))
    record = score_corpus(context, predictions_path).record()
    assert record["inform"] == expected_inform
    assert record["success"] == expected_success


def test_score_systems_omits_success_without_booking_records(tmp_path):
    predictions_path = tmp_path / "predictions.json"
    predictions_path.write_text(json.dumps({"c3": [{"response": OFFER, "state": {}}]}))
    context = EvaluationContext(write_release(tmp_path / "multiwoz.zip", log=LOG[:2]))
    report = score_corpus(context, predictions_path)
    assert "inform" in report.record()
    assert "success" not in report.record()
    assert "records no booking" in report.notes[0]
