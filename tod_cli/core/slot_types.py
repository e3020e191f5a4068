"""Slot types. Each class parses, validates, orders and renders the literals of one type."""

import re
from datetime import date
from typing import ClassVar, Literal, get_args

from tod_cli.core.date_parsing import WEEKDAYS, format_date, parse_date, parse_weekday
from tod_cli.core.value_parsing import MINUTES_PER_DAY, format_time, parse_number, parse_time

# Trained models read these names in the schema prompt, so they must not change.
SlotTypeName = Literal[
    "category", "name", "place", "text", "phone", "number", "money", "yesno", "time", "day", "date"
]
SLOT_TYPE_NAMES: tuple[SlotTypeName, ...] = get_args(SlotTypeName)

type SortKey = str | float


class SlotType:
    """The behavior of a free-text slot, which the other types specialize."""

    is_parsed: ClassVar[bool] = False
    """Whether a grammar normalizes its values. Other values are matched against a table."""
    is_ordered: ClassVar[bool] = False
    """Whether entities can be sorted by it."""
    is_numeric: ClassVar[bool] = False
    """Whether its values are quantities, which take a minimum and a maximum."""
    is_calendar_day: ClassVar[bool] = False
    """Whether its values denote a day."""
    is_temporal: ClassVar[bool] = False
    """Whether its values denote a day or a time of day."""
    is_proper_name: ClassVar[bool] = False
    """Whether its values are names, which keep their table's capitalization."""
    example: ClassVar[str] = "a word"
    """A valid literal, for error messages."""
    choices: ClassVar[tuple[str, ...] | None] = None
    """The literals to offer for completion, or None where the schema and tables supply them."""

    def parse(self, text: str, today: date, earliest_minutes: int = 0) -> str | None:
        """Normalize the lower-case `text` to a state literal; return None if it is not one.

        A relative date counts from `today`. A bare hour before `earliest_minutes` is p.m.
        """
        return text or None

    def is_valid(self, literal: str) -> bool:
        """Return whether a belief state may hold `literal` in a slot of this type."""
        return bool(literal)

    def get_sort_key(self, cell: str, today: date) -> SortKey | None:
        """Return the value by which `cell` is compared and sorted, or None if it does not parse."""
        return self.parse(cell.lower(), today)

    def render(self, literal: str, today: date, currency: str = "") -> str:
        """Format `literal` for a response on the day `today`. `currency` precedes an amount."""
        return literal


class ProperNameType(SlotType):
    """The name of an entity or a place."""

    is_proper_name = True


class NumberType(SlotType):
    """A count or a measurement, held as plain digits."""

    is_parsed = True
    is_ordered = True
    is_numeric = True
    example = "4"
    choices: ClassVar[tuple[str, ...] | None] = tuple("123456789")

    def parse(self, text: str, today: date, earliest_minutes: int = 0) -> str | None:
        """Normalize `text` to digits: "twenty" is 20, and "1.2k" is 1200."""
        return parse_number(text)

    def is_valid(self, literal: str) -> bool:
        """Return whether `literal` is a number."""
        return parse_number(literal) is not None

    def get_sort_key(self, cell: str, today: date) -> float | None:
        """Return `cell` as a float."""
        digits = self.parse(cell.lower(), today)
        return float(digits) if digits else None


class MoneyType(NumberType):
    """An amount, held as plain digits with no currency."""

    example = "12.50"
    choices = None

    def parse(self, text: str, today: date, earliest_minutes: int = 0) -> str | None:
        """Normalize `text` as a number, and "free" as 0."""
        return "0" if text == "free" else parse_number(text)

    def render(self, literal: str, today: date, currency: str = "") -> str:
        """Format `literal` with `currency`, thousands separators, and cents if it has any."""
        if not re.fullmatch(r"\d+(\.\d\d?)?", literal):
            return literal
        return currency + f"{float(literal):,.2f}".removesuffix(".00")


class YesNoType(SlotType):
    """A boolean, held as `yes` or `no`."""

    is_parsed = True
    example = "yes or no"
    choices = ("yes", "no")

    def parse(self, text: str, today: date, earliest_minutes: int = 0) -> str | None:
        """Normalize `text` to yes or no. "Free", as in free parking, is yes."""
        if text in ("yes", "y", "true", "free"):
            return "yes"
        return "no" if text in ("no", "n", "false") else None

    def is_valid(self, literal: str) -> bool:
        """Return whether `literal` is yes or no."""
        return literal in self.choices


class TimeType(SlotType):
    """A time of day, held as `HH:MM`."""

    is_parsed = True
    is_ordered = True
    is_temporal = True
    example = "18:30"
    choices = ()

    def parse(self, text: str, today: date, earliest_minutes: int = 0) -> str | None:
        """Normalize `text` to `HH:MM`. A bare hour before `earliest_minutes` is p.m."""
        minutes = parse_time(text, earliest_minutes)
        return None if minutes is None else format_time(minutes)

    def is_valid(self, literal: str) -> bool:
        """Return whether `literal` is a time of day."""
        return parse_time(literal) is not None

    def get_sort_key(self, cell: str, today: date) -> int | None:
        """Return `cell` as minutes since midnight."""
        return parse_time(cell.lower())

    def render(self, literal: str, today: date, currency: str = "") -> str:
        """Format `literal` on the 24-hour clock, so that 24:08 is 00:08."""
        minutes = parse_time(literal.lower())
        return literal if minutes is None else format_time(minutes % MINUTES_PER_DAY)


class WeekdayType(SlotType):
    """A day of the coming week, held as its name."""

    is_parsed = True
    is_calendar_day = True
    is_temporal = True
    example = "monday"
    choices = WEEKDAYS

    def parse(self, text: str, today: date, earliest_minutes: int = 0) -> str | None:
        """Normalize `text` to a weekday, counting "tomorrow" from `today`."""
        return parse_weekday(text, today)

    def is_valid(self, literal: str) -> bool:
        """Return whether `literal` is the name of a weekday."""
        return literal in WEEKDAYS

    def render(self, literal: str, today: date, currency: str = "") -> str:
        """Capitalize `literal`."""
        return literal[:1].upper() + literal[1:]


class DateType(SlotType):
    """A calendar date, held as `YYYY-MM-DD`."""

    is_parsed = True
    is_ordered = True
    is_calendar_day = True
    is_temporal = True
    example = "2027-03-25"

    def parse(self, text: str, today: date, earliest_minutes: int = 0) -> str | None:
        """Normalize `text` to the first date from `today` on that it can denote."""
        day = parse_date(text, today)
        return day.isoformat() if day else None

    def is_valid(self, literal: str) -> bool:
        """Return whether `literal` is an existing date in ISO format."""
        is_iso_format = re.fullmatch(r"\d{4}-\d\d-\d\d", literal) is not None
        return is_iso_format and parse_date(literal, date.min) is not None

    def render(self, literal: str, today: date, currency: str = "") -> str:
        """Format `literal` with its weekday, and with its year if it is far from `today`."""
        day = parse_date(literal.lower(), today)
        return format_date(day, today) if day else literal


SLOT_TYPES: dict[SlotTypeName, SlotType] = {
    "category": SlotType(),
    "name": ProperNameType(),
    "place": ProperNameType(),
    "text": SlotType(),
    "phone": SlotType(),
    "number": NumberType(),
    "money": MoneyType(),
    "yesno": YesNoType(),
    "time": TimeType(),
    "day": WeekdayType(),
    "date": DateType(),
}
