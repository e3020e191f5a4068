"""The system acts that present a search: offer, describe, answer, list, narrow or no match."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from tod_cli.core.schema import Domain, Slot
from tod_cli.core.system_act import SystemActType
from tod_cli.dialogue.policy import system_acts as acts
from tod_cli.dialogue.policy.entity_search import EntitySearch, Selection
from tod_cli.dialogue.policy.reasons import LastMatch, NotSortable, OnlyMatch, OrdinalOutOfRange
from tod_cli.kb.failures import FailureReason
from tod_cli.kb.table_io import Row

PAGE_SIZE = 5
MAX_CHOICE_COUNT = 8
MAX_CHOICE_ROW_COUNT = 1000  # the matches that are read to find a slot's most frequent cells
MAX_UNNARROWED_MATCH_COUNT = 3  # with more matches and few constraints, ask before offering


class SearchResponse(NamedTuple):
    """System acts, and the selection that the next turn starts from."""

    selection: Selection
    main_act: acts.MainAct
    supplements: tuple[acts.SupplementaryAct, ...] = ()


def find_blocking_response(selection: Selection) -> SearchResponse | None:
    """Return the response that says why `selection` has no entity yet, or None if it has one."""
    if selection.focused_index is not None:
        return None
    search = selection.search
    if search.user_act.ordinal and selection.ordinal_indices:
        return _explain_failure(selection, OrdinalOutOfRange(len(selection.ordinal_indices)))
    if reason := search.get_unavailability_reason():
        return _explain_failure(selection, reason)
    domain = search.domain
    if not search.row_indices:
        relaxations = search.count_relaxations()
        no_match = acts.NoMatch(domain=domain, search=search.summarize(), relaxations=relaxations)
        return SearchResponse(selection, no_match)
    missing_slots = tuple(
        slot for slot in domain.informable_slots if slot.required and slot.name not in search.values
    )
    if not missing_slots or search.name_constraint:
        return None
    request = acts.Request(domain=domain, slots=missing_slots, search=search.summarize())
    return SearchResponse(selection, request)


def present_matches(selection: Selection) -> SearchResponse:
    """Offer or describe an entity of `selection`, or ask for a slot that narrows its search."""
    if _is_focus_outdated(selection):
        selection = replace(selection, focused_index=None)
    if response := find_blocking_response(selection):
        return response
    search = selection.search
    domain = search.domain
    is_unique = len(search.row_indices) == 1
    is_named = domain.key in search.constraints
    if selection.focused_index is not None or search.user_act.ordinal or (is_named and is_unique):
        return _describe_entity(selection)
    if slot := _choose_narrowing_slot(search):
        narrow = acts.Narrow(domain=domain, search=search.summarize(), slot=slot)
        return SearchResponse(selection, narrow)
    if is_unique and not domain.is_timetable:
        return _describe_entity(selection)
    offer = acts.Offer(domain=domain, search=search.summarize(), entity=selection.entity)
    return SearchResponse(selection.focus_entity(), offer)


def present_requested_slots(selection: Selection) -> SearchResponse:
    """Give the slots that the user requested of the entity of `selection`."""
    if response := find_blocking_response(selection):
        return response
    search = selection.search
    domain = search.domain
    slots = [domain.slots[name] for name in search.user_act.requested_slots]
    if not slots:
        return _describe_entity(selection)
    has_focus = selection.focused_index is not None
    is_category_request = (
        len(slots) == 1 and slots[0].type == "category" and slots[0].role == "search"
    )
    if is_category_request and not has_focus and len(search.row_indices) > 1:
        # With no focused entity, "which area?" asks for the values to choose from.
        choices = _find_frequent_cells(search, slots[0])
        narrow = acts.Narrow(
            domain=domain, search=search.summarize(), slot=slots[0], choices=choices
        )
        return SearchResponse(selection, narrow)
    entity = selection.entity
    known_slots = tuple(slot for slot in slots if entity[slot.name])
    unknown_slots = tuple(slot for slot in slots if not entity[slot.name])
    answer = acts.Answer(
        domain=domain,
        search=search.summarize(),
        entity=entity,
        slots=known_slots,
        is_entity_named=bool(search.user_act.ordinal) or not (has_focus and known_slots),
    )
    supplements = (acts.InformUnknown(unknown_slots),) if unknown_slots else ()
    return SearchResponse(selection.focus_entity(), answer, supplements)


def present_top_ranked_entity(selection: Selection) -> SearchResponse:
    """Describe the first alternative of `selection` in its sort order, such as the cheapest."""
    selection = selection.select_alternatives()
    if response := find_blocking_response(selection):
        return response
    search = selection.search
    domain = search.domain
    if search.sort_order is None or not selection.entity[search.sort_order.column]:
        return _explain_failure(selection, NotSortable(domain))
    describe = acts.Describe(domain=domain, search=search.summarize(), entity=selection.entity)
    rank = acts.InformRank(domain, search.sort_order, len(search.row_indices))
    return SearchResponse(selection.focus_entity(), describe, (rank,))


def present_next_match(selection: Selection, previous_entity_id: str | None) -> SearchResponse:
    """Describe the alternative after `previous_entity_id`, or continue the list of `selection`."""
    if _is_list_open(selection):
        return present_page(selection)
    row_indices = selection.search.alternatives.row_indices
    previous_index = selection.search.table.find_row_index(previous_entity_id)
    if previous_index not in row_indices:
        return present_matches(selection.select_alternatives())
    if previous_index == row_indices[-1]:
        return _explain_failure(selection, OnlyMatch() if len(row_indices) == 1 else LastMatch())
    next_index = row_indices[row_indices.index(previous_index) + 1]
    return _describe_entity(replace(selection, focused_index=next_index))


def present_page(selection: Selection) -> SearchResponse:
    """List the first page of the alternatives of `selection`, or the page after the last one."""
    selection = selection.select_alternatives()
    if response := find_blocking_response(selection):
        return response
    search = selection.search
    row_indices = search.row_indices
    start = 0
    if _is_list_open(selection) and selection.listed_indices[-1] in row_indices[:-1]:
        start = row_indices.index(selection.listed_indices[-1]) + 1
    page_indices = row_indices[start : start + PAGE_SIZE]
    list_entities = acts.ListEntities(
        domain=search.domain,
        search=search.summarize(),
        entities=tuple(search.table.rows[index] for index in page_indices),
        remaining_count=len(row_indices) - start - len(page_indices),
    )
    return SearchResponse(replace(selection, listed_indices=page_indices), list_entities)


def inform_attributes(
    domain: Domain, entity: Row, slot_names: Collection[str]
) -> tuple[acts.SupplementaryAct, ...]:
    """Return an act with the known cells of `entity` among `slot_names`, or none if none is."""
    slots = tuple(
        slot
        for slot in domain.requestable_slots
        if slot.name in slot_names and entity.get(slot.name)
    )
    return (acts.InformAttributes(domain, entity, slots),) if slots else ()


def _describe_entity(selection: Selection) -> SearchResponse:
    """Describe the entity of `selection`, with the reason if it is unavailable."""
    search = selection.search
    domain = search.domain
    entity = selection.entity
    supplements: tuple[acts.SupplementaryAct, ...] = ()
    if search.is_new and search.bound_constraints:
        supplements = (acts.InformBounds(domain, search.bound_constraints),)
    elif search.has_new_name:
        # A user who looks an entity up by name usually needs to contact or visit it.
        contact_names = [slot.name for slot in domain.requestable_slots if _is_contact_slot(slot)]
        supplements = inform_attributes(domain, entity, contact_names)
    reason = search.availability.get_refusal_reason(entity)
    if reason:
        supplements += (acts.InformUnavailable(reason),)
    describe = acts.Describe(
        domain=domain, search=search.summarize(), entity=entity, is_available=reason is None
    )
    return SearchResponse(selection.focus_entity(), describe, supplements)


def _explain_failure(selection: Selection, reason: FailureReason) -> SearchResponse:
    search = selection.search
    explain = acts.Explain(domain=search.domain, reason=reason, match_count=len(search.row_indices))
    return SearchResponse(selection, explain)


def _is_contact_slot(slot: Slot) -> bool:
    return slot.role == "tell" and (slot.type == "phone" or "address" in slot.name)


def _is_list_open(selection: Selection) -> bool:
    """Return whether the previous response listed the rows in `selection`."""
    is_after_list = selection.search.previous_act_type == SystemActType.LIST
    return is_after_list and bool(selection.listed_indices)


def _is_focus_outdated(selection: Selection) -> bool:
    """Return whether the focused entity was offered before a date or time that rules it out."""
    search = selection.search
    if selection.focused_index is None or search.user_act.ordinal or search.name_constraint:
        return False
    if not search.row_indices or selection.focused_index in search.row_indices:
        return False
    return search.availability.get_refusal_reason(selection.entity) is not None


def _choose_narrowing_slot(search: EntitySearch) -> Slot | None:
    """Return the slot to ask for before an offer, while `search` has few constraints."""
    domain = search.domain
    if len(search.row_indices) <= MAX_UNNARROWED_MATCH_COUNT:
        return None
    if search.previous_act_type == SystemActType.NARROW and not search.has_edits:
        return None
    if not domain.is_timetable and any(slot.required for slot in domain.informable_slots):
        return None
    optional_slots = [
        slot
        for slot in domain.informable_slots
        if not (slot.required or slot.column) and slot.type != "name"
    ]
    unset_slots = [slot for slot in optional_slots if slot.name not in search.values]
    max_set_count = 0 if domain.is_timetable else 1
    if len(optional_slots) - len(unset_slots) > max_set_count:
        return None
    return next((slot for slot in unset_slots if slot.type != "yesno"), None)


def _find_frequent_cells(search: EntitySearch, slot: Slot) -> tuple[str, ...]:
    """Return the most frequent known cells of `slot` among the matches of `search`."""
    row_indices = search.row_indices[:MAX_CHOICE_ROW_COUNT]
    cells = [search.table.rows[index][slot.name] for index in row_indices]
    cell_counts = Counter(filter(None, cells))
    return tuple(cell for cell, _ in cell_counts.most_common(MAX_CHOICE_COUNT))
