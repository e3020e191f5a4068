"""The rules of a domain that takes bookings. `rules.py` orders them."""

from tod_cli.core.dialogue_act import Intent
from tod_cli.core.slot_value import OneOf
from tod_cli.core.system_act import SystemActType
from tod_cli.dialogue.dialogue_state import PendingBooking
from tod_cli.dialogue.policy.booking import (
    continue_booking,
    get_name_value,
    modify_booking,
    recall_booking,
)
from tod_cli.dialogue.policy.reasons import BookingNotFound, UnknownReference
from tod_cli.dialogue.policy.rule_io import (
    PolicyInput,
    PolicyOutput,
    build_output,
    build_search_output,
)
from tod_cli.dialogue.policy.search import present_matches
from tod_cli.dialogue.policy.system_acts import DiscardBooking, Explain
from tod_cli.kb.booking_store import Booking

_OFFER_ACT_TYPES = (SystemActType.OFFER, SystemActType.DESCRIBE)
_REPORT_ACT_TYPES = (SystemActType.BOOKED, SystemActType.CHANGED, SystemActType.RECALL_BOOKING)


def explain_unknown_reference(policy_input: PolicyInput) -> PolicyOutput | None:
    """Refuse "change" or "cancel" with an unknown reference, so that no other booking is used."""
    if policy_input.unknown_reference is None or policy_input.intent not in (
        Intent.CHANGE,
        Intent.CANCEL,
    ):
        return None
    explain = Explain(
        domain=policy_input.domain, reason=UnknownReference(policy_input.unknown_reference)
    )
    return build_output(policy_input, explain, policy_input.pending)


def discard_pending_booking(policy_input: PolicyInput) -> PolicyOutput | None:
    """Apply "cancel" to a pending booking or a change that awaits confirmation."""
    pending = policy_input.previous_pending
    if policy_input.intent != Intent.CANCEL or policy_input.referenced_booking or pending is None:
        return None
    is_new_booking = pending.operation == "book" and not _is_other_booking_named(
        policy_input, pending
    )
    if is_new_booking or (pending.operation == "change" and pending.awaiting_confirmation):
        return build_output(policy_input, DiscardBooking(domain=policy_input.domain), None)
    return None


def cancel_booking(policy_input: PolicyInput) -> PolicyOutput | None:
    """Apply "cancel" to an existing booking."""
    if policy_input.intent != Intent.CANCEL:
        return None
    booking = _find_target_booking(policy_input)
    if booking is None:
        explain = Explain(domain=policy_input.domain, reason=BookingNotFound())
        return build_output(policy_input, explain, policy_input.pending)
    return modify_booking(
        policy_input, PendingBooking("cancel", policy_input.domain.name, booking.reference), {}
    )


def change_booking(policy_input: PolicyInput) -> PolicyOutput | None:
    """Apply "change" to the pending booking, else to an existing one, else to the search."""
    if policy_input.intent != Intent.CHANGE:
        return None
    pending = policy_input.pending
    if pending and pending.operation == "book" and not policy_input.referenced_booking:
        return continue_booking(policy_input)
    booking = _find_target_booking(policy_input)
    if booking is None:
        if policy_input.selection:
            return build_search_output(
                policy_input, present_matches(policy_input.selection), pending
            )
        return continue_booking(policy_input)
    if pending and pending.operation == "change" and pending.reference == booking.reference:
        return modify_booking(policy_input, pending, policy_input.edited_values)
    details = booking.reservation.details
    entity_id = booking.reservation.entity_id
    pending = PendingBooking(
        "change", policy_input.domain.name, booking.reference, details, entity_id
    )
    if policy_input.edited_values or policy_input.active_bookings[-1:] != [booking]:
        return modify_booking(policy_input, pending, policy_input.edited_values)
    # The belief state describes the latest booking, and may hold a change that was declined.
    state_values = {name: value for name, value in policy_input.values.items() if name in details}
    return modify_booking(policy_input, pending, state_values)


def recall_referenced_booking(policy_input: PolicyInput) -> PolicyOutput | None:
    """Repeat the booking whose reference the user typed."""
    if policy_input.referenced_booking is None:
        return None
    return recall_booking(policy_input, policy_input.referenced_booking)


def make_booking(policy_input: PolicyInput) -> PolicyOutput | None:
    """Take the next booking step on "book"."""
    return continue_booking(policy_input) if policy_input.intent == Intent.BOOK else None


def confirm_pending_booking(policy_input: PolicyInput) -> PolicyOutput | None:
    """Take the next step of the pending booking on "yes"."""
    return (
        continue_booking(policy_input)
        if policy_input.pending and policy_input.intent == Intent.YES
        else None
    )


def amend_pending_booking(policy_input: PolicyInput) -> PolicyOutput | None:
    """Take the next step of the pending booking when the user gives one of its details."""
    if policy_input.pending is None or policy_input.is_new_search:
        return None
    is_detail_edited = any(
        policy_input.domain.slots[name].role == "book" for name in policy_input.edited_values
    )
    is_date_changed = policy_input.date_mention not in (None, policy_input.pending.stated_date)
    return continue_booking(policy_input) if is_detail_edited or is_date_changed else None


def decline_pending_booking(policy_input: PolicyInput) -> PolicyOutput | None:
    """End the pending operation on "no". A new booking stays, so that "make it 8pm" can follow."""
    if policy_input.pending is None or policy_input.intent != Intent.NO or policy_input.edits:
        return None
    pending = policy_input.pending if policy_input.pending.operation == "book" else None
    return build_output(policy_input, DiscardBooking(domain=policy_input.domain), pending)


def accept_offer(policy_input: PolicyInput) -> PolicyOutput | None:
    """Start a booking on "yes" to an offered or described entity."""
    if (
        policy_input.intent != Intent.YES
        or policy_input.dialogue_state.previous_act_type not in _OFFER_ACT_TYPES
    ):
        return None
    return continue_booking(policy_input)


def recall_reported_booking(policy_input: PolicyInput) -> PolicyOutput | None:
    """Repeat the latest booking on a second "yes"."""
    if (
        policy_input.intent != Intent.YES
        or policy_input.dialogue_state.previous_act_type not in _REPORT_ACT_TYPES
    ):
        return None
    return (
        recall_booking(policy_input, policy_input.active_bookings[-1])
        if policy_input.active_bookings
        else None
    )


def book_without_search(policy_input: PolicyInput) -> PolicyOutput | None:
    """Treat any other request as a booking in a domain that has no table to search."""
    if policy_input.selection or policy_input.intent in (Intent.YES, Intent.NO):
        return None
    if policy_input.active_bookings and not (policy_input.edits or policy_input.date_mention):
        return recall_booking(policy_input, policy_input.active_bookings[-1])
    return continue_booking(policy_input)


def _find_target_booking(policy_input: PolicyInput) -> Booking | None:
    """Return the referenced booking of `policy_input`, else the named, pending or latest one."""
    if policy_input.referenced_booking:
        return policy_input.referenced_booking
    if named_bookings := _find_named_bookings(policy_input):
        return named_bookings[-1]
    if policy_input.pending and policy_input.pending.reference:
        return policy_input.booking_context.booking_store.find(policy_input.pending.reference)
    if policy_input.intent == Intent.CANCEL and policy_input.edited_values.get(
        policy_input.domain.key
    ):
        return None
    return policy_input.active_bookings[-1] if policy_input.active_bookings else None


def _find_named_bookings(policy_input: PolicyInput) -> list[Booking]:
    """Return the active bookings of the entity that `policy_input` names."""
    name = policy_input.edited_values.get(policy_input.domain.key)
    return [
        booking
        for booking in policy_input.active_bookings
        if get_name_value(policy_input, booking) == name
    ]


def _is_other_booking_named(policy_input: PolicyInput, pending: PendingBooking) -> bool:
    """Return whether `policy_input` names a booked entity other than that of `pending`."""
    key = policy_input.domain.key
    pending_name = policy_input.find_row(pending.entity_id).get(key, "").lower()
    if policy_input.edited_values.get(key) == OneOf((pending_name,)):
        return False
    return bool(_find_named_bookings(policy_input))
