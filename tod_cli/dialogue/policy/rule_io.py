"""The input and the output of a policy rule."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from tod_cli.core.belief_state import Edit
from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.core.schema import Domain
from tod_cli.core.slot_value import SlotValue
from tod_cli.dialogue.dialogue_state import (
    BookingOperation,
    DialogueState,
    PendingBooking,
    expire_confirmation,
)
from tod_cli.dialogue.policy.booking_context import BookingContext
from tod_cli.dialogue.policy.entity_search import Selection, build_search, resolve_selection
from tod_cli.dialogue.policy.search import SearchResponse
from tod_cli.dialogue.policy.system_acts import MainAct, SupplementaryAct
from tod_cli.kb.booking_store import Booking
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.reservation import Reservation
from tod_cli.kb.table_io import Row

type Rule = Callable[[PolicyInput], PolicyOutput | None]


@dataclass(frozen=True, slots=True)
class BookingWrite:
    """A confirmed `operation`, which the dialogue manager executes on the booking store."""

    operation: BookingOperation
    reservation: Reservation
    previous_booking: Booking | None = None  # the booking to change or cancel


@dataclass(frozen=True, slots=True)
class PolicyOutput:
    """A rule's decision, and the dialogue state after it."""

    dialogue_state: DialogueState
    action: MainAct | BookingWrite
    supplements: tuple[SupplementaryAct, ...] = ()


@dataclass(frozen=True)
class PolicyInput:
    """One user act and its context. Rules read `kb` and the booking store, and write to neither."""

    kb: KnowledgeBase
    booking_context: BookingContext
    dialogue_state: DialogueState  # with `edits` applied, and the act's domain active
    user_act: DialogueAct
    edits: tuple[Edit, ...] = ()
    uncertain_edit: Edit | None = None
    referenced_booking: Booking | None = None  # the booking whose reference the user typed
    date_mention: str | None = None  # the utterance's date, if the domain has no date slot
    is_first_act: bool = True
    unknown_reference: str | None = None  # one that the user typed and that no booking has

    @property
    def intent(self) -> Intent:
        """The intent of the user act."""
        return self.user_act.intent

    @property
    def has_domain(self) -> bool:
        """Whether a domain of the schema is active. Most other properties require one."""
        return self.dialogue_state.active_domain in self.kb.schema.domains

    @property
    def domain(self) -> Domain:
        """The active domain."""
        return self.kb.schema.domains[self.dialogue_state.active_domain or ""]

    @cached_property
    def values(self) -> dict[str, SlotValue]:
        """The belief state of the active domain."""
        return self.dialogue_state.belief_state.get_domain_values(self.domain.name)

    @cached_property
    def edited_values(self) -> dict[str, SlotValue | None]:
        """The new value of each slot of the active domain that the user act edited."""
        return {edit.slot: edit.new_value for edit in self.edits if edit.domain == self.domain.name}

    @property
    def previous_pending(self) -> PendingBooking | None:
        """The pending booking of the active domain, as the previous turn left it."""
        pending = self.dialogue_state.pending_booking
        return pending if pending and pending.domain == self.domain.name else None

    @cached_property
    def pending(self) -> PendingBooking | None:
        """`previous_pending` with its confirmation request expired."""
        return expire_confirmation(self.previous_pending)

    @cached_property
    def active_bookings(self) -> list[Booking]:
        """The conversation's active bookings in the active domain, oldest first."""
        context = self.booking_context
        bookings = context.booking_store.list_active_bookings(context.conversation_id)
        return [booking for booking in bookings if booking.reservation.domain == self.domain.name]

    @cached_property
    def selection(self) -> Selection | None:
        """The search and the entities that the user act refers to; None with no table to search."""
        table = self.kb.get_searchable_table(self.domain.name)
        if table is None:
            return None
        state = self.dialogue_state
        availability = self.booking_context.get_availability(
            table, state, self._find_replaced_booking()
        )
        search = build_search(availability, state, self.user_act, self.edited_values)
        return resolve_selection(search, state)

    @property
    def is_new_search(self) -> bool:
        """Whether the user act edited a search constraint other than the name."""
        return self.selection is not None and self.selection.search.is_new

    def find_row(self, entity_id: str | None) -> Row:
        """Return the row of the active domain with `entity_id`; empty if there is none."""
        table = self.kb.tables.get(self.domain.name)
        if table is None:
            return {}
        row_index = table.find_row_index(entity_id)
        return {} if row_index is None else table.rows[row_index]

    def _find_replaced_booking(self) -> Booking | None:
        """Return the booking that the user act may change, which takes up no capacity."""
        pending = self.pending
        if self.referenced_booking or (pending and pending.operation == "book"):
            return self.referenced_booking
        if pending and pending.reference:
            return self.booking_context.booking_store.find(pending.reference)
        if self.intent == Intent.CHANGE and self.active_bookings:
            return self.active_bookings[-1]
        return None


def build_output(
    policy_input: PolicyInput,
    action: MainAct | BookingWrite,
    pending: PendingBooking | None,
    supplements: tuple[SupplementaryAct, ...] = (),
    selection: Selection | None = None,
) -> PolicyOutput:
    """Build the output of `action`, whose state holds `pending` and `selection`.

    `selection` defaults to that of `policy_input`. The entity of `action` overrides its focus.
    """
    dialogue_state = replace(policy_input.dialogue_state, pending_booking=pending)
    if selection := selection or policy_input.selection:
        entity = action.entity if isinstance(action, MainAct) else None
        dialogue_state = _store_selection(dialogue_state, selection, entity)
    return PolicyOutput(dialogue_state, action, supplements)


def build_search_output(
    policy_input: PolicyInput, response: SearchResponse, pending: PendingBooking | None
) -> PolicyOutput:
    """Build the output for `policy_input` with `response`, and with `pending` in its state."""
    return build_output(
        policy_input, response.main_act, pending, response.supplements, response.selection
    )


def _store_selection(
    dialogue_state: DialogueState, selection: Selection, entity: Row | None
) -> DialogueState:
    """Return `dialogue_state` with the order, list and focus of `selection`, or `entity`'s."""
    table = selection.search.table
    domain_name = table.domain.name
    if not entity and selection.focused_index is not None:
        entity = selection.entity
    focused_entities = dict(dialogue_state.focused_entities)
    focused_entities.pop(domain_name, None)
    if entity:
        focused_entities[domain_name] = table.get_entity_id(entity)
    sort_orders = dict(dialogue_state.sort_orders)
    if selection.search.sort_order:
        sort_orders[domain_name] = selection.search.sort_order
    else:
        sort_orders.pop(domain_name, None)
    listed_ids = tuple(table.get_entity_id(table.rows[index]) for index in selection.listed_indices)
    return replace(
        dialogue_state,
        focused_entities=focused_entities,
        listed_entities=dialogue_state.listed_entities | {domain_name: listed_ids},
        sort_orders=sort_orders,
    )
