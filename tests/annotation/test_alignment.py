"""Resuming an annotation after its input changed."""

import pytest

from tests.support.annotation import ENTER, read_turn_records
from tests.support.cli import parse_json_lines, write_json_lines
from tests.support.fake_model import TODAY
from tod_cli.core.errors import TodError

FOOD = "restaurant search food=italian"
PRICE = "search price=cheap please"
AREA = "search area=south"
HOTEL = "hotel search stars=4"
TAXI = "taxi search leave=10:00"


def create_records(*dialogues):
    records = []
    for utterances in dialogues:
        records.append({"turns": [{"user": utterance} for utterance in utterances]})
    return records


def create_dated_records(iso_date):
    return [{"turns": [{"user": FOOD, "today": iso_date}]}]


def read_labels(path):
    return {turn["user"]: turn["state"] for turn in read_turn_records(path) if "state" in turn}


@pytest.mark.parametrize("id_field", [{}, {"id": "d1"}])
def test_resume_shows_repunctuated_turn_and_keeps_labels(annotate_file, output_path, id_field):
    edited_utterance = PRICE.replace("please", ", please")
    annotate_file(ENTER * 3, [create_records([FOOD, PRICE, AREA])[0] | id_field])
    expected_states = list(read_labels(output_path).values())
    records = [create_records([FOOD, edited_utterance, AREA])[0] | id_field]
    assert annotate_file("", records).cursor.turn.user == edited_utterance
    assert list(read_labels(output_path).values()) == expected_states
    assert not annotate_file("", records).is_finished
    assert annotate_file(ENTER, records).is_finished


def test_resume_withholds_label_of_reworded_turn(annotate_file, output_path):
    edited_utterance = PRICE.replace("cheap", "moderate")
    annotate_file(ENTER * 3, create_records([FOOD, PRICE, AREA]))
    session = annotate_file("", create_records([FOOD, edited_utterance, AREA]))
    assert list(read_labels(output_path)) == [FOOD, AREA]
    assert session.draft == {("restaurant", "price"): "cheap"}
    assert session.proposals[1].updates == {("restaurant", "price"): "moderate"}


def test_resume_follows_reordered_dialogues_in_moved_input(annotate_file, output_path):
    annotate_file(ENTER * 3, create_records([FOOD, PRICE], [HOTEL]))
    expected_labels = read_labels(output_path)
    records = create_records([TAXI], [HOTEL], [FOOD, PRICE])
    assert annotate_file(ENTER, records, input_name="moved.jsonl").is_finished
    assert read_labels(output_path).items() > expected_labels.items()
    ids = [record["id"] for record in parse_json_lines(output_path.read_text())]
    assert ids == ["moved-3", "moved-2", "moved-1"]


def test_resume_keeps_removed_dialogue_whose_id_is_reused(annotate_file, output_path):
    annotate_file(ENTER, create_records([FOOD], [HOTEL]))
    assert annotate_file(ENTER, create_records([HOTEL])).is_finished
    assert list(read_labels(output_path)) == [FOOD, HOTEL]


def test_resume_shows_only_inserted_turn(annotate_file, output_path):
    annotate_file(ENTER * 2, create_records([FOOD, AREA]))
    assert annotate_file(ENTER, create_records([FOOD, PRICE, AREA])).is_finished
    assert read_labels(output_path)[AREA]["restaurant"]["price"] == "cheap"


def test_resume_archives_removed_turn(annotate_file, output_path):
    annotate_file(ENTER * 3, create_records([FOOD, PRICE, AREA]))
    assert annotate_file("", create_records([FOOD, AREA])).cursor.turn.user == AREA
    [record] = parse_json_lines(output_path.read_text())
    assert record["removed_turns"][0]["annotation"]["sets"] == {"restaurant": {"price": "cheap"}}


def test_resume_follows_reordered_turns(annotate_file, output_path):
    annotate_file(ENTER * 3, create_records([FOOD, PRICE, AREA]))
    annotate_file("", create_records([FOOD, AREA, PRICE]))
    assert read_labels(output_path)[AREA] == {"restaurant": {"food": "italian", "area": "south"}}


def test_resume_refuses_unrelated_input(annotate_file):
    annotate_file(ENTER * 2, create_records([FOOD, PRICE]))
    with pytest.raises(TodError, match="holds annotations of"):
        annotate_file("", create_records([HOTEL]), input_name="other.jsonl")


def test_resume_refuses_other_dialogue_with_same_id(annotate_file, output_path):
    annotate_file(ENTER)
    expected_text = output_path.read_text()
    with pytest.raises(TodError, match='holds annotations of "d1"'):
        annotate_file(ENTER, [{"id": "d1", "turns": [{"user": "other"}]}])
    assert output_path.read_text() == expected_text


@pytest.mark.parametrize("resumed_today", [TODAY, None])
def test_resume_keeps_label_with_overridden_date(annotate_file, output_path, resumed_today):
    records = create_dated_records("2026-11-04")
    annotate_file(ENTER, records, today=TODAY)
    assert annotate_file("bfnote" + ENTER + ENTER, records, today=resumed_today).is_finished
    assert annotate_file("", records, today=resumed_today).is_finished
    [turn] = read_turn_records(output_path)
    assert turn["today"] == str(TODAY)
    assert turn["recorded_today"] == "2026-11-04"


@pytest.mark.parametrize("today", [TODAY, None])
def test_resume_withholds_label_after_input_date_changed(annotate_file, output_path, today):
    annotate_file(ENTER, create_dated_records("2026-11-04"), today=today)
    edited_records = create_dated_records("2026-11-05")
    assert not annotate_file("", edited_records, today=today).is_finished
    assert read_labels(output_path) == {}
    annotate_file(ENTER, edited_records, today=today)
    assert annotate_file("", edited_records, today=today).is_finished


def test_resume_refuses_another_split(annotate_file, tmp_path):
    corpus_directory = tmp_path / "corpus"
    corpus_directory.mkdir()
    for split, utterance in (("train", FOOD), ("test", HOTEL)):
        records = [{"id": "d1", "turns": [{"user": utterance}]}]
        write_json_lines(corpus_directory / f"{split}.jsonl", records)
    annotate_file(ENTER, corpus_directory, split="train")
    with pytest.raises(TodError, match="of the train split"):
        annotate_file("", corpus_directory, split="test")
