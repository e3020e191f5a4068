"""Sampling of the slot values that the simulated user informs."""

import random
import string
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from tod_cli.core.date_parsing import WEEKDAYS
from tod_cli.core.schema import Slot
from tod_cli.core.slot_value import OneOf, SlotValue
from tod_cli.core.value_parsing import format_time, parse_number
from tod_cli.kb.table import Table
from tod_cli.kb.table_io import Row
from tod_cli.simulation.context import SimulatorContext
from tod_cli.simulation.synthetic_names import generate_name, generate_town_name, generate_word
from tod_cli.simulation.templates import load_user_templates
from tod_cli.simulation.user_nlg import SlotValues


class RealizedValues(NamedTuple):
    """Slot values, and a phrase that expresses them."""

    text: str
    values: dict[str, SlotValue]


class _Antecedent(NamedTuple):
    """A value in another domain's state that the user can refer to for `slot`."""

    domain_name: str
    slot: Slot
    value: SlotValue


def sample_value(context: SimulatorContext, slot: Slot) -> OneOf:
    """Sample a value of `slot` that has one literal."""
    return OneOf((sample_literal(context, slot),))


def sample_literal(context: SimulatorContext, slot: Slot) -> str:
    """Sample a literal of `slot`'s type. A few are deliberately absent from the table."""
    rng = context.rng
    match slot.type:
        case "time":
            return _sample_time(rng, slot)
        case "day":
            return rng.choice(WEEKDAYS)
        case "date":
            day_offset = rng.choice((0, 1, *range(16), 40))
            return (context.nlg.today + timedelta(day_offset)).isoformat()
        case "yesno":
            return rng.choice(("yes", "yes", "no"))
        case "number" | "money":
            return _sample_number(rng, slot, context.table)
        case "place" if slot.role == "book":
            return _sample_booking_place(context) or _sample_listed_literal(context, slot)
        case _:
            return _sample_listed_literal(context, slot)


def sample_constraints(context: SimulatorContext, slots: Sequence[Slot]) -> dict[str, SlotValue]:
    """Sample values of `slots`, usually from one matching entity, so that the search succeeds."""
    entity = _sample_matching_entity(context)
    constraints: dict[str, SlotValue] = {}
    for slot in slots:
        if constraints and _is_column_constrained(context, slot, constraints):
            continue  # avoids "3 rooms" together with "at most 2 rooms"
        cell = None if slot.bound else entity.get(slot.name)
        value = context.normalize_cell(slot, cell) if cell else sample_value(context, slot)
        allows_disjunction = slot.type in ("category", "number") and not slot.bound
        if allows_disjunction and context.rng.random() < 0.05:
            value = OneOf.from_literals([*value.literals, sample_literal(context, slot)])
        constraints[slot.name] = value
    return constraints


def sample_booking_slots(context: SimulatorContext) -> list[Slot]:
    """Sample none, some or all of the slots that a booking requires."""
    rng = context.rng
    inclusion_probability = rng.choice((0.0, 0.6, 1.0, 1.0))
    slot_names = set()
    for alternatives in context.domain.booking_requirements:
        if rng.random() < inclusion_probability:
            slot_names.add(rng.choice(alternatives))
    return [slot for slot in context.booking_slots if slot.name in slot_names]


def sample_booking_details(
    context: SimulatorContext, slots: Sequence[Slot], *, is_elliptical: bool = False
) -> RealizedValues:
    """Sample and realize values of the booking `slots`; with `is_elliptical`, the values alone."""
    coreference = RealizedValues("", {})
    if not is_elliptical:
        coreference = sample_coreference(context, slots)
    values: dict[str, SlotValue] = {
        slot.name: sample_value(context, slot)
        for slot in slots
        if slot.name not in coreference.values
    }
    text = context.nlg.realize_phrases(context.domain, values, is_elliptical=is_elliptical)
    text = _rephrase_places(context, text, values)
    return RealizedValues(f"{text} {coreference.text}".strip(), values | coreference.values)


def sample_coreference(
    context: SimulatorContext, slots: Sequence[Slot], probability: float = 0.45
) -> RealizedValues:
    """With `probability`, copy some of `slots` from another domain: "the same day as the hotel".

    The result is empty if no slot is copied, or if the phrase would be ambiguous.
    """
    rng = context.rng
    antecedents = _find_antecedents(context, slots)
    if not antecedents or rng.random() > probability:
        return RealizedValues("", {})
    source = rng.choice(antecedents)
    values = {source.slot.name: source.value}
    for antecedent in antecedents:
        if antecedent.domain_name == source.domain_name and rng.random() < 0.25:
            values[antecedent.slot.name] = antecedent.value
    text = _realize_coreference(context, source, values)
    has_conflict = any(value != values.get(slot.name, value) for _, slot, value in antecedents)
    if has_conflict and source.domain_name not in text:
        return RealizedValues("", {})
    return RealizedValues(text, values)


def _find_antecedents(context: SimulatorContext, slots: Sequence[Slot]) -> list[_Antecedent]:
    eligible_slots = {slot.name: slot for slot in slots if slot.type != "place" and not slot.nouns}
    state_values = context.dialogue_state.belief_state.get_values()
    antecedents = []
    for (domain_name, slot_name), value in state_values.items():
        is_other_domain = domain_name != context.domain.name
        if is_other_domain and slot_name in eligible_slots and value.is_constraining:
            antecedents.append(_Antecedent(domain_name, eligible_slots[slot_name], value))
    return antecedents


def _realize_coreference(context: SimulatorContext, source: _Antecedent, values: SlotValues) -> str:
    nlg = context.nlg
    slot_terms = [nlg.sample_slot_name(context.domain.slots[name]) for name in values]
    slot_list = " and ".join(slot_terms)
    text = nlg.fill_template("value.coreference", slot=slot_list, noun=source.domain_name)
    if context.rng.random() < 0.75:
        schema_phrase = source.slot.phrase
        preposition = schema_phrase.split()[0] if schema_phrase[:1].isalpha() else "with"
        text = f"{preposition} {text}"
    if len(values) == 1 and context.rng.random() < 0.4:
        text = nlg.sample_idiom(source.slot, "coreference") or text
    return text


def _rephrase_places(context: SimulatorContext, text: str, values: SlotValues) -> str:
    """In `text`, replace another domain's entity by "the hotel", and add articles to landmarks."""
    rng = context.rng
    places: list[str] = []
    for slot_name, value in values.items():
        if context.domain.slots[slot_name].type == "place":
            places += value.literals
    for (domain_name, _), value in context.dialogue_state.belief_state.get_values().items():
        for place in places:
            if place == value.single_literal and domain_name != context.domain.name:
                determiner = rng.choice(("the", "the", "my"))
                text = text.replace(place, f"{determiner} {domain_name}")
    for place in places:
        if place in load_user_templates()["landmark"]:
            text = text.replace(place, rng.choice(("the ", "the ", "")) + place)
    return text


def _sample_matching_entity(context: SimulatorContext) -> Row:
    """Sample a row that satisfies the current constraints; sometimes return an empty one."""
    if context.table is None:
        return {}
    constraints = {slot.name: context.slot_values[slot.name] for slot in context.constrained_slots}
    row_indices = context.table.search(constraints)
    if row_indices and context.rng.random() < 0.8:
        return context.table.rows[context.rng.choice(row_indices)]
    return {}


def _is_column_constrained(context: SimulatorContext, slot: Slot, constraints: SlotValues) -> bool:
    """Return whether another slot, in the state or in `constraints`, has the column of `slot`."""
    other_names = {*context.slot_values, *constraints} - {slot.name}
    columns = {context.domain.slots[name].column or name for name in other_names}
    return (slot.column or slot.name) in columns


def _sample_time(rng: random.Random, slot: Slot) -> str:
    hour = rng.randint(5, 24) if slot.earliest == "00:00" else rng.randint(9, 23)
    minute = 0
    if hour < 24:
        minute = rng.choice((0, 0, 0, 0, 30, 30, 15, 45, rng.randrange(60)))
    return format_time(hour * 60 + minute)


def _sample_number(rng: random.Random, slot: Slot, table: Table | None) -> str:
    if slot.role == "book" or table is None:
        counts = (1, 2, 2, 3, 4, rng.randint(1, 8), rng.randint(5, 8), rng.randint(9, 20))
        return str(rng.choice(counts))
    cell = rng.choice(table.rows)[slot.column or slot.name]
    digits = parse_number(cell.lower()) or "1"
    if not slot.column:
        return digits
    rounded_bound = float(f"{float(digits):.2g}")  # users state bounds to two significant digits
    return f"{rounded_bound:.10g}"


def _sample_booking_place(context: SimulatorContext) -> str | None:
    """Sample an entity in the state, a landmark or an address; return None to use the tables."""
    rng = context.rng
    entity_names: list[str] = []
    for (domain_name, slot_name), value in context.dialogue_state.belief_state.get_values().items():
        slot = context.kb.schema.domains[domain_name].slots[slot_name]
        if slot.type == "name" and value not in context.slot_values.values():
            entity_names += value.literals
    if entity_names and rng.random() < 0.5:
        return rng.choice(entity_names)
    if rng.random() < 0.3:
        return context.nlg.fill_template("landmark")
    if rng.random() < 0.15:
        return generate_town_name(rng)
    if rng.random() < 0.4:
        house_number = rng.choice(("", "", f"{rng.randint(1, 99)} "))
        name_pattern = rng.choice(("a road", "a street", "a station", ""))
        return house_number + generate_name(rng, name_pattern)
    return None


def _sample_listed_literal(context: SimulatorContext, slot: Slot) -> str:
    """Sample a literal from the schema or the table, or rarely an out-of-vocabulary one."""
    rng = context.rng
    literals = context.kb.get_matcher(context.domain.name, slot).values
    is_open_vocabulary = slot.type != "name" and not slot.values
    if not literals or (is_open_vocabulary and rng.random() < 0.07):
        abbreviation = "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 3)))
        return rng.choice((generate_word(rng), generate_town_name(rng), abbreviation))
    return rng.choice(literals)
