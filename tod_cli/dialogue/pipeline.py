"""One turn, from the user's utterance to the response: tracker, policy, NLG. It reads no label."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from tod_cli.core.belief_state import Edit, State
from tod_cli.core.dialogue_act import TurnPrediction
from tod_cli.core.lev import format_lev
from tod_cli.core.tracker_io import DialogueContext, History
from tod_cli.dialogue.dialogue_manager import PolicyResult, run_policy
from tod_cli.dialogue.dialogue_state import DialogueState, apply_prediction
from tod_cli.dialogue.entity_matches import find_available_matches
from tod_cli.dialogue.nlg.faithfulness import filter_unsupported_sentences
from tod_cli.dialogue.nlg.planning import build_response_plan
from tod_cli.dialogue.nlg.response_plan import ResponsePlan
from tod_cli.dialogue.nlg.templates import (
    get_default_templates,
    get_schema_template,
    render_response,
    restore_case,
)
from tod_cli.dialogue.policy.booking_context import BookingContext, extract_references
from tod_cli.dialogue.policy.entity_mentions import add_entity_name_to_answer
from tod_cli.dialogue.policy.system_acts import SystemAct
from tod_cli.dialogue.stated_date import DROP_DATE_EDITS, extract_stated_date
from tod_cli.inference.protocols import ConversationModel, ResponseDecoderInput, StateTracker
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.table import RowIndices
from tod_cli.kb.table_io import Row

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class TurnInput:
    """A user utterance, and the conversation before it."""

    booking_context: BookingContext
    dialogue_state: DialogueState
    user_utterance: str
    edits: Sequence[Edit] | None = None  # a person's, which replace the predicted edits
    history: History = ()

    @property
    def context(self) -> DialogueContext:
        """The tracker's input."""
        return DialogueContext(
            self.dialogue_state.belief_state,
            self.dialogue_state.active_domain,
            self.dialogue_state.system_response,
            self.user_utterance,
            self.history,
            self.dialogue_state.is_corrected,
        )


@dataclass(frozen=True, slots=True)
class TrackingResult:
    """A turn's prediction, and the dialogue state after it."""

    prediction: TurnPrediction
    dialogue_state: DialogueState


@dataclass(frozen=True, slots=True)
class TurnResult(TrackingResult):
    """The output of each stage of one turn."""

    user_utterance: str
    lev: str
    system_acts: tuple[SystemAct, ...]
    policy_rules: tuple[str, ...]  # the names of the rules and steps that fired, in order
    response_plan: ResponsePlan
    template: str
    is_decoded: bool  # False if a default or a schema template replaced the decoder's
    matches: dict[str, RowIndices]
    latency_ms: float  # in a batch, the mean per turn

    @property
    def reply(self) -> str:
        """The system response."""
        return self.dialogue_state.system_response

    @property
    def state(self) -> State:
        """The belief state after the turn."""
        return self.dialogue_state.belief_state

    @property
    def edits(self) -> tuple[Edit, ...]:
        """The edits that the turn applied."""
        return self.prediction.edits

    @property
    def entity(self) -> Row | None:
        """A copy of the row that the response is about."""
        return self.response_plan.entity and dict(self.response_plan.entity)

    @property
    def reference(self) -> str | None:
        """The reference of the booking that the turn made, changed or cancelled."""
        outcome = self.response_plan.booking_outcome
        return outcome.after.reference if outcome and outcome.after else None


@dataclass(frozen=True, slots=True)
class _PlannedTurn:
    """A turn after the policy, before the response decoder."""

    turn_input: TurnInput
    prediction: TurnPrediction
    policy_result: PolicyResult
    response_plan: ResponsePlan
    default_templates: list[str]


def run_turns(model: ConversationModel, turn_inputs: Sequence[TurnInput]) -> list[TurnResult]:
    """Run each of `turn_inputs` through `model` as one batch. They must have the same date."""
    start_time = time.perf_counter()
    kb = model.kb
    today = turn_inputs[0].booking_context.today
    kb.set_today(today)
    contexts = [turn_input.context for turn_input in turn_inputs]
    predictions, encodings = model.predict_turns(contexts, today)
    planned_turns = [
        _plan_turn(kb, turn_input, prediction)
        for turn_input, prediction in zip(turn_inputs, predictions, strict=True)
    ]
    decoder_inputs = [_build_decoder_input(turn) for turn in planned_turns]
    decoder_outputs = model.generate_templates(encodings, decoder_inputs)
    return [
        _complete_turn(kb, turn, decoder_output, start_time, len(turn_inputs))
        for turn, decoder_output in zip(planned_turns, decoder_outputs, strict=True)
    ]


def track_turns(model: StateTracker, turn_inputs: Sequence[TurnInput]) -> list[TrackingResult]:
    """Compute the belief states that `run_turns` would for `turn_inputs`, with no response."""
    today = turn_inputs[0].booking_context.today
    model.kb.set_today(today)
    contexts = [turn_input.context for turn_input in turn_inputs]
    raw_predictions = model.track_turns(contexts, today)
    results = []
    for turn_input, raw_prediction in zip(turn_inputs, raw_predictions, strict=True):
        _, prediction = extract_stated_date(model.kb, turn_input.context, raw_prediction, today)
        dialogue_state = apply_prediction(turn_input.dialogue_state, prediction)
        results.append(TrackingResult(prediction, dialogue_state))
    return results


def _plan_turn(
    kb: KnowledgeBase, turn_input: TurnInput, prediction: TurnPrediction
) -> _PlannedTurn:
    """Run the policy on `prediction`, with the steps that read the utterance of `turn_input`."""
    booking_context = turn_input.booking_context
    today = booking_context.today
    utterance = turn_input.user_utterance
    rule_names = []
    if turn_input.edits is not None:
        prediction = prediction.with_edits(turn_input.edits)
    date_mention, filtered = extract_stated_date(kb, turn_input.context, prediction, today)
    if turn_input.edits is None and filtered.edits != prediction.edits:
        prediction = filtered
        rule_names.append(DROP_DATE_EDITS)
    referenced_booking = booking_context.find_referenced_booking(utterance)
    unknown_reference = None if referenced_booking else _find_reference(kb, utterance)
    result = run_policy(
        kb,
        booking_context,
        turn_input.dialogue_state,
        prediction,
        referenced_booking,
        date_mention,
        unknown_reference,
    )
    rule_names += result.rule_names
    system_acts = tuple(add_entity_name_to_answer(kb, act, utterance) for act in result.system_acts)
    if system_acts != result.system_acts:
        rule_names.append(add_entity_name_to_answer.__name__)
    logger.debug("policy rules: %s", ", ".join(rule_names))
    result = PolicyResult(system_acts, result.dialogue_state, tuple(rule_names))
    plan = build_response_plan(kb, system_acts, today)
    return _PlannedTurn(turn_input, prediction, result, plan, get_default_templates(plan))


def _find_reference(kb: KnowledgeBase, utterance: str) -> str | None:
    """Return the first booking reference in `utterance`. A value in `kb` is not one."""
    for reference in extract_references(utterance):
        if not kb.has_value(reference.lower()):
            return reference.upper()
    return None


def _build_decoder_input(turn: _PlannedTurn) -> ResponseDecoderInput:
    plan = turn.response_plan
    return ResponseDecoderInput(
        plan.kb_state, plan.system_act_tokens, plan.values, turn.default_templates
    )


def _complete_turn(
    kb: KnowledgeBase, turn: _PlannedTurn, decoder_output: str, start_time: float, batch_size: int
) -> TurnResult:
    """Render `turn` with the schema's template, else `decoder_output`, else a default template."""
    plan = turn.response_plan
    turn_input = turn.turn_input
    decoded_template = filter_unsupported_sentences(decoder_output, plan)
    if decoded_template is None:
        logger.debug("rejected the decoded %s template %r", plan.act_type, decoder_output)
    schema_template = get_schema_template(plan, kb.schema)
    template = schema_template or restore_case(decoded_template or turn.default_templates[0])
    dialogue_state = replace(
        turn.policy_result.dialogue_state,
        system_response=render_response(template, plan),
        is_corrected=turn_input.dialogue_state.is_corrected or turn_input.edits is not None,
    )
    return TurnResult(
        prediction=turn.prediction,
        dialogue_state=dialogue_state,
        user_utterance=turn_input.user_utterance,
        lev=format_lev(turn.prediction.edits, kb.schema.get_slot_names()),
        system_acts=turn.policy_result.system_acts,
        policy_rules=turn.policy_result.rule_names,
        response_plan=plan,
        template=template,
        is_decoded=decoded_template is not None and schema_template is None,
        matches=find_available_matches(kb, turn_input.booking_context, dialogue_state),
        latency_ms=1000 * (time.perf_counter() - start_time) / batch_size,
    )
