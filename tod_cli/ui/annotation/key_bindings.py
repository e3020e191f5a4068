"""The annotation screen's commands. One table drives dispatch, the footer and the help."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tod_cli.annotation.proposals import MAX_ALTERNATIVE_COUNT
from tod_cli.annotation.session import AnnotationSession
from tod_cli.ui.annotation.view import DIM_STYLE, Line

if TYPE_CHECKING:
    from tod_cli.ui.annotation.app import AnnotationApp


@dataclass(frozen=True, slots=True)
class KeyCommand:
    """A `handler` that any of `keys`, in prompt_toolkit's names, runs while no prompt is open."""

    keys: tuple[str, ...]
    handler: Callable[[AnnotationApp, AnnotationSession], None]
    display_key: str = ""  # empty to omit the command from the help
    description: str = ""
    footer_label: str = ""  # empty to omit the command from the footer


def _build_alternative_command(rank: int) -> KeyCommand:
    def accept_alternative(_: AnnotationApp, session: AnnotationSession) -> None:
        session.accept_alternative(rank)

    if rank > 1:  # the first rank's help covers all of them
        return KeyCommand((str(rank),), accept_alternative)
    display_key = f"1-{MAX_ALTERNATIVE_COUNT}"
    description = "Accept that alternative instead"
    return KeyCommand((str(rank),), accept_alternative, display_key, description, "alternative")


KEY_COMMANDS = (
    KeyCommand(
        ("c-m",),
        lambda _, session: session.accept(),
        "Enter",
        "Accept the edits, and advance",
        "accept",
    ),
    *map(_build_alternative_command, range(1, MAX_ALTERNATIVE_COUNT + 1)),
    KeyCommand(
        ("e",),
        lambda app, session: app.prompt_for_correction(session),
        "e",
        "Set a slot; the value NULL deletes it",
        "edit",
    ),
    KeyCommand(
        ("d",),
        lambda app, session: app.prompt_for_edit_to_drop(session),
        "d",
        "Drop an edit",
        "drop",
    ),
    KeyCommand(
        ("b", "left"), lambda _, session: session.move_back(), "b Left", "Go to the previous turn"
    ),
    KeyCommand(
        ("right",),
        lambda _, session: session.move_forward(),
        "Right",
        "Go to the next turn, with no decision",
    ),
    KeyCommand(("u",), lambda _, session: session.undo(), "u", "Undo", "undo"),
    KeyCommand(("U", "c-r"), lambda _, session: session.redo(), "U", "Redo"),
    KeyCommand(
        ("s",),
        lambda _, session: session.skip_turn(),
        "s",
        "Skip this turn: it gets no label",
        "skip",
    ),
    KeyCommand(
        ("n",), lambda _, session: session.skip_dialogue(), "n", "Skip the rest of this dialogue"
    ),
    KeyCommand(
        ("f",), lambda app, session: app.prompt_for_flag(session), "f", "Flag this turn with a note"
    ),
    KeyCommand(
        ("r",),
        lambda app, session: app.prompt_for_response(session),
        "r",
        "Correct the system response",
    ),
    KeyCommand(
        ("g",),
        lambda app, session: app.prompt_for_jump_target(session),
        "g",
        "Go to a turn, a #dialogue, an id, or the next flag, conflict, skipped or disputed",
    ),
    KeyCommand(
        ("t",),
        lambda app, _: app.prompt_for_utterance(),
        "t",
        "Type the next user utterance, in live mode",
    ),
    KeyCommand(("?", "h"), lambda app, _: app.show_help(), "?", "Show these keys", "help"),
    KeyCommand(
        ("q",), lambda app, _: app.exit(), "q", "Quit. Every decision is already saved", "quit"
    ),
)


def render_help() -> Iterator[Line]:
    """Yield a line for each documented command."""
    for command in KEY_COMMANDS:
        if command.display_key:
            yield [("bold", f"{command.display_key:>7}  "), ("", command.description)]


def render_footer() -> Line:
    """Return the line that lists the most frequent commands."""
    line: Line = []
    for command in KEY_COMMANDS:
        if command.footer_label:
            line += [("bold", command.display_key), (DIM_STYLE, f" {command.footer_label}  ")]
    return line
