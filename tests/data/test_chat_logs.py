import json
import zipfile
from datetime import date

import openpyxl
import pytest

from tod_cli.core.errors import TodError
from tod_cli.data.corpus import read_corpus
from tod_cli.data.formats.native import write_dialogues

TWO_TURNS = [("a tent", "Where?"), ("north", None)]


@pytest.fixture
def read_log(tmp_path):
    def read(content, **options):
        path = tmp_path / "log"
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        path.write_text(text, options.get("encoding", "utf-8"))
        return list(read_corpus(path, **options))

    return read


def get_turns(dialogues):
    return [[(turn.user, turn.system) for turn in dialogue.turns] for dialogue in dialogues]


def get_days(dialogues):
    return [turn.today for dialogue in dialogues for turn in dialogue.turns]


def create_messages(speaker_key, text_key, user, system):
    lines = [(user, "a tent"), (system, "Where?"), (user, "north")]
    return [{speaker_key: speaker, text_key: text} for speaker, text in lines]


@pytest.mark.parametrize(
    "table",
    [
        "speaker,text\nCustomer (Ann),a tent\nAgent (Sam),Where?\nAnn,north",
        "speaker,text\nuser,a tent\nCustomer Service,Where?\nuser,north",
        "author,role,text\nAnn,customer,a tent\nSam,agent,Where?\nAnn,customer,north",
        "role,text\nsystem,Be brief\nuser,a tent\ntool,[]\nassistant,Where?\nuser,north",
        "direction,body\ninbound,a tent\noutbound,Where?\ninbound,north",
        "turn,speaker,text\n3,user,north\n2,bot,Where?\n1,user,a tent",
        "id,speaker,text\n13,user,north\n12,bot,Where?\n11,user,a tent",
        "time,speaker,text\n00:01,user,north\n23:59,bot,Where?\n23:58,user,a tent",
        "ts,speaker,text\n1793613660,user,north\n1793613600,bot,Where?\n1793613600,user,a tent",
        "date,time,speaker,text\n2/2/27,1:00 PM,bot,Where?\n2/2/27,9:00 AM,user,a tent\n"
        "2/2/27,2:00 PM,user,north",
        "post_id,inbound,text,reply_to\n9,True,north,8.0\n7,True,a tent,\n8,False,Where?,7.0",
        "speaker,text,intent\nuser,a tent,find\nbot,Where?,find\nuser,north,inform",
    ],
)
def test_read_corpus_table_layouts(read_log, table):
    assert get_turns(read_log(table)) == [TWO_TURNS]


@pytest.mark.parametrize(
    "table",
    [
        "chat_no,speaker,text\n1,user,a\n2,user,c\n1,bot,b\n2,bot,d",
        "turn,speaker,text\n1,user,a\n2,bot,b\n1,user,c\n2,bot,d",
        "msg_id,parent_id,speaker,text\n1,,user,a\n2,,user,c\n3,2,bot,d\n4,1,bot,b",
        "chat,turn,speaker,text\n2,2,bot,d\n2,1,user,c\n1,2,bot,b\n1,1,user,a",
    ],
)
def test_read_corpus_table_with_two_dialogues(read_log, table):
    assert get_turns(read_log(table)) == [[("a", "b")], [("c", "d")]]


UNKNOWN_ID = "visit,speaker,text\nx,user,a\nx,bot,b\ny,user,c\ny,bot,d"
NAMED_SPEAKERS = "speaker,text\nAnn,a tent\nSam,Where?\nAnn,north"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (UNKNOWN_ID, {}, '"visit" may be a dialogue id.*--dialogue-column'),
        (UNKNOWN_ID, {"dialogue_column": "visti"}, 'Did you mean "visit"'),
        (NAMED_SPEAKERS, {}, 'line 2: .*"Ann".*--user-speaker'),
        (NAMED_SPEAKERS, {"user_speakers": ["Anne"]}, "one side"),
        ("speaker,text\nUser 1,a\nUser 2,b", {}, "line 3: .*one side"),
        ("date,speaker,text\n03/04/2027,user,a", {}, "line 2: .*--date-order"),
        ("date,speaker,text\nsoon,user,a", {}, "line 2: .*--timestamp-column"),
        ("von,inhalt\nuser,a", {}, "--speaker-column and --text-column"),
        ("User: a\nBot: b\nSam: c\nUser: d", {}, 'line 3: .*"Sam"'),
        ("User: a\nFront desk: b\nBot: c", {}, 'line 2: .*"Front desk"'),
        ("User: a\nBot: b\nSam from billing: c", {}, "line 3: "),
        ("speaker,text\nuser,\nbot,", {}, "no text in any message"),
        ("Ann: a\nSam: b\nAnn: c", {}, 'line 1: .*"Ann"'),
        ("User: a\nBot: b\n\nThai food\nUser: c", {}, "line 4: .*may be a heading"),
        ({"messages": [{"role": "user", "said": "a"}]}, {}, "message 1 .*--text-column"),
        ("User: a", {"date_order": "ymd"}, "date_order"),
    ],
)
def test_read_corpus_names_ambiguity(read_log, content, options, message):
    with pytest.raises(TodError, match=message):
        read_log(content, **options)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (NAMED_SPEAKERS, {"user_speakers": "ann"}),
        (NAMED_SPEAKERS, {"system_speakers": ["Sam"]}),
        ("Ann: a tent\nSam: Where?\nAnn: north", {"user_speakers": ["Ann"]}),
        ("Agent: a tent\nCustomer: Where?\nAgent: north", {"user_speakers": ["Agent"]}),
        (
            "Von,Inhalt\nuser,a tent\nbot,Where?\nuser,north",
            {"speaker_column": "von", "text_column": "Inhalt"},
        ),
        (
            {"chat": create_messages("a", "b", "user", "bot")},
            {"speaker_column": "a", "text_column": "b"},
        ),
    ],
)
def test_read_corpus_options_resolve_ambiguity(read_log, content, options):
    assert get_turns(read_log(content, **options)) == [TWO_TURNS]


@pytest.mark.parametrize(("column", "expected"), [("visit", ["x", "y"]), ("none", ["log-1"])])
def test_read_corpus_dialogue_column(read_log, column, expected):
    assert [dialogue.id for dialogue in read_log(UNKNOWN_ID, dialogue_column=column)] == expected


@pytest.mark.parametrize(
    "content", ["speaker,text\nuser,Łódź", "User: Łódź", '{"turns": [{"user": "Łódź"}]}']
)
def test_read_corpus_encoding(read_log, content):
    assert get_turns(read_log(content, encoding="cp1250")) == [[("Łódź", None)]]


def test_read_corpus_keeps_columns_as_metadata(read_log, tmp_path):
    dialogues = read_log("speaker,text,state,score\nuser,a,Ohio,\nAgent Sam,b,,5")
    write_dialogues(tmp_path / "copy.jsonl", dialogues)
    [dialogue] = read_corpus(tmp_path / "copy.jsonl")
    assert dialogue.turns[0].extra == {
        "user_metadata": [{"state": "Ohio"}],
        "system_metadata": [{"speaker": "Agent Sam", "score": "5"}],
    }


def test_read_corpus_table_in_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.writestr("log.csv", "speaker,text\nuser,a\nbot,b")
    assert get_turns(read_corpus(tmp_path / "logs.zip")) == [[("a", "b")]]


@pytest.mark.parametrize(
    "timestamp",
    [
        "2026-11-02 10:00",
        "2026-11-02T23:30:00-08:00",
        "2026/11/2 10:00",
        "02.11.2026 10:00",
        "2-Nov-26",
        "November 2, 2026 at 10:00 AM",
        "Mon Nov 02 10:00:00 +0000 2026",
        "Mon, 02 Nov 2026 10:00:00 GMT",
        "1793613600",
        "1793613600000",
        "46328.4180555556",
    ],
)
def test_read_corpus_timestamp_sets_today(read_log, timestamp):
    assert get_days(read_log(f'sent_at,speaker,text\n"{timestamp}",user,a')) == [date(2026, 11, 2)]


@pytest.mark.parametrize(
    "content",
    [
        "[2026-11-02 10:00] User: a",
        "2026-11-02 10:00:05 User: a",
        "User (2 Nov 2026 10:00): a",
        "Date: 2 November 2026\n[10:00] User: a",
        "Conversation 1 - 2026-11-02\nUser: a",
        {"created_at": "2026-11-02", "messages": [{"role": "user", "content": "a"}]},
        {"messages": [{"role": "user", "content": "a", "timestamp": 1793613600}]},
        {"events": [{"event": "user", "text": "a", "timestamp": 1793613600.25}]},
    ],
)
def test_read_corpus_today_in_each_format(read_log, content):
    assert get_days(read_log(content)) == [date(2026, 11, 2)]


@pytest.mark.parametrize(
    "content",
    [
        "chat,date,speaker,text\n1,03/04/2027,user,a\n2,13/04/2027,user,b",
        "03/04/2027, 10:00 - User: a\n13/04/2027, 10:00 - User: b",
        [
            {"messages": [{"role": "user", "content": "a", "date": day}]}
            for day in ("03/04/2027", "13/04/2027")
        ],
    ],
)
def test_read_corpus_infers_date_order_from_file(read_log, content):
    assert get_days(read_log(content)) == [date(2027, 4, 3), date(2027, 4, 13)]


def test_read_corpus_date_order_option(read_log):
    dialogues = read_log("date,speaker,text\n03/04/2027,user,a", date_order="mdy")
    assert get_days(dialogues) == [date(2027, 3, 4)]


@pytest.mark.parametrize(
    "transcript",
    [
        "User: a tent\nAgent (Sam): Where?\nUser: north",
        "Ann (Customer): a tent\nSam - Support: Where?\nAnn: north",
        "**User:** a tent\n\n**HotelBot:** Where?\n\n**User:** north",
        "User: a tent\n*** Sam has joined ***\n[Agent Sam] Where?\nUser: north",
        "User: a tent\nTool: []\nBot: Where?\nUser: north",
        "[10:02] User: north\n[10:01] Bot: Where?\n[10:00] User: a tent",
        "User: a tent\nBot: Where?\n\n--- 3 November 2026 ---\nUser: north",
    ],
)
def test_read_corpus_transcript_layouts(read_log, transcript):
    assert get_turns(read_log(transcript)) == [TWO_TURNS]


@pytest.mark.parametrize(
    "heading", ["\nConversation 2", "Chat #17", "\n## Thai food", "=== Next ===", "\nTicket ID: A7"]
)
def test_read_corpus_transcript_heading(read_log, heading):
    dialogues = read_log(f"User: a\nBot: b\n{heading}\nUser: c\nBot: d")
    assert get_turns(dialogues) == [[("a", "b")], [("c", "d")]]


@pytest.mark.parametrize(
    "line",
    [
        "Phone: 01632 960101",
        "  Sam: out",
        "Call 999",
        "\nAnything else?",
        "See https://example.org",
    ],
)
def test_read_corpus_transcript_continuation(read_log, line):
    dialogues = read_log(f"User: a\nBot: b\n{line}\nUser: c")
    assert get_turns(dialogues) == [[("a", f"b {line.strip()}"), ("c", None)]]


SHAREGPT = create_messages("from", "value", "human", "gpt")
PAIRS = [
    ["customer", "a tent"],
    ["action", "Searched."],
    ["agent", "Where?"],
    ["customer", "north"],
]
ROWS = create_messages("speaker", "text", "user", "system")


@pytest.mark.parametrize(
    "content",
    [
        [{"conversations": [{"from": "system", "value": "Be brief"}, *SHAREGPT]}],
        [{"id": 1, "data": {"dialogue": create_messages("author", "text", "Customer", "Agent")}}],
        [{"convo_id": 1, "original": PAIRS}],
        {"train": [{"convo_id": 1, "original": PAIRS}], "dev": []},
        {"conversations": [{"id": 1, "messages": SHAREGPT}]},
        {"contents": create_messages("role", "parts", "user", "model")},
        {"messages": create_messages("type", "content", "human", "ai")},
        {"turns": ROWS},
        {"tags": [["a", "b"]], "turns": create_messages("speaker", "utterance", "User", "Agent 2")},
        {"events": [{"event": "slot"}, *create_messages("event", "text", "user", "bot")]},
        {"score": float("nan"), "messages": SHAREGPT},
        PAIRS,
        "\n".join(map(json.dumps, ROWS)),
    ],
)
def test_read_corpus_json_layouts(read_log, content):
    assert get_turns(read_log(content)) == [TWO_TURNS]


TOOL_EXCHANGES = {
    "chat completions": [
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c"}]},
        {"role": "tool", "tool_call_id": "c", "content": {"count": 0}},
    ],
    "responses": [
        {"type": "function_call", "call_id": "c", "name": "find"},
        {"type": "function_call_output", "call_id": "c", "output": "[]"},
    ],
    "anthropic": [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "content": "none"}]},
    ],
    "gemini": [
        {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"functionCall": {}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "find"}}]},
    ],
}


@pytest.mark.parametrize("vendor", TOOL_EXCHANGES)
def test_read_corpus_tool_messages_are_unspoken(read_log, vendor):
    dialogues = read_log({"messages": [SHAREGPT[0], *TOOL_EXCHANGES[vendor], *SHAREGPT[1:]]})
    assert get_turns(dialogues) == [TWO_TURNS]
    assert dialogues[0].extra["unspoken"] == TOOL_EXCHANGES[vendor]


def test_read_corpus_responses_output(read_log):
    output = {"type": "message", "role": "assistant", "content": [{"refusal": "No."}]}
    assert get_turns(read_log({"input": "a", "output": [output]})) == [[("a", "No.")]]


def test_read_corpus_interleaved_json_messages(read_log):
    rows = [row | {"session_id": session} for row in ROWS for session in "xy"]
    assert get_turns(read_log(rows)) == [TWO_TURNS, TWO_TURNS]


def test_read_corpus_rasa_sessions(read_log):
    session = [{"event": "session_started"}, {"event": "user", "text": "a"}]
    dialogues = read_log({"sender_id": "u", "events": session * 2})
    assert [dialogue.id for dialogue in dialogues] == ["u", "u-2"]


def test_read_corpus_names_hidden_sheet(tmp_path, caplog):
    workbook = openpyxl.Workbook()
    workbook.active.append(["speaker", "text"])
    workbook.active.append(["user", "a"])
    workbook.create_sheet("Private").sheet_state = "hidden"
    workbook.save(tmp_path / "log.xlsx")
    assert get_turns(read_corpus(tmp_path / "log.xlsx")) == [[("a", None)]]
    assert 'hidden sheet "Private"' in caplog.text


def test_read_corpus_refuses_several_sheets(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["speaker", "text"])
    workbook.create_sheet("More").append(["notes"])
    workbook.save(tmp_path / "log.xlsx")
    with pytest.raises(TodError, match="several sheets"):
        list(read_corpus(tmp_path / "log.xlsx"))


@pytest.mark.parametrize("header", ["user_message,bot_response", "Question,Answer", "user,system"])
@pytest.mark.parametrize("step", [1, -1])
def test_read_corpus_turn_per_row(tmp_path, header, step):
    rows = ["1,2027-03-01 10:00,a,b", "1,2027-03-01 10:01,c,d", "2,2027-03-01 10:02,e,f"]
    path = tmp_path / "log.csv"
    path.write_text("\n".join([f"session,timestamp,{header}", *rows[::step]]))
    assert get_turns(read_corpus(path)) == [[("a", "b"), ("c", "d")], [("e", "f")]]


@pytest.mark.parametrize(
    ("speaker", "options"), [("agent", {}), ("HotelBot", {}), ("Sam", {"user_speakers": ["user"]})]
)
def test_read_corpus_system_row_beside_agent_is_event(read_log, speaker, options):
    table = f"speaker,text\nuser,a tent\nSystem,Sam joined\n{speaker},Where?\nuser,north"
    dialogues = read_log(table, **options)
    assert get_turns(dialogues) == [TWO_TURNS]
    assert dialogues[0].extra["unspoken"] == [{"speaker": "System", "text": "Sam joined"}]


def test_read_corpus_system_row_without_agent_is_reply(read_log):
    dialogues = read_log("speaker,text\nuser,a tent\nsystem,Where?\nuser,north")
    assert get_turns(dialogues) == [TWO_TURNS]


def test_read_corpus_explicit_system_speaker_is_reply(read_log):
    table = "speaker,text\nuser,a tent\nsystem,Yes.\nagent,Where?"
    assert get_turns(read_log(table, system_speakers=["system"])) == [[("a tent", "Yes. Where?")]]


@pytest.mark.parametrize("is_wrapped", [True, False])
@pytest.mark.parametrize("layout", ["array", "object", "message_lines", "dialogue_lines"])
@pytest.mark.parametrize("reply_type", ["ai", "AIMessageChunk"])
def test_read_corpus_langchain_messages(read_log, is_wrapped, layout, reply_type):
    tool_call = {"name": "find", "args": {}, "id": "c1", "type": "tool_call"}
    messages = [
        {"type": "system", "content": "Be brief"},
        {"type": "human", "content": "a tent"},
        {"type": "ai", "content": "", "tool_calls": [tool_call]},
        {"type": "tool", "content": "[]", "tool_call_id": "c1", "status": "success"},
        {"type": reply_type, "content": [{"type": "text", "text": "Where?"}], "tool_calls": []},
        {"type": "human", "content": "north"},
    ]
    messages = [
        message | {"additional_kwargs": {}, "name": None, "id": None} for message in messages
    ]
    if is_wrapped:
        messages = [{"type": message["type"], "data": message} for message in messages]
    contents = {
        "array": messages,
        "object": {"history": messages},
        "message_lines": "\n".join(map(json.dumps, messages)),
        "dialogue_lines": json.dumps(messages) + "\n" + json.dumps(messages),
    }
    dialogues = read_log(contents[layout])
    assert get_turns(dialogues) == [TWO_TURNS] * (2 if layout == "dialogue_lines" else 1)
    assert [item["type"] for item in dialogues[0].extra["unspoken"]] == ["system", "ai", "tool"]
