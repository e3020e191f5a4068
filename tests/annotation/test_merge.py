"""`tod data merge`, and the resolution of its disputes."""

import pytest
from typer.testing import CliRunner

from tests.support.annotation import (
    DIALOGUE_RECORDS,
    ENTER,
    get_panel_text,
    read_label_values,
    read_turn_records,
)
from tests.support.fake_model import TODAY
from tod_cli.annotation.merge import merge_annotations
from tod_cli.cli.app import app

ANNOTATORS = ("first", "second", "third")


def create_records_without_edits(turn_count):
    return [{"id": "d1", "turns": [{"user": "restaurant search"}] * turn_count}]


@pytest.fixture
def merged_path(tmp_path):
    return tmp_path / "merged.jsonl"


@pytest.fixture
def write_annotations(annotate_file):
    """A function that annotates once for each key sequence, and returns the outputs' paths."""

    def write_outputs(*key_sequences, records=DIALOGUE_RECORDS):
        output_paths = []
        for annotator, keys in zip(ANNOTATORS, key_sequences, strict=False):
            output_name = f"{annotator}.jsonl"
            session = annotate_file(keys, records, output_name=output_name, annotator=annotator)
            output_paths.append(session.store.path)
        return output_paths

    return write_outputs


def test_merge_reports_agreement(write_annotations, merged_path):
    input_paths = write_annotations(ENTER * 4, ENTER + "1" + ENTER)
    record = merge_annotations(input_paths, merged_path).to_dict()
    assert record["shared_turns"] == 3
    assert record["disputed_turns"] == 1
    assert record["kappa_method"] == "cohen"
    assert record["by_slot"]["restaurant area"] == {"kappa": 1, "agreed": 3, "of": 3}
    assert record["by_slot"]["restaurant price"] == {"kappa": 0, "agreed": 0, "of": 2}


@pytest.mark.parametrize(
    ("annotator_count", "expected_header"), [(2, "Cohen's kappa"), (3, "pooled pairwise kappa")]
)
def test_merge_command_names_statistic(
    write_annotations, merged_path, annotator_count, expected_header
):
    input_paths = write_annotations(*[ENTER] * annotator_count)
    arguments = ["data", "merge", *map(str, input_paths), "-o", str(merged_path)]
    assert expected_header in CliRunner().invoke(app, arguments).stdout


def test_merge_reopens_only_disputed_turn(
    annotate_file, write_annotations, merged_path, output_path
):
    merge_annotations(write_annotations(ENTER * 4, ENTER + "1" + ENTER), merged_path)
    assert read_label_values(merged_path) == ["italian south", None, None, "4"]
    assert "first and second disagree" in get_panel_text(annotate_file("", merged_path))
    assert annotate_file("1", merged_path).is_finished
    expected_values = ["italian south", "italian south", "centre italian", "4"]
    assert read_label_values(output_path) == expected_values


def test_merge_counts_unreached_dialogues(write_annotations, merged_path):
    record = merge_annotations(write_annotations(ENTER), merged_path).to_dict()
    assert record["dialogues"] == 1
    assert record["unreached"] == len(DIALOGUE_RECORDS) - 1


def test_merge_keeps_value_that_both_set_in_different_turns(
    annotate_file, write_annotations, merged_path, output_path
):
    input_paths = write_annotations(
        "ear n" + ENTER * 4, ENTER + "ear n" + ENTER * 3, records=create_records_without_edits(3)
    )
    merge_annotations(input_paths, merged_path)
    assert annotate_file("s1", merged_path).is_finished
    assert read_label_values(output_path) == ["", "north", "north"]


def test_merge_keeps_whole_state_of_only_annotator(write_annotations, merged_path):
    input_paths = write_annotations(
        "ear n" + ENTER * 2, "s" + ENTER, records=create_records_without_edits(2)
    )
    merge_annotations(input_paths, merged_path)
    assert read_label_values(merged_path) == ["north", ""]


def test_merge_keeps_date_of_each_label(write_annotations, merged_path):
    merge_annotations(write_annotations(ENTER, ENTER * 2), merged_path)
    assert read_turn_records(merged_path)[1]["today"] == str(TODAY)
