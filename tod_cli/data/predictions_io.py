"""Any tracker's outputs: `{id: [{"state": ..., "response": ...}, ...]}`, or a dialogue file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue, Turn, normalize_dialogue_id
from tod_cli.core.errors import TodError
from tod_cli.core.semantic_frame import SemanticFrame
from tod_cli.data.archive import CorpusFile
from tod_cli.data.corpus import open_corpus
from tod_cli.data.format_detection import is_json
from tod_cli.data.formats.native import JsonState, drop_none_values, parse_state, serialize_state
from tod_cli.data.json_io import get_lowercase_fields, read_value
from tod_cli.data.record_validation import validate_record
from tod_cli.data.splits import SPLIT_ALIASES, get_split
from tod_cli.storage.atomic_write import write_atomically

_DIALOGUE_KEYS = {"turns", "messages", "log", "dialogue"}

type NestedState = Mapping[str, Mapping[str, str]]  # domain, slot, value
type PredictionsBySplit = dict[str | None, list[Prediction]]


@dataclass(frozen=True, slots=True)
class Prediction:
    """A system's output for one turn. A field is None if the system does not predict it."""

    state: State | None = None
    response: str | None = None  # delexicalized
    domains: tuple[str, ...] | None = None  # the active domains
    requests: tuple[str, ...] | None = None
    frame: SemanticFrame | None = None
    file_state: NestedState | None = None  # `state` as a predictions file spells it
    split: str | None = None  # of its dialogue, where the id alone may be ambiguous


class _TurnRecord(msgspec.Struct):
    response: str | None = None
    state: JsonState | None = None
    active_domains: tuple[str, ...] | None = None
    requests: tuple[str, ...] | None = None
    frame: SemanticFrame | None = None
    split: str | None = None


def read_predictions(path: Path) -> dict[str, PredictionsBySplit]:
    """Read the predictions file or corpus at `path`, by normalized dialogue id and by split."""
    file = CorpusFile.from_path(path)
    content: Any = read_value(file) if path.is_file() and is_json(file) else None
    entries: list[tuple[str, str | None, list[Prediction]]] = []
    if _is_predictions_file(content):
        for dialogue_id, turns in _parse_predictions(content, path).items():
            entries.append((dialogue_id, turns[0].split if turns else None, turns))
    else:
        dialogues = list(open_corpus(path).read_dialogues())
        # Labels stand in for predictions only if the corpus has none, so the two never mix.
        use_labels = not any(map(_has_predicted_state, dialogues))
        for dialogue in dialogues:
            turns = [_convert_turn(turn, use_labels=use_labels) for turn in dialogue.turns]
            entries.append((dialogue.id, get_split(dialogue), turns))
    predictions: dict[str, PredictionsBySplit] = {}
    for dialogue_id, split, turns in entries:
        turns_by_split = predictions.setdefault(normalize_dialogue_id(dialogue_id), {})
        if split in turns_by_split:
            raise TodError(
                f'{path} has two dialogues with the id "{dialogue_id}". Rename or remove one.'
            )
        turns_by_split[split] = turns
    return predictions


def write_predictions(path: Path, predictions: dict[str, list[Prediction]]) -> None:
    """Write `predictions`, keyed by dialogue id, to `path` in the MultiWOZ scorer's format."""
    records = {
        normalize_dialogue_id(dialogue_id): list(map(_encode_turn, turns))
        for dialogue_id, turns in predictions.items()
    }
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(records) + b"\n")


def _encode_turn(turn: Prediction) -> dict[str, Any]:
    return drop_none_values(
        response=turn.response,
        state=serialize_state(turn.state) if turn.file_state is None else turn.file_state,
        active_domains=turn.domains,
        requests=turn.requests,
        frame=turn.frame,
        split=turn.split,
    )


def _parse_predictions(records: dict[str, list[Any]], path: Path) -> dict[str, list[Prediction]]:
    predictions = {}
    has_all_domains = True
    for dialogue_id, turn_records in records.items():
        turns = [
            _parse_turn(record, f"{path}, {dialogue_id}, turn {index}")
            for index, record in enumerate(turn_records)
        ]
        has_all_domains &= all(turn.domains is not None for turn in turns)
        predictions[dialogue_id] = turns
    if not has_all_domains:
        # The MultiWOZ scorer uses `active_domains` only if every turn of the file has them.
        for turns in predictions.values():
            turns[:] = [
                turn if turn.domains is None else replace(turn, domains=None) for turn in turns
            ]
    return predictions


def _is_predictions_file(content: Any) -> bool:
    if not isinstance(content, dict) or _DIALOGUE_KEYS & get_lowercase_fields(content).keys():
        return False
    return all(isinstance(turns, list) for turns in content.values())


def _parse_turn(record: Any, location: str) -> Prediction:
    turn = validate_record(record, _TurnRecord, location)
    state = parse_state(turn.state)
    file_state = None
    if turn.state is not None and state is not None:
        # Empty domains and values, which a `State` drops, affect the MultiWOZ scorer's result.
        values = dict(state.items())
        file_state = {}
        for domain, slots in turn.state.items():
            file_state[domain] = {slot: values.get((domain, slot), "") for slot in slots}
    split = SPLIT_ALIASES.get(turn.split or "")
    return Prediction(
        state, turn.response, turn.active_domains, turn.requests, turn.frame, file_state, split
    )


def _has_predicted_state(dialogue: Dialogue) -> bool:
    return any(turn.predicted is not None for turn in dialogue.turns)


def _convert_turn(turn: Turn, *, use_labels: bool) -> Prediction:
    if not use_labels:
        return Prediction(turn.predicted)
    active_domains = (turn.domain,) if turn.domain else None
    return Prediction(turn.state, turn.template, active_domains, turn.requests or (), turn.frame)
