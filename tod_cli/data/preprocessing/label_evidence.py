"""The textual evidence that the label repair rules consult."""

from collections.abc import Iterable

from rapidfuzz import fuzz

from tod_cli.core.belief_state import SlotKey
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.schema import Slot
from tod_cli.core.slot_value import SlotValue
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.core.value_parsing import parse_number
from tod_cli.data.preprocessing.gazetteer import (
    NUMBER_PATTERN,
    TIME_PATTERN,
    Gazetteer,
    SchemaReference,
)

type ValueUpdates = dict[SlotKey, SlotValue | None]  # None clears the slot

MIN_FUZZY_MATCH_LENGTH = 6
_MIN_FUZZY_MATCH_SCORE = 85  # out of 100


class DialogueEvidence:
    """The utterances of `dialogue`, and the references that `gazetteer` finds in each.

    Turn `i` follows `responses[i]` and precedes `responses[i + 1]`.
    """

    def __init__(self, dialogue: Dialogue, gazetteer: Gazetteer) -> None:
        self.gazetteer = gazetteer
        self.domains = gazetteer.kb.schema.domains
        self.turns = dialogue.turns
        self.responses = [dialogue.opening or "", *(turn.system or "" for turn in self.turns)]
        self.response_references = [gazetteer.find_references(text) for text in self.responses]
        self.user_references = [gazetteer.find_references(turn.user) for turn in self.turns]

    def is_fleet_turn(self, turn_index: int) -> bool:
        """Return whether the active domain at `turn_index` is a fleet, such as taxis."""
        domain = self.turns[turn_index].domain
        return domain is not None and self.domains[domain].is_fleet

    def has_entity_in_response(self, response_index: int) -> bool:
        """Return whether the response at `response_index` names an entity."""
        return any(map(self.gazetteer.is_entity_name, self.response_references[response_index]))

    def is_stated_by_user(self, turn_index: int, domain: str, slot: Slot, literal: str) -> bool:
        """Return whether the user states `literal` for `slot` of `domain` at `turn_index`."""
        utterance = self.turns[turn_index].user
        references = self.user_references[turn_index]
        match slot.type:
            case "time":
                return literal in self.extract_times(utterance, domain, slot)
            case "number":
                matches = NUMBER_PATTERN.finditer(utterance)
                return any(parse_number(match["number"].lower()) == literal for match in matches)
            case "yesno":
                return any(reference.slot == slot.name for reference in references)
        if has_literal(references, literal):
            return True
        if slot.type == "place":
            first_word = literal.removeprefix("the ").split()[0]
            if has_fuzzy_match(utterance, first_word):
                return True
        if slot.type != "name" and any(literal in str(item.value) for item in references):
            return False  # it is only part of a longer value, such as an entity name
        return has_fuzzy_match(utterance, literal)

    def extract_times(self, text: str, domain: str, slot: Slot) -> list[str]:
        """Return the times in `text`, normalized as literals of `slot` of `domain`."""
        kb = self.gazetteer.kb
        return [
            kb.normalize_literal(domain, slot.name, time) for time in TIME_PATTERN.findall(text)
        ]


def has_literal(references: Iterable[SchemaReference], literal: str) -> bool:
    """Return whether any of `references` has the value `literal`."""
    return any(reference.value == literal for reference in references)


def has_fuzzy_match(text: str, literal: str) -> bool:
    """Return whether `text` contains `literal` up to typos. A short `literal` never matches."""
    pattern = normalize_alphanumeric(literal.removeprefix("the "))
    if len(pattern) < MIN_FUZZY_MATCH_LENGTH:
        return False
    normalized_text = normalize_alphanumeric(text)
    if len(normalized_text) < len(pattern):
        return False
    return fuzz.partial_ratio(pattern, normalized_text) >= _MIN_FUZZY_MATCH_SCORE
