"""An annotator's session: the cursor, the current proposals, the editing commands and undo."""

import getpass
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date

from tod_cli.annotation.annotated_dialogue import AnnotatedDialogue
from tod_cli.annotation.navigation import (
    TurnPosition,
    find_adjacent_turn,
    find_next_open_turn,
    resolve_jump_target,
)
from tod_cli.annotation.prefetch import PredictionPrefetcher, PredictionRequest
from tod_cli.annotation.proposals import Proposal, iter_candidates, select_distinct_proposals
from tod_cli.annotation.store import AnnotationStore
from tod_cli.annotation.turn_annotation import TurnAnnotation, nest_updates
from tod_cli.core.belief_state import Edit, SlotUpdates, State, get_slot_updates
from tod_cli.core.dialogue import Turn
from tod_cli.core.errors import TodError
from tod_cli.dialogue.correction_parser import CorrectionParser
from tod_cli.evaluation.value_matching import ValueMatcher
from tod_cli.kb.knowledge_base import KnowledgeBase

logger = logging.getLogger(__name__)

MIN_PREFETCH_PROBABILITY = 0.01  # of an alternative, for the turn after it to be prefetched

type SaveCallback = Callable[[AnnotatedDialogue], AnnotatedDialogue]


@dataclass(frozen=True, slots=True)
class AnnotationCursor:
    """The current turn with a snapshot of its dialogue. Undo and redo restore a cursor."""

    dialogue_index: int
    turn_index: int
    dialogue: AnnotatedDialogue
    draft: SlotUpdates | None = None  # None until the annotator edits the first proposal

    @property
    def position(self) -> TurnPosition:
        """The position of the turn in the session's dialogues."""
        return TurnPosition(self.dialogue_index, self.turn_index)

    @property
    def turn(self) -> Turn:
        """The turn as the input has it."""
        return self.dialogue.turns[self.turn_index]

    @property
    def annotation(self) -> TurnAnnotation:
        """The annotation of the turn."""
        return self.dialogue[self.turn_index]


class AnnotationSession:
    """The work of `annotator` on `dialogues`, saved to `store` after every decision.

    `on_save` receives each saved dialogue, and returns the version to continue with.
    """

    def __init__(
        self,
        dialogues: Sequence[AnnotatedDialogue],
        store: AnnotationStore,
        prefetcher: PredictionPrefetcher,
        kb: KnowledgeBase,
        annotator: str,
        on_save: SaveCallback = lambda annotated: annotated,
    ) -> None:
        self.dialogues = list(dialogues)
        self.store = store
        self.kb = kb
        self.annotator = annotator
        self.turn_count = sum(map(len, self.dialogues))
        self.closed_turn_count = sum(annotated.count_closed_turns() for annotated in dialogues)
        self.proposals: list[Proposal] = []  # the default, then the alternatives
        self.has_alternatives = False  # whether `proposals` includes the model's n-best list
        self.is_finished = False
        self.cursor = AnnotationCursor(0, 0, self.dialogues[0])
        self._prefetcher = prefetcher
        self._on_save = on_save
        self._matcher = ValueMatcher()
        self._model_proposals: list[Proposal] = []
        self._undo_stack: list[AnnotationCursor] = []
        self._redo_stack: list[AnnotationCursor] = []
        self._move_to_open_turn(start_index=0)

    # The current turn

    @property
    def previous_state(self) -> State:
        """The belief state before the current turn."""
        return self.cursor.dialogue.get_state_before(self.cursor.turn_index)

    @property
    def draft(self) -> SlotUpdates:
        """The updates that `accept` saves."""
        return self.proposals[0].updates if self.cursor.draft is None else self.cursor.draft

    @property
    def draft_state(self) -> State:
        """The belief state that `accept` saves."""
        return self.previous_state.with_updates(self.draft)

    @property
    def edits(self) -> tuple[Edit, ...]:
        """The edits of the draft. Those that the model proposed have its confidence."""
        proposal = self.proposals[0]
        edits = []
        for edit in self.previous_state.compute_edits_for_updates(self.draft):
            is_proposed = proposal.updates.get(edit.key) == edit.new
            confidence = proposal.confidences.get(edit.key) if is_proposed else None
            edits.append(replace(edit, confidence=confidence))
        return tuple(edits)

    @property
    def has_model_disagreement(self) -> bool:
        """Whether the model's best prediction differs from the default proposal."""
        if not self._model_proposals:
            return False
        proposed_state = self.previous_state.with_updates(self.proposals[0].updates)
        predicted_state = self.previous_state.with_updates(self._model_proposals[0].updates)
        return bool(self._matcher.find_mismatched_slots(predicted_state, proposed_state))

    @property
    def today(self) -> date:
        """The date that the current turn's relative dates count from."""
        return self._prefetcher.get_reference_date(self.cursor.dialogue, self.cursor.turn_index)

    @property
    def correction_parser(self) -> CorrectionParser:
        """The parser for corrections to the draft."""
        active_domain = self._infer_active_domain(self.draft, self.proposals[0])
        return CorrectionParser(self.kb, self.draft_state, active_domain, self.today)

    # Prefetching

    def start_prefetch(self, on_alternatives_ready: Callable[[], None]) -> None:
        """Predict the alternatives, and the next turn after each likely decision.

        The worker thread calls `on_alternatives_ready` if `proposals` still lacks them.
        """
        default_proposal, *alternatives = self.proposals
        nbest_request = self._build_request(with_alternatives=True)
        is_waiting = not self.has_alternatives
        requests = [self._build_next_request(self.draft, default_proposal), nbest_request]
        for proposal in alternatives:
            if proposal.probability is None or proposal.probability > MIN_PREFETCH_PROBABILITY:
                requests.append(self._build_next_request(proposal.updates, proposal))
        requests.append(
            self._build_next_request(self.draft, default_proposal, with_alternatives=True)
        )

        def on_complete(request: PredictionRequest) -> None:
            if is_waiting and request == nbest_request:
                on_alternatives_ready()

        self._prefetcher.start_prefetch(list(filter(None, requests)), on_complete)

    def pause_prefetch(self) -> None:
        """Give the CPU to the screen until `start_prefetch`."""
        self._prefetcher.pause_prefetch()

    def load_alternatives(self, *, wait: bool = False) -> None:
        """Append the alternatives to `proposals` if they are ready, or `wait` for them."""
        if self.has_alternatives:
            return
        if wait:
            self._prefetcher.wait_for_proposals(self._build_request(with_alternatives=True))
        self._refresh_proposals()

    # Commands

    def accept(self) -> None:
        """Label the current turn with the draft, and advance."""
        self._label_turn(self.draft, self.proposals[0])

    def accept_alternative(self, rank: int) -> None:
        """Label the current turn with the alternative at `rank`, from 1, and advance."""
        self.load_alternatives(wait=rank >= len(self.proposals))
        if not 0 < rank < len(self.proposals):
            raise TodError(f"There is no alternative {rank}.")
        self._label_turn(self.proposals[rank].updates, self.proposals[rank])

    def update_draft(self, updates: SlotUpdates) -> None:
        """Add `updates` to the draft."""
        self._replace_draft({**self.draft, **updates})

    def drop_edit(self, edit_index: int) -> None:
        """Remove `edits[edit_index]` from the draft."""
        edits = self.edits
        if not 0 <= edit_index < len(edits):
            raise TodError("There is no edit to drop.")
        draft = dict(self.draft)
        del draft[edits[edit_index].key]
        self._replace_draft(draft)

    def skip_turn(self) -> None:
        """Leave the current turn unlabeled, unless it has a label, and advance."""
        self._skip_turns(stop_index=self.cursor.turn_index + 1)

    def skip_dialogue(self) -> None:
        """Skip the current turn and the rest of its dialogue."""
        self._skip_turns(stop_index=len(self.cursor.dialogue))

    def set_flag(self, note: str) -> None:
        """Flag the current turn with `note`. An empty note removes the flag."""
        self._update_annotation(flag=note or None)

    def correct_response(self, response: str) -> None:
        """Replace the turn's system response with `response`. An empty one restores it."""
        is_recorded = response in ("", self.cursor.turn.system)
        self._update_annotation(corrected_response=None if is_recorded else response)

    def move_forward(self) -> None:
        """Move to the next turn, with no decision."""
        self.move_to(find_adjacent_turn(self.dialogues, self.cursor.position, 1))

    def move_back(self) -> None:
        """Move to the previous turn or, if the session is finished, reopen the current one."""
        if self.is_finished:
            self.move_to(self.cursor.position)
        else:
            self.move_to(find_adjacent_turn(self.dialogues, self.cursor.position, -1))

    def move_cursor_to(self, target: str) -> None:
        """Move to `target`: a turn index, a dialogue id, a `#number` or a status."""
        self.move_to(resolve_jump_target(self.dialogues, self.cursor.position, target))

    def move_to(self, position: TurnPosition) -> None:
        """Move to the turn at `position`, discarding the draft."""
        self._set_cursor(AnnotationCursor(*position, self.dialogues[position.dialogue_index]))

    def undo(self) -> None:
        """Revert the last decision or change to a draft."""
        if not self._undo_stack:
            raise TodError("There is nothing to undo.")
        self._restore_snapshot(self._undo_stack, self._redo_stack)

    def redo(self) -> None:
        """Repeat the last change that `undo` reverted."""
        if not self._redo_stack:
            raise TodError("There is nothing to redo.")
        self._restore_snapshot(self._redo_stack, self._undo_stack)

    # Decisions

    def _label_turn(self, updates: SlotUpdates, proposal: Proposal) -> None:
        """Label the current turn with `updates`, which derive from `proposal`, and advance."""
        annotated = self.cursor.dialogue
        turn_index = self.cursor.turn_index
        old_annotation = self.cursor.annotation
        edits = self.previous_state.compute_edits_for_updates(updates)
        default_edits = self.previous_state.compute_edits_for_updates(self.proposals[0].updates)
        if edits == default_edits and old_annotation.is_label:
            labeled = annotated.with_annotation_fields(turn_index, conflicts=(), review_reason=None)
        else:
            labeled = annotated.with_label(
                turn_index,
                "accepted" if edits == default_edits else "corrected",
                self.annotator,
                nest_updates(get_slot_updates(edits)),
                self._infer_active_domain(updates, proposal),
            )
            labeled = labeled.with_reference_dates(turn_index, self._prefetcher.get_reference_date)
        self._commit_change(labeled)
        logger.debug("%s, turn %d: %s", labeled.id, turn_index, labeled[turn_index].decision)
        is_revision = old_annotation.is_label and not old_annotation.is_open
        if is_revision and turn_index + 1 < len(annotated):
            self.move_forward()
        else:
            self._move_to_open_turn(start_index=turn_index + 1)

    def _skip_turns(self, stop_index: int) -> None:
        annotated = self.cursor.dialogue
        for index in range(self.cursor.turn_index, stop_index):
            if annotated[index].decision is None:
                annotated = annotated.with_annotation_fields(
                    index, decision="skipped", annotator=self.annotator
                )
            if annotated[index].review_reason:
                annotated = annotated.with_annotation_fields(index, review_reason=None)
        is_unchanged = annotated is self.cursor.dialogue
        if is_unchanged and self._find_open_turn(stop_index) == self.cursor.position:
            raise TodError("This disputed turn is the only open one. Decide it, or quit with q.")
        self._commit_change(annotated)
        self._move_to_open_turn(start_index=stop_index)

    def _update_annotation(self, **fields: str | None) -> None:
        annotated = self.cursor.dialogue.with_annotation_fields(self.cursor.turn_index, **fields)
        self._commit_change(annotated)
        self._set_cursor(self.cursor)

    def _infer_active_domain(self, updates: SlotUpdates, proposal: Proposal) -> str | None:
        """Return the domain of `proposal`, unless `updates` change only other domains."""
        edits = self.previous_state.compute_edits_for_updates(updates)
        edited_domains = [edit.domain for edit in edits]
        if edited_domains and proposal.active_domain not in edited_domains:
            return edited_domains[0]
        previous_domain = self.cursor.dialogue.get_domain_before(self.cursor.turn_index)
        return proposal.active_domain or previous_domain

    # Saving and undo

    def _take_snapshot(self) -> AnnotationCursor:
        """Return the cursor with its saved dialogue, which has no provisional updates."""
        return replace(self.cursor, dialogue=self.dialogues[self.cursor.dialogue_index])

    def _push_undo_snapshot(self, snapshot: AnnotationCursor) -> None:
        self._undo_stack.append(snapshot)
        self._redo_stack.clear()

    def _replace_draft(self, draft: SlotUpdates) -> None:
        self._push_undo_snapshot(self._take_snapshot())
        self.cursor = replace(self.cursor, draft=draft)

    def _commit_change(self, annotated: AnnotatedDialogue) -> None:
        """Save `annotated` as the current dialogue. A failed save adds no undo step."""
        snapshot = self._take_snapshot()
        self._save_dialogue(self.cursor.dialogue_index, annotated)
        self._push_undo_snapshot(snapshot)
        self.cursor = self._take_snapshot()

    def _save_dialogue(self, dialogue_index: int, annotated: AnnotatedDialogue) -> None:
        self.store.save(annotated)
        saved = self._on_save(annotated)
        self.closed_turn_count -= self.dialogues[dialogue_index].count_closed_turns()
        self.closed_turn_count += saved.count_closed_turns()
        self.dialogues[dialogue_index] = saved

    def _restore_snapshot(
        self, source_stack: list[AnnotationCursor], inverse_stack: list[AnnotationCursor]
    ) -> None:
        """Restore the top of `source_stack`, and push what it replaces onto `inverse_stack`."""
        snapshot = source_stack[-1]
        saved = self.dialogues[snapshot.dialogue_index]
        draft = self.cursor.draft if self.cursor.position == snapshot.position else None
        if snapshot.dialogue.annotations != saved.annotations:
            self._save_dialogue(snapshot.dialogue_index, snapshot.dialogue)
        inverse_stack.append(replace(snapshot, dialogue=saved, draft=draft))
        self._set_cursor(source_stack.pop())

    # The cursor and its proposals

    def _find_open_turn(self, start_index: int) -> TurnPosition | None:
        start = TurnPosition(self.cursor.dialogue_index, start_index)
        return find_next_open_turn(self.dialogues, start)

    def _move_to_open_turn(self, start_index: int) -> None:
        """Move to the next open turn from the current dialogue's `start_index` on, or finish."""
        position = self._find_open_turn(start_index)
        if position is None:
            self._set_cursor(replace(self.cursor, draft=None))
            self.is_finished = True
        else:
            self.move_to(position)

    def _set_cursor(self, cursor: AnnotationCursor) -> None:
        annotated = self._add_provisional_updates(cursor.dialogue, cursor.turn_index)
        self.cursor = replace(cursor, dialogue=annotated)
        self.is_finished = False
        self._refresh_proposals()

    def _add_provisional_updates(
        self, annotated: AnnotatedDialogue, stop_index: int
    ) -> AnnotatedDialogue:
        """Give each turn before `stop_index` that has no updates its default proposal's."""
        for index in range(stop_index):
            if annotated[index].updates is not None:
                continue
            request = self._prefetcher.build_request(annotated, index)
            model_proposals = self._prefetcher.wait_for_proposals(request)
            proposal = next(iter_candidates(annotated, index, model_proposals))
            annotated = annotated.with_annotation_fields(
                index, updates=nest_updates(proposal.updates), active_domain=proposal.active_domain
            )
        return annotated

    def _refresh_proposals(self) -> None:
        nbest = self._prefetcher.get_cached_proposals(self._build_request(with_alternatives=True))
        self._model_proposals = nbest or self._prefetcher.wait_for_proposals(self._build_request())
        self.has_alternatives = nbest is not None
        candidates = list(
            iter_candidates(self.cursor.dialogue, self.cursor.turn_index, self._model_proposals)
        )
        if not self.has_alternatives:
            # "No change" ranks after the n-best list, and a displayed rank must never change.
            candidates.pop()
        self.proposals = select_distinct_proposals(candidates, self.previous_state, self._matcher)

    def _build_request(self, *, with_alternatives: bool = False) -> PredictionRequest:
        return self._prefetcher.build_request(
            self.cursor.dialogue, self.cursor.turn_index, with_alternatives=with_alternatives
        )

    def _build_next_request(
        self, updates: SlotUpdates, proposal: Proposal, *, with_alternatives: bool = False
    ) -> PredictionRequest | None:
        """Return the request for the turn that follows if the current one gets `updates`."""
        dialogue_index, turn_index = self.cursor.position
        if turn_index + 1 < len(self.cursor.dialogue):
            next_index = turn_index + 1
            annotated = self.cursor.dialogue.with_annotation_fields(
                turn_index,
                updates=nest_updates(updates),
                active_domain=self._infer_active_domain(updates, proposal),
            )
        elif dialogue_index + 1 < len(self.dialogues):
            next_index = 0
            annotated = self.dialogues[dialogue_index + 1]
        else:
            return None
        return self._prefetcher.build_request(
            annotated, next_index, with_alternatives=with_alternatives
        )


def get_annotator_name() -> str:
    """Return the login name, which is the default annotator."""
    try:
        return getpass.getuser()
    except OSError:  # an account with no name, as in some containers
        return "unknown"
