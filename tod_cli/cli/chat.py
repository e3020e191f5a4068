"""The `tod chat` command."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tod_cli.cli import options
from tod_cli.storage.paths import DEFAULT_ANNOTATIONS_PATH

if TYPE_CHECKING:
    from tod_cli.kb.knowledge_base import KnowledgeBase


def chat(
    *,
    model_name: options.ModelOption = "default",
    domain_directory: options.DomainOption = None,
    save_path: Annotated[
        Path | None,
        typer.Option("--save", metavar="FILE", help="Add the conversation to this dialogue file."),
    ] = None,
    resume: Annotated[
        bool,
        typer.Option(
            "--continue",
            help="Resume the last conversation; --domain or --save restricts the choice.",
        ),
    ] = False,
    annotations_path: Annotated[
        Path,
        typer.Option("--annotations", metavar="FILE", help="The file that /fix writes labels to."),
    ] = DEFAULT_ANNOTATIONS_PATH,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show only the replies.")] = False,
    explain: options.ExplainOption = False,
    today: options.TodayOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Talk to the bot, and see what its model predicts.

    Each turn shows the Lev (Levenshtein belief span: the turn's slot updates), the edits that it
    makes, the new belief state and the matching rows of the knowledge base (KB).

    Example: tod chat --save chats.jsonl
    """
    from tod_cli.dialogue.bot import Bot
    from tod_cli.ui.chat.repl import run_json_repl, run_repl

    output_stream = sys.stdout
    # What a back end prints must stay out of the JSON.
    with redirect_stdout(sys.stderr if as_json else output_stream):
        if resume and domain_directory is None:
            bot = Bot.load_for_last_conversation(model_name, save_path)
            _report_unused_backend(bot.model.kb)
        else:
            bot = Bot(model_name, domain_directory, real=True)
        with bot.chat(today=today, save=save_path, resume=resume) as conversation:
            if as_json:
                run_json_repl(conversation, annotations_path, output_stream, explain=explain)
            else:
                run_repl(conversation, annotations_path, quiet=quiet, explain=explain)


def _report_unused_backend(kb: KnowledgeBase) -> None:
    """Say how to run the back end of `kb`, if it has one."""
    from tod_cli.core.text_normalization import strip_control_characters
    from tod_cli.kb.location import is_model_copy

    if kb.directory is None or is_model_copy(kb.directory):
        return
    domains = kb.schema.domains.values()
    has_search_function = any(domain.search for domain in domains)
    has_booking_function = any(domain.booking and domain.booking.function for domain in domains)
    if has_search_function or has_booking_function:
        message = f"This domain's back end is not running. To run it, add --domain {kb.directory}"
        typer.echo(strip_control_characters(message), err=True)
