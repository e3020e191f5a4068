"""A domain that takes its names and roles from a Schema-Guided Dialogue service."""

import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tod_cli.core.errors import TodError
from tod_cli.core.inflection import inflect_noun, singularize
from tod_cli.core.schema import BookingRules, Domain, Slot, SlotRole
from tod_cli.core.slot_types import SlotTypeName
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.data.formats.sgd import Service, ServiceSlot, build_domain
from tod_cli.schema_inference.column_types import Column, split_header
from tod_cli.schema_inference.row_filter import infer_row_filters
from tod_cli.schema_inference.slot_roles import (
    DomainDraft,
    attach_table,
    build_slot,
    create_booking_slot,
    find_key_column,
    to_slot_name,
)


def draft_service(service: Service, columns: Sequence[Column]) -> DomainDraft:
    """Return the domain of `service`, with the `columns` that are named as its slots."""
    table = _match_columns(service, [column for column in columns if column.distinct_values])
    intent_slots = service.get_intent_slots(False) | service.get_intent_slots(True)
    if undeclared := sorted(intent_slots - {slot.name for slot in service.slots}):
        raise TodError(
            f'An intent of {service.service_name} takes "{undeclared[0]}". Add it to its slots.'
        )
    name_columns = {name: c for name, c in table.items() if name.endswith(("name", "title"))}
    key = find_key_column(name_columns, "")
    declared_slots = build_domain(service).slots
    slots = {}
    for service_slot in service.slots:
        name = service_slot.name
        role = _infer_role(service, name, table)
        if role == "tell" and table and name not in table:
            continue
        slot_type = "name" if name == key else _infer_type(declared_slots[name], table, role)
        slot = build_slot(name, slot_type, role)
        slots[name] = replace(
            slot,
            description=service_slot.description,
            words=_infer_slot_words(slot, service_slot),
            values=declared_slots[name].values if slot_type == "category" else (),
            currency=table[name].currency if name in table else "",
            required=role == "search" and _is_required_by_every_search(service, name),
        )
    noun, *synonyms = _infer_nouns(service, slots.get(key or ""))
    domain = Domain(
        service.service_name,
        slots,
        words=(*inflect_noun(noun), *synonyms),
        description=service.description,
        booking=_build_booking_rules(service, slots),
    )
    if not table:
        return DomainDraft(domain)
    unmatched_columns = {}
    for column in columns:
        name = to_slot_name(column.header)
        if column not in table.values() and name not in slots:
            unmatched_columns[name] = column
    return attach_table(domain, table, key, infer_row_filters(unmatched_columns))


def _match_columns(service: Service, columns: Sequence[Column]) -> dict[str, Column]:
    """Return the `columns` that are named as slots of `service`, keyed by slot name."""
    columns_by_spelling = {normalize_alphanumeric(column.header): column for column in columns}
    table = {}
    for slot in service.slots:
        if column := columns_by_spelling.get(normalize_alphanumeric(slot.name)):
            table[slot.name] = column
    if columns and not table:
        raise TodError(f"The table has no column named as a slot of {service.service_name}.")
    return table


def _infer_role(service: Service, name: str, table: Mapping[str, Column]) -> SlotRole:
    """Return "tell" if no intent takes the slot `name`, and "book" if it cannot be searched."""
    search_slots = service.get_intent_slots(False)
    if name not in search_slots | service.get_intent_slots(True):
        return "tell"
    is_searchable = name in table if table else name in search_slots
    return "search" if is_searchable else "book"


def _infer_type(declared_slot: Slot, table: Mapping[str, Column], role: SlotRole) -> SlotTypeName:
    if column := table.get(declared_slot.name):
        return "category" if column.type == "text" and role == "search" else column.type
    if declared_slot.type == "text":
        return create_booking_slot(declared_slot.name).type
    return declared_slot.type


def _is_required_by_every_search(service: Service, name: str) -> bool:
    searches = [intent for intent in service.intents if not intent.is_transactional]
    return bool(searches) and all(name in intent.required_slots for intent in searches)


def _build_booking_rules(service: Service, slots: Mapping[str, Slot]) -> BookingRules | None:
    """Return the rules of the first transactional intent of `service`."""
    for intent in service.intents:
        if intent.is_transactional:
            required_slot_names = (
                name for name in intent.required_slots if slots[name].role == "book"
            )
            return BookingRules(needs=tuple(required_slot_names))
    return None


def _infer_slot_words(slot: Slot, service_slot: ServiceSlot) -> tuple[str, ...]:
    """Return the label of `slot`, and the noun that starts its description: "City where ..."."""
    description = service_slot.description.lower()
    head = re.split(r" (?:of|for|where|per|in|to|is|which|that) ", description)[0]
    if slot.type in ("yesno", "place") or slot.units or head == slot.label:
        return slot.words
    return (slot.label, head) if 0 < len(head.split()) <= 3 else slot.words


def _infer_nouns(service: Service, key_slot: Slot | None) -> list[str]:
    """Return singular nouns from "Name of the stylist/salon", else from a FindApartment intent."""
    description = key_slot.description.lower() if key_slot else ""
    if match := re.fullmatch(r"name of (?:the|a|an) (.{3,40})", description):
        nouns = match[1].split("/")
    else:
        searches = (intent for intent in service.intents if not intent.is_transactional)
        nouns = [" ".join(split_header(intent.name)[1:]) for intent in searches]
    service_words = (word for word in split_header(service.service_name) if not word.isdigit())
    nouns = list(filter(None, nouns)) or [" ".join(service_words)]
    return list(dict.fromkeys(singularize(noun.strip()) for noun in nouns))
