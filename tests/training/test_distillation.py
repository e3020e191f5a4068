import time
from collections import Counter

import pytest

from tests.support.toy_corpus import (
    build_training_config,
    evaluate_model,
    train_to_directory,
    train_toy_model,
)
from tod_cli.core.errors import TodError
from tod_cli.models.bert_pair import BertPair
from tod_cli.training.train import train_model
from tod_cli.training.trainer import TrainerCallbacks

pytestmark = pytest.mark.torch


def test_train_model_distills_smaller_student(toy_corpus, tmp_path):
    teacher = train_toy_model(toy_corpus, "bert-pair")
    config = build_training_config(
        toy_corpus, "bert-pair", teacher=str(teacher), student_layer_count=1, epochs=25
    )
    student = tmp_path / "student"
    distillation_losses = []
    callbacks = TrainerCallbacks(
        on_step=lambda metrics: distillation_losses.append(metrics.losses["distillation"])
    )
    train_model(config, student, callbacks, time.monotonic())
    sizes = [(model / "weights.safetensors").stat().st_size for model in (student, teacher)]
    assert sizes[0] < 0.85 * sizes[1]
    assert sum(distillation_losses[-5:]) < 0.6 * sum(distillation_losses[:5])
    assert evaluate_model(toy_corpus / "explicit_values.json", student)["turns"] == 18


def test_train_model_rejects_teacher_of_other_architecture(toy_corpus, tmp_path):
    with pytest.raises(TodError, match="must be a bert-pair"):
        train_to_directory(
            build_training_config(toy_corpus, "bert-pair", teacher="default"), tmp_path / "other"
        )


def test_train_model_caches_teacher_logits(toy_corpus, tmp_path, monkeypatch):
    call_counts = Counter()
    compute_logits = BertPair.compute_logits

    def count_teacher_calls(self, batch):
        if self.bert.config.num_hidden_layers > 1:
            for features in batch:
                call_counts.update((*features.input_ids, *ids) for ids in features.candidate_ids)
        return compute_logits(self, batch)

    teacher = str(train_toy_model(toy_corpus, "bert-pair"))
    monkeypatch.setattr(BertPair, "compute_logits", count_teacher_calls)
    train_to_directory(
        build_training_config(
            toy_corpus, "bert-pair", teacher=teacher, student_layer_count=1, epochs=3
        ),
        tmp_path / "small",
    )
    assert set(call_counts.values()) == {1}
