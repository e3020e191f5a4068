"""Random words and names. A model cannot memorize them, so it learns to copy from its input."""

import random

_ONSETS = (
    "b bl br c ch cl cr d dr f fl g gl gr h j k kr l m n p pl qu r s sh sk st t th tr v w y z"
).split()
_VOWELS = "a a e e i o o u ai ea ee ou ia".split()
_CODAS = [""] * 3 + "n r l s m th ck nd rt ll sh x".split()
_COMMON_NAME_WORDS = (
    "amber anchor apple bamboo bell birch black blue bridge castle cedar chapel copper corner "
    "crown dragon east elm falcon fox garden gate golden green grove harbour heron hill ivy jade "
    "kings lantern lemon little lotus maple market meadow mill moon north oak old olive orchard "
    "park pearl pepper pine queens red river rose royal saffron saint silver spice star stone "
    "sun swan three tiger tower two valley west white willow"
).split()
_TOWN_PREFIXES = ["san", "santa", "los", "new", "port", "north", "el", "mount"] + [""] * 10
_TOWN_SUFFIXES = ["ton", "ville", "ford", "bury", " park", " city", " valley"] + [""] * 6


def generate_word(rng: random.Random) -> str:
    """Generate a pronounceable pseudoword of one to three syllables."""
    syllable_count = rng.choice((1, 2, 2, 2, 3))
    syllables = [rng.choice(_ONSETS) + rng.choice(_VOWELS) for _ in range(syllable_count)]
    return "".join(syllables) + rng.choice(_CODAS)


def generate_name(rng: random.Random, original_name: str) -> str:
    """Generate an entity name, which may keep the last word of `original_name`."""
    word_count = rng.choice((1, 2, 2, 3))
    words = [_sample_name_word(rng, pseudoword_probability=0.5) for _ in range(word_count)]
    if " " in original_name and rng.random() < 0.6:
        words = [words[0], *words[1:-1], original_name.split()[-1]]
    elif word_count == 1:
        words = [generate_word(rng)]
    elif rng.random() < 0.15:
        words[0] += rng.choice(("'s", " and", " &", " de", " of"))
    return " ".join(words)


def generate_town_name(rng: random.Random) -> str:
    """Generate a town name, such as "port heron" or "millford"."""
    prefix = rng.choice(_TOWN_PREFIXES)
    suffix = rng.choice(_TOWN_SUFFIXES)
    stem = _sample_name_word(rng, pseudoword_probability=0.6)
    if not prefix and not suffix and len(stem) <= 6:
        suffix = "by"
    return f"{prefix} {stem}{suffix}".strip()


def _sample_name_word(rng: random.Random, pseudoword_probability: float) -> str:
    if rng.random() < pseudoword_probability:
        return generate_word(rng)
    return rng.choice(_COMMON_NAME_WORDS)
