"""The state that a conversation carries from one turn to the next.

Saved chats store these records, so each field keeps its encoded name.
"""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.core.dialogue_act import TurnPrediction
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.reservation import Reservation
from tod_cli.kb.table import SortOrder

type BookingOperation = Literal["book", "change", "cancel"]


class PendingBooking(Struct, frozen=True):
    """A booking, a change or a cancellation that has not been written yet."""

    operation: BookingOperation = field(name="kind")
    domain: str
    reference: str | None = None  # of the booking to change or cancel
    details: dict[str, str] = {}  # booking slot name -> literal
    entity_id: str | None = field(default=None, name="identity")
    # The reservation that a "yes" confirms. It is set for one turn.
    awaiting_confirmation: Reservation | None = field(default=None, name="read_back")
    stated_date: str | None = None  # where the domain has no date slot; see `DateMention`


class DialogueState(Struct, frozen=True):
    """The belief state and the policy's own state. Each dictionary is keyed by domain name."""

    belief_state: State = field(default=State(), name="state")
    active_domain: str | None = field(default=None, name="domain")
    system_response: str = field(default="", name="reply")
    previous_act_type: str | None = field(default=None, name="move")
    # The id of the entity that "it" refers to.
    focused_entities: dict[str, str] = field(default={}, name="focus")
    # The ids of the entities that an ordinal ("the second one") indexes.
    listed_entities: dict[str, tuple[str, ...]] = field(default={}, name="listed")
    # Set by "the cheapest", so that "another one" is the next cheapest.
    sort_orders: dict[str, SortOrder] = field(default={}, name="order")
    pending_booking: PendingBooking | None = field(default=None, name="draft")
    # Whether a person or a label has edited the belief state.
    is_corrected: bool = field(default=False, name="corrected")
    stated_dates: dict[str, str] = {}  # the last date mentioned, in domains with no date slot


def expire_confirmation(pending: PendingBooking | None) -> PendingBooking | None:
    """Return `pending` without its confirmation request, which is valid for one turn."""
    return pending and replace(pending, awaiting_confirmation=None)


def apply_prediction(dialogue_state: DialogueState, prediction: TurnPrediction) -> DialogueState:
    """Return `dialogue_state` with the edits and the domain of `prediction`."""
    return replace(
        dialogue_state,
        belief_state=dialogue_state.belief_state.apply(prediction.edits),
        active_domain=prediction.domain or dialogue_state.active_domain,
    )


def clear_stale_entities(
    kb: KnowledgeBase, dialogue_state: DialogueState, changed_keys: Collection[SlotKey]
) -> DialogueState:
    """Drop the focused and listed entities of each domain with a constraint in `changed_keys`."""
    focused_entities = dict(dialogue_state.focused_entities)
    listed_entities = dict(dialogue_state.listed_entities)
    for domain in kb.schema.domains.values():
        if any((domain.name, slot.name) in changed_keys for slot in domain.informable_slots):
            focused_entities.pop(domain.name, None)
            listed_entities.pop(domain.name, None)
    return replace(
        dialogue_state, focused_entities=focused_entities, listed_entities=listed_entities
    )
