"""Parsing of the timestamps of a chat log."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from tod_cli.core.date_parsing import MONTHS
from tod_cli.core.errors import TodError
from tod_cli.data.log_options import DateOrder

SECONDS_PER_DAY = 86_400

_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(MONTHS, start=1)}
_MONTH = rf"(?P<month>{'|'.join(MONTHS)}|sept|{'|'.join(_MONTH_NUMBERS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)(?![\d:])"
_NUMERIC_DATE = re.compile(rf"(?<![\d/.-])(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/]{_YEAR}")
_UNAMBIGUOUS_DATES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?<!\d)(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)",
        rf"(?<![\d.])(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?{_YEAR}",
        rf"(?<![\d:]){_DAY}[ /-]?(?:of )?{_MONTH},?[ /-]?{_YEAR}",
        rf"\b{_MONTH}[ -]{_DAY},?[ -]{_YEAR}",
        rf"\b{_MONTH} +{_DAY} [\d:]+ (?:\S+ )?(?P<year>\d{{4}})",  # ctime
        r"^(?P<year>(?:19|20)\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)(?:\d{6})?$",
    )
]
_TIME = re.compile(
    r"(?<![\d+:])(\d\d?):(\d\d)(?::(\d\d(?:\.\d{1,9})?))?\s*(?:([ap])\.?m\b)?"
    r"(?:\s*(?:utc|gmt)?([+-])(\d\d):?(\d\d))?",
    re.IGNORECASE,
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NUMBER = re.compile(r"\d{1,19}(?:[.,]\d{1,20})?")
_MAX_LENGTH = 200
_UNIX_EPOCH = date(1970, 1, 1)
_SPREADSHEET_EPOCH = date(1899, 12, 30)


class Timestamp(NamedTuple):
    """The `day` as the log wrote it, and `seconds` to sort by. A time of day has no `day`."""

    day: date | None
    seconds: float


class TimestampParser:
    """A parser for the timestamps of one file."""

    def __init__(
        self, date_order: DateOrder | None, read_timestamps: Callable[[], Iterable[str]]
    ) -> None:
        """Without `date_order`, infer it on demand from the results of `read_timestamps`."""
        self._date_order = date_order
        self._read_timestamps = read_timestamps

    def parse(self, value: object, location: str) -> Timestamp | None:
        """Parse `value`; return None if it is blank, and raise if it is no timestamp."""
        text = "" if value is None else str(value).strip()
        timestamp = self.search(text, location)
        if timestamp is None and text.lower() not in ("", "-", "n/a", "na", "null", "nan", "nat"):
            raise TodError(
                f'{location}: "{text[:60]}" is not a timestamp. Write it as YYYY-MM-DD HH:MM, or '
                "name another column with --timestamp-column (`none` ignores timestamps)."
            )
        return timestamp

    def search(self, text: str, location: str) -> Timestamp | None:
        """Return the timestamp in `text`, if it has a valid one."""
        if not text or len(text) > _MAX_LENGTH:
            return None
        if _ISO_DATE.match(text):
            with suppress(ValueError):
                parsed_datetime = datetime.fromisoformat(text)
                aware_datetime = (
                    parsed_datetime
                    if parsed_datetime.tzinfo
                    else parsed_datetime.replace(tzinfo=UTC)
                )
                return Timestamp(parsed_datetime.date(), aware_datetime.timestamp())
        try:
            day = self._search_date(text, location)
        except ValueError:
            return None
        seconds = _search_time(text)
        if day:
            return Timestamp(day, (day - _UNIX_EPOCH).days * SECONDS_PER_DAY + (seconds or 0))
        if _NUMBER.fullmatch(text):
            return _convert_number(float(text.replace(",", ".")))
        if seconds is not None and _TIME.match(text):
            return Timestamp(None, seconds)
        return None

    def _search_date(self, text: str, location: str) -> date | None:
        for pattern in _UNAMBIGUOUS_DATES:
            if match := pattern.search(text):
                month = _MONTH_NUMBERS.get(match["month"][:3].lower()) or int(match["month"])
                return _create_date(match["year"], month, int(match["day"]))
        match = _NUMERIC_DATE.search(text)
        if not match:
            return None
        first = int(match["first"])
        second = int(match["second"])
        order = "dmy" if first == second else self._date_order or self._inferred_order
        if order is None:
            raise TodError(
                f'{location}: "{match[0]}" may be day/month or month/day, and the other '
                "timestamps do not disambiguate it. Pass --date-order dmy or --date-order mdy."
            )
        if order == "dmy":
            return _create_date(match["year"], second, first)
        return _create_date(match["year"], first, second)

    @cached_property
    def _inferred_order(self) -> DateOrder | None:
        orders: set[DateOrder] = set()
        for match in filter(None, map(_NUMERIC_DATE.search, self._read_timestamps())):
            if int(match["first"]) > 12:
                orders.add("dmy")
            if int(match["second"]) > 12:
                orders.add("mdy")
        return orders.pop() if len(orders) == 1 else None


def _create_date(year: str, month: int, day: int) -> date:
    return date(int(year) + (2000 if len(year) == 2 else 0), month, day)


def _search_time(text: str) -> float | None:
    """Return the time in `text` as seconds after midnight UTC."""
    match = _TIME.search(text)
    if not match:
        return None
    hour, minute, second, meridiem, sign, offset_hours, offset_minutes = match.groups()
    hours = int(hour)
    if meridiem:
        hours = hours % 12 + (12 if meridiem.lower() == "p" else 0)
    minutes = 60 * hours + int(minute)
    if sign:
        minutes -= int(f"{sign}1") * (60 * int(offset_hours) + int(offset_minutes))
    return 60 * minutes + float(second or 0)


def _convert_number(number: float) -> Timestamp:
    """Read `number` as Unix time in any unit, a spreadsheet serial date, or an offset."""
    if 36_526 <= number < 55_000:  # the serial dates of 2000 to 2050
        return Timestamp(_SPREADSHEET_EPOCH + timedelta(int(number)), number * SECONDS_PER_DAY)
    while number >= 1e11:  # milliseconds, microseconds or nanoseconds
        number /= 1000
    if number < 5e8:
        return Timestamp(None, number)
    return Timestamp(_UNIX_EPOCH + timedelta(number // SECONDS_PER_DAY), number)
