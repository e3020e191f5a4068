import os
import signal
import time

import jsonlines
import pytest
from typer.testing import CliRunner

from tests.support.toy_corpus import build_training_config, train_to_directory
from tod_cli.cli.app import app
from tod_cli.core.errors import TodError
from tod_cli.training.train import resume_training, train_model
from tod_cli.training.trainer import TrainerCallbacks

pytestmark = pytest.mark.torch


def read_metrics(model_directory):
    with jsonlines.open(model_directory / "metrics.jsonl") as reader:
        return [record | {"seconds": None} for record in reader]


@pytest.fixture
def config(toy_corpus):
    return build_training_config(toy_corpus, "slot-gated", epochs=5, seed=3)


@pytest.fixture
def interrupted_directory(config, tmp_path):
    def send_interrupt(metrics):
        if metrics.state.step == 15:
            os.kill(os.getpid(), signal.SIGINT)

    callbacks = TrainerCallbacks(on_step=send_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train_model(config, tmp_path / "interrupted", callbacks, time.monotonic())
    return tmp_path / "interrupted"


def test_resume_training_metrics_match_uninterrupted_run(config, interrupted_directory, tmp_path):
    with (interrupted_directory / "metrics.jsonl").open("a") as file:
        file.write('{"event": "step", "stage": "training", "step": 20}\n{"event": "st')
    resume_training(interrupted_directory, TrainerCallbacks(), time.monotonic())
    records = read_metrics(interrupted_directory)
    assert records == read_metrics(train_to_directory(config, tmp_path / "uninterrupted"))
    assert [record["step"] for record in records if record["event"] == "step"] == [1, 10, 20, 29]
    assert len([record for record in records if record["event"] == "validation"]) == 3


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        (["--epochs", "9"], "--epochs"),
        (["--seed", "0"], "--seed"),
        (["--from", "default"], "--from"),
        (["--curriculum", "saclog"], "--curriculum"),
        (["--user-speaker", "customer"], "--user-speaker"),
        (["other.jsonl"], "DATA"),
    ],
)
def test_resume_rejects_a_changed_option(interrupted_directory, options, flag):
    arguments = ["train", "-o", str(interrupted_directory), "--resume", *options]
    with pytest.raises(TodError, match=f"--resume cannot change {flag}:"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert not (interrupted_directory / "model.json").exists()


def test_resume_accepts_the_original_options(toy_corpus, interrupted_directory):
    options = "--resume --keep-run --arch slot-gated --epochs 5 --seed 3 --no-generated".split()
    result = CliRunner().invoke(
        app, ["train", str(toy_corpus), "-o", str(interrupted_directory), *options]
    )
    assert result.exit_code == 0, result.output
    assert (interrupted_directory / "model.json").exists()
