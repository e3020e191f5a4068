"""Recorded dialogues, with or without labels."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from hashlib import blake2b
from typing import Any

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.core.dialogue_act import DialogueAct
from tod_cli.core.semantic_frame import SemanticFrame

FINGERPRINT_BYTES = 6


@dataclass(frozen=True, slots=True)
class InitialState:
    """The belief state and the active domain from which a turn was tracked."""

    belief_state: State
    active_domain: str | None


@dataclass(frozen=True, slots=True)
class Turn:
    """A user utterance, the system's response to it, and their annotations."""

    user: str
    """The user utterance."""
    system: str | None = None
    """The system response."""
    state: State | None = None
    """The gold belief state after `user`. Only a corpus or an annotator sets it."""
    predicted: State | None = None
    """A model's belief state after `user`, which is never a training or scoring target."""
    domain: str | None = None
    """The active domain."""
    act: DialogueAct | None = None
    """The user's dialogue act."""
    template: str | None = None
    """`system`, delexicalized."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """The other keys of the source record, which survive a round trip."""
    today: date | None = None
    """The date of the utterance, from which its relative dates count."""
    start: InitialState | None = None
    """The state before a chat's turn, if a command changed it after the previous turn."""
    previous: State | None = None
    """The state that `state` was derived from, if it is not the previous turn's label."""

    @property
    def requests(self) -> tuple[str, ...] | None:
        """The slots that the user requested, or None if they are not labeled."""
        return _convert_to_strings(self.extra.get("requests"))

    @property
    def frame(self) -> SemanticFrame | None:
        """The gold intent and BIO tags, or None unless both are labeled."""
        intent = self.extra.get("intent")
        tags = _convert_to_strings(self.extra.get("tags"))
        if isinstance(intent, str) and tags:
            return SemanticFrame(intent, tags)
        return None


@dataclass(frozen=True, slots=True)
class Dialogue:
    """A sequence of turns.

    `opening` is a system utterance before the first turn. `extra` holds the other keys of the
    source record, which survive a round trip.
    """

    id: str
    turns: tuple[Turn, ...]
    opening: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)

    def get_previous_response(self, turn_index: int) -> str:
        """Return the system utterance before the turn at `turn_index`, or an empty string."""
        if turn_index == 0:
            return self.opening or ""
        return self.turns[turn_index - 1].system or ""

    def get_labeled_slots(self) -> set[SlotKey]:
        """Return the slots that the label of any turn sets."""
        return set().union(*(turn.state or () for turn in self.turns))

    def compute_fingerprint(self) -> bytes:
        """Hash the user utterances, ignoring letter case, punctuation and tokenization."""
        text = "".join(turn.user for turn in self.turns)
        normalized_text = re.sub(r"\W+", "", text.lower())
        return blake2b(normalized_text.encode(), digest_size=FINGERPRINT_BYTES).digest()

    def iter_labeled_transitions(self) -> Iterator[tuple[int, State, State]]:
        """Yield (turn index, previous label, label) for each turn that has both labels."""
        previous_state: State | None = State()
        for turn_index, turn in enumerate(self.turns):
            if turn.previous is not None:
                previous_state = turn.previous
            if previous_state is not None and turn.state is not None:
                yield turn_index, previous_state, turn.state
            previous_state = turn.state


def normalize_dialogue_id(dialogue_id: str) -> str:
    """Return `dialogue_id` in lower case and without `.json`, the form in which ids match."""
    return dialogue_id.lower().removesuffix(".json")


def _convert_to_strings(value: Any) -> tuple[str, ...] | None:
    return tuple(map(str, value)) if isinstance(value, list) else None
