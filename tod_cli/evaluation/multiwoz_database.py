"""Entity search as the MultiWOZ scorer of Nekvinda and Dušek (2021) does it.

It differs from the bot's search on purpose: names match fuzzily, and categories literally.
"""

from collections.abc import Mapping
from functools import cache, lru_cache

from rapidfuzz.distance import Indel, Levenshtein

from tod_cli.core.belief_state import State
from tod_cli.data.predictions_io import NestedState
from tod_cli.evaluation.multiwoz_values import normalize_value, parse_minutes
from tod_cli.evaluation.value_matching import MULTIWOZ_SPELLINGS, ValueMatcher
from tod_cli.kb.knowledge_base import KnowledgeBase

MIN_FUZZY_SCORE = 90

_FUZZY_SLOTS = {"name", "food", "departure", "destination"}
_TIME_SLOTS = {"leave", "arrive"}
_UNCONSTRAINED_VALUES = {
    "do n't care", "do not care", "don't care", "dont care", "dontcare", "not mentioned",
}  # fmt: skip


class ScorerDatabase:
    """The searchable tables of `kb`, queried by the scorer's rules."""

    def __init__(self, kb: KnowledgeBase) -> None:
        self._kb = kb
        self._matcher = ValueMatcher(MULTIWOZ_SPELLINGS)
        self._get_columns = cache(self._build_columns)
        self._get_entity_ids = cache(self._list_entity_ids)
        self._get_matching_rows = lru_cache(maxsize=16384)(self._find_matching_rows)
        self._get_query_result = lru_cache(maxsize=16384)(self._run_query)
        self._get_spelling = lru_cache(maxsize=16384)(self._find_spelling)

    def query(self, domain: str, constraints: Mapping[str, str]) -> frozenset[str]:
        """Return the ids of the entities of `domain` that meet the normalized `constraints`."""
        return self._get_query_result(domain, tuple(constraints.items()))

    def respell_state(self, state: State) -> NestedState:
        """Return `state` with the table's spelling of each value that the scorer would not find.

        A value is replaced only by one that JGA counts as equal, so the state means the same.
        """
        respelled = state.nested()
        for (domain, slot), value in state.items():
            respelled[domain][slot] = self._get_spelling(domain, slot, value)
        return respelled

    def _find_spelling(self, domain: str, slot: str, value: str) -> str:
        cells = self._get_columns(domain).get(slot)
        if not cells or slot in _TIME_SLOTS:
            return value
        if self.query(domain, {slot: normalize_value(slot, value)}):
            return value
        return next((cell for cell in cells if self._matcher.is_match(value, cell)), value)

    def _run_query(self, domain: str, constraints: tuple[tuple[str, str], ...]) -> frozenset[str]:
        columns = self._get_columns(domain)
        # The scorer normalizes a value on reading it, and again here.
        row_sets = [
            self._get_matching_rows(domain, slot, normalize_value(slot, value))
            for slot, value in constraints
            if slot in columns and value not in _UNCONSTRAINED_VALUES
        ]
        entity_ids = self._get_entity_ids(domain)
        if not row_sets:
            return frozenset(entity_ids)
        row_indices = frozenset.intersection(*sorted(row_sets, key=len))
        return frozenset(map(entity_ids.__getitem__, row_indices))

    def _find_matching_rows(self, domain: str, slot: str, value: str) -> frozenset[int]:
        matching_rows: set[int] = set()
        for cell, row_indices in self._get_columns(domain)[slot].items():
            if _is_cell_match(slot, cell, value):
                matching_rows.update(row_indices)
        return frozenset(matching_rows)

    def _list_entity_ids(self, domain: str) -> list[str]:
        """Return each row's id. Trains that share an id count as one entity."""
        table = self._kb.tables[domain]
        return [row[table.domain.key] for row in table.rows]

    def _build_columns(self, domain: str) -> dict[str, dict[str, list[int]]]:
        """Return the row indices of `domain`, by column name and then by cell."""
        columns: dict[str, dict[str, list[int]]] = {}
        table = self._kb.get_searchable_table(domain)
        if table is None:
            return columns
        for row_index, row in enumerate(table.rows):
            for column, cell in row.items():
                cells = columns.setdefault(column.lower().replace(" ", ""), {})
                cells.setdefault(_normalize_cell(column, cell), []).append(row_index)
        return columns


def compute_partial_ratio(first: str, second: str) -> int:
    """Return FuzzyWuzzy's `partial_ratio` of `first` and `second`, from 0 to 100.

    It scores only the windows that an edit script aligns. RapidFuzz's function of the same name
    tries every window, and so accepts names that the scorer rejects.
    """
    if not first or not second:
        return 100 if first == second else 0
    shorter, longer = sorted((first, second), key=len)
    best_similarity = 0.0
    for block in Levenshtein.opcodes(shorter, longer).as_matching_blocks():
        start = max(block.b - block.a, 0)
        window = longer[start : start + len(shorter)]
        best_similarity = max(best_similarity, Indel.normalized_similarity(shorter, window))
    return round(100 * best_similarity)


def _normalize_cell(column: str, cell: str) -> str:
    # The scorer is case-sensitive, and keeps the inner capitals of one official name.
    text = cell if cell[:1].islower() else cell.lower()
    return normalize_value(column, text) if column == "type" else text


def _is_cell_match(slot: str, cell: str, value: str) -> bool:
    if not cell:  # an unknown cell meets every constraint
        return True
    if slot == "leave":
        return parse_minutes(cell) >= parse_minutes(value)
    if slot == "arrive":
        return parse_minutes(cell) <= parse_minutes(value)
    if slot in _FUZZY_SLOTS:
        return compute_partial_ratio(cell, value) >= MIN_FUZZY_SCORE
    return cell == value
