"""The standard streams and termination signals of the `tod` process."""

import io
import os
import signal
import sys
from types import FrameType
from typing import TextIO

SIGNAL_EXIT_STATUS_BASE = 128  # as shells report it


def configure_standard_streams() -> None:
    """Attach closed streams to the null device, and use UTF-8 on pipes."""
    # In descriptor order, so that no file opened later is given descriptor 0, 1 or 2.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: PTH123, SIM115
    for stream, pipe_encoding in ((sys.stdin, "utf-8-sig"), (sys.stdout, "utf-8")):
        if isinstance(stream, io.TextIOWrapper):
            encoding = None if stream.isatty() else pipe_encoding
            stream.reconfigure(encoding=encoding, errors="replace")


def flush_or_discard(stream: TextIO) -> None:
    """Flush `stream`; if that fails, discard its buffer so that interpreter shutdown is silent."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def install_termination_handlers() -> None:
    """Make SIGTERM and SIGHUP unwind the stack, which removes temporary files and locks."""
    for name in ("SIGTERM", "SIGHUP"):
        signal_number = getattr(signal, name, None)  # Windows has no SIGHUP
        if signal_number and signal.getsignal(signal_number) == signal.SIG_DFL:  # not under nohup
            signal.signal(signal_number, _exit_on_signal)


def _exit_on_signal(signal_number: int, _frame: FrameType | None) -> None:
    raise SystemExit(SIGNAL_EXIT_STATUS_BASE + signal_number)
