"""Folds the policy over a turn's user acts, and executes the booking write that it decides on."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from msgspec.structs import replace

from tod_cli.core.date_parsing import parse_date
from tod_cli.core.dialogue_act import DialogueAct, Intent, TurnPrediction
from tod_cli.dialogue.dialogue_state import DialogueState, apply_prediction, clear_stale_entities
from tod_cli.dialogue.nlg.realization import SurfaceRealizer
from tod_cli.dialogue.policy import system_acts as acts
from tod_cli.dialogue.policy.booking import report_booking
from tod_cli.dialogue.policy.booking_context import BookingContext
from tod_cli.dialogue.policy.reasons import SearchFailed
from tod_cli.dialogue.policy.rule_io import BookingWrite, PolicyInput, PolicyOutput
from tod_cli.dialogue.policy.rules import BOOKING_RULES, apply_rules
from tod_cli.dialogue.policy.search import inform_attributes
from tod_cli.kb.booking_store import Booking
from tod_cli.kb.failures import BookingRefusedError, SearchUnavailableError
from tod_cli.kb.knowledge_base import KnowledgeBase

logger = logging.getLogger(__name__)

# After one of these, the user knows what became of the operation that awaited confirmation.
_RESOLVING_ACTS = (acts.BookingAct, acts.DiscardBooking, acts.RefuseBooking)


@dataclass(frozen=True, slots=True)
class PolicyResult:
    """The system acts of a turn, the dialogue state after them, and the rules that fired."""

    system_acts: tuple[acts.SystemAct, ...]
    dialogue_state: DialogueState  # its `system_response` is still the previous one
    rule_names: tuple[str, ...]

    @property
    def main_act(self) -> acts.MainAct:
        """The last main act, which the user's next utterance answers."""
        return [act for act in self.system_acts if isinstance(act, acts.MainAct)][-1]


@dataclass(frozen=True, slots=True)
class _ActInput:
    """One user act, with its share of the turn's prediction, booking reference and date."""

    prediction: TurnPrediction
    referenced_booking: Booking | None
    date_mention: str | None
    unknown_reference: str | None
    is_first: bool


def run_policy(
    kb: KnowledgeBase,
    booking_context: BookingContext,
    dialogue_state: DialogueState,
    prediction: TurnPrediction,
    referenced_booking: Booking | None = None,
    date_mention: str | None = None,
    unknown_reference: str | None = None,
) -> PolicyResult:
    """Answer each act of `prediction` in order, starting from `dialogue_state`.

    `referenced_booking` is the booking whose reference the user typed. `date_mention` is the
    date in the utterance, which a booking domain with no date slot keeps. `unknown_reference` is
    a reference in the utterance that no booking has.
    """
    kb.start_turn(booking_context.today)
    if referenced_booking and referenced_booking.reservation.domain not in kb.schema.domains:
        referenced_booking = None
    result = PolicyResult((), dialogue_state, ())
    act_inputs = _split_turn(
        dialogue_state, prediction, referenced_booking, date_mention, unknown_reference
    )
    for act_input in act_inputs:
        step = _answer_act(kb, booking_context, result.dialogue_state, act_input)
        result = PolicyResult(
            result.system_acts + step.system_acts,
            step.dialogue_state,
            result.rule_names + step.rule_names,
        )
    result = _warn_unconfirmed_booking(dialogue_state, result)
    # Set last, because every user act answers the previous response and not an act of this one.
    next_state = replace(result.dialogue_state, previous_act_type=result.main_act.act_type)
    return PolicyResult(result.system_acts, next_state, result.rule_names)


def _split_turn(
    dialogue_state: DialogueState,
    prediction: TurnPrediction,
    referenced_booking: Booking | None,
    date_mention: str | None,
    unknown_reference: str | None,
) -> list[_ActInput]:
    """Give each edit, `referenced_booking` and `date_mention` to one act of `prediction`."""
    user_acts = prediction.acts or (DialogueAct(Intent.SEARCH),)
    turn_domain = prediction.domain or dialogue_state.active_domain
    domains = [act.domain or turn_domain for act in user_acts]
    booking_domain = referenced_booking.reservation.domain if referenced_booking else None
    booking_index = _find_act_index(domains, booking_domain)
    date_index = _find_act_index(domains, turn_domain)
    act_inputs = []
    for index, user_act in enumerate(user_acts):
        edits = tuple(
            edit for edit in prediction.edits if _find_act_index(domains, edit.domain) == index
        )
        uncertain_edit = prediction.uncertain_edit if prediction.uncertain_edit in edits else None
        act_input = _ActInput(
            prediction=TurnPrediction(domains[index], edits, (user_act,), uncertain_edit),
            referenced_booking=referenced_booking if index == booking_index else None,
            date_mention=date_mention if index == date_index else None,
            unknown_reference=unknown_reference,
            is_first=index == 0,
        )
        act_inputs.append(act_input)
    return act_inputs


def _find_act_index(act_domains: Sequence[str | None], domain: str | None) -> int:
    """Return the index of the first act in `domain`, else that of the last act."""
    return act_domains.index(domain) if domain in act_domains else len(act_domains) - 1


def _answer_act(
    kb: KnowledgeBase,
    booking_context: BookingContext,
    dialogue_state: DialogueState,
    act_input: _ActInput,
) -> PolicyResult:
    """Apply the first matching rule to `act_input`, and execute its write if it has one."""
    rule_names = []
    tracked_state = apply_prediction(dialogue_state, act_input.prediction)
    dialogue_state = tracked_state
    booking = act_input.referenced_booking
    if booking and booking.reservation.domain != dialogue_state.active_domain:
        dialogue_state = replace(dialogue_state, active_domain=booking.reservation.domain)
        rule_names.append("switch_to_referenced_domain")
    policy_input = _build_policy_input(kb, booking_context, dialogue_state, act_input)
    try:
        rule, output = apply_rules(policy_input)
        rule_names.append(rule.__name__)
        if isinstance(output.action, BookingWrite):
            output = _execute_write(policy_input, output.action, output.dialogue_state)
            rule_names.append("write_booking")
    except SearchUnavailableError as error:
        logger.debug("search failed: %r", error.reason)
        explain = acts.Explain(reason=SearchFailed(error.reason))
        failed_state = replace(tracked_state, pending_booking=None)
        return PolicyResult((explain,), failed_state, ("explain_search_failure",))
    main_act = output.action
    assert isinstance(main_act, acts.MainAct)
    supplements = output.supplements
    if (
        rule in BOOKING_RULES
        and policy_input.intent == Intent.YES
        and main_act.entity
        and not supplements
    ):
        # "Yes, and what is the phone number?"
        supplements = inform_attributes(
            policy_input.domain, main_act.entity, policy_input.user_act.requested_slots
        )
        if supplements:
            rule_names.append("answer_with_confirmation")
    return PolicyResult((main_act, *supplements), output.dialogue_state, tuple(rule_names))


def _build_policy_input(
    kb: KnowledgeBase,
    booking_context: BookingContext,
    dialogue_state: DialogueState,
    act_input: _ActInput,
) -> PolicyInput:
    """Build the rules' input from `dialogue_state`, which has the edits of `act_input`."""
    prediction = act_input.prediction
    user_act = prediction.acts[0]
    domain_name = dialogue_state.active_domain
    inactive_keys = {edit.key for edit in prediction.edits if edit.domain != domain_name}
    if inactive_keys:
        dialogue_state = clear_stale_entities(kb, dialogue_state, inactive_keys)
    domain = kb.schema.domains.get(domain_name or "")
    date_mention = act_input.date_mention
    if not (domain and domain.booking) or domain.date_slots or user_act.intent == Intent.THANKS:
        date_mention = None
    return PolicyInput(
        kb=kb,
        booking_context=booking_context,
        dialogue_state=_update_stated_dates(dialogue_state, date_mention, booking_context.today),
        user_act=user_act,
        edits=prediction.edits,
        uncertain_edit=prediction.uncertain_edit,
        referenced_booking=act_input.referenced_booking,
        date_mention=date_mention,
        is_first_act=act_input.is_first,
        unknown_reference=act_input.unknown_reference,
    )


def _update_stated_dates(
    dialogue_state: DialogueState, date_mention: str | None, today: date
) -> DialogueState:
    """Store `date_mention` for the active domain; drop dates before `today` unless pending."""
    pending = dialogue_state.pending_booking
    pending_domain = pending.domain if pending else None
    stated_dates = {
        domain_name: text
        for domain_name, text in dialogue_state.stated_dates.items()
        if domain_name == pending_domain or (parse_date(text, today) or today) >= today
    }
    if date_mention and dialogue_state.active_domain:
        stated_dates[dialogue_state.active_domain] = date_mention
    return replace(dialogue_state, stated_dates=stated_dates)


def _execute_write(
    policy_input: PolicyInput, write: BookingWrite, refused_state: DialogueState
) -> PolicyOutput:
    """Execute `write`, the policy's only side effect. A refusal leaves `refused_state`."""
    domain = policy_input.domain
    try:
        booking = _store_booking(policy_input, write)
    except BookingRefusedError as error:
        logger.debug("%s refused: %r", write.operation, error.reason)
        return PolicyOutput(refused_state, acts.RefuseBooking(domain=domain, reason=error.reason))
    entity = policy_input.find_row(booking.reservation.entity_id) or None
    previous = write.previous_booking
    if previous is None:
        return report_booking(
            policy_input, acts.ReportBooked(domain=domain, entity=entity, booking=booking)
        )
    report_type = acts.ReportCancelled if write.operation == "cancel" else acts.ReportChanged
    report = report_type(domain=domain, entity=entity, booking=booking, previous_booking=previous)
    return report_booking(policy_input, report)


def _store_booking(policy_input: PolicyInput, write: BookingWrite) -> Booking:
    """Store `write` with its description, and return the resulting booking."""
    context = policy_input.booking_context
    store = context.booking_store
    previous = write.previous_booking
    if previous and write.operation == "cancel":
        return store.cancel(previous)
    reservation = write.reservation
    realizer = SurfaceRealizer(policy_input.kb, policy_input.domain, context.today)
    description = realizer.describe_reservation(
        reservation, policy_input.find_row(reservation.entity_id)
    )
    if previous:
        return store.update(replace(previous, reservation=reservation, description=description))
    return store.book(context.conversation_id, reservation, description)


def _warn_unconfirmed_booking(previous_state: DialogueState, result: PolicyResult) -> PolicyResult:
    """Extend `result` if the user moved on from the confirmation request in `previous_state`."""
    pending = previous_state.pending_booking
    if pending is None or pending.awaiting_confirmation is None:
        return result
    is_other_domain = result.dialogue_state.active_domain != pending.domain
    if not (is_other_domain or isinstance(result.main_act, acts.Welcome)):
        return result
    for act in result.system_acts:
        if isinstance(act, _RESOLVING_ACTS) and act.domain.name == pending.domain:
            return result
        if isinstance(act, acts.Explain) and isinstance(act.reason, SearchFailed):
            return result
    warning = acts.InformUnconfirmed(pending.domain, pending.operation)
    rule_names = (*result.rule_names, "warn_unconfirmed_booking")
    return PolicyResult((*result.system_acts, warning), result.dialogue_state, rule_names)
