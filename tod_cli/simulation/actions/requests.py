"""User actions that request information about entities."""

from collections.abc import Collection, Sequence

from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.core.inflection import join_with_conjunction
from tod_cli.core.schema import Slot
from tod_cli.simulation.context import SimulatedUtterance, SimulatorContext

_TYPES_WITHOUT_REQUEST_TEMPLATE = ("place", "day", "date", "text")


def request_slots(
    context: SimulatorContext, subject: str | None = None
) -> SimulatedUtterance | None:
    """Ask about the entity that `subject` refers to, or else the focused one: "the phone?"."""
    rng = context.rng
    is_informable = not subject and rng.random() >= 0.65
    candidates = _list_request_candidates(context, is_informable=is_informable)
    if not candidates:
        return None
    updates = {}
    if context.selects_entity_on_request and not subject:
        updates = context.get_selection_updates()
    if not subject and rng.random() < 0.06:
        text = context.nlg.fill_template("request_description")
        return SimulatedUtterance(text, DialogueAct(Intent.ASK), updates)
    slot_count = 1 if is_informable else rng.choice((1, 1, 1, 2, 2, 3))
    slots = rng.sample(candidates, min(len(candidates), slot_count))
    key = _sample_request_key(context, slots, is_informable=is_informable)
    text = _realize_request(context, key, slots, subject)
    act = _build_request_act(context, [slot.name for slot in slots])
    return SimulatedUtterance(text, act, updates)


def combine_slot_requests(context: SimulatorContext) -> SimulatedUtterance | None:
    """Ask two separate questions about the focused entity in one utterance."""
    first_request = request_slots(context)
    second_request = request_slots(context)
    if first_request is None or second_request is None:
        return None
    first_names = first_request.act.requested_slots
    second_names = second_request.act.requested_slots
    if not first_names or not second_names or first_names == second_names:
        return None
    separator = context.rng.choice(("? ", " and ", "? Also, "))
    text = first_request.text.rstrip("?") + separator + second_request.text
    act = _build_request_act(context, first_names + second_names)
    return SimulatedUtterance(text, act, first_request.updates)


def request_slot_choices(context: SimulatorContext) -> SimulatedUtterance | None:
    """Ask for the values of an unset category slot: "which areas are there?"."""
    candidates = [slot for slot in context.unset_slots if slot.type == "category"]
    if not candidates:
        return None
    requested_candidates = [slot for slot in context.requested_slots if slot in candidates]
    slot = context.rng.choice(requested_candidates * 3 + candidates)
    text = context.nlg.fill_template("request_choices", slot=context.nlg.sample_slot_name(slot))
    return SimulatedUtterance(text, _build_request_act(context, [slot.name]))


def _list_request_candidates(context: SimulatorContext, *, is_informable: bool) -> list[Slot]:
    """List the informable slots that a user asks about, or else the request-only slots."""
    if is_informable:
        return [slot for slot in context.constraint_slots if not (slot.required or slot.column)]
    return [
        slot
        for slot in context.domain.requestable_slots
        if slot.role == "tell" and slot is not context.name_slot
    ]


def _sample_request_key(
    context: SimulatorContext, slots: Sequence[Slot], *, is_informable: bool
) -> str:
    """Sample the key of the generic request template, or of one for the type of a single slot."""
    if len(slots) > 1:
        return "request"
    [slot] = slots
    is_type_specific = is_informable
    if not is_informable and slot.type in ("money", "phone"):
        is_type_specific = context.rng.random() < 0.5
    if is_type_specific and slot.adjective:
        return "request_adjective"
    if is_type_specific and slot.type not in _TYPES_WITHOUT_REQUEST_TEMPLATE:
        return f"request_{slot.type}"
    return "request"


def _realize_request(
    context: SimulatorContext, key: str, slots: Sequence[Slot], subject: str | None
) -> str:
    nlg = context.nlg
    slot_list = join_with_conjunction([nlg.sample_slot_name(slot) for slot in slots])
    if subject:
        return nlg.fill_template("request_with_subject", subject=subject, slots=slot_list)
    first_slot = slots[0]
    units = first_slot.units[-1] if first_slot.units else slot_list
    text = nlg.fill_template(key, slots=slot_list, units=units, name=first_slot.name)
    if len(slots) == 1 and first_slot.asks and context.rng.random() < 0.5:
        return context.rng.choice(first_slot.asks) + context.rng.choice(("?", ""))
    return text


def _build_request_act(context: SimulatorContext, slot_names: Collection[str]) -> DialogueAct:
    """Build the act that requests `slot_names`, in schema order."""
    ordered_names = tuple(name for name in context.domain.slots if name in slot_names)
    return DialogueAct(Intent.ASK, requested_slots=ordered_names)
