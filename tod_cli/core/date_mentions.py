"""Extraction of a date from an utterance, for booking domains that have no date slot."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

from tod_cli.core.date_parsing import MONTHS, WEEKDAYS, parse_date
from tod_cli.core.value_parsing import NUMBER_WORDS

MAX_MENTION_TOKEN_COUNT = 6
DATE_MASK = "<date>"

_VALUE_MASK = "<value>"
_MODIFIER_CONTEXT_LENGTH = 24  # characters, enough for a preposition and `DATE_MASK`
_TOKEN = re.compile(r"[^\W_]+(?:[-/.:][^\W_]+)*")
_SPELLED_INTERVAL = re.compile(rf"\bin ({'|'.join(NUMBER_WORDS)}) (?=day|week)")
_MODAL_MAY = re.compile(r"\bmay(?= (?:i|we|be)\b(?! (?:need|want|would|d|will|ll)\b))")
_ORDINAL = re.compile(r"(?:on )?(?:the )?\d\d?(?:st|nd|rd|th)")
# `parse_date` accepts these, but each is also an ordinary word.
_HOMOGRAPHS = frozenset(("sat", "sun", "suns", "wed", "thus", "this"))
_FOLLOWING_TOKENS = frozenset("at by from to for leaving arriving please instead and then".split())
_NEGATION = re.compile(r"\b(?:not|instead of|rather than)(?: on| for)?$")
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in MONTHS)
_PAST_DATE = re.compile(
    rf"\b(?:yesterday|last (?:night|week|weekend|month|year|{'|'.join(WEEKDAYS)})|days? ago)\b"
)
_DURATION = re.compile(r"(?!next|this|last)\w+ (?:week|fortnight|month|year)s?")
_UNPARSED_DATE = re.compile(
    rf"(?<![:.])\b(?:(?:day before )?yesterday|last (?:night|{'|'.join(WEEKDAYS)})"
    r"|(?:next|this|last|the|a|\d+|two|three|four) (?:weekend|week|fortnight|month|year)s?"
    r"|in \w+ days|\w+ days? (?:ago|from|after|before|later)|(?:next|following) day"
    r"|christmas|easter|\d\d?/\d\d?(?:/\d+)?|\d{4}-\d\d?-\d\d?|\d\d?[-.]\d\d?[-.]\d{4}"
    rf"|\w+(?:st|nd|rd|th) of (?:{_MONTH})|\d\d?(?:st|nd|rd|th)? (?:{_MONTH})"
    rf"|(?:{_MONTH}) \d\d?(?:st|nd|rd|th)?)\b"
)


class DateMention(NamedTuple):
    """The date in an utterance, and the rest of the utterance."""

    value: str | None  # an ISO date, or an expression that could not be parsed
    tokens: list[str]  # in lower case, with `DATE_MASK` for each date expression


def extract_date_mention(
    utterance: str, today: date, slot_values: Iterable[str] = ()
) -> DateMention:
    """Extract the last date in `utterance`, counted from `today`.

    A date expression that cannot be parsed ("next week", "3/4") is returned as text, so that the
    caller can ask about it. Negated dates, and words inside `slot_values` ("Friday Street"), are
    ignored, and so is a past date or a duration that is unrelated to a parsed date.
    """
    text = " ".join(_TOKEN.findall(utterance.lower()))
    text = _MODAL_MAY.sub(_VALUE_MASK, text)
    for value in slot_values:
        if phrase := " ".join(_TOKEN.findall(value.lower())):
            text = re.sub(rf"\b{re.escape(phrase)}\b", _VALUE_MASK, text)
    text = _SPELLED_INTERVAL.sub(lambda match: f"in {NUMBER_WORDS.index(match[1])} ", text)
    tokens = text.split()
    remaining_tokens = []
    mention = None
    index = 0
    while index < len(tokens):
        day, end = _parse_longest_date(tokens, index, today)
        if day is None or tokens[index - 1 : index] == ["last"]:
            remaining_tokens += tokens[index:end]
        else:
            remaining_tokens.append(DATE_MASK)
            if not _NEGATION.search(" ".join(tokens[max(index - 3, 0) : index])):
                mention = day.isoformat()
        index = end
    remainder = " ".join(remaining_tokens)
    masked_tokens = _UNPARSED_DATE.sub(DATE_MASK, remainder).split()
    for unparsed in _UNPARSED_DATE.finditer(remainder):
        if mention is None or not _is_incidental(unparsed):
            return DateMention(unparsed[0], masked_tokens)
    return DateMention(mention, masked_tokens)


def has_only_past_date(utterance: str, today: date) -> bool:
    """Return whether the one date expression in `utterance` is before `today`, like "yesterday"."""
    if not _PAST_DATE.search(utterance.lower()):
        return False
    return extract_date_mention(utterance, today).tokens.count(DATE_MASK) == 1


def _is_incidental(unparsed: re.Match[str]) -> bool:
    """Return whether `unparsed` is a past date or a duration that modifies no parsed date.

    "A week" is incidental in "tomorrow at 9, we are here for a week", but not in "a week from
    tomorrow".
    """
    if not (_PAST_DATE.search(unparsed[0]) or _DURATION.fullmatch(unparsed[0])):
        return False
    start, end = unparsed.span()
    text_before = unparsed.string[max(start - _MODIFIER_CONTEXT_LENGTH, 0) : start]
    text_after = unparsed.string[end : end + _MODIFIER_CONTEXT_LENGTH]
    return DATE_MASK not in text_before.split()[-2:] + text_after.split()[:2]


def _parse_longest_date(tokens: Sequence[str], start: int, today: date) -> tuple[date | None, int]:
    """Return the date of the longest span of `tokens` at `start`, and the span's end index."""
    if tokens[start].isdecimal() and start and tokens[start - 1] == "at":
        return None, start + 1  # the 9 of "at 9 March 12" is an hour
    for end in range(min(start + MAX_MENTION_TOKEN_COUNT, len(tokens)), start, -1):
        span = " ".join(tokens[start:end])
        day = parse_date(span, today)
        if day and _is_date_usage(span, tokens[end : end + 1]):
            return day, end
    return None, start + 1


def _is_date_usage(span: str, next_tokens: Sequence[str]) -> bool:
    """Return whether `span` denotes a date before `next_tokens`, unlike "the 2nd one"."""
    last_word = span.removeprefix("on ").removeprefix("the ")
    if last_word == "this" or span.endswith(("the sun", "the suns")):
        return False
    if span in _HOMOGRAPHS or _ORDINAL.fullmatch(span):
        return all(token in _FOLLOWING_TOKENS or token[0].isdigit() for token in next_tokens)
    return True
