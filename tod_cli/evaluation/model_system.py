"""The `System` that runs a model. It is imported on use, as it loads the dialogue pipeline."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from tod_cli.core.dialogue import Dialogue
from tod_cli.data.predictions_io import Prediction
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.dialogue.batch_runner import BatchDialogueRunner
from tod_cli.dialogue.pipeline import TrackingResult, TurnResult
from tod_cli.evaluation.metrics.bleu import delexicalize_for_scoring
from tod_cli.evaluation.systems import DialogueOutputs, SystemOutput


@dataclass
class ModelSystem:
    """A system whose predictions come from the model of `runner`."""

    name: str
    signature: str
    runner: BatchDialogueRunner

    def run(self, dialogues: Iterable[Dialogue]) -> Iterator[tuple[Dialogue, DialogueOutputs]]:
        """Yield each of `dialogues` with one output for each of its turns."""
        for dialogue, results in self.runner.run(dialogues):
            yield dialogue, list(map(self._build_output, results))

    def collect_warnings(self) -> list[str]:
        """Return no warnings: a model predicts every turn."""
        return []

    def _build_output(self, result: TrackingResult) -> SystemOutput:
        dialogue_state = result.dialogue_state
        prediction = Prediction(
            dialogue_state.belief_state,
            requests=result.prediction.requests,
            frame=result.prediction.frame,
        )
        if not (self.runner.generate_responses and isinstance(result, TurnResult)):
            return SystemOutput(prediction)
        active_domain = dialogue_state.active_domain
        response = delexicalize_for_scoring(
            dialogue_state.system_response,
            active_domain,
            dialogue_state.belief_state,
            self._gazetteer,
        )
        domains = (active_domain,) if active_domain else ()
        return SystemOutput(replace(prediction, response=response, domains=domains), result)

    @cached_property
    def _gazetteer(self) -> Gazetteer:
        return Gazetteer(self.runner.model.kb)
