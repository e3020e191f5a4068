import json

import pytest

from tests.support.tiny_backbones import build_tiny_bart, save_backbone
from tests.support.toy_corpus import (
    build_training_config,
    evaluate_model,
    train_to_directory,
)

pytestmark = pytest.mark.torch


def test_bart_with_a_shared_decoder_runs_as_int8_graphs(toy_corpus, tmp_path):
    backbone_path = str(save_backbone(tmp_path / "bart", build_tiny_bart))
    overrides = {
        "backbone": backbone_path,
        "variant": "shared-decoder",
        "epochs": 60,
        "learning_rate": 4e-3,
    }
    model_directory = train_to_directory(
        build_training_config(toy_corpus, "mintl", **overrides), tmp_path / "model"
    )
    assert evaluate_model(toy_corpus / "explicit_values.json", model_directory)["jga"] >= 90
    assert sorted(path.stem for path in model_directory.glob("*.onnx")) == ["encoder", "lev"]
    assert json.loads((model_directory / "model.json").read_text())["shape"]["family"] == "bart"
