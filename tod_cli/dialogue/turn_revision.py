"""Revising a chat's last turn, for live annotation. This is not part of the public API."""

from itertools import pairwise

from tod_cli.core.belief_state import State
from tod_cli.dialogue.chat import Chat
from tod_cli.dialogue.dialogue_state import DialogueState
from tod_cli.dialogue.event_log import TurnEvent
from tod_cli.dialogue.pipeline import TurnResult


def get_state_transitions(chat: Chat) -> list[tuple[DialogueState, DialogueState]]:
    """Return the dialogue states before and after each turn of `chat`."""
    events = [TurnEvent(DialogueState()), *chat.events]
    return [
        (previous_event.dialogue_state, event.dialogue_state)
        for previous_event, event in pairwise(events)
        if event.turn
    ]


def amend_last_turn(chat: Chat, state_before: State, state_after: State) -> TurnResult | None:
    """Make the last turn of `chat` lead from `state_before` to `state_after`.

    Return the new result if the turn was run again, or None if only the state was corrected.
    """
    current_state = chat.dialogue_state.belief_state
    if state_after == current_state:
        return None
    *earlier_events, last_event = chat.events
    previous_state = earlier_events[-1].dialogue_state.belief_state if earlier_events else State()
    # Running a turn again would repeat its booking under another reference.
    if last_event.turn and not last_event.booking_after and state_before == previous_state:
        chat.undo()
        return chat.say(last_event.turn["user"], state_before.compute_edits(state_after))
    chat.apply_correction(current_state.compute_edits(state_after))
    return None


def restore_events(chat: Chat, events: list[TurnEvent]) -> None:
    """Revert every `amend_last_turn` since `chat.events` was `events`."""
    while chat.events != events[: len(chat.events)]:
        chat.undo()
    for event in events[len(chat.events) :]:
        chat.append_event(event)
