"""Extracting training examples from labeled dialogues."""

from collections.abc import Iterator

from tod_cli.core.dialogue import Dialogue
from tod_cli.core.dialogue_act import TurnPrediction
from tod_cli.core.tracker_io import DialogueContext, TrainingExample, build_history

# The sampling weights of turns that label nothing, and so are less informative.
NO_UPDATE_WEIGHT = 0.6
FINAL_NO_UPDATE_WEIGHT = 0.2  # usually a goodbye


def extract_examples(dialogue: Dialogue) -> Iterator[tuple[int, TrainingExample]]:
    """Yield the index and example of each turn of `dialogue` whose two states are labeled."""
    turns = dialogue.turns
    exchanges = [
        (dialogue.get_previous_response(index), turn.user) for index, turn in enumerate(turns)
    ]
    for index, previous_state, state in dialogue.iter_labeled_transitions():
        turn = turns[index]
        edits = previous_state.compute_edits(state)
        label = TurnPrediction(
            turn.domain,
            edits,
            (turn.act,) if turn.act else (),
            requests=turn.requests,
            frame=turn.frame,
        )
        weight = 1.0
        if not (edits or turn.requests or turn.frame):
            weight = FINAL_NO_UPDATE_WEIGHT if index == len(turns) - 1 else NO_UPDATE_WEIGHT
        active_domain = turns[index - 1].domain if index else None
        earlier_exchanges = build_history(exchanges.__getitem__, index)
        context = DialogueContext(
            previous_state, active_domain, *exchanges[index], earlier_exchanges
        )
        yield index, TrainingExample(context, label, weight=weight, today=turn.today)
