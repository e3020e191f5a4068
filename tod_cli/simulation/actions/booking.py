"""User actions that make, change and cancel bookings."""

from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.core.schema import Slot
from tod_cli.simulation.context import SimulatedUtterance, SimulatorContext
from tod_cli.simulation.user_nlg import has_unique_type
from tod_cli.simulation.value_sampling import sample_booking_details, sample_booking_slots

_MAX_TEMPLATE_ATTEMPTS = 20


def request_booking(
    context: SimulatorContext, subject: str | None = None
) -> SimulatedUtterance | None:
    """Book the entity that `subject` refers to, or else the focused one: "book it for 2"."""
    if not context.domain.booking:
        return None
    details = sample_booking_details(context, sample_booking_slots(context))
    if subject:
        text = context.nlg.fill_template("book_with_subject", subject=subject, details=details.text)
        return SimulatedUtterance(text, DialogueAct(Intent.BOOK), details.values)
    key = "inform_details" if details.text and context.rng.random() < 0.2 else "book"
    text = context.nlg.fill_template(key, details=details.text)
    updates = context.get_selection_updates() | details.values
    return SimulatedUtterance(text, DialogueAct(Intent.BOOK), updates)


def repeat_booking_request(context: SimulatorContext) -> SimulatedUtterance:
    """Confirm by repeating the request: "yes, book it" or "yes, cancel it"."""
    if context.pending_operation == "cancel":
        return SimulatedUtterance(context.nlg.fill_template("yes_cancel"), DialogueAct(Intent.YES))
    text = context.nlg.fill_template("yes_book")
    return SimulatedUtterance(text, DialogueAct(Intent.BOOK), context.get_selection_updates())


def request_second_booking(context: SimulatorContext) -> SimulatedUtterance:
    """Book again with one or two new details: "book it for sunday too"."""
    slot_count = min(len(context.booking_slots), context.rng.randint(1, 2))
    details = sample_booking_details(context, context.rng.sample(context.booking_slots, slot_count))
    text = context.nlg.fill_template("book_again", details=details.text)
    return SimulatedUtterance(text, DialogueAct(Intent.BOOK), details.values)


def inform_booking_detail(context: SimulatorContext) -> SimulatedUtterance | None:
    """Give one unrequested booking detail during a search: "it's for 4 people"."""
    unset_slots = [slot for slot in context.booking_slots if slot.name not in context.slot_values]
    if not unset_slots or context.table is None:
        return None
    details = sample_booking_details(context, [context.rng.choice(unset_slots)])
    text = context.nlg.fill_template("inform_details", details=details.text)
    return SimulatedUtterance(text, DialogueAct(Intent.BOOK), details.values)


def amend_pending_booking(context: SimulatorContext) -> SimulatedUtterance | None:
    """Change one detail of the pending booking: "no, make it friday"."""
    if not context.booking_slots or context.pending_operation in (None, "cancel"):
        return None
    slot = context.rng.choice(context.booking_slots)
    details = sample_booking_details(context, [slot], is_elliptical=_sample_ellipsis(context, slot))
    text = context.nlg.fill_template("amend", details=details.text)
    return SimulatedUtterance(text, DialogueAct(Intent.CHANGE), details.values)


def abandon_pending_booking(context: SimulatorContext) -> SimulatedUtterance | None:
    """Drop the pending booking or change: "never mind"."""
    if context.pending_operation in (None, "cancel"):
        return None
    return SimulatedUtterance(context.nlg.fill_template("abandon"), DialogueAct(Intent.CANCEL))


def change_booking(
    context: SimulatorContext, subject: str | None = None
) -> SimulatedUtterance | None:
    """Change one detail of an existing booking. The text contains `subject` if it is given."""
    if not context.booking_slots:
        return None
    nlg = context.nlg
    slot = context.rng.choice(context.booking_slots)
    booking_mention = subject or _sample_booking_mention(context)
    if context.rng.random() < 0.1:
        text = nlg.fill_template("change_without_details", booking=booking_mention)
        return SimulatedUtterance(text, DialogueAct(Intent.CHANGE))
    is_slot_named = context.rng.random() < 0.25
    is_elliptical = is_slot_named or _sample_ellipsis(context, slot)
    details = sample_booking_details(context, [slot], is_elliptical=is_elliptical)
    for _ in range(_MAX_TEMPLATE_ATTEMPTS):  # some templates omit the booking mention
        text = nlg.fill_template(
            "change_named_slot" if is_slot_named else "change",
            booking=booking_mention,
            details=details.text,
            new_value=details.text,
            slot=nlg.sample_slot_name(slot),
        )
        if not subject or subject in text:
            return SimulatedUtterance(text, DialogueAct(Intent.CHANGE), details.values)
    return None


def cancel_booking(context: SimulatorContext, subject: str | None = None) -> SimulatedUtterance:
    """Cancel an existing booking, referring to it as `subject` if that is given."""
    text = context.nlg.fill_template("cancel", booking=subject or _sample_booking_mention(context))
    return SimulatedUtterance(text, DialogueAct(Intent.CANCEL))


def request_booking_reference(context: SimulatorContext) -> SimulatedUtterance:
    """Ask for the reference of an existing booking."""
    text = context.nlg.fill_template("request_reference")
    return SimulatedUtterance(text, DialogueAct(Intent.BOOK))


def _sample_booking_mention(context: SimulatorContext) -> str:
    """Sample a phrase for the active booking: its reference, "it" or "my hotel booking"."""
    random_value = context.rng.random()
    if context.active_booking and random_value < 0.12:
        prefix = context.rng.choice(("", "booking ", "reference "))
        return prefix + context.active_booking.reference
    key = "booking_mention" if random_value < 0.8 else "domain_booking_mention"
    return context.nlg.fill_template(key, noun=context.nlg.sample_noun(context.domain))


def _sample_ellipsis(context: SimulatorContext, slot: Slot) -> bool:
    """Sample whether to give only the value of `slot`; never if that would be ambiguous."""
    is_unambiguous = slot.type != "number" and has_unique_type(slot, context.booking_slots)
    return is_unambiguous and context.rng.random() < 0.7
