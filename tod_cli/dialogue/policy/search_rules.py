"""The rules for user acts that are about no booking. `rules.py` orders them."""

from msgspec.structs import replace

from tod_cli.core.dialogue_act import Intent
from tod_cli.core.system_act import SystemActType
from tod_cli.dialogue.dialogue_state import (
    PendingBooking,
    clear_stale_entities,
    expire_confirmation,
)
from tod_cli.dialogue.policy import search
from tod_cli.dialogue.policy import system_acts as acts
from tod_cli.dialogue.policy.reasons import NotBookable
from tod_cli.dialogue.policy.rule_io import (
    PolicyInput,
    PolicyOutput,
    build_output,
    build_search_output,
)

_SMALL_TALK_ACTS: dict[Intent, acts.MainAct] = {
    Intent.HELLO: acts.Greet(),
    Intent.HELP: acts.Help(),
    Intent.THANKS: acts.Welcome(),
    Intent.OTHER: acts.NotUnderstood(),
}
_BOOKING_INTENTS = (Intent.BOOK, Intent.CHANGE, Intent.CANCEL)
_SEARCH_QUESTION_ACT_TYPES = (SystemActType.CONFIRM_VALUE, SystemActType.NARROW)


def answer_small_talk(policy_input: PolicyInput) -> PolicyOutput | None:
    """Answer a user act that has no task content, or any act while no domain is active."""
    has_content = policy_input.edits or policy_input.referenced_booking or policy_input.date_mention
    if policy_input.has_domain and (has_content or policy_input.intent not in _SMALL_TALK_ACTS):
        return None
    pending = (
        None
        if policy_input.intent == Intent.THANKS
        else policy_input.dialogue_state.pending_booking
    )
    dialogue_state = replace(
        policy_input.dialogue_state, pending_booking=expire_confirmation(pending)
    )
    return PolicyOutput(dialogue_state, _SMALL_TALK_ACTS.get(policy_input.intent, acts.Help()))


def reset_domain(policy_input: PolicyInput) -> PolicyOutput | None:
    """Reset the policy's state for a domain whose slots a "no" has all cleared."""
    if policy_input.intent != Intent.NO or not policy_input.edits or policy_input.values:
        return None
    edited_keys = {edit.key for edit in policy_input.edits}
    dialogue_state = clear_stale_entities(policy_input.kb, policy_input.dialogue_state, edited_keys)
    sort_orders = dict(dialogue_state.sort_orders)
    sort_orders.pop(policy_input.domain.name, None)
    dialogue_state = replace(dialogue_state, pending_booking=None, sort_orders=sort_orders)
    return PolicyOutput(dialogue_state, acts.Acknowledge(domain=policy_input.domain))


def confirm_uncertain_value(policy_input: PolicyInput) -> PolicyOutput | None:
    """Ask before searching on a low-confidence value. A booking has its own confirmation."""
    edit = policy_input.uncertain_edit
    if (
        edit is None
        or edit.domain != policy_input.domain.name
        or policy_input.intent != Intent.SEARCH
    ):
        return None
    slot = policy_input.domain.slots[edit.slot]
    value = edit.new_value
    if value is None or not value.is_constraining or slot.role != "search" or slot.nouns:
        return None
    confirm_value = acts.ConfirmValue(domain=policy_input.domain, slot=slot, value=value)
    return build_output(policy_input, confirm_value, _get_pending_change(policy_input))


def explain_not_bookable(policy_input: PolicyInput) -> PolicyOutput | None:
    """Decline a booking request, which reaches this rule only in a domain without bookings."""
    if policy_input.intent not in _BOOKING_INTENTS or policy_input.is_new_search:
        return None
    explain = acts.Explain(domain=policy_input.domain, reason=NotBookable(policy_input.domain))
    return build_output(policy_input, explain, _get_pending_change(policy_input))


def acknowledge_act(policy_input: PolicyInput) -> PolicyOutput | None:
    """Accept a "yes" or "no" that continues no search, or any act in a domain with no table."""
    is_after_question = policy_input.dialogue_state.previous_act_type in _SEARCH_QUESTION_ACT_TYPES
    is_plain_answer = policy_input.intent == Intent.NO or (
        policy_input.intent == Intent.YES and not is_after_question
    )
    if policy_input.selection and (policy_input.is_new_search or not is_plain_answer):
        return None
    return build_output(
        policy_input, acts.Acknowledge(domain=policy_input.domain), policy_input.pending
    )


def offer_next_match(policy_input: PolicyInput) -> PolicyOutput | None:
    """Answer "another one"."""
    if policy_input.selection is None or policy_input.intent != Intent.ANOTHER:
        return None
    previous_entity_id = policy_input.dialogue_state.focused_entities.get(policy_input.domain.name)
    return _build_output(
        policy_input, search.present_next_match(policy_input.selection, previous_entity_id)
    )


def sort_matches(policy_input: PolicyInput) -> PolicyOutput | None:
    """Answer a superlative, such as "the cheapest"."""
    if policy_input.selection is None or policy_input.intent != Intent.SORT:
        return None
    return _build_output(policy_input, search.present_top_ranked_entity(policy_input.selection))


def list_matches(policy_input: PolicyInput) -> PolicyOutput | None:
    """Answer a request for a list."""
    if policy_input.selection is None or policy_input.intent != Intent.LIST:
        return None
    return _build_output(policy_input, search.present_page(policy_input.selection))


def answer_question(policy_input: PolicyInput) -> PolicyOutput | None:
    """Answer a request for slots, or any question about the focused entity."""
    if policy_input.selection is None:
        return None
    is_about_focus = (
        policy_input.intent == Intent.ASK and policy_input.selection.focused_index is not None
    )
    if not (policy_input.user_act.requested_slots or is_about_focus):
        return None
    return _build_output(policy_input, search.present_requested_slots(policy_input.selection))


def search_entities(policy_input: PolicyInput) -> PolicyOutput | None:
    """Present the matches of the current constraints."""
    if policy_input.selection is None:
        return None
    return _build_output(policy_input, search.present_matches(policy_input.selection))


def _build_output(policy_input: PolicyInput, response: search.SearchResponse) -> PolicyOutput:
    """Build the output of `response`. Only an answer keeps a pending new booking."""
    is_answer = isinstance(response.main_act, acts.Answer)
    pending = policy_input.pending if is_answer else _get_pending_change(policy_input)
    return build_search_output(policy_input, response, pending)


def _get_pending_change(policy_input: PolicyInput) -> PendingBooking | None:
    """Return the pending change of `policy_input`, which outlasts a search for another entity."""
    return (
        policy_input.pending
        if policy_input.pending and policy_input.pending.operation == "change"
        else None
    )
