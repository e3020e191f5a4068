"""Starting or resuming a run for `tod train` and `tod distill`, and printing its summary."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from tod_cli.cli.process import SIGNAL_EXIT_STATUS_BASE
from tod_cli.core.errors import TodError

if TYPE_CHECKING:
    from tod_cli.training.config import TrainingConfig
    from tod_cli.training.train import TrainingSummary

# The flags whose key in the stored configuration is not their own name.
_CONFIG_KEY_BY_FLAG = {"--from": "start", "--curriculum": "saclog", "--without": "saclog"}


def run_training(
    config: TrainingConfig | None, output_directory: Path, start_time: float, *, keep_run: bool
) -> None:
    """Train with `config` into `output_directory`; if `config` is None, resume the run there.

    `--minutes` counts from the monotonic `start_time`. `keep_run` keeps the checkpoints.
    """
    from tod_cli.training.distributed import get_accelerator
    from tod_cli.training.run_directory import RUN_DIRECTORY
    from tod_cli.training.train import resume_training, train_model
    from tod_cli.training.trainer import TrainerCallbacks
    from tod_cli.ui.progress import TrainingProgress

    is_main_process = get_accelerator().is_main_process
    try:
        with TrainingProgress() as progress:
            callbacks = TrainerCallbacks()
            if is_main_process:
                callbacks = TrainerCallbacks(progress.show_stage, progress.show_step)
            if config is None:
                summary = resume_training(
                    output_directory, callbacks, start_time, keep_run=keep_run
                )
            else:
                summary = train_model(
                    config, output_directory, callbacks, start_time, keep_run=keep_run
                )
    except KeyboardInterrupt as interrupt:
        if is_main_process and (output_directory / RUN_DIRECTORY).exists():
            resume_command = f"tod train -o {output_directory} --resume"
            typer.echo(f"Stopped and saved. To resume: {resume_command}", err=True)
        raise typer.Exit(SIGNAL_EXIT_STATUS_BASE + signal.SIGINT) from interrupt
    if is_main_process:
        _print_summary(summary, output_directory)


def check_resume_options(
    context: typer.Context, config: TrainingConfig, output_directory: Path
) -> None:
    """Raise `TodError` if an option given in `context` would change the run in `output_directory`.

    `config` holds the parsed options. Repeating those that started the run is allowed.
    """
    import msgspec

    from tod_cli.training.run_directory import RunDirectory

    stored_values = msgspec.to_builtins(RunDirectory(output_directory).read_training_config())
    requested_values = msgspec.to_builtins(config)
    changed_flags = []
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if source is None or source.name != "COMMANDLINE":
            continue
        flag = parameter.opts[0]
        key = _CONFIG_KEY_BY_FLAG.get(flag, flag.removeprefix("--").replace("-", "_"))
        if key in stored_values:
            is_changed = requested_values[key] != stored_values[key]
        else:  # a log option, or one that is not stored, such as --keep-run
            requested_value = requested_values["log_options"].get(parameter.name)
            is_changed = requested_value != stored_values["log_options"].get(parameter.name)
        if is_changed:
            changed_flags.append(flag if flag.startswith("--") else flag.upper())
    if changed_flags:
        raise TodError(
            f"--resume cannot change {', '.join(changed_flags)}: {output_directory} continues "
            "with the options that started it. Omit what differs, or train into a new directory."
        )


def _print_summary(summary: TrainingSummary, model_directory: Path) -> None:
    """Print the size and scores in `summary`, and how to use `model_directory`."""
    from tod_cli.inference.model_directory import DOMAIN_DIRECTORY
    from tod_cli.kb.knowledge_base import SCHEMA_FILE
    from tod_cli.kb.schema_io import read_schema

    print(
        f"Wrote {model_directory}: {summary.example_count:,} turns "
        f"in {summary.minutes:.1f} minutes."
    )
    for name, (initial_jga, final_accuracy) in summary.scores.items():
        score_text = f"{final_accuracy.percent:.1f}"
        if initial_jga is not None:
            score_text = f"{initial_jga:.1f} before, {score_text} after"
        print(f"JGA on {name}: {score_text} ({final_accuracy.total_count:,} turns)")
    schema, _ = read_schema(model_directory / DOMAIN_DIRECTORY / SCHEMA_FILE)
    if any(domain.table for domain in schema.domains.values()):
        print(
            "The model holds the rows of the domain's tables, in the columns that the schema "
            "names. Sharing it shares them."
        )
    print(f"Try it: tod chat --model {model_directory}")
