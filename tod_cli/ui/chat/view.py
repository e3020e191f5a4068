"""What the chat prints for a turn or a command."""

from collections.abc import Iterable, Iterator

from rich.console import Console, RenderableType
from rich.table import Table

from tod_cli.core.text_normalization import MAX_UTTERANCE_CHARACTERS
from tod_cli.dialogue.chat import Chat
from tod_cli.dialogue.explanation import explain_turn
from tod_cli.dialogue.pipeline import TurnResult
from tod_cli.dialogue.slash_commands import COMMANDS, CommandResult, InputResult
from tod_cli.ui.chat.explanation import build_explanation_sections
from tod_cli.ui.chat.turn_view import (
    Section,
    build_turn_sections,
    render_matches,
    render_sections,
    render_utterance,
)
from tod_cli.ui.console import Terminal
from tod_cli.ui.tables import build_edits_table, build_state_table, render_text

KB_COMMAND_ROW_COUNT = 20


class ChatView:
    """The display of `chat`. With `quiet`, a turn shows only its reply; `explain` adds its trace.

    Results go to standard output and messages to standard error, or both to `console`.
    """

    def __init__(
        self,
        chat: Chat,
        *,
        quiet: bool = False,
        explain: bool = False,
        console: Console | None = None,
    ) -> None:
        self._chat = chat
        self._is_quiet = quiet
        self._shows_explanation = explain
        self._output_console = console or Terminal()
        self._message_console = console or Terminal(stderr=True)

    def show_greeting(self) -> None:
        """Introduce the domain or, in a resumed conversation, repeat the last reply."""
        schema = self._chat.kb.schema
        if self._chat.turns:
            last_reply = self._chat.dialogue_state.system_response
            lines = [f"Continuing {self._chat.id}. The last reply was:", last_reply]
        else:
            lines = [schema.about, schema.example and f"Try: {schema.example}"]
        lines.append("/help lists the commands, and Ctrl-D exits.")
        for line in filter(None, lines):
            self._message_console.print(render_text(line, "dim"))
        self._message_console.print()

    def echo_lines(self, lines: Iterable[str]) -> Iterator[str]:
        """Yield `lines`, printing each first, because a terminal does not echo piped input."""
        for line in lines:
            utterance = line.strip()
            if utterance and not self._is_quiet:
                self._output_console.print(
                    render_utterance("you", utterance[:MAX_UTTERANCE_CHARACTERS])
                )
            yield line

    def show(self, result: InputResult) -> None:
        """Print the turn or the command in `result`, then its error, if any."""
        if result.turn_result:
            self._show_turn(result.turn_result)
        if result.command_result:
            self._show_command(result.command_result)
        if result.error:
            self._message_console.print(render_text(result.error, "red"))

    def _show_turn(self, result: TurnResult) -> None:
        sections: list[Section] = []
        if self._shows_explanation:
            sections += build_explanation_sections(explain_turn(self._chat.model, result))
        if self._is_quiet:
            if sections:
                self._output_console.print(render_sections(sections))
            self._output_console.print(render_text(result.reply), soft_wrap=True)
            return
        sections += build_turn_sections(self._chat.kb, result)
        self._output_console.print(
            render_sections(sections), render_utterance("bot", result.reply), ""
        )

    def _show_command(self, result: CommandResult) -> None:
        sections: list[Section] = []
        if result.edits:
            sections.append(("edits", build_edits_table(result.edits)))
        if result.view == "state":
            sections.append(("state", self._render_state(result)))
        elif result.view == "kb":
            sections.append(("KB", self._render_matches(result.domain)))
        elif result.view == "help":
            self._output_console.print(_build_help_table(), "")
        if result.message:
            self._message_console.print(render_text(result.message))
        if sections:
            reply_lines = [render_utterance("bot", result.reply)] if result.reply else []
            self._output_console.print(render_sections(sections), *reply_lines, "")

    def _render_state(self, result: CommandResult) -> RenderableType:
        """Render the belief state, highlighting the edits of `result`."""
        belief_state = self._chat.dialogue_state.belief_state
        if not belief_state:
            return render_text("(empty)", "dim")
        return build_state_table(belief_state, result.edits)

    def _render_matches(self, domain_name: str | None) -> RenderableType:
        """Render each domain's match count, and the matching rows of `domain_name`."""
        chat = self._chat
        matches = chat.find_matches(domain_name)
        if not matches:
            return render_text(
                "There are no constraints yet. /kb DOMAIN shows a whole table.", "dim"
            )
        return render_matches(
            chat.kb, chat.dialogue_state, matches, domain_name, KB_COMMAND_ROW_COUNT
        )


def _build_help_table() -> Table:
    grid = Table.grid(padding=(0, 2))
    for name, command in COMMANDS.items():
        grid.add_row(
            render_text(f"{name} {command.argument_syntax}", "bold"),
            render_text(command.description),
        )
    return grid
