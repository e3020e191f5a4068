"""An annotator that knows the gold labels and presses keys in the real annotation application."""

import asyncio
import itertools
import time
from collections.abc import Mapping, Sequence

from prompt_toolkit.input import PipeInput

from tod_cli.annotation.session import AnnotationSession
from tod_cli.api import State
from tod_cli.core.belief_state import SlotKey, SlotUpdates
from tod_cli.core.slot_value import OneOf, SlotValue
from tod_cli.evaluation.value_matching import ValueMatcher
from tod_cli.ui.annotation.app import AnnotationApp

ENTER = "\r"
DOWN = "\x1b[B"
CTRL_C = "\x03"
MAX_PREFIX_LENGTH = 12
FREE_TEXT_PENALTY = 6  # keystrokes, to move past the suggestions to the typed line


class SimulatedAnnotator:
    """Reaches each gold label with the fewest keystrokes that the screen offers."""

    def __init__(
        self,
        session: AnnotationSession,
        keyboard: PipeInput,
        gold_states: Mapping[str, Sequence[State]],
        matcher: ValueMatcher,
    ) -> None:
        """Annotate `session` through `keyboard`; `gold_states` has each dialogue id's labels."""
        self.keystroke_counts: list[int] = []  # one for each turn
        self.accept_latencies: list[float] = []
        self.correction_latencies: list[float] = []
        self.incorrect_count = 0
        self.late_alternatives_count = 0
        self._session = session
        self._keyboard = keyboard
        self._gold_states = gold_states
        self._matcher = matcher
        self._rendered = asyncio.Event()
        self._is_key_pending = False
        self._screen = AnnotationApp(session)
        self._screen.application.key_processor.after_key_press += self._on_key_press
        self._screen.application.after_render += self._on_render

    async def annotate_turns(self, max_turn_count: int | None, reading_seconds: float) -> None:
        """Annotate up to `max_turn_count` turns, pausing for `reading_seconds` before each."""
        application = asyncio.ensure_future(self._screen.application.run_async())
        await self._rendered.wait()
        while not self._session.is_finished and len(self.keystroke_counts) != max_turn_count:
            self.keystroke_counts.append(0)
            await asyncio.sleep(reading_seconds)
            cursor = self._session.cursor
            await self._annotate_turn(self._gold_states[cursor.dialogue.id][cursor.turn_index])
        self._screen.exit()
        await application

    def _on_key_press(self, _sender: object) -> None:
        self._is_key_pending = False

    def _on_render(self, _sender: object) -> None:
        # Prefetched alternatives also trigger a render, which is not the response to a pending key.
        if not self._is_key_pending:
            self._rendered.set()

    async def _annotate_turn(self, gold_state: State) -> None:
        session = self._session
        self.late_alternatives_count += not session.has_alternatives
        while not session.has_alternatives and self._find_errors(session.draft, gold_state):
            self._rendered.clear()
            await self._rendered.wait()
        for rank, proposal in enumerate(session.proposals):
            if self._find_errors(proposal.updates, gold_state):
                continue
            if rank == 0:
                self.accept_latencies.append(await self._press_key(ENTER))
            else:
                self.correction_latencies.append(await self._press_key(str(rank)))
            return
        for key in self._find_errors(session.draft, gold_state):
            edited_keys = [edit.key for edit in session.edits]
            if key in edited_keys and key not in self._find_errors({}, gold_state):
                await self._press_key("d")
                if len(edited_keys) > 1:
                    await self._press_key(chr(ord("a") + edited_keys.index(key)))
            else:
                await self._set_slot(key, gold_state.get(key))
        self.incorrect_count += bool(self._find_errors(session.draft, gold_state))
        self.correction_latencies.append(await self._press_key(ENTER))

    async def _set_slot(self, key: SlotKey, value: str | None) -> None:
        await self._press_key("e")
        text = value or "NULL"
        if literals := SlotValue.parse(text).literals:
            text = OneOf(literals[:1]).serialize()  # any one of a label's alternatives is correct
        full_line = f"{' '.join(key)} {text}"
        keystrokes = self._find_shortest_completion(key, value, text)
        if keystrokes is not None and len(keystrokes) < len(full_line) + FREE_TEXT_PENALTY:
            await self._press_keys(keystrokes)
        else:
            await self._press_keys(full_line)
            await self._press_keys([DOWN] * len(self._screen.suggestions))
        await self._press_key(ENTER)
        if self._screen.prompt and self._screen.prompt.choices:
            await self._press_key("n")
        while self._screen.prompt:  # the schema rejects the gold value
            await self._press_key(CTRL_C)

    def _find_shortest_completion(
        self, key: SlotKey, value: str | None, text: str
    ) -> list[str] | None:
        """Return the fewest keystrokes that select `value`, spelled `text`, for the slot `key`."""
        prompt = self._screen.prompt
        assert prompt is not None
        assert prompt.autocompleter is not None
        domain, slot = key
        slot_prefixes = ["", *(f"{slot[:length]} " for length in (1, 2, 3))]
        slot_prefixes.append(f"{domain[:2]} {slot[:3]} ")
        text = text.lower().removeprefix("the ")[:MAX_PREFIX_LENGTH]
        candidates = []
        for slot_prefix, length in itertools.product(slot_prefixes, range(len(text) + 1)):
            prefix = slot_prefix + text[:length]
            for rank, suggestion in enumerate(prompt.autocompleter.get_suggestions(prefix)):
                if suggestion.key == key and self._matcher.has_overlap(
                    suggestion.serialized_value, value
                ):
                    candidates.append([*prefix, *[DOWN] * rank])
        return min(candidates, key=len, default=None)

    def _find_errors(self, updates: SlotUpdates, gold_state: State) -> list[SlotKey]:
        return self._matcher.find_mismatched_slots(
            self._session.previous_state.with_updates(updates), gold_state
        )

    async def _press_keys(self, keystrokes: Sequence[str]) -> None:
        for keystroke in keystrokes:
            await self._press_key(keystroke)

    async def _press_key(self, keystroke: str) -> float:
        """Send `keystroke`, and return the seconds until the screen is rendered."""
        self.keystroke_counts[-1] += 1
        self._rendered.clear()
        self._is_key_pending = True
        start_time = time.perf_counter()
        self._keyboard.send_text(keystroke)
        await self._rendered.wait()
        return time.perf_counter() - start_time
