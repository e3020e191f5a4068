"""The table of subcommands, which drives dispatch and help.

A subcommand is a module with a function `run_benchmark`. Its parameters are the command's
arguments and options, its docstring is the command's help, and it returns the results.
"""

import argparse
import contextlib
import functools
import importlib
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import typer

from tests.benchmarks.reporting import write_report

PROGRAM = "python -m tests.benchmarks"


class Subcommand(NamedTuple):
    """The package that holds a subcommand's module, and its line in the help."""

    package: str
    summary: str


ACCURACY = f"{__package__}.accuracy"
PERFORMANCE = f"{__package__}.performance"
SUBCOMMANDS = {
    "ablations": Subcommand(ACCURACY, "Train and score one row of the ablation table"),
    "architectures": Subcommand(ACCURACY, "Train and score one row of the architecture tables"),
    "calibration": Subcommand(ACCURACY, "Expected calibration error of edit confidences"),
    "cross_domain_slots": Subcommand(ACCURACY, "Accuracy on values copied from another domain"),
    "delexicalization": Subcommand(ACCURACY, "Precision and recall of the delexicalizer's spans"),
    "few_shot": Subcommand(ACCURACY, "JGA on SGD services after a short fine-tuning run"),
    "fine_tuning": Subcommand(ACCURACY, "Gain and forgetting after 30 corrections"),
    "free_text": Subcommand(ACCURACY, "Informal conversations with every state correct"),
    "label_audit": Subcommand(ACCURACY, "Precision of `tod audit` against corrected labels"),
    "postprocessors": Subcommand(ACCURACY, "Turns that each post-processor fixes and breaks"),
    "quantization": Subcommand(ACCURACY, "JGA of int8 against float32 weights"),
    "task_success": Subcommand(ACCURACY, "Tasks that a scripted user completes"),
    "zero_shot": Subcommand(ACCURACY, "JGA on SGD's dev services, with no training"),
    "annotation_latency": Subcommand(PERFORMANCE, "Keystrokes, latency and crash safety"),
    "file_io": Subcommand(PERFORMANCE, "Time and memory of scoring, reading and importing"),
    "large_tables": Subcommand(PERFORMANCE, "Start-up and turn latency by row count"),
    "latency": Subcommand(PERFORMANCE, "Inference and training beside baseline libraries"),
    "lev_vs_full_state": Subcommand(PERFORMANCE, "Decoding cost of a Lev and of the full state"),
    "scaling": Subcommand(PERFORMANCE, "Start-up, growth with input size, and a long chat"),
    "tracker_latency": Subcommand(PERFORMANCE, "Size and tracking latency of each model"),
    "fuzz_parsers": Subcommand(f"{__package__}", "Random malformed input for one parser"),
}


def run_subcommand(command_line: Sequence[str]) -> None:
    """Run the subcommand that `command_line` names, print its JSON report, and exit."""
    name = _build_parser().parse_args(command_line[:1]).subcommand
    module = importlib.import_module(f"{SUBCOMMANDS[name].package}.{name}")

    @functools.wraps(module.run_benchmark)
    def run_and_report(**arguments: Any) -> None:
        start_time = time.monotonic()
        # Standard output is reserved for the report, whatever a library prints.
        with contextlib.redirect_stdout(sys.stderr):
            results = module.run_benchmark(**arguments)
        write_report(name, arguments, results, time.monotonic() - start_time)

    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(run_and_report)
    app(list(command_line[1:]), prog_name=f"{PROGRAM} {name}")


def _build_parser() -> argparse.ArgumentParser:
    lines = [f"  {name:20}{subcommand.summary}" for name, subcommand in SUBCOMMANDS.items()]
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        description="Run one benchmark. It prints one JSON object, and progress on standard error.",
        epilog="\n".join(["subcommands:", *lines]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "subcommand", choices=SUBCOMMANDS, metavar="SUBCOMMAND", help="add --help for its options"
    )
    return parser
