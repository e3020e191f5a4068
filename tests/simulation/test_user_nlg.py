"""Tests of the user simulator's surface realization and noise."""

import random

import pytest

from tests.support.fake_model import TODAY
from tod_cli.core.slot_value import OneOf
from tod_cli.simulation.noise import inject_typo
from tod_cli.simulation.user_nlg import UserNlg


@pytest.fixture
def nlg(kb):
    return UserNlg(kb, random.Random(0), TODAY)


@pytest.mark.parametrize(
    ("slot_name", "literal"),
    [("time", "19:30"), ("day", "monday"), ("people", "4"), ("area", "centre")],
)
def test_sample_value_form_normalizes_to_literal(kb, nlg, slot_name, literal):
    domain = kb.schema.domains["restaurant"]
    forms = {nlg.sample_value_form(domain, domain.slots[slot_name], literal) for _ in range(20)}
    normalized = {kb.normalize_literal(domain.name, slot_name, form, TODAY) for form in forms}
    assert len(forms) > 1
    assert normalized == {literal}


def test_realize_value_joins_alternatives(kb, nlg):
    domain = kb.schema.domains["restaurant"]
    text = nlg.realize_value(domain, domain.slots["area"], OneOf(("north", "south")))
    assert text == "north or south"


def test_inject_typo_skips_protected_and_parsed_words():
    rng = random.Random(0)
    texts = {inject_typo("zorblat tomorrow restaurant", "zorblat", rng) for _ in range(20)}
    assert len(texts) > 1
    assert all(text.startswith("zorblat tomorrow ") for text in texts)
