"""The input and the output of a user action."""

import random
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property

from tod_cli.core.belief_state import SlotKey
from tod_cli.core.dialogue_act import DialogueAct
from tod_cli.core.schema import Domain, Slot
from tod_cli.core.slot_value import OneOf, SlotValue
from tod_cli.core.system_act import SystemActType
from tod_cli.dialogue.dialogue_state import DialogueState
from tod_cli.kb.booking_store import Booking
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.table import Table
from tod_cli.kb.table_io import Row
from tod_cli.simulation.user_nlg import UserNlg

type DomainUpdates = Mapping[str, SlotValue | None]  # by slot name; None clears the slot

type UserAction = Callable[[SimulatorContext], SimulatedUtterance | None]
"""One user behavior. It returns None if it is not applicable in the context."""


@dataclass(frozen=True, slots=True)
class SimulatedUtterance:
    """The text of a user turn, with its labels."""

    text: str
    act: DialogueAct
    updates: DomainUpdates = field(default_factory=dict)  # in the context's domain
    other_domain_updates: Mapping[SlotKey, SlotValue | None] = field(default_factory=dict)


@dataclass(frozen=True)
class SimulatorContext:
    """What the simulated user knows about `domain` before a turn."""

    kb: KnowledgeBase
    nlg: UserNlg
    rng: random.Random
    domain: Domain
    dialogue_state: DialogueState
    system_act_type: SystemActType | None = None
    """The type of the last system act; None before the first turn."""
    requested_slot_names: Set[str] = frozenset()
    """The slots of `domain` that the last system act requested."""
    checked_slot_name: str | None = None
    """The slot of `domain` whose value the last system act asked the user to confirm."""
    mentioned_entities: Sequence[Row] = ()
    """The entities of `domain` that the system named within the model's entity memory."""
    active_booking: Booking | None = None
    """The most recent active booking in `domain`."""
    selects_entity_on_request: bool = False
    """Whether asking about an entity puts its name in the state, as in MultiWOZ's labels."""

    @cached_property
    def slot_values(self) -> dict[str, SlotValue]:
        """The belief state of `domain`, by slot name."""
        return self.dialogue_state.belief_state.get_domain_values(self.domain.name)

    @cached_property
    def table(self) -> Table | None:
        """The table that the user can search, if `domain` has one."""
        return self.kb.get_searchable_table(self.domain.name)

    @cached_property
    def name_slot(self) -> Slot | None:
        """The slot that holds an entity's name, if entities have names."""
        key_slot = self.domain.slots.get(self.domain.key)
        return key_slot if key_slot and key_slot.type == "name" else None

    @cached_property
    def identifying_time_slots(self) -> list[Slot]:
        """The exact times by which a user selects an entity that has no name."""
        return [slot for slot in self.domain.identifying_slots if slot.type == "time"]

    @cached_property
    def constraint_slots(self) -> list[Slot]:
        """The informable slots that narrow a search without selecting an entity."""
        return [
            slot
            for slot in self.domain.informable_slots
            if slot.type != "name" and slot not in self.identifying_time_slots
        ]

    @cached_property
    def constrained_slots(self) -> list[Slot]:
        """The `constraint_slots` that have a value other than `dontcare`."""
        slots = [slot for slot in self.constraint_slots if slot.name in self.slot_values]
        return [slot for slot in slots if self.slot_values[slot.name].is_constraining]

    @cached_property
    def unset_slots(self) -> list[Slot]:
        """The `constraint_slots` that have no value."""
        return [slot for slot in self.constraint_slots if slot.name not in self.slot_values]

    @cached_property
    def booking_slots(self) -> list[Slot]:
        """The slots with the role `book`."""
        return [slot for slot in self.domain.state_slots if slot.role == "book"]

    @cached_property
    def requested_slots(self) -> list[Slot]:
        """The slots in `requested_slot_names`, in schema order."""
        return [slot for slot in self.domain.state_slots if slot.name in self.requested_slot_names]

    @property
    def pending_operation(self) -> str | None:
        """The operation of the pending booking: "book", "change" or "cancel"; None if none."""
        pending_booking = self.dialogue_state.pending_booking
        return pending_booking.operation if pending_booking else None

    @cached_property
    def focused_entity(self) -> Row | None:
        """The row that "it" refers to."""
        return self.find_entity(self.dialogue_state.focused_entities.get(self.domain.name))

    def find_entity(self, entity_id: str | None) -> Row | None:
        """Return the row of `entity_id` in `table`, or None if there is none."""
        if self.table is None or entity_id is None:
            return None
        row_index = self.table.find_row_index(entity_id)
        return None if row_index is None else self.table.rows[row_index]

    def normalize_cell(self, slot: Slot, cell: str) -> OneOf:
        """Convert the table cell `cell` to a value of `slot`."""
        return OneOf((self.kb.normalize_literal(self.domain.name, slot.name, cell),))

    def get_selection_updates(self) -> dict[str, SlotValue | None]:
        """Return the updates that put the focused entity in the state.

        They are empty unless the system named it recently, since the model must copy the value.
        """
        entity = self.focused_entity
        if entity is None or entity not in self.mentioned_entities:
            return {}
        return {
            slot.name: self.normalize_cell(slot, entity[slot.name])
            for slot in self.domain.identifying_slots
            if entity[slot.name]
        }

    def get_deselection_updates(self) -> dict[str, SlotValue | None]:
        """Return the updates that remove the selected entity from the state."""
        slots = [self.name_slot] if self.name_slot else self.identifying_time_slots
        return dict.fromkeys(slot.name for slot in slots)
