"""Conversion between an `AnnotatedDialogue` and a record of a dialogue file."""

from dataclasses import replace
from typing import Any

import msgspec

from tod_cli.annotation.annotated_dialogue import AnnotatedDialogue
from tod_cli.annotation.turn_annotation import (
    UNDECIDED,
    TurnAnnotation,
    apply_nested_updates,
    compute_nested_updates,
)
from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.data.formats.native import serialize_dialogue
from tod_cli.data.record_validation import validate_record

ANNOTATION_KEY = "annotation"  # of a dialogue and of each of its turns
RECORDED_RESPONSE_KEY = "recorded_system"  # of a turn: the response before its correction
REMOVED_TURNS_KEY = "removed_turns"  # of a dialogue: decided turns that the input no longer has


class _Provenance(msgspec.Struct):
    """The `annotation` record of a dialogue."""

    source: str = ""
    dialogue_count: int | None = msgspec.field(default=None, name="dialogues")


def serialize_annotated_dialogue(annotated: AnnotatedDialogue) -> dict[str, Any]:
    """Return the record of `annotated`.

    Only a labeled turn has a `state`, and no turn has one from the first disputed turn on.
    """
    turns = []
    is_disputed = False
    previous_label: State | None = State()
    for turn_index, turn in enumerate(annotated.turns):
        annotation = annotated[turn_index]
        is_disputed |= annotation.decision == "disputed"
        label = None
        previous_state = None
        if annotation.is_label and not is_disputed:
            label = annotated.get_state_after(turn_index)
            if annotated.get_state_before(turn_index) != previous_label:
                previous_state = annotated.get_state_before(turn_index)
        turns.append(_build_stored_turn(turn, annotation, label, previous_state))
        previous_label = label
    # `source` must be the first key: `check_output_file` searches for those bytes.
    provenance: dict[str, str | int] = {"source": annotated.source}
    if annotated.source_dialogue_count is not None:
        provenance["dialogues"] = annotated.source_dialogue_count
    extra = {**annotated.dialogue.extra, ANNOTATION_KEY: provenance}
    return serialize_dialogue(replace(annotated.dialogue, turns=tuple(turns), extra=extra))


def parse_annotated_dialogue(dialogue: Dialogue, source_location: str) -> AnnotatedDialogue:
    """Restore the annotations in `dialogue`, which was read at `source_location`.

    A `state` that was edited by hand overrides the turn's stored updates.
    """
    annotations = {}
    state = State()
    for turn_index, turn in enumerate(dialogue.turns):
        location = f"{source_location}, turn {turn_index}, {ANNOTATION_KEY}"
        annotation = validate_record(turn.extra.get(ANNOTATION_KEY, {}), TurnAnnotation, location)
        previous_state = apply_nested_updates(state, annotation.command_updates)
        state = apply_nested_updates(previous_state, annotation.updates)
        if turn.state is not None and turn.state != state:
            state = turn.state
            updates = compute_nested_updates(previous_state, state)
            annotation = msgspec.structs.replace(annotation, updates=updates, decision="corrected")
        annotations[turn_index] = annotation
    location = f"{source_location}, {ANNOTATION_KEY}"
    provenance = validate_record(dialogue.extra.get(ANNOTATION_KEY, {}), _Provenance, location)
    recorded = replace(dialogue, turns=tuple(map(_restore_recorded_response, dialogue.turns)))
    return AnnotatedDialogue(recorded, annotations, provenance.source, provenance.dialogue_count)


def get_annotation_source(dialogue: Dialogue) -> str | None:
    """Return the source that `dialogue` records, or None if `tod annotate` did not write it."""
    provenance = dialogue.extra.get(ANNOTATION_KEY)
    if isinstance(provenance, dict) and "source" in provenance:
        return str(provenance["source"])
    return None


def _build_stored_turn(
    turn: Turn, annotation: TurnAnnotation, label: State | None, previous_state: State | None
) -> Turn:
    extra = dict(turn.extra)
    extra.pop(ANNOTATION_KEY, None)
    if annotation.corrected_response:
        extra[RECORDED_RESPONSE_KEY] = turn.system
        turn = replace(turn, system=annotation.corrected_response, template=None)
    if annotation != UNDECIDED:
        extra[ANNOTATION_KEY] = msgspec.to_builtins(annotation)
    return replace(turn, state=label, previous=previous_state, start=None, extra=extra)


def _restore_recorded_response(turn: Turn) -> Turn:
    extra = dict(turn.extra)
    recorded_response = extra.pop(RECORDED_RESPONSE_KEY, turn.system)
    return replace(turn, system=recorded_response, extra=extra)
