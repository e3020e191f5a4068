"""Confidence intervals and significance tests for JGA.

The errors of one dialogue's turns are correlated, so the resampling unit is the dialogue.
"""

from collections.abc import Sequence

import numpy as np

from tod_cli.evaluation.metrics.dst import Accuracy

RESAMPLE_COUNT = 2000
RANDOM_SEED = 0


def compute_bootstrap_interval(dialogue_accuracies: Sequence[Accuracy]) -> tuple[float, float]:
    """Return the 95% percentile bootstrap interval of `dialogue_accuracies`, in percent."""
    count_pairs = [
        (accuracy.correct_count, accuracy.total_count) for accuracy in dialogue_accuracies
    ]
    # Dialogues with equal counts are interchangeable, so the cost does not grow with the corpus.
    unique_pairs, frequencies = np.unique(count_pairs, axis=0, return_counts=True)  # [K, 2], [K]
    dialogue_count = frequencies.sum()
    rng = np.random.default_rng(RANDOM_SEED)
    resamples = rng.multinomial(dialogue_count, frequencies / dialogue_count, RESAMPLE_COUNT)
    correct_counts, total_counts = (resamples @ unique_pairs).T  # [2, RESAMPLE_COUNT]
    lower_bound, upper_bound = np.percentile(100 * correct_counts / total_counts, [2.5, 97.5])
    return float(lower_bound), float(upper_bound)


def compute_paired_differences(
    system_accuracies: Sequence[Accuracy], baseline_accuracies: Sequence[Accuracy]
) -> list[Accuracy]:
    """Return `system_accuracies` minus `baseline_accuracies`, in correct turns per dialogue."""
    return [
        Accuracy(system.correct_count - baseline.correct_count, system.total_count)
        for system, baseline in zip(system_accuracies, baseline_accuracies, strict=True)
    ]


def compute_permutation_p_value(differences: Sequence[Accuracy]) -> float:
    """Return the two-sided p-value of a Monte Carlo sign-flip test of the paired `differences`."""
    signed_counts = [difference.correct_count for difference in differences]
    magnitudes, frequencies = np.unique(np.abs(signed_counts), return_counts=True)  # [K], [K]
    rng = np.random.default_rng(RANDOM_SEED)
    positive_counts = rng.binomial(frequencies, 0.5, (RESAMPLE_COUNT, len(frequencies)))
    null_statistics = (2 * positive_counts - frequencies) @ magnitudes  # [RESAMPLE_COUNT]
    extreme_count = np.sum(np.abs(null_statistics) >= abs(sum(signed_counts)))
    # The observed assignment counts as one permutation, so the p-value is never 0.
    return float((extreme_count + 1) / (RESAMPLE_COUNT + 1))
