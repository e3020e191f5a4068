"""Under any sequence of commands and crashes, the output holds exactly the session's labels."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from tests.support.cli import write_json_lines
from tests.support.fake_model import TODAY, ScriptedModel
from tests.support.paths import DOMAIN_DIRECTORY
from tod_cli.annotation.assignment import Assignment, get_assigned_dialogues
from tod_cli.annotation.prefetch import PredictionPrefetcher
from tod_cli.annotation.session import AnnotationSession
from tod_cli.annotation.store import AnnotationStore
from tod_cli.api import read_corpus
from tod_cli.core.errors import TodError
from tod_cli.evaluation.context import EvaluationContext

AREA_KEY = ("restaurant", "area")
UTTERANCES = [
    "restaurant search food=italian",
    "restaurant search area=centre price=cheap",
    "restaurant book day=friday time=19:00 people=2",
    "hotel search stars=4",
    "restaurant search area=south",
]
COMMANDS = [
    AnnotationSession.accept,
    AnnotationSession.skip_turn,
    AnnotationSession.undo,
    AnnotationSession.redo,
    AnnotationSession.move_forward,
    AnnotationSession.move_back,
    lambda session: session.accept_alternative(1),
    lambda session: session.drop_edit(0),
]


class AnnotationMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.temporary_directory = TemporaryDirectory()
        directory = Path(self.temporary_directory.name)
        turns = [{"user": utterance} for utterance in UTTERANCES]
        records = [{"id": "d1", "turns": turns[:3]}, {"id": "d2", "turns": turns[2:]}]
        self.input_path = write_json_lines(directory / "in.jsonl", records)
        self.input_bytes = self.input_path.read_bytes()
        self.output_path = directory / "out.jsonl"
        self.start_session()

    def start_session(self):
        context = EvaluationContext(self.input_path, domain=DOMAIN_DIRECTORY)
        model = ScriptedModel(context.kb)
        store = AnnotationStore(self.output_path, self.input_path)
        dialogues = get_assigned_dialogues(context, Assignment(), store, model)
        self.prefetcher = PredictionPrefetcher(model, TODAY)
        self.session = AnnotationSession(dialogues, store, self.prefetcher, context.kb, "first")

    def kill_session(self):
        self.prefetcher.close()
        self.session.store._lock.release()

    def teardown(self):
        self.kill_session()
        self.temporary_directory.cleanup()

    def get_session_labels(self):
        labels = {}
        for annotated in self.session.dialogues:
            for turn_index, annotation in annotated.annotations.items():
                if annotation.is_label:
                    labels[annotated.id, turn_index] = annotated.get_state_after(turn_index)
        return labels

    def read_saved_labels(self):
        labels = {}
        if not self.output_path.exists() or not self.output_path.read_bytes():
            return labels
        for dialogue in read_corpus(self.output_path):
            for turn_index, turn in enumerate(dialogue.turns):
                if turn.state is not None:
                    labels[dialogue.id, turn_index] = turn.state
        return labels

    @rule(command=st.sampled_from(COMMANDS))
    def run_command(self, command):
        with suppress(TodError):
            command(self.session)

    @rule(area=st.sampled_from(["north", "centre", None]))
    def correct_area(self, area):
        self.session.update_draft({AREA_KEY: area})
        cursor = self.session.cursor
        self.session.accept()
        label = self.get_session_labels()[cursor.dialogue.id, cursor.turn_index]
        assert label.get(AREA_KEY) == area

    @rule()
    def kill_and_resume(self):
        expected_labels = self.get_session_labels()
        self.kill_session()
        self.start_session()
        assert self.get_session_labels() == expected_labels

    @invariant()
    def check_output_has_session_labels(self):
        assert self.read_saved_labels() == self.get_session_labels()

    @invariant()
    def check_input_is_unchanged(self):
        assert self.input_path.read_bytes() == self.input_bytes


TestAnnotationMachine = AnnotationMachine.TestCase
TestAnnotationMachine.settings = settings(
    max_examples=settings().max_examples // 8, stateful_step_count=20
)
