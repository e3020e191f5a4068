"""Knowledge distillation for the pair scorer (Hinton et al. 2015; Lai et al. 2020).

    L = H(softmax(a_T / t), softmax(a_S / t)), at the temperature t = 10

The paper distils BERT's language model and then trains the student. Here the trained tracker is the
teacher, and the student learns from it and the labels at once, which takes hours less. A pair's
logit a is the two-class logits (a, 0).

The teacher dominates the cost, so it scores only the hard pairs, which are sampled repeatedly, and
its logits are cached.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from random import Random
from typing import Any

import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from tod_cli.core.errors import TodError
from tod_cli.core.tracker_io import TrainingExample
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.inference.model_directory import ModelDirectory
from tod_cli.models.base import DialogueModel, Losses, TokenIds, TrainableModule
from tod_cli.models.bert_pair import BertPair, BertPairFeatures

TEMPERATURE = 10
MIN_HARD_NEGATIVE_PROBABILITY = 0.25  # of being sampled


@dataclass(frozen=True, slots=True)
class DistillationFeatures:
    """One turn, encoded for the student and for the teacher."""

    student: BertPairFeatures
    teacher: BertPairFeatures  # the hard pairs only
    is_hard: Sequence[bool]  # for each of the student's candidates

    @property
    def input_ids(self) -> TokenIds:
        """The student's input."""
        return self.student.input_ids


class Distillation(TrainableModule[DistillationFeatures]):
    """A module that trains `student` on the labels and on the model in `teacher_directory`."""

    def __init__(self, student: DialogueModel[Any], teacher_directory: str) -> None:
        super().__init__()
        assert isinstance(student, BertPair)
        self.student = student
        teacher = BertPair.from_directory(ModelDirectory.open(teacher_directory))
        config = teacher.network_config
        student.add_candidates(config.labeled_values, requests=config.predicts_requests)
        # The teacher is not a submodule, so it is neither trained nor saved.
        self._teacher_featurizer = teacher.featurizer
        self._run_teacher = teacher.compute_logits
        self._teacher_logit_cache: dict[int, float] = {}

    def featurize(
        self, example: TrainingExample, gazetteer: Gazetteer, rng: Random
    ) -> DistillationFeatures:
        """Encode `example` for the student, and its hard pairs for the teacher."""
        student = self.student.featurize(example, gazetteer, rng)
        is_hard = [
            is_positive or q >= MIN_HARD_NEGATIVE_PROBABILITY
            for is_positive, q in zip(student.labels, student.sampling_probabilities, strict=True)
        ]
        candidates = list(compress(student.candidates, is_hard))
        teacher = self._teacher_featurizer.encode_pairs(example.context, candidates, gazetteer.kb)
        return DistillationFeatures(student, teacher, is_hard)

    def forward(self, batch: Sequence[DistillationFeatures]) -> Losses:
        """Return the distillation loss and the student's label loss, each summed over `batch`."""
        student_batch = [features.student for features in batch]
        student_logits = self.student.compute_logits(student_batch)  # [pairs]
        is_hard: list[bool] = []
        teacher_logits: list[float] = []
        for features in batch:
            is_hard += features.is_hard
            teacher_logits += self._compute_teacher_logits(features.teacher)
        a_s = student_logits[self.to_tensor(is_hard)] / TEMPERATURE  # [hard pairs]
        a_t = self.to_tensor(teacher_logits) / TEMPERATURE
        soft_labels = a_t.sigmoid()
        cross_entropy = binary_cross_entropy_with_logits(a_s, soft_labels, reduction="sum")
        teacher_entropy = binary_cross_entropy_with_logits(a_t, soft_labels, reduction="sum")
        divergence = TEMPERATURE**2 * (cross_entropy - teacher_entropy)
        label_losses = self.student.compute_losses(student_batch, student_logits)
        return {"distillation": divergence, **label_losses}

    def _compute_teacher_logits(self, features: BertPairFeatures) -> list[float]:
        keys = [hash((*features.input_ids, *ids)) for ids in features.candidate_ids]
        uncached = {
            key: ids
            for key, ids in zip(keys, features.candidate_ids, strict=True)
            if key not in self._teacher_logit_cache
        }
        if uncached:
            with torch.no_grad():
                logits = self._run_teacher([replace(features, candidate_ids=[*uncached.values()])])
            self._teacher_logit_cache.update(zip(uncached, logits.tolist(), strict=True))
        return [self._teacher_logit_cache[key] for key in keys]


def check_teacher(directory: ModelDirectory) -> None:
    """Raise `TodError` unless the model in `directory` is a pair scorer."""
    if directory.config.arch != "bert-pair":
        raise TodError(
            f"{directory.path} is a {directory.config.arch} model, and the teacher must be a "
            "bert-pair one. Train it with --arch bert-pair "
            "--backbone google-bert/bert-base-uncased."
        )
