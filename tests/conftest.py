import os
import re
import shutil

import pytest
from hypothesis import settings

from tests.support.fake_model import TODAY, ChatDriver, ScriptedModel
from tests.support.paths import DOMAIN_DIRECTORY
from tod_cli.dialogue.chat import Chat
from tod_cli.kb.knowledge_base import KnowledgeBase

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile("long", deadline=5000, database=None, max_examples=10_000)
settings.load_profile("seeded")
os.environ["OMP_NUM_THREADS"] = "1"  # threads only add overhead to the tiny test models

TORCH_MODULE_PATTERN = re.compile(r"^pytestmark = .*\bpytest\.mark\.torch\b", re.MULTILINE)


def pytest_ignore_collect(collection_path, config):
    """Ignore modules marked `torch` under `-m "not torch"`, since collection imports them."""
    mark_expression = config.option.markexpr
    if " or " in mark_expression or "not torch" not in mark_expression.split(" and "):
        return None
    if not collection_path.match("test_*.py"):
        return None
    # False would override pytest's own rules, such as `--ignore`.
    return True if TORCH_MODULE_PATTERN.search(collection_path.read_text("utf-8")) else None


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TOD_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def kb():
    return KnowledgeBase.open(DOMAIN_DIRECTORY)


@pytest.fixture(scope="session")
def toy_corpus(tmp_path_factory):
    from tests.support.toy_corpus import create_toy_corpus  # imports torch

    return create_toy_corpus(tmp_path_factory.mktemp("toy_corpus"))


@pytest.fixture
def small_synthetic_pool(monkeypatch):
    """Reduce the synthetic examples of a training run from thousands to a few dozen."""
    for name, size in (
        ("MIN_SYNTHETIC_POOL_SIZE", 32),
        ("MIN_REPLAY_EXAMPLE_COUNT", 16),
        ("MAX_VALIDATION_DIALOGUE_COUNT", 1),
    ):
        monkeypatch.setattr(f"tod_cli.training.data.dataset.{name}", size)


@pytest.fixture
def domain_directory(tmp_path):
    """Return a copy of the fixture domain that a test may modify."""
    return shutil.copytree(DOMAIN_DIRECTORY, tmp_path / "domain_copy")


@pytest.fixture
def open_chat(kb):
    chats = []

    def open_scripted_chat(kb=kb, template="", **options):
        chats.append(Chat.open_persistent(ScriptedModel(kb, template), TODAY, **options))
        return ChatDriver(chats[-1])

    yield open_scripted_chat
    for chat in chats:
        chat.close()


@pytest.fixture
def send_lines(open_chat):
    return open_chat()
