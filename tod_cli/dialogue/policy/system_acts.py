"""System acts: what the policy decided, as data. `tod_cli.dialogue.nlg` turns them into text.

The policy answers each user act with one `MainAct`, then any number of `SupplementaryAct`s.
"""

from collections.abc import Mapping
from typing import ClassVar

from msgspec import Struct

from tod_cli.core.schema import Domain, Slot
from tod_cli.core.slot_value import SlotValue
from tod_cli.core.system_act import SystemActType
from tod_cli.dialogue.dialogue_state import BookingOperation
from tod_cli.kb.booking_store import Booking
from tod_cli.kb.failures import FailureReason
from tod_cli.kb.reservation import Reservation
from tod_cli.kb.table import SortOrder
from tod_cli.kb.table_io import Row


class SearchSummary(Struct, frozen=True):
    """The search that an act reports on."""

    constraints: Mapping[str, SlotValue]
    match_count: int
    compared_columns: frozenset[str] = frozenset()  # those that the user bounded or sorted by


class MainAct(Struct, frozen=True, kw_only=True):
    """An act that has a response template. `entity` is the row that it is about, if any."""

    act_type: ClassVar[SystemActType]
    domain: Domain | None = None
    entity: Row | None = None


class DomainAct(MainAct, frozen=True, kw_only=True):
    """A main act within `domain`."""

    domain: Domain


class EntityAct(DomainAct, frozen=True, kw_only=True):
    """A main act about `entity`, one of the matches of `search`."""

    entity: Row
    search: SearchSummary


class Greet(MainAct, frozen=True, kw_only=True):
    """Greet the user and name the domains."""

    act_type = SystemActType.GREET


class Help(MainAct, frozen=True, kw_only=True):
    """Name the domains."""

    act_type = SystemActType.HELP


class NotUnderstood(MainAct, frozen=True, kw_only=True):
    """Report an out-of-domain utterance and name the domains."""

    act_type = SystemActType.NOT_UNDERSTOOD


class Welcome(MainAct, frozen=True, kw_only=True):
    """Answer the user's thanks."""

    act_type = SystemActType.WELCOME


class Acknowledge(DomainAct, frozen=True, kw_only=True):
    """Accept a user act that needs no action."""

    act_type = SystemActType.ACKNOWLEDGE


class Request(DomainAct, frozen=True, kw_only=True):
    """Ask for `slots`, which `search` requires or, if that is None, a booking of `entity` does."""

    act_type = SystemActType.REQUEST
    slots: tuple[Slot, ...]
    search: SearchSummary | None = None
    is_entity_named: bool = False


class RequestChange(DomainAct, frozen=True, kw_only=True):
    """Ask what to change about `booking`."""

    act_type = SystemActType.REQUEST
    booking: Booking


class ConfirmValue(DomainAct, frozen=True, kw_only=True):
    """Ask whether the user meant the low-confidence `value` of `slot`."""

    act_type = SystemActType.CONFIRM_VALUE
    slot: Slot
    value: SlotValue


class Narrow(DomainAct, frozen=True, kw_only=True):
    """Ask for the optional `slot`, to reduce the matches of `search`."""

    act_type = SystemActType.NARROW
    search: SearchSummary
    slot: Slot
    choices: tuple[str, ...] | None = None  # its most frequent cells, if the user asked for them


class Offer(EntityAct, frozen=True, kw_only=True):
    """Propose `entity`."""

    act_type = SystemActType.OFFER


class Describe(EntityAct, frozen=True, kw_only=True):
    """Summarize `entity`."""

    act_type = SystemActType.DESCRIBE
    is_available: bool = True


class Answer(EntityAct, frozen=True, kw_only=True):
    """Give the cells of `entity` for the requested `slots`."""

    act_type = SystemActType.ANSWER
    slots: tuple[Slot, ...]
    is_entity_named: bool


class ListEntities(DomainAct, frozen=True, kw_only=True):
    """Enumerate `entities`, a page of the matches of `search`."""

    act_type = SystemActType.LIST
    search: SearchSummary
    entities: tuple[Row, ...]
    remaining_count: int


class NoMatch(DomainAct, frozen=True, kw_only=True):
    """Report that `search` has no match."""

    act_type = SystemActType.NO_MATCH
    search: SearchSummary
    relaxations: Mapping[str, int]  # slot name -> match count without it, in descending order


class Explain(MainAct, frozen=True, kw_only=True):
    """Give the `reason` why the user's act cannot be carried out."""

    act_type = SystemActType.EXPLAIN
    reason: FailureReason
    match_count: int | None = None  # None unless a table was searched


class ConfirmBooking(DomainAct, frozen=True, kw_only=True):
    """Ask the user to confirm `operation` with `reservation`."""

    act_type = SystemActType.CONFIRM
    operation: BookingOperation
    reservation: Reservation
    row: Row  # the reserved row, which in a fleet is not the act's `entity`; empty with no table
    previous_booking: Booking | None = None  # the booking to change or cancel


class BookingAct(DomainAct, frozen=True, kw_only=True):
    """A main act that gives the description and the reference of `booking`."""

    booking: Booking


class ReportBooked(BookingAct, frozen=True, kw_only=True):
    """Report that this turn made `booking`."""

    act_type = SystemActType.BOOKED


class ReportChanged(BookingAct, frozen=True, kw_only=True):
    """Report that this turn changed `previous_booking` to `booking`."""

    act_type = SystemActType.CHANGED
    previous_booking: Booking


class ReportCancelled(BookingAct, frozen=True, kw_only=True):
    """Report that this turn cancelled `previous_booking`."""

    act_type = SystemActType.CANCELLED
    previous_booking: Booking


class RecallBooking(BookingAct, frozen=True, kw_only=True):
    """Repeat the existing `booking`."""

    act_type = SystemActType.RECALL_BOOKING


class DiscardBooking(DomainAct, frozen=True, kw_only=True):
    """Report that the pending booking, change or cancellation was not carried out."""

    act_type = SystemActType.DISCARD_BOOKING


class RefuseBooking(DomainAct, frozen=True, kw_only=True):
    """Give the `reason` why the booking cannot be made."""

    act_type = SystemActType.FAILED
    reason: FailureReason


class InformAttributes(Struct, frozen=True):
    """Give the cells of `entity` for `slots`."""

    domain: Domain
    entity: Row
    slots: tuple[Slot, ...]


class InformUnknown(Struct, frozen=True):
    """Report that the entity has no value for the requested `slots`."""

    slots: tuple[Slot, ...]


class InformRank(Struct, frozen=True):
    """Report that the entity is the first of `match_count` matches in `sort_order`."""

    domain: Domain
    sort_order: SortOrder
    match_count: int


class InformBounds(Struct, frozen=True):
    """Repeat the user's minimum and maximum `constraints`."""

    domain: Domain
    constraints: Mapping[str, SlotValue]


class InformUnavailable(Struct, frozen=True):
    """Give the `reason` why the entity cannot be booked."""

    reason: FailureReason


class InformUnconfirmed(Struct, frozen=True):
    """Report that the user left `operation` in `domain_name` unconfirmed."""

    domain_name: str
    operation: BookingOperation


type SupplementaryAct = (
    InformAttributes
    | InformUnknown
    | InformRank
    | InformBounds
    | InformUnavailable
    | InformUnconfirmed
)
type SystemAct = MainAct | SupplementaryAct
