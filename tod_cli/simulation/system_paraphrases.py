"""Paraphrases of system responses, so that the model does not depend on the default templates."""

from typing import NamedTuple

from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.core.schema import Slot
from tod_cli.core.system_act import SystemActType
from tod_cli.dialogue.nlg.realization import get_value_phrase
from tod_cli.dialogue.nlg.response_plan import ResponsePlan
from tod_cli.kb.table_io import Row
from tod_cli.simulation.context import SimulatedUtterance, SimulatorContext
from tod_cli.simulation.user_nlg import add_indefinite_article, has_unique_type
from tod_cli.simulation.value_sampling import sample_value


class Paraphrase(NamedTuple):
    """A replacement for the last system response."""

    text: str
    mentioned_entities: tuple[Row, ...] = ()
    user_answer: SimulatedUtterance | None = None  # the next user turn, if `text` determines it


def propose_booking_details(context: SimulatorContext) -> Paraphrase | None:
    """Propose values for the requested booking slots. The user's "yes" then sets them."""
    nlg = context.nlg
    domain = context.domain
    slots = [
        slot for slot in context.requested_slots if slot.role == "book" and slot.type != "place"
    ]
    if not slots or context.pending_operation != "book":
        return None
    details = {slot.name: sample_value(context, slot) for slot in slots}
    phrases = nlg.realize_phrases(domain, details)
    entity = context.focused_entity
    subject = entity[domain.key] if entity else add_indefinite_article(domain.get_noun())
    text = nlg.fill_template("system.propose", details=f"{subject} {phrases}")
    answer = SimulatedUtterance(nlg.fill_template("yes"), DialogueAct(Intent.YES), details)
    return Paraphrase(text, (entity,) if entity and context.name_slot else (), answer)


def paraphrase_response(context: SimulatorContext, plan: ResponsePlan) -> Paraphrase | None:
    """Paraphrase the offer or the request of `plan`; return None for any other act."""
    if plan.act_type in (SystemActType.OFFER, SystemActType.DESCRIBE) and plan.entity:
        return Paraphrase(_paraphrase_offer(context, plan, plan.entity), (plan.entity,))
    questions = [_paraphrase_request(context, slot) for slot in context.requested_slots]
    return Paraphrase(" ".join(questions)) if questions else None


def _paraphrase_offer(context: SimulatorContext, plan: ResponsePlan, entity: Row) -> str:
    domain = context.domain
    phrases = [
        entity[domain.key] if context.name_slot else add_indefinite_article(domain.get_noun())
    ]
    for slot in domain.requestable_slots:
        if slot.name not in plan.values or slot is context.name_slot:
            continue
        is_stated = slot in context.identifying_time_slots or context.rng.random() < 0.3
        if is_stated and slot.type != "yesno":
            value_text = " ".join([plan.values[slot.name], *slot.units[1:2]])
            phrases.append(get_value_phrase(slot).replace("{}", value_text))
    return context.nlg.fill_template(
        "system.offer",
        count=str(plan.match_count),
        nouns=domain.get_noun(2),
        entity=" ".join(phrases),
    )


def _paraphrase_request(context: SimulatorContext, slot: Slot) -> str:
    key = "system.request"
    if slot.type in ("date", "time") and has_unique_type(slot, context.domain.state_slots):
        key = f"system.request_{slot.type}"
    return context.nlg.fill_template(key, slot=context.nlg.sample_slot_name(slot))
