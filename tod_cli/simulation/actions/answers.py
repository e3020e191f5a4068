"""User actions that answer the system's question or offer."""

from dataclasses import replace

from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.core.schema import Slot
from tod_cli.core.slot_value import DONT_CARE
from tod_cli.simulation.actions.booking import amend_pending_booking, request_booking
from tod_cli.simulation.actions.constraints import build_search_utterance, inform_slots
from tod_cli.simulation.actions.requests import request_slots
from tod_cli.simulation.actions.small_talk import thank_system
from tod_cli.simulation.context import DomainUpdates, SimulatedUtterance, SimulatorContext
from tod_cli.simulation.user_nlg import has_unique_type
from tod_cli.simulation.value_sampling import sample_booking_details


def answer_yes(context: SimulatorContext) -> SimulatedUtterance:
    """Affirm, which selects the focused entity."""
    text = context.nlg.fill_template("yes")
    return SimulatedUtterance(text, DialogueAct(Intent.YES), context.get_selection_updates())


def answer_no(context: SimulatorContext) -> SimulatedUtterance:
    """Decline without changing the state."""
    return SimulatedUtterance(context.nlg.fill_template("no"), DialogueAct(Intent.NO))


def answer_yes_and_request(context: SimulatorContext) -> SimulatedUtterance | None:
    """Affirm and ask a question: "yes, and what's the address?"."""
    request = request_slots(context)
    if request is None:
        return None
    affirmation = context.nlg.fill_template("yes")
    text = context.nlg.fill_template(
        "yes_and_request", affirmation=affirmation, utterance=request.text
    )
    return SimulatedUtterance(text, replace(request.act, intent=Intent.YES))


def accept_entity(context: SimulatorContext) -> SimulatedUtterance:
    """Accept the focused entity: "that sounds good"."""
    text = context.nlg.fill_template("accept_entity", noun=context.nlg.sample_noun(context.domain))
    return SimulatedUtterance(text, DialogueAct(Intent.YES), context.get_selection_updates())


def accept_entity_and_continue(context: SimulatorContext) -> SimulatedUtterance | None:
    """Accept the focused entity, then book it or close: "that works. book it for friday"."""
    acceptance = accept_entity(context)
    action = request_booking if context.rng.random() < 0.6 else thank_system
    continuation = action(context)
    if continuation is None:
        return None
    text = f"{acceptance.text}. {continuation.text}"
    updates = {**acceptance.updates, **continuation.updates}
    return SimulatedUtterance(text, continuation.act, updates)


def answer_request(context: SimulatorContext) -> SimulatedUtterance | None:
    """Give one or all of the requested slots; if none was requested, amend the pending booking."""
    rng = context.rng
    requested_slots = context.requested_slots
    if not requested_slots:
        return amend_pending_booking(context)
    slots = requested_slots if rng.random() < 0.6 else [rng.choice(requested_slots)]
    is_unambiguous = len(slots) == 1 and has_unique_type(slots[0], requested_slots)
    is_elliptical = is_unambiguous and rng.random() < 0.65
    if slots[0].role == "book":
        return _answer_booking_request(context, slots, is_elliptical=is_elliptical)
    return inform_slots(context, slots, is_elliptical=is_elliptical)


def answer_dontcare(context: SimulatorContext) -> SimulatedUtterance | None:
    """Set the one requested slot to `dontcare`, sometimes constraining another slot too."""
    rng = context.rng
    nlg = context.nlg
    if len(context.requested_slots) != 1:
        return None
    [slot] = context.requested_slots
    if slot.role == "book":
        return None
    is_elliptical = rng.random() < 0.65
    text = (
        nlg.fill_template("dontcare_elliptical") if is_elliptical else nlg.realize_dontcare([slot])
    )
    updates: DomainUpdates = {slot.name: DONT_CARE}
    other_slots = [other for other in context.unset_slots if other is not slot]
    if other_slots and rng.random() < 0.35:
        continuation = inform_slots(context, [rng.choice(other_slots)])
        text = nlg.fill_template(
            "dontcare_and_inform", utterance=text, continuation=continuation.text
        )
        updates = {**updates, **continuation.updates}
    return build_search_utterance(context, text, updates)


def reject_checked_value(context: SimulatorContext) -> SimulatedUtterance | None:
    """Answer no to "did you mean ...?", which deletes or replaces the checked value."""
    slots = [slot for slot in context.constrained_slots if slot.name == context.checked_slot_name]
    if not slots:
        return None
    if context.rng.random() < 0.5:
        text = context.nlg.fill_template("no")
        return build_search_utterance(context, text, {slots[0].name: None})
    correction = inform_slots(context, slots, is_elliptical=context.rng.random() < 0.5)
    return replace(correction, text=f"no, {correction.text}")


def _answer_booking_request(
    context: SimulatorContext, slots: list[Slot], *, is_elliptical: bool
) -> SimulatedUtterance:
    rng = context.rng
    # A requirement may accept other slots, such as an arrival time for a departure time.
    alternative_names = []
    for requirement in context.domain.booking_requirements:
        if slots[-1].name in requirement:
            alternative_names += requirement
    if alternative_names and not is_elliptical:
        slots = [*slots[:-1], context.domain.slots[rng.choice(alternative_names)]]
    details = sample_booking_details(context, slots, is_elliptical=is_elliptical)
    text = context.nlg.fill_template("inform_details", details=details.text)
    prefers_statements = not is_elliptical and rng.random() < 0.3
    may_have_coreference = "same" in text or any(slot.type == "place" for slot in slots)
    if prefers_statements and not may_have_coreference:
        text = context.nlg.realize_statements(context.domain, details.values)
    intent = Intent.CHANGE if context.pending_operation == "change" else Intent.BOOK
    return SimulatedUtterance(text, DialogueAct(intent), details.values)
