"""Tests of the user actions and of their sampling."""

import pytest

from tod_cli.core.dialogue_act import Intent
from tod_cli.core.slot_value import DONT_CARE, OneOf
from tod_cli.core.system_act import SystemActType
from tod_cli.simulation.actions.answers import (
    accept_entity,
    answer_dontcare,
    answer_request,
    reject_checked_value,
)
from tod_cli.simulation.actions.constraints import inform_by_coreference, update_constraint
from tod_cli.simulation.actions.domain_switch import clear_domain
from tod_cli.simulation.user_simulator import ACTIONS_BY_SYSTEM_ACT, sample_next_utterance

CHEAP_ITALIAN = {"restaurant": {"food": "italian", "price": "cheap"}}


@pytest.mark.parametrize(("slot_name", "intent"), [("area", Intent.SEARCH), ("day", Intent.BOOK)])
def test_answer_request_informs_requested_slot(context_factory, slot_name, intent):
    utterance = answer_request(context_factory(requested_slot_names={slot_name}))
    assert {name for name, value in utterance.updates.items() if value} == {slot_name}
    assert utterance.act.intent == intent


def test_answer_dontcare_sets_requested_slot(context_factory):
    utterance = answer_dontcare(context_factory(requested_slot_names={"area"}))
    assert utterance.updates["area"] == DONT_CARE


def test_answer_dontcare_is_inapplicable_to_booking_slot(context_factory):
    assert answer_dontcare(context_factory(requested_slot_names={"day"})) is None


def test_reject_checked_value_edits_only_checked_slot(context_factory):
    for seed in range(10):
        context = context_factory(CHEAP_ITALIAN, seed=seed, checked_slot_name="price")
        assert reject_checked_value(context).updates.keys() - {"name"} == {"price"}


def test_accept_entity_selects_mentioned_entity(context_factory, kb):
    entity = kb.tables["restaurant"].rows[0]
    context = context_factory(focused_entity=entity, mentioned_entities=[entity])
    assert accept_entity(context).updates == {"name": OneOf((entity["name"].lower(),))}


def test_accept_entity_does_not_select_unmentioned_entity(context_factory, kb):
    context = context_factory(focused_entity=kb.tables["restaurant"].rows[0])
    assert accept_entity(context).updates == {}


def test_update_constraint_is_inapplicable_to_dontcare(context_factory):
    assert update_constraint(context_factory({"restaurant": {"food": "dontcare"}})) is None


def test_inform_by_coreference_is_inapplicable_with_one_domain(context_factory):
    assert inform_by_coreference(context_factory(CHEAP_ITALIAN)) is None


def test_clear_domain_deletes_every_slot(context_factory):
    assert clear_domain(context_factory(CHEAP_ITALIAN)).updates == {"food": None, "price": None}


def test_sample_next_utterance_uses_action_table(context_factory, monkeypatch):
    monkeypatch.setitem(ACTIONS_BY_SYSTEM_ACT, SystemActType.OFFER, {clear_domain: 1})
    context = context_factory(CHEAP_ITALIAN, system_act_type=SystemActType.OFFER)
    assert sample_next_utterance(context).act.intent == Intent.NO


def test_sample_next_utterance_leaves_domain_after_cancellation(context_factory):
    context = context_factory(CHEAP_ITALIAN, system_act_type=SystemActType.CANCELLED)
    assert sample_next_utterance(context) is None
