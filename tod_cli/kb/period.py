"""The period of a booking, and its validation against the current time and opening hours."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from tod_cli.core.date_parsing import parse_date
from tod_cli.core.schema import BookingRules, Domain, Slot
from tod_cli.core.value_parsing import MINUTES_PER_DAY, parse_time
from tod_cli.kb import failures
from tod_cli.kb.failures import BookingRefusedError
from tod_cli.kb.table_io import Row

MAX_COUNT = 999  # of people or nights
NIGHT_END_MINUTES = 6 * 60  # an earlier closing time belongs to the previous day


class Period(NamedTuple):
    """A half-open interval of local time."""

    start: datetime
    end: datetime


class SlotTime(NamedTuple):
    """The value of a time slot."""

    slot: Slot
    minutes: int  # since midnight


def compute_period(
    domain: Domain,
    row: Row,
    details: Mapping[str, str],
    today: date,
    stated_date: str | None = None,
) -> Period:
    """Return the period for which a booking with `details` holds `row`.

    A date or time that `details` lacks is the row's own, as a train's are. If neither has a date,
    it is `stated_date` (see `DateMention`), else `today`.
    """
    rules = domain.booking or BookingRules()
    values = {**row, **details}
    date_texts = [values.get(slot.name, "").lower() for slot in domain.date_slots]
    dates = list(filter(None, [parse_date(text, today) for text in date_texts]))
    first_date = dates[0] if dates else _parse_stated_date(stated_date, today)
    last_date = dates[1] if len(dates) > 1 else first_date
    if last_date < first_date:
        raise BookingRefusedError(failures.EndDateBeforeStart())
    midnight = datetime.combine(first_date, time())
    day_span = last_date - first_date
    times = parse_times(domain, values)
    try:
        if rules.nights or not times:
            nights = timedelta(days=parse_count(details, rules.nights))
            return Period(midnight, midnight + max(nights, day_span))
        start_minutes, end_minutes = _compute_minutes(times, rules, is_multiday=bool(day_span))
        start = midnight + timedelta(minutes=start_minutes)
        return Period(start, midnight + day_span + timedelta(minutes=end_minutes))
    except OverflowError as error:
        raise BookingRefusedError(failures.DateOutOfRange(first_date)) from error


def parse_times(domain: Domain, values: Mapping[str, str]) -> list[SlotTime]:
    """Return each of `domain.time_slots` that is set in `values`, start times first."""
    times = []
    for slot in domain.time_slots:
        minutes = parse_time(values.get(slot.name, "").lower())
        if minutes is not None:
            times.append(SlotTime(slot, minutes))
    return sorted(times, key=lambda slot_time: slot_time.slot.follows is not None)


def parse_count(details: Mapping[str, str], slot_name: str | None) -> int:
    """Return the number of people or nights in `details[slot_name]`, by default 1."""
    text = details.get(slot_name or "", "1")
    if not (text.isdecimal() and 1 <= int(text) <= MAX_COUNT):
        raise BookingRefusedError(failures.InvalidCount(str(slot_name), MAX_COUNT))
    return int(text)


def has_started(domain: Domain, values: Mapping[str, str], start: datetime, now: datetime) -> bool:
    """Return whether a booking with `values` that begins at `start` has begun before `now`.

    One with no time of day is open for the whole of its first date.
    """
    times = parse_times(domain, values)
    if not times:
        return start.date() < now.date()
    if domain.booking and domain.booking.nights:  # `start` is midnight, not the check-in time
        return start + timedelta(minutes=times[0].minutes) < now
    return start < now


def check_not_started(
    domain: Domain, values: Mapping[str, str], start: datetime, now: datetime
) -> None:
    """Raise `BookingRefusedError` if a booking with `values` and `start` has begun before `now`."""
    if not has_started(domain, values, start, now):
        return
    if start.date() < now.date():
        raise BookingRefusedError(failures.DatePassed(start.date(), now.date()))
    raise BookingRefusedError(failures.TimePassed(now))


def check_opening_hours(
    domain: Domain, row: Row, details: Mapping[str, str], period: Period
) -> None:
    """Raise `BookingRefusedError` if a time in `details` is outside the opening hours of `row`.

    A booking of `period` must also end by closing time, unless it is a stay or spans dates.
    """
    rules = domain.booking or BookingRules()
    times = [
        slot_time for slot_time in parse_times(domain, details) if slot_time.slot.role == "book"
    ]
    opens_cell = row.get(rules.opens or "", "")
    closes_cell = row.get(rules.closes or "", "")
    opens = parse_time(opens_cell.lower())
    closes = parse_time(closes_cell.lower())
    if not times or (opens is None and closes is None):
        return
    reason = failures.EntityClosed(
        name=row.get(domain.key, ""),
        opens=None if opens is None else opens_cell,
        closes=None if closes is None else closes_cell,
    )
    if closes is None:
        closes = MINUTES_PER_DAY
    if opens is None:
        opens = NIGHT_END_MINUTES if closes < NIGHT_END_MINUTES else 0
    open_minutes = (closes - opens) % MINUTES_PER_DAY
    if not open_minutes:  # it never closes
        return
    duration_minutes = (period.end - period.start) // timedelta(minutes=1)
    dates = {details[slot.name] for slot in domain.date_slots if slot.name in details}
    if rules.nights or len(dates) > 1:
        if any((minutes - opens) % MINUTES_PER_DAY > open_minutes for _, minutes in times):
            raise BookingRefusedError(reason)
        return
    minutes_since_opening = (60 * period.start.hour + period.start.minute - opens) % MINUTES_PER_DAY
    if minutes_since_opening >= open_minutes:
        raise BookingRefusedError(reason)
    if minutes_since_opening + duration_minutes > open_minutes:
        raise BookingRefusedError(replace(reason, end=period.end))


def _parse_stated_date(stated_date: str | None, today: date) -> date:
    """Return the date that `stated_date` denotes, or `today` if it is None."""
    day = today if stated_date is None else parse_date(stated_date, today)
    if day is None:
        raise BookingRefusedError(failures.InvalidDate(str(stated_date), today))
    return day


def _compute_minutes(
    times: list[SlotTime], rules: BookingRules, *, is_multiday: bool
) -> tuple[int, int]:
    """Return the start and the end of a booking at `times`, each in minutes since midnight."""
    first_slot, start = times[0]
    if first_slot.follows:  # only the end is known, as in "arriving by 09:00"
        return start - rules.minutes, start
    if len(times) == 1 or times[1].slot.role != "book":
        return start, start if is_multiday else start + rules.minutes
    end = times[1].minutes
    if end > start or is_multiday:
        return start, end
    if end < start and (times[1].slot.follows or end < NIGHT_END_MINUTES):
        return start, end + MINUTES_PER_DAY
    raise BookingRefusedError(failures.EndTimeNotAfterStart())
