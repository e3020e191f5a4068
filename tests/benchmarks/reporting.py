"""A benchmark's output: progress on standard error, and one JSON report on standard output."""

import json
import os
import platform
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from tod_cli import __version__

type Results = dict[str, Any]

LIBRARIES = ("ctranslate2", "numpy", "onnxruntime", "tokenizers", "torch", "transformers")
CPU_INFO_PATH = Path("/proc/cpuinfo")


def log_progress(message: str) -> None:
    """Print `message` on standard error."""
    print(message, file=sys.stderr, flush=True)


def run_measurements(
    measurements: Mapping[str, Callable[[], Results]], names: Sequence[str] | None
) -> Results:
    """Run the `measurements` that `names` selects, or all of them; return the results by name."""
    results = {}
    for name in names or measurements:
        log_progress(f"Measuring {name}")
        results[name] = measurements[name]()
        log_progress(json.dumps(results[name]))
    return results


def compute_percent(count: int, total_count: int) -> float | None:
    """Return `count` as a percentage of `total_count`, or None if `total_count` is 0."""
    if total_count == 0:
        return None
    return round(100 * count / total_count, 2)


def write_report(name: str, arguments: Mapping[str, Any], results: Results, seconds: float) -> None:
    """Print the `results` of the benchmark `name`, which ran for `seconds` with `arguments`."""
    report = {
        "benchmark": name,
        "arguments": arguments,
        "environment": describe_environment(),
        "seconds": round(seconds, 1),
        "results": results,
    }
    print(json.dumps(report, indent=2, default=str, allow_nan=False))


def describe_environment() -> dict[str, Any]:
    """Return the versions and the hardware that a measurement depends on."""
    return {
        "tod": __version__,
        "python": platform.python_version(),
        "libraries": {library: _get_installed_version(library) for library in LIBRARIES},
        "platform": platform.platform(),
        "processor": _get_processor_name(),
        "core_count": os.process_cpu_count(),
    }


def _get_installed_version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _get_processor_name() -> str:
    # On Linux, platform.processor() gives at most the instruction set.
    if CPU_INFO_PATH.exists():
        for line in CPU_INFO_PATH.read_text("utf-8").splitlines():
            field, _, value = line.partition(":")
            if field.strip() == "model name":
                return value.strip()
    return platform.processor() or platform.machine()
