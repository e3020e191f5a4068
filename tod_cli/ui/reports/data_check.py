"""The report of `tod data check`, as tables."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

from tod_cli.data.validation import CorpusValidator, Problem
from tod_cli.ui.tables import create_numeric_table, create_table, render_text

MAX_PROBLEMS_PER_KIND = 15

_EDIT_OPERATIONS = ("INS", "SUB", "DEL")


def show_validation_report(console: Console, validator: CorpusValidator) -> None:
    """Print the corpus statistics and the problems that `validator` collected to `console`."""
    console.print(_build_statistics_table(validator), "")
    domains_table = _build_domains_table(validator)
    if domains_table.row_count:
        console.print(domains_table, "")
    problems_by_kind: dict[str, list[Problem]] = {}
    for problem in validator.problems:
        problems_by_kind.setdefault(problem.kind, []).append(problem)
    for kind, problems in problems_by_kind.items():
        console.print(_build_problems_table(kind, problems), "")
    if not validator.problems:
        console.print("No problems found.")


def _build_statistics_table(validator: CorpusValidator) -> Table:
    """Tabulate the numbers of dialogues, turns, labels and edits in each file or split."""
    statistics_table = create_numeric_table("", "dialogues", "turns", "labelled", *_EDIT_OPERATIONS)
    for name, statistics in validator.partitions.items():
        edit_counts = [statistics.edit_counts[operation] for operation in _EDIT_OPERATIONS]
        counts = (
            statistics.dialogue_count,
            statistics.turn_count,
            statistics.labeled_turn_count,
            *edit_counts,
        )
        statistics_table.add_row(render_text(name), *(f"{count:,}" for count in counts))
    return statistics_table


def _build_domains_table(validator: CorpusValidator) -> Table:
    """Tabulate the number of dialogues with each domain in each file or split."""
    domains_table = create_numeric_table("dialogues with", *validator.partitions)
    domain_counters = [statistics.domain_counts for statistics in validator.partitions.values()]
    for domain_name in sorted(set[str]().union(*domain_counters)):
        counts = [f"{counter[domain_name]:,}" for counter in domain_counters]
        domains_table.add_row(render_text(domain_name), *counts)
    return domains_table


def _build_problems_table(kind: str, problems: Sequence[Problem]) -> Table:
    """Tabulate the first `problems`, which are all of `kind`."""
    problems_table = create_table(kind, "count", "first in")
    for problem in problems[:MAX_PROBLEMS_PER_KIND]:
        problems_table.add_row(
            render_text(problem.description),
            f"{problem.count:,}",
            render_text(problem.first_location),
        )
    omitted_count = len(problems) - MAX_PROBLEMS_PER_KIND
    if omitted_count > 0:
        problems_table.add_row(render_text(f"and {omitted_count:,} more: see --json", "dim"))
    return problems_table
