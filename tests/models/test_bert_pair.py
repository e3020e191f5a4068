import pytest

from tests.support.fake_model import TODAY
from tests.support.toy_corpus import SCHEMA, evaluate_model, load_toy_model, train_toy_model
from tod_cli.core.belief_state import State
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.kb.knowledge_base import KnowledgeBase

pytestmark = pytest.mark.torch


def test_predict_slots_scores_requests_and_new_schema_values(toy_corpus, tmp_path):
    scores = evaluate_model(
        toy_corpus / "explicit_values.json", train_toy_model(toy_corpus, "bert-pair")
    )
    assert scores["request_accuracy"] == 100
    (tmp_path / "schema.toml").write_text(SCHEMA.replace("'italian'", "'thai', 'italian'"))
    module = load_toy_model(toy_corpus, "bert-pair")
    kb = KnowledgeBase.open(tmp_path)
    thai_token_id = module.tokenizer.token_to_id("thai")
    module.embedding.data[thai_token_id] = module.embedding[module.tokenizer.token_to_id("italian")]
    context = DialogueContext(State(), None, "", "thai food")
    [prediction] = module.build_tracker(kb).track_turns([context], TODAY)
    assert [(edit.slot, edit.new) for edit in prediction.edits] == [("food", "thai")]
