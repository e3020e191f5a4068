"""`tod data merge`: combine several annotators' files, and mark the turns that they dispute."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from tod_cli.annotation.agreement import AgreementCounter
from tod_cli.annotation.annotated_dialogue import MERGE_SOURCE, AnnotatedDialogue
from tod_cli.annotation.serialization import (
    get_annotation_source,
    parse_annotated_dialogue,
    serialize_annotated_dialogue,
)
from tod_cli.annotation.turn_annotation import (
    UNDECIDED,
    AnnotatorLabel,
    TurnAnnotation,
    nest_updates,
)
from tod_cli.core.belief_state import SlotKey, State, get_slot_updates
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.data.corpus import open_corpus
from tod_cli.data.json_io import write_records
from tod_cli.data.log_options import DEFAULT_LOG_OPTIONS, LogOptions
from tod_cli.evaluation.value_matching import ValueMatcher
from tod_cli.storage.output_guards import check_output_file

logger = logging.getLogger(__name__)

type DialogueVersions = Mapping[int, AnnotatedDialogue]  # of one dialogue, by annotator index


@dataclass(slots=True)
class MergeResult:
    """The statistics of a merge."""

    dialogue_count: int = 0
    unreached_count: int = 0  # dialogues of the source that are in no input file
    shared_turn_count: int = 0  # labeled by more than one annotator
    disputed_turn_count: int = 0
    agreement: AgreementCounter = field(default_factory=AgreementCounter)

    def to_dict(self) -> dict[str, Any]:
        """Return the record that `--json` prints."""
        slot_records = {}
        for agreement in self.agreement.compute_agreements():
            slot_records[" ".join(agreement.key)] = {
                "kappa": None if agreement.kappa is None else round(agreement.kappa, 3),
                "agreed": agreement.agreed_count,
                "of": agreement.pair_count,
            }
        return {
            "dialogues": self.dialogue_count,
            "unreached": self.unreached_count,
            "shared_turns": self.shared_turn_count,
            "disputed_turns": self.disputed_turn_count,
            "kappa_method": self.agreement.kappa_method,
            "by_slot": slot_records,
        }


def merge_annotations(
    input_paths: Sequence[Path], output_path: Path, log_options: LogOptions = DEFAULT_LOG_OPTIONS
) -> MergeResult:
    """Merge the annotation files `input_paths`, read with `log_options`, into `output_path`."""
    check_output_file(output_path, *input_paths)
    all_versions = _read_versions(input_paths, log_options)
    result = MergeResult(len(all_versions), _count_unreached_dialogues(all_versions))
    matcher = ValueMatcher()
    merged_dialogues = [_merge_dialogue(versions, result, matcher) for versions in all_versions]
    write_records(output_path, map(serialize_annotated_dialogue, merged_dialogues))
    return result


def _read_versions(input_paths: Sequence[Path], log_options: LogOptions) -> list[DialogueVersions]:
    versions_by_id: defaultdict[str, dict[int, AnnotatedDialogue]] = defaultdict(dict)
    fingerprints: dict[str, bytes] = {}
    unique_paths = dict.fromkeys(path.resolve() for path in input_paths)
    for file_index, path in enumerate(unique_paths):
        for dialogue in open_corpus(path, log_options).read_dialogues():
            location = f"{path}, dialogue {dialogue.id}"
            if get_annotation_source(dialogue) is None:
                raise TodError(
                    f"{location} was not written by `tod annotate`. Give only its outputs."
                )
            fingerprint = dialogue.compute_fingerprint()
            if fingerprints.setdefault(dialogue.id, fingerprint) != fingerprint:
                raise TodError(
                    f"{location} has different utterances in another file. "
                    "Merge only annotations of the same corpus."
                )
            versions = versions_by_id[dialogue.id]
            # A second copy in one file, as in concatenated outputs, is another annotator's.
            annotator_index = file_index
            while annotator_index in versions:
                annotator_index += len(unique_paths)
            versions[annotator_index] = parse_annotated_dialogue(dialogue, location)
    return list(versions_by_id.values())


def _count_unreached_dialogues(all_versions: Collection[DialogueVersions]) -> int:
    # Copies of one source may have different names, so the largest source counts.
    dialogues = chain.from_iterable(versions.values() for versions in all_versions)
    source_size = max((annotated.source_dialogue_count or 0 for annotated in dialogues), default=0)
    return max(0, source_size - len(all_versions))


def _merge_dialogue(
    versions: DialogueVersions, result: MergeResult, matcher: ValueMatcher
) -> AnnotatedDialogue:
    """Merge the `versions` of one dialogue, and add its statistics to `result`."""
    merged = AnnotatedDialogue(_merge_dates(versions.values()), {}, MERGE_SOURCE)
    has_dispute = False
    for turn_index in range(len(merged)):
        annotations = [version[turn_index] for version in versions.values()]
        merged = merged.with_annotation(turn_index, _merge_notes(annotations))
        labels = {
            annotator_index: version.get_state_after(turn_index)
            for annotator_index, version in versions.items()
            if version[turn_index].is_label
        }
        if not labels:
            continue
        result.agreement.add_turn(labels)
        result.shared_turn_count += len(labels) > 1
        annotation = _merge_labels(
            merged[turn_index],
            merged.get_state_before(turn_index),
            [(versions[index][turn_index], label) for index, label in labels.items()],
            matcher,
            follows_dispute=has_dispute,
        )
        merged = merged.with_annotation(turn_index, annotation)
        if annotation.decision == "disputed":
            logger.debug("%s, turn %d is disputed", merged.id, turn_index)
            result.disputed_turn_count += 1
            has_dispute = True
    return merged


def _merge_labels(
    annotation: TurnAnnotation,
    previous_state: State,
    labels: Sequence[tuple[TurnAnnotation, State]],
    matcher: ValueMatcher,
    *,
    follows_dispute: bool,
) -> TurnAnnotation:
    """Return `annotation` with the updates of the first of `labels`, disputed if they differ.

    Each of `labels` is an annotator's annotation and state. They are compared on every slot that
    any of them updates, since another annotator may have set it in an earlier turn.
    """
    updated_keys: dict[SlotKey, None] = {}
    for label_annotation, _ in labels:
        updated_keys |= dict.fromkeys(label_annotation.slot_updates)
    compared_keys = set(updated_keys)
    if not follows_dispute:  # then the whole states must be equal
        compared_keys.update(previous_state, *(state for _, state in labels))
    candidate_labels = []
    candidate_states = []
    for label_annotation, state in labels:
        updates = {key: state.get(key) for key in sorted(compared_keys)}
        annotator = str(label_annotation.annotator)
        candidate_labels.append(AnnotatorLabel(annotator, nest_updates(updates)))
        candidate_states.append(previous_state.with_updates(updates))
    merged_state, *other_states = candidate_states
    merged_updates = {key: merged_state.get(key) for key in updated_keys}
    merged_updates.update(get_slot_updates(previous_state.compute_edits(merged_state)))
    annotation = msgspec.structs.replace(annotation, updates=nest_updates(merged_updates))
    if not any(matcher.find_mismatched_slots(merged_state, state) for state in other_states):
        return annotation
    return msgspec.structs.replace(
        annotation, decision="disputed", annotator=None, candidate_labels=tuple(candidate_labels)
    )


def _merge_dates(versions: Collection[AnnotatedDialogue]) -> Dialogue:
    """Return the dialogue of `versions`, each turn with the `today` of its first label."""
    dialogue = next(iter(versions)).dialogue
    turns = []
    for index, turn in enumerate(dialogue.turns):
        labeled_first = sorted(versions, key=lambda version: not version[index].is_label)
        dates = (version.turns[index].today for version in labeled_first)
        turns.append(replace(turn, today=next(filter(None, dates), None)))
    return replace(dialogue, turns=tuple(turns))


def _merge_notes(annotations: Sequence[TurnAnnotation]) -> TurnAnnotation:
    """Return the first label of `annotations`, with all their annotators, flags and responses.

    The first corrected response is used. The others are appended to the flag for review.
    """
    labels = [annotation for annotation in annotations if annotation.is_label]
    nonempty_annotations = (annotation for annotation in annotations if annotation != UNDECIDED)
    base_annotation = labels[0] if labels else next(nonempty_annotations, UNDECIDED)
    annotators = dict.fromkeys(str(label.annotator) for label in labels)
    flags = dict.fromkeys(annotation.flag for annotation in annotations)
    responses = dict.fromkeys(annotation.corrected_response for annotation in annotations)
    corrected_responses = list(filter(None, responses))
    notes = list(filter(None, flags))
    notes += [f"or reply: {response}" for response in corrected_responses[1:]]
    return msgspec.structs.replace(
        base_annotation,
        annotator=", ".join(annotators) or base_annotation.annotator,
        flag="; ".join(notes) or None,
        corrected_response=next(iter(corrected_responses), None),
    )
