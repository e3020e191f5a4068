"""Reservations: the entity, the period and the capacity that a booking takes."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Literal

import msgspec
from msgspec import Struct

from tod_cli.core.schema import UNLIMITED, BookingRules, Domain
from tod_cli.core.value_parsing import parse_number
from tod_cli.kb import failures
from tod_cli.kb.failures import BookingRefusedError
from tod_cli.kb.period import (
    check_not_started,
    check_opening_hours,
    compute_period,
    has_started,
    parse_count,
    parse_times,
)
from tod_cli.kb.table_io import Row

type Capacity = int | Literal["unlimited"] | None  # None: one booking holds the whole row


class Reservation(Struct, frozen=True):
    """A claim on one entity for a period. Its encoding is stored, and hashed for back ends."""

    domain: str
    entity_id: str = msgspec.field(name="identity")
    name: str
    details: dict[str, str]
    start: datetime
    end: datetime
    party: int = 1
    capacity: Capacity = None
    row: dict[str, str] = {}  # a snapshot, since two rows may have one name

    @property
    def values(self) -> dict[str, str]:
        """The row's cells, overridden by the details."""
        return {**self.row, **self.details}

    def is_duplicate_of(self, other: Reservation) -> bool:
        """Return whether `other` has the same entity, details and start."""
        is_same_entity = self.domain == other.domain and self.entity_id == other.entity_id
        return is_same_entity and self.details == other.details and self.start == other.start

    def check_capacity(self, overlapping: Sequence[Reservation]) -> None:
        """Raise `BookingRefusedError` if `overlapping` reservations leave too little capacity."""
        if self.capacity == "unlimited":
            return
        if self.capacity is None:
            if overlapping:
                raise BookingRefusedError(failures.EntityFull(self.name))
            return
        # Occupancy peaks at the start of a reservation.
        start_times = {max(other.start, self.start) for other in overlapping}
        occupancies = [_compute_occupancy(overlapping, start) for start in start_times]
        remaining_capacity = self.capacity - max(occupancies, default=0)
        if remaining_capacity <= 0:
            raise BookingRefusedError(failures.EntityFull(self.name))
        if remaining_capacity < self.party:
            raise BookingRefusedError(failures.InsufficientCapacity(self.name, remaining_capacity))


def _compute_occupancy(reservations: Sequence[Reservation], instant: datetime) -> int:
    """Return the total party size of the `reservations` that are in progress at `instant`."""
    return sum(other.party for other in reservations if other.start <= instant < other.end)


def build_reservation(
    domain: Domain,
    entity_id: str,
    row: Row,
    details: Mapping[str, str],
    today: date,
    stated_date: str | None = None,
) -> Reservation:
    """Build the reservation of `row`, which has `entity_id`, with `details`.

    Raise `BookingRefusedError` if the row is closed then. `today` and `stated_date` are as in
    `compute_period`.
    """
    rules = domain.booking or BookingRules()
    period = compute_period(domain, row, details, today, stated_date)
    check_opening_hours(domain, row, details, period)
    capacity = parse_capacity(rules, row)
    is_dated = domain.is_scheduled or stated_date is not None
    if capacity is None and not (row and is_dated):
        capacity = "unlimited"  # there is no row to hold, or no period to hold it for
    return Reservation(
        domain=domain.name,
        entity_id=entity_id,
        name=row.get(domain.key, ""),
        details=dict(details),
        start=period.start,
        end=period.end,
        party=parse_party_size(rules, details),
        capacity=capacity,
        row={column: cell for column, cell in row.items() if cell},
    )


def parse_party_size(rules: BookingRules, details: Mapping[str, str]) -> int:
    """Return how much of a row's capacity a booking with `details` takes under `rules`."""
    return 1 if rules.fleet else parse_count(details, rules.party)


def parse_capacity(rules: BookingRules, row: Row) -> Capacity:
    """Return the capacity of `row` under `rules`. An unknown cell admits one booking at a time."""
    cell = row.get(rules.capacity, "") if isinstance(rules.capacity, str) else ""
    number = parse_number(cell.lower())
    # In schema format 1, "unlimited" could name a column of numbers.
    if rules.capacity == UNLIMITED and number is None:
        return "unlimited"
    if rules.fleet and row:
        return 1
    if isinstance(rules.capacity, int):
        return rules.capacity
    return None if number is None else int(float(number))


def get_named_date(domain: Domain, reservation: Reservation) -> date:
    """Return the date of the time that the user gave, which may be the end of `reservation`."""
    times = parse_times(domain, reservation.values)
    is_end_time = bool(times and times[0].slot.follows)
    return (reservation.end if is_end_time else reservation.start).date()


def get_requested_date(domain: Domain, reservation: Reservation) -> date:
    """Return the date from which `compute_period` counted the times of `reservation`."""
    times = parse_times(domain, reservation.values)
    overflow = timedelta(minutes=times[0].minutes if times else 0)  # "24:10" is on the next date
    return get_named_date(domain, reservation) - timedelta(days=overflow.days)


def check_not_ended(domain: Domain, reservation: Reservation, now: datetime) -> None:
    """Raise `BookingRefusedError` if `reservation` is over at `now`."""
    if domain.is_scheduled and reservation.end <= now:
        raise BookingRefusedError(failures.BookingEnded(reservation.start.date(), now.date()))


def check_change(domain: Domain, before: Reservation, after: Reservation, now: datetime) -> None:
    """Raise `BookingRefusedError` if changing `before` to `after` alters the time before `now`.

    A booking that is in progress keeps its row and its start; its length or party may change.
    """
    check_not_ended(domain, before, now)
    if not domain.is_scheduled and after.start == before.start:
        return
    if not (domain.is_scheduled and has_started(domain, before.values, before.start, now)):
        check_not_started(domain, after.values, after.start, now)
    elif (after.entity_id, after.start) != (before.entity_id, before.start):
        raise BookingRefusedError(failures.BookingStarted())
    elif after.end <= now:
        raise BookingRefusedError(failures.EndInPast())
