"""Training and scoring one row of the architecture tables. To add a row, add it to `ROWS`."""

import itertools
import json
import random
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from tests.benchmarks.commands import is_trained, run_evaluation, run_tod, train_model
from tests.benchmarks.reporting import Results


@dataclass(frozen=True, slots=True)
class Experiment:
    """How one row is trained and scored. Every row trains with `--no-generated`."""

    options: str  # of `tod train`, or of `tod distill` if there is a teacher
    teacher: str | None = None  # the row whose model is distilled
    train_percent: int | None = None  # of the training dialogues, sampled with seed 0
    split: str = "test"
    scores_responses: bool = False


SACLOG = "--curriculum saclog"
WOZ_TRIPPY = "--arch trippy --variant no-history --minutes 10"
WOZ_TRIPPY_SACLOG = f"{WOZ_TRIPPY} {SACLOG}"

# A row's name starts with its corpus. The `share` rows are for MultiWOZ, the `quick` rows for WOZ.
ROWS = {
    "woz-trippy": Experiment(WOZ_TRIPPY),
    "woz-trippy-saclog": Experiment(WOZ_TRIPPY_SACLOG),
    "woz-trippy-preview": Experiment(f"{WOZ_TRIPPY_SACLOG} --without curriculum --without review"),
    "woz-trippy-curriculum": Experiment(f"{WOZ_TRIPPY_SACLOG} --without preview --without review"),
    "woz-trippy-review": Experiment(f"{WOZ_TRIPPY_SACLOG} --without preview --without curriculum"),
    "woz-trade": Experiment("--arch trade --minutes 20"),
    "woz-trade-saclog": Experiment(f"--arch trade --minutes 20 {SACLOG}"),
    "woz-bert-pair": Experiment("--arch bert-pair"),
    "woz-bert-base": Experiment(
        "--arch bert-pair --backbone google-bert/bert-base-uncased --minutes 80"
    ),
    "woz-student": Experiment("--minutes 60", teacher="woz-bert-base"),
    "multiwoz-trippy": Experiment("--arch trippy --minutes 40"),
    "multiwoz-trippy-saclog": Experiment(f"--arch trippy --minutes 40 {SACLOG}"),
    "multiwoz-trade": Experiment("--arch trade --minutes 40"),
    "multiwoz-trade-short": Experiment("--arch trade --minutes 20"),
    "multiwoz-trade-short-saclog": Experiment(f"--arch trade --minutes 20 {SACLOG}"),
    "multiwoz-dst-sc": Experiment("--arch dst-sc --minutes 40"),
    "share-5": Experiment("--minutes 10 --repair-labels", train_percent=5, scores_responses=True),
    "share-10": Experiment("--minutes 15 --repair-labels", train_percent=10, scores_responses=True),
    "share-20": Experiment("--minutes 25 --repair-labels", train_percent=20, scores_responses=True),
}
ROWS |= {
    f"quick-{architecture}": Experiment(f"--arch {architecture} --minutes 3", split="dev")
    for architecture in ("mintl", "trippy", "trade", "dst-sc", "bert-pair", "slot-gated")
}
ROWS |= {
    f"{corpus}-{variant}-{seed}": Experiment(f"--arch slot-gated --variant {variant} --seed {seed}")
    for corpus, variant, seed in itertools.product(
        ("atis", "snips"), ("full-attention", "intent-attention", "no-gate"), (0, 1, 2)
    )
}

METRICS = """turns jga jga_interval request_accuracy tag_f1 intent_accuracy frame_accuracy inform
success bleu signature""".split()


def run_benchmark(
    row: Annotated[str, typer.Argument(help=f"One of: {', '.join(ROWS)}.")],
    corpus: Path,
    work_directory: Path,
    dialogue_count: Annotated[
        int | None, typer.Option(min=1, help="Score only this many dialogues, from the first.")
    ] = None,
) -> Results:
    """Train the model of `row` on `corpus`, and score it.

    A finished model or score in WORK_DIRECTORY is reused, and an interrupted run is resumed.
    """
    if row not in ROWS:
        raise typer.BadParameter(f"There is no row {row!r}. --help lists the rows.")
    if not is_trained(work_directory / row):
        _train_row(row, corpus, work_directory)
    return _score_row(row, corpus, work_directory, dialogue_count)


def _train_row(row: str, corpus: Path, work_directory: Path) -> None:
    experiment = ROWS[row]
    percent = experiment.train_percent
    if percent is not None:
        corpus = _create_subset(
            corpus,
            work_directory / f"{row}.data",
            "train",
            lambda lines: random.Random(0).sample(lines, len(lines) * percent // 100),
        )
    command: list[object] = ["train"]
    if experiment.teacher:
        command = ["distill", "--teacher", work_directory / experiment.teacher]
    options = shlex.split(experiment.options)
    train_model(work_directory / row, [*command, corpus, "--no-generated", *options])


def _score_row(row: str, corpus: Path, work_directory: Path, dialogue_count: int | None) -> Results:
    experiment = ROWS[row]
    stem = f"{row}.{experiment.split}"
    if dialogue_count:
        stem += f"-{dialogue_count}"
    scores_path = work_directory / f"{stem}.json"
    if not scores_path.exists():
        if dialogue_count:
            corpus = _create_subset(
                corpus,
                work_directory / stem,
                experiment.split,
                lambda lines: lines[:dialogue_count],
            )
        options: list[object] = ["--split", experiment.split]
        options.append("--replies" if experiment.scores_responses else "--no-replies")
        options.extend(["--save-predictions", work_directory / f"{stem}.predictions.json"])
        scores_path.write_text(json.dumps(run_evaluation(corpus, work_directory / row, *options)))
    record = json.loads(scores_path.read_bytes())
    scores = {metric: record[metric] for metric in METRICS if metric in record}
    return {"options": experiment.options, "split": experiment.split, **scores}


def _create_subset(
    corpus: Path,
    output_directory: Path,
    split: str,
    select_lines: Callable[[list[bytes]], list[bytes]],
) -> Path:
    """Import `corpus` into `output_directory`, with `split` reduced by `select_lines`."""
    if not output_directory.exists():
        run_tod("data", "import", corpus, "-o", output_directory)
        split_path = output_directory / f"{split}.jsonl"
        lines = split_path.read_bytes().splitlines(keepends=True)
        split_path.write_bytes(b"".join(select_lines(lines)))
    return output_directory
