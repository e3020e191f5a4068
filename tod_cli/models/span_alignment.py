"""Alignment between slot values and spans of an utterance.

Corpora label values and not spans, so the span-based architectures find spans by string matching.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import date

from rapidfuzz import fuzz

from tod_cli.core.belief_state import SlotKey
from tod_cli.core.slot_value import DONT_CARE, SlotValue
from tod_cli.core.text_normalization import fold_to_ascii, normalize_alphanumeric
from tod_cli.kb.fuzzy_matching import normalize_match_key
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.models.base import ExampleWithGazetteer

type LabelMap = Mapping[str, str]  # from a paraphrase to a value: {"pricey": "expensive"}

MIN_FUZZY_SCORE = 84  # out of 100, for a span to count as a misspelling of a value
MIN_FUZZY_LENGTH = 5  # characters; a shorter value must match exactly
MIN_LABEL_MAP_PRECISION = 0.8  # the fraction of a paraphrase's turns that must have its value
MAX_TEXT_LENGTH = 4000  # characters

_MAX_SPAN_WORDS_BY_TYPE = {"time": 6, "date": 6, "day": 3}
_WORD_PATTERN = re.compile(r"\d+[:.]\d+[a-z]*|[a-z0-9]+(?:'[a-z]+)?|\S")


def split_words(text: str) -> list[str]:
    """Split `text` into lowercase ASCII words and punctuation marks."""
    return _WORD_PATTERN.findall(fold_to_ascii(text[:MAX_TEXT_LENGTH]))


def get_first_literal(value: SlotValue) -> str:
    """Return the text of `value` for a model that predicts one span: its first literal, if any."""
    return value.literals[0] if value.literals else value.serialize()


def find_value_span(
    words: Sequence[str],
    key: SlotKey,
    value: str,
    kb: KnowledgeBase,
    label_map: LabelMap,
    today: date | None = None,
) -> slice | None:
    """Return the span of `words` that expresses `value` for the slot `key` of `kb`, if any.

    The shortest exact match wins, with dates resolved from `today`. The fallback is a paraphrase
    in `label_map`, or else the closest misspelling.
    """
    value = get_first_literal(SlotValue.parse(value))
    domain_name, slot_name = key
    slot = kb.schema.domains[domain_name].slots[slot_name]
    is_parsed_type = slot.value_type.is_parsed
    normalized_value = normalize_match_key(value)
    synonyms = (*slot.synonyms.get(value, ()), *slot.nouns.get(value, ()))
    surface_forms = {normalized_value, *map(normalize_alphanumeric, synonyms)}

    type_max_length = _MAX_SPAN_WORDS_BY_TYPE.get(slot.type, 3 if slot.synonyms else 1)
    spans = list(_enumerate_spans(words, max(len(value.split()) + 1, type_max_length)))
    if slot.units:
        # Prefer a span before a unit: in "2 people for 2 nights", each slot takes its own "2".
        spans.sort(key=lambda span: " ".join(words[span.stop : span.stop + 1]) not in slot.units)
    for span in spans:
        text = " ".join(words[span])
        if normalize_alphanumeric(text) in surface_forms:
            return span
        if is_parsed_type and kb.normalize_literal(*key, text, today) == value:
            return span

    def score_span(span: slice) -> float:
        text = " ".join(words[span])
        if label_map.get(text) == value:
            return 100
        if is_parsed_type or len(normalized_value) < MIN_FUZZY_LENGTH:
            return 0
        return fuzz.ratio(normalize_alphanumeric(text), normalized_value)

    best_span = max(spans, key=score_span, default=None)
    if best_span is None or score_span(best_span) < MIN_FUZZY_SCORE:
        return None
    return best_span


def resolve_span_value(text: str, key: SlotKey, kb: KnowledgeBase, label_map: LabelMap) -> str:
    """Map the span `text` to a value of the slot `key` of `kb`, by `label_map` or fuzzy match."""
    domain_name, slot_name = key
    domain = kb.schema.domains.get(domain_name)
    slot = domain.slots.get(slot_name) if domain else None
    if slot is None or slot.value_type.is_parsed:
        return text
    matcher = kb.get_matcher(domain_name, slot)
    if matcher.has_exact_match(text) or not matcher.values:
        return text
    if label_map.get(text):
        return label_map[text]
    if slot.values:
        return matcher.find_nearest(text) or text
    return text


def mine_label_map(examples: Sequence[ExampleWithGazetteer]) -> dict[str, str]:
    """Mine TripPy's label map: the phrases of `examples` that accompany an unmentioned value."""
    implicit_values = list(_find_implicit_values(examples))
    implicit_counts = Counter[tuple[str, str]]()
    for value, phrases in implicit_values:
        implicit_counts.update((phrase, value) for phrase in phrases)
    repeated_phrases = {phrase for (phrase, _), count in implicit_counts.items() if count > 1}

    phrase_counts = Counter[str]()
    cooccurrence_counts = Counter[tuple[str, str]]()
    for example, _ in examples:
        phrases = repeated_phrases & _extract_phrases(split_words(example.context.user_utterance))
        phrase_counts.update(phrases)
        for value in set(example.gold_state.values()):
            cooccurrence_counts.update((phrase, value) for phrase in phrases)

    def is_paraphrase(phrase: str, value: str) -> bool:
        implicit_count = implicit_counts[phrase, value]
        cooccurrence_count = cooccurrence_counts[phrase, value]
        is_precise = cooccurrence_count >= MIN_LABEL_MAP_PRECISION * phrase_counts[phrase]
        # A phrase that mostly occurs beside the value itself is a collocation.
        return is_precise and implicit_count > 1 and implicit_count >= cooccurrence_count / 2

    label_map = {}
    for value, phrases in implicit_values:
        ranked_phrases = [
            (implicit_counts[phrase, value], -len(phrase), phrase)
            for phrase in phrases & repeated_phrases
            if is_paraphrase(phrase, value)
        ]
        if ranked_phrases:
            *_, best_phrase = max(ranked_phrases)
            label_map[best_phrase] = value
    return label_map


def _find_implicit_values(
    examples: Sequence[ExampleWithGazetteer],
) -> Iterator[tuple[str, set[str]]]:
    """Yield each categorical value that its turn does not mention, with the user's phrases."""
    for example, gazetteer in examples:
        user_words = split_words(example.context.user_utterance)
        turn_words = user_words + split_words(example.context.system_response)
        for edit in example.target.edits:
            slot = gazetteer.kb.schema.domains[edit.domain].slots[edit.slot]
            if slot.type != "category" or not edit.new or edit.new_value == DONT_CARE:
                continue
            span = find_value_span(turn_words, edit.key, edit.new, gazetteer.kb, {})
            if not span or normalize_match_key(" ".join(turn_words[span])) != normalize_match_key(
                edit.new
            ):
                yield edit.new, _extract_phrases(user_words)


def _enumerate_spans(words: Sequence[str], max_length: int) -> Iterator[slice]:
    """Yield the spans that neither start nor end with punctuation, shortest first."""
    for length in range(1, max_length + 1):
        for start in range(len(words) - length + 1):
            if normalize_alphanumeric(words[start]) and normalize_alphanumeric(
                words[start + length - 1]
            ):
                yield slice(start, start + length)


def _extract_phrases(words: Sequence[str]) -> set[str]:
    return {" ".join(words[span]) for span in _enumerate_spans(words, 2)}
