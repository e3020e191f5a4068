"""Parsing the `--slots` option into domains that have no table."""

from collections.abc import Sequence

from msgspec.structs import replace

from tod_cli.core.errors import TodError, format_suggestion
from tod_cli.core.inflection import inflect_noun
from tod_cli.core.schema import Domain, Slot
from tod_cli.core.slot_types import SLOT_TYPE_NAMES, SlotTypeName
from tod_cli.core.slot_value import SlotValue
from tod_cli.schema_inference.column_types import split_header
from tod_cli.schema_inference.slot_roles import build_slot, to_slot_name


def parse_slot_specs(specs: Sequence[str], default_domain_name: str) -> list[Domain]:
    """Parse `specs` of the forms `slot`, `domain.slot`, `slot:date` and `slot=a|b`."""
    slots_by_domain: dict[str, dict[str, Slot]] = {}
    for spec in specs:
        domain_name, slot = _parse_slot_spec(spec)
        domain_name = to_slot_name(domain_name or default_domain_name) or "domain"
        slots_by_domain.setdefault(domain_name, {})[slot.name] = slot
    return [
        Domain(name, slots, words=inflect_noun(" ".join(split_header(name))))
        for name, slots in slots_by_domain.items()
    ]


def _parse_slot_spec(spec: str) -> tuple[str, Slot]:
    """Return the domain name of `spec`, which may be empty, and its slot."""
    declaration, _, value_list = spec.partition("=")
    path, _, type_name = declaration.partition(":")
    domain_name, _, name = path.rpartition(".")
    if type_name and type_name not in SLOT_TYPE_NAMES:
        suggestion = format_suggestion(type_name, SLOT_TYPE_NAMES)
        raise TodError(f'--slots: there is no type "{type_name}". {suggestion}')
    if not split_header(name):
        raise TodError(f'--slots: "{spec}" names no slot. Write it like city or size=big|small.')
    default_type: SlotTypeName = "category" if value_list else "text"
    slot_type = next(
        (candidate for candidate in SLOT_TYPE_NAMES if candidate == type_name), default_type
    )
    slot = build_slot(to_slot_name(name), slot_type)
    values = [literal.strip().lower() for literal in SlotValue.parse(value_list).literals]
    return domain_name, replace(slot, values=tuple(filter(None, values)))
