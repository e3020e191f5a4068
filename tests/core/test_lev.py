"""Belief state edits and their Lev notation."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tod_cli.core.belief_state import State
from tod_cli.core.errors import TodError
from tod_cli.core.lev import format_lev, parse_lev

SLOT_NAMES = {"hotel": ["name", "area", "people"], "restaurant": ["name", "food", "time"]}
SLOT_KEYS = [("hotel", slot) for slot in SLOT_NAMES["hotel"]]
SLOT_KEYS += [("restaurant", slot) for slot in SLOT_NAMES["restaurant"]]
AMBIGUOUS_FRAGMENTS = [
    "NULL", "[hotel]", "[", "]", '"', "\\", "name", "time", "food", " ", "\n", "of a", "í",
]  # fmt: skip

fragment_lists = st.lists(st.sampled_from(AMBIGUOUS_FRAGMENTS), min_size=1, max_size=4)
ambiguous_values = st.builds(str.join, st.sampled_from([" ", ""]), fragment_lists)
slot_values = st.text(min_size=1) | ambiguous_values
states = st.dictionaries(st.sampled_from(SLOT_KEYS), slot_values).map(State)


@given(states, states)
def test_parse_lev_inverts_format_lev(previous_state, next_state):
    lev = format_lev(previous_state.compute_edits(next_state), SLOT_NAMES)
    edits = previous_state.compute_edits_for_updates(parse_lev(lev, SLOT_NAMES))
    assert previous_state.apply(edits) == next_state


@given(states, states)
def test_compute_edits_includes_only_changed_slots(previous_state, next_state):
    changed_keys = {key for key, _ in previous_state.items() ^ next_state.items()}
    edits = previous_state.compute_edits(next_state)
    assert sorted(edit.key for edit in edits) == sorted(changed_keys)


def test_format_lev_substitution_insertion_and_deletion():
    previous_state = State.from_nested({"hotel": {"area": "north", "name": "pier"}})
    next_state = State.from_nested({"hotel": {"name": "marsh", "people": "10"}})
    edits = previous_state.compute_edits(next_state)
    assert [edit.op for edit in edits] == ["SUB", "INS", "DEL"]
    assert format_lev(edits, SLOT_NAMES) == "[hotel] name marsh people 10 area NULL"


def test_compute_edits_removes_whole_domain():
    state = State.from_nested({"hotel": {"area": "north"}})
    edits = state.compute_edits(State())
    assert format_lev(edits, SLOT_NAMES) == "[hotel] area NULL"
    assert state.apply(edits).nested() == {}


def test_format_lev_quotes_value_containing_slot_name():
    edits = State().compute_edits({("restaurant", "name"): "just in time food bar"})
    assert format_lev(edits, SLOT_NAMES) == '[restaurant] name "just in time food bar"'


@pytest.mark.parametrize(
    ("lev", "expected_message"),
    [
        ("area north", "starts with a"),
        ("[hotle] area north", 'Did you mean "hotel"'),
        ("[hotel] aera north", 'Did you mean "area"'),
        ("[hotel] area", "has no value"),
        ('[hotel] name "a" b', "one pair of quotes"),
    ],
)
def test_parse_lev_refuses_invalid_input(lev, expected_message):
    with pytest.raises(TodError, match=expected_message):
        parse_lev(lev, SLOT_NAMES)
