"""The candidate labels of a turn: where they come from, and in which order they are offered."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tod_cli.annotation.annotated_dialogue import MERGE_SOURCE, AnnotatedDialogue
from tod_cli.annotation.turn_annotation import flatten_updates
from tod_cli.core.belief_state import SlotKey, SlotUpdates, State, get_slot_updates
from tod_cli.core.dialogue_act import TurnPrediction
from tod_cli.evaluation.value_matching import ValueMatcher

MAX_ALTERNATIVE_COUNT = 4


@dataclass(frozen=True, slots=True)
class Proposal:
    """Slot updates that the annotator can accept with one key."""

    updates: SlotUpdates
    source: str = ""  # "model", "label" or an annotator's name; empty for "no change"
    active_domain: str | None = None
    probability: float | None = None
    confidences: Mapping[SlotKey, float | None] = field(default_factory=dict)

    @classmethod
    def from_prediction(cls, prediction: TurnPrediction, probability: float) -> Proposal:
        """Build the proposal of `prediction`, an n-best entry with `probability`."""
        updates = get_slot_updates(prediction.edits)
        confidences = {edit.key: edit.confidence for edit in prediction.edits}
        return cls(updates, "model", prediction.domain, probability, confidences)


def iter_candidates(
    annotated: AnnotatedDialogue, turn_index: int, model_proposals: Sequence[Proposal]
) -> Iterator[Proposal]:
    """Yield the proposals for turn `turn_index` of `annotated`, by priority.

    The order is: the current label, other annotators' labels, the input's label,
    `model_proposals`, and no change.
    """
    annotation = annotated[turn_index]
    predicted_domain = model_proposals[0].active_domain if model_proposals else None
    if annotation.is_label:
        yield Proposal(annotation.slot_updates, str(annotation.annotator), annotation.active_domain)
    for label in annotation.candidate_labels:
        yield Proposal(flatten_updates(label.updates), label.annotator, predicted_domain)
    input_updates = _get_input_updates(annotated, turn_index)
    if input_updates is not None:
        yield Proposal(input_updates, "label", predicted_domain)
    yield from model_proposals
    yield Proposal({}, active_domain=predicted_domain)


def select_distinct_proposals(
    candidates: Iterable[Proposal], previous_state: State, matcher: ValueMatcher
) -> list[Proposal]:
    """Return the first `candidates` that lead from `previous_state` to different states."""
    proposals = []
    resulting_states: list[State] = []
    for proposal in candidates:
        state = previous_state.with_updates(proposal.updates)
        if all(matcher.find_mismatched_slots(state, other) for other in resulting_states):
            resulting_states.append(state)
            proposals.append(proposal)
    return proposals[: MAX_ALTERNATIVE_COUNT + 1]


def _get_input_updates(annotated: AnnotatedDialogue, turn_index: int) -> SlotUpdates | None:
    """Return the updates from the input's previous label to that of turn `turn_index`."""
    label = annotated.turns[turn_index].state
    if label is None or annotated.source == MERGE_SOURCE:
        return None
    earlier_turns = reversed(annotated.turns[:turn_index])
    earlier_labels = (turn.state for turn in earlier_turns if turn.state is not None)
    previous_label = next(earlier_labels, State())
    return get_slot_updates(previous_label.compute_edits(label))
