"""Start-up time, each command's growth with its input, and the cost of a long chat."""

import contextlib
import csv
import itertools
import random
import statistics
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import typer

from tests.benchmarks import timing
from tests.benchmarks.commands import TOD_COMMAND
from tests.benchmarks.reporting import Results, log_progress, run_measurements
from tests.benchmarks.timing import time_call
from tests.support.paths import SAMPLES_DIRECTORY
from tod_cli.annotation.assignment import Assignment, get_assigned_dialogues
from tod_cli.annotation.prefetch import PredictionPrefetcher
from tod_cli.annotation.session import AnnotationSession
from tod_cli.annotation.store import AnnotationStore
from tod_cli.api import Bot, Chat, Dialogue, TodError, evaluate, read_corpus, write_dialogues
from tod_cli.evaluation.context import EvaluationContext

Measurement = Literal["startup", "growth", "long_chat"]

SAMPLE_PATH = SAMPLES_DIRECTORY / "dinner.json"
GROWTH_FACTOR = 10
CHAT_CYCLE_LENGTH = 10  # distinct utterances; the first cycle is the warm-up
CHAT_WINDOW_LENGTH = 50  # turns in each median
LONG_UTTERANCE_PATTERNS = ("a", "1 ", "the hotel ", "é漢", "\x1b[", "3:30 ")
LONG_UTTERANCE_LENGTHS = (1000, 300_000)


class InputSizes(NamedTuple):
    """The input sizes of one pass over the commands."""

    model_dialogue_count: int  # for annotation, and for the commands that run a model
    file_dialogue_count: int
    row_count: int


def run_benchmark(
    multiwoz: Path,
    model: str = "default",
    only: Annotated[list[Measurement] | None, typer.Option(help="May be repeated.")] = None,
    model_dialogue_count: Annotated[int, typer.Option(help="For commands with a model.")] = 10,
    file_dialogue_count: Annotated[int, typer.Option(help="For the other commands.")] = 1000,
    row_count: Annotated[int, typer.Option(help="For `tod init`.")] = 10_000,
    turn_count: Annotated[int, typer.Option(min=11, help="Of the long chat.")] = 1000,
    repeat_count: Annotated[int, typer.Option(min=1, help="Runs of each start-up.")] = 9,
) -> Results:
    """Time each command on dev dialogues of `multiwoz`, and on ten times as many.

    A command's time includes its start-up.
    """
    dialogues = list(read_corpus(multiwoz, "dev"))
    sizes = InputSizes(model_dialogue_count, file_dialogue_count, row_count)
    measurements = {
        "startup": lambda: _measure_startup(repeat_count),
        "growth": lambda: _measure_growth(dialogues, model, sizes),
        "long_chat": lambda: _measure_long_chat(dialogues, model, turn_count),
    }
    return run_measurements(measurements, only)


def _measure_startup(repeat_count: int) -> Results:
    import_command = [sys.executable, "-c", "import typer, rich.console"]
    import_seconds = timing.time_process(*import_command, repeat_count=repeat_count)
    command_seconds = {}
    with tempfile.TemporaryDirectory() as directory:
        commands: dict[str, list[object]] = {
            "--help": ["--help"],
            "bookings": ["bookings"],
            "data check": ["data", "check", SAMPLE_PATH],
            "data export": ["data", "export", SAMPLE_PATH, "-o", Path(directory, "one.jsonl")],
            "eval --predictions": ["eval", SAMPLE_PATH, "--predictions", SAMPLE_PATH],
        }
        for name, arguments in commands.items():
            command = [*TOD_COMMAND, *arguments]
            command_seconds[name] = timing.time_process(*command, repeat_count=repeat_count)
    return {"typer_and_rich_import_seconds": import_seconds, "command_seconds": command_seconds}


def _measure_growth(dialogues: Sequence[Dialogue], model: str, sizes: InputSizes) -> Results:
    large_sizes = InputSizes(*(GROWTH_FACTOR * size for size in sizes))
    results = {}
    with (
        tempfile.TemporaryDirectory() as small_directory,
        tempfile.TemporaryDirectory() as large_directory,
    ):
        # The two passes are interleaved, so that both runs of a command see the same machine load.
        small_pass = _time_commands(dialogues, model, sizes, Path(small_directory))
        large_pass = _time_commands(dialogues, model, large_sizes, Path(large_directory))
        for (name, seconds), (_, large_seconds) in zip(small_pass, large_pass, strict=True):
            ratio = large_seconds / seconds
            results[name] = {"seconds": seconds, "large_seconds": large_seconds, "ratio": ratio}
            log_progress(f"{name}: {seconds:.2f} s, then {large_seconds:.2f} s")
    return results


def _time_commands(
    dialogues: Sequence[Dialogue], model: str, sizes: InputSizes, directory: Path
) -> Iterator[tuple[str, float]]:
    """Yield each command's name and its seconds on inputs of `sizes`, written to `directory`."""
    model_input = directory / "model_input.jsonl"
    file_input = directory / "file_input.jsonl"
    table_path = directory / "shops.csv"
    write_dialogues(model_input, repeat_dialogues(dialogues, sizes.model_dialogue_count))
    write_dialogues(file_input, repeat_dialogues(dialogues, sizes.file_dialogue_count))
    _write_table(table_path, sizes.row_count)

    stdin = "\n".join(_list_utterances(list(read_corpus(model_input))))
    chat_path = directory / "chat.jsonl"
    yield "chat", _time_tod("chat", "--model", model, "--save", chat_path, stdin=stdin)
    for command in ("replay", "eval", "audit"):
        yield command, _time_tod(command, model_input, "--model", model)
    yield "evaluate()", time_call(evaluate, model_input, model)
    annotation_paths = [directory / "a.jsonl", directory / "b.jsonl"]
    durations = [time_call(_accept_all_labels, model_input, path) for path in annotation_paths]
    yield "annotate", statistics.mean(durations)
    merged_path = directory / "merged.jsonl"
    yield "data merge", _time_tod("data", "merge", *annotation_paths, "-o", merged_path)
    train_options = ["--from", model, "--no-generated", "--epochs", 1, "-o", directory / "model"]
    yield "train", _time_tod("train", model_input, *train_options)

    yield "eval --predictions", _time_tod("eval", file_input, "--predictions", file_input)
    yield "data import", _time_tod("data", "import", file_input, "-o", directory / "imported")
    export_options = ["--format", "convlab", "-o", directory / "convlab.json"]
    yield "data export", _time_tod("data", "export", file_input, *export_options)
    yield "read_corpus()", time_call(lambda: list(read_corpus(file_input)))
    yield "init", _time_tod("init", table_path, "-o", directory / "shops")


def _time_tod(*arguments: object, stdin: str = "") -> float:
    return timing.measure_process(*TOD_COMMAND, *arguments, stdin=stdin).seconds


def repeat_dialogues(dialogues: Sequence[Dialogue], count: int) -> list[Dialogue]:
    """Return `count` dialogues with distinct ids, cycling through `dialogues`."""
    repeated = itertools.islice(itertools.cycle(dialogues), count)
    return [replace(dialogue, id=f"d{index}") for index, dialogue in enumerate(repeated)]


def _list_utterances(dialogues: Sequence[Dialogue]) -> list[str]:
    turns = itertools.chain.from_iterable(dialogue.turns for dialogue in dialogues)
    return [turn.user for turn in turns]


def _accept_all_labels(input_path: Path, output_path: Path) -> None:
    """Annotate `input_path` into `output_path`, with no model and no screen."""
    with AnnotationStore(output_path, input_path) as store:
        context = EvaluationContext(input_path)
        dialogues = get_assigned_dialogues(context, Assignment(), store, None)
        session = AnnotationSession(
            dialogues, store, PredictionPrefetcher(None, None), context.kb, output_path.stem
        )
        while not session.is_finished:
            session.accept()


def _write_table(path: Path, row_count: int) -> None:
    rng = random.Random(0)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["Name", "Town", "Price", "Opened", "Parking", "Phone"])
        for index in range(row_count):
            town = f"Town {rng.randrange(40)}"
            opening_date = f"2020-01-{rng.randint(1, 28):02}"
            price = f"${index % 900}"
            parking = "yn"[index % 2]
            writer.writerow(
                [f"Shop {index}", town, price, opening_date, parking, f"01632 {index:06}"]
            )


def _measure_long_chat(dialogues: Sequence[Dialogue], model: str, turn_count: int) -> Results:
    """Repeat the same utterances for `turn_count` turns, so early and late turns are comparable."""
    cycle = itertools.cycle(_list_utterances(dialogues)[:CHAT_CYCLE_LENGTH])
    window_length = min(CHAT_WINDOW_LENGTH, turn_count - CHAT_CYCLE_LENGTH)
    with Bot(model).chat() as chat:
        durations = [time_call(chat.say, next(cycle)) for _ in range(turn_count)]
        tracemalloc.start()
        for _ in range(window_length):
            chat.say(next(cycle))
        retained_byte_count, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        long_durations = []
        for pattern, length in itertools.product(LONG_UTTERANCE_PATTERNS, LONG_UTTERANCE_LENGTHS):
            long_durations.append(time_call(_send_utterance, chat, (pattern * length)[:length]))
    early_durations = durations[CHAT_CYCLE_LENGTH : CHAT_CYCLE_LENGTH + window_length]
    return {
        "early_median_ms": 1000 * statistics.median(early_durations),
        "late_median_ms": 1000 * statistics.median(durations[-window_length:]),
        "retained_bytes_per_turn": retained_byte_count / window_length,
        "slowest_long_utterance_seconds": max(long_durations),
    }


def _send_utterance(chat: Chat, utterance: str) -> None:
    # A refusal is timed like a response.
    with contextlib.suppress(TodError):
        chat.say(utterance)
