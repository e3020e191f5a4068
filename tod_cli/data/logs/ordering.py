"""Restoration of the order in which a log's messages were sent."""

from collections.abc import Sequence
from itertools import pairwise

from tod_cli.data.logs.message import Message
from tod_cli.data.logs.timestamps import SECONDS_PER_DAY


def measure_direction(messages: Sequence[Message]) -> int:
    """Return the count of forward steps minus backward steps between adjacent `messages`."""
    if not _has_order_keys(messages):
        return 0
    direction = 0
    for previous, current in pairwise(messages):
        step = _measure_time_step(previous, current) or measure_sequence_step(previous, current)
        direction += (step > 0) - (step < 0)
    return direction


def measure_sequence_step(previous: Message, current: Message) -> float:
    """Return the change in sequence number from `previous` to `current`, or 0 without one."""
    if previous.sequence_number is None or current.sequence_number is None:
        return 0
    return current.sequence_number - previous.sequence_number


def sort_messages(messages: list[Message], file_direction: int) -> list[Message]:
    """Return one dialogue's `messages`, oldest first. `file_direction` breaks a complete tie."""
    if not _has_order_keys(messages):
        return messages[::-1] if file_direction < 0 else messages
    if (measure_direction(messages) or file_direction) < 0:
        messages = messages[::-1]
    if all(message.timestamp and message.timestamp.day for message in messages):
        return sorted(messages, key=_get_time_key)
    numbers = [message.sequence_number for message in messages]
    if None not in numbers and len(set(numbers)) == len(numbers):
        return sorted(messages, key=lambda message: message.sequence_number or 0)
    return messages


def _has_order_keys(messages: Sequence[Message]) -> bool:
    return any(message.timestamp or message.sequence_number for message in messages)


def _get_time_key(message: Message) -> tuple[float, float]:
    return message.timestamp.seconds if message.timestamp else 0, message.sequence_number or 0


def _measure_time_step(previous: Message, current: Message) -> float:
    if previous.timestamp is None or current.timestamp is None:
        return 0
    if (previous.timestamp.day is None) != (current.timestamp.day is None):
        return 0
    step = current.timestamp.seconds - previous.timestamp.seconds
    crosses_midnight = current.timestamp.day is None and abs(step) > SECONDS_PER_DAY / 2
    return -step if crosses_midnight else step
