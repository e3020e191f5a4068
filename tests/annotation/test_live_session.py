"""Live annotation, and `/fix` in a chat."""

from contextlib import closing

import pytest

from tests.support.annotation import (
    ENTER,
    UTTERANCES,
    press_keys,
    read_label_values,
    read_turn_records,
)
from tests.support.fake_model import TODAY, ScriptedModel
from tod_cli.annotation.live_session import LiveAnnotation
from tod_cli.annotation.store import AnnotationStore
from tod_cli.core.errors import TodError
from tod_cli.dialogue.chat import Chat
from tod_cli.kb.booking_store import BookingStore
from tod_cli.ui.chat.fix_command import run_fix_command


def test_live_response_uses_corrected_state(kb, output_path):
    chat = Chat.open_simulated(ScriptedModel(kb), TODAY)
    keys = UTTERANCES[0] + ENTER + "ear n" + ENTER * 2 + UTTERANCES[1] + ENTER * 2
    with (
        AnnotationStore(output_path) as store,
        closing(LiveAnnotation(chat, store, "first")) as live,
    ):
        press_keys(keys, live=live)
    assert read_label_values(output_path) == ["italian north", "cheap italian north"]
    first_turn = read_turn_records(output_path)[0]
    assert "north" in first_turn["system"]
    assert first_turn["today"] == str(TODAY)


def test_live_undo_restores_chat(send_lines, output_path):
    send_lines(UTTERANCES[0])
    chat = send_lines.chat
    initial_events = chat.events
    with (
        AnnotationStore(output_path) as store,
        closing(LiveAnnotation(chat, store, "first")) as live,
    ):
        session = live.start_session()
        session.update_draft({("restaurant", "area"): "north"})
        session.accept()
        assert chat.events != initial_events
        session.undo()
    assert chat.events == initial_events


def test_fix_labels_last_turn(send_lines, output_path):
    send_lines(*UTTERANCES[:2])
    result = run_fix_command(send_lines.chat, "area north", output_path, on_terminal=False)
    assert read_label_values(output_path) == [None, "cheap italian north"]
    assert "north" in result.reply
    assert send_lines("list")["state"]["restaurant"]["area"] == "north"
    previous_state = read_turn_records(output_path)[1]["previous"]
    assert previous_state == {"restaurant": {"food": "italian", "area": "south"}}


def test_fix_updates_saved_chat(open_chat, tmp_path, output_path):
    transcript_path = tmp_path / "chat.jsonl"
    send_lines = open_chat(save=transcript_path)
    send_lines(UTTERANCES[0])
    for area in ("north", "centre"):
        run_fix_command(send_lines.chat, f"area {area}", output_path, on_terminal=False)
        send_lines.chat.flush_transcript()
    assert read_turn_records(transcript_path)[0]["state"]["restaurant"]["area"] == "centre"


def test_chat_save_refuses_fix_output(open_chat, send_lines, output_path):
    send_lines(UTTERANCES[0])
    run_fix_command(send_lines.chat, "area north", output_path, on_terminal=False)
    with pytest.raises(TodError, match="holds annotations"):
        open_chat(save=output_path)


def test_fix_excludes_set_command_and_keeps_booking(send_lines, output_path):
    send_lines("/set restaurant people 2", "restaurant book 'name=copper wok' day=friday")
    run_fix_command(send_lines.chat, "time 19:00", output_path, on_terminal=False)
    assert read_turn_records(output_path)[0]["previous"] == {"restaurant": {"people": "2"}}
    reference = send_lines("yes")["booking"]["reference"]
    run_fix_command(send_lines.chat, "area north", output_path, on_terminal=False)
    [booking] = BookingStore.open_persistent().list_bookings()
    assert booking.reference == reference
    assert booking.status == "booked"
