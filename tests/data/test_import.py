"""`tod data import`, and the dialogue files that it writes."""

import json
import zipfile

import pytest

from tests.support.cli import run_cli, write_json_lines
from tests.support.multiwoz_fixture import GOAL, write_release
from tod_cli.core.belief_state import State
from tod_cli.core.dialogue_act import DialogueAct, Intent
from tod_cli.core.errors import TodError
from tod_cli.core.slot_value import OneOf
from tod_cli.data.formats.native import read_dialogues, write_dialogues
from tod_cli.data.importer import import_corpus
from tod_cli.kb.knowledge_base import KnowledgeBase


@pytest.mark.parametrize("is_extracted", [False, True])
@pytest.mark.parametrize(
    ("directory_name", "list_extension"),
    [
        ("MULTIWOZ2 2", "json"),
        ("MultiWOZ_2.1", "txt"),
        ("MULTIWOZ2.1", "json"),
        ("MULTIWOZ2.4", "json"),
    ],
)
def test_import_corpus_multiwoz_releases(tmp_path, directory_name, list_extension, is_extracted):
    source_path = write_release(tmp_path / "woz.zip", directory_name, list_extension)
    if is_extracted:
        with zipfile.ZipFile(source_path) as archive:
            archive.extractall(tmp_path / "woz")
        source_path = tmp_path / "woz"
    assert import_corpus(source_path, tmp_path / "out") == {"train": 1, "dev": 1, "test": 1}
    [dialogue] = read_dialogues(tmp_path / "out" / "dev.jsonl")
    states = [turn.state.nested() for turn in dialogue.turns]
    assert dialogue.id == "B2.json"
    assert dialogue.extra["goal"] == GOAL
    assert states[0] == {"restaurant": {"food": "italian", "area": "dontcare"}}
    assert states[3]["train"] == {"leave": "23:00", "destination": "southby"}
    kb = KnowledgeBase.open(tmp_path / "out" / "domain")
    assert kb.tables["attraction"].search({"type": OneOf(("swimming pool",))}) == (0,)
    assert kb.tables["taxi"].rows


def test_import_corpus_derives_domains_templates_and_booking_status(tmp_path):
    import_corpus(write_release(tmp_path / "woz.zip"), tmp_path / "out")
    [dialogue] = read_dialogues(tmp_path / "out" / "train.jsonl")
    assert [turn.domain for turn in dialogue.turns] == ["restaurant"] * 3 + ["train"]
    assert [turn.template for turn in dialogue.turns] == [
        "I have [choice], the [name], on [phone].",
        "I was unable to book at [time].",
        "Done for [people] people: [reference].",
        "[id] gets to [destination] at [arrive], from [leave], in [duration] for [price].",
    ]
    bookings = [turn.extra.get("booking") for turn in dialogue.turns]
    assert bookings == [None, {"status": "failed"}, {"status": "booked"}, None]


def test_import_corpus_keeps_dialogues_outside_splits(tmp_path):
    records = [{"data_split": "train", "turns": [{"user": "a"}]}, {"turns": [{"user": "b"}]}]
    source_path = write_json_lines(tmp_path / "mixed.jsonl", records)
    assert import_corpus(source_path, tmp_path / "out") == {"train": 1, "dialogues": 1}


def test_data_import_truncated_zip_leaves_no_output(tmp_path):
    content = write_release(tmp_path / "woz.zip").read_bytes()
    (tmp_path / "truncated.zip").write_bytes(content[:-40])
    result = run_cli("data", "import", tmp_path / "truncated.zip", "-o", tmp_path / "out")
    assert result.returncode == 2
    assert "Download or copy it again" in result.stderr
    assert not (tmp_path / "out").exists()


def test_import_corpus_refuses_existing_directory(tmp_path):
    with pytest.raises(TodError, match="exists already"):
        import_corpus(write_release(tmp_path / "woz.zip"), tmp_path)


def test_write_dialogues_keeps_unknown_keys_and_empty_label(tmp_path):
    turns = [{"user": "a", "state": {}, "mood": [1]}, {"user": "b", "predicted": {"d": {"s": "v"}}}]
    record = {"format": 1, "id": "d1", "opening": "Hello", "source": {"x": None}, "turns": turns}
    (tmp_path / "in.jsonl").write_text(f"\ufeff\n{json.dumps(record)}\r\n\n", "utf-8")
    [dialogue] = read_dialogues(tmp_path / "in.jsonl")
    assert [turn.state for turn in dialogue.turns] == [State(), None]
    write_dialogues(tmp_path / "out.JSON", [dialogue])
    assert json.loads((tmp_path / "out.JSON").read_text()) == record


def test_write_dialogues_keeps_act_arguments(tmp_path):
    turns = [{"user": "a", "act": {"intent": "ask", "row": 2, "columns": ["phone"]}}]
    [dialogue] = read_dialogues(write_json_lines(tmp_path / "in.jsonl", [{"turns": turns}]))
    assert dialogue.turns[0].act == DialogueAct(Intent.ASK, 2, ("phone",))
    write_dialogues(tmp_path / "out.json", [dialogue])
    assert json.loads((tmp_path / "out.json").read_text())["turns"] == turns


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"turns": []}\n{"turns": [{"us', "line 2"),
        ('{"turns": [{"user": "a"}, {"system": "b"}]}', "line 1, turn 1.*`user`"),
        ('{"turns": [{"user": "a", "state": {"hotel": "x"}}]}', "turn 0.*state"),
        ('{"format": 2, "turns": []}', "Upgrade tod"),
        ("[" * 100_000, "line 1"),
    ],
    ids=["truncated", "missing-key", "wrong-type", "newer-format", "nesting"],
)
def test_read_dialogues_malformed_file(tmp_path, text, message):
    (tmp_path / "malformed.jsonl").write_text(text)
    with pytest.raises(TodError, match=message):
        list(read_dialogues(tmp_path / "malformed.jsonl"))
