"""One row of the ablation table: a short run from the backbone, on a fixed share of the corpus."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from tests.benchmarks.accuracy import few_shot, free_text
from tests.benchmarks.commands import TOD_COMMAND, is_trained, run_evaluation, train_model
from tests.benchmarks.reporting import Results
from tod_cli.inference.model_directory import DOMAIN_DIRECTORY, resolve_model_path

SHORT_RUN = "--epochs 0.125 --batch-size 16"
ABLATIONS = {
    "plain": "--no-generated",
    "repair": "--repair-labels --no-generated",
    "augmentation": "--repair-labels",
    "generated": "--repair-labels",
    "transfer": "--repair-labels --transfer",
    "flan": "--repair-labels --no-generated --backbone google/flan-t5-small",
    "bart": "--repair-labels --no-generated --backbone facebook/bart-base",
    "full-state": "--repair-labels --no-generated --variant full-state",
}
PROGRAMS = {"augmentation": (sys.executable, "-m", f"{__package__}.tod_without_simulator")}


def run_benchmark(
    ablation: Annotated[str, typer.Argument(help=f"One of: {', '.join(ABLATIONS)}.")],
    multiwoz21: Path,
    multiwoz24: Path,
    work_directory: Path,
    services: Annotated[list[Path], typer.Argument(help="SGD services, as for few_shot.")],
    cases: free_text.CasesOption = free_text.DEFAULT_CASES_PATH,
) -> Results:
    """Train `ablation` on `multiwoz21`; score it on `multiwoz24`, `cases` and `services`.

    A finished model in WORK_DIRECTORY is reused, and an interrupted run is resumed.
    """
    if ablation not in ABLATIONS:
        raise typer.BadParameter(f"There is no ablation {ablation!r}. --help lists them.")
    model_directory = work_directory / ablation
    options = f"{SHORT_RUN} {ABLATIONS[ablation]}"
    if not is_trained(model_directory):
        domain_directory = resolve_model_path("default") / DOMAIN_DIRECTORY
        arguments = ["train", multiwoz21, "--domain", domain_directory, *shlex.split(options)]
        train_model(model_directory, arguments, PROGRAMS.get(ablation, TOD_COMMAND))
    record = run_evaluation(multiwoz24, model_directory, "--no-replies")
    return {
        "options": options,
        "jga": record["jga"],
        "jga_interval": record["jga_interval"],
        "free_text": free_text.run_benchmark(cases, str(model_directory)),
        "zero_shot": few_shot.run_benchmark(services, str(model_directory)),
    }
