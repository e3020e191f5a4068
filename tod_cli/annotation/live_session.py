"""Annotation of a running chat, which continues from the annotator's decisions."""

from dataclasses import replace

from tod_cli.annotation.annotated_dialogue import LIVE_SOURCE, AnnotatedDialogue
from tod_cli.annotation.navigation import TurnPosition
from tod_cli.annotation.prefetch import PredictionPrefetcher
from tod_cli.annotation.session import AnnotationSession
from tod_cli.annotation.store import AnnotationStore
from tod_cli.annotation.turn_annotation import UNDECIDED, TurnAnnotation, compute_nested_updates
from tod_cli.core.belief_state import State, get_slot_updates
from tod_cli.core.dialogue import Dialogue
from tod_cli.core.errors import TodError
from tod_cli.data.formats.native import parse_turn
from tod_cli.dialogue.chat import Chat
from tod_cli.dialogue.pipeline import TurnResult
from tod_cli.dialogue.turn_revision import amend_last_turn, get_state_transitions, restore_events


class LiveAnnotation:
    """Saves the decisions of `annotator` on `chat` to `store`, and applies them to `chat`."""

    def __init__(self, chat: Chat, store: AnnotationStore, annotator: str) -> None:
        self.chat = chat
        self.store = store
        self.amended_result: TurnResult | None = None  # of the last turn, if it was run again
        self._annotator = annotator
        # Each turn of a chat stores the date that it ran on, so no date is overridden.
        self._prefetcher = PredictionPrefetcher(chat.model, today=None)
        self._initial_events = chat.events  # at the start of the current session

    def start_session(self) -> AnnotationSession:
        """Return a session whose cursor is on the chat's last turn."""
        if not self.chat.turns:
            raise TodError("There is no turn to fix yet. Type an utterance first.")
        annotated = self._build_annotated_dialogue()
        self._initial_events = self.chat.events
        session = AnnotationSession(
            [annotated],
            self.store,
            self._prefetcher,
            self.chat.kb,
            self._annotator,
            on_save=self._apply_to_chat,
        )
        session.move_to(TurnPosition(0, len(annotated) - 1))
        # The draft includes what `/set` changed after the turn.
        command_edits = session.draft_state.compute_edits(self.chat.dialogue_state.belief_state)
        if command_edits:
            session.update_draft(get_slot_updates(command_edits))
        return session

    def close(self) -> None:
        """Stop the prediction worker."""
        self._prefetcher.close()

    def _build_annotated_dialogue(self) -> AnnotatedDialogue:
        """Return the chat with its saved labels. Other turns have the chat's own updates."""
        turns = [parse_turn(record, self.chat.id) for record in self.chat.turns]
        dialogue = Dialogue(self.chat.id, tuple(replace(turn, state=None) for turn in turns))
        annotated = AnnotatedDialogue(dialogue, self._get_saved_annotations(dialogue), LIVE_SOURCE)
        previous_state = State()
        for turn_index, (before, after) in enumerate(get_state_transitions(self.chat)):
            command_updates = compute_nested_updates(previous_state, before.belief_state)
            previous_state = after.belief_state
            if annotated[turn_index].is_label:
                continue
            annotated = annotated.with_annotation_fields(
                turn_index, command_updates=command_updates or None
            )
            if turn_index + 1 < len(turns):
                annotated = annotated.with_annotation_fields(
                    turn_index,
                    decision="skipped",
                    updates=compute_nested_updates(before.belief_state, after.belief_state),
                    active_domain=after.active_domain,
                )
        return annotated

    def _get_saved_annotations(self, dialogue: Dialogue) -> dict[int, TurnAnnotation]:
        """Return the annotations of `dialogue`, up to the first turn that `/undo` removed."""
        annotations = dict.fromkeys(range(len(dialogue.turns)), UNDECIDED)
        saved = self.store.dialogues.get(dialogue.id)
        if saved is None:
            return annotations
        turn_pairs = zip(saved.turns, dialogue.turns, strict=False)
        for turn_index, (saved_turn, turn) in enumerate(turn_pairs):
            if saved_turn.user != turn.user:
                break
            annotations[turn_index] = saved[turn_index]
        return annotations

    def _apply_to_chat(self, annotated: AnnotatedDialogue) -> AnnotatedDialogue:
        """Give the chat the last state of `annotated`; return it with any new response."""
        last_index = len(annotated) - 1
        if annotated[last_index].updates is None:  # the turn is undecided, or its label was undone
            restore_events(self.chat, self._initial_events)
            self.amended_result = None
            return annotated
        result = amend_last_turn(
            self.chat, annotated.get_state_before(last_index), annotated.get_state_after(last_index)
        )
        if result is None:
            return annotated
        self.amended_result = result
        amended = self._build_annotated_dialogue()
        self.store.save(amended)
        return amended
