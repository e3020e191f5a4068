"""The `tod data` commands."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from tod_cli.cli import options
from tod_cli.cli.log_options import add_log_options
from tod_cli.data.log_options import LogOptions

app = typer.Typer(
    no_args_is_help=True,
    help="Convert, validate and merge corpora.\n\nExample: tod data check labels.jsonl",
    rich_markup_mode=None,
)

OutputFileOption = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")
]


@app.command("import")
@add_log_options
def import_data(
    source: options.CorpusArgument,
    *,
    output_directory: options.OutputDirectoryOption,
    log_options: LogOptions,
) -> None:
    """Convert a corpus to dialogue files.

    If the corpus has a schema and tables, they are written as a domain directory.

    Example: tod data import MultiWOZ_2.1.zip -o multiwoz
    """
    from tod_cli.data.importer import import_corpus
    from tod_cli.ui.progress import show_counter

    with show_counter("Importing dialogues") as on_progress:
        split_sizes = import_corpus(source, output_directory, on_progress, log_options=log_options)
    summary = ", ".join(f"{name}.jsonl ({size:,} dialogues)" for name, size in split_sizes.items())
    if (output_directory / "domain").is_dir():
        summary += " and domain/"
    print(f"Wrote {output_directory}: {summary}.")


@app.command("export")
@add_log_options
def export_data(
    source: options.CorpusArgument,
    *,
    output_path: OutputFileOption,
    output_format: Annotated[
        Literal["tod", "multiwoz", "convlab", "pairs"],
        typer.Option(
            "--format",
            help="The output format. pairs is each turn's model input and Lev (its slot updates), "
            "as JSONL, .csv or .tsv.",
        ),
    ] = "tod",
    split: options.SplitOption = None,
    log_options: LogOptions,
) -> None:
    """Write a corpus in another format.

    Example: tod data export labels.jsonl --format convlab -o dialogues.json
    """
    from tod_cli.data.exporter import export_corpus
    from tod_cli.ui.progress import show_counter

    with show_counter("Exporting dialogues") as on_progress:
        dialogue_count = export_corpus(
            source, output_path, output_format, split, on_progress, log_options=log_options
        )
    print(f"Wrote {output_path}: {dialogue_count:,} dialogues.")


@app.command("check")
@add_log_options
def check_data(
    sources: Annotated[
        list[Path], typer.Argument(help="Files, directories or zip archives of dialogues.")
    ],
    *,
    model_name: options.ModelOption = "default",
    domain_directory: options.DomainOption = None,
    split: options.SplitOption = None,
    as_json: options.JsonOption = False,
    log_options: LogOptions,
) -> None:
    """Validate corpora, and show their statistics.

    The exit status is 1 if there is a problem.

    Example: tod data check train.jsonl test.jsonl
    """
    from tod_cli.data.corpus import open_corpus
    from tod_cli.data.validation import validate_corpora
    from tod_cli.inference.domain_choice import resolve_knowledge_base

    corpora = [open_corpus(source, log_options) for source in sources]
    kb = resolve_knowledge_base(domain_directory, corpora[0], model_name)
    validator = validate_corpora(corpora, kb, split)
    if as_json:
        print(json.dumps(validator.to_dict()))
    else:
        from tod_cli.ui.console import Terminal
        from tod_cli.ui.reports.data_check import show_validation_report

        show_validation_report(Terminal(), validator)
    if validator.problems:
        raise typer.Exit(options.CHECK_FAILED_EXIT_STATUS)


@app.command("merge")
@add_log_options
def merge_data(
    files: Annotated[list[Path], typer.Argument(help="Output files of `tod annotate`.")],
    *,
    output_path: OutputFileOption,
    as_json: options.JsonOption = False,
    log_options: LogOptions,
) -> None:
    """Merge annotators' labels, and report their agreement.

    Example: tod data merge part1.jsonl part2.jsonl -o merged.jsonl
    """
    from tod_cli.annotation.merge import merge_annotations
    from tod_cli.ui.console import Terminal, print_message
    from tod_cli.ui.reports.merge import show_merge

    result = merge_annotations(files, output_path, log_options=log_options)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        show_merge(Terminal(), result)
        print(f"Wrote {output_path}: {result.dialogue_count:,} dialogues.")
    if result.unreached_count:
        print_message(
            f"{result.unreached_count:,} more dialogues are in none of these files, because no "
            "annotator has reached them. Finish the parts, and merge again."
        )
    if result.disputed_turn_count:
        print_message(
            f"{result.disputed_turn_count:,} of {result.shared_turn_count:,} shared turns are "
            f"disputed. Resolve them with: tod annotate {output_path} -o final.jsonl"
        )
