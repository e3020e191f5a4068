"""Each rule of label repair, on the smallest dialogue that triggers it or must not."""

from dataclasses import replace

import pytest

from tests.support.corpus_files import create_dialogue
from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.core.slot_value import OneOf
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.data.preprocessing.label_repair import repair_labels
from tod_cli.kb.knowledge_base import KnowledgeBase

ITALIAN = {"food": "italian"}
SELECTED = {"food": "italian", "name": "forno nove"}
NEUTRAL_TURN = ("Hello", {}, "Hello.")


@pytest.fixture(scope="module")
def gazetteer(kb):
    return Gazetteer(kb)


def repair_turns(gazetteer, *turns, domain="restaurant"):
    dialogue = repair_labels(create_dialogue(*turns, domain=domain), gazetteer)
    return [turn.state.nested().get(domain, {}) for turn in dialogue.turns]


def test_repair_labels_combines_rules(gazetteer):
    states = repair_turns(
        gazetteer,
        ("A cheap Italian restaurant", ITALIAN, "Which area?"),
        ("It doesn't matter", ITALIAN | {"price": "cheap"}, "Try The Tin Ladle."),
        ("Book it for 2 people", {"price": "cheap"}, "Which day?"),
    )
    constraints = {"food": "italian", "price": "cheap"}
    assert states == [
        constraints,
        constraints | {"area": "dontcare"},
        constraints | {"area": "dontcare", "name": "the tin ladle", "people": "2"},
    ]


def test_repair_labels_skips_partly_labeled_dialogue(gazetteer):
    dialogue = create_dialogue(("Italian food", {}, "OK."))
    dialogue = replace(dialogue, turns=(*dialogue.turns, Turn("Thanks")))
    assert repair_labels(dialogue, gazetteer) == dialogue


@pytest.mark.parametrize(("delay", "expected"), [(3, {"time": "19:00"}), (4, {})])
def test_repair_labels_moves_late_label_within_window(gazetteer, delay, expected):
    turns = [("At 7pm", {}, "OK."), *[NEUTRAL_TURN] * (delay - 1), ("Yes", {"time": "19:00"}, "")]
    assert repair_turns(gazetteer, *turns) == [expected] * (delay + 1)


def test_repair_labels_defers_early_label(gazetteer):
    label = {"food": "ethiopian"}
    states = repair_turns(gazetteer, ("Dinner", label, "What food?"), ("Ethiopian", label, "OK."))
    assert states == [{}, label]


@pytest.mark.parametrize(("food", "is_deleted"), [("ethiopian", True), ("italian", False)])
def test_repair_labels_allows_deletion_only_without_match(gazetteer, food, is_deleted):
    states = repair_turns(gazetteer, (food, {"food": food}, "Hmm."), ("Go on", {}, "OK."))
    assert states[1] == ({} if is_deleted else {"food": food})


@pytest.mark.parametrize("value", ["dontcare", "north|south"])
@pytest.mark.parametrize(("active_domain", "is_kept"), [("restaurant", True), ("hotel", False)])
def test_repair_labels_non_literal_needs_active_domain(gazetteer, value, active_domain, is_kept):
    state = State({("restaurant", "area"): value})
    dialogue = Dialogue("d1", (Turn("Hello", "OK.", state, domain=active_domain),))
    assert repair_labels(dialogue, gazetteer).turns[0].state == (state if is_kept else State())


@pytest.mark.parametrize(
    ("utterance", "label", "response", "is_kept"),
    [
        pytest.param("Not pricey", {"price": "cheap"}, "What food?", True, id="paraphrase"),
        pytest.param("Dinner", {"price": "cheap"}, "Copper Wok is cheap.", False, id="from-offer"),
        pytest.param("Is Forno Nuovi open?", {"name": "forno nove"}, "Yes.", True, id="typo"),
        pytest.param("Dinner", {"name": "forno nove"}, "OK.", False, id="unmentioned-name"),
        pytest.param("At 1900", {"time": "19:00"}, "OK.", True, id="bare-digits"),
        pytest.param("At 18:00", {"time": "19:00"}, "OK.", False, id="miscopied-time"),
        pytest.param("At 1900", {"time": "19:00"}, "At 19:00?", False, id="offered-time"),
        pytest.param("Just me", {"people": "1"}, "OK.", True, id="implicit-count"),
        pytest.param("Book it", {"people": "1"}, "OK.", False, id="unsupported-count"),
    ],
)
def test_repair_labels_unstated_value(gazetteer, utterance, label, response, is_kept):
    assert repair_turns(gazetteer, (utterance, label, response)) == [label if is_kept else {}]


@pytest.mark.parametrize(
    ("response", "expected"),
    [("Is the north fine?", {"area": "north"}), ("Copper Wok is in the north.", {})],
)
def test_repair_labels_value_from_previous_response(gazetteer, response, expected):
    states = repair_turns(gazetteer, ("Dinner", {}, response), ("Yes", {"area": "north"}, "OK."))
    assert states[1] == expected


@pytest.mark.parametrize(("utterance", "is_kept"), [("The same day", True), ("Hello", False)])
def test_repair_labels_carry_over_needs_coreference(gazetteer, utterance, is_kept):
    first_state = State({("hotel", "day"): "friday"})
    second_state = first_state.with_updates({("train", "day"): "friday"})
    turns = (
        Turn("From Friday", "OK.", first_state, domain="hotel"),
        Turn(utterance, "OK.", second_state, domain="train"),
    )
    repaired_state = repair_labels(Dialogue("d1", turns), gazetteer).turns[1].state
    assert repaired_state == (second_state if is_kept else first_state)


def test_repair_labels_taxi_destination_is_no_entity_selection(gazetteer):
    destination = {"taxi": {"destination": "forno nove"}}
    noisy_state = State.from_nested(destination | {"restaurant": {"name": "forno nove"}})
    turn = Turn("A taxi to the restaurant Forno Nove", "OK.", noisy_state, domain="taxi")
    [repaired_turn] = repair_labels(Dialogue("d1", (turn,)), gazetteer).turns
    assert repaired_turn.state.nested() == destination


@pytest.mark.parametrize(
    ("utterance", "expected"),
    [
        ("Italian for 4 people", {"food": "italian", "people": "4"}),
        ("Italian, not Chinese", ITALIAN),
        ("Italian or Chinese", {}),
    ],
)
def test_repair_labels_adds_unlabeled_value(gazetteer, utterance, expected):
    assert repair_turns(gazetteer, (utterance, {}, "OK.")) == [expected]


def test_repair_labels_adds_no_constraint_after_selection(gazetteer):
    label = {"name": "forno nove"}
    states = repair_turns(gazetteer, ("Forno Nove", label, "OK."), ("Is it cheap?", label, "No."))
    assert states == [label, label]


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("Which area?", "I don't mind", {"area": "dontcare"}),
        ("Which area?", "The price doesn't matter", {"price": "dontcare"}),
        ("Do you prefer an area?", "No.", {"area": "dontcare"}),
        ("Is that area too far?", "No.", {}),
        ("Any other food?", "I don't mind", {}),
    ],
)
def test_repair_labels_adds_dontcare(gazetteer, question, answer, expected):
    states = repair_turns(gazetteer, ("Italian", ITALIAN, question), (answer, ITALIAN, "OK."))
    assert states[1] == ITALIAN | expected


@pytest.mark.parametrize(
    ("offer", "answer", "next_response", "expected"),
    [
        ("Try Forno Nove.", "For 2 people", "OK.", SELECTED | {"people": "2"}),
        ("Try Forno Nove.", "Its phone number?", "OK.", SELECTED),
        ("Try Forno Nove.", "Good", "Which day?", SELECTED),
        ("Try Forno Nove.", "Cheap, please", "Which day?", ITALIAN | {"price": "cheap"}),
        ("Try Forno Nove.", "Its phone number?", "Try Pasta Loft.", ITALIAN),
        ("Forno Nove or Pasta Loft?", "The phone number?", "OK.", ITALIAN),
    ],
    ids=["booking", "request", "continuation", "new-search", "next-offer", "two-offers"],
)
def test_repair_labels_adds_accepted_entity(gazetteer, offer, answer, next_response, expected):
    turns = [("Italian", ITALIAN, offer), (answer, ITALIAN, next_response), ("Bye", ITALIAN, "")]
    assert repair_turns(gazetteer, *turns)[1] == expected


def test_repair_labels_name_with_separator_is_one_literal():
    schema_text = '[domains.cafe]\ntable = "cafe.csv"\nslots.name = {type = "name"}'
    kb = KnowledgeBase.from_rows(schema_text, {"cafe": [{"name": "Salt | Vinegar"}]})
    dialogue = create_dialogue(("Find Salt | Vinegar", {}, "OK."), domain="cafe")
    [turn] = repair_labels(dialogue, Gazetteer(kb)).turns
    assert turn.state.get_value(("cafe", "name")) == OneOf(("salt | vinegar",))
