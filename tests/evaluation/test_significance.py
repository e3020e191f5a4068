"""The resampling statistics, against exact distributions."""

from itertools import product
from math import sumprod

import pytest

from tod_cli.evaluation.metrics.dst import Accuracy
from tod_cli.evaluation.significance import (
    compute_bootstrap_interval,
    compute_paired_differences,
    compute_permutation_p_value,
)


# If each dialogue is wholly correct or wholly incorrect, the bootstrap distribution is binomial.
# The expected bounds are its exact 2.5% and 97.5% quantiles.
@pytest.mark.parametrize(
    ("correct_count", "dialogue_count", "turn_count", "expected_interval", "tolerance"),
    [
        (500, 1000, 1, (46.9, 53.1), 0.3),
        (50, 100, 10, (40, 60), 1),  # resampling the 1,000 turns would give the interval above
        (2, 20, 1, (0, 25), 0),  # the normal approximation would give (-3.1, 23.1)
        (7, 7, 3, (100, 100), 0),
    ],
)
def test_compute_bootstrap_interval_matches_binomial_quantiles(
    correct_count, dialogue_count, turn_count, expected_interval, tolerance
):
    accuracies = [Accuracy(turn_count, turn_count)] * correct_count
    accuracies += [Accuracy(0, turn_count)] * (dialogue_count - correct_count)
    assert compute_bootstrap_interval(accuracies) == pytest.approx(expected_interval, abs=tolerance)


def test_compute_bootstrap_interval_weights_dialogues_by_turn_count():
    lower_bound, upper_bound = compute_bootstrap_interval([Accuracy(9, 9), Accuracy(0, 1)] * 5000)
    assert 89 < lower_bound < 90 < upper_bound < 91


def test_compute_paired_differences_subtracts_baseline():
    differences = compute_paired_differences(
        [Accuracy(3, 4), Accuracy(0, 2)], [Accuracy(1, 4), Accuracy(2, 2)]
    )
    assert differences == [Accuracy(2, 4), Accuracy(-2, 2)]


def test_compute_permutation_p_value_matches_sign_test():
    differences = [Accuracy(1, 1)] * 9 + [Accuracy(-1, 1)] + [Accuracy(0, 1)] * 50
    # Of the 2**10 sign assignments, 2 * (1 + 10) have at least 9 equal signs.
    assert compute_permutation_p_value(differences) == pytest.approx(22 / 1024, abs=0.01)


@pytest.mark.parametrize(
    "signed_counts",
    [(5, -3, 2, 2, 7, -1, 4, 0, 6, -2), (-5, 3, -2, -2, -7, 1), (1, 2, 3), (4, -4, 1)],
)
def test_compute_permutation_p_value_matches_exhaustive_enumeration(signed_counts):
    sign_assignments = list(product((1, -1), repeat=len(signed_counts)))
    statistics = [abs(sumprod(signs, signed_counts)) for signs in sign_assignments]
    extreme_count = sum(statistic >= abs(sum(signed_counts)) for statistic in statistics)
    expected = extreme_count / len(sign_assignments)
    differences = [Accuracy(count, 10) for count in signed_counts]
    assert compute_permutation_p_value(differences) == pytest.approx(expected, abs=0.025)


def test_compute_permutation_p_value_identical_systems():
    assert compute_permutation_p_value([Accuracy(0, 5)] * 10) == 1


def test_compute_permutation_p_value_is_never_zero():
    assert compute_permutation_p_value([Accuracy(1, 1)] * 100) > 0
