"""Normalization of text for comparison, for model input and for terminal output."""

import re
from functools import lru_cache

from anyascii import anyascii

from tod_cli.core.errors import TodError

ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789.,!?'&:/$%+@-"
MAX_UTTERANCE_CHARACTERS = 100_000
MAX_NGRAM_WORD_COUNT = 6

_OUT_OF_ALPHABET = re.compile(f"[^{re.escape(ALPHABET)}]+")
_ANSI_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WORD = re.compile(r"[^\W_]+|&")


def check_utterance_length(utterance: str, location: str) -> None:
    """Refuse an `utterance` over the length limit, naming its `location`."""
    if len(utterance) > MAX_UTTERANCE_CHARACTERS:
        raise TodError(
            f"{location}: the utterance has {len(utterance):,} characters, and the limit is "
            f"{MAX_UTTERANCE_CHARACTERS:,}. Shorten it, or split it into several turns."
        )


def fold_to_ascii(text: str) -> str:
    """Transliterate `text` to the model's `ALPHABET`: `Café Øst` becomes `cafe ost`."""
    text = text.replace("£", "$").replace("€", "$")
    return _OUT_OF_ALPHABET.sub(" ", anyascii(text).lower()).strip()


@lru_cache(maxsize=65536)
def normalize_alphanumeric(text: str) -> str:
    """Reduce `text` to ASCII letters and digits, so that `Guest House` equals `guesthouse`."""
    return "".join(filter(str.isalnum, fold_to_ascii(text).replace("&", "and")))


def find_words(text: str) -> list[re.Match[str]]:
    """Return a match for each alphanumeric word and each `&` in `text`."""
    return list(_WORD.finditer(text))


def strip_control_characters(text: str) -> str:
    """Return `text` as one line, without ANSI escapes, control codes or bidirectional overrides."""
    return _CONTROL_CHARACTER.sub(" ", _ANSI_ESCAPE.sub("", text))


def find_source_span(value: str, *sources: str) -> str | None:
    """Return the first whole-word span of `sources` that normalizes like `value`, in lower case.

    This restores the accents and punctuation that `fold_to_ascii` removed from a copied value.
    """
    normalized_value = normalize_alphanumeric(value)
    for source in sources:
        words = find_words(source)
        for start_index, first_word in enumerate(words):
            normalized_span = ""
            for last_word in words[start_index:]:
                normalized_span += normalize_alphanumeric(last_word[0])
                if normalized_span == normalized_value:
                    return source[first_word.start() : last_word.end()].lower()
                if not normalized_value.startswith(normalized_span):
                    break
    return None


@lru_cache(maxsize=1024)
def extract_ngrams(text: str) -> tuple[str, ...]:
    """Return the distinct normalized word n-grams of `text`, by start index and longest first."""
    words = [normalize_alphanumeric(match[0]) for match in find_words(text)]
    ngrams = []
    for start_index in range(len(words)):
        for word_count in range(MAX_NGRAM_WORD_COUNT, 0, -1):
            ngrams.append("".join(words[start_index : start_index + word_count]))
    return tuple(dict.fromkeys(ngrams))
