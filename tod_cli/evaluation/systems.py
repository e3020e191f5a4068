"""The interface of a system that is scored or replayed, and the one that reads a file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.core.dialogue import Dialogue, normalize_dialogue_id
from tod_cli.core.errors import TodError
from tod_cli.core.inflection import join_with_conjunction
from tod_cli.core.schema import Schema
from tod_cli.data.formats import multiwoz
from tod_cli.data.predictions_io import Prediction, read_predictions
from tod_cli.data.preprocessing.label_normalization import lowercase_key
from tod_cli.data.splits import get_split, qualify_id
from tod_cli.storage.checksum import compute_checksum

if TYPE_CHECKING:
    from tod_cli.dialogue.pipeline import TurnResult

MAX_LISTED_IDS = 10

type DialogueOutputs = list[SystemOutput]  # one for each turn


@dataclass(frozen=True, slots=True)
class SystemOutput:
    """A system's `prediction` for one turn, which is empty if the turn is missing.

    `turn_result` is set if a model ran the whole pipeline, response included.
    """

    prediction: Prediction
    turn_result: TurnResult | None = None


class System(Protocol):
    """A source of predictions, with a display `name` and a `signature` of its content."""

    name: str
    signature: str

    def run(self, dialogues: Iterable[Dialogue]) -> Iterator[tuple[Dialogue, DialogueOutputs]]:
        """Yield each of `dialogues` with one output for each of its turns."""

    def collect_warnings(self) -> list[str]:
        """Return the warnings about the dialogues that were run."""


def run_systems(
    systems: Sequence[System], dialogues: Iterable[Dialogue]
) -> Iterator[tuple[Dialogue, list[DialogueOutputs]]]:
    """Yield each of `dialogues` with the outputs of all `systems`, reading it only once."""
    dialogue_streams = tee(dialogues, len(systems))
    runs = [system.run(stream) for system, stream in zip(systems, dialogue_streams, strict=True)]
    for results in zip(*runs, strict=True):
        dialogue, _ = results[0]
        yield dialogue, [outputs for _, outputs in results]


class PredictionFileSystem:
    """The predictions at `path`, with their slots mapped to those of `schema`."""

    def __init__(self, path: Path, schema: Schema, *, is_multiwoz: bool) -> None:
        self.name = path.name
        self.signature = "predictions"
        if path.is_file():
            self.signature += f":{compute_checksum(path):08x}"
        self._predictions = read_predictions(path)
        self._schema_keys = {lowercase_key(key): key for key in schema.get_state_keys()}
        self._is_multiwoz = is_multiwoz
        self._overlong_ids: list[str] = []
        self._first_split_by_id: dict[str, str | None] = {}

    def run(self, dialogues: Iterable[Dialogue]) -> Iterator[tuple[Dialogue, DialogueOutputs]]:
        """Yield each of `dialogues` with one output for each of its turns."""
        for dialogue in dialogues:
            predictions = self._find_predictions(dialogue)
            if len(predictions) > len(dialogue.turns):
                self._overlong_ids.append(dialogue.id)
            labeled_keys = dialogue.get_labeled_slots()
            outputs = []
            for prediction in predictions[: len(dialogue.turns)]:
                state = prediction.state and self._rename_slots(prediction.state, labeled_keys)
                outputs.append(SystemOutput(replace(prediction, state=state)))
            missing_turn_count = len(dialogue.turns) - len(outputs)
            outputs += [SystemOutput(Prediction())] * missing_turn_count
            yield dialogue, outputs

    def collect_warnings(self) -> list[str]:
        """Return a message if the file has more turns than a dialogue does."""
        if not self._overlong_ids:
            return []
        return [
            f"{self.name} has too many turns for {len(self._overlong_ids):,} dialogues, such as "
            f"{self._overlong_ids[0]}. Check that the turns line up."
        ]

    def describe_unmatched_ids(self, corpus_ids: Mapping[str | None, set[str]]) -> list[str]:
        """Return a message that names the predicted ids absent from `corpus_ids`, by split."""
        all_ids = set[str]().union(*corpus_ids.values())
        unmatched_ids = []
        for dialogue_id, turns_by_split in self._predictions.items():
            for split in turns_by_split:
                # Predictions for a split that was not read are not reported.
                is_comparable = split is None or split in corpus_ids or None in corpus_ids
                if is_comparable and dialogue_id not in corpus_ids.get(split, all_ids):
                    unmatched_ids.append(dialogue_id)
        if not unmatched_ids:
            return []
        return [
            f"{self.name} has predictions for ids that match no dialogue, and they were ignored: "
            f"{format_ids(unmatched_ids)}. Check the ids, and --split."
        ]

    def _find_predictions(self, dialogue: Dialogue) -> list[Prediction]:
        """Return the predictions for `dialogue`, and never those of its id in another split."""
        dialogue_id = normalize_dialogue_id(dialogue.id)
        split = get_split(dialogue)
        turns_by_split = self._predictions.get(dialogue_id, {})
        if split is None and None not in turns_by_split:
            if len(turns_by_split) > 1:
                candidates = join_with_conjunction(
                    [qualify_id(dialogue.id, name) for name in turns_by_split]
                )
                raise TodError(
                    f'{self.name} has several predictions for "{dialogue.id}": {candidates}. '
                    "Give --predictions the file of one split."
                )
            return next(iter(turns_by_split.values()), [])
        if split in turns_by_split or None not in turns_by_split:
            return turns_by_split.get(split, [])
        first_split = self._first_split_by_id.setdefault(dialogue_id, split)
        if first_split != split:
            raise TodError(
                f'The id "{dialogue.id}" is in the {first_split} and {split} splits, and '
                f"{self.name} does not say which it predicts. Choose one with --split."
            )
        return turns_by_split[None]

    def _rename_slots(self, state: State, labeled_keys: set[SlotKey]) -> State:
        """Return `state` with the schema's slot names. Its values stay as they were given."""
        if labeled_keys.issuperset(state):
            return state
        values = {}
        for key, value in state.items():
            schema_key: SlotKey | None = self._schema_keys.get(lowercase_key(key), key)
            if self._is_multiwoz and key not in labeled_keys:
                schema_key = multiwoz.get_slot_key(*key)
            if schema_key:
                values[schema_key] = value
        return State(values)


def format_ids(dialogue_ids: Sequence[str]) -> str:
    """Return the first `MAX_LISTED_IDS` of `dialogue_ids`, and the count of the rest."""
    listed_ids = ", ".join(dialogue_ids[:MAX_LISTED_IDS])
    remaining_count = len(dialogue_ids) - MAX_LISTED_IDS
    return f"{listed_ids} and {remaining_count:,} more" if remaining_count > 0 else listed_ids
