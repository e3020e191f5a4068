"""`/fix`: label a chat's last turn, on the annotation screen or with a one-line correction."""

from contextlib import closing
from pathlib import Path

from tod_cli.annotation.live_session import LiveAnnotation
from tod_cli.annotation.session import AnnotationSession, get_annotator_name
from tod_cli.annotation.store import AnnotationStore
from tod_cli.core.errors import TodError
from tod_cli.dialogue.chat import Chat
from tod_cli.dialogue.slash_commands import CommandResult


def run_fix_command(
    chat: Chat, correction: str, output_path: Path, *, on_terminal: bool
) -> CommandResult:
    """Label the last turn of `chat` with `correction`, and save it to `output_path`.

    An empty `correction` opens the annotation screen, which requires `on_terminal`.
    """
    if not (correction or on_terminal):
        raise TodError("With no terminal, type the correction too: /fix DOMAIN SLOT VALUE")
    previous_state = chat.dialogue_state.belief_state
    with (
        AnnotationStore(output_path) as store,
        closing(LiveAnnotation(chat, store, get_annotator_name())) as live,
    ):
        previously_saved = store.dialogues.get(chat.id)
        _annotate_last_turn(live.start_session(), correction)
        if store.dialogues.get(chat.id) == previously_saved:
            return CommandResult(message="No decision was made.")
    edits = previous_state.compute_edits(chat.dialogue_state.belief_state)
    response = live.amended_result.dialogue_state.system_response if live.amended_result else ""
    return CommandResult("state", f"Saved to {output_path}.", edits, reply=response)


def _annotate_last_turn(session: AnnotationSession, correction: str) -> None:
    if correction:
        parser = session.correction_parser
        session.update_draft(parser.validate_updates(parser.parse_updates(correction)))
        session.accept()
    else:
        from tod_cli.ui.annotation.app import AnnotationApp

        AnnotationApp(session, exit_when_finished=True).run()
