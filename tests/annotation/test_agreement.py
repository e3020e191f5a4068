"""Kappa, against textbook values and hand calculations."""

import pytest

from tod_cli.annotation.agreement import AgreementCounter, compute_kappa
from tod_cli.core.belief_state import State

SLOT_KEY = ("restaurant", "name")


def count_agreement(*turn_values):
    """Count turns, each given as its annotators' values for `SLOT_KEY`."""
    counter = AgreementCounter()
    for values in turn_values:
        counter.add_turn({index: State({SLOT_KEY: value}) for index, value in enumerate(values)})
    return counter


@pytest.mark.parametrize(
    ("counts", "expected_kappa"),
    [((20, 5, 10, 15), 0.4), ((45, 15, 25, 15), 0.1304), ((25, 35, 5, 35), 0.2593)],
)
def test_compute_kappa_matches_textbook_examples(counts, expected_kappa):
    category_pairs = [("yes", "yes"), ("yes", "no"), ("no", "yes"), ("no", "no")]
    contingency_table = dict(zip(category_pairs, counts, strict=True))
    assert compute_kappa(contingency_table) == pytest.approx(expected_kappa, abs=5e-5)


def test_compute_kappa_is_undefined_for_one_category():
    assert compute_kappa({("yes", "yes"): 3}) is None


def test_two_annotators_give_cohens_kappa_with_unset_as_category():
    turn_values = [("x", "x")] * 20 + [("x", None)] * 5 + [(None, "x")] * 10 + [(None, None)] * 15
    counter = count_agreement(*turn_values)
    [agreement] = counter.compute_agreements()
    assert counter.kappa_method == "cohen"
    assert agreement.kappa == pytest.approx(0.4)
    assert agreement.agreed_count == 20
    assert agreement.pair_count == 35


def test_three_annotators_give_pooled_pairwise_kappa():
    # The 12 pairs are xx 4, xy 4 and yy 4, with marginals (8, 4) and (4, 8). Observed agreement
    # is 2/3 and chance agreement 4/9, so kappa is 2/5. Fleiss' kappa would be 1/3.
    counter = count_agreement("xxx", "xxy", "xyy", "yyy")
    [agreement] = counter.compute_agreements()
    assert counter.kappa_method == "pooled_pairwise"
    assert agreement.kappa == pytest.approx(2 / 5)


@pytest.mark.parametrize(
    ("values", "expected_agreed_count"),
    [(("salt|vinegar", "Vinegar|Salt"), 1), (("salt|vinegar", r"salt \| vinegar"), 0)],
)
def test_add_turn_compares_sets_of_literals(values, expected_agreed_count):
    [agreement] = count_agreement(values).compute_agreements()
    assert agreement.agreed_count == expected_agreed_count
