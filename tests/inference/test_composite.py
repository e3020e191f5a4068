"""A conversation model around a tracker that has no acts or responses."""

import pytest

from tests.support.fake_model import TODAY, ScriptedModel
from tod_cli.core.belief_state import Edit, State
from tod_cli.core.dialogue_act import DialogueAct, Intent, TurnPrediction
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.dialogue.chat import Chat
from tod_cli.inference.composite import CompositeModel
from tod_cli.inference.loading import add_default_response_model

EDIT = Edit("restaurant", "food", None, "italian")


class ConstantTracker:
    """A `StateTracker` that always returns `prediction`."""

    def __init__(self, kb, prediction):
        self.kb = kb
        self.prediction = prediction

    def track_turns(self, contexts, today):
        return [self.prediction] * len(contexts)


def predict_turn(kb, tracked, utterance):
    scripted_model = ScriptedModel(kb)
    model = CompositeModel(ConstantTracker(kb, tracked), scripted_model, scripted_model)
    [prediction], _ = model.predict_turns([DialogueContext(State(), None, "", utterance)], TODAY)
    return prediction


def test_predict_turns_joins_tracker_edits_and_classifier_act(kb):
    prediction = predict_turn(kb, TurnPrediction(None, (EDIT,)), "restaurant pick #2 area=north")
    assert prediction == TurnPrediction("restaurant", (EDIT,), (DialogueAct(Intent.PICK, 2),))


def test_predict_turns_drops_act_arguments_of_another_domain(kb):
    prediction = predict_turn(kb, TurnPrediction(None, (EDIT,)), "hotel pick #2")
    assert prediction == TurnPrediction("restaurant", (EDIT,), (DialogueAct(Intent.PICK),))


def test_predict_turns_prefers_tracker_requests(kb):
    prediction = predict_turn(kb, TurnPrediction(None, requests=("phone",)), "restaurant thanks")
    assert prediction.act == DialogueAct(Intent.ASK, requested_slots=("phone",))


@pytest.mark.shipped_model
def test_add_default_response_model_lets_any_tracker_chat(kb):
    model = add_default_response_model(ConstantTracker(kb, TurnPrediction(None, (EDIT,))))
    result = Chat.open_simulated(model, TODAY).say("somewhere to eat")
    assert result.state.nested() == {"restaurant": {"food": "italian"}}
    assert result.reply
