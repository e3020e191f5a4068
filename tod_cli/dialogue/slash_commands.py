"""Handling an input line as a turn or a command. One table drives dispatch, help and completion."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tod_cli.core.belief_state import Edit
from tod_cli.core.errors import TodError, format_suggestion, translate_os_errors
from tod_cli.core.text_normalization import strip_control_characters
from tod_cli.dialogue.chat import Chat, clean_line
from tod_cli.dialogue.pipeline import TurnResult

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class CommandResult:
    """What a slash command did, and which `view` to display for it."""

    view: Literal["state", "kb", "help"] | None = None
    message: str = ""
    edits: tuple[Edit, ...] = ()
    domain: str | None = None  # whose rows the "kb" view lists
    reply: str = ""  # the new system response, if the command ran the last turn again
    should_quit: bool = False


type CommandHandler = Callable[[Chat, str], CommandResult]


@dataclass(frozen=True, slots=True)
class SlashCommand:
    """A command's argument syntax and description for `/help`, and its handler."""

    argument_syntax: str
    description: str
    handler: CommandHandler | None  # None for /fix, whose handler the front end supplies
    completable_argument_count: int = 0  # how many of domain, slot and value it takes


@dataclass(frozen=True, slots=True)
class InputResult:
    """The outcome of one line. Beside a turn or a command, `error` means that saving failed."""

    turn_result: TurnResult | None = None
    command: str | None = None
    command_result: CommandResult | None = None
    error: str | None = None

    @property
    def should_quit(self) -> bool:
        """Whether the line ends the chat."""
        return self.command_result is not None and self.command_result.should_quit


def handle_input(chat: Chat, line: str, fix_handler: CommandHandler | None = None) -> InputResult:
    """Run `line` in `chat` as a slash command or a turn. `fix_handler` implements `/fix`.

    A `TodError` is returned as the result's `error`, so that the conversation can continue.
    """
    turn_result = None
    command_name = None
    command_result = None
    error_message = None
    try:
        with translate_os_errors():
            cleaned_line = clean_line(line)
            if cleaned_line.startswith("/"):
                command_name, command_result = _dispatch_command(chat, cleaned_line, fix_handler)
            else:
                turn_result = chat.say(cleaned_line)
            chat.flush_transcript()
    except TodError as error:
        logger.debug("The input line failed", exc_info=True)
        error_message = strip_control_characters(str(error))
    return InputResult(turn_result, command_name, command_result, error_message)


def _dispatch_command(
    chat: Chat, line: str, fix_handler: CommandHandler | None
) -> tuple[str, CommandResult]:
    """Run the slash command in `line`, and return its name and its result."""
    name, _, arguments = line.partition(" ")
    name = name.lower()
    arguments = arguments.strip()
    command = COMMANDS.get(name)
    if command is None:
        raise TodError(f'There is no command "{name}". {format_suggestion(name, COMMANDS)}')
    if arguments and not command.argument_syntax:
        raise TodError(f"{name} takes no arguments.")
    handler = command.handler or fix_handler
    if handler is None:
        raise TodError(f"{name} cannot be used here. /set corrects a slot.")
    logger.debug("Running %s with arguments=%r", name, arguments)
    return name, handler(chat, arguments)


def _show_state(_chat: Chat, _arguments: str) -> CommandResult:
    return CommandResult("state")


def _show_matches(chat: Chat, arguments: str) -> CommandResult:
    if not arguments:
        return CommandResult("kb", domain=chat.dialogue_state.active_domain)
    domain_name = chat.correction_parser.get_domain(arguments).name
    if not chat.kb.get_searchable_table(domain_name):
        raise TodError(f"{domain_name} has no table to search.")
    return CommandResult("kb", domain=domain_name)


def _set_slots(chat: Chat, arguments: str) -> CommandResult:
    updates = chat.correction_parser.parse_updates(arguments)
    return _build_correction_result(chat.set(updates))


def _unset_slots(chat: Chat, arguments: str) -> CommandResult:
    keys = chat.correction_parser.parse_slot_keys(arguments)
    edits = chat.dialogue_state.belief_state.compute_edits_for_updates(dict.fromkeys(keys))
    return _build_correction_result(chat.apply_correction(edits))


def _build_correction_result(edits: tuple[Edit, ...]) -> CommandResult:
    return CommandResult("state", "" if edits else "Nothing changed.", edits)


def _undo_last_event(chat: Chat, _arguments: str) -> CommandResult:
    previous_state = chat.dialogue_state.belief_state
    previous_turns = list(chat.turns)
    booking = chat.undo()
    message = "Undone."
    has_removed_turn = len(chat.turns) < len(previous_turns)
    if has_removed_turn and "state" in previous_turns[-1]:
        message += " The label that /fix saved stays, until you /fix this conversation again."
    if booking and booking.status == "cancelled":
        message += f" Booking {booking.reference} is cancelled."
    elif booking:
        message += f" Booking {booking.reference} is back to {booking.description}."
    edits = previous_state.compute_edits(chat.dialogue_state.belief_state)
    return CommandResult("state", message, edits)


def _reset_conversation(chat: Chat, _arguments: str) -> CommandResult:
    chat.reset()
    return CommandResult(message="This is a new conversation. Earlier bookings stay active.")


def _save_conversation(chat: Chat, arguments: str) -> CommandResult:
    try:
        path = Path(arguments.strip("\"'")).expanduser() if arguments else None
    except RuntimeError as error:
        raise TodError(
            f"Cannot expand the home directory in {arguments}. Give an absolute path."
        ) from error
    saved_path = chat.save(path)
    return CommandResult(message=f"Saved to {saved_path}, as every later turn will be.")


def _show_help(_chat: Chat, _arguments: str) -> CommandResult:
    return CommandResult("help")


def _quit_chat(_chat: Chat, _arguments: str) -> CommandResult:
    return CommandResult(should_quit=True)


COMMANDS = {
    "/state": SlashCommand("", "Show the belief state", _show_state),
    "/kb": SlashCommand("[DOMAIN]", "Show the available rows that match", _show_matches, 1),
    "/set": SlashCommand("DOMAIN SLOT VALUE", "Correct a slot", _set_slots, 3),
    "/unset": SlashCommand("DOMAIN [SLOT]", "Clear a slot, or a whole domain", _unset_slots, 2),
    "/fix": SlashCommand(
        "[DOMAIN SLOT VALUE]", "Correct the last turn, and save it as a label", None, 3
    ),
    "/undo": SlashCommand(
        "", "Revert the last turn or correction, and its booking", _undo_last_event
    ),
    "/reset": SlashCommand("", "Start a new conversation", _reset_conversation),
    "/save": SlashCommand("[FILE]", "Save to a dialogue file, from now on", _save_conversation),
    "/help": SlashCommand("", "Show these commands", _show_help),
    "/quit": SlashCommand("", "Exit, as Ctrl-D does", _quit_chat),
}
