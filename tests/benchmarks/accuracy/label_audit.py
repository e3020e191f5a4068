"""The precision of `tod audit` on MultiWOZ 2.1, with the corrections of 2.4 as ground truth."""

from collections.abc import Iterator
from pathlib import Path

from tests.benchmarks.reporting import Results, compute_percent
from tod_cli.annotation.audit import audit_dialogues
from tod_cli.api import Dialogue, State
from tod_cli.core.dialogue import normalize_dialogue_id
from tod_cli.evaluation.context import EvaluationContext
from tod_cli.evaluation.value_matching import ValueMatcher

TOP_FRACTION = 500 / 7368  # 500 turns of the test split


def run_benchmark(
    multiwoz21: Path, multiwoz24: Path, split: str = "test", model: str = "default"
) -> Results:
    """Rank the turns in `split` of `multiwoz21`, and count those that `multiwoz24` corrected.

    The cutoffs are the top 6.8% of turns, as many turns as were corrected, and all turns.
    """
    context = EvaluationContext(multiwoz21)
    revisions = {
        normalize_dialogue_id(revised.id): revised
        for revised in EvaluationContext(multiwoz24).read_dialogues(split)
    }
    dialogues = [
        dialogue
        for dialogue in context.read_dialogues(split)
        if normalize_dialogue_id(dialogue.id) in revisions
    ]
    corrected_turns = set()
    for dialogue in dialogues:
        revision = revisions[normalize_dialogue_id(dialogue.id)]
        for turn_index in _find_corrected_turns(dialogue, revision, context.matcher):
            corrected_turns.add((dialogue.id, turn_index))
    _, loaded_model = context.load_model(model)
    findings = audit_dialogues(dialogues, loaded_model, context.matcher)
    is_corrected = [
        (finding.dialogue_id, finding.turn_index) in corrected_turns for finding in findings
    ]
    cutoffs = {
        "top": round(TOP_FRACTION * len(findings)),
        "at_corrected_count": len(corrected_turns),
        "all": len(findings),
    }
    results = {}
    for name, cutoff in cutoffs.items():
        precision = compute_percent(sum(is_corrected[:cutoff]), cutoff)
        results[name] = {"turn_count": cutoff, "precision": precision}
    return results


def _find_corrected_turns(
    original: Dialogue, revision: Dialogue, matcher: ValueMatcher
) -> Iterator[int]:
    """Yield the index of each turn whose slot updates differ in `original` and `revision`."""
    step_pairs = zip(
        original.iter_labeled_transitions(), revision.iter_labeled_transitions(), strict=False
    )
    for (turn_index, previous, state), (_, revised_previous, revised_state) in step_pairs:
        updates = _get_slot_updates(previous, state, matcher)
        revised_updates = _get_slot_updates(revised_previous, revised_state, matcher)
        if matcher.find_mismatched_slots(updates, revised_updates):
            yield turn_index


def _get_slot_updates(previous: State, state: State, matcher: ValueMatcher) -> State:
    edits = [
        edit
        for edit in previous.compute_edits(state)
        if not matcher.has_overlap(edit.old, edit.new)
    ]
    return State({edit.key: edit.new or "deleted" for edit in edits})
