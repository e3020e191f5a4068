"""The options that resolve what a chat log leaves ambiguous."""

from dataclasses import dataclass
from typing import Literal, TypedDict

from tod_cli.core.errors import TodError

type DateOrder = Literal["dmy", "mdy"]


@dataclass(frozen=True, slots=True, kw_only=True)
class LogOptions:
    """How to read a chat log. A field that is left unset is inferred from the file."""

    speaker_column: str | None = None
    text_column: str | None = None
    dialogue_column: str | None = None
    timestamp_column: str | None = None
    user_speakers: tuple[str, ...] = ()
    system_speakers: tuple[str, ...] = ()
    date_order: DateOrder | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        """Validate `date_order` and `encoding`, and store the speaker names as tuples."""
        for field_name in ("user_speakers", "system_speakers"):
            names = getattr(self, field_name)
            object.__setattr__(self, field_name, (names,) if isinstance(names, str) else (*names,))
        if self.date_order not in (None, "dmy", "mdy"):
            raise TodError(f'date_order is "{self.date_order}". Use "dmy" or "mdy".')
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError) as error:
            raise TodError(
                f'--encoding "{self.encoding}" is not a text codec. '
                "Use a Python codec name, such as utf-8, cp1250 or shift_jis."
            ) from error


class LogKeywords(TypedDict, total=False):
    """The fields of `LogOptions`, as keyword arguments of the public API."""

    speaker_column: str | None
    text_column: str | None
    dialogue_column: str | None
    timestamp_column: str | None
    user_speakers: tuple[str, ...]
    system_speakers: tuple[str, ...]
    date_order: DateOrder | None
    encoding: str | None


DEFAULT_LOG_OPTIONS = LogOptions()
