"""The `--explain` option of `tod chat` and `tod replay`."""

import pytest
from typer.testing import CliRunner

from tests.support.cli import parse_json_lines, write_json_lines
from tod_cli.cli.app import app
from tod_cli.core.errors import TodError

UTTERANCE = "a cheap hotel"


@pytest.mark.shipped_model
def test_chat_and_replay_explain_json_agree(tmp_path):
    path = write_json_lines(tmp_path / "log.jsonl", [{"id": "d1", "turns": [{"user": UTTERANCE}]}])
    chat_result = CliRunner().invoke(app, ["chat", "--json", "--explain"], input=UTTERANCE)
    replay_result = CliRunner().invoke(app, ["replay", str(path), "--json", "--explain"])
    [chat_record] = parse_json_lines(chat_result.stdout)
    [replay_record] = parse_json_lines(replay_result.stdout)
    assert UTTERANCE in chat_record["explain"]["input"][0]
    assert chat_record["explain"] == replay_record["explain"]


def test_replay_explain_rejects_predictions():
    arguments = ["replay", "log.jsonl", "--explain", "--predictions", "predictions.json"]
    with pytest.raises(TodError, match="--explain needs a model"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
