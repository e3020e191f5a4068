import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from tests.support.toy_corpus import build_training_config, train_to_directory

pytestmark = pytest.mark.torch


def test_train_two_processes_match_single_process(toy_corpus, tmp_path):
    single_process_model = train_to_directory(
        build_training_config(toy_corpus, "bert-pair", epochs=1, learning_rate=1e-3),
        tmp_path / "one",
    )
    options = [
        "--arch",
        "bert-pair",
        "--backbone",
        toy_corpus / ".bert",
        "--domain",
        toy_corpus / "domain",
    ]
    options += "--no-generated --epochs 1 --batch-size 8 --rate 1e-3".split()
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--nproc-per-node",
        2,
    ]
    launcher += "--local-addr", "127.0.0.1", "-m", "tod_cli"
    command = [*launcher, "train", toy_corpus, *options, "-o", tmp_path / "two"]
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Wrote") == 1, result.stderr
    actual, expected = (
        load_file(model / "weights.safetensors")
        for model in (single_process_model, tmp_path / "two")
    )
    initial_weight = load_file(toy_corpus / ".bert" / "model.safetensors")["pooler.dense.weight"]
    assert (actual["bert.bert.pooler.dense.weight"] - initial_weight).abs().max() > 1e-3
    # The gradient of an attention key's bias is only rounding error, which Adam amplifies.
    compared_names = (name for name in actual if not name.endswith("key.bias"))
    assert all(torch.allclose(actual[name], expected[name], atol=2e-5) for name in compared_names)
