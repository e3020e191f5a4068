"""Candidate surface forms of times, dates and amounts.

A repeated form is sampled more often. The lists overgenerate ("noon" is listed for every time), so
the caller keeps only the forms that parse back to the literal.
"""

from collections.abc import Callable, Mapping
from datetime import date

from tod_cli.core.date_parsing import MONTHS, WEEKDAYS
from tod_cli.core.slot_types import SlotTypeName
from tod_cli.core.value_parsing import NUMBER_WORDS

_ORDINAL_SUFFIXES = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}


def list_time_forms(literal: str) -> list[str]:
    """List the candidate forms of `literal`, a time as `HH:MM`."""
    hour_digits, _, minute_digits = literal.partition(":")
    if not (hour_digits.isdigit() and minute_digits.isdigit()):
        return []
    hour = int(hour_digits)
    clock_hour = hour % 12 or 12
    hour_word = NUMBER_WORDS[clock_hour]
    clock_time = str(clock_hour) if minute_digits == "00" else f"{clock_hour}:{minute_digits}"
    meridiem = "pm" if 12 <= hour < 24 else "am"
    day_period = "morning"
    if meridiem == "pm":
        day_period = "afternoon" if hour < 18 else "evening"
    spoken_forms = [
        f"{clock_hour} o'clock",
        f"half past {clock_hour}",
        f"quarter past {clock_hour}",
        f"quarter to {clock_hour + 1}",
    ]
    forms = [literal] * 3 + [literal.replace(":", ".")]
    forms += [f"{clock_time}{meridiem}"] * 4 + [clock_time]
    forms += [f"{clock_time} {meridiem}"] * 2 + [f"{clock_time.replace(':', '.')}{meridiem}"]
    forms += [f"{clock_time} in the {day_period}", f"{day_period} {clock_time}", f"{clock_time}ish"]
    forms += ["noon", "noon", "midday", "midnight"]
    forms += [f"{hour_word} {meridiem}", hour_word, f"half past {hour_word}"]
    forms += [f"{hour_word} thirty {meridiem}"]
    forms += [f"{hour_word} {suffix}" for suffix in ("thirty", "fifteen", "forty five", "o'clock")]
    forms += spoken_forms
    forms += [f"{form} in the {day_period}" for form in spoken_forms]
    return forms


def list_weekday_forms(literal: str) -> list[str]:
    """List the candidate forms of `literal`, the name of a weekday."""
    forms = [literal] * 4
    forms += [literal[:3], f"this {literal}", f"next {literal}", "day after tomorrow"]
    forms += ["today", "tonight", "tomorrow"] * 5
    return forms


def list_date_forms(literal: str) -> list[str]:
    """List the candidate forms of `literal`, an ISO date."""
    parsed_date = date.fromisoformat(literal)
    day = parsed_date.day
    weekday = WEEKDAYS[parsed_date.weekday()]
    month = MONTHS[parsed_date.month - 1]
    ordinal = f"{day}{_ORDINAL_SUFFIXES.get(day, 'th')}"
    forms = [f"the {ordinal}"] * 2 + [f"{month} {ordinal}"] * 2 + [f"{ordinal} of {month}"]
    forms += [f"{day} {month}", f"{month[:3]} {day}", f"the {ordinal} of {month}", literal]
    forms += [f"{ordinal} of this month", f"the {ordinal} of next month"]
    forms += [f"{weekday} the {ordinal}", weekday, weekday, f"this {weekday}"]
    forms += [f"next {weekday}"] * 2
    forms += [f"{weekday} this week", f"{weekday} next week", "in a week", "in 3 days"]
    forms += ["today", "later today", "tomorrow", "tomorrow", "day after tomorrow"] * 3
    return forms


def list_money_forms(literal: str) -> list[str]:
    """List the candidate forms of `literal`, an amount in digits."""
    amount = float(literal)
    forms = [literal] * 6
    forms += [f"${literal}", f"${amount:,.0f}", f"£{literal}"]
    forms.append(f"{amount / 1000:g}k" if amount >= 1000 else literal)
    forms += [f"{literal} {currency}" for currency in ("dollars", "pounds", "euros", "bucks")]
    return forms


def list_proper_name_forms(literal: str) -> list[str]:
    """List the candidate forms of `literal`, the name of an entity or a place."""
    return [literal, literal, literal.removeprefix("the ")]


SURFACE_FORM_GENERATORS: Mapping[SlotTypeName, Callable[[str], list[str]]] = {
    "time": list_time_forms,
    "day": list_weekday_forms,
    "date": list_date_forms,
    "money": list_money_forms,
    "name": list_proper_name_forms,
    "place": list_proper_name_forms,
}
