"""The records that `tod chat --json` and `tod replay --json` print."""

from typing import Any

from tod_cli.core.belief_state import Edit
from tod_cli.core.dialogue_act import DialogueAct
from tod_cli.dialogue.chat import Chat
from tod_cli.dialogue.explanation import explain_turn, serialize_explanation, serialize_trace
from tod_cli.dialogue.nlg.response_plan import BookingOutcome
from tod_cli.dialogue.pipeline import TurnResult
from tod_cli.dialogue.slash_commands import COMMANDS, CommandResult, InputResult
from tod_cli.kb.table import RowIndices

type JsonRecord = dict[str, Any]


def serialize_input_result(chat: Chat, result: InputResult, *, explain: bool = False) -> JsonRecord:
    """Return the JSON record of `result`, the outcome of the last line typed into `chat`.

    With `explain`, a turn's record includes its explanation.
    """
    record: JsonRecord = {}
    if result.turn_result:
        record = {"dialogue": chat.id, "turn": len(chat.turns) - 1}
        record |= serialize_turn_result(result.turn_result)
        if explain:
            record["explain"] = serialize_explanation(explain_turn(chat.model, result.turn_result))
    elif result.command_result:
        record = {"command": result.command}
        record |= _serialize_command_result(chat, result.command_result)
    if result.error:
        record["error"] = result.error
    if not result.turn_result:
        record["state"] = chat.dialogue_state.belief_state.nested()
    return record


def serialize_turn_result(result: TurnResult) -> JsonRecord:
    """Return the fields of `result` that chat and replay records share."""
    prediction = result.prediction
    entity = result.entity
    booking_outcome = result.response_plan.booking_outcome
    frame_fields: JsonRecord = {}
    if prediction.frame:
        frame_fields = {"intent": prediction.frame.intent, "tags": prediction.frame.tags}
    return {
        "user": result.user_utterance,
        "lev": result.lev,
        **serialize_trace(result),
        "edits": [_serialize_edit(edit) for edit in result.edits],
        "state": result.state.nested(),
        "domain": result.dialogue_state.active_domain,
        "act": prediction.act and _serialize_act(prediction.act),
        "acts": [_serialize_act(act) for act in prediction.acts],
        **frame_fields,
        "matches": _count_matches(result.matches),
        "entity": entity and {column: cell or None for column, cell in entity.items()},
        "booking": booking_outcome and _serialize_booking_outcome(booking_outcome),
        "template": result.template,
        "decoded": result.is_decoded,
        "reply": result.reply,
        "ms": round(result.latency_ms, 1),
    }


def _serialize_command_result(chat: Chat, result: CommandResult) -> JsonRecord:
    """Return the fields of `result` that are not empty."""
    record: JsonRecord = {}
    if result.message:
        record["message"] = result.message
    if result.reply:
        record["reply"] = result.reply
    if result.edits:
        record["edits"] = [_serialize_edit(edit) for edit in result.edits]
    if result.view == "kb":
        record["matches"] = _count_matches(chat.find_matches())
    if result.view == "help":
        record["commands"] = {name: command.description for name, command in COMMANDS.items()}
    return record


def _count_matches(matches: dict[str, RowIndices]) -> dict[str, int]:
    return {domain_name: len(row_indices) for domain_name, row_indices in matches.items()}


def _serialize_act(act: DialogueAct) -> JsonRecord:
    return {"intent": act.intent, "row": act.ordinal, "columns": act.requested_slots}


def _serialize_edit(edit: Edit) -> JsonRecord:
    record: JsonRecord = {
        "op": edit.op,
        "domain": edit.domain,
        "slot": edit.slot,
        "old": edit.old,
        "new": edit.new,
        "confidence": None if edit.confidence is None else round(edit.confidence, 4),
    }
    if edit.source:
        source_domain, source_slot = edit.source
        record["source"] = {"domain": source_domain, "slot": source_slot}
    return record


def _serialize_booking_outcome(outcome: BookingOutcome) -> JsonRecord:
    if outcome.after:
        return {"status": outcome.status, "reference": outcome.after.reference}
    return {"status": outcome.status, "reason": outcome.reason}
