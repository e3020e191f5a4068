"""Press keys on the annotation screen, and read the files that it writes."""

from contextlib import closing
from pathlib import Path

from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

from tests.support.cli import parse_json_lines, write_json_lines
from tests.support.fake_model import TODAY, ScriptedModel
from tod_cli.annotation.assignment import Assignment, get_assigned_dialogues
from tod_cli.annotation.prefetch import PredictionPrefetcher
from tod_cli.annotation.session import AnnotationSession
from tod_cli.annotation.store import AnnotationStore
from tod_cli.data.corpus import open_corpus
from tod_cli.evaluation.context import EvaluationContext
from tod_cli.ui.annotation.app import AnnotationApp
from tod_cli.ui.annotation.view import render_panel

ENTER = "\r"
TAB = "\t"
RIGHT = "\x1b[C"
CTRL_C = "\x03"
CTRL_D = "\x04"

UTTERANCES = [
    "restaurant search food=italian area=south",
    "search price=cheap",
    "search area=centre",
]
DIALOGUE_RECORDS = [
    {"id": "d1", "turns": [{"user": text, "system": "Try the Tin Ladle"} for text in UTTERANCES]},
    {"id": "d2", "turns": [{"user": "hotel search stars=4"}]},
]


def press_keys(keys, session=None, live=None):
    """Run the annotation screen for `session` or `live` on `keys`, then quit."""
    with create_pipe_input() as keyboard, create_app_session(keyboard, DummyOutput()):
        keyboard.send_text(keys + CTRL_D)
        AnnotationApp(session, live).run()


def run_annotation(
    directory,
    kb,
    keys,
    dialogues=DIALOGUE_RECORDS,
    *,
    input_name="in.jsonl",
    output_name="out.jsonl",
    annotator="first",
    today=TODAY,
    use_model=True,
    **assignment_options,
):
    """Annotate `dialogues`, records or a path, with `keys`; return the session as they left it."""
    input_path = dialogues
    if not isinstance(dialogues, Path):
        input_path = write_json_lines(directory / input_name, dialogues)
    model = ScriptedModel(kb) if use_model else None
    context = EvaluationContext(input_path, domain=kb.directory, today=today)
    with (
        AnnotationStore(directory / output_name, input_path) as store,
        closing(PredictionPrefetcher(model, today)) as prefetcher,
    ):
        queue = get_assigned_dialogues(context, Assignment(**assignment_options), store, model)
        session = AnnotationSession(queue, store, prefetcher, kb, annotator)
        if keys:
            press_keys(keys, session)
    return session


def read_turn_records(path):
    """Return the JSON record of every turn in `path`."""
    turn_records = []
    for dialogue_record in parse_json_lines(path.read_text()):
        turn_records += dialogue_record["turns"]
    return turn_records


def read_label_values(path):
    """Return for each turn in `path` its label's sorted values as one string, or None."""
    label_values = []
    for dialogue in open_corpus(path).read_dialogues():
        for turn in dialogue.turns:
            is_labeled = turn.state is not None
            label_values.append(" ".join(sorted(turn.state.values())) if is_labeled else None)
    return label_values


def get_panel_text(session):
    """Return the text below the dialogue history on the screen of `session`."""
    text_lines = []
    for line in render_panel(session):
        text_lines.append("".join(text for _, text in line))
    return "\n".join(text_lines)
