"""The equivalence of slot values and of belief states, as JGA defines it."""

import re
from collections.abc import Mapping
from functools import lru_cache

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.core.slot_value import DONT_CARE, OneOf, SlotValue

type ComparisonKey = str | float

_CACHE_SIZE = 65536
_SYNONYMS = {"true": "yes", "false": "no", "donotcare": DONT_CARE.serialize()}
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?", re.ASCII)
_BEFORE_SINGLE_DIGIT_HOUR = re.compile(r"^(?=\d:\d\d)")

# MultiWOZ spells these values in two ways.
MULTIWOZ_SPELLINGS = {
    "center": "centre",
    "free": "yes",
    "portugese": "portuguese",
    "archaelogy": "archaeology",
    "city centre north b and b": "city centre north bed and breakfast",
    "restaurant 17": "restaurant one seven",
    "restaurant 2 two": "restaurant two two",
    "gallery at 12 a high street": "gallery at twelve a high street",
}


class ValueMatcher:
    """Compare serialized slot values. `spellings` maps a variant to its canonical spelling."""

    def __init__(self, spellings: Mapping[str, str] | None = None) -> None:
        self._spellings = spellings or {}
        variants = "|".join(map(re.escape, self._spellings))
        self._variant_pattern = re.compile(rf"\b({variants or '(?!)'})\b")
        self._synonyms = dict(_SYNONYMS)
        for variant, canonical_spelling in self._spellings.items():
            self._synonyms[_strip_separators(variant)] = _strip_separators(canonical_spelling)
        self.normalize = lru_cache(maxsize=_CACHE_SIZE)(self._compute_comparison_key)
        self._get_alternatives = lru_cache(maxsize=_CACHE_SIZE)(self._normalize_alternatives)

    def is_match(self, predicted_value: str, gold_value: str) -> bool:
        """Return whether every alternative of `predicted_value` is one of `gold_value`."""
        return self._get_alternatives(predicted_value) <= self._get_alternatives(gold_value)

    def has_overlap(self, first_value: str | None, second_value: str | None) -> bool:
        """Return whether `first_value` and `second_value` share an alternative or are both None."""
        if first_value is None or second_value is None:
            return first_value == second_value
        return bool(self._get_alternatives(first_value) & self._get_alternatives(second_value))

    def find_mismatched_slots(self, predicted_state: State, gold_state: State) -> list[SlotKey]:
        """Return the slots on which `predicted_state` does not match `gold_state`."""
        return [
            edit.key
            for edit in predicted_state.compute_edits(gold_state)
            if not (edit.old and edit.new and self.is_match(edit.old, edit.new))
        ]

    def _normalize_alternatives(self, text: str) -> frozenset[ComparisonKey]:
        value = SlotValue.parse(text)
        if isinstance(value, OneOf):
            return frozenset(map(self.normalize, value.literals))
        return frozenset([value.serialize()])  # other constraints have no alternatives

    def _compute_comparison_key(self, literal: str) -> ComparisonKey:
        words = literal.lower().replace("&", " and ").split()
        text = " ".join(words).removeprefix("the ")
        if _NUMBER.fullmatch(text):
            return float(text)
        text = self._variant_pattern.sub(lambda match: self._spellings[match[0]], text)
        text = _BEFORE_SINGLE_DIGIT_HOUR.sub("0", text)
        text = _strip_separators(text)
        return self._synonyms.get(text, text)


def _strip_separators(text: str) -> str:
    return "".join(filter(str.isalnum, text))
