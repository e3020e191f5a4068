"""Delexicalization of a corpus response, using only its text, the belief state and the tables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.schema import Domain, Slot
from tod_cli.core.templates import find_placeholders, split_sentences
from tod_cli.core.value_parsing import parse_number, parse_time
from tod_cli.data.preprocessing.gazetteer import (
    NUMBER_PATTERN,
    TIME_PATTERN,
    Gazetteer,
    Mention,
    SchemaReference,
)
from tod_cli.kb.table_io import Row

_BOOKING_REFERENCE_PATTERN = re.compile(
    r"\b(?:(?=[A-Z\d]*[A-Z])[A-Z\d]{8}|(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{8})\b"
)
_PHONE_PATTERN = re.compile(r"\(?\b\d(?:[ ()-]{0,2}\d){8,11}\b")
_STREET_NUMBER_PATTERN = re.compile(r"\d+[a-z]?(?:-\d+)?,? $")
_BOOKING_FAILURE_PATTERN = re.compile(
    r"unable|unsuccessful|not (available|successful|able)|n't (available|able)"
    r"|could ?n[o']t|unavailable|failed|fully booked|no (\w+ )?availab",
    re.IGNORECASE,
)
# After these words "one" is a count, and elsewhere a pronoun.
_COUNT_CUE_PATTERN = re.compile(r"\b(is|have|found|only|just|there's|see|shows?) $", re.IGNORECASE)
_MAX_COUNT_DIGITS = 4
_MAX_COUNT_WORD_LENGTH = 9
_SLOT_CUE_WINDOW = 3  # words before a number


@dataclass(frozen=True, slots=True, order=True)
class Span:
    """The characters from `start` to `end`, which `placeholder` replaces."""

    start: int
    end: int
    placeholder: str


def add_response_templates(dialogue: Dialogue, gazetteer: Gazetteer) -> Dialogue:
    """Give each response of `dialogue` a template and any booking status, using `gazetteer`."""
    turns = []
    previous_state = State()
    for turn in dialogue.turns:
        state = previous_state if turn.state is None else turn.state
        if turn.system and turn.template is None:
            domain = gazetteer.kb.schema.domains.get(turn.domain or "")
            template = delexicalize_response(turn.system, domain, state, gazetteer)
            status = _infer_booking_status(template, domain, previous_state, state)
            extra = {"booking": {"status": status}, **turn.extra} if status else turn.extra
            turn = replace(turn, template=template, extra=extra)
        turns.append(turn)
        previous_state = state
    return replace(dialogue, turns=tuple(turns))


def delexicalize_response(
    response: str, domain: Domain | None, state: State, gazetteer: Gazetteer
) -> str:
    """Return `response` with a placeholder for each span that `find_spans` finds in it."""
    text = response.replace("[", "(").replace("]", ")")
    for span in reversed(find_spans(text, domain, state, gazetteer)):
        text = f"{text[: span.start]}[{span.placeholder}]{text[span.end :]}"
    return " ".join(text.split())


def find_spans(text: str, domain: Domain | None, state: State, gazetteer: Gazetteer) -> list[Span]:
    """Return the disjoint value spans of `text`, in order, for a turn in `domain` and `state`."""
    if domain is None:
        return []
    spans: list[Span] = []
    for candidate in _SpanFinder(text, domain, state, gazetteer).iter_candidates():
        if all(candidate.end <= span.start or span.end <= candidate.start for span in spans):
            spans.append(candidate)
    return sorted(spans)


class _SpanFinder:
    """The rules that propose value spans in the response `text`."""

    def __init__(self, text: str, domain: Domain, state: State, gazetteer: Gazetteer) -> None:
        self._text = text
        self._domain = domain
        self._gazetteer = gazetteer
        self._mentions = gazetteer.find_mentions(text)
        self._state_literals = {
            slot_name: value.single_literal
            for slot_name, value in state.get_domain_values(domain.name).items()
        }

    def iter_candidates(self) -> Iterator[Span]:
        """Return an iterator over spans that may overlap, from the most reliable rule down."""
        return chain(
            self._find_booking_references(),
            self._find_phone_numbers(),
            self._find_times(),
            filter(None, map(self._classify_mention, self._mentions)),
            filter(None, map(self._classify_number, NUMBER_PATTERN.finditer(self._text))),
        )

    def _find_booking_references(self) -> Iterator[Span]:
        for match in _BOOKING_REFERENCE_PATTERN.finditer(self._text):
            if not any(mention.start <= match.start() < mention.end for mention in self._mentions):
                yield Span(*match.span(), "reference")

    def _find_phone_numbers(self) -> Iterator[Span]:
        for match in _PHONE_PATTERN.finditer(self._text):
            for slot in self._domain.requestable_slots:
                if slot.type == "phone":
                    yield Span(*match.span(), slot.name)

    def _find_times(self) -> Iterator[Span]:
        """Assign a time to the mentioned entity's slot that has it, else to the last slot cue."""
        time_slots = [slot.name for slot in self._domain.slots.values() if slot.type == "time"]
        if not time_slots:
            return
        entities = self._find_mentioned_entities()
        for match in TIME_PATTERN.finditer(self._text):
            minutes = parse_time(match[0].lower())
            candidate_slots = [name for name in time_slots if _has_time(entities, name, minutes)]
            if not candidate_slots:
                candidate_slots = self._find_slot_cues(time_slots, match.start())
            yield Span(*match.span(), candidate_slots[-1] if candidate_slots else time_slots[0])

    def _find_mentioned_entities(self) -> list[Row]:
        entity_names = {
            str(reference.value)
            for reference in self._gazetteer.find_references(self._text)
            if reference.domain == self._domain.name and self._gazetteer.is_entity_name(reference)
        }
        entities = []
        for name in entity_names:
            entities += self._gazetteer.find_entities(self._domain.name, name)
        return entities

    def _find_slot_cues(self, slot_names: list[str], end: int) -> list[str]:
        """Return those of `slot_names` that the text mentions before the offset `end`, in order."""
        cued_slots = []
        for mention in self._mentions:
            if mention.end > end:
                break
            for reference in mention.references:
                if reference.domain == self._domain.name and reference.slot in slot_names:
                    cued_slots.append(reference.slot)
        return cued_slots

    def _classify_mention(self, mention: Mention) -> Span | None:
        """Return the span of `mention` with its slot, or None if it is not a value."""
        references = [reference for reference in mention.references if reference.value]
        if not references:
            return None
        literal = references[0].value
        slots = self._list_candidate_slots(references)
        # "Hotel" is a value of the slot `type` only if the state has that slot.
        if literal == self._domain.name and not (slots and slots[0].name in self._state_literals):
            return None
        if not slots:
            return self._classify_cross_domain_mention(mention, references)
        prefix = self._text[: mention.start]

        def rank_slot(slot: Slot) -> tuple[bool, bool, bool]:
            is_in_state = self._state_literals.get(slot.name) == literal
            return slot.type == "name", is_in_state, _ends_with_slot_phrase(prefix, slot)

        best_slot = max(slots, key=rank_slot)
        start = mention.start
        if best_slot.type == "text" and (street_number := _STREET_NUMBER_PATTERN.search(prefix)):
            start = street_number.start()
        return Span(start, mention.end, best_slot.name)

    def _list_candidate_slots(self, references: list[SchemaReference]) -> list[Slot]:
        """Return the active domain's slots for `references`. Any entity can be a fleet's place."""
        domain = self._domain
        slots = [
            domain.slots[str(reference.slot)]
            for reference in references
            if reference.domain == domain.name
        ]
        if not slots and domain.is_fleet and any(map(self._gazetteer.is_entity_name, references)):
            return [slot for slot in domain.state_slots if slot.type == "place"]
        return slots

    def _classify_cross_domain_mention(
        self, mention: Mention, references: list[SchemaReference]
    ) -> Span | None:
        """Return the span of `mention` if it is a name or free text of another domain."""
        for reference in references:
            slot = self._gazetteer.kb.schema.domains[reference.domain].slots[str(reference.slot)]
            if slot.type in ("name", "text"):
                return Span(mention.start, mention.end, slot.name)
        return None

    def _classify_number(self, match: re.Match[str]) -> Span | None:
        """Return the span of the number in `match` as a slot value or as the match count."""
        number = match["number"].lower()
        unit = (match["unit"] or "").lower()
        prefix = self._text[: match.start()]
        for slot in self._domain.slots.values():
            if unit in slot.units:
                # A cell of a non-numeric slot includes its unit, as in "50 minutes".
                end = match.end("number") if slot.type == "number" else match.end()
                return Span(match.start(), end, slot.name)
        for slot in self._domain.requestable_slots:
            if slot.type == "money" and "." in number:
                return Span(*match.span("number"), slot.name)
        for slot in self._domain.state_slots:
            if slot.type == "number" and self._has_number_cue(slot, number, prefix):
                return Span(*match.span("number"), slot.name)
        return Span(*match.span("number"), "choice") if _is_match_count(number, prefix) else None

    def _has_number_cue(self, slot: Slot, number: str, prefix: str) -> bool:
        """Return whether the text `prefix` introduces `number` as a value of `slot`."""
        preceding_words = prefix.lower().split()[-_SLOT_CUE_WINDOW:]
        if any(word in preceding_words for word in slot.words):
            return True
        if slot.role != "book" or preceding_words[-1:] not in (["for"], ["of"]):
            return False
        return self._state_literals.get(slot.name) == parse_number(number)


def _has_time(entities: list[Row], slot_name: str, minutes: int | None) -> bool:
    return any(slot_name in row and parse_time(row[slot_name]) == minutes for row in entities)


def _ends_with_slot_phrase(prefix: str, slot: Slot) -> bool:
    return bool(slot.phrase) and prefix.lower().endswith(slot.phrase.partition("{}")[0])


def _is_match_count(number: str, prefix: str) -> bool:
    if number == "one":
        return bool(_COUNT_CUE_PATTERN.search(prefix))
    max_length = _MAX_COUNT_DIGITS if number.isdigit() else _MAX_COUNT_WORD_LENGTH
    return number.isalnum() and len(number) <= max_length


def _infer_booking_status(
    template: str, domain: Domain | None, previous_state: State, state: State
) -> str | None:
    """Return `booked` or `failed` if `template` reports that outcome, else None."""
    if domain is None or not domain.booking:
        return None
    placeholders = find_placeholders(template)
    if "reference" in placeholders:
        return "booked"
    if domain.is_fleet and any(slot.name in placeholders for slot in domain.requestable_slots):
        return "booked"
    values = state.get_domain_values(domain.name)
    if any(values.keys().isdisjoint(slot_names) for slot_names in domain.booking_requirements):
        return None
    if values == previous_state.get_domain_values(domain.name):
        return None
    statements = (sentence for sentence in split_sentences(template) if not sentence.endswith("?"))
    return "failed" if any(map(_BOOKING_FAILURE_PATTERN.search, statements)) else None
