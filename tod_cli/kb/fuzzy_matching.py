"""Matching a user's text to the values of a slot."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain

from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA

from tod_cli.core.schema import Domain, Slot
from tod_cli.core.text_normalization import find_words, normalize_alphanumeric

CHARACTERS_PER_EDIT = 6
MAX_EDIT_DISTANCE = 3
MAX_CANDIDATE_COUNT = 5
MIN_SUGGESTION_SIMILARITY = 60  # percent
MIN_STEM_LENGTH = 3
MIN_STANDALONE_STEM_LENGTH = 6  # a shorter stem is too likely to be an ordinary word
MIN_PARTIAL_NAME_LENGTH = 5

type ValuesByKey = dict[str, list[str]]


class FuzzyMatcher:
    """Matches text to values, ignoring case, accents, spacing, typos and omitted words."""

    def __init__(
        self,
        values: Iterable[str],
        synonyms: Mapping[str, Iterable[str]] | None = None,
        generic_words: Iterable[str] = (),
        precomputed_keys: Mapping[str, str] | None = None,
    ) -> None:
        """Index `values` and their `synonyms`.

        `generic_words`, such as "hotel", are optional at the end of a name. `precomputed_keys`
        maps further lower-case values to their `normalize_match_key`.
        """
        self._match_keys = {value.lower(): normalize_match_key(value) for value in values}
        self._match_keys.update(precomputed_keys or {})
        self.values = list(self._match_keys)
        suffixes = set(map(normalize_alphanumeric, generic_words)) - {""}
        self._generic_suffixes = tuple(sorted(suffixes, key=len, reverse=True))
        self._values_by_key = _group_values_by_key(self._match_keys)
        for value, value_synonyms in (synonyms or {}).items():
            for synonym in value_synonyms:
                self._values_by_key[normalize_match_key(synonym)] = [value.lower()]

    def match(self, text: str) -> list[str]:
        """Return the values that `text` can denote: none, one, or several if it is ambiguous."""
        match_key = normalize_match_key(text)
        if not match_key:
            return []
        stem = self._strip_generic_suffix(match_key)
        matches = (
            self._values_by_key.get(match_key)
            or self._values_by_stem.get(stem)
            or _match_by_edit_distance(match_key, self._values_by_key)
            or _match_by_edit_distance(stem, self._values_by_stem)
            or self._match_partial_name(text)
            or self.match_exact(normalize_match_key(text.partition(",")[0]))  # "Northby, Essex"
        )
        return [text] if text in matches else matches

    def has_exact_match(self, text: str) -> bool:
        """Return whether `text` denotes a value with no typo corrected."""
        match_key = normalize_match_key(text)
        if match_key in self._values_by_key:
            return True
        return self._strip_generic_suffix(match_key) in self._values_by_stem

    def match_exact(self, match_key: str) -> list[str]:
        """Return the values that have `match_key`, or a synonym that has it."""
        return self._values_by_key.get(match_key, [])

    def match_all_exact(self, match_keys: Iterable[str]) -> tuple[str, ...]:
        """Return the distinct values that `match_exact` gives for `match_keys`, in order."""
        value_lists = filter(None, map(self._values_by_key.get, match_keys))
        return tuple(dict.fromkeys(chain.from_iterable(value_lists)))

    def find_nearest(self, text: str) -> str | None:
        """Return the first match of `text`, else the most similar value, else None."""
        if matches := self.match(text):
            return matches[0]
        nearest = process.extractOne(
            text, self.values, scorer=fuzz.ratio, score_cutoff=MIN_SUGGESTION_SIMILARITY
        )
        return nearest[0] if nearest else None

    def get_spellings(self) -> ValuesByKey:
        """Return every match key and distinctive stem, with the values that it denotes."""
        distinctive_stems = {
            stem: values
            for stem, values in self._values_by_stem.items()
            if len(stem) >= MIN_STANDALONE_STEM_LENGTH
        }
        return distinctive_stems | self._values_by_key

    @cached_property
    def _values_by_stem(self) -> ValuesByKey:
        stems = dict(self._match_keys)
        for value, match_key in self._match_keys.items():
            if match_key.endswith(self._generic_suffixes):
                stems[value] = self._strip_generic_suffix(match_key)
        return _group_values_by_key(stems)

    def _strip_generic_suffix(self, match_key: str) -> str:
        for suffix in self._generic_suffixes:
            if match_key.endswith(suffix) and len(match_key) >= len(suffix) + MIN_STEM_LENGTH:
                return match_key.removesuffix(suffix)
        return match_key

    def _match_partial_name(self, text: str) -> list[str]:
        """Return the values that contain `text` as a sequence of whole words."""
        partial_key = normalize_match_key(text)
        if len(partial_key) < MIN_PARTIAL_NAME_LENGTH or partial_key in self._generic_suffixes:
            return []
        delimited_words = _delimit_words(text.removeprefix("the "))
        return [
            value
            for value, match_key in self._match_keys.items()
            if partial_key in match_key and delimited_words in _delimit_words(value)
        ]


def normalize_match_key(text: str) -> str:
    """Reduce `text` to its lower-case letters and digits, without a leading "the"."""
    return normalize_alphanumeric(text.lower().removeprefix("the "))


def build_slot_matcher(
    domain: Domain, slot: Slot, cells: Sequence[str], match_keys: Sequence[str]
) -> FuzzyMatcher:
    """Build the matcher for the declared values of `slot` and its column's distinct `cells`.

    `match_keys` has the match key of each cell, or is empty if they are to be computed.
    """
    synonyms = {}
    for value in (*slot.synonyms, *slot.nouns):
        synonyms[value] = (*slot.synonyms.get(value, ()), *slot.nouns.get(value, ()))
    keys = match_keys or map(normalize_match_key, cells)
    cell_keys = dict(zip(map(str.lower, cells), keys, strict=True))
    if slot.values or synonyms:
        # A cell that spells a declared value differently is not a new value.
        declared_matcher = FuzzyMatcher(slot.values, synonyms)
        is_declared = declared_matcher.match if slot.values else declared_matcher.has_exact_match
        cell_keys = {cell: key for cell, key in cell_keys.items() if not is_declared(cell)}
    generic_words = (domain.name, *domain.words) if slot.type == "name" else ()
    return FuzzyMatcher([*slot.values, *synonyms], synonyms, generic_words, cell_keys)


def _group_values_by_key(match_keys: Mapping[str, str]) -> ValuesByKey:
    """Invert `match_keys`, which maps each value to its key."""
    groups = {key: [value] for value, key in match_keys.items()}
    if len(groups) < len(match_keys):  # the slower loop runs only if two values share a key
        groups = {key: [] for key in groups}
        for value, key in match_keys.items():
            groups[key].append(value)
    return groups


def _delimit_words(text: str) -> str:
    """Return the normalized words of `text`, each with a space on both sides."""
    words = [normalize_alphanumeric(word[0]) for word in find_words(text)]
    return f" {' '.join(words)} "


def _match_by_edit_distance(match_key: str, values_by_key: ValuesByKey) -> list[str]:
    """Return the values of the keys nearest to `match_key`. An edit never changes a digit."""
    max_edit_distance = min(len(match_key) // CHARACTERS_PER_EDIT, MAX_EDIT_DISTANCE)
    candidates = process.extract(
        match_key,
        values_by_key.keys(),
        scorer=OSA.distance,
        score_cutoff=max_edit_distance,
        limit=MAX_CANDIDATE_COUNT,
    )
    digits = _extract_digits(match_key)
    distances = {key: distance for key, distance, _ in candidates if _extract_digits(key) == digits}
    min_distance = min(distances.values(), default=0)
    matches = []
    for key, distance in distances.items():
        if distance == min_distance:
            matches += values_by_key[key]
    return matches


def _extract_digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))
