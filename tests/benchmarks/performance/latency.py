"""tod beside baseline libraries, with the same inputs, output lengths and thread count."""

import itertools
import random
import statistics
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, cast

import typer

from tests.benchmarks import baselines, timing
from tests.benchmarks.baselines import (
    LEARNING_RATE,
    THREAD_COUNT,
    CTranslate2Baseline,
    TransformersBaseline,
    TransformersTrainer,
)
from tests.benchmarks.commands import TOD_COMMAND
from tests.benchmarks.reporting import Results, run_measurements
from tests.benchmarks.timing import time_call, time_chat_turns
from tests.benchmarks.workload import record_workloads
from tod_cli.api import Dialogue
from tod_cli.dialogue.batch_runner import BatchDialogueRunner
from tod_cli.evaluation.context import EvaluationContext
from tod_cli.inference.mintl.predictor import MinTLPredictor
from tod_cli.inference.model_directory import ModelDirectory
from tod_cli.models.mintl.featurizer import MinTLFeatures
from tod_cli.models.mintl.model import MinTL
from tod_cli.training.checkpoint import TrainerState
from tod_cli.training.config import TrainingConfig
from tod_cli.training.data.batching import BatchSampler
from tod_cli.training.data.dataset import build_dataset
from tod_cli.training.trainer import Trainer

Measurement = Literal["turn", "startup", "tracking", "training"]

TURN_DIALOGUE_COUNT = 21  # about 150 turns of MultiWOZ
MEMORY_DIALOGUE_COUNT = 30
TRACKING_SAMPLE_SIZE = 150  # turns; transformers is too slow for a whole split
TRAINING_BATCH_SIZE = 16
MIN_PADDED_LENGTHS = {
    "transformers_fixed_padding": (150, 60),
    "transformers_dynamic_padding": (0, 0),
}


@dataclass(frozen=True, slots=True)
class LatencyBenchmark:
    """The four measurements, on one corpus and one model."""

    context: EvaluationContext
    model_directory: ModelDirectory
    backbone: str
    repeat_count: int
    step_count: int

    def measure_turn(self) -> Results:
        """Time a whole turn: state tracking, policy and response generation."""
        model = MinTLPredictor.load(self.model_directory, self.context.kb, THREAD_COUNT)
        dialogues = self._read_dialogues(TURN_DIALOGUE_COUNT)
        with record_workloads() as workloads:
            time_chat_turns(model, dialogues)
        median_ms = {"tod": 1000 * statistics.median(time_chat_turns(model, dialogues))}
        vocabulary = model.serializer.tokenizer
        libraries: dict[str, TransformersBaseline | CTranslate2Baseline] = {
            "transformers": TransformersBaseline(self.backbone, vocabulary)
        }
        if baselines.has_ctranslate2():
            libraries["ctranslate2"] = CTranslate2Baseline(self.backbone, vocabulary)
        for name, baseline in libraries.items():
            durations = [time_call(baseline.run_turn, workload) for workload in workloads]
            median_ms[name] = 1000 * statistics.median(durations)
        return {"turn_count": len(workloads), "median_ms": median_ms}

    def measure_startup(self) -> Results:
        """Time `tod chat` to its first response, and measure the peak memory of a long chat."""
        chat_command = [*TOD_COMMAND, "chat", "--model", self.model_directory.path]
        first_response_seconds = timing.time_process(
            *chat_command, stdin="a cheap restaurant\n", repeat_count=self.repeat_count
        )
        import_source = "from transformers import T5ForConditionalGeneration"
        import_seconds = timing.time_process(
            sys.executable, "-c", import_source, repeat_count=self.repeat_count
        )
        utterances: list[str] = []
        for dialogue in self._read_dialogues(MEMORY_DIALOGUE_COUNT):
            utterances.extend(turn.user for turn in dialogue.turns)
        usage = timing.measure_process(*chat_command, stdin="\n".join(utterances))
        return {
            "first_response_seconds": first_response_seconds,
            "transformers_import_seconds": import_seconds,
            "turn_count": len(utterances),
            "peak_memory_mb": usage.peak_memory_mb,
        }

    def measure_tracking(self) -> Results:
        """Time state tracking over the split. The time of transformers is extrapolated."""
        model = MinTLPredictor.load(
            self.model_directory, self.context.kb, THREAD_COUNT, batch_mode=True
        )
        dialogues = self._read_dialogues(None)
        with record_workloads() as workloads:
            list(BatchDialogueRunner(model).run(dialogues))
        vocabulary = model.serializer.tokenizer
        transformers = TransformersBaseline(self.backbone, vocabulary)
        sample = random.Random(0).sample(workloads, min(TRACKING_SAMPLE_SIZE, len(workloads)))
        durations = [time_call(transformers.run_turn, workload) for workload in sample]
        seconds = {"transformers": statistics.mean(durations) * len(workloads)}
        if baselines.has_ctranslate2():
            ctranslate2 = CTranslate2Baseline(self.backbone, vocabulary)
            seconds["ctranslate2"] = time_call(ctranslate2.track_corpus, workloads)
        seconds["tod"] = time_call(lambda: list(BatchDialogueRunner(model).run(dialogues)))
        return {"turn_count": len(workloads), "seconds": seconds}

    def measure_training(self) -> Results:
        """Time `step_count` training steps on the same examples, after one warm-up step."""
        config = TrainingConfig(
            data=(str(self.context.corpus.path),),
            batch_size=TRAINING_BATCH_SIZE,
            use_synthetic_data=False,
            today=date.today(),
        )
        vocabulary = MinTLPredictor.load(self.model_directory, self.context.kb).serializer.tokenizer
        model = MinTL.from_directory(self.model_directory)
        sampler = BatchSampler(build_dataset(config, self.context.kb).examples, model, config)
        examples: list[MinTLFeatures] = []
        for step in range(1, self.step_count + 1):
            examples.extend(cast("list[MinTLFeatures]", sampler.get_batch(TrainerState(step), 0)))
        # The baseline gets the examples in random batches, without tod's length bucketing.
        random.Random(0).shuffle(examples)
        durations: dict[str, list[float]] = {}
        for name, lengths in MIN_PADDED_LENGTHS.items():
            baseline = TransformersTrainer(
                TransformersBaseline(self.backbone, vocabulary), *lengths
            )
            durations[name] = []
            for batch_index in (0, *range(self.step_count)):
                batch = examples[batch_index :: self.step_count]
                inputs = [features.input_ids for features in batch]
                targets = [[*features.lev_ids, *features.response_ids] for features in batch]
                durations[name].append(time_call(baseline.run_training_step, inputs, targets))
        trainer = Trainer(model)

        def run_step(step: int) -> None:
            trainer.run_training_step(sampler.get_batch(TrainerState(step), 0), LEARNING_RATE)

        durations["tod"] = [time_call(run_step, step) for step in range(self.step_count + 1)]
        ms_per_turn = {
            name: 1000 * sum(seconds[1:]) / len(examples) for name, seconds in durations.items()
        }
        return {"turn_count": len(examples), "ms_per_turn": ms_per_turn}

    def _read_dialogues(self, count: int | None) -> list[Dialogue]:
        return list(itertools.islice(self.context.corpus.read_dialogues("test"), count))


def run_benchmark(
    multiwoz: Path,
    model: str = "default",
    backbone: Annotated[str, typer.Option(help="The baselines' T5.")] = "google-t5/t5-small",
    only: Annotated[list[Measurement] | None, typer.Option(help="May be repeated.")] = None,
    repeat_count: Annotated[int, typer.Option(min=1, help="Runs of each timed process.")] = 5,
    step_count: Annotated[int, typer.Option(min=1, help="Timed training steps.")] = 8,
) -> Results:
    """Time `model` on the test split of `multiwoz`, beside transformers and CTranslate2.

    CTranslate2 is left out unless it is installed. For training, transformers pads either to 150
    input and 60 output tokens (fixed) or to each batch's longest sequence (dynamic).
    """
    baselines.configure_libraries()
    benchmark = LatencyBenchmark(
        EvaluationContext(multiwoz, model),
        ModelDirectory.open(model),
        backbone,
        repeat_count,
        step_count,
    )
    measurements = {
        "turn": benchmark.measure_turn,
        "startup": benchmark.measure_startup,
        "tracking": benchmark.measure_tracking,
        "training": benchmark.measure_training,
    }
    return run_measurements(measurements, only)
