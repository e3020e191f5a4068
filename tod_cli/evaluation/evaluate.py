"""The entry point of `tod eval`, which `tod_cli.api` exports."""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Unpack

from tod_cli.core.errors import translate_os_errors
from tod_cli.data.log_options import LogKeywords, LogOptions
from tod_cli.evaluation.context import EvaluationContext
from tod_cli.evaluation.report import Report
from tod_cli.evaluation.scoring import score_systems
from tod_cli.inference.model_directory import DEFAULT_MODEL_NAME


def evaluate(
    path: str | Path,
    model: str | Path = DEFAULT_MODEL_NAME,
    *,
    predictions: str | Path | None = None,
    against: str | Path | None = None,
    domain: str | Path | None = None,
    split: str | None = None,
    today: date | None = None,
    gold_state: bool = False,
    replies: bool = True,
    keep_predictions: bool = False,
    on_progress: Callable[[], None] = lambda: None,
    **log_keywords: Unpack[LogKeywords],
) -> Report:
    """Score `model`, or the file `predictions` instead, on the corpus at `path`.

    Args:
        path: A corpus in any supported format.
        model: A model directory, or `default`.
        predictions: A predictions file or a dialogue file.
        against: A second model or predictions file, to compare with.
        domain: A domain directory, instead of the corpus's or the model's.
        split: The split to score. A corpus that has splits defaults to `test`.
        today: The date from which relative dates count.
        gold_state: Start each turn from the previous label instead of the previous prediction.
        replies: Also score responses, if the corpus has its own tables.
        keep_predictions: Keep the first system's predictions in the report.
        on_progress: Called after each dialogue.
        **log_keywords: The column names and the encoding of a chat log.

    Raises:
        TodError: An input is invalid, or has nothing to score.
    """
    domain_directory = None if domain is None else Path(domain)
    predictions_path = None if predictions is None else Path(predictions)
    baseline_name = None if against is None else str(against)
    with translate_os_errors():
        context = EvaluationContext(
            Path(path),
            str(model),
            domain_directory,
            today,
            gold_state=gold_state,
            log_options=LogOptions(**log_keywords),
        )
        needs_responses = replies and (context.can_score_responses or keep_predictions)
        systems = context.build_systems(predictions_path, baseline_name, replies=needs_responses)
        return score_systems(
            context,
            systems,
            split,
            score_responses=replies,
            keep_predictions=keep_predictions,
            on_progress=on_progress,
        )
