"""The `tod annotate` command."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tod_cli.cli import options
from tod_cli.cli.log_options import add_log_options
from tod_cli.core.errors import TodError
from tod_cli.data.log_options import LogOptions
from tod_cli.storage.paths import DEFAULT_ANNOTATIONS_PATH

if TYPE_CHECKING:
    from tod_cli.annotation.assignment import Assignment
    from tod_cli.annotation.store import AnnotationStore
    from tod_cli.dialogue.chat import Chat
    from tod_cli.evaluation.context import EvaluationContext


@add_log_options
def annotate(
    file: Annotated[
        Path | None,
        typer.Argument(help="Dialogues in any format. Omit it to annotate a live chat."),
    ] = None,
    output_path: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The training JSONL to write.")
    ] = DEFAULT_ANNOTATIONS_PATH,
    model: options.ModelOption = "default",
    domain: options.DomainOption = None,
    split: options.SplitOption = None,
    order: Annotated[
        Literal["file", "unsure", "audit"],
        typer.Option(help="unsure: lowest confidence first. audit: highest audit score first."),
    ] = "file",
    part: Annotated[
        str | None, typer.Option(metavar="1/3", help="Annotate only this part of the dialogues.")
    ] = None,
    overlap: Annotated[
        str, typer.Option(metavar="10%", help="The percentage of dialogues that all parts share.")
    ] = "0%",
    annotator: Annotated[
        str | None,
        typer.Option("--by", metavar="NAME", help="The annotator. [default: your login name]"),
    ] = None,
    *,
    use_proposals: Annotated[
        bool, typer.Option("--proposals/--no-proposals", help="Propose the model's predictions.")
    ] = True,
    today: options.TodayOption = None,
    log_options: LogOptions,
) -> None:
    """Label belief states, and write training JSONL. Run the same command again to resume.

    Example: tod annotate logs.csv -o labels.jsonl
    """
    from tod_cli.ui.console import is_interactive, print_message

    if not is_interactive():
        raise TodError("annotate needs a terminal, so that piped input cannot create labels.")
    if not file and (part or split or order != "file"):
        raise TodError("--order, --part and --split need a FILE. Name one, or omit them.")
    from tod_cli.annotation.assignment import Assignment
    from tod_cli.annotation.session import get_annotator_name
    from tod_cli.annotation.store import AnnotationStore
    from tod_cli.dialogue.bot import Bot
    from tod_cli.evaluation.context import EvaluationContext

    annotator = annotator or get_annotator_name()
    with AnnotationStore(output_path, file) as store:
        print_message(f"Saving annotations to {output_path}.")
        if file is None:
            _annotate_chat(Bot(model, domain).chat(today=today), store, annotator)
        else:
            context = EvaluationContext(file, model, domain, today, log_options=log_options)
            assignment = Assignment(split, order, part, overlap)
            _annotate_corpus(context, assignment, store, annotator, use_proposals=use_proposals)
    if store.dialogues:
        noun = "turn" if store.label_count == 1 else "turns"
        print(f"{output_path} has {store.label_count:,} labeled {noun}.")
    else:
        print("No decision was made.")


def _annotate_chat(chat: Chat, store: AnnotationStore, annotator: str) -> None:
    from tod_cli.annotation.live_session import LiveAnnotation
    from tod_cli.ui.annotation.app import AnnotationApp
    from tod_cli.ui.console import configure_interactive_gc

    with closing(LiveAnnotation(chat, store, annotator)) as live:
        configure_interactive_gc()
        AnnotationApp(None, live).run()


def _annotate_corpus(
    context: EvaluationContext,
    assignment: Assignment,
    store: AnnotationStore,
    annotator: str,
    *,
    use_proposals: bool,
) -> None:
    from tod_cli.annotation.assignment import get_assigned_dialogues, load_proposal_model
    from tod_cli.annotation.prefetch import PredictionPrefetcher
    from tod_cli.annotation.session import AnnotationSession
    from tod_cli.ui.annotation.app import AnnotationApp
    from tod_cli.ui.console import configure_interactive_gc, print_message
    from tod_cli.ui.progress import show_counter

    model = load_proposal_model(context) if use_proposals else None
    if use_proposals and model is None:
        print_message(
            f"The model {context.model_name} was not trained on this domain, "
            "so it makes no proposals."
        )
    with show_counter("Ranking dialogues") as on_progress:
        dialogues = get_assigned_dialogues(context, assignment, store, model, on_progress)
    with closing(PredictionPrefetcher(model, context.today)) as prefetcher:
        configure_interactive_gc()
        AnnotationApp(AnnotationSession(dialogues, store, prefetcher, context.kb, annotator)).run()
