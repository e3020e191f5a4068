"""Grouping of a flat list of messages into dialogues."""

import re
from collections.abc import Sequence
from itertools import pairwise

from tod_cli.core.errors import TodError
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.data.log_options import LogOptions
from tod_cli.data.logs.columns import find_columns
from tod_cli.data.logs.message import Message, Role
from tod_cli.data.logs.ordering import measure_direction, measure_sequence_step

_PARENT_COLUMN = re.compile(r"(in)?(replyto|responseto|parent)\w*")
_MESSAGE_ID_COLUMN = re.compile(r"(tweet|message|msg|post|comment|status|utterance)?id")
# These describe a message, so repeated values in them do not suggest a dialogue id.
_ANNOTATION_COLUMN = re.compile(
    r".*(intent|sentiment|emotion|confidence|score|rating|label|tags?|act|type|lang|language"
    r"|status|time|timestamp|date|turn|turnid|turnno|turnnumber|length|latency|tokens)"
)


def group_by_id(messages: Sequence[Message], default_id: str) -> dict[str, list[Message]]:
    """Group `messages` by `dialogue_id`. A missing id is the previous one, or `default_id`."""
    groups: dict[str, list[Message]] = {}
    dialogue_id = default_id
    for message in messages:
        dialogue_id = message.dialogue_id or dialogue_id
        groups.setdefault(dialogue_id, []).append(message)
    return groups


def infer_dialogue_ids(
    messages: Sequence[Message], id_prefix: str, options: LogOptions, location: object
) -> None:
    """Set `dialogue_id` on `messages` that have no dialogue column, or raise if it is ambiguous.

    The evidence is a reply-to column, an `id` column that repeats, or turn numbers that restart.
    """
    columns = _list_columns(messages)
    id_column = _find_column(columns, _MESSAGE_ID_COLUMN)
    parent_column = _find_column(columns, _PARENT_COLUMN)
    if id_column and parent_column and any(_get_cell(item, parent_column) for item in messages):
        _follow_replies(messages, id_column, parent_column)
    elif not (id_column and _use_id_column(messages, id_column)):
        _check_no_unknown_id(messages, options, location)
        _split_at_restarts(messages, id_prefix)


def _find_column(columns: Sequence[str], pattern: re.Pattern[str]) -> str | None:
    return next((name for name in columns if pattern.fullmatch(normalize_alphanumeric(name))), None)


def _check_no_unknown_id(
    messages: Sequence[Message], options: LogOptions, location: object
) -> None:
    """Raise if a metadata column divides `messages` as a dialogue id would."""
    utterance_messages = [message for message in messages if message.role is not Role.NON_UTTERANCE]
    columns = _list_columns(utterance_messages)
    timestamp_column = find_columns(columns, options).timestamp
    for column in columns:
        is_annotation = _ANNOTATION_COLUMN.fullmatch(normalize_alphanumeric(column))
        if is_annotation or column == timestamp_column:
            continue
        if _is_partition(utterance_messages, column):
            raise TodError(
                f'{location}: the column "{column}" may be a dialogue id. If it is, pass '
                f'--dialogue-column "{column}"; for one dialogue, pass --dialogue-column none.'
            )


def _is_partition(messages: Sequence[Message], column: str) -> bool:
    roles_by_value: dict[str, set[Role | None]] = {}
    value = _get_cell(messages[0], column)
    if not value:
        return False
    for message in messages:
        value = _get_cell(message, column) or value
        roles_by_value.setdefault(value, set()).add(message.role)
    if not 1 < len(roles_by_value) < len(messages):
        return False
    all_roles = {message.role for message in messages}
    complete_count = sum(roles == all_roles for roles in roles_by_value.values())
    return 3 * complete_count >= len(roles_by_value)


def _use_id_column(messages: Sequence[Message], column: str) -> bool:
    """Use `column` as the dialogue id if it repeats, and otherwise as the message order."""
    values = [_get_cell(message, column) for message in messages]
    if len(set(values) - {""}) == len(values):
        _number_by_descending_ids(messages, values)
        return False
    if normalize_alphanumeric(column) != "id" or not values[0]:
        return False
    for message, value in zip(messages, values, strict=True):
        message.dialogue_id = value
        message.metadata.pop(column, None)
    return True


def _number_by_descending_ids(messages: Sequence[Message], ids: Sequence[str]) -> None:
    """Use `ids` as sequence numbers if they only descend, as in a newest-first export."""
    if any(item.sequence_number is not None for item in messages):
        return
    numbers = [float(value) for value in ids if value.isdecimal()]
    if len(numbers) == len(ids) and numbers == sorted(numbers, reverse=True):
        for message, number in zip(messages, numbers, strict=True):
            message.sequence_number = number


def _follow_replies(messages: Sequence[Message], id_column: str, parent_column: str) -> None:
    """Name each thread after its root message, and number messages by their depth in it."""
    parents = {_get_cell(item, id_column): _get_cell(item, parent_column) for item in messages}
    positions: dict[str, tuple[str, int]] = {}  # for each id, the root and the depth
    for message in messages:
        message_id = _get_cell(message, id_column)
        path: dict[str, None] = {}
        ancestor = message_id
        while ancestor not in positions and ancestor not in path and parents.get(ancestor):
            path[ancestor] = None
            ancestor = parents[ancestor]
        root, depth = positions.setdefault(ancestor, (ancestor, 0))
        for distance, descendant in enumerate(reversed(path), start=1):
            positions[descendant] = root, depth + distance
        message.dialogue_id, message.sequence_number = positions[message_id]


def _split_at_restarts(messages: Sequence[Message], id_prefix: str) -> None:
    numbers = [message.sequence_number for message in messages]
    if None in numbers or len(set(numbers)) == len(numbers):
        return
    direction = -1 if measure_direction(messages) < 0 else 1
    dialogue_count = 1
    for previous, current in pairwise(messages):
        if direction * measure_sequence_step(previous, current) < 0:
            dialogue_count += 1
            current.dialogue_id = f"{id_prefix}-{dialogue_count}"


def _list_columns(messages: Sequence[Message]) -> list[str]:
    columns: dict[str, object] = {}
    for message in messages:
        columns.update(message.metadata)
    return list(columns)


def _get_cell(message: Message, column: str) -> str:
    """Return the scalar in `column`, without the ".0" that data frames add to integer ids."""
    value = message.metadata.get(column)
    return str(value).removesuffix(".0") if isinstance(value, str | int | float) else ""
