"""Scoring on services of the Schema-Guided Dialogue data set (SGD; Rastogi et al. 2020)."""

from pathlib import Path

from tests.benchmarks.commands import run_evaluation, run_tod
from tests.benchmarks.reporting import Results

TODAY_OPTION = ("--today", "2019-03-01")  # the date on which SGD's dialogues are set


def create_service_domain(domain_directory: Path, schema_path: Path, table_path: Path) -> None:
    """Run `tod init` on `schema_path`, and on `table_path` if that file exists."""
    tables = [table_path] if table_path.exists() else []
    run_tod("init", *tables, "--schema", schema_path, "-o", domain_directory)


def score_dialogues(dialogue_path: Path, model: str | Path, domain_directory: Path) -> Results:
    """Return the state-tracking scores of `model` on `dialogue_path`, in `domain_directory`."""
    options = ["--domain", domain_directory, *TODAY_OPTION, "--no-replies"]
    record = run_evaluation(dialogue_path, model, *options)
    return {metric: record[metric] for metric in ("jga", "jga_interval", "slot_f1", "turns")}
