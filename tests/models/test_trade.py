from itertools import chain

import pytest
import torch

from tests.support.fake_model import TODAY
from tests.support.toy_corpus import load_toy_model, predict_edits, train_toy_model
from tod_cli.core.belief_state import Edit, State
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.dialogue.chat import Chat
from tod_cli.inference.loading import open_model

pytestmark = pytest.mark.torch


def test_encoder_input_includes_the_speaker_embedding(toy_corpus):
    module = load_toy_model(toy_corpus, "trade")
    context = DialogueContext(State(), None, "north", "north")
    input_ids = module.featurizer.encode_context(context).input_ids  # north ; north ;
    embeddings = module.embed_encoder_input(torch.tensor([[*input_ids, 0]]))
    system_embedding, _, user_embedding, _ = embeddings[0, :4]
    expected = module.speakers[1] - module.speakers[0]
    assert torch.allclose(user_embedding - system_embedding, expected, atol=1e-6)


def test_pointer_copies_an_out_of_vocabulary_word(toy_corpus):
    module = load_toy_model(toy_corpus, "trade")
    module.p_gen.bias.data.fill_(-100)  # forces the pointer distribution
    [prediction] = module.predict_slots([DialogueContext(State(), None, "", "zorblat")], None)
    words = set()
    for value, _, _ in chain.from_iterable(prediction.candidates.values()):
        if value is not None:
            words.update(" ".join(value.literals).split())
    assert "zorblat" in words
    assert words <= {"zorblat", ";"}


@pytest.mark.parametrize("arch", ["trade", "dst-sc"])
def test_correction_persists_until_the_user_changes_the_slot(toy_corpus, arch):
    chat = Chat.open_simulated(open_model(str(train_toy_model(toy_corpus, arch))), TODAY)
    chat.set({("hotel", "area"): "south"})
    assert chat.say("italian food in the north").state["hotel", "area"] == "south"
    chat.apply_correction([Edit("restaurant", "food", "italian", "thai")])
    assert chat.say("phone please").dialogue_state.belief_state["restaurant", "food"] == "thai"
    state = {"restaurant": {"food": "thai"}}
    history = (("", "italian food"),)
    edits = predict_edits(
        train_toy_model(toy_corpus, arch), state, "", "italian food", history, corrected=True
    )
    assert ("food", "italian") in [(edit.slot, edit.new) for edit in edits]
