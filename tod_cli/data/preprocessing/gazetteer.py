"""Lookup of a knowledge base's values, domain words and slot words in text."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from tod_cli.core.date_parsing import WEEKDAYS
from tod_cli.core.schema import Domain, Slot
from tod_cli.core.text_normalization import find_words, normalize_alphanumeric
from tod_cli.core.value_parsing import NUMBER_WORDS
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.table_io import Row

TIME_PATTERN = re.compile(
    r"\b\d\d?(?::\d\d(?: ?[ap]\.?m\b)?| ?[ap]\.?m\b| ?o'? ?clock)|\b(?:noon|midnight)\b",
    re.IGNORECASE,
)
NUMBER_PATTERN = re.compile(
    rf"(?<![\w:.])(?P<number>\d+(?:\.\d+)?|{'|'.join(NUMBER_WORDS)})(?![\w:])"
    r"(?:[ -](?P<unit>of us|[a-z]+))?",
    re.IGNORECASE,
)

# An entity name up to this length, such as "Ask", is a common word unless it is capitalized.
_MAX_AMBIGUOUS_NAME_LENGTH = 5
_MENTION_CACHE_SIZE = 64  # several preprocessing steps scan each utterance of a dialogue
_UNINDEXED_SLOT_TYPES = ("time", "number", "yesno", "date")


@dataclass(frozen=True, slots=True)
class SchemaReference:
    """A slot's literal `value`; without `value`, the slot itself; without `slot`, the domain."""

    domain: str
    slot: str | None = None
    value: str | None = None


@dataclass(frozen=True, slots=True)
class Mention:
    """The character span from `start` to `end`, and all that it can refer to."""

    start: int
    end: int
    references: tuple[SchemaReference, ...]


class Gazetteer:
    """An index from normalized phrases to the domains, slots and values of `kb`."""

    def __init__(self, kb: KnowledgeBase) -> None:
        self.kb = kb
        references_by_phrase: dict[str, list[SchemaReference]] = defaultdict(list)
        for phrase, reference in _iter_phrases(kb):
            if reference not in references_by_phrase[phrase]:
                references_by_phrase[phrase].append(reference)
        self._references_by_phrase: dict[str, tuple[SchemaReference, ...]] = {}
        self._ambiguous_names: set[str] = set()
        self._prefixes: set[str] = set()
        for phrase, references in references_by_phrase.items():
            self._references_by_phrase[phrase] = tuple(references)
            self._prefixes.update(phrase[:length] for length in range(1, len(phrase) + 1))
            is_short_word = len(phrase) <= _MAX_AMBIGUOUS_NAME_LENGTH and phrase.isalpha()
            if is_short_word and self.is_entity_name(references[0]):
                self._ambiguous_names.add(phrase)
        self.find_mentions = lru_cache(maxsize=_MENTION_CACHE_SIZE)(self._find_mentions)

    def find_references(self, text: str) -> list[SchemaReference]:
        """Return the references of all mentions in `text`, in order."""
        references: list[SchemaReference] = []
        for mention in self.find_mentions(text):
            references += mention.references
        return references

    def replace_mentions(
        self, text: str, get_replacement: Callable[[SchemaReference], str | None]
    ) -> str:
        """Replace each mention in `text` by the first `get_replacement` of its references."""
        for mention in reversed(self.find_mentions(text)):
            replacement = next(filter(None, map(get_replacement, mention.references)), None)
            if replacement:
                text = text[: mention.start] + replacement + text[mention.end :]
        return text

    def find_entities(self, domain: str, name: str) -> list[Row]:
        """Return the rows of `domain` whose key column holds the lower-case `name`."""
        return self._rows_by_name.get((domain, name), [])

    def is_entity_name(self, reference: SchemaReference) -> bool:
        """Return whether `reference` is a value of its domain's key column."""
        if not reference.value:
            return False
        return reference.slot == self.kb.schema.domains[reference.domain].key

    def _find_mentions(self, text: str) -> list[Mention]:
        """Return the longest known phrases in `text`, from left to right and without overlap."""
        words = find_words(text)
        tokens = [normalize_alphanumeric(word[0]) for word in words]
        mentions = []
        next_index = 0
        for first_index, token in enumerate(tokens):
            if first_index < next_index or token not in self._prefixes:
                continue
            is_capitalized = words[first_index][0].istitle()
            match = self._match_longest_phrase(tokens, first_index, is_capitalized=is_capitalized)
            if match:
                last_index, references = match
                start = words[first_index].start()
                mentions.append(Mention(start, words[last_index].end(), references))
                next_index = last_index + 1
        return mentions

    def _match_longest_phrase(
        self, tokens: list[str], first_index: int, *, is_capitalized: bool
    ) -> tuple[int, tuple[SchemaReference, ...]] | None:
        """Return the last token index and references of the longest phrase at `first_index`."""
        phrase = ""
        longest_match = None
        for last_index in range(first_index, len(tokens)):
            phrase += tokens[last_index]
            if phrase not in self._prefixes:
                break
            references = self._references_by_phrase.get(phrase)
            if references and (is_capitalized or phrase not in self._ambiguous_names):
                longest_match = last_index, references
        return longest_match

    @cached_property
    def _rows_by_name(self) -> dict[tuple[str, str], list[Row]]:
        rows_by_name = defaultdict(list)
        for domain, table in self.kb.tables.items():
            for row in table.rows:
                rows_by_name[domain, row[table.domain.key].lower()].append(row)
        return rows_by_name


def _iter_phrases(kb: KnowledgeBase) -> Iterator[tuple[str, SchemaReference]]:
    """Yield each normalized phrase of `kb` with one of its references."""
    for domain in kb.schema.domains.values():
        for word in (domain.name, *domain.words):
            yield normalize_alphanumeric(word), SchemaReference(domain.name)
        for slot in domain.slots.values():
            for word in slot.words or (slot.name,):
                yield normalize_alphanumeric(word), SchemaReference(domain.name, slot.name)
            for spelling, literal in _iter_value_spellings(kb, domain, slot):
                yield spelling, SchemaReference(domain.name, slot.name, literal)


def _iter_value_spellings(
    kb: KnowledgeBase, domain: Domain, slot: Slot
) -> Iterator[tuple[str, str]]:
    """Yield each normalized spelling of a value of `slot`, with the literal that it denotes."""
    if slot.type == "day":
        yield from zip(WEEKDAYS, WEEKDAYS, strict=True)
        return
    if slot not in domain.requestable_slots or slot.type in _UNINDEXED_SLOT_TYPES:
        return
    for spelling, literals in kb.get_matcher(domain.name, slot).get_spellings().items():
        is_amount_with_unit = any(map(str.isdigit, spelling)) and not spelling.isdigit()
        if slot.type != "money" or is_amount_with_unit:
            yield spelling, literals[0]
