"""The belief state and its edits (Lin et al. 2020, "MinTL")."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from tod_cli.core.slot_value import SlotValue

type SlotKey = tuple[str, str]  # (domain, slot)
type SlotUpdates = Mapping[SlotKey, str | None]  # None clears the slot


class State(Mapping[SlotKey, str]):
    """An immutable map from (domain, slot) to a value. An empty value is an unset slot."""

    __slots__ = ("_values",)

    def __init__(self, values: SlotUpdates | None = None) -> None:
        self._values = {key: value for key, value in (values or {}).items() if value}

    @classmethod
    def from_nested(cls, domains: Mapping[str, Mapping[str, str]]) -> State:
        """Build a state from `domains`, which maps a domain to its slots and their values."""
        values = {}
        for domain, slots in domains.items():
            for slot, value in slots.items():
                values[domain, slot] = value
        return cls(values)

    def nested(self) -> dict[str, dict[str, str]]:
        """Return the values by domain and then by slot, as files store them."""
        domains: dict[str, dict[str, str]] = {}
        for (domain, slot), value in self._values.items():
            domains.setdefault(domain, {})[slot] = value
        return domains

    def get_value(self, key: SlotKey) -> SlotValue | None:
        """Return the typed value of the slot `key`, or None if it is unset."""
        return _parse_optional(self._values.get(key))

    def get_values(self) -> dict[SlotKey, SlotValue]:
        """Return the typed value of every slot that is set."""
        return {key: SlotValue.parse(text) for key, text in self._values.items()}

    def get_domain_values(self, domain: str) -> dict[str, SlotValue]:
        """Return the typed values of `domain`, by slot name."""
        return {
            slot: SlotValue.parse(text)
            for (slot_domain, slot), text in self._values.items()
            if slot_domain == domain
        }

    def with_values(self, values: Mapping[SlotKey, SlotValue | None]) -> State:
        """Return this state with the typed `values` set. None clears a slot."""
        return self.with_updates({key: _serialize_optional(value) for key, value in values.items()})

    def apply(self, edits: Iterable[Edit]) -> State:
        """Return this state after `edits`: the paper's f(Lev, B)."""
        return self.with_updates(get_slot_updates(edits))

    def with_updates(self, values: SlotUpdates) -> State:
        """Return this state with the serialized `values` set. None clears a slot."""
        return State({**self._values, **values})

    def compute_edits(self, target: Mapping[SlotKey, str]) -> tuple[Edit, ...]:
        """Return the minimal edits that turn this state into `target`."""
        old_values = self._values
        new_values = dict(target.items())
        if old_values == new_values:  # fast path: most turns change nothing
            return ()
        edits = []
        for key in new_values | old_values:
            if old_values.get(key) != new_values.get(key):
                edits.append(Edit(*key, old_values.get(key), new_values.get(key)))
        return tuple(edits)

    def compute_edits_for_updates(self, values: SlotUpdates) -> tuple[Edit, ...]:
        """Return the edits that set `values`, omitting slots that would not change."""
        edits = (Edit(*key, self.get(key), value) for key, value in values.items())
        return tuple(edit for edit in edits if edit.old != edit.new)

    def items(self) -> ItemsView[SlotKey, str]:
        """Return a view of the (key, serialized value) pairs."""
        return self._values.items()

    def __getitem__(self, key: SlotKey) -> str:
        return self._values[key]

    def __iter__(self) -> Iterator[SlotKey]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(frozenset(self._values.items()))

    def __repr__(self) -> str:
        return f"State({self.nested()})"


@dataclass(frozen=True, slots=True)
class Edit:
    """A change of one slot from `old` to `new`, serialized values in which None means unset.

    `confidence` is the model's probability, and is None for a manual edit. `source` is the slot
    that the new value was copied from, if any. Neither affects equality.
    """

    domain: str
    slot: str
    old: str | None
    new: str | None
    confidence: float | None = field(default=None, compare=False)
    source: SlotKey | None = field(default=None, compare=False)

    @property
    def old_value(self) -> SlotValue | None:
        """`old` as a typed value."""
        return _parse_optional(self.old)

    @property
    def new_value(self) -> SlotValue | None:
        """`new` as a typed value."""
        return _parse_optional(self.new)

    @classmethod
    def from_values(
        cls,
        key: SlotKey,
        old_value: SlotValue | None,
        new_value: SlotValue | None,
        confidence: float | None = None,
        source: SlotKey | None = None,
    ) -> Edit:
        """Build the edit of the slot `key` from the typed `old_value` to `new_value`."""
        old = _serialize_optional(old_value)
        new = _serialize_optional(new_value)
        return cls(*key, old, new, confidence, source)

    @property
    def key(self) -> SlotKey:
        """The (domain, slot) pair that changes."""
        return self.domain, self.slot

    @property
    def op(self) -> Literal["INS", "DEL", "SUB"]:
        """The paper's operation: insertion, deletion or substitution."""
        if self.old is None:
            return "INS"
        return "DEL" if self.new is None else "SUB"


def get_slot_updates(edits: Iterable[Edit]) -> SlotUpdates:
    """Return the new value of each slot that `edits` change."""
    return {edit.key: edit.new for edit in edits}


def _parse_optional(text: str | None) -> SlotValue | None:
    return None if text is None else SlotValue.parse(text)


def _serialize_optional(value: SlotValue | None) -> str | None:
    return None if value is None else value.serialize()
