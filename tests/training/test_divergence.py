import itertools

import pytest
import torch

from tests.support.toy_corpus import (
    build_training_config,
    evaluate_model,
    train_to_directory,
)
from tod_cli.core.errors import TodError
from tod_cli.models.slot_gated import SlotGated

pytestmark = pytest.mark.torch


def test_train_model_saves_the_last_finite_checkpoint(toy_corpus, tmp_path, monkeypatch):
    forward = SlotGated.forward
    step_counter = itertools.count()

    def forward_with_nan(module, batch):
        factor = torch.nan if next(step_counter) > 100 else 1
        return {name: factor * loss for name, loss in forward(module, batch).items()}

    monkeypatch.setattr(SlotGated, "forward", forward_with_nan)
    with pytest.raises(TodError, match=r"no longer finite.*is the model of step"):
        train_to_directory(build_training_config(toy_corpus, "slot-gated"), tmp_path / "model")
    assert evaluate_model(toy_corpus / "explicit_values.json", tmp_path / "model")["jga"] > 50
