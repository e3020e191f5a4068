"""One user act's query of a table, and the entities that the user can refer to."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.core.schema import Domain
from tod_cli.core.slot_value import DONT_CARE, SlotValue
from tod_cli.dialogue.dialogue_state import DialogueState
from tod_cli.dialogue.policy.reasons import NameExcluded, NoMatchAvailable
from tod_cli.dialogue.policy.system_acts import SearchSummary
from tod_cli.kb.availability import Availability
from tod_cli.kb.failures import FailureReason
from tod_cli.kb.table import RowIndices, SortOrder, Table
from tod_cli.kb.table_io import Row


@dataclass(frozen=True)
class EntitySearch:
    """The search for the rows that satisfy `values` and pass `availability`. It runs lazily."""

    availability: Availability
    values: Mapping[str, SlotValue]  # the domain's belief state
    user_act: DialogueAct
    sort_order: SortOrder | None
    previous_act_type: str | None
    edited_names: frozenset[str]  # of the informable slots that the user act edited
    is_new: bool  # whether it edited a constraint other than the name
    is_name_ignored: bool = False

    @property
    def table(self) -> Table:
        """The table to search."""
        return self.availability.table

    @property
    def domain(self) -> Domain:
        """The domain of the table."""
        return self.table.domain

    @cached_property
    def name_constraint(self) -> dict[str, SlotValue]:
        """The constraint on the key column, if there is one."""
        key = self.domain.key
        return {name: value for name, value in self._all_constraints.items() if name == key}

    @cached_property
    def attribute_constraints(self) -> dict[str, SlotValue]:
        """The constraints on the other columns."""
        key = self.domain.key
        return {name: value for name, value in self._all_constraints.items() if name != key}

    @cached_property
    def bound_constraints(self) -> dict[str, SlotValue]:
        """The attribute constraints that are a minimum or a maximum."""
        constraints = self.attribute_constraints
        return {name: constraints[name] for name in constraints if self.domain.slots[name].bound}

    @cached_property
    def new_schedule_constraints(self) -> dict[str, SlotValue]:
        """The constraints that the user act put on an entity's own date and time."""
        schedule_names = {slot.name for slot in (*self.domain.date_slots, *self.domain.time_slots)}
        names = schedule_names & self.edited_names
        return {name: value for name, value in self.attribute_constraints.items() if name in names}

    @property
    def has_edits(self) -> bool:
        """Whether the user act edited any informable slot."""
        return bool(self.edited_names)

    @property
    def has_new_name(self) -> bool:
        """Whether the user act named an entity."""
        return self.domain.key in self.edited_names and bool(self.name_constraint)

    @cached_property
    def constraints(self) -> dict[str, SlotValue]:
        """The constraints in effect. If the name and the attributes conflict, the later apply."""
        if self.is_name_ignored or not self.name_constraint:
            return self.attribute_constraints
        combined = self.name_constraint | self.attribute_constraints
        if not self.attribute_constraints or self.table.search(combined):
            return combined
        if self.has_new_name:
            # The same name at another date or time is a different entity.
            return self.name_constraint | self.new_schedule_constraints
        if self.is_new or not self.table.search(self.name_constraint):
            return self.attribute_constraints
        return self.name_constraint

    @cached_property
    def row_indices(self) -> RowIndices:
        """The available matches. If there are none, a name or a question still finds its rows."""
        matches = self.table.search(self.constraints, self.sort_order)
        available_matches = self.availability.filter_rows(matches)
        if available_matches or self.is_name_ignored:
            return available_matches
        is_lookup = self.domain.key in self.constraints or self.user_act.requested_slots
        return matches if is_lookup else available_matches

    @cached_property
    def alternatives(self) -> EntitySearch:
        """This search without its name constraint, and with only available matches."""
        return self if self.is_name_ignored else replace(self, is_name_ignored=True)

    def summarize(self) -> SearchSummary:
        """Return the record of this search that a system act carries."""
        columns = [self.domain.slots[name].column for name in self.attribute_constraints]
        if self.sort_order:
            columns.append(self.sort_order.column)
        compared_columns = frozenset(filter(None, columns))
        return SearchSummary(self.constraints, len(self.row_indices), compared_columns)

    def count_relaxations(self) -> dict[str, int]:
        """Return the available match count without each constraint, if positive, largest first."""
        match_counts = {}
        for name in self.table.count_relaxed_matches(self.constraints):
            matches = self.table.search({**self.constraints, name: DONT_CARE})
            match_counts[name] = len(self.availability.filter_rows(matches))
        ranked = sorted(match_counts.items(), key=lambda item: -item[1])
        return {name: count for name, count in ranked if count}

    def get_unavailability_reason(self) -> FailureReason | None:
        """Return why no entity is offered although some satisfy the constraints, else None."""
        if self.row_indices:
            return None
        matches = self.table.search(self.constraints, self.sort_order)
        if not matches:
            return self._get_exclusion_reason()
        reason = self.availability.get_refusal_reason(self.table.rows[matches[0]])
        if reason is None or len(matches) == 1:
            return reason
        return NoMatchAvailable(self.domain, len(matches), reason)

    @cached_property
    def _all_constraints(self) -> dict[str, SlotValue]:
        informable_names = {slot.name for slot in self.domain.informable_slots}
        return {
            name: value
            for name, value in self.values.items()
            if name in informable_names and value.is_constraining
        }

    def _get_exclusion_reason(self) -> NameExcluded | None:
        """Return a reason if the user named an entity that the domain's filter excludes."""
        name = self.constraints.get(self.domain.key)
        if not (name and self.domain.filter) or self.table.search(self.name_constraint):
            return None
        matcher = self.table.get_matcher(self.domain.slots[self.domain.key])
        if not any(map(matcher.match, name.literals)):
            return None
        return NameExcluded(self.domain, name)


@dataclass(frozen=True, slots=True)
class Selection:
    """A search, with the row that "it" refers to and the rows that an ordinal indexes."""

    search: EntitySearch
    focused_index: int | None = None
    listed_indices: RowIndices = ()

    @property
    def entity(self) -> Row:
        """The focused row or, if there is none, the first match."""
        return self.search.table.rows[self._entity_index]

    @property
    def entity_id(self) -> str:
        """The id of `entity`."""
        return self.search.table.get_entity_id(self.entity)

    @property
    def ordinal_indices(self) -> RowIndices:
        """The rows that an ordinal indexes: those listed, else all the alternatives."""
        return self.listed_indices or self.search.alternatives.row_indices

    def focus_entity(self) -> Selection:
        """Return this selection with `entity` focused."""
        return replace(self, focused_index=self._entity_index)

    def select_alternatives(self) -> Selection:
        """Return this selection with no focus and no name constraint."""
        return Selection(self.search.alternatives, None, self.listed_indices)

    def get_unavailability_reason(self) -> FailureReason | None:
        """Return why there is no `entity` although some rows satisfy the constraints, else None."""
        return self.search.get_unavailability_reason() if self.focused_index is None else None

    @property
    def _entity_index(self) -> int:
        return self.search.row_indices[0] if self.focused_index is None else self.focused_index


def build_search(
    availability: Availability,
    dialogue_state: DialogueState,
    user_act: DialogueAct,
    edited_slots: Collection[str],
) -> EntitySearch:
    """Build the search of `user_act`, whose `edited_slots` are already set in `dialogue_state`."""
    domain = availability.table.domain
    edited_names = {slot.name for slot in domain.informable_slots if slot.name in edited_slots}
    # "Does it have parking?" is about the focused entity, even if it also sets the slot.
    is_new = bool(edited_names - {domain.key, *user_act.requested_slots})
    sort_order = dialogue_state.sort_orders.get(domain.name)
    if user_act.intent == Intent.SORT:
        sort_order = _get_requested_order(domain, user_act)
        user_act = DialogueAct(Intent.SORT)  # its arguments were the column and the direction
    return EntitySearch(
        availability=availability,
        values=dialogue_state.belief_state.get_domain_values(domain.name),
        user_act=user_act,
        sort_order=sort_order,
        previous_act_type=dialogue_state.previous_act_type,
        edited_names=frozenset(edited_names),
        is_new=is_new,
    )


def resolve_selection(search: EntitySearch, dialogue_state: DialogueState) -> Selection:
    """Resolve the entity that the user act of `search` refers to, given `dialogue_state`."""
    table = search.table
    user_act = search.user_act
    if user_act.intent == Intent.SORT:
        return Selection(search)
    listed_ids = () if search.is_new else dialogue_state.listed_entities.get(table.domain.name, ())
    selection = Selection(search, None, table.find_row_indices(listed_ids))
    focused_index = table.find_row_index(dialogue_state.focused_entities.get(table.domain.name))
    if user_act.ordinal:
        focused_index = _resolve_ordinal(selection.ordinal_indices, user_act.ordinal)
    elif search.has_new_name or search.is_new:
        is_still_match = focused_index in search.row_indices and not search.bound_constraints
        if not (is_still_match and user_act.intent == Intent.BOOK):
            focused_index = None
    return replace(selection, focused_index=focused_index)


def _get_requested_order(domain: Domain, user_act: DialogueAct) -> SortOrder | None:
    """Return the order by the first sortable slot that `user_act` requests, if there is one."""
    sortable_names = {slot.name for slot in domain.sortable_slots}
    for name in user_act.requested_slots:
        if name in sortable_names:
            return SortOrder(name, descending=user_act.ordinal == -1)
    return None


def _resolve_ordinal(row_indices: RowIndices, ordinal: int) -> int | None:
    """Return the row at `ordinal`, which counts from 1, or from the end if it is negative."""
    if abs(ordinal) > len(row_indices):
        return None
    return row_indices[ordinal - 1 if ordinal > 0 else ordinal]
