"""Options that several commands share. Each names its flag, so a parameter may have any name."""

from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import typer

CHECK_FAILED_EXIT_STATUS = 1


def _parse_iso_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError as error:
        raise typer.BadParameter(f'"{text}" is not a date. Write it as YYYY-MM-DD.') from error


CorpusArgument = Annotated[
    Path,
    typer.Argument(help="Dialogues in any supported format: a file, a directory or a zip archive."),
]
ModelOption = Annotated[
    str, typer.Option("--model", metavar="DIR", help="A model directory, or `default`.")
]
DomainOption = Annotated[
    Path | None,
    typer.Option("--domain", metavar="DIR", help="A domain directory: schema.toml and its tables."),
]
OutputDirectoryOption = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="The directory to create.")
]
TodayOption = Annotated[
    date | None,
    typer.Option(
        "--today",
        parser=_parse_iso_date,
        metavar="YYYY-MM-DD",
        help='The reference date for relative dates such as "tomorrow".',
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Write JSON, for scripts.")]
SplitOption = Annotated[
    Literal["train", "dev", "test"] | None,
    typer.Option("--split", help="The split to read, if the corpus has splits."),
]
GoldStateOption = Annotated[
    bool, typer.Option("--gold-state", help="Start each turn from the previous turn's gold state.")
]
PredictionsOption = Annotated[
    Path | None,
    typer.Option(
        "--predictions", metavar="FILE", help="A tracker's saved predictions, in place of --model."
    ),
]
AgainstOption = Annotated[
    str | None,
    typer.Option(
        "--against", metavar="OTHER", help="A second model or predictions file to compare with."
    ),
]
ExplainOption = Annotated[
    bool,
    typer.Option(
        "--explain",
        help="Show the model's input, raw output and n-best list, and the post-processors and "
        "policy rules that applied.",
    ),
]
