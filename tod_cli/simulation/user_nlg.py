"""Template-based natural language generation for the user simulator."""

import random
import re
from collections.abc import Mapping, Sequence
from datetime import date

from tod_cli.core.date_parsing import WEEKDAYS
from tod_cli.core.schema import Domain, Slot
from tod_cli.core.slot_value import OneOf, SlotValue
from tod_cli.core.value_parsing import NUMBER_WORDS
from tod_cli.dialogue.nlg.realization import get_indefinite_article, get_value_phrase
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.simulation.surface_forms import SURFACE_FORM_GENERATORS
from tod_cli.simulation.templates import load_user_templates, sample_template_text

type SlotValues = Mapping[str, SlotValue]  # by slot name, within one domain

_DISTRACTOR_LITERALS: Mapping[str, Sequence[str]] = {
    "number": tuple("123456789"),
    "day": WEEKDAYS,
    "time": [f"{hour}:00" for hour in range(10, 22)],
}
_SUPERLATIVE_KEYS = {"money": "price", "time": "temporal", "date": "temporal"}
_SMALL_PARTY_KEYS = {"1": "value.party_of_one", "2": "value.party_of_two"}


class UserNlg:
    """Realizes slots and values as user text. Relative dates count from `today`."""

    def __init__(self, kb: KnowledgeBase, rng: random.Random, today: date) -> None:
        self._kb = kb
        self._rng = rng
        self.today = today

    def fill_template(self, key: str, /, **placeholders: str) -> str:
        """Sample a template of `key` and fill in `placeholders`."""
        return sample_template_text(self._rng, key, **placeholders)

    def sample_idiom(self, slot: Slot, meaning: str) -> str | None:
        """Sample a phrase for `meaning` that is specific to `slot`, or return None if it has none.

        `meaning` is a literal, "dontcare", "coreference" or "delete".
        """
        for slot_term in (slot.name, *slot.words, slot.type):
            key = f"idiom.{slot_term} {meaning}"
            if key in load_user_templates():
                return self.fill_template(key)
        return None

    def sample_noun(self, domain: Domain) -> str:
        """Sample a singular noun for an entity of `domain`."""
        nouns = [
            word
            for word in domain.words
            if not word.endswith("s") and not word.startswith(("places", "things"))
        ]
        primary_noun = re.sub(r"[_\d]+", " ", domain.name).strip().lower()
        noun_slot = next((slot for slot in domain.informable_slots if slot.nouns), None)
        if noun_slot:
            # A noun that is also a slot value, such as "guest house", would change the label.
            matcher = self._kb.get_matcher(domain.name, noun_slot)
            nouns = [noun for noun in nouns if not matcher.match(noun)]
        elif domain.words and primary_noun not in domain.words[::2]:
            primary_noun = domain.get_noun()
        return self._rng.choice([primary_noun, primary_noun, *nouns])

    def sample_slot_name(self, slot: Slot) -> str:
        """Sample a term that a user may call `slot`."""
        terms = [word for word in slot.words if slot.type != "time" or " " in word]
        return self._rng.choice([slot.label, *terms])

    def sample_value_form(self, domain: Domain, slot: Slot, literal: str) -> str:
        """Sample a surface form that normalizes to `literal` in `slot` of `domain`."""
        rng = self._rng
        if slot.type == "number":
            is_spelled_out = literal.isdigit() and int(literal) <= 20 and rng.random() < 0.35
            return NUMBER_WORDS[int(literal)] if is_spelled_out else literal
        if slot.type not in SURFACE_FORM_GENERATORS:
            synonyms = [*slot.synonyms.get(literal, ()), *slot.nouns.get(literal, ())]
            return rng.choice(synonyms) if synonyms and rng.random() < 0.35 else literal
        valid_forms = [
            form
            for form in SURFACE_FORM_GENERATORS[slot.type](literal)
            if self._kb.normalize_literal(domain.name, slot.name, form, self.today) == literal
        ]
        return rng.choice(valid_forms or [literal])

    def realize_value(self, domain: Domain, slot: Slot, value: SlotValue) -> str:
        """Realize the literals of `value` without naming `slot`: "north or east"."""
        forms = [self.sample_value_form(domain, slot, literal) for literal in value.literals]
        return " or ".join(forms)

    def realize_dontcare(self, slots: Sequence[Slot]) -> str:
        """Realize that any value of `slots` is acceptable."""
        idiom = None
        if len(slots) == 1 and self._rng.random() < 0.45:
            idiom = self.sample_idiom(slots[0], "dontcare")
        if idiom:
            return idiom
        return self.fill_template("dontcare", slot=" or ".join(map(self.sample_slot_name, slots)))

    def realize_noun_phrase(self, domain: Domain, constraints: SlotValues) -> str:
        """Realize `constraints` around a noun of `domain`: "cheap italian place in the north"."""
        rng = self._rng
        are_categories = all(domain.slots[name].type == "category" for name in constraints)
        if are_categories and len(constraints) > 1 and rng.random() < 0.2:
            return self._realize_keywords(domain, constraints)
        head_noun = self.sample_noun(domain)
        implied_noun = ""  # such as "food", from the slot phrase "serving {} food"
        premodifiers = []
        postmodifier_values = {}
        for name, value in constraints.items():
            slot = domain.slots[name]
            if slot.nouns:
                head_noun = self.realize_value(domain, slot, value)
            elif premodifier := self._sample_premodifier(domain, slot, value):
                premodifiers.append(premodifier)
                if slot.type == "category":
                    implied_noun = slot.phrase.partition("{}")[2].strip()
            else:
                postmodifier_values[name] = value
        if rng.random() < 0.25 and self._is_domain_implied(domain, constraints):
            generic_noun = "" if domain.is_timetable else "place"
            head_noun = rng.choice(("", generic_noun, implied_noun))
        postmodifiers = self.realize_phrases(domain, postmodifier_values)
        return " ".join([*premodifiers, head_noun, postmodifiers]).strip()

    def realize_phrases(
        self, domain: Domain, values: SlotValues, *, is_elliptical: bool = False
    ) -> str:
        """Realize `values` as joined phrases: "for 2 people on friday".

        With `is_elliptical`, omit the words that the system's question supplies: "2, friday".
        """
        rng = self._rng
        slots = [domain.slots[name] for name in values]
        if not is_elliptical and rng.random() < 0.4:
            rng.shuffle(slots)
        phrases = [
            self._realize_phrase(domain, slot, values[slot.name], is_elliptical=is_elliptical)
            for slot in slots
        ]
        if is_elliptical:
            separator = rng.choice((", ", " and "))
        else:
            for index, slot in enumerate(slots):
                if rng.random() < 0.035:
                    phrases[index] = self._add_self_correction(domain, slot, phrases[index])
            separator = rng.choice((" ", " ", " ", ", ", ", ", " and "))
        text = separator.join(phrases)
        if rng.random() < 0.25:
            text = re.sub(r"^from (?=[\w ]+ to )", "", text)
        return text

    def realize_statements(self, domain: Domain, values: SlotValues) -> str:
        """Realize `values` as full sentences: "I am leaving from ely. It is for 2 people"."""
        sentences = []
        for name, value in values.items():
            slot = domain.slots[name]
            sentence = self.fill_template(
                _get_statement_key(slot),
                phrase=self._realize_phrase(domain, slot, value),
                slot=self.sample_slot_name(slot),
                value=self.realize_value(domain, slot, value),
                noun=self.sample_noun(domain),
            )
            sentences.append(sentence)
        return self._rng.choice((". ", " and ", ", ")).join(sentences)

    def realize_superlative(self, slot: Slot, noun: str, *, is_descending: bool) -> str:
        """Realize the first `noun` in the order of `slot`: "the cheapest hotel"."""
        direction = "descending" if is_descending else "ascending"
        key = _SUPERLATIVE_KEYS.get(slot.type, "count" if slot.units else "measure")
        slot_term = slot.units[-1] if key == "count" else self.sample_slot_name(slot)
        return self.fill_template(f"{direction}.{key}", slot=slot_term, noun=noun)

    def _realize_keywords(self, domain: Domain, constraints: SlotValues) -> str:
        """Realize `constraints` as a keyword query: "italian, cheap, restaurant"."""
        keywords = [
            self.realize_value(domain, domain.slots[name], value)
            for name, value in constraints.items()
        ]
        if not any(domain.slots[name].nouns for name in constraints):
            keywords.append(self.sample_noun(domain))
        separator = self._rng.choice((" ", ", "))
        return separator.join(self._rng.sample(keywords, len(keywords)))

    def _sample_premodifier(self, domain: Domain, slot: Slot, value: SlotValue) -> str | None:
        """Realize `value` as a modifier before the noun, or return None to put it after."""
        rng = self._rng
        if slot.type == "category" and not slot.phrase.endswith("{}") and rng.random() < 0.85:
            return self.realize_value(domain, slot, value)
        if slot.adjective and value.single_literal == "yes" and rng.random() < 0.6:
            return self.sample_slot_name(slot)
        if slot.type == "number" and slot.units and not slot.column and rng.random() < 0.6:
            return self.realize_value(domain, slot, value) + rng.choice(" -") + slot.units[0]
        return None

    def _is_domain_implied(self, domain: Domain, constraints: SlotValues) -> bool:
        """Return whether `constraints` identify `domain` with no noun, as "cheap italian" does."""
        other_slot_names: set[str] = set()
        for other_domain in self._kb.schema.domains.values():
            if other_domain is not domain:
                other_slot_names.update(slot.name for slot in other_domain.informable_slots)
        slots = [domain.slots[name] for name in constraints]
        if any(slot.nouns for slot in slots):
            return False
        unique_slots = [slot for slot in slots if slot.name not in other_slot_names]
        return any(slot.type in ("category", "place") for slot in unique_slots)

    def _add_self_correction(self, domain: Domain, slot: Slot, phrase: str) -> str:
        """Precede `phrase` with a retracted value of `slot`: "for 3, no wait, for 2"."""
        literals = _DISTRACTOR_LITERALS.get(slot.type, ())
        if slot.type == "category":
            literals = self._kb.get_matcher(domain.name, slot).values
        if not literals:
            return phrase
        retracted_phrase = self._realize_phrase(domain, slot, OneOf((self._rng.choice(literals),)))
        return self.fill_template("self_correction", old_value=retracted_phrase, new_value=phrase)

    def _realize_phrase(
        self, domain: Domain, slot: Slot, value: SlotValue, *, is_elliptical: bool = False
    ) -> str:
        value_text = self.realize_value(domain, slot, value)
        literal = value.single_literal or ""
        prefers_idiom = not is_elliptical and self._rng.random() < 0.15
        if prefers_idiom and (idiom := self.sample_idiom(slot, literal)):
            return idiom
        if slot.type == "yesno":
            key = f"value.adjective_{literal}" if slot.adjective else f"value.{literal}"
            return self.fill_template(key, slot=self.sample_slot_name(slot))
        if slot.column:
            return self._realize_bound(slot, domain.slots[slot.column], value_text)
        if is_elliptical or slot.nouns or slot.type == "name":
            return value_text
        if slot.type == "time":
            return self.fill_template(_get_time_key(domain, slot), value=value_text)
        return (
            self._sample_type_phrase(domain, slot, value_text)
            or self._sample_booking_phrase(domain, slot, literal, value_text)
            or self._realize_schema_phrase(slot, literal, value_text)
        )

    def _realize_bound(self, slot: Slot, bounded_slot: Slot, value_text: str) -> str:
        """Realize the minimum or maximum that `slot` puts on `bounded_slot`."""
        if bounded_slot.units:
            key = f"value.{slot.bound}_count"
            return self.fill_template(key, value=value_text, slot=bounded_slot.units[-1])
        key = f"value.{slot.bound}_{slot.type}"
        return self.fill_template(key, value=value_text, slot=self.sample_slot_name(bounded_slot))

    def _sample_type_phrase(self, domain: Domain, slot: Slot, value_text: str) -> str | None:
        """Sample a phrase for a category or a day, or return None to use the schema's phrase."""
        rng = self._rng
        if slot.type == "category":
            if rng.random() < 0.4:
                return value_text
            if rng.random() < 0.2:
                return f"{value_text} {self.sample_slot_name(slot).split(' of ')[-1]}"
        is_only_day = slot.value_type.is_calendar_day and has_unique_type(slot, domain.state_slots)
        if is_only_day and rng.random() < 0.7:
            if value_text.startswith(("to", "this", "next")):  # "tomorrow" takes no preposition
                return value_text
            return self.fill_template("value.day", value=value_text)
        return None

    def _sample_booking_phrase(
        self, domain: Domain, slot: Slot, literal: str, value_text: str
    ) -> str | None:
        """Sample a phrase for a party size or a stay, or return None to use the schema's phrase."""
        rng = self._rng
        if domain.booking is None:
            return None
        if slot.name == domain.booking.party and rng.random() < 0.45:
            key = "value.party"
            if rng.random() < 0.4:
                key = _SMALL_PARTY_KEYS.get(literal, key)
            return self.fill_template(key, value=value_text)
        if slot.name == domain.booking.nights and literal == "7" and rng.random() < 0.6:
            return self.fill_template("value.week")
        return None

    def _realize_schema_phrase(self, slot: Slot, literal: str, value_text: str) -> str:
        """Realize `value_text` with the units and the phrase that the schema gives `slot`."""
        if slot.units:
            plural_units = [*slot.units[1:2] * 4, *slot.units[2:]] or slot.units
            unit = slot.units[0] if literal == "1" else self._rng.choice(plural_units)
            value_text = f"{value_text} {unit}"
            if self._rng.random() < 0.4:
                return value_text
        return get_value_phrase(slot).replace("{}", value_text)


def add_indefinite_article(noun_phrase: str) -> str:
    """Prefix `noun_phrase` with "a" or "an", unless it starts like "somewhere to eat"."""
    if noun_phrase.startswith("some"):
        return noun_phrase
    return f"{get_indefinite_article(noun_phrase)} {noun_phrase}"


def has_unique_type(slot: Slot, slots: Sequence[Slot]) -> bool:
    """Return whether `slot` is the only one of its type in `slots`, so a value identifies it."""
    return sum(other.type == slot.type for other in slots) == 1


def _get_statement_key(slot: Slot) -> str:
    preposition = slot.phrase.partition(" ")[0]
    if slot.type == "place" and preposition in ("from", "to"):
        return f"statement.{preposition}"
    if slot.type == "yesno" or slot.bound:
        return "statement.modifier"
    return "statement.default"


def _get_time_key(domain: Domain, slot: Slot) -> str:
    if slot.follows or slot.bound == "max":
        return "value.latest"
    if slot.bound:
        return "value.earliest"
    if any(other.follows == slot.name for other in domain.state_slots):
        return "value.start"
    return "value.time"
