"""Finding turns in the annotation queue: the adjacent one, the next open one, or a jump target."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tod_cli.annotation.annotated_dialogue import AnnotatedDialogue
from tod_cli.annotation.turn_annotation import TurnAnnotation
from tod_cli.core.dialogue import normalize_dialogue_id
from tod_cli.core.errors import TodError, format_suggestion

MAX_TURN_INDEX_DIGITS = 8

STATUS_PREDICATES: dict[str, Callable[[TurnAnnotation], bool]] = {
    "flag": lambda annotation: bool(annotation.flag),
    "conflict": lambda annotation: bool(annotation.conflicts),
    "skipped": lambda annotation: annotation.decision == "skipped",
    "disputed": lambda annotation: annotation.decision == "disputed",
}


class TurnPosition(NamedTuple):
    """The position of a turn in a sequence of dialogues."""

    dialogue_index: int
    turn_index: int


def find_adjacent_turn(
    dialogues: Sequence[AnnotatedDialogue], position: TurnPosition, direction: int
) -> TurnPosition:
    """Return the turn of `dialogues` after `position` if `direction` is 1, or before it if -1."""
    turn_index = position.turn_index + direction
    if 0 <= turn_index < len(dialogues[position.dialogue_index]):
        return TurnPosition(position.dialogue_index, turn_index)
    dialogue_index = position.dialogue_index + direction
    if dialogue_index < 0:
        raise TodError("This is the first turn.")
    if dialogue_index == len(dialogues):
        raise TodError("This is the last turn.")
    turn_index = 0 if direction > 0 else len(dialogues[dialogue_index]) - 1
    return TurnPosition(dialogue_index, turn_index)


def find_next_open_turn(
    dialogues: Sequence[AnnotatedDialogue], start: TurnPosition
) -> TurnPosition | None:
    """Return the first open turn of `dialogues` from `start` on, wrapping around at the end."""
    for offset in range(len(dialogues) + 1):
        dialogue_index = (start.dialogue_index + offset) % len(dialogues)
        start_index = 0 if offset else start.turn_index
        turn_index = dialogues[dialogue_index].find_open_turn(start_index)
        if turn_index is not None:
            return TurnPosition(dialogue_index, turn_index)
    return None


def resolve_jump_target(
    dialogues: Sequence[AnnotatedDialogue], position: TurnPosition, target: str
) -> TurnPosition:
    """Return the turn of `dialogues` that `target` denotes when the cursor is at `position`.

    `target` is a turn index (`3`), a dialogue id, a dialogue number (`#12`) or a status.
    """
    is_integer = target.isdecimal() and len(target) <= MAX_TURN_INDEX_DIGITS
    if is_integer and int(target) < len(dialogues[position.dialogue_index]):
        return TurnPosition(position.dialogue_index, int(target))
    target_id = normalize_dialogue_id(target)
    indices_by_id = {
        normalize_dialogue_id(annotated.id): index for index, annotated in enumerate(dialogues)
    }
    if target_id in indices_by_id:
        return TurnPosition(indices_by_id[target_id], 0)
    indices_by_number = {f"#{index + 1}": index for index in range(len(dialogues))}
    if target in indices_by_number:
        return TurnPosition(indices_by_number[target], 0)
    if target in STATUS_PREDICATES:
        return _find_next_turn_with_status(dialogues, position, target)
    remedy = format_suggestion(target_id, [*STATUS_PREDICATES, *indices_by_id])
    raise TodError(f'There is no turn or dialogue "{target}". {remedy}')


def _find_next_turn_with_status(
    dialogues: Sequence[AnnotatedDialogue], position: TurnPosition, status: str
) -> TurnPosition:
    has_status = STATUS_PREDICATES[status]
    matches = []
    for dialogue_index, annotated in enumerate(dialogues):
        for turn_index, annotation in annotated.annotations.items():
            if has_status(annotation):
                matches.append(TurnPosition(dialogue_index, turn_index))
    if not matches:
        raise TodError(f'No turn has the status "{status}".')
    later_matches = [match for match in matches if match > position]
    return min(later_matches or matches)
