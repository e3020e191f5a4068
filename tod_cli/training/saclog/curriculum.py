"""SaCLog's training scheduler and review module, as a batch sampler.

Difficulty levels hold equally many examples, where the paper splits the range of scores evenly.
They are added easiest first, until all are in use half-way. A review scores the latest examples.
"""

import random
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tod_cli.models.base import DialogueModel, ExampleWithGazetteer, Features
from tod_cli.training.checkpoint import TrainerState
from tod_cli.training.data.batching import BatchSampler
from tod_cli.training.saclog.difficulty import compute_error_rates, estimate_scorable_count
from tod_cli.training.saclog.review import DialogueRecombiner, augment_review_example

LEVEL_COUNT = 10
STAGE_COUNT = 2 * LEVEL_COUNT  # each stage starts by adding a level and running a review
REVIEW_BATCH_FRACTION = 0.2
REVIEW_TIME_FRACTION = 0.05  # of a stage
MAX_REVIEW_EXAMPLES = 500


class CurriculumSampler(BatchSampler):
    """A sampler that orders examples by `difficulties`, and can replay mispredicted ones."""

    def __init__(
        self,
        sampler: BatchSampler,
        scoring_model: DialogueModel[Any],
        difficulties: Sequence[float] | None,
        *,
        use_review: bool,
    ) -> None:
        super().__init__(sampler.examples, sampler.model, sampler.config)
        self._scoring_model = scoring_model
        self._use_review = use_review
        self._state = TrainerState()
        self._recombiner = DialogueRecombiner(example for example, _ in self.examples)
        self._levels = [0] * len(self.examples)
        if difficulties:
            easiest_first = sorted(range(len(difficulties)), key=difficulties.__getitem__)
            for rank, index in enumerate(easiest_first):
                self._levels[index] = rank * LEVEL_COUNT // len(self.examples)
        self._get_eligible_indices = lru_cache(maxsize=2)(self._select_eligible_indices)

    def get_batch(self, state: TrainerState, progress_fraction: float) -> list[Features]:
        """Advance `state` to the stage at `progress_fraction`, and return its step's batch."""
        self._state = state
        stage = int(progress_fraction * STAGE_COUNT)
        if state.step % self.bucket_batch_count == 0 and stage > state.curriculum_stage:
            if self._use_review:
                state.review_indices = self._find_mispredicted_indices(state)
            state.curriculum_stage = stage
        return super().get_batch(state, progress_fraction)

    def get_example_index(self, offset: int) -> int:
        """Return the index of the example at `offset`, among the current stage's levels."""
        epoch, epoch_offset = divmod(offset, self.epoch_size)
        indices = self._get_eligible_indices(epoch, min(self._state.curriculum_stage, LEVEL_COUNT))
        return indices[epoch_offset % len(indices)]

    def draw_examples(self, offsets: range, rng: random.Random) -> list[ExampleWithGazetteer]:
        """Return the examples at `offsets`, with some replaced by review examples from `rng`."""
        review_indices = self._state.review_indices
        pairs = []
        for offset in offsets:
            if review_indices and rng.random() < REVIEW_BATCH_FRACTION:
                pair = self.examples[rng.choice(review_indices)]
                pairs.append(augment_review_example(pair, self._recombiner, rng, self.config.today))
            else:
                pairs.append(self.examples[self.get_example_index(offset)])
        return pairs

    def _select_eligible_indices(self, epoch: int, max_level: int) -> list[int]:
        epoch_indices = self._get_epoch_indices(epoch)
        indices = [index for index in epoch_indices if self._levels[index] <= max_level]
        if 0 < len(indices) < self.epoch_size:
            # In a single order, every stage would reach the same examples.
            random.Random(f"{self.config.seed} {epoch} {max_level}").shuffle(indices)
        return indices or epoch_indices

    def _find_mispredicted_indices(self, state: TrainerState) -> list[int]:
        seen_count = state.step * self.batch_size
        budget = REVIEW_TIME_FRACTION * seen_count / (state.curriculum_stage + 1)
        scorable_count = estimate_scorable_count(self._scoring_model, self.examples[0], budget)
        offsets = range(seen_count - min(int(scorable_count), MAX_REVIEW_EXAMPLES), seen_count)
        indices = sorted({self.get_example_index(offset) for offset in offsets})
        pairs = [self.examples[index] for index in indices]
        error_rates = compute_error_rates(self._scoring_model, pairs, self.config.today)
        mispredicted = [index for index, rate in zip(indices, error_rates, strict=True) if rate]
        return list(dict.fromkeys(mispredicted + state.review_indices))[:MAX_REVIEW_EXAMPLES]
