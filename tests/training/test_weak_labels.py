"""Weak labels for the dialogue acts and responses of corpus turns."""

from dataclasses import replace

import pytest

from tests.support.corpus_files import create_dialogue
from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.data.preprocessing.delexicalization import add_response_templates
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.training.data.weak_labels import build_corpus_examples

ITALIAN = {"food": "italian"}
FIRST_TURN = ("Italian food", ITALIAN, "Try Forno Nove.")
SEARCH = DialogueAct(Intent.SEARCH)
BOOK = DialogueAct(Intent.BOOK)


def label_last_turn(kb, dialogue):
    gazetteer = Gazetteer(kb)
    dialogue = add_response_templates(dialogue, gazetteer)
    return build_corpus_examples(dialogue, gazetteer, label_responses=True)[-1]


def create_request(slot_name):
    return DialogueAct(Intent.ASK, requested_slots=(slot_name,))


@pytest.mark.parametrize(
    ("utterance", "updates", "response", "expected"),
    [
        ("In the north", {"area": "north"}, "OK.", SEARCH),
        ("Another one in the north", {"area": "north"}, "OK.", SEARCH),
        ("Book another one", {}, "OK.", None),
        ("For 2", {"people": "2"}, "Which day?", BOOK),
        ("Please reserve it", {}, "Which day?", BOOK),
        ("Do not book it", {}, "OK.", None),
        ("North, for 2", {"area": "north", "people": "2"}, "OK.", None),
        ("Book the north for 2", {"area": "north", "people": "2"}, "OK.", BOOK),
        ("Its phone number?", {}, "It is 01632 960004.", create_request("phone")),
        ("North, with its phone number", {"area": "north"}, "OK.", None),
        ("I don't need the phone number", {}, "OK.", None),
        ("Which area?", {}, "It is in the north.", create_request("area")),
        ("Which area?", {}, "Let me see.", None),
        ("Thanks, goodbye", {}, "Goodbye.", DialogueAct(Intent.THANKS)),
        ("Yes, thanks", {}, "Goodbye.", None),
        ("Hmm", {}, "OK.", None),
    ],
)
def test_build_corpus_examples_infers_act(kb, utterance, updates, response, expected):
    dialogue = create_dialogue(FIRST_TURN, (utterance, ITALIAN | updates, response))
    assert label_last_turn(kb, dialogue).target.act == expected


@pytest.mark.parametrize(("domain", "expected"), [("hotel", SEARCH), ("taxi", BOOK)])
def test_build_corpus_examples_domain_switch_act(kb, domain, expected):
    dialogue = create_dialogue((f"I need a {domain}", {}, "OK."), domain=domain)
    assert label_last_turn(kb, dialogue).target.act == expected


def test_build_corpus_examples_keeps_labeled_act(kb):
    dialogue = create_dialogue(FIRST_TURN)
    dialogue = replace(dialogue, turns=(replace(dialogue.turns[0], act=BOOK),))
    assert label_last_turn(kb, dialogue).target.act == BOOK


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("Try Forno Nove. It has a lovely pool.", "try [name]."),
        ("Try Forno Nove. It is near Mill Pond.", None),
        ("Try Forno Nove. It is at 12b on the hill.", None),
    ],
)
def test_build_corpus_examples_drops_unsupported_response_text(kb, response, expected):
    example = label_last_turn(kb, create_dialogue(("Italian food", ITALIAN, response)))
    assert (example.response and example.response.template) == expected
    assert example.target.act == SEARCH


@pytest.mark.parametrize(
    ("utterance", "response", "expected"),
    [
        ("Go on", "Try Forno Nove.", ("offer", "restaurant", "name")),
        ("Go on", "I have 3. Which area?", ("narrow", "restaurant", "choice")),
        ("Phone number?", "The phone number is 01632 960004.", ("answer", "restaurant", "phone")),
        ("Thanks", "You are welcome.", ("welcome",)),
    ],
)
def test_build_corpus_examples_infers_system_act(kb, utterance, response, expected):
    example = label_last_turn(kb, create_dialogue(FIRST_TURN, (utterance, ITALIAN, response)))
    assert example.response.system_act_tokens == expected


def test_build_corpus_examples_drops_offer_without_match(kb):
    dialogue = create_dialogue(("Thai food", {"food": "thai"}, "Try Forno Nove."))
    assert label_last_turn(kb, dialogue).response is None
