"""After any sequence of chat events and process kills, the stored conversation is consistent."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings, strategies
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from tests.support.fake_model import TODAY, ScriptedModel
from tests.support.paths import DOMAIN_DIRECTORY
from tod_cli.core.belief_state import State
from tod_cli.data.corpus import read_corpus
from tod_cli.dialogue.chat import Chat
from tod_cli.dialogue.slash_commands import handle_input
from tod_cli.kb.booking_store import BookingStore
from tod_cli.kb.knowledge_base import KnowledgeBase

KB = KnowledgeBase.open(DOMAIN_DIRECTORY)
INPUT_LINES = [
    "restaurant search food=italian",
    "restaurant search area=south",
    "hotel search stars=4",
    "restaurant search food=",
    "restaurant book day=friday time=19:00 people=2",
    "restaurant yes",
    "restaurant no",
    "restaurant cancel",
    "restaurant change people=3",
    "/set hotel stars 3",
    "/set restaurant area north",
    "/unset restaurant",
    "/set hotel x y",
]


class ChatStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.working_directory = Path(tempfile.mkdtemp())
        self.monkeypatch = pytest.MonkeyPatch()
        self.monkeypatch.setenv("TOD_HOME", str(self.working_directory / "home"))
        self.chat = Chat.open_persistent(ScriptedModel(KB), TODAY)
        self.save_path = None
        self.expected_snapshots = [(State(), set())]  # the initial one, then one for each event

    def teardown(self):
        self.simulate_kill()
        self.monkeypatch.undo()
        shutil.rmtree(self.working_directory)

    def take_snapshot(self):
        """Return the belief state, and the active bookings that are stored."""
        bookings = BookingStore.open_persistent().list_active_bookings(self.chat.id)
        descriptions = {(booking.reference, booking.description) for booking in bookings}
        return self.chat.dialogue_state.belief_state, descriptions

    def simulate_kill(self):
        """Release the lock and flush nothing, as the operating system does for a killed process."""
        self.chat._event_log.close()

    @rule(line=strategies.sampled_from(INPUT_LINES))
    def send_line(self, line):
        result = handle_input(self.chat, line)
        if result.turn_result or (result.command_result and result.command_result.edits):
            self.expected_snapshots.append(self.take_snapshot())

    @rule()
    def undo_event(self):
        has_events = len(self.expected_snapshots) > 1
        result = handle_input(self.chat, "/undo")
        assert (result.error is None) == has_events
        if has_events:
            self.expected_snapshots.pop()

    @rule()
    def save_conversation(self):
        self.save_path = self.working_directory / "saved.jsonl"
        assert handle_input(self.chat, f"/save {self.save_path}").error is None

    @rule()
    def kill_and_resume(self):
        self.simulate_kill()
        self.chat = Chat.open_persistent(ScriptedModel(KB), TODAY, resume=True)
        self.save_path = None

    @invariant()
    def check_state_and_bookings(self):
        assert self.take_snapshot() == self.expected_snapshots[-1]

    @invariant()
    def check_saved_dialogue(self):
        if not (self.save_path and self.chat.turns):
            return
        dialogues = read_corpus(self.save_path)
        [saved_dialogue] = [dialogue for dialogue in dialogues if dialogue.id == self.chat.id]
        expected_utterances = [turn["user"] for turn in self.chat.turns]
        assert [turn.user for turn in saved_dialogue.turns] == expected_utterances
        assert all(turn.state is None for turn in saved_dialogue.turns)


TestChatStateMachine = ChatStateMachine.TestCase
TestChatStateMachine.settings = settings(
    max_examples=settings().max_examples // 8, stateful_step_count=20
)
