"""The policy's system acts and rule names, and the fold over a turn's user acts."""

import inspect

import pytest

from tests.support.fake_model import TODAY, ScriptedModel
from tod_cli.core.dialogue_act import DialogueAct, Intent, TurnPrediction
from tod_cli.dialogue.dialogue_manager import run_policy
from tod_cli.dialogue.dialogue_state import DialogueState
from tod_cli.dialogue.nlg import reasons as reason_wording
from tod_cli.dialogue.nlg.planning import build_response_plan
from tod_cli.dialogue.pipeline import TurnInput, run_turns
from tod_cli.dialogue.policy import reasons
from tod_cli.dialogue.policy import system_acts as acts
from tod_cli.dialogue.policy.booking_context import BookingContext
from tod_cli.dialogue.policy.rule_io import BookingWrite, PolicyInput
from tod_cli.dialogue.policy.rules import apply_rules
from tod_cli.kb import failures
from tod_cli.kb.booking_store import BookingStore

BOOK_RESTAURANT = "restaurant book 'name=the tin ladle' day=friday time=19:00 people=4"


class Conversation:
    """Runs scripted turns through the pipeline, or predictions through the policy alone."""

    def __init__(self, kb):
        self.kb = kb
        self.booking_store = BookingStore.open_in_memory()
        self.booking_context = BookingContext(self.booking_store, "conversation", TODAY)
        self.dialogue_state = DialogueState()

    def send_lines(self, *lines):
        for line in lines:
            turn_input = TurnInput(self.booking_context, self.dialogue_state, line)
            [result] = run_turns(ScriptedModel(self.kb), [turn_input])
            self.dialogue_state = result.dialogue_state
        return result

    def send_acts(self, domain, user_acts, updates=None):
        edits = self.dialogue_state.belief_state.compute_edits_for_updates(updates or {})
        prediction = TurnPrediction(domain, edits, tuple(user_acts))
        result = run_policy(self.kb, self.booking_context, self.dialogue_state, prediction)
        self.dialogue_state = result.dialogue_state
        return result


@pytest.fixture
def conversation(kb):
    return Conversation(kb)


def get_act_classes(result):
    return [type(act) for act in result.system_acts]


def test_run_policy_confirms_then_searches_another_domain(conversation, kb):
    conversation.send_lines(BOOK_RESTAURANT)
    user_acts = [DialogueAct(Intent.YES, domain="restaurant"), DialogueAct(Intent.SEARCH)]
    result = conversation.send_acts("hotel", user_acts, {("hotel", "stars"): "4"})
    [booking] = conversation.booking_store.list_bookings()
    assert get_act_classes(result) == [acts.ReportBooked, acts.Describe]
    assert result.rule_names == ("confirm_pending_booking", "write_booking", "search_entities")
    assert result.dialogue_state.active_domain == "hotel"
    assert result.dialogue_state.previous_act_type == "describe"
    plan = build_response_plan(kb, result.system_acts, TODAY)
    assert plan.booking_outcome.after == booking
    assert plan.suffix == "Marsh Hotel is a hotel with 4 stars and parking."


def test_run_policy_answers_then_books_same_entity(conversation):
    user_acts = [DialogueAct(Intent.ASK, requested_slots=("phone",)), DialogueAct(Intent.BOOK)]
    result = conversation.send_acts("restaurant", user_acts, {("restaurant", "food"): "italian"})
    answer, request = result.system_acts
    assert request.entity == answer.entity
    assert [slot.name for slot in request.slots] == ["day", "time", "people"]


def test_run_policy_later_act_cannot_confirm_unseen_request(conversation):
    conversation.send_lines(BOOK_RESTAURANT.replace("book", "search"))
    result = conversation.send_acts("restaurant", map(DialogueAct, [Intent.BOOK, Intent.YES]))
    assert isinstance(result.main_act, acts.ConfirmBooking)
    assert conversation.booking_store.list_bookings() == []


def test_run_policy_warns_if_no_act_confirms(conversation):
    conversation.send_lines(BOOK_RESTAURANT)
    question = DialogueAct(Intent.ASK, requested_slots=("phone",), domain="restaurant")
    result = conversation.send_acts("hotel", [question, DialogueAct(Intent.SEARCH)])
    assert result.system_acts[-1] == acts.InformUnconfirmed("restaurant", "book")


def test_run_policy_turns_refused_write_into_act(conversation, monkeypatch):
    def refuse_booking(*arguments):
        raise failures.BookingRefusedError("we are at lunch")

    monkeypatch.setattr(conversation.booking_store, "book", refuse_booking)
    result = conversation.send_lines(BOOK_RESTAURANT, "yes")
    assert get_act_classes(result) == [acts.RefuseBooking]
    assert result.system_acts[0].reason == failures.BackendMessage("we are at lunch")
    assert result.dialogue_state.pending_booking.operation == "book"


def test_apply_rules_has_no_side_effect(conversation, kb):
    dialogue_state = conversation.send_lines(BOOK_RESTAURANT).dialogue_state
    policy_input = PolicyInput(
        kb, conversation.booking_context, dialogue_state, DialogueAct(Intent.YES)
    )
    _, output = apply_rules(policy_input)
    assert isinstance(output.action, BookingWrite)
    assert conversation.booking_store.list_bookings() == []
    assert apply_rules(policy_input)[1] == output


def test_run_turns_list_act_carries_entities(conversation):
    [list_entities] = conversation.send_lines("hotel list").system_acts
    assert [entity["name"] for entity in list_entities.entities] == ["Marsh Hotel", "Pier Lodge"]


@pytest.mark.parametrize(
    ("lines", "expected_rules"),
    [
        (["hello"], ("answer_small_talk",)),
        (["restaurant search name='pasta loft'", "ask ?phone"], ("answer_question",)),
        (
            ["restaurant search name='pasta loft'", "ask ?phone forno nove"],
            ("answer_question", "add_entity_name_to_answer"),
        ),
        (["taxi book destination=friday"], ("drop_date_edits", "make_booking")),
        (
            [BOOK_RESTAURANT, "yes ?phone"],
            ("confirm_pending_booking", "write_booking", "answer_with_confirmation"),
        ),
        ([BOOK_RESTAURANT, "thanks"], ("answer_small_talk", "warn_unconfirmed_booking")),
    ],
)
def test_run_turns_reports_policy_rules(conversation, lines, expected_rules):
    assert conversation.send_lines(*lines).policy_rules == expected_rules


def test_run_turns_reports_reference_override(conversation):
    reference = conversation.send_lines(BOOK_RESTAURANT, "yes").reference
    result = conversation.send_lines(f"hotel search {reference}")
    assert result.policy_rules == ("switch_to_referenced_domain", "recall_referenced_booking")


def test_format_reason_covers_every_reason_class():
    members = [*vars(failures).values(), *vars(reasons).values()]
    classes = filter(inspect.isclass, members)
    reason_classes = {cls for cls in classes if failures.FailureReason in cls.__bases__}
    classes_with_templates = {*reason_wording._TEMPLATES, *reason_wording._FORMATTERS}
    assert reason_classes - classes_with_templates == {
        reasons.NameExcluded
    }  # see `format_act_reason`
