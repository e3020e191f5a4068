"""Which rows of a table can be booked for a request."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property, lru_cache
from itertools import filterfalse

from msgspec.structs import replace

from tod_cli.core.schema import BookingRules, Domain
from tod_cli.kb.booking_store import BookingStore
from tod_cli.kb.failures import BookingRefusedError, EntityExcluded, FailureReason
from tod_cli.kb.period import (
    Period,
    check_not_started,
    check_opening_hours,
    compute_period,
    has_started,
)
from tod_cli.kb.reservation import Reservation, build_reservation, parse_capacity, parse_party_size
from tod_cli.kb.table import RowIndices, Table
from tod_cli.kb.table_io import Row

type Columns = tuple[str, ...]
type RowGroups = dict[tuple[str, ...], list[int]]  # row indices by their cells in some columns


@dataclass(frozen=True)
class Availability:
    """The availability of the rows of `table` at `now`, for a booking with `details`.

    It caches what it reads from `bookings`, so an instance is valid for one turn.
    """

    table: Table
    bookings: BookingStore
    now: datetime
    details: Mapping[str, str]
    stated_date: str | None = None
    replaced_reference: str | None = None  # the reference of the booking that is being changed

    def filter_rows(self, row_indices: RowIndices) -> RowIndices:
        """Return `row_indices` without the rows that are full, closed or in the past."""
        if not row_indices or self._period is None:
            return row_indices
        if self.table.is_remote:  # a back end's rows change, so they are not grouped
            rows = self.table.rows
            return tuple(index for index in row_indices if not self.get_refusal_reason(rows[index]))
        if not self._unavailable_rows:
            return row_indices
        return tuple(filterfalse(self._unavailable_rows.__contains__, row_indices))

    def get_refusal_reason(self, row: Row) -> FailureReason | None:
        """Return why `row` cannot be booked; None if it can, or if the period is not yet known."""
        if not self.table.is_offered(row):
            return EntityExcluded(row[self._domain.key])
        if self._period is None:
            return None
        return self._find_refusal_reason(self.table.get_entity_id(row), row)

    @cached_property
    def _domain(self) -> Domain:
        return self.table.domain

    @cached_property
    def _rules(self) -> BookingRules:
        return self._domain.booking or BookingRules()

    @cached_property
    def _period(self) -> Period | None:
        """The period before any row's own date or time applies; None unless complete and valid."""
        domain = self._domain
        if not domain.booking or not (domain.is_scheduled or self.stated_date):
            return None
        slots = (*domain.date_slots, *domain.time_slots)
        period_slot_names = {slot.name for slot in slots if slot.role == "book"}
        period_slot_names.update(filter(None, [self._rules.nights]))
        for alternatives in domain.booking_requirements:
            is_unset = self.details.keys().isdisjoint(alternatives)
            if is_unset and period_slot_names.intersection(alternatives):
                return None
        with suppress(BookingRefusedError):
            parse_party_size(self._rules, self.details)
            period = self._compute_period({})
            if not self._own_date_columns:
                check_not_started(domain, self.details, period.start, self.now)
            return period
        return None

    @cached_property
    def _own_date_columns(self) -> Columns:
        return tuple(slot.name for slot in self._domain.date_slots[:1] if slot.role != "book")

    @cached_property
    def _own_time_columns(self) -> Columns:
        return tuple(slot.name for slot in self._domain.time_slots[:1] if slot.role != "book")

    @cached_property
    def _reservations(self) -> Mapping[str, list[Reservation]]:
        """The active reservations that may conflict with the request, by entity id."""
        period = self._period
        if period is None or self._own_date_columns or self._own_time_columns:
            period = Period(datetime.combine(self.now.date(), time()), datetime.max)
        return self.bookings.get_overlapping(self._domain.name, *period, self.replaced_reference)

    @cached_property
    def _unavailable_rows(self) -> set[int]:
        """The rows to exclude. Each distinct cell is tested once, and each booked row."""
        rules = self._rules
        hours_columns = tuple(filter(None, (rules.opens, rules.closes)))
        capacity_columns = tuple(filter(None, [rules.capacity_column]))
        row_indices = self._find_started_rows()
        row_indices.update(self._select_rows(hours_columns, self._is_closed))
        row_indices.update(self._select_rows(capacity_columns, self._is_too_small))
        for entity_id in self._reservations:
            row_index = self.table.find_row_index(entity_id)
            if row_index is not None and self._find_refusal_reason(
                entity_id, self.table.rows[row_index]
            ):
                row_indices.add(row_index)
        return row_indices

    def _find_started_rows(self) -> set[int]:
        """Return the rows whose own date or time is before `now`."""
        date_columns = self._own_date_columns
        time_columns = self._own_time_columns
        if not date_columns:
            return set(self._select_rows(time_columns, self._has_started))
        row_indices = set(self._select_rows(date_columns, self._has_started))
        if time_columns and self.now.time() != time():
            today_rows = set(self._select_rows(date_columns, self._is_today))
            row_indices |= today_rows.intersection(
                self._select_rows(time_columns, self._has_started)
            )
        return row_indices

    def _select_rows(self, columns: Columns, predicate: Callable[[Row], bool]) -> Iterator[int]:
        """Yield the index of each row whose cells in `columns` satisfy `predicate`."""
        if not columns:
            return
        for cells, row_indices in _group_rows(self.table, columns).items():
            with suppress(BookingRefusedError):
                if predicate(dict(zip(columns, cells, strict=True))):
                    yield from row_indices

    def _compute_period(self, row: Row) -> Period:
        return compute_period(self._domain, row, self.details, self.now.date(), self.stated_date)

    def _has_started(self, row: Row) -> bool:
        start = self._compute_period(row).start
        return has_started(self._domain, {**row, **self.details}, start, self.now)

    def _is_today(self, row: Row) -> bool:
        return self._compute_period(row).start.date() == self.now.date()

    def _is_closed(self, row: Row) -> bool:
        try:
            check_opening_hours(self._domain, row, self.details, self._compute_period(row))
        except BookingRefusedError:
            return True
        return False

    def _is_too_small(self, row: Row) -> bool:
        capacity = parse_capacity(self._rules, row)
        return isinstance(capacity, int) and capacity < parse_party_size(self._rules, self.details)

    def _find_refusal_reason(self, entity_id: str, row: Row) -> FailureReason | None:
        domain = self._domain
        try:
            reservation = build_reservation(
                domain, entity_id, row, self.details, self.now.date(), self.stated_date
            )
            check_not_started(domain, {**row, **self.details}, reservation.start, self.now)
            existing_reservations = self._reservations.get(entity_id, ())
            reservation.check_capacity(self._select_conflicts(reservation, existing_reservations))
        except BookingRefusedError as error:
            return error.reason
        return None

    def _select_conflicts(
        self, reservation: Reservation, existing_reservations: Iterable[Reservation]
    ) -> list[Reservation]:
        """Return the `existing_reservations` of one row that count against `reservation`."""
        start = reservation.start
        end = reservation.end
        has_own_date = self._own_date_columns and self._domain.date_slots[0].type == "date"
        if has_own_date and self._own_time_columns:
            # The row is one appointment, so editing its date or time does not free it.
            upcoming = [other for other in existing_reservations if other.end > self.now]
            return [replace(other, start=start, end=end) for other in upcoming]
        return [other for other in existing_reservations if other.start < end and start < other.end]


@lru_cache(maxsize=16)
def _group_rows(table: Table, columns: Columns) -> RowGroups:
    """Group the row indices of `table` by their cells in `columns`."""
    groups: RowGroups = defaultdict(list)
    for row_index, row in enumerate(table.rows):
        groups[tuple([row.get(column, "") for column in columns])].append(row_index)
    return groups
