"""The annotation queue: which dialogues of a file an annotator gets, and in which order."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from math import prod
from typing import Literal

from tod_cli.annotation.alignment import resume_annotations
from tod_cli.annotation.annotated_dialogue import (
    MERGE_SOURCE,
    AnnotatedDialogue,
    remove_recorded_date,
)
from tod_cli.annotation.audit import audit_dialogues
from tod_cli.annotation.serialization import get_annotation_source, parse_annotated_dialogue
from tod_cli.annotation.store import AnnotationStore
from tod_cli.core.dialogue import Dialogue, normalize_dialogue_id
from tod_cli.core.errors import TodError
from tod_cli.core.text_normalization import check_utterance_length
from tod_cli.data.preprocessing.label_normalization import SPELLINGS_KEY, select_first_spellings
from tod_cli.data.splits import qualify_repeated_ids
from tod_cli.dialogue.batch_runner import BatchDialogueRunner
from tod_cli.evaluation.context import CorpusInventory, EvaluationContext
from tod_cli.inference.model_directory import ModelDirectory
from tod_cli.inference.protocols import ConversationModel

logger = logging.getLogger(__name__)

type ProgressCallback = Callable[[], None]
type PriorityFunction = Callable[
    [Sequence[Dialogue], EvaluationContext, ConversationModel, ProgressCallback], dict[str, float]
]


@dataclass(frozen=True, slots=True)
class Assignment:
    """The values of `--split`, `--order`, `--part` and `--overlap`."""

    split: str | None = None
    order: Literal["file", "unsure", "audit"] = "file"
    part: str | None = None
    overlap: str = "0%"


def load_proposal_model(context: EvaluationContext) -> ConversationModel | None:
    """Load the model of `context`; return None if it was trained on none of the domain's slots."""
    trained_slot_keys = ModelDirectory.open(context.model_name).read_slot_keys()
    if trained_slot_keys.isdisjoint(context.kb.schema.get_state_keys()):
        return None
    _, model = context.load_model(context.model_name, batch_mode=False)
    return model


def get_assigned_dialogues(
    context: EvaluationContext,
    assignment: Assignment,
    store: AnnotationStore,
    model: ConversationModel | None,
    on_progress: ProgressCallback = lambda: None,
) -> list[AnnotatedDialogue]:
    """Return the dialogues of `context` that `assignment` selects, resumed from `store`.

    An order other than the file's runs `model`, and calls `on_progress` after each dialogue.
    """
    source = context.corpus.path.resolve().name
    inventory = CorpusInventory()
    dialogues = list(context.read_dialogues(assignment.split, inventory=inventory))
    dialogues = qualify_repeated_ids(dialogues)
    queue = resume_annotations(_prepare_inputs(dialogues, source), store, source)
    labeled_slots = inventory.labeled_slots
    if labeled_slots and labeled_slots.isdisjoint(context.kb.schema.get_state_keys()):
        raise TodError(f"The domain in use has no slot of {source}. Give --domain one that has.")
    if assignment.part:
        queue = _select_part(queue, assignment.part, assignment.overlap)
    if not queue:
        scope = f"part {assignment.part} of {source}" if assignment.part else source
        raise TodError(f"There is no turn to annotate in {scope}.")
    logger.debug("Assigned %d of %d dialogues", len(queue), len(dialogues))
    _save_merged_dialogues(queue, store)
    if assignment.order == "file":
        return queue
    if model is None:
        raise TodError(f"--order {assignment.order} needs a model that was trained on the domain.")
    open_dialogues = [
        annotated.dialogue for annotated in queue if annotated.find_open_turn() is not None
    ]
    priorities = _PRIORITY_FUNCTIONS[assignment.order](open_dialogues, context, model, on_progress)
    open_ids = {dialogue.id for dialogue in open_dialogues}
    # Finished dialogues come first, so that the cursor starts after them.
    return sorted(
        queue, key=lambda annotated: (annotated.id in open_ids, -priorities.get(annotated.id, 0))
    )


def _prepare_inputs(dialogues: Sequence[Dialogue], source: str) -> dict[str, AnnotatedDialogue]:
    """Return by id the `dialogues`, read from `source`, that have turns."""
    nonempty_dialogues = [dialogue for dialogue in dialogues if dialogue.turns]
    inputs: dict[str, AnnotatedDialogue] = {}
    for dialogue in nonempty_dialogues:
        if dialogue.id in inputs:
            raise TodError(f'{source} has two dialogues with the id "{dialogue.id}". Rename one.')
        inputs[dialogue.id] = _prepare_input(dialogue, source, len(nonempty_dialogues))
    return inputs


def _prepare_input(dialogue: Dialogue, source: str, dialogue_count: int) -> AnnotatedDialogue:
    source_location = f"{source}, dialogue {dialogue.id}"
    for turn_index, turn in enumerate(dialogue.turns):
        check_utterance_length(turn.user, f"{source_location}, turn {turn_index}")
    dialogue = replace(dialogue, turns=tuple(map(remove_recorded_date, dialogue.turns)))
    if get_annotation_source(dialogue) == MERGE_SOURCE:
        return parse_annotated_dialogue(dialogue, source_location)
    extra = {key: value for key, value in dialogue.extra.items() if key != SPELLINGS_KEY}
    dialogue = replace(select_first_spellings(dialogue), extra=extra)
    return AnnotatedDialogue(dialogue, {}, source, dialogue_count)


def _save_merged_dialogues(queue: Sequence[AnnotatedDialogue], store: AnnotationStore) -> None:
    """Copy the merged dialogues of `queue` to `store`, so that it has the agreed labels too."""
    unsaved_dialogues = [
        annotated
        for annotated in queue
        if annotated.source == MERGE_SOURCE and annotated.id not in store.dialogues
    ]
    if unsaved_dialogues:
        store.save(*unsaved_dialogues)


def _select_part(
    queue: Sequence[AnnotatedDialogue], part: str, overlap: str
) -> list[AnnotatedDialogue]:
    """Return `part` of `queue`. It depends only on the ids, so annotators need no coordination."""
    part_index, part_count = _parse_part(part)
    shuffled_ids = sorted((annotated.id for annotated in queue), key=_hash_dialogue_id)
    shared_count = round(len(shuffled_ids) * _parse_overlap_percent(overlap) / 100)
    shared_ids = shuffled_ids[:shared_count]
    exclusive_ids = shuffled_ids[shared_count + part_index :: part_count]
    selected_ids = {*shared_ids, *exclusive_ids}
    return [annotated for annotated in queue if annotated.id in selected_ids]


def _parse_part(part: str) -> tuple[int, int]:
    """Return the zero-based index and the part count in `part`, such as `1/3`."""
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", part)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise TodError(f'--part "{part}" is not K/N with K from 1 to N. Write it like 1/3.')
    return int(match[1]) - 1, int(match[2])


def _parse_overlap_percent(overlap: str) -> float:
    match = re.fullmatch(r"(\d{1,3}(?:\.\d+)?)%|0", overlap)
    if not match or float(match[1] or 0) > 100:
        raise TodError(f'--overlap "{overlap}" is not a percentage up to 100. Write it like 10%.')
    return float(match[1] or 0)


def _hash_dialogue_id(dialogue_id: str) -> bytes:
    return blake2b(normalize_dialogue_id(dialogue_id).encode()).digest()


def _compute_audit_priorities(
    dialogues: Sequence[Dialogue],
    context: EvaluationContext,
    model: ConversationModel,
    on_progress: ProgressCallback,
) -> dict[str, float]:
    """Return by id the highest audit score in each of `dialogues`."""
    findings = audit_dialogues(dialogues, model, context.matcher, context.today, on_progress)
    if dialogues and not findings:
        raise TodError("--order audit ranks labels, and there are none. Use --order unsure.")
    priorities: dict[str, float] = {}
    for finding in findings:  # by descending score
        priorities.setdefault(finding.dialogue_id, finding.score)
    return priorities


def _compute_uncertainty_priorities(
    dialogues: Sequence[Dialogue],
    context: EvaluationContext,
    model: ConversationModel,
    on_progress: ProgressCallback,
) -> dict[str, float]:
    """Return by id the uncertainty of the least confident turn in each of `dialogues`."""
    priorities = {}
    for dialogue, results in BatchDialogueRunner(model, context.today).run(dialogues):
        turn_confidences = []
        for result in results:
            turn_confidences.append(prod(edit.confidence or 1 for edit in result.prediction.edits))
        priorities[dialogue.id] = 1 - min(turn_confidences)
        on_progress()
    return priorities


_PRIORITY_FUNCTIONS: dict[str, PriorityFunction] = {
    "audit": _compute_audit_priorities,
    "unsure": _compute_uncertainty_priorities,
}
