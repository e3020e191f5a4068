"""Response templates: text with `[placeholders]` for the values of the knowledge base."""

import re
from collections.abc import Mapping

PLACEHOLDER_PATTERN = re.compile(r"\[(\w+(?: \w+)*)\]")

_SENTENCE = re.compile(r"[^.!?]+[.!?]*")


def find_placeholders(template: str) -> list[str]:
    """Return the names of the placeholders in `template`, in order."""
    return PLACEHOLDER_PATTERN.findall(template)


def split_sentences(template: str) -> list[str]:
    """Split `template` after each `.`, `!` or `?`, dropping blank sentences."""
    sentences = map(str.strip, _SENTENCE.findall(template))
    return list(filter(None, sentences))


def lexicalize(template: str, values: Mapping[str, str]) -> str:
    """Substitute `values` into `template` in one pass, so that brackets in a value stay text."""
    return PLACEHOLDER_PATTERN.sub(lambda match: values[match[1]], template)
