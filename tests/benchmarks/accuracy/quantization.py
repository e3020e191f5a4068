"""The JGA of a model's int8 graphs, and of the float32 weights that they were exported from."""

from pathlib import Path

from tests.benchmarks.reporting import Results
from tod_cli.dialogue.batch_runner import BatchDialogueRunner
from tod_cli.evaluation.context import EvaluationContext
from tod_cli.evaluation.metrics.dst import DstMetrics
from tod_cli.inference.loading import add_default_response_model
from tod_cli.inference.protocols import ConversationModel
from tod_cli.models.mintl.model import MinTL
from tod_cli.training.checkpoint import BEST_CHECKPOINT, load_checkpoint
from tod_cli.training.run_directory import RUN_DIRECTORY


def run_benchmark(model: str, corpus: Path) -> Results:
    """Score `model`, which was trained with --keep-run, on the dev split of `corpus`."""
    context = EvaluationContext(corpus, model)
    model_directory, int8_model = context.load_model(model)
    float_weights = MinTL.from_directory(model_directory)
    load_checkpoint(model_directory.path / RUN_DIRECTORY / BEST_CHECKPOINT, float_weights)
    float_model = add_default_response_model(float_weights.build_tracker(context.kb))
    return {
        "int8": _score_model(int8_model, context),
        "float32": _score_model(float_model, context),
    }


def _score_model(model: ConversationModel, context: EvaluationContext) -> Results:
    metrics = DstMetrics(context.matcher)
    for dialogue, results in BatchDialogueRunner(model).run(context.read_dialogues("dev")):
        metrics.add(dialogue, [result.dialogue_state.belief_state for result in results])
    return {
        "jga": round(metrics.joint_goal_accuracy.percent, 2),
        "turns": metrics.joint_goal_accuracy.total_count,
    }
