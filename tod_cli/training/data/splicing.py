"""Splicing two corpus turns into a two-domain utterance, which corpora underrepresent."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tod_cli.core.dialogue_act import TurnPrediction
from tod_cli.core.templates import split_sentences
from tod_cli.core.tracker_io import TrainingExample
from tod_cli.models.base import ExampleWithGazetteer

SPLICE_PROBABILITY = 0.15  # for each turn that has edits
MIN_STANDALONE_WORD_COUNT = 8  # of a sentence that does not name its domain


def splice_examples(
    pairs: Sequence[ExampleWithGazetteer], seed: int
) -> Iterator[ExampleWithGazetteer]:
    """Yield examples of `pairs` extended with a sentence that opens another domain, by `seed`."""
    rng = random.Random(f"{seed} splices")
    openings = []
    for example, _ in pairs:
        if sentence := _find_opening_sentence(example):
            openings.append((sentence, example.target))
    if not openings:
        return
    for example, gazetteer in pairs:
        first = example.target
        if not first.edits or rng.random() > SPLICE_PROBABILITY:
            continue
        sentence, second = rng.choice(openings)
        state_domains = {domain for domain, _ in (*example.context.state, *example.gold_state)}
        if second.domain != first.domain and second.domain not in state_domains:
            context = replace(
                example.context, user_utterance=f"{example.context.user_utterance} {sentence}"
            )
            label = TurnPrediction(second.domain, (*second.edits, *first.edits), second.acts)
            yield TrainingExample(context, label), gazetteer


def _find_opening_sentence(example: TrainingExample) -> str | None:
    """Return the sentence that opens a new domain, if it has all of the turn's values."""
    context = example.context
    label = example.target
    if not label.edits or not context.state or context.state.get_domain_values(label.domain or ""):
        return None
    if any(edit.domain != label.domain for edit in label.edits):
        return None
    for sentence in split_sentences(context.user_utterance):
        text = sentence.lower()
        is_standalone = str(label.domain) in text or len(text.split()) >= MIN_STANDALONE_WORD_COUNT
        if is_standalone and all(str(edit.new) in text for edit in label.edits):
            return sentence
    return None
