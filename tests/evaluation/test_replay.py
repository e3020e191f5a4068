"""Replaying recorded dialogues."""

from tests.support.fake_model import use_scripted_model
from tests.support.labeled_dialogue import LABELED_TURNS, replay_corpus
from tests.support.paths import DOMAIN_DIRECTORY
from tod_cli.evaluation.context import EvaluationContext
from tod_cli.evaluation.replay import ReplayTotals
from tod_cli.ui.reports.replay import Replayer


def summarize_errors(turn):
    return [(error["kind"], error["slot"], error["new"]) for error in turn.to_dict()["errors"]]


def test_replay_dialogues_distinguishes_new_from_carried_over_errors(create_context):
    assert list(map(summarize_errors, replay_corpus(create_context()))) == [
        [],
        [("wrong", "area", True)],
        [("wrong", "area", False), ("extra", "price", True)],
        [("wrong", "food", True), ("missed", "people", True)],
    ]


def test_replay_dialogues_includes_label_and_recorded_response(create_context):
    record = replay_corpus(create_context())[1].to_dict()
    assert record["gold"] == LABELED_TURNS[1]["state"]
    assert record["system"] == "ok"


def test_replay_dialogues_gold_state_starts_from_previous_label(create_context):
    turns = replay_corpus(create_context(gold_state=True))
    assert summarize_errors(turns[2]) == [("extra", "price", True)]


def test_replay_dialogues_reproduces_saved_chat(send_lines, tmp_path, monkeypatch):
    lines = ["restaurant search food=italian", "/set hotel stars 4", "search parking=yes", "list"]
    chat_records = [send_lines(line) for line in lines]
    expected = [
        (record["state"], record["reply"], []) for record in chat_records if "reply" in record
    ]
    send_lines(f"/save {tmp_path / 'chat.json'}")
    context = EvaluationContext(tmp_path / "chat.json", domain=DOMAIN_DIRECTORY)
    records = [turn.to_dict() for turn in replay_corpus(use_scripted_model(context, monkeypatch))]
    assert [(record["state"], record["reply"], record["errors"]) for record in records] == expected
    assert not any("gold" in record for record in records)


def test_replayed_turn_to_dict_explains_only_on_request(create_context):
    turn = replay_corpus(create_context())[0]
    assert "explain" not in turn.to_dict()
    assert turn.to_dict(explain=True)["explain"]["raw_lev"] == "[restaurant] food italian"


def test_format_summary_counts_system_and_baseline(create_context, tmp_path):
    totals = ReplayTotals()
    totals.add(replay_corpus(create_context(), against=str(tmp_path / "d.jsonl")))
    summary = totals.format_summary(tmp_path, needs_states=True)
    assert summary == "1 of 4 states match the file's. For d.jsonl, 4 do."


def test_show_dialogue_prints_selected_turn_with_its_errors(create_context, capsys):
    context = create_context()
    turns = replay_corpus(context)
    replayer = Replayer(context, turns[0].system_results[0].system, step=False)
    assert replayer.show_dialogue(turns, turns[2:3])
    output = " ".join(capsys.readouterr().out.split())
    assert "D1.json, turn 2" in output
    assert "restaurant area north south wrong, carried over" in output
    assert "restaurant price - cheap extra, new" in output
