r"""Typed slot values: the constraint that the belief state holds for one slot.

Files and the public API store a value as a string: `north`, `north|east` or `dontcare`. This module
alone knows that syntax. A literal `|` is written `\|`, and backslashes before a `|` are doubled.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

type Bound = Literal["min", "max"]
type SqlParameter = str | float | None

_DONTCARE_TEXT = "dontcare"
_SEPARATOR = "|"
_BACKSLASHES_AND_SEPARATOR = re.compile(r"(?<!\\)(\\*)\|")


class SqlCondition(NamedTuple):
    """An expression for a WHERE clause, and the parameters of its `?` markers."""

    expression: str
    parameters: list[SqlParameter]


class SlotValue(ABC):
    """An immutable constraint on one slot: `OneOf` or `DontCare`."""

    __slots__ = ()

    literals: tuple[str, ...]
    """The literal values that the constraint names, in order."""

    @staticmethod
    @lru_cache(maxsize=16384)
    def parse(text: str) -> SlotValue:
        """Parse `text`, a value as files store it. This is the inverse of `serialize`."""
        if text == _DONTCARE_TEXT:
            return DONT_CARE
        return OneOf(_split_literals(text))

    @abstractmethod
    def serialize(self) -> str:
        """Return the string that files and the public API hold."""

    @abstractmethod
    def map_literals(self, function: Callable[[str], str]) -> SlotValue:
        """Return this constraint with `function` applied to each literal."""

    @abstractmethod
    def matches(self, cell: str, normalize: Callable[[str], object] = str) -> bool:
        """Return whether `cell` satisfies this constraint, comparing both after `normalize`."""

    @abstractmethod
    def to_sql(
        self,
        column: str,
        resolve: Callable[[str], Iterable[SqlParameter]],
        bound: Bound | None = None,
    ) -> SqlCondition:
        """Return the condition that this constraint puts on `column`, a trusted SQL identifier.

        `resolve` maps a literal to the column values that it denotes. With `bound`, a literal is
        an inclusive minimum or maximum instead of an exact value.
        """

    @property
    def single_literal(self) -> str | None:
        """The one value that this constraint allows, or None if it allows several."""
        return None

    @property
    def is_constraining(self) -> bool:
        """Whether this constraint can exclude an entity."""
        return True


@dataclass(frozen=True, slots=True)
class OneOf(SlotValue):
    """The slot equals any one of `literals`. An ordinary value has exactly one."""

    literals: tuple[str, ...]

    @classmethod
    def from_literals(cls, literals: Iterable[str]) -> OneOf:
        """Build a constraint from `literals`, dropping empty and repeated ones."""
        return cls(tuple(dict.fromkeys(filter(None, literals))))

    def serialize(self) -> str:
        """Join the escaped literals with `|`."""
        escaped = [_BACKSLASHES_AND_SEPARATOR.sub(r"\1\1\\|", text) for text in self.literals]
        for index, text in enumerate(escaped[:-1]):
            trailing_backslash_count = len(text) - len(text.rstrip("\\"))
            escaped[index] += "\\" * trailing_backslash_count
        return _SEPARATOR.join(escaped)

    def map_literals(self, function: Callable[[str], str]) -> OneOf:
        """Apply `function` to each literal, dropping empty and repeated results."""
        return OneOf.from_literals(map(function, self.literals))

    def matches(self, cell: str, normalize: Callable[[str], object] = str) -> bool:
        """Return whether `cell` equals one of the literals after `normalize`."""
        return normalize(cell) in map(normalize, self.literals)

    def to_sql(
        self,
        column: str,
        resolve: Callable[[str], Iterable[SqlParameter]],
        bound: Bound | None = None,
    ) -> SqlCondition:
        """Return an IN test on `column`, or with `bound` a disjunction of comparisons."""
        parameters: list[SqlParameter] = []
        for literal in self.literals:
            parameters += resolve(literal)
        if bound is None or not parameters:
            markers = ", ".join("?" * len(parameters))
            return SqlCondition(f"{column} IN ({markers})", parameters)
        operator = ">=" if bound == "min" else "<="
        comparisons = " OR ".join([f"{column} {operator} ?"] * len(parameters))
        return SqlCondition(f"({comparisons})", parameters)

    @property
    def single_literal(self) -> str | None:
        """The only literal, or None for a disjunction."""
        return self.literals[0] if len(self.literals) == 1 else None


@dataclass(frozen=True, slots=True)
class DontCare(SlotValue):
    """The user accepts any value. This differs from an unset slot, which the bot may ask about."""

    literals: tuple[()] = ()

    def serialize(self) -> str:
        """Return `dontcare`."""
        return _DONTCARE_TEXT

    def map_literals(self, function: Callable[[str], str]) -> DontCare:
        """Return this value: it has no literal for `function` to change."""
        return self

    def matches(self, cell: str, normalize: Callable[[str], object] = str) -> bool:
        """Return True for every `cell`."""
        return True

    def to_sql(
        self,
        column: str,
        resolve: Callable[[str], Iterable[SqlParameter]],
        bound: Bound | None = None,
    ) -> SqlCondition:
        """Return a condition that holds for every value of `column`."""
        return SqlCondition("1", [])

    @property
    def is_constraining(self) -> bool:
        """False: it excludes no entity."""
        return False


DONT_CARE = DontCare()


def _split_literals(text: str) -> tuple[str, ...]:
    """Split `text` at each `|` that follows an even number of backslashes, and unescape it."""
    first, *rest = _BACKSLASHES_AND_SEPARATOR.split(text)
    literals = [first]
    for backslashes, following_text in zip(rest[::2], rest[1::2], strict=True):
        pair_count, is_escaped = divmod(len(backslashes), 2)
        literals[-1] += "\\" * pair_count
        if is_escaped:
            literals[-1] += _SEPARATOR + following_text
        else:
            literals.append(following_text)
    return tuple(literals)
