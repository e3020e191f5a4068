"""User actions that make the first request in a domain."""

from dataclasses import replace

from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.core.schema import Slot
from tod_cli.core.slot_value import DONT_CARE, OneOf, SlotValue
from tod_cli.simulation.actions.selection import request_sort, sample_booking_or_request
from tod_cli.simulation.context import SimulatedUtterance, SimulatorContext
from tod_cli.simulation.synthetic_names import generate_name
from tod_cli.simulation.user_nlg import SlotValues, add_indefinite_article
from tod_cli.simulation.value_sampling import (
    RealizedValues,
    sample_booking_details,
    sample_booking_slots,
    sample_constraints,
    sample_coreference,
    sample_literal,
)


def open_domain(context: SimulatorContext) -> SimulatedUtterance:
    """Make the first request in the domain: a search, an entity's name or a booking."""
    noun = context.nlg.sample_noun(context.domain)
    if not context.domain.informable_slots:
        return _open_with_booking(context, noun)
    if context.name_slot and context.rng.random() < 0.15:
        return _open_with_name(context, context.name_slot, noun)
    return _open_with_constraints(context)


def reopen_domain(context: SimulatorContext) -> SimulatedUtterance:
    """Start a new request in the active domain. Any update deselects the current entity."""
    utterance = open_domain(context)
    if not utterance.updates:
        return utterance
    return replace(utterance, updates={**context.get_deselection_updates(), **utterance.updates})


def _open_with_booking(context: SimulatorContext, noun: str) -> SimulatedUtterance:
    """Open a domain that has nothing to search: "a taxi to the station"."""
    details = sample_booking_details(context, sample_booking_slots(context))
    destination = _sample_destination_anaphora(context, details.values)
    text = context.nlg.fill_template(
        "book_without_search",
        noun=noun,
        a_noun=add_indefinite_article(noun),
        details=f"{destination.text} {details.text}",
    )
    return SimulatedUtterance(text, DialogueAct(Intent.BOOK), details.values | destination.values)


def _sample_destination_anaphora(context: SimulatorContext, details: SlotValues) -> RealizedValues:
    """Refer to the previous domain's entity as "there", unless `details` conflict with that."""
    previous_domain = context.kb.schema.domains.get(context.dialogue_state.active_domain or "")
    place_slots = [slot for slot in context.booking_slots if slot.type == "place"]
    destination_names = [slot.name for slot in place_slots if slot.phrase.startswith("to ")]
    if previous_domain is None or not destination_names or destination_names[0] in details:
        return RealizedValues("", {})
    name_key = (previous_domain.name, previous_domain.key)
    entity_name = context.dialogue_state.belief_state.get_value(name_key)
    if entity_name is None or entity_name in details.values():
        return RealizedValues("", {})
    text = context.nlg.fill_template("destination_anaphora")
    return RealizedValues(text, {destination_names[0]: entity_name})


def _open_with_name(context: SimulatorContext, name_slot: Slot, noun: str) -> SimulatedUtterance:
    """Name an entity, which is sometimes absent from the table."""
    is_known = context.rng.random() < 0.85
    name = sample_literal(context, name_slot) if is_known else generate_name(context.rng, "")
    mention = context.nlg.sample_value_form(context.domain, name_slot, name)
    utterance = sample_booking_or_request(context, mention, probability=0.4)
    if utterance is None:
        noun_phrase = add_indefinite_article(noun)
        text = context.nlg.fill_template("search_by_name", name=mention, a_noun=noun_phrase)
        utterance = SimulatedUtterance(text, DialogueAct(Intent.SEARCH))
    return replace(utterance, updates={name_slot.name: OneOf((name,)), **utterance.updates})


def _open_with_constraints(context: SimulatorContext) -> SimulatedUtterance:
    rng = context.rng
    constraints, coreference = _sample_opening_constraints(context)
    for action, probability in ((request_sort, 0.06), (_open_without_noun, 0.18)):
        is_attempted = rng.random() < probability and not coreference.values
        if is_attempted and (utterance := action(context, constraints)):
            return utterance
    description = _describe_entity(context, constraints, coreference)
    if context.booking_slots and rng.random() < 0.25:
        return _add_booking_details(context, description)
    is_next_domain = bool(context.dialogue_state.belief_state) and rng.random() < 0.6
    text = _realize_search(
        context, "search_next_domain" if is_next_domain else "search", description
    )
    return SimulatedUtterance(text, DialogueAct(Intent.SEARCH), description.values)


def _sample_opening_constraints(
    context: SimulatorContext,
) -> tuple[dict[str, SlotValue], RealizedValues]:
    """Sample the explicit constraints, and the values that are copied from another domain."""
    rng = context.rng
    slots = [slot for slot in context.constraint_slots if slot.required and rng.random() < 0.75]
    optional_slots = [slot for slot in context.constraint_slots if not slot.required]
    optional_count = rng.choice((0, 1) if slots else (0, 1, 1, 2, 2, 2, 3))
    slots += rng.sample(optional_slots, min(len(optional_slots), optional_count))
    constraints = sample_constraints(context, slots)
    coreference_slots = list(context.constraint_slots)
    if rng.random() < 0.6:
        coreference_slots += context.booking_slots
    coreference = sample_coreference(context, coreference_slots)
    # A value that equals the domain's name, such as the hotel type "hotel", is not a constraint.
    explicit_constraints = {
        name: value
        for name, value in constraints.items()
        if name not in coreference.values and value.single_literal != context.domain.name
    }
    return explicit_constraints, coreference


def _describe_entity(
    context: SimulatorContext, constraints: SlotValues, coreference: RealizedValues
) -> RealizedValues:
    """Realize `constraints` and `coreference` as a noun phrase, with optional further clauses."""
    rng = context.rng
    domain = context.domain
    modifier_values = {}
    statement_values = {}
    for name, value in constraints.items():
        if rng.random() < 0.15 and not domain.slots[name].nouns:
            statement_values[name] = value
        else:
            modifier_values[name] = value
    noun_phrase = context.nlg.realize_noun_phrase(domain, modifier_values)
    text = f"{noun_phrase} {coreference.text}".strip()
    if statement_values:
        text += f". {context.nlg.realize_statements(domain, statement_values)}"
    values = {**constraints, **coreference.values}
    unmentioned_slots = [
        slot
        for slot in context.constraint_slots
        if slot.type == "category" and not slot.required and slot.name not in values
    ]
    if unmentioned_slots and constraints and rng.random() < 0.08:
        slot = rng.choice(unmentioned_slots)
        text += f", {context.nlg.realize_dontcare([slot])}"
        values[slot.name] = DONT_CARE
    return RealizedValues(text, values)


def _add_booking_details(
    context: SimulatorContext, description: RealizedValues
) -> SimulatedUtterance:
    """Search for or book the entity of `description`, with booking details."""
    slots = [slot for slot in sample_booking_slots(context) if slot.name not in description.values]
    details = sample_booking_details(context, slots)
    is_booking = context.rng.random() < 0.4
    text = context.nlg.fill_template(
        "book_with_subject" if is_booking else "search_with_details",
        subject=add_indefinite_article(description.text),
        details=details.text,
        utterance=_realize_search(context, "search", description),
    )
    act = DialogueAct(Intent.BOOK if is_booking else Intent.SEARCH)
    return SimulatedUtterance(text.strip(", "), act, description.values | details.values)


def _realize_search(context: SimulatorContext, key: str, description: RealizedValues) -> str:
    with_article = add_indefinite_article(description.text)
    return context.nlg.fill_template(key, description=description.text, a_description=with_article)


def _open_without_noun(
    context: SimulatorContext, constraints: SlotValues
) -> SimulatedUtterance | None:
    """Imply the domain with one of the schema's `asks`: "I'm hungry. something cheap"."""
    rng = context.rng
    nlg = context.nlg
    domain = context.domain
    constraint_text = nlg.realize_statements(domain, constraints) if rng.random() < 0.4 else ""
    if not domain.asks:
        return _open_with_endpoint(context, constraints)
    if not constraint_text:
        phrases = nlg.realize_phrases(domain, constraints)
        constraint_text = nlg.fill_template("inform", constraints=phrases)
    text = rng.choice(domain.asks)
    separator = rng.choice(",. ")
    if constraints:
        text += f"{separator} {constraint_text}"
    return SimulatedUtterance(" ".join(text.split()), DialogueAct(Intent.SEARCH), constraints)


def _open_with_endpoint(
    context: SimulatorContext, constraints: SlotValues
) -> SimulatedUtterance | None:
    """Imply a timetable domain with a place in `constraints`: "I need to get to ely"."""
    nlg = context.nlg
    domain = context.domain
    place_names = [name for name in constraints if domain.slots[name].type == "place"]
    if not (place_names and domain.is_timetable):
        return None
    other_constraints = dict(constraints)
    endpoint = {place_names[-1]: other_constraints.pop(place_names[-1])}
    phrases = nlg.realize_phrases(domain, other_constraints)
    text = f"{nlg.realize_statements(domain, endpoint)} {phrases}".strip()
    party_slot = domain.slots.get(domain.booking.party or "") if domain.booking else None
    if party_slot and "tickets" in party_slot.units and context.rng.random() < 0.35:
        ticket_count = sample_literal(context, party_slot)
        phrases = nlg.realize_phrases(domain, constraints)
        text = nlg.fill_template("book_tickets", number=ticket_count, constraints=phrases)
        updates = {**constraints, party_slot.name: OneOf((ticket_count,))}
        return SimulatedUtterance(text, DialogueAct(Intent.BOOK), updates)
    return SimulatedUtterance(text, DialogueAct(Intent.SEARCH), constraints)
