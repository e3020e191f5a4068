"""The terminal output of `tod replay`, and its prompt between turns."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto

from rich.console import RenderableType
from rich.text import Text

from tod_cli.core.belief_state import SlotKey, State
from tod_cli.core.lev import format_lev
from tod_cli.dialogue.chat import Chat
from tod_cli.dialogue.explanation import explain_turn
from tod_cli.evaluation.context import EvaluationContext
from tod_cli.evaluation.model_system import ModelSystem
from tod_cli.evaluation.replay import ReplayedTurn, SystemTurnResult, get_reference_state
from tod_cli.evaluation.systems import System
from tod_cli.inference.protocols import ConversationModel
from tod_cli.storage.paths import DEFAULT_ANNOTATIONS_PATH
from tod_cli.ui.chat.explanation import build_explanation_sections
from tod_cli.ui.chat.repl import run_repl
from tod_cli.ui.chat.turn_view import (
    Section,
    build_turn_sections,
    render_sections,
    render_utterance,
)
from tod_cli.ui.console import Terminal, print_message
from tod_cli.ui.tables import build_state_table, create_table, format_value, render_text


class _StepAction(Enum):
    NEXT_TURN = auto()
    CHAT = auto()
    QUIT = auto()


class Replayer:
    """Print the turns that `system` replayed in `context`.

    With `step`, wait for a key after each turn. With `explain`, add the model's trace of it.
    """

    def __init__(
        self, context: EvaluationContext, system: System, *, step: bool, explain: bool = False
    ) -> None:
        self._console = Terminal()
        self._context = context
        self._model = system.runner.model if isinstance(system, ModelSystem) else None
        self._is_stepping = step
        self._is_explaining = explain

    def show_dialogue(
        self, turns: Sequence[ReplayedTurn], selected_turns: Iterable[ReplayedTurn]
    ) -> bool:
        """Print `selected_turns` of one dialogue's `turns`; return False if the user quits."""
        previous_index = None
        for replayed_turn in selected_turns:
            turn_index = replayed_turn.turn_index
            if previous_index != turn_index - 1:
                self._show_heading(replayed_turn)
            self._show_turn(turns, turn_index)
            previous_index = turn_index
            if not self._is_stepping:
                continue
            action = _prompt_step_action(can_chat=self._model is not None)
            if action is _StepAction.CHAT and self._model:
                self._continue_as_chat(self._model, turns[: turn_index + 1])
            if action is not _StepAction.NEXT_TURN:
                return False
        return True

    def _show_heading(self, replayed_turn: ReplayedTurn) -> None:
        self._console.rule(render_text(replayed_turn.title, "bold"), style="dim")
        previous_response = replayed_turn.dialogue.get_previous_response(replayed_turn.turn_index)
        if previous_response:
            self._console.print(render_utterance("was", previous_response, "dim"))

    def _show_turn(self, turns: Sequence[ReplayedTurn], turn_index: int) -> None:
        replayed_turn = turns[turn_index]
        sections = self._build_prediction_sections(turns, turn_index)
        if comparison := _build_comparison(replayed_turn):
            heading = "check" if replayed_turn.turn.state is None else "label"
            sections.append((heading, comparison))
        user_line = render_utterance("you", replayed_turn.turn.user)
        response_lines = _build_response_lines(replayed_turn)
        self._console.print(user_line, render_sections(sections), *response_lines, "")

    def _build_prediction_sections(
        self, turns: Sequence[ReplayedTurn], turn_index: int
    ) -> list[Section]:
        result = turns[turn_index].system_results[0]
        turn_result = result.output.turn_result
        if turn_result is None:
            previous_state = turns[turn_index - 1].system_results[0].state if turn_index else None
            return self._build_state_sections(previous_state or State(), result.state)
        sections = build_turn_sections(self._context.kb, turn_result)
        if self._is_explaining and self._model:
            explanation = explain_turn(self._model, turn_result)
            return build_explanation_sections(explanation) + sections
        return sections

    def _build_state_sections(self, previous_state: State, state: State | None) -> list[Section]:
        """Return the sections for a `state` from a predictions file, which records no Lev."""
        if state is None:
            return [("state", render_text("(no prediction)", "red"))]
        edits = previous_state.compute_edits(state)
        lev = format_lev(edits, self._context.kb.schema.get_slot_names())
        lev_view = render_text(lev, "magenta") if lev else render_text("(no change)", "dim")
        state_view = build_state_table(state, edits) if state else render_text("(empty)", "dim")
        return [("Lev", lev_view), ("state", state_view)]

    def _continue_as_chat(self, model: ConversationModel, turns: Sequence[ReplayedTurn]) -> None:
        print_message("Bookings here are simulated.")
        history = []
        for replayed_turn in turns:
            if turn_result := replayed_turn.system_results[0].output.turn_result:
                history.append((replayed_turn.turn, turn_result.dialogue_state))
        chat = Chat.open_simulated(model, self._context.today, history)
        run_repl(chat, DEFAULT_ANNOTATIONS_PATH, save_history=False)


def _prompt_step_action(*, can_chat: bool) -> _StepAction:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

    action_by_key = dict.fromkeys(("c-m", " "), _StepAction.NEXT_TURN)
    action_by_key |= dict.fromkeys(("q", "c-c", "c-d"), _StepAction.QUIT)
    hints = ["Enter: next turn", "q: quit "]
    if can_chat:
        action_by_key["c"] = _StepAction.CHAT
        hints.insert(1, "c: chat from here")

    def handle_key_press(event: KeyPressEvent) -> None:
        if action := action_by_key.get(event.key_sequence[0].key):
            event.app.exit(result=action)

    bindings = KeyBindings()
    for key in (*action_by_key, "<any>"):
        bindings.add(key)(handle_key_press)
    session: PromptSession[_StepAction] = PromptSession(key_bindings=bindings, erase_when_done=True)
    return session.prompt([("reverse", "   ".join(hints))])


def _build_response_lines(replayed_turn: ReplayedTurn) -> list[RenderableType]:
    """Return the responses of the system, of the baseline and of the recording."""
    lines: list[RenderableType] = []
    for speaker, result in zip(("bot", "vs"), replayed_turn.system_results, strict=False):
        if result.response:
            lines.append(render_utterance(speaker, result.response))
    if replayed_turn.turn.system:
        lines.append(render_utterance("was", replayed_turn.turn.system, "dim"))
    return lines


def _build_comparison(replayed_turn: ReplayedTurn) -> RenderableType | None:
    """Tabulate the slots with an error or, without a reference state, with a disagreement."""
    reference_state = get_reference_state(replayed_turn.turn)
    if reference_state is not None and not replayed_turn.has_errors:
        return render_text("correct", "green")
    keys = _find_differing_slots(replayed_turn)
    if not keys:
        return None
    results = replayed_turn.system_results
    headers = [result.system.name for result in results]
    if reference_state is not None:
        headers.insert(0, "saved" if replayed_turn.turn.state is None else "label")
    comparison_table = create_table("slot", *headers)
    for key in keys:
        cells = [_build_prediction_cell(result, key) for result in results]
        if reference_state is not None:
            cells.insert(0, render_text(format_value(reference_state.get(key)), "bold"))
        comparison_table.add_row(render_text(" ".join(key)), *cells)
    return comparison_table


def _find_differing_slots(replayed_turn: ReplayedTurn) -> list[SlotKey]:
    results = replayed_turn.system_results
    if get_reference_state(replayed_turn.turn) is None:
        system_state = results[0].state or State()
        baseline_state = results[-1].state or State()
        return [edit.key for edit in system_state.compute_edits(baseline_state)]
    keys = []
    for result in results:
        keys += [error.key for error in result.slot_errors or ()]
    return list(dict.fromkeys(keys))


def _build_prediction_cell(result: SystemTurnResult, key: SlotKey) -> Text:
    state = result.state or State()
    value_text = render_text(format_value(state.get(key)))
    for error in result.slot_errors or ():
        if error.key != key:
            continue
        if error.is_new:
            return Text.assemble(value_text, render_text(f"  {error.kind}, new", "bold red"))
        return Text.assemble(value_text, render_text(f"  {error.kind}, carried over", "yellow"))
    return value_text
