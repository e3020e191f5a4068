"""The results of `tod replay`: each turn's predictions, compared with its reference state."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue, Turn
from tod_cli.core.errors import TodError
from tod_cli.data.formats.native import drop_none_values, serialize_state
from tod_cli.data.splits import get_split
from tod_cli.dialogue.explanation import explain_turn, serialize_explanation
from tod_cli.dialogue.json_output import serialize_turn_result
from tod_cli.evaluation.context import EvaluationContext
from tod_cli.evaluation.model_system import ModelSystem
from tod_cli.evaluation.slot_errors import SlotErrors, iter_slot_errors
from tod_cli.evaluation.systems import DialogueOutputs, System, SystemOutput, run_systems


@dataclass(frozen=True, slots=True)
class SystemTurnResult:
    """The `output` of `system` on one turn. `slot_errors` is None without a reference state."""

    system: System
    output: SystemOutput
    slot_errors: SlotErrors | None

    @property
    def state(self) -> State | None:
        """The predicted belief state, or None if the turn is missing."""
        return self.output.prediction.state

    @property
    def response(self) -> str | None:
        """A model's lexicalized response, or the response in a predictions file."""
        if self.output.turn_result:
            return self.output.turn_result.dialogue_state.system_response
        return self.output.prediction.response

    @property
    def has_errors(self) -> bool:
        """Whether the turn has a reference state, and the prediction is missing or differs."""
        if self.slot_errors is None:
            return False
        return bool(self.slot_errors) or self.state is None

    def to_dict(self, *, explain: bool = False) -> dict[str, Any]:
        """Return the JSON record of this result. `explain` adds a model's trace of the turn."""
        turn_result = self.output.turn_result
        if turn_result:
            record = serialize_turn_result(turn_result)
        else:
            record = drop_none_values(state=serialize_state(self.state), reply=self.response)
        if self.slot_errors is not None:
            record["errors"] = [error.to_dict() for error in self.slot_errors]
        if explain and turn_result and isinstance(self.system, ModelSystem):
            explanation = explain_turn(self.system.runner.model, turn_result)
            record["explain"] = serialize_explanation(explanation)
        return record


@dataclass(frozen=True, slots=True)
class ReplayedTurn:
    """The turn of `dialogue` at `turn_index`, with the system's result and then the baseline's.

    `uses_gold_state` means that the turn started from the previous label.
    """

    dialogue: Dialogue
    turn_index: int
    system_results: Sequence[SystemTurnResult]
    uses_gold_state: bool = False

    @property
    def title(self) -> str:
        """The heading that names the dialogue, its split, the turn and the mode."""
        parts = [self.dialogue.id]
        if split := get_split(self.dialogue):
            parts.append(f"{split} split")
        if self.turn_index:
            parts.append(f"turn {self.turn_index}")
        if self.uses_gold_state:
            parts.append("gold state")
        return ", ".join(parts)

    @property
    def turn(self) -> Turn:
        """The recorded turn."""
        return self.dialogue.turns[self.turn_index]

    @property
    def has_errors(self) -> bool:
        """Whether any system has an error or, without a reference state, the systems disagree."""
        system_result, *baseline_results = self.system_results
        if system_result.slot_errors is None:
            return any(result.state != system_result.state for result in baseline_results)
        return any(result.has_errors for result in self.system_results)

    def to_dict(self, *, explain: bool = False) -> dict[str, Any]:
        """Return the line of `tod replay --json`. `explain` adds the model's trace of the turn."""
        system_result, *baseline_results = self.system_results
        record: dict[str, Any] = {
            "dialogue": self.dialogue.id,
            "turn": self.turn_index,
            "user": self.turn.user,
        }
        record |= drop_none_values(split=get_split(self.dialogue))
        record["gold_state"] = self.uses_gold_state
        record |= system_result.to_dict(explain=explain)
        record |= drop_none_values(gold=serialize_state(self.turn.state), system=self.turn.system)
        if baseline_results:
            record["against"] = baseline_results[0].to_dict()
        return record


@dataclass(slots=True)
class ReplayTotals:
    """The turn counts of a replay, for its summary and its exit status."""

    turn_count: int = 0
    compared_turn_count: int = 0  # the turns that have a reference state
    error_turn_count: int = 0
    baseline_name: str = ""
    baseline_error_turn_count: int = 0
    uses_gold_state: bool = False

    def add(self, turns: Sequence[ReplayedTurn]) -> None:
        """Count the replayed `turns`."""
        for turn in turns:
            system_result, *baseline_results = turn.system_results
            self.turn_count += 1
            self.compared_turn_count += system_result.slot_errors is not None
            self.error_turn_count += system_result.has_errors
            self.uses_gold_state |= turn.uses_gold_state
            for baseline_result in baseline_results:
                self.baseline_name = baseline_result.system.name
                self.baseline_error_turn_count += baseline_result.has_errors

    def format_summary(self, path: Path, *, needs_states: bool) -> str:
        """Return the closing message of a replay of `path`.

        Raise `TodError` if it had no turn or, with `needs_states`, no reference state.
        """
        if not self.turn_count:
            raise TodError(f"{path} holds no turn. Check that it is the right file.")
        if needs_states and not self.compared_turn_count:
            raise TodError(f"{path} has no state to check. Label it, or save it from `tod chat`.")
        summary = self._format_counts()
        if self.uses_gold_state:
            summary += " With --gold-state, each turn started from the previous label."
        return summary

    def _format_counts(self) -> str:
        if not self.compared_turn_count:
            return f"Replayed {self.turn_count:,} turns. They have no labels."
        match_count = self.compared_turn_count - self.error_turn_count
        message = f"{match_count:,} of {self.compared_turn_count:,} states match the file's."
        if self.baseline_name:
            baseline_match_count = self.compared_turn_count - self.baseline_error_turn_count
            message += f" For {self.baseline_name}, {baseline_match_count:,} do."
        return message


def get_reference_state(turn: Turn) -> State | None:
    """Return the label of `turn`, else the prediction that was saved with it."""
    return turn.predicted if turn.state is None else turn.state


def replay_dialogues(
    context: EvaluationContext, systems: Sequence[System], dialogues: Iterable[Dialogue]
) -> Iterator[list[ReplayedTurn]]:
    """Run `systems` on each of `dialogues`, and yield its turns as compared in `context`."""
    for dialogue, outputs_by_system in run_systems(systems, dialogues):
        results_by_system = [
            _compare_outputs(context, system, dialogue, outputs)
            for system, outputs in zip(systems, outputs_by_system, strict=True)
        ]
        results_by_turn = zip(*results_by_system, strict=True)
        yield [
            ReplayedTurn(dialogue, turn_index, results, uses_gold_state=context.gold_state)
            for turn_index, results in enumerate(results_by_turn)
        ]


def _compare_outputs(
    context: EvaluationContext, system: System, dialogue: Dialogue, outputs: DialogueOutputs
) -> list[SystemTurnResult]:
    predicted_states = [output.prediction.state for output in outputs]
    reference_states = list(map(get_reference_state, dialogue.turns))
    errors_by_turn = iter_slot_errors(
        predicted_states, reference_states, context.matcher, errors_propagate=not context.gold_state
    )
    return [
        SystemTurnResult(system, output, slot_errors)
        for output, slot_errors in zip(outputs, errors_by_turn, strict=True)
    ]
