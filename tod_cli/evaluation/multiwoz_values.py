"""Slot values as the MultiWOZ scorer of Nekvinda and Dušek (2021) normalizes them.

Scores are comparable only under identical rules, so the scorer's quirks are reproduced too.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

from tod_cli.data.formats.multiwoz import SLOT_ALIASES
from tod_cli.data.predictions_io import NestedState


def _build_alias_map(variants_by_value: Mapping[str, str]) -> dict[str, str]:
    """Map each variant to its value. `variants_by_value` separates variants with `|`."""
    aliases: dict[str, str] = {}
    for value, variants in variants_by_value.items():
        aliases |= dict.fromkeys(variants.split("|"), value)
    return aliases


_NAME_ALIASES = _build_alias_map(
    {
        "a and b guesthouse": "a and b guest house",
        "acorn guest house": "acorn house|acorn guesthouse",
        "arbury lodge guesthouse": "arbury guesthouse|arbury guesthouse and lodge",
        "bridge guest house": "bridge house",
        "broughton house gallery": "broughton gallery",
        "cafe jello gallery": "cafe jello museum",
        "caffe uno": "cafe uno|caffee uno",
        "cambridge university botanic gardens": (
            "cambridge botanic gardens|the botanical gardens at cambridge university"
        ),
        "christ's college": "christ college|christs",
        "city center north b and b": "city center b and b",
        "cityroomz": "cityrooms",
        "express by holiday inn cambridge": "holiday inn exlpress, cambridge",
        "hotel du vin and bistro": "hotel du vin bistro",
        "huntingdon marriott hotel": "huntingdon hotel",
        "junction theatre": "the junction",
        "limehouse": "lime house",
        "nandos": "nando's",
        "nandos city centre": "nandos in the city centre",
        "parkside swimming pool": "parkside pools",
        "restaurant one seven": "restaurant 17|restaurant 1 7",
        "restaurant two two": (
            "restaurant 2 2|restaurant 2 two|restaurant two 2|restaurant called two two"
        ),
        "rosas bed and breakfast": "rosa's",
        "scudamores punting co": "scudamores punt co",
        "the river bar steakhouse and grill": "the river bar and grill",
        "trinity college": "trinity street college",
        "university arms hotel": "university hotel",
        "whale of a time": "whale of time",
        "whipple museum of the history of science": "history of science museum",
    }
)
_FOOD_ALIASES = _build_alias_map(
    {
        "asian": "asian or oriental",
        "australian": "australasian",
        "british": "bristish|brutish|english",
        "european": "europeon",
        "gastropub": "gastropod",
        "italian": "intalian|italain",
        "mediterranean": "eriterean",
        "north american": "americas|modern american",
        "portuguese": "brazilian|portugese",
        "seafood": "sea food",
    }
)
_TYPE_ALIASES = {
    "guest house": "guesthouse",
    "mutliple sports": "multiple sports",
    "night club": "nightclub",
    "swimming pool": "swimmingpool",
}
_TIME_ALIASES = _build_alias_map(
    {
        "06:45": "six fourty five",
        "07:00": "seven o'clock tomorrow evening",
        "08:00": "morning",
        "08:30": "eight thirty",
        "12:00": "around lunch time|lunch|mid-day|noon",
        "13:00": "afternoon",
        "13:30": "one thirty p.m.",
        "15:45": "three forty five p.m",
    }
)
_TIME_PREFIX_ALIASES = {"one o'clock p.m": "13:00", "ten o'clock a.m": "10:00"}
_TIME_PREPOSITION = re.compile(r"^(by.?)?(after\s*)?(afer\s*)?")
_AFTERNOON_TIME = re.compile(r"(?:(\d+)|\s*(\d+)\s*(:[^:]*))")
_CLOCK_TIME = re.compile(r"([0-9]{2}):([0-9]{2,4})")


def normalize_state(state: NestedState) -> NestedState:
    """Return `state` with normalized slot names and values, in the same order."""
    normalized: dict[str, dict[str, str]] = {}
    for domain, slots in state.items():
        normalized[domain] = {}
        for slot, value in slots.items():
            slot_name = slot.lower().replace(" ", "")
            slot_name = SLOT_ALIASES.get(slot_name, slot_name)
            normalized[domain][slot_name] = normalize_value(slot_name, value)
    return normalized


@lru_cache(maxsize=16384)
def normalize_value(slot: str, value: str) -> str:
    """Return the scorer's spelling of `value` for `slot`. This is not idempotent."""
    match slot:
        case "name" | "departure" | "destination":
            return _normalize_name(value)
        case "arrive" | "leave" | "time":
            return _normalize_time(value.strip().lower())
        case "food":
            food = value.strip().lower()
            return _FOOD_ALIASES.get(food, food)
        case "type":
            return _TYPE_ALIASES.get(value, value)
        case "internet" | "parking" if value == "free":
            return "yes"
    return value


@lru_cache(maxsize=4096)
def parse_minutes(time: str) -> int:
    """Return the minutes since midnight of `time`, or 0 if it does not start with `HH:MM`."""
    clock_time = _CLOCK_TIME.match(time)
    return int(clock_time[1]) * 60 + int(clock_time[2]) if clock_time else 0


def _normalize_name(value: str) -> str:
    name = re.sub(" & |&", " and ", value.strip().lower())
    name = name.replace(" '", "'").replace("bed and breakfast", "b and b")
    return _NAME_ALIASES.get(name, name)


def _normalize_time(time: str) -> str:
    if time in _TIME_ALIASES:
        return _TIME_ALIASES[time]
    for prefix, clock_time in _TIME_PREFIX_ALIASES.items():
        if time.startswith(prefix):
            return clock_time
    time = _TIME_PREPOSITION.sub("", time, count=1)
    if time.endswith(("am", "a.m.")):
        time = time.removesuffix("am").removesuffix("a.m.").strip()
    if time.endswith(("pm", "p.m.")):
        time = time.removesuffix("pm").removesuffix("p.m.").strip()
        if afternoon := _AFTERNOON_TIME.fullmatch(time):
            hour = int(afternoon[1] or afternoon[2])
            return f"{hour + 12}{afternoon[3] or ':00'}"
    return _format_clock_time(time) if time else "00:00"


def _format_clock_time(time: str) -> str:
    if time.endswith((".", ",", "?")):
        time = time[:-1]
    if time.isdigit():
        return f"{time[:2]}:{time[2:]}" if len(time) == 4 else f"{time.zfill(2)}:00"
    if ":" in time:
        time = time.replace(" ", "")
    return f"0{time}" if len(time) == 4 and time[1] == ":" else time
