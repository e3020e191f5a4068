"""Capacity, opening hours, the clock and stated dates, through a chat."""

from datetime import date, datetime, time

import msgspec
import pytest

from tests.support.fake_model import TODAY, ChatDriver, ScriptedModel
from tod_cli.core.belief_state import State
from tod_cli.core.errors import TodError
from tod_cli.core.tracker_io import DialogueContext
from tod_cli.dialogue.chat import Chat
from tod_cli.dialogue.event_log import EventLog
from tod_cli.dialogue.policy.booking_context import get_time_of_day
from tod_cli.dialogue.stated_date import extract_stated_date
from tod_cli.kb.booking_store import BookingStore
from tod_cli.kb.failures import BookingRefusedError, EntityFull
from tod_cli.kb.knowledge_base import KnowledgeBase
from tod_cli.kb.reservation import Reservation
from tod_cli.kb.schema_io import parse_schema

ROOM_SCHEMA = """
[domains.room]
table = "room.csv"
booking = {{ needs = {needs}, party = "people", opens = "opens", closes = "closes"{rules} }}
[domains.room.slots]
name = {{ type = "name" }}
area = {{ type = "category" }}
price = {{ type = "money", role = "tell" }}
people = {{ type = "number", role = "book" }}
{slots}
"""
TIME_SLOT = 'time = { type = "time", role = "book" }\n'
DATE_SLOT = 'date = { type = "date", role = "book" }\n'
ROOM_COLUMNS = ("name", "area", "price", "seats", "opens", "closes")
ROOMS = [
    ("Attic", "north", "10", "4", "09:00", "17:00"),
    ("Barn", "north", "20", "", "09:00", "17:00"),
    ("Cellar", "south", "30", "8", "18:00", "02:00"),
]
VISIT_SCHEMA = """
[domains.visit]
table = "visit.csv"
filter = { Status = "free|open" }
booking = {}
[domains.visit.slots]
name = { type = "name" }
doctor = { type = "category" }
date = { type = "date" }
start = { type = "time" }
"""
VISIT_COLUMNS = ("name", "doctor", "date", "start", "Status")
VISITS = [
    ("V10", "Ash", "2027-02-26", "09:00", "Free"),
    ("V20", "Ash", "2027-03-01", "09:00", "Free"),
    ("V30", "Ash", "2027-03-02", "09:00", "Booked"),
    ("V40", "Ash", "2027-03-02", "10:00", "Free"),
    ("V50", "Ash", "2027-03-02", "11:00", "Open"),
]
BOOK_ATTIC = "room book name=attic date=2027-03-02 time=10:00"
BOOK_TAXI = "taxi book destination=home leave=09:00"


def build_rooms(rules="", needs='["date", "time"]', slots=DATE_SLOT + TIME_SLOT):
    schema = ROOM_SCHEMA.format(needs=needs, rules=rules and f", {rules}", slots=slots)
    rows = [dict(zip(ROOM_COLUMNS, cells, strict=True)) for cells in ROOMS]
    return KnowledgeBase.from_rows(schema, {"room": rows})


def build_visits(visits=VISITS):
    rows = [dict(zip(VISIT_COLUMNS, cells, strict=True)) for cells in visits]
    return KnowledgeBase.from_rows(VISIT_SCHEMA, {"visit": rows})


def get_status(record):
    return record["booking"] and record["booking"]["status"]


@pytest.fixture
def booking_store():
    return BookingStore.open_in_memory()


@pytest.fixture
def start_chat(booking_store):
    def create_driver(kb, today=TODAY):
        return ChatDriver(Chat(ScriptedModel(kb), booking_store, EventLog(), today))

    return create_driver


@pytest.fixture
def set_clock(monkeypatch):
    def set_time(hour, minute):
        monkeypatch.setattr(
            "tod_cli.dialogue.chat.get_time_of_day", lambda today: time(hour, minute)
        )

    return set_time


@pytest.mark.parametrize(
    ("rules", "name", "expected_statuses"),
    [
        ("", "attic", ["booked", "failed", "failed"]),
        ("capacity = 4", "attic", ["booked", "booked", "failed"]),
        ('capacity = "seats"', "attic", ["booked", "booked", "failed"]),
        ('capacity = "seats"', "barn", ["booked", "failed", "failed"]),
        ('capacity = "unlimited"', "attic", ["booked", "booked", "booked"]),
    ],
)
def test_book_capacity(start_chat, rules, name, expected_statuses):
    kb = build_rooms(rules)
    request = f"{BOOK_ATTIC} people=2".replace("attic", name)
    statuses = [get_status(start_chat(kb)(request, "yes")) for _ in expected_statuses]
    assert statuses == expected_statuses


def test_book_fleet_ignores_party_size(start_chat):
    send_lines = start_chat(build_rooms('fleet = true, capacity = "seats"'))
    assert (
        get_status(send_lines("room book date=2027-03-02 time=10:00 people=3", "yes")) == "booked"
    )


def test_book_without_period_holds_no_row(start_chat):
    kb = build_rooms(needs='["people"]', slots="")
    start_chat(kb)("room book name=attic people=1", "yes")
    assert get_status(start_chat(kb)("room book name=attic people=1", "yes")) == "booked"


def test_check_room_stored_null_capacity():
    record = {"domain": "room", "identity": "attic", "name": "Attic", "details": {}, "party": 3}
    record |= {"start": "2027-03-02T10:00:00", "end": "2027-03-02T11:00:00", "capacity": None}
    reservation = msgspec.convert(record, Reservation)
    with pytest.raises(BookingRefusedError) as error_info:
        reservation.check_capacity([reservation])
    assert error_info.value.reason == EntityFull("Attic")


def test_book_full_row_fails_before_details_are_requested(start_chat):
    kb = build_rooms(needs='["date", "time", "people"]')
    start_chat(kb)(f"{BOOK_ATTIC} people=1", "yes")
    assert start_chat(kb)(BOOK_ATTIC)["booking"]["reason"] == "Attic is full then"


def test_book_row_taken_before_confirmation(start_chat):
    kb = build_rooms()
    send_lines = start_chat(kb)
    send_lines("room book area=north date=2027-03-02 time=10:00")
    start_chat(kb)(BOOK_ATTIC, "yes")
    assert get_status(send_lines("yes")) == "failed"


@pytest.mark.parametrize("intent", ["search", "list", "another", "sort ?price", "book"])
def test_search_omits_full_and_closed_rows(start_chat, intent):
    kb = build_rooms()
    start_chat(kb)(BOOK_ATTIC, "yes")
    record = start_chat(kb)(f"room {intent} date=2027-03-02 time=10:30")
    assert "Barn" in record["reply"]
    assert "Attic" not in record["reply"]
    assert record["matches"] == {"room": 1}


def test_search_omits_rows_too_small_for_party(start_chat):
    send_lines = start_chat(build_rooms('capacity = "seats"'))
    record = send_lines("room search area=north date=2027-03-02 time=10:00 people=5")
    assert record["entity"]["name"] == "Barn"


def test_search_relaxation_counts_available_rows(start_chat):
    record = start_chat(build_rooms())("room search area=west date=2027-03-02 time=10:00")
    assert "Without the area, there are 2." in record["reply"]


def test_search_named_full_row_is_not_offered(start_chat):
    kb = build_rooms()
    start_chat(kb)(BOOK_ATTIC, "yes")
    reply = start_chat(kb)(BOOK_ATTIC.replace("book", "search"))["reply"]
    assert reply.endswith("It is not available, because Attic is full then.")


def test_book_all_matches_full(start_chat):
    kb = build_rooms()
    request = "room book area=north date=2027-03-02 time=10:00"
    for _ in range(2):
        start_chat(kb)(request, "yes")
    send_lines = start_chat(kb)
    assert "none of the 2 matching rooms" in send_lines(request)["booking"]["reason"]
    assert get_status(send_lines("search time=11:00", "yes")) == "booked"


def test_list_appointments_omits_past_filtered_and_booked_rows(start_chat, set_clock):
    set_clock(10, 17)
    kb = build_visits()
    start_chat(kb)("visit book name=v40", "yes")
    reply = start_chat(kb)("visit list doctor=ash")["reply"]
    assert [name for name, *_ in VISITS if name in reply] == ["V50"]
    assert "Tuesday 2 March" in reply


@pytest.mark.parametrize(
    ("name", "reason"),
    [("v10", "has passed"), ("v30", "V30 is not available"), ("v40", "V40 is full")],
)
def test_book_unavailable_appointment(start_chat, name, reason):
    kb = build_visits()
    start_chat(kb)("visit book name=v40", "yes")
    assert reason in start_chat(kb)(f"visit book name={name}")["booking"]["reason"]


def test_book_appointment_with_edited_time(start_chat):
    start_chat(build_visits())("visit book name=v40", "yes")
    edited_kb = build_visits([("V40", "Ash", "2027-03-09", "15:00", "Free")])
    assert get_status(start_chat(edited_kb)("visit book name=v40")) == "failed"


@pytest.mark.parametrize(("start", "expected"), [("10:16", "failed"), ("10:17", "booked")])
def test_book_time_of_day(start_chat, set_clock, start, expected):
    set_clock(10, 17)
    send_lines = start_chat(build_rooms())
    assert (
        get_status(send_lines(f"room book name=attic date=2027-03-01 time={start}", "yes"))
        == expected
    )


def test_book_time_passes_before_confirmation(start_chat, set_clock):
    send_lines = start_chat(build_rooms())
    set_clock(9, 59)
    send_lines("room book name=attic date=2027-03-01 time=10:00")
    set_clock(10, 1)
    assert "has passed" in send_lines("yes")["booking"]["reason"]


def test_book_stay_from_today(start_chat, set_clock, kb):
    set_clock(21, 0)
    record = start_chat(kb)("hotel book stars=4 day=monday stay=1 people=1", "yes")
    assert get_status(record) == "booked"


def test_get_time_of_day_other_date():
    assert get_time_of_day(date(2001, 1, 1)) == time()


@pytest.mark.parametrize("request_line", ["change date=2027-03-20", "change people=2", "cancel"])
def test_change_past_booking(start_chat, booking_store, request_line):
    kb = build_rooms()
    reference = start_chat(kb)(BOOK_ATTIC, "yes")["booking"]["reference"]
    stored_bookings = booking_store.list_bookings()
    send_lines = start_chat(kb, date(2027, 3, 10))
    assert "has passed" in send_lines(f"room {request_line} {reference}")["booking"]["reason"]
    send_lines("yes")
    assert booking_store.list_bookings() == stored_bookings


@pytest.mark.parametrize(("edit", "expected"), [("stay=4", "changed"), ("day=friday", "failed")])
def test_change_stay_in_progress(start_chat, kb, edit, expected):
    booked_record = start_chat(kb)("hotel book stars=4 day=monday stay=3 people=1", "yes")
    send_lines = start_chat(kb, date(2027, 3, 2))
    record = send_lines(f"hotel change {edit} {booked_record['booking']['reference']}", "yes")
    assert get_status(record) == expected


def test_undo_past_booking(start_chat, set_clock):
    send_lines = start_chat(build_rooms())
    send_lines("room book name=attic date=2027-03-01 time=10:00", "yes")
    set_clock(12, 0)
    with pytest.raises(TodError, match="has passed"):
        send_lines.chat.undo()


@pytest.mark.parametrize(
    ("name", "start", "expected"),
    [
        ("attic", "16:00", "booked"),
        ("attic", "16:59", "failed"),
        ("cellar", "23:30", "booked"),
        ("cellar", "01:00", "booked"),
        ("cellar", "01:01", "failed"),
    ],
)
def test_book_closing_time(start_chat, name, start, expected):
    send_lines = start_chat(build_rooms())
    record = send_lines(f"room book name={name} date=2027-03-02 time={start}", "yes")
    assert get_status(record) == expected


@pytest.mark.parametrize(("end", "expected"), [("17:00", "booked"), ("17:30", "failed")])
def test_book_stated_end_time(start_chat, end, expected):
    end_slot = 'until = { type = "time", role = "book", follows = "time" }'
    send_lines = start_chat(build_rooms(slots=DATE_SLOT + TIME_SLOT + end_slot))
    assert get_status(send_lines(f"{BOOK_ATTIC} until={end}", "yes")) == expected


@pytest.mark.parametrize(("start", "expected"), [("16:30", "booked"), ("20:00", "failed")])
def test_book_stay_check_in_time(start_chat, start, expected):
    nights_slot = 'nights = { type = "number", role = "book" }'
    send_lines = start_chat(
        build_rooms('nights = "nights"', slots=DATE_SLOT + TIME_SLOT + nights_slot)
    )
    record = send_lines(f"room book name=attic date=2027-03-02 time={start} nights=2", "yes")
    assert get_status(record) == expected


@pytest.mark.parametrize(
    ("lines", "expected_day", "expected_start"),
    [
        ([BOOK_TAXI], "Monday 1 March", datetime(2027, 3, 1, 9)),
        ([f"{BOOK_TAXI} tomorrow"], "Tuesday 2 March", datetime(2027, 3, 2, 9)),
        (["taxi book tomorrow", BOOK_TAXI], "Tuesday 2 March", datetime(2027, 3, 2, 9)),
        ([BOOK_TAXI, "other friday"], "Friday 5 March", datetime(2027, 3, 5, 9)),
        ([BOOK_TAXI, "yes friday"], "Friday 5 March", datetime(2027, 3, 5, 9)),
        ([BOOK_TAXI, "yes", "change friday"], "Friday 5 March", datetime(2027, 3, 5, 9)),
        (
            ["taxi book destination=home arrive=00:10 friday", "yes", "change destination=pier"],
            "Friday 5 March",
            datetime(2027, 3, 4, 23, 40),
        ),
    ],
)
def test_book_taxi_date(start_chat, booking_store, kb, lines, expected_day, expected_start):
    send_lines = start_chat(kb)
    assert expected_day in send_lines(*lines)["reply"]
    assert expected_day in send_lines("yes")["reply"]
    assert [booking.reservation.start for booking in booking_store.list_bookings()] == [
        expected_start
    ]


@pytest.mark.parametrize("expression", ["", "yesterday", "next week", "3/4"])
def test_book_taxi_past_or_unparsed_date(start_chat, set_clock, kb, expression):
    set_clock(10, 17)
    send_lines = start_chat(kb)
    assert get_status(send_lines(f"{BOOK_TAXI} {expression}")) == "failed"
    assert "Tuesday 2 March" in send_lines("other tomorrow")["reply"]


@pytest.mark.parametrize("edit", ["destination=friday", "destination=pier", "arrive=13:00"])
def test_extract_stated_date_drops_unsupported_edit(kb, edit):
    state = State.from_nested({"taxi": {"destination": "home", "leave": "09:00"}})
    [raw_prediction] = ScriptedModel(kb).track_turns(
        [DialogueContext(state, "taxi", "", f"change {edit}")], TODAY
    )
    context = DialogueContext(state, "taxi", "", "make it Friday")
    stated_date, prediction = extract_stated_date(kb, context, raw_prediction, TODAY)
    assert stated_date == "2027-03-05"
    assert prediction.edits == ()


def test_book_date_and_edit_in_one_utterance(start_chat, kb):
    reply = start_chat(kb)(BOOK_TAXI, "change leave=11:00 destination=pier friday")["reply"]
    assert "to pier leaving at 11:00 on Friday 5 March" in reply


def test_book_date_from_search_turn_without_date_slot(start_chat):
    send_lines = start_chat(build_rooms(needs='["time"]', slots=TIME_SLOT))
    assert (
        "Friday 5 March" in send_lines("room search area=south friday", "book time=19:00")["reply"]
    )


@pytest.mark.parametrize(
    ("row_filter", "message"),
    [('{ date = "x" }', "not a table column"), ('{ area = "x", Area = "y" }', "twice")],
)
def test_parse_schema_invalid_filter(row_filter, message):
    schema = ROOM_SCHEMA.format(needs="[]", rules="", slots=DATE_SLOT)
    with pytest.raises(TodError, match=message):
        parse_schema(schema.replace("booking =", f"filter = {row_filter}\nbooking ="))


@pytest.fixture
def tutor_kb():
    schema = VISIT_SCHEMA.replace('{ type = "time" }', '{ type = "time", bound = "min" }')
    visits = [
        ("Ash", "x", "2027-03-02", "09:00", "Booked"),
        ("Ash", "x", "2027-03-02", "10:00", "Free"),
        ("Ash", "x", "2027-03-02", "11:00", "Booked"),
    ]
    rows = [dict(zip(VISIT_COLUMNS, cells, strict=True)) for cells in visits]
    return KnowledgeBase.from_rows(schema, {"visit": rows})


@pytest.mark.parametrize("schedule", ["start=09:00", "start=11:00", "date=2027-03-03"])
def test_book_name_at_unavailable_time(start_chat, booking_store, tutor_kb, schedule):
    start_chat(tutor_kb)(f"visit book name=ash {schedule}", "yes")
    assert booking_store.list_bookings() == []


def test_book_name_at_available_time(start_chat, tutor_kb):
    assert get_status(start_chat(tutor_kb)("visit book name=ash start=10:00", "yes")) == "booked"


def test_book_later_appointment_after_offer(start_chat, booking_store, tutor_kb):
    start_chat(tutor_kb)("visit book name=ash start=09:00", "yes", "yes")
    assert [booking.reservation.start.hour for booking in booking_store.list_bookings()] == [10]


@pytest.mark.parametrize(
    ("utterance", "script", "expected_slots"),
    [
        ("for 2 last Friday", "restaurant book people=2 day=friday", ["people"]),
        ("for 2 yesterday", "restaurant book people=2 day=wednesday", ["people"]),
        ("we came yesterday, so now Friday", "restaurant book day=friday", ["day"]),
        ("a cab home on Friday", "taxi book destination=home arrive=05:00", ["destination"]),
        ("a cab on Friday by 5am", "taxi book arrive=05:00", ["arrive"]),
    ],
)
def test_extract_stated_date_drops_misread_date(kb, utterance, script, expected_slots):
    [raw_prediction] = ScriptedModel(kb).track_turns(
        [DialogueContext(State(), None, "", script)], TODAY
    )
    context = DialogueContext(State(), None, "", utterance)
    _, prediction = extract_stated_date(kb, context, raw_prediction, TODAY)
    assert [edit.slot for edit in prediction.edits] == expected_slots


def test_sort_appointments_by_date_before_time(start_chat):
    kb = build_visits([("V10", "Ash", "2027-03-03", "08:00", "Free"), VISITS[3]])
    assert start_chat(kb)("visit sort ?start")["entity"]["name"] == "V40"
