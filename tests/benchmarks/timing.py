"""The duration of a call, and the duration and peak memory of a process."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from tod_cli.api import Chat, Dialogue
from tod_cli.inference.protocols import ConversationModel

# A child inherits its parent's peak memory, so a small interpreter starts the measured command.
LAUNCHER_SOURCE = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
MAXRSS_UNITS_PER_MB = 1e6 if sys.platform == "darwin" else 1e3


class ProcessUsage(NamedTuple):
    """The wall-clock time and the peak resident memory of a process."""

    seconds: float
    peak_memory_mb: float


def time_call[**Parameters](
    function: Callable[Parameters, object], *args: Parameters.args, **kwargs: Parameters.kwargs
) -> float:
    """Return the seconds that `function` takes on `args` and `kwargs`."""
    start_time = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start_time


def time_chat_turns(model: ConversationModel, dialogues: Iterable[Dialogue]) -> list[float]:
    """Return the seconds that `model` takes on each user turn of `dialogues`."""
    durations = []
    for dialogue in dialogues:
        chat = Chat.open_simulated(model)
        for turn in dialogue.turns:
            durations.append(time_call(chat.say, turn.user))
    return durations


def measure_process(
    *command: object, stdin: str = "", data_directory: Path | None = None
) -> ProcessUsage:
    """Run `command` on `stdin`, with `home` or else an empty directory as TOD_HOME."""
    with tempfile.TemporaryDirectory() as empty_home:
        overrides = {"TOD_HOME": str(data_directory or empty_home), "PYTHONDONTWRITEBYTECODE": ""}
        completed = subprocess.run(
            [sys.executable, "-c", LAUNCHER_SOURCE, *map(str, command)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env=os.environ | overrides,
        )
    if completed.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{completed.stderr}")
    seconds, max_rss = map(float, completed.stdout.split())
    return ProcessUsage(seconds, max_rss / MAXRSS_UNITS_PER_MB)


def time_process(*command: object, repeat_count: int, stdin: str = "") -> float:
    """Return the median seconds of `repeat_count` runs of `command` on `stdin`."""
    usages = [measure_process(*command, stdin=stdin) for _ in range(repeat_count)]
    return statistics.median(usage.seconds for usage in usages)
