"""Building the reservation of a pending booking. Each function raises `BookingRefusedError`."""

from tod_cli.dialogue.dialogue_state import PendingBooking
from tod_cli.dialogue.policy.reasons import EntityRemoved, FleetUnavailable, SameEndpoints
from tod_cli.dialogue.policy.rule_io import PolicyInput
from tod_cli.kb.availability import Availability
from tod_cli.kb.booking_store import Booking
from tod_cli.kb.failures import BookingRefusedError
from tod_cli.kb.period import check_not_started
from tod_cli.kb.reservation import Reservation, build_reservation, check_change, get_requested_date
from tod_cli.kb.table import Table


def build_available_reservation(
    policy_input: PolicyInput, pending: PendingBooking, previous_booking: Booking | None = None
) -> Reservation:
    """Build the reservation of `pending`, which replaces `previous_booking`, if it is available."""
    domain = policy_input.domain
    context = policy_input.booking_context
    entity_id = pending.entity_id or ""
    if domain.is_fleet and (table := policy_input.kb.tables.get(domain.name)):
        entity_id = _assign_fleet_entity(policy_input, table, pending, previous_booking)
    reservation = build_pending_reservation(policy_input, entity_id, pending, previous_booking)
    if previous_booking:
        check_change(domain, previous_booking.reservation, reservation, context.now)
    else:
        check_not_started(domain, reservation.values, reservation.start, context.now)
    if previous_booking is None or entity_id != previous_booking.reservation.entity_id:
        check_entity_available(policy_input, entity_id, pending, previous_booking)
    context.booking_store.check_availability(reservation, replaced_reference=pending.reference)
    return reservation


def build_pending_reservation(
    policy_input: PolicyInput,
    entity_id: str,
    pending: PendingBooking,
    previous_booking: Booking | None = None,
) -> Reservation:
    """Build the reservation of `entity_id` for `pending`, without checking other bookings."""
    domain = policy_input.domain
    details = pending.details
    row = policy_input.find_row(entity_id)
    if domain.name in policy_input.kb.tables and not row:
        raise BookingRefusedError(EntityRemoved())
    place_names = [slot.name for slot in domain.state_slots if slot.type == "place"]
    endpoints = [details[name] for name in place_names if name in details]
    if len(set(endpoints)) < len(endpoints):
        raise BookingRefusedError(SameEndpoints())
    reference_date = policy_input.booking_context.today
    if previous_booking:
        previous = previous_booking.reservation
        date_names = [slot.name for slot in domain.date_slots[:1]]
        if all(details.get(name) == previous.details.get(name) for name in date_names):
            # An unchanged "friday" is still the Friday that was booked.
            reference_date = min(reference_date, previous.start.date())
    stated_date = _get_stated_date(policy_input, pending, previous_booking)
    return build_reservation(domain, entity_id, row, details, reference_date, stated_date)


def check_entity_available(
    policy_input: PolicyInput,
    entity_id: str | None,
    pending: PendingBooking,
    previous_booking: Booking | None = None,
) -> None:
    """Refuse `entity_id` if the details that `pending` has so far already rule it out."""
    table = policy_input.kb.tables.get(policy_input.domain.name)
    row = policy_input.find_row(entity_id)
    if not (table and row):
        return
    availability = _build_availability(policy_input, table, pending, previous_booking)
    if reason := availability.get_refusal_reason(row):
        raise BookingRefusedError(reason)


def _assign_fleet_entity(
    policy_input: PolicyInput,
    table: Table,
    pending: PendingBooking,
    previous_booking: Booking | None,
) -> str:
    """Return the entity id of `pending` if it is available, else that of the first that is."""
    availability = _build_availability(policy_input, table, pending, previous_booking)
    row = policy_input.find_row(pending.entity_id)
    if pending.entity_id and row and not availability.get_refusal_reason(row):
        return pending.entity_id
    row_indices = availability.filter_rows(table.search({}))
    if not row_indices:
        raise BookingRefusedError(FleetUnavailable(policy_input.domain))
    return table.get_entity_id(table.rows[row_indices[0]])


def _build_availability(
    policy_input: PolicyInput,
    table: Table,
    pending: PendingBooking,
    previous_booking: Booking | None,
) -> Availability:
    context = policy_input.booking_context
    stated_date = _get_stated_date(policy_input, pending, previous_booking)
    return Availability(
        table, context.booking_store, context.now, pending.details, stated_date, pending.reference
    )


def _get_stated_date(
    policy_input: PolicyInput, pending: PendingBooking, previous_booking: Booking | None
) -> str | None:
    """Return the date of `pending` that no slot holds; by default, that of `previous_booking`."""
    if pending.stated_date or previous_booking is None or not policy_input.domain.is_scheduled:
        return pending.stated_date
    return get_requested_date(policy_input.domain, previous_booking.reservation).isoformat()
