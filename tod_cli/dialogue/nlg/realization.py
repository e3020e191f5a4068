"""Phrases for values, constraints and entities. The schema supplies every noun and phrase."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from itertools import groupby

from tod_cli.core.date_parsing import format_date, parse_date
from tod_cli.core.inflection import join_with_conjunction
from tod_cli.core.schema import Domain, Slot
from tod_cli.core.slot_value import OneOf, SlotValue
from tod_cli.kb.entity_ids import compute_entity_ids
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.reservation import Reservation, get_named_date
from tod_cli.kb.table_io import Row

MAX_DISTINGUISHING_SLOT_COUNT = 3  # the columns that a list gives for entities with one name

_DEFAULT_VALUE_PHRASES = {"name": "called {}", "day": "on {}", "date": "on {}", "time": "at {}"}
_TIME_BOUND_WORDS = {"min": "after", "max": "by"}
_AMOUNT_BOUND_WORDS = {"min": "at least", "max": "at most"}
_SHARED_PREFIXES = {"with": "with ", "that": "that is "}  # by a phrase's first word
_LOWER_CASE_TITLE_WORDS = frozenset(("and", "at", "by", "de", "of", "the"))
_VOWEL_SOUND_PATTERN = re.compile(r"(?!eu|uni|one\b)[aeiou]|8|1[18]\b")


def get_indefinite_article(noun: str) -> str:
    """Return "a" or "an", whichever precedes `noun`."""
    return "an" if _VOWEL_SOUND_PATTERN.match(noun.lower()) else "a"


def get_value_phrase(slot: Slot) -> str:
    """Return the phrase for a value of `slot`, with `{}` for the value."""
    if slot.phrase:
        return slot.phrase
    if slot.type == "number" and slot.units:
        return "for {}" if slot.role == "book" else "with {}"
    if slot.value_type.is_numeric:
        return f"with {get_indefinite_article(slot.label)} {slot.label} of {{}}"
    return _DEFAULT_VALUE_PHRASES.get(slot.type, f"with {slot.label} {{}}")


def get_request_question(slot: Slot) -> str:
    """Return the question that asks for a value of `slot`."""
    if slot.question:
        return slot.question
    if slot.type == "number" and slot.units:
        return f"How many {_get_plural_unit(slot)}?"
    return f"Which {slot.label} would you like?"


class SurfaceRealizer:
    """Builds the phrases of one domain."""

    def __init__(self, kb: KnowledgeBase, domain: Domain, today: date) -> None:
        """Take the spelling of the values of `domain` from `kb`, and count dates from `today`."""
        self._kb = kb
        self._domain = domain
        self._today = today

    def format_cells(self, row: Mapping[str, str]) -> dict[str, str]:
        """Return the placeholder text of each known cell of `row`, by column."""
        slots = {self._domain.key: Slot(self._domain.key)} | self._domain.slots
        return {
            name: self.format_literal(slot, row[name])
            for name, slot in slots.items()
            if row.get(name)
        }

    def format_literal(self, slot: Slot, literal: str) -> str:
        """Return `literal`, a cell or a value of `slot`, as a response spells it."""
        if slot.nouns:
            return self._get_value_noun(slot, literal, 1)
        if slot.type == "yesno":
            answer = self._kb.normalize_literal(self._domain.name, slot.name, literal)
            negation = "not" if slot.adjective else "no"
            phrases = {"yes": slot.label, "no": f"{negation} {slot.label}"}
            return phrases.get(answer, f"{slot.label} ({literal})")
        if slot.type == "category":
            return self._kb.get_display_value(literal)
        if slot.value_type.is_proper_name and self._kb.has_value(literal):
            return self.capitalize_name(self._kb.get_display_value(literal))
        return slot.value_type.render(literal, self._today, slot.currency)

    def capitalize_name(self, name: str) -> str:
        """Return the entity name `name` in title case if its table has it in lower case."""
        has_names = any(slot.value_type.is_proper_name for slot in self._domain.slots.values())
        is_numbered = name.startswith(f"{self._domain.get_noun()} ") and name[-1].isdigit()
        if not (name.islower() and (has_names or is_numbered)):
            return name
        return " ".join(
            word if word in _LOWER_CASE_TITLE_WORDS else word[:1].upper() + word[1:]
            for word in name.split(" ")
        )

    def get_entity_noun(self, values: Mapping[str, SlotValue], count: int) -> str:
        """Return the noun for `count` entities with `values`: `museums`, else `attractions`."""
        for slot in self._domain.informable_slots:
            if slot.nouns and (value := values.get(slot.name)):
                nouns = [self._get_value_noun(slot, literal, count) for literal in value.literals]
                return " or ".join(nouns)
        return self._domain.get_noun(count)

    def format_constraints(self, constraints: Mapping[str, SlotValue], count: int = 1) -> str:
        """Phrase `constraints` on `count` entities: `from Ely on Friday leaving after 18:30`."""
        text = self._join_phrases(self._domain.informable_slots, constraints, is_constraint=True)
        has_adjective = any(self._domain.slots[name].adjective for name in constraints)
        if has_adjective and count != 1:
            return "that are ".join(text.rsplit("that is ", 1))
        return text

    def format_features(
        self, row: Row, constraints: Mapping[str, SlotValue], compared_columns: Collection[str]
    ) -> str:
        """Phrase the searchable cells and `compared_columns` of `row` not in `constraints`."""
        slots = []
        for slot in self._domain.requestable_slots:
            is_feature = slot.role == "search" or slot.name in compared_columns
            value = constraints.get(slot.name)
            is_implied = value is not None and value.single_literal and not slot.bound
            if is_feature and not is_implied and slot.name != self._domain.key:
                slots.append(slot)
        return self._join_phrases(slots, _wrap_cells(row))

    def summarize_entity(self, row: Row, compared_columns: Collection[str]) -> str:
        """Phrase `row`, with its `compared_columns`: `a guesthouse in the north with 4 stars`."""
        noun = self.get_entity_noun(_wrap_cells(row), 1)
        features = self.format_features(row, {}, compared_columns)
        return f"{get_indefinite_article(noun)} {noun} {features}".strip()

    def describe_reservation(self, reservation: Reservation, row: Row) -> str:
        """Phrase `reservation` of `row`: `The Fig for 2 people on Friday 1 January at 19:00`."""
        domain = self._domain
        if domain.is_fleet or not row:
            subject = f"{get_indefinite_article(domain.get_noun())} {domain.get_noun()}"
        else:
            subject = self.capitalize_name(reservation.name)
        day = get_named_date(domain, reservation)
        cells = {**row, **reservation.details}
        for slot in domain.date_slots:
            if slot.type == "day" and cells.get(slot.name):
                weekday_date = parse_date(cells[slot.name].lower(), day) or day
                cells[slot.name] = format_date(weekday_date, day)
        slots = self._select_reservation_slots(reservation, row)
        description = f"{subject} {self._join_phrases(slots, _wrap_cells(cells))}".strip()
        has_date = any(cells.get(slot.name) for slot in domain.date_slots)
        if has_date or (day == self._today and not domain.is_scheduled):
            return description
        return f"{description} on {format_date(day, self._today)}"

    def format_attributes(self, row: Row, slots: Iterable[Slot]) -> str:
        """Label the cells of `row` for `slots`: `Car: red Ford. Contact number: 07700 900123.`."""
        facts = [f"{slot.label}: {self.format_literal(slot, row[slot.name])}" for slot in slots]
        return " ".join(f"{fact[0].upper()}{fact[1:]}." for fact in facts)

    def enumerate_entities(self, rows: Sequence[Row]) -> str:
        """List `rows`, each with its date, its times and what distinguishes equal names."""
        domain = self._domain
        schedule_slots = [
            slot for slot in domain.date_slots if slot.role == "search" and not slot.required
        ]
        schedule_slots += [slot for slot in domain.informable_slots if slot.type == "time"]
        other_slots = [slot for slot in domain.requestable_slots if slot not in schedule_slots]
        items = []
        for ordinal, row in enumerate(rows, start=1):
            same_name_rows = [other for other in rows if other[domain.key] == row[domain.key]]
            differing_slots = [slot for slot in other_slots if _has_variation(same_name_rows, slot)]
            slots = schedule_slots + differing_slots[:MAX_DISTINGUISHING_SLOT_COUNT]
            facts = self._join_phrases(slots, _wrap_cells(row))
            items.append(f"({ordinal}) {self.capitalize_name(row[domain.key])} {facts}".strip())
        return ", ".join(items)

    def _select_reservation_slots(self, reservation: Reservation, row: Row) -> list[Slot]:
        """Return the slots that identify `reservation` of `row`, in schema order."""
        domain = self._domain
        slots = [*domain.booking_slots, *domain.date_slots, *domain.time_slots]
        if not any(slot.type == "name" for slot in domain.informable_slots):
            slots += [slot for slot in domain.slots.values() if slot.required]
        elif row and reservation.entity_id != compute_entity_ids(domain, row)[0]:
            # Another row has the same name.
            slots += [slot for slot in domain.informable_slots if slot.name != domain.key]
        return [slot for slot in domain.slots.values() if slot in slots]

    def _join_phrases(
        self, slots: Iterable[Slot], values: Mapping[str, SlotValue], *, is_constraint: bool = False
    ) -> str:
        """Join the phrases of `slots` that have one of `values`, merging equal first words."""
        phrases = []
        for slot in slots:
            value = values.get(slot.name)
            if value and value.is_constraining and not slot.nouns:
                phrases.append(self._format_phrase(slot, value, is_constraint=is_constraint))
        phrases.sort(key=lambda phrase: phrase.startswith("that is "))
        clauses = []
        for group_key, group in groupby(phrases, key=_get_group_key):
            if prefix := _SHARED_PREFIXES.get(group_key):
                remainders = [phrase.removeprefix(prefix) for phrase in group]
                clauses.append(prefix + join_with_conjunction(remainders))
            else:
                separator = " and " if group_key == "ing" else ", "
                clauses.append(separator.join(group))
        return " ".join(clauses).strip()

    def _format_phrase(self, slot: Slot, value: SlotValue, *, is_constraint: bool) -> str:
        """Phrase `value` of `slot`. With `is_constraint`, a bound is a minimum or a maximum."""
        text = " or ".join(self.format_literal(slot, literal) for literal in value.literals)
        if slot.type == "yesno":
            return f"that is {text}" if slot.adjective else f"with {text}"
        if slot.type == "number" and slot.units:
            unit = slot.units[0] if value.single_literal == "1" else _get_plural_unit(slot)
            text = f"{text} {unit}"
        if slot.bound and is_constraint:
            bound_words = _TIME_BOUND_WORDS if slot.type == "time" else _AMOUNT_BOUND_WORDS
            text = f"{bound_words[slot.bound]} {text}"
        elif slot.bound and slot.type == "time" and slot.phrase:
            text = f"at {text}"
        return get_value_phrase(self._domain.slots[slot.column or slot.name]).replace("{}", text)

    def _get_value_noun(self, slot: Slot, literal: str, count: int) -> str:
        """Return the noun for `count` entities whose `slot` is `literal`."""
        nouns = slot.nouns.get(self._kb.normalize_literal(self._domain.name, slot.name, literal))
        if nouns is None:
            return f"{literal} {self._domain.get_noun(count)}"
        singular, plural = nouns
        return singular if count == 1 else plural


def _wrap_cells(row: Mapping[str, str]) -> dict[str, SlotValue]:
    """Return each known cell of `row` as a value with one literal."""
    return {column: OneOf((cell,)) for column, cell in row.items() if cell}


def _has_variation(rows: Iterable[Row], slot: Slot) -> bool:
    return len({row[slot.name] for row in rows}) > 1


def _get_plural_unit(slot: Slot) -> str:
    return slot.units[1] if len(slot.units) > 1 else slot.units[0]


def _get_group_key(phrase: str) -> str:
    """Return the first word of `phrase`, or "ing" for any participle."""
    first_word = phrase.split()[0]
    return "ing" if first_word.endswith("ing") else first_word
