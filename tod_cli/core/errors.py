"""The exception for bad input, and the parts that its messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

MAX_LISTED_CHOICES = 20
NESTING_ERROR_MESSAGE = (
    "is nested hundreds of levels deep, which no dialogue needs. Check that it is the right file."
)


class TodError(Exception):
    """Bad input or bad usage. The message gives the location, the cause and the remedy."""


@contextmanager
def translate_os_errors() -> Iterator[None]:
    """Re-raise an `OSError` or a `RecursionError` from the block as a `TodError`."""
    try:
        yield
    except OSError as error:
        location = f"{error.filename}: " if error.filename else ""
        raise TodError(
            f"{location}{error.strerror or error}. Check the path, its permissions and the disk."
        ) from error
    except RecursionError as error:
        raise TodError(f"The input {NESTING_ERROR_MESSAGE}") from error


def check_format_version(source_location: object, version: object, latest_version: int) -> None:
    """Refuse the file at `source_location` unless its `version` is from 1 to `latest_version`."""
    if version in range(1, latest_version + 1):
        return
    if isinstance(version, int) and version > latest_version:
        remedy = "Upgrade tod."
    else:
        remedy = "No release wrote that version, so restore the original value."
    raise TodError(
        f"{source_location} has format {version}; this tod reads {latest_version}. {remedy}"
    )


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return the remedy for the unknown `name`: the closest of `choices`, else a list of them."""
    valid_names = list(choices)
    if close_matches := get_close_matches(name, valid_names, n=1):
        return f'Did you mean "{close_matches[0]}"?'
    suffix = ", ..." if len(valid_names) > MAX_LISTED_CHOICES else "."
    return f"Choose from: {', '.join(valid_names[:MAX_LISTED_CHOICES])}{suffix}"
