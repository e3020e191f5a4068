"""The user simulator's policy: tables of `action: weight`, selected by the last system act."""

import logging
from collections.abc import Mapping

from tod_cli.core.system_act import SystemActType
from tod_cli.simulation.actions import (
    answers,
    booking,
    constraints,
    domain_switch,
    opening,
    requests,
    selection,
)
from tod_cli.simulation.context import SimulatedUtterance, SimulatorContext, UserAction

logger = logging.getLogger(__name__)

type ActionWeights = dict[UserAction, int]

MAX_ACTION_ATTEMPTS = 8


def leave_domain(context: SimulatorContext) -> None:
    """Produce no utterance. Sampling this action ends the user's turns in the domain."""


_AFTER_ENTITY: ActionWeights = {
    requests.request_slots: 24,
    requests.combine_slot_requests: 6,
    answers.accept_entity_and_continue: 6,
    booking.request_booking: 26,
    selection.request_alternative: 10,
    selection.request_list: 7,
    constraints.update_constraint: 9,
    constraints.delete_constraint: 9,
    constraints.inform_dontcare: 3,
    constraints.inform_constraint: 5,
    selection.select_by_ordinal: 3,
    answers.answer_yes: 4,
    answers.accept_entity: 8,
    constraints.inform_contrasted_constraint: 3,
    constraints.edit_several_constraints: 8,
    constraints.swap_endpoints: 4,
    constraints.replace_feature: 4,
    constraints.inform_by_coreference: 3,
    constraints.inform_both_domains: 2,
    selection.request_sort: 6,
    answers.answer_no: 2,
    opening.reopen_domain: 4,
    domain_switch.clear_domain: 2,
    leave_domain: 9,
}
_AFTER_BOOKING: ActionWeights = {
    leave_domain: 40,
    booking.change_booking: 20,
    booking.cancel_booking: 14,
    booking.request_second_booking: 8,
    answers.answer_yes: 5,
    requests.request_slots: 6,
    answers.answer_no: 2,
    booking.repeat_booking_request: 2,
    booking.request_booking_reference: 4,
    opening.reopen_domain: 8,
}

ACTIONS_BY_SYSTEM_ACT: Mapping[SystemActType | None, ActionWeights] = {
    SystemActType.NARROW: {
        answers.answer_request: 45,
        answers.answer_dontcare: 12,
        constraints.inform_constraint: 8,
        selection.request_list: 12,
        selection.select_by_ordinal: 4,
        selection.request_recommendation: 4,
        requests.request_slot_choices: 6,
        booking.inform_booking_detail: 4,
        constraints.inform_by_coreference: 4,
        answers.answer_yes: 1,
        selection.request_sort: 5,
        constraints.inform_contrasted_constraint: 6,
        constraints.edit_several_constraints: 8,
        constraints.swap_endpoints: 4,
        constraints.update_constraint: 6,
        constraints.delete_constraint: 6,
    },
    SystemActType.CONFIRM_VALUE: {
        answers.answer_yes: 50,
        answers.reject_checked_value: 50,
    },
    SystemActType.OFFER: _AFTER_ENTITY,
    SystemActType.DESCRIBE: _AFTER_ENTITY,
    SystemActType.ANSWER: {
        **_AFTER_ENTITY,
        answers.answer_yes: 0,
        answers.accept_entity: 16,
        answers.accept_entity_and_continue: 14,
        requests.request_slots: 10,
        leave_domain: 20,
    },
    SystemActType.LIST: {
        selection.select_by_ordinal: 70,
        selection.select_by_name: 15,
        selection.request_next_page: 8,
        constraints.update_constraint: 4,
        constraints.delete_constraint: 3,
    },
    SystemActType.NO_MATCH: {
        constraints.edit_several_constraints: 15,
        constraints.delete_constraint: 45,
        constraints.update_constraint: 35,
        constraints.inform_dontcare: 15,
        opening.reopen_domain: 8,
        domain_switch.clear_domain: 3,
        leave_domain: 5,
    },
    SystemActType.REQUEST: {
        answers.answer_request: 88,
        booking.inform_booking_detail: 4,
        booking.abandon_pending_booking: 5,
        answers.answer_dontcare: 1,
        requests.request_slots: 2,
    },
    SystemActType.CONFIRM: {
        constraints.swap_endpoints: 4,
        answers.answer_yes: 58,
        answers.answer_yes_and_request: 8,
        booking.repeat_booking_request: 7,
        answers.answer_no: 12,
        booking.amend_pending_booking: 16,
        booking.abandon_pending_booking: 4,
        requests.request_slots: 3,
    },
    SystemActType.BOOKED: _AFTER_BOOKING,
    SystemActType.CHANGED: {**_AFTER_BOOKING, leave_domain: 90},
    SystemActType.RECALL_BOOKING: {**_AFTER_BOOKING, leave_domain: 90},
    SystemActType.FAILED: {
        booking.amend_pending_booking: 70,
        selection.request_alternative: 15,
        booking.abandon_pending_booking: 10,
    },
    SystemActType.DISCARD_BOOKING: {
        booking.amend_pending_booking: 35,
        selection.request_alternative: 15,
        leave_domain: 50,
    },
}

SEARCH_ONLY_ACTIONS: ActionWeights = {
    constraints.update_constraint: 10,
    constraints.delete_constraint: 10,
    constraints.inform_dontcare: 6,
    constraints.edit_several_constraints: 7,
    constraints.inform_constraint: 6,
    constraints.inform_contrasted_constraint: 3,
    constraints.replace_feature: 6,
    constraints.inform_by_coreference: 5,
    constraints.inform_both_domains: 3,
    constraints.swap_endpoints: 2,
    booking.inform_booking_detail: 4,
}

# These are sampled uniformly, to resume the task after an out-of-domain turn.
RESUMPTION_ACTIONS: tuple[UserAction, ...] = (
    constraints.update_constraint,
    selection.request_list,
    constraints.inform_constraint,
    answers.answer_yes,
    constraints.delete_constraint,
)


def sample_next_utterance(
    context: SimulatorContext, *, is_search_only: bool = False
) -> SimulatedUtterance | None:
    """Sample the response to the last system act, or return None to leave the domain.

    With `is_search_only`, the user keeps editing the constraints unless there is a booking.
    """
    action_weights = ACTIONS_BY_SYSTEM_ACT.get(context.system_act_type)
    has_booking = context.pending_operation or context.active_booking
    if is_search_only and context.table and not has_booking:
        action_weights = SEARCH_ONLY_ACTIONS
    if not action_weights:
        return None
    weights = list(action_weights.values())
    for action in context.rng.choices(list(action_weights), weights, k=MAX_ACTION_ATTEMPTS):
        if action is leave_domain:
            break
        if utterance := action(context):
            logger.debug("User action after %s: %s", context.system_act_type, action.__name__)
            return utterance
    return None
