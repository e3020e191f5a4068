"""Inter-annotator agreement for each slot.

For two annotators the statistic is Cohen's kappa. For more, the label pairs of all annotator pairs
are pooled in one contingency table and Cohen's formula is applied to it. That pooled pairwise
kappa is neither Cohen's nor Fleiss' kappa.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.evaluation.value_matching import ValueMatcher

type KappaMethod = Literal["cohen", "pooled_pairwise"]
type CategoryPair = tuple[Hashable, Hashable]


@dataclass(frozen=True, slots=True)
class SlotAgreement:
    """The agreement on the slot `key`."""

    key: SlotKey
    kappa: float | None
    agreed_count: int  # of the pairs in `pair_count`
    pair_count: int  # label pairs in which either label sets the slot


class AgreementCounter:
    """Contingency tables of the labels that different annotators gave to the same turns."""

    def __init__(self) -> None:
        self._matcher = ValueMatcher()
        self._pair_count = 0
        self._annotator_pairs: set[tuple[int, int]] = set()
        # These tables omit the pairs in which neither label sets the slot.
        self._tables: defaultdict[SlotKey, Counter[CategoryPair]] = defaultdict(Counter)

    @property
    def kappa_method(self) -> KappaMethod:
        """The statistic that `compute_agreements` reports."""
        return "pooled_pairwise" if len(self._annotator_pairs) > 1 else "cohen"

    def add_turn(self, labels: Mapping[int, State]) -> None:
        """Count every pair of `labels`, which are one turn's states by annotator index."""
        for first_index, second_index in combinations(sorted(labels), 2):
            self._annotator_pairs.add((first_index, second_index))
            self._pair_count += 1
            first_label = labels[first_index]
            second_label = labels[second_index]
            for key in {*first_label, *second_label}:
                first_category = self._get_category(first_label, key)
                second_category = self._get_category(second_label, key)
                self._tables[key][first_category, second_category] += 1

    def compute_agreements(self) -> list[SlotAgreement]:
        """Return the agreement on each slot that any pair sets. Unset counts as a category."""
        agreements = []
        for key, table in sorted(self._tables.items()):
            unset_count = self._pair_count - table.total()
            kappa = compute_kappa({**table, (None, None): unset_count})
            agreements.append(SlotAgreement(key, kappa, _count_agreements(table), table.total()))
        return agreements

    def _get_category(self, label: State, key: SlotKey) -> Hashable:
        """Return an object that is equal for all spellings of the slot `key`'s value in `label`."""
        value = label.get_value(key)
        if value is None:
            return None
        literals = value.literals or (value.serialize(),)
        return frozenset(map(self._matcher.normalize, literals))


def compute_kappa(contingency_table: Mapping[CategoryPair, int]) -> float | None:
    """Return Cohen's kappa of `contingency_table`, or None if chance agreement is certain."""
    first_totals = Counter[Hashable]()
    second_totals = Counter[Hashable]()
    for (first_category, second_category), count in contingency_table.items():
        first_totals[first_category] += count
        second_totals[second_category] += count
    pair_count = first_totals.total()
    products = (count * second_totals[category] for category, count in first_totals.items())
    chance_agreement = sum(products) / pair_count**2
    if chance_agreement == 1:
        return None
    observed_agreement = _count_agreements(contingency_table) / pair_count
    return (observed_agreement - chance_agreement) / (1 - chance_agreement)


def _count_agreements(contingency_table: Mapping[CategoryPair, int]) -> int:
    return sum(count for (first, second), count in contingency_table.items() if first == second)
