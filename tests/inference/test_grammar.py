"""Constrained decoding: any choice of allowed tokens parses."""

from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.fake_model import TODAY
from tests.support.tiny_backbones import save_backbone
from tod_cli.core.belief_state import Edit, State
from tod_cli.core.dialogue_act import DialogueAct, Intent, TurnPrediction
from tod_cli.core.templates import find_placeholders
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.inference.mintl.decoding import DecodingStep
from tod_cli.inference.mintl.grammar import build_lev_grammar, build_response_grammar
from tod_cli.inference.mintl.predictor import MinTLPredictor
from tod_cli.inference.mintl.serialization import SequenceSerializer
from tod_cli.inference.mintl.tokenizer import MinTLTokenizer, SpecialToken
from tod_cli.models.mintl.backbone import load_backbone
from tod_cli.models.mintl.torch_backend import TorchBackend

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def untrained_backbone(tmp_path_factory):
    return load_backbone(str(save_backbone(tmp_path_factory.mktemp("t5"))), [])


@pytest.fixture(scope="module")
def serializer(untrained_backbone, kb):
    _, tokenizer = untrained_backbone
    return SequenceSerializer(MinTLTokenizer(tokenizer), kb)


def run_grammar(grammar, choose_token):
    try:
        allowed_ids = next(grammar)
        while True:
            allowed_ids = grammar.send(DecodingStep(choose_token(allowed_ids), 1.0))
    except StopIteration as stop:
        return stop.value


def choose_random_token(rng, allowed_ids):
    special_ids = [token_id for token_id in allowed_ids if token_id < len(SpecialToken)]
    return rng.choice(special_ids if special_ids and rng.random() < 0.4 else allowed_ids)


@given(st.randoms(use_true_random=True))
def test_build_lev_grammar_yields_only_schema_names(serializer, kb, rng):
    grammar = build_lev_grammar(serializer, [SpecialToken.END], with_act=True)
    lev = run_grammar(grammar, partial(choose_random_token, rng))
    assert set(lev.values) <= set(kb.schema.get_state_keys())
    assert all(name in kb.schema.domains[lev.domain].slots for name in lev.act.requested_slots)


@given(st.randoms(use_true_random=True))
def test_build_response_grammar_yields_distinct_known_placeholders(serializer, rng):
    grammar = build_response_grammar(serializer, (20, 21), ["name", "name length"])
    placeholders = find_placeholders(run_grammar(grammar, partial(choose_random_token, rng)))
    assert set(placeholders) <= {"name", "name length"}
    assert len(placeholders) == len(set(placeholders))


def test_build_lev_grammar_parses_training_target(serializer):
    edits = (
        Edit("restaurant", "name", None, "null food time"),
        Edit("restaurant", "price", None, "cheap|moderate"),
        Edit("restaurant", "area", "north", None),
        Edit("hotel", "stars", None, "dontcare"),
    )
    act = DialogueAct(Intent.BOOK, -1, ("food", "phone"))
    target_ids = serializer.encode_target(TurnPrediction("restaurant", edits, (act,)))
    remaining_ids = iter(target_ids)

    def choose_target_token(allowed_ids):
        token_id = next(remaining_ids)
        assert token_id in allowed_ids
        return token_id

    lev = run_grammar(build_lev_grammar(serializer, target_ids, with_act=True), choose_target_token)
    values = {key: value for key, (value, _) in lev.values.items()}
    assert values == {edit.key: edit.new_value for edit in edits}
    assert lev.act == act


@given(st.text() | st.sampled_from(["</s>", "<DOMAIN> <END>", "<extra_id_0>", "<UNKNOWN>", "▁["]))
def test_tokenizer_encode_yields_no_special_token(serializer, text):
    assert all(token_id >= len(SpecialToken) for token_id in serializer.tokenizer.encode(text))


@settings(max_examples=25)
@given(st.text(max_size=40))
def test_predict_turns_yields_valid_state_with_random_weights(
    untrained_backbone, serializer, kb, text
):
    network, _ = untrained_backbone
    predictor = MinTLPredictor(TorchBackend(network), serializer, ())
    [prediction], _ = predictor.predict_turns([DialogueContext(State(), None, "", text)], TODAY)
    assert set(State().apply(prediction.edits)) <= set(kb.schema.get_state_keys())
    assert prediction.act.intent in Intent
