"""Alignment of saved annotations with an input that was edited, reordered or moved.

No decision is discarded. A turn whose text changed is reopened, and the decided turns and
dialogues that the input no longer has stay in the output.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import count

import msgspec
from rapidfuzz import fuzz, process

from tod_cli.annotation.annotated_dialogue import (
    LIVE_SOURCE,
    RECORDED_DATE_KEY,
    AnnotatedDialogue,
    remove_recorded_date,
)
from tod_cli.annotation.serialization import REMOVED_TURNS_KEY, serialize_annotated_dialogue
from tod_cli.annotation.store import AnnotationStore
from tod_cli.annotation.turn_annotation import UNDECIDED, AnnotatorLabel, TurnAnnotation
from tod_cli.core.dialogue import Turn
from tod_cli.core.errors import TodError
from tod_cli.core.text_normalization import find_words
from tod_cli.data.splits import get_split

MIN_SIMILARITY = 60  # percent, for an edited text to match its earlier version
MIN_SIMILARITY_AFTER_REMOVAL = 95  # a removed dialogue must not match a different one

type DialoguesById = Mapping[str, AnnotatedDialogue]


def resume_annotations(
    inputs: DialoguesById, store: AnnotationStore, source: str
) -> list[AnnotatedDialogue]:
    """Return `inputs`, read from `source`, with the decisions in `store`, and update `store`."""
    _check_same_split(store, inputs)
    saved_dialogues = store.dialogues
    matches = _match_dialogues(saved_dialogues, inputs)
    _check_same_input(store, inputs, matches, source)
    resumed = dict(inputs)
    used_ids = {*inputs, *saved_dialogues}
    updated: dict[str, AnnotatedDialogue] = {}
    for saved_id, annotated in saved_dialogues.items():
        if saved_id in matches:
            input_id = matches[saved_id]
            resumed[input_id] = _transfer_annotations(annotated, inputs[input_id])
            updated[saved_id] = resumed[input_id]
        elif saved_id in inputs:
            candidate_ids = (f"{saved_id}-removed-{number}" for number in count(1))
            new_id = next(
                dialogue_id for dialogue_id in candidate_ids if dialogue_id not in used_ids
            )
            updated[saved_id] = replace(annotated, dialogue=replace(annotated.dialogue, id=new_id))
        else:
            updated[saved_id] = annotated
    if any(_has_changed(saved_dialogues[saved_id], new) for saved_id, new in updated.items()):
        store.replace_all(list(updated.values()))
    return list(resumed.values())


def _has_changed(old: AnnotatedDialogue, new: AnnotatedDialogue) -> bool:
    is_moved = old.source not in (LIVE_SOURCE, new.source)
    is_renamed = old.id != new.id
    return is_moved or is_renamed or len(old) != len(new) or old.annotations != new.annotations


def _check_same_split(store: AnnotationStore, inputs: DialoguesById) -> None:
    """Refuse a `store` of another split than `inputs`, since splits may reuse ids."""
    input_splits = {get_split(annotated.dialogue) for annotated in inputs.values()}
    if not input_splits or None in input_splits:
        return
    for annotated in store.dialogues.values():
        split = get_split(annotated.dialogue)
        if split and split not in input_splits:
            raise TodError(
                f"{store.path} holds annotations of the {split} split, whose ids may name other "
                f"dialogues here. Give -o another file, or use --split {split}."
            )


def _check_same_input(
    store: AnnotationStore, inputs: DialoguesById, matches: Mapping[str, str], source: str
) -> None:
    """Refuse a `store` that holds the annotations of an unrelated file."""
    file_dialogues = {
        dialogue_id: saved_dialogue
        for dialogue_id, saved_dialogue in store.dialogues.items()
        if saved_dialogue.source != LIVE_SOURCE
    }
    unrecognized_ids = [
        dialogue_id
        for dialogue_id, saved_dialogue in file_dialogues.items()
        if dialogue_id not in matches
        or _get_similarity(saved_dialogue, inputs[matches[dialogue_id]]) < MIN_SIMILARITY
    ]
    if 2 * len(unrecognized_ids) <= len(file_dialogues):
        return
    for dialogue_id, saved_dialogue in file_dialogues.items():
        has_id_conflict = dialogue_id in matches and dialogue_id in unrecognized_ids
        has_same_size = saved_dialogue.source_dialogue_count == len(inputs)
        if saved_dialogue.source == source and (has_same_size or not has_id_conflict):
            return
    dialogue_id = unrecognized_ids[0]
    saved_source = file_dialogues[dialogue_id].source
    raise TodError(
        f'{store.path} holds annotations of "{dialogue_id}" from {saved_source}, and {source} has '
        "no such dialogue. Give -o another file."
    )


def _match_dialogues(saved_dialogues: DialoguesById, inputs: DialoguesById) -> dict[str, str]:
    """Return the input id for each saved id that has one, from the strongest evidence down."""
    # A dialogue with no id in its file is named after its position, which an edit may change.
    positional_ids = {
        dialogue_id
        for position, dialogue_id in enumerate(inputs, start=1)
        if dialogue_id.endswith(f"-{position}")
    }
    matches: dict[str, str] = {}
    unmatched_inputs = dict(inputs)

    def match_by_id(is_match: Callable[[AnnotatedDialogue, AnnotatedDialogue], bool]) -> None:
        for dialogue_id, annotated in saved_dialogues.items():
            input_dialogue = unmatched_inputs.get(dialogue_id)
            if (
                dialogue_id not in matches
                and input_dialogue is not None
                and is_match(annotated, input_dialogue)
            ):
                matches[dialogue_id] = dialogue_id
                del unmatched_inputs[dialogue_id]

    def match_by_key(get_key: Callable[[AnnotatedDialogue], Hashable]) -> None:
        if len(matches) == len(saved_dialogues):
            return
        ids_by_key = defaultdict[Hashable, deque[str]](deque)
        for dialogue_id, input_dialogue in unmatched_inputs.items():
            ids_by_key[get_key(input_dialogue)].append(dialogue_id)
        for dialogue_id, annotated in saved_dialogues.items():
            if dialogue_id not in matches and (input_ids := ids_by_key[get_key(annotated)]):
                matches[dialogue_id] = input_ids.popleft()
                del unmatched_inputs[matches[dialogue_id]]

    match_by_id(lambda old, new: _get_exchanges(old) == _get_exchanges(new))
    match_by_key(_get_exchanges)
    match_by_key(_get_user_text)
    match_by_id(lambda old, new: _get_user_text(new).startswith(f"{_get_user_text(old)}\n"))
    match_by_id(lambda old, new: new.id not in positional_ids)
    match_by_id(lambda old, new: _get_similarity(old, new) >= MIN_SIMILARITY_AFTER_REMOVAL)
    unmatched_saved = [
        annotated
        for dialogue_id, annotated in saved_dialogues.items()
        if dialogue_id not in matches
    ]
    candidates = {
        dialogue_id: inputs[dialogue_id]
        for dialogue_id in unmatched_inputs
        if dialogue_id in positional_ids
    }
    matches |= _match_by_similarity(unmatched_saved, candidates, len(inputs))
    return matches


def _match_by_similarity(
    saved_dialogues: Sequence[AnnotatedDialogue], candidates: DialoguesById, input_count: int
) -> dict[str, str]:
    matches: dict[str, str] = {}
    if not saved_dialogues:
        return matches
    texts = {
        dialogue_id: _get_user_text(candidate) for dialogue_id, candidate in candidates.items()
    }
    for annotated in saved_dialogues:
        if annotated.source == LIVE_SOURCE:
            continue
        has_shrunk = input_count < (annotated.source_dialogue_count or 0)
        cutoff = MIN_SIMILARITY_AFTER_REMOVAL if has_shrunk else MIN_SIMILARITY
        text = _get_user_text(annotated)
        best_match = process.extractOne(text, texts, scorer=fuzz.ratio, score_cutoff=cutoff)
        if best_match is not None:
            _, _, input_id = best_match
            matches[annotated.id] = input_id
            del texts[input_id]
    return matches


def _get_exchanges(annotated: AnnotatedDialogue) -> tuple[tuple[str, str | None], ...]:
    return tuple((turn.user, turn.system) for turn in annotated.turns)


def _normalize_text(text: str) -> str:
    return " ".join(word[0] for word in find_words(text.casefold()))


def _get_user_text(annotated: AnnotatedDialogue) -> str:
    return "\n".join(_normalize_text(turn.user) for turn in annotated.turns)


def _get_similarity(old: AnnotatedDialogue, new: AnnotatedDialogue) -> float:
    old_text = _get_user_text(old)
    new_text = _get_user_text(new)
    return 100 if new_text.startswith(old_text) else fuzz.ratio(old_text, new_text)


def _align_turns(old_turns: Sequence[Turn], new_turns: Sequence[Turn]) -> dict[int, int]:
    """Return the old index for each new turn index that has one."""
    old_texts = [_normalize_text(turn.user) for turn in old_turns]
    new_texts = [_normalize_text(turn.user) for turn in new_turns]
    if old_texts == new_texts[: len(old_texts)]:
        return {index: index for index in range(len(old_texts))}
    opcodes = SequenceMatcher(None, old_texts, new_texts).get_opcodes()
    alignment: dict[int, int] = {}
    substitutions: dict[int, int] = {}
    for tag, old_start, old_end, new_start, new_end in opcodes:
        if old_end - old_start == new_end - new_start:
            pairs = zip(range(new_start, new_end), range(old_start, old_end), strict=True)
            if tag == "equal":
                alignment.update(pairs)
            else:
                substitutions.update(pairs)
    unmatched = {index: text for index, text in enumerate(new_texts) if index not in alignment}
    for cutoff in (100, MIN_SIMILARITY):  # moved turns, then edited ones
        for old_index in sorted(set(range(len(old_texts))) - set(alignment.values())):
            text = old_texts[old_index]
            best_match = process.extractOne(text, unmatched, scorer=fuzz.ratio, score_cutoff=cutoff)
            if best_match is not None:
                _, _, new_index = best_match
                alignment[new_index] = old_index
                del unmatched[new_index]
    aligned_old_indices = set(alignment.values())
    for new_index, old_index in substitutions.items():
        if old_index not in aligned_old_indices:
            alignment.setdefault(new_index, old_index)
    return alignment


def _transfer_annotations(
    saved_dialogue: AnnotatedDialogue, input_dialogue: AnnotatedDialogue
) -> AnnotatedDialogue:
    """Return `input_dialogue` with the decisions and hand-added keys of `saved_dialogue`."""
    alignment = _align_turns(saved_dialogue.turns, input_dialogue.turns)
    turns = list(input_dialogue.turns)
    annotations = dict(input_dialogue.annotations)
    expected_old_index = 0
    for index, old_index in sorted(alignment.items()):
        old_turn = saved_dialogue.turns[old_index]
        annotation = _reopen_if_edited(saved_dialogue[old_index], old_turn, turns[index])
        if old_index != expected_old_index and annotation.is_label and not annotation.is_open:
            reason = "The turns before this one were removed or reordered."
            annotation = msgspec.structs.replace(annotation, review_reason=reason)
        expected_old_index = old_index + 1
        annotations[index] = annotation
        turns[index] = _merge_turn(old_turn, turns[index])
    extra = {**input_dialogue.dialogue.extra, **saved_dialogue.dialogue.extra}
    removed_indices = sorted(set(range(len(saved_dialogue))) - set(alignment.values()))
    removed_indices = [index for index in removed_indices if saved_dialogue[index] != UNDECIDED]
    if removed_indices:
        turn_records = serialize_annotated_dialogue(saved_dialogue)["turns"]
        removed_records = [turn_records[index] for index in removed_indices]
        extra[REMOVED_TURNS_KEY] = [*extra.get(REMOVED_TURNS_KEY, ()), *removed_records]
    opening = input_dialogue.dialogue.opening or saved_dialogue.dialogue.opening
    dialogue = replace(input_dialogue.dialogue, turns=tuple(turns), opening=opening, extra=extra)
    return replace(input_dialogue, dialogue=dialogue, annotations=annotations)


def _merge_turn(saved_turn: Turn, input_turn: Turn) -> Turn:
    """Return `saved_turn` with the text, label and date that `input_turn` has now."""
    if input_turn.today and not _is_date_overridden(saved_turn, input_turn):
        saved_turn = replace(remove_recorded_date(saved_turn), today=input_turn.today)
    is_same_response = input_turn.system == saved_turn.system
    return replace(
        saved_turn,
        user=input_turn.user,
        system=saved_turn.system if input_turn.system is None else input_turn.system,
        template=saved_turn.template if is_same_response else input_turn.template,
        state=input_turn.state,
        extra={**input_turn.extra, **saved_turn.extra},
    )


def _is_date_overridden(saved_turn: Turn, input_turn: Turn) -> bool:
    """Return whether `--today` replaced the date of `input_turn` when `saved_turn` was decided."""
    return saved_turn.extra.get(RECORDED_DATE_KEY) == str(input_turn.today)


def _reopen_if_edited(annotation: TurnAnnotation, old: Turn, new: Turn) -> TurnAnnotation:
    """Mark `annotation` for review if its turn changed; withhold its label if the words did."""
    if annotation.decision is None:
        return annotation
    has_other_date = old.today and new.today and old.today != new.today
    if has_other_date and not _is_date_overridden(old, new):
        return _withhold_label(annotation, f"The date of this turn was {old.today}.")
    if old.user != new.user:
        reason = f'The utterance was "{old.user}".'
        if _normalize_text(old.user) != _normalize_text(new.user):
            return _withhold_label(annotation, reason)
        return msgspec.structs.replace(annotation, review_reason=reason)
    if old.system and new.system and old.system != new.system:
        return msgspec.structs.replace(
            annotation, review_reason=f'The response was "{old.system}".'
        )
    return annotation


def _withhold_label(annotation: TurnAnnotation, reason: str) -> TurnAnnotation:
    """Turn the label of `annotation` into the first proposal. Later turns still build on it."""
    if not annotation.is_label:
        return msgspec.structs.replace(annotation, review_reason=reason)
    previous_label = AnnotatorLabel(str(annotation.annotator), annotation.updates or {})
    return msgspec.structs.replace(
        annotation, decision=None, candidate_labels=(previous_label,), review_reason=reason
    )
