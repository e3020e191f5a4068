"""Label-preserving noise in user utterances: fillers, abbreviations and typos."""

import random
import re
from collections.abc import Mapping, Sequence
from functools import cache

from tod_cli.core.date_parsing import MONTHS
from tod_cli.core.value_parsing import NUMBER_WORDS
from tod_cli.simulation.templates import load_user_templates, sample_template_text

_TYPO_COUNT_WEIGHTS = (84, 11, 3, 2)  # of 0, 1, 2 and 3 typos in one utterance
_LONG_WORD_PATTERN = re.compile(r"[a-z]{5,}")
_PARSED_WORD_STEMS = "day night orrow noon morning evening quarter thirty dollar pound".split()
_PARSED_WORD_PATTERN = re.compile("|".join([*_PARSED_WORD_STEMS, *NUMBER_WORDS, *MONTHS]))
_VOWELS = "aeiou"


def add_noise(text: str, protected_text: str, rng: random.Random) -> str:
    """Add random noise to `text`, leaving the words that occur in `protected_text` unchanged."""
    text = _add_fillers(text, rng)
    if rng.random() < 0.12:
        text = _abbreviate_words(text, protected_text, rng)
    [typo_count] = rng.choices(range(len(_TYPO_COUNT_WEIGHTS)), _TYPO_COUNT_WEIGHTS)
    for _ in range(typo_count):
        text = inject_typo(text, protected_text, rng)
    return text


def inject_typo(text: str, protected_text: str, rng: random.Random) -> str:
    """Misspell one long word of `text` that does not occur in `protected_text`.

    Words of times, dates and amounts are excluded, because their parsers require exact spelling.
    """
    candidates = [
        match
        for match in _LONG_WORD_PATTERN.finditer(text)
        if match[0] not in protected_text and not _PARSED_WORD_PATTERN.search(match[0])
    ]
    if not candidates:
        return text
    word_match = rng.choice(candidates)
    index = rng.randrange(word_match.start() + 1, word_match.end() - 1)
    letter = text[index]
    next_letter = text[index + 1]
    deletion = next_letter
    transposition = next_letter + letter
    duplication = letter + letter + next_letter
    phonetic_error = rng.choice(_VOWELS) + next_letter if letter in _VOWELS else duplication
    replacement = rng.choice((deletion, transposition, duplication, phonetic_error))
    return text[:index] + replacement + text[index + 2 :]


def _add_fillers(text: str, rng: random.Random) -> str:
    if rng.random() < 0.15 and len(text) > 15:
        text = f"{sample_template_text(rng, 'filler.prefix')} {text}"
    is_unpunctuated = text[-1].isalnum()
    if rng.random() < 0.05 and is_unpunctuated:
        punctuation = rng.choice(",.")
        return f"{text}{punctuation} {sample_template_text(rng, 'filler.remark')}"
    if rng.random() < 0.3 and is_unpunctuated:
        return text + rng.choice(load_user_templates()["filler.suffix"])
    return text


def _abbreviate_words(text: str, protected_text: str, rng: random.Random) -> str:
    abbreviations = _load_abbreviations()

    def sample_spelling(match: re.Match[str]) -> str:
        spellings = [match[0]]
        if match[0] not in protected_text:
            spellings += abbreviations[match[0]]
        return rng.choice(spellings)

    return re.sub(rf"\b({'|'.join(abbreviations)})\b", sample_spelling, text)


@cache
def _load_abbreviations() -> Mapping[str, Sequence[str]]:
    prefix = "abbreviation."
    return {
        key.removeprefix(prefix): spellings
        for key, spellings in load_user_templates().items()
        if key.startswith(prefix)
    }
