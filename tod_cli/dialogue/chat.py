"""A live conversation: turns, corrections and undo, derived from an event log."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from tod_cli.core.belief_state import Edit, SlotUpdates
from tod_cli.core.dialogue import InitialState, Turn
from tod_cli.core.errors import TodError, translate_os_errors
from tod_cli.core.text_normalization import check_utterance_length, strip_control_characters
from tod_cli.core.tracker_io import History, build_history
from tod_cli.data.formats.native import serialize_turn
from tod_cli.dialogue.correction_parser import CorrectionParser
from tod_cli.dialogue.dialogue_state import DialogueState, clear_stale_entities, expire_confirmation
from tod_cli.dialogue.entity_matches import find_available_matches
from tod_cli.dialogue.event_log import EventLog, TurnEvent, TurnRecord
from tod_cli.dialogue.nlg.reasons import format_reason
from tod_cli.dialogue.pipeline import TurnInput, TurnResult, run_turns
from tod_cli.dialogue.policy.booking_context import BookingContext, get_time_of_day
from tod_cli.dialogue.resumption import open_event_log
from tod_cli.dialogue.transcript import Transcript
from tod_cli.inference.protocols import ConversationModel
from tod_cli.kb.booking_store import Booking, BookingCallback, BookingStore
from tod_cli.kb.failures import BookingRefusedError
from tod_cli.kb.table import RowIndices

logger = logging.getLogger(__name__)


class Chat:
    """One conversation, for one thread at a time. `Bot.chat` opens it.

    The public API is `say`, `set`, `undo`, `reset`, `close` and the `with` statement. Each raises
    `TodError` on bad input, and then leaves the conversation unchanged.
    """

    def __init__(
        self,
        model: ConversationModel,
        booking_store: BookingStore,
        event_log: EventLog,
        today: date | None = None,
        transcript: Transcript | None = None,
    ) -> None:
        self.model = model
        self.kb = model.kb
        self._booking_store = booking_store
        self._event_log = event_log
        self._fixed_today = today
        self._transcript = transcript
        self.kb.set_today(self.today)
        self.flush_transcript()

    @classmethod
    def open_persistent(
        cls,
        model: ConversationModel,
        today: date | None = None,
        *,
        save: Path | None = None,
        resume: bool = False,
        booking_callbacks: Mapping[str, BookingCallback] | None = None,
    ) -> Self:
        """Open a chat with `model` whose bookings and events are stored in the data directory.

        `today`, `save` and `resume` are as in `Bot.chat`. `notify` maps a domain's name to the
        back end's booking callback.
        """
        booking_store = BookingStore.open_persistent(booking_callbacks, model.kb)
        transcript = Transcript(save) if save else None
        event_log = open_event_log(model.kb, booking_store.project_id, save, resume=resume)
        return cls(model, booking_store, event_log, today, transcript)

    @classmethod
    def open_simulated(
        cls,
        model: ConversationModel,
        today: date | None = None,
        previous_turns: Iterable[tuple[Turn, DialogueState]] = (),
    ) -> Self:
        """Open an in-memory chat with `model` on `today`, which continues `previous_turns`."""
        event_log = EventLog()
        for turn, dialogue_state in previous_turns:
            event_log.append(TurnEvent(dialogue_state, serialize_turn(turn)))
        return cls(model, BookingStore.open_in_memory(), event_log, today)

    @property
    def id(self) -> str:
        """The id of the current conversation. `reset` changes it."""
        return self._event_log.id

    @property
    def today(self) -> date:
        """The date that relative dates count from."""
        return self._fixed_today or date.today()

    @property
    def dialogue_state(self) -> DialogueState:
        """The dialogue state after the last turn or correction."""
        events = self._event_log.events
        return events[-1].dialogue_state if events else DialogueState()

    @property
    def turns(self) -> list[TurnRecord]:
        """The turns so far, as a dialogue file stores them."""
        return self._event_log.turns

    @property
    def events(self) -> list[TurnEvent]:
        """A copy of the turns and corrections that have not been undone."""
        return list(self._event_log.events)

    @property
    def correction_parser(self) -> CorrectionParser:
        """A parser for corrections to the current belief state."""
        dialogue_state = self.dialogue_state
        return CorrectionParser(
            self.kb, dialogue_state.belief_state, dialogue_state.active_domain, self.today
        )

    @translate_os_errors()
    def say(self, words: str, edits: Sequence[Edit] | None = None) -> TurnResult:
        """Run one turn on the user utterance `words`, and return its result.

        The result has the `reply`, the new `state`, the `edits` and `lev` that led to it, each
        domain's `matches`, the `entity` that the reply is about, and the `reference` of a booking
        that the turn made, changed or cancelled. A leading `/` is not a command here.

        `edits`, if given, replace the model's prediction, and the turn is saved as a label.
        An empty or overlong `words` raises `TodError`.
        """
        user_utterance = clean_line(words)
        self.kb.set_today(self.today)
        booking_context = self._build_booking_context()
        dialogue_state = self._resolve_pending_entity(self.dialogue_state)
        history = self._build_history()
        turn_input = TurnInput(booking_context, dialogue_state, user_utterance, edits, history)
        [result] = run_turns(self.model, [turn_input])
        turn = Turn(
            user_utterance,
            result.reply,
            state=None if edits is None else result.state,
            predicted=result.state if edits is None else None,
            today=booking_context.today,
            start=self._get_initial_state_for_replay(booking_context),
        )
        event = TurnEvent(result.dialogue_state, serialize_turn(turn))
        if outcome := result.response_plan.booking_outcome:
            event = replace(event, booking_before=outcome.before, booking_after=outcome.after)
        self.append_event(event)
        logger.debug("%s: user=%r, reply=%r", self.id, user_utterance, result.reply)
        return result

    def set(self, values: SlotUpdates) -> tuple[Edit, ...]:
        """Correct the belief state, as `/set` does, and return the edits that this made.

        `values` maps (domain, slot) to a value as a user would type it, such as "7pm" or
        "north|east". None or "" clears the slot. An unknown domain or slot, or a value outside
        the schema, raises `TodError`.
        """
        updates = self.correction_parser.validate_updates(values)
        edits = self.dialogue_state.belief_state.compute_edits_for_updates(updates)
        return self.apply_correction(edits)

    @translate_os_errors()
    def undo(self) -> Booking | None:
        """Revert the last turn or correction, and its booking, as `/undo` does.

        Return the booking that this cancelled or restored, if any. Raise `TodError` if there is
        nothing to undo, or if the booking can no longer be reverted.
        """
        if not self._event_log.events:
            raise TodError("There is nothing to undo in this conversation.")
        try:
            booking = self._revert_booking(self._event_log.events[-1])
        except BookingRefusedError as error:
            reason = format_reason(error.reason)
            raise TodError(f"Cannot undo that, because {reason}. Make a new booking.") from error
        self._event_log.undo()
        return booking

    @translate_os_errors()
    def reset(self) -> None:
        """Start a new conversation. The previous one stays saved, and its bookings stay active."""
        self.flush_transcript()
        previous_event_log = self._event_log
        self._event_log = previous_event_log.start_next()
        previous_event_log.close()

    @translate_os_errors()
    def close(self) -> None:
        """Write the conversation to the `save` file, if any, and release it for resuming."""
        try:
            self.flush_transcript()
        finally:
            self._event_log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @translate_os_errors()
    def apply_correction(self, edits: tuple[Edit, ...]) -> tuple[Edit, ...]:
        """Apply the validated `edits` as one event that can be undone, and return them."""
        if not edits:
            return ()
        changed_keys = {edit.key for edit in edits}
        dialogue_state = clear_stale_entities(self.kb, self.dialogue_state, changed_keys)
        corrected_state = replace(
            dialogue_state,
            belief_state=dialogue_state.belief_state.apply(edits),
            active_domain=edits[0].domain,
            pending_booking=expire_confirmation(dialogue_state.pending_booking),
            is_corrected=True,
        )
        self.append_event(TurnEvent(corrected_state))
        logger.debug("%s: applied the correction %r", self.id, edits)
        return edits

    def append_event(self, event: TurnEvent) -> None:
        """Append `event` to the event log, which makes its dialogue state the current one."""
        self._event_log.append(event)

    def find_matches(self, extra_domain: str | None = None) -> dict[str, RowIndices]:
        """Return the available matching rows of each domain in the state, and `extra_domain`."""
        self.kb.set_today(self.today)
        booking_context = self._build_booking_context()
        return find_available_matches(self.kb, booking_context, self.dialogue_state, extra_domain)

    def save(self, path: Path | None) -> Path:
        """Write the conversation to `path` now and at each `flush_transcript`; return `path`.

        None means the file that is already in use.
        """
        transcript = Transcript(path) if path else self._transcript
        if transcript is None:
            raise TodError("Name the file to save to: /save chat.jsonl")
        transcript.write(self.id, self.turns)
        self._transcript = transcript
        return transcript.path

    def flush_transcript(self) -> None:
        """Write the conversation to its dialogue file, if it has one."""
        if self._transcript:
            self._transcript.write(self.id, self.turns)

    def _build_booking_context(self) -> BookingContext:
        """Return the booking context of this conversation at the current time."""
        today = self.today
        return BookingContext(self._booking_store, self.id, today, get_time_of_day(today))

    def _build_history(self) -> History:
        """Return the (system response, user utterance) pairs that precede the next turn."""
        turns = self.turns

        def get_exchange(turn_index: int) -> tuple[str, str]:
            system_response = turns[turn_index - 1].get("system", "") if turn_index else ""
            return system_response, turns[turn_index]["user"]

        return build_history(get_exchange, len(turns))

    def _resolve_pending_entity(self, dialogue_state: DialogueState) -> DialogueState:
        """Point a pending confirmation in `dialogue_state` at its row, after any table edit."""
        pending_booking = dialogue_state.pending_booking
        if not (
            pending_booking and pending_booking.awaiting_confirmation and pending_booking.entity_id
        ):
            return dialogue_state
        entity_id = self._booking_store.find_entity_id(pending_booking.awaiting_confirmation)
        if entity_id == pending_booking.entity_id:
            return dialogue_state
        return replace(
            dialogue_state,
            pending_booking=replace(pending_booking, entity_id=entity_id),
            focused_entities={**dialogue_state.focused_entities, pending_booking.domain: entity_id},
        )

    def _get_initial_state_for_replay(self, booking_context: BookingContext) -> InitialState | None:
        """Return the current state, if a replay could not derive it from the saved turns.

        That is so after a correction, and after a reference to a booking in `booking_context`.
        """
        if not self._event_log.events:
            return None
        previous_turn = self._event_log.events[-1].turn
        if previous_turn and not booking_context.find_referenced_booking(previous_turn["user"]):
            return None
        return InitialState(self.dialogue_state.belief_state, self.dialogue_state.active_domain)

    def _revert_booking(self, event: TurnEvent) -> Booking | None:
        """Revert the booking operation of `event`, unless the booking has changed since."""
        booking = event.booking_after
        if booking is None or not self._booking_store.is_current(booking):
            return None
        domain = self.kb.schema.domains.get(booking.reservation.domain)
        self._build_booking_context().check_undo(domain, event.booking_before, booking)
        if event.booking_before:
            return self._booking_store.update(event.booking_before)
        return self._booking_store.cancel(booking)


def clean_line(line: str) -> str:
    """Return `line` without control characters; raise `TodError` if it is empty or too long."""
    check_utterance_length(line.strip(), "This line")
    cleaned_line = strip_control_characters(line).strip()
    if not cleaned_line:
        raise TodError("This line has only control characters or spaces. Type an utterance.")
    return cleaned_line
