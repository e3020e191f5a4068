"""The entities that match a dialogue state, as a turn's `matches` and `/kb` report them."""

from contextlib import suppress

from tod_cli.dialogue.dialogue_state import DialogueState
from tod_cli.dialogue.policy.booking_context import BookingContext
from tod_cli.kb.failures import SearchUnavailableError
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.table import RowIndices


def find_available_matches(
    kb: KnowledgeBase,
    booking_context: BookingContext,
    dialogue_state: DialogueState,
    extra_domain: str | None = None,
) -> dict[str, RowIndices]:
    """Return the indices of the rows that match `dialogue_state`, for each of its domains.

    Rows that are unavailable in `booking_context` are left out, unless the user named one.
    `extra_domain` is searched even if the belief state has no slot of it.
    """
    belief_state = dialogue_state.belief_state
    matches = kb.find_matches(belief_state, dialogue_state.sort_orders)
    extra_table = kb.get_searchable_table(extra_domain)
    if extra_domain and extra_table and extra_domain not in matches:
        with suppress(SearchUnavailableError):
            matches[extra_domain] = extra_table.search(belief_state.get_domain_values(extra_domain))
    for domain_name, row_indices in matches.items():
        table = kb.tables[domain_name]
        if (domain_name, table.domain.key) not in belief_state:
            availability = booking_context.get_availability(table, dialogue_state)
            matches[domain_name] = availability.filter_rows(row_indices)
    return matches
