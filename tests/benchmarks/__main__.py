"""The entry point of `python -m tests.benchmarks`."""

import sys

from tests.benchmarks.subcommands import run_subcommand

run_subcommand(sys.argv[1:])
