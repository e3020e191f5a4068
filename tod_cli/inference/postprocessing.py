"""The named steps between a tracker's raw output and the edits that a belief state takes.

`POSTPROCESSORS` is the one ordered list for every architecture. A tracker declares its
`Capability` flags, and runs the steps that require one of them. Each change goes in the trace.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from enum import Flag, auto
from functools import partial
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple, Protocol

from tod_cli.core import temporal_spans
from tod_cli.core.belief_state import Edit
from tod_cli.core.dialogue_act import DialogueAct, Intent, TurnPrediction
from tod_cli.core.schema import Domain, Slot
from tod_cli.core.slot_value import SlotValue
from tod_cli.core.text_normalization import find_source_span
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.inference.protocols import NBestList
from tod_cli.kb.knowledge_base import KnowledgeBase

logger = logging.getLogger(__name__)

RERANK_CANDIDATE_COUNT = 8
MIN_RERANK_PROBABILITY = 0.005
MIN_WINDOW_CONFIDENCE = 0.5  # off-task text yields low-confidence edits and acts


class Capability(Flag):
    """A property of a tracker or of its input, on which a post-processor depends."""

    SURFACE_VALUES = auto()  # its values are copied from text, and not yet normalized
    DOMAIN_PREDICTION = auto()  # it predicts the active domain, then that domain's slots
    INDEPENDENT_SLOTS = auto()  # it predicts each slot separately, so one can be dropped
    REDECODING = auto()  # it supplies a `Redecoder`
    WINDOWED_INPUT = auto()  # the prediction is for one window of a long utterance


class Redecoder(Protocol):
    """A source of further decodings of one turn, whose values are already post-processed."""

    def decode_alternatives(self, count: int) -> NBestList:
        """Return up to `count` alternatives to the greedy decoding."""

    def decode_copy_only(self) -> TurnPrediction:
        """Decode with each value constrained to the token bigrams of the input and schema."""


@dataclass(frozen=True, slots=True)
class PostprocessingInput:
    """What a post-processor may read, besides the prediction."""

    kb: KnowledgeBase
    context: DialogueContext
    today: date
    redecoder: Redecoder | None = None

    @property
    def source_texts(self) -> tuple[str, ...]:
        """The texts that a value may be copied from, in order of preference."""
        context = self.context
        return context.user_utterance, context.system_response, *context.state.values()

    def get_slot(self, edit: Edit) -> Slot:
        """Return the schema's definition of the slot of `edit`."""
        return self.kb.schema.domains[edit.domain].slots[edit.slot]


class Postprocessor(NamedTuple):
    """A step that applies to the trackers with `required_capability`."""

    function: Callable[[TurnPrediction, PostprocessingInput], TurnPrediction]
    required_capability: Capability

    @property
    def name(self) -> str:
        """The name that traces and `--json` report: that of `function`."""
        return self.function.__name__


def apply_postprocessors(
    postprocessors: Sequence[Postprocessor],
    capabilities: Capability,
    prediction: TurnPrediction,
    step_input: PostprocessingInput,
) -> TurnPrediction:
    """Run the `postprocessors` that `capabilities` admits on `prediction` and `step_input`."""
    for postprocessor in postprocessors:
        # Every step concerns edits, and many turns have none.
        if prediction.edits and postprocessor.required_capability in capabilities:
            processed = postprocessor.function(prediction, step_input)
            if processed != prediction:
                logger.debug("%s: %s -> %s", postprocessor.name, prediction.edits, processed.edits)
                prediction = prediction.record_change(postprocessor.name, processed)
    return prediction


def drop_no_op_edits(edits: Iterable[Edit]) -> tuple[Edit, ...]:
    """Return `edits` without those whose value is empty or already in the state."""
    return tuple(edit for edit in edits if edit.new not in ("", edit.old))


def is_grounded(prediction: TurnPrediction, step_input: PostprocessingInput) -> bool:
    """Return whether each value of `prediction` fits its type, a table or `step_input`'s text."""
    for edit in drop_no_op_edits(prediction.edits):
        literals = edit.new_value.literals if edit.new_value else ()
        if not all(_is_literal_grounded(literal, edit, step_input) for literal in literals):
            return False
    return True


def reassign_entity_domain(
    prediction: TurnPrediction, step_input: PostprocessingInput
) -> TurnPrediction:
    """Move a predicted entity name, with its booking slots, to the one domain that has it.

    A bare name does not tell the model which table holds it.
    """
    source = step_input.kb.schema.domains.get(prediction.domain or "")
    if source is None or len(step_input.kb.tables) <= 1:
        return prediction
    target = _find_entity_domain(prediction.edits, source, step_input.kb)
    if target is None or target.name == source.name:
        return prediction
    edits = {}
    for edit in prediction.edits:
        if edit.domain != source.name:
            edits[edit.key] = edit
            continue
        target_slot = target.slots.get(edit.slot)
        if edit.slot == source.key:
            key = (target.name, target.key)
        elif target_slot and target_slot.role == "book":
            key = (target.name, edit.slot)
        else:
            continue
        edits[key] = Edit(*key, step_input.context.state.get(key), edit.new, edit.confidence)
    acts = tuple(_restrict_requested_slots(act, target) for act in prediction.acts)
    return replace(prediction, domain=target.name, edits=tuple(edits.values()), acts=acts)


def restore_source_spelling(
    prediction: TurnPrediction, step_input: PostprocessingInput
) -> TurnPrediction:
    """Replace each literal with the span that it was copied from, as the model reads only ASCII."""

    def restore_literal(literal: str) -> str:
        return find_source_span(literal, *step_input.source_texts) or literal

    return _map_values(prediction, lambda _, value: value.map_literals(restore_literal))


def expand_temporal_span(
    prediction: TurnPrediction, step_input: PostprocessingInput
) -> TurnPrediction:
    """Extend a partly copied time or date to its whole span: "10:45" becomes "10:45 pm"."""

    def expand_literal(literal: str, edit: Edit) -> str:
        text = step_input.context.user_utterance
        if literal not in text.lower():
            text = step_input.context.system_response
        slot_type = step_input.get_slot(edit).value_type
        span = temporal_spans.expand_temporal_span(slot_type, literal, text, step_input.today)
        normalize = partial(step_input.kb.normalize_literal, *edit.key, today=step_input.today)
        # A span that means the same, as "on friday" does, is no change worth tracing.
        return literal if span == literal or normalize(span) == normalize(literal) else span

    def expand_value(edit: Edit, value: SlotValue) -> SlotValue:
        return value.map_literals(lambda literal: expand_literal(literal, edit))

    return _map_values(prediction, expand_value)


def normalize_values(prediction: TurnPrediction, step_input: PostprocessingInput) -> TurnPrediction:
    """Spell each value as its type or its table does: "7pm" becomes "19:00"."""
    return _map_values(
        prediction,
        lambda edit, value: step_input.kb.normalize_value(*edit.key, value, step_input.today),
    )


def drop_invalid_values(
    prediction: TurnPrediction, step_input: PostprocessingInput
) -> TurnPrediction:
    """Drop each edit whose value the schema rejects, so that its slot keeps its old value."""
    valid_edits = []
    for edit in prediction.edits:
        value = edit.new_value
        if value is None or not step_input.kb.get_validation_error(*edit.key, value):
            valid_edits.append(edit)
    return replace(prediction, edits=tuple(valid_edits))


def rerank_ungrounded(
    prediction: TurnPrediction, step_input: PostprocessingInput
) -> TurnPrediction:
    """Replace an ungrounded `prediction` with the most probable grounded alternative."""
    if step_input.redecoder is None or is_grounded(prediction, step_input):
        return prediction
    candidates = [
        (alternative, probability)
        for alternative, probability in step_input.redecoder.decode_alternatives(
            RERANK_CANDIDATE_COUNT
        )
        if probability >= MIN_RERANK_PROBABILITY and is_grounded(alternative, step_input)
    ]
    if not candidates:
        return prediction
    best, _ = max(candidates, key=itemgetter(1))
    return best


def decode_copy_only(prediction: TurnPrediction, step_input: PostprocessingInput) -> TurnPrediction:
    """Replace a `prediction` that is still ungrounded with the copy-only decoding, if grounded.

    One changed token cannot repair a copy that overruns, as "london" does into a station's name.
    """
    if step_input.redecoder is None or is_grounded(prediction, step_input):
        return prediction
    copied = step_input.redecoder.decode_copy_only()
    return copied if is_grounded(copied, step_input) else prediction


def discard_unlikely_window(
    prediction: TurnPrediction, step_input: PostprocessingInput
) -> TurnPrediction:
    """Drop the edits and acts of a window whose edits are more likely wrong than right."""
    confidences = [edit.confidence for edit in prediction.edits if edit.confidence is not None]
    if not confidences or fmean(confidences) >= MIN_WINDOW_CONFIDENCE:
        return prediction
    acts = (DialogueAct(Intent.OTHER),) if prediction.acts else ()
    return replace(prediction, edits=(), acts=acts, uncertain_edit=None)


POSTPROCESSORS = (
    Postprocessor(reassign_entity_domain, Capability.DOMAIN_PREDICTION),
    Postprocessor(restore_source_spelling, Capability.SURFACE_VALUES),
    Postprocessor(expand_temporal_span, Capability.SURFACE_VALUES),
    Postprocessor(normalize_values, Capability.SURFACE_VALUES),
    Postprocessor(drop_invalid_values, Capability.INDEPENDENT_SLOTS),
    Postprocessor(rerank_ungrounded, Capability.REDECODING),
    Postprocessor(decode_copy_only, Capability.REDECODING),
    Postprocessor(discard_unlikely_window, Capability.WINDOWED_INPUT),
)


def _map_values(
    prediction: TurnPrediction, transform: Callable[[Edit, SlotValue], SlotValue]
) -> TurnPrediction:
    """Return `prediction` with `transform` applied to the new value of each edit that has one."""
    edits = []
    for edit in prediction.edits:
        value = edit.new_value
        if value is None:
            edits.append(edit)
        else:
            edits.append(replace(edit, new=transform(edit, value).serialize()))
    return replace(prediction, edits=tuple(edits))


def _is_literal_grounded(literal: str, edit: Edit, step_input: PostprocessingInput) -> bool:
    slot = step_input.get_slot(edit)
    if slot.value_type.is_parsed:
        return slot.value_type.is_valid(literal)
    if find_source_span(literal, *step_input.source_texts):
        return True
    return step_input.kb.get_matcher(edit.domain, slot).has_exact_match(literal)


def _find_entity_domain(
    edits: Sequence[Edit], predicted_domain: Domain, kb: KnowledgeBase
) -> Domain | None:
    """Return the only domain of `kb` that has the entity that `edits` name, if there is one."""
    for edit in edits:
        if edit.key == (predicted_domain.name, predicted_domain.key) and edit.new_value:
            name = edit.new_value.single_literal
            domains = kb.find_entity_domains(name) if name else []
            return domains[0] if len(domains) == 1 else None
    return None


def _restrict_requested_slots(act: DialogueAct, domain: Domain) -> DialogueAct:
    requestable = {slot.name for slot in domain.requestable_slots}
    requested_slots = tuple(name for name in act.requested_slots if name in requestable)
    return replace(act, requested_slots=requested_slots)
