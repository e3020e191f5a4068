"""User dialogue acts, and a tracker's prediction for one turn.

An act complements the Lev, which cannot express "yes" or "another one" because no slot changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from tod_cli.core.belief_state import Edit
from tod_cli.core.semantic_frame import SemanticFrame
from tod_cli.core.tracker_io import PostprocessorChange, PredictionTrace


class Intent(StrEnum):
    """The type of a user act. Trained models decode these values, so they must not change."""

    SEARCH = "search"
    ASK = "ask"
    BOOK = "book"
    CHANGE = "change"
    CANCEL = "cancel"
    YES = "yes"
    NO = "no"
    ANOTHER = "another"
    PICK = "pick"
    LIST = "list"
    SORT = "sort"  # by one slot: ordinal 1 requests its minimum, and -1 its maximum
    HELP = "help"
    HELLO = "hello"
    THANKS = "thanks"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class DialogueAct:
    """An intent and its arguments."""

    intent: Intent
    ordinal: int | None = None  # "the second one" is 2, "the last one" is -1
    requested_slots: tuple[str, ...] = ()
    confidence: float = field(default=1.0, compare=False)
    domain: str | None = None  # None means the turn's active domain

    def __str__(self) -> str:
        """Format the act as in `ask #2 phone`."""
        words: list[str] = [self.intent]
        if self.ordinal:
            words.append(f"#{self.ordinal}")
        return " ".join([*words, *self.requested_slots])


@dataclass(frozen=True, slots=True)
class TurnPrediction:
    """The active domain, state edits and dialogue acts of one user utterance."""

    domain: str | None
    edits: tuple[Edit, ...] = ()
    acts: tuple[DialogueAct, ...] = ()  # in spoken order; empty if they were not predicted
    uncertain_edit: Edit | None = None  # the least confident edit, if it needs confirmation
    requests: tuple[str, ...] | None = None  # None unless the tracker predicts requested slots
    frame: SemanticFrame | None = None  # None unless the tracker predicts intents and BIO tags
    trace: PredictionTrace | None = field(default=None, compare=False, repr=False)

    @property
    def act(self) -> DialogueAct | None:
        """The first of `acts`, or None if there is none."""
        return self.acts[0] if self.acts else None

    def with_edits(self, edits: Sequence[Edit], domain: str | None = None) -> TurnPrediction:
        """Return this prediction's acts with `edits` from another source, made in `domain`.

        The acts lose their arguments if the edits change the active domain.
        """
        domains = [domain] if domain else [edit.domain for edit in edits]
        if not domains or self.domain in domains:
            return TurnPrediction(self.domain, tuple(edits), self.acts, trace=self.trace)
        bare_acts = tuple(DialogueAct(act.intent) for act in self.acts)
        return TurnPrediction(domains[0], tuple(edits), bare_acts, trace=self.trace)

    def record_change(self, name: str, processed: TurnPrediction) -> TurnPrediction:
        """Return `processed`, with this trace extended by the post-processor `name`'s change."""
        if self.trace is None or processed == self:
            return processed
        change = PostprocessorChange(name, self.edits, processed.edits)
        trace = replace(self.trace, changes=(*self.trace.changes, change))
        return replace(processed, trace=trace)
