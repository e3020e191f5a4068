"""Architectures that predict each slot independently, and their conversion to state edits.

A value that the schema rejects produces no edit, so its slot keeps its previous value.
"""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from heapq import nlargest
from itertools import batched
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple

import torch

from tod_cli.core.belief_state import Edit, SlotKey
from tod_cli.core.dialogue_act import TurnPrediction
from tod_cli.core.errors import TodError
from tod_cli.core.semantic_frame import SemanticFrame
from tod_cli.core.slot_value import SlotValue
from tod_cli.core.tracker_io import DialogueContext, ModelCall, PredictionTrace
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.inference.postprocessing import (
    POSTPROCESSORS,
    Capability,
    PostprocessingInput,
    Postprocessor,
    apply_postprocessors,
    drop_no_op_edits,
)
from tod_cli.inference.protocols import (
    CancellationCheck,
    NBestList,
    StateTracker,
    ignore_cancellation,
)
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.models.base import DialogueModel, Features, ModelInitArguments

INFERENCE_BATCH_SIZE = 16
MIN_PROBABILITY = 1e-9  # of a divisor

_CAPABILITIES = Capability.SURFACE_VALUES | Capability.INDEPENDENT_SLOTS


class ValueCandidate(NamedTuple):
    """A slot's value before post-processing, and its probability. None clears the slot."""

    value: SlotValue | None
    probability: float
    source: SlotKey | None = None  # the slot that it was copied from


@dataclass(frozen=True, slots=True)
class SlotPredictions:
    """One turn's candidate values by slot, best first. An omitted slot keeps its value."""

    candidates: dict[SlotKey, list[ValueCandidate]]
    requested_slots: tuple[str, ...] | None = None
    frame: SemanticFrame | None = None


class SlotTracker[FeaturesT: Features](DialogueModel[FeaturesT]):
    """A model that predicts candidate values for each slot."""

    # The slots that have weights; None if no weight is slot-specific.
    slots: Collection[SlotKey] | None = None

    @abstractmethod
    def predict_slots(
        self, contexts: Sequence[DialogueContext], gazetteer: Gazetteer
    ) -> list[SlotPredictions]:
        """Predict the slots of each of `contexts`, for the knowledge base of `gazetteer`."""

    def build_tracker(
        self, kb: KnowledgeBase, postprocessors: Sequence[Postprocessor] = POSTPROCESSORS
    ) -> StateTracker:
        """Return a tracker with `postprocessors` for `kb`, which must have one of `slots`."""
        if self.slots is not None and set(self.slots).isdisjoint(kb.schema.get_state_keys()):
            raise TodError(
                f"This {self.config.arch} model has no slot of the domain in use. "
                "Pass its own domain to --domain, or train a model for this domain."
            )
        return _SlotPredictor(self, kb, postprocessors)

    def prepare_for_training(self, arguments: ModelInitArguments) -> None:
        """Raise `TodError` if the schema in `arguments` has a slot that has no weights."""
        if self.slots is None:
            return
        for key in arguments.kb.schema.get_state_keys():
            if key not in self.slots:
                raise TodError(
                    f'This {self.config.arch} model has no weights for "{" ".join(key)}", and '
                    "cannot gain a slot. Omit --from to train a new model."
                )


class _SlotPredictor:
    """The adapter from a `SlotTracker` to the `StateTracker` protocol."""

    def __init__(
        self, model: SlotTracker[Any], kb: KnowledgeBase, postprocessors: Sequence[Postprocessor]
    ) -> None:
        self.kb = kb
        self._postprocessors = postprocessors
        self._model = model
        self._gazetteer = Gazetteer(kb)
        self._schema_slots = set(kb.schema.get_state_keys())

    def track_turns(self, contexts: Sequence[DialogueContext], today: date) -> list[TurnPrediction]:
        """Return the best prediction for each of `contexts`, resolving dates from `today`."""
        return [
            self._build_turn_prediction(predictions, {}, context, today)
            for predictions, context in zip(self._predict_slots(contexts), contexts, strict=True)
        ]

    def predict_nbest(
        self,
        context: DialogueContext,
        today: date,
        nbest_size: int,
        check_cancellation: CancellationCheck = ignore_cancellation,
    ) -> NBestList:
        """Return the best prediction for `context`, then alternatives that differ in one slot."""
        [predictions] = self._predict_slots([context])
        best_probability = prod(best.probability for best, *_ in predictions.candidates.values())
        alternatives = []
        for key, (best, *others) in predictions.candidates.items():
            divisor = max(best.probability, MIN_PROBABILITY)
            for other in others:
                alternatives.append(({key: other}, best_probability * other.probability / divisor))
        hypotheses = [({}, best_probability), *nlargest(nbest_size, alternatives, itemgetter(1))]
        nbest: dict[TurnPrediction, float] = {}
        for overrides, probability in hypotheses:
            prediction = self._build_turn_prediction(predictions, overrides, context, today)
            nbest.setdefault(prediction, probability)
        return list(nbest.items())

    def _predict_slots(self, contexts: Sequence[DialogueContext]) -> Iterator[SlotPredictions]:
        for batch in batched(contexts, INFERENCE_BATCH_SIZE, strict=False):
            with torch.inference_mode():
                predictions = self._model.predict_slots(batch, self._gazetteer)
            yield from predictions

    def _build_turn_prediction(
        self,
        predictions: SlotPredictions,
        overrides: dict[SlotKey, ValueCandidate],
        context: DialogueContext,
        today: date,
    ) -> TurnPrediction:
        """Convert each slot's best candidate, or its entry in `overrides`, to an edit."""
        raw_edits = []
        for key, candidates in predictions.candidates.items():
            value, probability, source = overrides.get(key, candidates[0])
            old_value = context.state.get_value(key)
            if key in self._schema_slots and value != old_value:
                raw_edits.append(Edit.from_values(key, old_value, value, probability, source))
        model_call = ModelCall(context.format_text, tuple(raw_edits))
        raw_prediction = TurnPrediction(
            None,
            model_call.raw_edits,
            requests=predictions.requested_slots,
            frame=predictions.frame,
            trace=PredictionTrace(self.kb.schema, context, today, (model_call,)),
        )
        step_input = PostprocessingInput(self.kb, context, today)
        prediction = apply_postprocessors(
            self._postprocessors, _CAPABILITIES, raw_prediction, step_input
        )
        edits = drop_no_op_edits(prediction.edits)
        most_confident = max(edits, key=lambda edit: edit.confidence or 0, default=None)
        domain = most_confident.domain if most_confident else None
        return replace(prediction, domain=domain, edits=edits)
