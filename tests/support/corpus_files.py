"""Write small corpora, and reduce dialogues to plain values for comparison."""

import json

from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.data.corpus import read_corpus


def write_json(path, value):
    """Write `value` to `path` as indented JSON, and return `path`."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=1))
    return path


def load_dialogues(path, split=None):
    """Return the dialogues of `split` at `path`, as a list."""
    return list(read_corpus(path, split))


def get_texts(dialogue):
    """Return the opening of `dialogue`, then each turn's utterance and response."""
    return [dialogue.opening, *((turn.user, turn.system) for turn in dialogue.turns)]


def get_states(dialogue):
    """Return each label of `dialogue` as a nested dictionary, or None."""
    return [None if turn.state is None else turn.state.nested() for turn in dialogue.turns]


def create_dialogue(*turns, domain="restaurant"):
    """Return a dialogue in `domain`. Each of `turns` is (utterance, slot values, response)."""
    labeled_turns = (
        Turn(utterance, response, State.from_nested({domain: slot_values}), domain=domain)
        for utterance, slot_values, response in turns
    )
    return Dialogue("d1", tuple(labeled_turns))
