"""The `tod distill` command."""

import time
from datetime import date
from typing import Annotated

import typer

from tod_cli.cli import options, training_options
from tod_cli.cli.log_options import add_log_options
from tod_cli.cli.training_run import run_training
from tod_cli.core.architectures import require_train_extra
from tod_cli.data.log_options import LogOptions


@add_log_options
def distill(
    data: training_options.DataArgument = None,
    *,
    output_directory: training_options.ModelOutputOption,
    teacher: Annotated[str, typer.Option(metavar="MODEL", help="The teacher: a bert-pair model.")],
    backbone: training_options.BackboneOption = None,
    student_layer_count: Annotated[
        int, typer.Option("--layers", min=1, max=48, help="The student's number of layers.")
    ] = 6,
    domain_directory: options.DomainOption = None,
    minutes: training_options.MinutesOption = None,
    epochs: training_options.EpochsOption = None,
    batch_size: training_options.BatchSizeOption = None,
    learning_rate: training_options.LearningRateOption = None,
    seed: training_options.SeedOption = 0,
    use_synthetic_data: training_options.SyntheticDataOption = True,
    today: options.TodayOption = None,
    log_options: LogOptions,
) -> None:
    """Train a small student model on a large teacher's scores.

    `tod train --resume` continues an interrupted run.

    Example: tod distill woz2 --teacher large -o small
    """
    start_time = time.monotonic()
    require_train_extra()
    from tod_cli.training.config import TrainingConfig

    config = TrainingConfig(
        data=training_options.resolve_data_paths(data),
        arch="bert-pair",
        backbone=backbone,
        teacher=training_options.resolve_stored_path(teacher),
        student_layer_count=student_layer_count,
        domain=training_options.resolve_stored_path(domain_directory),
        minutes=minutes,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
        use_synthetic_data=use_synthetic_data,
        today=today or date.today(),
        log_options=log_options,
    )
    run_training(config, output_directory, start_time, keep_run=False)
