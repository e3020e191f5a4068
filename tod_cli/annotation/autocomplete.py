"""Completion of corrections from word prefixes: `ar n` matches `hotel area north`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from tod_cli.annotation.store import AnnotationStore
from tod_cli.core.belief_state import SlotKey, SlotUpdates
from tod_cli.core.errors import TodError
from tod_cli.core.lev import NULL
from tod_cli.core.schema import Slot
from tod_cli.core.slot_value import DONT_CARE, OneOf, SlotValue
from tod_cli.core.text_normalization import find_words, fold_to_ascii, normalize_alphanumeric
from tod_cli.data.preprocessing.gazetteer import NUMBER_PATTERN, TIME_PATTERN, Gazetteer
from tod_cli.dialogue.correction_parser import CorrectionParser

MAX_SUGGESTION_COUNT = 6
MAX_SCANNED_VALUE_COUNT = 5000  # of one slot
MAX_SPAN_WORD_COUNT = 5

type KeyedSlots = Sequence[tuple[SlotKey, Slot]]


@dataclass(frozen=True, slots=True)
class Suggestion:
    """A completion that sets the slot `key` to `value`. None deletes the slot."""

    key: SlotKey
    value: SlotValue | None
    is_validated: bool = field(default=True, compare=False)  # False for a raw text span

    @classmethod
    def from_literal(cls, key: SlotKey, literal: str, *, is_validated: bool = True) -> Suggestion:
        """Build the suggestion of `literal`, one table cell or text span, for the slot `key`."""
        return cls(key, OneOf((literal,)), is_validated)

    @classmethod
    def from_update(cls, key: SlotKey, serialized_value: str | None) -> Suggestion:
        """Build the suggestion of `serialized_value`, as a state stores it, for the slot `key`."""
        return cls(key, None if serialized_value is None else SlotValue.parse(serialized_value))

    @property
    def serialized_value(self) -> str | None:
        """`value` as a state stores it."""
        return None if self.value is None else self.value.serialize()

    @property
    def updates(self) -> SlotUpdates:
        """The slot update that this suggestion makes."""
        return {self.key: self.serialized_value}

    def __str__(self) -> str:
        return f"{' '.join(self.key)} {self.serialized_value or NULL}"


@dataclass(frozen=True, slots=True)
class UnknownValue:
    """An entered value that is in neither the schema nor its tables: a typo, or a new value."""

    entered: Suggestion
    nearest: Suggestion | None


def collect_confirmed_values(store: AnnotationStore) -> set[Suggestion]:
    """Return the values of the corrected turns in `store`, which need no second confirmation."""
    confirmed_values = set()
    for annotation in store.iter_annotations():
        if annotation.decision == "corrected":
            for key, value in annotation.slot_updates.items():
                confirmed_values.add(Suggestion.from_update(key, value))
    return confirmed_values


class Autocompleter:
    """Completes and parses the corrections of one turn.

    `utterances` are searched for values, in order. `confirmed_values` are accepted even though the
    knowledge base lacks them.
    """

    def __init__(
        self,
        parser: CorrectionParser,
        gazetteer: Gazetteer,
        utterances: Sequence[str],
        confirmed_values: Collection[Suggestion],
    ) -> None:
        self._parser = parser
        self._kb = parser.kb
        self._gazetteer = gazetteer
        self._utterances = utterances
        self._confirmed_values = confirmed_values
        self._active_slots: list[tuple[SlotKey, Slot]] = []
        self._inactive_slots: list[tuple[SlotKey, Slot]] = []
        for domain in self._kb.schema.domains.values():
            is_active = domain.name == parser.active_domain
            slots = self._active_slots if is_active else self._inactive_slots
            slots += [((domain.name, slot.name), slot) for slot in domain.state_slots]

    def get_suggestions(self, query: str) -> list[Suggestion]:
        """Return the completions of `query`, best first. A complete, valid correction is first."""
        if query.startswith("["):  # a Lev is not completed
            return []
        suggestions: dict[Suggestion, None] = {}
        for suggestion in chain(self._parse_complete_query(query), self._iter_matches(query)):
            suggestions[suggestion] = None
            if len(suggestions) == MAX_SUGGESTION_COUNT:
                break
        return list(suggestions)

    def parse_correction(self, text: str) -> tuple[SlotUpdates, list[UnknownValue]]:
        """Parse `text`; return its updates, and the values in them that need confirmation."""
        updates: dict[SlotKey, str | None] = {}
        unknown_values = []
        for key, raw_value in self._parser.parse_updates(text).items():
            if not raw_value:
                updates[key] = None
                continue
            value_text = " ".join(raw_value.lower().split())
            entered = Suggestion(key, SlotValue.parse(value_text).map_literals(str.strip))
            if entered in self._confirmed_values:
                updates.update(entered.updates)
            elif self._is_unknown_value(key, value_text):
                updates.update(entered.updates)
                unknown_values.append(UnknownValue(entered, self._find_nearest(key, value_text)))
            else:
                updates[key] = self._parser.validate_value(key, value_text)
        return updates, unknown_values

    def _get_slot(self, key: SlotKey) -> Slot | None:
        domain_name, slot_name = key
        domain = self._kb.schema.domains.get(domain_name)
        return domain.slots.get(slot_name) if domain else None

    def _is_unknown_value(self, key: SlotKey, text: str) -> bool:
        """Return whether the slot `key` has a list of values, and `text` names another value."""
        domain_name, slot_name = key
        slot = self._kb.schema.domains[domain_name].slots[slot_name]
        if not (slot.values or slot.type == "category" or slot.value_type.is_proper_name):
            return False
        matcher = self._kb.get_matcher(domain_name, slot)
        if not matcher.values:
            return False
        literals = SlotValue.parse(text).literals
        if len(literals) > 1 and matcher.has_exact_match(text):
            # One value may contain the separator, as the name "Salt | Vinegar" does.
            literals = self._kb.parse_value(*key, text, self._parser.today).literals
        return not all(
            matcher.has_exact_match(literal)
            or normalize_alphanumeric(literal) == DONT_CARE.serialize()
            for literal in literals
        )

    def _find_nearest(self, key: SlotKey, text: str) -> Suggestion | None:
        domain_name, slot_name = key
        slot = self._kb.schema.domains[domain_name].slots[slot_name]
        literal = self._kb.get_matcher(domain_name, slot).find_nearest(text)
        return Suggestion.from_literal(key, literal) if literal else None

    def _parse_complete_query(self, query: str) -> list[Suggestion]:
        """Return `query` as a suggestion if it is one valid correction."""
        try:
            updates, unknown_values = self.parse_correction(query.strip())
        except TodError:
            return []
        if unknown_values or len(updates) != 1:
            return []
        return [Suggestion.from_update(key, value) for key, value in updates.items()]

    def _iter_matches(self, query: str) -> Iterator[Suggestion]:
        prefixes = fold_to_ascii(query).split()
        for candidate in self._iter_candidates(has_query=bool(prefixes)):
            # The current value is hidden until the query reaches a value: with `north` set,
            # `ar n` must still match `north` before `NULL`.
            if (
                len(prefixes) <= 1
                and self._parser.state.get_value(candidate.key) == candidate.value
            ):
                continue
            if _has_word_prefixes(str(candidate), prefixes):
                yield candidate

    def _iter_candidates(self, *, has_query: bool) -> Iterator[Suggestion]:
        """Yield candidates by priority. The numerous kinds are included only if `has_query`."""
        for slots in (self._active_slots, self._inactive_slots):
            yield from self._iter_mentioned_values(slots)
            yield from self._iter_state_values(slots)
            yield from (Suggestion(key, DONT_CARE) for key, _ in slots)
            if has_query:
                yield from self._iter_kb_values(slots)
            yield from (Suggestion(key, None) for key, _ in slots if key in self._parser.state)
        if has_query:
            yield from sorted(self._confirmed_values, key=str)
            yield from self._iter_span_values([*self._active_slots, *self._inactive_slots])

    def _iter_mentioned_values(self, slots: KeyedSlots) -> Iterator[Suggestion]:
        for utterance in self._utterances:
            for key, slot in slots:
                for literal in self._find_mentioned_literals(utterance, key, slot):
                    yield Suggestion.from_literal(key, literal)

    def _iter_state_values(self, slots: KeyedSlots) -> Iterator[Suggestion]:
        """Yield the values that `slots` could copy from the state."""
        state_values = self._parser.state.get_values()
        for key, slot in slots:
            for source_key, value in state_values.items():
                _, source_slot_name = source_key
                if source_slot_name == slot.name or self._is_place_source(slot, source_key):
                    yield Suggestion(key, value)

    def _iter_kb_values(self, slots: KeyedSlots) -> Iterator[Suggestion]:
        for key, slot in slots:
            domain_name, _ = key
            for literal in self._kb.get_value_choices(domain_name, slot)[:MAX_SCANNED_VALUE_COUNT]:
                yield Suggestion.from_literal(key, literal)

    def _iter_span_values(self, slots: KeyedSlots) -> Iterator[Suggestion]:
        """Yield each short span of the utterances for each open-vocabulary slot in `slots`."""
        open_keys = [
            key for key, slot in slots if slot.value_type.is_proper_name or slot.type == "text"
        ]
        for utterance in self._utterances:
            spans = list(_iter_spans(utterance))
            for key in open_keys:
                for span in spans:
                    yield Suggestion.from_literal(key, span, is_validated=False)

    def _find_mentioned_literals(self, utterance: str, key: SlotKey, slot: Slot) -> Iterator[str]:
        for span in _find_numeric_spans(utterance, slot):
            literal = self._kb.normalize_literal(*key, span, self._parser.today)
            if slot.value_type.is_valid(literal):
                yield literal
        for reference in self._gazetteer.find_references(utterance):
            source_key = (reference.domain, reference.slot or "")
            if source_key == key and slot.type == "yesno":
                yield from slot.value_type.choices or ()
            if reference.value and (source_key == key or self._is_place_source(slot, source_key)):
                yield reference.value

    def _is_place_source(self, slot: Slot, source_key: SlotKey) -> bool:
        """Return whether `slot` is a booking's place, and `source_key` holds an entity name."""
        if slot.type != "place" or slot.role != "book":
            return False
        source_slot = self._get_slot(source_key)
        return source_slot is not None and source_slot.type == "name"


def _find_numeric_spans(utterance: str, slot: Slot) -> list[str]:
    if slot.type == "time":
        return [match[0] for match in TIME_PATTERN.finditer(utterance)]
    if slot.type == "number":
        return [match["number"] for match in NUMBER_PATTERN.finditer(utterance)]
    return []


def _has_word_prefixes(text: str, prefixes: Sequence[str]) -> bool:
    """Return whether each of `prefixes` starts a different word of `text`, in order."""
    remaining_words = iter(fold_to_ascii(text).split())
    for prefix in prefixes:
        is_matched = any(word.startswith(prefix) for word in remaining_words)
        if not is_matched:
            return False
    return True


def _iter_spans(utterance: str) -> Iterator[str]:
    """Yield the lower-case word n-grams of `utterance`, shortest first."""
    words = find_words(utterance)
    for word_count in range(1, MAX_SPAN_WORD_COUNT + 1):
        for first_word, last_word in zip(words, words[word_count - 1 :], strict=False):
            yield utterance[first_word.start() : last_word.end()].lower()
