"""The `tod train` command."""

import time
from datetime import date
from enum import StrEnum
from typing import Annotated, Literal

import typer

from tod_cli.cli import options, training_options
from tod_cli.cli.log_options import add_log_options
from tod_cli.cli.training_run import check_resume_options, run_training
from tod_cli.core.architectures import ARCHITECTURES, DEFAULT_ARCHITECTURE, require_train_extra
from tod_cli.core.errors import TodError
from tod_cli.data.log_options import LogOptions


class SaclogModule(StrEnum):
    """A module of the SaCLog curriculum, which `--without` can disable."""

    PREVIEW = "preview"
    CURRICULUM = "curriculum"
    REVIEW = "review"


@add_log_options
def train(
    context: typer.Context,
    data: training_options.DataArgument = None,
    *,
    output_directory: training_options.ModelOutputOption,
    initial_checkpoint: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="The model to fine-tune.")
    ] = None,
    architecture: Annotated[
        str | None,
        typer.Option(
            "--arch",
            metavar="NAME",
            help=f"The architecture: one of {', '.join(ARCHITECTURES)}.",
            autocompletion=lambda: list(ARCHITECTURES),
        ),
    ] = None,
    backbone: training_options.BackboneOption = None,
    variant: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="An ablation from the architecture's paper."),
    ] = None,
    curriculum: Annotated[
        Literal["saclog"] | None,
        typer.Option(help="Use curriculum learning: preview, easy-to-hard training and review."),
    ] = None,
    disabled_modules: Annotated[
        list[SaclogModule] | None,
        typer.Option("--without", help="Disable this module of the curriculum; repeatable."),
    ] = None,
    domain_directory: options.DomainOption = None,
    minutes: training_options.MinutesOption = None,
    epochs: training_options.EpochsOption = None,
    batch_size: training_options.BatchSizeOption = None,
    learning_rate: training_options.LearningRateOption = None,
    weight_averaging_ratio: Annotated[
        float,
        typer.Option(
            "--blend", min=0, max=1, help="Weight averaging: the share of the --from weights."
        ),
    ] = 0.0,
    seed: training_options.SeedOption = 0,
    use_synthetic_data: training_options.SyntheticDataOption = True,
    use_schema_transfer: Annotated[
        bool,
        typer.Option("--transfer", help="Also train on synthetic schemas, for zero-shot transfer."),
    ] = False,
    train_responses: Annotated[
        bool,
        typer.Option(
            "--replies/--no-replies",
            help="Train on the dialogue acts and responses of DATA, as well as its states.",
        ),
    ] = True,
    repair_labels: Annotated[
        bool,
        typer.Option("--repair-labels", help="Repair late and missing labels, as in MultiWOZ 2.1."),
    ] = False,
    today: options.TodayOption = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Resume the run in DIR, with its original options.")
    ] = False,
    keep_run: Annotated[
        bool, typer.Option("--keep-run", help="Keep the unquantized checkpoints in DIR/run.")
    ] = False,
    log_options: LogOptions,
) -> None:
    """Train or fine-tune a model.

    The architecture, mintl by default, sets the default hyperparameters.

    Example: tod train labels.jsonl --from default --minutes 5 -o mine
    """
    start_time = time.monotonic()
    require_train_extra()
    if disabled_modules and not curriculum:
        raise TodError("--without needs a curriculum. Add --curriculum saclog, or omit --without.")
    from tod_cli.training.config import TrainingConfig

    is_default_architecture = architecture is None or architecture == DEFAULT_ARCHITECTURE
    if is_default_architecture and not (initial_checkpoint or data or backbone or variant):
        initial_checkpoint = training_options.DEFAULT_MODEL
    config = TrainingConfig(
        data=training_options.resolve_data_paths(data),
        initial_checkpoint=training_options.resolve_stored_path(initial_checkpoint or None),
        arch=architecture,
        backbone=backbone,
        variant=variant,
        saclog_modules=_list_enabled_modules(disabled_modules or []) if curriculum else (),
        domain=training_options.resolve_stored_path(domain_directory),
        minutes=minutes,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        weight_averaging_ratio=weight_averaging_ratio,
        seed=seed,
        use_synthetic_data=use_synthetic_data,
        use_schema_transfer=use_schema_transfer,
        train_responses=train_responses,
        repair_labels=repair_labels,
        today=today or date.today(),
        log_options=log_options,
    )
    if resume:
        check_resume_options(context, config, output_directory)
    run_training(None if resume else config, output_directory, start_time, keep_run=keep_run)


def _list_enabled_modules(disabled_modules: list[SaclogModule]) -> tuple[str, ...]:
    """Return the names of the SaCLog modules that are not in `disabled_modules`."""
    return tuple(module.value for module in SaclogModule if module not in disabled_modules)
