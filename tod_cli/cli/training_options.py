"""Options that `tod train` and `tod distill` share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_MODEL = "default"

DataArgument = Annotated[
    list[Path] | None, typer.Argument(help="Training dialogues, in any supported format.")
]
ModelOutputOption = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="The model directory to write.")
]
BackboneOption = Annotated[
    str | None,
    typer.Option(
        "--backbone", metavar="NAME", help="A pretrained model: a Hugging Face id or a directory."
    ),
]
MinutesOption = Annotated[
    float | None,
    typer.Option("--minutes", min=0.1, help="The time budget of the whole command."),
]
EpochsOption = Annotated[
    float | None, typer.Option("--epochs", min=0.001, help="The maximum number of epochs.")
]
BatchSizeOption = Annotated[
    int | None,
    typer.Option("--batch-size", min=1, max=4096, help="Training examples (turns) per step."),
]
LearningRateOption = Annotated[
    float | None, typer.Option("--rate", min=0, help="The peak learning rate.")
]
SeedOption = Annotated[
    int, typer.Option("--seed", help="The seed for initialization, shuffling and synthetic data.")
]
SyntheticDataOption = Annotated[
    bool,
    typer.Option(
        "--generated/--no-generated",
        help="Add synthetic dialogues of the domain, and data augmentation.",
    ),
]


def resolve_data_paths(paths: list[Path] | None) -> tuple[str, ...]:
    """Make `paths` absolute, because a run may be resumed from another working directory."""
    return tuple(str(path.resolve()) for path in paths or ())


def resolve_stored_path(path: Path | str | None) -> str | None:
    """Make the model or domain `path` absolute, unless it is None or names the default model."""
    if path is None:
        return None
    if path == DEFAULT_MODEL:
        return DEFAULT_MODEL
    return str(Path(path).resolve())
