"""JGA on SGD services after fine-tuning on few or no real dialogues."""

import json
import statistics
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from tests.benchmarks.accuracy.sgd import TODAY_OPTION, create_service_domain, score_dialogues
from tests.benchmarks.commands import train_model
from tests.benchmarks.reporting import Results, log_progress

VALIDATION_DIALOGUE_COUNT = 40


def run_benchmark(
    services: list[Path],
    model: str = "default",
    dialogue_count: Annotated[int, typer.Option(help="Real dialogues to train on.")] = 0,
    minutes: Annotated[float, typer.Option(help="Of training; 0 scores the model as is.")] = 0,
    output_directory: Annotated[
        Path | None, typer.Option(help="Keep each service's domain and model here.")
    ] = None,
    *,
    validation: Annotated[
        bool, typer.Option(help="Hold out and score the last 40 training dialogues, for tuning.")
    ] = False,
) -> Results:
    """Fine-tune `model` for `minutes` on each of `services`, and score it.

    Each of SERVICES is a directory with schema.json, table.csv, dialogues_train.json and
    dialogues_test.json.
    """
    scores = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        for service in services:
            work_directory = (output_directory or Path(temporary_directory)) / service.name
            scores[service.name] = _score_service(
                service, work_directory, model, dialogue_count, minutes, validation=validation
            )
            log_progress(f"{service.name}: JGA {scores[service.name]['jga']:.1f}")
    mean_jga = statistics.mean(service_scores["jga"] for service_scores in scores.values())
    return {"mean_jga": round(mean_jga, 2), "services": scores}


def _score_service(
    service: Path,
    work_directory: Path,
    model: str | Path,
    dialogue_count: int,
    minutes: float,
    *,
    validation: bool,
) -> Results:
    domain_directory = work_directory / "domain"
    create_service_domain(domain_directory, service / "schema.json", service / "table.csv")
    train_dialogues = json.loads((service / "dialogues_train.json").read_bytes())
    evaluation_path = service / "dialogues_test.json"
    if validation:
        evaluation_path = work_directory / "held_out.json"
        evaluation_path.write_text(json.dumps(train_dialogues[-VALIDATION_DIALOGUE_COUNT:]))
        train_dialogues = train_dialogues[:-VALIDATION_DIALOGUE_COUNT]
    if minutes:
        arguments = ["train", "--from", model, "--domain", domain_directory, "--minutes", minutes]
        if dialogue_count:
            train_path = work_directory / "real.json"
            train_path.write_text(json.dumps(train_dialogues[:dialogue_count]))
            arguments.append(train_path)
        model = work_directory / "model"
        train_model(model, [*arguments, *TODAY_OPTION])
    return score_dialogues(evaluation_path, model, domain_directory)
