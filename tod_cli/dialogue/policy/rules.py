"""The policy: an ordered table of rules. The first that returns an output answers the user act."""

from tod_cli.dialogue.policy import booking_rules, search_rules
from tod_cli.dialogue.policy.rule_io import PolicyInput, PolicyOutput, Rule

# These apply only in a domain that takes bookings.
BOOKING_RULES: tuple[Rule, ...] = (
    booking_rules.explain_unknown_reference,
    booking_rules.discard_pending_booking,
    booking_rules.cancel_booking,
    booking_rules.change_booking,
    booking_rules.recall_referenced_booking,
    booking_rules.make_booking,
    booking_rules.confirm_pending_booking,
    booking_rules.amend_pending_booking,
    booking_rules.decline_pending_booking,
    booking_rules.accept_offer,
    booking_rules.recall_reported_booking,
    booking_rules.book_without_search,
)
RULES: tuple[Rule, ...] = (
    search_rules.answer_small_talk,  # the rules after it can rely on an active domain
    search_rules.reset_domain,
    *BOOKING_RULES,
    search_rules.confirm_uncertain_value,
    search_rules.explain_not_bookable,
    search_rules.acknowledge_act,
    search_rules.offer_next_match,
    search_rules.sort_matches,
    search_rules.list_matches,
    search_rules.answer_question,
    search_rules.search_entities,
)


def apply_rules(policy_input: PolicyInput) -> tuple[Rule, PolicyOutput]:
    """Return the first of `RULES` that applies to `policy_input`, and its output."""
    for rule in RULES:
        if rule in BOOKING_RULES and policy_input.domain.booking is None:
            continue
        if output := rule(policy_input):
            return rule, output
    raise AssertionError(f"no policy rule applies to the user act {policy_input.user_act}")
