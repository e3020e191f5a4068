"""Pairing a list of utterances into turns, for the formats that do not."""

from collections.abc import Iterable, Mapping
from datetime import date
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec

from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.core.errors import TodError
from tod_cli.core.text_normalization import normalize_alphanumeric

SPEAKERS = dict.fromkeys("user usr customer human client caller guest visitor you".split(), True)
SPEAKERS |= dict.fromkeys(
    "system sys ai bot chatbot assistant agent operator wizard".split(), False
)
# By `is_user`, the key of a turn that lists the metadata of each of its log messages.
METADATA_KEYS = {True: "user_metadata", False: "system_metadata"}


class Utterance(msgspec.Struct, frozen=True):
    """The `text` of one speaker, with any label and metadata for its turn."""

    is_user: bool
    text: str
    state: State | None = None
    extra: Mapping[str, Any] = msgspec.field(default_factory=dict)
    today: date | None = None  # the date of a user utterance


_NO_RESPONSE = Utterance(is_user=False, text="")


def is_user_speaker(speaker: str, location: str) -> bool:
    """Return whether `speaker` is the user; raise an error at `location` if it is unknown."""
    is_user = SPEAKERS.get(normalize_alphanumeric(speaker))
    if is_user is None:
        raise TodError(
            f'{location}: cannot tell whether "{speaker}" is the user or the bot. '
            'Write "user" or "system".'
        )
    return is_user


def pair_utterances(
    dialogue_id: str, utterances: Iterable[Utterance], extra: Mapping[str, Any]
) -> Dialogue:
    """Pair `utterances` into the turns of the dialogue `dialogue_id`, with the metadata `extra`.

    Consecutive utterances of one speaker and day are joined. A leading system one is the opening.
    """
    opening = None
    turns = []
    user_utterance: Utterance | None = None  # not yet paired with a response
    for _, group in groupby(utterances, key=attrgetter("is_user", "today")):
        utterance = _join_utterances(list(group))
        if user_utterance and utterance.is_user:
            turns.append(_create_turn(user_utterance, _NO_RESPONSE))
        elif user_utterance:
            turns.append(_create_turn(user_utterance, utterance))
        elif not utterance.is_user:
            opening = utterance.text.strip() or None
        user_utterance = utterance if utterance.is_user else None
    if user_utterance:
        turns.append(_create_turn(user_utterance, _NO_RESPONSE))
    return Dialogue(dialogue_id, tuple(turns), opening, extra)


def _join_utterances(utterances: list[Utterance]) -> Utterance:
    if len(utterances) == 1:
        return utterances[0]
    text = " ".join(filter(None, (utterance.text.strip() for utterance in utterances)))
    extra: dict[str, Any] = {}
    for utterance in utterances:
        for key, value in utterance.extra.items():
            if key in METADATA_KEYS.values():
                extra.setdefault(key, []).extend(value)
            else:
                extra[key] = value
    return msgspec.structs.replace(utterances[-1], text=text, extra=extra)


def _create_turn(user_utterance: Utterance, response: Utterance) -> Turn:
    return Turn(
        user_utterance.text.strip(),
        response.text.strip() or None,
        user_utterance.state,
        extra={**user_utterance.extra, **response.extra},
        today=user_utterance.today,
    )
