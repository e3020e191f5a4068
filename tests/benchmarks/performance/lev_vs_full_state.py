"""The cost of decoding a Lev and of decoding the full state, with one network for both."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tests.benchmarks.reporting import Results
from tests.benchmarks.timing import time_call
from tod_cli.api import Edit, State
from tod_cli.core.tracker_io import TrainingExample
from tod_cli.data.preprocessing.examples import extract_examples
from tod_cli.evaluation.context import EvaluationContext
from tod_cli.inference.mintl.decoding import ConstrainedDecoder, Grammar
from tod_cli.inference.mintl.onnx_backend import OnnxBackend, count_cores
from tod_cli.inference.mintl.predictor import MAX_THREADS, MinTLPredictor
from tod_cli.inference.mintl.serialization import SequenceSerializer
from tod_cli.inference.mintl.tokenizer import SpecialToken
from tod_cli.inference.model_directory import ModelDirectory


def run_benchmark(multiwoz: Path, model: str = "default", dialogue_count: int = 20) -> Results:
    """Force-decode both gold targets of each turn in `dialogue_count` test dialogues of `multiwoz`.

    A time covers encoding and one forward pass for each token, with no speculative decoding.
    """
    context = EvaluationContext(multiwoz, model)
    model_directory = ModelDirectory.open(model)
    serializer = MinTLPredictor.load(model_directory, context.kb).serializer
    decoder = ConstrainedDecoder(OnnxBackend(model_directory, min(count_cores(), MAX_THREADS)))
    turns: list[TrainingExample] = []
    for dialogue in itertools.islice(context.corpus.read_dialogues("test"), dialogue_count):
        turns.extend(example for _, example in extract_examples(dialogue))
    edits_by_target = {
        "lev": [example.target.edits for example in turns],
        "full_state": [State().compute_edits(example.gold_state) for example in turns],
    }
    results: Results = {"turn_count": len(turns)}
    for target_name, turn_edits in edits_by_target.items():
        token_counts = []
        durations = []
        for example, edits in zip(turns, turn_edits, strict=True):
            target_ids = _encode_target(serializer, example, edits)
            token_counts.append(len(target_ids))
            durations.append(time_call(_decode_target, decoder, serializer, example, target_ids))
        results[target_name] = {
            "mean_token_count": statistics.mean(token_counts),
            "mean_ms": 1000 * statistics.mean(durations),
        }
    return results


def _encode_target(
    serializer: SequenceSerializer, example: TrainingExample, edits: tuple[Edit, ...]
) -> list[int]:
    return serializer.encode_target(replace(example.target, edits=edits, acts=()))


def _decode_target(
    decoder: ConstrainedDecoder,
    serializer: SequenceSerializer,
    example: TrainingExample,
    target_ids: Sequence[int],
) -> None:
    encoded = decoder.encode([serializer.encode_input(example.context)])
    start_embeddings = decoder.backend.embedding[[SpecialToken.START]]
    decoder.decode("lev", encoded, start_embeddings, [_force_tokens(target_ids)])


def _force_tokens(target_ids: Sequence[int]) -> Grammar[None]:
    for token_id in target_ids:
        yield (token_id,)
