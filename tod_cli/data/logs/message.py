"""One entry of a chat log, in the form that every log reader produces."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

import msgspec

from tod_cli.data.logs.timestamps import Timestamp


class Role(Enum):
    """The side of a dialogue that a message belongs to."""

    USER = auto()
    SYSTEM = auto()
    NON_UTTERANCE = auto()  # a prompt, a tool call, a tool result or an event


class Message(msgspec.Struct):
    """A message at `location`. `role` is None until `assign_roles` resolves `speaker`."""

    location: str
    speaker: str
    text: str
    record: Mapping[str, Any]  # the source entry, which is kept whole if it is no utterance
    metadata: dict[str, Any] = msgspec.field(default_factory=dict)
    role: Role | None = None
    timestamp: Timestamp | None = None
    sequence_number: float | None = None
    dialogue_id: str | None = None
    response: str = ""  # the system's, in a log with one turn a row
