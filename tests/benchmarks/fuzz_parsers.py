"""One parser's property test, repeated on new random inputs until it fails or time runs out."""

import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from tests.benchmarks.reporting import Results, log_progress

PROPERTY_TESTS_PATH = Path(__file__).parents[1] / "property" / "test_parsers.py"
TEST_NAME_PATTERNS = {
    "lev": "test_parse_lev_",
    "correction": "test_parse_correction_",
    "file": "test_read_corpus_",
    "schema": "test_read_schema_",
}


def run_benchmark(
    parser: Literal["lev", "correction", "file", "schema"],
    minutes: float = 20,
    profile: Annotated[str, typer.Option(help="A Hypothesis profile of conftest.py.")] = "long",
) -> Results:
    """Fuzz `parser` for `minutes`, and at least once. On a failure, print it and exit with 1."""
    command = [sys.executable, "-m", "pytest", "-q", str(PROPERTY_TESTS_PATH)]
    command.extend(["-k", TEST_NAME_PATTERNS[parser]])
    command.extend(["--hypothesis-profile", profile, "--hypothesis-show-statistics"])
    deadline = time.monotonic() + 60 * minutes
    input_count = 0
    while True:
        completed = subprocess.run(command, capture_output=True, encoding="utf-8")
        if completed.returncode:
            sys.exit(completed.stdout + completed.stderr)
        input_count += sum(map(int, re.findall(r"(\d+) passing", completed.stdout)))
        log_progress(f"{parser}: {input_count:,} inputs passed")
        if time.monotonic() >= deadline:
            return {"input_count": input_count}
