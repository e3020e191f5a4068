"""User actions that list, sort and select the entities that match."""

from dataclasses import replace

from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.core.slot_value import OneOf
from tod_cli.core.system_act import SystemActType
from tod_cli.simulation.actions.booking import request_booking
from tod_cli.simulation.actions.constraints import inform_constraint, update_constraint
from tod_cli.simulation.actions.requests import request_slots
from tod_cli.simulation.context import SimulatedUtterance, SimulatorContext
from tod_cli.simulation.user_nlg import SlotValues

_LAST_ORDINAL = -1
_ORDINAL_WORDS = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", -1: "last"}


def request_recommendation(context: SimulatorContext) -> SimulatedUtterance:
    """Ask the system to choose an entity: "what do you recommend?"."""
    text = context.nlg.fill_template("request_recommendation")
    return SimulatedUtterance(text, DialogueAct(Intent.SEARCH))


def request_list(context: SimulatorContext) -> SimulatedUtterance | None:
    """Ask for a list of the matches."""
    return _request_other_entities(context, "request_list", Intent.LIST)


def request_next_page(context: SimulatorContext) -> SimulatedUtterance | None:
    """Ask for the next page of the list."""
    return _request_other_entities(context, "request_next_page", Intent.LIST)


def request_alternative(context: SimulatorContext) -> SimulatedUtterance | None:
    """Ask for a different entity, sometimes with a new constraint: "anything else? cheap"."""
    request = _request_other_entities(context, "request_alternative", Intent.ANOTHER)
    if request is None or context.rng.random() >= 0.25:
        return request
    action = context.rng.choice((inform_constraint, update_constraint))
    continuation = action(context)
    if continuation is None:
        return request
    return replace(continuation, text=f"{request.text.rstrip('?')}? {continuation.text}")


def request_sort(
    context: SimulatorContext, opening_constraints: SlotValues | None = None
) -> SimulatedUtterance | None:
    """Ask for a superlative: "the cheapest one". With `opening_constraints`, also open a search."""
    nlg = context.nlg
    domain = context.domain
    slots = [slot for slot in domain.sortable_slots if not slot.required and not slot.follows]
    if context.table is None or not slots:
        return None
    slot = context.rng.choice(slots)
    is_descending = context.rng.random() < 0.4
    is_opening = opening_constraints is not None
    noun = nlg.sample_noun(domain) if is_opening or context.rng.random() < 0.3 else "one"
    constraints = opening_constraints or {}
    text = nlg.fill_template(
        "search_sorted" if is_opening else "sort",
        entity=nlg.realize_superlative(slot, noun, is_descending=is_descending),
        constraints=nlg.realize_phrases(domain, constraints),
    )
    act = DialogueAct(Intent.SORT, _LAST_ORDINAL if is_descending else 1, (slot.name,))
    return SimulatedUtterance(text, act, {**context.get_deselection_updates(), **constraints})


def select_by_ordinal(context: SimulatorContext) -> SimulatedUtterance:
    """Select a listed entity by position, sometimes booking it or asking about it too."""
    rng = context.rng
    listed_count = len(context.dialogue_state.listed_entities.get(context.domain.name, ()))
    if listed_count and rng.random() < 0.12:
        ordinal = _LAST_ORDINAL
    else:
        ordinal = rng.randint(1, listed_count or 3)
    mention = _sample_ordinal_mention(context, ordinal)
    utterance = sample_booking_or_request(context, mention, probability=0.2)
    if utterance is None:
        allows_number = ordinal != _LAST_ORDINAL and context.system_act_type == SystemActType.LIST
        if allows_number and rng.random() < 0.35:
            text = context.nlg.fill_template("select_by_number", number=str(ordinal))
        else:
            text = context.nlg.fill_template("select_by_ordinal", entity=mention)
        utterance = SimulatedUtterance(text, DialogueAct(Intent.PICK))
    updates = {**context.get_deselection_updates(), **utterance.updates}
    return SimulatedUtterance(utterance.text, replace(utterance.act, ordinal=ordinal), updates)


def select_by_name(context: SimulatorContext) -> SimulatedUtterance | None:
    """Select a listed entity by its name."""
    name_slot = context.name_slot
    entity_ids = context.dialogue_state.listed_entities.get(context.domain.name)
    if name_slot is None or not entity_ids:
        return None
    entity = context.find_entity(context.rng.choice(entity_ids))
    if entity is None:
        return None
    name = entity[name_slot.name].lower()
    mention = context.nlg.sample_value_form(context.domain, name_slot, name)
    text = context.nlg.fill_template("select_by_name", name=mention)
    return SimulatedUtterance(text, DialogueAct(Intent.SEARCH), {name_slot.name: OneOf((name,))})


def sample_booking_or_request(
    context: SimulatorContext, entity_mention: str, probability: float
) -> SimulatedUtterance | None:
    """Try booking `entity_mention`, then asking about it, each with `probability`."""
    for action in (request_booking, request_slots):
        if context.rng.random() < probability and (utterance := action(context, entity_mention)):
            return utterance
    return None


def _sample_ordinal_mention(context: SimulatorContext, ordinal: int) -> str:
    rng = context.rng
    word = _ORDINAL_WORDS[ordinal]
    noun = context.nlg.sample_noun(context.domain)
    mentions = [f"the {word} one"] * 2 + [f"the {word}", f"{word} one", f"the {word} {noun}"]
    mention = rng.choice(mentions)
    if ordinal != _LAST_ORDINAL and rng.random() < 0.2:
        suffix = word[-2:]
        return rng.choice((f"number {ordinal}", f"option {ordinal}", f"the {ordinal}{suffix} one"))
    return mention


def _request_other_entities(
    context: SimulatorContext, key: str, intent: Intent
) -> SimulatedUtterance | None:
    noun = context.nlg.sample_noun(context.domain)
    text = context.nlg.fill_template(key, noun=noun, nouns=context.domain.get_noun(2))
    if context.table is None:
        return None
    return SimulatedUtterance(text, DialogueAct(intent), context.get_deselection_updates())
