"""Running `tod` commands in a subprocess. The smoke tests replace `run_command`."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tests.benchmarks.reporting import log_progress

TOD_COMMAND = (sys.executable, "-m", "tod_cli")


def run_command(*command: object) -> str:
    """Run `command` and return its standard output. Raise if its exit status is not 0."""
    arguments = [str(argument) for argument in command]
    return subprocess.check_output(arguments, encoding="utf-8")


def run_tod(*arguments: object) -> str:
    """Run `tod` with `arguments` and return its standard output."""
    return run_command(*TOD_COMMAND, *arguments)


def run_evaluation(corpus: Path, model: str | Path, *options: object) -> dict[str, Any]:
    """Return the JSON record of `tod eval` for `model` on `corpus`, with `options`."""
    record: dict[str, Any] = json.loads(
        run_tod("eval", corpus, "--model", model, "--json", *options)
    )
    return record


def is_trained(model_directory: Path) -> bool:
    """Return whether `model_directory` holds a finished model."""
    return (model_directory / "model.json").exists()


def train_model(
    model_directory: Path, arguments: Sequence[object], program: Sequence[str] = TOD_COMMAND
) -> None:
    """Run `program` with `arguments` to write `model_directory`, or resume a run that is there."""
    if model_directory.exists():
        arguments = ["train", "--resume"]
    log_progress(run_command(*program, *arguments, "-o", model_directory))
