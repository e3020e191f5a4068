"""The `tod eval` command."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tod_cli.cli import options
from tod_cli.cli.log_options import add_log_options
from tod_cli.core.errors import TodError
from tod_cli.data.log_options import LogOptions


@add_log_options
def evaluate(
    file: options.CorpusArgument,
    *,
    model_name: options.ModelOption = "default",
    predictions_path: options.PredictionsOption = None,
    baseline: options.AgainstOption = None,
    domain_directory: options.DomainOption = None,
    split: options.SplitOption = None,
    use_gold_state: options.GoldStateOption = False,
    score_responses: Annotated[
        bool,
        typer.Option(
            "--replies/--no-replies",
            help="Also score the responses (Inform, Success, BLEU), where the corpus allows.",
        ),
    ] = True,
    predictions_output_path: Annotated[
        Path | None,
        typer.Option(
            "--save-predictions",
            metavar="FILE",
            help="Write each turn's predicted state and response to this file.",
        ),
    ] = None,
    report_path: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE", help="Write an HTML report of plots and errors."),
    ] = None,
    today: options.TodayOption = None,
    as_json: options.JsonOption = False,
    log_options: LogOptions,
) -> None:
    """Score a model, or any tracker's predictions.

    The main metric is joint goal accuracy (JGA). --split defaults to test.

    Example: tod eval MultiWOZ_2.1.zip --predictions mintl.json --against default
    """
    from tod_cli.data.predictions_io import write_predictions
    from tod_cli.evaluation import evaluate as evaluation
    from tod_cli.storage.output_guards import check_output_file
    from tod_cli.ui.console import Terminal, print_message
    from tod_cli.ui.progress import show_counter
    from tod_cli.ui.reports.metrics import show_report

    output_paths = [path for path in (predictions_output_path, report_path) if path]
    if len({path.resolve() for path in output_paths}) < len(output_paths):
        raise TodError("--report and --save-predictions name one file. Give each its own.")
    model_paths = Path(model_name), Path(baseline or model_name)
    for output_path in output_paths:
        check_output_file(output_path, file, predictions_path, domain_directory, *model_paths)
    with show_counter("Scoring dialogues") as on_progress:
        report = evaluation.evaluate(
            file,
            model_name,
            predictions=predictions_path,
            against=baseline,
            domain=domain_directory,
            split=split,
            today=today,
            gold_state=use_gold_state,
            replies=score_responses,
            keep_predictions=predictions_output_path is not None,
            on_progress=on_progress,
            **asdict(log_options),
        )
    if predictions_output_path:
        write_predictions(predictions_output_path, report.scores[0].predictions or {})
    if report_path:
        from tod_cli.evaluation.html_report import write_html_report

        write_html_report(report_path, report)
    if as_json:
        print(json.dumps(report.record()))
    else:
        show_report(Terminal(), report)
    for message in report.notes:
        print_message(message)
