"""Each model's size, and its time and decoded token count for tracking one turn."""

import itertools
import statistics
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from tests.benchmarks.reporting import Results, log_progress
from tests.benchmarks.timing import time_call
from tests.benchmarks.workload import record_workloads
from tod_cli.api import Bot, read_corpus
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.data.preprocessing.examples import extract_examples
from tod_cli.inference.model_directory import WEIGHTS_FILE, resolve_model_path


def run_benchmark(corpus: Path, models: list[str], dialogue_count: int = 20) -> Results:
    """Time each of `models` on the first `dialogue_count` test dialogues of `corpus`.

    Each turn starts from the gold state. Only MinTL models have a token count.
    """
    contexts: list[DialogueContext] = []
    for dialogue in itertools.islice(read_corpus(corpus, "test"), dialogue_count):
        contexts.extend(example.context for _, example in extract_examples(dialogue))
    return {
        "turn_count": len(contexts),
        "models": {name: _measure_model(name, contexts) for name in models},
    }


def _measure_model(name: str, contexts: Sequence[DialogueContext]) -> Results:
    log_progress(f"Measuring {name}")
    model = Bot(name).model
    with record_workloads() as workloads:
        durations = [time_call(model.track_turns, [context], date.today()) for context in contexts]
    token_count = sum(sum(workload.output_lengths) for workload in workloads)
    return {
        "weights_mb": (resolve_model_path(name) / WEIGHTS_FILE).stat().st_size / 1e6,
        "median_ms": 1000 * statistics.median(durations),
        "tokens_per_turn": token_count / len(contexts) if workloads else None,
    }
