"""The explanation of a turn that `--explain` shows, and its JSON form."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tod_cli.dialogue.pipeline import TurnResult
from tod_cli.inference.protocols import StateTracker

ALTERNATIVE_COUNT = 4  # in the n-best list, besides the best prediction


class ScoredLev(NamedTuple):
    """One entry of the n-best list, after post-processing."""

    lev: str
    probability: float


class LevChange(NamedTuple):
    """The Lev before and after the post-processor `name`."""

    name: str
    before: str
    after: str


@dataclass(frozen=True, slots=True)
class TurnExplanation:
    """The intermediate results of one turn, as text."""

    model_inputs: list[str]  # one for each window of the utterance
    raw_lev: str
    nbest: list[ScoredLev]
    changes: list[LevChange]
    policy_rules: tuple[str, ...]


def explain_turn(tracker: StateTracker, result: TurnResult) -> TurnExplanation:
    """Render the trace of `result`, and run `tracker` again for the turn's n-best list."""
    trace = result.prediction.trace
    if trace is None:
        return TurnExplanation([], result.lev, [], [], result.policy_rules)
    tracker.kb.set_today(trace.today)
    nbest = []
    for prediction, probability in tracker.predict_nbest(
        trace.context, trace.today, ALTERNATIVE_COUNT
    ):
        nbest.append(ScoredLev(trace.format_edits(prediction.edits), probability))
    changes = [
        LevChange(name, trace.format_edits(before), trace.format_edits(after))
        for name, before, after in trace.changes
    ]
    return TurnExplanation(trace.model_inputs, trace.raw_lev, nbest, changes, result.policy_rules)


def serialize_trace(result: TurnResult) -> dict[str, Any]:
    """Return the keys `raw_lev` and `postprocessors` of the JSON record of `result`."""
    trace = result.prediction.trace
    if trace is None:
        return {"raw_lev": result.lev, "postprocessors": []}
    return {"raw_lev": trace.raw_lev, "postprocessors": trace.postprocessor_names}


def serialize_explanation(explanation: TurnExplanation) -> dict[str, Any]:
    """Return `explanation` as the `explain` object of a JSON record."""
    return {
        "input": explanation.model_inputs,
        "raw_lev": explanation.raw_lev,
        "nbest": [
            {"lev": lev, "probability": round(probability, 4)}
            for lev, probability in explanation.nbest
        ],
        "postprocessors": [change._asdict() for change in explanation.changes],
        "policy_rules": list(explanation.policy_rules),
    }
