"""The expected calibration error (ECE) of the confidences of a model's edits."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tests.benchmarks.reporting import Results
from tod_cli.dialogue.batch_runner import BatchDialogueRunner
from tod_cli.evaluation.context import EvaluationContext

type Samples = NDArray[np.float64]  # [edit_count, 2]: the confidence, and 1 if the edit is correct

BIN_COUNT = 10
RESAMPLE_COUNT = 1000


def run_benchmark(corpus: Path, split: str = "test", model: str = "default") -> Results:
    """Measure the ECE of `model` on `split` of `corpus`, each turn starting from the gold state."""
    samples = _collect_samples(EvaluationContext(corpus), model, split)
    rng = np.random.default_rng(0)
    resampled_errors = [
        compute_calibration_error(rng.choice(samples, len(samples))) for _ in range(RESAMPLE_COUNT)
    ]
    mean_confidence, accuracy = samples.mean(axis=0).tolist()
    return {
        "edit_count": len(samples),
        "mean_confidence": mean_confidence,
        "accuracy": accuracy,
        "calibration_error": compute_calibration_error(samples),
        "calibration_error_interval": np.percentile(resampled_errors, [2.5, 97.5]).tolist(),
    }


def compute_calibration_error(samples: Samples) -> float:
    """Return the ECE of `samples`, in `BIN_COUNT` confidence bins of equal width."""
    confidences, is_correct = samples.T
    bin_indices = np.minimum((BIN_COUNT * confidences).astype(int), BIN_COUNT - 1)
    bin_gaps = np.bincount(bin_indices, weights=confidences - is_correct)
    return float(np.abs(bin_gaps).sum() / len(samples))


def _collect_samples(context: EvaluationContext, model_name: str, split: str) -> Samples:
    _, model = context.load_model(model_name)
    runner = BatchDialogueRunner(model, use_gold_state=True)
    samples = []
    for dialogue, results in runner.run(context.read_dialogues(split)):
        for turn, result in zip(dialogue.turns, results, strict=True):
            if turn.state is None:
                continue
            incorrect_keys = context.matcher.find_mismatched_slots(
                result.dialogue_state.belief_state, turn.state
            )
            for edit in result.prediction.edits:
                samples.append((edit.confidence, edit.key not in incorrect_keys))
    return np.array(samples, dtype=np.float64)
