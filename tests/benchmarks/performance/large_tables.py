"""Start-up time and turn latency on a small table and on a large one."""

import csv
import os
import random
import statistics
import tempfile
from pathlib import Path
from typing import Annotated
from unittest import mock

import typer

from tests.benchmarks import timing
from tests.benchmarks.commands import TOD_COMMAND, run_tod
from tests.benchmarks.reporting import Results, log_progress
from tod_cli.api import Bot, Dialogue, Turn
from tod_cli.simulation.synthetic_names import generate_name

UTTERANCE_TEMPLATES = (
    "a studio in the north",
    "for dance, under 40",
    "another one",
    "what's the phone number?",
    "the cheapest one",
    "list them",
    "the second one",
    "tell me about {name}",
)
AREAS = ("north", "south", "east", "west", "centre")
KINDS = ("dance", "music", "pottery", "film")


def run_benchmark(
    model: str = "default",
    small_row_count: int = 100,
    large_row_count: int = 100_000,
    dialogue_count: Annotated[int, typer.Option(min=1, help="Timed chats of 8 turns.")] = 10,
    repeat_count: Annotated[int, typer.Option(min=1, help="Starts after the first.")] = 5,
) -> Results:
    """Time a chat with `model` on tables of `small_row_count` and `large_row_count` rows.

    The first start builds the table index, and later starts reuse it.
    """
    results = {}
    for name, row_count in (("small", small_row_count), ("large", large_row_count)):
        log_progress(f"Measuring {row_count:,} rows")
        with (
            tempfile.TemporaryDirectory() as data_directory,
            mock.patch.dict(os.environ, TOD_HOME=data_directory),
        ):
            results[name] = _measure_table(
                Path(data_directory), model, row_count, dialogue_count, repeat_count
            )
    return results


def _measure_table(
    data_directory: Path, model_name: str, row_count: int, dialogue_count: int, repeat_count: int
) -> Results:
    table_path = data_directory / "studios.csv"
    domain_directory = data_directory / "domain"
    entity_names = _write_table(table_path, row_count)
    run_tod("init", table_path, "-o", domain_directory)
    command = [*TOD_COMMAND, "chat", "--model", model_name, "--domain", domain_directory]
    start_durations = []
    for _ in range(1 + repeat_count):
        usage = timing.measure_process(
            *command, stdin=UTTERANCE_TEMPLATES[0], data_directory=data_directory
        )
        start_durations.append(usage.seconds)
    dialogues = []
    for name in entity_names[:dialogue_count]:
        turns = tuple(Turn(template.format(name=name)) for template in UTTERANCE_TEMPLATES)
        dialogues.append(Dialogue(name, turns))
    model = Bot(model_name, domain_directory).model
    turn_durations = timing.time_chat_turns(model, dialogues)
    return {
        "row_count": sum(len(table.rows) for table in model.kb.tables.values()),
        "first_start_seconds": start_durations[0],
        "later_start_seconds": statistics.median(start_durations[1:]),
        "median_turn_ms": 1000 * statistics.median(turn_durations),
    }


def _write_table(path: Path, row_count: int) -> list[str]:
    """Write `row_count` random rows to `path`, and return their entity names."""
    rng = random.Random(0)
    names = []
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["name", "area", "kind", "price", "phone"])
        for index in range(row_count):
            name = generate_name(rng, "").title()
            area = rng.choice(AREAS)
            kind = rng.choice(KINDS)
            writer.writerow([name, area, kind, f"${rng.randint(10, 90)}", f"01632 {index:06}"])
            names.append(name)
    return names
