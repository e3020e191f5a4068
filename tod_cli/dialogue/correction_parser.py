"""Parsing a typed correction: `hotel area north`, `area=north`, or a Lev."""

import re
from dataclasses import dataclass
from datetime import date

from tod_cli.core.belief_state import SlotKey, SlotUpdates, State
from tod_cli.core.errors import TodError, format_suggestion
from tod_cli.core.lev import NULL, parse_lev
from tod_cli.core.schema import Domain, Slot
from tod_cli.kb.knowledge_base import KnowledgeBase

_NAME_SEPARATOR = re.compile(r"\s*=\s*|[.-]\s*|\s+(?:-\s+)?")


@dataclass(frozen=True, slots=True)
class CorrectionParser:
    """Parse and validate corrections to `state` against the schema and tables of `kb`.

    A correction may omit `active_domain`. Relative dates count from `today`.
    """

    kb: KnowledgeBase
    state: State
    active_domain: str | None
    today: date

    def parse_updates(self, text: str) -> SlotUpdates:
        """Return the slot updates in `text`, with their values as typed."""
        if text.startswith("["):
            return parse_lev(text, self.kb.schema.get_slot_names())
        domain, remainder = self._split_domain(text)
        slot_name, value_text = _split_first_name(remainder)
        slot = _get_slot(domain, slot_name) if slot_name else None
        if slot is None or not value_text:
            raise TodError("Give a slot and a value: DOMAIN SLOT VALUE")
        return {(domain.name, slot.name): None if value_text == NULL else value_text}

    def validate_updates(self, updates: SlotUpdates) -> SlotUpdates:
        """Return `updates` with normalized names and values; raise `TodError` on an invalid one."""
        validated_updates: dict[SlotKey, str | None] = {}
        for (domain_name, slot_name), value in updates.items():
            domain = self.get_domain(domain_name)
            key = domain.name, _get_slot(domain, slot_name).name
            if value in (None, ""):
                validated_updates[key] = None
            else:
                validated_updates[key] = self.validate_value(key, str(value))
        return validated_updates

    def parse_slot_keys(self, text: str) -> list[SlotKey]:
        """Return the slots that `text` names or, for a domain alone, all of its set slots."""
        domain, remainder = self._split_domain(text)
        slot_names = [_get_slot(domain, name).name for name in remainder.split()]
        if not slot_names:
            slot_names = list(self.state.get_domain_values(domain.name))
        return [(domain.name, slot_name) for slot_name in slot_names]

    def validate_value(self, key: SlotKey, text: str) -> str:
        """Return `text` as the serialized value of the slot `key`, or raise `TodError`."""
        domain_name, slot_name = key
        value = self.kb.parse_value(domain_name, slot_name, text, self.today)
        serialized_value = value.serialize()
        if not serialized_value:
            raise TodError(f'"{text}" is not a value of {slot_name}. Give a value, or clear it.')
        if validation_error := self.kb.get_validation_error(domain_name, slot_name, value):
            raise TodError(validation_error)
        return serialized_value

    def get_domain(self, name: str) -> Domain:
        """Return the domain called `name`, ignoring case, or raise `TodError`."""
        domains = {domain.name.lower(): domain for domain in self.kb.schema.domains.values()}
        if name.lower() not in domains:
            problem = f'There is no domain "{name}".' if name else "Name a domain."
            raise TodError(f"{problem} {format_suggestion(name.lower(), domains)}")
        return domains[name.lower()]

    def _split_domain(self, text: str) -> tuple[Domain, str]:
        """Return the domain that `text` names or implies, and the rest of `text`."""
        first_name, remainder = _split_first_name(text)
        domains = self.kb.schema.domains
        implied_domain: Domain | None
        if len(domains) == 1:
            [implied_domain] = domains.values()
            # Any other name is taken for a slot, so that a typo gets a slot's error message.
            if first_name and first_name.lower() != implied_domain.name.lower():
                return implied_domain, text
        else:
            implied_domain = domains.get(self.active_domain or "")
        if implied_domain and first_name not in domains:
            slot_names = {slot_name.lower() for slot_name in implied_domain.slots}
            if first_name.lower() in slot_names:
                return implied_domain, text
        return self.get_domain(first_name), remainder


def _split_first_name(text: str) -> tuple[str, str]:
    """Split `text` after its first name, as in `hotel area`, `hotel.area` or `area=north`."""
    name, *remainder = _NAME_SEPARATOR.split(text, maxsplit=1)
    return name, "".join(remainder)


def _get_slot(domain: Domain, name: str) -> Slot:
    """Return the state slot of `domain` called `name`, ignoring case, or raise `TodError`."""
    slots = {slot.name.lower(): slot for slot in domain.state_slots}
    if name.lower() not in slots:
        suggestion = format_suggestion(name.lower(), slots)
        raise TodError(f'{domain.name} has no slot "{name}". {suggestion}')
    return slots[name.lower()]
