"""Decisions, navigation, undo and reference dates, through the keys of the annotation screen."""

from contextlib import closing
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.annotation import (
    CTRL_C,
    DIALOGUE_RECORDS,
    ENTER,
    RIGHT,
    UTTERANCES,
    get_panel_text,
    press_keys,
    read_label_values,
    read_turn_records,
)
from tests.support.cli import run_cli, write_json_lines
from tests.support.fake_model import TODAY, ScriptedModel
from tod_cli.annotation.annotated_dialogue import AnnotatedDialogue
from tod_cli.annotation.prefetch import PredictionPrefetcher
from tod_cli.annotation.session import AnnotationSession
from tod_cli.annotation.store import AnnotationStore
from tod_cli.data.corpus import open_corpus

PASTED_NEWLINES = "\x1b[200~\r\r\r\x1b[201~"
DATED_RECORDS = [{"turns": [{"user": UTTERANCES[0], "today": "2026-11-04"}]}]  # a Wednesday


@pytest.mark.parametrize(
    ("keys", "expected_values", "expected_decision"),
    [
        (ENTER, "italian south", "accepted"),
        ("1", "south", "corrected"),
        ("db" + ENTER, "italian", "corrected"),
        ("ear n" + ENTER * 2, "italian north", "corrected"),
        ("etin" + ENTER * 2, "italian south the tin ladle", "corrected"),
        ("ear s" + ENTER * 2, "italian south", "accepted"),
        ("etime 7pm" + ENTER * 2, "19:00 italian south", "corrected"),
        ("e[restaurant] food NULL people 2" + ENTER * 2, "2 south", "corrected"),
        ("efood itlian" + ENTER + "t" + ENTER, "italian south", "accepted"),
        ("efood basque" + ENTER + "n" + ENTER, "basque south", "corrected"),
        ("etime soon" + ENTER + CTRL_C * 2 + ENTER, "italian south", "accepted"),
        (PASTED_NEWLINES + "dau" + ENTER, "italian south", "accepted"),
        ("?" + ENTER * 2, "italian south", "accepted"),
    ],
)
def test_annotate_labels_first_turn(
    annotate_file, output_path, keys, expected_values, expected_decision
):
    annotate_file(keys)
    assert read_label_values(output_path) == [expected_values, None, None]
    annotation = read_turn_records(output_path)[0]["annotation"]
    assert annotation["decision"] == expected_decision
    assert annotation["by"] == "first"


def test_annotate_carries_correction_forward_and_resumes(annotate_file, output_path):
    annotate_file("1" + ENTER)
    assert annotate_file("").cursor.turn_index == 2
    assert annotate_file(ENTER * 2).is_finished
    assert read_label_values(output_path) == ["south", "cheap south", "centre cheap", "4"]


def test_annotate_earlier_turn_keeps_later_labels_and_marks_conflict(annotate_file, output_path):
    session = annotate_file(ENTER * 3 + "bbb" + "efood spanish" + ENTER + "ear n" + ENTER * 2)
    expected_values = ["north spanish", "cheap north spanish", "centre cheap spanish"]
    assert read_label_values(output_path) == expected_values
    assert "Conflict: turn 2 sets restaurant area" in get_panel_text(session)
    assert "Conflict" not in get_panel_text(annotate_file("gconflict" + ENTER * 2 + "b"))


def test_skip_turn_writes_no_label(annotate_file, output_path):
    labeled_turns = [turn | {"state": {}} for turn in DIALOGUE_RECORDS[0]["turns"]]
    annotate_file("s1", [{"id": "d1", "turns": labeled_turns}])
    assert read_label_values(output_path) == [None, "cheap", None]
    [dialogue] = open_corpus(output_path).read_dialogues()
    assert [turn_index for turn_index, *_ in dialogue.iter_labeled_transitions()] == [1]


def test_accept_prefers_input_label_to_prediction(annotate_file, output_path):
    records = [{"turns": [{"user": UTTERANCES[0], "state": {"restaurant": {"food": "spanish"}}}]}]
    assert "The model predicts different edits" in get_panel_text(annotate_file("", records))
    annotate_file(ENTER, records)
    assert read_label_values(output_path) == ["spanish"]


def test_annotate_stores_flag_and_response_and_jumps(annotate_file, output_path):
    annotate_file("fodd" + ENTER + "r" + CTRL_C + "Better" + ENTER + "gD2" + ENTER * 2)
    first_turn, *_, last_turn = read_turn_records(output_path)
    assert first_turn["annotation"]["flag"] == "odd"
    assert first_turn["system"] == "Better"
    assert "state" not in first_turn
    assert last_turn["state"] == {"hotel": {"stars": "4"}}


def test_annotate_without_model_completes_from_schema(annotate_file, output_path):
    annotate_file("efo it" + ENTER * 3, use_model=False)
    assert read_label_values(output_path) == ["italian", "italian", None]


@settings(max_examples=15)
@given(st.lists(st.sampled_from([ENTER, "1", "s", "n", "b", RIGHT, "da", "u", "U"]), max_size=9))
def test_undo_and_redo_restore_output(kb, tmp_path_factory, keys):
    directory = tmp_path_factory.mktemp("undo")
    corpus = open_corpus(write_json_lines(directory / "in.jsonl", DIALOGUE_RECORDS))
    dialogues = [AnnotatedDialogue(dialogue) for dialogue in corpus.read_dialogues()]
    with (
        AnnotationStore(directory / "out.jsonl") as store,
        closing(PredictionPrefetcher(ScriptedModel(kb), TODAY)) as prefetcher,
    ):
        session = AnnotationSession(dialogues, store, prefetcher, kb, "first")
        press_keys(ENTER + "".join(keys) + "U" * 10, session)
        expected_text = store.path.read_text()
        press_keys("u" * 10, session)
        assert store.path.read_text() == ""
        press_keys("U" * 10, session)
        assert store.path.read_text() == expected_text


@pytest.mark.parametrize(
    ("today", "expected_date", "expected_day"),
    [(None, "2026-11-04", "thursday"), (TODAY, str(TODAY), "tuesday")],
)
def test_annotate_today_option_overrides_turn_date(
    annotate_file, output_path, today, expected_date, expected_day
):
    annotate_file("eday tomorrow" + ENTER * 2, DATED_RECORDS, today=today)
    [turn] = read_turn_records(output_path)
    assert turn["state"]["restaurant"]["day"] == expected_day
    assert turn["today"] == expected_date


@pytest.mark.parametrize("today", [TODAY, None])
def test_accept_stores_date_of_undated_turn(annotate_file, output_path, today):
    annotate_file(ENTER, today=today)
    assert read_turn_records(output_path)[0]["today"] == str(today or date.today())


def test_annotate_refuses_piped_input(tmp_path, output_path):
    input_path = write_json_lines(tmp_path / "in.jsonl", DIALOGUE_RECORDS)
    process = run_cli("annotate", input_path, "-o", output_path, stdin="\n" * 9)
    assert process.returncode == 2
    assert "needs a terminal" in process.stderr
    assert not output_path.exists()
