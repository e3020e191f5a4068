import json
from datetime import date

import msgspec
import pytest
from typer.testing import CliRunner

from tod_cli.api import evaluate, read_corpus
from tod_cli.cli.app import app
from tod_cli.data.log_options import LogOptions
from tod_cli.training.config import TrainingConfig

CORPUS_COMMANDS = ["replay", "eval", "annotate", "audit", "train", "distill"]
CORPUS_COMMANDS += ["data import", "data export", "data check", "data merge"]


@pytest.mark.parametrize("command", CORPUS_COMMANDS)
def test_command_has_log_options(command):
    result = CliRunner().invoke(app, [*command.split(), "--help"])
    assert "--speaker-column" in result.output


@pytest.mark.parametrize("command", ["export", "import"])
def test_data_command_passes_log_options(tmp_path, command):
    source = tmp_path / "log.csv"
    source.write_text("kto,co,kiedy\nAnn,Łódź,03/04/2027\nSam,ok,03/04/2027", "cp1250")
    options = "--speaker-column kto --text-column co --timestamp-column kiedy --date-order dmy"
    options += " --user-speaker Ann --encoding cp1250"
    arguments = ["data", command, str(source), "-o", str(tmp_path / "out"), *options.split()]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    [dialogue] = read_corpus(tmp_path / "out")
    [turn] = dialogue.turns
    assert turn.user == "Łódź"
    assert turn.system == "ok"
    assert turn.today == date(2027, 4, 3)


def test_evaluate_passes_encoding(tmp_path):
    turns = [{"user": "Łódź", "state": {"hotel": {"area": "north"}}}]
    record = {"id": "a", "turns": turns}
    (tmp_path / "gold.json").write_text(json.dumps(record, ensure_ascii=False), "cp1250")
    (tmp_path / "predicted.json").write_text(json.dumps(record))
    report = evaluate(
        tmp_path / "gold.json", predictions=tmp_path / "predicted.json", encoding="cp1250"
    )
    assert report.record()["jga"] == 100


def test_training_config_round_trips_log_options():
    config = TrainingConfig(today=date(2027, 3, 1), log_options=LogOptions(user_speakers=("Ann",)))
    assert msgspec.json.decode(msgspec.json.encode(config), type=TrainingConfig) == config
