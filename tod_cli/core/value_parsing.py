"""Parsers of numbers and times of day in natural language. Each returns None on other input."""

import re
from decimal import Decimal

MINUTES_PER_DAY = 24 * 60
NUMBER_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen"),
    *("eighteen", "nineteen", "twenty"),
)

_NUMBER_BY_WORD = {word: number for number, word in enumerate(NUMBER_WORDS)}
_NUMBER_BY_WORD |= {"thirty": 30, "forty": 40, "fifty": 50}
_SPELLED_NUMBER = re.compile(
    r"\b(?:(?P<tens>twenty|thirty|forty|fifty)[ -](?=[a-z]))?"
    rf"(?P<units>{'|'.join(_NUMBER_BY_WORD)})\b"
)

_NAMED_TIMES = {"noon": "12:00", "midday": "12:00", "12 noon": "12:00", "midnight": "24:00"}
_LEADING_DAY_PERIOD = re.compile(r"^(morning|afternoon|evening|night) (.*)")
_TIME = re.compile(
    r"(?:(?P<offset>half|(?:a )?quarter|\d\d?) (?P<direction>past|after|to) |(?P<half>half ))?"
    r"(?P<hour>\d\d?)(?:(?:[:.h ]|: )?(?P<minute>\d\d)(?::00)?)?"
    r"(?: ?(?:o['\"]? ?clock|hrs|hours|-?ish))?"
    r" ?(?:(?P<am>a\.?m\.?|in the morning)"
    r"|(?P<pm>p\.?m\.?|in the (?:afternoon|evening|night)|at night|tonight))?"
)
_NIGHT_END_HOUR = 5  # "2 at night" is 02:00, and "9 at night" is 21:00

_CURRENCY = r"[$£€¥₹]|(?:usd|eur|gbp|dollars?|euros?|pounds?|bucks|quid)\b"
_MAGNITUDE_EXPONENTS = {"k": 3, "m": 6, "bn": 9, " thousand": 3, " million": 6, " billion": 9}
_AMOUNT = re.compile(
    rf"(?:(?P<sign>-(?!.*-))?(?:{_CURRENCY}) ?)?"
    r"(?P<integer>-?(?:\d{1,3}(?:[, '\xa0\u202f]\d\d\d)+|\d{1,12}))"
    r"(?:[.,](?P<fraction>\d{1,20}))?"
    rf"(?:(?P<magnitude>{'|'.join(_MAGNITUDE_EXPONENTS)})\b|e(?P<exponent>[-+]?\d\d?))?"
    rf"(?:[ \xa0]?(?:{_CURRENCY}))?",
    re.ASCII,
)


def parse_number(text: str) -> str | None:
    """Parse `text` as plain digits: "$1,200.00" and "1.2k" are 1200, and "4,5" is 4.5."""
    match = _AMOUNT.fullmatch(replace_number_words(text))
    if not match:
        return None
    integer_digits = re.sub(r"[^-0-9]", "", match["integer"])
    amount = Decimal(f"{integer_digits}.{match['fraction'] or 0}")
    if match["sign"]:
        amount = -amount
    exponent = _MAGNITUDE_EXPONENTS.get(match["magnitude"]) or int(match["exponent"] or 0)
    return f"{amount.scaleb(exponent).normalize():f}"


def parse_time(text: str, earliest_minutes: int = 0) -> int | None:
    """Parse `text` as minutes since midnight. A bare "7:30" before `earliest_minutes` is p.m."""
    text = _LEADING_DAY_PERIOD.sub(r"\2 in the \1", text)
    text = _NAMED_TIMES.get(text, text)
    match = _TIME.fullmatch(replace_number_words(text))
    if not match:
        return None
    hour = int(match["hour"])
    minute = int(match["minute"] or 0)
    if hour > 24 or minute > 59:
        return None
    if hour <= 12 and (match["am"] or match["pm"]):
        hour = _convert_to_24_hour(hour, match["pm"])
    elif hour < 12 and hour * 60 + minute < earliest_minutes and not match["hour"].startswith("0"):
        hour += 12
    if offset := match["offset"] or match["half"]:
        sign = -1 if match["direction"] == "to" else 1
        return (hour * 60 + sign * _parse_minute_offset(offset)) % MINUTES_PER_DAY
    return hour * 60 + minute


def format_time(minutes: int) -> str:
    """Format `minutes` since midnight as `HH:MM`."""
    return f"{minutes // 60:02}:{minutes % 60:02}"


def replace_number_words(text: str) -> str:
    """Replace each spelled number below 60 in `text` with its digits."""
    return _SPELLED_NUMBER.sub(_convert_to_digits, text)


def _convert_to_digits(match: re.Match[str]) -> str:
    return str(_NUMBER_BY_WORD.get(match["tens"], 0) + _NUMBER_BY_WORD[match["units"]])


def _convert_to_24_hour(hour: int, pm_suffix: str | None) -> int:
    """Convert the 12-hour `hour`, which is a.m. if `pm_suffix` is None."""
    hour %= 12
    if pm_suffix is None or ("night" in pm_suffix and hour < _NIGHT_END_HOUR):
        return hour
    return hour + 12


def _parse_minute_offset(offset: str) -> int:
    if offset.isdigit():
        return int(offset)
    return 30 if "half" in offset else 15
