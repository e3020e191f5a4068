"""Booking, changing and cancelling through a chat."""

import threading
from datetime import datetime

import pytest

from tests.support.cli import parse_json_lines, run_cli
from tod_cli.kb.booking_store import BookingStore
from tod_cli.kb.failures import BookingRefusedError
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.reservation import Reservation

BOOK_RESTAURANT = "restaurant book 'name=the tin ladle' day=friday time=19:00 people=4"


def list_active_bookings():
    return [
        booking
        for booking in BookingStore.open_persistent().list_bookings()
        if booking.status == "booked"
    ]


def test_book_requests_details_then_confirmation(send_lines):
    assert (
        "Which time"
        in send_lines("restaurant search food=spanish", "book day=friday people=2")["reply"]
    )
    record = send_lines("search time=19:00")
    assert record["reply"] == (
        "This is a new booking: Jardín Azul for 2 people on Friday 5 March at 19:00. "
        "Shall I go ahead?"
    )
    assert record["booking"] is None
    assert not list_active_bookings()
    record = send_lines("yes")
    [booking] = list_active_bookings()
    assert record["booking"] == {"status": "booked", "reference": booking.reference}
    assert booking.reference in record["reply"]
    assert booking.reservation.start == datetime(2027, 3, 5, 19)


@pytest.mark.parametrize(
    "repeated_lines", [["yes"], ["yes", "yes"], ["book"], [BOOK_RESTAURANT, "yes"]]
)
def test_book_repeated_request_is_idempotent(send_lines, repeated_lines):
    reference = send_lines(BOOK_RESTAURANT, "yes")["booking"]["reference"]
    record = send_lines(*repeated_lines)
    assert record["booking"] is None
    assert reference in record["reply"]
    assert len(list_active_bookings()) == 1


@pytest.mark.parametrize(
    "lines",
    [
        ["no"],
        ["cancel", "yes"],
        ["yes unsure"],
        ["yes people=5"],
        ["other", "yes"],
        ["ask ?phone", "yes"],
        ["/set restaurant people 5", "yes"],
        ["hotel search", "restaurant yes"],
    ],
)
def test_book_requires_confident_yes_on_next_turn(send_lines, lines):
    assert send_lines(BOOK_RESTAURANT, *lines)["booking"] is None
    assert not list_active_bookings()


def test_domain_switch_warns_of_unconfirmed_booking(send_lines):
    assert (
        "restaurant booking was not confirmed"
        in send_lines(BOOK_RESTAURANT, "hotel search")["reply"]
    )


def test_book_after_crash_before_save_is_idempotent(open_chat, data_directory):
    send_lines = open_chat()
    send_lines(BOOK_RESTAURANT)
    [event_log_path] = (data_directory / "chats").glob("*.jsonl")
    saved_bytes = event_log_path.read_bytes()
    reference = send_lines("yes")["booking"]["reference"]
    send_lines.chat.close()
    event_log_path.write_bytes(saved_bytes + b'{"type":"step","mem')
    assert reference in open_chat(resume=True)("yes")["reply"]
    assert len(list_active_bookings()) == 1


@pytest.mark.parametrize(
    ("details", "reason"),
    [
        ("time=11:00 people=2", "open only from 12:00 to 22:00"),
        ("time=22:00 people=2", "open only from 12:00 to 22:00"),
        ("time=19:00 people=7", "room for only 6"),
        ("time=19:00 people=0", "whole number"),
    ],
)
def test_book_refuses_hours_and_capacity(send_lines, details, reason):
    record = send_lines(f"restaurant book 'name=the tin ladle' day=friday {details}")
    assert record["booking"]["status"] == "failed"
    assert reason in record["booking"]["reason"]
    assert reason in record["reply"]
    assert "booked" not in record["reply"]


def test_book_hours_past_midnight(send_lines):
    record = send_lines("restaurant book food=spanish day=friday time=23:30 people=2", "yes")
    assert record["booking"]["status"] == "booked"
    assert list_active_bookings()


def test_book_counts_overlapping_conversations(send_lines):
    send_lines(BOOK_RESTAURANT, "yes", "/reset")
    assert "room for only 2" in send_lines(BOOK_RESTAURANT.replace("19:00", "20:00"))["reply"]
    assert send_lines("change time=20:30", "yes")["booking"]["status"] == "booked"


def test_book_stay_holds_every_night(send_lines):
    send_lines("hotel book stars=4 day=monday stay=3 people=4", "yes", "/reset")
    assert "is full" in send_lines("hotel book stars=4 day=wednesday stay=1 people=1")["reply"]
    assert send_lines("book day=thursday", "yes")["booking"]["status"] == "booked"


def test_book_concurrent_requests_respect_capacity():
    reservation = Reservation(
        "d", "row", "Row", {}, datetime(2027, 1, 1), datetime(2027, 1, 2), 1, 3
    )
    refused_conversations = []

    def try_booking(conversation):
        try:
            BookingStore.open_persistent().book(conversation, reservation, "")
        except BookingRefusedError:
            refused_conversations.append(conversation)

    threads = [threading.Thread(target=try_booking, args=(str(index),)) for index in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({booking.reference for booking in list_active_bookings()}) == 3
    assert len(refused_conversations) == 5


def test_book_second_request_is_new_unless_change(send_lines):
    reference = send_lines(BOOK_RESTAURANT, "yes")["booking"]["reference"]
    assert f"a change to booking {reference}" in send_lines("change people=6")["reply"]
    assert send_lines("yes")["booking"] == {"status": "changed", "reference": reference}
    assert "a new booking" in send_lines("book day=saturday")["reply"]
    send_lines("yes")
    assert [booking.reservation.details["day"] for booking in list_active_bookings()] == [
        "friday",
        "saturday",
    ]
    assert list_active_bookings()[0].reservation.party == 6


def test_change_discards_declined_edits(send_lines):
    send_lines(BOOK_RESTAURANT, "yes", "change people=6", "no", "change time=20:00", "yes")
    assert list_active_bookings()[0].reservation.details == {
        "people": "4",
        "day": "friday",
        "time": "20:00",
    }


def test_change_train_selects_matching_entity(send_lines):
    send_lines("train book destination=northby day=friday leave=06:00 people=1", "yes")
    send_lines("change leave=18:00", "yes")
    assert [booking.reservation.name for booking in list_active_bookings()] == ["T2"]


def test_cancel_requires_confirmation(send_lines):
    assert "a cancellation" in send_lines(BOOK_RESTAURANT, "yes", "cancel")["reply"]
    assert list_active_bookings()
    assert send_lines("yes")["booking"]["status"] == "cancelled"
    assert not list_active_bookings()


def test_cancel_by_reference(send_lines):
    reference = send_lines(BOOK_RESTAURANT, "yes")["booking"]["reference"]
    assert "no such booking" in send_lines("/reset", "restaurant cancel")["reply"]
    send_lines(f"hotel cancel {reference.lower()}", "yes")
    assert not list_active_bookings()


def test_undo_reverts_cancel_change_and_book(send_lines):
    send_lines(BOOK_RESTAURANT, "yes", "change people=2", "yes", "cancel", "yes", "/undo")
    assert list_active_bookings()[0].reservation.party == 2
    send_lines("/undo", "/undo")
    assert list_active_bookings()[0].reservation.party == 4
    assert "is cancelled" in send_lines("/undo", "/undo")["message"]
    assert not list_active_bookings()


def test_book_assigns_fleet_until_exhausted(send_lines):
    request = "taxi book destination=home leave=10:00"
    assert "red saloon" in send_lines(request, "yes")["reply"]
    assert "blue estate" in send_lines("/reset", request, "yes")["reply"]
    assert send_lines("/reset", request)["booking"] == {
        "status": "failed",
        "reason": "no taxi is free then",
    }


def test_change_keeps_latest_alternative_slot(send_lines):
    reply = send_lines("taxi book destination=home leave=10:00", "change arrive=09:00")["reply"]
    assert "arriving by 09:00" in reply
    assert "10:00" not in reply


def test_book_distinguishes_equal_names(open_chat, domain_directory):
    with (domain_directory / "restaurant.csv").open("a", encoding="utf-8") as table_file:
        table_file.write("Pasta Loft,Italian,moderate,north,01632 960007,12:00,22:00,20\n")
    send_lines = open_chat(KnowledgeBase.open(domain_directory))
    request = "restaurant book name='pasta loft' area=north people=2 day=friday time=19:00"
    assert "north" in send_lines(request)["reply"]
    send_lines("yes")
    assert (
        BookingStore.open_persistent().list_bookings()[0].to_dict()["row"]["phone"]
        == "01632 960007"
    )


def test_book_with_confirmation_disabled(open_chat, domain_directory):
    schema_path = domain_directory / "schema.toml"
    schema_path.write_text(schema_path.read_text().replace("minutes = 90", "confirm = false"))
    assert (
        open_chat(KnowledgeBase.open(domain_directory))(BOOK_RESTAURANT)["booking"]["status"]
        == "booked"
    )


def test_bookings_command_lists_and_cancels(send_lines):
    reference = send_lines(BOOK_RESTAURANT, "yes")["booking"]["reference"]
    assert reference in run_cli("bookings").stdout
    assert run_cli("bookings", "cancel", "ZZ9ZZZZZ").returncode == 2
    assert run_cli("bookings", "cancel", reference.lower()).returncode == 0
    assert run_cli("bookings", "--json").stdout == ""
    [record] = parse_json_lines(run_cli("bookings", "--json", "--all").stdout)
    assert record["status"] == "cancelled"
    assert record["start"] == "2027-03-05T19:00"
