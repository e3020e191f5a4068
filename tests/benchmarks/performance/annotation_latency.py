"""Keystrokes, screen latency and crash safety of `tod annotate`."""

import asyncio
import io
import itertools
import json
import random
import signal
import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pexpect
import typer
from prompt_toolkit.application import create_app_session
from prompt_toolkit.data_structures import Size
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output.vt100 import Vt100_Output

from tests.benchmarks.commands import TOD_COMMAND
from tests.benchmarks.performance.scaling import repeat_dialogues
from tests.benchmarks.performance.simulated_annotator import ENTER, SimulatedAnnotator
from tests.benchmarks.reporting import Results, compute_percent, run_measurements
from tests.benchmarks.timing import time_chat_turns
from tod_cli.annotation.annotated_dialogue import AnnotatedDialogue
from tod_cli.annotation.assignment import Assignment, get_assigned_dialogues
from tod_cli.annotation.prefetch import PredictionPrefetcher
from tod_cli.annotation.session import AnnotationSession
from tod_cli.annotation.store import AnnotationStore
from tod_cli.api import Dialogue, State, Turn, read_corpus, write_dialogues
from tod_cli.evaluation.context import EvaluationContext
from tod_cli.inference.protocols import ConversationModel
from tod_cli.ui.console import configure_interactive_gc

Measurement = Literal["keystrokes", "latency", "crash_safety"]

CTRL_L = "\x0c"  # redraws the whole screen
SCREEN_SIZE = Size(rows=30, columns=100)
NO_PROPOSAL_STRIDE = 5  # the search for the shortest completion is too slow for every dialogue
MODEL_TURN_DIALOGUE_COUNT = 20
MAX_DECISIONS_BEFORE_KILL = 20
DIALOGUES_PER_KILL = 7.5  # of 4 turns each, which is more than a run can decide


@dataclass(frozen=True, slots=True)
class AnnotationBenchmark:
    """The measurements in which a simulated annotator labels `dialogues`."""

    context: EvaluationContext
    model: ConversationModel
    dialogues: Sequence[Dialogue]

    def count_keystrokes(self) -> Results:
        """Count the keystrokes of each turn, with the model's proposals and without them."""
        sample = self.dialogues[::NO_PROPOSAL_STRIDE]
        return {
            "with_proposals": _summarize_keystrokes(self._annotate(self.dialogues, self.model)),
            "without_proposals": _summarize_keystrokes(self._annotate(sample, None)),
        }

    def measure_latency(
        self, dialogue_count: int, turn_count: int, reading_seconds: float
    ) -> Results:
        """Time `turn_count` decisions in a half-annotated file of `dialogue_count` dialogues."""
        turn_durations = time_chat_turns(self.model, self.dialogues[:MODEL_TURN_DIALOGUE_COUNT])
        annotator = self._annotate(
            repeat_dialogues(self.dialogues, dialogue_count),
            self.model,
            finished_count=dialogue_count // 2,
            max_turn_count=turn_count,
            reading_seconds=reading_seconds,
        )
        return {
            "model_turn_ms": 1000 * statistics.median(turn_durations),
            "turn_count": len(annotator.keystroke_counts),
            "late_alternatives_count": annotator.late_alternatives_count,
            "accept": _summarize_latencies(annotator.accept_latencies),
            "correction": _summarize_latencies(annotator.correction_latencies),
        }

    def _annotate(
        self,
        dialogues: Sequence[Dialogue],
        model: ConversationModel | None,
        finished_count: int = 0,
        max_turn_count: int | None = None,
        reading_seconds: float = 0.0,
    ) -> SimulatedAnnotator:
        """Annotate `dialogues`, of which the first `finished_count` are in the output already."""
        unlabeled = [_remove_labels(dialogue) for dialogue in dialogues]
        gold_states = {}
        for dialogue in dialogues:
            gold_states[dialogue.id] = [turn.state or State() for turn in dialogue.turns]
        screen = Vt100_Output(io.StringIO(), lambda: SCREEN_SIZE)
        with (
            tempfile.TemporaryDirectory() as directory,
            AnnotationStore(Path(directory, "output.jsonl")) as store,
            create_pipe_input() as keyboard,
            create_app_session(keyboard, screen),
        ):
            input_path = Path(directory, "input.jsonl")
            write_dialogues(input_path, unlabeled)
            finished = unlabeled[:finished_count]
            store.save(*(_accept_all_turns(dialogue, input_path.name) for dialogue in finished))
            queue = get_assigned_dialogues(
                EvaluationContext(input_path), Assignment(), store, model
            )
            session = AnnotationSession(
                queue, store, PredictionPrefetcher(model, None), self.context.kb, "simulated"
            )
            annotator = SimulatedAnnotator(session, keyboard, gold_states, self.context.matcher)
            configure_interactive_gc()  # as `tod annotate` does
            asyncio.run(annotator.annotate_turns(max_turn_count, reading_seconds))
        return annotator


def run_benchmark(
    multiwoz: Path,
    split: str = "test",
    model: str = "default",
    only: Annotated[list[Measurement] | None, typer.Option(help="May be repeated.")] = None,
    dialogue_count: Annotated[int, typer.Option(help="In the file, for latency.")] = 10_000,
    turn_count: Annotated[int, typer.Option(help="Timed decisions.")] = 1000,
    reading_seconds: Annotated[float, typer.Option(help="Before each timed decision.")] = 0.25,
    kill_count: Annotated[int, typer.Option(min=1, help="SIGKILLs at random times.")] = 200,
) -> Results:
    """Annotate `split` of `multiwoz` with the proposals of `model`, knowing the gold labels."""
    context = EvaluationContext(multiwoz)
    _, loaded_model = context.load_model(model, batch_mode=False)
    benchmark = AnnotationBenchmark(context, loaded_model, list(context.read_dialogues(split)))
    measurements = {
        "keystrokes": benchmark.count_keystrokes,
        "latency": lambda: benchmark.measure_latency(dialogue_count, turn_count, reading_seconds),
        "crash_safety": lambda: _measure_crash_safety(kill_count),
    }
    return run_measurements(measurements, only)


def _remove_labels(dialogue: Dialogue) -> Dialogue:
    return replace(dialogue, turns=tuple(replace(turn, state=None) for turn in dialogue.turns))


def _accept_all_turns(dialogue: Dialogue, source_name: str) -> AnnotatedDialogue:
    annotated = AnnotatedDialogue(dialogue, {}, source_name)
    for turn_index in range(len(annotated)):
        annotated = annotated.with_annotation_fields(turn_index, decision="accepted", updates={})
    return annotated


def _summarize_keystrokes(annotator: SimulatedAnnotator) -> Results:
    counts = annotator.keystroke_counts
    return {
        "turn_count": len(counts),
        "single_keystroke_percent": compute_percent(counts.count(1), len(counts)),
        "mean_keystroke_count": statistics.mean(counts),
        "incorrect_count": annotator.incorrect_count,
    }


def _summarize_latencies(latencies: Sequence[float]) -> Results:
    p99_ms = 1000 * float(np.percentile(latencies, 99)) if latencies else None
    return {"count": len(latencies), "p99_ms": p99_ms}


def _measure_crash_safety(kill_count: int) -> Results:
    """Check after each of `kill_count` kills that every displayed decision is in the output."""
    turns = tuple(Turn(f"line {index} " + "of padding " * 60) for index in range(4))
    dialogues = repeat_dialogues([Dialogue("", turns)], int(DIALOGUES_PER_KILL * kill_count))
    rng = random.Random(0)
    data_loss_count = 0
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory, "input.jsonl")
        output_path = Path(directory, "output.jsonl")
        write_dialogues(input_path, dialogues)
        saved_count = 0
        for _ in range(kill_count):
            displayed_count = _annotate_and_kill(input_path, output_path, rng)
            saved_count = _count_saved_decisions(output_path)
            data_loss_count += saved_count < displayed_count
    return {"data_loss_count": data_loss_count, "saved_decision_count": saved_count}


def _annotate_and_kill(input_path: Path, output_path: Path, rng: random.Random) -> int:
    """Kill `tod annotate` while it saves. Return the last decision count that it displayed."""
    program, *arguments = TOD_COMMAND
    arguments.extend(["annotate", str(input_path), "-o", str(output_path), "--no-proposals"])
    with pexpect.spawn(program, arguments, encoding="utf-8", timeout=60) as child:
        child.delaybeforesend = 0
        child.expect(r"([\d,]+)/[\d,]+ turns done")
        displayed_count = int(child.match[1].replace(",", ""))
        for _ in range(rng.randrange(MAX_DECISIONS_BEFORE_KILL)):
            child.send(ENTER + CTRL_L)
            displayed_count += 1
            child.expect(f" {displayed_count:,}/")
        child.send(ENTER * 3)
        time.sleep(rng.random() * 0.03)
        child.kill(signal.SIGKILL)
        child.wait()
    return displayed_count


def _count_saved_decisions(output_path: Path) -> int:
    """Count the labeled turns in `output_path`. Raise if a line of it is not valid JSON."""
    if not output_path.exists():
        return 0
    for line in output_path.read_bytes().splitlines():
        json.loads(line)
    turns = itertools.chain.from_iterable(dialogue.turns for dialogue in read_corpus(output_path))
    return sum(turn.state is not None for turn in turns)
