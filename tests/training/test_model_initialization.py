import pytest

from tests.support.toy_corpus import build_training_config, train_to_directory
from tod_cli.core.errors import TodError
from tod_cli.models import pretrained

pytestmark = pytest.mark.torch


@pytest.mark.parametrize(
    ("arch", "overrides", "message"),
    [
        ("trade", {"backbone": "x"}, "starts from random weights"),
        ("trade", {"initial_checkpoint": "default"}, "--from is a mintl model"),
        ("slot-gated", {"variant": "nogate"}, 'Did you mean "no-gate"'),
        ("tripy", {}, 'Did you mean "trippy"'),
        ("mintl", {"backbone": ".bert"}, "is a bert model. MinTL needs a T5 or a BART"),
    ],
)
def test_train_model_rejects_incompatible_options(
    toy_corpus, tmp_path, monkeypatch, arch, overrides, message
):
    monkeypatch.chdir(toy_corpus)
    with pytest.raises(TodError, match=message):
        train_to_directory(build_training_config(toy_corpus, arch, **overrides), tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_train_model_rejects_a_batch_that_exceeds_memory(toy_corpus, tmp_path, monkeypatch):
    memory = pretrained.psutil.virtual_memory()._replace(total=10**6)
    monkeypatch.setattr(pretrained.psutil, "virtual_memory", lambda: memory)
    with pytest.raises(TodError, match=r"needs about .* GB of memory.*--batch-size"):
        train_to_directory(build_training_config(toy_corpus, "trade"), tmp_path / "model")
