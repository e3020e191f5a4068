"""The chat's input loops: on a terminal, on a pipe, and in JSON. Each imports what it needs."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import TextIO

from tod_cli.dialogue.chat import Chat
from tod_cli.dialogue.json_output import serialize_input_result
from tod_cli.dialogue.slash_commands import CommandResult, handle_input


def run_repl(
    chat: Chat,
    annotations_path: Path,
    *,
    quiet: bool = False,
    explain: bool = False,
    save_history: bool = True,
) -> None:
    """Run each input line in `chat` and display its result, until `/quit` or the end of input.

    `/fix` writes to `annotations_path`. `quiet` displays only the replies, and `explain` adds each
    turn's explanation. With `save_history`, later prompts can recall the typed lines.
    """
    from tod_cli.ui.chat.view import ChatView
    from tod_cli.ui.console import configure_interactive_gc, is_interactive

    view = ChatView(chat, quiet=quiet, explain=explain)
    view.show_greeting()
    has_terminal = is_interactive()
    if has_terminal:
        from tod_cli.ui.chat.prompt import read_prompt_lines

        lines = read_prompt_lines(chat.kb, save_history=save_history)
        configure_interactive_gc()
    else:
        lines = view.echo_lines(sys.stdin)
    fix_handler = partial(_handle_fix, annotations_path=annotations_path, has_terminal=has_terminal)
    for line in filter(str.strip, lines):
        result = handle_input(chat, line, fix_handler)
        view.show(result)
        if result.should_quit:
            break


def run_json_repl(
    chat: Chat, annotations_path: Path, output_stream: TextIO, *, explain: bool = False
) -> None:
    """Run each line of standard input in `chat`, and write one JSON line to `output_stream`.

    `/fix` writes to `annotations_path`. `explain` adds each turn's explanation.
    """
    fix_handler = partial(_handle_fix, annotations_path=annotations_path, has_terminal=False)
    for line in filter(str.strip, sys.stdin):
        result = handle_input(chat, line, fix_handler)
        record = serialize_input_result(chat, result, explain=explain)
        print(json.dumps(record), file=output_stream, flush=True)
        if result.should_quit:
            break


def _handle_fix(
    chat: Chat, arguments: str, *, annotations_path: Path, has_terminal: bool
) -> CommandResult:
    """Run `/fix`, importing the annotation package on first use."""
    from tod_cli.ui.chat.fix_command import run_fix_command

    return run_fix_command(chat, arguments, annotations_path, on_terminal=has_terminal)
