"""Reading each corpus format."""

import json
import tracemalloc
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.cli import write_json_lines
from tests.support.corpus_files import get_states, get_texts, load_dialogues, write_json
from tests.support.multiwoz_fixture import GOAL, LOG, write_release
from tests.support.sgd_fixture import SGD_DIALOGUE, SGD_SERVICES, create_frame, create_utterance
from tod_cli.core.errors import TodError
from tod_cli.core.slot_value import OneOf
from tod_cli.data.corpus import open_corpus
from tod_cli.storage.encoding import decode_bytes

MESSAGES = [("bot", "Hello"), ("user", "Hi, café?"), ("user", "for two"), ("bot", 'Try "Øst"; £5')]
PAIRED_MESSAGES = ["Hello", ("Hi, café? for two", 'Try "Øst"; £5')]
NATIVE_RECORDS = [
    {"id": dialogue_id, "turns": [{"user": "é", "state": {"hotel": {"stars": 4}}}]}
    for dialogue_id in "ab"
]
MULTIWOZ_22_SLOTS = {"train-leaveat": ["09:15"], "train-bookpeople": ["2"]}
MULTIWOZ_22_FRAMES = [create_frame("train", **MULTIWOZ_22_SLOTS), create_frame("hotel")]
TRADE_BELIEFS = [
    {"slots": [["train-leaveat", "09:15"]]},
    {"slots": [["train-book people", "2"]]},
    {"slots": [["hotel-area", "none"]]},
]
CONVLAB_STATE = {
    "train": {"leave at": "09:15", "book people": "2", "day": ""},
    "hospital": {"department": "surgery"},
}
CONVLAB_TURN = {"speaker": "user", "utterance": "a", "state": CONVLAB_STATE}


def test_open_corpus_sgd_accumulates_services_and_spellings(tmp_path):
    write_json(tmp_path / "dev" / "dialogues_001.json", [SGD_DIALOGUE])
    write_json(tmp_path / "dev" / "schema.json", SGD_SERVICES)
    corpus = open_corpus(tmp_path)
    [dialogue] = corpus.read_dialogues("dev")
    assert get_states(dialogue) == [
        {"Ferries_1": {"time": "6 pm|18:00"}},
        {"Ferries_1": {"time": "6 pm|18:00|18 sharp"}},
        {"Ferries_1": {"time": "6 pm|18:00|18 sharp"}, "Tents_2": {"dry": "true"}},
    ]
    assert corpus.knowledge_base.schema.get_slot_names() == {"Tents_2": ["dry"]}


@pytest.mark.parametrize(
    "turn",
    [
        create_utterance("USER", "a", create_frame("cafe", name=["salt | vinegar", "s&v"])),
        {"user": "a", "state": {"cafe": {"name": ["salt | vinegar", "s&v"]}}},
    ],
    ids=["sgd", "native"],
)
def test_read_corpus_value_list_keeps_literal_separator(tmp_path, turn):
    [dialogue] = load_dialogues(write_json(tmp_path / "corpus.json", {"turns": [turn]}))
    assert dialogue.turns[0].state.get_value(("cafe", "name")) == OneOf(("salt | vinegar", "s&v"))


@pytest.mark.parametrize(
    "record",
    [
        {"turns": [create_utterance("USER", "a", *MULTIWOZ_22_FRAMES)]},
        {"dialogue": [{"transcript": "a", "belief_state": TRADE_BELIEFS}]},
        {"dataset": "multiwoz21", "turns": [CONVLAB_TURN]},
    ],
    ids=["multiwoz22", "trade", "convlab"],
)
def test_read_corpus_normalizes_multiwoz_slots(tmp_path, record):
    [dialogue] = load_dialogues(write_json(tmp_path / "any.name", [record]))
    assert get_states(dialogue) == [{"train": {"leave": "09:15", "people": "2"}}]


def test_open_corpus_woz_requests_and_ontology(tmp_path):
    inform = {"slots": [["price range", "cheap"]], "act": "inform"}
    request = {"slots": [["slot", "phone"]], "act": "request"}
    turns = [
        {"system_transcript": "", "transcript": "cheap", "belief_state": [inform]},
        {"system_transcript": "Try Fig.", "transcript": "tel?", "belief_state": [inform, request]},
    ]
    path = write_json(tmp_path / "woz_validate_en.json", [{"dialogue_idx": 7, "dialogue": turns}])
    write_json(tmp_path / "ontology_en.json", {"informable": {"price range": ["cheap"]}})
    [dialogue] = load_dialogues(tmp_path, "dev")
    assert get_texts(dialogue) == [None, ("cheap", "Try Fig."), ("tel?", None)]
    assert get_states(dialogue) == [{"restaurant": {"pricerange": "cheap"}}] * 2
    assert dialogue.turns[1].extra == {"requests": ["phone"]}
    schema = open_corpus(path).knowledge_base.schema
    assert schema.get_slot_names() == {"restaurant": ["pricerange"]}


@pytest.mark.parametrize("record", [{"goal": GOAL, "log": LOG}, {"X1.json": {"log": LOG}}])
def test_read_corpus_single_multiwoz_dialogue(tmp_path, record):
    [expected] = load_dialogues(write_release(tmp_path / "woz.zip"), "dev")
    [dialogue] = load_dialogues(write_json(tmp_path / "excerpt.json", record))
    assert get_texts(dialogue) == get_texts(expected)
    assert get_states(dialogue) == get_states(expected)


@pytest.mark.parametrize("is_bare_array", [False, True])
def test_read_corpus_system_prompt_is_unspoken(tmp_path, is_bare_array):
    prompt = {"role": "system", "content": "Be brief"}
    roles = {"bot": "assistant", "user": "user"}
    messages = [prompt, *({"role": roles[speaker], "content": text} for speaker, text in MESSAGES)]
    messages[2]["content"] = [{"type": "text", "text": messages[2]["content"]}]
    record = messages if is_bare_array else {"messages": messages}
    [dialogue] = load_dialogues(write_json(tmp_path / "log.json", record))
    assert get_texts(dialogue) == PAIRED_MESSAGES
    assert get_states(dialogue) == [None]
    assert dialogue.extra["unspoken"] == [prompt]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_read_corpus_csv_dialects(tmp_path, encoding, delimiter):
    rows = [["Chats of May", "", ""], [], ["Conversation ID", "SPEAKER", "Message"]]
    rows += [["c1", speaker, '"{}"'.format(text.replace('"', '""'))] for speaker, text in MESSAGES]
    rows.insert(5, ["c2", "Customer", "elsewhere"])
    content = "".join(delimiter.join(row) + "\r\n" for row in rows)
    (tmp_path / "LOG.CSV").write_bytes(content.encode(encoding))
    dialogues = load_dialogues(tmp_path / "LOG.CSV")
    assert [dialogue.id for dialogue in dialogues] == ["c1", "c2"]
    assert get_texts(dialogues[0]) == PAIRED_MESSAGES


def test_read_corpus_workbook_with_row_ids(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(("id", "role", "text"))
    for row_index, message in enumerate(MESSAGES):
        workbook.active.append((row_index, *message))
    workbook.save(tmp_path / "log.xlsx")
    [dialogue] = load_dialogues(tmp_path / "log.xlsx")
    assert get_texts(dialogue) == PAIRED_MESSAGES


def test_read_corpus_transcript_with_two_dialogues(tmp_path):
    text = '[09:00] System: Hello\n\nUSER: Hi, café?\n  for two\nbot> Try "Øst"; £5\n---\nUser: 2'
    (tmp_path / "chat.txt").write_text(text, "utf-8")
    dialogues = load_dialogues(tmp_path / "chat.txt")
    assert list(map(get_texts, dialogues)) == [PAIRED_MESSAGES, [None, ("2", None)]]


@given(st.text(st.characters(codec="utf-8", categories=["L", "N", "P", "S", "Zs"]), min_size=1))
def test_decode_bytes_prefers_utf8(text):
    assert decode_bytes(f"speaker,text\nuser,{text}".encode(), "log").endswith(text)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(NATIVE_RECORDS).encode(),
        json.dumps(NATIVE_RECORDS, indent=2).encode("utf-16"),
        "\n".join(json.dumps(record, indent=2) for record in NATIVE_RECORDS).encode("utf-8-sig"),
        "\r\n\r\n".join(map(json.dumps, NATIVE_RECORDS)).replace("turns", "TURNS").encode(),
        json.dumps(NATIVE_RECORDS).replace("user", "User").replace("state", "STATE").encode(),
    ],
    ids=["array", "utf-16", "concatenated", "blank-lines", "key-case"],
)
def test_read_corpus_native_json_layouts(tmp_path, content):
    (tmp_path / "d.JSONL").write_bytes(content)
    dialogues = load_dialogues(tmp_path / "d.JSONL")
    assert [dialogue.id for dialogue in dialogues] == ["a", "b"]
    assert list(map(get_texts, dialogues)) == [[None, ("é", None)]] * 2
    assert list(map(get_states, dialogues)) == [[{"hotel": {"stars": "4"}}]] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(NATIVE_RECORDS, indent=1)[:-30], r"line 2\d, column \d+"),
        ('{"turns": []}\n{"turns": [}', "line 2"),
        ('{"turns": []}\n{"name": 1}', "line 2 is not a dialogue"),
        ('{"d1": [{"state": {}}]}', "Give it to --predictions"),
        ('{"messages": [{"role": "narrator", "content": "a"}]}', 'message 1.*"narrator"'),
        ("speaker,text\nuser,a\nuser,b,c", "line 3: 3 cells under 2 headers"),
        ('speaker,text\nuser,"a\nbot,b\n', "line 2: a quote is never closed"),
        ("User: a\nHal: b", 'line 2: cannot tell whether "Hal"'),
        ("just some words", "no format that tod knows"),
        ("PK\x03\x04 truncated", "Cannot unzip"),
        ('{"turns": [], "a": ' + "[" * 5000 + "]" * 5000 + "}", "levels deep"),
    ],
    ids=range(11),
)
def test_read_corpus_malformed_file_reports_location_and_cause(tmp_path, text, message):
    (tmp_path / "malformed").write_text(text)
    with pytest.raises(TodError, match=message):
        load_dialogues(tmp_path / "malformed")


def test_read_corpus_refuses_oversized_zip_member(tmp_path, monkeypatch):
    monkeypatch.setattr("tod_cli.data.archive.MAX_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("train.jsonl", " " * 2000)
    with pytest.raises(TodError, match="over 1 GB"):
        load_dialogues(tmp_path / "large.zip")


def test_read_dialogues_streams_jsonl(tmp_path):
    path = write_json_lines(tmp_path / "d.jsonl", [{"turns": [{"user": "a" * 2000}]}] * 2000)
    tracemalloc.start()
    dialogue_count = sum(1 for _ in open_corpus(path).read_dialogues())
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert dialogue_count == 2000
    assert peak_bytes < path.stat().st_size / 10


def test_read_corpus_directory_includes_every_dialogue_file(tmp_path):
    write_json(tmp_path / "dinner.json", NATIVE_RECORDS[0])
    write_json(tmp_path / "book_a_train.json", NATIVE_RECORDS[1])
    (tmp_path / "log.csv").write_text("call_id,speaker,text\n1,user,a\n2,user,b")
    (tmp_path / "notes.txt").write_text("These are our chats.")
    assert sorted(dialogue.id for dialogue in load_dialogues(tmp_path)) == ["1", "2", "a", "b"]


def test_open_corpus_train_in_log_name_is_no_split(tmp_path):
    for name in ("book a train.txt", "hotel.txt"):
        (tmp_path / name).write_text("user: hello\nsystem: hi\n")
    assert "train" not in open_corpus(tmp_path).splits
