"""User actions that add, update and delete search constraints."""

from collections.abc import Sequence
from dataclasses import replace

from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.core.schema import Slot
from tod_cli.core.slot_value import DONT_CARE, OneOf, SlotValue
from tod_cli.simulation.context import DomainUpdates, SimulatedUtterance, SimulatorContext
from tod_cli.simulation.value_sampling import sample_constraints, sample_coreference, sample_value

_YES = OneOf(("yes",))


def build_search_utterance(
    context: SimulatorContext, text: str, updates: DomainUpdates
) -> SimulatedUtterance:
    """Label `text` as a search with `updates`. A new constraint deselects the current entity."""
    if any(value is not None and value.is_constraining for value in updates.values()):
        updates = {**context.get_deselection_updates(), **updates}
    return SimulatedUtterance(text, DialogueAct(Intent.SEARCH), updates)


def inform_slots(
    context: SimulatorContext, slots: Sequence[Slot], *, is_elliptical: bool = False
) -> SimulatedUtterance:
    """Constrain `slots`. With `is_elliptical`, give only the values."""
    nlg = context.nlg
    constraints = sample_constraints(context, slots)
    phrases = nlg.realize_phrases(context.domain, constraints, is_elliptical=is_elliptical)
    text = nlg.fill_template("inform", constraints=phrases)
    if not is_elliptical and context.rng.random() < 0.35:
        text = nlg.realize_statements(context.domain, constraints)
    return build_search_utterance(context, text, constraints)


def inform_constraint(context: SimulatorContext) -> SimulatedUtterance | None:
    """Constrain one or two unset slots: "somewhere in the north"."""
    if not context.unset_slots:
        return None
    slot_count = min(len(context.unset_slots), context.rng.choice((1, 1, 2)))
    return inform_slots(context, context.rng.sample(context.unset_slots, slot_count))


def update_constraint(context: SimulatorContext) -> SimulatedUtterance | None:
    """Replace the value of one constraint: "actually, make it thai"."""
    if not context.constrained_slots:
        return None
    slot = context.rng.choice(context.constrained_slots)
    new_value = sample_value(context, slot)
    if new_value == context.slot_values[slot.name]:
        return None
    text = _realize_update(context, slot, new_value)
    return build_search_utterance(context, text, {slot.name: new_value})


def inform_contrasted_constraint(context: SimulatorContext) -> SimulatedUtterance | None:
    """Give a value together with a rejected one: "not italian, thai"."""
    nlg = context.nlg
    category_slots = [slot for slot in context.constraint_slots if slot.type == "category"]
    if not category_slots:
        return None
    slot = context.rng.choice(category_slots)
    rejected_value = sample_value(context, slot)
    new_value = sample_value(context, slot)
    if rejected_value == new_value:
        return None
    phrases = nlg.realize_phrases(context.domain, {slot.name: new_value})
    key = context.rng.choice(["contrast_rejected_value"] * 2 + ["contrast_third_party_value"])
    rejected_text = nlg.realize_value(context.domain, slot, rejected_value)
    text = nlg.fill_template(key, old_value=rejected_text, constraints=phrases)
    return build_search_utterance(context, text, {slot.name: new_value})


def swap_endpoints(context: SimulatorContext) -> SimulatedUtterance | None:
    """Exchange the departure and the destination: "the other way around"."""
    values = context.slot_values
    place_slots = [slot for slot in context.domain.state_slots if slot.type == "place"]
    slot_names = [slot.name for slot in place_slots if slot.name in values]
    if len(slot_names) != 2:
        return None
    first_name, second_name = slot_names
    updates = {first_name: values[second_name], second_name: values[first_name]}
    act = DialogueAct(Intent.SEARCH if context.table else Intent.CHANGE)
    return SimulatedUtterance(context.nlg.fill_template("swap_endpoints"), act, updates)


def replace_feature(context: SimulatorContext) -> SimulatedUtterance | None:
    """Replace one boolean constraint by another: "parking instead of wifi"."""
    features = [
        slot for slot in context.constraint_slots if slot.type == "yesno" and not slot.adjective
    ]
    required_features = [slot for slot in features if context.slot_values.get(slot.name) == _YES]
    unset_features = [slot for slot in features if slot.name not in context.slot_values]
    if not (required_features and unset_features):
        return None
    old_slot = context.rng.choice(required_features)
    new_slot = context.rng.choice(unset_features)
    text = context.nlg.fill_template(
        "replace_feature",
        old_value=context.nlg.sample_slot_name(old_slot),
        new_value=context.nlg.sample_slot_name(new_slot),
    )
    return build_search_utterance(context, text, {old_slot.name: None, new_slot.name: _YES})


def inform_by_coreference(context: SimulatorContext) -> SimulatedUtterance | None:
    """Copy a constraint from another domain: "the same area as the hotel"."""
    coreference = sample_coreference(context, context.constraint_slots, probability=1)
    if not coreference.values:
        return None
    text = context.nlg.fill_template("inform", constraints=coreference.text)
    return build_search_utterance(context, text, coreference.values)


def inform_both_domains(context: SimulatorContext) -> SimulatedUtterance | None:
    """Constrain this domain and the only other one in the state: "cheap for both"."""
    other_domain_names = {domain_name for domain_name, _ in context.dialogue_state.belief_state}
    other_domain_names.discard(context.domain.name)
    if len(other_domain_names) != 1:
        return None
    other_domain = context.kb.schema.domains[other_domain_names.pop()]
    shared_slots = [
        slot
        for slot in context.constraint_slots
        if slot.type == "category" and not slot.nouns and slot.name in other_domain.slots
    ]
    if not shared_slots:
        return None
    constraints = sample_constraints(context, [context.rng.choice(shared_slots)])
    phrases = context.nlg.realize_phrases(context.domain, constraints)
    text = context.nlg.fill_template("inform_both_domains", constraints=phrases)
    utterance = build_search_utterance(context, text, constraints)
    other_updates = {(other_domain.name, name): value for name, value in constraints.items()}
    return replace(utterance, other_domain_updates=other_updates)


def inform_dontcare(context: SimulatorContext) -> SimulatedUtterance | None:
    """Set one or two optional slots to `dontcare`, preferring constrained ones."""
    optional_slots = _get_optional_slots(context.constrained_slots)
    optional_slots = optional_slots or _get_optional_slots(context.constraint_slots)
    if not optional_slots:
        return None
    slot_count = min(len(optional_slots), context.rng.choice((1, 1, 1, 2)))
    slots = context.rng.sample(optional_slots, slot_count)
    updates = {slot.name: DONT_CARE for slot in slots}
    return build_search_utterance(context, context.nlg.realize_dontcare(slots), updates)


def delete_constraint(context: SimulatorContext) -> SimulatedUtterance | None:
    """Delete one or two optional constraints: "forget the price"."""
    rng = context.rng
    optional_slots = _get_optional_slots(context.constrained_slots)
    if not optional_slots:
        return None
    if len(optional_slots) > 1 and rng.random() < 0.15:
        slots = rng.sample(optional_slots, 2)
        text = _realize_deletion_by_name(context, slots)
        return build_search_utterance(context, text, {slot.name: None for slot in slots})
    slot = rng.choice(optional_slots)
    text = _realize_deletion(context, slot)
    if rng.random() < 0.3 and (reason := context.nlg.sample_idiom(slot, "delete")):
        text = rng.choice((f"{reason}, {text}", f"{reason} so {text}", f"{text}, {reason}"))
    elif slot.type == "category" and rng.random() < 0.12:
        text = f"{text}, {context.nlg.realize_dontcare([slot])}"
        return build_search_utterance(context, text, {slot.name: DONT_CARE})
    return build_search_utterance(context, text, {slot.name: None})


def edit_several_constraints(context: SimulatorContext) -> SimulatedUtterance | None:
    """Combine two or three edits of different slots in one utterance."""
    rng = context.rng
    actions = (delete_constraint, update_constraint, inform_constraint, inform_dontcare)
    identifying_names = context.get_deselection_updates().keys()
    clauses = []
    updates: dict[str, SlotValue | None] = {}
    for action in rng.sample(actions, rng.choice((2, 2, 3))):
        utterance = action(context)
        edited_names = updates.keys() - identifying_names
        if utterance and edited_names.isdisjoint(utterance.updates):
            clauses.append(utterance.text)
            updates.update(utterance.updates)
    text = rng.choice((", ", " and ", ". ", ", and ", " but ")).join(clauses)
    return SimulatedUtterance(text, DialogueAct(Intent.SEARCH), updates) if clauses else None


def _get_optional_slots(slots: Sequence[Slot]) -> list[Slot]:
    return [slot for slot in slots if not slot.required]


def _realize_update(context: SimulatorContext, slot: Slot, new_value: SlotValue) -> str:
    nlg = context.nlg
    domain = context.domain
    unchanged_names = [other.name for other in context.constrained_slots if other is not slot]
    if unchanged_names and context.rng.random() < 0.12:
        name = context.rng.choice(unchanged_names)
        return nlg.fill_template(
            "update_and_keep",
            old_value=nlg.realize_phrases(domain, {name: context.slot_values[name]}),
            constraints=nlg.realize_phrases(domain, {slot.name: new_value}),
        )
    if slot.type == "yesno" or context.rng.random() < 0.7:
        phrases = nlg.realize_phrases(domain, {slot.name: new_value})
        return nlg.fill_template("update", constraints=phrases)
    return nlg.fill_template(
        "update_with_old_value",
        old_value=nlg.realize_value(domain, slot, context.slot_values[slot.name]),
        new_value=nlg.realize_value(domain, slot, new_value),
        slot=nlg.sample_slot_name(slot),
    )


def _realize_deletion(context: SimulatorContext, slot: Slot) -> str:
    """Realize the deletion of `slot`, referring to it by its value or by its name."""
    rng = context.rng
    value_text = " or ".join(context.slot_values[slot.name].literals)
    if slot.type == "category" and rng.random() < 0.3:
        return context.nlg.fill_template("delete_value", old_value=value_text)
    if slot.units and not slot.column and rng.random() < 0.3:
        unit = rng.choice(slot.units[:2])
        return context.nlg.fill_template("delete_value", old_value=f"{value_text} {unit}")
    return _realize_deletion_by_name(context, [slot])


def _realize_deletion_by_name(context: SimulatorContext, slots: Sequence[Slot]) -> str:
    conjunction = context.rng.choice((" and ", " and the "))
    slot_list = conjunction.join(map(context.nlg.sample_slot_name, slots))
    return context.nlg.fill_template("delete_slot", slot=slot_list)
