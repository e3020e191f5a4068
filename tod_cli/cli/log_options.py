"""The command-line options of every command that reads a corpus."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

from tod_cli.data.log_options import LogOptions


def _declare_column_option(description: str) -> Any:
    """Return the type of an option that names the column holding `description`."""
    help_text = f"The column or JSON key of a chat log that holds {description}."
    return Annotated[str | None, typer.Option(metavar="NAME", help=help_text)]


_OPTION_TYPES = {
    "speaker_column": _declare_column_option("the speaker"),
    "text_column": _declare_column_option("the utterance"),
    "dialogue_column": _declare_column_option("the dialogue id (`none`: one dialogue)"),
    "timestamp_column": _declare_column_option("the timestamp (`none`: ignore timestamps)"),
    "user_speakers": Annotated[
        list[str] | None,
        typer.Option(
            "--user-speaker",
            metavar="NAME",
            help="A speaker who is the user; repeatable. Other speakers are the system.",
        ),
    ],
    "system_speakers": Annotated[
        list[str] | None,
        typer.Option(
            "--system-speaker",
            metavar="NAME",
            help="A speaker who is the system; repeatable. Other speakers are the user.",
        ),
    ],
    "date_order": Annotated[
        Literal["dmy", "mdy"] | None,
        typer.Option(help="The field order of a timestamp such as 03/04/2027."),
    ],
    "encoding": Annotated[
        str | None, typer.Option(metavar="CODEC", help="The input's text encoding, such as cp1250.")
    ],
}


def add_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the `log_options` parameter of `command` with one option for each of its fields."""

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        values = {name: arguments.pop(name) for name in _OPTION_TYPES}
        specified_values = {name: value for name, value in values.items() if value is not None}
        command(**arguments, log_options=LogOptions(**specified_values))

    parameters = dict(inspect.signature(command).parameters)
    del parameters["log_options"]
    for name, annotation in _OPTION_TYPES.items():
        parameters[name] = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
        )
    # typer reads both the signature and the annotations.
    signature = inspect.Signature(list(parameters.values()))
    run_command.__signature__ = signature  # type: ignore[attr-defined]
    run_command.__annotations__ = {
        name: parameter.annotation for name, parameter in parameters.items()
    }
    return run_command
