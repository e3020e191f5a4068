"""Split names, and the split of a dialogue. An id is unique only within its split."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tod_cli.core.dialogue import Dialogue, normalize_dialogue_id

SPLITS = ("train", "dev", "test")
SPLIT_KEY = "data_split"  # a dialogue of any format may name its split under this key
UNSPLIT = "dialogues"  # the partition name of dialogues that are in no split
SPLIT_ALIASES = {
    "train": "train",
    "test": "test",
    **dict.fromkeys(("dev", "val", "valid", "validate", "validation"), "dev"),
}


def get_split(dialogue: Dialogue) -> str | None:
    """Return `train`, `dev` or `test` if `dialogue` names its split."""
    return SPLIT_ALIASES.get(str(dialogue.extra.get(SPLIT_KEY)))


def assign_split(dialogue: Dialogue, split: str) -> Dialogue:
    """Return a copy of `dialogue` that names `split` as its split."""
    return replace(dialogue, extra={**dialogue.extra, SPLIT_KEY: split})


def qualify_id(dialogue_id: str, split: str | None) -> str:
    """Return `dialogue_id` with `split` as a prefix, as in `test/1_00000`."""
    return f"{split}/{dialogue_id}" if split else dialogue_id


def qualify_repeated_ids(dialogues: Sequence[Dialogue]) -> list[Dialogue]:
    """Return `dialogues` with the split prefixed to each id that occurs in several splits."""
    keys = {(normalize_dialogue_id(dialogue.id), get_split(dialogue)) for dialogue in dialogues}
    split_counts = Counter(dialogue_id for dialogue_id, _ in keys)
    qualified_dialogues = list(dialogues)
    for index, dialogue in enumerate(dialogues):
        if split_counts[normalize_dialogue_id(dialogue.id)] > 1:
            qualified_dialogues[index] = replace(
                dialogue, id=qualify_id(dialogue.id, get_split(dialogue))
            )
    return qualified_dialogues
