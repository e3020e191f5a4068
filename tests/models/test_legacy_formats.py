import json
import shutil

import msgspec
import pytest

from tests.support.fake_model import TODAY
from tests.support.toy_corpus import (
    SCHEMA,
    train_toy_model,
)
from tod_cli.core.architectures import import_model_class
from tod_cli.core.belief_state import State
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.inference.loading import open_model
from tod_cli.inference.model_directory import ModelDirectory
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.models.base import tokenize_words
from tod_cli.models.bert_pair import BertPair, Candidate

pytestmark = pytest.mark.torch


@pytest.mark.parametrize(
    ("arch", "config_key", "attribute_name"),
    [("trippy", "values", "value"), ("trade", "speakers", "speakers")],
)
def test_format_2_model_opens(toy_corpus, tmp_path, arch, config_key, attribute_name):
    model_directory = shutil.copytree(train_toy_model(toy_corpus, arch), tmp_path / "older")
    module = import_model_class(arch).from_directory(ModelDirectory.open(str(model_directory)))
    del module.config.architecture_config[config_key]
    setattr(module, attribute_name, None)
    module.config = msgspec.structs.replace(module.config, format=2)
    module.save(model_directory)
    loaded_model = open_model(str(model_directory))
    contexts = [DialogueContext(State(), None, "", "thai food in the north")]
    expected = module.build_tracker(loaded_model.kb).track_turns(contexts, TODAY)
    assert loaded_model.track_turns(contexts, TODAY) == expected


@pytest.mark.parametrize(
    ("format_version", "expected"),
    [(3, "restaurant food = dontcare"), (4, "any restaurant cuisine, don't care")],
)
def test_bert_pair_verbalizes_candidates_as_its_format_did(
    toy_corpus, tmp_path, format_version, expected
):
    directory = shutil.copytree(train_toy_model(toy_corpus, "bert-pair"), tmp_path / "model")
    stored_config = json.loads((directory / "model.json").read_text()) | {"format": format_version}
    if format_version == 3:
        del stored_config["shape"]["worded"]
    (directory / "model.json").write_text(json.dumps(stored_config))
    (tmp_path / "schema.toml").write_text(
        SCHEMA.replace("food = {", "food = {words = ['cuisine'],")
    )
    module = BertPair.from_directory(ModelDirectory.open(str(directory)))
    candidates = [Candidate("restaurant", "food", "dontcare")]
    features = module.featurizer.encode_pairs(
        DialogueContext(State(), None, "", "hi"), candidates, KnowledgeBase.open(tmp_path)
    )
    assert features.candidate_ids[0][:-1] == tokenize_words(module.tokenizer, expected.split())[0]
