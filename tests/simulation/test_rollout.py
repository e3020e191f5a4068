"""Tests of the generated dialogues and training examples."""

import itertools
import random

from tests.support.fake_model import TODAY
from tod_cli.core.dialogue_act import Intent
from tod_cli.core.slot_value import OneOf
from tod_cli.inference.mintl.serialization import ENTITY_MEMORY_TURNS
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.simulation import rollout
from tod_cli.simulation.rollout import generate_dialogues, generate_examples
from tod_cli.simulation.synthetic_domains import generate_synthetic_domain


def list_dialogues(kb, count, seed=0, *, is_seen_schema=True):
    generator = generate_dialogues(kb, seed, TODAY, is_seen_schema)
    return [dialogue for dialogue, _ in itertools.islice(generator, count)]


def list_user_turns(dialogues):
    turns = itertools.chain.from_iterable(dialogue.turns for dialogue in dialogues)
    return [(turn.user, turn.act, turn.state) for turn in turns]


def list_edits(examples):
    return [edit for example in examples for edit in example.target.edits]


def test_generate_examples_covers_every_intent_and_operation(kb, data_directory):
    examples = generate_examples(kb, 2000, 0, TODAY)
    assert {example.target.act.intent for example in examples} == set(Intent)
    assert {edit.op for edit in list_edits(examples)} == {"INS", "SUB", "DEL"}
    assert not any("<" in example.context.user_utterance for example in examples)
    assert not any("{}" in example.context.system_response for example in examples)
    assert not data_directory.exists()


def test_generate_examples_supports_schema_without_tables():
    kb = KnowledgeBase.from_rows("[domains.salon.slots]\ncity = {}\nstyle = {}", {})
    edits = list_edits(generate_examples(kb, 200, 0, TODAY))
    assert {edit.slot for edit in edits} == {"city", "style"}


def test_generate_examples_keeps_separator_in_entity_name():
    schema = '[domains.shop]\ntable = "shop.csv"\n[domains.shop.slots]\nname = { type = "name" }'
    kb = KnowledgeBase.from_rows(schema, {"shop": [{"name": "Salt | Vinegar"}]})
    edits = list_edits(generate_examples(kb, 150, 0, TODAY))
    values = {edit.new_value for edit in edits if "vinegar" in (edit.new or "")}
    assert values == {OneOf(("salt | vinegar",))}


def test_generate_dialogues_is_determined_by_seed(kb):
    dialogues = list_dialogues(kb, 20, seed=1)
    assert list_dialogues(kb, 20, seed=1) == dialogues
    assert list_dialogues(kb, 20, seed=2) != dialogues


def test_generate_dialogues_is_independent_of_response_text(kb, monkeypatch):
    expected_turns = list_user_turns(list_dialogues(kb, 30))
    monkeypatch.setattr(rollout, "render_response", lambda template, plan: "redacted")
    assert list_user_turns(list_dialogues(kb, 30)) == expected_turns


def test_generate_dialogues_selects_only_entities_in_recent_responses():
    selection_count = 0
    for seed in range(12):
        kb = generate_synthetic_domain(random.Random(seed), TODAY)
        for dialogue in list_dialogues(kb, 8, is_seen_schema=False):
            for literal, recent_text in iterate_accepted_entities(kb, dialogue.turns):
                assert literal in recent_text
                selection_count += 1
    assert selection_count > 5


def iterate_accepted_entities(kb, turns):
    """Yield each identifying literal that a "yes" sets, with the responses that precede it."""
    for index, turn in enumerate(turns[1:], start=1):
        if turn.act.intent != Intent.YES:
            continue
        recent_turns = turns[:index][-ENTITY_MEMORY_TURNS - 1 :]
        recent_text = " ".join(recent_turn.system for recent_turn in recent_turns).lower()
        for edit in turns[index - 1].state.compute_edits(turn.state):
            domain = kb.schema.domains[edit.domain]
            if domain.slots[edit.slot] in domain.identifying_slots:
                yield edit.new_value.single_literal, recent_text
