import itertools
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import msgspec
import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

from tests.support.cli import CLI_COMMAND, parse_json_lines, run_cli, write_json_lines
from tests.support.fake_model import TODAY
from tests.support.paths import DOMAIN_DIRECTORY
from tests.support.tiny_backbones import save_backbone
from tod_cli.cli.app import app
from tod_cli.core import architectures
from tod_cli.core.errors import TodError
from tod_cli.evaluation.metrics.dst import Accuracy
from tod_cli.models.mintl.model import MinTL
from tod_cli.training import distributed, train
from tod_cli.training.checkpoint import INITIAL_CHECKPOINT, LAST_CHECKPOINT
from tod_cli.training.config import TrainingConfig
from tod_cli.training.run_directory import RUN_DIRECTORY
from tod_cli.training.trainer import TrainerCallbacks

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    constraints = itertools.product(("italian", "spanish", "chinese"), ("north", "south", "centre"))
    turns = [
        {
            "user": f"{food} food in the {area}",
            "state": {"restaurant": {"food": food, "area": area}},
        }
        | {"system": "I recommend Pasta Loft."}
        for food, area in constraints
    ]
    write_json_lines(directory / "data.jsonl", [{"turns": [turn]} for turn in turns * 3])
    return directory / "data.jsonl", save_backbone(directory / "t5")


@pytest.fixture
def config(inputs, small_synthetic_pool):
    data_path, backbone = inputs
    return TrainingConfig(
        data=(str(data_path),),
        backbone=str(backbone),
        domain=str(DOMAIN_DIRECTORY),
        epochs=2,
        batch_size=4,
        learning_rate=3e-3,
        today=TODAY,
    )


@pytest.fixture
def saved_weights(monkeypatch):
    """Record the weights passed to `MinTL.save`, and skip the slow export."""
    weights = []
    monkeypatch.setattr(
        MinTL, "save", lambda module, _: weights.append(module.network.state_dict())
    )
    monkeypatch.setattr(
        train, "validate_saved_model", lambda *arguments: train.validate_model(*arguments[:-1])
    )
    return weights


def test_killed_run_resumes_and_learns(inputs, tmp_path):
    data_path, backbone = inputs
    model = tmp_path / "model"
    options = [
        "--backbone",
        backbone,
        "--domain",
        DOMAIN_DIRECTORY,
        "--no-generated",
        "--rate",
        "0.004",
    ]
    command = [
        *CLI_COMMAND,
        "train",
        data_path,
        "-o",
        model,
        *options,
        "--epochs",
        "120",
        "--batch-size",
        "8",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "loss" in line)
        process.kill()
    assert "Add --resume" in run_cli("train", data_path, "-o", model).stderr
    result = run_cli("train", "-o", model, "--resume")
    assert result.returncode == 0, result.stderr
    assert "JGA on held-out" in result.stdout, result.stderr
    assert not (model / "run").exists()
    assert str(tmp_path).encode() not in (model / "lev.onnx").read_bytes()

    assert json.loads(run_cli("eval", data_path, "--model", model, "--json").stdout)["jga"] == 100
    chat = run_cli("chat", "--model", model, "--json", stdin="italian food in the south\n")
    [turn] = parse_json_lines(chat.stdout)
    assert turn["decoded"] is True
    assert turn["reply"] == "I recommend Pasta Loft."


def test_interrupted_run_resumes_to_identical_weights(config, tmp_path, saved_weights):
    def send_interrupt(metrics):
        if metrics.state.step in (5, 11):
            os.kill(os.getpid(), signal.SIGINT)

    train.train_model(config, tmp_path / "uninterrupted", TrainerCallbacks(), time.monotonic())
    with pytest.raises(KeyboardInterrupt):
        train.train_model(
            config, tmp_path / "resumed", TrainerCallbacks(on_step=send_interrupt), time.monotonic()
        )
    with pytest.raises(KeyboardInterrupt):
        train.resume_training(
            tmp_path / "resumed", TrainerCallbacks(on_step=send_interrupt), time.monotonic()
        )
    train.resume_training(tmp_path / "resumed", TrainerCallbacks(), time.monotonic())
    expected_weights, resumed_weights = saved_weights
    assert all(
        torch.equal(expected_weights[name], resumed_weights[name]) for name in expected_weights
    )


@pytest.mark.shipped_model
def test_blend_interpolates_initial_and_trained_weights(config, tmp_path, saved_weights):
    overrides = {
        "initial_checkpoint": "default",
        "backbone": None,
        "epochs": 0.2,
        "use_synthetic_data": False,
    }
    averaging_config = msgspec.structs.replace(config, weight_averaging_ratio=0.25, **overrides)
    train.train_model(
        averaging_config, tmp_path / "model", TrainerCallbacks(), time.monotonic(), keep_run=True
    )
    [averaged_weights] = saved_weights
    name = "lev.blocks.0.wi.weight"
    run_directory = tmp_path / "model" / RUN_DIRECTORY
    initial_weight = load_file(run_directory / INITIAL_CHECKPOINT)[f"network.{name}"]
    final_weight = load_file(run_directory / LAST_CHECKPOINT)[f"network.{name}"]
    assert not torch.equal(initial_weight, final_weight)
    assert torch.allclose(
        averaged_weights[name], 0.25 * initial_weight + 0.75 * final_weight, atol=1e-6
    )


def test_best_validation_checkpoint_is_saved(config, tmp_path, saved_weights, monkeypatch):
    # The last score is that of the exported model.
    scores = (Accuracy(correct_count, 1000) for correct_count in (100, 300, 200, 299))
    validated_weights = []

    def get_scripted_score(module, *_):
        validated_weights.append(module.network.kb_states.detach().clone())
        return next(scores)

    monkeypatch.setattr(train, "validate_model", get_scripted_score)
    summary = train.train_model(
        config, tmp_path / "m", TrainerCallbacks(), time.monotonic(), keep_run=True
    )
    final_weight = load_file(tmp_path / "m" / "run" / LAST_CHECKPOINT)["network.kb_states"]
    assert summary.scores == {"held-out dialogues": (None, Accuracy(299, 1000))}
    assert torch.equal(saved_weights[0]["kb_states"], validated_weights[1])
    assert not torch.equal(final_weight, validated_weights[1])


def test_bf16_is_used_on_supporting_hardware(config, tmp_path, saved_weights, monkeypatch):
    monkeypatch.setattr(distributed, "has_fast_bf16", lambda: True)
    output_dtypes = set()
    losses = []

    def record_dtype(module, _, output):
        if isinstance(module, torch.nn.Linear):
            output_dtypes.add(output.dtype)

    hook = torch.nn.modules.module.register_module_forward_hook(record_dtype)
    train.train_model(
        config,
        tmp_path / "m",
        TrainerCallbacks(on_step=lambda metrics: losses.append(metrics.losses["Lev"])),
        time.monotonic(),
    )
    hook.remove()
    assert torch.bfloat16 in output_dtypes
    assert sum(losses[-4:]) < sum(losses[:4])


def test_train_model_rejects_labels_outside_the_schema(config, tmp_path):
    data_path = tmp_path / "invalid.jsonl"
    data_path.write_text(
        '{"id": "d7", "turns": [{"user": "a", "state": {"hotel": {"star": "4"}}}]}'
    )
    invalid_config = msgspec.structs.replace(config, data=(str(data_path),))
    with pytest.raises(TodError, match=r'dialogue d7, turn 0.*Did you mean "stars"'):
        train.train_model(invalid_config, tmp_path / "m", TrainerCallbacks(), time.monotonic())
    assert not (tmp_path / "m").exists()


def test_resume_training_rejects_changed_data(config, tmp_path):
    def send_interrupt(metrics):
        os.kill(os.getpid(), signal.SIGINT)

    text = Path(config.data[0]).read_text()
    data_path = tmp_path / "data.jsonl"
    data_path.write_text(text)
    config = msgspec.structs.replace(config, data=(str(data_path),), use_synthetic_data=False)
    with pytest.raises(KeyboardInterrupt):
        train.train_model(
            config, tmp_path / "m", TrainerCallbacks(on_step=send_interrupt), time.monotonic()
        )
    data_path.write_text(text.replace("north", "south"))
    with pytest.raises(TodError, match="data has changed"):
        train.resume_training(tmp_path / "m", TrainerCallbacks(), time.monotonic())


def test_train_reports_a_missing_extra(monkeypatch, tmp_path):
    monkeypatch.setattr(architectures, "find_spec", lambda name: None)
    with pytest.raises(TodError, match=r'pip install "\.\[train\]"'):
        CliRunner().invoke(app, ["train", "-o", str(tmp_path / "m")], catch_exceptions=False)
