"""Normalization of a corpus's labels to the spelling of the schema in use."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date
from functools import cache, partial

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.core.schema import Schema
from tod_cli.core.slot_value import OneOf, SlotValue
from tod_cli.kb.knowledge_base import KnowledgeBase

# In a dialogue with this key, a value's literals are spellings of one value, not alternatives.
SPELLINGS_KEY = "spellings"

type _LabelTransform = Callable[[SlotKey, str], tuple[SlotKey, str]]


def align_keys_with_schema(schema: Schema, dialogue: Dialogue) -> Dialogue:
    """Give the domains and slots in the labels of `dialogue` the letter case of `schema`."""
    schema_keys = set(schema.get_state_keys())
    label_keys: set[SlotKey] = set()
    for turn in dialogue.turns:
        label_keys.update(turn.state or (), turn.predicted or ())
    if label_keys <= schema_keys:
        return dialogue
    keys_by_lowercase = {lowercase_key(key): key for key in schema_keys}

    def align_key(key: SlotKey, text: str) -> tuple[SlotKey, str]:
        return keys_by_lowercase.get(lowercase_key(key), key), text

    return _map_labels(dialogue, align_key)


def select_first_spellings(dialogue: Dialogue) -> Dialogue:
    """Reduce each label of `dialogue` that lists several spellings to the first of them."""
    if not dialogue.extra.get(SPELLINGS_KEY):
        return dialogue
    return _map_labels(dialogue, _select_first_spelling)


def normalize_labels(dialogue: Dialogue, kb: KnowledgeBase, today: date) -> Dialogue:
    """Normalize the labels of `dialogue` as a running model's states are, for slots in `kb`.

    A relative date counts from its turn's own date, or else from `today`.
    """
    schema_keys = set(kb.schema.get_state_keys())

    @cache  # a label repeats in every later turn
    def normalize_label(reference_date: date, key: SlotKey, text: str) -> tuple[SlotKey, str]:
        if key not in schema_keys:
            return key, text
        return key, kb.parse_value(*key, text, reference_date).serialize()

    turns = (
        _map_turn_labels(turn, partial(normalize_label, turn.today or today))
        for turn in dialogue.turns
    )
    return replace(dialogue, turns=tuple(turns))


def lowercase_key(key: SlotKey) -> SlotKey:
    """Return `key` with its domain and slot in lower case."""
    domain, slot = key
    return domain.lower(), slot.lower()


def _select_first_spelling(key: SlotKey, text: str) -> tuple[SlotKey, str]:
    spellings = SlotValue.parse(text).literals
    if len(spellings) > 1:
        text = OneOf(spellings[:1]).serialize()
    return key, text


def _map_labels(dialogue: Dialogue, transform: _LabelTransform) -> Dialogue:
    turns = (_map_turn_labels(turn, transform) for turn in dialogue.turns)
    return replace(dialogue, turns=tuple(turns))


def _map_turn_labels(turn: Turn, transform: _LabelTransform) -> Turn:
    def map_state(state: State | None) -> State | None:
        if not state:
            return state
        return State(dict(transform(key, text) for key, text in state.items()))

    return replace(
        turn,
        state=map_state(turn.state),
        predicted=map_state(turn.predicted),
        previous=map_state(turn.previous),
    )
