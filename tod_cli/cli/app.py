"""The `tod` program: its commands, its logging and its exit status."""

import gc
import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from tod_cli import __version__
from tod_cli.cli import (
    annotate,
    audit,
    bookings,
    chat,
    data,
    distill,
    evaluate,
    init,
    replay,
    train,
)
from tod_cli.cli.process import (
    configure_standard_streams,
    flush_or_discard,
    install_termination_handlers,
)
from tod_cli.core.errors import TodError, translate_os_errors

# A corpus is millions of small objects, none of them in a reference cycle.
BATCH_GC_THRESHOLD = 1_000_000
BROKEN_PIPE_EXIT_STATUS = 1  # as typer reports it
BAD_INPUT_EXIT_STATUS = 2

# A command's function is named after the command, as is typer's convention.
app = typer.Typer(
    add_completion=True, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command()(chat.chat)
app.add_typer(bookings.app, name="bookings")
app.command()(replay.replay)
app.command()(annotate.annotate)
app.command()(audit.audit)
app.command("eval")(evaluate.evaluate)
app.command()(init.init)
app.command()(train.train)
app.command()(distill.distill)
app.add_typer(data.app, name="data")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"tod {__version__}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Chat with a task-oriented dialogue model, and see what it predicts.

    On each turn, the model predicts a Lev (Levenshtein belief span): the slot updates that turn
    the previous belief state into the new one.

    TOD_HOME sets the data directory. TOD_LOG=debug (or info, or warning) logs to standard error.

    Start with: tod chat
    """


def main() -> None:
    """Run the command line, and report bad input as one message with exit status 2."""
    gc.set_threshold(BATCH_GC_THRESHOLD)
    configure_standard_streams()
    install_termination_handlers()
    try:
        _run_command_line()
    except TodError as error:
        sys.exit(_report_error(error))
    finally:
        flush_or_discard(sys.stdout)
        flush_or_discard(sys.stderr)
        if "torch" not in sys.modules:  # its extensions report uncollected objects as leaks
            gc.freeze()  # skip the final collection at exit


@translate_os_errors()
def _run_command_line() -> None:
    """Configure logging if `TOD_LOG` is set, then run the command in `sys.argv`."""
    if level_name := os.environ.get("TOD_LOG"):
        from tod_cli.logging_config import configure_logging

        configure_logging(level_name)
    try:
        app(prog_name="tod")
    finally:
        sys.stdout.flush()  # so that a full disk is an error


def _report_error(error: TodError) -> int:
    """Log the cause chain of `error`, print its message, and return the exit status."""
    import logging

    from tod_cli.core.text_normalization import strip_control_characters

    if isinstance(error.__cause__, BrokenPipeError):
        return BROKEN_PIPE_EXIT_STATUS
    logging.getLogger(__name__).debug("The command failed", exc_info=error)
    with suppress(OSError):
        print(f"tod: {strip_control_characters(str(error))}", file=sys.stderr)
    return BAD_INPUT_EXIT_STATUS
