"""The booking store and the clock of one conversation."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time

from tod_cli.core.schema import Domain
from tod_cli.core.slot_value import SlotValue
from tod_cli.dialogue.dialogue_state import DialogueState
from tod_cli.kb.availability import Availability
from tod_cli.kb.booking_store import REFERENCE_LENGTH, Booking, BookingStore
from tod_cli.kb.reservation import check_change, check_not_ended
from tod_cli.kb.table import Table

_REFERENCE_PATTERN = re.compile(rf"\b[a-z]{{2}}\d[a-z\d]{{{REFERENCE_LENGTH - 3}}}\b", re.I)


@dataclass(frozen=True, slots=True)
class BookingContext:
    """The store in which the conversation `conversation_id` books, and the current time."""

    booking_store: BookingStore
    conversation_id: str
    today: date
    time_of_day: time = time()  # simulated conversations leave it at 00:00, to be deterministic

    @property
    def now(self) -> datetime:
        """The earliest moment at which a booking may start."""
        return datetime.combine(self.today, self.time_of_day)

    def check_undo(self, domain: Domain | None, before: Booking | None, after: Booking) -> None:
        """Raise `BookingRefusedError` if reverting `after` to `before` would alter the past."""
        if domain is None:
            return
        if before is None:
            check_not_ended(domain, after.reservation, self.now)
        else:
            check_change(domain, after.reservation, before.reservation, self.now)

    def get_availability(
        self, table: Table, dialogue_state: DialogueState, replaced_booking: Booking | None = None
    ) -> Availability:
        """Return the availability of `table` for the request in `dialogue_state`.

        `replaced_booking` supplies the details that the state lacks, and takes up no capacity.
        """
        domain = table.domain
        details = update_details(
            domain,
            replaced_booking.reservation.details if replaced_booking else {},
            dialogue_state.belief_state.get_domain_values(domain.name),
        )
        stated_date = dialogue_state.stated_dates.get(domain.name)
        reference = replaced_booking.reference if replaced_booking else None
        return Availability(table, self.booking_store, self.now, details, stated_date, reference)

    def find_referenced_booking(self, user_utterance: str) -> Booking | None:
        """Return the first booking, of any conversation, whose reference is in `user_utterance`."""
        for reference in extract_references(user_utterance):
            if booking := self.booking_store.find(reference):
                return booking
        return None


def extract_references(user_utterance: str) -> list[str]:
    """Return the tokens of `user_utterance` that have the form of a booking reference."""
    return _REFERENCE_PATTERN.findall(user_utterance)


def get_time_of_day(today: date) -> time:
    """Return the clock time to the minute if `today` is the real date, else 00:00."""
    now = datetime.now()
    return time(now.hour, now.minute) if now.date() == today else time()


def update_details(
    domain: Domain, details: Mapping[str, str], values: Mapping[str, SlotValue | None]
) -> dict[str, str]:
    """Return the booking slots of `domain` with one valid literal in `values`, else `details`."""
    updated_details = {}
    for slot in domain.booking_slots:
        literal = details.get(slot.name)
        if slot.name in values:
            value = values[slot.name]
            literal = value.single_literal if value else None
        if literal and slot.value_type.is_valid(literal):
            updated_details[slot.name] = literal
    return updated_details
