"""Loading and calling a user's back end: Python functions that search and book."""

import importlib.util
import logging
import sys
import traceback
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from tod_cli.core.errors import TodError, format_suggestion
from tod_cli.kb.booking_store import BookingCallback
from tod_cli.kb.failures import (
    BackendException,
    BackendMessage,
    BackendNotLoaded,
    BackendTimeout,
    BookingRefusedError,
    FailureReason,
)
from tod_cli.kb.knowledge_base import SCHEMA_FILE, KnowledgeBase
from tod_cli.kb.remote_table import RemoteTable
from tod_cli.kb.timeout_executor import TimeoutExecutor

IMPORT_TIMEOUT_SECONDS = 120

type BackendFunction = Callable[[dict[str, Any]], Any]

logger = logging.getLogger(__name__)


def connect_backend(kb: KnowledgeBase, directory: Path) -> dict[str, BookingCallback]:
    """Route the searches of `kb` to its back end, and return the booking functions by domain.

    This executes code in `directory`, so call it only for a directory that the user named.
    """
    loader = _BackendLoader(directory, kb.schema.timeout)
    tables = dict(kb.tables)
    booking_callbacks = {}
    for name, domain in kb.schema.domains.items():
        if domain.search and name not in tables:
            raise TodError(f"{directory / SCHEMA_FILE}: {name} needs a `table` of sample rows too.")
        if domain.search:
            tables[name] = RemoteTable(tables[name], loader.load_function(domain.search))
        if domain.booking and domain.booking.function:
            booking_callbacks[name] = loader.load_function(domain.booking.function)
    kb.tables = tables
    return booking_callbacks


def refuse_bookings(kb: KnowledgeBase, directory: Path) -> dict[str, BookingCallback]:
    """Return booking functions for `kb` that refuse, as the back end in `directory` may not run."""

    def refuse_booking(_request: dict[str, Any]) -> None:
        raise BookingRefusedError(BackendNotLoaded(str(directory)))

    return {
        name: refuse_booking
        for name, domain in kb.schema.domains.items()
        if domain.booking and domain.booking.function
    }


class _BackendLoader:
    """Imports the modules of one directory, and calls their functions on one worker thread."""

    def __init__(self, directory: Path, timeout_seconds: float) -> None:
        self._directory = directory
        self._timeout_seconds = timeout_seconds
        self._executor = TimeoutExecutor()
        self._get_module = cache(self._import_module)

    def load_function(self, specifier: str) -> BackendFunction:
        """Load the function that `specifier`, of the form `file.py:name`, refers to.

        The returned wrapper raises `BookingRefusedError` for any exception or timeout.
        """
        file_name, _, function_name = specifier.partition(":")
        path = self._directory / file_name
        is_module = path.name == file_name and file_name.endswith(".py") and path.is_file()
        if not (function_name and is_module):
            raise TodError(
                f'{self._directory / SCHEMA_FILE}: "{specifier}" is not a function in a file of '
                'the same directory. Write it like "backend.py:book".'
            )
        attributes = vars(self._get_module(path))
        functions = {name: value for name, value in attributes.items() if callable(value)}
        if function_name not in functions:
            suggestion = format_suggestion(function_name, functions)
            raise TodError(f'{path} has no function "{function_name}". {suggestion}')
        return partial(self._call_function, functions[function_name])

    def _import_module(self, path: Path) -> ModuleType:
        sys.path.append(str(path.resolve().parent))  # so that it can import its sibling modules
        spec = importlib.util.spec_from_file_location(f"tod_backend_{path.stem}", path)
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        sys.modules[spec.name] = module
        future = self._executor.run(
            partial(spec.loader.exec_module, module), IMPORT_TIMEOUT_SECONDS
        )
        error = future.exception() if future.done() else TimeoutError()
        if error:
            raise TodError(
                f"{path} does not load: {error!r}. Run it with Python to see the traceback."
            ) from error
        return module

    def _call_function(self, function: BackendFunction, argument: dict[str, Any]) -> Any:
        future = self._executor.run(partial(function, argument), self._timeout_seconds)
        if not future.done():
            logger.debug("%r timed out after %g seconds", function, self._timeout_seconds)
            raise BookingRefusedError(BackendTimeout(self._timeout_seconds))
        if error := future.exception():
            logger.debug("%r raised an exception", function, exc_info=error)
            raise BookingRefusedError(self._convert_exception(error)) from error
        return future.result()

    def _convert_exception(self, error: BaseException) -> FailureReason:
        """Return the reason to give the user for `error`, and log where an unexpected one arose.

        Only a deliberate refusal is quoted: the text of another exception may hold secrets.
        """
        frames = traceback.extract_tb(error.__traceback__)
        message = ""
        if isinstance(error, BookingRefusedError) and isinstance(error.reason, BackendMessage):
            message = error.reason.message
        elif type(error) is ValueError and "raise " in (frames[-1].line or ""):
            message = str(error)
        if message:
            return BackendMessage(message.rstrip("."))
        type_name = type(error).__name__
        for frame in reversed(frames):
            if Path(frame.filename).resolve().parent == self._directory.resolve():
                logger.error("%s, line %s: %s", frame.filename, frame.lineno, type_name)
                break
        return BackendException(type_name)
