"""The difficulty scorer: r = a_0 r_model + the sum of a_i r_rule_i, with every a at 1/5.

The paper's r_model comes from six cross-validated models. Here it comes from two, each trained
briefly on one half of the turns and asked about the other.
"""

import math
import time
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache
from itertools import batched, groupby
from typing import Any

from tod_cli.evaluation.value_matching import ValueMatcher
from tod_cli.models.base import DEFAULT_SECONDS_PER_TURN, DialogueModel, ExampleWithGazetteer

# The counts at which each rule's score reaches 1.
MAX_TURN_COUNT = 7
MAX_WORD_COUNT = 50
MAX_ENTITY_COUNT = 4
MAX_EDIT_COUNT = 6
MAX_BATCH_SIZE = 32


def compute_difficulty(pair: ExampleWithGazetteer, model_score: float) -> float:
    """Return r for the example in `pair`, where `model_score` is r_model."""
    return (model_score + sum(compute_rule_scores(pair))) / 5


def compute_rule_scores(pair: ExampleWithGazetteer) -> list[float]:
    """Return the four r_rule of the example in `pair`, each from 0 to 1."""
    example, gazetteer = pair
    context = example.context
    domains = gazetteer.kb.schema.domains
    state_slots = [domains[domain].slots[slot] for domain, slot in example.gold_state]
    entity_count = sum(slot.value_type.is_proper_name for slot in state_slots)
    scores = (
        (len(context.history) + 1) / MAX_TURN_COUNT,
        len(f"{context.system_response} {context.user_utterance}".split()) / MAX_WORD_COUNT,
        entity_count / MAX_ENTITY_COUNT,
        len(example.target.edits) / MAX_EDIT_COUNT,
    )
    return [min(score, 1.0) for score in scores]


def estimate_scorable_count(
    model: DialogueModel[Any], pair: ExampleWithGazetteer, training_count: float
) -> float:
    """Estimate how many examples like `pair` `model` scores while `training_count` would train."""
    _, gazetteer = pair
    relative_speed = DEFAULT_SECONDS_PER_TURN / model.estimate_seconds_per_turn(gazetteer.kb)
    return 1 + 2 * training_count * min(1.0, relative_speed)


def compute_error_rates(
    model: DialogueModel[Any],
    pairs: Sequence[ExampleWithGazetteer],
    today: date,
    timeout_seconds: float = math.inf,
) -> Iterator[float]:
    """Yield the wrong slots per edited slot of `model` on `pairs`, until `timeout_seconds`."""
    if not pairs:
        return
    start_time = time.monotonic()
    get_tracker = cache(model.build_tracker)
    matcher = ValueMatcher()
    turns_per_second = round(1 / model.estimate_seconds_per_turn(pairs[0][1].kb))
    for batch in batched(pairs, max(1, min(MAX_BATCH_SIZE, turns_per_second)), strict=False):
        for (kb, day), group in groupby(batch, lambda pair: (pair[1].kb, pair[0].today or today)):
            examples = [example for example, _ in group]
            predictions = get_tracker(kb).track_turns(
                [example.context for example in examples], day
            )
            for example, prediction in zip(examples, predictions, strict=True):
                edited_slots = {edit.key for edit in (*example.target.edits, *prediction.edits)}
                state = example.context.state.apply(prediction.edits)
                yield len(matcher.find_mismatched_slots(state, example.gold_state)) / max(
                    len(edited_slots), 1
                )
        if time.monotonic() - start_time > timeout_seconds:
            return
