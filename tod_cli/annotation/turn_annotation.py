"""The `annotation` record of one turn. Its encoded field names and their order are stored."""

from typing import Literal

from msgspec import Struct, field

from tod_cli.core.belief_state import SlotKey, SlotUpdates, State, get_slot_updates

type Decision = Literal["accepted", "corrected", "skipped", "disputed"]
type NestedSlotUpdates = dict[str, dict[str, str | None]]  # by domain, then slot; None deletes


class AnnotatorLabel(Struct, frozen=True):
    """One annotator's slot updates for a turn that must be decided again."""

    annotator: str = field(name="by")
    updates: NestedSlotUpdates = field(name="sets")


class TurnAnnotation(Struct, frozen=True, omit_defaults=True):
    """The decision on one turn, with the annotator's notes."""

    decision: Decision | None = None
    annotator: str | None = field(default=None, name="by")
    updates: NestedSlotUpdates | None = field(default=None, name="sets")
    """The label or, in an unlabeled turn, the proposal that later states are derived from."""
    command_updates: NestedSlotUpdates | None = field(default=None, name="given")
    """The updates that `/set` made in a chat just before the turn."""
    active_domain: str | None = field(default=None, name="domain")
    flag: str | None = None
    corrected_response: str | None = field(default=None, name="reply")
    conflicts: tuple[SlotKey, ...] = ()
    """The slots in `updates` whose value in an earlier turn changed after this decision."""
    candidate_labels: tuple[AnnotatorLabel, ...] = field(default=(), name="opinions")
    """The labels of a disputed turn, or the previous label of a turn whose text changed."""
    review_reason: str | None = field(default=None, name="review")
    """What changed in the input after this decision."""

    @property
    def is_label(self) -> bool:
        """Whether an annotator approved `updates`."""
        return self.decision in ("accepted", "corrected")

    @property
    def is_open(self) -> bool:
        """Whether the turn still needs a decision."""
        return self.decision in (None, "disputed") or self.review_reason is not None

    @property
    def slot_updates(self) -> SlotUpdates:
        """`updates` by slot key."""
        return flatten_updates(self.updates)


UNDECIDED = TurnAnnotation()


def flatten_updates(nested_updates: NestedSlotUpdates | None) -> SlotUpdates:
    """Return `nested_updates` by slot key. None gives no updates."""
    updates = {}
    for domain, values in (nested_updates or {}).items():
        for slot_name, value in values.items():
            updates[domain, slot_name] = value
    return updates


def nest_updates(updates: SlotUpdates) -> NestedSlotUpdates:
    """Return `updates` by domain and then slot name."""
    nested_updates: NestedSlotUpdates = {}
    for (domain, slot_name), value in updates.items():
        nested_updates.setdefault(domain, {})[slot_name] = value
    return nested_updates


def compute_nested_updates(previous_state: State, state: State) -> NestedSlotUpdates:
    """Return the updates that turn `previous_state` into `state`."""
    return nest_updates(get_slot_updates(previous_state.compute_edits(state)))


def apply_nested_updates(state: State, nested_updates: NestedSlotUpdates | None) -> State:
    """Return `state` with `nested_updates` applied."""
    if not nested_updates:
        return state
    return state.with_updates(flatten_updates(nested_updates))
