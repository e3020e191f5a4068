"""User actions that return to an earlier domain or clear one."""

from dataclasses import replace

from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.simulation.actions.booking import cancel_booking, change_booking
from tod_cli.simulation.actions.constraints import (
    build_search_utterance,
    delete_constraint,
    inform_constraint,
    update_constraint,
)
from tod_cli.simulation.actions.requests import request_slots
from tod_cli.simulation.context import SimulatedUtterance, SimulatorContext
from tod_cli.simulation.user_nlg import add_indefinite_article
from tod_cli.simulation.value_sampling import sample_constraints


def return_to_domain(context: SimulatorContext) -> SimulatedUtterance | None:
    """Name an earlier domain, and change or ask about its booking, constraints or entity."""
    rng = context.rng
    noun = context.nlg.sample_noun(context.domain)
    if context.active_booking:
        if rng.random() < 0.6:
            subject = context.nlg.fill_template("domain_booking_mention", noun=noun)
            action = rng.choice((change_booking, cancel_booking))
            return action(context, subject)
    elif context.constrained_slots and rng.random() < 0.25:
        return _update_named_domain(context, noun)
    elif rng.random() < 0.7:
        utterance = _edit_named_domain(context, noun)
        return utterance if rng.random() < 0.85 else clear_domain(context)
    return request_slots(context, f"the {noun}") if context.focused_entity else None


def clear_domain(context: SimulatorContext) -> SimulatedUtterance | None:
    """Delete every slot of a domain that has no booking: "forget the hotel"."""
    noun = context.nlg.sample_noun(context.domain)
    is_only_domain = len(context.slot_values) == len(context.dialogue_state.belief_state)
    key = "clear_state" if is_only_domain and context.rng.random() < 0.4 else "clear_domain"
    text = context.nlg.fill_template(key, noun=noun, a_noun=add_indefinite_article(noun))
    if context.active_booking or not context.slot_values:
        return None
    return SimulatedUtterance(text, DialogueAct(Intent.NO), dict.fromkeys(context.slot_values))


def _update_named_domain(context: SimulatorContext, noun: str) -> SimulatedUtterance:
    """Replace one constraint, with `noun` as the object: "make the hotel cheap"."""
    constraints = sample_constraints(context, [context.rng.choice(context.constrained_slots)])
    phrases = context.nlg.realize_phrases(context.domain, constraints)
    text = context.nlg.fill_template("update_named_domain", noun=noun, constraints=phrases)
    return build_search_utterance(context, text, constraints)


def _edit_named_domain(context: SimulatorContext, noun: str) -> SimulatedUtterance | None:
    """Edit a constraint, with `noun` as the topic: "about the hotel, forget the price"."""
    actions = (update_constraint, update_constraint, delete_constraint, inform_constraint)
    utterance = context.rng.choice(actions)(context)
    if utterance is None:
        return None
    text = context.nlg.fill_template("return_to_domain", noun=noun, utterance=utterance.text)
    return replace(utterance, text=text)
