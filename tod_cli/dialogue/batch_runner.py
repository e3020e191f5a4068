"""Batched inference over recorded dialogues. The model sees the recorded system responses."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import batched, groupby, islice

from msgspec.structs import replace

from tod_cli.core.belief_state import State
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.text_normalization import check_utterance_length
from tod_cli.core.tracker_io import MAX_HISTORY_TURNS
from tod_cli.data.preprocessing.label_normalization import select_first_spellings
from tod_cli.dialogue.dialogue_state import DialogueState, clear_stale_entities
from tod_cli.dialogue.pipeline import TrackingResult, TurnInput, run_turns, track_turns
from tod_cli.dialogue.policy.booking_context import BookingContext
from tod_cli.inference.protocols import ConversationModel
from tod_cli.kb.booking_store import BookingStore

MAX_DIALOGUE_GROUP_SIZE = 256
GROUP_GROWTH_FACTOR = 16
MAX_TURN_BATCH_SIZE = 64  # each turn holds a few megabytes of encoder output
CHARACTERS_PER_SLOT = 16  # the approximate length of a slot and its value in the model input

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class BatchDialogueRunner:
    """Run `model` over many dialogues at once, one turn index at a time.

    `today` defaults to the date stored with each turn, else to the system date. With
    `use_gold_state`, each turn starts from the preceding label. With `generate_responses`, every
    result is a full `TurnResult`.
    """

    model: ConversationModel
    today: date | None = None
    use_gold_state: bool = False
    generate_responses: bool = False

    def run(self, dialogues: Iterable[Dialogue]) -> Iterator[tuple[Dialogue, list[TrackingResult]]]:
        """Yield each of `dialogues`, in order, with the result of each of its turns."""
        remaining_dialogues = iter(dialogues)
        group_size = 1  # small at first, so that the first result is available at once
        while group := list(islice(remaining_dialogues, group_size)):
            yield from zip(group, self._run_group(group), strict=True)
            group_size = min(GROUP_GROWTH_FACTOR * group_size, MAX_DIALOGUE_GROUP_SIZE)

    def _run_group(self, dialogues: list[Dialogue]) -> list[list[TrackingResult]]:
        """Return the turn results of each of `dialogues`, batching turns of the same index."""
        needs_responses = self.generate_responses or any(map(_has_missing_response, dialogues))
        run_batch = run_turns if needs_responses else track_turns
        logger.debug("Running %d dialogues, needs_responses=%s", len(dialogues), needs_responses)
        if self.use_gold_state:
            dialogues = [select_first_spellings(dialogue) for dialogue in dialogues]
        booking_stores = [BookingStore.open_in_memory() for _ in dialogues]
        results: list[list[TrackingResult]] = [[] for _ in dialogues]
        turn_inputs: dict[int, TurnInput] = {}
        max_turn_count = max(len(dialogue.turns) for dialogue in dialogues)
        for turn_index in range(max_turn_count):
            previous_inputs = turn_inputs
            turn_inputs = {}
            for index, dialogue in enumerate(dialogues):
                if turn_index < len(dialogue.turns):
                    turn_inputs[index] = self._build_turn_input(
                        dialogue, results[index], booking_stores[index], previous_inputs.get(index)
                    )
            for batch_indices in _build_batches(turn_inputs):
                batch = [turn_inputs[index] for index in batch_indices]
                for index, result in zip(batch_indices, run_batch(self.model, batch), strict=True):
                    results[index].append(result)
        return results

    def _build_turn_input(
        self,
        dialogue: Dialogue,
        previous_results: Sequence[TrackingResult],
        booking_store: BookingStore,
        previous_input: TurnInput | None,
    ) -> TurnInput:
        """Build the input for the turn of `dialogue` that follows `previous_results`."""
        turn_index = len(previous_results)
        turn = dialogue.turns[turn_index]
        check_utterance_length(turn.user, f"Dialogue {dialogue.id}, turn {turn_index}")
        tracked_state = previous_results[-1].dialogue_state if previous_results else DialogueState()
        dialogue_state = self._build_initial_state(dialogue, turn_index, tracked_state)
        today = self.today or turn.today or date.today()
        booking_context = BookingContext(booking_store, dialogue.id, today)
        history = previous_input.context.exchanges[-MAX_HISTORY_TURNS:] if previous_input else ()
        return TurnInput(booking_context, dialogue_state, turn.user, history=history)

    def _build_initial_state(
        self, dialogue: Dialogue, turn_index: int, tracked_state: DialogueState
    ) -> DialogueState:
        """Override `tracked_state` with what `dialogue` records before the turn `turn_index`."""
        initial_state = dialogue.turns[turn_index].start or tracked_state
        belief_state = _get_previous_label(dialogue, turn_index) if self.use_gold_state else None
        if belief_state is None:
            belief_state = initial_state.belief_state
        if belief_state != tracked_state.belief_state:
            edits = tracked_state.belief_state.compute_edits(belief_state)
            changed_keys = {edit.key for edit in edits}
            tracked_state = clear_stale_entities(self.model.kb, tracked_state, changed_keys)
            tracked_state = replace(tracked_state, is_corrected=True)
        system_response = dialogue.turns[turn_index - 1].system if turn_index else dialogue.opening
        if system_response is None:
            # With no recorded response, the user is answering the model's own, as in a chat.
            system_response = tracked_state.system_response
        return replace(
            tracked_state,
            belief_state=belief_state,
            active_domain=initial_state.active_domain,
            system_response=system_response,
        )


def _has_missing_response(dialogue: Dialogue) -> bool:
    """Return whether a turn of `dialogue`, other than the last, has no recorded response."""
    return any(turn.system is None for turn in dialogue.turns[:-1])


def _get_previous_label(dialogue: Dialogue, turn_index: int) -> State | None:
    """Return the gold state that precedes the turn `turn_index` of `dialogue`, if it has one."""
    previous_label = dialogue.turns[turn_index].previous
    if previous_label is None and turn_index > 0:
        return dialogue.turns[turn_index - 1].state
    return previous_label


def _build_batches(turn_inputs: Mapping[int, TurnInput]) -> Iterator[tuple[int, ...]]:
    """Yield the keys of `turn_inputs` in batches of one date and of similar input length."""

    def get_date(index: int) -> date:
        return turn_inputs[index].booking_context.today

    def get_sort_key(index: int) -> tuple[date, int]:
        return get_date(index), _estimate_input_length(turn_inputs[index])

    for _, indices in groupby(sorted(turn_inputs, key=get_sort_key), key=get_date):
        yield from batched(indices, MAX_TURN_BATCH_SIZE, strict=False)


def _estimate_input_length(turn_input: TurnInput) -> int:
    """Return the approximate length of the model input for `turn_input`, in characters."""
    dialogue_state = turn_input.dialogue_state
    state_length = CHARACTERS_PER_SLOT * len(dialogue_state.belief_state)
    return state_length + len(dialogue_state.system_response) + len(turn_input.user_utterance)
