"""Benchmarks of accuracy and performance: `python -m tests.benchmarks SUBCOMMAND`."""
