"""`tod data check`."""

import json

from tests.support.cli import run_cli, write_json_lines
from tests.support.paths import DOMAIN_DIRECTORY

INVALID_TURNS = [{"user": "a", "state": {"hotel": {"stars": "many", "pool": "yes"}}}]
VALID_TURNS = [{"user": "b", "state": {"Hotel": {"STARS": "4"}}}]


def test_data_check_json_lists_statistics_and_problems(tmp_path):
    train_records = [{"id": "x", "turns": INVALID_TURNS}, {"id": "x", "turns": VALID_TURNS}]
    train_path = write_json_lines(tmp_path / "a.jsonl", train_records)
    test_path = write_json_lines(tmp_path / "b.jsonl", [{"id": "y", "turns": VALID_TURNS}])
    result = run_cli("data", "check", train_path, test_path, "--domain", DOMAIN_DIRECTORY, "--json")
    report = json.loads(result.stdout)
    assert result.returncode == 1
    assert report["parts"]["a.jsonl"] == {
        "dialogues": 2,
        "turns": 2,
        "labelled": 2,
        "edits": {"INS": 3},
        "domains": {"hotel": 2},
    }
    expected_problems = [
        ("duplicate id", "x", "a.jsonl", 1),
        ("overlap", "the same dialogue in a.jsonl and b.jsonl", "y", 1),
        ("unknown slot", "hotel pool", "x, turn 0", 1),
        ("value outside the schema", "hotel stars = many", "x, turn 0", 1),
    ]
    keys = ("kind", "what", "first", "count")
    assert report["problems"] == [dict(zip(keys, row, strict=True)) for row in expected_problems]


def test_data_check_valid_corpus(tmp_path):
    path = write_json_lines(tmp_path / "b.jsonl", [{"id": "y", "turns": VALID_TURNS}])
    assert "No problems" in run_cli("data", "check", path, "--domain", DOMAIN_DIRECTORY).stdout
