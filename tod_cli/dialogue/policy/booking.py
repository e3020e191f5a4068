"""The steps of a pending booking: request its details, ask for confirmation, then write it."""

from collections.abc import Mapping

from msgspec.structs import replace

from tod_cli.core.dialogue_act import Intent
from tod_cli.core.schema import Domain, Slot
from tod_cli.core.slot_value import OneOf, SlotValue
from tod_cli.core.value_parsing import parse_time
from tod_cli.dialogue.dialogue_state import PendingBooking
from tod_cli.dialogue.policy import system_acts as acts
from tod_cli.dialogue.policy.booking_context import update_details
from tod_cli.dialogue.policy.entity_search import Selection
from tod_cli.dialogue.policy.reasons import AlreadyCancelled, BookingImmutable
from tod_cli.dialogue.policy.reservation_checks import (
    build_available_reservation,
    build_pending_reservation,
    check_entity_available,
)
from tod_cli.dialogue.policy.rule_io import (
    BookingWrite,
    PolicyInput,
    PolicyOutput,
    build_output,
    build_search_output,
)
from tod_cli.dialogue.policy.search import (
    find_blocking_response,
    inform_attributes,
    present_matches,
)
from tod_cli.kb.booking_store import Booking
from tod_cli.kb.failures import BookingRefusedError
from tod_cli.kb.reservation import Reservation, check_not_ended, get_requested_date

MIN_CONFIRMATION_CONFIDENCE = 0.7  # below it, a "yes" gets the confirmation request again

type EditedValues = Mapping[str, SlotValue | None]


def continue_booking(policy_input: PolicyInput) -> PolicyOutput:
    """Continue the pending change or cancellation of `policy_input`, else a new booking."""
    if policy_input.pending and policy_input.pending.operation != "book":
        return modify_booking(policy_input, policy_input.pending, policy_input.edited_values)
    domain = policy_input.domain
    details = update_details(domain, {}, policy_input.values)
    details = _drop_superseded_details(
        domain, details, policy_input.edited_values, policy_input.pending
    )
    stated_date = policy_input.dialogue_state.stated_dates.get(domain.name)
    pending = PendingBooking("book", domain.name, details=details, stated_date=stated_date)
    selection = policy_input.selection
    if selection:
        if reason := selection.get_unavailability_reason():
            return build_output(
                policy_input, acts.RefuseBooking(domain=domain, reason=reason), pending
            )
        if find_blocking_response(selection) or _needs_entity_selection(selection, details):
            return build_search_output(policy_input, present_matches(selection), None)
        selection = selection.focus_entity()
        pending = replace(pending, entity_id=selection.entity_id)
    try:
        return _continue_new_booking(policy_input, pending, selection)
    except BookingRefusedError as error:
        refusal = acts.RefuseBooking(domain=domain, reason=error.reason)
        return build_output(policy_input, refusal, pending, selection=selection)


def modify_booking(
    policy_input: PolicyInput, pending: PendingBooking, edited_values: EditedValues
) -> PolicyOutput:
    """Continue `pending`, a cancellation or a change with the new `edited_values`."""
    domain = policy_input.domain
    booking = policy_input.booking_context.booking_store.find(pending.reference or "")
    if booking is None or booking.status != "booked":
        explain = acts.Explain(domain=domain, reason=AlreadyCancelled(pending.reference))
        return build_output(policy_input, explain, None)
    try:
        check_not_ended(domain, booking.reservation, policy_input.booking_context.now)
    except BookingRefusedError as error:
        reason = BookingImmutable(pending.operation, error.reason)
        return build_output(policy_input, acts.Explain(domain=domain, reason=reason), None)
    if pending.operation == "cancel":
        return _confirm_or_write(
            policy_input, pending, booking.reservation, booking, policy_input.selection
        )
    return _continue_change(policy_input, pending, booking, edited_values)


def recall_booking(policy_input: PolicyInput, booking: Booking) -> PolicyOutput:
    """Repeat the existing `booking`, and end the pending booking of `policy_input`."""
    entity = policy_input.find_row(booking.reservation.entity_id) or None
    recall = acts.RecallBooking(domain=policy_input.domain, entity=entity, booking=booking)
    return report_booking(policy_input, recall)


def report_booking(
    policy_input: PolicyInput, report: acts.BookingAct, selection: Selection | None = None
) -> PolicyOutput:
    """Build the output of `report`. In a fleet it also describes the assigned entity."""
    domain = policy_input.domain
    supplements: tuple[acts.SupplementaryAct, ...] = ()
    if domain.is_fleet and report.entity and not isinstance(report, acts.ReportCancelled):
        supplements = inform_attributes(domain, report.entity, domain.slots)
    return build_output(policy_input, report, None, supplements, selection)


def get_name_value(policy_input: PolicyInput, booking: Booking) -> SlotValue:
    """Return the name of the entity of `booking` as a belief state would hold it."""
    domain = policy_input.domain
    name = booking.reservation.name.lower()
    if domain.key in domain.slots:
        name = policy_input.kb.normalize_literal(domain.name, domain.key, name)
    return OneOf((name,))


def _needs_entity_selection(selection: Selection, details: Mapping[str, str]) -> bool:
    """Return whether the user should choose among the matches of `selection` before booking.

    "Book me a hotel in the north" is a search first; "book one for 2 on Friday" is not.
    """
    search = selection.search
    if _is_other_start_time(selection):
        return True
    if selection.focused_index is not None or len(search.row_indices) <= 1:
        return False
    if not search.constraints:
        return True
    return search.is_new and bool(_find_missing_slots(search.domain, details))


def _is_other_start_time(selection: Selection) -> bool:
    """Return whether the appointment in `selection` is not at the time that the user just gave.

    Between two places, as in a train timetable, that time is only the earliest departure.
    """
    domain = selection.search.domain
    if selection.focused_index is not None or not domain.time_slots:
        return False
    if any(slot.type == "place" for slot in domain.informable_slots):
        return False
    slot = domain.time_slots[0]
    requested_time = selection.search.new_schedule_constraints.get(slot.name)
    if requested_time is None:
        return False
    start_minutes = parse_time(selection.entity[slot.column or slot.name].lower())
    return start_minutes not in map(parse_time, requested_time.literals)


def _continue_new_booking(
    policy_input: PolicyInput, pending: PendingBooking, selection: Selection | None
) -> PolicyOutput:
    """Take the next step of the new booking `pending`; raise `BookingRefusedError` if it fails."""
    if request := _request_missing_slots(policy_input, pending):
        # No details are collected for an entity that is already known to be unavailable.
        check_entity_available(policy_input, pending.entity_id, pending)
        return build_output(policy_input, request, pending, selection=selection)
    if duplicate := _find_duplicate_booking(policy_input, pending):
        return recall_booking(policy_input, duplicate)
    reservation = build_available_reservation(policy_input, pending)
    return _confirm_or_write(policy_input, pending, reservation, None, selection)


def _continue_change(
    policy_input: PolicyInput,
    pending: PendingBooking,
    booking: Booking,
    edited_values: EditedValues,
) -> PolicyOutput:
    """Apply `edited_values` to `pending`, a change of `booking`, and take its next step."""
    domain = policy_input.domain
    selection = policy_input.selection
    if selection and _is_entity_changed(policy_input, booking, edited_values):
        if reason := selection.get_unavailability_reason():
            return build_output(
                policy_input, acts.RefuseBooking(domain=domain, reason=reason), pending
            )
        if response := find_blocking_response(selection):
            return build_search_output(policy_input, response, pending)
        selection = selection.focus_entity()
        pending = replace(pending, entity_id=selection.entity_id)
    details = update_details(domain, pending.details, edited_values)
    details = _drop_superseded_details(domain, details, edited_values, pending)
    stated_date = policy_input.date_mention or pending.stated_date
    pending = replace(pending, details=details, stated_date=stated_date)
    if request := _request_missing_slots(policy_input, pending):
        return build_output(policy_input, request, pending, selection=selection)
    if _is_unchanged(domain, pending, booking.reservation):
        request_change = acts.RequestChange(domain=domain, booking=booking)
        return build_output(policy_input, request_change, pending, selection=selection)
    try:
        reservation = build_available_reservation(policy_input, pending, booking)
    except BookingRefusedError as error:
        refusal = acts.RefuseBooking(domain=domain, reason=error.reason)
        return build_output(policy_input, refusal, pending, selection=selection)
    return _confirm_or_write(policy_input, pending, reservation, booking, selection)


def _confirm_or_write(
    policy_input: PolicyInput,
    pending: PendingBooking,
    reservation: Reservation,
    previous_booking: Booking | None,
    selection: Selection | None,
) -> PolicyOutput:
    """Decide to write `reservation` if `policy_input` confirms it, else ask for confirmation."""
    if _is_confirmed(policy_input, pending, reservation):
        write = BookingWrite(pending.operation, reservation, previous_booking)
        return build_output(policy_input, write, pending, selection=selection)
    row = policy_input.find_row(reservation.entity_id)
    confirm = acts.ConfirmBooking(
        domain=policy_input.domain,
        entity=row if row and not policy_input.domain.is_fleet else None,
        operation=pending.operation,
        reservation=reservation,
        row=row,
        previous_booking=previous_booking,
    )
    pending = replace(pending, awaiting_confirmation=reservation)
    return build_output(policy_input, confirm, pending, selection=selection)


def _is_confirmed(
    policy_input: PolicyInput, pending: PendingBooking, reservation: Reservation
) -> bool:
    """Return whether `policy_input` confirms `reservation` as it was last presented."""
    # A later act could confirm a request that the user has not seen, or write a second booking.
    if not policy_input.is_first_act:
        return False
    if policy_input.domain.booking and not policy_input.domain.booking.confirm:
        return True
    previous = policy_input.previous_pending
    if previous is None or previous.awaiting_confirmation is None:
        return False
    if (previous.operation, previous.reference) != (pending.operation, pending.reference):
        return False
    # The capacity is never part of the response, so it may have changed since.
    if replace(previous.awaiting_confirmation, capacity=reservation.capacity) != reservation:
        return False
    # Repeating the request ("book it", "cancel it") also counts as confirmation.
    repeated_intent = Intent.CANCEL if pending.operation == "cancel" else Intent.BOOK
    is_affirmative = policy_input.intent in (Intent.YES, repeated_intent)
    return is_affirmative and policy_input.user_act.confidence >= MIN_CONFIRMATION_CONFIDENCE


def _is_entity_changed(
    policy_input: PolicyInput, booking: Booking, edited_values: EditedValues
) -> bool:
    """Return whether `policy_input` asks to move `booking` to another entity."""
    if policy_input.is_new_search or policy_input.user_act.ordinal:
        return True
    return edited_values.get(policy_input.domain.key) not in (
        None,
        get_name_value(policy_input, booking),
    )


def _is_unchanged(domain: Domain, pending: PendingBooking, reservation: Reservation) -> bool:
    """Return whether `pending` has the entity, the details and the date of `reservation`."""
    if (pending.entity_id, pending.details) != (reservation.entity_id, reservation.details):
        return False
    return pending.stated_date in (None, get_requested_date(domain, reservation).isoformat())


def _find_duplicate_booking(policy_input: PolicyInput, pending: PendingBooking) -> Booking | None:
    """Return the conversation's active booking that `pending` would repeat, if there is one."""
    has_table = policy_input.domain.name in policy_input.kb.tables
    for booking in policy_input.active_bookings:
        existing = booking.reservation
        if existing.details != pending.details:
            continue
        if has_table and not (pending.entity_id or policy_input.find_row(existing.entity_id)):
            continue  # its fleet entity has been removed from the table
        entity_id = pending.entity_id or existing.entity_id
        if existing.is_duplicate_of(build_pending_reservation(policy_input, entity_id, pending)):
            return booking
    return None


def _request_missing_slots(
    policy_input: PolicyInput, pending: PendingBooking
) -> acts.Request | None:
    """Return a request for the required slots that `pending` lacks, or None if it has all."""
    domain = policy_input.domain
    missing_slots = _find_missing_slots(domain, pending.details)
    if not missing_slots:
        return None
    row = {} if domain.is_fleet else policy_input.find_row(pending.entity_id)
    return acts.Request(
        domain=domain,
        entity=row or None,
        slots=missing_slots,
        is_entity_named=bool(row) and policy_input.pending is None,
    )


def _find_missing_slots(domain: Domain, details: Mapping[str, str]) -> tuple[Slot, ...]:
    """Return the first slot of each booking requirement of `domain` that `details` lacks."""
    return tuple(
        domain.slots[slot_names[0]]
        for slot_names in domain.booking_requirements
        if details.keys().isdisjoint(slot_names)
    )


def _drop_superseded_details(
    domain: Domain,
    details: Mapping[str, str],
    edited_values: EditedValues,
    pending: PendingBooking | None,
) -> dict[str, str]:
    """Keep one of the alternative slots in `details`: from `edited_values`, else `pending`."""
    details = dict(details)
    pending_details = pending.details if pending else {}
    for slot_names in domain.booking_requirements:
        set_names = details.keys() & slot_names
        latest_names = set_names & edited_values.keys() or set_names & pending_details.keys()
        if latest_names:
            for name in set_names - latest_names:
                del details[name]
    return details
