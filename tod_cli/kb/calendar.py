"""The date that relative values, such as a cell with no year, count from."""

import threading
from datetime import date

from tod_cli.core.date_parsing import parse_date
from tod_cli.core.schema import Slot

# These differ in year, month and weekday. The first starts a leap year, so 29 February is valid.
REFERENCE_DATE = date(2000, 1, 1)
_OTHER_REFERENCE_DATE = date(2001, 7, 4)


class Calendar(threading.local):
    """The date of the conversation that the current thread serves; None until it is set."""

    today: date | None = None


def is_relative_date(slot: Slot, text: str) -> bool:
    """Return whether the value of `text` in `slot` depends on the current date."""
    value_type = slot.value_type
    if not value_type.is_calendar_day or parse_date(text.lower(), REFERENCE_DATE) is None:
        return False
    literal = value_type.parse(text.lower(), REFERENCE_DATE)
    return literal is None or literal != value_type.parse(text.lower(), _OTHER_REFERENCE_DATE)
