"""A tracker's input for one turn, the trace of its output, and its training examples."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

from tod_cli.core.belief_state import Edit, State
from tod_cli.core.lev import format_lev
from tod_cli.core.schema import Schema

if TYPE_CHECKING:  # a prediction holds its trace, so that module imports this one
    from tod_cli.core.dialogue_act import TurnPrediction

MAX_HISTORY_TURNS = 20

type History = tuple[tuple[str, str], ...]  # (system response, user utterance), oldest first


def build_history(get_exchange: Callable[[int], tuple[str, str]], turn_index: int) -> History:
    """Return the history before `turn_index`. `get_exchange` maps an index to its exchange."""
    first_index = max(0, turn_index - MAX_HISTORY_TURNS)
    return tuple(map(get_exchange, range(first_index, turn_index)))


@dataclass(frozen=True, slots=True)
class DialogueContext:
    """Everything that a model may read of a conversation, at the start of a turn."""

    state: State
    active_domain: str | None
    system_response: str
    user_utterance: str
    history: History = ()
    is_corrected: bool = False  # whether a person or a gold label has overridden the state

    @property
    def exchanges(self) -> History:
        """The history, followed by the current exchange."""
        return (*self.history, (self.system_response, self.user_utterance))

    def format_text(self) -> str:
        """Format the state and the current exchange, as a tracker-independent model input."""
        parts = [f"<STATE> {domain} {slot} {text}" for (domain, slot), text in self.state.items()]
        if self.history:
            parts.append(f"<HISTORY> ({len(self.history)} earlier)")
        if self.system_response:
            parts.append(f"<SYSTEM> {self.system_response}")
        return " ".join([*parts, f"<USER> {self.user_utterance}"])


class ModelCall(NamedTuple):
    """One run of a tracker: a function that renders its input, and its unprocessed output."""

    render_input: Callable[[], str]
    raw_edits: tuple[Edit, ...]


class PostprocessorChange(NamedTuple):
    """The edits of a prediction before and after the post-processor `name`."""

    name: str
    before: tuple[Edit, ...]
    after: tuple[Edit, ...]


@dataclass(frozen=True, slots=True)
class PredictionTrace:
    """How the prediction for `context` on the day `today` was made.

    A trace holds references only, and renders its text when that is read.
    """

    schema: Schema
    context: DialogueContext
    today: date
    model_calls: tuple[ModelCall, ...]  # one for each window of the utterance
    changes: tuple[PostprocessorChange, ...] = ()  # in the order that they were applied

    @property
    def model_inputs(self) -> list[str]:
        """The text that the model read, for each window of the utterance."""
        return [call.render_input() for call in self.model_calls]

    @property
    def raw_lev(self) -> str:
        """The model's output before any post-processing, in the paper's Lev notation."""
        levs = [self.format_edits(call.raw_edits) for call in self.model_calls]
        return " ".join(filter(None, levs))

    @property
    def postprocessor_names(self) -> list[str]:
        """The names of the post-processors that changed the prediction, each once."""
        return list(dict.fromkeys(change.name for change in self.changes))

    def format_edits(self, edits: tuple[Edit, ...]) -> str:
        """Format `edits` as a Lev over the slots of this trace's schema."""
        return format_lev(edits, self.schema.get_slot_names())


@dataclass(frozen=True, slots=True)
class ResponseExample:
    """The response decoder's conditioning and its target `template`."""

    kb_state: int
    system_act_tokens: tuple[str, ...]
    template: str


@dataclass(frozen=True, slots=True)
class TrainingExample:
    """One turn's `context`, with the targets of the tracker and of the response decoder."""

    context: DialogueContext
    target: TurnPrediction
    response: ResponseExample | None = None
    weight: float = 1.0  # the probability that an epoch samples this example
    today: date | None = None  # None means the training run's date
    is_synthetic: bool = False

    @property
    def gold_state(self) -> State:
        """The belief state after the target edits."""
        return self.context.state.apply(self.target.edits)
