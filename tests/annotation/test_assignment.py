"""`--part`, `--overlap` and `--order`."""

import pytest

from tests.support.annotation import DIALOGUE_RECORDS, ENTER
from tod_cli.core.errors import TodError


def get_dialogue_ids(session):
    return [annotated.id for annotated in session.dialogues]


def test_parts_cover_input_and_share_overlap(annotate_file):
    records = [{"id": f"d{index}", "turns": [{"user": "search"}]} for index in range(30)]
    parts = []
    for part in ("1/3", "2/3", "3/3"):
        parts.append(set(get_dialogue_ids(annotate_file("", records, part=part, overlap="10%"))))
    assert [len(part_ids) for part_ids in parts] == [12, 12, 12]
    assert len(parts[0] & parts[1]) == 3
    assert len(set.intersection(*parts)) == 3
    assert len(set.union(*parts)) == 30


@pytest.mark.parametrize(
    ("part", "overlap", "expected_message"),
    [("4/3", "0%", '--part "4/3"'), ("1/3", "150%", '--overlap "150%"')],
)
def test_assignment_refuses_invalid_part(annotate_file, part, overlap, expected_message):
    with pytest.raises(TodError, match=expected_message):
        annotate_file("", part=part, overlap=overlap)


def test_order_audit_puts_wrong_label_first(annotate_file):
    records = []
    for dialogue_id, area in (("correct", "north"), ("wrong", "south")):
        turn = {"user": "restaurant search area=north", "state": {"restaurant": {"area": area}}}
        records.append({"id": dialogue_id, "turns": [turn]})
    assert get_dialogue_ids(annotate_file("", records, order="audit")) == ["wrong", "correct"]


def test_order_unsure_puts_finished_dialogue_first(annotate_file):
    annotate_file("gd2" + ENTER * 2)
    assert get_dialogue_ids(annotate_file("", DIALOGUE_RECORDS, order="unsure")) == ["d2", "d1"]
