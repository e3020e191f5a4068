"""Diagnostic logging to standard error, which the `TOD_LOG` environment variable enables."""

import logging
import sys

from tod_cli.core.errors import TodError

LOG_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING}
PACKAGE_LOGGER_NAME = "tod_cli"

_HANDLER_NAME = "TOD_LOG"
_RECORD_FORMAT = "%(asctime)s.%(msecs)03d %(levelname)s %(name)s: %(message)s"
_TIME_FORMAT = "%H:%M:%S"


class _EscapingFormatter(logging.Formatter):
    """A formatter whose output can neither control a terminal nor imitate another record."""

    def format(self, record: logging.LogRecord) -> str:
        """Format `record` with control characters escaped and continuation lines indented."""
        lines = super().format(record).split("\n")
        return "\n  ".join(_escape_control_characters(line) for line in lines)

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        """Format the message of `record` as a single line."""
        return _escape_control_characters(super().formatMessage(record))


class _StandardErrorHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """A handler that follows `sys.stderr`, which a progress bar replaces while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        """Write `record` to the current standard error."""
        self.stream = sys.stderr
        super().emit(record)


def configure_logging(level_name: str) -> None:
    """Send the package's log records of `level_name` or above to standard error.

    Raise `TodError` unless `level_name` is in `LOG_LEVELS`, ignoring case. A second call only
    changes the level.
    """
    level = LOG_LEVELS.get(level_name.strip().lower())
    if level is None:
        raise TodError(
            f"TOD_LOG={level_name!r} is not a log level. "
            f"Set it to one of {', '.join(LOG_LEVELS)}, or unset it."
        )
    package_logger = logging.getLogger(PACKAGE_LOGGER_NAME)
    package_logger.setLevel(level)
    if any(handler.name == _HANDLER_NAME for handler in package_logger.handlers):
        return
    handler = _StandardErrorHandler()
    handler.name = _HANDLER_NAME
    handler.setFormatter(_EscapingFormatter(_RECORD_FORMAT, _TIME_FORMAT))
    package_logger.addHandler(handler)
    package_logger.propagate = False  # a handler on the root logger would repeat each record


def _escape_control_characters(text: str) -> str:
    """Replace each unprintable character of `text` with its Python escape sequence."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )
