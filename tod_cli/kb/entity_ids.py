"""Entity ids: the strings by which bookings and chats refer to a row. Their format is stored."""

import zlib

from tod_cli.core.schema import Domain
from tod_cli.core.slot_value import OneOf, SlotValue
from tod_cli.kb.table_io import Row

_ID_SEPARATOR = "|"


def compute_entity_ids(domain: Domain, row: Row) -> tuple[str, str]:
    """Return the base id and the checksum id of `row` in `domain`.

    The base id survives edits of cells that do not identify the row. The checksum id appends a
    checksum of all cells, and is used for rows that share a base id.
    """
    cells = tuple(row.get(column, "").lower() for column in _list_identifying_columns(domain))
    base_id = _ID_SEPARATOR.join(cells)
    if base_id.count(_ID_SEPARATOR) >= len(cells) or "\\" in base_id:
        base_id = OneOf(cells).serialize()  # escapes separators; too slow to run on every row
    checksum = zlib.crc32(_ID_SEPARATOR.join(row.values()).encode())
    return base_id, f"{base_id}{_ID_SEPARATOR}{checksum:08x}"


def parse_entity_id(domain: Domain, entity_id: str) -> dict[str, str]:
    """Return the lower-case cells that `entity_id` encodes, by column of `domain`."""
    cells = SlotValue.parse(entity_id).literals
    return dict(zip(_list_identifying_columns(domain), cells, strict=False))


def _list_identifying_columns(domain: Domain) -> list[str]:
    required_columns = [slot.name for slot in domain.requestable_slots if slot.required]
    return [domain.key, *required_columns]
