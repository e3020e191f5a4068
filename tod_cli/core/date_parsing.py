"""Parsers of dates in lower-case natural language. Each returns None on other input."""

import re
from calendar import monthrange
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = (
    "january february march april may june july august september october november december".split()
)
NUMERIC_DATE_PATTERN = re.compile(r"(\d\d?)[-/.](\d\d?)(?:[-/.](\d{4}|\d\d))?")

_MIN_ABBREVIATION_LENGTH = 3
_IMPLICIT_YEAR_DAY_COUNT = 300  # a date less than this far ahead is formatted without its year
_DAY_OFFSETS = {
    "today": 0,
    "later today": 0,
    "tonight": 0,
    "this": 0,  # "this evening", once the period of the day is removed
    "tomorrow": 1,
    "tmrw": 1,
    "day after tomorrow": 2,
}
# The months to try for a day of the month, as offsets from the current month.
_MONTH_OFFSETS = {"this month": (0,), "next month": (1,), None: (0, 1, 2)}

_DATE_PREFIX = re.compile(r"^(on )?(the )?")
_DAY_PERIOD_SUFFIX = re.compile(r" (morning|afternoon|evening|night)$")
_INTERVAL = re.compile(r"in (?P<count>\d{1,3}|a) (?P<unit>day|week)s?")
_WEEKDAY = re.compile(
    r"(?:(?P<modifier>this|next|coming|this coming) )?(?P<name>[a-z]{3,9}?)s?"
    r"(?: (?:of )?(?P<week>this|next) week)?"
)
_DAY_OF_MONTH = re.compile(
    r"(?:(?P<leading_month>[a-z]+)\.?[ -](?:the )?)?(?P<day>\d\d?)(?P<ordinal_suffix>st|nd|rd|th)?"
    r"(?:[ -](?:of )?(?P<trailing_month>(?:this|next) month|[a-z]+)\.?)?"
    r"(?:,?[ -](?P<year>\d{4}|(?<=-)\d\d))?"
)
_ISO_DATE = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[t ]00:00(?::00)?)?")


def parse_date(text: str, today: date) -> date | None:
    """Return the first date from `today` on that `text` can denote, unless `text` gives a year.

    "Next Friday" is the Friday of next week. An ambiguous date such as 3/4 gives None.
    """
    text = _DATE_PREFIX.sub("", text)
    text = _DAY_PERIOD_SUFFIX.sub("", text)
    day_offset = _parse_day_offset(text, today)
    if day_offset is not None:
        return today + timedelta(days=day_offset)
    if numeric_dates := set(parse_numeric_dates(text, today)):
        return numeric_dates.pop() if len(numeric_dates) == 1 else None
    first_word, _, remainder = text.replace(",", " ").partition(" ")
    if _get_name_number(first_word, WEEKDAYS):
        text = remainder.strip().removeprefix("the ")
    return _parse_day_of_month(text, today)


def parse_weekday(text: str, today: date) -> str | None:
    """Return the weekday that `text` names, or that of a date in the 7 days from `today`."""
    day = parse_date(text, today)
    if day and (0 <= (day - today).days < 7 or _is_weekday_expression(text)):
        return WEEKDAYS[day.weekday()]
    return None


def parse_numeric_dates(text: str, today: date, order: str = "") -> Iterator[date]:
    """Yield each date that the digits of `text` can denote; one with no year counts from `today`.

    `order` is `dmy` or `mdy`, or empty to try both.
    """
    candidates = []
    if match := _ISO_DATE.fullmatch(text):
        candidates.append(_build_date(int(match[1]), int(match[2]), int(match[3]), today))
    elif (match := NUMERIC_DATE_PATTERN.fullmatch(text)) and (match[3] or "/" in text):
        year = int(match[3] or 0) or None
        if order in ("", "dmy"):
            candidates.append(_build_date(year, int(match[2]), int(match[1]), today))
        if order in ("", "mdy"):
            candidates.append(_build_date(year, int(match[1]), int(match[2]), today))
    yield from filter(None, candidates)


def format_date(day: date, today: date) -> str:
    """Format `day` as "Friday 12 March", with the year if it is before or long after `today`."""
    text = f"{WEEKDAYS[day.weekday()].title()} {day.day} {MONTHS[day.month - 1].title()}"
    if 0 <= (day - today).days < _IMPLICIT_YEAR_DAY_COUNT:
        return text
    return f"{text} {day.year}"


def _parse_day_offset(text: str, today: date) -> int | None:
    """Return the number of days from `today` to `text`, if that is a relative date."""
    if text in _DAY_OFFSETS:
        return _DAY_OFFSETS[text]
    if interval := _INTERVAL.fullmatch(text):
        count = 1 if interval["count"] == "a" else int(interval["count"])
        return 7 * count if interval["unit"] == "week" else count
    weekday = _WEEKDAY.fullmatch(text)
    if not weekday:
        return None
    weekday_number = _get_name_number(weekday["name"], WEEKDAYS)
    if weekday_number is None:
        return None
    offset_in_week = weekday_number - today.isoweekday()
    if "next" in (weekday["modifier"], weekday["week"]):
        return offset_in_week + 7
    return offset_in_week % 7


def _parse_day_of_month(text: str, today: date) -> date | None:
    match = _DAY_OF_MONTH.fullmatch(text)
    if not match or (match["leading_month"] and match["trailing_month"]):
        return None
    day = int(match["day"])
    year = int(match["year"]) if match["year"] else None
    month_name = match["leading_month"] or match["trailing_month"]
    if month_name not in _MONTH_OFFSETS:
        month = _get_name_number(month_name, MONTHS)
        return _build_date(year, month, day, today) if month else None
    is_bare_number = not (match["ordinal_suffix"] or month_name)
    if is_bare_number or year is not None:
        return None
    return _find_next_day_of_month(day, _MONTH_OFFSETS[month_name], today)


def _find_next_day_of_month(day: int, month_offsets: Sequence[int], today: date) -> date | None:
    for month_offset in month_offsets:
        year, month_index = divmod(12 * today.year + today.month - 1 + month_offset, 12)
        month = month_index + 1
        _, day_count = monthrange(year, month)
        if 1 <= day <= day_count and date(year, month, day) >= today:
            return date(year, month, day)
    return None


def _build_date(year: int | None, month: int, day: int, today: date) -> date | None:
    """Return the date, or None if it does not exist. With no `year`, it is not before `today`."""
    if year is None:
        has_passed = (month, day) < (today.month, today.day)
        year = today.year + 1 if has_passed else today.year
    if year < 100:
        year += 2000
    try:
        return date(year, month, day)
    except ValueError:
        return None


def _is_weekday_expression(text: str) -> bool:
    if any(map(str.isdigit, text)):
        return False
    return any(_get_name_number(word, WEEKDAYS) for word in text.split())


def _get_name_number(word: str, names: Sequence[str]) -> int | None:
    """Return the 1-based index of the first of `names` that `word` spells or abbreviates."""
    if len(word) < _MIN_ABBREVIATION_LENGTH:
        return None
    for number, name in enumerate(names, start=1):
        if name.startswith(word):
            return number
    return None
