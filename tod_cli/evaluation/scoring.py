"""The scoring loop, which streams a corpus through the systems and accumulates their metrics."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from tod_cli import __version__
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.data.predictions_io import Prediction
from tod_cli.data.splits import get_split
from tod_cli.evaluation.context import CorpusInventory, EvaluationContext
from tod_cli.evaluation.metrics.dst import DstMetrics
from tod_cli.evaluation.metrics.inform_success import InformSuccessEvaluator
from tod_cli.evaluation.metrics.responses import ResponseScorer
from tod_cli.evaluation.report import MAX_ERROR_TURN_COUNT, ErrorTurn, Report, SystemScores
from tod_cli.evaluation.systems import System, format_ids, run_systems

logger = logging.getLogger(__name__)


def score_systems(
    context: EvaluationContext,
    systems: Sequence[System],
    split: str | None = None,
    *,
    score_responses: bool = True,
    keep_predictions: bool = False,
    on_progress: Callable[[], None] = lambda: None,
) -> Report:
    """Score `systems` on `split` of the corpus in `context`, calling `on_progress` per dialogue.

    `score_responses` adds BLEU, Inform and Success where they apply. With `keep_predictions`, the
    report holds the first system's predictions.
    """
    split = split or context.corpus.resolve_split("test")
    all_scores = [_create_scores(context, system, split) for system in systems]
    if keep_predictions:
        all_scores[0].predictions = {}
    evaluator = InformSuccessEvaluator(context.kb) if context.is_multiwoz else None
    response_scorer = None
    if score_responses and context.can_score_responses:
        response_scorer = ResponseScorer(context.kb, evaluator)
    logger.debug("split=%s scores_responses=%s", split, response_scorer is not None)

    inventory = CorpusInventory()
    response_metrics = [scores.responses for scores in all_scores]
    dialogues = context.read_dialogues(split, inventory=inventory)
    for dialogue, outputs_by_system in run_systems(systems, dialogues):
        predictions_by_system = []
        for scores, outputs in zip(all_scores, outputs_by_system, strict=True):
            predictions = [output.prediction for output in outputs]
            predictions_by_system.append(predictions)
            _score_states(scores, dialogue, predictions)
            _store_predictions(scores, dialogue, predictions, evaluator)
        if response_scorer:
            response_scorer.add_dialogue(dialogue, predictions_by_system, response_metrics)
        on_progress()
    if response_scorer:
        response_scorer.finalize_metrics(response_metrics)

    corpus_name = context.corpus.path.resolve().name
    source = corpus_name
    if split and context.corpus.splits:
        source = f"the {split} split of {corpus_name}"
    _check_has_scores(context, inventory, all_scores, source)
    notes = context.collect_warnings(inventory) + _collect_system_warnings(systems, all_scores)
    if response_scorer and response_scorer.lacks_booking_records:
        notes.append(f"There is no Success: the goals book, and {corpus_name} records no booking.")
    return Report(source, all_scores, notes)


def _create_scores(context: EvaluationContext, system: System, split: str | None) -> SystemScores:
    options = {
        "split": split if split and context.corpus.splits else "all",
        "previous": "label" if context.gold_state else "own",
        "spellings": "multiwoz" if context.is_multiwoz else "none",
        "tod": __version__,
    }
    signature_fields = [system.signature, *(f"{name}:{value}" for name, value in options.items())]
    dst_metrics = DstMetrics(context.matcher, errors_propagate=not context.gold_state)
    return SystemScores(system.name, "|".join(signature_fields), dst_metrics)


def _score_states(scores: SystemScores, dialogue: Dialogue, predictions: list[Prediction]) -> None:
    errors_by_turn = scores.dst.add(dialogue, [prediction.state for prediction in predictions])
    for turn_index, slot_errors in enumerate(errors_by_turn):
        turn = dialogue.turns[turn_index]
        scores.nlu.add(turn, predictions[turn_index])
        if not slot_errors or len(scores.error_turns) >= MAX_ERROR_TURN_COUNT:
            continue
        if any(error.is_new for error in slot_errors):
            previous_response = dialogue.get_previous_response(turn_index)
            scores.error_turns.append(
                ErrorTurn(dialogue.id, turn_index, previous_response, turn.user, slot_errors)
            )


def _store_predictions(
    scores: SystemScores,
    dialogue: Dialogue,
    predictions: list[Prediction],
    evaluator: InformSuccessEvaluator | None,
) -> None:
    """Store `predictions` as they will be saved, if `scores` collects them."""
    if scores.predictions is None:
        return
    if dialogue.id in scores.predictions:
        raise TodError(f'Two dialogues have the id "{dialogue.id}". Rename one to save both.')
    if evaluator:
        predictions = list(map(evaluator.convert_for_scorer, predictions))
    # MultiWOZ's ids are unique across its splits, and its published files name no split.
    split = None if evaluator and dialogue.extra.get("goal") else get_split(dialogue)
    scores.predictions[dialogue.id] = [
        replace(prediction, split=split) for prediction in predictions
    ]


def _check_has_scores(
    context: EvaluationContext,
    inventory: CorpusInventory,
    all_scores: Sequence[SystemScores],
    source: str,
) -> None:
    """Refuse an evaluation of `source` in which one of `all_scores` has no metric."""
    context.check_slot_coverage(inventory, source)
    for scores in all_scores:
        if scores.dst.has_predictions or scores.responses.bleu is not None:
            continue
        if scores.dst.joint_goal_accuracy.total_count:
            remedy = " ".join(context.describe_unmatched_ids(inventory))
            raise TodError(
                f"{scores.name} has no state for any dialogue of {source}. "
                + (remedy or "Check the ids, and --split.")
            )
        if not scores.predictions:
            raise TodError(f"There is no labelled turn in {source}. Scoring needs a `state`.")


def _collect_system_warnings(
    systems: Sequence[System], all_scores: Sequence[SystemScores]
) -> list[str]:
    warnings = []
    for system in systems:
        warnings += system.collect_warnings()
    for scores in all_scores:
        scored_count = scores.responses.inform.total_count
        if scored_count and scores.responses.unanswered_ids:
            warnings.append(
                f"Inform and Success cover the {scored_count:,} dialogues that {scores.name} has "
                f"responses for. It has none for {format_ids(scores.responses.unanswered_ids)}."
            )
    return warnings
