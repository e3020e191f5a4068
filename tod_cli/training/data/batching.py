"""Sampling, augmenting and featurizing examples into length-bucketed batches."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from tod_cli.core.architectures import DEFAULT_ARCHITECTURE, import_model_class
from tod_cli.models.base import ExampleWithGazetteer, Features, TrainableModule
from tod_cli.training.checkpoint import TrainerState
from tod_cli.training.config import TrainingConfig
from tod_cli.training.data.augmentation import augment_example

# A bucket is a run of batches whose examples are sorted by length together, to reduce padding.
SMALL_BUCKET_BATCH_COUNT = 4
LARGE_BUCKET_BATCH_COUNT = 16
LARGE_EPOCH_BATCH_COUNT = 500


class BatchSampler:
    """A sampler whose batches depend only on the seed and the step, so a run resumes exactly."""

    def __init__(
        self,
        examples: Sequence[ExampleWithGazetteer],
        model: TrainableModule[Any],
        config: TrainingConfig,
    ) -> None:
        self.examples = examples
        self.model = model
        self.config = config
        self.epoch_size = max(1, round(sum(example.weight for example, _ in examples)))
        self.batch_size = min(config.batch_size or 1, self.epoch_size)
        self.bucket_batch_count = SMALL_BUCKET_BATCH_COUNT
        if self.epoch_size > LARGE_EPOCH_BATCH_COUNT * self.batch_size:
            self.bucket_batch_count = LARGE_BUCKET_BATCH_COUNT
        capabilities = import_model_class(config.arch or DEFAULT_ARCHITECTURE).capabilities
        self._use_augmentation = (
            config.use_synthetic_data and capabilities.supports_turn_augmentation
        )
        self._get_epoch_indices = lru_cache(maxsize=2)(self._sample_epoch_indices)
        self._get_bucket = lru_cache(maxsize=1)(self._build_length_bucketed_batches)

    def get_batch(self, state: TrainerState, progress_fraction: float) -> list[Features]:
        """Return the batch for the step of `state`. A curriculum also reads `progress_fraction`."""
        bucket_index, batch_index = divmod(state.step, self.bucket_batch_count)
        return self._get_bucket(bucket_index)[batch_index]

    def get_example_index(self, offset: int) -> int:
        """Return the index of the example at `offset` in the run's stream of examples."""
        epoch, epoch_offset = divmod(offset, self.epoch_size)
        return self._get_epoch_indices(epoch)[epoch_offset]

    def draw_examples(self, offsets: range, rng: random.Random) -> list[ExampleWithGazetteer]:
        """Return the examples at `offsets` in the stream. A subclass may sample from `rng`."""
        return [self.examples[self.get_example_index(offset)] for offset in offsets]

    def featurize(self, pair: ExampleWithGazetteer, rng: random.Random) -> Features:
        """Augment the example in `pair` with `rng`, and convert it to the model's features."""
        example, gazetteer = pair
        today = example.today or self.config.today
        if self._use_augmentation:
            example = augment_example(example, gazetteer, rng, today)
        features: Features = self.model.featurize(replace(example, today=today), gazetteer, rng)
        return features

    def _sample_epoch_indices(self, epoch: int) -> list[int]:
        """Sample `epoch_size` examples by weight, without replacement."""
        rng = random.Random(f"{self.config.seed} epoch {epoch}")
        priorities = [rng.random() / example.weight for example, _ in self.examples]
        indices = sorted(range(len(priorities)), key=priorities.__getitem__)[: self.epoch_size]
        rng.shuffle(indices)
        return indices

    def _build_length_bucketed_batches(self, bucket_index: int) -> list[list[Features]]:
        rng = random.Random(f"{self.config.seed} pool {bucket_index}")
        bucket_size = self.bucket_batch_count * self.batch_size
        offsets = range(bucket_index * bucket_size, (bucket_index + 1) * bucket_size)
        bucket = [self.featurize(pair, rng) for pair in self.draw_examples(offsets, rng)]
        bucket.sort(key=lambda features: len(features.input_ids))
        starts = range(0, bucket_size, self.batch_size)
        batches = [bucket[start : start + self.batch_size] for start in starts]
        return rng.sample(batches, len(batches))
