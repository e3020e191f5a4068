"""The full-screen annotation application: its prompts, key dispatch and layout."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from string import ascii_lowercase

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, FilterOrBool
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import Dimension, HSplit, Layout, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.processors import BeforeInput

from tod_cli.annotation.autocomplete import (
    Autocompleter,
    Suggestion,
    UnknownValue,
    collect_confirmed_values,
)
from tod_cli.annotation.live_session import LiveAnnotation
from tod_cli.annotation.session import AnnotationSession
from tod_cli.core.belief_state import SlotUpdates
from tod_cli.core.errors import TodError, translate_os_errors
from tod_cli.core.text_normalization import strip_control_characters
from tod_cli.data.preprocessing.gazetteer import Gazetteer
from tod_cli.ui.annotation.key_bindings import KEY_COMMANDS, KeyCommand, render_footer, render_help
from tod_cli.ui.annotation.view import (
    DIM_STYLE,
    ERROR_STYLE,
    Line,
    render_header,
    render_history,
    render_panel,
    wrap_lines,
)
from tod_cli.ui.tables import format_value

ESCAPE_TIMEOUT_SECONDS = 0.05  # to tell the Esc key from the start of an escape sequence
MAX_QUERY_LENGTH = 200  # characters of the input line that completion uses


@dataclass(frozen=True, slots=True)
class InputPrompt:
    """A request for a line of text or, with `choices`, for one of those keys."""

    message: str
    on_submit: Callable[[str], None]
    choices: str = ""
    autocompleter: Autocompleter | None = None


class AnnotationApp:
    """The screen for `session`, or for the sessions that `live` starts after each utterance.

    With `exit_when_finished` it exits after the last decision.
    """

    def __init__(
        self,
        session: AnnotationSession | None,
        live: LiveAnnotation | None = None,
        *,
        exit_when_finished: bool = False,
    ) -> None:
        self.session = session
        self.prompt: InputPrompt | None = None
        self.suggestions: list[Suggestion] = []
        self._live = live
        self._exit_when_finished = exit_when_finished
        self._get_gazetteer = cache(Gazetteer)
        store_owner = session or live
        self._confirmed_values: set[Suggestion] = set()
        if store_owner:
            self._confirmed_values = collect_confirmed_values(store_owner.store)
        self._selected_index = 0  # in `suggestions`; their count selects the typed text
        self._error_message = ""
        self._is_help_visible = False
        self._buffer = Buffer(multiline=False, on_text_changed=lambda _: self._update_suggestions())
        self.application: Application[None] = Application(
            self._build_layout(),
            key_bindings=self._build_key_bindings(),
            full_screen=True,
            max_render_postpone_time=0,
            before_render=self._load_alternatives,
            after_render=self._start_prefetch,
        )
        self.application.ttimeoutlen = ESCAPE_TIMEOUT_SECONDS
        self.application.timeoutlen = ESCAPE_TIMEOUT_SECONDS
        if live:
            self.prompt_for_utterance()

    def run(self) -> None:
        """Show the screen until the annotator quits."""
        self.application.run()

    def exit(self) -> None:
        """Close the screen."""
        if not self.application.is_done:
            self.application.exit()

    def show_help(self) -> None:
        """Show the list of commands until the next command key."""
        self._is_help_visible = True

    # Prompts

    def prompt_for_utterance(self) -> None:
        """Ask for the next user utterance of a live chat."""
        if self._live is None:
            raise TodError("That key is for live mode. Run `tod annotate` with no FILE.")
        self._set_prompt(InputPrompt("you> ", partial(self._submit_utterance, self._live)))

    def prompt_for_correction(self, session: AnnotationSession, initial_text: str = "") -> None:
        """Ask for a slot and a value to add to the draft of `session`, from `initial_text`."""
        response, utterance = session.cursor.dialogue.get_exchange(session.cursor.turn_index)
        autocompleter = Autocompleter(
            session.correction_parser,
            self._get_gazetteer(session.kb),
            (utterance, response),
            self._confirmed_values,
        )
        on_submit = partial(self._submit_correction, session, autocompleter)
        self._set_prompt(InputPrompt("set> ", on_submit, autocompleter=autocompleter), initial_text)

    def prompt_for_edit_to_drop(self, session: AnnotationSession) -> None:
        """Drop an edit from the draft of `session`; ask which one if there are several."""
        letters = ascii_lowercase[: len(session.edits)]
        if len(letters) <= 1:
            session.drop_edit(0)
            return

        def drop_edit(letter: str) -> None:
            session.drop_edit(letters.index(letter))

        self._set_prompt(InputPrompt(f"Drop which edit? a-{letters[-1]} ", drop_edit, letters))

    def prompt_for_flag(self, session: AnnotationSession) -> None:
        """Ask for a note on the current turn of `session`."""
        note = session.cursor.annotation.flag
        self._set_prompt(InputPrompt("note> ", session.set_flag), note or "")

    def prompt_for_response(self, session: AnnotationSession) -> None:
        """Ask for the corrected system response of the current turn of `session`."""
        response = session.cursor.annotation.corrected_response or session.cursor.turn.system
        self._set_prompt(InputPrompt("reply> ", session.correct_response), response or "")

    def prompt_for_jump_target(self, session: AnnotationSession) -> None:
        """Ask for the turn to which the cursor of `session` moves."""
        self._set_prompt(InputPrompt("go to> ", session.move_cursor_to))

    def _set_prompt(self, prompt: InputPrompt | None, initial_text: str = "") -> None:
        self.prompt = prompt
        self._buffer.reset()
        self._buffer.insert_text(strip_control_characters(initial_text))
        self._update_suggestions()

    def _submit_utterance(self, live: LiveAnnotation, utterance: str) -> None:
        if not utterance:
            self.prompt_for_utterance()
        elif utterance == "/reset":
            live.chat.reset()
            self.session = None
            self.prompt_for_utterance()
        elif utterance.startswith("/"):
            raise TodError("The only command here is /reset. Esc goes back, and Ctrl-D quits.")
        else:
            live.chat.say(utterance)
            self.session = live.start_session()

    def _submit_correction(
        self, session: AnnotationSession, autocompleter: Autocompleter, text: str
    ) -> None:
        suggestion = self._selected_suggestion
        if suggestion and suggestion.is_validated:
            session.update_draft(suggestion.updates)
            return
        correction = str(suggestion) if suggestion else text
        if correction:
            updates, unknown_values = autocompleter.parse_correction(correction)
            self._confirm_values(session, updates, unknown_values)

    def _confirm_values(
        self,
        session: AnnotationSession,
        updates: SlotUpdates,
        unknown_values: Sequence[UnknownValue],
    ) -> None:
        """Ask whether each of `unknown_values` is a typo; then add `updates` to the draft."""
        if not unknown_values:
            session.update_draft(updates)
            return
        unknown_value, *remaining_values = unknown_values
        entered = unknown_value.entered
        nearest = unknown_value.nearest

        def submit_choice(choice: str) -> None:
            if choice == "n":
                self._confirmed_values.add(entered)
                self._confirm_values(session, updates, remaining_values)
            elif nearest:
                self._confirm_values(session, {**updates, **nearest.updates}, remaining_values)
            else:
                self.prompt_for_correction(session, str(entered))

        slot_name = " ".join(entered.key)
        problem = f'{slot_name} has no value "{format_value(entered.serialized_value)}".'
        typo_choice = "t: a typo"
        if nearest:
            typo_choice += f' for "{format_value(nearest.serialized_value)}"'
        message = strip_control_characters(f"{problem}  {typo_choice}  n: a new value ")
        self._set_prompt(InputPrompt(message, submit_choice, choices="tn"))

    # Completion

    @property
    def _selected_suggestion(self) -> Suggestion | None:
        if self._selected_index < len(self.suggestions):
            return self.suggestions[self._selected_index]
        return None

    def _update_suggestions(self) -> None:
        self.suggestions = []
        self._selected_index = 0
        if self.prompt and self.prompt.autocompleter:
            query = self._buffer.text[:MAX_QUERY_LENGTH]
            self.suggestions = self.prompt.autocompleter.get_suggestions(query)

    def _move_selection(self, offset: int) -> None:
        self._selected_index = (self._selected_index + offset) % (len(self.suggestions) + 1)

    def _insert_suggestion(self) -> None:
        if suggestion := self._selected_suggestion:
            self._set_prompt(self.prompt, str(suggestion))

    # Key dispatch

    def _build_key_bindings(self) -> KeyBindings:
        bindings = KeyBindings()
        has_prompt = Condition(lambda: self.prompt is not None)
        has_choice_prompt = Condition(lambda: bool(self.prompt and self.prompt.choices))
        has_text_prompt = has_prompt & ~has_choice_prompt

        def bind_key(key: str, condition: FilterOrBool, handler: Callable[[], None]) -> None:
            register = bindings.add(key, filter=condition, eager=key == "escape")
            register(lambda _: self._run_handler(handler))

        # Outside a text prompt, pasted text and unbound keys must not make decisions.
        for key in ("<any>", "<bracketed-paste>", "c-m"):
            bindings.add(key, filter=~has_text_prompt)(lambda _: None)
        for command in KEY_COMMANDS:
            for key in command.keys:
                bind_key(key, ~has_prompt, partial(self._run_command, command))
        for letter in ascii_lowercase:
            bind_key(letter, has_choice_prompt, partial(self._submit_choice, letter))
        bind_key("c-m", has_text_prompt, lambda: self._submit_input(self._buffer.text))
        bind_key("c-i", has_text_prompt, self._insert_suggestion)
        bind_key("down", has_text_prompt, partial(self._move_selection, 1))
        bind_key("up", has_text_prompt, partial(self._move_selection, -1))
        bind_key("escape", has_prompt, self._dismiss_prompt)
        bind_key("c-c", True, self._handle_interrupt)
        bind_key("c-d", True, self.exit)
        return bindings

    def _run_handler(self, handler: Callable[[], None]) -> None:
        """Run `handler`. If it raises `TodError`, show the message and restore the prompt."""
        previous_prompt = self.prompt
        self._error_message = ""
        was_finished = self._is_finished
        if self.session:
            self.session.pause_prefetch()
        try:
            with translate_os_errors():
                handler()
        except TodError as error:
            self.prompt = previous_prompt
            self._error_message = str(error)
        if self._is_finished and not was_finished:
            if self._exit_when_finished:
                self.exit()
            elif self._live:
                self.prompt_for_utterance()

    @property
    def _is_finished(self) -> bool:
        return self.session is not None and self.session.is_finished

    def _run_command(self, command: KeyCommand) -> None:
        if self._is_help_visible:
            self._is_help_visible = False
        elif self.session:
            command.handler(self, self.session)

    def _submit_choice(self, letter: str) -> None:
        if self.prompt and letter in self.prompt.choices:
            self._submit_input(letter)

    def _submit_input(self, text: str) -> None:
        prompt = self.prompt
        if prompt is None:
            return
        self.prompt = None
        prompt.on_submit(strip_control_characters(text).strip())
        if self.prompt is None:  # `on_submit` opened no further prompt
            self._set_prompt(None)

    def _dismiss_prompt(self) -> None:
        if self.session:  # before a live chat's first turn, the prompt is all that there is
            self._set_prompt(None)

    def _handle_interrupt(self) -> None:
        """Clear the input line; if it is empty, close the prompt; if there is none, exit."""
        if self._buffer.text:
            self._set_prompt(self.prompt)
        elif self.prompt and self.session:
            self._set_prompt(None)
        else:
            self.exit()

    # Rendering

    def _load_alternatives(self, _: Application[None]) -> None:
        if self.session:
            self.session.load_alternatives()

    def _start_prefetch(self, application: Application[None]) -> None:
        if self.session:
            self.session.start_prefetch(application.invalidate)

    def _build_layout(self) -> Layout:
        prompt_prefix = BeforeInput(lambda: self.prompt.message if self.prompt else "", "bold")
        input_control = BufferControl(self._buffer, [prompt_prefix])
        input_window = Window(input_control, wrap_lines=True, dont_extend_height=True)
        body_control = FormattedTextControl(self._get_body_fragments)
        windows = [
            _build_text_window(self._render_header, style="reverse", height=1),
            Window(body_control, wrap_lines=True, height=Dimension(min=1, preferred=3)),
            Window(height=1, char="─", style=DIM_STYLE),
            _build_text_window(self._render_panel),
            input_window,
            _build_text_window(self._render_hints),
        ]
        return Layout(HSplit(windows), focused_element=input_window)

    def _get_body_fragments(self) -> StyleAndTextTuples:
        # The cursor marker scrolls the window to its last line.
        return [*wrap_lines(self._render_body()), ("[SetCursorPosition]", "")]

    def _render_header(self) -> Iterator[Line]:
        if self.session:
            yield render_header(self.session)
        else:
            yield [("", " Type a user utterance.")]

    def _render_body(self) -> Iterator[Line]:
        if self._is_help_visible:
            yield from render_help()
        elif self.session:
            yield from render_history(self.session)
        elif self._live:
            schema = self._live.chat.kb.schema
            example = f"Try: {schema.example}" if schema.example else ""
            yield [(DIM_STYLE, f"{schema.about} {example}")]

    def _render_panel(self) -> Iterator[Line]:
        if self.session and not self._is_help_visible:
            yield from render_panel(self.session)

    def _render_hints(self) -> Iterator[Line]:
        for index, suggestion in enumerate(self.suggestions):
            if index == self._selected_index:
                yield [("", "   > "), ("reverse", str(suggestion))]
            else:
                yield [("", f"     {suggestion}")]
        if self._error_message:
            yield [(ERROR_STYLE, self._error_message)]
        if self.prompt:
            completion_keys = "Tab complete  Up/Down select  " if self.prompt.autocompleter else ""
            yield [(DIM_STYLE, f"{completion_keys}Esc back  Ctrl-D quit")]
        elif self._is_finished:
            yield [("bold fg:ansigreen", "Every turn is done and saved. q quits, and b goes back.")]
        else:
            yield render_footer()


def _build_text_window(
    render_lines: Callable[[], Iterable[Line]], style: str = "", height: int | None = None
) -> Window:
    control = FormattedTextControl(lambda: wrap_lines(render_lines()), show_cursor=False)
    return Window(control, wrap_lines=True, dont_extend_height=True, style=style, height=height)
