"""Saving and resuming conversations."""

import json

import pytest

from tod_cli.core.errors import TodError
from tod_cli.data.formats.native import read_dialogues

ITALIAN_SEARCH = "restaurant search food=italian"


def read_user_utterances(path):
    utterances_by_dialogue = []
    for dialogue in read_dialogues(path):
        utterances_by_dialogue.append([turn.user for turn in dialogue.turns])
    return utterances_by_dialogue


@pytest.mark.parametrize("file_name", ["chats.jsonl", "chats.json"])
def test_save_preserves_other_conversations(open_chat, tmp_path, file_name):
    path = tmp_path / file_name
    send_to_first_chat = open_chat(save=path)
    send_to_second_chat = open_chat(save=path)
    send_to_first_chat(ITALIAN_SEARCH, "/reset", "hotel search")
    send_to_second_chat("train search")
    send_to_first_chat("list", "another", "/undo")
    expected = [[ITALIAN_SEARCH], ["hotel search", "list"], ["train search"]]
    assert read_user_utterances(path) == expected


def test_save_stores_prediction_without_label(send_lines, tmp_path):
    path = tmp_path / "chat.jsonl"
    send_lines(ITALIAN_SEARCH, f"/save {path}")
    [turn] = json.loads(path.read_text())["turns"]
    assert turn["predicted"] == {"restaurant": {"food": "italian"}}
    assert "state" not in turn


def test_save_rejects_non_dialogue_file(open_chat, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("my notes")
    with pytest.raises(TodError, match="line 1"):
        open_chat(save=path)
    assert path.read_text() == "my notes"


def test_resume_rejects_open_conversation(open_chat):
    open_chat()(ITALIAN_SEARCH)
    with pytest.raises(TodError, match="open in another chat"):
        open_chat(resume=True)


def test_resume_restores_focused_entity_and_undo_history(open_chat):
    send_to_first_chat = open_chat()
    send_to_first_chat(f"{ITALIAN_SEARCH} area=dontcare", "another")
    send_to_first_chat.chat.close()
    send_lines = open_chat(resume=True)
    assert send_lines("ask ?phone")["entity"]["name"] == "Forno Nove"
    assert send_lines("/undo", "/undo", "ask ?phone")["entity"]["name"] == "The Tin Ladle"


def test_resume_from_file_preserves_added_labels(open_chat, tmp_path, monkeypatch):
    path = tmp_path / "chat.json"
    open_chat(save=path)(ITALIAN_SEARCH)
    dialogue = json.loads(path.read_text())
    dialogue["turns"][0]["state"] = {"restaurant": {"food": "spanish"}}
    path.write_text(json.dumps(dialogue | {"note": "checked"}))
    monkeypatch.setenv("TOD_HOME", str(tmp_path / "other_data_directory"))

    record = open_chat(save=path, resume=True)("list")

    saved_dialogue = json.loads(path.read_text())
    assert record["matches"] == {"restaurant": 1}
    assert saved_dialogue["note"] == "checked"
    assert saved_dialogue["turns"][0]["state"] == {"restaurant": {"food": "spanish"}}
    assert len(saved_dialogue["turns"]) == 2
