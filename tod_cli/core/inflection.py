"""English noun inflection and lists."""

import re
from collections.abc import Sequence
from functools import lru_cache

_HEAD_NOUN = re.compile(r"(?P<prefix>.*?)(?P<head>\w+)(?P<suffix> (?:of|for|to|in|at|by) .*|\W*)")


@lru_cache(maxsize=4096)
def inflect_noun(phrase: str) -> tuple[str, str]:
    """Return the singular and the plural of the noun `phrase`, which may be either."""
    from pluralizer import Pluralizer

    match = _HEAD_NOUN.fullmatch(phrase)
    if not match:
        return phrase, phrase
    prefix, head, suffix = match.groups()
    pluralizer = Pluralizer()  # type: ignore[no-untyped-call]
    singular = pluralizer.singular(head) or head
    plural = pluralizer.plural(head) if singular == head else head
    return prefix + singular + suffix, prefix + plural + suffix


def singularize(phrase: str) -> str:
    """Return the singular of the noun `phrase`."""
    return inflect_noun(phrase)[0]


def pluralize(phrase: str) -> str:
    """Return the plural of the noun `phrase`."""
    return inflect_noun(phrase)[1]


def join_with_conjunction(items: Sequence[str], conjunction: str = "and") -> str:
    """Join `items` with commas, and with `conjunction` before the last: `a, b and c`."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}"
