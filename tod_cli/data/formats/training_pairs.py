"""Export of labeled turns as input and Lev pairs, for a text-to-text model."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.core.lev import format_lev
from tod_cli.data.json_io import write_records
from tod_cli.data.preprocessing.label_normalization import select_first_spellings
from tod_cli.storage.atomic_write import write_atomically
from tod_cli.storage.spreadsheet import escape_formula

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def write_pairs(path: Path, dialogues: Iterable[Dialogue]) -> None:
    """Write a pair for each labeled turn of `dialogues`, in the format of the suffix of `path`."""
    pairs = chain.from_iterable(map(_iter_pairs, map(select_first_spellings, dialogues)))
    first_pair = next(pairs, None)
    if first_pair is None:
        raise TodError("Pairs are made from labels, and there are none. `tod annotate` makes them.")
    pairs = chain([first_pair], pairs)
    delimiter = _DELIMITERS.get(path.suffix.lower())
    if delimiter is None:
        write_records(path, pairs)
        return
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(first_pair.keys())
        for pair in pairs:
            writer.writerow(escape_formula(str(cell)) for cell in pair.values())


def _iter_pairs(dialogue: Dialogue) -> Iterator[dict[str, str | int]]:
    slot_names: dict[str, set[str]] = {}
    for turn in dialogue.turns:
        for domain, slot in turn.state or ():
            slot_names.setdefault(domain, set()).add(slot)
    for turn_index, previous_state, state in dialogue.iter_labeled_transitions():
        state_text = format_lev(State().compute_edits(previous_state), slot_names)
        response = dialogue.get_previous_response(turn_index)
        utterance = dialogue.turns[turn_index].user
        yield {
            "dialogue": dialogue.id,
            "turn": turn_index,
            "input": f"state: {state_text} system: {response} user: {utterance}",
            "lev": format_lev(previous_state.compute_edits(state), slot_names),
        }
