"""Dates that no slot of a booking domain holds: a taxi's date, or a past one for a weekday."""

from dataclasses import replace
from datetime import date

from tod_cli.core.belief_state import Edit, State
from tod_cli.core.date_mentions import DATE_MASK, extract_date_mention, has_only_past_date
from tod_cli.core.date_parsing import parse_date
from tod_cli.core.dialogue_act import TurnPrediction
from tod_cli.core.schema import Domain
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.core.value_parsing import parse_number, parse_time
from tod_cli.kb.knowledge_base import KnowledgeBase

DROP_DATE_EDITS = "drop_date_edits"  # the name of this step in a turn's trace

_STOP_WORDS = frozenset(("the", "and", "of", "a", "to", "at", "on"))


def extract_stated_date(
    kb: KnowledgeBase, context: DialogueContext, prediction: TurnPrediction, today: date
) -> tuple[str | None, TurnPrediction]:
    """Return the date in the utterance of `context`, and `prediction` without the edits it caused.

    A tracker that has no slot for a date predicts an edit of some other slot, such as
    `destination = saturday`. The date is None if the active domain has a date slot or no booking.
    """
    domain = kb.schema.domains.get(prediction.domain or context.active_domain or "")
    if domain is None or domain.booking is None:
        return None, prediction
    if domain.date_slots:
        return None, _drop_past_date_edits(domain, context, prediction, today)
    names = _list_text_literals(kb, domain, context.state.apply(prediction.edits), today)
    mention = extract_date_mention(context.user_utterance, today, names)
    if mention.value is None:
        return None, prediction
    tokens = extract_date_mention(context.user_utterance, today).tokens
    edits = tuple(
        edit
        for edit in prediction.edits
        if edit.domain != domain.name or not _is_spurious(kb, context, edit, tokens, today)
    )
    return mention.value, _keep_edits(prediction, edits)


def _drop_past_date_edits(
    domain: Domain, context: DialogueContext, prediction: TurnPrediction, today: date
) -> TurnPrediction:
    """Drop each edit that turns a past date in `context` ("last Friday") into a later one."""
    if not has_only_past_date(context.user_utterance, today):
        return prediction
    date_keys = {(domain.name, slot.name) for slot in domain.date_slots}
    edits = []
    for edit in prediction.edits:
        day = parse_date(edit.new or "", today) if edit.key in date_keys else None
        if day is None or day < today:
            edits.append(edit)
    return _keep_edits(prediction, tuple(edits))


def _keep_edits(prediction: TurnPrediction, edits: tuple[Edit, ...]) -> TurnPrediction:
    """Return `prediction` with only `edits`, and trace the change if there is one."""
    if len(edits) == len(prediction.edits):
        return prediction
    uncertain_edit = prediction.uncertain_edit if prediction.uncertain_edit in edits else None
    filtered = replace(prediction, edits=edits, uncertain_edit=uncertain_edit)
    return prediction.record_change(DROP_DATE_EDITS, filtered)


def _list_text_literals(kb: KnowledgeBase, domain: Domain, state: State, today: date) -> list[str]:
    """Return the literals of `domain` in `state` whose words are no date, as in "Friday Street"."""
    literals: list[str] = []
    for name, value in state.get_domain_values(domain.name).items():
        slot = domain.slots.get(name)
        if slot and not slot.value_type.is_parsed:
            literals += value.literals
    return [
        literal
        for literal in literals
        if kb.has_value(literal) or extract_date_mention(literal, today).tokens[-1:] != [DATE_MASK]
    ]


def _is_spurious(
    kb: KnowledgeBase, context: DialogueContext, edit: Edit, tokens: list[str], today: date
) -> bool:
    """Return whether `edit` holds a date, or a value with no evidence in `tokens` or `context`."""
    state = context.state
    domain = kb.schema.domains[edit.domain]
    slot = domain.slots.get(edit.slot)
    if slot is None or slot.type not in ("time", "number", "place", "name"):
        return False
    text = " ".join(edit.new_value.literals) if edit.new_value else ""
    if extract_date_mention(text, today).tokens == [DATE_MASK] and not kb.has_value(text):
        return True
    set_names = state.get_domain_values(domain.name)
    is_first_value = _get_alternative_slots(domain, slot.name).isdisjoint(set_names)
    is_copied = text in state.values() or text in context.system_response
    if is_first_value and (slot.type != "time" or is_copied):
        return False
    if slot.value_type.is_parsed:
        return all(parse_time(token) is None and parse_number(token) is None for token in tokens)
    # "To the hotel" refers to a name that the utterance does not contain.
    nouns = [other.get_noun() for other in kb.schema.domains.values() if other is not domain]
    evidence = {*text.split(), *kb.schema.domains, *nouns} - _STOP_WORDS - {domain.name}
    return evidence.isdisjoint(tokens)


def _get_alternative_slots(domain: Domain, slot_name: str) -> set[str]:
    """Return `slot_name` and the slots that it replaces in a booking, as in "leave|arrive"."""
    slot_names = {slot_name}
    for requirement in domain.booking_requirements:
        if slot_name in requirement:
            slot_names.update(requirement)
    return slot_names
