"""Informal conversations, in which the model sees its own responses and every state must match."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from tests.benchmarks.reporting import Results
from tod_cli.api import Bot, Dialogue, State, Turn, read_corpus
from tod_cli.core.lev import parse_lev
from tod_cli.core.schema import Schema
from tod_cli.evaluation.value_matching import MULTIWOZ_SPELLINGS, ValueMatcher

DEFAULT_CASES_PATH = Path(__file__).with_suffix(".txt")

CasesOption = Annotated[
    Path, typer.Option(help="A dialogue file, or a .txt file in the format of free_text.txt.")
]


def run_benchmark(cases: CasesOption = DEFAULT_CASES_PATH, model: str = "default") -> Results:
    """Type each conversation of `cases` into a chat with `model`, and count those with no error.

    Errors are listed only for the default cases, so that other cases stay held out.
    """
    bot = Bot(model)
    dialogues = read_cases(cases, bot.model.kb.schema)
    errors = []
    for dialogue in dialogues:
        chat = bot.chat()
        states = [chat.say(turn.user).state for turn in dialogue.turns]
        error = find_first_error(dialogue, states)
        if error:
            errors.append(error)
    results: Results = {
        "passed_count": len(dialogues) - len(errors),
        "conversation_count": len(dialogues),
    }
    if cases == DEFAULT_CASES_PATH:
        results["errors"] = errors
    return results


def read_cases(path: Path, schema: Schema) -> list[Dialogue]:
    """Read the labeled conversations in `path`. A .txt file has Levs over the slots of `schema`."""
    if path.suffix != ".txt":
        return list(read_corpus(path))
    blocks = path.read_text("utf-8").strip().split("\n\n")
    return [Dialogue(str(index), _parse_turns(block, schema)) for index, block in enumerate(blocks)]


def find_first_error(dialogue: Dialogue, predicted_states: Sequence[State]) -> str | None:
    """Describe the first slot in which `predicted_states` differ from the labels of `dialogue`."""
    matcher = ValueMatcher(MULTIWOZ_SPELLINGS)
    for turn, predicted in zip(dialogue.turns, predicted_states, strict=True):
        if turn.state is None:
            continue
        for key in matcher.find_mismatched_slots(predicted, turn.state):
            domain, slot = key
            expected = turn.state.get(key)
            actual = predicted.get(key)
            # An entity name and `type: hotel` count only where the label has the slot.
            is_optional = slot == "name" or (slot, actual) == ("type", "hotel")
            if expected is not None or not is_optional:
                return f"{turn.user!r}: {domain} {slot} is {actual}, expected {expected}"
    return None


def _parse_turns(block: str, schema: Schema) -> tuple[Turn, ...]:
    state = State()
    turns = []
    for line in block.splitlines():
        if line.startswith("#"):
            continue
        utterance, _, lev = line.partition(" |")
        state = state.with_updates(parse_lev(lev, schema.get_slot_names()))
        turns.append(Turn(utterance, state=state))
    return tuple(turns)
