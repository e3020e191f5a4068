"""What the simulated user learns from a system turn, derived from its act and never its text."""

from collections.abc import Collection
from dataclasses import dataclass

from tod_cli.core.schema import Slot
from tod_cli.core.templates import find_placeholders
from tod_cli.dialogue.policy.system_acts import (
    ConfirmValue,
    ListEntities,
    MainAct,
    Narrow,
    Request,
)
from tod_cli.kb.table_io import Row

_BOOKING_PLACEHOLDERS = frozenset({"request", "details"})  # these give the name and the times
_ATTRIBUTE_PLACEHOLDERS = frozenset({"features", "summary"})  # these give the times


@dataclass(frozen=True, slots=True)
class SystemTurn:
    """The main act of a system turn, and the entities that its response identified."""

    act: MainAct
    mentioned_entities: tuple[Row, ...] = ()

    def is_in_domain(self, domain_name: str) -> bool:
        """Return whether the act belongs to the domain `domain_name`."""
        return self.act.domain is not None and self.act.domain.name == domain_name

    @property
    def requested_slot_names(self) -> frozenset[str]:
        """The slots that the act asks the user to fill."""
        match self.act:
            case Request(slots=slots):
                return frozenset(slot.name for slot in slots)
            case Narrow(slot=slot):
                return frozenset({slot.name})
        return frozenset()

    @property
    def checked_slot_name(self) -> str | None:
        """The slot whose value the act asks the user to confirm."""
        return self.act.slot.name if isinstance(self.act, ConfirmValue) else None


def find_mentioned_entities(act: MainAct, template: str) -> tuple[Row, ...]:
    """Return the entities whose identifying slots `template` states when it realizes `act`."""
    if isinstance(act, ListEntities):
        return act.entities
    if act.domain is None or not act.entity:
        return ()
    placeholders = set(find_placeholders(template))
    if isinstance(act, Request) and act.is_entity_named:
        placeholders.add(act.domain.key)
    is_identified = all(
        _is_slot_stated(slot, placeholders) for slot in act.domain.identifying_slots
    )
    return (act.entity,) if is_identified else ()


def _is_slot_stated(slot: Slot, placeholders: Collection[str]) -> bool:
    if slot.name in placeholders or not _BOOKING_PLACEHOLDERS.isdisjoint(placeholders):
        return True
    return slot.type == "time" and not _ATTRIBUTE_PLACEHOLDERS.isdisjoint(placeholders)
