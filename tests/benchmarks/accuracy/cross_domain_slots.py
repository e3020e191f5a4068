"""Accuracy on the slots whose value comes from another domain and is not in the turn's text."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tests.benchmarks.reporting import Results, compute_percent
from tod_cli.api import Dialogue, Edit, State, read_corpus
from tod_cli.core.dialogue import normalize_dialogue_id
from tod_cli.core.text_normalization import normalize_alphanumeric
from tod_cli.data.predictions_io import read_predictions
from tod_cli.evaluation.metrics.dst import Accuracy
from tod_cli.evaluation.significance import compute_bootstrap_interval, compute_paired_differences
from tod_cli.evaluation.value_matching import MULTIWOZ_SPELLINGS, ValueMatcher


def run_benchmark(
    multiwoz: Path, predictions: Path, baseline_predictions: Path, split: str = "test"
) -> Results:
    """Compare `predictions` with `baseline_predictions` on `split` of `multiwoz`."""
    dialogues = list(read_corpus(multiwoz, split))
    accuracies = _score_dialogues(dialogues, predictions, split)
    baseline_accuracies = _score_dialogues(dialogues, baseline_predictions, split)
    return {
        "value_count": sum(accuracy.total_count for accuracy in accuracies),
        "system": _summarize_accuracies(accuracies),
        "baseline": _summarize_accuracies(baseline_accuracies),
        "difference": _summarize_accuracies(
            compute_paired_differences(accuracies, baseline_accuracies)
        ),
    }


def _find_cross_domain_edits(dialogue: Dialogue) -> Iterator[tuple[int, Edit]]:
    """Yield the turn index and the gold edit of each cross-domain value in `dialogue`."""
    for turn_index, previous_state, gold_state in dialogue.iter_labeled_transitions():
        text = normalize_alphanumeric(
            dialogue.get_previous_response(turn_index) + dialogue.turns[turn_index].user
        )
        for edit in previous_state.compute_edits(gold_state):
            if (
                edit.new is None
                or edit.new == "dontcare"
                or normalize_alphanumeric(edit.new) in text
            ):
                continue
            source_domains = {key[0] for key, value in previous_state.items() if value == edit.new}
            if source_domains - {edit.domain}:
                yield turn_index, edit


def _score_dialogues(
    dialogues: Sequence[Dialogue], predictions_path: Path, split: str
) -> list[Accuracy]:
    """Return the accuracy of `predictions_path` on each dialogue that has a cross-domain value."""
    predictions = read_predictions(predictions_path)
    matcher = ValueMatcher(MULTIWOZ_SPELLINGS)
    accuracies = []
    for dialogue in dialogues:
        turns_by_split = predictions[normalize_dialogue_id(dialogue.id)]
        predicted_turns = turns_by_split.get(split) or turns_by_split[None]
        accuracy = Accuracy()
        for turn_index, edit in _find_cross_domain_edits(dialogue):
            state = predicted_turns[turn_index].state or State()
            accuracy.add(matcher.is_match(state.get(edit.key, ""), edit.new or ""))
        if accuracy.total_count:
            accuracies.append(accuracy)
    return accuracies


def _summarize_accuracies(accuracies: Sequence[Accuracy]) -> Results:
    correct_count = sum(accuracy.correct_count for accuracy in accuracies)
    total_count = sum(accuracy.total_count for accuracy in accuracies)
    return {
        "accuracy": compute_percent(correct_count, total_count),
        "interval": [round(bound, 2) for bound in compute_bootstrap_interval(accuracies)],
    }
