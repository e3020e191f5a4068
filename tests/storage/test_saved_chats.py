"""Saved chats are never overwritten, and exports of them may be."""

import shutil

import pytest

from tests.support.cli import write_json_lines
from tests.support.paths import GOLDEN_DIRECTORY
from tod_cli.core.errors import TodError
from tod_cli.data.exporter import export_corpus

GOLDEN_CHAT = GOLDEN_DIRECTORY / "saved_chat.jsonl"


@pytest.fixture
def corpus_path(tmp_path):
    return write_json_lines(tmp_path / "corpus.jsonl", [{"id": "d1", "turns": [{"user": "hello"}]}])


def test_export_refuses_chat_saved_by_earlier_release(corpus_path, tmp_path):
    chat_path = shutil.copy(GOLDEN_CHAT, tmp_path / "chat.jsonl")
    with pytest.raises(TodError, match="holds saved chats"):
        export_corpus(corpus_path, chat_path, "tod")
    assert chat_path.read_bytes() == GOLDEN_CHAT.read_bytes()


@pytest.mark.parametrize("name", ["chat.jsonl", "chat.json"])
@pytest.mark.parametrize("resume", [False, True])
def test_export_refuses_chat_saved_into_export(corpus_path, tmp_path, open_chat, name, resume):
    export_corpus(GOLDEN_CHAT if resume else corpus_path, tmp_path / name, "tod")
    send_lines = open_chat(save=tmp_path / name, resume=resume)
    send_lines("hotel search stars=4")
    send_lines.chat.flush_transcript()
    with pytest.raises(TodError, match="holds saved chats"):
        export_corpus(corpus_path, tmp_path / name, "tod")


def test_export_overwrites_earlier_export_of_chat(corpus_path, tmp_path):
    export_corpus(GOLDEN_CHAT, tmp_path / "out.jsonl", "tod")
    export_corpus(corpus_path, tmp_path / "out.jsonl", "tod")
    assert "chat-" not in (tmp_path / "out.jsonl").read_text()
